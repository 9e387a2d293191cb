"""Compiles a model in kiln IR for a GPU, in the current folder."""

import json
import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from cli_support import kiln
from ir_model import find_fault

ON_GPU = ["--target", "cuda", "--place", "*=gpu"]


@contextmanager
def launched_kernels():
    """Gives a dict that gets the kernels which the last emulated run launched,
    under their names without the node."""
    path, launched = Path.cwd() / "report.json", {}
    with mock.patch.dict(os.environ, KILN_EMULATOR_REPORT=str(path)):
        yield launched
    kernels = json.loads(path.read_text())["kernels"]
    for name, kernel in kernels.items():
        if any(kernel["launches"]):
            launched[name.split("__")[0]] = kernel


def emulate(model, *flags, gpu_flags=(), outputs=()):
    """Checks a model against the interpreter, and gives the kernels that ran.

    `outputs` are those that `flags` add to the model's own.
    """
    folder = Path.cwd()
    model.save(folder)
    model.outputs += outputs
    expected = model.run(folder, ["--interpret", *flags])
    with launched_kernels() as kernels:
        actual = model.run(folder, [*ON_GPU, "--emulate", *gpu_flags, *flags])
    faults = [
        f"{y.type} {y}: {fault}"
        for y, got, wanted in zip(model.outputs, actual, expected, strict=True)
        if (fault := find_fault(got, wanted, y.error))
    ]
    assert not faults, "\n".join(faults)
    return kernels


def compile_to_ptx(model, *flags):
    model.save(Path.cwd())
    return kiln("compile", "model.mlir", *ON_GPU, "--emit", "ptx", *flags)
