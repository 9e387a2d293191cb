"""Profiles and traces, from the command line and from C. No time is judged."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from c_models import MODELS, PROGRAMS, ROOT, link, make_model, run
from cli_support import (
    assert_file_holds,
    dense,
    in_own_folder,
    kiln,
    refusal,
    save_dense,
    tool,
)

pytestmark = in_own_folder


def read_trace(path="trace.json"):
    events = json.loads(Path(path).read_text())["traceEvents"]
    return [event for event in events if event["ph"] == "X"]


def trace(model, *flags):
    """The kernel runs of one call."""
    onnx.save(model, "model.onnx")
    kiln("bench", "model.onnx", "--steps", 1, "--trace", "trace.json", *flags)
    return read_trace()


def add_up(events, field):
    return sum(event["args"][field] for event in events)


def test_the_table_has_each_kernel_and_the_peaks():
    save_dense()
    flags = "--dim", "batch=3", "--output", "y", "--steps", 4
    lines = kiln("bench", "dense.onnx", *flags, "--profile").splitlines()
    peaks, _, heading, row, total = lines[-5:]
    rates = re.fullmatch(r"peaks: +(\S+) GFLOP/s, (\S+) GB/s from memory", peaks)
    assert all(np.isfinite(float(rate)) for rate in rates.groups())
    assert heading.split()[:4] == ["ms/call", "share", "runs", "GFLOP/s"]
    assert re.search(r"dot_\d+ +\[3, 80\] +layer/matmul, layer/add, layer/relu$", row)
    assert row.split()[2] == "1"
    assert total.split() == [*row.split()[:7], "total"]


@pytest.mark.parametrize(
    "graph, weights, flops",
    [
        (
            "(float[n, 3, 9, 7] x) => (float[n, 5, 4, 3] y) "
            "{ y = Conv<strides = [2, 2]>(x, w) }",
            {"w": (5, 3, 3, 3)},
            2 * 27 * 5 * 4 * 3,
        ),
        (
            "(float[n, 6, 9, 7] x) => (float[n, 6, 7, 5] y) "
            "{ y = Conv<group = 6>(x, w) }",
            {"w": (6, 1, 3, 3)},
            2 * 9 * 6 * 7 * 5,
        ),
        (
            "(float[n, 2, 6, 4] x) => (float[n, 2, 3, 2] y) "
            "{ y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x) }",
            {},
            2 * 6 * 4,
        ),
        ("(int64[n, 9] x) => (int64[n, 9] y) { y = Mul(x, x) }", {}, 0),
    ],
)
def test_flops_follow_the_sizes_of_the_call(graph, weights, flops):
    model = make_model(f"g {graph}", **weights)
    assert add_up(trace(model, "--keep-dims", "--dim", "n=11"), "flops") == 11 * flops


def test_a_gather_reads_only_the_rows_that_it_picks():
    graph = "g (int64[3] ids) => (float[3, 16] y) { y = Gather(table, ids) }"
    last = trace(make_model(graph, table=(1000, 16)))[-1]
    assert last["args"]["bytes"] == 3 * 8 + 2 * 3 * 16 * 4


def test_the_pieces_of_a_concat_are_one_run():
    graph = """g (float[3] a, float[4] b) => (float[7] y) {
        [join] y = Concat<axis = 0>(a, b)
    }"""
    (event,) = trace(make_model(graph))
    assert event["args"] == {"nodes": "join", "shape": "[7]", "flops": 0, "bytes": 56}


def test_a_kernel_in_a_loop_runs_on_each_trip():
    graph = """g (float[4] first, float[n, 4] xs) => (float[4] last) {
        last = Scan<num_scan_inputs = 1, body = body (float[4] old, float[4] x)
            => (float[4] new) { [step] new = Mul(old, x) }>(first, xs)
    }"""
    events = trace(make_model(graph), "--keep-dims", "--dim", "n=5")
    assert [e["args"]["flops"] for e in events if e["args"]["flops"]] == [4] * 5
    starts = [event["ts"] for event in events]
    assert starts == sorted(starts)


def test_names_stay_text():
    model = make_model("g (float[2] x) => (float[2] y) { [NAME] y = Neg(x) }")
    # The same length, since protobuf would not write a name that is not UTF-8.
    model.graph.node[0].name = 'é"},\\\n%s?'
    Path("odd.onnx").write_bytes(model.SerializeToString().replace(b"%s?", b"%s\xff"))
    kiln("bench", "odd.onnx", "--steps", 1, "--trace", "trace.json")
    assert read_trace()[0]["args"]["nodes"] == 'é"},\\\\n%s\\xFF'


def test_only_a_library_compiled_for_it_is_profiled():
    save_dense()
    kiln("compile", "dense.onnx", "-o", "plain.so")
    kiln("compile", "dense.onnx", "-o", "timed.so", "--profile")
    flags = "--dim", "batch=2", "--steps", 1, "--trace", "trace.json"
    assert "compile it with --profile" in refusal("bench", "plain.so", *flags)
    kiln("bench", "timed.so", *flags)
    assert add_up(read_trace(), "flops") == 2 * 80 * (2 * 4 + 2)
    kiln("run", "timed.so", "--input", "x=x.npy", "--output", "y=y.npy")
    assert_file_holds("y.npy", dense())


def test_refusals():
    save_dense()
    bench = "bench", "dense.onnx", "--dim", "batch=1"
    assert "CPU alone" in refusal(*bench, "--profile", "--target", "cuda", "--emulate")
    assert "would replace" in refusal(*bench, "--trace", "dense.onnx")
    assert "missing/t.json" in refusal(*bench, "--trace", "missing/t.json")


def test_a_program_profiles_its_own_calls():
    onnx.save(MODELS["mlp"], "mlp.onnx")
    kiln("compile", "mlp.onnx", "-o", "mlp.o", "--profile")
    code = Path("mlp.o").resolve()
    lines = run(link(PROGRAMS / "profile.c", code), "trace.json").stdout.splitlines()
    # Two calls of ten rows in all. Each output has a bias, and all but the last a ReLU.
    layers = (32, 64, 2), (64, 64, 2), (64, 4, 1)
    assert [line.rsplit(" ", 1)[0] for line in lines] == [
        f"run [batch, {n}] 2 {10 * n * (2 * k + more)}" for k, n, more in layers
    ]
    assert int(lines[1].split()[-1]) == 4 * (10 * (64 + 64) + 2 * (64 * 64 + 64))
    assert [event["cat"] for event in read_trace()] == ["run"] * 4

    # A program that does not ask for a profile has none of these functions.
    plain = link(ROOT / "examples/minimal/main.c", code)
    assert "kiln_profile_" not in tool("nm", plain)
