"""Compiles, links and runs models with 3 GB of weights. It needs 9 GB of disk."""

import math
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from engines import KILN, ROOT, link_program
from numpy.typing import NDArray
from onnx import TensorProto, helper

Array = NDArray[Any]
Measures = Iterator[tuple[str, float, float]]

ELEMENTS = 770_000_000
# The weights repeat after a prime number of them, so no two rows are equal.
PERIOD = 16_777_213

# A child's peak memory counts its parent's at the time of the fork, so a small
# process starts the compiler.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
print(time.perf_counter() - start, peak)
"""


def measure(*command: str | Path) -> tuple[float, float]:
    """The seconds that a command takes, and its peak resident memory in bytes."""
    text = subprocess.check_output([sys.executable, "-c", MEASURE, *command])
    seconds, peak = map(float, text.split())
    return seconds, peak


def normal(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


class Network:
    """An ONNX model whose large weights are the next parts of one file."""

    def __init__(self, folder: Path, x: Array) -> None:
        self.data = folder / "weights.bin"
        if not self.data.exists():
            block = normal(PERIOD) / np.float32(64)
            with self.data.open("wb") as file:
                for first in range(0, ELEMENTS, PERIOD):
                    block[: ELEMENTS - first].tofile(file)
        self.x, self.last, self.bytes = x, "x", 0
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[TensorProto] = []

    def weight(self, *shape: int) -> tuple[str, Array]:
        tensor = TensorProto(name=f"w{len(self.tensors)}", dims=shape)
        tensor.data_type, tensor.data_location = TensorProto.FLOAT, TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=self.data.name)
        tensor.external_data.add(key="offset", value=str(self.bytes))
        self.tensors.append(tensor)
        value = np.memmap(self.data, np.float32, "r", self.bytes, shape)
        self.bytes += 4 * math.prod(shape)
        return tensor.name, value

    def small(self, value: Array) -> str:
        name = f"w{len(self.tensors)}"
        self.tensors.append(onnx.numpy_helper.from_array(value, name))
        return name

    def add(self, op: str, *inputs: str, **attributes: Any) -> None:
        self.last = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [self.last], **attributes))

    def save(self) -> Path:
        kind = helper.np_dtype_to_tensor_dtype(self.x.dtype)
        inputs = [helper.make_tensor_value_info("x", kind, self.x.shape)]
        outputs = [helper.make_empty_tensor_value_info(self.last)]
        graph = helper.make_graph(self.nodes, "large", inputs, outputs, self.tensors)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
        path = self.data.with_name("large.onnx")
        path.write_bytes(model.SerializeToString())
        return path


def make_layers(folder: Path) -> tuple[Network, Array]:
    net = Network(folder, y := normal(2, 4000))
    for _ in range(47):
        name, weight = net.weight(4000, 4000)
        net.add("MatMul", net.last, name)
        net.add("Tanh", net.last)
        y = np.tanh(y @ weight)
    return net, y


def make_matrix(folder: Path) -> tuple[Network, Array]:
    net = Network(folder, normal(1, 27_400))
    name, weight = net.weight(27_400, 27_403)
    net.add("MatMul", "x", name)
    return net, net.x @ weight


def make_gemm(folder: Path, rows: int, columns: int) -> tuple[Network, Array]:
    net = Network(folder, normal(1, columns))
    name, weight = net.weight(rows, columns)
    net.add("Gemm", "x", name, transB=1)
    return net, net.x @ weight.T


def make_convolutions(folder: Path) -> tuple[Network, Array]:
    channels, side = 1024, 3
    net = Network(folder, y := normal(1, channels, side, side))
    scale, shift = normal(2, channels) / 8 + np.array([[0.8], [0]], np.float32)
    mean, variance = np.zeros_like(scale), np.ones_like(scale)
    norm = [net.small(value) for value in (scale, shift, mean, variance)]
    for _ in range(80):
        name, weight = net.weight(channels, channels, 3, 3)
        net.add("Conv", net.last, name, pads=[1] * 4)
        net.add("BatchNormalization", net.last, *norm, epsilon=0.0)
        net.add("Relu", net.last)
        padded = np.pad(y[0], [(0, 0), (1, 1), (1, 1)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), (1, 2))
        sums = weight.reshape(channels, -1) @ windows.reshape(-1, side * side)
        y = np.maximum(sums * scale[:, None] + shift[:, None], 0).reshape(y.shape)
    return net, y


def make_embedding(folder: Path) -> tuple[Network, Array]:
    net = Network(folder, np.arange(0, 3_000_000, 29_999))
    name, weight = net.weight(3_000_000, 250)
    net.add("Gather", name, "x")
    return net, weight[net.x]


def check_build(
    title: str, net: Network, expected: Array, *source: str | Path
) -> Measures:
    code = net.data.with_name("large.o")
    _, peak = measure(KILN, "compile", *source, "-o", code)
    yield f"{title}: compiler's peak memory, over the weights'", peak / net.bytes, 1.5
    program = link_program(ROOT / "bench/call_once.c", code)
    raw = subprocess.check_output(program, input=net.x.tobytes(), cwd="/")
    code.with_suffix(".o.weights").unlink()
    error = np.abs(np.frombuffer(raw, np.float32) - expected.ravel()).max()
    yield f"{title}: relative error", error / np.abs(expected).max(), 1e-4


def make_check(
    title: str, make: Callable[[Path], tuple[Network, Array]]
) -> Callable[[Path], Measures]:
    def check(folder: Path) -> Measures:
        net, expected = make(folder)
        return check_build(title, net, expected, net.save())

    return check


def check_safetensors(folder: Path) -> Measures:
    net, expected = make_gemm(folder, 27_403, 27_400)
    model, graph = net.save(), folder / "graph.mlir"
    subprocess.run([KILN, "compile", model, "--emit", "graph", "-o", graph], check=True)
    weights = graph.with_suffix(".safetensors")
    yield from check_build("kiln IR", net, expected, graph)
    yield from check_build("--weights", net, expected, model, "--weights", weights)
    weights.unlink()


LARGE_CHECKS = (
    make_check("47 matrices", make_layers),
    make_check("One matrix", make_matrix),
    make_check("Transposed", lambda folder: make_gemm(folder, 27_403, 27_400)),
    make_check("Transposed, narrow", lambda folder: make_gemm(folder, 3_000_001, 250)),
    make_check("80 convolutions with batch norm", make_convolutions),
    make_check("Embedding", make_embedding),
    check_safetensors,
)
