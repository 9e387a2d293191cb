"""Feeds, fetches, pruning, variables, checks and devices of TensorFlow graphs."""

import re

import numpy as np
import pytest
from cli_support import save_safetensors
from harness import KilnError, call_kiln, floats, in_every_mode
from test_gpu_placement import Schedule
from tf_graph import RESOURCE, STRING, Graph, Shape, check, refuse, run

F32, I32 = np.float32, np.int32
X = floats(3, 4)
INTERPRET = ["--interpret"]
for_both_kinds = pytest.mark.parametrize("resource", [True, False])


def emit(graph, folder, *flags):
    path = graph.save(folder / "graph.pbtxt")
    return call_kiln("compile", path, "--emit", "graph", *flags)


# ---- Feeds and fetches ----


def test_arguments_are_the_named_ones_and_then_those_reached(tmp_path):
    g = Graph()
    a, _, c, d = (g.input(X, name=name) for name in "abcd")
    default = g.PlaceholderWithDefault(X, dtype=F32, shape=Shape([3, 4]))
    y = g.AddN(d, c, a, default, N=4)
    text = emit(g, tmp_path, "--input", "c:0", "--output", y)
    assert re.findall(r'kiln.name = "([^"]*)"', text) == ["c:0", "a", "d", y]


@in_every_mode
def test_an_inner_tensor_is_fed(flags):
    g = Graph()
    left, right = g.Split(1, g.input(X, [None, 4]), num_split=2, results=2)
    y = g.Sub(left, right)
    g.feeds[right] = floats(3, 2)
    check(g, flags, {y: X[:, :2] - floats(3, 2)})


def test_an_unknown_rank_needs_a_shape(tmp_path):
    g = Graph()
    y = g.Neg(g.input(X, None, "x"))
    check(g, ["--keep-dims"], {y: -X})
    with pytest.raises(KilnError, match="--shape x="):
        emit(g, tmp_path, "--output", y)
    assert "[n, 4]" in emit(g, tmp_path, "--output", y, "--shape", "x=n,4")


def test_constants_and_weights_are_replaced(tmp_path):
    g = Graph()
    y = g.Mul(g.input(X, name="x"), g.input(X, name="k"))
    del g.feeds["k"]
    np.save(tmp_path / "k.npy", X + 1)
    check(g, ["--const", f"k={tmp_path}/k.npy"], {y: X * (X + 1)})


@in_every_mode
def test_a_frozen_weight_is_replaced(tmp_path, flags):
    g = Graph()
    y = g.Mul(g.input(X), g.constant(X, "layer/scale"))
    y = g.AddV2(y, g.constant(X, "layer/bias"))
    path = tmp_path / "w.safetensors"
    save_safetensors(path, "layer/scale", X + 1)
    check(g, [*flags, "--weights", path], {y: X * (X + 1) + X})
    save_safetensors(path, "layer/scale", X[0])
    refuse(g, [*flags, "--weights", path], y, "'layer/scale'", "[3, 4]")
    save_safetensors(path, "layer/gain", X)
    refuse(g, [*flags, "--weights", path], y, "'layer/gain'", "'layer/scale'")


def test_wrong_names_get_suggestions(tmp_path):
    g = Graph()
    g.NoOp(name="train", after=[g.Neg(g.input(X, name="image"), name="head/logits")])
    refuse(g, [], "head/logitz", "did you mean 'head/logits'")
    refuse(g, [], "logits", "'head/logits'")
    refuse(g, [], "head/logits:1", "no output 1")
    refuse(g, [], "train", "--run train")
    refuse(g, ["--run", "trian"], "head/logits", "did you mean 'train'")
    with pytest.raises(KilnError, match="the graph ends in 'train'"):
        emit(g, tmp_path)
    g.feeds = {"imagee": X}
    refuse(g, [], "head/logits", "did you mean 'image'")


