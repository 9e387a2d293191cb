"""Quantized ONNX ops against ONNX Runtime, and the kernels that they become.

Scales that are powers of two make every way to compute a result exact. With
others, a number that is all but halfway between two levels may take either.
"""

import numpy as np
import onnx
import pytest
from harness import (
    Graph,
    also_on_the_emulator,
    call_kiln,
    compare,
    floats,
    in_every_mode,
    integers,
    onnx_reference,
    onnx_runtime,
    refuse,
    run_kiln,
)
from onnx import TensorProto, helper, numpy_helper

pytestmark = also_on_the_emulator(every=4)

U8, I8 = np.uint8, np.int8
f32 = np.float32


def levels(dtype, *shape, seed=0):
    info = np.iinfo(dtype)
    return integers(info.min, info.max + 1, *shape, dtype=dtype, seed=seed)


def small(dtype, *shape, seed=0):
    """Weights of 7 bits, whose products ONNX Runtime does not saturate on AVX2."""
    return levels(dtype, *shape, seed=seed) // 2


def powers(exponent, *shape):
    return (2.0 ** (exponent + integers(-1, 2, *shape))).astype(f32)


def fake(g, x, scale, zero, **attributes):
    scale = np.asarray(scale, f32)
    q = g.QuantizeLinear(x, scale, zero, **attributes)
    return g.DequantizeLinear(q, scale, zero, **attributes)


def packed(g, values, kind):
    """An initializer of 4-bit numbers."""
    name = f"w{len(g.initializers)}"
    g.initializers.append(helper.make_tensor(name, kind, values.shape, values.ravel()))
    return name


def compare_levels(graph, flags, reference=onnx_runtime):
    """As `compare`, but one level in a hundred may be the next."""
    model = graph.model()
    actual = run_kiln(model, graph.feeds, flags)
    expected = reference(model, graph.feeds)
    for (name, value), wanted in zip(actual.items(), expected, strict=True):
        assert (value.dtype, value.shape) == (wanted.dtype, wanted.shape), name
        errors = np.abs(value.astype(int) - wanted)
        assert errors.max() <= 1 and errors.mean() <= 0.01, name


def kernels(graph, folder, *flags):
    """The text of each kernel of a graph's CPU code."""
    path = folder / "model.onnx"
    path.write_bytes(graph.model().SerializeToString())
    text = call_kiln("compile", path, "--emit", "optimized", *flags)
    return text.split("kiln.fusion")[1:]


@in_every_mode
def test_quantize_rounds_ties_to_even_and_saturates(flags):
    g = Graph()
    ties = np.arange(-300, 300, dtype=f32).reshape(-1, 3, 5) / 2
    ties[0, 0] = [np.inf, -np.inf, 1e9, -1e9, 7e4]
    x = g.input(ties, ["n", 3, 5])
    for zero in U8(0), U8(7), I8(-3), I8(4), np.int16(5), np.uint16(40000):
        g.QuantizeLinear(x, f32(1), zero)
    g.QuantizeLinear(x, f32(0.3))
    g.QuantizeLinear(x, f32([0.5, 0.7, 3]), U8([1, 2, 255]))
    g.QuantizeLinear(x, f32([1, 2, 3, 4, 5]), axis=-1, output_dtype=TensorProto.INT8)
    g.microsoft("QuantizeLinear", x, f32(0.7), I8(1))
    compare(g, flags)


@in_every_mode
def test_dequantize(flags):
    g = Graph()
    for dtype in U8, I8, np.int16, np.uint16:
        x = g.input(levels(dtype, 7, 3, 5), ["n", 3, 5])
        g.DequantizeLinear(x, f32(0.3), dtype(9))
        g.DequantizeLinear(x, f32([0.5, 0.7, 3]), levels(dtype, 3))
        scales, zeros = floats(7, 3, 3), levels(dtype, 7, 3, 3)
        g.DequantizeLinear(levels(dtype, 7, 3, 5), scales, zeros, axis=2, block_size=2)
    g.DequantizeLinear(g.input(levels(np.int32, 11)), f32(0.1))
    g.DequantizeLinear(g.input(levels(I8, 11)), np.float16(0.1), I8(3))
    g.microsoft("DequantizeLinear", g.input(levels(U8, 11)), f32(0.1), U8(3))
    compare(g, flags, rtol=0, atol=0)


