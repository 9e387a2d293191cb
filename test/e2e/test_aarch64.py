"""The route to boards and phones: objects and the runtime, built for AArch64."""

import re

import numpy as np
import pytest
from c_models import DIMS, KILN, MODELS, PROGRAMS, ROOT, compile_learner, link, run
from c_runner import Runner, interpret
from harness import Graph, floats, integers, run_kiln

TRIPLE = "--triple", "aarch64-linux-gnu"
QEMU = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"

# The interpreter is slow, and so is qemu.
SMALL = {"vision": {"batch": 1}, "encoder": {"batch": 2, "seq": 19}}


def disassemble(code):
    return run("aarch64-linux-gnu-objdump", "-d", code).stdout


@pytest.fixture(scope="module")
def linking(tmp_path_factory):
    """Builds the runtime as the manual says to."""
    folder = tmp_path_factory.mktemp("aarch64")
    toolchain = "--toolchain", "cmake/aarch64-linux-gnu.cmake"
    strict = "-DCMAKE_C_FLAGS=-Wall -Werror"
    run("cmake", "-S", ROOT / "runtime", "-B", folder, "-GNinja", *toolchain, strict)
    run("cmake", "--build", folder)
    runtime = folder / "libkiln_runtime.a"
    return {"compiler": ("aarch64-linux-gnu-gcc",), "runtime": (runtime,)}


@pytest.mark.parametrize(
    ("name", "cpu"),
    [*((name, "generic") for name in MODELS), ("quantized", "neoverse-n1")],
)
def test_models_match_the_interpreter(name, cpu, tmp_path, linking):
    runner = Runner(name, tmp_path, *TRIPLE, "--cpu", cpu, launcher=QEMU, **linking)
    runner.check(SMALL.get(name, DIMS[name]), reference=interpret)


def make_quantized():
    """A QDQ convolution and matmul. Scales that are powers of two make it exact."""
    g = Graph()

    def fake(x, scale, zero):
        rule = np.float32(scale), np.uint8(zero)
        return g.DequantizeLinear(g.QuantizeLinear(x, *rule), *rule)

    def weight(*shape):
        levels = integers(-128, 128, *shape, dtype=np.int8)
        return g.DequantizeLinear(levels, np.float32(2**-9), np.int8(0))

    x = fake(g.input(floats(3, 7, 9, 5), ["batch", 7, 9, 5]), 2**-5, 120)
    x = fake(g.Relu(g.Conv(x, weight(19, 7, 3, 3), pads=[1] * 4)), 2**-5, 0)
    fake(g.MatMul(g.Flatten(x), weight(19 * 45, 37)), 2**-3, 131)
    return g


@pytest.mark.parametrize(
    ("cpus", "machines"),
    [
        ("generic", {"cortex-a53": ""}),
        ("neoverse-n1", {"neoverse-n1": ""}),
        ("generic,cortex-a76", {"cortex-a53": "generic", "neoverse-n1": "cortex-a76"}),
    ],
)
def test_bytes_match_the_interpreter(cpus, machines, tmp_path, linking):
    g, source, code = make_quantized(), tmp_path / "m.onnx", tmp_path / "tested.o"
    source.write_bytes(g.model().SerializeToString())
    (expected,) = run_kiln(g.model(), g.feeds, ["--interpret"]).values()
    run(KILN, "compile", source, "-o", code, *TRIPLE, "--cpu", cpus)
    assert ("sdot" in disassemble(code)) == (cpus != "generic")
    program = link(PROGRAMS / "run_model.c", code, **linking)
    g.feeds["x0"].tofile(tmp_path / "input0")
    for machine, variant in machines.items():
        report = run(*QEMU, "-cpu", machine, program, tmp_path, "end", 3).stdout
        assert report.split(",")[1] == variant
        actual = np.fromfile(tmp_path / "output0", np.float32)
        np.testing.assert_array_equal(actual, expected.ravel())


def test_bf16_dot_products(tmp_path, linking):
    """Small whole numbers make every product and sum exact."""
    x, w = (integers(-9, 10, *s).astype(np.float32) for s in ([13, 67], [67, 37]))
    g, source, code = Graph(), tmp_path / "m.onnx", tmp_path / "tested.o"
    g.MatMul(g.input(x, ["batch", 67]), w)
    source.write_bytes(g.model().SerializeToString())
    flags = "--cpu", "neoverse-v1", "--precision", "bf16"
    run(KILN, "compile", source, "-o", code, *TRIPLE, *flags)
    assert "bfdot" in disassemble(code)
    x.tofile(tmp_path / "input0")
    call = link(PROGRAMS / "run_model.c", code, **linking), tmp_path, "end", 13
    run(*QEMU, "-cpu", "max", *call)
    actual = np.fromfile(tmp_path / "output0", np.float32)
    np.testing.assert_array_equal(actual, (x @ w).ravel())
    refusal = run(*QEMU, "-cpu", "neoverse-n1", *call, status=1).stderr
    assert "needs the CPU feature bf16" in refusal


def test_training_matches_the_interpreter(tmp_path, linking):
    learner = compile_learner(tmp_path, *TRIPLE)
    feeds = {"x": floats(13, 32), "labels": integers(0, 4, 13)}
    for name, value in feeds.items():
        value.tofile(tmp_path / name)
    program = link(PROGRAMS / "train_steps.c", learner, **linking)
    losses = run(*QEMU, program, *(tmp_path / name for name in feeds)).stdout.split()
    for steps, loss in enumerate(losses, 1):
        flags = ["--interpret", "--loss", "cross-entropy", "--steps", steps]
        expected = run_kiln(MODELS["mlp"], feeds, flags, ["loss"])["loss"]
        np.testing.assert_allclose(float(loss), expected, rtol=1e-5)
    assert len(losses) == 3
    run(*QEMU, link(PROGRAMS / "checkpoint.c", learner, **linking), tmp_path / "state")


def test_android_code_runs_and_leaves_the_platform_register_alone(tmp_path, linking):
    """There is no Bionic here, but the object asks the same of any C library."""
    flags = "--triple", "aarch64-linux-android24"
    runner = Runner("vision", tmp_path, *flags, launcher=QEMU, **linking)
    runner.check(SMALL["vision"])
    registers = set(re.findall(r"\b[wx](\d+)\b", disassemble(runner.object)))
    assert "17" in registers and "18" not in registers
