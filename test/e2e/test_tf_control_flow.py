"""TensorFlow's branches, loops and lists, in both generations."""

import numpy as np
import pytest
from harness import call_kiln, floats, in_every_mode
from tf_flow import cond, frame, function_of, while_loop
from tf_graph import RESOURCE, VARIANT, Graph, check, refuse

F32, I32 = np.float32, np.int32
X = floats(5, 3)
ITEMS = {"element_dtype": F32}


def count_loops(graph, fetch, folder):
    """How many `while` and `scan` ops the graph is imported as."""
    path = graph.save(folder / "graph.pbtxt")
    text = call_kiln("compile", path, "--emit", "graph", "--output", fetch)
    return text.count("kiln.while"), text.count("kiln.scan")


def length_of(g, x):
    return g.GatherV2(g.Shape(x), 0, 0)


# ---- Branches ----


@in_every_mode
@pytest.mark.parametrize("taken", [True, False])
def test_if_with_what_only_one_branch_has(flags, taken):
    g = Graph()
    x, predicate = g.input(X, [None, 3]), g.input(taken)

    def choose(operands, types, on_true, on_false, result_types):
        return g.If(
            predicate,
            *operands,
            then_branch=function_of(g, types, on_true, result_types),
            else_branch=function_of(g, types, on_false, result_types),
            Tout=result_types,
            results=len(result_types),
        )

    y, kept, shape = choose(
        [x],
        [F32],
        lambda f, x: [
            f.ConcatV2(x, x, 0, N=2),
            f.OptionalFromValue(f.Sin(x)),
            f.Shape(x),
        ],
        lambda f, x: [f.Neg(x), f.OptionalNone(), f.FakeParam()],
        [F32, VARIANT, I32],
    )
    z = choose(
        [x, kept, shape],
        [F32, VARIANT, I32],
        lambda f, x, kept, shape: [
            f.Reshape(f.OptionalGetValue(kept, output_types=[F32]), shape)
        ],
        lambda f, x, *_: [x],
        [F32],
    )
    expected = {y: np.tile(X, [2, 1]), z: np.sin(X)} if taken else {y: -X, z: X}
    check(g, flags, expected | {g.OptionalHasValue(kept): taken})


@pytest.mark.parametrize("taken", [True, False])
def test_branches_keep_unlike_values_in_one_optional(taken):
    g = Graph()
    predicate = g.input(taken)

    def keep(on_true, on_false):
        yes = function_of(g, [], lambda f: [f.OptionalFromValue(on_true)], [VARIANT])
        no = function_of(g, [], lambda f: [f.OptionalFromValue(on_false)], [VARIANT])
        return g.If(predicate, then_branch=yes, else_branch=no, Tout=[VARIANT])

    def read(name, dtype):
        f = g.function(VARIANT, name=name)
        value = f.OptionalGetValue(f.arguments[0], output_types=[dtype])
        return f.returns(f.Cast(f.Reshape(value, [-1]), DstT=F32))

    yes, no = read("cond_true_grad", F32), read("cond_false_grad", I32)
    y = g.If(predicate, keep(X, 7), then_branch=yes, else_branch=no, Tout=[F32])
    z = g.OptionalGetValue(keep(X, X[:2]), output_types=[F32])
    check(g, [], {y: X.ravel(), z: X} if taken else {y: [7.0], z: X[:2]})


def test_case():
    g = Graph()
    branches = [
        function_of(g, [F32], lambda f, x, k=k: [f.AddV2(x, float(k))])
        for k in range(3)
    ]
    chosen = {-1: 2, 0: 0, 1: 1, 2: 2, 3: 2}
    expected = {
        g.Case(g.input(index), X, branches=branches, Tout=[F32]): X + k
        for index, k in chosen.items()
    }
    check(g, [], expected)


def test_a_branch_that_is_known_not_to_run_may_be_unsupported():
    g = Graph()
    good = function_of(g, [F32], lambda f, x: [f.Neg(x)])
    bad = function_of(g, [F32], lambda f, x: [f.Mystery(x)])
    options = {"then_branch": good, "else_branch": bad, "Tout": [F32]}
    check(g, [], {g.If(True, X, **options): -X})
    refuse(g, [], g.If(g.input(True), X, **options), "Mystery")


@in_every_mode
@pytest.mark.parametrize("outer", [True, False])
def test_switch_and_merge(flags, outer):
    g = Graph()
    x, p, q = g.input(X, [None, 3]), g.input(outer), g.input(False)
    v, inside = g.variable(0.0, resource=False), []

    def on_true(x):
        count = g.AssignAdd(g.RefSwitch(v, p, results=2)[1], 1.0)
        inside.append(g.Sin(x, after=[count]))
        return cond(g, g.Switch(q, p, results=2)[1], inside[0], g.Exp, g.Neg)

    y = cond(g, p, x, on_true, g.Square)
    # As a gradient does, this reads a value from inside the first branch.
    z = cond(g, p, y, lambda y: g.Mul(y, inside[0]), g.Neg)
    expected = {y: -np.sin(X), z: -(np.sin(X) ** 2)} if outer else {y: X * X, z: -X * X}
    expected |= {f"{y}:1": int(outer), v: 2.0 * outer}
    check(g, [*flags, "--steps", 2], expected)
    refuse(g, flags, inside[0], "inside a tf.cond")


