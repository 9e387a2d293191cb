"""TensorFlow graphs that are malformed, or that claim far more than they hold."""

import resource
from pathlib import Path

import numpy as np
import pytest
from cli_support import attempt, in_own_folder, refusal
from tf_flow import cond, frame, function_of, while_loop
from tf_graph import STRING, VARIANT, Graph, Listed, Shape, check

pytestmark = in_own_folder

F32, I64 = np.float32, np.int64
MOST, LEAST = 2**63 - 1, -(2**63)
MATRIX = np.ones((2, 2), F32)
IMAGE = np.ones((1, 2, 2, 1), F32)


def cap():
    """Gives kiln 2 GB, and seconds enough for a refusal but not for a hang."""
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


def command(graph, fetch):
    flags = [word for x in graph.initializers for word in ("--init", x)]
    path = graph.save("g.pbtxt")
    return "compile", path, "--output", fetch, "--emit", "graph", *flags


def listed(g, sizes, *values):
    return g.Const(value=Listed(sizes, list(values)))


def variable(g, sizes, value=None):
    handle = g.VarHandleOp(dtype=F32, shape=Shape(sizes))
    if value:
        g.initializers.append(g.AssignVariableOp(handle, value))
    return g.ReadVariableOp(handle)


def repeated(count, step, start):
    for _ in range(count):
        start = step(start)
    return start


def wrapped(g, count, wrap):
    """A function inside `count` others, each of which `wrap` makes of the last."""
    return repeated(
        count,
        lambda inner: function_of(g, [F32], lambda f, x: [wrap(f, inner, x)]),
        function_of(g, [F32], lambda f, x: [f.Neg(x)]),
    )


def doubling_calls(g):
    outer = wrapped(g, 60, lambda f, inner, x: f.call(inner, f.call(inner, x)))
    return g.call(outer, g.input(1.0))


def deep_calls(g):
    """Each call is planned from one that has been planned before."""
    wrapped(g, 150, lambda f, inner, x: f.call(inner, x))
    x = g.input(1.0)
    calls = g.functions[::-50]
    return repeated(len(calls), lambda y: g.call(calls.pop(0), y), x)


def nested_loops(g):
    test = function_of(g, [F32], lambda f, x: [f.Less(x, 9.0)], [bool])
    outer = wrapped(
        g, 30, lambda f, inner, x: f.While(x, cond=test, body=inner, T=[F32])
    )
    return g.call(outer, g.input(1.0))


def nested_branches(g):
    other = function_of(g, [F32], lambda f, x: [x])

    def branch(f, inner, x):
        return f.If(f.Less(x, 9.0), x, then_branch=inner, else_branch=other, Tout=[F32])

    return g.call(wrapped(g, 40, branch), g.input(1.0))


def nested_switches(g):
    x = g.input(1.0)
    return repeated(300, lambda y: g.Switch(y, g.Less(x, 9.0)), x)


def nested_frames(g):
    return repeated(120, lambda x: g.Enter(x, frame_name=x), g.input(1.0))


def endless_initializer(g):
    def test(f, x):
        return f.Equal(x, x)

    return variable(g, [], while_loop(g, [0.0], [F32], test, lambda f, x: [f.Neg(x)]))


def chained_initializers(g):
    shared = repeated(2000, g.Neg, g.constant(1.0))
    reads = [variable(g, [], shared) for _ in range(1100)]
    g.initializers = [g.NoOp(after=g.initializers)]
    return reads[0]


def growing_optional(g):
    def test(f, x):
        return f.OptionalHasValue(x)

    def wrap(f, x):
        return [f.OptionalFromValue(x)]

    first = g.OptionalFromValue(g.FakeParam())
    return g.OptionalHasValue(while_loop(g, [first], [VARIANT], test, wrap))


def value_of_another_loop(g):
    """The second loop takes its next value from inside the first."""

    def test(bring, x):
        return g.Less(x, bring(9.0))

    (first,) = frame(g, "a", [g.input(1.0)], test, lambda _, x: [g.Exp(x, name="e")])
    (second,) = frame(g, "b", [first], test, lambda _, x: [x])
    g.nodes = [x.replace('input: "b/next0"', 'input: "a/next0"') for x in g.nodes]
    return second


