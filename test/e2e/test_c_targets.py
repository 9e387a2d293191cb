"""The same models on each instruction set, thread count and buffer placement."""

import platform

import pytest
from c_models import DIMS, MODELS, RUNTIME_SOURCES, run
from c_runner import NO_AVX_QEMU, Runner, cpu_has, x86_only

each_model = pytest.mark.parametrize("name", MODELS)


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


def test_musl(tmp_path):
    """Its threads have stacks of only 128 KiB."""
    compiler = "musl-gcc", "-static", "-Wall", "-Werror"
    flags = "--triple", f"{platform.machine()}-linux-musl"
    runner = Runner(
        "encoder", tmp_path, *flags, compiler=compiler, runtime=RUNTIME_SOURCES
    )
    runner.check()
    assert runner.threads_seen == 2
