"""ONNX graphs of any number of nodes, and what NumPy says that they compute.

Each layer changes its input a little, so that the result depends on every layer
and rounding errors do not grow. There are two rows in the batch.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

Array = NDArray[Any]
WIDTH = 16


class Tensor(NamedTuple):
    name: str
    value: Array


def convolve(x: Array, weights: Array) -> Array:
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.asarray(np.einsum("nchwij,kcij->nkhw", windows, weights))


def normalize(x: Array, scale: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    variance = (centred * centred).mean(-1, keepdims=True)
    return np.asarray(centred / np.sqrt(variance + 1e-5) * scale)


def reshape(x: Array, shape: Array) -> Array:
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(shape)])


MEANINGS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Conv": lambda x, weights, pads: convolve(x, weights),
    "Gather": lambda x, indices, axis: np.take(x, indices, axis),
    "LayerNormalization": normalize,
    "Less": np.less,
    "MatMul": np.matmul,
    "Mul": np.multiply,
    "Neg": np.negative,
    "ReduceSum": lambda x, keepdims: x.sum(),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": reshape,
    "Shape": lambda x: np.array(x.shape),
    "Softmax": lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
    "Sub": np.subtract,
    "Sum": lambda *terms: sum(terms),
    "Tanh": np.tanh,
    "Transpose": lambda x, perm: x.transpose(perm),
}


class Graph:
    """Adds nodes until there are `size`, and evaluates each in f64."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.random = np.random.default_rng(0)
        self.model = helper.make_model(
            helper.make_graph([], "layers", [], []),
            opset_imports=[helper.make_opsetid("", 17)],
        )

    def has_room(self) -> bool:
        return len(self.model.graph.node) < self.size

    def input(self, *shape: int) -> Tensor:
        self.x = self.random.standard_normal((2, *shape), np.float32)
        self.model.graph.input.append(
            helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", *shape])
        )
        return Tensor("x", self.x.astype(np.float64))

    def constant(self, value: Any) -> Tensor:
        array = np.asarray(value)
        is_float = array.dtype.kind == "f"
        array = array.astype(np.float32 if is_float else np.int64)
        name = f"w{len(self.model.graph.initializer)}"
        self.model.graph.initializer.add(
            name=name,
            dims=array.shape,
            data_type=TensorProto.FLOAT if is_float else TensorProto.INT64,
            raw_data=array.tobytes(),
        )
        return Tensor(name, array)

    def weight(self, *shape: int, scale: float = 0.25) -> Tensor:
        return self.constant(self.random.standard_normal(shape) * scale)

    def small_weight(self, *shape: int) -> Tensor:
        return self.weight(*shape, scale=0.25 / self.size**0.5)

    def __call__(self, op: str, *inputs: Tensor, **attributes: Any) -> Tensor:
        name = f"t{len(self.model.graph.node)}"
        self.model.graph.node.append(
            helper.make_node(op, [x.name for x in inputs], [name], name, **attributes)
        )
        return Tensor(name, MEANINGS[op](*(x.value for x in inputs), **attributes))

    def branch(self, condition: Tensor, x: Tensor, other: Tensor) -> Tensor:
        """`x + other` if `condition` holds, and else `x - other`."""
        name = f"t{len(self.model.graph.node)}"
        bodies: dict[str, Any] = {
            f"{side}_branch": helper.make_graph(
                [helper.make_node(op, [x.name, other.name], [name + side])],
                side,
                [],
                [helper.make_tensor_value_info(name + side, TensorProto.FLOAT, None)],
            )
            for side, op in [("then", "Add"), ("else", "Sub")]
        }
        self.model.graph.node.append(
            helper.make_node("If", [condition.name], [name], name, **bodies)
        )
        return Tensor(name, x.value + (1 if condition.value else -1) * other.value)


def mlp(g: Graph) -> Tensor:
    x = g.input(WIDTH)
    while g.has_room():
        product = g("MatMul", x, g.small_weight(WIDTH, WIDTH))
        x = g("Add", x, g("Tanh", g("Add", product, g.small_weight(WIDTH))))
    return x


def residual_blocks(g: Graph) -> Tensor:
    x = g.input(4, 4, 4)
    while g.has_room():
        y = g("Relu", g("Conv", x, g.weight(4, 4, 3, 3), pads=[1] * 4))
        x = g("Add", x, g("Conv", y, g.small_weight(4, 4, 3, 3), pads=[1] * 4))
    return x


