"""kiln IR and data files that pass a limit, or claim more than they hold."""

import gzip
import io
import json
import os
import re
import resource
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from cli_support import X, in_own_folder, kiln, refusal, save_dense
from harness import ROOT

pytestmark = in_own_folder
HUGE = 2**63 - 1


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


def refuse(*words):
    return refusal(*words, preexec_fn=cap_memory)


def tensor(*sizes, dtype="f32"):
    return f"!kiln.tensor<[{', '.join(map(str, sizes))}], {dtype}>"


def entry(given, result=None, body="%y = kiln.neg %x : {0}"):
    result = result or given
    body = body.format(given, result)
    return (
        f"func.func @run(%x: {given}) -> {result} {{\n{body}\nreturn %y : {result}\n}}"
    )


def nested_ifs(depth):
    kind, body = tensor(dtype="i1"), "%y = kiln.not %x : {0}"
    for level in range(depth):
        inner = body.replace("%y =", f"%y{level} =", 1)
        body = "%y = kiln.if %x : ({0}) -> {0} {{\n" + inner
        body += f"\nkiln.yield %y{level} : {{0}}\n"
        body += "}} else {{\nkiln.yield %x : {0}\n}}"
    return entry(kind, body=body)


def aliases(count, copies):
    lines = ["#a0 = [0]"]
    lines += [f"#a{i + 1} = [{', '.join([f'#a{i}'] * copies)}]" for i in range(count)]
    body = f"%y = kiln.neg %x {{{{note = #a{count}}}}} : {{0}}"
    return "\n".join([*lines, entry(tensor(2), body=body)])


