"""TensorFlow's ops whose results have sizes that depend on data."""

import numpy as np
import pytest
from harness import also_on_the_emulator, floats, in_open_mode_first, integers
from tf_graph import Graph, check, refuse

pytestmark = also_on_the_emulator(every=20)

COUNT = 41
BOXES = integers(0, 8, COUNT, 4).astype(np.float32)
TIES = integers(-3, 4, COUNT).astype(np.float32)


def intersections_over_unions(boxes):
    low = np.minimum(boxes[:, :2], boxes[:, 2:])
    high = np.maximum(boxes[:, :2], boxes[:, 2:])
    sides = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    shared, areas = np.maximum(sides, 0).prod(2), (high - low).prod(1)
    return shared / np.maximum(areas[:, None] + areas - shared, 1e-30)


def suppress(overlaps, scores, limit, most, threshold=-np.inf, sigma=0):
    """As in TensorFlow, a score is lowered only when it is the best that waits."""
    waiting = {i: (score, 0) for i, score in enumerate(scores) if score > threshold}
    kept = {}
    while waiting and len(kept) < limit:
        best = max(waiting, key=lambda i: (waiting[i][0], -i))
        score, seen = waiting.pop(best)
        shares = overlaps[best, list(kept)[seen:]]
        lowered = score * np.exp(-0.5 / sigma * shares**2).prod() if sigma else score
        if lowered == score and (sigma or not any(shares > most)):
            kept[best] = score
        elif sigma and lowered > threshold:
            waiting[best] = lowered, len(kept)
    return np.int32(list(kept)), np.float32(list(kept.values()))


@in_open_mode_first
def test_suppression(flags):
    g = Graph()
    pair = g.input(BOXES, [None, 4]), g.input(TIES, [None])
    overlaps = intersections_over_unions(BOXES)
    first, _ = suppress(overlaps, TIES, 100, 0.5)
    few, scores = suppress(overlaps, TIES, 30, 0.25, 0)
    padded = {"pad_to_max_output_size": True}
    v4 = g.NonMaxSuppressionV4(*pair, g.input(30), 0.25, 0.0, results=2, **padded)
    v5 = g.NonMaxSuppressionV5(*pair, 30, 0.25, 0.0, 0.0, results=3)
    expected = {
        g.NonMaxSuppression(*pair, 100): first,
        g.NonMaxSuppressionV2(*pair, 3, g.input(0.5)): first[:3],
        g.NonMaxSuppressionV3(*pair, 30, 0.25, 0.0): few,
        v4[0]: np.pad(few, (0, 30 - len(few))),
        v4[1]: len(few),
    }
    check(g, flags, expected | dict(zip(v5, [few, scores, len(few)], strict=True)))


@in_open_mode_first
def test_soft_suppression_and_given_overlaps(flags):
    g = Graph()
    values, matrix = floats(COUNT), floats(COUNT, COUNT)
    boxes, scores = g.input(BOXES, [None, 4]), g.input(values, [None])
    given = g.NonMaxSuppressionWithOverlaps(g.input(matrix), scores, 9, 1.0, -1.0)
    expected = {given: suppress(matrix, values, 9, 1, -1)[0]}
    for threshold, sigma in (0.1, 0.2), (-0.9, 0.5), (0.0, 0.0):
        rules = 35, 0.3, threshold
        names = g.NonMaxSuppressionV5(boxes, scores, *rules, g.input(sigma), results=2)
        kept = suppress(intersections_over_unions(BOXES), values, *rules, sigma)
        expected |= dict(zip(names, kept, strict=True))
    check(g, flags, expected)


def combine(boxes, scores, size):
    found = []
    for label, column in enumerate(scores.T):
        own = boxes[:, label % boxes.shape[1]]
        kept = suppress(intersections_over_unions(own), column, 4, 0.3, 1.3)
        found += [(*own[i], s, label) for i, s in zip(*kept, strict=True)]
    found = sorted(found, key=lambda row: -row[4])[:size]
    rows = np.float32(found + [(0,) * 6] * (size - len(found)))
    return rows[:, :4], rows[:, 4], rows[:, 5], np.int32(len(found))