def transformer(g: Graph) -> Tensor:
    x = g.input(4, WIDTH)
    split, merged = g.constant([0, 0, 2, WIDTH // 2]), g.constant([0, 0, WIDTH])

    def heads(y: Tensor, order: list[int]) -> Tensor:
        y = g("MatMul", y, g.weight(WIDTH, WIDTH))
        return g("Transpose", g("Reshape", y, split), perm=order)

    def norm(y: Tensor) -> Tensor:
        return g("LayerNormalization", y, g.weight(WIDTH, scale=1))

    while g.has_room():
        y = norm(x)
        scores = g("MatMul", heads(y, [0, 2, 1, 3]), heads(y, [0, 2, 3, 1]))
        weights = g("Softmax", g("Mul", scores, g.constant(8**-0.5)))
        y = g("MatMul", weights, heads(y, [0, 2, 1, 3]))
        y = g("Reshape", g("Transpose", y, perm=[0, 2, 1, 3]), merged)
        x = g("Add", x, g("MatMul", y, g.small_weight(WIDTH, WIDTH)))
        y = g("Relu", g("MatMul", norm(x), g.weight(WIDTH, WIDTH)))
        x = g("Add", x, g("MatMul", y, g.small_weight(WIDTH, WIDTH)))
    return x


def elementwise(g: Graph) -> Tensor:
    x = g.input(WIDTH)
    step = g.constant(2.0**-12)
    while g.has_room():
        x = g("Neg", g("Add", x, g("Mul", g("Relu", x), step)))
        x = g("Neg", g("Sub", x, g("Mul", g("Relu", x), step)))
    return x


def own_scalars(g: Graph) -> Tensor:
    """Layers whose kernels differ only in their constants."""
    x = g.input(WIDTH)
    weights = g.weight(WIDTH, WIDTH)
    while g.has_room():
        y = g("Tanh", g("Add", g("MatMul", x, weights), g.weight()))
        x = g("Add", x, g("Mul", y, g.small_weight()))
    return x


def wide(g: Graph) -> Tensor:
    """Every branch reads the input, and goes to one Concat or one Sum."""
    x = g.input(WIDTH)
    parts, terms = [], []
    while g.has_room():
        parts.append(g("Relu", g("MatMul", x, g.weight(WIDTH, WIDTH))))
        terms.append(g("Mul", x, g.small_weight(WIDTH)))
    return g("Concat", *parts, g("Sum", *terms), axis=1)


def unrolled(g: Graph) -> Tensor:
    """A recurrent layer, written out: each step reads another slice."""
    steps = g.size // 4
    x = g.input(steps, WIDTH)
    weights = g.weight(WIDTH, WIDTH, scale=0.1)
    states = [g("Gather", x, g.constant(0), axis=1)]
    for step in range(1, steps):
        row = g("Gather", x, g.constant(step), axis=1)
        states.append(g("Tanh", g("Add", g("MatMul", states[-1], weights), row)))
    return g("Concat", *states, axis=1)


def views(g: Graph) -> Tensor:
    x = g.input(2, 3, 5)
    while g.has_room():
        x = g("Transpose", x, perm=[0, 2, 3, 1])
        x = g("Gather", x, g.constant(np.arange(x.value.shape[1])[::-1]), axis=1)
    return x


def shape_arithmetic(g: Graph) -> Tensor:
    x = g.input(WIDTH)
    one = g.constant([1, 1])
    shape = g("Shape", x)
    while g.has_room():
        shape = g("Sub", g("Add", shape, one), one)
        x = g("Neg", g("Reshape", x, shape))
    return x


def branches(g: Graph) -> Tensor:
    """Layers that each test the same flag, as Keras's do for training."""
    x = g.input(WIDTH)
    flag = g("Less", g("ReduceSum", x, keepdims=0), g.constant(0.0))
    g.size //= 2  # The nodes inside the branches count too.
    while g.has_room():
        x = g.branch(flag, x, g("MatMul", x, g.small_weight(WIDTH, WIDTH)))
    return x


KINDS = {
    kind.__name__.replace("_", "-"): kind
    for kind in (
        mlp,
        residual_blocks,
        transformer,
        elementwise,
        own_scalars,
        wide,
        unrolled,
        views,
        shape_arithmetic,
        branches,
    )
}


def save(kind: str, size: int, path: Path) -> tuple[Array, Array]:
    """Writes a graph from `x` to `y`, and returns an input and its result."""
    g = Graph(size)
    y = KINDS[kind](g)
    g.model.graph.node[-1].output[0] = "y"
    g.model.graph.output.append(
        helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    )
    onnx.save(g.model, path)
    return g.x, y.value
