"""Programs that use kiln/Graph.h, built as its manual says."""

import re
from pathlib import Path

import numpy as np
from cli_support import in_own_folder, kiln, tool
from harness import ROOT

pytestmark = in_own_folder

EXAMPLES = ROOT / "examples/regression"

CALLER = r"""
#include "line.h"
#include <stdio.h>

int main(void) {
  kiln_instance *m;
  float x[] = {1, -2}, y[2], loss;
  if (kiln_create(&line_model, NULL, &m) || line_train(m, 2, x, &loss) ||
      line_run(m, 2, x, y))
    return 1;
  printf("%.3f %.3f %.3f\n", loss, y[0], y[1]);
  kiln_destroy(m);
}
"""


def build(source):
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    tool("g++", *flags, source, f"@{ROOT}/build/kiln-graph.flags", "-o", "program")
    return "./program"


def test_regression_in_cpp():
    source = EXAMPLES / "regression.cpp"
    assert len(source.read_text().splitlines()) < 40
    assert tool(build(source)).splitlines()[-2:] == [
        "w = 2.000 -3.000  b = 0.500",
        "f(10, 1) = 17.50",
    ]


def test_regression_in_ir():
    outputs = ["--output", "w=w.npy", "--output", "b=b.npy"]
    for flags in [], ["--interpret"]:
        kiln("run", EXAMPLES / "regression.mlir", "--steps", 200, *outputs, *flags)
        np.testing.assert_allclose(np.load("w.npy"), [[2], [-3]], atol=1e-4)
        np.testing.assert_allclose(np.load("b.npy"), 0.5, atol=1e-4)


def test_the_manuals_program_saves_what_it_has_learned():
    manual = (ROOT / "docs/graph-api.md").read_text()
    program = re.search(r"```cpp\n(.*?)```", manual, re.DOTALL)[1]
    more = """
      graph.save("line.mlir", {{"run", {x}, {{"y", w * x}}}});
      graph.save("shared.so", {{"run", {x}, {{"y", w * x}}}});
    }"""
    Path("first.cpp").write_text(program.rstrip().removesuffix("}") + more)
    assert tool(build("first.cpp")) == "-15\n3.000\n"

    Path("caller.c").write_text(CALLER)
    runtime = [f"-I{ROOT}/runtime/include", ROOT / "build/lib/libkiln_runtime.a"]
    tool("cc", "caller.c", "line.o", *runtime, "-lm", "-pthread", "-ldl")
    assert tool("./a.out") == "0.000 3.000 -6.000\n"

    np.save("x.npy", np.float32([1, 2, 3]))
    for model in "line.mlir", "shared.so":
        kiln("run", model, "--input", "x=x.npy", "--output", "y=y.npy")
        np.testing.assert_allclose(np.load("y.npy"), [3, 6, 9], rtol=1e-5)
