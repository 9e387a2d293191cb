"""A model for each GPU generator but the contractions', on awkward sizes.

Each gives the variants that its sizes must reach between them, when they are
open and when they are fixed. Sums that must lose no element are of integers, or
of floats that add exactly, so that no tolerance can hide one.
"""

import numpy as np
from ir_model import numpy_type
from ir_ops import Ops, Window

FAMILIES = {}


def family(*variants):
    def register(build):
        def make():
            model = Ops(seed=len(variants))
            model.outputs += build(model)
            return model

        FAMILIES[build.__name__] = make, set(variants)

    return register


def open_input(model, dtype, sizes, array=None):
    return model.input(dtype, list(map(model.symbol, sizes)), array)


def tall_input(model, dtype, rows, *rest):
    return model.input(dtype, [model.symbol(rows), *rest])


@family("points", "points_x2", "points_x4", "points_x8", "points_x16")
def elementwise(model):
    for dtype, rows, columns in [
        ("f32", 301, 12),
        ("f32", 1031, 3),
        ("f32", 0, 4),
        ("f64", 67, 10),
        ("f16", 33, 24),
        ("bf16", 33, 7),
        ("i8", 19, 48),
    ]:
        x = tall_input(model, dtype, rows, columns)
        bias = model.broadcast(model.input(dtype, [columns]), x.shape, [0])
        scale = model.broadcast(model.input(dtype, x.shape[:1]), x.shape, [1])
        yield model.arithmetic("mul", model.arithmetic("add", x, bias), scale)
    yield model.elementwise("neg", [open_input(model, "f16", [1000])])
    for size in 1, 2052, 2053:
        x = open_input(model, "f32", [size])
        yield model.compare("lt", x, model.input("f32", x.shape))
        yield model.math("tanh", x)


@family("points", "points_x4")
def pieces(model):
    x, y = (open_input(model, "f32", [5, columns]) for columns in (8, 7))
    y = model.cut(y, [x.shape[0], y.shape[1]])
    yield model.concat([x, y, x], 1)
    yield model.concat([x, x], 1)
    yield model.pad(x, model.splat("f32", [], 2.0), [1, 4], [0, 3])
    yield model.cut(x, [4, 4], [1, 2])
    yield model.cut(x, [5, 4], [4, 7], [-1, -2])
    for dtype, width in ("f32", 12), ("f32", 7), ("f16", 8):
        table = open_input(model, dtype, [11, width])
        ids = open_input(model, "i64", [6], [0, 10, 3, 3, -1, 11])
        yield model.gather(table, ids, 0, 0)
        yield model.gather(table, model.input("i64", [4], [6, 0, 1, 5]), 1, 0)


@family("tiles", "points")
def transposes(model):
    for dtype, sizes, order in [
        ("f32", [33, 70], [1, 0]),
        ("f32", [3, 64, 32], [0, 2, 1]),
        ("f16", [67, 2, 130], [2, 1, 0]),
        ("i8", [65, 17], [1, 0]),
        ("f64", [2, 17, 40], [0, 2, 1]),
        ("f32", [3, 41], [1, 0]),
    ]:
        y = model.transpose(open_input(model, dtype, sizes), order)
        yield model.arithmetic("add", y, model.input(dtype, y.shape))


@family("rows", "rows_x4", "short_rows", "short_rows_x4", "short_rows_x2")
def row_sums(model):
    for sizes in [67, 5], [9, 36], [3, 131], [2, 1028], [1, 9001], [4, 0], [1, 8400]:
        yield model.reduce("add", open_input(model, "i32", sizes), [1])
    yield model.reduce("add", open_input(model, "i64", [3, 5, 14]), [0, 2])
    yield model.reduce("max", open_input(model, "f64", [3, 700]), [1])
    yield model.reduce("min", open_input(model, "ui8", [3, 704]), [1])
    flags = np.arange(3 * 900).reshape(3, 900) == 1799
    yield model.reduce("max", open_input(model, "i1", [3, 900], flags), [1])


@family("rows", "rows_x4", "short_rows", "short_rows_x4", "short_rows_x8")
def norms(model):
    for sizes in [37, 5], [9, 128], [3, 387], [2, 1540], [1, 4099], [1, 8204]:
        x = open_input(model, "f32", sizes)
        yield model.normalize("softmax", x, [1])
    for dtype, sizes in ("f32", [5, 384]), ("f32", [2, 2053]), ("f16", [3, 72]):
        yield model.normalize("layer_norm", open_input(model, dtype, sizes), [1])