# ---- Loops ----


def running_sums(g, x, first, step, test):
    """Adds up the rows of `x` from index `first` by `step`, and keeps each sum."""
    count = length_of(g, x)
    inits = [first, count, g.TensorListFromTensor(x, -1), np.zeros(3, F32)]

    def body(f, i, n, rows, total, sums):
        total = f.AddV2(total, f.TensorListGetItem(rows, i, -1, **ITEMS))
        return f.AddV2(i, step), n, rows, total, f.TensorListSetItem(sums, i, total)

    results = while_loop(
        g,
        [*inits, g.TensorListReserve(-1, count)],
        [I32, I32, VARIANT, F32, VARIANT],
        lambda f, i, n, *_: test(f, i, n),
        body,
    )
    return results[0], g.TensorListStack(results[4], [3], **ITEMS)


@in_every_mode
def test_counted_loops_over_lists(flags, tmp_path):
    g = Graph()
    x = g.input(X, [None, 3])
    last = g.Sub(length_of(g, x), 1)
    end, up = running_sums(g, x, 0, 1, lambda f, i, n: f.Less(i, n))
    _, down = running_sums(g, x, last, -1, lambda f, i, n: f.GreaterEqual(i, 0))
    _, part = running_sums(g, x, 0, 1, lambda f, i, n: f.Less(f.AddV2(i, 2), n))
    past, even = running_sums(g, x, 0, 2, lambda f, i, n: f.Greater(n, i))
    sums, skipping = X.cumsum(0), np.zeros_like(X)
    skipping[::2] = X[::2].cumsum(0)
    expected = {up: sums, down: X[::-1].cumsum(0)[::-1], even: skipping}
    expected |= {part: np.concatenate([sums[:3], 0 * X[:2]]), end: 5, past: 6}
    expected[f"grad.{x}"] = np.tile(np.arange(5, 0, -1, dtype=F32)[:, None], 3)
    check(g, [*flags, "--grad", up, "--wrt", x], expected)
    assert count_loops(g, g.AddN(up, down, part, even, N=4), tmp_path) == (0, 4)


@in_every_mode
def test_no_trips_and_too_many(flags):
    g = Graph()
    x = g.input(X[:0], [None, 3])
    _, sums = running_sums(g, x, 0, 1, lambda f, i, n: f.Less(i, n))
    check(g, flags, {sums: X[:0]})
    _, sums = running_sums(g, x, 0, 1, lambda f, i, n: f.LessEqual(i, n))
    refuse(g, flags, sums, "items of a list or TensorArray")


@in_every_mode
def test_a_loop_that_data_ends_and_the_loop_of_its_gradient(flags):
    g = Graph()
    v, blank = g.variable(0), g.EmptyTensorList(-1, -1)

    def forward(f, count, y, handle, values, shapes):
        half = f.Mul(y, 0.5, after=[f.AssignAddVariableOp(handle, 1)])
        values = f.TensorListPushBack(values, y)
        return (
            f.AddV2(count, 1),
            half,
            handle,
            values,
            f.TensorListPushBack(shapes, f.Shape(y)),
        )

    def backward(f, i, n, total, values, shapes):
        values, y = f.TensorListPopBack(values, -1, results=2, **ITEMS)
        shapes, shape = f.TensorListPopBack(shapes, -1, results=2, element_dtype=I32)
        total = f.AddV2(f.Mul(total, 3.0), f.Reshape(y, shape))
        return f.AddV2(i, 1), n, total, values, shapes

    x = g.input(np.full([2, 3], 8, F32), [None, 3])
    count, y, _, *lists = while_loop(
        g,
        [0, x, v, blank, blank],
        [I32, F32, RESOURCE, VARIANT, VARIANT],
        lambda f, _, y, *rest: f.Greater(f.Max(y, [0, 1]), 1.5),
        forward,
    )
    types = [I32, I32, F32, VARIANT, VARIANT]
    results = while_loop(
        g, [0, count, y, *lists], types, lambda f, i, n, *_: f.Less(i, n), backward
    )
    total = np.full([2, 3], ((3 + 2) * 3 + 4) * 3 + 8, F32)
    check(g, flags, {results[2]: total, v: 3, g.TensorListLength(results[3]): 0})


@in_every_mode
def test_what_grows_is_not_taken_for_a_limit(flags):
    g = Graph()

    def body(f, i, y, rows):
        rows = f.TensorListSetItem(rows, i, i, resize_if_index_out_of_bounds=True)
        return f.AddV2(i, 2), f.ConcatV2(y, X[:1], 0, N=2), rows

    _, y, rows = while_loop(
        g,
        [0, g.input(X[:3], [None, 3]), g.TensorListReserve(-1, 0)],
        [I32, F32, VARIANT],
        lambda f, i, y, _: f.Less(i, length_of(f, y)),
        body,
    )
    rows = g.TensorListStack(rows, -1, element_dtype=I32)
    check(g, flags, {y: X[[0, 1, 2, 0, 0, 0]], rows: [0, 0, 2, 0, 4]})


