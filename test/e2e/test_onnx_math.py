"""Elementwise ops, activations, reductions, normalizations and products."""

import numpy as np
import pytest
from harness import (
    Graph,
    assert_same,
    compare,
    floats,
    in_every_mode,
    integers,
    onnx_reference,
    refuse,
    run_kiln,
)

ACTIVATIONS = """Relu Sigmoid Tanh LeakyRelu Elu Celu Selu HardSigmoid HardSwish
    Softplus Softsign Mish Gelu Erf"""


@in_every_mode
def test_unary_ops(flags):
    g = Graph(22)
    x = g.input(floats(3, 11) * 3, ["n", 11])
    for op in ACTIVATIONS.split():
        g.node(op, x)
    for op in ["Abs", "Neg", "Ceil", "Floor", "Round", "Sign", "Exp", "Reciprocal"]:
        g.node(op, x)
    for op in ["Sin", "Cos", "Tan", "Sinh", "Cosh", "Atan", "Asinh", "Log", "Sqrt"]:
        g.node(op, x)
    for op in ["Asin", "Acos", "Acosh", "Atanh", "Shrink", "ThresholdedRelu"]:
        g.node(op, x)
    g.Gelu(x, approximate="tanh")
    g.Clip(x, None, 0.5)
    g.Clip(x, 1.0, -1.0)
    g.PRelu(x, floats(11))
    g.Dropout(x, 0.5, results=2)
    compare(g, flags)


@in_every_mode
def test_activations_stay_finite_and_keep_nan(flags):
    g = Graph(22)
    x = g.input(np.float32([-1e30, -200, 200, 1e30, np.nan]), ["n"])
    for op in ACTIVATIONS.split():
        g.node(op, x)
    for name, value in run_kiln(g.model(), g.feeds, flags).items():
        assert np.isfinite(value[:-1]).all() and np.isnan(value[-1]), name


@pytest.mark.parametrize("shape", [(4, 3), (1, 1), (0, 3)], ids=str)
def test_one_row_of_an_open_axis_broadcasts(shape):
    g = Graph()
    x, y = g.input(floats(*shape), ["n", "m"]), g.input(floats(shape[0], 1), ["k", 1])
    last, first = g.Slice(x, [-1], [2**62], [0]), g.Slice(x, [0], [1], [1])
    g.Div(x, last)
    g.Sub(first, x)
    g.Add(first, last)
    g.Mul(last, g.Slice(y, [0], [1], [0]))
    g.Expand(last, g.Shape(x))
    compare(g, ["--keep-dims"])


def test_no_row_does_not_broadcast():
    g = Graph()
    x, y = g.input(floats(0, 3), ["n", 3]), g.input(floats(4, 3), ["m", 3])
    g.Add(g.Slice(x, [0], [1], [0]), y)
    refuse(g, ["--keep-dims"], "cannot broadcast [0, 3] with [4, 3]")


def test_attention_to_many_keys_is_accurate():
    g = Graph()
    q, k, v = floats(2, 16, 8) / 50, floats(2, 8, 8000), floats(2, 8000, 8) + 1
    y = g.MatMul(g.Softmax(g.MatMul(g.input(q), g.input(k))), g.input(v))
    weights = np.exp(np.float64(q) @ k)
    error = run_kiln(g.model(), g.feeds)[y] - weights @ v / weights.sum(-1)[..., None]
    # One running sum over all the keys gives over 1e-6.
    assert np.sqrt(np.mean(error**2)) < 5e-7


@in_every_mode
def test_binary_ops_broadcast(flags):
    g = Graph()
    a = g.input(floats(2, 1, 5), ["n", 1, "k"])
    b = g.input(floats(3, 1), ["m", 1])
    for op in ["Add", "Sub", "Mul", "Div", "Pow", "Equal", "GreaterOrEqual"]:
        g.node(op, a, b)
    for op in ["Max", "Min", "Sum", "Mean"]:
        g.node(op, a, b, 0.25)
    less, more = g.Less(a, b), g.Greater(a, 0.0)
    g.Xor(g.And(less, more), g.Or(g.Not(less), g.LessOrEqual(b, 0.0)))
    g.Where(more, b, 2.0)
    g.Mod(a, b, fmod=1)
    g.Pow(a, np.int64(3))
    special = g.input(np.float32([np.inf, -np.inf, np.nan, 1]))
    g.IsNaN(special)
    g.IsInf(special)
    g.IsInf(special, detect_positive=0)
    compare(g, flags)


