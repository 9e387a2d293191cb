"""The rules by which a random graph grows, for ops without regions or state.

Each `grow_*` method extends the graph from a value and gives the new one, or
gives None if it does not apply.
"""

from dataclasses import replace

import numpy as np
from ir_model import FLOATS, TYPES, count, signature, size_of
from ir_ops import MATH_OPS, rounding, without
from random_choices import Choices

COMBINERS = ["add", "add", "max", "min", "mul"]


class TensorRules(Choices):
    # Elementwise ops

    def grow_arithmetic(self, x):
        names = ["max", "min"] + ["add", "sub", "mul"] * 2 * (x.dtype != "i1")
        operands = [self.shrink(x, 16), self.shrink(self.partner(x), 16)]
        return self.arithmetic(self.choose(names), *operands[:: self.choose([1, -1])])

    def grow_math(self, x):
        if x.dtype in FLOATS:
            return self.math(self.choose(MATH_OPS), x)

    def grow_activation(self, x):
        if x.dtype not in FLOATS:
            return None
        name = self.choose(["max", "max", "tanh", "sigmoid", "gelu"])
        if name == "max":
            return self.with_number("max", x, 0.0)
        text = f"{name} {x}{' approximate' * (name == 'gelu' and self.chance(0.5))} : "
        bound = x.bound if name == "gelu" else 1
        return self.emit(text, x.dtype, x.shape, bound, rounding(x.dtype, bound))

    def grow_opaque(self, x):
        name = (
            self.choose(["opaque", "stop_gradient"]) if x.dtype in FLOATS else "opaque"
        )
        # On one rank this is the identity too.
        if (
            name == "opaque"
            and x.dtype in ("f32", "f64", "i64")
            and len(self.lines) % 4
        ):
            name = "all_reduce " + ("add", "max", "min")[len(self.lines) % 3]
        return self.elementwise(name, [x], x.bound, x.error)

    def grow_sign(self, x):
        if x.dtype != "i1":
            return self.elementwise(self.choose(["neg", "abs"]), [x], x.bound, x.error)

    def grow_round(self, x):
        if x.dtype in FLOATS and self.is_decisive(x):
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
        if self.is_decisive(x) and self.chance(0.3):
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
        if self.is_decisive(x):
            predicate = self.choose(["eq", "ne", "lt", "le", "gt", "ge"])
            return self.compare(predicate, x, self.partner(x))

    def grow_select(self, x):
        return self.select(self.partner(x, "i1"), x, self.partner(x))

    def grow_convert(self, x):
        dtype = "f32" if self.chance(0.3) else self.choose(TYPES)
        if self.is_decisive(x) or dtype in FLOATS:
            return self.cast(x, dtype)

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
        if self.fits([*x.shape, size]):
            return self.broadcast(x, [*x.shape[:axis], size, *x.shape[axis:]], [axis])

    def grow_slice(self, x):
        shape, starts, steps = list(x.shape), [0] * x.rank, [1] * x.rank
        for axis, size in enumerate(x.shape):
            if size.value and self.chance(0.5):
                skipped = self.between(0, min(size.value - 1, 3))
                step = steps[axis] = self.choose([1, 1, 2, 3, -1, -2])
                starts[axis] = skipped if step > 0 else size - (skipped + 1)
                shape[axis] = (size - (skipped + 1)) // abs(step) + 1
                if shape[axis].least < 0:
                    shape[axis] = shape[axis].at_least(0)
                if self.chance(0.3):
                    most = self.between(1, shape[axis].value)
                    fits = most <= shape[axis].least
                    shape[axis] = most if fits else shape[axis].at_most(most)
        return self.cut(x, shape, starts, steps) if x.rank else None

    def grow_reverse(self, x):
        if x.rank:
            return self.cut(x, x.shape, [size - 1 for size in x.shape], [-1] * x.rank)

    def grow_pad(self, x):
        if x.rank == 0:
            return None
        low, high = [0] * x.rank, [0] * x.rank
        for _ in range(self.between(1, 2)):
            self.choose([low, high])[self.between(0, x.rank - 1)] = self.between(1, 3)
        if self.chance(0.2):
            self.choose([low, high])[self.between(0, x.rank - 1)] = self.size()
        is_zero = x.dtype != "i1" and self.chance(0.5)
        fill = self.splat(x.dtype, [], 0) if is_zero else self.source(x.dtype, [])
        return self.pad(x, fill, low, high)

    def grow_concat(self, x):
        if x.rank == 0:
            return None
        axis, parts = self.between(0, x.rank - 1), [x]
        for _ in range(self.choose([1, 1, 2])):
            shape = [*x.shape[:axis], self.size(), *x.shape[axis + 1 :]]
            part = self.partner(x) if self.chance(0.5) else self.source(x.dtype, shape)
            parts.insert(self.between(0, len(parts)), part)
        return self.concat(parts, axis)

    def indexing(self, x):
        """Indices, a few of them out of range, with their axis and batch rank."""
        axis = self.between(0, x.rank - 1)
        batch = self.between(0, axis) if self.chance(0.4) else 0
        shape = [*x.shape[:batch], *self.shape(self.between(0, 2), limit=20)]
        return self.integers(-1, x.shape[axis].value, shape), axis, batch

    def grow_gather(self, x):
        if x.dtype == "i64" and self.chance(0.5):
            table = self.source(self.dtype(), self.shape(self.between(1, 2), limit=200))
            return self.gather(table, x, 0, 0)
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
        if x.rank and x.dtype != "i1" and self.is_decisive(x):
            order = self.choose(["", " descending"])
            return self.emit(f"argsort {x}{order} : {x.type} -> ", "i64", x.shape)

    def grow_suppress(self, x):
        if x.rank != 3 or x.dtype != "f32" or not self.is_decisive(x):
            return None

        def draw_boxes(shape):
            # On a grid, so that overlaps are exact, and often equal.
            low, extent = self.random.integers(0, 5, [2, *shape[:-1], 2]) / 4
            return np.concatenate([low, low + extent], axis=-1)

        boxes = self.source("f32", [x.shape[0], x.shape[2], 4], draw_boxes)
        operands = [boxes, x, self.source("i1", x.shape)]
        operands += [self.splat("f32", [], self.choose([0.0, 0.25, 0.5]))]
        operands += [self.integers(-1, 9, [])]
        text = "suppress {}, {}, {} above {} limit {} : ".format(*operands)
        return self.emit(text + signature(*operands), "i64", x.shape)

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
