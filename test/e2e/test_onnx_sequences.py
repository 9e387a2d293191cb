"""Sequences and optional values whose contents are known only at run time."""

import pytest
from harness import MODES, assert_same, call_kiln, run_kiln
from ir_model import RUN_ALL
from test_onnx_control_flow import X, check, get_error, parse

OPEN = MODES["open"]
in_modes = pytest.mark.parametrize("flags", MODES.values() if RUN_ALL else [OPEN])


def loop(body, after, trips="trips"):
    """A loop over the rows of x, whose `body` makes the sequence `new` of `old`."""
    return f"""(float[n, 3] x) => (float[] y)
        <bool yes = {{1}}, int64 zero = {{0}}, int64 last = {{-1}}, int64 two = {{2}},
         int64[1] first = {{0}}, int64[1] one = {{1}}> {{
      sizes = Shape(x)
      trips = Gather(sizes, zero)
      empty = SequenceEmpty()
      list = Loop({trips}, yes, empty) <body = g
          (int64 i, bool c, seq(float[]) old) => (bool d, seq(float[]) new) {{
        row = Gather(x, i)
        {body}
      }}>
      {after}
    }}"""


STACK = "y = ConcatFromSequence<axis = 1, new_axis = 1>(list)"
JOIN = "y = ConcatFromSequence<axis = 0>(list)"
APPEND = """d = Identity(c)
  square = Mul(row, row)
  longer = SequenceInsert(old, row)
  new = SequenceInsert(longer, square)"""
GROW = """d = Identity(c)
  place = Unsqueeze(i, first)
  end = Add(place, one)
  part = Slice(x, first, end)
  new = SequenceInsert(old, part)"""

LOOPS = {
    "appends": loop(APPEND, STACK),
    "prepends": loop("d = Identity(c) new = SequenceInsert(old, row, zero)", JOIN),
    "uneven": loop(GROW, JOIN),
    "uneven_element": loop(GROW, "y = SequenceAt(list, two)"),
    "stops_early": loop(
        "d = Less(i, two) new = SequenceInsert(old, row)", STACK, trips='""'
    ),
    "reads_the_last": loop(
        """d = Identity(c)
        length = SequenceLength(old)
        any = Greater(length, zero)
        total = If(any) <
          then_branch = t () => (float[] sum) {
            before = SequenceAt(old, last)
            sum = Add(before, row)
          },
          else_branch = e () => (float[] same) { same = Identity(row) }>
        new = SequenceInsert(old, total)""",
        STACK,
    ),
    "filters": loop(
        """d = Identity(c)
        parity = Mod(i, two)
        even = Equal(parity, zero)
        new = If(even) <
          then_branch = t () => (seq(float[]) more) { more = SequenceInsert(old, row) },
          else_branch = e () => (seq(float[]) same) { same = Identity(old) }>""",
        "fewer = SequenceErase(list, zero) y = ConcatFromSequence<axis = 0>(fewer)",
    ),
}


@pytest.mark.parametrize("name", LOOPS)
@in_modes
def test_loops(flags, name):
    check(LOOPS[name], flags, x=X)


@pytest.mark.parametrize("flags", [[], ["--dim", "n=1000"]])
def test_a_loop_that_appends_stacks_its_rows(tmp_path, flags):
    path = tmp_path / "model.onnx"
    path.write_bytes(parse(LOOPS["appends"]).SerializeToString())
    text = call_kiln("compile", path, "--emit", "graph", *flags)
    assert text.count("kiln.scan") == 1 and "kiln.bind" not in text


def test_gradient_through_appending():
    flags = [*OPEN, "--grad", "y", "--wrt", "x"]
    result = run_kiln(parse(LOOPS["appends"]), {"x": X}, flags, ["grad.x"])
    assert_same(result["grad.x"], 1 + 2 * X)


@pytest.mark.parametrize(
    ("text", "rows", "phrase"),
    [
        (LOOPS["appends"], 0, "nothing to concatenate"),
        (LOOPS["uneven_element"], 2, "position 2 is out of range"),
        (loop(GROW, STACK), 3, "has sizes from 1 to 3"),
    ],
    ids=["empty", "position", "sizes"],
)
def test_faults_at_run_time(text, rows, phrase):
    assert phrase in get_error(text, [*OPEN, "--interpret"], x=X[:rows])


@in_modes
def test_splitting_and_mapping(flags):
    text = """(float[n, 3] x, int64[k] sizes, int64 i)
        => (float[] row, float[] rest, float[] sums, float[] scaled, int64[] count)
        <int64 two = {2}, int64[1] first = {0}> {
      rows = SplitToSequence<keepdims = 0>(x)
      row = SequenceAt(rows, i)
      pairs = SplitToSequence(x, two)
      count = SequenceLength(pairs)
      fewer = SequenceErase(pairs, i)
      more = SequenceInsert(fewer, x, i)
      rest = ConcatFromSequence<axis = 0>(more)
      parts = SplitToSequence(x, sizes)
      totals, products = SequenceMap(parts, row) <body = g
          (float[] part, float[] factor) => (float[] total, float[] product) {
        total = ReduceSum(part, first)
        product = Mul(part, factor)
      }>
      sums = ConcatFromSequence<axis = 0>(totals)
      scaled = ConcatFromSequence<axis = 0>(products)
    }"""
    check(text, flags, x=X, sizes=[1, 0, 4], i=-2)


OPTIONAL = """(float[n, 3] x, bool wanted) => (bool[] has, float[] y) {
  maybe = If(wanted) <
    then_branch = t () => (optional(float[]) some) { some = Optional(x) },
    else_branch = e () => (optional(float[]) none) {
      none = Optional<type = float[]>()
    }>
  has = OptionalHasElement(maybe)
  y = %s
}"""


@pytest.mark.parametrize("wanted", [False, True])
@in_modes
def test_an_optional_value_leaves_a_branch(flags, wanted):
    guarded = """If(has) <
      then_branch = t () => (float[] got) { got = OptionalGetElement(maybe) },
      else_branch = e () => (float[] other) { other = Neg(x) }>"""
    result = run_kiln(parse(OPTIONAL % guarded), {"x": X, "wanted": wanted}, flags)
    assert_same(result["has"], wanted)
    assert_same(result["y"], X if wanted else -X)


@pytest.mark.parametrize(
    ("use", "phrase"),
    [
        ("OptionalGetElement(maybe)", "the optional value is empty"),
        ("Neg(maybe)", "must be a tensor, but is an optional value"),
        ("Identity(maybe)", "output 'y' is an optional value"),
    ],
)
def test_misusing_an_optional_value(use, phrase):
    assert phrase in get_error(OPTIONAL % use, ["--interpret"], x=X, wanted=False)


@in_modes
def test_a_loop_fills_an_optional_value(flags):
    text = """(float[n, 3] x) => (float[] y) <bool yes = {1}, int64 zero = {0}> {
      sizes = Shape(x)
      trips = Gather(sizes, zero)
      none = Optional<type = float[]>()
      best = Loop(trips, yes, none) <body = g (int64 i, bool c, optional(float[]) old)
          => (bool d, optional(float[]) new) {
        d = Identity(c)
        row = Gather(x, i)
        has = OptionalHasElement(old)
        larger = If(has) <
          then_branch = t () => (float[] both) {
            before = OptionalGetElement(old)
            both = Max(before, row)
          },
          else_branch = e () => (float[] same) { same = Identity(row) }>
        new = Optional(larger)
      }>
      y = OptionalGetElement(best)
    }"""
    assert_same(run_kiln(parse(text), {"x": X}, flags)["y"], X.max(0))
