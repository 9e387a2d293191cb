"""Ops that become many primitives, with open sizes and their gradients."""

import numpy as np
import pytest
from harness import (
    MODES,
    Graph,
    also_on_the_emulator,
    assert_same,
    call_kiln,
    compare,
    floats,
    integers,
    onnx_reference,
    refuse,
    run_kiln,
)
from ir_model import RUN_ALL

OPEN = MODES["open"]
INTERPRET = [*OPEN, "--interpret"]


def transforms(g):
    for length in 1, 7, 400, 2 * 67, 1031:
        x = g.input(floats(2, length, 2), ["n", length, 2])
        g.DFT(x, inverse=length % 2)
    real = g.input(floats(2, 90, 3, 1), ["n", 90, 3, 1])
    half = g.DFT(real, 75, 1, onesided=1)
    g.DFT(half, 75, 1, onesided=1, inverse=1)
    g.DFT(half, None, 1, onesided=1, inverse=1)


def open_transform(g):
    g.DFT(g.input(floats(2, 53, 1), ["n", "length", 1]), onesided=1)


def spectrogram(g):
    x = g.input(floats(2, 301, 1), ["n", "samples", 1])
    spectrum = g.STFT(x, 37, g.HannWindow(np.int64(80)), 80)
    power = g.ReduceSumSquare(spectrum, [-1], keepdims=0)
    g.MatMul(power, g.MelWeightMatrix(6, 80, 16000, 20.0, 7600.0))
    size = g.Gather(g.Shape(x), 1)
    g.BlackmanWindow(size, periodic=0)
    g.HammingWindow(size, alpha=0.6, beta=0.4)


def columns(g):
    x = g.input(floats(2, 3 * 6, 4 * 5), ["n", 18, 20])
    g.Col2Im(x, [7, 7], [3, 2], strides=[2, 1], dilations=[1, 3], pads=[1, 0, 2, 1])


def deformed(g):
    x = g.input(floats(2, 4, 7, 5), ["n", 4, "height", 5])
    offsets = g.input(floats(2, 24, 4, 4) * 2, ["n", 24, "rows", 4])
    mask = g.input(floats(2, 12, 4, 4), ["n", 12, "rows", 4])
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    for groups in 1, 2:
        weights = floats(6, 4 // groups, 3, 2)
        operands = x, weights, offsets, floats(6), mask
        g.DeformConv(*operands, group=groups, offset_group=2, **window)


def determinants(g):
    g.Det(g.input(floats(3, 5, 5), ["n", "size", "size"]))
    g.LogCumSumExp(g.input(floats(3, 7) * 50, ["n", "length"]), axis=-1)


def experts(g):
    x = g.input(floats(13, 5), ["tokens", 5])
    chosen = g.input(integers(1, 4, 13, 2), ["tokens", 2])
    g.GroupedMatMul(x, floats(5, 7, 5), chosen, floats(5, 7), transB=1)


def linear_attention(g):
    def tokens(width, seed):
        return g.input(floats(2, 5, width, seed=seed) / 3, ["n", "length", width])

    q, k, v = tokens(12, 0), tokens(6, 1), tokens(8, 2)
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    g.LinearAttention(q, k, v, update_rule="linear", results=2, **heads)
    past = g.input(floats(2, 2, 3, 4), ["n", 2, 3, 4])
    g.LinearAttention(q, k, v, past, tokens(6, 3), tokens(1, 4), results=3, **heads)
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 4, "scale": 0.7}
    g.LinearAttention(k, k, v, None, tokens(4, 5), tokens(4, 6), results=2, **heads)


def causal_convolution(g):
    x = g.input(floats(2, 3, 5), ["n", 3, "length"])
    state = g.input(floats(2, 3, 6), ["n", 3, 6])
    operands = x, floats(3, 1, 4), floats(3), state
    g.CausalConvWithState(*operands, dilation=2, activation="silu", results=2)
    g.CausalConvWithState(x, floats(3, 1, 17), results=2)