@in_every_mode
def test_four_bits(flags):
    g = Graph()
    x = g.input(floats(3, 37) * 4, ["n", 37])
    for kind, low in (TensorProto.INT4, -8), (TensorProto.UINT4, 0):
        zero = packed(g, np.array(3), kind)
        g.DequantizeLinear(g.QuantizeLinear(x, f32(0.5), zero), f32(0.5), zero)
        weights = packed(g, integers(low, low + 16, 37, 5), kind)
        zeros = packed(g, integers(low, low + 16, 3, 5), kind)
        scales = floats(3, 5) / 8
        g.MatMul(x, g.DequantizeLinear(weights, scales, zeros, axis=0, block_size=16))
    compare(g, flags)


def test_a_zero_point_keeps_its_bits_until_it_is_cast():
    g = Graph()
    x, zero = floats(9) * 20, packed(g, np.array(1), TensorProto.INT4)
    chosen = g.Where(g.input(np.array(True)), zero, zero)
    for point in chosen, g.cast(zero, I8):
        fake(g, g.input(x), 1, point)
    narrow, wide = run_kiln(g.model(), g.feeds).values()
    np.testing.assert_array_equal(narrow, np.clip(np.rint(x), -9, 6))
    np.testing.assert_array_equal(wide, np.rint(x))


@pytest.mark.parametrize("op", ["If", "Loop"])
def test_a_zero_point_of_unknown_bits_needs_the_output_type(op):
    def build(**attributes):
        g = Graph()
        x, zero = g.input(f32([-20, 3, 20])), packed(g, np.array(1), TensorProto.INT4)
        if op == "If":
            arm = onnx.parser.parse_graph(f"g () => (z) {{ z = Identity({zero}) }}")
            zero = g.If(g.input(np.array(True)), then_branch=arm, else_branch=arm)
        else:
            body = onnx.parser.parse_graph(
                "g (i, c, z) => (d, next) { d = Identity(c) next = Identity(z) }"
            )
            zero = g.Loop(g.input(np.array(2)), None, zero, body=body)
        g.DequantizeLinear(g.QuantizeLinear(x, f32(1), zero, **attributes), f32(1))
        return g

    refuse(build(), [], "how many bits", "output_dtype")
    g = build(output_dtype=TensorProto.INT4)
    (levels,) = run_kiln(g.model(), g.feeds).values()
    assert levels.tolist() == [-8, 4, 7]


def test_a_scale_too_small_for_a_reciprocal_still_divides():
    g = Graph()
    scale = f32(2.0**-130)
    x = g.input(integers(-99, 99, 3, 8).astype(f32) * scale)
    g.QuantizeLinear(g.MatMul(x, np.eye(8, dtype=f32)), scale, U8(100))
    compare(g, [])


@in_every_mode
def test_dynamic_quantization(flags):
    g = Graph()
    x = floats(3, 5, 37)
    for value in x, np.abs(x), -np.abs(x), x * 0:
        g.DynamicQuantizeLinear(g.input(value, ["n", "m", 37]), results=3)
    g.DynamicQuantizeLinear(g.input(f32([0, 2, -3, -2.5, 1.34, 0.5])), results=3)
    g.DynamicQuantizeLinear(g.input(floats(3, 131), ["n", 131]), results=3)
    compare(g, flags)