def test_faults_of_structure_are_named():
    g = Graph()
    g.Neg("b", name="a")
    g.Neg("a", name="b")
    refuse(g, [], "a", "cycle", "'a'", "'b'")
    refuse(g, [], g.Neg("nowhere"), "'nowhere'")
    f = g.function(F32)
    f.returns(f.arguments[0])
    f.returns(f.call(f, f.arguments[0]))
    refuse(g, [], g.call(f, X), "recursive")
    refuse(g, [], g.call(f, X, X), "takes 1 tensors")


def test_a_deep_graph():
    g = Graph()
    y = g.input(X)
    for _ in range(20000):
        y = g.Identity(y)
    check(g, INTERPRET, {y: X})


# ---- Pruning ----


def test_all_that_is_unsupported_is_listed():
    g = Graph()
    f = g.function(F32)
    f.returns(f.Mystery(f.arguments[0], name="inner"))
    text = g.AsString(g.input(X), name="spell")
    y = g.AddV2(g.call(f, X), g.StringToNumber(text, name="parse"))
    refuse(g, [], y, "Mystery", "'inner'", "'spell'", "'parse'", "works on strings")


def test_functions_are_pruned_too():
    g = Graph()
    f = g.function(F32, F32)
    used, unused = f.arguments
    summary = f.ScalarSummary(b"tag", f.Mystery(unused))
    printed = f.PrintV2(f.AsString(unused))
    f.returns(f.Neg(used, future=True), f.Mystery(unused), effects=[summary, printed])
    decoded = g.DecodeJpeg(g.Placeholder(dtype=STRING))
    y, _ = g.call(f, g.input(X), decoded)
    by_name = g.node(f.name, y, decoded)
    check(g, INTERPRET, {y: -X, by_name: X})


def test_an_unknown_effect_is_not_dropped():
    g = Graph()
    y = g.Neg(g.input(X), after=[g.NoOp(after=[g.QueueEnqueueV2(X)])])
    refuse(g, [], y, "QueueEnqueueV2")


# ---- Variables ----


@in_every_mode
def test_a_ref_is_read_when_its_user_runs(flags):
    g = Graph()
    v = g.variable(X, resource=False)
    shared = g.Identity(v)
    early = g.Neg(shared)
    added = g.AssignAdd(v, g.input(X), after=[early])
    late = [g.Neg(x, after=[added]) for x in (v, shared, g.Identity(shared))]
    # This one waits for a write too, but to another variable.
    other = g.AssignAdd(g.variable(0.0, resource=False), 1.0)
    expected = {early: -2 * X, g.Neg(shared, after=[other]): -2 * X, v: 3 * X}
    check(g, [*flags, "--steps", 2], expected | dict.fromkeys(late, -3 * X))


def test_an_unordered_read_comes_before_the_write():
    g = Graph()
    v = g.variable(X)
    step = g.AssignSubVariableOp(v, X)
    check(g, [*INTERPRET, "--run", step], {g.ReadVariableOp(v): X})


@in_every_mode
def test_a_function_writes_through_a_handle(flags):
    g = Graph()
    f = g.function(RESOURCE, F32)
    handle, change = f.arguments
    f.returns(effects=[f.AssignAddVariableOp(f.Identity(handle), change)])
    v = g.variable(X)
    y = g.ReadVariableOp(v, after=[g.call(f, v, g.input(X))])
    check(g, [*flags, "--steps", 3], {y: 4 * X, g.VariableShape(v): [3, 4]})


@for_both_kinds
def test_scatters(resource):
    g = Graph()
    prefix = "Resource" if resource else ""
    ids, rows = np.array([2, 0, 2], I32), floats(3, 4, seed=1)
    ufuncs = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}
    ufuncs |= {"Div": np.divide, "Min": np.minimum, "Max": np.maximum}
    expected = {}

    def add(op, indices, updates, ufunc):
        v, value = g.variable(X, resource=resource), X.copy()
        ufunc.at(value, ids, rows)
        done = g.node(prefix + op, v, indices, updates)
        expected[g.Neg(v, after=[done])] = -value

    for action, ufunc in ufuncs.items():
        add("Scatter" + action, ids, rows, ufunc)
        if action not in ("Mul", "Div"):
            add("ScatterNd" + action, ids[:, None], rows, ufunc)
    v = g.variable(X, resource=resource)
    done = g.node(prefix + "ScatterUpdate", v, [1], 7.0)
    done = g.node(prefix + "StridedSliceAssign", v, [2], [3], [1], X[:1], after=[done])
    expected[g.Neg(v, after=[done])] = -np.stack([X[0], np.full(4, 7, F32), X[0]])
    check(g, [], expected)
    bad = g.node(prefix + "ScatterAdd", v, g.input([-1]), X[:1])
    refuse(g, ["--run", bad], v, "index -1 is out of range")


