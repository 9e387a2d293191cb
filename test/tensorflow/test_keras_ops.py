"""The array functions of `keras.ops` against TensorFlow."""

import numpy as np
from tf_arrays import values
from tf_support import Case, compare, floats, integers, opened, uniform

from keras import ops  # isort: skip

UNARY = [
    "absolute",
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "average",
    "cbrt",
    "copy",
    "corrcoef",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "deg2rad",
    "diag",
    "diagflat",
    "diagonal",
    "diff",
    "exp2",
    "flip",
    "hard_sigmoid",
    "isneginf",
    "log10",
    "log2",
    "logsumexp",
    "median",
    "nan_to_num",
    "nonzero",
    "norm",
    "normalize",
    "ptp",
    "ravel",
    "rot90",
    "round",
    "signbit",
    "sort",
    "sparsemax",
    "std",
    "trace",
    "transpose",
    "tril",
    "triu",
    "trunc",
    "var",
]
BINARY = [
    "append",
    "arctan2",
    "dot",
    "floor_divide",
    "heaviside",
    "hypot",
    "inner",
    "isclose",
    "kron",
    "logaddexp",
    "logaddexp2",
    "logical_xor",
    "meshgrid",
    "mod",
    "outer",
    "power",
    "tensordot",
    "true_divide",
    "vdot",
]


def test_functions_of_one_array():
    x = opened(uniform(0.1, 2, 4, 4), 0)
    compare({name: values(getattr(ops, name), x) for name in UNARY})


def test_functions_of_two_arrays():
    x, y = opened(uniform(0.1, 2, 4, 4), 0), uniform(0.1, 2, 4, 4, seed=1)
    compare({name: values(getattr(ops, name), x, y) for name in BINARY})


def test_functions_with_arguments():
    x, ids = opened(floats(3, 5), 0), opened(integers(-3, 3, 3, 2), 0)
    compare(
        {
            "take": Case(lambda x, i: ops.take(x, i, 1), x, ids),
            "along": Case(lambda x, i: ops.take_along_axis(x, i, 1), x, ids.value),
            "quantile": Case(lambda x: ops.quantile(x, [0.3, 0.5], 1), x),
            "moments": Case(lambda x: ops.moments(x, [0]), x),
            "pad": Case(lambda x: ops.pad(x, [[0, 0], [2, 1]], "reflect"), x),
            "hot": values(
                lambda i: [ops.one_hot(i, 4), ops.multi_hot(i + 3, 6)], ids.value
            ),
            "digitize": values(lambda x: ops.digitize(x, [-1.0, 0.0, 1.0]), x),
            "divisor": values(lambda i: ops.gcd(i * 6 + 20, 8), ids.value),
            "frames": Case(lambda x: ops.extract_sequences(x, 3, 2), x),
            "partition": values(lambda x: ops.argpartition(x, 2), floats(3, 5)),
            "scan": Case(lambda x: ops.associative_scan(ops.add, x, axis=1), x),
            "update": values(
                lambda x, at: ops.slice_update(x, at, x[:1, :2] * 2),
                x,
                np.int32([1, 4]),
            ),
        }
    )
