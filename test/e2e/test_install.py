"""An installation, as other projects' builds use it."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from c_models import run
from cli_support import (
    in_own_folder,
    kiln,
    refusal,
    save_model,
    save_safetensors,
    tensor,
    tool,
)
from harness import KILN, ROOT
from ir_model import RUN_ALL
from tf_models import DATA

pytestmark = in_own_folder
slow = pytest.mark.skipif(not RUN_ALL, reason="runs with ./dev test --all")

MAIN = r"""
#include "scale.h"
#include <stdio.h>

int main(void) {
  kiln_instance *m;
  float x[] = {1, 2}, y[2];
  if (kiln_create(&scale_model, NULL, &m) || scale_run(m, ARGUMENTS))
    return 1;
  printf("%g %g\n", y[0], y[1]);
  kiln_destroy(m);
}
"""

TOOLCHAIN = """
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_FIND_ROOT_PATH /usr/aarch64-linux-gnu)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
"""
QEMU = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"

SOURCE, BUILD = Path("my source"), Path("my build")


def save_scale(factor, path="scale.onnx", data="the #1 $data"):
    """Saves y = factor * x, with the factor in a second file."""
    (Path(path).parent / data).unlink(missing_ok=True)
    save_model(
        path,
        [onnx.helper.make_node("Mul", ["x", "w"], ["y"])],
        [tensor("x", ["n"])],
        [tensor("y", ["n"])],
        {"w": np.float32([factor])},
        save_as_external_data=True,
        location=data,
        size_threshold=0,
    )


def write_main(folder=Path(), name="main.c"):
    (folder / name).write_text("#define ARGUMENTS 2, x, y\n" + MAIN)


def write_project(model="", language="C", find="kiln 0.1"):
    (SOURCE / "the models").mkdir(parents=True, exist_ok=True)
    save_scale(3, SOURCE / "the models/a scale.onnx", "its data")
    main = "main.c" if language == "C" else "main.cpp"
    write_main(SOURCE, main)
    (SOURCE / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(user {language})
        find_package({find} REQUIRED)
        kiln_add_model(scale MODEL "the models/a scale.onnx" {model})
        add_executable(main {main})
        target_link_libraries(main PRIVATE scale)
    """)


def configure(prefix, *flags, status=0):
    where = f"-Dkiln_DIR={prefix}/lib/cmake/kiln"
    return run("cmake", "-S", SOURCE, "-B", BUILD, where, *flags, status=status)


def build():
    """Returns whether the model was compiled."""
    compiled = "Compiling the model" in tool("cmake", "--build", BUILD)
    time.sleep(0.02)  # The next change must get a later time stamp.
    return compiled


def test_nothing_installed_names_the_checkout(prefix):
    for path in *prefix.glob("lib/cmake/kiln/*"), *prefix.glob("lib/pkgconfig/*"):
        assert str(ROOT) not in path.read_text(), path
    assert str(ROOT) not in tool("ldd", prefix / "bin/kiln")
    for program in KILN, prefix / "bin/kiln":
        # An empty entry would load libraries from the current folder.
        paths = re.findall(r"R(?:UN)?PATH.*\[(.*)\]", tool("readelf", "-d", program))
        assert all(all(path.split(":")) for path in paths)
    assert not re.search(r"build/|runtime/include|\./dev", kiln("--generate", "man"))


def test_the_compiler_finds_its_files_through_a_link(prefix):
    save_scale(3)
    write_main()
    Path("kiln").symlink_to(prefix / "bin/kiln")
    assert tool("./kiln", "config", "--prefix") == f"{prefix}\n"
    tool("./kiln", "compile", "scale.onnx", "-o", "scale.o")
    halves = [tool("./kiln", "config", half) for half in ("--cflags", "--libs")]
    assert tool("./kiln", "config") == halves[0].replace("\n", " ") + halves[1]
    tool("sh", "-c", f"cc main.c scale.o {tool('./kiln', 'config')}")
    assert tool("./a.out") == "3 6\n"

    np.save("x.npy", np.float32([5]))
    emulate = "--target", "cuda", "--emulate", "--place", "*=gpu"
    assert "15" in tool("./kiln", "run", "scale.onnx", "--input", "x=x.npy", *emulate)


def test_a_compiler_that_is_moved_alone_says_so(prefix):
    Path("bin").mkdir()
    shutil.copy(prefix / "bin/kiln", "bin")
    assert "folders together" in run("bin/kiln", "config", status=1).stderr


def test_pkg_config(prefix, monkeypatch):
    monkeypatch.setenv("PKG_CONFIG_PATH", f"{prefix}/lib/pkgconfig")
    version = tool("pkg-config", "--modversion", "kiln").strip()
    assert kiln("--version").startswith(f"kiln {version} ")
    assert (
        f'version = "{version}"' in (ROOT / "tools/python/pyproject.toml").read_text()
    )
    save_scale(3)
    write_main()
    kiln("compile", "scale.onnx", "-o", "scale.o")
    flags = tool("pkg-config", "--cflags", "--libs", "kiln")
    tool("sh", "-c", f"cc main.c scale.o {flags}")
    assert tool("./a.out") == "3 6\n"


