"""The TensorFlow models of the C and C++ programs."""

import numpy as np
from c_models import KILN, ROOT, run
from tf_graph import Graph, Shape

DATA = ROOT / "test/e2e/data/tensorflow"

CONFIG = """
# A comment, as real configs have.
feed { id { node_name: "x" } shape { dim { size: 2 } dim { size: 3 } } name: "rows" }
feed { id { node_name: "amount" } type: DT_FLOAT }
fetch { id { node_name: "product" } name: "scaled" }
fetch { id { node_name: "large" output_index: 0 } }
fetch { id { node_name: "new_total" } }
variable {
  node_name: "layer/scale" name: "scale" shape { dim { size: 3 } } type: DT_FLOAT
  readonly: true
}
variable { node_name: "total" type: DT_FLOAT }
"""


def compile_rings(folder):
    run(KILN, "compile", DATA / "rings", "-o", folder / "rings.o")
    return folder / "rings.o"


def compile_regression(folder):
    flags = """--dim x.0=rows --dim target.0=rows --entry initialize --run init
        --entry train --run train --output loss --entry predict --output y"""
    output = folder / "regression.o"
    run(KILN, "compile", DATA / "regression.pb", "-o", output, *flags.split())
    return output


def write_step(folder, config=CONFIG):
    """Writes a graph and its config, and returns tfcompile's flags for them."""
    graph = Graph()
    x = graph.Placeholder(name="x", dtype=np.float32, shape=Shape(None))
    amount = graph.input(0.0, name="amount")
    scale = graph.variable(np.zeros(3, np.float32), "layer/scale")
    total = graph.variable(0.0, "total")
    graph.Mul(x, graph.ReadVariableOp(scale, dtype=np.float32), name="product")
    graph.Greater(x, 2.5, name="large")
    check = graph.Assert(graph.Greater(amount, 0.0), b"no refunds")
    added = graph.AssignAddVariableOp(total, amount, after=[check])
    graph.ReadVariableOp(total, dtype=np.float32, name="new_total", after=[added])
    (folder / "step.config.pbtxt").write_text(config)
    return [
        f"--graph={graph.save(folder / 'step.pbtxt')}",
        f"--config={folder}/step.config.pbtxt",
        "--cpp_class=demo::nets::Step",
        f"--out_header={folder}/step.h",
        f"--out_function_object={folder}/step.o",
    ]
