"""TensorFlow's reductions, shapes, slices, indexing and matrices."""

import numpy as np
import pytest
from harness import call_kiln, floats, integers
from tf_graph import Graph, check, refuse

OPEN, INTERPRET = ["--keep-dims"], ["--interpret"]
A = floats(3, 4, 5)


def start():
    g = Graph()
    return g, g.input(A, [None, 4, None])


def strided(g, key):
    """The operands and masks with which TensorFlow spells `x[key]`."""
    lists = [], [], []
    masks = dict.fromkeys(["begin", "end", "ellipsis", "new_axis", "shrink_axis"], 0)
    for i, part in enumerate(key):
        bounds = [0, 0, 1]
        if isinstance(part, slice):
            bounds = [part.start or 0, part.stop or 0, part.step or 1]
            masks["begin"] |= (part.start is None) << i
            masks["end"] |= (part.stop is None) << i
        elif part is None or part is ...:
            masks["new_axis" if part is None else "ellipsis"] |= 1 << i
        else:
            bounds[0] = part
            masks["shrink_axis"] |= 1 << i
        for values, bound in zip(lists, bounds, strict=True):
            values.append(bound)
    operands = [g.Pack(*values) for values in lists]
    return operands, {f"{name}_mask": mask for name, mask in masks.items()}


def index(g, x, *key):
    operands, masks = strided(g, key)
    return g.StridedSlice(x, *operands, **masks)


def test_strided_slices_and_their_inverses():
    g, x = start()
    i, expected = g.input(-2), {}
    s = np.s_
    for key, same in [
        (s[1, None, ..., ::-2], None),
        (s[-9::-1, 1:9], None),
        (s[..., 3:0:-2, -1], None),
        (s[i, :i], s[-2, :-2]),
    ]:
        (operands, masks), key = strided(g, key), same or key
        y = g.StridedSlice(x, *operands, **masks)
        spread, updated = np.zeros_like(A), A.copy()
        spread[key], updated[key] = A[key], 7
        expected[y] = A[key]
        expected[g.StridedSliceGrad(g.Shape(x), *operands, y, **masks)] = spread
        expected[g.TensorStridedSliceUpdate(x, *operands, 7.0, **masks)] = updated
    expected[g.Slice(x, g.Pack(1, g.Neg(i), 0), [-1, 2, 3])] = A[1:, 2:, :3]
    check(g, OPEN, expected)


def test_shape_arithmetic_folds(tmp_path):
    g, x = start()
    shape = g.Shape(x)
    # A dense layer's reshape, and the gradient of a mean over the middle axis.
    rows = g.Prod(g.GatherV2(shape, [0, 1], 0), 0)
    flat = g.Reshape(x, g.Pack(rows, index(g, shape, -1)))
    axes = g.FloorMod(g.AddV2([-2], g.Size(shape)), g.Size(shape))
    kept = g.DynamicStitch(g.Range(0, g.Size(shape), 1), axes, shape, g.Fill([1], 1))
    counts = g.FloorDiv(shape, g.Maximum(kept, 1))
    spread = g.Tile(g.Reshape(g.Sum(x, 1), kept), counts)
    others = g.ListDiff(g.Range(0, 3, 1), [1])
    ends = g.Fill(g.Cumsum(g.GatherV2(shape, others, 0), 0), 1.0)
    expected = {
        flat: A.reshape(12, 5),
        spread: A.sum(1, keepdims=True).repeat(4, 1),
        ends: np.ones((3, 8), np.float32),
    }
    check(g, OPEN, expected)
    fetches = [word for name in expected for word in ("--output", name)]
    text = call_kiln(
        "compile", g.save(tmp_path / "g.pbtxt"), *fetches, "--emit", "graph"
    )
    assert "kiln.bind" not in text
    assert "floordiv" not in text


@pytest.mark.parametrize("batch", [1, 3])
def test_the_gradient_of_a_broadcast(batch):
    g = Graph()
    seed = floats(batch, 4)
    shapes = g.Shape(g.input(floats(batch, 1), [None, 1])), g.Shape(g.input(floats(4)))
    dy = g.input(seed, [None, 4])
    stored = g.input(np.int32([batch, 1])), g.input(np.int32([4]))
    expected = {}
    for pair in shapes, stored:
        axes = g.BroadcastGradientArgs(*pair, results=2)
        sums = [g.Sum(dy, over, keep_dims=True) for over in axes]
        expected[g.Reshape(sums[0], pair[0])] = seed.sum(1, keepdims=True)
        expected[g.Reshape(sums[1], pair[1])] = seed.sum(0)
    check(g, OPEN, expected)


def test_rearranging():
    g, x = start()
    pads = [[1, 0], [0, 0], [2, 1]]
    lengths = [3, 0, 2, 1, 3]
    mirrored = A.copy()
    for i, n in enumerate(lengths):
        mirrored[:n, :, i] = A[:n, :, i][::-1]
    expected = {
        g.PadV2(x, pads, 2.0): np.pad(A, pads, constant_values=2),
        g.MirrorPad(x, pads, mode="REFLECT"): np.pad(A, pads, "reflect"),
        g.MirrorPad(x, pads, mode="SYMMETRIC"): np.pad(A, pads, "symmetric"),
        g.Roll(x, [1, -6], [0, 1]): np.roll(A, [1, -6], [0, 1]),
        g.ReverseSequence(x, lengths, seq_dim=0, batch_dim=2): mirrored,
        g.SplitV(x, [1, -1], -1, num_split=2, results=2)[1]: A[..., 1:],
        g.Unpack(x, num=4, axis=1, results=4)[2]: A[:, 2],
        g.OneHot([2, -1], 3, 5, 0, axis=0): [[0, 0], [0, 0], [5, 0]],
        g.Range(g.Size(x), 50, -4): [60, 56, 52],
        g.LinSpace(1.0, 2.0, 3): [1, 1.5, 2],
    }
    check(g, OPEN, expected)