@in_every_mode
@pytest.mark.parametrize("left, right", [(U8, I8), (I8, U8)])
def test_integer_products_are_exact(flags, left, right):
    g = Graph()
    a = g.input(levels(left, 2, 7, 1031), ["n", "m", 1031])
    b = levels(right, 1031, 19)
    g.MatMulInteger(a, b)
    g.MatMulInteger(a, b, left(100), levels(right, 19))
    b = g.input(levels(right, 2, 1031, 3), ["n", 1031, 3])
    g.MatMulInteger(a, b, g.input(np.array(3, left)), g.input(np.array(120, right)))
    x = g.input(levels(left, 2, 6, 7, 5), ["n", 6, "h", 5])
    window = {"pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}
    for groups, filters in (1, 5), (2, 4), (6, 6):
        w = levels(right, filters, 6 // groups, 3, 2)
        g.ConvInteger(x, w, left(9), right(4), group=groups, **window)
    compare(g, flags, onnx_reference)


@in_every_mode
def test_qlinear_products(flags):
    g = Graph()
    for dtype in U8, I8:
        x = g.input(levels(dtype, 2, 5, 9, 7), ["n", 5, 9, 7]), f32(0.02), dtype(99)
        w = small(I8, 19, 5, 3, 3), powers(-7, 19) * 0.9, np.zeros(19, I8)
        bias = integers(-9000, 9000, 19, dtype=np.int32)
        g.QLinearConv(*x, *w, f32(0.11), dtype(70), bias, pads=[1] * 4)
        w = small(dtype, 7, 21), f32(0.01), dtype(30)
        g.QLinearMatMul(*x, *w, f32(0.07), dtype(100))
    a = g.input(levels(U8, 9, 33), ["m", 33]), f32(0.02), U8(120)
    b = small(I8, 19, 33), powers(-7, 19) * 0.9, np.zeros(19, I8)
    g.microsoft("QGemm", *a, *b, bias, f32(0.05), U8(128), transB=1, alpha=0.7)
    compare_levels(g, flags)


def convolve(g, x, shape, seed=0, **attributes):
    scales = powers(-10, shape[0])
    w = g.DequantizeLinear(levels(I8, *shape, seed=seed), scales, axis=0)
    bias = integers(-999, 999, shape[0], dtype=np.int32)
    return g.Conv(x, w, g.DequantizeLinear(bias, scales / 16, axis=0), **attributes)


def residual_block(dtype):
    g = Graph()
    zero = dtype(np.iinfo(dtype).min)
    middle = dtype(int(zero) + 127)
    x = fake(g, g.input(floats(2, 16, 9, 7) * 3, ["n", 16, 9, 7]), 1 / 16, middle)
    x = fake(g, g.Relu(convolve(g, x, (64, 16, 1, 1))), 1 / 64, zero)
    x = fake(g, g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4), 1 / 64, zero)
    shortcut = fake(g, convolve(g, x, (20, 64, 1, 1)), 1 / 32, middle)
    y = g.Clip(convolve(g, x, (20, 64, 3, 3), pads=[1] * 4), -3.0, 3.0)
    y = fake(g, g.Relu(g.Add(fake(g, y, 1 / 32, middle), shortcut)), 1 / 64, zero)
    y = g.Add(fake(g, convolve(g, y, (20, 20, 1, 1)), 1 / 64, middle), y)
    g.QuantizeLinear(y, f32(1 / 32), middle)
    return g


@in_every_mode
@pytest.mark.parametrize("dtype", [U8, I8])
def test_residual_block(flags, dtype):
    compare(residual_block(dtype), flags)


@pytest.mark.parametrize("dtype", [U8, I8])
def test_each_convolution_is_one_kernel_from_bytes_to_bytes(tmp_path, dtype):
    flags = "--triple", "x86_64-linux-gnu", "--cpu", "znver4"
    texts = kernels(residual_block(dtype), tmp_path, *flags)
    # The others quantize the input, pool, and transpose the output.
    assert len(texts) == 7
    assert sum("kiln.conv " in text for text in texts) == 4
    for text in texts:
        assert text.splitlines()[0].endswith("i8> {")
        assert "kiln.div" not in text


@in_every_mode
@pytest.mark.parametrize("lowest_factor", [0.5, 0.0, -0.5])
def test_factors_before_and_after_limits(flags, lowest_factor):
    g = Graph()
    factors = powers(0, 70)
    factors[3] = lowest_factor
    steps = {
        "relu": g.Relu,
        "relu6": lambda x: g.Clip(x, 0.0, 6.0),
        "above": lambda x: g.Max(integers(-4, 12, 70).astype(f32), x),
        "below": lambda x: g.Min(x, integers(-8, 8, 70).astype(f32)),
        "times": lambda x: g.Mul(x, factors),
        "negate": lambda x: g.Div(x, -2.0),
        "plus": lambda x: g.Add(x, 1.25),
    }
    for chain in [
        "plus relu times",
        "plus relu6 times",
        "above times below",
        "below above times",
        "plus relu negate",
        "negate relu6 negate negate",
        "relu plus times",
        "above negate below times relu",
    ]:
        x = g.DequantizeLinear(g.input(levels(U8, 9, 70), ["n", 70]), 0.125, U8(131))
        for step in chain.split():
            x = steps[step](x)
        g.QuantizeLinear(x, 0.25, U8(100))
    compare(g, flags)


@in_every_mode
def test_bytes_pass_through_ops_that_move_them(flags):
    g = Graph()
    x = fake(g, g.input(floats(2, 6, 5, 7) * 3, ["n", 6, 5, 7]), 1 / 16, I8(5))
    other = fake(g, g.input(floats(2, 2, 5, 7), ["n", 2, 5, 7]), 1 / 16, I8(5))
    y = g.Pad(g.Concat(g.Relu(x), other, axis=1), [0, 0, 1, 0, 0, 0, 2, 1])
    y = g.MaxPool(g.Clip(y, -1.0, 2.5), kernel_shape=[2, 2])
    y = convolve(g, g.Slice(y, [1], [7], [1]), (6, 1, 3, 3), group=6, pads=[1] * 4)
    statistics = powers(1, 6), powers(0, 6), powers(-2, 6), powers(0, 6) ** 2
    y = g.BatchNormalization(y, *statistics, epsilon=0.0)
    fake(g, g.MaxPool(y, kernel_shape=[2, 2]), 1 / 8, U8(3))
    g.Clip(x, -0.3, 100.0)
    fake(g, g.Concat(x, g.Neg(other), axis=1), 1 / 4, U8(100))

    ids = g.input(integers(-9, 9, 2, 3), ["n", 3])
    for axis, size in enumerate([9, 11]):
        parameters = powers(-3, size), levels(U8, size)
        table = g.DequantizeLinear(levels(U8, 9, 11), *parameters, axis=axis)
        g.Gather(table, ids)
        g.Gather(table, ids, axis=1)
    rows = g.Reshape(x, [0, 30, 7])
    g.MatMul(rows, g.Transpose(rows, perm=[0, 2, 1]))
    compare(g, flags, rtol=0, atol=0)


@in_every_mode
def test_an_image_is_quantized_into_padded_pixels(flags, vectors):
    g = Graph()
    x = fake(g, g.input(floats(2, 3, 5, 37), ["n", 3, 5, "w"]), 1 / 16, U8(101))
    y = fake(g, convolve(g, x, (5, 3, 3, 3), pads=[1] * 4), 1 / 32, U8(77))
    g.Add(y, g.Abs(y))
    compare(g, flags, rtol=0, atol=0)


def test_upsampling_runs_on_bytes(tmp_path):
    g = Graph()
    x = fake(g, g.input(floats(2, 8, 3, 5), ["n", 8, 3, 5]), 1 / 16, U8(101))
    x = g.Resize(x, None, f32([1, 1, 2, 2]), mode="nearest")
    w = g.DequantizeLinear(levels(I8, 8, 5, 3, 3), powers(-8, 5), axis=1)
    y = g.ConvTranspose(fake(g, x, 1 / 16, U8(101)), w, strides=[2, 2])
    g.QuantizeLinear(y, f32(1 / 32), U8(77))
    compare(g, [])
    for text in kernels(g, tmp_path):
        assert not text.splitlines()[0].endswith("f32> {")


def test_silu_before_padding_stays_in_the_epilogue(tmp_path):
    g = Graph()
    x = fake(g, g.input(floats(1, 8, 5, 6)), 1 / 16, U8(101))
    for _ in range(2):
        w = g.DequantizeLinear(small(I8, 8, 8, 3, 3), powers(-8, 8), axis=0)
        x = g.Conv(x, w, pads=[1] * 4)
        x = fake(g, g.Mul(x, g.Sigmoid(x)), 1 / 16, U8(5))
    texts = kernels(g, tmp_path, "--triple", "x86_64-linux-gnu", "--cpu", "znver4")
    assert sum("kiln.conv " in text and "sigmoid" in text for text in texts) == 2


def test_a_sum_too_long_for_32_bits_is_in_floats():
    g = Graph()
    a = g.DequantizeLinear(g.input(np.full((2, 70000), 255, U8)), f32(1))
    b = g.DequantizeLinear(g.input(np.full((70000, 2), -128, I8)), f32(1))
    g.MatMul(a, b)
    compare(g, [], lambda *_: [np.full((2, 2), -255 * 128 * 70000, f32)], rtol=1e-3)


def test_weights_stay_narrow_beside_float_inputs(tmp_path):
    g = Graph()
    x = g.input(floats(3, 64), ["n", 64])
    w = g.DequantizeLinear(levels(I8, 40, 64), floats(40) / 64, levels(I8, 40), axis=0)
    g.Gemm(x, w, transB=1)
    compare(g, [])
    assert "kiln.dequantize_blocks" in "".join(kernels(g, tmp_path))


@in_every_mode
def test_qlinear_ops_of_onnx_runtime(flags):
    g = Graph()
    a = g.input(levels(U8, 4, 19, 6, 7), ["n", 19, 6, 7]), f32(0.031), U8(120)
    b = g.input(levels(U8, 4, 19, 6, 7, seed=1), ["n", 19, 6, 7]), f32(0.017), U8(33)
    out = f32(0.0437), U8(90)
    g.microsoft("QLinearAdd", *a, *b, *out)
    g.microsoft("QLinearMul", *a, levels(U8, 7), f32(0.0051), U8(3), *out)
    g.microsoft("QLinearSigmoid", *a, f32(1 / 256), U8(0))
    g.microsoft("QLinearLeakyRelu", *a, *out, alpha=0.2)
    for opset in 11, 13:
        g.microsoft("QLinearSoftmax", *a, f32(1 / 256), U8(0), axis=2, opset=opset)
    for last in 0, 1:
        g.microsoft("QLinearGlobalAveragePool", *a, *out, channels_last=last)
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 1]}
        g.microsoft("QLinearAveragePool", *a, *out, channels_last=last, **window)
    g.microsoft("QLinearConcat", *out, *a, *b, axis=1)
    g.microsoft("QLinearWhere", g.input(floats(6, 7) > 0), *a, *b, *out)
    compare_levels(g, flags)


