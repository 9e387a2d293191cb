"""What `kiln compile` writes: objects, libraries, headers and stages."""

import os
import platform
import re
from pathlib import Path

import pytest
from cli_support import (
    in_own_folder,
    kiln,
    refusal,
    save_dense,
    save_difference,
    save_model,
    tensor,
    tool,
)
from harness import ROOT
from onnx import helper

pytestmark = in_own_folder
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{ROOT}/runtime/include"]
FOREIGN = "x86_64" if platform.machine() == "aarch64" else "aarch64"


def parameters(header="m.h"):
    """The declarations that follow the instance in NAME_run."""
    text = re.search(r"_run\(\n(.*?)\);", Path(header).read_text(), re.DOTALL)[1]
    return [parameter.strip() for parameter in text.split(",")][1:]


def symbols(*words):
    return {line.split()[0] for line in tool("nm", "-P", *words).splitlines()}


def test_an_object_defines_only_its_own_symbols():
    save_dense()
    kiln("compile", "dense.onnx", "-o", "my-net.o")
    assert set(os.listdir()) == {"dense.onnx", "x.npy", "my-net.o", "my-net.h"}
    defined = symbols("-g", "--defined-only", "my-net.o")
    assert defined == {"my_net_model", "my_net_run"}
    assert symbols("-u", "my-net.o") <= {"memcpy", "memset", "memmove"}
    # Position-independent, and with no need of an executable stack.
    tool("cc", "-shared", "-Wl,-z,text,--fatal-warnings", "my-net.o", "-o", "m.so")
    assert re.search(r"GNU_STACK.* RW  ", tool("readelf", "-lW", "m.so"))


def test_compiling_twice_gives_the_same_bytes():
    save_dense()
    for name in ["a.so", "b.so"]:
        kiln("compile", "dense.onnx", "-o", name, "--name", "net")
    assert Path("a.so").read_bytes() == Path("b.so").read_bytes()


def test_a_library_needs_no_compiler_and_links_into_a_program(monkeypatch):
    save_difference()
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        kiln("compile", "sub.onnx", "-o", "m.so", "--input", "b")
    exported = symbols("-D", "--defined-only", "m.so")
    assert {s for s in exported if not s.startswith("kiln_")} == {"m_model", "m_run"}
    needed = re.findall(r"NEEDED.*\[(.*)\]", tool("readelf", "-d", "m.so"))
    assert "libc.so.6" in needed
    assert all(re.match(r"lib(c|m|pthread)\.|ld-", name) for name in needed)

    Path("host.c").write_text("""
        #include "m.h"
        int main(void) {
          const float a[2] = {5, 7}, b[2] = {1, 2};
          float y[2];
          kiln_instance *m;
          if (kiln_create(&m_model, NULL, &m) || m_run(m, 2, b, a, y))
            return 1;
          kiln_destroy(m);
          return y[0] != 4 || y[1] != 5;
        }""")
    tool("cc", *STRICT, "host.c", "./m.so", "-o", "host")
    tool("./host")


def test_headers_survive_any_name():
    names = ["int", "class", "errno", "linux", "NULL", "instance", "a.b", "a/b"]
    names += ["a_b_2", "输入", "输出", "*/ #error", "/* x", "a\nb", "tail\\", "??/"]
    names += ["\u202e", "0", "__x__", "%s"]
    node = helper.make_node("Sum", names, ["return"])
    inputs = [tensor(name, ["*/ n??/\n"]) for name in names]
    save_model("m.onnx", [node], inputs, [tensor("return", None)])
    kiln("compile", "m.onnx", "-o", "m.o")
    assert len(set(parameters())) == len(names) + 2

    Path("host.c").write_text('#include <errno.h>\n#include "m.h"\n#include "m.h"\n')
    for compiler in ["cc -std=c99", "cc -std=gnu11", "c++ -x c++ -std=c++11"]:
        tool(*compiler.split(), *STRICT, "-fsyntax-only", "host.c")


X, Y, PRODUCT = "const float *in_x", "float *out_y", "float *out_product"


@pytest.mark.parametrize(
    ("shape", "flags", "expected"),
    [
        (["batch", 4], "", ["int64_t dim_batch", X, Y, PRODUCT]),
        (["batch", 4], "--dim batch=2 --output product --output y", [X, PRODUCT, Y]),
        (["batch", 4], "--const x=x.npy --output y", [Y]),
        ([None, 4], "--output y", ["int64_t dim_x_0", X, Y]),
        ([None, 4], "--dim x.0=rows --output y", ["int64_t dim_rows", X, Y]),
        (None, "--shape x=rows,4 --output y", ["int64_t dim_rows", X, Y]),
    ],
)
def test_flags_decide_the_signature(shape, flags, expected):
    save_dense(shape=shape)
    kiln("compile", "dense.onnx", "-o", "m.o", *flags.split())
    assert parameters() == expected


def test_the_header_documents_types_and_shapes():
    save_dense()
    kiln("compile", "dense.onnx", "-o", "m.o")
    assert "float32[dim_batch, 80], 'y'" in Path("m.h").read_text()


@pytest.mark.parametrize(
    ("stage", "present", "absent"),
    [
        ("graph", 'loc("layer/matmul")', "kiln.fusion"),
        ("optimized", "kiln.fusion", "sched."),
        ("schedule", "sched.", "linalg."),
        ("linalg", "linalg.", "llvm."),
        ("llvm", "define i32 @dense_run(", "linalg."),
        ("asm", "dense_run:", "define "),
    ],
)
def test_each_stage_is_text(stage, present, absent):
    save_dense()
    text = kiln("compile", "dense.onnx", "--emit", stage)
    assert present in text and absent not in text
    assert set(os.listdir()) == {"dense.onnx", "x.npy"}
    assert kiln("compile", "dense.onnx", f"--emit={stage}", "-o", "dense.txt") == ""
    assert Path("dense.txt").read_text() == text


def test_a_device_gets_no_header():
    save_dense()
    kiln("compile", "dense.onnx", "-o", "/dev/null")
    assert Path("/dev/null").is_char_device() and not Path("/dev/null.h").exists()


def test_cpu_and_triple_choose_the_instructions():
    save_dense()

    def assembly(triple, cpu):
        flags = ["--triple", f"{triple}-linux-gnu", "--cpu", cpu]
        return kiln("compile", "dense.onnx", "--emit", "asm", *flags)

    assert "%zmm" in assembly("x86_64", "x86-64-v4")
    avx2 = assembly("x86_64", "x86-64-v3")
    assert "%ymm" in avx2 and "%zmm" not in avx2
    assert "fmla" in assembly("aarch64", "neoverse-n1")


def test_another_architecture_gets_only_objects():
    save_dense()
    flags = ["dense.onnx", "--triple", f"{FOREIGN}-linux-gnu"]
    assert "write an .o" in refusal("compile", *flags, "-o", "m.so")
    assert "cannot run" in refusal("run", *flags, "--input", "x=x.npy")
    kiln("compile", *flags, "-o", "m.o")
    assert FOREIGN in tool("readelf", "-h", "m.o").lower().replace("-", "_")
