"""Seeded random graphs over every op and element type.

Graphs are well conditioned by construction: an op that is discontinuous reads
only exact values, and a value whose error has grown large is read no further.
"""

import math
from dataclasses import replace

from ir_model import EPSILON, FLOATS, INTEGERS, TYPES, count, signature, size_of
from ir_ops import MATH_OPS, Ops, Window, rounding, without

SMALL_SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8]
# Either side of the widths of vectors and register tiles.
TAIL_SIZES = [7, 8, 9, 13, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 67, 96, 130]
MAX_ELEMENTS = 20_000
COMBINERS = ["add", "add", "max", "min", "mul"]
NUMBERS = INTEGERS + FLOATS


def is_exact(x):
    return x.error == 0


class RandomGraph(Ops):
    """Each `grow_*` method extends the graph from a value, or gives None."""

    def __init__(self, seed, steps=40):
        super().__init__(seed)
        self.symbols = [
            self.symbol(self.size().value) for _ in range(3 * (seed % 3 > 0))
        ]
        self.live, self.unread = [], {}
        rules = [getattr(self, name) for name in dir(self) if name.startswith("grow_")]
        # Real models are mostly made of these.
        rules += [self.grow_arithmetic, self.grow_transpose, self.grow_conv] * 2
        # Each graph also favours a few ops, so that those meet in many ways.
        favourites = [self.grow_arithmetic, self.grow_transpose, self.grow_reshape]
        favourites += [self.choose(rules) for _ in range(4)]
        rules += favourites * self.choose([0, 3, 12])
        while steps:
            x = self.pick()
            if y := self.choose(rules)(x):
                steps -= 1
                self.unread.pop(x, None)
                if not self.keep(y) and x.name.startswith("v"):
                    # The tolerance of y may be too wide to show a fault in x.
                    self.outputs.append(x)
        self.outputs += self.unread

    # Choices

    def choose(self, items):
        return items[self.random.integers(len(items))]

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def size(self, is_long=False):
        if self.chance(0.02):
            return size_of(0)
        if getattr(self, "symbols", None) and self.chance(0.3):
            return self.choose(self.symbols)
        is_long = self.chance(0.6 if is_long else 0.15)
        return size_of(self.choose(TAIL_SIZES if is_long else SMALL_SIZES))

    def shape(self, rank, limit=MAX_ELEMENTS // 4):
        while True:
            shape = [self.size(is_long=axis == rank - 1) for axis in range(rank)]
            if count(max(size.value, 1) for size in shape) <= limit:
                return shape

    def axes(self, rank):
        if self.chance(0.4):
            return [rank - 1]
        return sorted(self.random.permutation(rank)[: self.between(1, rank)].tolist())

    def source(self, dtype, shape):
        return (self.weight if self.chance(0.4) else self.input)(dtype, shape)

    def pick(self):
        if not self.live or self.chance(0.12):
            dtype = "f32" if self.chance(0.55) else self.choose(TYPES)
            make = self.weight if self.chance(0.1) else self.input
            shape = self.shape(self.choose([0, 1, 2, 2, 3, 3, 4, 4, 5]))
            self.live.append(make(dtype, shape))
        return self.live[-1] if self.chance(0.7) else self.choose(self.live[-6:])

    def keep(self, y):
        """Records a new value, and says whether other ops may read it."""
        self.unread[y] = None
        if self.chance(0.08):
            self.outputs.append(y)
        limit = min(2000 * EPSILON.get(y.dtype, 1), 0.03) * min(y.bound, 1000)
        is_usable = y.error <= limit and y.bound < 2000 and y.rank <= 5
        if is_usable and count(max(s.value, 1) for s in y.shape) <= MAX_ELEMENTS:
            self.live.append(y)
            return True
        return False

    def partner(self, x, dtype=None, exact=False):
        """Another operand for an elementwise op on `x`."""
        dtype = dtype or x.dtype
        alike = [
            y
            for y in self.live
            if (y.dtype, y.shape) == (dtype, x.shape) and (is_exact(y) or not exact)
        ]
        if alike and self.chance(0.5):
            return self.choose(alike)
        if dtype != "i1" and self.chance(0.3):
            numbers = [0.0, 1.0, -1.0, 0.5, 0.375] if dtype in FLOATS else [0, 1, 2, 3]
            return self.splat(dtype, x.shape, self.choose(numbers))
        if x.rank and self.chance(0.6):
            axes = without(range(x.rank), self.axes(x.rank))
            small = self.source(dtype, without(x.shape, axes))
            return self.broadcast(small, x.shape, axes)
        return self.source(dtype, x.shape)

    def channel_vector(self, x, axis):
        vector = self.weight(x.dtype, [x.shape[axis]])
        return self.broadcast(vector, x.shape, without(range(x.rank), [axis]))

    def window(self, sizes):
        """Windows that fit `sizes`, and that each hold at least one element."""
        axes = []
        for size in sizes:
            while True:
                taps, dilation = self.choose([1, 2, 3, 3, 5]), self.choose([1, 1, 1, 2])
                span = (taps - 1) * dilation + 1
                low, high = (self.between(0, taps - 1) for _ in range(2))
                if size.value + low + high >= span and size.value >= dilation:
                    break
            axes.append((taps, self.choose([1, 1, 2, 3]), dilation, low, high))
        return Window(*map(list, zip(*axes, strict=True)))

    # Elementwise ops

    def grow_arithmetic(self, x):
        names = ["max", "min"] + ["add", "sub", "mul"] * 2 * (x.dtype != "i1")
        operands = [self.shrink(x, 16), self.shrink(self.partner(x), 16)]
        return self.arithmetic(self.choose(names), *operands[:: self.choose([1, -1])])

    def grow_math(self, x):
        if x.dtype in FLOATS:
            return self.math(self.choose([*MATH_OPS, "gelu"]), x)

    def grow_sign(self, x):
        if x.dtype != "i1":
            return self.elementwise(self.choose(["neg", "abs"]), [x], x.bound, x.error)

    def grow_round(self, x):
        if x.dtype in FLOATS and is_exact(x):
            name = self.choose(["floor", "ceil", "round"])
            return self.elementwise(name, [x], x.bound + 1)

    def grow_bits(self, x):
        if x.dtype in FLOATS:
            return None
        names = ["not", "and", "or", "xor"]
        if x.dtype != "i1":
            names += ["shl", "shr", "div", "rem", "pow"]
        name = self.choose(names)
        return self.elementwise(name, [x] if name == "not" else [x, self.partner(x)])

    def grow_quotient(self, x):
        if x.dtype not in FLOATS:
            return None
        if is_exact(x) and self.chance(0.3):
            divisor = self.splat(x.dtype, x.shape, 0.375)
            return self.elementwise("rem", [x, divisor], 0.375)
        if self.chance(0.3):
            return self.divide(x, self.splat(x.dtype, x.shape, self.choose([3.0, 4.0])))
        return self.divide(x, self.positive(self.partner(x)))

    def grow_power(self, x):
        if x.dtype not in FLOATS:
            return None
        base = self.positive(x)
        exponent = self.splat(x.dtype, x.shape, self.choose([1, 2, 3, -1, 0.5, 1.5]))
        if self.chance(0.3):
            exponent = self.shrink(self.partner(x))
        error = 16 * (base.error + exponent.error) + rounding(x.dtype, 12, 16)
        return self.elementwise("pow", [base, exponent], 12, error)

    def grow_compare(self, x):
        if is_exact(x):
            predicate = self.choose(["eq", "ne", "lt", "le", "gt", "ge"])
            return self.compare(predicate, x, self.partner(x, exact=True))

    def grow_select(self, x):
        return self.select(self.partner(x, "i1"), x, self.partner(x))

    def grow_convert(self, x):
        dtype = "f32" if self.chance(0.3) else self.choose(TYPES)
        if x.dtype in INTEGERS and dtype in FLOATS:
            x = self.elementwise("rem", [x, self.splat(x.dtype, x.shape, 5)])
        if is_exact(x) or dtype in FLOATS:
            return self.convert(x, dtype, None if x.dtype in FLOATS else 4)

    def grow_positions(self, x):
        if x.rank == 0 or x.dtype == "i1":
            return None
        axis = self.between(0, x.rank - 1)
        size = x.shape[axis]
        if self.chance(0.5):
            y, axes = self.emit("iota : ", "i64", [size]), [axis]
        else:
            y, axes = self.emit(f"size {size} : ", "i64", []), []
        y = self.broadcast(y, x.shape, without(range(x.rank), axes))
        return self.arithmetic("add", x, self.convert(y, x.dtype, size.value))

    # Moving elements

    def grow_transpose(self, x):
        if x.rank > 1:
            return self.transpose(x, self.random.permutation(x.rank).tolist())

    def grow_reshape(self, x):
        shape = list(x.shape)
        for _ in range(self.between(1, 2)):
            axis = self.between(0, len(shape))
            size = shape[axis] if axis < len(shape) else None
            factors = [f for f in (2, 3, 4, 8) if size and size.value % f == 0]
            if factors and size.is_constant and self.chance(0.6):
                factor = size_of(self.choose(factors))
                shape[axis : axis + 1] = [size // factor, factor]
            elif axis + 1 < len(shape):
                shape[axis : axis + 2] = [size * shape[axis + 1]]
            elif size == size_of(1):
                del shape[axis]
            else:
                shape.insert(self.between(0, len(shape)), size_of(1))
        return self.reshape(x, shape)

    def grow_broadcast(self, x):
        axis, size = self.between(0, x.rank), self.size()
        if count(x.shape) * size.value <= MAX_ELEMENTS:
            return self.broadcast(x, [*x.shape[:axis], size, *x.shape[axis:]], [axis])

    def grow_slice(self, x):
        shape, starts, steps = list(x.shape), [0] * x.rank, [1] * x.rank
        for axis, size in enumerate(x.shape):
            if size.value and self.chance(0.5):
                skipped = self.between(0, min(size.value - 1, 3))
                step = steps[axis] = self.choose([1, 1, 2, 3, -1, -2])
                starts[axis] = skipped if step > 0 else size - (skipped + 1)
                shape[axis] = (size - (skipped + 1)) // abs(step) + 1
                if self.chance(0.3):
                    shape[axis] = self.between(1, shape[axis].value)
        return self.cut(x, shape, starts, steps) if x.rank else None

    def grow_pad(self, x):
        if x.rank == 0:
            return None
        low, high = ([self.choose([0, 0, 0, 1, 2]) for _ in x.shape] for _ in range(2))
        if self.chance(0.2):
            self.choose([low, high])[self.between(0, x.rank - 1)] = self.size()
        is_zero = x.dtype != "i1" and self.chance(0.5)
        fill = self.splat(x.dtype, [], 0) if is_zero else self.source(x.dtype, [])
        return self.pad(x, fill, low, high)

    def grow_concat(self, x):
        if x.rank == 0:
            return None
        axis, parts = self.between(0, x.rank - 1), [x]
        for _ in range(self.between(1, 3)):
            shape = [*x.shape[:axis], self.size(), *x.shape[axis + 1 :]]
            part = self.partner(x) if self.chance(0.5) else self.source(x.dtype, shape)
            parts.insert(self.between(0, len(parts)), part)
        return self.concat(parts, axis)

    def indexing(self, x):
        """Indices, a few of them out of range, with their axis and batch rank."""
        axis = self.between(0, x.rank - 1)
        batch = self.between(0, axis) if self.chance(0.4) else 0
        shape = [*x.shape[:batch], *self.shape(self.between(0, 2), limit=20)]
        sizes = [size.value for size in shape]
        array = self.random.integers(-1, x.shape[axis].value + 1, sizes)
        make = self.weight if self.chance(0.4) else self.input
        return make("i64", shape, array), axis, batch

    def grow_gather(self, x):
        return self.gather(x, *self.indexing(x)) if x.rank else None

    def grow_scatter(self, x):
        if x.rank == 0:
            return None
        indices, axis, batch = self.indexing(x)
        shape = x.shape[:axis] + indices.shape[batch:] + x.shape[axis + 1 :]
        x, updates = self.shrink(x), self.source(x.dtype, shape)
        combiner = self.choose([None] * 2 + COMBINERS * (x.dtype != "i1"))
        text = f"scatter {x}[{indices}], {updates}"
        text += f" with {combiner}" if combiner else ""
        text += f" along {axis} batch {batch} : {signature(x, indices, updates)}"
        terms = 1 + count(indices.shape[batch:])
        return self.combine(text, combiner, replace(x, bound=1), terms, x.shape)

    def grow_argsort(self, x):
        if x.rank and x.dtype != "i1" and is_exact(x):
            order = self.choose(["", " descending"])
            return self.emit(f"argsort {x}{order} : {x.type} -> ", "i64", x.shape)

    # Combining elements

    def combiner(self, x):
        return self.choose(["max", "min"] if x.dtype == "i1" else COMBINERS)

    def grow_reduce(self, x):
        if x.rank:
            return self.reduce(self.combiner(x), self.shrink(x), self.axes(x.rank))

    def grow_cumulate(self, x):
        if x.rank and x.dtype != "i1":
            x, axis = self.shrink(x), self.between(0, x.rank - 1)
            combiner = self.combiner(x)
            text = f"cumulate {combiner} {x} along {axis} : "
            return self.combine(text, combiner, x, x.shape[axis].value, x.shape)

    def epilogue(self, y, axis):
        """What usually follows a contraction."""
        for name in ("add", "norm", "mul", "add", "max"):
            if not self.chance(0.35):
                continue
            if name != "norm":
                y = self.arithmetic(name, y, self.channel_vector(y, axis))
            elif y.dtype in FLOATS:
                y = self.normalize_batch(y, axis, self.weight)
        return y

    def grow_dot(self, x):
        if x.rank == 0 or x.dtype == "i1":
            return None
        batch = self.between(0, x.rank - 1) if self.chance(0.4) else 0
        leading, depth, width = x.shape[:batch], x.shape[-1], self.size(is_long=True)
        if count(x.shape[:-1]) * max(depth.value, 8) * width.value > 100 * MAX_ELEMENTS:
            return None
        if self.chance(0.3):
            order = [*range(batch), batch + 1, batch]
            other = self.transpose(
                self.source(x.dtype, [*leading, width, depth]), order
            )
        elif batch and self.chance(0.4):
            shape, axes = [*leading, depth, width], self.axes(batch)
            shared = self.source(x.dtype, without(shape, axes))
            other = self.broadcast(shared, shape, axes)
        else:
            other = self.source(x.dtype, [*leading, depth, width])
        return self.epilogue(self.dot(self.shrink(x), other), x.rank - 1)

    def grow_gram_matrix(self, x):
        if x.rank >= 2 and x.dtype != "i1":
            x = self.shrink(x)
            flipped = self.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])
            if x.shape[-2].value > x.shape[-1].value:
                x, flipped = flipped, x
            return self.dot(x, flipped)

    def windowed(self, x, apply):
        """Applies a conv or pool, in either layout that models use."""
        if x.rank < 3 or x.dtype == "i1" or count(x.shape[1:]) == 0:
            return None
        x = self.shrink(x)
        if self.chance(0.5):
            return apply(x)
        y = apply(self.transpose(x, [0, *range(2, x.rank), 1]))
        return self.transpose(y, [0, x.rank - 1, *range(1, x.rank - 1)])

    def grow_conv(self, x):
        def apply(x):
            channels, groups, window = x.shape[-1], 1, self.window(x.shape[1:-1])
            if channels.is_constant and self.chance(0.5):
                divisors = [g for g in (2, 3, 4) if channels.value % g == 0]
                groups = self.choose([channels.value, *divisors])
            filters = self.choose([1, 1, 2, 3, 16] if groups > 1 else TAIL_SIZES + [1])
            shape = [groups, *window.taps, channels // groups, filters]
            if groups == 1:
                shape[-2] = channels
            y = self.conv(x, self.source(x.dtype, shape), window)
            return self.epilogue(y, x.rank - 1)

        return self.windowed(x, apply) if count(x.shape) <= 3000 else None

    def grow_pool(self, x):
        return self.windowed(
            x, lambda x: self.pool(self.combiner(x), x, self.window(x.shape[1:-1]))
        )

    # Composites, whole and spelled out

    def grow_norm(self, x):
        if x.rank and x.dtype in FLOATS:
            name = self.choose(["softmax", "log_softmax", "layer_norm"])
            return self.normalize(name, self.shrink(x, 2), self.axes(x.rank))

    def normalize_batch(self, x, axis, make):
        statistics = [make(x.dtype, [x.shape[axis]]) for _ in range(4)]
        statistics[-1] = self.positive(statistics[-1])
        return self.batch_norm(x, statistics, axis)

    def grow_batch_norm(self, x):
        if x.rank and x.dtype in FLOATS:
            return self.normalize_batch(x, self.between(0, x.rank - 1), self.source)

    def grow_attention(self, x):
        if x.rank < 2 or x.dtype not in FLOATS or count(x.shape[:-1]) > 500:
            return None
        batch, keys = x.shape[:-2], self.size(is_long=True)
        key = self.source(x.dtype, [*batch, keys, x.shape[-1]])
        value = self.source(x.dtype, [*batch, keys, self.size(is_long=True)])
        bias = self.chance(0.5) and self.source(x.dtype, [*x.shape[:-1], keys])
        return self.attention(self.shrink(x), key, value, bias, self.chance(0.3))

    def grow_spelled_gelu(self, x):
        if x.dtype not in FLOATS:
            return None
        x = self.shrink(x, 2)
        if self.chance(0.5):
            name, u = "erf", self.with_number("mul", x, math.sqrt(0.5))
        else:
            cube = self.arithmetic("mul", self.arithmetic("mul", x, x), x)
            u = self.arithmetic("add", x, self.with_number("mul", cube, 0.044715))
            name, u = "tanh", self.with_number("mul", u, math.sqrt(2 / math.pi))
        curve = self.elementwise(name, [u], 1, 1.2 * u.error + rounding(x.dtype, 1, 36))
        half = self.with_number("mul", x, 0.5)
        return self.arithmetic("mul", half, self.with_number("add", curve, 1.0))

    def grow_spelled_norm(self, x):
        if x.rank == 0 or x.dtype not in FLOATS or count(x.shape) == 0:
            return None
        x, axes = self.shrink(x), self.axes(x.rank)
        kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        terms = count(x.shape[axis] for axis in axes)

        def reduce(combiner, y):
            return self.reshape(self.reduce(combiner, y, axes), kept)

        def spread(y):
            if self.chance(0.1):
                self.outputs.append(y)
            return self.broadcast(
                self.reshape(y, without(x.shape, axes)), x.shape, axes
            )

        if self.chance(0.5):
            shifted = self.arithmetic("sub", x, spread(reduce("max", x)))
            error = shifted.error + rounding(x.dtype, 1, 16)
            powers = self.elementwise("exp", [shifted], 1, error)
            return self.divide(powers, spread(reduce("add", powers)))

        def mean(y):
            return self.with_number("mul", reduce("add", y), 1 / terms)

        centred = self.arithmetic("sub", x, spread(mean(x)))
        total = self.with_number(
            "add", mean(self.arithmetic("mul", centred, centred)), 1
        )
        error = total.error + rounding(x.dtype, 3)
        return self.divide(centred, spread(self.elementwise("sqrt", [total], 3, error)))
