"""The flags of `kiln run` and `kiln bench`."""

import os
import re

import numpy as np
import pytest
from cli_support import (
    BIAS,
    WEIGHT,
    X,
    assert_file_holds,
    dense,
    in_own_folder,
    kiln,
    refusal,
    save_dense,
    save_difference,
    save_model,
    save_safetensors,
    tensor,
)
from onnx import TensorProto, helper

pytestmark = in_own_folder
DENSE = ["dense.onnx", "--input", "x=x.npy"]


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--keep-dims",
        "--interpret",
        "--steps 3 --threads=3",
        "--dim batch=3",
        "--keep-dims --max-dim batch=3",
        "--target cpu --precision f32 --cpu native",
    ],
)
def test_run_saves_outputs_and_nothing_else(flags):
    save_dense()
    outputs = ["--output", "product=p.npy", "--output", "y=y.npy"]
    assert kiln("run", *DENSE, *outputs, *flags.split()) == ""
    assert_file_holds("y.npy", dense())
    assert_file_holds("p.npy", X @ WEIGHT)
    assert set(os.listdir()) == {"dense.onnx", "x.npy", "p.npy", "y.npy"}


def test_run_prints_outputs():
    save_dense()
    headings = re.compile(r"^(\w+): float32\[3, 80\]$", re.MULTILINE)
    assert headings.findall(kiln("run", *DENSE)) == ["y", "product"]
    outputs = ["--output", "sum", "--output", "y=/dev/null"]
    assert headings.findall(kiln("run", *DENSE, *outputs)) == ["sum"]


def test_the_order_of_inputs_does_not_matter():
    save_difference()
    a, b = "--input=a=a.npy", "--input=b=b.npy"
    assert kiln("run", "sub.onnx", a, b) == "y: float32[2]\n[4, 5]\n"
    assert kiln("run", b, a, "sub.onnx") == "y: float32[2]\n[4, 5]\n"


@pytest.mark.parametrize("result", ["y", "y=1", "/输出:0,a=b=c"])
def test_names_and_files_may_hold_an_equals_sign(result):
    save_difference("a=b:0", "a", result)
    os.rename("b.npy", "lr=0.1.npy")
    inputs = ["--input", "a=b:0=a.npy", "--input", "a=lr=0.1.npy"]
    kiln("run", "sub.onnx", *inputs, "--output", f"{result}=k=2.npy")
    assert_file_holds("k=2.npy", np.float32([4, 5]))
    printed = kiln("run", "sub.onnx", *inputs, "--output", result)
    assert printed.startswith(f"{result}: ")


def test_a_tensor_inside_the_graph_can_be_fed():
    save_dense()
    product = np.ones((5, 80), np.float32)
    np.save("p.npy", product)
    kiln("run", "dense.onnx", "--input", "product=p.npy", "--output", "sum=s.npy")
    assert_file_holds("s.npy", product + BIAS)


def test_const_and_weights():
    save_dense()
    save_safetensors("new.safetensors", "w", -WEIGHT)
    flags = ["--const", "x=x.npy", "--weights", "new.safetensors"]
    kiln("run", "dense.onnx", *flags, "--output", "y=y.npy")
    assert_file_holds("y.npy", dense(weight=-WEIGHT))


def test_bounds_are_checked():
    save_dense()
    for flags in [[], ["--keep-dims"], ["--interpret"]]:
        assert "batch" in refusal("run", *DENSE, "--max-dim", "batch=2", *flags)
    assert "'x'" in refusal("run", *DENSE, "--dim", "batch=2")


def test_a_shape_operand_is_fixed_or_read_at_run_time():
    node = helper.make_node("Reshape", ["x", "shape"], ["y"], name="fold")
    inputs = [tensor("x", ["n", 4]), tensor("shape", [2], TensorProto.INT64)]
    save_model("m.onnx", [node], inputs, [tensor("y", None)])
    np.savez("all.npz", x=X, shape=np.int64([2, -1]))
    command = ["run", "m.onnx", "--inputs", "all.npz", "--output", "y=y.npy"]
    for flags in [[], ["--keep-dims"]]:
        kiln(*command, *flags)
        assert_file_holds("y.npy", X.reshape(2, 6))
        os.remove("y.npy")


def test_a_compiled_library_runs():
    save_dense()
    kiln("compile", "dense.onnx", "-o", "m.so", "--name", "net")
    command = ["run", "m.so", "--input", "x=x.npy"]
    kiln(*command, "--output", "product=p.npy")
    assert_file_holds("p.npy", X @ WEIGHT)
    assert "'y', 'product'" in refusal(*command, "--output", "sum=s.npy")
    assert "compiled already" in refusal(*command, "--interpret")
    assert "compiled already" in refusal("compile", "m.so", "-o", "n.o")


@pytest.mark.parametrize(
    "words",
    [
        "dense.onnx --dim batch=3",
        "dense.onnx --dim x.0=3 --keep-dims --output y",
        "dense.onnx --input x=x.npy",
        "m.so --dim batch=3",
    ],
)
def test_bench_reports(words):
    save_dense()
    if "m.so" in words:
        kiln("compile", "dense.onnx", "-o", "m.so")
    text = kiln("bench", *words.split(), "--steps", 4, "--threads", 1)
    report = dict(re.findall(r"(\w+): +(.*)", text))
    assert report["input"] == "x float32[3, 4]"
    assert (report["threads"], report["calls"]) == ("1", "4")
    assert re.fullmatch(r"\d+ bytes", report["workspace"])
    for key in ["median", "min"]:
        assert re.fullmatch(r"[\d.]+ ms per call", report[key])


def test_bench_asks_for_open_dimensions():
    save_dense()
    assert "--dim batch=N" in refusal("bench", "dense.onnx")