def test_gathers_and_counting():
    g = Graph()
    v = g.variable(X)
    count = g.ResourceCountUpTo(g.variable(0), limit=2)
    expected = {
        g.ResourceGather(v, [2, 0]): X[[2, 0]],
        g.ResourceGather(v, [3, 0, 1], batch_dims=1): X[[0, 1, 2], [3, 0, 1]],
        g.ResourceGatherNd(v, [[1, 3]]): X[[1], [3]],
        count: 1,
    }
    check(g, ["--steps", 2], expected)
    refuse(g, ["--steps", 3], count, "limit of 2")


@for_both_kinds
def test_a_variable_without_a_value(resource):
    g = Graph()
    v = g.variable(X, "weights", resource)
    known = g.node("VarIsInitializedOp" if resource else "IsVariableInitialized", v)
    check(g, INTERPRET, {known: True})
    g.initializers.clear()
    check(g, INTERPRET, {known: False})
    refuse(g, [], g.Neg(v), "'weights'", "--init")
    first = g.Identity(known)
    g.node(
        "AssignVariableOp" if resource else "Assign", v, X, after=[first], name="set"
    )
    check(g, ["--run", "set"], {first: False})
    check(g, ["--run", "set", "--steps", 2], {first: True})


def test_one_variable_starts_from_another():
    g = Graph()
    start = g.constant(X)
    v = g.variable(X, resource=False)
    known = g.IsVariableInitialized(v)
    _, current = g.RefSwitch(v, known, results=2)
    initial, _ = g.Switch(start, known, results=2)
    w = g.VariableV2(dtype=F32, shape=Shape(X.shape))
    g.initializers.append(g.Assign(w, g.Neg(g.Merge(initial, current, N=2))))
    check(g, INTERPRET, {w: -X})


# ---- Gradients ----


@in_every_mode
def test_gradients_by_every_kind_of_tensor(flags):
    g = Graph()
    x, v = g.input(X, [None, 4]), g.variable(X[0])
    scale, copy = g.constant(X[1]), g.Identity(x)
    product = g.Mul(g.Mul(copy, g.ReadVariableOp(v)), scale)
    loss = g.AddN(product, x, g.StopGradient(x), N=3)
    expected = {
        f"grad.{x}": np.tile(X[0] * X[1] + 1, [3, 1]),
        f"grad.{copy}": np.tile(X[0] * X[1], [3, 1]),
        f"grad.{v}": X.sum(0) * X[1],
        f"grad.{scale}": X.sum(0) * X[0],
    }
    check(g, [*flags, "--grad", loss, "--wrt", f"{x},{copy},{v},{scale}"], expected)


def test_custom_gradients():
    g = Graph()
    x = g.input(X)
    backward = g.function(F32, F32)
    backward.returns(backward.Mul(backward.arguments[0], 5.0))
    g.library = 'registered_gradients { gradient_func: "f0" registered_op_type: "G" }'

    def wrap(name):
        return g.IdentityN(g.Square(x), x, T=[F32, F32], _gradient_op_type=name)

    def gradient_of(y):
        return ["--grad", y, "--wrt", x]

    check(g, gradient_of(wrap("G")), {f"grad.{x}": np.full_like(X, 5)})
    rounded = g.Round(x, _gradient_op_type="Identity")
    check(g, gradient_of(rounded), {f"grad.{x}": np.ones_like(X)})
    lost = wrap("CustomGradient-7")
    check(g, [], {lost: X * X})
    refuse(g, gradient_of(lost), f"grad.{x}", lost, "custom gradient")
    barred = g.PreventGradient(x, message="no second derivative")
    refuse(g, gradient_of(barred), f"grad.{x}", "no second derivative")


