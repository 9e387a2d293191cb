"""The ONNX project's backend node tests, each as one compiled `kiln run`.

`./dev test` fetches them, and names their folder in KILN_ONNX_TESTS. Those that
do not pass are in data/onnx_failures.toml, and must fail just as it says.
"""

import os
import tomllib
from pathlib import Path

import onnx
import pytest
from harness import KilnError, assert_same, onnx_reference, onnx_runtime, run_kiln
from ir_model import RUN_ALL
from onnx import TensorProto, numpy_helper

if "KILN_ONNX_TESTS" not in os.environ:
    pytest.skip("./dev test fetches the node tests", allow_module_level=True)

FOLDER = Path(os.environ["KILN_ONNX_TESTS"])
RTOL, ATOL = 1e-3, 1e-7
SLICE_STEP = 24
REFERENCES = {"ONNX": onnx_reference, "ONNX Runtime": onnx_runtime}

TYPES = {
    TensorProto.DataType.Value(name)
    for name in ["BOOL", "FLOAT16", "FLOAT", "DOUBLE"]
    + [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
}

LISTED = tomllib.loads((Path(__file__).parent / "data/onnx_failures.toml").read_text())
FAILURES = {name: entry for entry in LISTED["failure"] for name in entry["tests"]}


def read_tensors(name, role, declarations):
    folder = FOLDER / name / "test_data_set_0"
    return {
        info.name: numpy_helper.to_array(onnx.load_tensor(folder / f"{role}_{i}.pb"))
        for i, info in enumerate(declarations)
    }


def is_random(name, graph):
    for node in graph.node:
        if node.op_type.startswith(("Random", "Bernoulli", "Multinomial")):
            return True
        if node.op_type == "Dropout" and len(node.input) == 3:
            _, ratio, is_training = read_tensors(name, "input", graph.input).values()
            return bool(is_training and ratio > 0)
    return False


def is_in_scope(name):
    graph = onnx.load(FOLDER / name / "model.onnx").graph
    values = [*graph.input, *graph.output]
    return (
        all(value.type.tensor_type.elem_type in TYPES for value in values)
        and all(node.domain in ("", "ai.onnx") for node in graph.node)
        and not is_random(name, graph)
    )


NAMES = list(filter(is_in_scope, sorted(os.listdir(FOLDER))))


def is_close(actual, expected):
    try:
        assert_same(actual, expected, rtol=RTOL, atol=ATOL)
    except AssertionError:
        return False
    return True


def test_the_figures_in_the_manual():
    assert len(NAMES) == 1432
    assert FAILURES.keys() <= set(NAMES)
    assert all(entry["reason"] for entry in LISTED["failure"])
    manual = (Path(__file__).parents[2] / "docs/conformance.md").read_text()
    assert f"**{len(NAMES) - len(FAILURES):,} of the {len(NAMES):,}**" in manual


@pytest.mark.parametrize(
    "name", NAMES if RUN_ALL else sorted({*NAMES[::SLICE_STEP], *FAILURES})
)
def test_node(name):
    path = FOLDER / name / "model.onnx"
    model = onnx.load(path)
    feeds = read_tensors(name, "input", model.graph.input)
    expected = read_tensors(name, "output", model.graph.output)
    failure = FAILURES.get(name, {})
    if "refusal" in failure:
        with pytest.raises(KilnError, match=failure["refusal"]):
            run_kiln(path, feeds, outputs=list(expected))
        return

    actual = run_kiln(path, feeds, outputs=list(expected))
    if failure:
        is_passing = all(is_close(actual[key], expected[key]) for key in expected)
        assert not is_passing, "this passes now; take it off the list"
    if "agrees_with" in failure:
        results = REFERENCES[failure["agrees_with"]](model, feeds)
        expected = dict(zip(expected, results, strict=True))
    for key, value in expected.items():
        assert_same(actual[key], value, key, RTOL, failure.get("atol", ATOL))
