"""If, Loop and Scan against ONNX Runtime. The models are in ONNX's text form."""

import numpy as np
import onnx.parser
import pytest
from harness import (
    KilnError,
    assert_same,
    call_kiln,
    floats,
    in_every_mode,
    onnx_runtime,
    run_kiln,
)

X = floats(5, 3)


def parse(text, opset=17):
    return onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : {opset}]> main {text}'
    )


def arrays(feeds):
    return {name: np.asarray(value) for name, value in feeds.items()}


def check(text, flags, opset=17, **feeds):
    model, feeds = parse(text, opset), arrays(feeds)
    actual = run_kiln(model, feeds, flags)
    expected = onnx_runtime(model, feeds)
    for (name, value), wanted in zip(actual.items(), expected, strict=True):
        assert_same(value, wanted, name)


def get_error(text, flags, **feeds):
    with pytest.raises(KilnError) as failure:
        run_kiln(parse(text), arrays(feeds), flags)
    return str(failure.value)


# If

GUARDED = """(float[n, 3] x, int64 i) => (float[] y, float[] z) <int64 five = {5}> {
  ok = Less(i, five)
  y = If(ok) <
    then_branch = t () => (float[] row) { [lookup] row = Gather(x, i) },
    else_branch = e () => (float[] sums) {
      sums = ReduceMean<axes = [1], keepdims = 0>(x)
    }>
  size = Shape(y)
  twice = Concat<axis = 0>(size, size)
  z = Expand(y, twice)
}"""


@pytest.mark.parametrize("i", [2, 1000])
@in_every_mode
def test_branches_of_different_shapes(flags, i):
    check(GUARDED, flags, x=X, i=i)


@in_every_mode
def test_a_check_in_the_branch_taken(flags):
    assert "'lookup': index -9 is out of" in get_error(GUARDED, flags, x=X, i=-9)


DOOMED = """(float[n, 3] x, bool c) => (float[] y) <int64 far = {7}> {
  y = If(c) <
    then_branch = t () => (float[] a) { [doomed] a = Gather<axis = 1>(x, far) },
    else_branch = e () => (float[] b) { b = ReduceMax<axes = [1], keepdims = 0>(x) }>
}"""


@in_every_mode
def test_a_branch_that_is_bound_to_fail(flags):
    check(DOOMED, flags, x=X, c=False)
    assert "'doomed': index 7 is out of" in get_error(DOOMED, flags, x=X, c=True)


@pytest.mark.parametrize("rows", [5, 2])
@in_every_mode
def test_what_a_branch_requires_ends_with_it(flags, rows):
    text = """(float[n, 3] x, float[m, 3] other) => (float[] y, int64[] size) {
      a = Shape<end = 1>(x)
      b = Shape<end = 1>(other)
      same = Equal(a, b)
      y = If(same) <
        then_branch = t () => (float[] sum) {
          added = Add(x, other)
          shape = Shape(other)
          sum = Reshape(added, shape)
        },
        else_branch = e () => (float[] kept) { kept = Neg(x) }>
      both = Concat<axis = 0>(y, other)
      size = Shape(both)
    }"""
    check(text, flags, x=X, other=floats(rows, 3))


@pytest.mark.parametrize("c", [True, False])
@in_every_mode
def test_a_branch_gives_a_shape(flags, c):
    text = """(float[n, 3] x, bool c) => (float[] y, float[] z)
      <int64[1] end = {99}, int64[2] wide = {1, 15}, int64[1] back = {-2}> {
      shape, start = If(c) <
        then_branch = t () => (int64[] a, int64[] b) {
          a = Shape(x)
          b = Constant<value_ints = [1]>()
        },
        else_branch = e () => (int64[] d, int64[] f) {
          d = Identity(wide)
          f = Identity(back)
        }>
      y = Reshape(x, shape)
      z = Slice(x, start, end)
    }"""
    check(text, flags, x=X, c=c)


def test_fixing_a_size_that_a_saved_branch_forbids(tmp_path):
    text = """(float[n, 3] x, bool c) => (float[] y) <int64 far = {7}> {
      y = If(c) <
        then_branch = t () => (float[] a) { [doomed] a = Gather(x, far) },
        else_branch = e () => (float[] b) {
          b = ReduceMax<axes = [1], keepdims = 0>(x)
        }>
    }"""
    model, graph = tmp_path / "model.onnx", tmp_path / "graph.mlir"
    model.write_bytes(parse(text).SerializeToString())
    call_kiln("compile", model, "--emit", "graph", "-o", graph)
    results = run_kiln(graph, arrays({"x": X, "c": False}), outputs=["y"])
    assert_same(results["y"], X.max(1))
    with pytest.raises(KilnError, match="'doomed': index 7 is out of"):
        run_kiln(graph, arrays({"x": X, "c": True}), outputs=["y"])


