"""Ops whose results have sizes that depend on data."""

import numpy as np
import pytest
from harness import (
    Graph,
    also_on_the_emulator,
    assert_same,
    compare,
    floats,
    in_open_mode_first,
    integers,
    onnx_reference,
    refuse,
    run_kiln,
)

pytestmark = also_on_the_emulator(every=20)

# Without samples, so that each value is read at run time.
OPEN = ["--keep-dims"]
HUGE = np.iinfo(np.int64).max


def sizes(g, *values):
    return g.input(np.int64(values))


@in_open_mode_first
def test_non_zero_and_compress(flags):
    g = Graph()
    x = g.input(floats(3, 7, 5), ["n", 7, "m"])
    found = g.NonZero(g.Greater(x, 0.5))
    g.GatherND(x, g.Transpose(found))
    g.NonZero(g.input(np.float32([0, -0.0, np.nan, 2])))
    g.NonZero(g.input(np.zeros((2, 0), np.int32), [2, "none"]))
    g.NonZero(g.input(np.array(True)))
    mask = g.input(np.bool_([1, 0, 1, 1, 0, 1]), ["k"])
    for axis in {}, {"axis": 1}, {"axis": -1}:
        g.Compress(x, mask, **axis)
    g.ReduceSum(g.Compress(x, g.input(np.zeros(3, bool)), axis=0), [0])
    compare(g, flags)


@in_open_mode_first
@pytest.mark.parametrize("order", [0, 1])
def test_unique(flags, order):
    g = Graph()
    x = g.input(integers(-1, 1, 13, 2, 2).astype(np.float32), ["n", 2, "m"])
    for axis in {}, {"axis": 0}, {"axis": -1}:
        g.Unique(x, results=4, sorted=order, **axis)
    g.Unique(g.input(integers(-20, 20, 101), ["k"]), results=4, sorted=order)
    g.Unique(g.input(np.int8([]), ["none"]), results=4, sorted=order)
    compare(g, flags)


def test_unique_takes_all_nans_for_one():
    g = Graph()
    g.Unique(g.input(np.float32([np.nan, 1, np.nan, -0.0, 0, np.inf])), results=4)
    compare(g, OPEN, onnx_reference)


@in_open_mode_first
def test_shapes_from_inputs(flags):
    g = Graph()
    x = g.input(floats(2, 3, 4), ["n", 3, 4])
    g.Reshape(x, sizes(g, 0, -1, 2))
    g.Reshape(x, g.Concat([-1], sizes(g, 3), axis=0))
    g.Reshape(g.input(floats(0, 3)), sizes(g, 3, 0), allowzero=1)
    g.Expand(g.input(floats(3, 1)), sizes(g, 2, 1, 5))
    g.Expand(g.input(floats(1, 2), ["one", "two"]), sizes(g, 3, 1))
    g.Tile(x, sizes(g, 2, 0, 3))
    g.ConstantOfShape(sizes(g, 2, 3))
    g.TopK(x, sizes(g, 2), results=2)
    g.Split(x, sizes(g, 1, 3), axis=2, results=2)
    g.OneHot(integers(0, 3, 5), g.input(np.array(4)), np.float32([0, 1]))
    for mode in "constant", "edge":
        g.Pad(x, sizes(g, 1, 0, -1, 0, 2, 1), mode=mode)
    for bounds in np.int32([7, -4, -3]), np.int64([3, 1, 1]), np.float32([1, 2, 0.3]):
        g.Range(*(g.input(np.array(bound)) for bound in bounds))
    compare(g, flags)


@in_open_mode_first
def test_slices_by_inputs(flags):
    g = Graph()
    x = g.input(floats(11, 5), ["n", 5])
    g.Slice(x, sizes(g, -7, 1), sizes(g, HUGE, -1))
    g.Slice(x, sizes(g, 9, 100), sizes(g, 2, -HUGE), [0, 1], sizes(g, -3, -2))
    g.Slice(x, sizes(g, 4, -9), sizes(g, 4, HUGE), [0, 1], sizes(g, 2, -1))
    g.Slice(x, sizes(g, 1), sizes(g, 10), [0], [4])
    g.Slice(x, sizes(g, 3), sizes(g, 0), sizes(g, -1), [-2])
    g.Pad(x, [2, -1], None, sizes(g, 1))
    for _ in range(6):
        x = g.Slice(x, sizes(g, 1), [HUGE], [0])
    compare(g, flags)


@in_open_mode_first
def test_resizing_by_inputs(flags):
    g = Graph()
    x = g.input(floats(1, 2, 5, 7), [1, 2, "h", "w"])
    g.Resize(x, None, g.input(np.float32([1, 1, 1.5, 0.6])), mode="linear")
    g.Resize(x, None, None, sizes(g, 1, 2, 3, 11))
    fit = {"axes": [2, 3], "keep_aspect_ratio_policy": "not_larger"}
    g.Resize(x, None, None, sizes(g, 9, 9), mode="linear", **fit)
    compare(g, flags)


@in_open_mode_first
def test_known_sizes_stay_known_beside_others(flags):
    """As PyTorch writes `x.expand(-1, length, -1)`. The first 1 must broadcast."""
    g = Graph()
    length = g.cast(g.ReduceSum(g.Abs(g.input(floats(100), ["n"]))), np.int64)
    shape = g.Concat([-1], length, [-1], axis=0)
    shape = g.Where(g.Equal(shape, -1), [1, 1, 1], shape)
    g.Add(g.Expand(g.input(floats(1, 1, 3)), shape), floats(2, 1, 3))
    compare(g, flags)


@pytest.mark.parametrize(
    ("op", "values", "phrase"),
    [
        ("Reshape", [5, -1], "cannot reshape [2, 3] to [5, -1]"),
        ("Reshape", [-1, -1], "cannot reshape"),
        ("Reshape", [-2, -3], "cannot reshape"),
        ("Expand", [4, 3], "with the size 4"),
        ("Pad", [1, 1], "'pads' must have shape [4]"),
        ("Tile", [1, -2], "is -2"),
        ("Tile", [2**39, 2**39], "elements in a tensor"),
    ],
)
def test_a_bad_shape_fails_the_call(op, values, phrase):
    g = Graph()
    g.node(op, g.input(floats(2, 3)), sizes(g, *values))
    refuse(g, OPEN, phrase)


@in_open_mode_first
def test_gradients_pass_through_masks(flags):
    g = Graph()
    a, b = floats(7, 3), floats(7, 3, seed=1)
    x, y = g.input(a, ["n", 3]), g.input(b, ["n", 3])
    rows = g.Compress(x, g.Greater(g.Gather(x, 0, axis=1), 0.0), axis=0)
    picked = g.GatherND(y, g.Transpose(g.NonZero(g.Less(y, 0.0))))
    loss = g.Add(
        g.ReduceSum(g.Mul(rows, rows), keepdims=0), g.ReduceMean(picked, keepdims=0)
    )
    flags = [*flags, "--grad", loss, "--wrt", f"{x},{y}"]
    by = run_kiln(g.model(), g.feeds, flags, [f"grad.{x}", f"grad.{y}"])
    assert_same(by[f"grad.{x}"], 2 * a * (a[:, :1] > 0))
    assert_same(by[f"grad.{y}"], np.float32((b < 0) / np.sum(b < 0)))