@in_open_mode_first
def test_combined_suppression(flags):
    g = Graph()
    scores, expected = floats(2, COUNT, 3), {}
    fed = g.input(scores, [None, None, 3])
    for sets, total, size, clips in (1, 5, 5, True), (3, 20, 12, False):
        boxes = integers(-1, 7, 2, COUNT, sets, 4).astype(np.float32) / 4
        operands = g.input(boxes, [None, None, sets, 4]), fed, 4, total, 0.3, 1.3
        names = g.CombinedNonMaxSuppression(
            *operands, clip_boxes=clips, pad_per_class=size < total, results=4
        )
        images = [combine(*pair, size) for pair in zip(boxes, scores, strict=True)]
        results = [np.stack(parts) for parts in zip(*images, strict=True)]
        results[0] = results[0].clip(0, 1) if clips else results[0]
        expected |= dict(zip(names, results, strict=True))
    check(g, flags, expected)


def test_suppression_of_no_boxes():
    g = Graph()
    pair = g.input(BOXES[:0]), g.input(TIES[:0])
    soft = g.NonMaxSuppressionV5(*pair, 2, 0.5, 0.0, 0.5, pad_to_max_output_size=True)
    check(g, [], {g.NonMaxSuppressionV2(*pair, 2, 0.5): np.int32([]), soft: [0, 0]})


@pytest.mark.parametrize(
    ("rules", "phrase"),
    [((-1, 0.5, 0.0, 0.0), "max_output_size"), ((1, 0.5, 0.0, -1.0), "soft_nms_sigma")],
)
def test_bad_rules_are_refused(rules, phrase):
    g = Graph()
    kept = g.NonMaxSuppressionV5(g.input(BOXES), g.input(TIES), *rules)
    refuse(g, ["--interpret"], kept, phrase)


@in_open_mode_first
def test_a_boolean_mask_and_its_gradient(flags):
    g = Graph()
    values = floats(5, 3, 2)
    x, mask = g.input(values, [None, 3, 2]), values[..., 0] > 0
    places = g.Where(g.Reshape(g.input(mask, [None, 3]), [-1]))
    rows = g.GatherV2(g.Reshape(x, [-1, 2]), g.Squeeze(places, squeeze_dims=[1]), 0)
    flags = [*flags, "--grad", g.Square(rows), "--wrt", x]
    check(g, flags, {rows: values[mask], f"grad.{x}": 2 * values * mask[..., None]})


@in_open_mode_first
def test_sparse_and_ragged_parts(flags):
    g = Graph()
    indices = g.input(np.int64([[3, 1], [0, 2], [3, 0]]), [None, 2])
    shape = g.input(np.int64([5, 4]))
    names = g.SparseFillEmptyRows(indices, [1.0, 2.0, 3.0], shape, 9.0, results=4)
    results = [
        np.int64([[0, 2], [1, 0], [2, 0], [3, 1], [3, 0], [4, 0]]),
        [2.0, 9.0, 9.0, 1.0, 3.0, 9.0],
        [False, True, True, False, True],
        np.int64([3, 0, 4]),
    ]
    names += g.SparseReshape(indices, shape, np.int64([2, -1, 2]), results=2)
    results += [np.int64([[1, 1, 1], [0, 1, 0], [1, 1, 0]]), np.int64([2, 5, 2])]
    names += g.RaggedRange(g.input([2, 5, 8, 9]), 6, [3, 1, 1, -2], results=2)
    results += [np.int64([0, 2, 3, 3, 5]), [2, 5, 5, 9, 7]]
    check(g, flags, dict(zip(names, results, strict=True)))


@in_open_mode_first
def test_greedy_decoding(flags):
    g = Graph()
    best = np.array([[0, 0, 2, 0, 1], [1, 2, 2, 0, 0]])
    logits = g.input(np.eye(3, dtype=np.float32)[best.T], [None, 2, 3])
    names = g.CTCGreedyDecoder(logits, g.input([5, 3]), merge_repeated=True, results=4)
    results = [
        np.int64([[0, 0], [0, 1], [0, 2], [1, 0]]),
        np.int64([0, 0, 1, 1]),
        np.int64([2, 3]),
        [[-5.0], [-3.0]],
    ]
    check(g, flags, dict(zip(names, results, strict=True)))
