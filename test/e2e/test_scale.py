"""Long and wide graphs need no deep stack, and what they become grows linearly."""

import re
import resource
import sys

import numpy as np
import pytest
from cli_support import attempt, in_own_folder, save_model, tensor
from harness import EMULATOR, ROOT
from ir_model import RUN_ALL
from onnx import helper

sys.path.append(str(ROOT / "bench"))
import scale_graphs  # noqa: E402

pytestmark = in_own_folder
slow = pytest.mark.skipif(not RUN_ALL, reason="needs KILN_TEST_ALL=1")


def kiln(*words):
    """Runs a command on a stack that has no room for a frame for each node."""

    def limit_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (256 << 10, 256 << 10))

    done = attempt(*words, preexec_fn=limit_stack)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def run(*flags, output="y"):
    files = "--input", "x=x.npy", "--output", f"{output}=out.npy"
    kiln("run", "m.onnx", *files, *flags)
    return np.load("out.npy")


def save(kind, size):
    x, y = scale_graphs.save(kind, size, "m.onnx")
    np.save("x.npy", x)
    return y


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "size", "flags"),
    [
        # It has launches enough for tables of them.
        ("residual-blocks", 1000, "--keep-dims"),
        ("elementwise", 4000, "--keep-dims"),
        ("views", 4000, "--keep-dims"),
        ("shape-arithmetic", 4000, "--keep-dims"),
        ("branches", 600, "--keep-dims"),
        ("unrolled", 600, ""),
        ("transformer", 2000, "--interpret"),
        pytest.param("transformer", 4000, "--keep-dims", marks=slow),
        pytest.param("own-scalars", 1000, "", marks=slow),
        pytest.param("wide", 4000, "", marks=slow),
        pytest.param("mlp", 9000, "--target cuda --emulate", marks=slow),
    ],
)
def test_result(kind, size, flags, monkeypatch):
    monkeypatch.setenv("KILN_CUDA_DRIVER", str(EMULATOR))
    expected = save(kind, size)
    assert_close(run(*flags.split()), expected)


@slow
def test_more_open_offsets_than_a_call_keeps_on_its_stack():
    save("mlp", 9000)
    flags = "--grad", "y", "--wrt", "x", "--output", "y"
    assert_close(
        run(*flags, "--keep-dims", output="grad.x"),
        run(*flags, "--interpret", output="grad.x"),
    )


def emit(kind, size, stage, *flags):
    save(kind, size)
    return kiln("compile", "m.onnx", "--emit", stage, *flags)


@pytest.mark.parametrize("kind", ["own-scalars", "wide", "unrolled"])
def test_kernels_do_not_multiply(kind):
    text = emit(kind, 3000, "schedule", "--dim", "batch=2")
    assert text.count("sched.launch") >= 600
    assert text.count("func.func private") < 160


def test_a_training_step_has_a_schedule_of_linear_size():
    short, long = (emit("mlp", n, "schedule", "--loss", "mse") for n in (200, 800))
    assert len(long) < 4.5 * len(short)


def test_host_functions_do_not_grow():
    def count_longest(size):
        text = emit("branches", size, "llvm")
        bodies = re.findall(r"^define [^\n]*@\S*run\.run.*?^}", text, re.M | re.S)
        return max(body.count("\n") for body in bodies)

    assert count_longest(800) < 1.5 * count_longest(200)


def test_slices_of_a_wide_concat_read_its_inputs():
    sizes = np.arange(100) % 3 + 1
    parts, pieces = [f"p{i}" for i in range(100)], [f"q{i}" for i in range(100)]
    nodes = [
        helper.make_node("Split", ["x", "sizes"], parts),
        *(helper.make_node("Neg", [part], [part + "n"]) for part in parts),
        helper.make_node("Concat", [part + "n" for part in parts], ["all"], axis=0),
        helper.make_node("Split", ["all", "sizes"], pieces),
        helper.make_node("Concat", [pieces[98], pieces[4]], ["y"], axis=0),
    ]
    x = np.arange(sizes.sum(), dtype=np.float32)
    np.save("x.npy", x)
    save_model(
        "m.onnx", nodes, [tensor("x", x.shape)], [tensor("y", [5])], {"sizes": sizes}
    )
    assert kiln("compile", "m.onnx", "--emit", "optimized").count("kiln.neg") == 2
    np.testing.assert_array_equal(run(), -x[[195, 196, 197, 7, 8]])
