"""What the rules of a random graph choose from: sizes, types and operands."""

import random
import re

import numpy as np
from ir_model import FLOATS, INTEGERS, TYPES, Size, count, size_of
from ir_ops import Window, without
from random_case import Case

SMALL_SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8]
# Either side of the widths of vectors and register tiles.
TAIL_SIZES = [7, 8, 9, 13, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 67, 96, 130]
# Enough for threads to share a kernel, and for a sum to be split.
LONG_SIZES = [255, 256, 257, 521, 1031, 2053, 4099]

# About what compiling an op takes, where 1 is a simple kernel. The ops that are
# not here mostly fuse.
COSTS = {"dot": 3, "conv": 4, "attention": 5, "pool": 2.5, "pad": 2, "concat": 2}
COSTS |= dict.fromkeys(["softmax", "log_softmax", "layer_norm", "suppress"], 2.5)
COSTS |= dict.fromkeys(["reduce", "scatter", "cumulate", "argsort"], 1.5)
COSTS |= dict.fromkeys(["constant", "weight", "read"], 0)
FUSED_COST = 0.15


class Choices(Case):
    """`live` has the values that rules may grow from, the latest last.

    A value's bound keeps the operands of later ops in their domains, and its
    error only says whether anything has rounded: the tolerance is the oracle's.
    """

    def __init__(self, seed, call_count):
        super().__init__(seed, call_count)
        # NumPy's generator makes the arrays, but is slow at single numbers.
        self.dice = random.Random(seed)
        self.live, self.unread, self.symbols = [], {}, []
        # For each value, those that it is computed from, and what it costs.
        self.parents, self.costs, self.cost = {}, {}, 0
        self.depth = 0
        self.max_elements = 1500
        self.usual_type = "f32"
        self.has_special_values = False

    def choose(self, items):
        return self.dice.choice(items)

    def chance(self, probability):
        return self.dice.random() < probability

    def between(self, low, high):
        return self.dice.randint(low, high)

    # Sizes

    def open_size(self):
        """A new open dimension, with its value in each call."""
        largest = self.choose([3, 5, 7, 9, 11, 17, 19, 33, 37, 67])
        if self.max_elements > 10_000 and self.chance(0.5):
            largest = self.choose(LONG_SIZES)
        least = self.choose([0, 0, 1, 1, 3])
        others = [n for n in SMALL_SIZES + TAIL_SIZES if least <= n <= largest]
        values = [self.choose(others) for _ in self.calls]
        # Zeros share a call, since any one of them empties most tensors.
        values[-1] = least
        values[self.between(0, len(values) - 2)] = largest
        size = Size(f"n{len(self.arguments)}", largest, least)
        for call, value in zip(self.calls, values, strict=True):
            call[size.text] = value
        self.input("i8", [size])
        return size

    def size(self, is_long=False):
        if self.chance(0.008):
            return size_of(0)
        if self.symbols and self.chance(0.35):
            return self.choose(self.symbols)
        if self.max_elements > 10_000 and self.chance(0.3):
            return size_of(self.choose(LONG_SIZES))
        is_long = self.chance(0.6 if is_long else 0.15)
        return size_of(self.choose(TAIL_SIZES if is_long else SMALL_SIZES))

    def fits(self, shape, times=1):
        sizes = (max(size_of(size).value, 1) for size in shape)
        return count(sizes) <= 2 * times * self.max_elements

    def shape(self, rank, limit=None):
        limit = limit or self.max_elements
        while True:
            shape = [self.size(is_long=axis == rank - 1) for axis in range(rank)]
            if count(max(s.value, 1) for s in shape) <= limit:
                return shape

    def axes(self, rank):
        if self.chance(0.4):
            return [rank - 1]
        return sorted(self.dice.sample(range(rank), self.between(1, rank)))

    def window(self, sizes):
        """Windows that leave no negative size in any call."""
        axes = []
        for size in sizes:
            while True:
                taps, dilation = self.choose([1, 2, 3, 3, 5]), self.choose([1, 1, 1, 2])
                span = (taps - 1) * dilation + 1
                low, high = (self.between(0, taps - 1) for _ in range(2))
                if size.least + low + high >= span - (size.least < max(size.value, 1)):
                    break
            axes.append((taps, self.choose([1, 1, 2, 3]), dilation, low, high))
        return Window(*map(list, zip(*axes, strict=True)))

    # Values

    def emit(self, text, *rest, **options):
        value = super().emit(text, *rest, **options)
        self.record(value, text, COSTS.get(text.split()[0], FUSED_COST))
        return value

    def record(self, value, text, cost):
        self.values[value.name] = value
        self.parents[value.name] = re.findall(r"%(\w+)", text)
        self.costs[value.name] = cost
        self.cost += cost

    def is_made_by(self, x, op):
        return any(line.startswith(f"{x} = kiln.{op} ") for line in self.lines)

    def is_decisive(self, x):
        """Whether to round or compare `x`. A near tie tests nothing."""
        return x.error == 0 or self.chance(0.25)

    def dtype(self):
        return self.usual_type if self.chance(0.8) else self.choose(TYPES)

    def sample(self, dtype, shape):
        array = np.array(super().sample(dtype, shape))
        if self.has_special_values and dtype in FLOATS:
            special = self.random.choice([np.nan, np.inf, -np.inf, -0.0], array.shape)
            np.copyto(array, special, where=self.random.random(array.shape) < 0.02)
        return array

    def source(self, dtype, shape, draw=None):
        """An input, a weight or a constant."""
        shape = list(map(size_of, shape))
        is_small = all(size.is_constant for size in shape) and 0 < count(shape) <= 8
        if is_small and not draw and self.chance(0.2):
            numbers = self.random.integers(0, 2 if dtype == "i1" else 9, count(shape))
            array = numbers.reshape([size.value for size in shape])
            array = array / 4 - 1 if dtype in FLOATS else array
            kind = "x".join([*map(str, shape), dtype])
            text = f"constant dense<{array.tolist()}> : tensor<{kind}>"
            return self.emit(text, dtype, shape, 1.0, is_whole=True)
        return (self.weight if self.chance(0.4) else self.input)(dtype, shape, draw)

    def integers(self, low, high, shape):
        def draw(sizes):
            return self.random.integers(low, high, sizes, endpoint=True)

        return (self.weight if self.chance(0.3) else self.input)("i64", shape, draw)

    def cast(self, x, dtype):
        """Converts, but keeps the floats that come of integers small."""
        if x.dtype in INTEGERS and dtype in FLOATS and self.chance(0.9):
            x = self.elementwise("rem", [x, self.splat(x.dtype, x.shape, 5)])
        return self.convert(x, dtype, None if x.dtype in FLOATS else 4)

    def alike(self, x, dtype=None):
        kind = dtype or x.dtype, x.shape
        return [y for y in self.live if (y.dtype, y.shape) == kind]

    def partner(self, x, dtype=None):
        """Another operand for an elementwise op on `x`."""
        dtype = dtype or x.dtype
        alike = self.alike(x, dtype)
        if alike and self.chance(0.6 if len(alike) > 1 else 0.1):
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

    def expose(self, y):
        if self.depth == 0 and y not in self.outputs:
            self.outputs.append(y)

    def keep(self, y):
        """Records a result, and says whether other rules may grow from it."""
        self.unread[y] = None
        if self.chance(0.06):
            self.expose(y)
        is_usable = y.bound < 5000 and y.rank <= 5 and self.fits(y.shape)
        if is_usable:
            self.live.append(y)
        return is_usable

    def step(self, rules, x):
        """Tries one of `rules` on `x`. Gives its result, if that is usable."""
        y = self.choose(rules)(x)
        if not y:
            return None
        self.unread.pop(x, None)
        return y if self.keep(y) else None