@in_every_mode
def test_integer_ops(flags):
    g = Graph()
    a = g.input(integers(-50, 50, 4, 6), ["n", 6])
    b = g.input(np.int64([-7, -2, -1, 1, 3, 8]))
    for op in ["Div", "Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor"]:
        g.node(op, a, b)
    g.Mod(a, b, fmod=1)
    g.Pow(a, 2)
    g.Sign(g.BitwiseNot(a))
    small = g.cast(a, np.uint8)
    g.BitShift(small, np.uint8(3), direction="LEFT")
    g.BitShift(small, np.uint8(2), direction="RIGHT")
    g.CastLike(a, np.float64(0))
    g.cast(a, bool)
    g.ReduceMean(g.cast(a, np.int32), [1])
    compare(g, flags)


@in_every_mode
def test_float16_rounds_once(flags):
    g = Graph(22)
    values = floats(4, 64, dtype=np.float16) * np.float16(300)
    x = g.input(values, ["n", 64])
    norm, mean = g.ReduceL2(x, [1]), g.Mean(x, x, x)
    wide = values.astype(np.float64)
    results = run_kiln(g.model(), g.feeds, flags)
    expected = np.linalg.norm(wide, axis=1, keepdims=True).astype(np.float16)
    assert_same(results[norm], expected, rtol=1e-3)
    assert_same(results[mean], values, rtol=0, atol=0)


@in_every_mode
def test_reductions(flags):
    g = Graph()
    x = g.input(floats(3, 4, 5), ["n", "m", 5])
    for op in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare"]:
        g.node("Reduce" + op, x, [-1, 0], keepdims=0)
    g.ReduceSum(x)
    g.ReduceSum(x, noop_with_empty_axes=1)
    g.ReduceLogSum(g.Abs(x), [1])
    g.ReduceLogSumExp(g.Mul(x, 1000.0), [1])
    g.ReduceMax(g.Less(x, -1.0), [2])
    g.Softmax(x, axis=1)
    g.LogSoftmax(x)
    g.Hardmax(x, axis=0)
    g.CumSum(x, 1)
    g.CumSum(x, -3, exclusive=1, reverse=1)
    compare(g, flags)


@in_every_mode
def test_ties_in_extremes(flags):
    g = Graph()
    x = g.input(integers(0, 3, 4, 9).astype(np.float32), ["n", "m"])
    for last in (0, 1):
        g.ArgMax(x, axis=1, select_last_index=last)
        g.ArgMin(x, keepdims=0, select_last_index=last)
    g.TopK(x, [4], results=2)
    g.TopK(x, g.Sub(g.size(x, 0), [1]), axis=0, largest=0, results=2)
    compare(g, flags)


@in_every_mode
def test_losses(flags):
    g = Graph()
    scores = g.input(floats(4, 5, 3), ["n", 5, 3])
    labels = integers(0, 5, 4, 3)
    plain = g.input(labels, ["n", 3])
    masked = g.input(np.where(labels == 2, -100, labels), ["n", 3])
    for reduction in ("mean", "sum", "none"):
        g.SoftmaxCrossEntropyLoss(scores, plain, reduction=reduction, results=2)
        g.NegativeLogLikelihoodLoss(
            scores, masked, floats(5) ** 2, reduction=reduction, ignore_index=-100
        )
    compare(g, flags, onnx_reference)


@in_every_mode
def test_normalizations(flags):
    g = Graph(23)
    x = g.input(floats(2, 6, 3, 4) + 2, ["n", 6, "h", 4])
    scale, bias = floats(6), floats(6, seed=1)
    g.BatchNormalization(x, scale, bias, floats(6, seed=2), scale**2)
    g.InstanceNormalization(x, scale, bias)
    g.GroupNormalization(x, scale, bias, num_groups=3)
    g.LayerNormalization(x, floats(4), floats(4, seed=1), results=3)
    g.LayerNormalization(x, floats(3, 4), axis=2, epsilon=0.1)
    g.RMSNormalization(x, floats(4))
    g.LpNormalization(x, axis=1, p=1)
    g.LpNormalization(x)
    g.MeanVarianceNormalization(x)
    g.LRN(x, size=3, alpha=0.5)
    compare(g, flags)


@in_every_mode
def test_batch_norm_with_batch_statistics(flags):
    g = Graph()
    x = g.input(floats(4, 3, 2) + 1, ["n", "c", 2])
    vectors = [floats(3, seed=i) ** 2 for i in range(4)]
    g.BatchNormalization(x, *vectors, training_mode=1, momentum=0.7, results=3)
    compare(g, flags, onnx_reference)


