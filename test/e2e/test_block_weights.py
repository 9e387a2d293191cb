"""Weights of a few bits: MatMulNBits against ONNX Runtime, and --quantize-weights."""

import numpy as np
import pytest
from harness import (
    Graph,
    also_on_the_emulator,
    assert_same,
    call_kiln,
    compare,
    floats,
    in_every_mode,
    integers,
    onnx_runtime,
    refuse,
    run_kiln,
)


def add_product(g, x, k, n, bits, block, zeros=None, bias=False, dtype=np.float32):
    blocks = -(-k // block)
    operands = [
        integers(0, 256, n, blocks, block * bits // 8, dtype=np.uint8),
        (floats(n, blocks) / 2**bits).astype(dtype),
        {
            None: None,
            "packed": integers(0, 256, n, -(-blocks * bits // 8), dtype=np.uint8),
            "real": (floats(n, blocks, seed=1) + 8).astype(dtype),
        }[zeros],
        None,
        floats(n, dtype=dtype) if bias else None,
    ]
    sizes = {"K": k, "N": n, "bits": bits, "block_size": block}
    return g.microsoft("MatMulNBits", x, *operands, **sizes)


@also_on_the_emulator(every=2)
@in_every_mode
def test_matmul_n_bits(flags):
    g = Graph()
    x = g.input(floats(2, 5, 96), ["batch", "length", 96])
    add_product(g, x, 96, 37, 4, 32)
    add_product(g, x, 96, 16, 4, 32, "packed", bias=True)
    add_product(g, x, 96, 19, 4, 16, "real")
    add_product(g, x, 96, 70, 8, 64, "packed")
    add_product(g, x, 96, 9, 2, 16)
    add_product(g, x, 96, 9, 2, 32, "packed")
    add_product(g, g.input(floats(1, 50)), 50, 130, 4, 32, "packed")
    add_product(g, g.input(floats(3, 33)), 33, 1, 8, 128)
    compare(g, flags, atol=1e-4)


def test_float16():
    g = Graph()
    x = g.input(floats(3, 64, dtype=np.float16))
    add_product(g, x, 64, 24, 4, 32, "packed", bias=True, dtype=np.float16)
    compare(g, [], rtol=2e-3, atol=4e-3)


def test_the_gradient_passes_through():
    g = Graph()
    y = add_product(g, g.input(np.eye(64, dtype=np.float32)), 64, 20, 4, 32, "packed")
    (weights,) = onnx_runtime(g.model(), g.feeds)
    found = run_kiln(g.model(), g.feeds, ["--grad", y, "--wrt", "x0"], ["grad.x0"])
    assert_same(found["grad.x0"], np.tile(weights.sum(axis=1), (64, 1)))


def measure_object(model, folder, *flags):
    """Always for one CPU, since the code and the panels' padding count too."""
    flags += "--triple=x86_64-linux-gnu", "--cpu=x86-64-v3"
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    call_kiln("compile", folder / "model.onnx", "-o", folder / "model.o", *flags)
    return (folder / "model.o").stat().st_size


def test_weights_stay_in_four_bits(tmp_path):
    g = Graph()
    add_product(g, g.input(floats(1, 1024), ["n", 1024]), 1024, 1024, 4, 32, "packed")
    assert measure_object(g.model(), tmp_path) < 0.7 * 2**20


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"bits": 3}, "2, 4 or 8"),
        ({"block_size": 24}, "power of 2"),
        ({"N": 9}, "call for 9 rows"),
        ({"K": 0}, "from 1 to"),
        ({"K": 60}, "input A"),
        ({"weight_prepacked": 1}, "prepacked"),
    ],
)
def test_bad_products_are_refused(change, phrase):
    g = Graph()
    weights = integers(0, 256, 8, 2, 16, dtype=np.uint8)
    sizes = {"K": 64, "N": 8, "bits": 4, "block_size": 32} | change
    g.microsoft("MatMulNBits", g.input(floats(2, 64)), weights, floats(8, 2), **sizes)
    refuse(g, [], "MatMulNBits_0", phrase)


def make_language_model():
    g = Graph()
    table = g.weight(floats(300, 96), "table")
    x = g.Gather(table, g.input(integers(0, 300, 2, 5), ["batch", "length"]))
    x = g.Relu(g.Add(g.MatMul(x, floats(96, 1000) / 10, name="up"), floats(1000)))
    x = g.MatMul(x, floats(1000, 96) / 30, name="down")
    g.MatMul(x, g.Transpose(table), name="logits")
    return g


@also_on_the_emulator(every=2)
@pytest.mark.parametrize(("bits", "error", "share"), [(8, 0.02, 0.34), (4, 0.2, 0.25)])
def test_quantize_weights(bits, error, share, tmp_path):
    g, flag = make_language_model(), f"--quantize-weights={bits}"
    (exact,) = onnx_runtime(g.model(), g.feeds)
    found = run_kiln(g.model(), g.feeds, [flag, "--keep-dims"])["logits"]
    assert error / 8 < np.linalg.norm(found - exact) / np.linalg.norm(exact) < error
    meant = run_kiln(g.model(), g.feeds, [flag, "--interpret"])["logits"]
    assert_same(found, meant, atol=1e-4)
    sizes = [measure_object(g.model(), tmp_path, *flags) for flags in ([], [flag])]
    assert sizes[1] < share * sizes[0]


def test_layers_can_stay_in_f32():
    flags = "--quantize-weights=4", "--keep-f32=*"
    compare(make_language_model(), flags, atol=1e-4)


@pytest.mark.parametrize("scale", [1e-30, 1e-7, 1, 1e7, 1e37])
def test_each_weight_is_within_half_a_step(scale):
    weights = floats(70, 64) * np.float32(scale)
    weights[:, 0], weights[:, 1], weights[::2, 2] = 0, abs(weights[:, 1]), 0
    g = Graph()
    y = g.MatMul(g.input(np.eye(70, dtype=np.float32)), weights)
    found = run_kiln(g.model(), g.feeds, ["--quantize-weights=4"])[y]
    step = 2 * np.abs(weights).max(axis=0) / 15
    assert (np.abs(found - weights) <= 0.53 * step).all()
    assert not found[:, 0].any()


def test_weights_that_are_not_finite_stay_as_they_are():
    weights = floats(64, 64)
    weights[3, 5] = np.inf
    g = Graph()
    g.MatMul(g.input(floats(3, 64)), weights)
    compare(g, ["--quantize-weights=8"])


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--quantize-weights=3"], "choose 8 or 4"),
        (["--quantize-weights=8", "--precision=int8"], "leave out"),
        (["--quantize-weights=8", "--grad=logits", "--wrt=table"], "for inference"),
    ],
)
def test_bad_flags(flags, phrase):
    refuse(make_language_model(), flags, "--quantize-weights", phrase)
