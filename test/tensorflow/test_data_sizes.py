"""Detection, sparse and ragged ops, whose results' sizes depend on data."""

from functools import partial

import numpy as np
from tf_support import Case, compare, floats, opened, tf, uniform

raw = tf.raw_ops
# TensorFlow refuses to differentiate these.
Selection = partial(Case, gradients=False)


def make_boxes(*shape):
    """Boxes that often overlap, some with their corners the other way round."""
    corners = uniform(-0.1, 0.7, *shape, 2)
    sides = uniform(0.2, 0.6, *shape, 2, seed=1)
    boxes = np.concatenate([corners, corners + sides], axis=-1)
    boxes[..., ::7, :] = boxes[..., ::7, [2, 3, 0, 1]]
    return boxes


def test_non_max_suppression():
    boxes = opened(make_boxes(60), 0)
    scores = opened(uniform(0, 1, 60, seed=2))
    tied = opened(np.round(scores.value * 4) / np.float32(4))

    def suppress(function, given=scores, **options):
        return Selection(partial(function, max_output_size=25, **options), boxes, given)

    image = tf.image
    compare(
        {
            "plain": suppress(image.non_max_suppression, iou_threshold=0.4),
            "tied": suppress(image.non_max_suppression, tied, score_threshold=0.25),
            "none": suppress(image.non_max_suppression, score_threshold=2.0),
            "soft": suppress(
                image.non_max_suppression_with_scores,
                soft_nms_sigma=0.3,
                score_threshold=0.1,
            ),
            "padded": Selection(
                lambda b, s: tuple(
                    raw.NonMaxSuppressionV4(
                        boxes=b,
                        scores=s,
                        max_output_size=50,
                        iou_threshold=0.2,
                        score_threshold=0.1,
                        pad_to_max_output_size=True,
                    )
                ),
                boxes,
                scores,
            ),
            "overlaps": Selection(
                lambda o, s: image.non_max_suppression_overlaps(o, s, 20, 0.8),
                uniform(0, 1, 60, 60),
                scores.value,
            ),
        }
    )


def test_combined_non_max_suppression():
    def combine(boxes, scores, **options):
        found = tf.image.combined_non_max_suppression(boxes, scores, 4, 20, **options)
        return tuple(found)

    scores = opened(uniform(0, 1, 2, 30, 3, seed=2), 0, 1)
    shared, own = (opened(make_boxes(2, 30, q), 0, 1) for q in (1, 3))
    compare(
        {
            "shared": Selection(partial(combine, score_threshold=0.8), shared, scores),
            "own": Selection(
                partial(combine, pad_per_class=True, clip_boxes=False), own, scores
            ),
        }
    )


def test_sparse_and_ragged():
    matrix = floats(6, 4)
    matrix[(matrix < 0.2) | np.isin(np.arange(6), [0, 3, 5])[:, None]] = 0

    def parts(sparse):
        return sparse.indices, sparse.values, sparse.dense_shape

    def fill(x):
        filled, is_empty = tf.sparse.fill_empty_rows(tf.sparse.from_dense(x), 9.0)
        return *parts(filled), is_empty

    def count(starts, limits, deltas):
        ragged = tf.ragged.range(starts, limits, deltas)
        return ragged.row_splits, ragged.flat_values

    def decode(logits, lengths, **options):
        (path,), score = tf.nn.ctc_greedy_decoder(logits, lengths, **options)
        return *parts(path), score

    ranges = np.array([[0, 5, 8, 3], [3, 5, 1, 0], [1, 1, -3, 2]], np.int32)
    speech = floats(12, 3, 3), np.array([12, 0, 7], np.int32)
    compare(
        {
            "fill": Case(fill, opened(matrix)),
            "reshape": Case(
                lambda x: parts(tf.sparse.reshape(tf.sparse.from_dense(x), [2, -1, 3])),
                matrix,
            ),
            "range": Case(count, *ranges),
            "float_range": Case(count, *(ranges.astype(np.float32) * np.float32(0.75))),
            "decode": Case(decode, *speech),
            "repeats": Case(
                partial(decode, merge_repeated=False, blank_index=0), *speech
            ),
        }
    )
