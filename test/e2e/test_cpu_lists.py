"""One object with code for several CPUs."""

import re

import pytest
from c_models import PROGRAMS, compile_learner, compile_model, link, run
from c_runner import NO_AVX_QEMU, Runner, cpu_has, x86_only
from cli_support import (
    assert_file_holds,
    dense,
    in_own_folder,
    kiln,
    refusal,
    save_dense,
)
from harness import EMULATOR, Graph, floats, integers
from show_support import read_rows
from train_support import DATA, TRAIN, save_network

pytestmark = x86_only

FLEET = "--cpu", "x86-64-v2,x86-64-v3,x86-64-v4"
NO_AVX512_QEMU = "qemu-x86_64", "-cpu", "Haswell"
BEST_HERE = (
    "x86-64-v4"
    if cpu_has("avx512f", "avx512vl", "avx512bw", "avx512dq")
    else "x86-64-v3"
    if cpu_has("avx2", "fma")
    else "x86-64-v2"
)


@pytest.mark.parametrize(
    ("name", "dims"), [("vision", {"batch": 1}), ("encoder", {"batch": 2, "seq": 19})]
)
def test_each_machine_runs_its_best_code(name, dims, tmp_path):
    runner = Runner(name, tmp_path, *FLEET)
    for runner.launcher, variant in [
        ((), BEST_HERE),
        (NO_AVX512_QEMU, "x86-64-v3"),
        (NO_AVX_QEMU, "x86-64-v2"),
    ]:
        # qemu faults on the lanes that a masked load leaves out.
        runner.check(dims, "start" if runner.launcher else "end")
        assert runner.variant == variant
    runner.launcher = "qemu-x86_64", "-cpu", "core2duo"
    runner.check_refused("sse4")
    symbols = run("nm", "-gj", "--defined-only", runner.object).stdout
    assert symbols.split() == ["tested_model", "tested_run"]


def test_a_variant_gives_the_bits_of_an_object_for_its_cpu(tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CPU_VARIANT", "x86-64-v2")
    alone = Runner("mlp", tmp_path, "--cpu", "x86-64-v2")
    expected = alone.check()
    assert alone.variant == ""
    assert Runner("mlp", tmp_path, *FLEET).check() == expected


def test_training_checkpoints_and_profiles(tmp_path):
    learner = link(PROGRAMS / "checkpoint.c", compile_learner(tmp_path, *FLEET))
    timed = link(
        PROGRAMS / "profile.c", compile_model("mlp", tmp_path, "--profile", *FLEET)
    )
    for launcher in (), NO_AVX_QEMU:
        run(*launcher, learner, tmp_path / "state")
        rows = run(*launcher, timed, tmp_path / "trace.json").stdout
        assert "run [batch, 4] 2 5160 " in rows


@in_own_folder
def test_tables_and_variables_are_stored_once(tmp_path):
    g = Graph()
    tables = [g.weight(floats(1000, 250, seed=i)) for i in range(2)]
    ids = g.input(integers(0, 1000, 5))
    g.Add(*(g.Gather(table, ids) for table in tables))
    (tmp_path / "m.onnx").write_bytes(g.model().SerializeToString())
    kiln("compile", "m.onnx", "-o", "m.o", "--mutable", tables[0], *FLEET)
    assert 2e6 < (tmp_path / "m.o").stat().st_size < 2.1e6


@in_own_folder
def test_run_and_bench():
    save_dense()
    kiln("compile", "dense.onnx", "-o", "m.so", "--profile", *FLEET)
    for model in ["m.so"], ["dense.onnx", *FLEET]:
        kiln("run", *model, "--input", "x=x.npy", "--output", "y=y.npy")
        assert_file_holds("y.npy", dense())
    report = kiln("bench", "m.so", "--input", "x=x.npy", "--steps", 2, "--profile")
    assert re.search(f"cpu: +{BEST_HERE}\n", report)
    assert "layer/matmul" in report


@in_own_folder
def test_show_describes_the_first_cpu():
    save_dense()
    kiln("compile", "dense.onnx", "-o", "m.so", *FLEET)
    first = read_rows(kiln("show", "dense.onnx", "--cpu", "x86-64-v2"))
    for model in ["m.so"], ["dense.onnx", *FLEET]:
        rows = read_rows(kiln("show", *model))
        assert rows["CPUs"][0].startswith("x86-64-v2, x86-64-v3, x86-64-v4;")
        for label in "FLOPs", "kernels", "workspace", "unsupported":
            assert rows[label] == first[label]


@in_own_folder
def test_training_writes_a_log(tmp_path):
    save_network()
    kiln(*TRAIN, *DATA, *FLEET, "--logdir", "logs")
    (log,) = (tmp_path / "logs").iterdir()
    assert b"gradients/w" in log.read_bytes()


@in_own_folder
def test_several_entries():
    save_dense()
    entries = "--entry", "a", "--output", "product", "--entry", "b", "--output", "y"
    kiln("compile", "dense.onnx", "-o", "m.so", *FLEET, *entries)
    kiln("run", "m.so", "--entry", "b", "--input", "x=x.npy", "--output", "y=y.npy")
    assert_file_holds("y.npy", dense())


@in_own_folder
def test_the_host_of_a_gpu(monkeypatch):
    monkeypatch.setenv("KILN_CUDA_DRIVER", str(EMULATOR))
    save_dense()
    flags = "--target", "cuda", "--emulate", *FLEET
    kiln("run", "dense.onnx", *flags, "--input", "x=x.npy", "--output", "y=y.npy")
    assert_file_holds("y.npy", dense())


@in_own_folder
@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("-o m.o --cpu x86-64-v2,", "empty name"),
        ("-o m.o --cpu x86-64-v2,cortex-a76", "--cpu cortex-a76 is not a CPU"),
        ("--emit schedule --cpu x86-64-v2,x86-64-v3", "give --cpu only one"),
    ],
)
def test_bad_lists(flags, phrase):
    save_dense()
    assert phrase in refusal("compile", "dense.onnx", *flags.split())
