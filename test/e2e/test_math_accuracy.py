"""Each compiled math function against float64, over its whole range."""

import math

import numpy as np
import pytest
from ir_model import EPSILON, find_fault, numpy_type
from ir_ops import MATH_OPS, Ops

MAX_ULPS = 6


def sigmoid(x):
    return np.where(x < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x)))


NOT_IN_NUMPY = {"sigmoid": sigmoid, "erf": np.vectorize(math.erf)}
FUNCTIONS = {name: NOT_IN_NUMPY.get(name) or getattr(np, name) for name in MATH_OPS}


def arguments(kind):
    """Every magnitude, densely where functions bend or overflow, and the edges."""
    limits = np.finfo(kind)
    exponents = np.linspace(limits.minexp - limits.nmant, limits.maxexp - 0.01, 4001)
    near_one = 1 + np.outer([-1, 1], 2.0 ** -np.arange(1, limits.nmant + 1)).ravel()
    overflow = math.log(limits.max) + np.linspace(-2, 18, 401)
    edges = [0, 1, limits.tiny, limits.max, np.inf, np.nan]
    dense = [np.linspace(0, 10, 4001), np.linspace(10, 110, 1001)]
    multiples = np.arange(1, 200) * (math.pi / 2)
    values = np.concatenate(
        [2**exponents, near_one, overflow, edges, multiples, *dense]
    )
    with np.errstate(over="ignore"):
        return np.concatenate([values, -values]).astype(kind)


def describe_fault(actual, exact, dtype):
    kind = numpy_type(dtype)
    # A result that would be subnormal in f32 or f64 may be zero.
    limits = np.finfo(kind)
    floor = limits.smallest_subnormal if dtype == "f16" else limits.tiny
    ulps = 1 if dtype == "f16" else MAX_ULPS
    magnitude = np.abs(np.nan_to_num(exact, posinf=0, neginf=0))
    tolerance = np.maximum(ulps * EPSILON[dtype] * magnitude, floor)
    # The error is from the exact value, which may overflow when it is rounded.
    with np.errstate(all="ignore"):
        expected = np.where(actual == exact.astype(kind), actual, exact)
    assert actual.dtype == kind
    return find_fault(actual.astype(float), expected, tolerance)


@pytest.mark.parametrize("dtype", ["f16", "f32", "f64"])
def test_unary_functions(dtype, tmp_path):
    values = arguments(numpy_type(dtype))
    model = Ops(seed=0)
    x = model.input(dtype, values.shape, values)
    model.outputs = [model.elementwise(name, [x]) for name in FUNCTIONS]
    model.save(tmp_path)
    faults = []
    for name, actual in zip(FUNCTIONS, model.run(tmp_path, []), strict=True):
        with np.errstate(all="ignore"):
            exact = FUNCTIONS[name](values.astype(float))
        if fault := describe_fault(actual, exact, dtype):
            faults.append(f"{name}: {fault}")
        # The odd functions keep the sign of zero.
        zeros = (values == 0) & (exact == 0)
        if (np.signbit(actual[zeros]) != np.signbit(exact[zeros])).any():
            faults.append(f"{name}: a zero has the wrong sign")
    assert not faults, f"{tmp_path}:\n" + "\n".join(faults)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_power(dtype, tmp_path):
    kind = numpy_type(dtype)
    bases = [0, 1e-30, 0.1, 0.999, 1, 1.001, 2, 7.3, 1e4, 1e30, np.inf, np.nan]
    exponents = [0, 1e-3, 0.5, 1, 2, 2.5, 3, 11, 38, 1000, 2.0**40, np.inf, np.nan]
    signed = [
        np.array([*v, *np.negative(v, dtype=float)], kind) for v in (bases, exponents)
    ]
    a, b = (grid.ravel() for grid in np.meshgrid(*signed))
    model = Ops(seed=0)
    operands = [model.input(dtype, array.shape, array) for array in (a, b)]
    model.outputs = [model.elementwise("pow", operands)]
    model.save(tmp_path)
    with np.errstate(all="ignore"):
        exact = np.array(
            [x**y for x, y in zip(a.astype(float), b.astype(float), strict=True)]
        )
    assert describe_fault(model.run(tmp_path, [])[0], exact, dtype) is None
