"""Elementwise ops, special functions and reductions against TensorFlow."""

import numpy as np
import pytest
from tf_arrays import EDGES, compare_both_ways, values
from tf_support import Case, compare, floats, integers, opened, tf, uniform

m, raw = tf.math, tf.raw_ops

UNARY = [
    "abs",
    "acos",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "ceil",
    "cos",
    "cosh",
    "erf",
    "exp",
    "expm1",
    "floor",
    "log1p",
    "negative",
    "reciprocal",
    "reciprocal_no_nan",
    "rint",
    "round",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "square",
    "tan",
    "tanh",
    "angle",
    "log_sigmoid",
    "l2_normalize",
]
POSITIVE = ["acosh", "log", "rsqrt", "sqrt"]
BINARY = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "divide_no_nan",
    "multiply_no_nan",
    "floordiv",
    "floormod",
    "maximum",
    "minimum",
    "squared_difference",
    "atan2",
    "xdivy",
    "xlogy",
    "xlog1py",
    "pow",
    "nextafter",
]
COMPARISONS = ["equal", "not_equal", "greater", "greater_equal", "less", "less_equal"]


def each(names):
    return lambda *x: [getattr(m, name)(*x) for name in names]


def test_unary():
    x, positive = uniform(-0.9, 0.9, 3, 5), uniform(1.1, 4, 7)
    compare_both_ways(
        {name: Case(getattr(m, name), opened(x, 0)) for name in UNARY}
        | {name: Case(getattr(m, name), opened(positive)) for name in POSITIVE}
    )


def test_binary():
    x, y = opened(uniform(-3, 3, 4, 1, 3), 0), uniform(0.2, 3, 2, 3)
    cases = {name: Case(getattr(m, name), x, y) for name in BINARY if name != "pow"}
    # Ties and zeros, where the choice of gradient shows.
    a, b = np.float32([0, 0, 2, 2, -2, 3]), np.float32([0, 1, 0, 2, 2, -1.5])
    for name in [
        "maximum",
        "minimum",
        "divide_no_nan",
        "multiply_no_nan",
        "floormod",
        "pow",
    ]:
        divisor = np.where(b == 0, 1, b) if name in ("floormod", "pow") else b
        cases[f"{name}_ties"] = Case(getattr(m, name), opened(a), opened(divisor))
    for name in ["xdivy", "xlogy", "xlog1py"]:
        cases[f"{name}_zeros"] = Case(getattr(m, name), a, np.abs(b) + (a != 0))
    cases |= {
        "clip": Case(lambda x: tf.clip_by_value(x, 0.0, 2.0), opened(a)),
        "raw_clip": Case(
            lambda x: raw.ClipByValue(t=x, clip_value_min=0.0, clip_value_max=2.0), a
        ),
        "sum": Case(lambda x, y: m.add_n([x, y, x]), opened(a), opened(b)),
        "accumulate": Case(lambda x, y: m.accumulate_n([x, y]), a, b),
        "where": Case(lambda x, y: tf.where(x > 0, x, y), x, y),
        "select": Case(
            lambda x: tf.compat.v1.where(x[:, 0] > 0, x, x * x), opened(floats(4, 3))
        ),
        "polyval": Case(lambda x: m.polyval([1.0, -2.0, 3.0], x), a),
        "batch_of_one": Case(
            lambda x, y, z: x * y + z,
            opened(floats(1, 3), 0),
            opened(floats(1, 1), 0),
            floats(3),
        ),
    }
    compare_both_ways(cases)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_edges(dtype):
    x = EDGES.astype(dtype)
    tolerance = {"rtol": 2e-3 if dtype == np.float16 else 1e-5, "atol": 1e-7}
    # TensorFlow has no half-precision kernels for these.
    absent = {"rint", "nextafter"} if dtype == np.float16 else set()
    unary = {*UNARY[:-1], *POSITIVE, "is_finite", "is_inf", "is_nan"} - absent
    binary = sorted({*BINARY, *COMPARISONS} - absent)
    signs = ["abs", "negative", "sign", "round", "floor", "ceil"]
    cases = {name: values(getattr(m, name), x, **tolerance) for name in sorted(unary)}
    for name in binary:
        cases[name] = values(getattr(m, name), x[:, None], x, **tolerance)
    # TensorFlow's float64 erf of an infinity is NaN.
    cases["erf"].reference = lambda x: m.erf(tf.clip_by_value(x, -30, 30))
    cases["zeros"] = values(lambda x: [1 / y for y in each(signs)(x)], x, **tolerance)
    compare(cases, modes=["fixed"])