PAD = (
    "%z = kiln.constant 0.0 : f32 -> !kiln.tensor<[], f32>\n"
    f"%y = kiln.pad %x, %z low [{HUGE}] high [{HUGE}] : "
    "({0}, !kiln.tensor<[], f32>) -> {1}"
)
SLICE = f"%y = kiln.slice %x from [0] step [{2**62}] : {{0}} -> {{1}}"
POOL = (
    f"%y = kiln.pool max %x sizes [5] strides [1] dilations [{2**62}] "
    "low [0] high [0] : ({0}) -> {1}"
)
SUMS = "*".join(f"(a{i} + 1)" for i in range(40))
GRAPHS = {
    "rank": (entry(tensor(*[1] * 65)), "limit of 64 axes"),
    "elements": (entry(tensor(2**30, 2**30)), "elements in a tensor"),
    "empty": (entry(tensor(0, 2**40, 2**40)), "elements in a tensor"),
    "literal": (entry(tensor(2**64 - 1)), "overflows 64 bits"),
    "product": (entry(tensor(f"{2**32}*{2**32}")), "overflows 64 bits"),
    "sum": (entry(tensor(f"{HUGE} + {HUGE} + 5")), "overflows 64 bits"),
    "terms": (entry(tensor(f"{2**62}*n + {2**62}*n")), "overflows 64 bits"),
    "formula": (entry(tensor(SUMS)), "too long a formula"),
    "brackets": (entry(tensor("(" * 10**5 + "1")), "limit of 512 levels"),
    "branches": (nested_ifs(101), "limit of 100 nested"),
    "deep alias": (aliases(20000, 1), "limit of 512 levels"),
    "wide alias": (aliases(60, 2), "alias expands to"),
    "result": (entry(tensor(2), body="%y = kiln.neg %x#2147483649 : {0}"), "%x#9"),
    "pad": (entry(tensor(5), tensor(3), PAD), "reaches over"),
    "slice": (entry(tensor(5), tensor(5), SLICE), "reaches over"),
    "window": (entry(tensor(1, 5, 1), tensor(1, 5, 1), POOL), "reaches over"),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_past_a_limit(name):
    text, phrase = GRAPHS[name]
    Path("g.mlir").write_text(text)
    message = refuse("compile", "g.mlir", "-o", "g.o")
    assert phrase in message and "g.mlir:" in message


@pytest.mark.parametrize(
    "text", [entry(tensor(*[1] * 63, 2)), nested_ifs(100)], ids=len
)
def test_a_graph_at_a_limit(text):
    Path("g.mlir").write_text(text)
    kiln("compile", "g.mlir", "-o", "g.o")
    assert Path("g.o").exists()


def test_a_size_may_be_scaled_by_the_largest_number():
    body = f"%y = kiln.size {HUGE}*min(n, 1) - n : {{1}}"
    Path("g.mlir").write_text(entry(tensor("n"), tensor(dtype="i64"), body))
    assert str(HUGE) in kiln("compile", "g.mlir", "--emit", "graph")


def test_a_dimension_that_makes_a_size_wrap():
    square = entry(tensor("n"), tensor("n*n", dtype="i64"), "%y = kiln.iota : {1}")
    Path("g.mlir").write_text(square)
    words = ["compile", "g.mlir", "-o", "g.o", "--dim"]
    assert "n*n overflows 64 bits" in refuse(*words, f"n={2**32}")
    assert "elements in a tensor" in refuse(*words, f"n={2**24}")


def test_a_graph_s_weights_stay_in_its_folder():
    save_dense()
    os.mkdir("model")
    kiln("compile", "dense.onnx", "--emit", "graph", "-o", "model/g.mlir")
    os.rename("model/g.safetensors", "elsewhere.safetensors")
    os.symlink("../elsewhere.safetensors", "model/g.safetensors")
    words = ["compile", "model/g.mlir", "-o", "g.o"]
    assert "outside the model's folder" in refuse(*words)
    kiln(*words, "--weights", "elsewhere.safetensors")


def npy(*shape):
    file = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + bytes(16)


def npz(content, copies=1):
    """Lists its one member `copies` times."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", content)
        archive.filelist *= copies
    return file.getvalue()


def safetensors(shape, size, copies=1):
    one = {"dtype": "BOOL", "shape": shape, "data_offsets": [0, size]}
    header = json.dumps({f"w{i}": one for i in range(copies)}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(16)


IDX = struct.pack(">HBB2I", 0, 13, 2, 2**31, 4) + bytes(16)
RUN = ["run", "dense.onnx", "--input", "x=file"]
RUN_ALL_INPUTS = ["run", "dense.onnx", "--inputs", "file"]
WEIGHTS = ["compile", "dense.onnx", "-o", "m.o", "--weights", "file"]
TRAIN = [
    "train",
    "dense.onnx",
    "--loss",
    "mse",
    "--loss-on",
    "y",
    "-o",
    "w.safetensors",
]
TRAIN += ["--data", "x=file", "--labels", "x.npy"]
FILES = {
    "npy": (npy(2**31, 4), RUN, "cut short"),
    "empty npy": (npy(0, 2**40, 2**40), RUN, "damaged header"),
    "npz": (npz(npy(2**31, 4)), RUN_ALL_INPUTS, "cut short"),
    "npz overlap": (npz(npy(2**22) + bytes(2**24), 200), RUN_ALL_INPUTS, "damaged"),
    "safetensors": (safetensors([2**35], 2**35), WEIGHTS, "cut short"),
    "safetensors overlap": (safetensors([16], 16, 2), WEIGHTS, "overlap"),
    "idx": (IDX, TRAIN, "cut short"),
    "gzip": (gzip.compress(IDX), TRAIN, "cut short"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_small_file_that_claims_much(name):
    content, words, phrase = FILES[name]
    save_dense()
    Path("file").write_bytes(content)
    message = refuse(*words)
    assert phrase in message and "'file'" in message


def test_a_gzip_file_of_several_parts():
    save_dense()
    np.save("labels.npy", np.zeros((len(X), 80), np.float32))
    whole = Path("x.npy").read_bytes()
    Path("file").write_bytes(gzip.compress(whole[:50]) + gzip.compress(whole[50:]))
    words = [*TRAIN[:-4], "--labels", "labels.npy", "--data"]
    kiln(*words, "x=file")
    from_parts = Path("w.safetensors").read_bytes()
    kiln(*words, "x=x.npy")
    assert from_parts == Path("w.safetensors").read_bytes()


def test_the_manual_states_each_limit():
    header = (ROOT / "include/kiln/Support/Limits.h").read_text()
    manual = (ROOT / "docs/limits.md").read_text()
    limits = re.findall(r'Limit k\w+\{\s*([^,]+),\s*"([^"]+)"', header)
    assert len(limits) == header.count("constexpr Limit")
    for value, unit in limits:
        power = value.partition("<< ")[2]
        spelled = f"2^{power}" if power else f"{int(value.replace(chr(39), '')):,}"
        assert f"| {spelled} {unit} |" in manual