def function_named_as_op(g):
    g.function(name="Identity").returns(1.0)
    return g.Identity()


CASES = {
    "constant": (lambda g: listed(g, [2**30], 1, 2), "in a computed constant"),
    "constants": (
        lambda g: g.AddN(listed(g, [2**10], 1, 2), listed(g, [2**26], 1, 2)),
        "in a computed constant",
    ),
    "splat": (lambda g: listed(g, [2**30, 2**30], 1), "is too large"),
    "empty splat": (lambda g: listed(g, [0, 2**40, 2**40]), "is too large"),
    "rank": (lambda g: listed(g, [1] * 65, 1), "limit of 64 axes"),
    "variable": (lambda g: variable(g, [2**40]), "variables without a checkpoint"),
    "variable's memory": (lambda g: variable(g, [2**31]), "does not fit in memory"),
    "variable's shape": (lambda g: variable(g, [2**40, 2**40]), "is too large"),
    "initializer's work": (
        lambda g: variable(g, [], g.Sum(g.Sin(listed(g, [2**34], 1)), 0)),
        "steps for initializers",
    ),
    "endless initializer": (endless_initializer, "steps for initializers"),
    "chained initializers": (chained_initializers, "limit of 2000000 nodes"),
    "parts": (lambda g: g.Split(0, MATRIX, num_split=2**40), "tensors in one node"),
    "negative parts": (lambda g: g.Unpack(MATRIX, num=-1), "'num' is negative"),
    "uneven parts": (lambda g: g.Split(0, MATRIX, num_split=2**20), "cannot split"),
    "doubling calls": (doubling_calls, "limit of 2000000 nodes"),
    "deep calls": (deep_calls, "limit of 100 nested function calls"),
    "nested loops": (nested_loops, "limit of 2000000 nodes"),
    "nested switches": (nested_switches, "limit of 100 nested branches and loops"),
    "nested frames": (nested_frames, "limit of 100 nested branches and loops"),
    "doubling optional": (
        lambda g: repeated(40, lambda x: g.OptionalFromValue(x, x), g.input(1.0)),
        "tensors in one node",
    ),
    "growing optional": (growing_optional, "levels of nesting"),
    "value of another loop": (value_of_another_loop, "input 0 is missing"),
    "function named as op": (function_named_as_op, "input 0 is missing"),
    "diagonals": (
        lambda g: g.MatrixDiagPartV3(MATRIX, I64([LEAST, MOST]), 0.0),
        "no matrix has the diagonals",
    ),
    "slice": (
        lambda g: g.Slice(MATRIX, I64([MOST, 0]), I64([1, 1])),
        "cannot take 1 elements",
    ),
    "block": (
        lambda g: g.BatchToSpaceND(IMAGE, I64([2**62]), [[0, 0]]),
        "a block cannot have the size",
    ),
    "crops": (
        lambda g: g.BatchToSpaceND(IMAGE, [1], I64([[MOST, MOST]])),
        "'crops' is too large",
    ),
}


@pytest.mark.parametrize(("build", "phrase"), CASES.values(), ids=CASES)
def test_refusal(build, phrase):
    g = Graph()
    assert phrase in refusal(*command(g, build(g)), preexec_fn=cap)


def recursive_gradient(g):
    """The gradient calls the function that it is the gradient of."""
    forward = function_of(g, [F32], lambda f, x: [f.Sin(x)])
    backward = function_of(g, [F32, F32], lambda f, x, _: [f.call(forward, x)], [F32])
    names = f'function_name: "{forward.name}" gradient_func: "{backward.name}"'
    g.library = f"gradient {{ {names} }}"
    return g.call(forward, g.input(1.0))


def repeated_text(g):
    text = g.constant(b"word" * 1000, dtype=STRING)
    g.nodes[-1] = g.nodes[-1].replace("shape {  }", "shape { dim { size: 1000000 } }")
    return g.Identity(1.0, after=[g.Assert(g.input(True), *[text] * 2000)])


