"""TensorFlow's network ops, against ONNX Runtime and NumPy.

test/tensorflow compares each of them with TensorFlow itself.
"""

import re

import harness
import numpy as np
import pytest
from harness import call_kiln, floats, in_every_mode
from tf_graph import Graph, Type, check, refuse, run

IMAGE = floats(2, 7, 8, 4)
OPEN = [None, None, None, 4]
ONES, TWOS = [1, 1, 1, 1], [1, 2, 2, 1]


def onnx_op(op, image, *operands, **attributes):
    """An ONNX op on an image that has its channels last."""
    graph = harness.Graph()
    graph.node(op, graph.input(np.moveaxis(image, -1, 1)), *operands, **attributes)
    return np.moveaxis(harness.onnx_runtime(graph.model(), graph.feeds)[0], 1, -1)


def onnx_conv(image, weights, op="Conv", **attributes):
    return onnx_op(op, image, weights.transpose(3, 2, 0, 1), **attributes)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@in_every_mode
def test_activations_and_losses(flags):
    graph = Graph()
    a = np.float32([[-7, -1, 0], [0.5, 6, 7]])
    x = graph.input(a, [None, 3])
    soft, hard = np.float32([[0.2, 0.3, 0.5], [1, 0, 0]]), np.int64([2, 0])
    dense = graph.SoftmaxCrossEntropyWithLogits(x, soft, results=2)
    sparse = graph.SparseSoftmaxCrossEntropyWithLogits(x, hard, results=2)
    expected = {
        graph.Relu6(x): a.clip(0, 6),
        graph.LeakyRelu(x): np.where(a > 0, a, a * 0.2),
        graph.Selu(x): np.where(a > 0, a, np.expm1(a) * 1.6732632) * 1.050701,
        graph.Softplus(x): np.logaddexp(a, 0),
        graph.Relu6Grad(x, x): a * (a > 0) * (a < 6),
        graph.EluGrad(x, x): np.where(a < 0, a * (a + 1), a),
        graph.BiasAdd(x, [1.0, 2.0, 3.0]): a + np.float32([1, 2, 3]),
        graph.BiasAddGrad(x): a.sum(0),
        graph.L2Loss(x): (a * a).sum() / 2,
        dense[0]: -(soft * np.log(softmax(a))).sum(1),
        dense[1]: softmax(a) - soft,
        sparse[0]: -np.log(softmax(a))[[0, 1], hard],
        sparse[1]: softmax(a) - np.eye(3, dtype=np.float32)[hard],
    }
    check(graph, flags, expected)


@in_every_mode
def test_windows(flags):
    graph = Graph()
    x = graph.input(IMAGE, OPEN)
    grouped, up, each = floats(3, 2, 2, 6), floats(3, 3, 5, 4), floats(3, 3, 4, 2)
    same = {"strides": TWOS, "padding": "SAME"}
    onnx_same = {"strides": [2, 2], "auto_pad": "SAME_UPPER"}
    window, onnx_window = {"ksize": [1, 3, 2, 1]}, {"kernel_shape": [3, 2]}
    first = graph.Conv2D(
        graph.Transpose(x, [0, 3, 1, 2]),
        grouped,
        strides=[1, 1, 1, 2],
        dilations=[1, 1, 2, 1],
        padding="EXPLICIT",
        explicit_paddings=[0, 0, 0, 0, 2, 1, 0, 3],
        data_format="NCHW",
    )
    expected = {
        graph.Conv2D(x, grouped, **same): onnx_conv(
            IMAGE, grouped, group=2, **onnx_same
        ),
        graph.Transpose(first, [0, 2, 3, 1]): onnx_conv(
            IMAGE, grouped, group=2, strides=[1, 2], dilations=[2, 1], pads=[2, 0, 1, 3]
        ),
        graph.DepthwiseConv2dNative(x, each, **same): onnx_conv(
            IMAGE, each.reshape(3, 3, 1, 8), group=4, **onnx_same
        ),
        graph.Conv2DBackpropInput([2, 14, 16, 5], up, IMAGE, **same): onnx_conv(
            IMAGE, up, "ConvTranspose", **onnx_same
        ),
        graph.MaxPool(x, **window, **same): onnx_op(
            "MaxPool", IMAGE, **onnx_window, **onnx_same
        ),
        graph.AvgPool(x, **window, **same): onnx_op(
            "AveragePool", IMAGE, **onnx_window, **onnx_same
        ),
        graph.LRN(x, depth_radius=1): onnx_op(
            "LRN", IMAGE, size=3, alpha=3.0, beta=0.5
        ),
        graph.DepthToSpace(x, block_size=2): onnx_op(
            "DepthToSpace", IMAGE, blocksize=2
        ),
        graph.ResizeBilinear(x, [5, 11], half_pixel_centers=True): onnx_op(
            "Resize", IMAGE, None, None, [2, 4, 5, 11], mode="linear"
        ),
        graph.ResizeNearestNeighbor(x, [3, 16]): IMAGE[:, [0, 2, 4]].repeat(2, 2),
        graph.ResizeArea(x, [1, 4]): IMAGE.reshape(2, 1, 7, 4, 2, 4).mean((2, 4)),
    }
    check(graph, flags, expected)