@family("columns", "columns_x4", "short_columns", "short_columns_x4", "points_x4")
def columns(model):
    for sizes in [301, 36], [1031, 3], [17, 131], [0, 8], [3, 8]:
        yield model.reduce("add", open_input(model, "i32", sizes), [0])
    yield model.reduce("max", open_input(model, "f64", [3, 41, 6]), [1])
    for sizes in [2, 19, 12], [2, 23, 5], [1, 1100, 8]:
        yield model.normalize("softmax", open_input(model, "f32", sizes), [1])


@family("columns_x4", "rows_x4")
def split_sums(model):
    yield model.reduce("add", tall_input(model, "i32", 3, 28, 28, 32), [0, 1, 2])
    x = model.input("i32", [model.symbol(3), model.symbol(37), 32])
    yield model.reduce("add", x, [0, 1])
    yield model.reduce("add", model.input("i32", [2309, 32]), [0])
    yield model.reduce("add", open_input(model, "i32", [70_004]), [0])


@family("windows", "windows_x4", "points_x4")
def windows(model):
    for sizes, channels, window in [
        ([7, 9], 8, (3, 1, 1, 1, 1)),
        ([8, 13], 3, (3, 2, 1, 1, 1)),
        ([6, 11], 4, (3, 1, 1, 0, 0)),
        ([19], 12, (5, 2, 2, 4, 3)),
        ([6, 6], 4, (2, 2, 1, 0, 1)),
    ]:
        x = model.input("f32", [*map(model.symbol, [2, *sizes]), channels])
        window = Window(*([n] * len(sizes) for n in window))
        yield model.pool("max", x, window)
        yield model.conv(x, model.input("f32", [channels, *window.taps, 1, 1]), window)


@family("columns", "parts")
def scatters(model):
    for dtype, shape, axis, batch, ids, combiner in [
        ("f64", [9, 37], 0, 0, [150], "with add"),
        ("f32", [200], 0, 0, [333], ""),
        ("f16", [2, 3, 5, 2], 2, 1, [2, 20], ""),
        ("i64", [3, 2, 4], 1, 0, [5], "with mul"),
        ("i1", [4, 30], 1, 1, [4, 11], "with max"),
        ("f32", [3, 3], 0, 0, [0], "with add"),
    ]:
        x = model.input(dtype, shape)
        # Repeats, and indices out of range, of which some are in it modulo 2^32.
        values = model.random.integers(-1, shape[axis] + 1, ids)
        values += (model.random.random(ids) < 0.1) << 32
        indices = model.input("i64", [*ids[:-1], model.symbol(ids[-1])], values)
        sizes = [*shape[:axis], indices.shape[-1], *shape[axis + 1 :]]
        updates = model.input(dtype, sizes)
        text = f"scatter {x}[{indices}], {updates} {combiner}"
        # The order is the interpreter's, so even sums of f64 are equal.
        yield model.move(
            f"{text} along {axis} batch {batch}", [x, indices, updates], shape
        )


@family("scan")
def scans(model):
    for dtype, combiner, sizes, axis in [
        ("i32", "add", [4500], 0),
        ("i32", "add", [37, 7], 1),
        ("i32", "add", [5, 131], 1),
        ("i64", "add", [2, 701, 3], 1),
        ("i8", "mul", [70, 45], 0),
        ("f64", "max", [3, 2, 33], 1),
        ("f32", "add", [3, 300], 1),
    ]:
        values = model.random.integers(-50, 50, sizes) | 1
        x = open_input(model, dtype, sizes, values)
        yield model.emit(f"cumulate {combiner} {x} along {axis} : ", dtype, x.shape)


@family("tiles", "step", "merge")
def sorts(model):
    for dtype, sizes, order in [
        ("f32", [5, 1], ""),
        ("f32", [23, 7], "descending"),
        ("f64", [3, 100], ""),
        ("i8", [2, 300], "descending"),
        ("ui32", [2, 65], ""),
        ("f32", [1, 4133], ""),
    ]:
        values = model.sample(dtype, sizes)
        if numpy_type(dtype).kind == "f":
            edges = [np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf]
            is_edge = model.random.random(sizes) < 0.3
            values = np.where(is_edge, model.random.choice(edges, sizes), values)
        x = open_input(model, dtype, sizes, values)
        yield model.emit(f"argsort {x} {order} : {x.type} -> ", "i64", x.shape)
