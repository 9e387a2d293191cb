"""Ops that the user defines, in kiln IR or in C."""

# ruff: noqa: F811 (the fixture `code` is imported)

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tf_graph
from cli_support import in_own_folder, kiln, refusal, tool
from custom_support import C_FLAGS, GPU, OPS, SOURCE, code, fails, run, save  # noqa: F401
from harness import KILN, ROOT, floats
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = in_own_folder

MODES = {"open": ["--keep-dims"], "interpret": ["--interpret"], "gpu": GPU}
X = floats(2, 3, 5)


@pytest.fixture
def ops(code):
    return ["--ops", OPS, "--link", code]


@pytest.fixture(params=MODES)
def flags(request, ops):
    return ops + MODES[request.param]


def unary(call):
    return save(f"(float[a, b, 5] x) => (float[] y) {{ y = {call} }}")


def test_the_example_learns_through_both_kinds(monkeypatch):
    monkeypatch.setenv("PYTHON", sys.executable)
    printed = tool(ROOT / "examples/custom-op/run.sh")
    losses = [float(x) for x in re.findall(r"loss ([\d.e-]+)", printed)]
    assert losses[-1] < 0.05 < losses[0]
    assert re.findall(r"circle (\d)", printed) == ["1", "2", "3"]


def test_values_and_gradients_of_every_kind(flags):
    model = save("""(float[a, b, 5] x) => (float[] y) {
        t = Tanh(x)
        p = my.Square<scale = 2.0>(t)
        q = my.SquareC<scale = 3.0>(t)
        r = my.SquareMixed(t)
        s = my.Round(t)
        y = Sum(p, q, r, s)
    }""")
    y, dx = run(model, [*flags, "--grad", "y", "--wrt", "x"], "y grad.x", x=X)
    t = np.tanh(X)
    assert_allclose(y, 6 * t * t + np.round(t), atol=1e-5)
    assert_allclose(dx, 14 * t * (1 - t * t), atol=1e-5)


def test_an_op_in_ir_is_fused():
    model = save("(float[n] x) => (float[] y) { s = my.Square(x) y = Tanh(s) }")
    schedule = kiln("compile", model, "--ops", OPS, "--emit", "schedule")
    assert schedule.count("sched.launch") == 1


@pytest.mark.parametrize("rows", [0, 7])
def test_several_results_attributes_and_types(flags, rows):
    model = save("""(float[d, 2, k] x, float[3] b, int64 i) => (float[] top) {
        top, sum = Head<k = 3, note = "unused">(x, b)
        square = my.Square(i)
        given = my.Echo<text = "abc", list = [9]>()
        default = my.Echo()
    }""")
    x, b = floats(rows, 2, 5), floats(3)
    top, total, square, given, default = run(
        model, flags, "top sum square given default", x=x, b=b, i=np.int64(-9)
    )
    assert_allclose(top, x[..., :3] + b, atol=1e-6, strict=True)
    assert_allclose(total, x.sum(-1), atol=1e-5, strict=True)
    assert (square, bytes(given), bytes(default)) == (81, b"abc\x09", b"hi\x01\x02")


def test_an_input_in_a_buffer_that_was_made_for_integers(ops):
    model = save(
        """(float[7] x) => (float[] y) {
        integers = Cast<to = 6>(x)
        sums = CumSum(integers, axis)
        reals = Cast<to = 1>(sums)
        y = my.SquareC(reals)
    }""",
        axis=np.array(0),
    )
    (y,) = run(model, ops, "y", x=np.arange(7, dtype=np.float32))
    assert_array_equal(y, np.arange(7).cumsum() ** 2)


def test_a_size_that_depends_on_data(flags):
    model = save("""(float[found] x) => (float[] y) {
        p = my.Positive(x)
        n = Neg(x)
        q = my.Positive(n)
        both = Concat<axis = 0>(p, q)
        y = my.SquareC(both)
    }""")
    (y,) = run(model, flags, "y", x=np.float32([-1, 2, 0, 3, -4]))
    assert_array_equal(y, [4, 9, 1, 16])
    message = fails(model, flags, x=np.float32([1]))
    assert "node 'p'" in message and "it needs two elements, not 1" in message


