"""Training steps, against the same arithmetic in NumPy."""

import numpy as np
import onnx
import pytest
from cli_support import in_own_folder, kiln
from harness import (
    Graph,
    KilnError,
    also_on_the_emulator,
    floats,
    in_every_mode,
    integers,
    run_kiln,
)
from instances import Instance
from numpy.testing import assert_allclose

pytestmark = [in_own_folder, also_on_the_emulator(every=6)]

X = floats(6, 4)
CLASSES = integers(0, 3, 6)
TARGETS = floats(6, 3, seed=1)
START = {"hidden.w": floats(4, 5), "out.w": floats(5, 3), "out.b": floats(3)}


def network():
    g = Graph()
    hidden, out, bias = (g.weight(value, name) for name, value in START.items())
    x = g.input(X, ["batch", 4], "x")
    g.Add(g.MatMul(g.Tanh(g.MatMul(x, hidden)), out), bias, name="y")
    return g


def cross_entropy(y, labels=CLASSES):
    """The loss, and its gradient by y."""
    logs = y - np.logaddexp.reduce(y, axis=-1, keepdims=True)
    chosen = np.eye(y.shape[-1])[labels]
    return -(logs * chosen).sum() / labels.size, (np.exp(logs) - chosen) / labels.size


def mse(y):
    return ((y - TARGETS) ** 2).mean(), 2 * (y - TARGETS) / y.size


def forward(w):
    h = np.tanh(X @ w["hidden.w"])
    return h, h @ w["out.w"] + w["out.b"]


def train(rates, loss_of=cross_entropy, optimizer="adam", frozen=(), **settings):
    """Takes a step at each rate, and gives the losses and the last weights."""
    decay = settings.get("weight_decay", 0.01 if optimizer == "adamw" else 0)
    momentum = settings.get("momentum", 0.9 if optimizer == "momentum" else 0)
    beta1, beta2 = map(float, settings.get("betas", "0.9,0.999").split(","))
    w = {name: value.astype(np.float64) for name, value in START.items()}
    first, second, losses = dict.fromkeys(w, 0), dict.fromkeys(w, 0), []
    for t, rate in enumerate(rates, 1):
        h, y = forward(w)
        loss, dy = loss_of(y)
        losses.append(loss)
        dh = dy @ w["out.w"].T * (1 - h * h)
        grads = {"hidden.w": X.T @ dh, "out.w": h.T @ dy, "out.b": dy.sum(0)}
        grads = {name: g for name, g in grads.items() if name not in frozen}
        norm = np.sqrt(sum((g * g).sum() for g in grads.values()))
        for name, g in grads.items():
            g = g * min(1, settings.get("clip_norm", np.inf) / (norm + 1e-6))
            if optimizer == "adamw":
                w[name] *= 1 - rate * decay
            else:
                g = g + decay * w[name]
            if optimizer.startswith("adam"):
                first[name] = beta1 * first[name] + (1 - beta1) * g
                second[name] = beta2 * second[name] + (1 - beta2) * g * g
                root = np.sqrt(second[name] / (1 - beta2**t))
                g = first[name] / (1 - beta1**t)
                g /= root + settings.get("epsilon", 1e-8)
            else:
                g = first[name] = momentum * first[name] + g
            w[name] -= rate * g
    return losses, w


def assert_trained(model, losses, expected):
    assert_allclose(losses, expected[0], rtol=1e-5)
    for name in model.weights():
        assert_allclose(model[name], expected[1][name], atol=2e-6, err_msg=name)
    y = np.zeros((6, 3), np.float32)
    model.call("run", 6, X, y)
    assert_allclose(y, forward(expected[1])[1], atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"optimizer": "adamw", "lr": 0.05},
        {"optimizer": "sgd", "lr": 0.2, "weight_decay": 0.1},
        {"optimizer": "momentum", "lr": 0.1, "weight_decay": 0.1},
        {"optimizer": "sgd", "lr": 0.1, "momentum": 0.5},
        {"lr": 0.05, "betas": "0,0.9", "epsilon": 0.01, "weight_decay": 0.3},
        # The norm falls below the limit on the way.
        {"optimizer": "sgd", "lr": 0.5, "clip_norm": 0.7},
    ],
    ids=str,
)
def test_optimizers(settings):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
    model = Instance(network().model(), "--loss", "cross-entropy", *flags)
    assert model.weights() == set(START)
    losses = [model.step(6, X, CLASSES) for _ in range(6)]
    assert_trained(model, losses, train([settings.get("lr", 1e-3)] * 6, **settings))
    assert model["kiln.step"] == 6


