"""Writes a model in kiln IR, and compares compiled code with the interpreter.

Each value carries a bound on its magnitude, and one on how far two right
implementations may differ on it. The second is the tolerance, so a value that
involves no rounding must match exactly.
"""

import json
import math
import os
import struct
import subprocess
from dataclasses import dataclass

import numpy as np
from harness import KILN, with_extra_flags

RUN_ALL = os.environ.get("KILN_TEST_ALL") == "1"

EPSILON = {"f16": 2.0**-10, "bf16": 2.0**-7, "f32": 2.0**-23, "f64": 2.0**-52}
FLOATS = list(EPSILON)
INTEGERS = [sign + f"i{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES = ["i1", *INTEGERS, *FLOATS]


def numpy_type(dtype):
    """The type of an array for `dtype`. NumPy has no bf16."""
    special = {"i1": "bool", "bf16": "float32"}
    name = dtype.replace("i", "int").replace("f", "float")
    return np.dtype(special.get(dtype, name))


@dataclass(frozen=True)
class Size:
    """A size as the IR spells it, and its largest and least value in any call."""

    text: str
    value: int
    least: int

    def _join(self, template, other, function):
        other = size_of(other)
        value = function(self.value, other.value)
        if self.is_constant and other.is_constant:
            return size_of(value)
        least = function(self.least, other.least)
        return Size(template.format(self, other), value, least)

    @property
    def is_constant(self):
        return self.text == str(self.value)

    def __add__(self, other):
        return self._join("({} + {})", other, int.__add__) if other else self

    def __sub__(self, other):
        return self._join("({} - ({}))", other, int.__sub__) if other else self

    def __mul__(self, other):
        return self._join("{}*{}", other, int.__mul__)

    def __floordiv__(self, other):
        return self._join("floordiv({}, {})", other, int.__floordiv__)

    def at_least(self, other):
        return self._join("max({}, {})", other, max)

    def at_most(self, other):
        return self._join("min({}, {})", other, min)

    def __str__(self):
        return self.text


def size_of(size):
    return size if isinstance(size, Size) else Size(str(size), int(size), int(size))


def count(shape):
    return math.prod(size_of(size).value for size in shape)


def spell(items):
    return "[" + ", ".join(map(str, items)) + "]"


@dataclass(frozen=True)
class Value:
    name: str
    dtype: str
    shape: tuple
    bound: float = 0.0
    error: float = 0.0

    @property
    def type(self):
        return f"!kiln.tensor<{spell(self.shape)}, {self.dtype}>"

    @property
    def rank(self):
        return len(self.shape)

    def __str__(self):
        return "%" + self.name


def signature(*operands):
    return "(" + ", ".join(operand.type for operand in operands) + ") -> "


class Model:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.lines, self.arguments, self.outputs = [], [], []
        self.inputs, self.weights, self.variables = {}, {}, {}

    def emit(self, text, dtype, shape, bound=0.0, error=0.0, is_whole=False):
        """Adds the op `text`. Unless it `is_whole`, it lacks its result's type."""
        shape = tuple(map(size_of, shape))
        if dtype not in FLOATS:
            bound = error = 0.0
        value = Value(f"v{len(self.lines)}", dtype, shape, bound, error)
        text += "" if is_whole else value.type
        self.lines.append(f'{value} = kiln.{text} loc("{value.name}")')
        return value

    def symbol(self, value):
        """A new open dimension."""
        size = Size(f"n{len(self.arguments)}", int(value), int(value))
        self.input("i8", [size])
        return size

    def sample(self, dtype, shape):
        """Any integers, or floats of magnitude up to 1, often with ties."""
        shape = [size_of(size).value for size in shape]
        kind = numpy_type(dtype)
        if dtype == "i1":
            return self.random.random(shape) < 0.5
        if dtype in INTEGERS:
            limits = np.iinfo(kind)
            wide = self.random.random() < 0.3
            ends = (limits.min, limits.max) if wide else (max(limits.min, -9), 9)
            return self.random.integers(*ends, shape, kind, endpoint=True)
        if dtype == "bf16" or self.random.random() < 0.3:
            return (self.random.integers(-64, 65, shape) / 64).astype(kind)
        return self.random.uniform(-1, 1, shape).astype(kind)

    def input(self, dtype, shape, array=None):
        array = self.sample(dtype, shape) if array is None else array
        shape = tuple(map(size_of, shape))
        # An input's sizes are numbers or plain symbols.
        plain = tuple(
            size if size.text.isalnum() else size_of(size.value) for size in shape
        )
        value = Value(f"x{len(self.arguments)}", dtype, plain, bound=1.0)
        self.arguments.append(value)
        self.inputs[value.name] = np.asarray(array, numpy_type(dtype))
        return value if plain == shape else self.cut(value, shape)

    def weight(self, dtype, shape, array=None):
        array = self.sample(dtype, shape) if array is None else array
        key = f"w{len(self.weights)}"
        self.weights[key] = dtype, np.asarray(array, numpy_type(dtype))
        fixed = [size_of(size).value for size in shape]
        value = self.emit(f'weight "{key}" : ', dtype, fixed, bound=1.0)
        shape = tuple(map(size_of, shape))
        return value if value.shape == shape else self.cut(value, shape)

    def cut(self, x, shape, starts=None, steps=None):
        starts, steps = starts or [0] * x.rank, steps or [1] * x.rank
        text = f"slice {x} from {spell(starts)} step {spell(steps)} : {x.type} -> "
        return self.emit(text, x.dtype, shape, x.bound, x.error)

    def splat(self, dtype, shape, number):
        text = f"{number:.17e} : {dtype}" if dtype in FLOATS else f"{number} : {dtype}"
        return self.emit(f"constant {text} -> ", dtype, shape, abs(number))

    def text(self):
        def declare(value, prefix):
            return f'{prefix}{value.type} {{kiln.name = "{value.name}"}}'

        arguments = ",\n    ".join(declare(x, f"{x}: ") for x in self.arguments)
        results = ",\n    ".join(declare(y, "") for y in self.outputs)
        names = ", ".join(map(str, self.outputs))
        types = ", ".join(y.type for y in self.outputs)
        text = "".join(line + "\n" for line in self.variables.values())
        text += f"func.func @main({arguments}) -> ({results}) {{\n"
        depth = 1
        for line in [*self.lines, f"return {names} : {types}" if names else "return"]:
            depth -= line.startswith("}")
            text += "  " * (depth - line.startswith("^")) + line + "\n"
            depth += line.endswith("{")
        return text + "}\n"

    def save(self, folder):
        self.outputs = list(dict.fromkeys(self.outputs))
        (folder / "model.mlir").write_text(self.text())
        np.savez(folder / "inputs.npz", **self.inputs)
        self.save_weights(folder / "model.safetensors")

    def save_weights(self, path):
        header, data = {}, b""
        for key, (dtype, array) in self.weights.items():
            raw = array.tobytes()
            if dtype == "bf16":
                raw = (array.view(np.uint32) >> 16).astype(np.uint16).tobytes()
            header[key] = {
                "dtype": "BOOL" if dtype == "i1" else dtype.upper().replace("UI", "U"),
                "shape": array.shape,
                "data_offsets": [len(data), len(data) + len(raw)],
            }
            data += raw
        text = json.dumps(header).encode()
        path.write_bytes(struct.pack("<Q", len(text)) + text + data)

    def run(self, folder, flags):
        """The outputs of the saved model."""
        flags = with_extra_flags(flags)
        command = [KILN, "run", "model.mlir", "--inputs", "inputs.npz", *flags]
        command += [f"--output={y.name}={y.name}.npy" for y in self.outputs]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, (
            f"{folder}/model.mlir {flags}: status {done.returncode}\n{done.stderr}"
        )
        return [np.load(folder / f"{y.name}.npy") for y in self.outputs]

    def check(self, folder, signed_zeros=False):
        """Compares the interpreter with code for open and for fixed sizes."""
        self.save(folder)
        expected = self.run(folder, ["--interpret", "--keep-dims"])
        is_open = any(not s.is_constant for x in self.arguments for s in x.shape)
        faults = []
        for flags in [["--keep-dims"], []] if is_open else [[]]:
            actual = self.run(folder, flags)
            for y, got, wanted in zip(self.outputs, actual, expected, strict=True):
                if fault := find_fault(got, wanted, y.error, signed_zeros):
                    op = next((o for o in self.lines if o.startswith(f"{y} ")), y)
                    faults.append(f"{flags} {op}\n    {fault}")
        assert not faults, f"{folder}/model.mlir:\n" + "\n".join(faults)


def find_fault(actual, expected, tolerance, signed_zeros=False):
    """Describes the first difference above `tolerance`, or gives None."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} is not {expected.dtype}{expected.shape}"
    right = actual == expected
    if expected.dtype.kind == "f":
        with np.errstate(invalid="ignore", over="ignore"):
            right |= np.abs(actual.astype(float) - expected.astype(float)) <= tolerance
        if signed_zeros:
            right &= (expected != 0) | (np.signbit(actual) == np.signbit(expected))
        right |= np.isnan(actual) & np.isnan(expected)
    if right.all():
        return None
    at = tuple(int(i) for i in np.argwhere(~right)[0])
    return (
        f"{np.sum(~right)} of {right.size} differ; at {at}, {actual[at]!r} is not "
        f"{expected[at]!r} within {np.broadcast_to(tolerance, right.shape)[at]:.3g}"
    )