def test_in_loops_and_branches_with_gradients(flags):
    model = save("""(float[n] x, int64 trips) => (float[] y) {
        y = Loop<body = body (int64 i, bool go, float[n] v) => (bool on, float[n] w) {
            on = Identity(go)
            zero = Constant<value_int = 0>()
            first = Equal(i, zero)
            w = If<
                then_branch = t () => (float[n] a) { a = my.Square<scale = 3.0>(v) },
                else_branch = e () => (float[n] b) { b = my.SquareC(v) }>(first)
        }>(trips, , x)
    }""")
    x = np.float32([0.5, -0.6, 0.3])
    words = [*flags, "--grad", "y", "--wrt", "x"]
    y, dx = run(model, words, "y grad.x", x=x, trips=np.int64(3))
    assert_allclose(y, 81 * x**8, rtol=1e-5)
    assert_allclose(dx, 648 * x**7, rtol=1e-5)


def test_tensorflow_graphs_and_functions(flags):
    g = tf_graph.Graph()
    x, b = g.input(X, [None, 3, 5]), g.input(floats(2))
    top, total = g.Head(x, b, k=2, T=np.float32, results=2)
    f = g.function(np.float32, np.float32)
    f.Head(*f.arguments, k=2, name="inner")
    f.returns("inner:sum:0", "inner:top:0")
    inner_total, inner_top = g.call(f, x, b)
    expected = X[..., :2] + floats(2), X.sum(-1)
    values = zip([top, total, inner_top, inner_total], 2 * expected, strict=True)
    tf_graph.check(g, list(map(str, flags)), dict(values))


def test_the_graph_keeps_its_ops_and_their_gradients(code):
    model = unary("my.SquareC<scale = 3.0>(x)")
    kiln("compile", model, "--ops", OPS, "--emit", "graph", "-o", "g.mlir")
    words = ["--link", code, "--grad", "y", "--wrt", "x"]
    y, dx = run("g.mlir", words, "y grad.x", x=X)
    assert_allclose([y, dx], [3 * X * X, 6 * X], rtol=1e-6)


@pytest.mark.parametrize("kind", ["o", "a", "so"])
def test_libraries_link_each_kind_of_file(code, kind, monkeypatch):
    path = {"o": code, "a": "libops.a", "so": "libops.so"}[kind]
    tool("ar", "rcs", "libops.a", code)
    tool("cc", *C_FLAGS, "-shared", "-Wl,-soname,libops.so", SOURCE, "-o", "libops.so")
    words = ["--ops", OPS, "--link", path]
    model = unary("my.SquareC(x)")
    assert_allclose(run(model, words, "y", x=X)[0], X * X)
    kiln("compile", model, *words, "-o", "m.so")
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    assert_allclose(run("../m.so", [], "y", x=X)[0], X * X)


def test_a_profile_lists_the_function(ops):
    words = "--dim", "a=2", "--dim", "b=3", "--steps", 1, "--trace", "t.json"
    kiln("bench", unary("my.SquareC(x)"), *ops, *words)
    assert "square" in Path("t.json").read_text()


def test_a_function_that_fails_names_the_node(flags):
    prefix = "kiln: error: node 'y': the C function 'square' failed with status "
    assert fails(unary("my.SquareC<scale = -1.0>(x)"), flags, x=X) == prefix + "7\n"
    assert fails(unary("my.SquareC<scale = -2.0>(x)"), flags, x=X) == (
        prefix + "-3: y cannot scale by -2\n"
    )


def test_an_unknown_op_says_how_to_define_it(ops):
    message = fails(unary("my.Cube(x)"), ops, x=X)
    assert "my.Cube, at node 'y'" in message and "--ops" in message
    g = tf_graph.Graph()
    y = g.Cube(g.Head(g.input(X), floats(2), k=2), name="y")
    with pytest.raises(tf_graph.KilnError, match=r"(?s)Cube: node 'y'.*--ops") as error:
        tf_graph.run(g, [y], map(str, ops))
    assert "Head" not in str(error.value)


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ("y = my.SquareC(x, x)", "but the custom op's signature takes (float32["),
        ("y = my.SquareC(i)", "its inputs are (int64[])"),
        ("y = my.Positive(x)", "takes (float32[n])"),
        ("y, z = my.SquareC(x)", "2 outputs, but the custom op's signature gives 1"),
        ("y = my.Square<size = 1>(x)", "does not take its attribute 'size'"),
        ("y = my.Square<scale = [1.0]>(x)", "its attribute 'scale' is float32[1]"),
        ("y = my.Echo<list = [256]>()", "does not fit the uint8[b]"),
        ("y = Head(x, b)", "lacks the attribute 'k'"),
        ("y = Head<k = 2>(x, b)", "must have shape [2], but has [3]"),
    ],
)
def test_a_node_that_does_not_match(body, phrase):
    model = save(f"(float[n, 5] x, int64 i, float[3] b) => (float[] y) {{ {body} }}")
    message = refusal("compile", model, "--ops", OPS, "-o", "m.o")
    assert "node 'y'" in message and phrase in message


