"""The training tasks in JAX: each step is one jitted function that reuses its state."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from models import Tensors

Named = dict[str, Any]


def dense(w: Named, name: str, x: Any) -> Any:
    return x @ w[f"{name}.weight"] + w[f"{name}.bias"]


def cross_entropy(logits: Any, labels: Any) -> Any:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def cnn(w: Named, batch: Named) -> Any:
    x = batch["x"].transpose(0, 2, 3, 1)
    layouts, window = ("NHWC", "HWIO", "NHWC"), (1, 2, 2, 1)
    for name in "conv1", "conv2":
        x = jax.lax.conv_general_dilated(
            x, w[f"{name}.weight"], (1, 1), "SAME", dimension_numbers=layouts
        )
        x = jax.nn.relu(x + w[f"{name}.bias"])
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, window, "VALID")
    x = jax.nn.relu(dense(w, "hidden", x.transpose(0, 3, 1, 2).reshape(len(x), -1)))
    return cross_entropy(dense(w, "logits", x), batch["labels"])


def mlp(w: Named, batch: Named) -> Any:
    x = jax.nn.relu(dense(w, "2", jax.nn.relu(dense(w, "0", batch["x"]))))
    return cross_entropy(dense(w, "4", x), batch["labels"])


def minilm(w: Named, batch: Named) -> Any:
    def norm(name: str, x: Any) -> Any:
        x = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(
            x.var(-1, keepdims=True) + 1e-12
        )
        return x * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    def add_output(name: str, x: Any, y: Any) -> Any:
        return norm(f"{name}.output", x + dense(w, f"{name}.output.dense", y))

    ids = batch["input_ids"]
    rows = {
        "word": ids,
        "token_type": batch["token_type_ids"],
        "position": slice(ids.shape[1]),
    }
    x = sum(w[f"embeddings.{k}_embeddings.weight"][v] for k, v in rows.items())
    x = norm("embeddings", x)
    mask = batch["attention_mask"][:, None, None, :] == 1
    for layer in (f"encoder.layer.{i}" for i in range(6)):
        heads = (
            dense(w, f"{layer}.attention.self.{part}", x).reshape(*ids.shape, 12, 32)
            for part in ("query", "key", "value")
        )
        y = jax.nn.dot_product_attention(*heads, mask=mask)
        x = add_output(f"{layer}.attention", x, y.reshape(*ids.shape, -1))
        y = jax.nn.gelu(dense(w, f"{layer}.intermediate.dense", x), approximate=False)
        x = add_output(layer, x, y)
    return ((x - batch["labels"]) ** 2).mean()


def to_jax(name: str, weight: Any) -> Any:
    """Puts a weight of PyTorch's in the layout that is usual in JAX."""
    if weight.ndim == 4:
        return jnp.array(weight.transpose(2, 3, 1, 0))
    return jnp.array(weight if name.startswith("embeddings.") else weight.T)


def make_step(
    name: str, weights: Tensors, batch: Tensors, rate: float
) -> Callable[[], float]:
    get_loss = {"cnn": cnn, "mlp784": mlp, "minilm": minilm}[name]

    def adam(state: Any, data: Named) -> Any:
        t, w, m, v = state
        loss, gradients = jax.value_and_grad(get_loss)(w, data)
        t += 1
        size, root = rate / (1 - 0.9**t), jnp.sqrt(1 - 0.999**t)
        m = {k: 0.9 * m[k] + 0.1 * g for k, g in gradients.items()}
        v = {k: 0.999 * v[k] + 0.001 * g * g for k, g in gradients.items()}
        w = {k: w[k] - size * m[k] / (jnp.sqrt(v[k]) / root + 1e-8) for k in w}
        return (t, w, m, v), loss

    update = jax.jit(adam, donate_argnums=0)
    first = {k: to_jax(k, v) for k, v in weights.items()}
    moments = (jax.tree.map(jnp.zeros_like, first) for _ in range(2))
    state = jnp.float32(0), first, *moments
    data = jax.device_put(batch)

    def step() -> float:
        nonlocal state
        state, loss = jax.block_until_ready(update(state, data))
        return float(loss)

    return step
