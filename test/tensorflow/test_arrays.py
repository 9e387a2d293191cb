"""Shapes, slices, indexing, matrices and random numbers against TensorFlow."""

import numpy as np
from tf_arrays import compare_both_ways, values
from tf_support import Case, compare, floats, integers, opened, tf

raw, linalg = tf.raw_ops, tf.linalg
X = opened(floats(3, 4, 5), 0, 2)


def test_shapes():
    def measure(x):
        shape = tf.shape(x)
        return [
            *tf.shape_n([x, x[0]], tf.int64),
            tf.size(x),
            raw.Rank(input=x),
            tf.broadcast_dynamic_shape(shape, [4, 1]),
            shape // -2,
            (shape - 7) % 3,
            tf.math.cumprod(shape, reverse=True),
        ]

    def make(x):
        rows, columns = tf.shape(x)[0], tf.shape(x)[2]
        return [
            tf.fill([rows, 2], x[0, 0, 0]),
            tf.zeros_like(x),
            tf.ones([(columns + 1) // 2, rows]),
            tf.range(columns, -2, -2),
            tf.range(0.5, tf.cast(rows, tf.float32), 0.25),
            tf.linspace(x[0, 0, 0], 2.0, columns),
            raw.LinSpace(start=1.0, stop=2.0, num=rows),
            tf.one_hot([0, 2, -1, 9], columns, 2.0, -1.0, axis=0),
            tf.eye(rows, columns),
        ]

    compare_both_ways(
        {
            "measure": values(measure, X),
            "make": Case(make, X),
            "reshape": Case(lambda x: tf.reshape(x, [tf.shape(x)[0], -1, 2]), X),
            "axes": Case(lambda x: tf.squeeze(x[:, None, ..., None], [1, -1]), X),
            "squeeze": Case(lambda x: tf.squeeze(tf.expand_dims(x, -2)), X),
            "transpose": Case(
                lambda x: [tf.transpose(x), tf.transpose(x, [1, 2, 0])], X
            ),
            "broadcast": Case(lambda x: tf.broadcast_to(x[:, :1], tf.shape(x)), X),
            "tile": Case(lambda x: tf.tile(x, [2, tf.shape(x)[0], 1]), X),
            "repeat": Case(
                lambda x: [tf.repeat(x, 2, 0), tf.repeat(x, [1, 0, 2, 3], 1)], X
            ),
            "stack": Case(lambda x: tf.stack(tf.unstack(x, axis=1)[::-1], -1), X),
            "concat": Case(lambda x: tf.concat([x, x[..., 1:] * 2, x], -1), X),
            "split": Case(lambda x: tf.split(x, 2, 1) + tf.split(x, [1, -1, 2], 2), X),
            "reverse": Case(lambda x: tf.reverse(x, [0, -1]), X),
            "sequences": Case(
                lambda x, n: tf.reverse_sequence(x, n, 0, 2),
                X,
                np.int32([3, 0, 2, 1, 3]),
            ),
            "roll": Case(lambda x: tf.roll(x, [1, -6, 2], [0, 1, 2]), X),
            "meshgrid": Case(tf.meshgrid, opened(floats(3)), opened(floats(2))),
            "tensordot": Case(
                lambda x, w: tf.tensordot(x, w, [[1], [0]]), X, floats(4, 2)
            ),
        }
    )


def test_slices():
    s = np.s_
    keys = [1, -1, s[1:], s[:-1], s[::-1], s[::2], s[4:0:-2], s[-9::-1], s[9:]]
    keys += [s[-9:9], s[2:1], s[..., 0], s[None, 1, ...], s[:, None, -2, 1::3]]
    keys += [s[..., None, :-3:-1]]
    cases = {
        f"key{i}": Case(lambda x, key=key: x[key], X) for i, key in enumerate(keys)
    }
    pads = [[1, 2], [0, 0], [2, 1]]
    cases |= {
        "index": Case(lambda x, i: [x[i], x[:, i + 1, ::2]], X, np.int32(-2)),
        "ends": Case(
            lambda x, i: [x[i:], x[:, : i + 1], x[..., i::-1]], X, np.int32(-2)
        ),
        "slice": Case(lambda x: tf.slice(x, [1, 0, 2], [-1, 2, 2]), X),
        "window": Case(lambda x, i: tf.slice(x, [0, i, i], [2, 2, -1]), X, np.int32(1)),
        "pad": Case(lambda x: [tf.pad(x, pads), tf.pad(x, pads, constant_values=2)], X),
        "mirror": Case(
            lambda x: [tf.pad(x, pads, m) for m in ("REFLECT", "SYMMETRIC")], X
        ),
    }
    cases["update"] = Case(
        lambda x, y: raw.TensorStridedSliceUpdate(
            input=x,
            begin=[0, 1, -1],
            end=[0, 4, 0],
            strides=[1, 2, 1],
            value=y,
            begin_mask=1,
            end_mask=1,
            shrink_axis_mask=4,
        ),
        X,
        floats(3, 2),
    )
    compare_both_ways(cases)


def test_indexing():
    pairs, updates = opened(np.int32([[0, 1], [2, 3], [1, 0]]), 0), floats(3, 5)
    bad = np.int32([[0, 1], [3, 0], [-1, 2]])
    cases = {
        f"scatter_{name}": Case(
            getattr(tf, f"tensor_scatter_nd_{name}"), X, pairs, updates
        )
        for name in ["update", "add", "sub", "max", "min"]
    }
    cases |= {
        "gather": Case(
            lambda x, i: [
                tf.gather(x, i),
                tf.gather(x, i, axis=-1),
                tf.gather(x, 1, axis=1),
            ],
            X,
            opened(integers(0, 3, 2, 4)),
        ),
        "batched": Case(
            lambda x, i: [tf.gather(x, i, axis=a, batch_dims=1) for a in (1, 2)],
            X,
            opened(integers(0, 4, 3, 2)),
        ),
        "nd": Case(lambda x, i: [tf.gather_nd(x, i), tf.gather_nd(x, i, 1)], X, pairs),
        "ignore": values(
            lambda x, i: [
                raw.GatherNd(params=x, indices=i, bad_indices_policy="IGNORE"),
                tf.scatter_nd(i, x[:, 0, 0], [3, 4], bad_indices_policy="IGNORE"),
            ],
            X,
            bad,
        ),
        "scatter": Case(
            lambda i, y: tf.scatter_nd(i // 2, y, [2, 3, 5]), pairs, updates
        ),
        "dense": values(
            lambda y: tf.sparse.to_dense(
                tf.SparseTensor([[0, 1], [2, 0]], y, [3, 2]), 7
            ),
            floats(2),
        ),
        "invert": values(tf.math.invert_permutation, opened(np.int32([2, 0, 3, 1]))),
        "unravel": values(lambda i: tf.unravel_index(i, [3, 4]), integers(0, 12, 5)),
    }
    compare_both_ways(cases)


def test_sizes_from_data():
    ids = opened(integers(0, 4, 70))

    def stitch(x, parts):
        places = tf.dynamic_partition(tf.range(tf.size(parts)), parts, 4)
        pieces = tf.dynamic_partition(x, parts, 4)
        return [
            *pieces,
            tf.dynamic_stitch(places, [y * i for i, y in enumerate(pieces)]),
        ]

    def use(ids):
        n = tf.reduce_max(ids)
        return [
            tf.sequence_mask(ids),
            tf.one_hot(ids, n + 1),
            tf.reshape(tf.range(2 * n), [n, 2]),
            tf.reshape(ids, [n - 4, 7]),
            tf.pad(ids, [[n, 1]])[n - 1 : -n],
        ]

    compare_both_ways(
        {
            "where": values(lambda x: [tf.where(x > 0), tf.where(x[0, 0] > 9)], X),
            "mask": Case(
                lambda x: [x[x > 0], tf.boolean_mask(x, x[0, :, 0] > 0, 1)], X
            ),
            "unique": values(lambda x: [tf.unique(x), tf.unique_with_counts(x)], ids),
            "unique_floats": values(tf.unique, np.float32([2, -0.0, 1, 0, 2, np.inf])),
            "unique_rows": values(
                lambda x: raw.UniqueWithCountsV2(x=x, axis=[1]), integers(0, 2, 2, 9)
            ),
            "difference": values(lambda x: raw.ListDiff(x=x, y=[1, 3]), ids),
            "stitch": Case(stitch, opened(floats(70, 2), 0), ids),
            "use": values(use, ids),
        }
    )


def test_shapes_that_loops_store():
    """The gradient of a loop reads its operands' shapes back from lists."""

    def loop(x, w, b):
        def body(i, h):
            h = tf.tanh(h * w + b + x[:, i])
            return i + 1, h - tf.reduce_mean(h, 1, keepdims=True) * 0.5

        return tf.while_loop(lambda i, h: i < tf.shape(x)[1], body, [0, x[:, 0]])[1]

    compare_both_ways(
        {
            f"batch{n}": Case(
                loop, opened(floats(n, 3, 4), 0, 1), floats(4), floats(1, 4)
            )
            for n in (1, 2)
        }
    )


def test_matrices():
    a, b = opened(floats(2, 3, 4), 0), floats(4, 5)

    def bands(x):
        results = []
        for k in [0, 2, -1, (-1, 2), (1, 2), (-2, -1)]:
            for align in ["RIGHT_LEFT", "LEFT_RIGHT"]:
                part = linalg.diag_part(x, k=k, padding_value=9, align=align)
                results += [
                    part,
                    linalg.diag(part, k=k, padding_value=7, align=align),
                    linalg.set_diag(x, part * 2, k=k, align=align),
                ]
        return results

    equations = ["bij,jk->bik", "...ij,jk->...ki", "bij,jk->", "bij,kl->bil"]
    compare_both_ways(
        {
            "matmul": Case(
                lambda a, b: [a @ b, a[0] @ b, linalg.matvec(a, b[:, 0])], a, b
            ),
            "flags": Case(
                lambda a, b: [
                    tf.matmul(b, a[0], transpose_a=True, transpose_b=True),
                    tf.matmul(a, a, adjoint_a=True),
                    tf.matmul(a[:, None], a, transpose_b=True),
                ],
                a,
                b,
            ),
            "bytes": values(
                lambda x: tf.matmul(x, x, output_type=tf.int32),
                integers(-99, 99, 2, 3, 3, dtype=np.int8),
            ),
            "einsum": Case(lambda a, b: [tf.einsum(e, a, b) for e in equations], a, b),
            "trace": Case(
                lambda x: [tf.einsum("bii->b", x), linalg.trace(x)], floats(2, 3, 3)
            ),
            "band": Case(
                lambda x: [linalg.band_part(x, -1, 0), linalg.band_part(x, 1, 2)], X
            ),
            "bands": values(bands, floats(2, 3, 4)),
            "diag": Case(
                lambda x: linalg.set_diag(x, linalg.diag_part(linalg.diag(x[..., 0]))),
                a,
            ),
            "wide": values(
                lambda x: linalg.diag(x, k=1, num_rows=3, num_cols=6), floats(3)
            ),
            "tensor": Case(lambda x: linalg.tensor_diag_part(linalg.tensor_diag(x)), b),
            "cross": Case(linalg.cross, opened(floats(2, 3), 0), floats(2, 3, seed=1)),
            "norm": Case(
                lambda x: [tf.norm(x), tf.norm(x, 1, -1), linalg.normalize(x)], a
            ),
        }
    )


def test_solvers():
    a, b = opened(floats(2, 4, 4, dtype=np.float64)), floats(2, 4, 3, dtype=np.float64)

    def triangular(a, b):
        return [
            linalg.triangular_solve(a, b[0], lower, adjoint)
            for lower in (True, False)
            for adjoint in (True, False)
        ]

    def definite(a, b):
        x = tf.matmul(a, a, transpose_b=True)
        return [linalg.cholesky_solve(linalg.cholesky(x), b), linalg.logdet(x)]

    compare_both_ways(
        {
            "solve": Case(lambda a, b: linalg.solve(a, b, adjoint=True), a, b),
            "inverse": Case(linalg.inv, a),
            "singular": values(linalg.det, np.float32([[1, 2], [2, 4]])),
            "triangular": Case(triangular, a, b),
            "cholesky": Case(linalg.cholesky, np.float32([[4, 9], [1, 3]])),
            "indefinite": values(linalg.cholesky, np.float32([[1, 2], [2, 1]])),
        }
    )
    # TensorFlow's own gradient of a determinant takes an SVD, which kiln lacks.
    compare(
        {
            "determinant": Case(lambda a: [linalg.det(a), *linalg.slogdet(a)], a),
            "definite": Case(definite, a, b),
        }
    )


def test_stateless_random():
    r, seed = tf.random, np.int32([7, -3])

    def draw(dtype):
        return lambda x, seed: [
            f(tf.shape(x), seed, dtype=dtype)
            for f in (
                r.stateless_uniform,
                r.stateless_normal,
                r.stateless_truncated_normal,
            )
        ]

    def whole(seed):
        return [
            r.stateless_uniform([7], seed, -5, 100, tf.int32),
            r.stateless_uniform([7], seed, -5, 2**40, tf.int64),
            r.stateless_uniform([7], seed, None, None, tf.uint32, alg="philox"),
            r.stateless_uniform([7], seed, None, None, tf.int64),
            r.split(seed, 3),
            r.fold_in(seed, 5),
            raw.StatelessRandomUniform(shape=[5], seed=seed),
            raw.StatelessRandomNormal(shape=[5], seed=seed),
        ]

    cases = {t.name: values(draw(t), X, seed) for t in (tf.float32, tf.float64)}
    cases |= {
        "half": values(draw(tf.float16), X, seed, rtol=2e-3),
        "whole": values(whole, np.int64([2**40, -1])),
        "dropout": Case(
            lambda x, s: tf.nn.experimental.stateless_dropout(x, 0.3, s), X, seed
        ),
        "classes": values(
            lambda x, s: r.stateless_categorical(x, 9, s), opened(floats(2, 5)), seed
        ),
        "shuffle": values(r.experimental.stateless_shuffle, opened(floats(9, 2)), seed),
    }
    compare(cases)


def test_seeded_random():
    """The first call of an op with a seed, and a generator's draws."""
    generator = tf.random.Generator.from_seed(5, alg="philox")

    def seeded(x):
        seeds = {"seed": 3, "seed2": -4}
        return [
            raw.RandomUniform(shape=tf.shape(x), dtype=tf.float32, **seeds),
            raw.RandomStandardNormal(shape=[5], dtype=tf.float32, **seeds),
            raw.TruncatedNormal(shape=[5], dtype=tf.float32, **seeds),
            raw.RandomUniformInt(shape=[5], minval=2, maxval=9, **seeds),
            raw.Multinomial(logits=x[0], num_samples=3, **seeds),
            raw.RandomShuffle(value=x, **seeds),
        ]

    def generate(x):
        return [
            generator.normal(tf.shape(x)),
            generator.uniform([3]),
            generator.make_seeds(),
        ]

    compare(
        {
            "seeded": values(seeded, X),
            "generator": values(generate, X, variables=[generator.state]),
        }
    )
