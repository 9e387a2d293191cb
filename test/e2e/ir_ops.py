"""Each op of the kiln dialect, with how it carries magnitudes and errors."""

import math

import numpy as np
from ir_model import EPSILON, FLOATS, Model, count, signature, size_of, spell

MATH_OPS = ["sqrt", "exp", "expm1", "log", "log1p", "sigmoid", "erf"]
MATH_OPS += ["sin", "cos", "tan", "asin", "acos", "atan"]
MATH_OPS += ["sinh", "cosh", "tanh", "asinh", "acosh", "atanh"]


def rounding(dtype, bound, terms=0):
    """The error of rounding a result, after summing `terms` in any order."""
    if dtype not in FLOATS:
        return 0.0
    accumulator = min(EPSILON[dtype], EPSILON["f32"])
    # Below this, f16 is subnormal.
    bound = max(bound, 2.0**-14)
    return bound * (EPSILON[dtype] + accumulator * math.sqrt(terms))


def without(shape, axes):
    return [size for axis, size in enumerate(shape) if axis not in axes]


class Window:
    """The windows of a conv or pool. Each list has one entry per spatial axis."""

    def __init__(self, taps, strides, dilations, low, high):
        self.taps, self.strides, self.dilations = taps, strides, dilations
        self.low, self.high = low, high

    def output(self, sizes):
        lists = self.taps, self.strides, self.dilations, self.low, self.high
        return [
            (size + low + high - ((taps - 1) * dilation + 1)) // stride + 1
            for size, taps, stride, dilation, low, high in zip(
                sizes, *lists, strict=True
            )
        ]

    def __str__(self):
        names = "strides", "dilations", "low", "high"
        return " ".join(f"{name} {spell(getattr(self, name))}" for name in names)


