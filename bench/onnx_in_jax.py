"""Runs an ONNX graph with fixed shapes in JAX. It has the ops that the models need.

Images are kept channels last, which is the layout of XLA's CPU convolutions.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import lax
from models import Tensors
from onnx.helper import get_attribute_value, tensor_dtype_to_np_dtype
from onnx.numpy_helper import to_array

TO_LAST, TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def conv(x: Any, w: Any, bias: Any = 0, *, group: int = 1, **window: Any) -> Any:
    return bias + lax.conv_general_dilated(
        x,
        w,
        window.get("strides", (1, 1)),
        np.reshape(window.get("pads", [0] * 4), (2, 2)).T.tolist(),
        rhs_dilation=window.get("dilations"),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=group,
    )


def max_pool(x: Any, *, kernel_shape: Any, strides: Any, **window: Any) -> Any:
    low, high = np.reshape(window.get("pads", [0] * 4), (2, 2))
    if window.get("ceil_mode"):
        high += (kernel_shape - (x.shape[1:3] + low + high)) % strides
    pads = (0, 0), *zip(low, high, strict=True), (0, 0)
    sizes, steps = (1, *kernel_shape, 1), (1, *strides, 1)
    return lax.reduce_window(x, -jnp.inf, lax.max, sizes, steps, pads)


def mean(x: Any, axes: Any, keepdims: int = 1, **_: Any) -> Any:
    return x.mean(tuple(map(int, axes)), keepdims=bool(keepdims))


def layer_norm(x: Any, scale: Any, bias: Any, *, epsilon: float, **_: Any) -> Any:
    x = x - x.mean(-1, keepdims=True)
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + epsilon) * scale + bias


def reshape(x: Any, shape: Any, **_: Any) -> Any:
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(shape)])


def take_slice(x: Any, starts: Any, ends: Any, axes: Any, steps: Any = None) -> Any:
    index = [slice(None)] * x.ndim
    for i, axis in enumerate(axes):
        index[axis] = slice(starts[i], ends[i], None if steps is None else steps[i])
    return x[tuple(index)]


def split(x: Any, sizes: Any = None, *, axis: int = 0, num_outputs: int = 0) -> Any:
    return jnp.split(x, num_outputs or np.cumsum(sizes)[:-1], axis)


def gather_nd(x: Any, indices: Any, **_: Any) -> Any:
    return jnp.asarray(x)[tuple(jnp.moveaxis(indices, -1, 0))]


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": jnp.add,
    "And": jnp.logical_and,
    "Cast": lambda x, to, **_: x.astype(
        jax.dtypes.canonicalize_dtype(tensor_dtype_to_np_dtype(to))
    ),
    "Clip": jnp.clip,
    "Div": jnp.divide,
    "Erf": lax.erf,
    "Gelu": lambda x, approximate=b"none": jax.nn.gelu(x, approximate == b"tanh"),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: jnp.clip(alpha * x + beta, 0, 1),
    "HardSwish": jax.nn.hard_swish,
    "IsNaN": jnp.isnan,
    "Mul": jnp.multiply,
    "Pow": lambda x, y: x * x if np.array_equal(y, 2) else x**y,
    "Relu": jax.nn.relu,
    "Sigmoid": jax.nn.sigmoid,
    "Sqrt": jnp.sqrt,
    "Sub": jnp.subtract,
    "Where": jnp.where,
}
WINDOWS: dict[str, Callable[..., Any]] = {"Conv": conv, "MaxPool": max_pool}
OTHERS: dict[str, Callable[..., Any]] = {
    "Concat": lambda *parts, axis: jnp.concatenate(parts, axis),
    "Expand": lambda x, to: jnp.broadcast_to(x, np.broadcast_shapes(x.shape, to)),
    "Gather": lambda x, indices, axis=0: jnp.take(x, indices, axis, mode="wrap"),
    "GatherND": gather_nd,
    "Gemm": lambda x, w, bias=0, **_: x @ w + bias,
    "LayerNormalization": layer_norm,
    "MatMul": jnp.matmul,
    "ReduceMean": mean,
    "Reshape": reshape,
    "Slice": take_slice,
    "Softmax": lambda x, axis=-1: jax.nn.softmax(x, axis),
    "Split": split,
    "Squeeze": lambda x, axes: jnp.squeeze(x, tuple(axes)),
    "Transpose": lambda x, perm: jnp.transpose(x, perm),
    "Unsqueeze": lambda x, axes: jnp.expand_dims(x, tuple(axes)),
}


def read_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: get_attribute_value(each) for each in node.attribute}


def evaluate(
    node: onnx.NodeProto, values: dict[str, Any], last: dict[str, Any]
) -> None:
    """Adds a node's results to `values`, and those of images to `last` as well.

    XLA drops whichever layout goes unused.
    """

    def put_last(name: str) -> Any:
        x = values[name]
        if name in last or x.ndim == 0:
            return last.get(name, x)
        return x.reshape((1,) * (4 - x.ndim) + x.shape).transpose(TO_LAST)

    op, options = node.op_type, read_attributes(node)
    inputs = [values[name] for name in node.input]
    is_image = any(name in last for name in node.input)
    if op in WINDOWS:
        image = WINDOWS[op](put_last(node.input[0]), *inputs[1:], **options)
    elif is_image and op in ELEMENTWISE:
        image = ELEMENTWISE[op](*map(put_last, node.input), **options)
    elif is_image and op == "Concat":
        image = jnp.concatenate([*map(put_last, node.input)], TO_FIRST[options["axis"]])
    elif is_image and op == "ReduceMean" and options.get("keepdims", 1):
        image = mean(last[node.input[0]], [TO_FIRST[axis] for axis in inputs[1]])
    else:
        result = (ELEMENTWISE | OTHERS)[op](*inputs, **options)
        results = result if isinstance(result, list) else [result]
        values.update(zip(node.output, results, strict=True))
        return
    last[node.output[0]], values[node.output[0]] = image, image.transpose(TO_FIRST)


def translate(path: Path) -> tuple[Callable[[Tensors, Tensors], list[Any]], Tensors]:
    """A function of the weights and the inputs, and those weights."""
    graph = onnx.load(path).graph
    missing = {node.op_type for node in graph.node} - {*ELEMENTWISE, *WINDOWS, *OTHERS}
    if missing:
        raise NotImplementedError(f"onnx_in_jax.py lacks {', '.join(sorted(missing))}")
    stored = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Conv":
            stored[node.input[1]] = stored[node.input[1]].transpose(2, 3, 1, 0)
        elif node.op_type == "Gemm" and read_attributes(node).get("transB"):
            stored[node.input[1]] = stored[node.input[1]].T
    weights = {
        name: np.ascontiguousarray(array)
        for name, array in stored.items()
        if array.dtype == np.float32 and array.size > 1
    }
    constants = {name: array for name, array in stored.items() if name not in weights}

    def function(weights: Tensors, inputs: Tensors) -> list[Any]:
        values = constants | weights | inputs
        last: dict[str, Any] = {}
        for node in graph.node:
            evaluate(node, values, last)
        return [values[output.name] for output in graph.output]

    return function, weights
