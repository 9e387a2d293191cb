"""A slice of the random graphs, and proof that their checks can fail.

KILN_TEST_SEEDS, such as "100:200", chooses other graphs.
"""

import os
import re
import shlex
import subprocess
from collections import Counter

import numpy as np
import pytest
from harness import ROOT
from ir_model import RUN_ALL, TYPES, Size
from random_checker import Checker
from random_flow import FlowRules
from random_graphs import LEFT_OUT, RandomGraph, check_seeds

BOUNDS = os.environ.get("KILN_TEST_SEEDS", "0:2000" if RUN_ALL else "0:120")
SEEDS = range(*map(int, BOUNDS.split(":")))
PARTS = 4

ON_GPU = ["--target=cuda", "--emulate", "--place=*=gpu"]
on_each_target = pytest.mark.parametrize("words", [[], ON_GPU], ids=["cpu", "gpu"])


@pytest.fixture(scope="module")
def checker():
    with Checker() as checker:
        yield checker


def make_case(words=(), n=5):
    """A case of two calls, and its open size."""
    case, size = FlowRules(seed=0, call_count=2), Size("n0", n, n)
    case.calls, case.words = [{"n0": n}] * 2, list(words)
    case.input("i8", [size])
    return case, size


@pytest.mark.parametrize("part", range(PARTS))
def test_random_graphs(part, tmp_path):
    totals = check_seeds(SEEDS[part::PARTS], tmp_path)
    assert not totals.failures, "\n".join(totals.failures.values())
    # The oracle must not get by on excuses.
    counts = totals.counts
    assert counts["elements not compared"] <= 0.05 * counts["elements equal"]
    assert counts["calls not compared"] <= 0.05 * counts["calls compared"]


def test_every_op_and_type_is_made():
    ops, types = Counter(), Counter()
    for seed in range(600):
        for total, counts in zip(
            (ops, types), RandomGraph(seed).count_ops(), strict=True
        ):
            total.update(counts)
    documented = re.findall(r"(?m)^### (\w+)$", (ROOT / "docs/ops.md").read_text())
    assert set(documented) - set(ops) == set(LEFT_OUT)
    assert set(types) == set(TYPES)


# Each builds a case, and gives a small change to it that must be found.


def integer_off_by_one(case, n):
    x = case.input("i64", [n])
    case.outputs = [case.with_number("add", x, 2**60)]
    return str(2**60), str(2**60 + 1)


def last_bit_where_nothing_is_free(case, n):
    case.outputs = [case.with_number("mul", case.input("f32", [n]), 1.5)]
    return r"1\.50+e", "1.5000001e"


def small_error_in_a_gradient(case, n):
    x, w = case.input("f32", [n, 33]), case.weight("f32", [33, 17])
    y = case.elementwise("tanh", [case.with_number("mul", case.dot(x, w), 0.25)])
    seed = case.input("f32", y.shape)
    text = f"gradient of({y}) seeds({seed}) wrt({x})"
    case.outputs = case.end_op(None, text, [y, seed, x], [x])
    return r"2\.50+e", "2.5002e"


def last_term_of_a_sum(case, n):
    x = case.input("f32", [n, 1001])
    case.outputs = [case.reduce("add", case.cut(x, [n, 1000]), [1])]
    return r"1000\]", "999]"


def variable_that_no_output_shows(case, n):
    x = case.input("i32", [3])
    case.write(case.variable(x), case.with_number("add", x, 77))
    case.outputs = [case.elementwise("neg", [x])]
    return "77", "78"


def check_that_is_lost(case, n):
    case.lines.append('kiln.require lt n0, 5 else "fails on purpose" []')
    case.outputs = [case.elementwise("neg", [case.input("i32", [n])])]
    return "require lt", "require le"


