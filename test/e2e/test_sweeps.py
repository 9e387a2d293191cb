"""Compiled code against the interpreter, on sweeps of sizes and edge values.

A failure names the folder that holds the model and its inputs.
"""

import itertools

import numpy as np
import pytest
from harness import also_on_the_emulator
from ir_model import FLOATS, INTEGERS, RUN_ALL, TYPES, count, numpy_type
from ir_ops import Ops, Window

pytestmark = also_on_the_emulator(every=8)

PARTS = 12


def sweep(*choices, size):
    """Runs a test on each part of all combinations, as a model of `size` ops."""
    cases = list(itertools.product(*choices))
    order = np.random.default_rng(0).permutation(len(cases))
    parts = [
        [cases[i] for i in order[first : first + size]]
        for first in range(0, min(len(cases), size * (PARTS if RUN_ALL else 1)), size)
    ]
    each_part = pytest.mark.parametrize("cases", parts, ids=range(len(parts)))
    return lambda test: pytest.mark.usefixtures("vectors")(each_part(test))


def some_types(default, every):
    return pytest.mark.parametrize("dtype", every if RUN_ALL else default)


@sweep(
    [(), (), (3,)],
    [1, 2, 5, 6, 7, 13, 50],
    [1, 3, 16, 67, 300],
    [1, 3, 8, 16, 17, 47, 64, 65, 130],
    ["weight", "input", "symbolic", "transposed"],
    size=20,
)
def test_dot_sizes(cases, tmp_path):
    model = Ops(seed=1)
    for batch, m, k, n, kind in cases:
        if kind == "symbolic":
            k, n = model.symbol(k), model.symbol(n)
        a = model.input("f32", [*batch, model.symbol(m), k])
        if kind == "transposed":
            order = [*range(len(batch)), len(batch) + 1, len(batch)]
            b = model.transpose(model.input("f32", [*batch, n, k]), order)
        else:
            b = (model.weight if kind == "weight" else model.input)(
                "f32", [*batch, k, n]
            )
        y = model.dot(a, b)
        model.outputs.append(model.arithmetic("add", y, model.input("f32", y.shape)))
    model.check(tmp_path)


@sweep(
    [7, 8, 16, 33, 70],
    [1, 16, 17, 64],
    [(2, 1, 0), (0, 2, 1), (1, 2, 0)],
    ["f32", "f32", "f64", "bf16", "i16", "ui8", "i1"],
    size=16,
)
def test_transpose_sizes(cases, tmp_path):
    model = Ops(seed=5)
    for rows, columns, order, dtype in cases:
        x = model.input(dtype, [model.symbol(rows), 9, model.symbol(columns)])
        y = model.transpose(x, order)
        if dtype != "f32":
            model.outputs.append(y)
            y = model.convert(model.transpose(x, order), "f32")
        model.outputs.append(model.arithmetic("add", y, model.input("f32", y.shape)))
    model.check(tmp_path)


def test_scatter_of_few_rows(tmp_path):
    model = Ops(seed=6)
    # Repeats, both ends, and indices out of range next to both ends.
    ids = np.array([[7, 0, 7, -1], [4999, 5000, 7, 0]])
    indices = model.input("i64", [model.symbol(2), 4], ids)
    updates = model.input("i32", [*indices.shape, 17])
    for combiner in "with add", "with max", "":
        start = model.splat("i32", [5000, 17], 3)
        text = f"scatter {start}[{indices}], {updates} {combiner} along 0 batch 0"
        table = model.move(text, [start, indices, updates], start.shape)
        other = model.input("i32", table.shape)
        model.outputs += [model.elementwise(n, [table, other]) for n in ("xor", "and")]
    model.check(tmp_path)


IMAGES = [(19,), (1, 1), (7, 7), (5, 14), (15, 9), (3, 4, 7)]
# Taps, stride, dilation, and padding before and after.
WINDOWS = [
    (1, 1, 1, 0, 0),
    (1, 2, 1, 0, 0),
    (2, 2, 1, 0, 1),
    (3, 1, 1, 1, 1),
    (3, 2, 1, 1, 1),
    (3, 1, 2, 2, 2),
    (3, 3, 1, 0, 4),
    (5, 2, 1, 2, 2),
]


def make_image(model, batch, sizes, channels, window):
    shape = [*map(model.symbol, [batch, *sizes]), channels]
    return model.input("f32", shape), Window(*([n] * len(sizes) for n in window))


# Groups, and the channels and filters in each.
GROUPINGS = [(1, 3, 16), (1, 16, 70), (1, 33, 5), (2, 4, 17), (4, 8, 8)]
GROUPINGS += [(3, 1, 1), (19, 1, 1), (80, 1, 1), (5, 1, 2)]


@sweep([1, 2], IMAGES, WINDOWS, GROUPINGS, [True, True, False], size=12)
def test_conv_sizes(cases, tmp_path):
    model = Ops(seed=2)
    for batch, sizes, window, (groups, c, f), is_constant in cases:
        x, window = make_image(model, batch, sizes, groups * c, window)
        make = model.weight if is_constant else model.input
        w = make("f32", [groups, *window.taps, c, f])
        model.outputs.append(model.conv(x, w, window))
    model.check(tmp_path)