@in_every_mode
def test_dynamic_layers_of_onnx_runtime(flags):
    g = Graph()
    x = g.input(floats(2, 5, 12), ["n", "s", 12])
    w, scales, zeros = small(I8, 12, 36), powers(-7, 36), small(I8, 36)
    g.microsoft("DynamicQuantizeMatMul", x, w, scales, zeros, floats(36))
    q, scale, zero = g.DynamicQuantizeLinear(x, results=3)
    g.microsoft("MatMulIntegerToFloat", q, w, scale, scales, zero, zeros, floats(36))
    mask = g.input(np.int32([5, 3]), ["n"])
    inputs = q, w, floats(36), scale, f32(0.004), mask, zero, I8(0)
    g.microsoft("QAttention", *inputs, num_heads=3)

    ids = g.input(integers(0, 7, 2, 5, dtype=np.int32), ["n", "s"])
    tables = [levels(U8, 7, 12, seed=seed) for seed in range(3)]
    tables += [levels(U8, 12, seed=seed) for seed in range(2)]
    parameters = [f32(0.01 * i) for i in range(1, 6)] + [U8(99 + i) for i in range(5)]
    inputs = ids, ids, *tables, ids, *parameters
    g.microsoft("QEmbedLayerNormalization", *inputs, epsilon=1e-5, results=2)

    w, r = small(I8, 2, 12, 16), small(I8, 2, 4, 16)
    parameters = powers(-7, 2, 16), np.zeros((2, 16), I8)
    inputs = x, w, r, floats(2, 32), *[None] * 4, *parameters, *parameters
    attributes = {"hidden_size": 4, "direction": "bidirectional"}
    g.microsoft("DynamicQuantizeLSTM", *inputs, results=3, **attributes)
    compare(g, flags, atol=1e-4)