def test_open_sizes_are_checked_at_run_time(ops):
    model = save("(float[n, 5] x, float[m] b) => (float[] y) { y = Head<k = 2>(x, b) }")
    message = fails(model, [*ops, "--keep-dims"], x=X[0], b=floats(3))
    assert "node 'y': input 1" in message and "[2], but has [3]" in message


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("func.func private @f(", "expected"),
        ("func.func @f(!v) -> !v", "write `func.func private`"),
        ("func.func private @f(f32) -> !v", "only !kiln.tensor"),
        ("func.func private @a.f(!v) -> !v", "name the C function with"),
        ("func.func private @f(!v) -> !w", "nothing gives the size 'm'"),
        ("func.func private @f(!v) -> !v attributes {kiln.grad}", "means nothing"),
        ("func.func private @f(!v {kiln.default = 1}) -> !v", "goes beside"),
        ("func.func private @f(!v) -> !v attributes {kiln.gradient = @g}", "no func"),
        ("func.func private @f(!v) -> !v attributes {kiln.gradient = @f}", "itself"),
        (
            "func.func private @f(!v, !w) -> !v attributes {kiln.gradient = @g} "
            "func.func private @g(!v, !w, !v) -> (!v, !v)",
            "must have the type (float32[n], float32[m], float32[n]) -> "
            "(float32[n], float32[m])",
        ),
        (
            "func.func private @g(!v) -> !v func.func @f(%x: !v, %y: !w) -> !w "
            "{ %z = func.call @g(%x) : (!v) -> !w return %z : !w }",
            "the call has the type (float32[n]) -> (float32[m])",
        ),
    ],
)
def test_faulty_definitions_give_their_line(text, phrase):
    aliases = "!v = !kiln.tensor<[n], f32> !w = !kiln.tensor<[m], f32>\n"
    Path("bad.mlir").write_text(aliases + text)
    message = refusal("compile", unary("Neg(x)"), "--ops", "bad.mlir", "-o", "m.o")
    assert "bad.mlir:2:" in message and phrase in message


def test_a_missing_function_or_gradient(ops):
    model = unary("my.Missing(x)")
    for words in [], ["--interpret"]:
        assert "with --link" in fails(model, ["--ops", OPS, *words], x=X)
    message = refusal("compile", model, *ops, "-o", "m.so")
    assert "node 'y' calls the C function 'round', which is not in" in message
    assert "is no object file" in fails(model, ["--ops", OPS, "--link", SOURCE], x=X)
    assert "your linker" in refusal("compile", model, *ops, "-o", "m.o")

    words = [*ops, "--grad", "y", "--wrt", "x"]
    message = fails(unary("my.NoGradient(x)"), words, x=X)
    assert "node 'y'" in message and "kiln.gradient" in message


def test_calibration_calls_c_functions(ops):
    model = save(
        "(float[n, 32] x) => (float[n, 32] y) { h = MatMul(x, w) y = my.SquareC(h) }",
        w=floats(32, 32),
    )
    np.savez("samples.npz", x=floats(8, 32))
    flags = *ops, "--precision", "int8", "--calibrate", "samples.npz"

    def count_reports(*words):
        done = subprocess.run([KILN, *words, *flags], capture_output=True, check=True)
        return done.stderr.count(b"quantized 1 of 1 layer")

    assert count_reports("compile", model, "-o", "m.o") == 1
    assert "square" in tool("nm", "-uj", "m.o").split()
    assert count_reports("show", model, "-o", "g.dot", "--logdir", "logs") == 1
    words = "compile", model, *flags, "--emit", "graph", "-o", "samples.npz"
    assert "would replace a file" in refusal(*words)