# ---- Checks ----


@in_every_mode
def test_an_assertion_in_a_branch(flags):
    g = Graph()
    passes, fails = g.function(bool, I32), g.function(bool, I32)
    passes.returns(passes.arguments[0], types=[bool])
    holds, count = fails.arguments
    texts = [b"too {many}", b"count = ", count, b"x = ", X]
    types = [STRING, STRING, I32, STRING, F32]
    done = fails.Assert(holds, *texts, T=types)
    fails.returns(fails.Identity(holds, after=[done]), types=[bool])
    n = g.input(2, name="n")
    holds = g.Less(n, 3)
    guard = g.If(holds, holds, n, then_branch=passes, else_branch=fails, Tout=[bool])
    y = g.Neg(g.input(X), after=[g.Identity(guard)])
    check(g, flags, {y: -X})
    g.feeds["n"] = I32(5)
    with pytest.raises(KilnError, match=r"too \{many\} count = 5$"):
        run(g, [y], flags)
    del g.feeds["n"]
    check(g, [*flags, "--no-asserts"], {y: -X})


@pytest.mark.parametrize(("fault", "word"), [(np.nan, "NaN"), (-np.inf, "Inf")])
def test_check_numerics(fault, word):
    g = Graph()
    y = g.CheckNumerics(g.input(X, [None, 4], "x"), message="layer one")
    check(g, ["--keep-dims"], {y: X})
    g.feeds["x"] = X.copy()
    g.feeds["x"][-1, -1] = fault
    refuse(g, [], y, "layer one", word)
    check(g, ["--no-asserts"], {y: g.feeds["x"]})


def test_ensure_shape():
    g = Graph()
    x = g.input(X, [None, None])
    check(g, ["--keep-dims"], {g.EnsureShape(x, shape=Shape([None, 4])): X})
    refuse(g, ["--keep-dims"], g.EnsureShape(x, shape=Shape([4, None])), "EnsureShape")


# ---- Devices ----


def test_devices_are_recorded(tmp_path):
    g = Graph()
    f = g.function(F32)
    f.returns(f.Exp(f.Neg(f.arguments[0], name="a"), name="b", device="/cpu:0"))
    g.Neg(X, name="dead", device="/device:GPU:0")
    y = g.call(f, g.input(X), name="call", device="/job:w/task:0/device:GPU:1")
    y = g.Sin(y, name="any", device="/device:GPU:*", _class=["loc:@call", "loc:@dead"])
    text = emit(g, tmp_path, "--output", y)
    devices = 'any = "gpu", call = "gpu:1", "call/a" = "gpu:1", "call/b" = "cpu"'
    assert f"kiln.devices = {{{devices}}}" in text
    assert 'kiln.colocated = [["call", "any"]]' in text
    assert "kiln.devices" not in emit(g, tmp_path, "--output", "x0")


def pinned_graph(second):
    g = Graph()
    y = g.Exp(g.input(X), name="first", device="/device:GPU:0")
    g.Sin(y, name="second", device=second)
    return g


@pytest.mark.parametrize("second", ["cpu", "gpu:0", "gpu:1"])
def test_devices_decide_the_schedule(tmp_path, second):
    graph = pinned_graph("/cpu:0" if second == "cpu" else f"/{second}")
    schedule = Schedule(graph, tmp_path, ["--output", "second"])
    assert schedule.kernels == list(dict.fromkeys(["gpu:0", second]))


def test_a_gpu_is_a_preference_unless_placement_is_strict():
    g = pinned_graph("/cpu:0")
    check(g, [], {"second": np.sin(np.exp(X))})
    refuse(g, ["--strict-placement"], "second", "a GPU for 'first';", "--target cuda")
    # What is pruned asks for nothing.
    g.feeds = {"first": X}
    check(g, ["--strict-placement"], {"second": np.sin(X)})