@in_every_mode
def test_gather_block_quantized(flags):
    g = Graph()
    ids = g.input(integers(-20, 20, 2, 3), ["n", 3])

    def gather(table, *parameters, **attributes):
        inputs = table, ids, *parameters
        g.microsoft("GatherBlockQuantized", *inputs, block_size=16, **attributes)

    table = packed(g, integers(-8, 8, 20, 40), TensorProto.INT4)
    gather(table, floats(20, 3), packed(g, integers(-8, 8, 20, 3), TensorProto.INT4))
    gather(table, floats(2, 40), quantize_axis=0)
    gather(table, floats(2, 40), quantize_axis=0, gather_axis=1)
    gather(levels(U8, 20, 24), floats(20, 3))
    gather(levels(U8, 20, 32), floats(20, 4), levels(U8, 20, 2))
    gather(levels(U8, 20, 48), floats(20, 3), levels(U8, 20, 3), bits=8)
    compare(g, flags)


def test_gradients_pass_straight_through():
    g = Graph()
    x, w, scales = floats(5, 7) * 2, floats(7, 3), f32([0.01, 0.02, 0.04])
    step = g.weight(scales, "scales")
    q = g.QuantizeLinear(g.weight(w, "w"), step, np.zeros(3, I8))
    rounded = g.DequantizeLinear(q, step, np.zeros(3, I8))
    g.MatMul(fake(g, g.input(x, name="x"), 0.02, U8(100)), rounded, name="y")
    names = ["grad.x", "grad.w", "grad.scales"]
    flags = ["--grad", "y", "--wrt", "x,w,scales"]
    actual = run_kiln(g.model(), g.feeds, flags, names)

    x_steps, w_steps = np.round(x / f32(0.02)), np.round(w / scales)
    x_kept, w_kept = np.clip(x_steps, -100, 155), np.clip(w_steps, -128, 127)
    assert (x_kept != x_steps).any() and (w_kept != w_steps).any()
    by_rounded = (x_kept * 0.02).sum(0)[:, None]
    expected = [
        (x_kept == x_steps) * (w_kept * scales).sum(1),
        (w_kept == w_steps) * by_rounded,
        (by_rounded * (w_kept - (w_kept == w_steps) * w / scales)).sum(0),
    ]
    for name, wanted in zip(names, expected, strict=True):
        np.testing.assert_allclose(actual[name], wanted, 1e-3, 1e-3, err_msg=name)


