"""The CPU generators' paths for Winograd, attention and particular shapes."""

from dataclasses import replace

import numpy as np
import pytest
from harness import call_kiln
from ir_ops import Ops, Window
from test_sweeps import sweep

# What docs/numerics.md promises, as a share of the largest output.
WINOGRAD_ERROR = 1e-5


def list_kernels(folder, *flags):
    schedule = call_kiln("compile", folder / "model.mlir", "--emit=schedule", *flags)
    return [line.split("@")[1] for line in schedule.splitlines() if "launch @" in line]


def count_kernels(folder, stem, *flags):
    return sum(name.startswith(stem) for name in list_kernels(folder, *flags))


def three_by_three(low, high):
    return Window([3, 3], [1, 1], [1, 1], low, high)


@sweep(
    [0, 1, 2],
    [(1, 1), (3, 2), (4, 8), (7, 7), (13, 18)],
    [([1, 1], [1, 1]), ([2, 0], [0, 2]), ([2, 5], [3, 1])],
    [(64, 64), (67, 83), (96, 75)],
    ["plain", "residual", "transposed", "variable"],
    size=8,
)
def test_winograd_sizes(cases, tmp_path):
    model = Ops(seed=1)
    for batch, sides, padding, (c, k), kind in cases:
        x = model.input("f32", [*map(model.symbol, [batch, *sides]), c])
        make = model.input if kind == "variable" else model.weight
        y = model.conv(x, make("f32", [1, 3, 3, c, k]), three_by_three(*padding))
        if kind == "residual":
            y = model.arithmetic("add", y, model.input("f32", y.shape))
        if kind == "transposed":
            y = model.transpose(y, [2, 0, 1, 3])
        model.outputs.append(y)
    model.check(tmp_path)
    assert count_kernels(tmp_path, "winograd_output") == len(cases)


@pytest.mark.usefixtures("vectors")
@pytest.mark.parametrize(("side", "channels", "tile"), [(28, 128, 4), (7, 512, 2)])
def test_winograd_error(side, channels, tile, tmp_path):
    model = Ops(seed=2)
    shape = [1, side, side, channels]
    x = model.input("f32", shape, np.maximum(model.random.normal(size=shape), 0))
    shape = [1, 3, 3, channels, channels]
    w = model.weight("f32", shape, model.random.normal(size=shape))
    model.outputs.append(model.conv(x, w, three_by_three([1, 1], [1, 1])))
    model.save(tmp_path)
    fixed = ["--cpu=x86-64-v4", "--triple=x86_64-linux-gnu", "--emit=optimized"]
    assert f"tile {tile} " in call_kiln("compile", tmp_path / "model.mlir", *fixed)
    assert count_kernels(tmp_path, "winograd") == 2
    assert count_kernels(tmp_path, "winograd", "--no-winograd") == 0

    padded = np.pad(model.inputs["x0"][0].astype(float), [(1, 1), (1, 1), (0, 0)])
    taps = model.weights["w0"][1][0].astype(float)
    exact = sum(
        padded[i : i + side, j : j + side] @ taps[i, j]
        for i in range(3)
        for j in range(3)
    )
    (actual,) = model.run(tmp_path, [])
    assert np.abs(actual[0] - exact).max() <= WINOGRAD_ERROR * np.abs(exact).max()
    (again,) = model.run(tmp_path, ["--threads=3"])
    np.testing.assert_array_equal(again, actual)


@sweep([2, 7, 13, 230], [4099, 4608, 9001], [1, 24, 70, 128], [True, False], size=6)
def test_deep_dot_sizes(cases, tmp_path):
    """Small integers, so that no term can be lost within a tolerance."""
    model = Ops(seed=3)
    for m, k, n, is_constant in cases:
        a, b = (model.random.integers(-3, 4, shape) for shape in ([m, k], [k, n]))
        make = model.weight if is_constant else model.input
        y = model.dot(
            model.input("f32", [model.symbol(m), k], a), make("f32", [k, n], b)
        )
        model.outputs.append(replace(model.with_number("max", y, -50), error=0.0))
    model.check(tmp_path)


@sweep(
    [1, 6, 9, 17, 28, 61, 300],
    [
        (3, 1, 1, 1, 1),
        (3, 2, 1, 0, 1),
        (5, 1, 1, 2, 2),
        (7, 1, 1, 3, 3),
        (3, 1, 6, 6, 6),
    ],
    [5, 16, 35],
    ["depthwise", "max"],
    size=12,
)
def test_row_sizes(cases, tmp_path):
    model = Ops(seed=4)
    for width, window, channels, kind in cases:
        x = model.input("f32", [model.symbol(2), 4, width + 1, channels])
        window = Window(*([n, n] for n in window))
        if kind == "max":
            model.outputs.append(model.pool("max", x, window))
        else:
            w = model.weight("f32", [channels, *window.taps, 1, 1])
            model.outputs.append(model.math("sigmoid", model.conv(x, w, window)))
    model.check(tmp_path)


@sweep([2, 3, 4], [1, 16, 37, 600], ["f32", "f64", "f16", "i8", "i1"], size=12)
def test_planes_to_pixels(cases, tmp_path):
    model = Ops(seed=7)
    for channels, width, dtype in cases:
        x = model.input(dtype, [2, channels, model.symbol(width)])
        y = model.transpose(x, [0, 2, 1])
        fill = model.input(dtype, [])
        model.outputs += [y, model.pad(y, fill, [0, 1, 0], [1, 2, 0])]
        model.outputs += [model.pad(y, fill, [0, 0, i], [0, 0, 1 - i]) for i in (0, 1)]
    model.check(tmp_path)


@sweep(
    [8, 16, 17, 33, 50],
    [0, 1, 7, 23, 128, 130, 300],
    [(1, 3), (32, 32), (20, 47), (128, 64)],
    ["none", "keys", "full", "transposed"],
    [False, True],
    size=6,
)
def test_attention_sizes(cases, tmp_path):
    model = Ops(seed=5)
    for m, n, (d, e), kind, zero_nan in cases:
        m, n = model.symbol(m), model.symbol(n)
        query, key, value = (
            model.transpose(model.input("f32", [2, rows, 3, size]), [0, 2, 1, 3])
            for rows, size in [(m, d), (n, d), (n, e)]
        )
        shape, bias = [2, 3, m, n], None
        if kind == "keys":
            bias = model.broadcast(model.input("f32", [2, n]), shape, [1, 2])
        elif kind == "full":
            bias = model.input("f32", shape)
        elif kind == "transposed":
            bias = model.transpose(model.input("f32", [2, 3, n, m]), [0, 1, 3, 2])
        y = model.attention(query, key, value, bias, zero_nan)
        model.outputs.append(model.transpose(y, [0, 2, 1, 3]) if zero_nan else y)
    model.check(tmp_path)
    assert count_kernels(tmp_path, "attention") == len(cases)


@pytest.mark.usefixtures("vectors")
def test_attention_to_scores_that_are_not_finite(tmp_path):
    model = Ops(seed=6)
    model.outputs += model.attend_to_extremes("f32")
    model.check(tmp_path)
    assert count_kernels(tmp_path, "attention") == 2
