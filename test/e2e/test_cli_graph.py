"""kiln IR as a model: what `--emit graph` writes, and what people write."""

import os
from pathlib import Path

import numpy as np
import pytest
from cli_support import (
    WEIGHT,
    X,
    assert_file_holds,
    dense,
    in_own_folder,
    kiln,
    refusal,
    save_dense,
    save_difference,
    save_model,
    save_safetensors,
    tensor,
)
from onnx import helper

pytestmark = in_own_folder
FEED = ["--input", "x=x.npy"]


def emit_graph(model, *flags):
    kiln("compile", model, "--emit", "graph", "-o", "g.mlir", *flags)


@pytest.fixture
def graph():
    save_dense()
    emit_graph("dense.onnx")
    return Path("g.mlir")


def test_a_graph_reads_back_unchanged(graph):
    assert "kiln.version = 1 : i64" in graph.read_text()
    kiln("compile", graph, "--emit", "graph", "-o", "h.mlir")
    assert Path("h.mlir").read_text() == graph.read_text()
    assert Path("h.safetensors").read_bytes() == Path("g.safetensors").read_bytes()


@pytest.mark.parametrize("flags", ["", "--keep-dims", "--interpret"])
def test_version_1_still_opens(flags):
    # Never regenerate these files: they stand for those that users have kept.
    model = Path(__file__).parent / "data/dense-v1.mlir"
    np.save("x.npy", X)
    kiln("run", model, *FEED, "--output", "y=y.npy", *flags.split())
    assert_file_holds("y.npy", dense())


def test_flags_apply_to_a_graph(graph):
    save_safetensors("new.safetensors", "w", -WEIGHT)
    flags = ["--const", "x=x.npy", "--weights", "new.safetensors"]
    kiln("run", graph, *flags, "--output", "y=y.npy")
    assert_file_holds("y.npy", dense(weight=-WEIGHT))

    flags = ["--dim", "x.0=rows", "--dim", "rows=5", "--output", "product"]
    text = kiln("compile", graph, "--emit", "graph", *flags)
    assert "[5, 80]" in text and "batch" not in text and "layer/relu" not in text


def test_inputs_can_be_reordered():
    save_difference()
    emit_graph("sub.onnx")
    kiln("compile", "g.mlir", "--emit", "graph", "-o", "h.mlir", "--input", "b")
    text = Path("h.mlir").read_text()
    assert text.index('"b"') < text.index('"a"')
    assert "[4, 5]" in kiln("run", "h.mlir", "--input=a=a.npy", "--input=b=b.npy")


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--dim rows=1", "open dimensions are 'batch'"),
        ("--dim batch=1 --dim x.0=2", "two values"),
        ("--max-dim batch=2", "'batch' is 3, but --max-dim allows 2"),
        ("--max-dim batch=2 --keep-dims", "'batch' is 3, but --max-dim allows 2"),
        ("--shape x=3,4", "does not apply"),
        ("--output sum", "outputs are 'y', 'product'"),
        ("--weights other.safetensors", "no weight 'v'"),
        ("--weights turned.safetensors", "[80, 4]"),
    ],
)
def test_flags_that_do_not_fit(graph, flags, phrase):
    save_safetensors("other.safetensors", "v", WEIGHT)
    save_safetensors("turned.safetensors", "w", WEIGHT.T)
    assert phrase in refusal("run", graph, *FEED, *flags.split())


def test_a_size_that_breaks_the_model_names_the_node():
    node = helper.make_node("Reshape", ["x", "to"], ["y"], name="flatten")
    weights = {"to": np.int64([1, 4])}
    save_model("m.onnx", [node], [tensor("x", ["n", 4])], [tensor("y", None)], weights)
    emit_graph("m.onnx")
    assert "flatten" in refusal("compile", "g.mlir", "-o", "m.o", "--dim", "n=3")


@pytest.mark.parametrize("op", ["kiln.dot", "kiln.not_invented_yet"])
def test_a_newer_version_is_refused(graph, op):
    text = graph.read_text().replace("kiln.version = 1", "kiln.version = 2")
    graph.write_text(text.replace("kiln.dot", op))
    assert "upgrade kiln" in refusal("run", graph, *FEED)