def test_the_host_changes_the_learning_rate():
    model = Instance(network().model(), "--loss", "mse", "--optimizer", "adamw")
    rates, losses = [0.1, 0, 0.02], []
    for rate in rates:
        model["kiln.learning_rate"] = rate
        losses.append(model.step(6, X, TARGETS))
    assert_trained(model, losses, train(rates, mse, "adamw"))


def test_a_tensor_of_the_model_as_the_loss():
    g = network()
    g.Mul("y", "y", name="squares")
    flags = ["--loss", "squares", "--output", "y", "--optimizer", "sgd"]
    model = Instance(g.model(), *flags)
    losses = [model.step(6, X) for _ in range(3)]
    expected = train([1e-3] * 3, lambda y: ((y * y).sum(), 2 * y), "sgd")
    assert_trained(model, losses, expected)


@pytest.mark.parametrize("flag", ["--freeze=hidden.*", "--trainable=out.?"])
def test_freezing(flag):
    flags = ["--loss", "cross-entropy", "--lr", "0.1", "--clip-norm", "0.1", flag]
    model = Instance(network().model(), *flags)
    assert model.weights() == {"out.w", "out.b"}
    losses = [model.step(6, X, CLASSES) for _ in range(3)]
    assert_trained(model, losses, train([0.1] * 3, frozen=["hidden.w"], clip_norm=0.1))


@in_every_mode
def test_run_calls_the_step_and_keeps_the_variables(flags):
    flags = [*flags, "--loss", "cross-entropy", "--lr", "0.1", "--steps", "4"]
    feeds = {"x": X, "labels": CLASSES}
    loss = run_kiln(network().model(), feeds, flags, ["loss"])["loss"]
    assert_allclose(loss, train([0.1] * 4)[0][-1], rtol=1e-5)


def test_kiln_ir_trains_and_holds_a_step():
    onnx.save(network().model(), "net.onnx")
    step = ["--loss", "mse", "--lr", "0.1"]
    kiln("compile", "net.onnx", "--emit", "graph", "-o", "plain.mlir")
    kiln("compile", "net.onnx", "--emit", "graph", "-o", "whole.mlir", *step)
    expected = train([0.1] * 3, mse)
    for model in Instance("plain.mlir", *step), Instance("whole.mlir"):
        assert_trained(model, [model.step(6, X, TARGETS) for _ in range(3)], expected)
    for path in "whole.mlir", model.path:
        flags = ["--entry", "train_step", "--steps", "3"]
        loss = run_kiln(path, {"x": X, "labels": TARGETS}, flags, ["loss"])["loss"]
        assert_allclose(loss, expected[0][-1], rtol=1e-5)


def test_labels_shaped_by_a_formula():
    g = Graph()
    x, w = floats(2, 3, 4), floats(4, 3)
    g.MatMul(g.Reshape(g.input(x, ["batch", "seq", 4], "labels"), [-1, 4]), w)
    expected = cross_entropy(x.reshape(6, 4) @ w)[0]
    model = Instance(g.model(), "--loss", "cross-entropy")
    assert_allclose(model.step(2, 3, x, CLASSES), expected, rtol=1e-5)

    onnx.save(g.model(), "net.onnx")
    for path, *flags in [
        ("net.onnx", "--loss", "cross-entropy", "--keep-dims"),
        (model.path, "--entry", "train_step"),
    ]:
        loss = run_kiln(path, {"labels": x, "labels_": CLASSES}, flags, ["loss"])
        assert_allclose(loss["loss"], expected, rtol=1e-5)
        with pytest.raises(KilnError, match=r"'labels_' has shape \[5\]"):
            run_kiln(path, {"labels": x, "labels_": CLASSES[:5]}, flags, ["loss"])