def extreme_step(g):
    def test(f, i):
        return f.Greater(i, I64(0))

    def step(f, i):
        return [f.AddV2(i, I64(LEAST))]

    return while_loop(g, [g.input(I64(1))], [I64], test, step)


def large_zeros(g):
    """Two copies of these would not fit."""
    sizes = [2**18, 2**10]
    return g.Size(variable(g, sizes, listed(g, sizes, 0)))


ACCEPTED = {
    "splat": lambda g: g.AddV2(listed(g, [2**20, 2**20], 1), g.input(1.0)),
    "splats": lambda g: g.AddN(*(listed(g, [2**22], i) for i in range(200))),
    "zeros": large_zeros,
    "one of many parts": lambda g: g.Unpack(g.input(MATRIX, [None, 2]), num=2**20),
    "recursive gradient": recursive_gradient,
    "repeated text": repeated_text,
    "extreme step": extreme_step,
    "nested branches": nested_branches,
}


@pytest.mark.parametrize("build", ACCEPTED.values(), ids=ACCEPTED)
def test_what_needs_no_expanding_is_imported(build):
    g = Graph()
    done = attempt(*command(g, build(g)), preexec_fn=cap)
    assert done.returncode == 0 and "func.func @run" in done.stdout, done.stderr


def test_values_of_constants_that_repeat():
    g = Graph()
    large = g.Slice(listed(g, [2**23], 3), [2**23 - 2], [2])
    zeros = g.Slice(variable(g, [2**20], listed(g, [2**20], 0)), [2**20 - 1], [1])
    signed = g.Reciprocal(variable(g, [1], listed(g, [1], -0.0)))
    chosen = cond(g, g.input(True), listed(g, [3], 1, 2), g.Neg, g.Identity)
    expected = {
        large: [3.0, 3],
        zeros: [0.0],
        signed: [-np.inf],
        chosen: [-1.0, -2, -2],
    }
    check(g, ["--interpret"], expected)


def test_only_a_mutable_constant_is_filled_in():
    g = Graph()
    picked = g.GatherV2(listed(g, [2**27], 3), g.input([0, 5]), 0)
    total = g.AddV2(picked, g.constant([1.0, 2.0], name="bias"))
    check(g, ["--mutable", "bi*"], {total: [4.0, 5.0]})


def test_variable_with_a_name_of_kilns():
    g = Graph()
    g.VarHandleOp(name="kiln.random.counter", dtype=F32, shape=Shape([]))
    done = attempt(*command(g, g.RandomUniform([2], dtype=F32)))
    assert done.returncode == 0 and "kiln.random.counter" in done.stdout, done.stderr


def signature(inputs, outputs):
    fields = [
        f'{side} {{ key: "{key}" value {{ name: "{name}" dtype: DT_FLOAT }} }}'
        for side, tensors in (("inputs", inputs), ("outputs", outputs))
        for key, name in tensors.items()
    ]
    return f'signature_def {{ key: "serving_default" value {{ {" ".join(fields)} }} }}'


@pytest.mark.parametrize(
    ("rest", "phrase"),
    [
        # An input's tensor is named as an output's key.
        (signature({"x": "a"}, {"a": "b"}), "input 'x' declares no shape"),
        (signature({}, {"y": "gone"}), "is the tensor 'gone', which the graph does"),
        ('object_graph_def { concrete_functions { key: "" value {} } }', "--output"),
        ("a: " + "[" * 100000, "limit of 512 levels of nesting"),
        ("a { " * 100000, "limit of 512 levels of nesting"),
    ],
    ids=range(5),
)
def test_damaged_meta_graph(rest, phrase):
    g = Graph()
    g.Neg(g.Mystery(name="a"), name="b")
    Path("g.pbtxt").write_text(f"graph_def {{ {g.text()} }} {rest}")
    assert phrase in refusal("compile", "g.pbtxt", "-o", "m.o", preexec_fn=cap)