@pytest.mark.parametrize("flags", [["--keep-dims"], ["--interpret"]])
def test_gradient_ops_agree_with_grad(flags):
    graph = Graph()
    x = graph.input(IMAGE, OPEN, name="x")
    w, scale = (
        graph.input(floats(3, 3, 4, 3), name="w"),
        graph.input(floats(3), name="s"),
    )
    conv = {"strides": TWOS, "padding": "SAME"}
    pool = {"ksize": TWOS, "strides": ONES, "padding": "SAME"}
    none = np.float32([])
    convolved = graph.Conv2D(x, w, **conv)
    normed, _, _, *saved = graph.FusedBatchNormV3(
        convolved, scale, scale, none, none, results=6
    )
    peaks = graph.MaxPool(normed, **pool)
    means = graph.AvgPool(peaks, **pool)
    loss = graph.L2Loss(means)

    dy = graph.AvgPoolGrad(graph.Shape(peaks), means, **pool)
    dy = graph.MaxPoolGrad(normed, peaks, dy, **pool)
    dy, *by_scale = graph.FusedBatchNormGradV3(dy, convolved, scale, *saved, results=3)
    by_ops = {
        "grad.x": graph.Conv2DBackpropInput(graph.Shape(x), w, dy, **conv),
        "grad.w": graph.Conv2DBackpropFilter(x, graph.Shape(w), dy, **conv),
        "grad.s": graph.AddV2(*by_scale),
    }
    flags = [*flags, "--grad", loss, "--wrt", "x,w,s"]
    results = run(graph, [*by_ops, *by_ops.values()], flags)
    for name, spelled in by_ops.items():
        assert np.abs(results[name]).max() > 0.01
        harness.assert_same(results[spelled], results[name], name)


def test_dilated_convolution_is_one_op(tmp_path):
    graph = Graph()
    w, bias = floats(3, 2, 4, 5), floats(5)
    x = graph.input(IMAGE, [None, 7, 8, 4])
    blocks = graph.SpaceToBatchND(x, [2, 3], [[2, 3], [1, 3]])
    blocks = graph.BiasAdd(graph.Conv2D(blocks, w, strides=ONES, padding="VALID"), bias)
    y = graph.BatchToSpaceND(blocks, [2, 3], [[0, 1], [0, 1]])
    expected = onnx_conv(IMAGE, w, dilations=[2, 3], pads=[2, 1, 2, 2]) + bias
    check(graph, ["--keep-dims"], {y: expected})
    # An op that mixes the images of a batch has to see the blocks.
    mixed = graph.BatchToSpaceND(
        graph.AddV2(blocks, np.float32(range(12)).reshape(12, 1, 1, 1)),
        [2, 3],
        [[0, 1], [0, 1]],
    )
    image, row, column = np.ogrid[:2, :7, :8]
    places = np.float32((row % 2 * 3 + column % 3) * 2 + image)
    check(graph, ["--interpret"], {mixed: expected + places[..., None]})

    path = graph.save(tmp_path / "graph.pbtxt")
    text = call_kiln("compile", path, "--output", y, "--emit", "graph")
    assert re.findall(r"kiln.conv .* dilations (\[.*?])", text) == ["[2, 3]"]
    assert "kiln.slice" not in text