def test_cross_entropy_of_masked_and_large_logits():
    g = Graph()
    logits = np.float32([[[900, -np.inf, 0], [1, 2, -np.inf]]])
    g.Add(g.input(logits), g.weight(np.zeros(3, np.float32), "b"))
    model = Instance(g.model(), "--loss=cross-entropy", "--optimizer=sgd", "--lr=1")
    loss = model.step(logits, np.int64([[2, 1]]))
    wrong = 1 / (1 + np.e)
    assert_allclose(loss, (900 - np.log1p(-wrong)) / 2, rtol=1e-6)
    assert_allclose(model["b"], np.array([-1 - wrong, wrong, 1]) / 2, rtol=1e-5)


def test_small_updates_of_half_precision_weights_add_up():
    g = Graph()
    x = np.ones(4, np.float16)
    g.Mul(g.input(x), g.weight(np.float16([1, 2, 3, 4]), "w"), name="y")
    model = Instance(g.model(), "--loss", "y", "--optimizer", "sgd", "--lr", "1e-4")
    for _ in range(100):
        model.step(x)
    assert model["w"].tolist() == np.float16([0.99, 1.99, 2.99, 3.99]).tolist()


def noisy_network():
    g = Graph()
    vectors = {"scale": 1 + floats(4) / 4, "bias": floats(4, seed=1)}
    vectors |= {"m": floats(4, seed=2), "v": 1 + floats(4, seed=3) ** 2}
    names = [g.weight(value, name) for name, value in vectors.items()]
    x = g.input(X, ["batch", 4], "x")
    normed = g.BatchNormalization(x, *names, training_mode=1, results=3)[0]
    g.Dropout(normed, 0.5, np.bool_(True), name="y")
    return g.model(), vectors


@pytest.mark.parametrize("producer, ddof", [("", 0), ("pytorch", 1)])
def test_batch_norm_and_dropout_follow_the_mode(producer, ddof):
    source, start = noisy_network()
    source.producer_name = producer
    model = Instance(source, "--output", "y", "--loss", "y", "--lr", "0")
    assert model.weights() == set(start)
    losses = [model.step(6, X) for _ in range(3)]
    assert len(set(losses)) == 3
    kept = 0.9**3
    mean = kept * start["m"] + (1 - kept) * X.mean(0)
    variance = kept * start["v"] + (1 - kept) * X.var(0, ddof=ddof)
    assert_allclose(model["m"], mean, atol=1e-6)
    assert_allclose(model["v"], variance, atol=1e-6)

    def normalize(mean, variance):
        return (X - mean) / np.sqrt(variance + 1e-5) * start["scale"] + start["bias"]

    before, y = model.state(), np.zeros_like(X)
    model.call("run", 6, X, y)
    assert_allclose(y, normalize(mean, variance), atol=1e-5)
    assert model.state() == before

    # Without a step, the model draws the same first mask.
    y = run_kiln(source, {"x": X}, ["--interpret"], ["y"])["y"]
    assert_allclose(y, normalize(X.mean(0), X.var(0)) * 2 * (y != 0), atol=1e-5)
    assert_allclose(y.sum(), losses[0], rtol=1e-5)
    y = run_kiln(source, {"x": X}, ["--interpret", "--inference"], ["y"])["y"]
    assert_allclose(y, normalize(start["m"], start["v"]), atol=1e-5)


def test_a_failed_step_changes_no_variable():
    model = Instance(noisy_network()[0], "--loss", "cross-entropy", "--loss-on", "y")
    model.step(6, X, CLASSES)
    before = model.state()
    for x, labels, phrase in [
        (X, np.int64([0, 1, 4, 0, 0, 0]), "label 4 is out of range.* 4 classes"),
        (X, np.int64([0, -100, 3, 0, 0, 0]), "label -100 is out of range"),
        (X * np.float32(np.nan), CLASSES, "the loss is not finite"),
        (X[:0], CLASSES[:0], "the loss is not finite"),
    ]:
        with pytest.raises(KilnError, match=phrase):
            model.step(len(x), x, labels)
        assert model.state() == before
    model.step(6, X, CLASSES)
    assert model["kiln.step"] == 2


def test_clipping_refuses_an_infinite_gradient():
    g = Graph()
    g.Sqrt(g.Mul(g.input(X[0]), g.weight(np.zeros(4, np.float32))), name="y")
    model = Instance(g.model(), "--loss", "y", "--clip-norm", "1")
    before = model.state()
    with pytest.raises(KilnError, match="norm of the gradients is not finite"):
        model.step(np.abs(X[0]))
    assert model.state() == before
