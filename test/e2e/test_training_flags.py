"""Which weights train, --grad, --mutable and --entry, and their errors."""

import re

import numpy as np
import onnx
import pytest
from cli_support import BIAS, WEIGHT, X, dense, in_own_folder, kiln, refusal, save_dense
from harness import Graph, floats, in_every_mode, onnx_runtime, run_kiln
from instances import Instance
from numpy.testing import assert_allclose

pytestmark = in_own_folder


def variables(model, *flags):
    onnx.save(model, "m.onnx")
    text = kiln("compile", "m.onnx", "--emit", "graph", *flags)
    return set(re.findall(r'kiln\.variable @"?([^" ]+)', text))


def exported():
    """Weights as exporters write them. Only the set returned are parameters."""
    g = Graph()
    ones, angles = np.ones((4, 4), np.float32), np.outer(range(4), [1, 0.1, 0.01, 0])
    x = g.input(floats(2, 4, 4))
    for op, name, value in [
        ("Add", "val_1", np.sin(angles)),
        ("Mul", "val_2", np.cos(angles)),
        ("Mul", "val_3", 0.1 ** np.arange(4)),
        ("Mul", "val_4", np.tril(ones)),
        ("Add", "val_5", np.triu(ones * -np.inf, 1)),
        ("Add", "val_6", np.triu(ones * -10000, 1)),
        ("Add", "shifted", np.triu(ones * -100, 1)),
        ("Add", "gates", [0, 1, 0, 0]),
        ("Add", "val_7", ones * 0),
        ("Div", "val_8", 8),
        ("Add", "onnx::Add_9", [1e-5]),
        ("Sub", "input.mean", floats(4)),
        ("Add", "positions", floats(4, 4)),
        ("Mul", "norm.weight", ones[0]),
        ("PRelu", "val_10", [[0.25]]),
        ("MatMul", "onnx::MatMul_11", np.eye(4)),
        ("Add", "offset", [0.5]),
    ]:
        x = g.node(op, x, g.weight(np.float32(value), name))
    x = g.Mul(x, g.Cos(g.weight(np.float32(angles), "onnx::Cos_12")))
    x = g.Mul(x, g.Constant(value=onnx.numpy_helper.from_array(floats(9, 8, 2, 4, 4))))
    x = g.Reshape(x, [-1, 4, 4])
    x = g.BatchNormalization(x, *(g.weight(ones[0], name) for name in "sbmv"))
    x = g.Resize(x, None, g.weight(np.float32([1, 1, 2]), "scales"), mode="linear")
    x = g.Add(g.MatMul(x, g.weight(floats(8, 1), "val_13")), g.weight([0.0], "c"))
    g.Where(g.Less(x, g.weight(floats(4, 1), "thresholds")), x, 0.0, name="y")
    names = "gates positions norm.weight val_10 onnx::MatMul_11 s b val_13 c"
    return g.model(), set(names.split())


def test_parameters_train_and_constants_do_not():
    model, parameters = exported()
    assert variables(model, "--loss", "mse") == parameters
    assert variables(model, "--loss", "mse", "--trainable", "val_*") == {
        "val_10",
        "val_13",
    }
    chosen = variables(model, "--loss=mse", "--trainable=*", "--trainable=val_8")
    assert chosen == parameters | {"val_8"}
    for flag, phrase in [
        ("--trainable=val_?", "give its whole name"),
        ("--trainable=scales", "decides a shape"),
        ("--mutable=scales", "decides a shape"),
        ("--trainable=thresholds", "the loss depends on none"),
    ]:
        assert phrase in refusal("compile", "m.onnx", "-o", "m.o", "--loss=mse", flag)


@pytest.mark.parametrize("producer, names", [("pytorch", {"a", "b"}), ("", {"a"})])
def test_weights_that_pytorch_merged_are_separate(producer, names):
    g = Graph()
    first = g.weight(np.ones(4, np.float32), "a")
    g.nodes.append(onnx.helper.make_node("Identity", [first], ["b"], "Identity_0"))
    g.Add(g.Mul(g.input(X[1]), first), "b", name="y")
    source = g.model()
    source.producer_name = producer
    model = Instance(source, "--loss", "y", "--optimizer", "sgd", "--lr", "1")
    assert model.weights() == names
    model.step(X[1])
    assert_allclose(model["a"], ("b" in names) - X[1], atol=1e-6)