@sweep([1, 2], IMAGES, WINDOWS, [1, 3, 16, 21, 70], ["max", "add", "min"], size=12)
def test_pool_sizes(cases, tmp_path):
    model = Ops(seed=3)
    for batch, sizes, window, channels, combiner in cases:
        x, window = make_image(model, batch, sizes, channels, window)
        model.outputs.append(model.pool(combiner, x, window))
    model.check(tmp_path)


@sweep(
    [1, 5],
    [0, 1, 7, 33],
    [1, 3, 16, 17, 63, 130],
    [[0], [1], [2], [0, 1], [0, 2], [1, 2], [0, 1, 2]],
    ["add", "max", "softmax", "layer_norm"],
    size=20,
)
def test_reduction_sizes(cases, tmp_path):
    model = Ops(seed=4)
    for *sizes, axes, name in cases:
        x = model.input("f32", list(map(model.symbol, sizes)))
        apply = model.reduce if name in ("add", "max") else model.normalize
        model.outputs.append(apply(name, x, axes))
    model.check(tmp_path)


def test_long_reductions_lose_no_element(tmp_path):
    model = Ops(seed=5)
    for sizes, axes in [
        ([100_003], [0]),
        ([65_536], [0]),
        ([40_009, 3], [0]),
        ([40_009, 3], [0, 1]),
        ([3, 2, 50_021], [0, 2]),
    ]:
        # Integers, so that a sum in any order is exact.
        x = model.input("i64", [model.symbol(sizes[0]), *sizes[1:]])
        model.outputs += [model.reduce(name, x, axes) for name in ("add", "min")]
    model.check(tmp_path)


def edge_values(dtype):
    kind = numpy_type(dtype)
    if dtype == "i1":
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(kind)
        values = [
            0,
            1,
            2,
            3,
            7,
            limits.bits - 1,
            limits.bits,
            limits.max - 1,
            limits.max,
        ]
        return np.array(values + [~value for value in values if limits.min], kind)
    # All are exact in bf16.
    values = [0, 2.0**-20, 0.5, 1, 1.5, 2.5, 3, 128, 256, 2.0**15, np.inf, np.nan]
    if dtype != "f16":
        values += [2.0**-130, 2.0**31, 2.0**32, 2.0**63, 2.0**64, 2.0**127]
    return np.array(values + [-float(value) for value in values], kind)


def all_pairs(model, dtype):
    grids = np.meshgrid(edge_values(dtype), edge_values(dtype))
    return [model.input(dtype, [grid.size], grid.ravel()) for grid in grids]


@some_types(["i8", "ui32", "i64", "f16", "f32"], TYPES)
def test_exact_ops_on_edge_values(dtype, tmp_path):
    model = Ops(seed=6)
    a, b = all_pairs(model, dtype)
    unary, binary = ["neg", "abs"] * (dtype != "i1"), []
    if dtype != "i1":
        binary += ["add", "sub", "mul", "div", "rem"]
    if dtype in FLOATS:
        unary += ["floor", "ceil", "round", "sqrt"]
    else:
        unary += ["not"]
        binary += ["and", "or", "xor", "max", "min"]
        binary += ["shl", "shr", "pow"] * (dtype != "i1")
    model.outputs += [model.elementwise(name, [a]) for name in unary]
    model.outputs += [model.elementwise(name, [a, b]) for name in binary]
    model.outputs += [
        model.compare(p, a, b) for p in ["eq", "ne", "lt", "le", "gt", "ge"]
    ]
    model.outputs += [model.convert(a, other) for other in TYPES]
    model.check(tmp_path, signed_zeros=True)


@some_types(["f32"], FLOATS)
def test_rewrites_on_edge_values(dtype, tmp_path):
    model = Ops(seed=7)
    values = edge_values(dtype)
    x = model.input(dtype, values.shape, values)
    for name, number in itertools.product(
        ["add", "sub", "mul", "div"], [0.0, -0.0, 1.0, -4.0]
    ):
        splat = model.splat(dtype, x.shape, number)
        model.outputs += [
            model.elementwise(name, pair) for pair in ([x, splat], [splat, x])
        ]
    for number in [1.0, 2.0, -1.0, 0.5]:
        splat = model.splat(dtype, x.shape, number)
        model.outputs.append(model.elementwise("pow", [x, splat]))
    model.check(tmp_path, signed_zeros=True)


@some_types(["f32"], FLOATS)
def test_extremes_of_nan_and_infinity(dtype, tmp_path):
    model = Ops(seed=8)
    a, b = all_pairs(model, dtype)
    side = len(edge_values(dtype))
    rows = model.reshape(a, [side, side])
    image = model.reshape(b, [1, side, side])
    for name in ("max", "min"):
        model.outputs += [
            model.elementwise(name, [a, b]),
            model.reduce(name, rows, [0]),
            model.reduce(name, rows, [1]),
            model.pool(name, image, Window([2], [1], [1], [1], [0])),
            model.emit(f"cumulate {name} {rows} along 1 : ", dtype, rows.shape),
        ]
    for order in ("", "descending"):
        text = f"argsort {a} {order} : {a.type} -> "
        model.outputs.append(model.emit(text, "i64", [count(a.shape)]))
    model.check(tmp_path)