def grouped_attention(g):
    k, v = (g.input(floats(2, 2, 9, 8, seed=i), ["n", 2, "k", 8]) for i in range(2))
    mask = integers(0, 2, 2, 6, 1, 9).astype(bool)
    mask[1, 4] = False
    mask = g.input(mask, ["n", 6, 1, "k"])
    g.Attention(g.input(floats(2, 6, 11, 8), ["n", 6, "q", 8]), k, v, mask)
    g.Attention(g.input(floats(2, 6, 1, 8), ["n", 6, 1, 8]), k, v, mask)


def packing(g):
    for radix, options in [
        (8, {"bits": 3}),
        (3, {"radix": 3, "group_size": 5}),
        (5, {"radix": 5, "group_size": 27}),
    ]:
        x = g.input(integers(0, radix, 61, 2, dtype=np.uint8), ["count", 2])
        for word in 2, 12:
            packed = g.Pack(x, axis=0, output_type=word, **options)
            g.Identity(packed)
            g.Unpack(packed, g.Gather(g.Shape(x), 0), axis=0, **options)


def grams(g):
    x = g.input(integers(0, 4, 3, 17), ["n", "length"])
    pool = {
        "pool_int64s": [0, 3, 9, 1, 2, 2, 2, 3, 0, 1, 2, 3, 0, 0, 1],
        "ngram_counts": [0, 3, 9],
        "ngram_indexes": [7, 6, 5, 4, 3, 2, 1, 0],
        "weights": np.arange(1.0, 9.0),
    }
    for mode, least, most in ("TFIDF", 1, 3), ("IDF", 2, 2):
        lengths = {"min_gram_length": least, "max_gram_length": most}
        g.TfIdfVectorizer(x, mode=mode, max_skip_count=2, **lengths, **pool)


DIFFERENTIABLE = [
    transforms,
    open_transform,
    spectrogram,
    columns,
    deformed,
    determinants,
    experts,
    linear_attention,
    causal_convolution,
    grouped_attention,
]
MAKERS = [*DIFFERENTIABLE, packing, grams]


def build(maker):
    g = Graph(29)
    maker(g)
    return g


@pytest.mark.parametrize("maker", MAKERS)
def test_values(maker):
    compare(build(maker), INTERPRET, onnx_reference, atol=1e-4)


@also_on_the_emulator(every=len(MAKERS))
@pytest.mark.parametrize("maker", MAKERS if RUN_ALL else [columns, experts])
def test_compiled_values(maker):
    compare(build(maker), OPEN, onnx_reference, atol=1e-4)


@pytest.mark.parametrize("maker", DIFFERENTIABLE)
def test_gradients_match_differences(maker):
    g = build(maker)
    outputs = [output.name for output in g.model().graph.output]
    loss = g.Sum(*[g.ReduceSum(g.Sin(g.Mul(y, 0.1)), keepdims=0) for y in outputs])
    wrt = [name for name, value in g.feeds.items() if value.dtype == np.float32]
    flags = [*INTERPRET, "--grad", loss, "--wrt", ",".join(wrt)]
    slopes = run_kiln(g.model(), g.feeds, flags, [f"grad.{x}" for x in wrt]).values()
    norm = np.sqrt(sum(np.sum(slope**2) for slope in slopes))

    def walk(distance):
        moved = {
            x: g.feeds[x] + slope * np.float32(distance / norm)
            for x, slope in zip(wrt, slopes, strict=True)
        }
        return run_kiln(g.model(), g.feeds | moved, INTERPRET)[loss]

    assert (walk(0.01) - walk(-0.01)) / 0.02 == pytest.approx(norm, rel=0.02)