def test_branches_of_different_ranks():
    text = """(float[n, 3] x) => (float[] y) <int64[1] one = {1}, int64[1] at = {0}> {
      size = Shape<end = 1>(x)
      single = Equal(size, one)
      y = If(single) <
        then_branch = t () => (float[] a) { a = Squeeze(x, at) },
        else_branch = e () => (float[] b) { b = Identity(x) }>
    }"""
    check(text, ["--interpret"], x=X)
    assert "--dim" in get_error(text, ["--keep-dims"], x=X)


def test_unsupported_ops_in_subgraphs():
    text = """(float[3, 3] x, bool c) => (float[] y) {
      y, unused = If(c) <
        then_branch = t () => (float[] a, float[] p) { a = Frob(x) p = Pruned(x) },
        else_branch = e () => (float[] b, float[] q) { b = Twiddle(x) q = Neg(x) }>
    }"""
    message = get_error(text, [], x=floats(3, 3), c=True)
    assert "Frob" in message and "Twiddle" in message and "Pruned" not in message


# Loop

FIBONACCI = """(float[n] a, float[n] b, int64 most, bool go, float limit)
    => (float[] u, float[] v, float[] rows, int64[] trips) {
  u, v, rows, trips = Loop(most, go, a, b) <body = g
      (int64 i, bool c, float[n] p, float[n] q)
      => (bool more, float[n] r, float[n] s, float[n] row, int64 trip) {
    r = Identity(q)
    s = Add(p, q)
    total = ReduceSum<keepdims = 0>(s)
    more = Less(total, limit)
    row = Sqrt(s)
    trip = Identity(i)
  }>
}"""
ONES = np.ones(3, np.float32)


@pytest.mark.parametrize("most", [4, 2**63 - 1])
@in_every_mode
def test_loop_stops_at_count_or_condition(flags, most):
    limit = np.float32(100)
    check(FIBONACCI, flags, a=ONES, b=2 * ONES, most=most, go=True, limit=limit)


@pytest.mark.parametrize("most, go", [(-1, True), (3, False)])
@in_every_mode
def test_loop_without_trips(flags, most, go):
    feeds = {"a": ONES, "b": 2 * ONES, "most": most, "go": go, "limit": ONES[0]}
    results = run_kiln(parse(FIBONACCI), arrays(feeds), flags)
    assert_same(results["u"], ONES)
    assert_same(results["v"], 2 * ONES)
    assert results["rows"].shape == (0, 3)


@in_every_mode
def test_a_carried_value_grows(flags):
    text = """(float[n, 3] x, float[m, 3] start) => (float[] all, float[] sums)
      <int64 zero = {0}, int64[1] first = {0}> {
      shape = Shape(x)
      trips = Gather(shape, zero)
      all, sums = Loop(trips, , start) <body = g
          (int64 i, bool c, float[?, 3] old) => (bool d, float[?, 3] new, float[3] s) {
        d = Identity(c)
        row = Gather(x, i)
        wide = Unsqueeze(row, first)
        new = Concat<axis = 0>(old, wide)
        s = ReduceSum<keepdims = 0>(new, first)
      }>
    }"""
    check(text, flags, x=X, start=floats(0, 3))


@in_every_mode
def test_the_size_of_a_carried_value_ends_the_loop(flags):
    text = """(float[n] x) => (float[] y)
      <int64 most = {100}, bool yes = {1}, int64 limit = {20}> {
      y = Loop(most, yes, x) <body = g
          (int64 i, bool c, float[?] old) => (bool more, float[?] new) {
        negated = Neg(old)
        new = Concat<axis = 0>(old, negated)
        size = Size(new)
        more = Less(size, limit)
      }>
    }"""
    check(text, flags, x=floats(3))


@in_every_mode
def test_the_counter_decides_shapes(flags):
    text = """(float[n, 3] x) => (float[] rows, float[] sums)
      <int64 zero = {0}, int64[1] first = {0}, int64[1] one = {1}, bool yes = {1}> {
      shape = Shape(x)
      trips = Gather(shape, zero)
      rows, sums = Loop(trips, yes) <body = g
          (int64 i, bool c) => (bool d, float[?, 3] row, float[3] sum) {
        d = Identity(c)
        start = Unsqueeze(i, first)
        end = Add(start, one)
        row = Slice(x, start, end)
        prefix = Slice(x, first, end)
        sum = ReduceSum<keepdims = 0>(prefix, first)
      }>
    }"""
    check(text, flags, x=X)


