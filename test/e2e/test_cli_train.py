"""What `kiln train` reads, computes and writes."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from c_models import make_model, run_reference
from cli_support import in_own_folder, kiln, refusal, tool
from harness import KILN
from train_support import (
    DATA,
    ROWS,
    TRAIN,
    X,
    Y,
    find_numbers,
    get_initializers,
    read_safetensors,
    save_idx,
    save_network,
)

pytestmark = in_own_folder

SGD = "--optimizer", "sgd", "--lr", 0.5, "--no-shuffle", "--log-every", 1
STEP = r"step \d+: loss"


def get_probabilities(weights, x):
    powers = np.exp(np.float64(x) @ weights["w"] + weights["b"])
    return powers / powers.sum(axis=1, keepdims=True)


def get_loss(weights, x, y):
    return -np.log(get_probabilities(weights, x)[np.arange(len(y)), y]).mean()


def descend(weights, starts, batch, x=X):
    """Plain gradient descent in NumPy: the last weights, and each loss."""
    losses = []
    for rows in (slice(start, start + batch) for start in starts):
        losses.append(get_loss(weights, x[rows], Y[rows]))
        error = get_probabilities(weights, x[rows]) - np.eye(3)[Y[rows]]
        weights = {
            "w": weights["w"] - 0.5 * x[rows].T @ error / len(error),
            "b": weights["b"] - 0.5 * error.mean(axis=0),
        }
    return weights, losses


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("batch", "starts"), [("n", [0, 16, 32, 48]), (16, [0, 16, 32])]
)
def test_losses_weights_and_scores_are_those_of_numpy(batch, starts):
    expected, losses = descend(save_network(batch), starts * 2, 16)
    np.savez("held.npz", x=X[:21], labels=Y[:21])
    held = "--val-data", "held.npz", "--val-labels", "held.npz"
    log = kiln(*TRAIN, *DATA, *SGD, *held, "--batch", 16, "--epochs", 2)
    assert_close(find_numbers(STEP, log), losses)
    sizes = [min(16, ROWS - start) for start in starts]
    mean = np.average(losses[len(starts) :], weights=sizes)
    assert_close(find_numbers("epoch 2/2: loss", log), [mean])
    assert ("leaves out 2 of the rows" in log) == (batch == 16)

    assert_close(find_numbers("val loss", log)[1], get_loss(expected, X[:21], Y[:21]))
    right = get_probabilities(expected, X[:21]).argmax(axis=1) == Y[:21]
    assert find_numbers("val accuracy", log)[1] == round(100 * right.mean(), 2)
    actual, _ = read_safetensors()
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_close(actual[name], expected[name])


def test_each_epoch_has_every_row_once_in_an_order_that_the_seed_decides():
    weights = save_network()
    each = [get_loss(weights, X[[i]], Y[[i]]) for i in range(ROWS)]
    flags = "--lr", 0, "--batch", 1, "--epochs", 2, "--log-every", 1
    runs = [
        find_numbers(STEP, kiln(*TRAIN, *DATA, *flags, "--seed", s)) for s in (1, 1, 2)
    ]
    assert runs[0] == runs[1] != runs[2]
    first, second = runs[0][:ROWS], runs[0][ROWS:]
    assert first != second and sorted(first) == sorted(second)
    assert_close(sorted(first), sorted(each))
    # A checkpoint relies on the order, so no release may change it.
    assert_close(first[:5], [each[row] for row in (16, 25, 11, 5, 46)])


@pytest.mark.parametrize(
    ("data", "labels"),
    [
        ("x=wide.npy", "column.npy"),
        ("x.idx", "y.idx.gz"),
        ("all.npz:x_train", "all.npz:y_train"),
        ("pixels.idx.gz", "floats.npy"),
    ],
)
def test_data_comes_in_the_usual_formats_and_types(data, labels):
    pixels = np.random.default_rng(2).integers(256, size=(ROWS, 2, 3), dtype=np.uint8)
    x = pixels.reshape(ROWS, 6) / np.float32(255)
    _, losses = descend(save_network(), [0, 32], 32, x)
    np.save("wide.npy", np.asfortranarray(x, np.float64))
    np.save("column.npy", np.int32(Y)[:, None])
    np.save("floats.npy", np.float32(Y))
    np.savez_compressed("all.npz", x_train=x, y_train=Y, x_test=x[:2])
    save_idx("x.idx", x)
    save_idx("y.idx.gz", np.uint8(Y))
    save_idx("pixels.idx.gz", pixels)
    log = kiln(*TRAIN, *SGD, "--data", data, "--labels", labels)
    assert_close(find_numbers(STEP, log), losses)
    assert ("divided by 255" in log) == data.startswith("pixels")


@pytest.mark.parametrize("loss", ["mse", "error"])
def test_other_losses_with_several_inputs_and_open_sizes(loss):
    model = make_model(
        """net (float[n, t, 6] x, float[n, t, 3] goal) => (float[n, t, 3] y) {
            y = MatMul(x, w)
            miss = Sub(y, goal)
            squares = Mul(miss, miss)
            error = ReduceMean(squares)
        }""",
        w=(6, 3),
    )
    onnx.save(model, "net.onnx")
    flags = ["--loss", loss, "--optimizer", "sgd", "--lr", 0.5, "--epochs", 30]
    for prefix, length in ("--", 5), ("--val-", 2):
        x, file = X.reshape(-1, length, 6), f"{length}.npz"
        np.savez(file, x=x, goal=x[..., :3], labels=x[..., :3])
        flags += [f"{prefix}data", file] + [f"{prefix}labels", file] * (loss == "mse")
    log = kiln("train", "net.onnx", "-o", "out.safetensors", *flags)
    error = np.mean((X @ read_safetensors()[0]["w"] - X[:, :3]) ** 2)
    assert error < 1e-4
    assert_close(find_numbers("val loss", log)[-1], error)


def test_the_output_stands_alone_as_safetensors_or_onnx():
    first = save_network()
    model = onnx.load("net.onnx")
    model.doc_string = "kept"
    onnx.save(
        model,
        "net.onnx",
        save_as_external_data=True,
        location="w.bin",
        size_threshold=0,
    )
    kiln(*TRAIN, *DATA, "--freeze", "b")
    weights, _ = read_safetensors()
    assert np.array_equal(weights["b"], first["b"])
    assert not np.array_equal(weights["w"], first["w"])
    kiln(
        "run",
        "net.onnx",
        "--weights",
        "out.safetensors",
        "--input",
        "x=x.npy",
        "--output",
        "y=out.npy",
    )
    assert_close(np.load("out.npy"), X @ weights["w"] + weights["b"])

    kiln(*TRAIN[:-1], "out.onnx", *DATA, "--freeze", "b")
    os.remove("w.bin")
    copy = onnx.load("out.onnx")
    onnx.checker.check_model(copy)
    assert copy.doc_string == "kept"
    np.testing.assert_equal(get_initializers(copy), weights)
    assert_close(run_reference("out.onnx", {"x": X})[0], np.load("out.npy"))


def test_a_large_file_is_never_whole_in_memory():
    model = make_model(
        "net (float[n, 16384] x) => (float[n, 3] y) { y = MatMul(x, w) }", w=(16384, 3)
    )
    onnx.save(model, "net.onnx")
    # A sparse file of 1 GiB. The last row shows that pages come back unchanged.
    x = np.lib.format.open_memmap("x.npy", "w+", np.float32, (16384, 16384))
    x[-1] = 1
    x.flush()
    np.save("y.npy", np.zeros(len(x), np.int64))
    flags = "--no-shuffle", "--checkpoint", "state"
    # A child's peak counts its parent's memory at the fork, so that is small.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    kilobytes = tool(
        sys.executable, "-c", measure, KILN, *TRAIN, *DATA, *flags
    ).split()[-1]
    os.remove("x.npy")
    assert int(kilobytes) * 1024 < x.nbytes / 2
    assert (read_safetensors()[0]["w"] != get_initializers(model)["w"]).any()


def test_kiln_ir_is_trained_as_its_source_is():
    save_network()
    kiln(*TRAIN, *DATA)
    expected = read_safetensors()
    kiln("compile", "net.onnx", "--emit", "graph", "-o", "g.mlir")
    kiln("train", "g.mlir", *TRAIN[2:], *DATA)
    np.testing.assert_equal(read_safetensors(), expected)


def test_only_a_terminal_gets_a_bar():
    save_network()
    assert "\x1b" not in kiln(*TRAIN, *DATA)
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run([KILN, *TRAIN, *DATA], stdout=terminal, env=environment, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as file:
        shown = file.read(4096).decode()
    assert "epoch 1/1 [########........] 50% loss" in shown and " left" in shown


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "--data x.npy --labels high.npy",
            "'high.npy': row 7 holds 3, which is out of range",
        ),
        ("--data x.npy --labels low.npy", "row 7 holds -1, which is out of range"),
        ("--data x.npy --labels half.npy", "row 7 holds 0.5"),
        (
            "--data x.npy --labels short.npy",
            "has 50 rows, but --labels 'short.npy' has 49",
        ),
        ("--data x.npy --labels x.npy", "--labels 'x.npy' has shape [50, 6]"),
        ("--data none.npy --labels y.npy", "has no rows"),
        ("--data cut.gz --labels y.npy", "'cut.gz' is cut short"),
        ("--data cut.idx --labels y.npy", "'cut.idx' is cut short"),
        ("--data net.onnx --labels y.npy", "is not an .npy, .npz or IDX file"),
        ("--data z=x.npy --labels y.npy", "no input 'z'"),
        ("--labels y.npy", "input 'x' has no data"),
        ("--data x.npy", "give them with --labels"),
        ("* --val-data x.npy --val-labels high.npy", "--val-labels 'high.npy': row 7"),
        ("* --dim batch=8 --batch 4", "fixes the batch at 8"),
        ("* --resume", "--resume needs --checkpoint"),
        ("* --epochs 0", "--epochs '0'"),
        ("* --checkpoint no/state", "its folder does not exist"),
        ("* --checkpoint y.npy", "would replace a file that the command reads"),
        ("* --checkpoint out.safetensors", "two outputs"),
    ],
)
def test_mistakes_are_found_before_training(flags, message):
    save_network()
    for name, value in ("high", 3), ("low", -1), ("half", 0.5):
        np.save(name, np.where(np.arange(ROWS) == 7, value, Y))
    np.save("short.npy", Y[1:])
    np.save("none.npy", X[:0])
    for path in Path("cut.gz"), Path("cut.idx"):
        save_idx(path, X)
        path.write_bytes(path.read_bytes()[:-5])
    assert message in refusal(*TRAIN, *flags.replace("*", " ".join(DATA)).split())
