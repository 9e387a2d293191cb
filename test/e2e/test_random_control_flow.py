"""Compiled code against the interpreter, on random branches, loops and state.

The programs compute on integers, so the results must be identical.
KILN_TEST_SEEDS, such as "100:200", chooses other programs.
"""

import os
import random

import numpy as np
import pytest
from harness import also_on_the_emulator, assert_same, integers, run_kiln
from ir_model import RUN_ALL, Value, spell

pytestmark = also_on_the_emulator(every=4)

SEEDS = os.environ.get("KILN_TEST_SEEDS", "0:100" if RUN_ALL else "0:8")
WIDTH = 4
VARIABLES = ["a", "b", "c"]
ROW = Value("", "i64", (WIDTH,)).type


def names(values):
    return ", ".join(map(str, values))


def types(values):
    return ", ".join(value.type for value in values)


class Program:
    """Each statement adds to a scope, which lists the tensors that it may use.

    Those are rows of WIDTH numbers, and tables of any number of such rows.
    """

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.count = 0

    def value(self, shape, dtype="i64"):
        self.count += 1
        return Value(f"v{self.count}", dtype, tuple(shape))

    def symbol(self):
        self.count += 1
        return f"s{self.count}"

    def emit(self, text, shape, dtype="i64"):
        result = self.value(shape, dtype)
        self.lines.append(f"{result} = kiln.{text} {result.type}")
        return result

    def pick(self, scope, rank=1):
        return self.random.choice([x for x in scope if x.rank == rank][-6:])

    def constant(self, number, shape=()):
        return self.emit(f"constant {number} : i64 ->", shape)

    def total(self, x, axes):
        shape = [size for i, size in enumerate(x.shape) if i not in axes]
        return self.emit(f"reduce add {x} along {spell(axes)} : {x.type} ->", shape)

    def small_number(self, scope):
        """From 0 to 3, depending on the data."""
        total = self.total(self.pick(scope), [0])
        return self.emit(f"and {total}, {self.constant(3)} :", [])

    def less(self, a, b):
        result = self.value([], "i1")
        self.lines.append(f"{result} = kiln.compare lt {a}, {b} : {a.type}")
        return result

    def region(self, scope, depth, arguments, make_results):
        outer, self.lines = self.lines, []
        inner = [*scope, *(x for x in arguments if x.rank)]
        self.fill(inner, depth + 1)
        results = make_results(inner)
        body, self.lines = self.lines, outer
        header = ", ".join(f"{x}: {x.type}" for x in arguments)
        return "\n".join(
            [
                f"{{ ^body({header}):" if arguments else "{",
                *body,
                f"kiln.yield {names(results)} : {types(results)} }}",
            ]
        )

    def region_op(self, text, operands, results, binds, regions):
        bound = "binds " + spell(f'"{name}"' for name in binds)
        self.lines.append(
            f"{names(results)} = kiln.{text} {bound} : "
            f"({types(operands)}) -> ({types(results)}) {regions}"
        )
        return [x for x in results if x.rank]

    def arithmetic(self, scope, depth):
        op = self.random.choice(["add", "sub", "mul", "xor"])
        return [self.emit(f"{op} {self.pick(scope)}, {self.pick(scope)} :", [WIDTH])]

    def reverse(self, scope, depth):
        text = f"slice {self.pick(scope)} from [{WIDTH - 1}] step [-1] : {ROW} ->"
        return [self.emit(text, [WIDTH])]

    def read(self, scope, depth):
        return [self.emit(f"read @{self.random.choice(VARIABLES)} :", [WIDTH])]

    def write(self, scope, depth):
        variable = self.random.choice(VARIABLES)
        self.lines.append(f"kiln.write @{variable}, {self.pick(scope)} : {ROW}")
        return []

    def sum_rows(self, scope, depth):
        return [self.total(self.pick(scope, 2), [0])]

    def append_row(self, scope, table):
        row = self.emit(f"reshape {self.pick(scope)} : {ROW} ->", [1, WIDTH])
        text = f"concat {table}, {row} along 0 : ({types([table, row])}) ->"
        return self.emit(text, [f"{table.shape[0]} + 1", WIDTH])

    def bind(self, scope, depth):
        size, number = self.symbol(), self.small_number(scope)
        self.lines.append(f'kiln.bind "{size}" = {number} : {number.type}')
        text = f"broadcast {self.pick(scope)} along [0] : {ROW} ->"
        return [self.emit(text, [size, WIDTH])]

    def branch(self, scope, depth):
        if self.random.random() < 0.2:
            condition = self.less(self.constant(self.count % 2), self.constant(1))
        else:
            condition = self.less(self.small_number(scope), self.constant(2))
        arms = [
            self.region(scope, depth, [], lambda s: [self.pick(s), self.pick(s, 2)])
            for _ in range(2)
        ]
        size = self.symbol()
        results = [self.value([WIDTH]), self.value([size, WIDTH])]
        return self.region_op(
            f"if {condition}", [condition], results, [size], " else ".join(arms)
        )

    def carry(self, scope):
        """Two rows and a table: their first values, arguments and results."""
        inits = [self.pick(scope), self.pick(scope), self.pick(scope, 2)]
        binds = [self.symbol(), self.symbol()]
        arguments, results = (
            [self.value([WIDTH]), self.value([WIDTH]), self.value([size, WIDTH])]
            for size in binds
        )
        return inits, arguments, results, binds

    def next_values(self, scope, arguments):
        rows = [self.random.choice([*arguments[:2], self.pick(scope)]) for _ in "ab"]
        if self.random.random() < 0.5:
            return [*rows, self.pick(scope, 2)]
        return [*rows, self.append_row(scope, arguments[2])]

    def repeat(self, scope, depth):
        inits, arguments, results, binds = self.carry(scope)
        zero, trips, counter = (
            self.constant(0),
            self.small_number(scope),
            self.value([]),
        )

        def finish(inner):
            done = self.emit(f"add {counter}, {self.constant(1)} :", [])
            return [self.less(done, trips), *self.next_values(inner, arguments), done]

        operands = [self.less(zero, trips), *inits, zero]
        text = f"while {operands[0]} carry({names(operands[1:])})"
        body = self.region(scope, depth, [*arguments, counter], finish)
        return self.region_op(text, operands, [*results, self.value([])], binds, body)

    def scan(self, scope, depth):
        inits, arguments, results, binds = self.carry(scope)
        # Scanning only tables from outside keeps nested loops short.
        table = self.pick(scope if depth == 0 else scope[:2], 2)
        order = self.random.choice(["", "reverse"])
        text = f"scan {table.shape[0]} {order} carry({names(inits)}) over({table})"
        body = self.region(
            scope,
            depth,
            [*arguments, self.value([WIDTH])],
            lambda inner: [*self.next_values(inner, arguments), self.pick(inner)],
        )
        results.append(self.value(table.shape))
        return self.region_op(text, [*inits, table], results, binds, body)

    def fill(self, scope, depth):
        kinds = [self.arithmetic, self.write, self.read] * 2
        kinds += [self.reverse, self.sum_rows, self.bind]
        if depth < 2:
            kinds += [self.branch, self.repeat, self.scan] * (2 - depth)
        for _ in range(self.random.randint(1, 5) if depth else 8):
            scope += self.random.choice(kinds)(scope, depth)

    def text(self):
        row, table = self.value([WIDTH]), self.value(["n", WIDTH])
        scope = [row, table]
        self.fill(scope, 0)
        outputs = [self.pick(scope), self.pick(scope), self.pick(scope, 2)]
        outputs += [self.emit(f"read @{name} :", [WIDTH]) for name in VARIABLES]
        variables = [
            f"kiln.variable @{name} : {ROW} = dense<{i + 1}> : tensor<i64>"
            for i, name in enumerate(VARIABLES)
        ]
        return "\n".join(
            [
                *variables,
                f"func.func @run({row}: {row.type}, {table}: {table.type})",
                f"-> ({types(outputs)}) {{",
                *self.lines,
                f"return {names(outputs)} : {types(outputs)} }}",
            ]
        )


def check_program(path, seed, extra_flags=()):
    feeds = {
        "input0": integers(-99, 99, WIDTH, seed=seed),
        "input1": integers(-99, 99, (seed + 2) % 4, WIDTH, seed=seed),
    }
    np.savez(path.parent / "inputs.npz", **feeds)
    outputs = [f"output{i}" for i in range(3 + len(VARIABLES))]
    expected, actual = (
        run_kiln(path, feeds, ["--steps", "3", *flags], outputs)
        for flags in (
            ["--interpret"],
            [*extra_flags, *["--keep-dims"] * (seed % 3 > 0)],
        )
    )
    for name in outputs:
        assert_same(actual[name], expected[name], f"{path}: {name}")


@pytest.mark.parametrize("seed", range(*map(int, SEEDS.split(":"))))
def test_random_program(seed, tmp_path):
    path = tmp_path / "model.mlir"
    path.write_text(Program(seed).text())
    check_program(path, seed)