@in_every_mode
def test_nested_loops_and_a_branch(flags):
    text = """(float[n, 3] x, float[3, 3] w, int64 trips) => (float[] y, float[] rows)
      <bool yes = {1}, int64 two = {2}> {
      y, rows = Loop(trips, yes, x) <body = outer
          (int64 i, bool c, float[n, 3] a) => (bool d, float[n, 3] b, float[n, 3] r) {
        d = Identity(c)
        b = Loop(i, yes, a) <body = inner
            (int64 j, bool e, float[n, 3] p) => (bool f, float[n, 3] q) {
          f = Identity(e)
          scaled = Tanh(w)
          early = Less(j, two)
          q = If(early) <
            then_branch = t () => (float[] product) { product = MatMul(p, scaled) },
            else_branch = o () => (float[] sum) { sum = Add(p, x) }>
        }>
        r = Sub(b, a)
      }>
    }"""
    check(text, flags, x=X, w=floats(3, 3), trips=5)


@in_every_mode
def test_a_body_that_never_runs_cannot_fail(flags):
    text = """(float[n] x, float[m] other, int64 trips) => (float[] y) {
      y = Loop(trips, , x) <body = g
          (int64 i, bool c, float[?] a) => (bool d, float[?] b) {
        d = Identity(c)
        [mix] both = Mul(x, other)
        b = Add(a, both)
      }>
    }"""
    check(text, flags, x=floats(3), other=floats(4), trips=0)
    assert "'mix'" in get_error(text, flags, x=floats(3), other=floats(4), trips=1)


@in_every_mode
def test_the_rows_are_the_random_numbers_that_ended_the_loop(flags):
    text = """() => (float[] rows) <bool yes = {1}, float most = {0.95}> {
      rows = Loop("", yes) <body = g (int64 i, bool c) => (bool more, float[1] draw) {
        draw = RandomUniform<shape = [1]>()
        more = Less(draw, most)
      }>
    }"""
    rows = run_kiln(parse(text), {}, flags)["rows"]
    assert (rows[:-1] < 0.95).all() and rows[-1] >= 0.95


@in_every_mode
def test_a_loop_appends_to_a_sequence(flags):
    text = """(float[4, n] x) => (float[] y) <int64 trips = {4}, bool yes = {1}> {
      empty = SequenceEmpty()
      list = Loop(trips, yes, empty) <body = g
          (int64 i, bool c, seq(float[]) old) => (bool d, seq(float[]) new) {
        d = Identity(c)
        row = Gather(x, i)
        new = SequenceInsert(old, row)
      }>
      y = ConcatFromSequence<axis = 1, new_axis = 1>(list)
    }"""
    check(text, flags, x=floats(4, 3))


# Scan

CELL = """body = g (float[3] s, float[3] p, float[3] q)
    => (float[3] t, float[3] d, float[3] e) {
  mixed = Mul(s, p)
  sum = Add(mixed, q)
  t = Tanh(sum)
  d = Sub(t, s)
  e = Neg(t)
}"""


@pytest.mark.parametrize("inputs, outputs", [([0, 1], [1, 0]), ([1, 1], [0, 1])])
@in_every_mode
def test_scan_axes_and_directions(flags, inputs, outputs):
    text = f"""(float[3] h, float[n, 3] a, float[3, m] b)
        => (float[] last, float[] y, float[] z) {{
      last, y, z = Scan(h, a, b) <num_scan_inputs = 2, scan_input_axes = [0, -1],
        scan_input_directions = {inputs}, scan_output_axes = [-1, 0],
        scan_output_directions = {outputs}, {CELL}>
    }}"""
    check(text, flags, h=floats(3), a=X, b=floats(3, 5))
    assert "scanned input" in get_error(text, flags, h=floats(3), a=X, b=floats(3, 4))


@in_every_mode
def test_scan_with_a_batch_axis(flags):
    text = f"""(float[k, 3] h, float[k, n, 3] a, float[k, n, 3] b)
        => (float[] last, float[] y, float[] z) {{
      last, y, z = Scan("", h, a, b) <num_scan_inputs = 2, directions = [1, 0], {CELL}>
    }}"""
    check(text, flags, 8, h=floats(2, 3), a=floats(2, 4, 3), b=floats(2, 4, 3, seed=1))
