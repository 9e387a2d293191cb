"""Graphs that are split over the CPU and emulated GPUs."""

import re

import pytest
from harness import (
    Graph,
    KilnError,
    call_kiln,
    compare,
    floats,
    integers,
    refuse,
)

EMULATE = ["--target", "cuda", "--emulate"]


def place(**devices):
    return [f"--place={name}={device}" for name, device in devices.items()]


class Schedule:
    """Where `--emit schedule` runs each kernel, and what it sends."""

    def __init__(self, graph, folder, flags=()):
        if isinstance(graph, Graph):
            path = folder / "model.onnx"
            path.write_bytes(graph.model().SerializeToString())
        else:
            path = graph.save(folder / "graph.pbtxt")
        self.text = call_kiln(
            "compile", path, "--target", "cuda", "--emit", "schedule", *flags
        )
        self.text = self.text.split("func.func @")[-1]
        gpus = dict(re.findall(r"(%\d+) = sched\..* on gpu (\d+)", self.text))

        def device(buffer):
            return f"gpu:{gpus[buffer]}" if buffer in gpus else "cpu"

        self.kernels = [device(x) for x in re.findall(r" into (%\w+)", self.text)]
        sends = re.findall(r"sched.send \d+, (%\w+) to (%\w+)", self.text)
        self.transfers = sorted((device(x), device(y)) for x, y in sends)
        assert self.text.count("sched.recv") == len(sends)


def split_graph():
    """`left` has three readers on the other GPU, and `mean` is small."""
    g = Graph()
    x = g.input(floats(5, 64), ["batch", 64])
    start = g.Tanh(x, name="start")
    left = g.MatMul(start, floats(64, 48) / 8, name="left")
    parts = [
        g.MatMul(left, floats(48, 48, seed=i) / 8, name=f"right{i}") for i in range(3)
    ]
    total = g.Mul(g.Add(parts[0], parts[1]), parts[2])
    g.Exp(g.ReduceMean(total, [1], name="mean"), name="end")
    flags = place(start="cpu", left="gpu:0", end="cpu", **{"right*": "gpu:1"})
    return g, flags


@pytest.mark.parametrize("mode", [[], ["--keep-dims"]], ids=["fixed", "open"])
def test_split_graph_is_right(mode):
    graph, flags = split_graph()
    compare(graph, [*EMULATE, *flags, *mode])


def test_split_graph_has_the_fewest_transfers(tmp_path):
    graph, flags = split_graph()
    schedule = Schedule(graph, tmp_path, flags)
    assert schedule.transfers == [
        ("cpu", "gpu:0"),
        ("gpu:0", "gpu:1"),
        ("gpu:1", "cpu"),
    ]
    assert re.search(r"send 2, .* : !sched.buffer<\[batch(, 1)?\]", schedule.text)


def test_later_pattern_wins(tmp_path):
    graph, _ = split_graph()
    schedule = Schedule(graph, tmp_path, ["--place=*=gpu:1", "--place=*=cpu"])
    assert (set(schedule.kernels), schedule.transfers) == ({"cpu"}, [])


def embedding_graph():
    g = Graph()
    ids = g.input(integers(0, 11, 3, 7), ["batch", 7])
    kinds = g.input(integers(0, 2, 3, 7), ["batch", 7])
    words = g.Gather(floats(11, 16), ids, name="words")
    total = g.Add(words, g.Gather(floats(2, 16), kinds, name="kinds"))
    g.MatMul(g.ReduceMean(total, [1], keepdims=0), floats(16, 5))
    return g


def test_checks_share_one_status(tmp_path):
    schedule = Schedule(embedding_graph(), tmp_path)
    assert set(schedule.kernels) == {"gpu:0"}
    on_success = re.sub(r"(?s)} else {.*?\n    }", "", schedule.text)
    assert "sched.check" not in on_success
    sent = re.findall(r"sched.send .*, !sched.buffer<(.*)>", on_success)
    assert sorted(sent) == ["[], i1", "[batch, 5], f32", *["[batch, 7], i64"] * 2]


@pytest.mark.parametrize(("name", "node"), [("x0", "words"), ("x1", "kinds")])
def test_failed_check_names_its_node(name, node):
    graph = embedding_graph()
    graph.feeds[name][2, 3] = 4321
    refuse(graph, EMULATE, f"'{node}'", "4321")


def test_training_step_stays_on_the_gpu(tmp_path):
    g = Graph()
    x = g.input(floats(4, 1, 8, 8), ["batch", 1, 8, 8])
    features = g.MaxPool(g.Relu(g.Conv(x, floats(4, 1, 3, 3))), kernel_shape=[2, 2])
    g.MatMul(g.Flatten(features), floats(100, 10))
    schedule = Schedule(g, tmp_path, ["--loss", "cross-entropy"])
    assert set(schedule.kernels) == {"gpu:0"}
    on_success = re.sub(r"(?s)} else {.*?\n    }", "", schedule.text)
    sent = re.findall(r"sched.send .*, !sched.buffer<(.*)>", on_success)
    assert sorted(sent) == [
        "[], f32",
        "[], i1",
        "[batch, 1, 8, 8], f32",
        "[batch], i64",
    ]


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ([*EMULATE, "--place=lefft=gpu"], "did you mean 'left'"),
        ([*EMULATE, "--place=left=tpu"], "PATTERN=gpu:N"),
        ([*EMULATE, "--place=left=gpu:-1"], "PATTERN=gpu:N"),
        ([*EMULATE, "--gpu=sm_75"], "sm_80"),
        (["--place=left=gpu"], "--place needs --target cuda"),
        (["--emulate"], "--emulate needs --target cuda"),
        (["--precision=tf32"], "tf32 needs --target cuda"),
    ],
)
def test_bad_flags(flags, phrase):
    refuse(split_graph()[0], flags, phrase)


def test_missing_gpu_is_an_error_only_if_strict():
    graph, _ = split_graph()
    flags = [*EMULATE, "--place=left=gpu:41"]
    compare(graph, flags)
    refuse(graph, [*flags, "--strict-placement"], "42 GPUs")


def test_constraints_are_stored_with_a_graph(tmp_path):
    graph, flags = split_graph()
    model, stored = tmp_path / "model.onnx", tmp_path / "graph.mlir"
    model.write_bytes(graph.model().SerializeToString())
    call_kiln("compile", model, "--target=cuda", *flags, "--emit=graph", "-o", stored)
    assert "on gpu 1" in call_kiln(
        "compile", stored, "--target=cuda", "--emit=schedule"
    )
    call_kiln("compile", stored, "--emit=schedule")
    with pytest.raises(KilnError, match=r"asks for a GPU for 'left'.*--target cuda"):
        call_kiln("compile", stored, "--strict-placement", "--emit=schedule")