@in_every_mode
def test_matrix_products(flags):
    g = Graph()
    a = g.input(floats(2, 3, 4, 5), ["n", 3, "m", 5])
    for shape in [(5,), (5, 6), (1, 1, 1, 5, 6), (3, 5, 6), (2, 1, 5, 6)]:
        g.MatMul(a, floats(*shape))
    for shape in [(4,), (7, 4), (1, 1, 1, 7, 4), (3, 7, 4)]:
        g.MatMul(floats(*shape), a)
    matrix = g.input(floats(5, 4), [5, "m"])
    g.Gemm(matrix, floats(3, 5), floats(3), transA=1, transB=1, alpha=0.5, beta=2.0)
    g.Gemm(matrix, floats(4, 2), floats(5, 1))
    g.MatMul(g.input(integers(-9, 9, 3, 4)), integers(-9, 9, 4, 2))
    compare(g, flags)


@in_every_mode
def test_einsum(flags):
    g = Graph()
    cases = {
        "bhqd,bhkd->bhqk": [(2, 3, 4, 5), (2, 3, 6, 5)],
        "...ij, ...jk": [(2, 1, 3, 4), (5, 4, 2)],
        "ii->i": [(4, 4)],
        "iji": [(3, 2, 3)],
        "i,j->ji": [(3,), (4,)],
        "bi,bi->b": [(2, 3), (2, 3)],
        "ab,bcd,de->ea": [(2, 3), (3, 4, 5), (5, 6)],
        "bA": [(2, 3)],
    }
    expected = {}
    for equation, shapes in cases.items():
        values = [floats(*shape, seed=i) for i, shape in enumerate(shapes)]
        name = g.Einsum(*map(g.input, values), equation=equation)
        expected[name] = np.einsum(equation, *values)
    for name, value in run_kiln(g.model(), g.feeds, flags).items():
        assert_same(value, expected[name], name)


@in_every_mode
def test_attention(flags):
    g = Graph(25)
    q = g.input(floats(2, 4, 3, 8), ["n", 4, "q", 8])
    k, v, past = (
        g.input(floats(2, 2, 5, 8, seed=i), ["n", 2, "k", 8]) for i in range(3)
    )
    mask = integers(0, 2, 2, 1, 3, 5).astype(bool)
    mask[0, 0, 1] = False
    g.Attention(q, k, v, g.input(mask, ["n", 1, "q", "k"]))
    g.Attention(q, k, v, None, past, past, is_causal=1, results=4)
    g.Attention(q, k, v, softcap=2.0)
    g.Attention(q, k, v, None, None, None, [4, 5], is_causal=1, left_window_size=1)
    flat = g.input(floats(2, 3, 16), ["n", "q", 16])
    g.Attention(flat, flat, flat, q_num_heads=2, kv_num_heads=2, scale=0.3)
    positions = g.input(integers(0, 9, 2, 3), ["n", "q"])
    g.RotaryEmbedding(q, floats(9, 4), floats(9, 4, seed=1), positions)
    angles = floats(2, 3, 2), floats(2, 3, 2, seed=1)
    g.RotaryEmbedding(flat, *angles, num_heads=2, interleaved=1, rotary_embedding_dim=4)
    compare(g, flags, onnx_reference)


@in_every_mode
def test_newest_opset(flags):
    g = Graph(29)
    x = g.input(floats(2, 3, 4), ["n", 3, 4])
    y = g.input(floats(2, 3, 4, seed=1), ["n", 3, 4])
    g.Gemm(x, floats(4, 5), floats(5))
    g.Swish(x, alpha=0.5)
    g.SwiGLU(x, y)
    g.GeGLU(x, y)
    g.Log1p(g.Expm1(x))
    g.CumProd(x, 1, exclusive=1)
    g.Mod(x, y)
    compare(g, flags, onnx_reference)


@pytest.mark.parametrize("opset", [7, 9, 11])
@in_every_mode
def test_old_opsets(flags, opset):
    g = Graph(opset)
    x = g.input(floats(2, 3, 1, 5), ["n", 3, 1, 5])
    g.Softmax(x)
    g.LogSoftmax(x, axis=2)
    g.ReduceMean(x, axes=[1, 3])
    g.Unsqueeze(g.Squeeze(x, axes=[2]), axes=[0, 4])
    g.Split(x, axis=3, split=[2, 3], results=2)
    if opset < 10:
        g.Clip(x, min=-0.5)
        g.Slice(x, starts=[1, -3], ends=[9, -1], axes=[0, 3])
        g.Pad(x, pads=[0, 0, 1, 0, 0, 1, 0, 2], value=1.5)
        g.TopK(x, k=2, results=2)
    if opset == 7:
        g.Upsample(x, scales=[1.0, 1.0, 2.0, 1.5], mode="linear")
    if opset == 9:
        g.Upsample(x, [1.0, 1.0, 2.0, 2.5])
    compare(g, flags)
