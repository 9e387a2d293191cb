"""What `kiln show -o` draws."""

import json
import os
import re
from pathlib import Path

import onnx
import pytest
from cli_support import in_own_folder, kiln, refusal, save_dense
from harness import ROOT
from show_support import (
    ODD_NAMES,
    SVG,
    Picture,
    save_blocks,
    save_control_flow,
    save_odd_names,
    save_unsupported,
)

pytestmark = in_own_folder

STAGES = "imported", "differentiated", "optimised", "scheduled"


def draw(*words):
    kiln("show", *words, "-o", "g.svg")
    return Picture()


def get_share(box):
    return float(re.match(r"[\d.]+(?=%)", box[-1])[0])


def test_nodes_are_drawn_in_their_scope():
    save_dense()
    picture = draw("dense.onnx")
    assert picture.frames == ["layer"]
    assert picture.find("matmul") == [
        "MatMul",
        "matmul",
        "w [4, 80]",
        "640*batch FLOPs",
    ]
    assert picture.edges == {
        ("x", "MatMul"),
        ("MatMul", "Add"),
        ("Add", "Relu"),
        ("Relu", "y"),
        ("MatMul", "product"),
    }


def test_each_format_is_written():
    save_dense()
    for name, start in ("g.png", b"\x89PNG"), ("g.pdf", b"%PDF"), ("g.dot", b"digraph"):
        assert "FLOPs" in kiln("show", "dense.onnx", "-o", name)
        assert Path(name).read_bytes().startswith(start)
    assert kiln("show", "dense.onnx", "-o", "-") == Path("g.dot").read_text()


def test_fusions_are_drawn():
    save_dense()
    flags = "dense.onnx", "--output", "y", "--stage"
    for spelling in "optimized", "optimised":
        assert sorted(draw(*flags, spelling).titles) == ["dot + add + max", "x", "y"]
    fused = "MatMul + Add + Relu"
    assert draw(*flags, "scheduled").edges == {("x", fused), (fused, "y")}


def test_the_backward_pass_has_a_scope():
    save_blocks()
    flags = "blocks.onnx", "--loss", "mse", "--stage", "differentiated"
    picture = draw(*flags, "--depth", 1)
    assert {("stage1", "gradients"), ("gradients", "optimizer")} <= picture.edges
    assert ("gradients", "stage0") not in picture.edges


def test_devices_and_transfers_are_drawn():
    save_blocks()
    places = "--place", "/stage0/*=gpu", "--place", "/stage1/*=cpu"
    flags = "--target", "cuda", *places, "--stage", "scheduled", "--depth", 1
    picture = draw("blocks.onnx", *flags)
    assert picture.find("stage0")[-1] == "on gpu:0"
    assert picture.find("stage1")[-1] == "on cpu"
    chain = "x", "cpu → gpu:0", "stage0", "gpu:0 → cpu", "stage1"
    assert set(zip(chain, chain[1:], strict=False)) <= picture.edges


@pytest.mark.parametrize("stage", STAGES)
def test_branches_and_loops_are_drawn(stage):
    save_control_flow()
    picture = draw("flow.onnx", "--stage", stage)
    assert {"repeat", "choose", "then", "else"} <= set(picture.frames)
    assert "if" in picture.titles
    assert any(title.startswith(("while", "scan")) for title in picture.titles)
    edges = {(a.lower(), b.lower()) for a, b in picture.edges}
    assert {("if", "exp"), ("if", "sin"), ("tanh", "exp"), ("tanh", "sin")} <= edges
    # Both sides lead to the output, or to the kernel that copies it there.
    (after,) = (b for a, b in edges if a == "exp")
    assert ("sin", after) in edges and (after == "y" or (after, "y") in edges)


def test_depth_and_scope_choose_what_is_open():
    save_blocks()
    picture = draw("blocks.onnx", "--depth", 1)
    assert sorted(picture.titles) == ["Neg", "stage0", "stage1", "x", "y"]
    assert picture.find("stage0")[1] == "2 Add, 2 MatMul, 2 Relu"
    assert draw("blocks.onnx", "--depth", 2).titles.count("block1") == 2
    assert draw("blocks.onnx", "--depth", "all").titles.count("Relu") == 4
    picture = draw("blocks.onnx", "--scope", "stage1/block0")
    assert sorted(picture.titles) == [
        "Add",
        "MatMul",
        "Relu",
        "stage0",
        "stage1/block1",
    ]