def test_a_trained_copy_of_the_model_keeps_merged_weights_separate():
    g = Graph()
    first = g.weight(np.ones(4, np.float32), "a")
    for i, name in enumerate("bc"):
        g.nodes.append(
            onnx.helper.make_node("Identity", ["a"], [name], f"Identity_{i}")
        )
    g.Add(g.Add(g.Mul(g.input(X, ["n", 4], "x"), first), "b"), "c", name="y")
    source = g.model()
    source.producer_name = "pytorch"
    onnx.save(source, "m.onnx")
    np.save("x.npy", X)
    flags = "--data x=x.npy --loss y --optimizer sgd --lr 1 --epochs 1 --freeze c"
    kiln("train", "m.onnx", "-o", "out.onnx", *flags.split())
    (y,) = onnx_runtime(onnx.load("out.onnx"), {"x": X})
    assert_allclose(y, X * (1 - X.sum(0)) + (1 - len(X)) + 1, atol=1e-5)


def test_nothing_relies_on_the_first_value_of_a_variable():
    g = Graph()
    x, where = g.input(X[1]), g.weight([1], "where")
    best = g.ArgMax(g.weight(np.float32([0, 0, 1, 0]), "scores"))
    g.Concat(g.Gather(x, best), g.Gather(x, where), axis=0)
    assert variables(g.model(), "--mutable", "*") == {"scores"}
    model = Instance(g.model(), "--mutable", "*", "--mutable", "where")
    model["scores"], model["where"] = [0, 0, 0, 1], [-4]
    y = np.zeros(2, np.float32)
    model.call("run", X[1], y)
    assert y.tolist() == [X[1, 3], X[1, 0]]


@in_every_mode
@pytest.mark.parametrize("path", ["m.onnx", "m.mlir"])
def test_gradients_by_inputs_and_weights(flags, path):
    g = Graph()
    x, w = g.input(X, ["n", 4], "a,b"), g.weight(WEIGHT, "a")
    g.input(X[0], name="unused")
    g.Mul(g.MatMul(x, w), g.weight(2.0, "two"), name="y")
    onnx.save(g.model(), "m.onnx")
    kiln("compile", "m.onnx", "--emit", "graph", "-o", "m.mlir")
    ones = np.ones((3, 80))
    expected = {
        "grad.a": 2 * X.T @ ones,
        "y": 2 * X @ WEIGHT,
        "grad.a,b": 2 * ones @ WEIGHT.T,
        "grad.unused": np.zeros(4),
        "grad.two": (X @ WEIGHT).sum(),
    }
    flags = [*flags, "--grad", "y", "--wrt", "a,b,a", "--wrt", "unused,two"]
    for name, value in run_kiln(path, g.feeds, flags, list(expected)).items():
        assert_allclose(value, expected[name], rtol=1e-5, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("flags", [[], ["--interpret"]])
def test_gradients_by_scalars_inside_composites(flags):
    """A layer norm or attention that is raised takes its scalar as a constant."""
    g = Graph()
    data = floats(3, 4)
    x = g.input(data)
    centered = g.Sub(x, g.ReduceMean(x, [-1]))
    variance = g.ReduceMean(g.Pow(centered, 2.0), [-1])
    h = g.Div(centered, g.Sqrt(g.Add(variance, g.weight(0.5, "epsilon"))))
    scores = g.Mul(g.MatMul(h, g.Transpose(x)), g.weight(0.25, "scale"))
    g.MatMul(g.Softmax(g.Mul(scores, g.weight(1.0, "one"))), x, name="y")

    def total(epsilon=0.5, scale=0.25, one=1):
        x = data.astype(np.float64)
        h = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + epsilon)
        weights = np.exp(h @ x.T * scale * one)
        return (weights / weights.sum(1, keepdims=True) @ x).sum()

    start = {"epsilon": 0.5, "scale": 0.25, "one": 1}
    flags = [*flags, "--grad", "y", "--wrt", ",".join(start)]
    found = run_kiln(g.model(), g.feeds, flags, ["grad." + name for name in start])
    for name, at in start.items():
        slope = (total(**{name: at + 1e-6}) - total(**{name: at - 1e-6})) / 2e-6
        assert abs(slope) > 0.01
        assert_allclose(found["grad." + name], slope, rtol=1e-3, err_msg=name)


def test_entries_share_variables():
    save_dense()
    flags = "--mutable b --entry top --input product --output y --entry slope"
    flags += " --output y --grad sum --wrt b --recompute"
    model = Instance("dense.onnx", *flags.split())
    model["b"] = -BIAS
    y, slope = np.zeros((3, 80), np.float32), np.zeros(80, np.float32)
    model.call("top", 3, X @ WEIGHT + 2 * BIAS, X, y)
    assert_allclose(y, dense(), atol=1e-5)
    model.call("slope", 3, X, y, slope)
    assert_allclose(y, np.maximum(X @ WEIGHT - BIAS, 0), atol=1e-5)
    assert slope.tolist() == [3] * 80