def test_no_gradient_passes_through_an_assignment():
    graph = Graph()
    x, average = graph.input([2.0, 3.0], name="x"), graph.variable([0.0, 0.0])
    update = graph.AssignVariableOp(average, x)
    y = graph.Mul(graph.ReadVariableOp(average, dtype=np.float32, after=[update]), x)
    check(graph, ["--interpret", "--grad", y, "--wrt", "x"], {"grad.x": [2.0, 3.0]})


def test_batch_norm_statistics():
    graph = Graph()
    scale, offset, mean = floats(3, 4)
    variance = np.float32([1, 2, 3, 4])
    operands = graph.input(IMAGE, OPEN), scale, offset, mean, variance
    training = graph.FusedBatchNormV3(*operands, exponential_avg_factor=0.25, results=3)
    pixels = IMAGE.reshape(-1, 4)

    def normalize(mean, variance):
        return (IMAGE - mean) / np.sqrt(variance + 1e-4) * scale + offset

    expected = {
        training[0]: normalize(pixels.mean(0), pixels.var(0)),
        training[1]: mean * 0.75 + pixels.mean(0) * 0.25,
        training[2]: variance * 0.75 + pixels.var(0, ddof=1) * 0.25,
        graph.FusedBatchNormV3(*operands, is_training=False): normalize(mean, variance),
    }
    check(graph, ["--keep-dims"], expected)


@pytest.mark.parametrize("flags", [["--keep-dims"], ["--interpret"]])
def test_optimizers(flags):
    graph = Graph()
    start, g = floats(4, 3), floats(4, 3, seed=1)
    zeros, rows = np.zeros_like(start), np.int32([2, 0, 2, 2])
    gradient = graph.input(g, [None, 3])

    adam = [graph.variable(x, resource=False) for x in (start, zeros, zeros)]
    stepped = graph.ApplyAdam(*adam, 0.9, 0.99, 0.1, 0.9, 0.99, 0.01, gradient)
    expected = {stepped: start - 0.1 * (0.1 * g) / (np.abs(0.1 * g) + 0.01)}

    weights, velocity = graph.variable(start), graph.variable(zeros)
    update = graph.ResourceSparseApplyMomentum(
        weights, velocity, 0.1, gradient, graph.input(rows, [None]), 0.5
    )
    w, v = start.copy(), zeros.copy()
    for row, slope in zip(rows, g, strict=True):
        v[row] = v[row] * 0.5 + slope
        w[row] -= 0.1 * v[row]
    expected[graph.ReadVariableOp(weights, dtype=np.float32, after=[update])] = w
    check(graph, flags, expected)


@pytest.mark.parametrize("flags", [[], ["--interpret"]])
def test_quantization(flags):
    graph = Graph()
    x = graph.input([-2.0, -0.75, -0.25, 0.25, 0.75, 1.25, 9.0], name="x")
    # Zero would lie at level 2.4, so the range moves to [-1, 2.5].
    low, high = graph.input(-1.2, name="low"), graph.input(2.3, name="high")
    fake = graph.FakeQuantWithMinMaxVars(x, low, high, num_bits=3)
    levels, *bounds = graph.QuantizeV2(
        x, -4.0, 63.5, T=Type("qint8"), mode="SCALED", results=3
    )
    expected = {
        fake: [-1, -0.5, 0, 0.5, 1, 1.5, 2.5],
        "grad.x": [0.0, 1, 1, 1, 1, 1, 0],
        "grad.low": 1.0,
        "grad.high": 1.0,
        levels: np.int8([-4, -2, -1, 1, 2, 3, 18]),
        bounds[0]: -64.0,
        graph.Dequantize(levels, *bounds, mode="SCALED"): [
            -2,
            -1,
            -0.5,
            0.5,
            1,
            1.5,
            9,
        ],
        graph.QuantizeAndDequantizeV2(x, -2.0, 1.5, num_bits=3, range_given=True): [
            -2,
            -1,
            0,
            0,
            1,
            1,
            1.5,
        ],
    }
    check(graph, [*flags, "--grad", fake, "--wrt", "x,low,high"], expected)


