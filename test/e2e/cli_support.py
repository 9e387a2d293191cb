"""What the command-line tests share. They run in a folder of their own."""

import json
import os
import struct
import subprocess

import numpy as np
import onnx
import pytest
from harness import KILN
from onnx import TensorProto, helper, numpy_helper

WEIGHT = np.linspace(-1, 1, 4 * 80, dtype=np.float32).reshape(4, 80)
BIAS = np.linspace(1, -1, 80, dtype=np.float32)
X = np.arange(12, dtype=np.float32).reshape(3, 4) / 7

in_own_folder = pytest.mark.usefixtures("own_folder")


def attempt(*words, **options):
    return subprocess.run(
        [KILN, *map(str, words)], capture_output=True, text=True, **options
    )


def kiln(*words):
    """Runs a command that must succeed quietly, and returns what it printed."""
    done = attempt(*words)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def refusal(*words, **options):
    """Runs a command that must fail and change no file, and returns its message."""
    before = set(os.listdir())
    done = attempt(*words, **options)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    assert done.stderr.startswith("kiln: error: ")
    assert done.stderr.count("error:") == 1
    assert set(os.listdir()) == before
    return done.stderr


def tool(*words):
    """Runs another program, and returns what it printed."""
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def tensor(name, shape, element=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element, shape)


def save_model(path, nodes, inputs, outputs, weights=None, **options):
    stored = [numpy_helper.from_array(v, k) for k, v in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(model, path, **options)


def save_dense(path="dense.onnx", shape=("batch", 4), **options):
    """Saves y = relu(x @ w + b), whose second output is the product."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"], name="layer/matmul"),
        helper.make_node("Add", ["product", "b"], ["sum"], name="layer/add"),
        helper.make_node("Relu", ["sum"], ["y"], name="layer/relu"),
    ]
    outputs = [tensor("y", None), tensor("product", None)]
    weights = {"w": WEIGHT, "b": BIAS}
    save_model(path, nodes, [tensor("x", shape)], outputs, weights, **options)
    np.save("x.npy", X)


def dense(x=X, weight=WEIGHT):
    return np.maximum(x @ weight + BIAS, 0)


def save_difference(first="a", second="b", result="y"):
    """Saves sub.onnx: the difference of two vectors of one open size."""
    node = helper.make_node("Sub", [first, second], [result])
    inputs = [tensor(first, ["n"]), tensor(second, ["n"])]
    save_model("sub.onnx", [node], inputs, [tensor(result, ["n"])])
    np.save("a.npy", np.float32([5, 7]))
    np.save("b.npy", np.float32([1, 2]))


def save_safetensors(path, name, array):
    entry = {"dtype": "F32", "shape": array.shape, "data_offsets": [0, array.nbytes]}
    header = json.dumps({name: entry}).encode()
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header + array.tobytes())


def assert_file_holds(path, expected):
    actual = np.load(path)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)