def test_training_moves_float_weights_but_not_scales(tmp_path):
    g = Graph()
    x, target = floats(64, 7), floats(7, 3) / 2
    step, zeros = g.weight(f32([0.02, 0.03, 0.04]), "step"), np.zeros(3, I8)
    w = g.QuantizeLinear(g.weight(target * 0, "w"), step, zeros)
    rows = fake(g, g.input(x, ["n", 7], "x"), 0.04, U8(128))
    g.MatMul(rows, g.DequantizeLinear(w, step, zeros))
    (tmp_path / "m.onnx").write_bytes(g.model().SerializeToString())
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", x @ target)
    words = ["train", tmp_path / "m.onnx", "--data", f"x={tmp_path}/x.npy"]
    words += ["--labels", tmp_path / "y.npy", "--loss", "mse", "--optimizer", "sgd"]
    call_kiln(*words, "--lr", 0.5, "--epochs", 60, "-o", tmp_path / "trained.onnx")
    trained = onnx.load(tmp_path / "trained.onnx").graph.initializer
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in trained}
    np.testing.assert_allclose(weights["w"], target, atol=0.05)
    np.testing.assert_array_equal(weights["step"], f32([0.02, 0.03, 0.04]))


@pytest.mark.parametrize(
    "inputs, attributes, phrase",
    [
        ((f32([1, 2]),), {}, "the scale must have shape [3]"),
        ((f32([1, 2, 3]),), {"axis": 2}, "axis 2"),
        ((floats(2, 3),), {"block_size": 2}, "the scale must have shape [2, 2]"),
        ((f32(1), I8(0)), {}, "the zero point has type int8"),
        ((np.int32(1),), {}, "the scale must be a float"),
    ],
)
def test_bad_parameters_are_refused(inputs, attributes, phrase):
    g = Graph()
    g.DequantizeLinear(g.input(levels(U8, 2, 3)), *inputs, name="dq", **attributes)
    refuse(g, [], "'dq'", phrase)


def test_a_huge_product_of_constants_is_not_expanded(tmp_path):
    # As floats it would take 64 GiB.
    n = 1 << 17
    g = Graph()
    levels = g.Expand(integers(-9, 9, n, 1, dtype=np.int8), [n, n])
    x = g.DequantizeLinear(levels, floats(n), axis=1)
    g.ReduceSum(g.Mul(x, g.input(floats(n))), [1])
    onnx.save(g.model(), tmp_path / "m.onnx")
    text = call_kiln("compile", tmp_path / "m.onnx", "--emit", "optimized")
    assert text.count("kiln.dequantize") == 1
