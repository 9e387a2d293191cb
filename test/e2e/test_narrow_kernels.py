"""Contractions of bytes, 16-bit floats and block weights, on each CPU's path."""

import re

import numpy as np
import pytest
from harness import also_on_the_emulator, call_kiln
from ir_model import signature
from ir_ops import Ops, Window
from test_sweeps import GROUPINGS, IMAGES, WINDOWS, sweep

on_both_targets = also_on_the_emulator(every=1)

# The two operands' types. Those of bytes come twice as often.
PAIRS = [("ui8", "i8"), ("ui8", "i8"), ("i8", "i8"), ("ui8", "ui8"), ("i8", "ui8")]
PAIRS += [("bf16", "bf16"), ("bf16", "bf16"), ("f16", "f16"), ("f32", "f16")]


class NarrowOps(Ops):
    def widened(self, make, dtype, shape, extreme=False):
        """An operand in `dtype`, converted to the type of its sums."""
        if dtype in ("i8", "ui8"):
            sizes = [getattr(size, "value", size) for size in shape]
            low, high = (-128, 127) if dtype == "i8" else (0, 255)
            array = self.random.integers(low, high, sizes, endpoint=True)
            if extreme:
                array[...] = low or high
            x, wide = make(dtype, shape, array), "i32"
        elif dtype == "f32":
            return make(dtype, shape)
        else:
            x, wide = make(dtype, shape), "f32"
        text = f"convert {x} {{on_load}} : {x.type} -> "
        return self.emit(text, wide, x.shape, x.bound)

    def block_weights(self, k, n, block, bits, zeros):
        blocks = -(-k // block)
        q = self.weight("ui8", [k, n], self.random.integers(0, 2**bits, [k, n]))
        scales = self.random.uniform(-1, 1, [blocks, n]) / 2**bits
        if zeros != "real":
            scales = scales.astype(np.float16)
        operands = [q, self.weight("f32", [blocks, n], scales)]
        text = f"dequantize_blocks {q}, {operands[1]}"
        if zeros:
            points = self.random.uniform(0, 2**bits, [blocks, n])
            points = points if zeros == "real" else np.floor(points)
            operands.append(self.weight("f32", [blocks, n], points))
            text += f" zero {operands[2]}"
        text += f" block {block} bits {bits} : {signature(*operands)}"
        return self.emit(text, "f32", [k, n], 1.0, 2.0**-23)


@on_both_targets
@sweep(
    [(), (), (3,)],
    [0, 1, 2, 7, 13, 50],
    [1, 3, 4, 16, 67, 300],
    [1, 3, 16, 17, 47, 65, 130],
    ["weight", "weight", "input", "symbolic", "transposed"],
    PAIRS,
    size=24,
)
def test_dot_sizes(cases, tmp_path):
    model = NarrowOps(seed=1)
    for batch, m, k, n, kind, (left, right) in cases:
        m, last = model.symbol(m), len(batch) + 1
        if kind == "symbolic":
            k, n = model.symbol(k), model.symbol(n)
        if kind == "transposed":
            a = model.widened(model.input, left, [*batch, k, m])
            a = model.transpose(a, [*range(len(batch)), last, last - 1])
        else:
            a = model.widened(model.input, left, [*batch, m, k])
        make = model.input if kind in ("input", "symbolic") else model.weight
        y = model.dot(a, model.widened(make, right, [*batch, k, n]))
        model.outputs.append(model.arithmetic("add", y, model.input(y.dtype, y.shape)))
    model.check(tmp_path)


@on_both_targets
@sweep(
    [1, 2],
    IMAGES,
    WINDOWS,
    [*GROUPINGS, (1, 64, 20), (1, 70, 16), (2, 3, 5)],
    [True, True, False],
    PAIRS,
    size=16,
)
def test_conv_sizes(cases, tmp_path):
    model = NarrowOps(seed=2)
    for batch, sizes, window, (groups, c, f), is_constant, (left, right) in cases:
        shape = [*map(model.symbol, [batch, *sizes]), groups * c]
        x = model.widened(model.input, left, shape)
        window = Window(*([n] * len(sizes) for n in window))
        make = model.weight if is_constant else model.input
        w = model.widened(make, right, [groups, *window.taps, c, f])
        model.outputs.append(model.conv(x, w, window))
    model.check(tmp_path)


@pytest.mark.usefixtures("vectors")
@pytest.mark.parametrize("columns", [16, 24, 48, 64, 150])
def test_an_epilogue_rounds_and_saturates_as_the_interpreter_does(columns, tmp_path):
    """Quarters of a level make ties, and the addend has every kind of extreme."""
    model = NarrowOps(seed=7)
    extremes = [0, 0.5, 300, 32767, 32768, 65536, 2**31, 2**32, 1e30, np.inf]
    for dtype, zero, levels, rows in [
        ("ui8", 0, "", 13),
        ("ui8", 128, "", 1),
        ("ui8", 255, "", 2),
        ("ui8", 7, " levels [7, 200]", 13),
        ("i8", 0, "", 7),
        ("i8", -128, "", 13),
        ("i8", 127, "", 1),
        ("i8", -3, " levels [-127, 127]", 13),
        ("i8", 5, " levels [0, 100]", 13),
        ("i8", -20, " levels [-128, -10]", 13),
    ]:
        shape, draw = [model.symbol(rows), columns], model.random.integers
        a = model.input("f32", [shape[0], 8], draw(-20, 21, [rows, 8]) / 4)
        y = model.dot(a, model.weight("f32", [8, columns], draw(-20, 21, [8, columns])))
        addend = model.random.choice(extremes + [0] * 20, [rows, columns])
        addend *= model.random.choice([-1, 1], addend.shape)
        x = model.input("f32", shape, addend)
        y = model.emit(f"add {y}, {x} : ", "f32", shape)
        scale, zero = model.splat("f32", shape, 1), model.splat(dtype, shape, zero)
        text = f"quantize {y}, {scale}, {zero}{levels} : {y.type} -> "
        model.outputs.append(model.emit(text, dtype, shape))
    model.check(tmp_path)


@pytest.mark.parametrize("cpu", ["x86-64-v3", "x86-64-v4"])
@pytest.mark.parametrize(("dtype", "zero"), [("ui8", 0), ("ui8", 7), ("i8", -2)])
def test_an_epilogue_packs_its_bytes(cpu, dtype, zero, tmp_path):
    model = NarrowOps(seed=8)
    y = model.dot(model.input("f32", [12, 8]), model.weight("f32", [8, 64]))
    scale, zero = model.splat("f32", y.shape, 1), model.splat(dtype, y.shape, zero)
    text = f"quantize {y}, {scale}, {zero} : {y.type} -> "
    model.outputs.append(model.emit(text, dtype, y.shape))
    model.save(tmp_path)
    flags = "--triple=x86_64-linux-gnu", f"--cpu={cpu}", "--emit=asm"
    code = call_kiln("compile", tmp_path / "model.mlir", *flags)
    assert "vpackssdw" in code and "vmaxps" not in code


@pytest.mark.usefixtures("vectors")
def test_tiles_that_lie_in_the_padding_or_span_images(tmp_path):
    model = NarrowOps(seed=9)
    for batch, sizes, window in [
        (1, (7, 7), (3, 1, 1, 1, 1)),
        (3, (2, 2), (3, 1, 1, 1, 1)),
        (2, (3, 13), (3, 2, 2, 6, 7)),
        (1, (1, 20), (5, 1, 1, 2, 2)),
        (2, (2, 3, 8), (2, 1, 3, 4, 2)),
    ]:
        window = Window(*([n] * len(sizes) for n in window))
        for left, right in ("ui8", "i8"), ("f32", "f32"):
            shape = [*map(model.symbol, [batch, *sizes]), 64]
            x = model.widened(model.input, left, shape)
            w = model.widened(model.weight, right, [1, *window.taps, 64, 5])
            model.outputs.append(model.conv(x, w, window))
    model.check(tmp_path)


@pytest.mark.usefixtures("vectors")
def test_the_largest_bytes_do_not_saturate_in_deep_sums(tmp_path):
    model = NarrowOps(seed=3)
    for left, right in PAIRS[1:5]:
        a = model.widened(model.input, left, [13, 20001], extreme=True)
        b = model.widened(model.weight, right, [20001, 70], extreme=right == "i8")
        model.outputs.append(model.dot(a, b))
    model.check(tmp_path)


@pytest.mark.usefixtures("vectors")
def test_shared_operands_and_padding_that_is_not_zero(tmp_path):
    model = NarrowOps(seed=4)
    image = model.input(
        "ui8", [2, 9, 8, 3], model.random.integers(0, 256, [2, 9, 8, 3])
    )
    padded = model.pad(image, model.splat("ui8", [], 77), [0, 1, 1, 0], [0, 1, 1, 0])
    w = model.widened(model.weight, "i8", [1, 3, 3, 3, 18])
    for x in image, padded:
        x = model.convert(x, "i32")
        for edge in 0, 1:
            window = Window([3, 3], [1, 1], [1, 1], [edge] * 2, [edge] * 2)
            model.outputs.append(model.conv(x, w, window))
    model.outputs += [model.convert(image, dtype) for dtype in ("f32", "i8", "i16")]
    model.check(tmp_path)


@on_both_targets
@sweep(
    [0, 1, 2, 7, 20],
    [(8, 8), (64, 32), (96, 16), (70, 32), (67, 67), (33, 100), (30, 6)],
    [1, 3, 16, 47, 130],
    [4, 8],
    [None, "whole", "real"],
    ["dot", "dot", "dot", "transposed"],
    size=16,
)
def test_block_weight_sizes(cases, tmp_path):
    model = NarrowOps(seed=5)
    for m, (k, block), n, bits, zeros, kind in cases:
        w = model.block_weights(k, n, block, bits, zeros)
        if kind == "transposed":
            w = model.transpose(w, [1, 0])
        y = model.dot(model.input("f32", [model.symbol(m), w.shape[0]]), w)
        model.outputs.append(model.arithmetic("add", y, model.input("f32", y.shape)))
    model.check(tmp_path)


@pytest.mark.parametrize(
    ("triple", "cpu", "types", "instruction"),
    [
        ("x86_64", "znver4", ("ui8", "i8"), r"vpdpbusd\s.*%zmm"),
        ("x86_64", "alderlake", ("ui8", "i8"), r"\{vex\}\s+vpdpbusd\s.*%ymm"),
        ("x86_64", "x86-64-v4", ("ui8", "i8"), r"vpmaddwd\s.*%zmm"),
        ("x86_64", "x86-64-v3", ("ui8", "i8"), r"vpmaddwd\s.*%ymm"),
        ("x86_64", "x86-64-v2", ("ui8", "i8"), r"\spmaddwd\s"),
        ("x86_64", "znver4", ("bf16", "bf16"), r"vdpbf16ps\s.*%zmm"),
        ("aarch64", "neoverse-n1", ("i8", "i8"), r"sdot\s"),
        ("aarch64", "neoverse-v1", ("bf16", "bf16"), r"bfdot\s"),
    ],
)
def test_instructions(triple, cpu, types, instruction, tmp_path):
    model = NarrowOps(seed=6)
    a = model.widened(model.input, types[0], [48, 256])
    model.outputs.append(model.dot(a, model.widened(model.weight, types[1], [256, 64])))
    model.save(tmp_path)
    flags = f"--triple={triple}-linux-gnu", f"--cpu={cpu}", "--emit=asm"
    assert re.search(instruction, call_kiln("compile", tmp_path / "model.mlir", *flags))
