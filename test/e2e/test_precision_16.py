"""--precision bf16 and f16, for inference, gradients and training."""

import os
import re

import numpy as np
import onnx
import pytest
from cli_support import in_own_folder, kiln, refusal
from harness import Graph, KilnError, floats, integers, onnx_runtime, run_kiln
from instances import Instance
from ir_model import RUN_ALL
from precision_support import (
    encoder,
    measure_error,
    recurrent_network,
    residual_network,
    run,
    weights,
)
from train_support import DATA, TRAIN, read_safetensors, save_network

pytestmark = in_own_folder

# Twice the type's unit roundoff, 2^-8 or 2^-11, for each of a few layers.
LIMITS = {"bf16": 2e-2, "f16": 2.5e-3}
ON_GPU = "--target", "cuda", "--place", "*=gpu"


def round_to(precision, x):
    if precision == "f16":
        return x.astype(np.float16).astype(np.float32)
    bits = x.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def product(x, w):
    g = Graph()
    g.MatMul(g.input(x, ["batch", x.shape[1]], "x"), g.weight(w, "w"), name="y")
    return g


@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize("mode", ["--keep-dims", "--interpret"])
def test_operands_are_rounded_and_sums_are_not(precision, mode):
    x, w = floats(7, 301), floats(301, 19)
    expected = round_to(precision, x).astype(float) @ round_to(precision, w)
    actual = run(product(x, w), "--precision", precision, mode)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


CASES = [
    (network, precision, flags)
    for network in (residual_network, encoder, recurrent_network)
    for precision in LIMITS
    for flags in ([], ["--keep-dims"], [*ON_GPU, "--emulate"])
]


@pytest.mark.parametrize(
    ("network", "precision", "flags"),
    CASES if RUN_ALL else [CASES[i] for i in (0, 7, 11, 12)],
)
def test_networks_stay_close_to_f32(network, precision, flags):
    g = network()
    (expected,) = onnx_runtime(g.model(), g.feeds)
    error = measure_error(run(g, "--precision", precision, *flags), expected)
    assert LIMITS[precision] / 50 < error < LIMITS[precision]


def test_activations_between_convolutions_are_narrow_without_winograd():
    onnx.save(residual_network().model(), "m.onnx")
    flags = "--precision", "bf16", "--triple", "x86_64-linux-gnu", "--cpu", "znver4"
    text = kiln("compile", "m.onnx", *flags, "--emit", "optimized")
    assert "winograd" not in text
    stored = re.findall(
        r"kiln.fusion.* -> !kiln.tensor<\[batch, 7, 6, (\d+).*, (\w+)>", text
    )
    assert [kind for channels, kind in stored if channels in ("19", "34")] == [
        "bf16"
    ] * 4


def test_only_a_requested_rounding_uses_the_instruction_that_flushes():
    flags = "--triple", "x86_64-linux-gnu", "--cpu", "znver4", "--emit", "asm"
    onnx.save(product(floats(1, 64), floats(64, 8)).model(), "m.onnx")
    assert "vcvtneps2bf16" in kiln("compile", "m.onnx", *flags, "--precision", "bf16")
    g = Graph()
    g.Cast(g.input(floats(64)), to=onnx.TensorProto.BFLOAT16)
    onnx.save(g.model(), "m.onnx")
    assert "vcvtneps2bf16" not in kiln("compile", "m.onnx", *flags)


@pytest.mark.parametrize("precision", LIMITS)
def test_a_gpu_uses_tensor_cores_for_all_of_a_transformer(precision):
    onnx.save(encoder().model(), "m.onnx")
    flags = "--precision", precision, "--dim", "batch=4", "--dim", "seq=64"
    ptx = kiln("compile", "m.onnx", *ON_GPU, *flags, "--emit", "ptx")
    kernels = [
        k for k in ptx.split(".entry ")[1:] if re.match(r"\w*(dot|attention)", k)
    ]
    assert any("attention" in kernel.split("(")[0] for kernel in kernels)
    assert all(f"f32.{precision}.{precision}.f32" in kernel for kernel in kernels)


def test_weights_and_tables_take_half_the_room():
    g = Graph()
    rows = g.Gather(floats(2000, 256), g.input(integers(0, 2000, 3)))
    g.MatMul(rows, weights(256, 2048))
    onnx.save(g.model(), "m.onnx")
    kiln("compile", "m.onnx", "-o", "wide.o", "--name", "m")
    kiln("compile", "m.onnx", "-o", "narrow.o", "--name", "m", "--precision", "bf16")
    assert os.path.getsize("narrow.o") < 0.51 * os.path.getsize("wide.o")


@pytest.mark.parametrize("scale", [1e5, 1e-7])
def test_weights_out_of_the_range_of_f16_stay_in_f32(scale):
    x, w = floats(3, 16), floats(16, 8) * np.float32(scale)
    assert measure_error(run(product(x, w), "--precision", "f16"), x @ w) < 1e-6


def test_a_product_stays_in_f32_if_a_constant_in_its_operand_would_overflow():
    g = Graph()
    x, large = g.input(floats(4, 8)), np.float32(1e6)
    table = np.full((3, 9), large)
    for operand in (
        g.Concat(x, np.full((4, 1), large), axis=1),
        g.Pad(x, [0, 0, 0, 1], large),
        g.Where(g.input(floats(4, 9) > 0), g.input(floats(4, 9)), large),
        g.Gather(table, g.input(integers(0, 3, 4))),
    ):
        g.MatMul(operand, floats(9, 6))
    model = g.model()
    actual = run_kiln(model, g.feeds, ["--precision", "f16"]).values()
    for value, wanted in zip(actual, onnx_runtime(model, g.feeds), strict=True):
        assert measure_error(value, wanted) < 1e-6