def test_weights_must_be_beside_the_graph(graph):
    save_safetensors("g.safetensors", "b", WEIGHT)
    assert "lacks the weight 'w'" in refusal("run", graph, *FEED)
    os.remove("g.safetensors")
    assert "'g.safetensors': No such file" in refusal("run", graph, *FEED)


def test_later_stages_are_not_models(graph):
    kiln("compile", graph, "--emit", "optimized", "-o", "o.mlir")
    assert "--emit graph" in refusal("run", "o.mlir", *FEED)


def write_function(signature, body):
    alias = "!t = !kiln.tensor<[n, 4], f32>"
    Path("m.mlir").write_text(f"{alias}\nfunc.func {signature} {{\n{body}\n}}\n")
    np.save("x.npy", X)


def test_a_hand_written_graph_needs_no_version_or_names():
    write_function("@main(%x: !t) -> !t", "%y = kiln.mul %x, %x : !t\nreturn %y : !t")
    kiln("run", "m.mlir", "--input", "input0=x.npy", "--output", "output0=y.npy")
    assert_file_holds("y.npy", X * X)


@pytest.mark.parametrize(
    ("signature", "body", "phrase"),
    [
        ("@f(%x: !t) -> !t", "return %y : !t", "m.mlir:3:8: use of undeclared"),
        ("private @f(%x: !t) -> !t", "return %x : !t", "0 public functions"),
        ("@f(%x: f32) -> f32", "return %x : f32", "only !kiln.tensor"),
        ("@f(%x: !t)", "return", "at least one result"),
        (
            "@f(%x: !t, %y: !kiln.tensor<[2*m], f32>) -> !t",
            "return %x : !t",
            "has the size 2*m",
        ),
        (
            '@f(%x: !t, %y: !t {kiln.name = "input0"}) -> !t',
            "return %x : !t",
            "two inputs are called 'input0'",
        ),
        (
            "@f(%x: !t) -> !t",
            '%i = kiln.iota : !kiln.tensor<[m], i64> loc("count")\nreturn %x : !t',
            "node 'count': 'kiln.iota' op uses the size 'm'",
        ),
        (
            "@f(%x: !t) -> !t",
            "%y = call @f(%x) : (!t) -> !t\nreturn %y : !t",
            "'func.call' op cannot be part",
        ),
        (
            "@f(%x: !kiln.tensor<[16, 1, 1, 1, 1], f32>) "
            "-> !kiln.tensor<[1, 2, 2, 1], f32>",
            "%y = kiln.winograd_output %x tile 2 : "
            "(!kiln.tensor<[16, 1, 1, 1, 1], f32>) -> !kiln.tensor<[1, 2, 2, 1], f32>\n"
            "return %y : !kiln.tensor<[1, 2, 2, 1], f32>",
            "'kiln.winograd_output' op cannot be part",
        ),
    ],
)
def test_invalid_graphs(signature, body, phrase):
    write_function(signature, body)
    message = refusal("compile", "m.mlir", "-o", "m.o")
    assert phrase in message and message.count("\n") == 1


def test_an_input_whose_size_is_a_formula():
    Path("g.mlir").write_text("""!long = !kiln.tensor<[2*n], f32>
    func.func @run(%b: !kiln.tensor<[n], f32> {kiln.name = "b"},
                   %a: !long {kiln.name = "a"}) -> (!long {kiln.name = "y"}) {
      %y = kiln.neg %a : !long
      return %y : !long
    }""")
    a = np.float32([1, 2, 3, 4])
    np.save("a.npy", a)
    np.save("b.npy", a[:2])
    for flags in [
        ["--input", "a=a.npy", "--input", "b=b.npy", "--keep-dims"],
        ["--input", "a=a.npy", "--input", "b=b.npy", "--interpret"],
        ["--const", "a=a.npy", "--const", "b=b.npy", "--interpret"],
        ["--const", "a=a.npy", "--input", "b=b.npy", "--dim", "n=2", "--interpret"],
    ]:
        kiln("run", "g.mlir", *flags, "--output", "y=y.npy")
        assert_file_holds("y.npy", -a)
        os.remove("y.npy")

    message = refusal("run", "g.mlir", "--input", "a=a.npy", "--input", "b=a.npy")
    assert "has shape [4], but the model needs [2*n]" in message
    message = refusal("compile", "g.mlir", "--const", "a=a.npy", "-o", "m.o")
    assert "the dimension 'n' is open; fix it with --dim" in message
