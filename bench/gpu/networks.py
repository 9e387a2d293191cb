"""The whole models, written once for both ONNX and PyTorch."""

from typing import Any, Protocol


class Layers(Protocol):
    """A layer that takes a `name` has the weights NAME.w and NAME.b."""

    def conv(self, x: Any, name: str, shape: tuple[int, int, int], stride: int) -> Any:
        """`shape` is the input channels, the output channels and the window."""

    def linear(self, x: Any, name: str, inputs: int, outputs: int) -> Any: ...
    def embed(self, ids: Any, name: str, count: int, width: int) -> Any: ...
    def layer_norm(self, x: Any, name: str, width: int) -> Any: ...
    def attention(self, q: Any, k: Any, v: Any, heads: int, width: int) -> Any: ...
    def add(self, x: Any, y: Any) -> Any: ...
    def relu(self, x: Any) -> Any: ...
    def gelu(self, x: Any) -> Any: ...
    def max_pool(self, x: Any) -> Any: ...
    def global_mean(self, x: Any) -> Any: ...


CLASSES = 10
VOCABULARY = 1000


def cnn(n: Layers, x: Any, width: int = 64, blocks: int = 8) -> Any:
    """ResNet-18, with its batch norms folded into the convolutions."""
    x = n.max_pool(n.relu(n.conv(x, "stem", (3, width, 7), 2)))
    for block in range(blocks):
        stride = 2 if block % 2 == 0 and block > 0 else 1
        before, width = width, width * stride
        y = n.relu(n.conv(x, f"{block}.first", (before, width, 3), stride))
        y = n.conv(y, f"{block}.second", (width, width, 3), 1)
        if stride > 1:
            x = n.conv(x, f"{block}.skip", (before, width, 1), stride)
        x = n.relu(n.add(x, y))
    return n.linear(n.global_mean(x), "head", width, CLASSES)


def encoder(n: Layers, ids: Any, width: int = 384, blocks: int = 6) -> Any:
    """MiniLM's layers, over a smaller vocabulary and with no mask."""
    x = n.layer_norm(n.embed(ids, "words", VOCABULARY, width), "norm", width)
    for block in range(blocks):
        q, k, v = (n.linear(x, f"{block}.{part}", width, width) for part in "qkv")
        y = n.attention(q, k, v, width // 32, width)
        y = n.linear(y, f"{block}.out", width, width)
        x = n.layer_norm(n.add(x, y), f"{block}.first", width)
        y = n.gelu(n.linear(x, f"{block}.up", width, 4 * width))
        y = n.linear(y, f"{block}.down", 4 * width, width)
        x = n.layer_norm(n.add(x, y), f"{block}.second", width)
    return x


# Of the training step, which is SGD on the cross-entropy of `cnn`.
LEARNING_RATE = 0.001
MOMENTUM = 0.9
