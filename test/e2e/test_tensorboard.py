"""Event files, as TensorBoard's own reader sees them."""

import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli_support import in_own_folder, kiln, refusal, save_dense
from harness import KILN
from show_support import ODD_NAMES, save_blocks, save_odd_names
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from train_support import (
    DATA,
    TRAIN,
    X,
    Y,
    find_numbers,
    read_safetensors,
    save_network,
)

pytestmark = in_own_folder

LOG = "--logdir", "logs"
HELD = "--val-data", "x=x.npy", "--val-labels", "y.npy"


def read(folder="logs"):
    return EventAccumulator(folder, size_guidance={"histograms": 0}).Reload()


def get_curve(events, tag):
    return {event.step: event.value for event in events.Scalars(tag)}


def get_nodes(events):
    nodes = {node.name: node for node in events.Graph().node}
    assert len(nodes) == len(events.Graph().node)
    for node in nodes.values():
        for name in node.input:
            assert name in nodes or name.lstrip("^").rsplit(":", 1)[0] in nodes
    return nodes


def assert_describes(histogram, values):
    assert histogram.num == values.size == sum(histogram.bucket)
    actual = histogram.min, histogram.max, histogram.sum, histogram.sum_squares
    expected = values.min(), values.max(), values.sum(), (values**2).sum()
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)
    counts, _ = np.histogram(values, len(histogram.bucket))
    assert list(histogram.bucket) == list(counts)


def save_with_dropout():
    body = "kept = Dropout(x, ratio, yes)\ny = Gemm(kept, w, b)"
    save_network(body=body, constants="<float ratio = {0.3}, bool yes = {1}>")


def test_show_writes_the_graph():
    save_dense()
    kiln("show", "dense.onnx", "--logdir", "logs/dense")
    nodes = get_nodes(read("logs/dense"))
    assert {name: (node.op, list(node.input)) for name, node in nodes.items()} == {
        "x": ("Placeholder", []),
        "layer/w": ("Const", []),
        "layer/b": ("Const", []),
        "layer/matmul": ("MatMul", ["x", "layer/w"]),
        "layer/add": ("Add", ["layer/matmul", "layer/b"]),
        "layer/relu": ("Relu", ["layer/add"]),
        "y": ("Output", ["layer/relu"]),
        "product": ("Output", ["layer/matmul"]),
    }
    (shape,) = nodes["layer/add"].attr["_output_shapes"].list.shape
    assert [size.size for size in shape.dim] == [-1, 80]
    assert nodes["layer/add"].attr["type"].s == b"float32[batch, 80]"


def test_a_schedule_has_its_devices():
    save_blocks()
    places = "--place", "/stage0/*=gpu", "--place", "/stage1/*=cpu"
    kiln(
        "show", "blocks.onnx", *LOG, "--stage", "scheduled", "--target", "cuda", *places
    )
    nodes = get_nodes(read())
    assert nodes["stage0/block0/MatMul"].device == "gpu:0"
    assert nodes["stage1/block0/MatMul"].device == "cpu"


def test_training_writes_curves_and_histograms():
    first = save_network()
    flags = "--batch", 25, "--epochs", 3, "--no-shuffle", "--log-every", 1
    printed = kiln(*TRAIN, *DATA, *HELD, *LOG, *flags, "--histogram-every", 4)
    events = read()

    def expect(tag, steps, values, **tolerance):
        expected = dict(zip(steps, values, strict=True))
        assert get_curve(events, tag) == pytest.approx(expected, **tolerance)

    ends = 2, 4, 6
    expect("loss/train", range(1, 7), find_numbers(r"step \d+: loss", printed))
    expect("loss/train_epoch", ends, find_numbers(r"/3: loss", printed), rel=1e-4)
    expect("loss/validation", ends, find_numbers("val loss", printed), rel=1e-4)
    percents = np.array(find_numbers("val accuracy", printed))
    expect("accuracy/validation", ends, percents / 100, abs=1e-4)

    x, labels = X[:25], Y[:25]
    logits = x @ first["w"] + first["b"]
    accuracy = get_curve(events, "accuracy/train")
    assert accuracy[1] == pytest.approx(np.mean(logits.argmax(axis=1) == labels))
    means = [(accuracy[end - 1] + accuracy[end]) / 2 for end in ends]
    expect("accuracy/train_epoch", ends, means)

    weights = events.Histograms("weights/w")
    assert [event.step for event in weights] == [0, 1, 4, 6]
    assert_describes(weights[0].histogram_value, first["w"])
    assert_describes(weights[-1].histogram_value, read_safetensors()[0]["w"])
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    by_logits = (chances - np.eye(3)[labels]) / 25
    for name, expected in ("w", x.T @ by_logits), ("b", by_logits.sum(axis=0)):
        gradients = events.Histograms("gradients/" + name)
        assert [event.step for event in gradients] == [1, 4, 6]
        assert_describes(gradients[0].histogram_value, expected)
    scopes = {name.split("/")[0] for name in get_nodes(events)}
    assert {"x", "labels", "gradients", "optimizer"} <= scopes


