"""Weights in a file beside the code, which a flag asks for so that all is small."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import kiln as package
import numpy as np
import pytest
from c_models import PROGRAMS, link
from cli_support import (
    WEIGHT,
    X,
    assert_file_holds,
    dense,
    in_own_folder,
    kiln,
    refusal,
    save_dense,
    save_safetensors,
    tool,
)
from harness import KILN, Graph, compare, floats
from ir_model import RUN_ALL
from tf_models import write_step

pytestmark = in_own_folder

FLAG = "--external-weights"
IO_ERROR, BAD_FILE = 6, 7
FIRST_PRODUCT = f"{WEIGHT[:, 0].sum():.4f}"


def build(suffix=".o", *flags):
    """Returns a program in bin/, and its model's weights file in out/."""
    save_dense()
    for folder in "out", "bin", "other":
        os.mkdir(folder)
    code = Path(f"out/dense{suffix}").absolute()
    kiln("compile", "dense.onnx", "-o", f"out/dense{suffix}", FLAG, *flags)
    options = {"runtime": ()} if suffix == ".so" else {}
    program = link(PROGRAMS / "weights_file.c", code, **options)
    return program.rename(Path("bin/main").absolute()), Path(f"{code}.weights")


def call(program, *words, cwd="/", **variables):
    environment = os.environ | {k: str(v) for k, v in variables.items()}
    done = subprocess.run(
        [program, *words], cwd=cwd, env=environment, capture_output=True, timeout=60
    )
    assert done.stderr == b""
    return done.returncode, done.stdout.decode()


@pytest.mark.parametrize("suffix", [".o", ".so"])
def test_where_it_is_found(suffix):
    program, weights = build(suffix)
    works, other = (0, FIRST_PRODUCT), Path("other").absolute()
    assert WEIGHT[0, :4].tobytes() in weights.read_bytes()
    assert WEIGHT[0, :4].tobytes() not in weights.with_suffix("").read_bytes()
    assert call(program) == works
    moved = weights.rename(program.with_name(weights.name))
    assert call(program) == works
    assert call(program, other)[0] == IO_ERROR

    moved = moved.rename(other / weights.name)
    status, error = call(program, KILN_WEIGHTS_PATH="/nowhere")
    assert status == IO_ERROR
    assert "KILN_WEIGHTS_PATH" in error
    places = "/nowhere", program.with_name(weights.name), weights, f"./{weights.name}"
    assert sorted(error.split("\n  ")[1:]) == sorted(map(str, places))
    assert call(program, cwd=other) == works
    assert call(program, other) == works
    assert call(program, KILN_WEIGHTS_PATH=f"/nowhere::{other}") == works
    moved = moved.rename(other / "renamed")
    assert call(program, moved) == works
    assert call(program, KILN_WEIGHTS_PATH=moved) == works


def test_a_library_finds_it_after_both_have_moved():
    save_dense()
    kiln("compile", "dense.onnx", "-o", "dense.so", FLAG)
    os.mkdir("new")
    for name in "dense.so", "dense.so.weights":
        os.rename(name, f"new/{name}")
    kiln("run", "new/dense.so", "--input", "x=x.npy", "--output", "y=y.npy")
    assert_file_holds("y.npy", dense())
    os.remove("new/dense.so.weights")
    assert "cannot find" in refusal("run", "new/dense.so", "--input", "x=x.npy")
    assert "dense.so.weights" in kiln("show", "new/dense.so")


