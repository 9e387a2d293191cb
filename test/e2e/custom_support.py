"""Small models in ONNX's text syntax, and the custom ops that they may use."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_support import kiln, refusal, tool
from harness import ROOT

OPS = ROOT / "test/e2e/data/custom-ops.mlir"
SOURCE = ROOT / "test/e2e/programs/custom_ops.c"
C_FLAGS = "-Wall", "-Wextra", "-Werror", "-fPIC", f"-I{ROOT}/runtime/include"
GPU = ["--target", "cuda", "--emulate", "--keep-dims"]


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    """The object file that has the C functions."""
    path = tmp_path_factory.mktemp("custom") / "ops.o"
    tool("cc", "-std=c99", "-fvisibility=hidden", *C_FLAGS, "-c", SOURCE, "-o", path)
    return path


def name_nodes(graph):
    for node in graph.node:
        node.name = node.output[0]
        for attribute in node.attribute:
            name_nodes(attribute.g)


def save(text, **weights):
    """Saves m.onnx, in which each node is named after its first output."""
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 18, "my": 1]> m {text}'
    )
    name_nodes(model.graph)
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    onnx.save(model, "m.onnx")
    return "m.onnx"


def feed(**inputs):
    np.savez("inputs.npz", **inputs)
    return "--inputs", "inputs.npz"


def run(model, flags, outputs, **inputs):
    """Gives the arrays of `outputs`, which are names with spaces between."""
    names = outputs.split()
    words = [w for name in names for w in ("--output", f"{name}={name}.npy")]
    kiln("run", model, *feed(**inputs), *flags, *words)
    return [np.load(Path(f"{name}.npy")) for name in names]


def fails(model, flags, **inputs):
    return refusal("run", model, *feed(**inputs), *flags)