def test_a_deep_model_shows_one_of_its_repeated_blocks():
    save_blocks(4, 5)
    picture = draw("blocks.onnx")
    assert picture.frames.count("block0") == 1 and picture.titles.count("Relu") == 1
    assert len(picture.boxes) < 32


def test_scopes_come_from_pytorchs_metadata():
    save_dense()
    model = onnx.load("dense.onnx")
    for i, node in enumerate(model.graph.node):
        node.name = f"node_{i}"
        scopes = str(["", "net", "net.0", f"op_{i}"])
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    onnx.save(model, "dense.onnx")
    assert draw("dense.onnx").frames == ["net/net.0"]


def test_a_saved_model_has_its_layers_and_op_types():
    picture = draw(ROOT / "test/e2e/data/tensorflow/rings")
    assert "MatMul" in picture.titles
    assert not any("PartitionedCall" in frame for frame in picture.frames)


def test_a_model_that_does_not_import_is_drawn_as_it_is():
    save_unsupported()
    assert ("Mystery", "Relu") in draw("hard.onnx").edges
    # Four nodes, and the legend.
    assert Path("g.svg").read_text().count('fill="#ff9c9c"') == 5
    assert "Mystery" in refusal(
        "show", "hard.onnx", "--stage", "scheduled", "-o", "g.dot"
    )


@pytest.mark.parametrize("stage", STAGES)
def test_a_trace_colours_the_drawing(stage):
    save_blocks(2, 1)
    flags = "blocks.onnx", "--dim", "batch=2"
    kiln("bench", *flags, "--steps", 2, "--trace", "trace.json")
    trace = json.loads(Path("trace.json").read_text())
    for event in trace["traceEvents"][1:]:
        event["dur"] = 3 if event["args"]["nodes"].startswith("/stage0") else 1
    Path("trace.json").write_text(json.dumps(trace))
    picture = draw(*flags, "--from-trace", "trace.json", "--stage", stage)
    shares = [get_share(box) for box in picture.boxes if box[-1].endswith("%")]
    assert shares == [75, 25]
    assert 'fill="#ff6950"' in Path("g.svg").read_text()

    save_dense()
    assert "no node" in refusal(
        "show", "dense.onnx", "--from-trace", "trace.json", "-o", "g.svg"
    )


def test_a_profile_is_measured():
    save_blocks()
    flags = "--loss", "mse", "--dim", "batch=2", "--profile", "--threads", 1
    picture = draw("blocks.onnx", *flags, "--depth", 1)
    timed = [box for box in picture.boxes if "%" in box[-1]]
    assert {"stage0", "gradients"} <= {box[0] for box in timed}
    assert sum(map(get_share, timed)) == pytest.approx(100, abs=1)


@pytest.mark.parametrize("stage", ["imported", "scheduled"])
def test_names_stay_text(stage):
    save_odd_names()
    kiln("bench", "odd.onnx", "--dim", "n<b>\n=1", "--steps", 1, "--trace", "t.json")
    events = json.loads(Path("t.json").read_text())["traceEvents"][1:]
    for event, name in zip(events, ODD_NAMES.values(), strict=True):
        assert event["args"]["nodes"] == f"{name}/{name}m, {name}/tanh"

    picture = draw("odd.onnx", "--stage", stage, "--from-trace", "t.json")
    shapes = {
        "svg",
        "g",
        "a",
        "title",
        "text",
        "polygon",
        "polyline",
        "path",
        "ellipse",
    }
    assert {element.tag.removeprefix(SVG) for element in picture.root.iter()} <= shapes
    lines = [line for box in picture.boxes for line in box] + picture.frames
    for name in ODD_NAMES.values():
        assert any(name.rstrip("/") in line for line in lines), name
    assert sum(box[-1].endswith("%") for box in picture.boxes) == len(ODD_NAMES)


def test_without_graphviz_only_dot_files_are_written(monkeypatch):
    save_dense()
    os.mkdir("bin")
    monkeypatch.setenv("PATH", os.path.abspath("bin"))
    assert "apt install graphviz" in refusal("show", "dense.onnx", "-o", "g.svg")
    kiln("show", "dense.onnx", "-o", "g.dot")

    Path("g.svg").write_text("old")
    Path("bin/dot").write_text("#!/bin/sh\necho '<svg'; echo 'no fonts' >&2; exit 1\n")
    Path("bin/dot").chmod(0o755)
    assert "no fonts" in refusal("show", "dense.onnx", "-o", "g.svg")
    assert Path("g.svg").read_text() == "old"
