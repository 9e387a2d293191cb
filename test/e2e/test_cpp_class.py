"""The C++ class in a generated header."""

from pathlib import Path

from cli_support import in_own_folder, kiln, save_dense, save_difference, tool
from harness import ROOT
from tf_models import write_step

pytestmark = in_own_folder

STRICT = "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Weffc++", "-Werror"
INCLUDE = f"-I{ROOT}/runtime/include"

PROGRAM = r"""
#include "step.h"
#include "sub.h"
#include "fit.h"
#include <cassert>
#include <cstdlib>
#include <cstring>
#include <type_traits>
#include <utility>

typedef kiln_sub_instance Sub;
static_assert(!std::is_copy_constructible<Sub>::value, "");
static_assert(!std::is_copy_assignable<Sub>::value, "");
static_assert(std::is_nothrow_move_constructible<Sub>::value, "");

static int alive;
extern "C" void __real_kiln_destroy(kiln_instance *);
extern "C" void __wrap_kiln_destroy(kiln_instance *instance) {
  alive -= instance != nullptr;
  __real_kiln_destroy(instance);
}

static void moves() {
  float a[] = {5, 7}, b[] = {1, 2}, y[2];
  Sub first, second;
  alive = 2;
  assert(first && first.status() == KILN_OK);
  assert(first.run(2, a, b, y) == KILN_OK && y[0] == 4 && y[1] == 5);
  assert(first.run(-1, a, b, y) == KILN_INVALID_ARGUMENT);

  kiln_instance *instance = first.get();
  Sub third(std::move(first));
  assert(!first && third.get() == instance);
  assert(first.run(2, a, b, y) == KILN_INVALID_ARGUMENT);
  second = std::move(third);
  assert(alive == 1 && !third && second.get() == instance);
  Sub &same = second;
  second = std::move(same);
  assert(alive == 1 && second.run(2, b, a, y) == KILN_OK && y[0] == -4);
}

int main() {
  moves();
  assert(alive == 0);

  kiln_options *options;
  kiln_options_create(&options);
  kiln_options_set_threads(options, 3);
  kiln_fit_instance fit(options);
  assert(kiln_thread_count(fit.get()) == 3);
  float x[4] = {1, 2, 3, 4}, labels[80] = {}, before, after;
  assert(fit.train_step(1, x, labels, &before) == KILN_OK);
  assert(fit.train_step(1, x, labels, &after) == KILN_OK && after < before);

  // A model for the CPU refuses this, and calls keep the reason.
  kiln_options_set_device_pointers(options, 1);
  Sub failed(options);
  kiln_options_destroy(options);
  assert(!failed && failed.status() == KILN_INVALID_ARGUMENT);
  assert(failed.run(1, x, x, labels) == KILN_INVALID_ARGUMENT);
  assert(std::strstr(kiln_error(), "device pointers"));

  demo::nets::Step step;
}
"""


def test_the_class_owns_an_instance_beside_other_models():
    save_difference()
    save_dense()
    kiln("compile", "sub.onnx", "-o", "sub.o")
    kiln("compile", "dense.onnx", "-o", "fit.o", "--output", "y", "--loss", "mse")
    kiln("tfcompile", *write_step(Path()))
    Path("main.cpp").write_text(PROGRAM)
    flags = "-std=c++11", "-fno-exceptions", "-fno-rtti", "-Wl,--wrap=kiln_destroy"
    runtime = ROOT / "build/lib/libkiln_runtime.a"
    tool("g++", *flags, INCLUDE, "main.cpp", "sub.o", "fit.o", "step.o", runtime)
    tool("./a.out")


def compiles(text, standard="gnu++11"):
    Path("main.cpp").write_text(text)
    for compiler in "g++", "clang++-22":
        flags = f"-std={standard}", *STRICT, "-fsyntax-only", INCLUDE
        tool(compiler, *flags, "main.cpp")


def test_programs_that_do_not_use_it_are_undisturbed():
    save_difference()
    kiln("compile", "sub.onnx", "-o", "sub.o")
    include = '#include "sub.h"\n'
    names = "int kiln, sub, sub_instance, options, instance, other, time;\n"
    compiles(names + include)
    compiles(include, "c++98")
    compiles(f'extern "C" {{\n{include}}}\nkiln_sub_instance m;')
    compiles(f"#include <kiln/runtime.h>\nnamespace a {{\n{include}}}", "c++20")
    for macro in "run(x) x", "get 1", "status 0":
        compiles(f"#define {macro}\n{include}")


def test_any_name_of_an_entry():
    # The parameter for this input would be in_run, as the entry's function is.
    save_difference(first="run")
    awkward = ["get", "2d", "unix", "int64_t", "kiln_status_", "in_model", "in_run"]
    entries = [f"--entry={e}" for e in ["run", "delete", "call_delete", *awkward]]
    kiln("compile", "sub.onnx", "-o", "in.o", *entries)
    methods = ["run", "call_call_delete", "call_delete"]
    methods += [f"call_{entry}" for entry in awkward]
    calls = "".join(f"m.{method}(0, 0, 0, 0);" for method in methods)
    compiles(f'#include "in.h"\nvoid f(kiln_in_instance &m) {{ {calls} }}')

    # Here call_get is the C function, which a method must not hide.
    kiln("compile", "sub.onnx", "-o", "call.o", "--entry", "get")
    call = "m.call_call_get(0, 0, 0, 0);"
    compiles(f'#include "call.h"\nvoid f(kiln_call_instance &m) {{ {call} }}')
