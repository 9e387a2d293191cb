"""The same models on each instruction set, thread count and buffer placement."""

import platform
from pathlib import Path

import numpy as np
import pytest
from c_models import (
    DIMS,
    MODELS,
    PROGRAMS,
    ROOT,
    RUNTIME_SOURCES,
    compile_model,
    link,
    make_inputs,
    run,
    run_reference,
)

each_model = pytest.mark.parametrize("name", MODELS)
x86_only = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="needs an x86-64 C compiler"
)

AARCH64_CC = "aarch64-linux-gnu-gcc"
AARCH64_QEMU = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"
NO_AVX_QEMU = "qemu-x86_64", "-cpu", "Nehalem"


def cpu_has(*flags):
    return set(flags) <= set(Path("/proc/cpuinfo").read_text().split())


class Runner:
    """A model linked into programs/run_model.c."""

    def __init__(self, name, folder, *flags, launcher=(), **linking):
        self.name, self.folder = name, folder
        self.object = compile_model(name, folder, "--name", "tested", *flags)
        program = link(PROGRAMS / "run_model.c", self.object, **linking)
        self.command = *launcher, program, folder

    def check(self, dims=None, placement="end", threads=2):
        """Compares one call with ONNX Runtime, and returns the outputs' bytes."""
        dims = dims or DIMS[self.name]
        inputs = make_inputs(self.name, dims)
        for i, data in enumerate(inputs.values()):
            data.tofile(self.folder / f"input{i}")
        result = run(*self.command, placement, *dims.values(), threads=threads)
        self.threads_seen = int(result.stdout)

        outputs = []
        for i, expected in enumerate(run_reference(self.name, inputs)):
            outputs.append((self.folder / f"output{i}").read_bytes())
            actual = np.frombuffer(outputs[i], expected.dtype).reshape(expected.shape)
            # A float16 result may round the other way.
            rtol = 1e-3 if expected.dtype == np.float16 else 1e-4
            np.testing.assert_allclose(actual, expected, rtol=rtol, atol=2e-5)
        return outputs

    def check_refused(self, feature):
        error = run(*self.command, "end", *DIMS[self.name].values(), status=1).stderr
        assert f"needs the CPU feature {feature}" in error


@each_model
def test_any_thread_count_and_placement_give_the_same_bits(name, tmp_path):
    runner = Runner(name, tmp_path)
    serial = runner.check(threads=1)
    assert runner.threads_seen == 1
    for threads, placement in (2, "start"), (5, "end"), (5, "skewed"):
        assert runner.check(placement=placement, threads=threads) == serial
        assert 1 < runner.threads_seen <= threads
    for placement in "start", "end":
        runner.check(dict.fromkeys(DIMS[name], 1), placement)


@x86_only
@each_model
def test_avx2(name, tmp_path):
    launcher = () if cpu_has("avx2", "fma") else ("qemu-x86_64", "-cpu", "max")
    Runner(name, tmp_path, "--cpu", "x86-64-v3", launcher=launcher).check()


@x86_only
@each_model
def test_sse4_on_a_cpu_without_avx(name, tmp_path):
    Runner(name, tmp_path, "--cpu", "x86-64-v2", launcher=NO_AVX_QEMU).check()


@x86_only
def test_avx2_is_refused_on_a_cpu_without_avx(tmp_path):
    runner = Runner("mlp", tmp_path, "--cpu", "x86-64-v3", launcher=NO_AVX_QEMU)
    runner.check_refused("avx")


@x86_only
@each_model
def test_avx512_runs_or_is_refused(name, tmp_path):
    runner = Runner(name, tmp_path, "--cpu", "x86-64-v4")
    assert "%zmm" in run("objdump", "-d", runner.object).stdout
    if cpu_has("avx512f", "avx512vl", "avx512bw", "avx512dq"):
        runner.check()
    else:
        runner.check_refused("avx512")


@pytest.fixture(scope="module")
def aarch64_runtime(tmp_path_factory):
    output = tmp_path_factory.mktemp("aarch64") / "runtime.o"
    include = f"-I{ROOT}/runtime/include"
    flags = "-std=c11", "-O2", "-Wall", "-Werror", "-r", include
    run(AARCH64_CC, *flags, *RUNTIME_SOURCES, "-o", output)
    return output


@pytest.mark.parametrize(
    "name, flags",
    [*((name, []) for name in MODELS), ("quantized", ["--cpu", "neoverse-n1"])],
)
def test_aarch64(name, flags, tmp_path, aarch64_runtime):
    Runner(
        name,
        tmp_path,
        "--triple",
        "aarch64-linux-gnu",
        *flags,
        launcher=AARCH64_QEMU,
        compiler=(AARCH64_CC,),
        runtime=(aarch64_runtime,),
    ).check()