def test_reductions_and_searches():
    g, x = start()
    table, keys = np.sort(floats(1, 70)), floats(1, 9, seed=1)
    expected = {
        g.Mean(x, [0, -1], keep_dims=True): A.mean((0, 2), keepdims=True),
        g.Sum(x, np.int32([])): A,
        g.EuclideanNorm(x, 1): np.linalg.norm(A, axis=1),
        g.ArgMax(g.input([np.nan, 1, 3, 3]), 0): np.int64(2),
        g.Cumsum(x, 1, exclusive=True): np.cumsum(A, 1) - A,
        g.CumulativeLogsumexp(x, 2): np.logaddexp.accumulate(A, 2),
        g.TopKV2(x, 2, results=2)[1]: np.int32(np.argsort(-A)[..., :2]),
        g.NthElement(x, 1): np.sort(A)[..., 1],
        g.UpperBound(g.input(table), keys): np.int32(np.searchsorted(table[0], keys)),
        g.Bucketize(x, boundaries=[-1.0, 0.5]): np.int32(np.digitize(A, [-1, 0.5])),
    }
    check(g, OPEN, expected)


@pytest.mark.parametrize("flags", [OPEN, INTERPRET])
def test_sizes_that_depend_on_data(flags):
    g, x = start()
    numbers = np.int32([4, 1, 4, 0, 1, 4])
    ids, sorted_ids = g.input(numbers, [None]), g.input([0, 0, 2])
    values, places, counts = g.UniqueWithCounts(ids, results=3)
    count = g.Max(ids, 0)
    expected = {
        g.Where(g.Greater(x, 1.0)): np.argwhere(A > 1),
        values: [4, 1, 0],
        places: [0, 1, 0, 2, 1, 0],
        counts: [3, 2, 1],
        g.DynamicPartition(x, sorted_ids, num_partitions=3, results=3)[0]: A[:2],
        g.SegmentMax(x, sorted_ids): np.stack([A[:2].max(0), A[0] * 0, A[2]]),
        g.SparseSegmentMean(x, [2, 0, 1], [0, 1, 1]): np.stack([A[2], A[:2].mean(0)]),
        g.UnsortedSegmentSum(x, [1, -1, 1], 2): np.stack([A[0] * 0, A[0] + A[2]]),
        g.Bincount(ids, count, np.int32([])): [1, 2, 0, 0],
        g.Reshape(g.Range(0, count, 1), g.Pack(g.Sub(count, 5), 2)): [[0, 1], [2, 3]],
    }
    check(g, flags, expected)


def test_indexing_and_matrices():
    g, x = start()
    at, pairs = integers(0, 5, 3, 2), np.int32([[0, 1], [2, 3], [0, 1]])
    added = A.copy()
    np.add.at(added, tuple(pairs.T), A[0, :3])
    square = A[:, :, :4]
    m = g.input(square, [None, 4, 4])
    gram = square @ square.mT + np.eye(4, dtype=np.float32)
    band = g.MatrixDiagPartV3(x, [-1, 2], 0.0)
    expected = {
        g.GatherV2(x, at, 2, batch_dims=1): np.take_along_axis(A, at[:, None], 2),
        g.GatherNd(x, g.input(pairs)): A[tuple(pairs.T)],
        g.TensorScatterAdd(x, pairs, A[0, :3]): added,
        g.BatchMatMulV2(x, x, adj_x=True): A.mT @ A,
        g.Einsum(m, equation="bii->b"): np.einsum("bii->b", square),
        g.Einsum([1, 2], equation="i->ii"): [[1, 0], [0, 2]],
        g.MatrixBandPart(x, -1, 1): np.tril(A, 1),
        g.MatrixDiagV3(band, [-1, 2], 4, 5, 0.0): np.triu(np.tril(A, 2), -1),
        g.MatrixSolve(m, g.BatchMatMulV2(m, x)): A,
        g.MatrixDeterminant(m): np.linalg.det(square),
        g.Cholesky(g.input(gram)): np.linalg.cholesky(gram),
    }
    check(g, OPEN, expected, atol=1e-4)


def test_faults_name_their_cause():
    g, x = start()
    bad, three = g.input([0, -1]), g.input(3)
    for fetch, phrase in [
        (g.GatherV2(x, bad, 0), "index -1 is out of range [0, 2]"),
        (index(g, x, three), "index 3 is out of range"),
        (index(g, x, 0, 0, 0, 0), "cannot have 4 indices"),
        (g.Slice(x, g.Pack(0, three, 0), [1, 2, 1]), "cannot take 2 elements from 3"),
        (g.Fill(bad, 1.0), "must not be negative"),
        (g.Range(three, 0, 1), "must lead from its start to its limit"),
        (g.SegmentSum(x, g.input([1, 0, 1])), "must be sorted"),
        (g.UnsortedSegmentSum(x, [0, 1, 2], 2), "segment id 2"),
        (g.MatrixInverse(g.input([[1.0, 2], [2, 4]])), "not invertible"),
    ]:
        refuse(g, [*OPEN, *INTERPRET], fetch, phrase)
