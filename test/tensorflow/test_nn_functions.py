"""The functions of tf.nn that are made of several ops."""

from functools import partial

import numpy as np
from tf_support import Case, compare, floats, integers, opened, tf, uniform

nn = tf.nn
ROWS, CHANCES = opened(floats(4, 5), 0), opened(uniform(0, 1, 4, 5), 0)
IMAGE = opened(floats(2, 6, 5, 3), 0)


def test_formulas():
    def moments(x):
        return nn.normalize_moments(*nn.sufficient_statistics(x, [0]))

    def normalize(x):
        return nn.batch_normalization(x, *nn.moments(x, [0]), 1.0, 2.0, 1e-3)

    plain = partial(Case, gradients=False)
    compare(
        {
            "crelu": Case(nn.crelu, ROWS),
            "gelu": Case(nn.gelu, ROWS),
            "silu": Case(partial(nn.silu, beta=1.5), ROWS),
            "l2": Case(partial(nn.l2_normalize, axis=1), ROWS),
            "moments": Case(moments, ROWS),
            "normalize": Case(normalize, ROWS),
            "weighted": Case(
                lambda x, w: nn.weighted_moments(x, [0], w), ROWS, CHANCES
            ),
            "sigmoid": Case(nn.sigmoid_cross_entropy_with_logits, CHANCES, ROWS),
            "biased": Case(
                partial(nn.weighted_cross_entropy_with_logits, pos_weight=3.0),
                CHANCES,
                ROWS,
            ),
            "poisson": Case(
                partial(nn.log_poisson_loss, compute_full_loss=True),
                opened(CHANCES.value * 3, 0),
                ROWS,
            ),
            "average": Case(nn.compute_average_loss, ROWS),
            "zeros": plain(lambda x: nn.zero_fraction(nn.relu(x)), ROWS),
            "top": plain(
                lambda y, x: nn.in_top_k(y, x, 2), opened(integers(0, 5, 4)), ROWS
            ),
            "dropout": Case(
                partial(nn.experimental.stateless_dropout, rate=0.4, seed=[1, 2]), ROWS
            ),
        }
    )


def test_sequences():
    def sparse_ctc(labels, logits):
        labels = tf.sparse.from_dense(labels)
        return nn.ctc_loss(labels, logits, None, [6, 5], blank_index=0)

    labels = np.int32([[1, 2, 2], [3, 1, 0]])
    compare(
        {
            "ctc": Case(sparse_ctc, labels, floats(6, 2, 4)),
            "collapse": Case(
                nn.collapse_repeated, labels, np.int32([3, 2]), gradients=False
            ),
        }
    )


def test_lookups_and_convolutions():
    def sparse_lookup(table, ids):
        sparse = tf.SparseTensor([[0, 0], [0, 1], [2, 0]], ids, [3, 2])
        return nn.embedding_lookup_sparse(table, sparse, None, combiner="mean")

    def atrous_transpose(x, w):
        return nn.atrous_conv2d_transpose(x, w, [2, 6, 5, 4], 2, "SAME")

    separable = partial(
        nn.separable_conv2d, strides=[1] * 4, padding="SAME", dilations=[2, 2]
    )
    ids = np.int32([3, 0, 3])
    compare(
        {
            "lookup": Case(
                partial(nn.embedding_lookup, max_norm=1.0), ROWS, opened(ids)
            ),
            "sparse": Case(sparse_lookup, ROWS, ids),
            "atrous": Case(
                partial(nn.atrous_conv2d, rate=2, padding="SAME"),
                IMAGE,
                floats(3, 3, 3, 2),
            ),
            "transpose": Case(atrous_transpose, IMAGE.value, floats(3, 3, 4, 3)),
            "separable": Case(separable, IMAGE, floats(3, 3, 3, 2), floats(1, 1, 6, 4)),
        }
    )