def test_a_depfile_lists_what_was_read():
    def read(model, *flags):
        kiln("compile", model, "-o", "m.o", "--depfile", "m.d", *flags)
        rule = Path("m.d").read_text().replace(" \\\n  ", "\0").splitlines()[0]
        target, *paths = rule.split("\0")
        assert target == "m.o:"
        return {os.path.relpath(path) for path in paths}

    save_scale(3)
    save_safetensors("w.safetensors", "w", np.float32([2]))
    assert read("scale.onnx") == {"scale.onnx", r"the\ \#1\ $$data"}
    assert "w.safetensors" in read("scale.onnx", "--weights", "w.safetensors")
    shutil.copytree(DATA / "rings", "rings")
    assert read("rings") == {str(p) for p in Path("rings").rglob("*") if p.is_file()}

    stream = "--emit", "graph", "--depfile", "x.d"
    assert "needs -o" in refusal("compile", "scale.onnx", *stream)
    over = "-o", "x.o", "--depfile", "scale.onnx"
    assert "would replace" in refusal("compile", "scale.onnx", *over)


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_cmake_compiles_a_model_again_when_it_must(prefix, generator):
    write_project()
    wrapper = Path("compiler").absolute()
    wrapper.write_text(f'#!/bin/sh\nexec "{prefix}/bin/kiln" "$@"\n')
    wrapper.chmod(0o755)
    configure(prefix, "-G", generator, f"-DKILN_COMPILER={wrapper}")
    assert build() and tool(BUILD / "main") == "3 6\n"
    assert not build()

    (SOURCE / "the models/its data").write_bytes(np.float32(4).tobytes())
    assert build() and tool(BUILD / "main") == "4 8\n"
    wrapper.touch()
    assert build()

    (SOURCE / "the models/its data").unlink()
    save_scale(5, SOURCE / "the models/a scale.onnx", "other data")
    assert build() and tool(BUILD / "main") == "5 10\n"

    # A new signature reaches the program in the same build.
    save_safetensors(SOURCE / "w.safetensors", "w", np.float32([7]))
    write_project("WEIGHTS w.safetensors OPTIONS --dim n=2")
    (SOURCE / "main.c").write_text("#define ARGUMENTS x, y\n" + MAIN)
    assert build() and tool(BUILD / "main") == "7 14\n"
    save_safetensors(SOURCE / "w.safetensors", "w", np.float32([8]))
    assert build() and tool(BUILD / "main") == "8 16\n"


@slow
def test_cmake_explains_mistakes(prefix):
    write_project("--dim n=2")
    assert "go after OPTIONS" in " ".join(configure(prefix, status=1).stderr.split())
    write_project(find="kiln COMPONENTS grpah")
    assert "'grpah'" in configure(prefix, status=1).stderr
    write_project(find="kiln 99")
    assert "version" in configure(prefix, status=1).stderr
    write_project("CPU z80")
    configure(prefix)
    done = subprocess.run(["cmake", "--build", BUILD], capture_output=True, text=True)
    assert done.returncode and "--cpu z80 is not a CPU" in done.stderr


@slow
def test_a_project_with_only_cpp(prefix):
    write_project(language="CXX")
    configure(prefix)
    assert build() and tool(BUILD / "main") == "3 6\n"


@slow
def test_cross_compiling_builds_the_runtime_too(prefix):
    write_project()
    Path("aarch64.cmake").write_text(TOOLCHAIN)
    configure(prefix, "--toolchain", Path("aarch64.cmake").absolute())
    assert build() and tool(*QEMU, BUILD / "main") == "3 6\n"


@slow
def test_the_runtime_alone_needs_no_cpp_compiler(prefix, monkeypatch):
    monkeypatch.setenv("CXX", "/absent")
    tool("cmake", "-S", prefix / "share/kiln/runtime", "-B", "runtime")
    tool("cmake", "--build", "runtime")
    alone = Path("alone").absolute()
    tool("cmake", "--install", "runtime", "--prefix", alone)

    write_project()
    monkeypatch.setenv("PATH", f"{prefix}/bin{os.pathsep}{os.environ['PATH']}")
    configure(alone)
    assert build() and tool(BUILD / "main") == "3 6\n"


@pytest.mark.parametrize("route", ["pkg-config", pytest.param("cmake", marks=slow)])
def test_the_graph_api_links_with_gcc(prefix, route, monkeypatch):
    SOURCE.mkdir()
    shutil.copy(ROOT / "examples/regression/regression.cpp", SOURCE / "fit.cpp")
    if route == "cmake":
        (SOURCE / "CMakeLists.txt").write_text("""
            cmake_minimum_required(VERSION 3.21)
            project(fit CXX)
            find_package(kiln REQUIRED COMPONENTS graph)
            add_executable(fit fit.cpp)
            target_link_libraries(fit PRIVATE kiln::graph)
        """)
        configure(prefix, "-DCMAKE_CXX_COMPILER=g++")
        build()
    else:
        monkeypatch.setenv("PKG_CONFIG_PATH", f"{prefix}/lib/pkgconfig")
        flags = tool("pkg-config", "--cflags", "--libs", "kiln-graph")
        # A name that ends in .so belongs to a development package.
        assert not re.search(r"\.so\s", flags)
        BUILD.mkdir()
        tool("sh", "-c", f"g++ -o '{BUILD}/fit' '{SOURCE}/fit.cpp' {flags}")
    assert tool(BUILD / "fit").endswith("f(10, 1) = 17.50\n")
