"""Ops that move elements, and shape arithmetic on open sizes."""

import numpy as np
import pytest
from harness import (
    Graph,
    compare,
    floats,
    in_every_mode,
    integers,
    onnx_reference,
    refuse,
    run_kiln,
)
from onnx import numpy_helper

END = np.iinfo(np.int64).max


@in_every_mode
def test_rearranging(flags):
    g = Graph()
    x = g.input(floats(2, 8, 4, 6), ["n", 8, "h", "w"])
    g.Reshape(x, [0, -1, 2])
    g.Flatten(x, axis=-1)
    g.Flatten(x, axis=0)
    g.Transpose(x)
    g.Squeeze(g.Unsqueeze(x, [-1, 1]), [1])
    g.Tile(x, [2, 1, 1, 3])
    g.Expand(g.ReduceSum(x, [1]), [3, 1, 2, 1, 1])
    g.Concat(x, g.Neg(x), axis=-2)
    g.Split(x, axis=1, num_outputs=3, results=3)
    g.Split(x, axis=3, num_outputs=2, results=2)
    g.DepthToSpace(x, blocksize=2)
    g.DepthToSpace(x, blocksize=2, mode="CRD")
    g.SpaceToDepth(x, blocksize=2)
    g.CenterCropPad(x, [7, 3], axes=[2, 3])
    g.Size(x)
    g.Shape(x, start=1, end=-1)
    compare(g, flags)


@pytest.mark.parametrize("size", [0, 1, 4, 9])
@in_every_mode
def test_slices(flags, size):
    g = Graph()
    x = g.input(floats(size, 2), ["n", 2])
    for start, end, step in [
        (1, END, 1),
        (-3, END, 2),
        (2, -2, 1),
        (-END, 5, 3),
        (5, 2, 1),
        (-1, -END, -1),
        (END, 1, -2),
        (2, END, -1),
        (3, -9, -1),
    ]:
        g.Slice(x, [start], [end], [0], [step])
    n = g.size(x, 0)
    table = g.weight(floats(6))
    g.Slice(table, g.Neg(n), [END])
    g.Slice(table, g.Sub(n, [3]), g.Mul(n, [2]))
    compare(g, flags)


@in_every_mode
def test_padding(flags):
    g = Graph()
    x = g.input(floats(4, 5), ["n", "m"])
    for mode in ("constant", "edge", "reflect", "wrap"):
        g.Pad(x, [3, 0, 1, 2], mode=mode)
    g.Pad(x, [-1, 2, 1, -3], 7.0)
    g.Pad(x, [-5, 0, 2, 0], 7.0)
    g.Pad(x, [-1, 2], None, [-1], mode="edge")
    to_multiple = g.Mod(g.Neg(g.Shape(x)), [3])
    g.Pad(x, g.Concat([0, 0], to_multiple, axis=0))
    compare(g, flags)


@in_every_mode
def test_gathers(flags):
    g = Graph()
    x = g.input(floats(3, 4, 5), ["n", "m", 5])
    g.Gather(x, g.input(integers(-4, 4, 2, 3, dtype=np.int32)), axis=1)
    g.Gather(x, -1, axis=1)
    g.Gather(x, [[0, -3], [2, 1]])
    g.GatherElements(x, g.input(integers(-4, 4, 2, 6, 5)), axis=1)
    g.GatherND(x, g.input(integers(-3, 3, 6, 2)))
    g.GatherND(x, g.input(integers(-4, 4, 3, 2, 1), ["n", 2, 1]), batch_dims=1)
    g.OneHot(g.input(integers(-7, 7, 2, 3)), 5, [2.0, 3.0], axis=1)
    g.Trilu(x, g.input(np.array(1)), upper=0)
    g.Trilu(x)
    g.EyeLike(g.ReduceSum(x, [0], keepdims=0), k=-1)
    g.ReverseSequence(x, g.input(np.int64([3, 1, 2, 3]), ["m"]))
    compare(g, flags)


@in_every_mode
def test_scatters(flags):
    g = Graph(24)
    x = g.input(floats(3, 4, 5), ["n", "m", 5])
    for reduction in ("add", "mul", "max", "min"):
        indices = g.input(integers(-4, 4, 3, 6, 5), ["n", 6, 5])
        g.ScatterElements(x, indices, floats(3, 6, 5), axis=1, reduction=reduction)
    g.ScatterElements(x, [[[0, -1], [-1, 1]]], floats(1, 2, 2), axis=1)
    g.ScatterND(x, g.input(np.int64([[2, -1], [0, 1]])), floats(2, 5))
    g.ScatterND(x, [[1], [1]], floats(2, 4, 5), reduction="add")
    starts = g.input(np.int64([0, 3, 2]), ["n"])
    g.TensorScatter(x, floats(3, 2, 5), starts, mode="circular")
    compare(g, flags, onnx_reference)