def test_integers():
    def arithmetic(x, y):
        names = [
            "add",
            "multiply",
            "floordiv",
            "floormod",
            "maximum",
            "minimum",
            "less",
        ]
        bits = ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"]
        return [
            *each(names)(x, y),
            *(getattr(tf.bitwise, name)(x, y) for name in bits),
            tf.bitwise.invert(x),
            tf.truncatediv(x, y),
            raw.PopulationCount(x=x),
        ]

    def signed(x, y):
        others = each(["abs", "sign", "square", "negative", "round"])(x)
        return [*others, tf.truncatemod(x, y), m.pow(x, abs(y) % 5), x / y]

    x, y = np.array([[0], [7], [-7], [100], [-128]]), np.array([1, 2, -2, 7, 70])
    cases = {
        np.dtype(t).name: values(arithmetic, opened(x.astype(t), 0), y.astype(t))
        for t in (np.int8, np.int32, np.int64, np.uint8, np.uint32)
    }
    cases["signed"] = values(signed, np.int32(x), np.int32(y))
    cases["logic"] = values(
        lambda x, y: [x & y, x | y, x ^ y, ~x, x == y], x > 0, opened(y > 1)
    )
    cases["unequal"] = values(
        lambda x: [
            raw.Equal(x=x, y=x[1:], incompatible_shape_error=False),
            raw.ApproximateEqual(x=x, y=x * 1.01, tolerance=0.01),
            tf.truncatediv(x * 5, 2.0),
            tf.truncatemod(x * 5, 2.0),
        ],
        floats(5),
    )
    compare(cases)


