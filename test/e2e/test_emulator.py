"""The emulator catches mistakes that are put into real kernels and the real runtime.

test/unit/Emulator/Saboteur makes them, as a driver in front of the emulator.
"""

import re
import signal

import numpy as np
import pytest
from cli_support import attempt, in_own_folder
from harness import EMULATOR, Graph, floats
from instances import Instance

pytestmark = in_own_folder

# Enough for the transfers to have streams of their own.
ROWS = 250
W = floats(96, 72)


@pytest.fixture
def sabotage(monkeypatch):
    """Makes an instance of a matmul and a softmax, with a mistake in it."""

    def create(mistake):
        driver = EMULATOR.with_name("libkiln_saboteur.so")
        monkeypatch.setenv("KILN_CUDA_DRIVER", str(driver))
        monkeypatch.setenv("KILN_SABOTAGE", mistake)
        graph = Graph()
        graph.LogSoftmax(graph.MatMul(graph.input(floats(ROWS, 96), name="x"), W))
        return Instance(graph.model(), "--target=cuda", "--emulate", "--place=*=gpu")

    return create


def is_right(model, seed):
    x, y = floats(ROWS, 96, seed=seed), np.zeros((ROWS, 72), np.float32)
    model.call("run", x, y)
    scores = x.astype(np.float64) @ W
    expected = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
    return np.allclose(y, expected, 1e-4, 1e-4)


def run_apart(model):
    """Runs in another process, since a fault spoils the GPU for this one."""
    np.save("x.npy", floats(ROWS, 96))
    return attempt("run", model.path, "--input", "x=x.npy")


# The first call uses streams, and later ones replay a graph.
@pytest.mark.parametrize(
    ("mistake", "first", "last"),
    [("none", True, True), ("event wait", False, None), ("edge", True, False)],
)
def test_a_missing_dependency_gives_a_wrong_result(sabotage, mistake, first, last):
    model = sabotage(mistake)
    assert is_right(model, 0) == first
    if first:
        assert [is_right(model, seed) for seed in (1, 2)][-1] == last


@pytest.mark.parametrize(
    ("mistake", "phrase"),
    [
        ("barrier", "a race"),
        ("copy wait", "has not been waited for"),
        ("global store", "out of bounds: at offset"),
    ],
)
def test_a_mistake_in_a_kernel_is_an_error(sabotage, mistake, phrase):
    done = run_apart(sabotage(mistake))
    assert done.returncode == 1
    assert re.search(rf"kernel .*block .*thread .*{phrase}", done.stderr)


def test_a_host_read_of_device_memory_ends_the_program(sabotage):
    done = run_apart(sabotage("host read"))
    assert done.returncode == -signal.SIGSEGV
    assert "the host read or wrote device memory" in done.stderr