class Ops(Model):
    def elementwise(self, name, operands, bound=0.0, error=0.0):
        text = f"{name} {', '.join(map(str, operands))} : "
        return self.emit(text, operands[-1].dtype, operands[-1].shape, bound, error)

    def arithmetic(self, name, a, b):
        """add, sub, mul, max or min."""
        if name in ("max", "min"):
            bound, error = max(a.bound, b.bound), max(a.error, b.error)
            return self.elementwise(name, [a, b], bound, error)
        bound, error = a.bound + b.bound, a.error + b.error
        if name == "mul":
            bound = a.bound * b.bound
            error = a.error * b.bound + b.error * a.bound
        return self.elementwise(name, [a, b], bound, error + rounding(a.dtype, bound))

    def with_number(self, name, x, number):
        return self.arithmetic(name, x, self.splat(x.dtype, x.shape, number))

    def shrink(self, x, bound=1.0):
        """Scales floats by a power of two, to magnitudes of at most `bound`."""
        if x.dtype not in FLOATS or not bound < x.bound < math.inf:
            return x
        return self.with_number("mul", x, 2.0 ** -math.ceil(math.log2(x.bound / bound)))

    def positive(self, x):
        """Maps floats into [1.25, 2.25]."""
        return self.with_number("add", self.shrink(x, 0.5), 1.75)

    def math(self, name, x):
        """Applies a function where it and its slope are below 3 in magnitude."""
        needs_positive = name in ("sqrt", "log", "log1p", "acosh")
        x = self.positive(x) if needs_positive else self.shrink(x, 0.5)
        error = 3 * x.error + rounding(x.dtype, 3, terms=25)
        return self.elementwise(name, [x], 3, error)

    def divide(self, a, positive):
        """Divides by something that is at least 1."""
        error = a.error + a.bound * positive.error + rounding(a.dtype, a.bound)
        return self.elementwise("div", [a, positive], a.bound, error)

    def compare(self, predicate, a, b):
        text = f"compare {predicate} {a}, {b} : {a.type}"
        return self.emit(text, "i1", a.shape, is_whole=True)

    def select(self, condition, a, b):
        bound, error = max(a.bound, b.bound), max(a.error, b.error)
        return self.elementwise("select", [condition, a, b], bound, error)

    def convert(self, x, dtype, bound=None):
        bound = x.bound if bound is None else bound
        error = x.error and x.error + rounding(dtype, bound)
        return self.emit(f"convert {x} : {x.type} -> ", dtype, x.shape, bound, error)

    def view(self, text, x, shape):
        return self.emit(f"{text} : {x.type} -> ", x.dtype, shape, x.bound, x.error)

    def reshape(self, x, shape):
        return self.view(f"reshape {x}", x, shape)

    def transpose(self, x, order):
        shape = [x.shape[axis] for axis in order]
        return self.view(f"transpose {x} by {spell(order)}", x, shape)

    def broadcast(self, x, shape, axes):
        return self.view(f"broadcast {x} along {spell(axes)}", x, shape)

    def move(self, text, operands, shape):
        """An op whose elements are those of its operands."""
        data = [x for x in operands if x.dtype == operands[0].dtype]
        bound, error = max(x.bound for x in data), max(x.error for x in data)
        text = f"{text} : {signature(*operands)}"
        return self.emit(text, operands[0].dtype, shape, bound, error)

    def pad(self, x, fill, low, high):
        shape = [size + a + b for size, a, b in zip(x.shape, low, high, strict=True)]
        text = f"pad {x}, {fill} low {spell(low)} high {spell(high)}"
        return self.move(text, [x, fill], shape)

    def concat(self, parts, axis):
        shape = list(parts[0].shape)
        for part in parts[1:]:
            shape[axis] += part.shape[axis]
        text = f"concat {', '.join(map(str, parts))} along {axis}"
        return self.move(text, parts, shape)

    def gather(self, x, indices, axis, batch):
        shape = x.shape[:axis] + indices.shape[batch:] + x.shape[axis + 1 :]
        text = f"gather {x}[{indices}] along {axis} batch {batch}"
        return self.move(text, [x, indices], shape)

    def combine(self, text, combiner, x, terms, shape):
        """An op that combines up to `terms` elements; for mul, of magnitude <= 1."""
        bound, error = x.bound, x.error
        if combiner == "add":
            bound *= terms
            error = error * terms + rounding(x.dtype, bound, terms)
        elif combiner == "mul":
            bound, error = 1.0, error * terms + rounding(x.dtype, 1, terms**2)
        elif terms == 0:
            bound = math.inf
        return self.emit(text, x.dtype, shape, bound, error)

    def reduce(self, combiner, x, axes):
        text = f"reduce {combiner} {x} along {spell(axes)} : {x.type} -> "
        terms = count(x.shape[axis] for axis in axes)
        return self.combine(text, combiner, x, terms, without(x.shape, axes))

    def pool(self, combiner, x, window):
        text = f"pool {combiner} {x} sizes {spell(window.taps)} {window} : "
        shape = [x.shape[0], *window.output(x.shape[1:-1]), x.shape[-1]]
        terms = count(window.taps)
        return self.combine(text + signature(x), combiner, x, terms, shape)

    def contract(self, text, a, b, terms, shape):
        bound = a.bound * b.bound * terms
        error = (a.error * b.bound + b.error * a.bound) * terms
        error += rounding(a.dtype, bound, terms + 4)
        return self.emit(f"{text} : {signature(a, b)}", a.dtype, shape, bound, error)

    def dot(self, a, b):
        shape = a.shape[:-1] + b.shape[-1:]
        return self.contract(f"dot {a}, {b}", a, b, a.shape[-1].value, shape)

    def conv(self, x, w, window):
        shape = [x.shape[0], *window.output(x.shape[1:-1]), w.shape[0] * w.shape[-1]]
        terms = count(w.shape[1:-1])
        return self.contract(f"conv {x}, {w} {window}", x, w, terms, shape)

    def normalize(self, name, x, axes):
        """softmax, log_softmax or layer_norm."""
        terms = count(x.shape[axis] for axis in axes)
        text = f"{name} {x} along {spell(axes)}"
        bound = 1.0
        if name == "log_softmax":
            bound = 2 * x.bound + math.log(terms + 1)
        elif name == "layer_norm":
            # This epsilon keeps a row of nearly equal elements well conditioned.
            text, bound = text + " epsilon 1.0", 2 * x.bound
        error = 4 * x.error + rounding(x.dtype, bound, 4 * terms + 64 * (1 + x.bound))
        return self.emit(text + " : ", x.dtype, x.shape, bound, error)

    def batch_norm(self, x, statistics, axis):
        """The scale, bias and mean are at most 1, and the variance at least 1."""
        operands = ", ".join(map(str, [x, *statistics]))
        bound = x.bound + 2
        error = x.error + bound * statistics[-1].error + rounding(x.dtype, bound, 16)
        text = f"batch_norm {operands} along {axis} epsilon 0.001 : "
        text += f"{x.type}, {statistics[0].type}"
        return self.emit(text, x.dtype, x.shape, bound, error, is_whole=True)

    def attention(self, query, key, value, bias=None, zero_nan=False):
        """All operands have magnitudes of at most 1."""
        operands = [query, key, value] + ([bias] if bias else [])
        depth, keys = key.shape[-1].value, key.shape[-2].value
        text = f"attention {query}, {key}, {value}"
        text += f" bias {bias}" if bias else ""
        text += f" scale {2 / max(depth, 1):.6e}" + " zero_nan" * zero_nan
        error = 4 * sum(x.error for x in operands)
        error += rounding(query.dtype, 1, 16 * (depth + keys + 4))
        shape = query.shape[:-1] + (size_of(value.shape[-1]),)
        return self.emit(
            f"{text} : {signature(*operands)}", query.dtype, shape, 1.0, error
        )

    def attend_to_extremes(self, dtype):
        """Attention, without and with zero_nan, over scores that are not finite."""
        bias = np.zeros([8, 150])
        bias[0] = -np.inf
        bias[1, :140] = bias[2, 3:] = -np.inf
        bias[3, 70], bias[4, 70], bias[5, 0] = np.nan, np.inf, np.inf
        # The lowest number swallows the scores, unless it is f16's.
        bias[6] = -(2.0**15 if dtype == "f16" else 2.0**127)
        bias[7, 149] = 6
        array = self.sample(dtype, [150, 16])
        array[90, 1], array[10, 2] = np.inf, np.nan
        query, key = (self.input(dtype, [n, 16]) for n in bias.shape)
        value = self.input(dtype, array.shape, array)
        bias = self.input(dtype, bias.shape, bias)
        return [self.attention(query, key, value, bias, flag) for flag in (False, True)]