def test_kiln_ir_with_several_entries():
    with open("m.mlir", "w") as file:
        file.write("""
!t = !kiln.tensor<[], f32>
kiln.variable @total : !t = dense<1.0> : tensor<f32>
func.func @add(%x: !kiln.tensor<[n], f32>) -> !t {
  %old = kiln.read @total : !t
  %sum = kiln.reduce add %x along [0] : !kiln.tensor<[n], f32> -> !t
  %new = kiln.add %old, %sum : !t
  kiln.write @total, %new : !t
  return %new : !t
}
func.func @get() -> !t {
  %now = kiln.read @total : !t
  return %now : !t
}""")
    model = Instance("m.mlir", "--dim", "n=2")
    x, total = np.float32([1, 2]), np.zeros((), np.float32)
    model.call("add", x, np.zeros((), np.float32))
    model.call("get", total)
    assert total == 4
    flags = ["--entry", "add", "--steps", "3", "--interpret"]
    assert run_kiln("m.mlir", {"input0": x}, flags, ["output0"])["output0"] == 10
    assert "--entry among 'add', 'get'" in refusal("run", "m.mlir")
    assert "its entries" in refusal("compile", "m.mlir", "-o", "m.o", "--entry", "z")


STEP = "--loss mse --loss-on y "


@pytest.mark.parametrize(
    "flags, phrase",
    [
        ("--grad y", "go together"),
        ("--wrt x", "go together"),
        ("--grad z --wrt x", "no output or other tensor named 'z'"),
        ("--grad y --wrt x,sum", "no input or weight 'sum'"),
        ("--grad y --wrt x,x", "names 'x' twice"),
        ("--grad y --grad sum --wrt x", "an --entry of its own"),
        ("--mutable z*", "matches none of the weights in use, which are 'w' and 'b'"),
        ("--mutable [", "--mutable '['"),
        ("--seed -1", "whole number"),
        ("--lr 0.1", "--lr needs --loss"),
        ("--loss mse", "outputs 'y' and 'product'; say with --loss-on"),
        ("--loss cross_entropy", "--loss takes cross-entropy, mse or"),
        ("--loss y --loss-on y", "choose cross-entropy or mse"),
        (STEP + "--optimizer lion", "choose adam, adamw, sgd or momentum"),
        (STEP + "--lr fast", "give a number"),
        (STEP + "--lr nan", "must be finite"),
        (STEP + "--weight-decay -1", "not negative"),
        (STEP + "--clip-norm 0", "above 0"),
        (STEP + "--betas 0.9", "two numbers"),
        (STEP + "--betas 0.9,1", "below 1"),
        (STEP + "--momentum 0.5", "goes with --optimizer momentum"),
        (STEP + "--optimizer sgd --epsilon 1", "goes with --optimizer adam"),
        (STEP + "--freeze z", "--freeze 'z' matches none"),
        (STEP + "--freeze *", "leaves no weight"),
        (STEP + "--entry train_step", "another entry or a variable"),
        ("--entry a --entry a", "another entry or a variable"),
        ("--entry w --mutable w", "an entry has that name"),
        ("--entry a-b", "C identifier"),
        ("--entry model", "other than NAME_model"),
        ("--output y --entry a", "must follow the --entry"),
    ],
)
def test_bad_flags(flags, phrase):
    save_dense()
    assert phrase in refusal("compile", "dense.onnx", "-o", "m.o", *flags.split())


@pytest.mark.parametrize(
    "flags, phrase",
    [
        ("--grad y --wrt ids", "'ids' has type int64"),
        ("--grad best --wrt w", "'best' has type int64"),
        ("--loss best", "it has type int64"),
        ("--loss cross-entropy --output p", "softmax 'p', but cross-entropy takes"),
        ("--loss cross-entropy --loss-on top", "over one class"),
        ("--loss normed", "statistic 'v' is also used as another weight"),
    ],
)
def test_tensors_that_cannot_serve(flags, phrase):
    g = Graph()
    y = g.Gather(g.weight(WEIGHT, "w"), g.input(np.int64([1, 2]), name="ids"), name="y")
    g.ArgMax(y, name="best")
    g.Softmax(y, name="p")
    g.ReduceMax(y, [1], name="top")
    v = g.weight(BIAS, "v")
    g.BatchNormalization(y, v, BIAS, BIAS, v, training_mode=1, results=3, name="normed")
    onnx.save(g.model(), "m.onnx")
    assert phrase in refusal("compile", "m.onnx", "-o", "m.o", *flags.split())