def test_casts_and_bits():
    finite = np.concatenate([EDGES[:-1], floats(5), np.float32([1e-37, 3e38])])
    words = integers(0, 2**30, 6, 2)
    exact = {"rtol": 0, "atol": 0}

    def round_trip(x, *types):
        return [tf.bitcast(tf.bitcast(x, t), x.dtype) for t in types]

    def truncate(x, dtype):
        return tf.cast(raw.Cast(x=x, DstT=dtype, Truncate=True), tf.float32)

    compare(
        {
            "cast": values(
                lambda x: [tf.cast(x, t) for t in (tf.int32, tf.bool, tf.float16)],
                floats(9) * 5,
            ),
            "truncate": values(
                lambda x: [truncate(x, tf.bfloat16), truncate(x, tf.float16)],
                floats(9),
                **exact,
            ),
            "single": values(
                lambda x: [tf.bitcast(x, t) for t in (tf.int32, tf.uint8)], finite
            ),
            "double": values(lambda x: tf.bitcast(x, tf.int64), np.float64(finite) * 7),
            "half": values(lambda x: tf.bitcast(x, tf.int16), np.float16(EDGES[:-1])),
            "words": values(
                lambda x: [
                    tf.bitcast(x, t) for t in (tf.float32, tf.float64, tf.int64)
                ],
                opened(words, 0),
                **exact,
            ),
            "back": values(
                lambda x: round_trip(x, tf.int8, tf.uint32), finite, **exact
            ),
            "next": values(m.nextafter, finite[2:], np.float32(0.7), **exact),
        }
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values(dtype):
    def span(low, high, count=41):
        return np.linspace(low, high, count).astype(dtype)

    def case(function, *inputs, slack=1):
        tolerance = slack * (3e-6 if dtype == np.float32 else 1e-13)

        # TensorFlow's float32 kernels lose digits, and its zeta has none left.
        def precise(*x):
            return tf.cast(function(*(tf.cast(y, tf.float64) for y in x)), dtype)

        return values(function, *inputs, reference=precise, rtol=tolerance, atol=0)

    small = np.logspace(-30, -1, 30).astype(dtype)
    a, x = np.logspace(-2, 2, 9).astype(dtype)[:, None], span(0.01, 20, 12)
    edges = EDGES.astype(dtype)
    cases = {
        "erfc": case(m.erfc, span(-6, 9 if dtype == np.float32 else 26, 301)),
        "erfinv": case(m.erfinv, span(-0.99, 0.99, 40)),
        "ndtri": case(m.ndtri, np.concatenate([small, span(0.01, 0.999, 40)])),
        "lgamma": case(m.lgamma, np.concatenate([small, span(-7.3, 50)]), slack=10),
        "digamma": case(m.digamma, np.concatenate([small, span(-7.3, 50)]), slack=10),
        "polygamma": case(m.polygamma, span(0, 5, 6)[:, None], x, slack=10),
        "zeta": case(m.zeta, span(1.1, 12, 7)[:, None], x, slack=10),
        "zeta_negative": case(m.zeta, dtype(2), span(-20.3, -0.2, 5), slack=10),
        "igamma": case(m.igamma, a[:-1], x, slack=30),
        "igammac": case(m.igammac, a, x, slack=30),
        "betainc": case(
            lambda a, x: m.betainc(a + 0 * x, tf.reverse(a, [0]) + 0 * x, x + 0 * a),
            a[2:-2],
            span(0, 1, 11),
            slack=30,
        ),
    }
    for name in ["bessel_i0", "bessel_i1", "bessel_i0e", "bessel_i1e"]:
        cases[name] = case(getattr(m, name), span(-40, 40, 161))
    for name in [
        "erfc",
        "erfinv",
        "ndtri",
        "lgamma",
        "digamma",
        "bessel_i0e",
        "bessel_i1e",
    ]:
        cases[f"{name}_edges"] = case(getattr(m, name), edges, slack=10)
    for name in ["igamma", "igammac", "zeta"]:
        finite = edges[:-3]
        cases[f"{name}_edges"] = case(
            getattr(m, name), finite[:, None], finite, slack=30
        )
    compare(cases, modes=["fixed"])


def test_special_gradients():
    x, unit = opened(uniform(0.2, 6, 7)), opened(uniform(0.05, 0.95, 7))
    a, signed = uniform(0.5, 5, 7, seed=1), np.float32([-9, -2.5, 0, 0.3, 4, 12])
    cases = {
        "erfc": Case(m.erfc, signed),
        "erfinv": Case(m.erfinv, unit),
        "erfcinv": Case(m.erfcinv, unit),
        "ndtri": Case(m.ndtri, unit),
        "lgamma": Case(m.lgamma, np.float32([-2.5, 0.3, 1, 2, 30])),
        "digamma": Case(m.digamma, x),
        "lbeta": Case(m.lbeta, uniform(0.5, 3, 2, 3)),
        "polygamma": Case(lambda x: m.polygamma(2.0, x + 1), x),
        "zeta": Case(lambda x: m.zeta(2.5, x + 1), x),
        "igamma": Case(m.igamma, a, x),
        "igammac": Case(m.igammac, np.round(a), x),
        "betainc": Case(lambda x: m.betainc(a, a[::-1], x), unit.value),
        "gelu": Case(lambda x: tf.nn.gelu(x * 2), signed),
    }
    for name in ["bessel_i0", "bessel_i1", "bessel_i0e", "bessel_i1e"]:
        cases[name] = Case(getattr(m, name), signed / 2)
    compare_both_ways(cases)


def test_reductions():
    x = opened(floats(3, 4, 5), 0, 2)
    names = [
        "sum",
        "mean",
        "prod",
        "max",
        "min",
        "euclidean_norm",
        "logsumexp",
        "std",
        "variance",
    ]

    def over_axes(reduce):
        return lambda x: [
            reduce(x),
            reduce(x, 1),
            reduce(x, [0, -1], keepdims=True),
            reduce(x, [2, 1]),
        ]

    cases = {name: Case(over_axes(getattr(m, f"reduce_{name}")), x) for name in names}
    ties = np.float32([[1, 3, 3], [0, 0, 0], [2, 0, 5]])
    for name in ["max", "prod", "euclidean_norm"]:
        reduce = getattr(m, f"reduce_{name}")
        cases[f"{name}_ties"] = Case(lambda x, f=reduce: f(x, 1), opened(ties))
    cases |= {
        "no_axes": Case(lambda x: [m.reduce_sum(x, []), m.reduce_mean(x, [])], x),
        "empty": values(
            each([f"reduce_{name}" for name in names[:6]]), opened(floats(0, 3))
        ),
        "whole": values(
            each([f"reduce_{name}" for name in names[:6]]), integers(-9, 5, 2, 3)
        ),
        "logic": values(
            lambda x: [m.reduce_all(x > -1, 1), m.reduce_any(x > 1, [0, 2])], x
        ),
        "count": values(lambda x: [m.count_nonzero(x, 0), m.zero_fraction(x)], ties),
        "order": values(each(["is_non_decreasing", "is_strictly_increasing"]), ties[0]),
    }
    compare_both_ways(cases)


def test_scans_and_sorting():
    x, table = opened(floats(3, 6)), np.sort(floats(2, 100))
    odd = np.float32([[1, np.nan, 3, 3], [np.nan, -1, -1, 0], [np.nan] * 4])

    def every_way(scan):
        return lambda x: [
            scan(x, axis, exclusive=exclusive, reverse=reverse)
            for axis, exclusive in [(0, False), (-1, True)]
            for reverse in (False, True)
        ]

    def search(table, x):
        return [tf.searchsorted(table, x, side) for side in ("left", "right")]

    compare_both_ways(
        {
            "cumsum": Case(every_way(m.cumsum), x),
            "cumprod": Case(every_way(m.cumprod), x),
            "logs": Case(lambda x: m.cumulative_logsumexp(x * 30, 1), x, atol=1e-4),
            "logs_ways": values(every_way(m.cumulative_logsumexp), x),
            "arg": values(lambda x: [m.argmax(x, 1), m.argmin(x, 0, tf.int32)], x),
            "arg_nan": values(lambda x: [m.argmax(x, 1), m.argmin(x, 1)], odd),
            "top": Case(lambda x: m.top_k(x, 3), x),
            "top_k": values(m.top_k, integers(0, 3, 9), np.int32(4)),
            "sort": Case(lambda x: [tf.sort(x, 0), tf.argsort(x, 1, "DESCENDING")], x),
            "approximate": values(
                lambda x: m.approx_max_k(x, 2), floats(3, 6), xla=True
            ),
            "nth": Case(lambda x: raw.NthElement(input=tf.round(x) + x * 0.0, n=2), x),
            "nth_last": Case(lambda x: raw.NthElement(input=x, n=1, reverse=True), x),
            "in_top": values(
                lambda x, y: m.in_top_k(y, x, 2),
                np.concatenate([odd, np.round(floats(4, 4))]),
                np.int32([2, 3, 0, 0, 1, 2, 9]),
            ),
            "search": values(search, opened(table), table[:, ::7]),
            "search_short": values(search, table[:, :9], table[:, :20:3]),
            "buckets": values(
                lambda x: raw.Bucketize(input=x, boundaries=[-1, 0, 0.5, 2]), EDGES
            ),
        }
    )


def test_segments():
    x = opened(floats(6, 3), 0)
    ids, any_ids = opened(np.int32([0, 0, 2, 2, 2, 5])), np.int32([3, 0, -1, 3, 0, 1])
    rows, cases = np.int32([4, 0, 4, 1, 5, 2]), {}
    for name in ["sum", "mean", "max", "min"]:
        cases[name] = Case(getattr(m, f"segment_{name}"), x, ids)
    cases["prod"] = Case(m.segment_prod, x, ids)
    for name in ["sum", "mean", "sqrt_n", "prod", "max", "min"]:
        reduce = getattr(m, f"unsorted_segment_{name}")
        # The largest float, for an empty segment, would hide all errors.
        cases[f"unsorted_{name}"] = Case(
            lambda x, i, f=reduce: tf.clip_by_value(f(x, i, 5), -9, 9), x, any_ids
        )
    for name in ["sum", "mean", "sqrt_n"]:
        reduce = getattr(tf.sparse, f"segment_{name}")
        cases[f"sparse_{name}"] = Case(
            lambda x, j, i, f=reduce: [
                f(x, j, i),
                f(x, j, i, num_segments=7, sparse_gradient=True),
            ],
            x,
            rows,
            ids,
        )
    counted = opened(integers(0, 6, 3, 5), 0)
    cases |= {
        "empty": values(lambda x: m.unsorted_segment_max(x, [1], 2), floats(1), atol=0),
        "bins": values(
            lambda x: [
                m.bincount(x),
                m.bincount(x, tf.cast(x, tf.float32), minlength=2, maxlength=4),
                m.bincount(x, axis=-1),
                m.bincount(x, axis=-1, binary_output=True, minlength=9),
            ],
            counted,
        ),
        "confusion": values(m.confusion_matrix, opened(rows), ids),
        "histogram": values(lambda x: tf.histogram_fixed_width(x, [-1.0, 1.0], 5), x),
    }
    compare_both_ways(cases)
