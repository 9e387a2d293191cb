"""Bad models and bad inputs each give one clear message, and leave no file."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli_support import (
    WEIGHT,
    X,
    in_own_folder,
    kiln,
    refusal,
    save_dense,
    save_difference,
    save_model,
    tensor,
)
from harness import KILN
from onnx import TensorProto, helper

pytestmark = in_own_folder
COMPILE = ["compile", "dense.onnx", "-o", "m.o"]


@pytest.fixture(params=["default", "--keep-dims", "--interpret", ".so", ".mlir"])
def run(request):
    """Gives the start of a command that runs a model, by each route in turn."""

    def command(model):
        if request.param == ".so":
            kiln("compile", model, "-o", "m.so")
        elif request.param == ".mlir":
            kiln("compile", model, "--emit", "graph", "-o", "m.mlir")
        if request.param.startswith("."):
            model = "m" + request.param
        flags = [request.param] if request.param.startswith("--") else []
        return ["run", model, *flags, "--output", "y=y.npy"]

    return command


def test_unsupported_ops_are_listed_together():
    nodes = [
        helper.make_node("Frobnicate", ["x"], ["h"], name="first"),
        helper.make_node("Twiddle", ["h"], ["y"], name="second"),
    ]
    save_model("dense.onnx", nodes, [tensor("x", [2])], [tensor("y", [2])])
    message = refusal(*COMPILE)
    assert all(word in message for word in ["Frobnicate", "first", "Twiddle", "second"])


def test_truncated_model():
    save_dense()
    model = Path("dense.onnx")
    model.write_bytes(model.read_bytes()[:700])
    assert "dense.onnx" in refusal(*COMPILE)


@pytest.mark.parametrize("name", ["m.onnx", "m.mlir", "m.so"])
def test_git_lfs_pointer(name):
    Path(name).write_text("version https://git-lfs.github.com/spec/v1\nsize 9\n")
    assert "git lfs pull" in refusal("bench", name)


def test_missing_external_data():
    save_dense(save_as_external_data=True, location="dense.data")
    Path("dense.data").unlink()
    assert "dense.data" in refusal(*COMPILE)


def test_inputs_that_do_not_fit(run):
    save_dense()
    command = run("dense.onnx")
    for name, value, phrases in [
        ("z", X, ["'z'", "x"]),
        ("x", X.astype(np.int32), ["'x'", "int32", "float32"]),
        ("x", X[0], ["'x'", "[4]", "[batch, 4]"]),
        ("x", X[:, :2], ["'x'", "[3, 2]", "[batch, 4]"]),
    ]:
        np.save("bad.npy", value)
        message = refusal(*command, "--input", f"{name}=bad.npy")
        assert all(phrase in message for phrase in phrases), message
        assert message.count("\n") == 1
    message = refusal(*command)
    assert "'x'" in message and "--input" in message


def test_inputs_that_disagree(run):
    save_difference()
    np.save("b.npy", np.float32([1, 2, 3]))
    message = refusal(*run("sub.onnx"), "--input=a=a.npy", "--input=b=b.npy")
    assert all(phrase in message for phrase in ["'a'", "'b'", "2", "3"]), message


def test_index_out_of_range(run):
    node = helper.make_node("Gather", ["table", "ids"], ["y"], name="lookup")
    ids = tensor("ids", ["n"], TensorProto.INT64)
    save_model("m.onnx", [node], [ids], [tensor("y", None)], {"table": WEIGHT})
    np.save("ids.npy", np.int64([0, 17]))
    message = refusal(*run("m.onnx"), "--input", "ids=ids.npy")
    assert "lookup" in message and "17" in message


def test_a_failure_keeps_the_old_files():
    save_dense()
    for name in ["m.o", "m.h"]:
        Path(name).write_text("old")
    refusal(*COMPILE, "--output", "absent")
    assert Path("m.o").read_text() == Path("m.h").read_text() == "old"


@pytest.mark.parametrize("output", ["m.o", "m.so"])
def test_a_write_that_fails_leaves_nothing(output):
    save_dense()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    message = refusal("compile", "dense.onnx", "-o", output, preexec_fn=limit_file_size)
    assert "cannot write" in message


@pytest.mark.parametrize("action", [signal.SIG_DFL, signal.SIG_IGN])
def test_an_interrupt_leaves_nothing_unless_it_is_ignored(action):
    save_dense()
    os.mkfifo("pipe.npy")
    before = set(os.listdir())
    process = subprocess.Popen(
        [KILN, *COMPILE, "--const", "x=pipe.npy"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, action),
    )
    # This returns once kiln waits for the constant, with its object begun.
    with open("pipe.npy", "wb") as pipe:
        assert len(os.listdir()) > len(before)
        process.send_signal(signal.SIGINT)
        if action == signal.SIG_IGN:
            pipe.write(Path("x.npy").read_bytes())
    outcome = process.wait(), set(os.listdir()) - before
    ignored = action == signal.SIG_IGN
    assert outcome == ((0, {"m.o", "m.h"}) if ignored else (-signal.SIGINT, set()))


def test_running_out_of_memory():
    save_difference()

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))

    command = ["bench", "sub.onnx", "--dim", f"n={1 << 36}"]
    assert "out of memory" in refusal(*command, preexec_fn=limit_memory)