def test_a_wrong_file_is_refused():
    program, weights = build()
    whole = weights.read_bytes()

    def refuse(content):
        weights.write_bytes(content)
        status, error = call(program)
        assert status == BAD_FILE
        assert str(weights) in error
        return error

    assert "cut short" in refuse(whole[:-1])
    assert "cut short" in refuse(whole[:20])
    assert "damaged" in refuse(whole + b"\0")
    assert "not a weights file" in refuse(b"")
    for at in [*range(0, 72, 7), len(whole) // 2, len(whole) - 1]:
        refuse(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    save_safetensors("new.safetensors", "w", WEIGHT + 1)
    kiln("compile", "dense.onnx", "-o", "new.o", "--weights", "new.safetensors", FLAG)
    assert "another model" in refuse(Path("new.o.weights").read_bytes())
    weights.unlink()
    os.mkfifo(weights)
    assert call(program)[0] == BAD_FILE


def test_instances_share_one_mapping():
    program, weights = build()
    assert call(program, "share", weights) == (0, "")


@pytest.mark.parametrize("extra", [1, 5, 8, 29, 32, 33] if RUN_ALL else [29])
def test_the_checksum_covers_every_block(extra):
    g = Graph()
    table = np.arange(2**21 + extra).astype(np.uint8)
    g.Gather(table, g.input(np.array([0, 2**20, len(table) - 1])))
    compare(g, [FLAG])


def test_each_cpu_of_a_list_and_its_variables():
    if os.uname().machine != "x86_64":
        pytest.skip("names x86-64 CPUs")
    program, weights = build(".o", "--cpu", "x86-64,x86-64-v2", "--mutable", "b")
    for cpu in "x86-64", "x86-64-v2":
        assert call(program, KILN_CPU_VARIANT=cpu) == (0, FIRST_PRODUCT)
    assert weights.stat().st_size < 2 * WEIGHT.nbytes


@pytest.mark.parametrize(
    "flags", [[], ["--target", "cuda", "--emulate", "--place", "*=gpu"]], ids=len
)
def test_constants_and_variables(flags):
    g = Graph()
    x = g.MatMul(g.input(floats(3, 20)), g.weight(floats(20, 30), "first"))
    g.MatMul(g.Add(x, g.weight(np.float32([2] * 30), "same")), floats(30, 40))
    compare(g, [FLAG, "--mutable", "first", "--mutable", "same", *flags])


def test_training_starts_from_it():
    save_dense()
    np.save("labels.npy", np.int64([0, 5, 79]))
    words = "train", "dense.onnx", "--data", "x.npy", "--labels", "labels.npy"
    words += "--loss", "cross-entropy", "--loss-on", "y", "--freeze", "b"
    tool(KILN, *words, "-o", "inside.safetensors")
    tool(KILN, *words, "-o", "outside.safetensors", FLAG)
    trained = Path("outside.safetensors").read_bytes()
    assert trained == Path("inside.safetensors").read_bytes()
    assert not [name for name in os.listdir() if name.startswith(".")]


def test_python_keeps_it_while_it_is_replaced_or_gone():
    save_dense()
    options = {"external_weights": True, "output": "y", "compiler": KILN}
    temporary = package.compile("dense.onnx", **options)
    first = package.compile("dense.onnx", to="dense.so", **options)
    save_safetensors("new.safetensors", "w", WEIGHT + 1)
    new = package.compile(
        "dense.onnx", to="dense.so", weights="new.safetensors", **options
    )
    for model in temporary, temporary.new_instance(), first, first.new_instance():
        np.testing.assert_allclose(model(X), dense(), atol=1e-5)
    np.testing.assert_allclose(new(X), dense(weight=WEIGHT + 1), atol=1e-5)


def test_which_files_are_written():
    save_dense()
    before = set(os.listdir())
    kiln("compile", "dense.onnx", "-o", "small.o")
    kiln("compile", "dense.onnx", "-o", "m.o", "--depfile", "m.d", FLAG)
    assert "weights_header" in kiln("compile", "dense.onnx", "--emit", "llvm", FLAG)
    written = {"small.o", "small.h", "m.o", "m.h", "m.d", "m.o.weights"}
    assert set(os.listdir()) - before == written
    assert "weights" not in Path("m.d").read_text().replace(os.getcwd(), "")
    assert "device or pipe" in refusal("compile", "dense.onnx", "-o", "/dev/null", FLAG)
    kiln("tfcompile", *write_step(Path()), FLAG)
    assert Path("step.o.weights").exists()


def test_a_full_disk_leaves_nothing():
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    g = Graph()
    g.MatMul(g.input(floats(1, 200)), floats(200, 200))
    Path("m.onnx").write_bytes(g.model().SerializeToString())
    error = refusal("compile", "m.onnx", "-o", "m.o", FLAG, preexec_fn=limit)
    assert "cannot write" in error
    assert "m.o.weights" in error
