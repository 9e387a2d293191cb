"""The training tasks in PyTorch, with its fused Adam and fused attention."""

from collections.abc import Callable
from typing import Any

import torch
from models import Tensors
from torch.nn import functional

Named = dict[str, Any]


def dense(w: Named, name: str, x: Any) -> Any:
    return functional.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])


def cnn(w: Named, batch: Named) -> Any:
    x = batch["x"]
    for name in "conv1", "conv2":
        x = functional.conv2d(x, w[f"{name}.weight"], w[f"{name}.bias"], padding=1)
        x = functional.max_pool2d(x.relu_(), 2)
    x = dense(w, "hidden", x.flatten(1)).relu_()
    return functional.cross_entropy(dense(w, "logits", x), batch["labels"])


def mlp(w: Named, batch: Named) -> Any:
    x = dense(w, "2", dense(w, "0", batch["x"]).relu_()).relu_()
    return functional.cross_entropy(dense(w, "4", x), batch["labels"])


def minilm(w: Named, batch: Named) -> Any:
    def norm(name: str, x: Any) -> Any:
        scale, shift = w[f"{name}.LayerNorm.weight"], w[f"{name}.LayerNorm.bias"]
        return functional.layer_norm(x, x.shape[-1:], scale, shift, 1e-12)

    def embed(kind: str, ids: Any) -> Any:
        return functional.embedding(ids, w[f"embeddings.{kind}_embeddings.weight"])

    def add_output(name: str, x: Any, y: Any) -> Any:
        return norm(f"{name}.output", x + dense(w, f"{name}.output.dense", y))

    ids = batch["input_ids"]
    x = embed("word", ids) + embed("token_type", batch["token_type_ids"])
    x = norm("embeddings", x + embed("position", torch.arange(ids.shape[1])))
    mask = batch["attention_mask"][:, None, None, :] == 1
    for layer in (f"encoder.layer.{i}" for i in range(6)):
        heads = (
            dense(w, f"{layer}.attention.self.{part}", x).unflatten(2, (12, 32))
            for part in ("query", "key", "value")
        )
        y = functional.scaled_dot_product_attention(
            *(head.transpose(1, 2) for head in heads), attn_mask=mask
        )
        x = add_output(f"{layer}.attention", x, y.transpose(1, 2).flatten(2))
        y = functional.gelu(dense(w, f"{layer}.intermediate.dense", x))
        x = add_output(layer, x, y)
    return functional.mse_loss(x, batch["labels"])


def to_torch(array: Any) -> Any:
    """Filters go channels last, where convolution is fastest."""
    tensor = torch.from_numpy(array)
    return tensor.to(memory_format=torch.channels_last) if array.ndim == 4 else tensor


def make_step(
    name: str, weights: Tensors, batch: Tensors, rate: float, threads: int
) -> Callable[[], float]:
    torch.set_num_threads(threads)
    get_loss = {"cnn": cnn, "mlp784": mlp, "minilm": minilm}[name]
    parameters = {k: to_torch(v).requires_grad_() for k, v in weights.items()}
    data = {k: torch.from_numpy(v) for k, v in batch.items()}
    optimizer = torch.optim.Adam(parameters.values(), rate, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        loss = get_loss(parameters, data)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step
