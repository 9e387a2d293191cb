"""What `kiln show` prints."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_support import attempt, in_own_folder, kiln, refusal, save_dense, tool
from harness import ROOT, floats
from harness import Graph as OnnxGraph
from show_support import (
    ODD_NAMES,
    read_rows,
    save_blocks,
    save_control_flow,
    save_odd_names,
    save_unsupported,
)
from tf_graph import Graph

pytestmark = in_own_folder

TENSORFLOW = ROOT / "test/e2e/data/tensorflow"


def show(*words):
    return read_rows(kiln("show", *words))


def test_a_model_is_described():
    save_dense()
    rows = show("dense.onnx")
    assert rows["format"] == ["ONNX, opset 18"]
    assert rows["nodes"] == ["3: 1 Add, 1 MatMul, 1 Relu"]
    assert rows["parameters"] == ["400 (1.56 KiB) in 2 tensors"]
    assert rows["variables"] == ["none"]
    assert rows["inputs"] == ["x  float32[batch, 4]"]
    assert rows["outputs"] == ["y  float32[batch, 80]", "product  float32[batch, 80]"]
    assert "1 dot" in rows["ops"][0]
    # For each of 80 results: four multiply-adds, the bias and the ReLU.
    assert rows["FLOPs"] == ["800*batch"]
    assert rows["unsupported"] == ["nothing"]


def test_flags_shape_the_model():
    save_dense()
    rows = show("dense.onnx", "--dim", "batch=3", "--output", "product")
    assert rows["outputs"] == ["product  float32[3, 80]"]
    assert rows["nodes"] == ["1: 1 MatMul"]
    assert rows["FLOPs"] == ["1920 (1.92k)"]

    rows = show("dense.onnx", "--loss", "mse", "--loss-on", "y", "--freeze", "b")
    assert rows["entry"] == ["run", "train_step"]
    assert rows["variables"][0] == "w  float32[4, 80]"
    assert rows["variables"][1].startswith("4 internal variables")
    assert "labels  float32[batch, 80]" in rows["inputs"]


def test_quantized_weights_are_described():
    g = OnnxGraph()
    g.MatMul(g.input(floats(1, 256)), g.weight(floats(256, 64)))
    Path("m.onnx").write_bytes(g.model().SerializeToString())
    assert "dequantize_blocks" in show("m.onnx", "--quantize-weights", 8)["ops"][0]


def test_the_workspace_is_that_of_a_call():
    save_blocks()
    formula = re.fullmatch(
        r"about (\d+)\*batch bytes", *show("blocks.onnx")["workspace"]
    )
    kiln("compile", "blocks.onnx", "-o", "blocks.so")
    for batch in 1, 7:
        size = "--dim", f"batch={batch}"
        expected = f"{int(formula[1]) * batch} bytes"
        assert f"workspace: {expected}" in kiln(
            "bench", "blocks.so", "--steps", 1, *size
        )
        assert show("blocks.so", *size)["workspace"] == [expected]
    fixed = show("blocks.onnx", *size)["workspace"][0].split()[0]
    assert f"workspace: {fixed} " in kiln("bench", "blocks.onnx", "--steps", 1, *size)


def test_loops_and_branches_are_counted():
    save_control_flow()
    rows = show("flow.onnx")
    assert {"Loop", "Tanh", "If", "Exp"} <= set(re.findall(r"\w+", str(rows["nodes"])))
    assert "by the costlier branches" in rows["FLOPs"][0]


def test_a_library_tells_what_its_model_does():
    save_dense()
    flags = "--loss", "mse", "--loss-on", "y"
    kiln("compile", "dense.onnx", "-o", "dense.so", *flags)
    tool("strip", "dense.so")
    source, compiled = show("dense.onnx", *flags), show("dense.so")
    for label in set(source) - {"model", "format", "nodes"}:
        assert compiled[label] == source[label]
    assert "compiled already" in refusal("show", "dense.so", "-o", "g.dot")
    assert "'batch'" in refusal("show", "dense.so", "--dim", "rows=1")


def test_a_library_for_a_gpu_needs_none(monkeypatch):
    monkeypatch.setenv("KILN_CUDA_DRIVER", str(Path("absent.so").resolve()))
    save_blocks(1, 1)
    flags = "--target", "cuda", "--place", "*=gpu"
    kiln("compile", "blocks.onnx", "-o", "gpu.so", *flags)
    rows = show("gpu.so")
    assert rows["GPU needs"] == ["1 GPU, sm_80 or later"]
    assert "on gpu:0, with 2 transfers" in rows["kernels"][0]


def test_all_that_is_unsupported_is_listed():
    save_unsupported()
    rows = show("hard.onnx")
    found = "\n".join(rows["unsupported"])
    assert "com.example.Mystery, at node 'first'" in found
    assert "'flavour', at node 'second'" in found
    assert re.search("node 'third'.*sideways", found)
    assert re.search("node 'fourth'.*complex64", found)
    assert re.search("'text'.*string", found)
    assert "1 node after these could not be tried" in found
    assert rows["inputs"] == ["x  float32[n, 4]", "text  string[1]"]
    assert rows["parameters"] == ["4"]
    assert rows["nodes"][0].startswith("5: ")


def test_an_op_that_the_user_defines_is_supported():
    save_unsupported()
    Path("ops.mlir").write_text(
        """!any = !kiln.tensor<["..."], f32>
        func.func @com.example.Mystery(%x: !any) -> !any { return %x : !any }"""
    )
    rows = show("hard.onnx", "--ops", "ops.mlir")
    assert "Mystery" not in str(rows["unsupported"]) and "flavour" in str(rows)


def test_a_newer_opset_is_described():
    save_dense()
    model = onnx.load("dense.onnx")
    model.opset_import[0].version = 99
    onnx.save(model, "dense.onnx")
    rows = show("dense.onnx")
    assert "opset 99" in rows["unsupported"][0]
    assert rows["inputs"] == ["x  float32[batch, 4]"]


def test_an_input_with_no_shape_is_explained():
    save_dense(shape=None)
    assert "--shape" in show("dense.onnx")["refused"][0]
    assert show("dense.onnx", "--shape", "x=2,4")["FLOPs"] == ["1600 (1.6k)"]


def test_a_saved_model_lists_all_signatures():
    rows = show(TENSORFLOW / "tally")
    assert rows["signature"] == ["add", "dump", "serving_default"]
    assert "amount  float32[]" in rows["inputs"]
    assert "table  float32[70, 4]" in rows["outputs"]
    assert rows["entry"] == ["run, from 'serving_default'"]
    assert "total  float32[], as a constant" in rows["variables"]
    rows = show(TENSORFLOW / "tally", "--signature", "add")
    assert "total  float32[]" in rows["variables"]


def test_a_graph_without_outputs_lists_candidates():
    rows = show(TENSORFLOW / "regression.pb")
    assert {"loss", "train", "init"} <= set(rows["candidates"])
    assert "x  float32[?, 3]" in rows["inputs"]
    assert "w  float32[3, 1]" in rows["variables"]
    rows = show(TENSORFLOW / "regression.pb", "--init", "init", "--output", "y")
    assert "candidates" not in rows and rows["FLOPs"] == ["7*x.0"]


def test_a_list_that_nothing_reads_is_no_output():
    graph = Graph()
    graph.Exp(graph.input(np.float32([1, 2]), name="x"), name="y")
    graph.TensorListReserve(-1, 5, name="items")
    rows = show(graph.save("g.pbtxt"))
    assert rows["outputs"] == ["y  float32[2]"] and "refused" not in rows
    assert "is a list" in refusal("show", "g.pbtxt", "--output", "items")


def test_all_of_a_graphs_unsupported_ops_are_listed():
    graph = Graph()
    x = graph.input(np.float32([1, 2]), name="x")
    graph.Second(graph.First(x, name="one"), name="two")
    graph.Exp(x, name="fine")
    Path("g.pbtxt").write_text(graph.text())
    rows = show("g.pbtxt")
    assert rows["unsupported"] == ["First, at node 'one'", "Second, at node 'two'"]
    assert rows["candidates"][1:] == ["two", "fine"]
    assert show("g.pbtxt", "--output", "fine")["unsupported"] == ["nothing"]


def test_kiln_ir_is_described():
    rows = show(ROOT / "test/e2e/data/dense-v1.mlir")
    assert rows["format"] == ["kiln IR"] and rows["parameters"][0].startswith("400 ")


def test_names_stay_text_in_a_terminal_and_a_header():
    save_odd_names()
    report = kiln("show", "odd.onnx", "--mutable", "*")
    assert all(line.isprintable() for line in report.split("\n"))
    rows = read_rows(report)
    shown = [name.replace("\\x00", "") for name in ODD_NAMES.values()]
    assert rows["variables"] == [f"{name}w  float32[3, 3]" for name in shown]
    assert rows["inputs"][0].startswith("in" + "".join(shown))

    kiln("compile", "odd.onnx", "-o", "odd.so", "--mutable", "*")
    assert show("odd.so")["variables"] == rows["variables"]
    header = Path("odd.h").read_text()
    assert all(line.isprintable() for line in header.split("\n"))
    assert "<script>alert(1)<" in header and "重みé😀" in header
    include = f"-I{ROOT}/runtime/include"
    tool("cc", "-Wall", "-Werror", "-fsyntax-only", "-xc", include, "odd.h")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("dense.onnx --dim rows=1", "'batch'"),
        ("dense.onnx --output z", "'z'"),
        ("dense.onnx --stage last", "choose imported, differentiated"),
        ("dense.onnx -o g.txt", "must end in .svg"),
        ("dense.onnx -o absent/g.dot", "absent/g.dot"),
        ("dense.onnx --depth 2", "add -o"),
        ("dense.onnx -o g.dot --depth 0", "whole number"),
        ("dense.onnx -o g.dot --scope lair", "its scopes are 'layer'"),
        ("dense.onnx -o g.dot --profile", "--dim each of 'batch'"),
        ("dense.onnx -o g.dot --from-trace x.npy", "is not a trace"),
        ("dense.onnx -o g.dot --logdir x.npy", "cannot make the folder"),
        ("junk.onnx", "not a valid ONNX model"),
    ],
)
def test_mistakes_are_refused(words, expected):
    save_dense()
    Path("junk.onnx").write_text("junk")
    assert expected in refusal("show", *words.split())


DOUBLING = "".join(
    f"""<domain: "local", opset_import: ["" : 18, "local" : 1]>
    F{i} (a) => (b) {{ c = local.F{(i + 1) % 40}(a)  b = local.F{(i + 1) % 40}(c) }}"""
    for i in range(40)
)
NODE = """node {{
  name: "{}" op: "{}" input: [{}] attr {{ key: "T" value {{ type: DT_FLOAT }} }}
}}"""
# The nodes of a graph from x to y, and any functions.
BROKEN_ONNX = {
    "cycle": ("a = Add(x, y)  y = Neg(a)", ""),
    "loose end": ("y = Add(x, nowhere)", ""),
    "no inputs": ("y = Conv()", ""),
    "huge": (
        "s = Constant<value_ints = [4000000000000000000, 4]>()  y = Expand(x, s)",
        "",
    ),
    "endless calls": ("y = local.F0(x)", DOUBLING),
}
BROKEN_TF = {
    "cycle": [("a", "Neg", '"y"'), ("y", "Neg", '"a"')],
    "loose end": [("y", "Neg", '"nowhere:7"')],
    "no inputs": [("y", "Conv2D", "")],
    "half a loop": [
        ("a", "Merge", '"b"'),
        ("b", "NextIteration", '"a"'),
        ("y", "Exit", '"a"'),
    ],
}


def show_what_is_refused(*words):
    """Whether it describes the model or refuses it too, it gives a reason."""
    refusal("compile", *words, "-o", "m.o")
    done = attempt("show", *words, "-o", "g.dot", "--logdir", "logs", timeout=60)
    if done.returncode == 0:
        rows = read_rows(done.stdout)
        assert "refused" in rows or rows["unsupported"][0] not in ("nothing", "no op")
        assert Path("g.dot").read_text().startswith("digraph")
    else:
        assert done.returncode == 1
        assert "bug in kiln" not in done.stderr
        assert not Path("g.dot").exists()


@pytest.mark.parametrize("case", BROKEN_ONNX)
def test_a_broken_onnx_model_is_survived(case):
    nodes, functions = BROKEN_ONNX[case]
    text = f"""<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
    g (float[4] x) => (float[] y) {{ {nodes} }} {functions}"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    show_what_is_refused("m.onnx")


@pytest.mark.parametrize("case", BROKEN_TF)
def test_a_broken_graphdef_is_survived(case):
    Path("m.pbtxt").write_text("\n".join(NODE.format(*n) for n in BROKEN_TF[case]))
    show_what_is_refused("m.pbtxt", "--output", "y")