@on_each_target
@pytest.mark.parametrize(
    "plant",
    [
        integer_off_by_one,
        last_bit_where_nothing_is_free,
        small_error_in_a_gradient,
        last_term_of_a_sum,
        variable_that_no_output_shows,
        check_that_is_lost,
    ],
)
def test_planted_fault_is_found(checker, plant, words):
    case, n = make_case(words)
    change = plant(case, n)
    assert checker.check(case)[0] is None
    case.planted = change
    assert checker.check(case)[0].stage == "comparing"


def test_near_ties_are_counted_and_not_blamed(checker):
    case, n = make_case(n=40)
    x = case.input("f32", [n, 301], lambda shape: case.random.normal(size=shape))
    # The same sum in two orders, which the interpreter rounds alike.
    sums = [case.reduce("add", y, [1]) for y in (x, case.grow_reverse(x))]
    case.outputs = [sums[0], case.compare("lt", sums[0], case.grow_reverse(sums[1]))]
    fault, counts = checker.check(case)
    assert fault is None
    assert 0 < counts["elements not compared"] <= 80
    assert counts["elements within rounding"] > 0


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "layer_norm"])
def test_long_sum_inside_a_composite_is_not_blamed(checker, name):
    case, n = make_case(n=9)
    case.outputs = [case.normalize(name, case.input("f32", [4099, n]), [0])]
    fault, counts = checker.check(case)
    assert (fault, counts["elements not compared"]) == (None, 0)


def test_long_sum_of_one_number_is_not_blamed(checker):
    """Its errors do not cancel, in the interpreter's own sum either."""
    case, n = make_case(n=20_620)
    x = case.input("f64", [n], lambda shape: np.full(shape, 1 / 6))
    case.outputs = [case.reduce("add", x, [0])]
    fault, counts = checker.check(case)
    assert (fault, counts["elements within rounding"]) == (None, 2)


def make_temporary(case, size):
    x = case.input("i32", [size])
    return case.emit(f"cumulate add {x} along 0 : ", "i32", x.shape)


BUFFERS = {
    "input": lambda case: case.input("i32", [5]),
    "constant": lambda case: case.weight("i32", [5]),
    "variable": lambda case: case.read(case.variable(case.input("i32", [5]))),
    "temporary": lambda case: make_temporary(case, 5),
    "sized by data": lambda case: make_temporary(
        case, case.bind(case.input("i64", [], lambda shape: [5, 5]), 5)
    ),
}


@on_each_target
@pytest.mark.parametrize("start", ["n0 - 4", "n0 - 6"], ids=["after", "before"])
@pytest.mark.parametrize("buffer", BUFFERS)
def test_read_beside_a_buffer_is_caught(checker, buffer, start, words):
    """The verifier cannot know that a slice of open size is out of range."""
    case, n = make_case(words)
    x = case.cut(BUFFERS[buffer](case), [n])
    case.outputs = [case.arithmetic("add", x, case.input("i32", [n]))]
    case.planted = rf"(?m)(^ *{x} = .*from )\[0\]", rf"\1[{start}]"
    fault, _ = checker.check(case)
    assert fault.stage == "running"
    assert ("out of bounds" if words else "SIGSEGV") in fault.message


def test_failure_is_shrunk_and_can_be_repeated(checker, tmp_path):
    graphs = map(RandomGraph, range(1000))
    graph = next(
        x
        for x in graphs
        if {"sub", "while"} <= set(x.count_ops()[0])
        and len(x.lines) < 40
        and not x.is_for_gpu
    )
    graph.planted = r"kiln\.sub", "kiln.add"
    fault, _ = checker.check(graph)
    report = checker.report(graph, fault, tmp_path)
    ops = re.findall(r"= kiln\.(\w+)", (tmp_path / "model.mlir").read_text())
    assert "sub" in ops and len(ops) <= len(graph.lines) // 2
    command = shlex.split(report.partition("To repeat it: ")[2])
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, '"stage":"comparing"' in done.stdout) == (1, True)
