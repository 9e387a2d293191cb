"""The rules for the layers of real models: contractions, norms, quantization."""

import math
from dataclasses import replace

import numpy as np
from ir_model import FLOATS, count, numpy_type, signature
from ir_ops import Window, rounding, without
from random_choices import TAIL_SIZES
from random_ops import TensorRules


class LayerRules(TensorRules):
    # Contractions and windows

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

    def second_factor(self, x, shape, axis):
        """Weights for `x`, which are mostly quantized if it is."""
        if self.is_made_by(x, "dequantize") and self.chance(0.9):
            levels = self.source(self.choose(["i8", "i8", "ui8"]), shape)
            return self.dequantize(levels, *self.levels(levels, x.dtype, axis))
        return self.source(x.dtype, shape)

    def grow_dot(self, x):
        if x.rank == 0 or x.dtype == "i1":
            return None
        batch = self.between(0, x.rank - 1) if self.chance(0.4) else 0
        leading, depth, width = x.shape[:batch], x.shape[-1], self.size(is_long=True)
        if not self.fits([*x.shape[:-1], width]) or not self.fits(
            [*leading, depth, width], 4
        ):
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
            other = self.second_factor(x, [*leading, depth, width], -1)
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
        if x.rank < 3 or x.dtype == "i1":
            return None
        x = self.shrink(x)
        if self.chance(0.5):
            return apply(x)
        y = apply(self.transpose(x, [0, *range(2, x.rank), 1]))
        return self.transpose(y, [0, x.rank - 1, *range(1, x.rank - 1)])

    def grow_conv(self, x):
        def apply(x):
            channels, groups, window = x.shape[-1], 1, self.window(x.shape[1:-1])
            if channels.is_constant and channels.value and self.chance(0.5):
                divisors = [g for g in (2, 3, 4) if channels.value % g == 0]
                groups = self.choose([channels.value, *divisors])
            filters = self.choose([1, 1, 2, 3, 16] if groups > 1 else TAIL_SIZES + [1])
            while filters > 1 and not (
                self.fits([*x.shape[:-1], groups, filters], 2)
                and self.fits([*window.taps, channels, filters], 4)
            ):
                filters //= 2
            shape = [groups, *window.taps, channels // groups, filters]
            if groups == 1:
                shape[-2] = channels
            y = self.conv(x, self.second_factor(x, shape, -1), window)
            return self.epilogue(y, x.rank - 1)

        return self.windowed(x, apply)

    def grow_winograd(self, x):
        """A convolution with enough pixels and channels to be computed in tiles."""
        if x.dtype != "f32" or x.rank != 3 or count(x.shape) > 150:
            return None
        channels, filters = self.choose([24, 32, 35]), self.choose([24, 32, 41])
        pad = [self.between(int(size.least < 2), 1) for size in x.shape[1:]]
        shape = [*x.shape, channels]
        x = self.broadcast(self.shrink(x), shape, [3])
        x = self.arithmetic("mul", x, self.source("f32", shape))
        weights = self.weight("f32", [1, 3, 3, channels, filters])
        window = Window([3, 3], [1, 1], [1, 1], pad, pad)
        return self.epilogue(self.conv(x, weights, window), 3)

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
        if x.rank < 2 or x.dtype not in FLOATS:
            return None
        batch, keys, width = x.shape[:-2], self.size(True), self.size(True)
        shapes = [*x.shape[:-1], keys], [*x.shape[:-1], width], [*batch, keys, width]
        if not all(self.fits(shape, 2) for shape in shapes):
            return None
        key = self.source(x.dtype, [*batch, keys, x.shape[-1]])
        value = self.source(x.dtype, [*batch, keys, width])
        x = self.shrink(x)
        if self.chance(0.6):
            bias = self.chance(0.5) and self.source(x.dtype, shapes[0])
            return self.attention(x, key, value, bias, self.chance(0.3))
        order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        scores = self.shrink(self.dot(x, self.transpose(key, order)), 2)
        if self.chance(0.5):
            scores = self.arithmetic("add", scores, self.partner(scores))
        return self.dot(self.normalize("softmax", scores, [x.rank - 1]), value)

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
                self.expose(y)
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

    # Quantization

    def levels(self, x, real, axis=None):
        """A scale and a zero point for the levels `x`, perhaps one for each
        position along `axis`."""
        limits = np.iinfo(numpy_type(x.dtype))
        step = 2.0 ** (1 - min(limits.bits, 12))
        middle = (limits.min + limits.max + 1) // 2
        zero = middle + self.choose([0, 0, -5, 3]) if self.chance(0.8) else limits.min
        zero = self.splat(x.dtype, x.shape, max(zero, -(2**15)))
        if axis is None or x.rank == 0 or self.chance(0.5):
            return self.splat(real, x.shape, step * self.choose([1, 0.75, 1.25])), zero
        axis %= x.rank
        scales = self.weight(
            real,
            [x.shape[axis]],
            lambda shape: step * self.random.integers(8, 25, shape) / 16,
        )
        return self.broadcast(scales, x.shape, without(range(x.rank), [axis])), zero

    def dequantize(self, x, scale, zero):
        text = f"dequantize {x}, {scale}, {zero} : {x.type} -> "
        # The bound is a typical one, which spares what follows a scaling.
        return self.emit(text, scale.dtype, x.shape, 1, rounding(scale.dtype, 1))

    def grow_quantize(self, x):
        if x.dtype not in ("f16", "bf16", "f32"):
            return None
        x, dtype = self.shrink(x, 2), self.choose(["i8", "ui8"] * 3 + ["i16", "ui16"])
        scale, zero = self.levels(
            replace(x, dtype=dtype), x.dtype, self.choose([None, -1])
        )
        clip = " levels [3, 100]" * self.chance(0.15)
        text = f"quantize {x}, {scale}, {zero}{clip} : {x.type} -> "
        y = self.emit(text, dtype, x.shape)
        return self.dequantize(y, scale, zero) if self.chance(0.8) else y

    def grow_dequantize(self, x):
        if x.dtype in ("i8", "ui8", "i16", "ui16", "i32"):
            real = self.choose(["f32", "f32", "f32", "f16", "bf16", "i32"])
            if real != "i32":
                return self.dequantize(x, *self.levels(x, real, self.between(0, 4)))
            scale, zero = self.splat(real, x.shape, 3), self.splat(x.dtype, x.shape, 2)
            return self.dequantize(x, scale, zero)

    def grow_quantized_layer(self, x):
        x = self.grow_quantize(x) if x.rank and x.dtype == "f32" else None
        y = x and self.choose([self.grow_dot, self.grow_conv, self.grow_pool])(x)
        if y and self.chance(0.6):
            return self.grow_quantize(y) or y
        return y or x

    def grow_block_weights(self, x):
        if x.dtype != "f32" or x.rank == 0 or not x.shape[-1].is_constant:
            return None
        rows, columns = x.shape[-1].value, self.choose(TAIL_SIZES)
        if not self.fits([*x.shape[:-1], columns]):
            return None
        bits, block = self.choose([4, 8]), self.choose([4, 8, 16, 32])
        per_word = 32 // bits if rows % (32 // bits) == 0 and self.chance(0.5) else 1
        dtype, top = ("ui8", 2**bits) if per_word == 1 else ("ui32", 2**32)
        make = self.weight if self.chance(0.8) else self.input
        blocks = [-(-rows // block), columns]

        def draw(top, unit=1):
            return lambda shape: self.random.integers(0, top, shape) * unit

        operands = [make(dtype, [rows // per_word, columns], draw(top))]
        operands.append(make("f32", blocks, draw(64, 2.0 ** (-6 - bits))))
        text = f"dequantize_blocks {operands[0]}, {operands[1]}"
        if self.chance(0.5):
            operands.append(make("f32", blocks, draw(2**bits)))
            text += f" zero {operands[2]}"
        text += f" block {block} bits {bits} : {signature(*operands)}"
        weights = self.emit(text, "f32", [rows, columns], 1, rounding("f32", 1))
        # The op has no derivative, so nothing may ask for one by its operands.
        self.parents[weights.name] = []
        return self.epilogue(self.dot(self.shrink(x), weights), x.rank - 1)
