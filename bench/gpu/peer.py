"""Runs a timed case in PyTorch, for timing.c, which starts it as `peer.py CASE`.

Requests come on standard input, one to a line:

    tensor NAME TYPE SIZE...   followed by its bytes
    check                      replies with the bytes of the first call's result
    time COUNT                 replies with the seconds that a call takes
"""

import math
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import networks
import torch
from torch.nn import functional

DEVICE = "cuda"


class TorchLayers:
    def __init__(self, tensors: dict[str, Any]) -> None:
        self.tensors = tensors

    def get_weights(self, name: str) -> tuple[Any, Any]:
        return self.tensors[f"{name}.w"], self.tensors[f"{name}.b"]

    def conv(self, x: Any, name: str, shape: tuple[int, int, int], stride: int) -> Any:
        return functional.conv2d(x, *self.get_weights(name), stride, shape[2] // 2)

    def linear(self, x: Any, name: str, inputs: int, outputs: int) -> Any:
        matrix, bias = self.get_weights(name)
        return functional.linear(x, matrix.T, bias)

    def embed(self, ids: Any, name: str, count: int, width: int) -> Any:
        return functional.embedding(ids, self.tensors[f"{name}.w"])

    def layer_norm(self, x: Any, name: str, width: int) -> Any:
        return functional.layer_norm(x, (width,), *self.get_weights(name))

    def attention(self, q: Any, k: Any, v: Any, heads: int, width: int) -> Any:
        parts = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (q, k, v))
        mixed = functional.scaled_dot_product_attention(*parts)
        return mixed.transpose(1, 2).flatten(2)

    def add(self, x: Any, y: Any) -> Any:
        return x + y

    def relu(self, x: Any) -> Any:
        return functional.relu(x, inplace=True)

    def gelu(self, x: Any) -> Any:
        return functional.gelu(x)

    def max_pool(self, x: Any) -> Any:
        return functional.max_pool2d(x, 3, 2, 1)

    def global_mean(self, x: Any) -> Any:
        return x.mean((2, 3))


def make_training_step(tensors: dict[str, Any]) -> Callable[[], Any]:
    weights = [t.requires_grad_() for name, t in tensors.items() if "." in name]
    optimizer = torch.optim.SGD(weights, networks.LEARNING_RATE, networks.MOMENTUM)

    def step() -> Any:
        optimizer.zero_grad()
        logits = networks.cnn(TorchLayers(tensors), tensors["x"])
        loss = functional.cross_entropy(logits, tensors["labels"])
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def make_call(kind: str, tensors: dict[str, Any]) -> Callable[[], Any]:
    if kind == "gemm":
        return lambda: torch.mm(tensors["a"], tensors["b"], out=tensors["c"])
    if kind == "training":
        return make_training_step(tensors)
    network = {"cnn": networks.cnn, "encoder": networks.encoder}[kind]
    return lambda: network(TorchLayers(tensors), tensors["x"])


def read_tensor(type_name: str, shape: list[int], is_channels_last: bool) -> Any:
    dtype = getattr(torch, type_name)
    data = bytearray(sys.stdin.buffer.read(math.prod(shape) * dtype.itemsize))
    tensor = torch.frombuffer(data, dtype=dtype).reshape(shape).to(DEVICE)
    if is_channels_last and len(shape) == 4:
        return tensor.contiguous(memory_format=torch.channels_last)
    return tensor


def main() -> None:
    # Whatever a library prints must not pass for a reply.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    kind, precision = sys.argv[1].split("_")
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    torch.backends.cudnn.allow_tf32 = precision == "tf32"
    torch.backends.cudnn.benchmark = True

    tensors = {}
    for line in sys.stdin.buffer:
        request, *words = line.decode().split()
        if request == "tensor":
            # cuDNN's tensor-core kernels want the channels last.
            shape = [int(word) for word in words[2:]]
            tensors[words[0]] = read_tensor(words[1], shape, precision != "f32")
        elif request == "check":
            call = make_call(kind, tensors)
            replies.write(call().flatten().view(torch.uint8).cpu().numpy().tobytes())
        else:
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(int(words[0])):
                call()
            torch.cuda.synchronize()
            seconds = (time.perf_counter() - start) / int(words[0])
            replies.write(f"{seconds}\n".encode())
        replies.flush()


if __name__ == "__main__":
    main()