def test_a_value_that_only_later_trips_change():
    g = Graph()
    keep = function_of(g, [F32], lambda f, z: [z])
    change = function_of(g, [F32], lambda f, z: [f.Neg(z)])

    def body(f, i, y, z):
        is_long = f.Greater(length_of(f, y), 2)
        z = f.If(is_long, z, then_branch=change, else_branch=keep, Tout=[F32])
        return f.AddV2(i, 1), f.ConcatV2(y, X[:1], 0, N=2), z

    types = [I32, F32, F32]
    results = while_loop(g, [0, X[:1], X], types, lambda f, i, *_: f.Less(i, 3), body)
    check(g, [], {results[2]: -X})


@in_every_mode
def test_list_ops(flags):
    g = Graph()
    x = g.input(X, [None, 3])
    rows, zeros = g.TensorListFromTensor(x, -1), np.zeros([1, 3], F32)

    def stack(items):
        return g.TensorListStack(items, -1, **ITEMS)

    one = g.TensorListSetItem(g.TensorListReserve(-1, 5), g.input(4), X[0])
    halves = g.TensorListSplit(X[:4], -1, np.array([2, 2]))
    expected = {
        g.TensorListGather(rows, [4, 1], -1, **ITEMS): X[[4, 1]],
        stack(g.TensorListScatterV2(X[:2], [2, 0], -1, -1)): np.r_[
            X[1:2], zeros, X[:1]
        ],
        stack(g.TensorListScatterIntoExistingList(rows, X[:1], [3])): X[
            [0, 1, 2, 0, 4]
        ],
        stack(g.TensorListResize(rows, 2)): X[:2],
        stack(g.TensorListResize(rows, 6)): np.r_[X, zeros],
        stack(g.TensorListConcatLists(rows, rows)): np.r_[X, X],
        stack(g.AddN(rows, g.ZerosLike(rows), one, N=3)): np.r_[X[:4], X[4:] + X[0]],
        stack(g.TensorListReserve([3], 1)): zeros,
        stack(halves): X[:4].reshape(2, 2, 3),
        g.TensorListConcat(halves, **ITEMS): X[:4],
        g.TensorListElementShape(rows, shape_type=I32): [3],
    }
    check(g, flags, expected)
    refuse(g, flags, g.TensorListGetItem(rows, g.input(5), -1, **ITEMS), "out of range")
    refuse(g, flags, stack(g.TensorListPushBack(rows, X[0, :2])), "one shape")
    refuse(g, flags, rows, "is a list")


@in_every_mode
def test_nested_frames_with_a_branch(flags, tmp_path):
    g = Graph()

    def outer(bring, i, y):
        def inner(bring, j, y):
            is_odd = g.Equal(g.FloorMod(j, 2), 1)
            return g.AddV2(j, 1), cond(g, is_odd, y, g.Sin, g.Neg)

        start = [g.constant(0, after=[i]), y]
        _, y = frame(g, "inner", start, lambda bring, j, _: g.Less(j, bring(i)), inner)
        return g.AddV2(i, 1), y

    n, start = g.input(4), [0, g.input(X, [None, 3])]
    _, y = frame(g, "outer", start, lambda bring, i, _: g.Less(i, bring(n)), outer)
    expected = X
    for j in (j for i in range(4) for j in range(i)):
        expected = np.sin(expected) if j % 2 else -expected
    check(g, flags, {y: expected})
    assert count_loops(g, y, tmp_path) == (0, 2)


@in_every_mode
def test_tensor_arrays_and_stacks(flags):
    g = Graph()
    x = g.input(X, [None, 3])
    n = length_of(g, x)
    indices = g.Range(0, n, 1)
    rows, flow = g.TensorArrayV3(n, dtype=F32, results=2)
    flow = g.TensorArrayScatterV3(rows, indices, x, flow)
    stack = g.StackV2(-1)

    def forward(bring, i):
        row = g.TensorArrayReadV3(bring(rows), i, bring(flow), dtype=F32)
        return [g.AddV2(i, 1, after=[g.StackPushV2(bring(stack), g.Sin(row))])]

    def backward(bring, i, flow):
        handle = g.TensorArrayGradV3(bring(rows), flow, source="gradients")
        row = g.StackPopV2(bring(stack), elem_type=F32, after=[i])
        return g.Sub(i, 1), g.TensorArrayWriteV3(handle, g.FloorMod(i, 2), row, flow)

    [count] = frame(g, "forward", [0], lambda bring, i: g.Less(i, bring(n)), forward)
    _, done = frame(
        g, "backward", [count, flow], lambda _, i, flow: g.Greater(i, 0), backward
    )
    gradient = g.TensorArrayGradV3(rows, done, source="gradients")
    expected = np.zeros_like(X)
    expected[:2] = np.sin(X[1::2]).sum(0), np.sin(X[::2]).sum(0)
    y = g.TensorArrayGatherV3(gradient, indices, done, dtype=F32)
    check(g, flags, {y: expected, g.TensorArraySizeV3(rows, flow): 5})