@pytest.mark.skipif(not RUN_ALL, reason="long")
@pytest.mark.parametrize("shape", [[1, 100_003, 1], [1, "length", 1]])
def test_a_long_transform_of_prime_length(shape):
    g = Graph(20)
    x = floats(1, 100_003, 1)
    y = g.DFT(g.input(x, shape))
    expected = np.fft.fft(x.ravel().astype(np.float64)).astype(np.complex64)
    actual = run_kiln(g.model(), g.feeds, OPEN)[y]
    assert_same(actual.ravel(), expected.view(np.float32))


def test_masked_attention_with_grouped_heads_is_one_kernel(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(build(grouped_attention).model().SerializeToString())
    flags = "--emit", "optimized", "--output", "Attention_0"
    text = call_kiln("compile", path, *flags)
    assert text.count("kiln.attention") == 1 and "kiln.dot" not in text


@pytest.mark.parametrize(("opset", "same_as"), [(23, 2), (25, 0)])
def test_scores_of_mode_1_without_a_softcap(opset, same_as):
    g = Graph(opset)
    x, mask = g.input(floats(1, 2, 3, 4)), floats(3, 3)
    actual, expected = (
        g.Attention(x, x, x, mask, qk_matmul_output_mode=mode, results=4)[3]
        for mode in (1, same_as)
    )
    results = run_kiln(g.model(), g.feeds, INTERPRET)
    assert_same(results[actual], results[expected])


# The elements and bytes of a block.
BLOCK_FORMATS = {
    "q1_0": (128, 18),
    "q2_0": (64, 18),
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q5_0": (32, 22),
    "q5_1": (32, 24),
    "q8_0": (32, 34),
    "q8_1": (32, 36),
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "q8_k": (256, 292),
    "iq4_nl": (32, 18),
    "iq4_xs": (256, 136),
    "tq1_0": (256, 54),
    "tq2_0": (256, 66),
    "mxfp4": (32, 17),
    "nvfp4": (64, 36),
}


@pytest.mark.parametrize("flags", [INTERPRET, OPEN] if RUN_ALL else [INTERPRET])
def test_packed_weights(flags):
    g = Graph(29)
    for name, (elements, size) in BLOCK_FORMATS.items():
        x = g.input(integers(0, 256, 14 * size, dtype=np.uint8))
        g.DequantizePacked(x, format=f"gguf:{name}", shape=[7, 2 * elements])
    compare(g, flags, onnx_reference, rtol=0, atol=0)


def test_multinomial_follows_its_logits():
    g = Graph(22)
    chances = np.float32([[0.1, 0.6, 0.3], [0.5, 0, 0.5]])
    y = g.Multinomial(g.Log(g.input(chances)), sample_size=20_000)
    samples = run_kiln(g.model(), g.feeds, INTERPRET)[y]
    assert samples.dtype == np.int32
    shares = [np.bincount(row, minlength=3) / len(row) for row in samples]
    np.testing.assert_allclose(shares, chances, atol=0.02)


@pytest.mark.parametrize(
    ("make", "phrase"),
    [
        (lambda g, x: g.DFT(x), "fixed size 1 or 2"),
        (lambda g, x: g.STFT(g.Flatten(x), 2, None, 13), "cannot cut 12 samples"),
        (lambda g, x: g.DequantizePacked(x, format="gguf:iq1_s"), "knows only"),
        (lambda g, x: g.Det(x), "a square matrix"),
        (lambda g, x: g.Col2Im(x, [3, 3], [2, 2]), "cannot split axis 1"),
        (lambda g, x: g.BitCast(x, to=7), "must be as wide"),
        (lambda g, x: g.Unpack(g.cast(x, np.uint8), 9, bits=4), "take 5 words"),
        (lambda g, x: g.MelWeightMatrix(4, 16, 100, 0.0, 900.0), "half the sample"),
    ],
)
def test_bad_operands(make, phrase):
    g = Graph(29)
    make(g, g.input(floats(2, 3, 4)))
    refuse(g, INTERPRET, phrase)