def test_fake_quantized_layers_run_on_bytes(tmp_path):
    graph = Graph()
    x = graph.input(IMAGE, name="x")
    x = graph.FakeQuantWithMinMaxArgs(x, min=-2.0, max=1.984375)
    w = floats(3, 3, 4, 5)
    bounds = np.float32([1, 2, 1, 4, 2]) * 127 / 64
    filters = graph.FakeQuantWithMinMaxVarsPerChannel(
        w, -bounds, bounds, narrow_range=True
    )
    y = graph.Conv2D(x, filters, strides=ONES, padding="SAME")
    y = graph.QuantizeAndDequantizeV2(y, -16.0, 15.875, range_given=True)
    same = np.eye(5, dtype=np.float32)[None, None]
    same = graph.QuantizeAndDequantizeV2(same, -2.0, 127 / 64, range_given=True)
    y = graph.Conv2D(y, same, strides=ONES, padding="SAME")

    def to_grid(values, step, low):
        return np.float32(np.floor(np.clip(values / step, low, 127) + 0.5) * step)

    image, w = to_grid(IMAGE, 1 / 64, -128), to_grid(w, bounds / 127, -127)
    expected = np.round(onnx_conv(image, w, pads=[1] * 4) * 8).clip(-128, 127) / 8
    check(graph, [], {y: expected})
    path = graph.save(tmp_path / "graph.pbtxt")
    text = call_kiln("compile", path, "--output", y, "--emit", "optimized")
    assert len(re.findall(r"kiln.conv .*i32> loc", text)) == 2


def test_grapplers_fused_ops():
    graph = Graph()
    w, rows = floats(1, 1, 4, 3), IMAGE[0, 0]
    scale, bias, mean = floats(3, 3)
    variance = np.float32([1, 2, 3])
    conv = graph.node(
        "_FusedConv2D",
        graph.input(IMAGE),
        w,
        scale,
        bias,
        mean,
        variance,
        strides=ONES,
        padding="SAME",
        fused_ops=["FusedBatchNorm", "Relu"],
    )
    dense = graph.node(
        "_FusedMatMul", graph.input(rows), w[0, 0], bias, fused_ops=["BiasAdd", "Tanh"]
    )
    normed = (IMAGE @ w[0, 0] - mean) / np.sqrt(variance + 1e-4) * scale + bias
    check(graph, [], {conv: normed.clip(0), dense: np.tanh(rows @ w[0, 0] + bias)})


def test_ctc_loss_sums_over_paths():
    graph = Graph()
    logits = floats(3, 1, 2)
    (a0, b0), (a1, b1), (a2, b2) = softmax(logits[:, 0])
    loss = graph.CTCLoss(graph.input(logits), np.int64([[0, 0]]), [0], [3])
    # All paths spell one label, but for that of blanks and the one with a gap.
    chance = 1 - b0 * b1 * b2 - a0 * b1 * a2
    check(graph, [], {loss: -np.log([chance])})


def test_refusals():
    def refuse_op(op, operands, phrase, **attributes):
        graph = Graph()
        refuse(
            graph,
            [],
            graph.node(op, graph.input(IMAGE), *operands, **attributes),
            phrase,
        )

    w, valid = floats(1, 1, 4, 2), {"strides": ONES, "padding": "VALID"}
    refuse_op("Conv2D", [w[:, :, :3]], "has 4 channels", **valid)
    refuse_op("Conv2D", [w], "1 for the batch", strides=[2, 1, 1, 1], padding="SAME")
    refuse_op("Conv2D", [w], "'NCHW_VECT_C'", data_format="NCHW_VECT_C", **valid)
    refuse_op("MaxPool", [], "'ksize' must have 4 entries", ksize=[2, 2], **valid)
    refuse_op("SpaceToBatchND", [[2], [[0, 0]]], "no multiple of 2")
    refuse_op("BatchToSpaceND", [[0], [[0, 0]]], "cannot have the size 0")
    refuse_op("ResizeBilinear", [[0, 3]], "positive height and width")