def test_a_layer_can_be_kept_in_f32():
    x, w = floats(3, 16), floats(16, 8)
    kept = run(product(x, w), "--precision", "bf16", "--keep-f32", "[x-z]*")
    assert measure_error(kept, x @ w) < 1e-6


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--precision f8", "choose f32 or tf32 or bf16 or f16 or int8"),
        ("--keep-f32 stem", "needs --precision"),
        ("--precision f16 --keep-f32 stam", "did you mean 'stem'"),
    ],
)
def test_bad_flags(flags, phrase):
    onnx.save(residual_network().model(), "m.onnx")
    assert phrase in refusal("compile", "m.onnx", "-o", "m.o", *flags.split())


def test_a_compiled_model_cannot_change_its_precision():
    onnx.save(product(floats(1, 8), floats(8, 8)).model(), "m.onnx")
    kiln("compile", "m.onnx", "-o", "m.so")
    message = refusal("bench", "m.so", "--dim", "batch=1", "--precision", "bf16")
    assert "compiled already" in message


X = floats(12, 16)


def scaled_loss(factor):
    """A network whose loss, and so each gradient, is multiplied by `factor`."""
    g = Graph()
    hidden = g.Tanh(g.MatMul(g.input(X, name="x"), g.weight(weights(16, 24), "w")))
    y = g.MatMul(hidden, g.weight(weights(24, 8), "v"))
    g.Mul(g.ReduceMean(g.Mul(y, y)), np.float32(factor), name="y")
    return g


def get_gradient(g, *flags):
    flags = "--grad", "y", "--wrt", "w", *flags
    return run_kiln(g.model(), g.feeds, flags, ["grad.w"])["grad.w"]


@pytest.mark.parametrize("precision", LIMITS)
def test_small_gradients_do_not_underflow(precision):
    g = scaled_loss(1e-9)
    actual = get_gradient(g, "--precision", precision)
    assert 0 < measure_error(actual, get_gradient(g, "--interpret")) < LIMITS[precision]


def test_max_pooling_still_finds_its_gradient():
    g = Graph()
    # These need no rounding, which could change which element is the largest.
    x, w = round_to("bf16", floats(2, 4, 8, 8)), round_to("bf16", weights(6, 4, 3, 3))
    x = g.Conv(g.input(x), g.weight(w, "w"))
    x = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    g.Conv(x, weights(5, 6, 3, 3), name="y")
    actual = get_gradient(g, "--precision", "bf16")
    assert measure_error(actual, get_gradient(g, "--interpret")) < LIMITS["bf16"]


@pytest.mark.parametrize("precision", LIMITS)
def test_a_step_updates_master_weights_by_small_gradients(precision):
    g = scaled_loss(1e-6)
    flags = "--loss", "y", "--optimizer", "sgd", "--lr", "1e4"
    model = Instance(g.model(), *flags, "--precision", precision)
    before = model["w"]
    model.step(X)
    assert before.dtype == np.float32
    assert ("kiln.loss_scale" in model.variables) == (precision == "f16")
    expected = 1e4 * get_gradient(g, "--interpret")
    assert measure_error(before - model["w"], expected) < LIMITS[precision]


def test_the_loss_scale_follows_overflows():
    flags = "--loss", "y", "--precision", "f16", "--clip-norm", "1"
    model = Instance(scaled_loss(1e3).model(), *flags)
    start, skipped = model.state(), 0
    while model.step(X) and model["kiln.step"] == 0:
        skipped += 1
        assert model["kiln.loss_scale"] == 2 ** (16 - skipped)
        changed = {
            name for name, value in model.state().items() if value != start[name]
        }
        assert changed == {"kiln.loss_scale"}
    assert skipped > 2
    assert np.isfinite(model["w"]).all()
    assert model["w"].tobytes() != start["w"]

    model["kiln.loss_scale"], model["kiln.loss_scale.age"] = 4, 1998
    for scale, age in (4, 1999), (8, 0):
        model.step(X)
        assert (model["kiln.loss_scale"], model["kiln.loss_scale.age"]) == (scale, age)


def test_gradients_that_no_scale_can_save_are_an_error():
    g = Graph()
    g.Sqrt(g.Mul(g.input(np.zeros(3, np.float32)), g.weight(floats(3), "w")), name="y")
    model = Instance(g.model(), "--loss", "y", "--precision", "f16")
    with pytest.raises(KilnError, match="not finite at any scale"):
        for _ in range(50):
            model.step(np.zeros(3, np.float32))


def test_a_run_can_change_its_precision_when_it_resumes():
    save_network()
    words = *TRAIN, *DATA, "--checkpoint", "c.ckpt", "--resume"
    for epochs, precision in enumerate(["f32", "f16", "bf16"], 1):
        log = kiln(*words, "--epochs", epochs, "--precision", precision)
        assert ("resuming" in log) == (epochs > 1)
        saved = read_safetensors("c.ckpt")[0]
        assert ("kiln.loss_scale" in saved) == (precision == "f16")
        assert ("0 of 4 steps overflowed" in log) == (precision == "f16")
        assert saved["kiln.step"] == 2 * epochs
