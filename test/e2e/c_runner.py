"""Runs a compiled object from C, on this machine or under qemu-user."""

import platform
from pathlib import Path

import numpy as np
import pytest
from c_models import (
    DIMS,
    MODELS,
    PROGRAMS,
    compile_model,
    link,
    make_inputs,
    run,
    run_reference,
)
from harness import run_kiln

x86_only = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="needs an x86-64 C compiler"
)

NO_AVX_QEMU = "qemu-x86_64", "-cpu", "Nehalem"


def cpu_has(*flags):
    return set(flags) <= set(Path("/proc/cpuinfo").read_text().split())


def interpret(name, inputs):
    model = MODELS[name]
    return list(run_kiln(model, inputs, ["--interpret"]).values())


class Runner:
    """A model linked into programs/run_model.c."""

    def __init__(self, name, folder, *flags, launcher=(), **linking):
        self.name, self.folder = name, folder
        self.object = compile_model(name, folder, "--name", "tested", *flags)
        program = link(PROGRAMS / "run_model.c", self.object, **linking)
        self.program, self.launcher = program, launcher

    @property
    def command(self):
        return *self.launcher, self.program, self.folder

    def check(self, dims=None, placement="end", threads=2, reference=run_reference):
        """Compares one call with the reference, and returns the outputs' bytes."""
        dims = dims or DIMS[self.name]
        inputs = make_inputs(self.name, dims)
        for i, data in enumerate(inputs.values()):
            data.tofile(self.folder / f"input{i}")
        result = run(*self.command, placement, *dims.values(), threads=threads)
        count, self.variant = result.stdout.split(",")
        self.threads_seen = int(count)

        outputs = []
        for i, expected in enumerate(reference(self.name, inputs)):
            outputs.append((self.folder / f"output{i}").read_bytes())
            actual = np.frombuffer(outputs[i], expected.dtype).reshape(expected.shape)
            # A float16 result may round the other way.
            rtol = 1e-3 if expected.dtype == np.float16 else 1e-4
            np.testing.assert_allclose(actual, expected, rtol=rtol, atol=2e-5)
        return outputs

    def check_refused(self, feature):
        error = run(*self.command, "end", *DIMS[self.name].values(), status=1).stderr
        assert f"needs the CPU feature {feature}" in error