@in_every_mode
def test_sequences(flags):
    g = Graph()
    x = g.input(floats(7, 5), ["n", 5])
    parts = g.SplitToSequence(x, 2, axis=1)
    g.SequenceAt(parts, -1)
    g.SequenceLength(parts)
    half = g.Squeeze(g.Div(g.Add(g.size(x, 0), [1]), [2]))
    g.SequenceAt(g.SplitToSequence(x, half), 1)
    g.ConcatFromSequence(g.SequenceInsert(g.SequenceErase(parts, 0), x, 1), axis=1)
    g.ConcatFromSequence(g.SequenceConstruct(x, x), axis=-1, new_axis=1)
    compare(g, flags)


@pytest.mark.parametrize("size", [1, 10, 23])
@in_every_mode
def test_shape_arithmetic(flags, size):
    g = Graph()
    x = g.input(floats(size, 6), ["n", 6])
    n = g.size(x, 0)
    real = g.cast(n, np.float32)

    def fill(shape):
        value = numpy_helper.from_array(np.int32([3]))
        return g.ConstantOfShape(g.cast(shape, np.int64), value=value)

    fill(g.Mul(g.Ceil(g.Div(real, 7.0)), 7.0))
    fill(g.Floor(g.Mul(real, 0.7)))
    fill(g.Add(g.Div(g.Sub(n, [12]), [5]), [2]))
    fill(g.Min(g.Max(n, [4]), [20]))
    fill(g.Where(g.Greater(n, [10]), g.Mod(n, [4]), n))
    fill(g.ReduceProd(g.cast(g.Shape(x), np.int32)))
    # What PyTorch writes for x.expand(2, -1, -1).
    target = g.Concat([2], n, [-1], axis=0)
    g.Expand(x, g.Where(g.Equal(target, [-1, -1, -1]), [1, 1, 1], target))
    g.NonZero(fill(g.Shape(x)))
    g.Range(g.Squeeze(n), 2, -3)
    g.Range(0.5, g.Squeeze(real), 2.0)
    g.Div(x, g.Sqrt(real))
    compare(g, flags)


@in_every_mode
def test_an_empty_batch(flags):
    g = Graph()
    x = g.input(integers(0, 9, 0, 3, 4), ["n", 3, 4])
    rows = g.Div(g.Reshape(x, [0, -1]), g.size(x, 0))
    assert run_kiln(g.model(), g.feeds, flags)[rows].shape == (0, 12)


@in_every_mode
def test_sizes_that_must_agree(flags):
    def build(rows):
        g = Graph()
        a, b = g.input(floats(3, 2), ["n", 2]), g.input(floats(rows, 2), ["m", 2])
        g.Concat(g.Add(a, b, name="join"), a, axis=1)
        return g

    compare(build(3), flags)
    refuse(build(4), flags, "join", "[3, 2]", "[4, 2]")
    if "--keep-dims" in flags:
        refuse(build(1), flags, "join", "--dim m=1")
    else:
        compare(build(1), flags)


@in_every_mode
def test_faults_name_their_node(flags):
    def check(op, operands, phrase, **attributes):
        g = Graph()
        x = g.input(floats(3, 4), ["n", "m"])
        given = [g.input(v) if isinstance(v, np.ndarray) else v for v in operands]
        g.node(op, x, *given, name="cul{0}prit", **attributes)
        refuse(g, flags, "cul{0}prit", phrase)

    check("Gather", [np.int64([0, 3])], "index 3 is out of range [-3, 2]")
    check("Gather", [np.int64([-5, 1])], "index -5 is out of range [-4, 3]", axis=1)
    check("Gather", [7], "index 7 is out of range")
    check("GatherND", [np.int64([[0, 4]])], "index 4 is out of range")
    check("ScatterND", [np.int64([[3]]), floats(1, 4)], "index 3 is out of range")
    check("Reshape", [[5, -1]], "cannot reshape [3, 4] to [5, -1]")
    check("Squeeze", [[0]], "cannot squeeze axis 0 of [3, 4]")
    check("Pad", [[-2, 0, -2, 0]], "removes 4 elements")
    check("Pad", [[-END - 1, 0, 0, 0]], "too large")
    check("Tile", [[END, 1]], "too large")
    check("MatMul", [floats(5, 2)], "cannot multiply [3, 4] by [5, 2]")


@in_every_mode
def test_integer_division_by_zero(flags):
    g = Graph()
    g.Div(g.input(np.int32([4, 6])), g.input(np.int32([2, 0])), name="ratio")
    refuse(g, flags, "ratio", "division by zero")


@in_every_mode
def test_a_slice_whose_end_is_chosen_by_a_size(flags):
    for length in (6, 7):
        g = Graph()
        x = g.input(floats(length), ["n"])
        rest = g.Mod(g.Shape(x), [3])
        g.Slice(x, [0], g.Where(g.Equal(rest, [0]), [END], g.Neg(rest)))
        compare(g, flags)
