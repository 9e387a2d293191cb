"""Convolution, pooling and resampling."""

import itertools

import numpy as np
import pytest
from harness import Graph, compare, floats, in_every_mode, onnx_reference, refuse


def image(g, height=9, width=8):
    return g.input(floats(2, 4, height, width), ["n", 4, "h", "w"])


@in_every_mode
def test_convolution(flags):
    g = Graph()
    x = image(g)
    g.Conv(x, floats(5, 4, 3, 3), floats(5), pads=[1, 0, 2, 1], strides=[2, 1])
    g.Conv(x, floats(6, 2, 2, 3), group=2, dilations=[2, 1])
    g.Conv(x, floats(8, 1, 3, 3), group=4, auto_pad="VALID")
    for side in ("SAME_UPPER", "SAME_LOWER"):
        g.Conv(x, floats(3, 4, 4, 3), auto_pad=side, strides=[3, 2])
    g.Conv(g.input(floats(1, 2, 7), [1, 2, "t"]), floats(3, 2, 3), pads=[2, 0])
    g.Conv(g.input(floats(1, 2, 3, 4, 5)), floats(3, 2, 2, 2, 2))
    compare(g, flags)


@in_every_mode
def test_transposed_convolution(flags):
    g = Graph()
    x = image(g, 4, 5)
    g.ConvTranspose(x, floats(4, 3, 2, 2), floats(3), strides=[2, 2])
    g.ConvTranspose(x, floats(4, 3, 3, 4), strides=[2, 3], pads=[1, 3, 0, 2], group=2)
    g.ConvTranspose(x, floats(4, 2, 3, 1), strides=[2, 3], output_padding=[1, 2])
    g.ConvTranspose(x, floats(4, 2, 3, 2), strides=[1, 2], dilations=[2, 3])
    g.ConvTranspose(x, floats(4, 2, 2, 2), pads=[2, 0, 0, 3])
    g.ConvTranspose(x, floats(4, 2, 3, 3), strides=[2, 2], output_shape=[8, 9])
    for side in ("SAME_UPPER", "SAME_LOWER"):
        g.ConvTranspose(x, floats(4, 2, 3, 4), strides=[2, 2], auto_pad=side)
    compare(g, flags)


@in_every_mode
def test_pooling(flags):
    g = Graph(22)
    x = image(g)
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 1, 0, 1]}
    for ceil in (0, 1):
        g.MaxPool(x, ceil_mode=ceil, **window)
        for count in (0, 1):
            g.AveragePool(x, ceil_mode=ceil, count_include_pad=count, **window)
    g.AveragePool(x, kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_LOWER")
    g.AveragePool(x, kernel_shape=[2, 2], dilations=[2, 3])
    g.LpPool(x, p=3, **window)
    g.MaxPool(x, storage_order=1, results=2, **window)
    halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
    g.MaxUnpool(*g.MaxPool(x, results=2, **halving), g.Shape(x), **halving)
    g.GlobalAveragePool(x)
    g.GlobalMaxPool(x)
    g.MaxPool(g.input(floats(1, 2, 7)), kernel_shape=[3])
    g.AveragePool(g.input(floats(1, 2, 3, 4, 5)), kernel_shape=[2, 2, 2])
    compare(g, flags)


@in_every_mode
def test_an_image_smaller_than_the_window(flags):
    g = Graph()
    g.Conv(image(g, 2, 8), floats(1, 4, 5, 5), name="stem")
    refuse(g, flags, "stem", "has size 2", "at least 5")


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@in_every_mode
def test_resize(flags, mode):
    g = Graph()
    x = image(g, 6, 5)
    for mapping in ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]:
        options = {"mode": mode, "coordinate_transformation_mode": mapping}
        g.Resize(x, None, [1.0, 1.0, 2.0, 0.75], **options)
        g.Resize(x, None, None, [2, 4, 1, 7], **options)
    compare(g, flags)


@in_every_mode
def test_resize_options(flags):
    g = Graph()
    x = image(g, 6, 4)
    for rounding in ("floor", "ceil", "round_prefer_ceil"):
        g.Resize(x, None, [0.5, 3.0], axes=[2, 3], nearest_mode=rounding)
    g.Resize(x, None, [0.5, 1.5], axes=[2, 3], mode="linear", antialias=1)
    g.Resize(x, None, [0.5, 2.0], axes=[2, 3], mode="cubic", exclude_outside=1)
    for mapping, region in [
        ("half_pixel_symmetric", None),
        ("tf_crop_and_resize", [0.1, -0.2, 0.8, 1.1]),
    ]:
        g.Resize(
            x,
            region,
            *([None, [5, 6]] if region else [[1.3, 0.8]]),
            axes=[2, 3],
            mode="linear",
            coordinate_transformation_mode=mapping,
            extrapolation_value=9.0,
        )
    g.Resize(
        g.input(floats(4, 6)), None, None, [3, 3], keep_aspect_ratio_policy="not_larger"
    )
    compare(g, flags, onnx_reference)


@in_every_mode
def test_grid_sample(flags):
    g = Graph(20)
    x = image(g, 4, 5)
    theta = g.input(floats(2, 2, 3) * np.float32(0.8), ["n", 2, 3])
    borders = ["zeros", "border", "reflection"]
    for corners, border in itertools.product((0, 1), borders):
        grid = g.AffineGrid(theta, g.Shape(x), align_corners=corners)
        g.GridSample(x, grid, align_corners=corners, padding_mode=border)
    g.GridSample(x, grid, mode="nearest")
    g.GridSample(x, grid, mode="cubic", padding_mode="reflection")
    compare(g, flags)
