"""--precision int8 --calibrate: accuracy, size, the report, and bad data."""

import os
import re

import numpy as np
import onnx
import pytest
from cli_support import attempt, in_own_folder, kiln, refusal
from harness import Graph, floats, integers, onnx_runtime
from ir_model import RUN_ALL
from precision_support import (
    encoder,
    measure_error,
    recurrent_network,
    residual_network,
    run,
    weights,
)

pytestmark = in_own_folder

INT8 = "--precision", "int8", "--calibrate", "c.npz"
# Each tensor's rounding is about 1% of it, and a network has several.
LIMIT = 0.04


def quantize(graph, *flags, output=("--emit", "optimized"), **samples):
    """Compiles `graph`, and gives what kiln wrote and what it reported."""
    onnx.save(graph.model(), "m.onnx")
    np.savez("c.npz", **samples)
    done = attempt("compile", "m.onnx", *output, *INT8, *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


def count_contractions(text):
    """How many dots and convolutions give integers, and how many floats."""
    kinds = re.findall(r"kiln\.(?:dot|conv) .* -> !kiln.tensor<.*, (\w+)>", text)
    return kinds.count("i32"), kinds.count("f32")


def dense(x, shape=None, w=None):
    g = Graph()
    w = weights(x.shape[-1], 24) if w is None else w
    g.MatMul(g.input(x, shape, "x"), w, name="y")
    return g


# The samples have other sizes than the inputs that the model then gets.
NETWORKS = {
    "residual": (residual_network, lambda: residual_network(41).feeds),
    "encoder": (encoder, lambda: encoder(40, 11).feeds),
    "recurrent": (recurrent_network, lambda: {"x": floats(5, 60, 12)}),
}
MODES = [[], ["--keep-dims"], ["--interpret"], ["--target", "cuda", "--emulate"]]
CASES = [(name, flags) for name in NETWORKS for flags in MODES]


@pytest.mark.parametrize(("name", "flags"), CASES if RUN_ALL else CASES[::5])
def test_networks_stay_close_to_f32(name, flags):
    make, get_samples = NETWORKS[name]
    g = make()
    np.savez("c.npz", **get_samples())
    (expected,) = onnx_runtime(g.model(), g.feeds)
    assert LIMIT / 50 < measure_error(run(g, *INT8, *flags), expected) < LIMIT


def test_a_convolutional_network_is_bytes_throughout():
    g = residual_network(8)
    flags = "--triple", "x86_64-linux-gnu", "--cpu", "znver4"
    text, report = quantize(g, *flags, **g.feeds)
    assert "quantized 8 of 8 layers, calibrated on 8 samples" in report
    assert count_contractions(text) == (8, 0)
    stored = re.findall(
        r"kiln.fusion.* -> !kiln.tensor<\[.*, (?:19|34)\], (\w+)>", text
    )
    assert len(stored) >= 5
    assert set(stored) <= {"ui8", "i8"}
    # Each ReLU is a `quantize`'s lowest level, but for that before the concat.
    assert text.count("kiln.max") <= 1


def test_the_report_has_the_true_error_and_blames_the_right_layer():
    # The second layer takes the difference of two large numbers.
    g = Graph()
    x = g.input(floats(64, 16), ["batch", 16], "x")
    large = 20 * weights(16, 8)
    halves = np.hstack([large + weights(16, 8, seed=1), large])
    hidden = g.MatMul(g.MatMul(x, weights(16, 16), name="fine"), halves, name="wide")
    difference = np.float32(np.vstack([np.eye(8), -np.eye(8)]))
    g.MatMul(hidden, difference, name="it's bad")
    (expected,) = onnx_runtime(g.model(), g.feeds)

    report = quantize(g, "--keep-f32", "wide", **g.feeds)[1]
    claimed = float(re.search(r"relative error ([\d.]+)%", report)[1]) / 100
    error = measure_error(run(g, *INT8, "--keep-f32", "wide"), expected)
    assert claimed == pytest.approx(error, rel=0.02)
    assert re.findall(r"%  (.*)", report) == ["it's bad", "fine"]
    assert "--keep-f32 'it'\\''s bad'" in report
    mended = run(g, *INT8, "--keep-f32", "wide", "--keep-f32", "it's*")
    assert measure_error(mended, expected) < error / 5


def test_an_outlying_channel_does_not_drown_the_others():
    ranges = np.ones(64, np.float32)
    ranges[5] = 300
    x, w = floats(200, 64) * ranges, weights(64, 24) / ranges[:, None]
    np.savez("c.npz", x=x)
    assert measure_error(run(dense(x, w=w), *INT8), x @ w) < LIMIT


def test_rounded_weights_do_not_shift_the_mean():
    x, w = 5 + floats(400, 256), weights(256, 24)
    np.savez("c.npz", x=x)
    error = run(dense(x, w=w), *INT8) - x @ w
    assert np.abs(error.mean(axis=0)).max() < error.std(axis=0).mean() / 4


def test_weights_tables_and_shared_weights_take_a_quarter_of_the_room():
    g = Graph()
    ids = integers(0, 4000, 16)
    x = g.Gather(floats(4000, 512), g.input(ids, name="ids"))
    shared = g.weight(weights(512, 512))
    for _ in range(3):
        x = g.Tanh(g.MatMul(x, shared))
    quantize(g, output=("-o", "m.o"), ids=ids)
    kiln("compile", "m.onnx", "-o", "wide.o")
    assert os.path.getsize("m.o") < 0.27 * os.path.getsize("wide.o")


def test_a_quantized_graph_is_a_model_that_needs_no_samples():
    x = floats(9, 16)
    g = dense(x, ["batch", 16])
    quantize(g, output=("--emit", "graph", "-o", "q.mlir"), x=x)
    text = kiln("compile", "q.mlir", "--precision", "int8", "--emit", "optimized")
    assert count_contractions(text) == (1, 0)


def test_calibration_runs_on_the_host_when_cross_compiling():
    x = floats(9, 16)
    other = "x86_64" if os.uname().machine == "aarch64" else "aarch64"
    flags = "--triple", f"{other}-linux-gnu"
    assert "1 of 1" in quantize(dense(x), *flags, output=("-o", "m.o"), x=x)[1]


def test_a_branch_that_no_sample_takes_stays_in_f32():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 20]>
        m (float[batch, 16] x, bool c) => (float[batch, 16] y) {
          y = If(c) <
            then_branch = t () => (float[batch, 16] a) {
              p = Tanh(x)
              [taken] a = MatMul(p, v)
            },
            else_branch = e () => (float[batch, 16] b) {
              q = Sin(x)
              [idle] b = MatMul(q, w)
            }>
        }""")
    g = Graph()
    g.model = lambda: model
    for seed, name in enumerate("vw"):
        array = onnx.numpy_helper.from_array(weights(16, 16, seed=seed), name)
        model.graph.initializer.append(array)
    text, report = quantize(g, x=floats(9, 16), c=np.True_)
    assert count_contractions(text) == (1, 1)
    assert "no finite range: 'idle'" in report


@pytest.mark.parametrize(
    ("shape", "flags", "given", "count"),
    [
        (["batch", 16], "--max-dim batch=3", (70, 16), 70),
        (["batch", 16], "--dim batch=8", (5, 16), 5),
        ([4, 16], "", (10, 16), 10),
        ([16], "", (7, 16), 7),
        (["n", 16], "", (6, 3, 16), 6),
    ],
)
def test_every_sample_counts_whatever_the_batch(shape, flags, given, count):
    samples = floats(*given)
    samples[-1] *= 50
    g = dense(samples, shape)
    report = quantize(g, *flags.split(), x=samples, labels=np.arange(3))[1]
    assert f"on {count} samples" in report
    assert float(re.search(r"relative error ([\d.]+)%", report)[1]) < 10


X, MASK = floats(6, 16), np.ones((6, 1), np.float32)


@pytest.mark.parametrize(
    ("samples", "phrase"),
    [
        ({}, "empty"),
        ({"x": X[:0], "mask": MASK[:0]}, "'x' is empty"),
        ({"x": X}, "no array for the input 'mask'"),
        ({"x": X, "mask": MASK * np.inf}, "'mask' is not finite"),
        ({"x": np.vstack([X[1:], X[:1] * np.nan]), "mask": MASK}, "NaN in row 5"),
        ({"x": X.astype(float) * 1e300, "mask": MASK}, "not finite"),
        ({"x": X[:, :15], "mask": MASK}, "shape [6, 15], but the input is [batch, 16]"),
        ({"x": X[0], "mask": MASK}, "has shape [16]"),
        ({"x": X, "mask": MASK[:4]}, "'x' has 6, and 'mask' has 4"),
        ({"x": X.astype(np.uint8), "mask": MASK}, 'astype("float32")'),
    ],
)
def test_bad_samples(samples, phrase):
    g = Graph()
    x, mask = g.input(X, ["batch", 16], "x"), g.input(MASK, ["batch", 1], "mask")
    g.MatMul(g.Mul(x, mask), weights(16, 8))
    onnx.save(g.model(), "m.onnx")
    np.savez("c.npz", **samples)
    message = refusal("compile", "m.onnx", "-o", "m.o", *INT8)
    assert phrase in message
    assert "'c.npz'" in message


def test_a_sample_that_the_model_refuses_is_named():
    onnx.save(encoder().model(), "m.onnx")
    samples = encoder(40).feeds
    samples["ids"][35, 2] = 200
    np.savez("c.npz", **samples)
    message = refusal("compile", "m.onnx", "-o", "m.o", *INT8)
    assert "starts at sample 32" in message
    assert "'embedding'" in message


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--precision int8", "add --calibrate"),
        ("--calibrate c.npz", "needs --precision int8"),
        ("--precision int8 --calibrate absent.npz", "'absent.npz'"),
        (f"{' '.join(INT8)} --loss mse", "is for inference"),
        (f"{' '.join(INT8)} --grad y --wrt x", "is for inference"),
    ],
)
def test_bad_flags(flags, phrase):
    onnx.save(dense(X).model(), "m.onnx")
    np.savez("c.npz", x=X)
    assert phrase in refusal("compile", "m.onnx", "-o", "m.o", *flags.split())


def test_an_empty_stack_of_empty_inputs_is_refused():
    x = floats(4, 16)
    g = dense(x, ["batch", 16])
    g.Neg(g.input(floats(0, 3), name="cache"))
    onnx.save(g.model(), "m.onnx")
    np.savez("c.npz", x=x, cache=floats(0, 0, 3))
    message = refusal("compile", "m.onnx", "-o", "m.o", *INT8)
    assert "the array 'cache' is empty" in message