def test_a_log_changes_no_result_and_has_the_steps_own_gradients():
    save_with_dropout()
    flags = *TRAIN, *DATA, "--optimizer", "sgd", "--lr", 1, "--batch", 50
    state = "--checkpoint", "state"
    kiln(*flags, "--epochs", 2)
    before = read_safetensors()[0]["w"]
    kiln(*flags, *state, "--epochs", 3)
    expected = Path("out.safetensors").read_bytes(), Path("state").read_bytes()
    kiln(*flags, *state, "--epochs", 3, *LOG)
    assert (
        Path("out.safetensors").read_bytes(),
        Path("state").read_bytes(),
    ) == expected
    last = read().Histograms("gradients/w")[-1].histogram_value
    assert_describes(last, before - read_safetensors()[0]["w"])


def test_gradients_are_logged_without_the_scale_of_the_loss():
    save_network()
    sizes = []
    for precision in "f32", "f16":
        kiln(*TRAIN, *DATA, "--precision", precision, "--logdir", precision)
        first = read(precision).Histograms("gradients/w")[0]
        sizes.append(first.histogram_value.sum_squares)
    assert sizes[1] == pytest.approx(sizes[0], rel=0.02)


def test_a_run_that_resumes_continues_its_curves():
    save_with_dropout()
    flags = *TRAIN, *DATA, "--batch", 10, "--checkpoint", "state", "--resume"
    kiln(*flags, *LOG, "--epochs", 1)
    saved = Path("state").read_bytes()
    kiln(*flags, *LOG, "--epochs", 3)
    expected = get_curve(read(), "loss/train")
    assert list(expected) == list(range(1, 16))

    # As if that run had been killed before it saved, and a shorter one followed.
    Path("state").write_bytes(saved)
    kiln(*flags, *LOG, "--epochs", 2)
    assert [
        (event.step, event.value) for event in read().Scalars("loss/train")
    ] == list(expected.items())[:10]
    served = plugin_event_accumulator.EventAccumulator("logs", {"tensors": 0}).Reload()
    assert [event.step for event in served.Tensors("loss/train")] == list(range(1, 11))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_the_log_is_written_as_training_goes(stop):
    save_network()
    # These steps print more than the pipe holds, so the run cannot end unread.
    flags = "--batch", "1", "--epochs", "200", "--log-every", "1"
    with subprocess.Popen(
        [KILN, *TRAIN, *DATA, *HELD, *LOG, *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        pipesize=4096,
    ) as process:
        next(line for line in process.stdout if line.startswith("step 120:"))
        assert {50, 100} <= set(get_curve(read(), "loss/validation"))
        process.send_signal(stop)
        later = find_numbers("step", process.stdout.read())
    steps = list(get_curve(read(), "loss/train"))
    assert steps == list(range(1, len(steps) + 1))
    assert len(steps) >= (max(later, default=120) if stop == signal.SIGTERM else 100)


def test_other_losses_have_no_accuracy():
    save_network()
    np.save("y.npy", X[:, :3])
    kiln("train", "net.onnx", "--loss", "mse", *DATA, *LOG, "--freeze", "b", "-o", "w")
    tags = read().Tags()
    assert sorted(tags["scalars"]) == ["loss/train", "loss/train_epoch"]
    assert sorted(tags["histograms"]) == ["gradients/w", "weights/w"]


def test_a_folder_that_cannot_be_made_stops_training_at_once():
    save_network()
    assert "cannot make the folder" in refusal(*TRAIN, *DATA, "--logdir", "x.npy/logs")
    assert "needs --logdir" in refusal(*TRAIN, *DATA, "--histogram-every", 2)


def test_names_stay_text():
    save_odd_names()
    np.save("x.npy", X[:, :3])
    np.save("y.npy", Y)
    data = "--data", "x.npy", "--labels", "y.npy", "--loss", "cross-entropy"
    kiln("train", "odd.onnx", *data, *LOG, "-o", "out.onnx")
    events = read()
    sources = {node.attr["node"].s.decode() for node in get_nodes(events).values()}
    for name in ODD_NAMES.values():
        assert {f"{name}/{name}m", f"gradients/{name}/tanh"} <= sources
        for kind in "weights", "gradients":
            assert events.Histograms(f"{kind}/{name}w".replace("\\x00", ""))
