"""Lower precisions and drawings of graphs that are one long chain."""

import re
import resource
import subprocess
from pathlib import Path

import pytest
from cli_support import in_own_folder, kiln
from harness import KILN

pytestmark = in_own_folder

LENGTH = 6000


def narrow(lines):
    """Runs kiln-narrow-floats on a product of the end of a chain, on a small stack."""
    text = "\n".join(lines)
    Path("m.mlir").write_text(f"""!t = !kiln.tensor<[8, 8], f32>
    module attributes {{kiln.precision = bf16}} {{
    func.func @run(%x: !t, %w: !t) -> !t {{
      %v0 = kiln.tanh %x : !t
      {text}
      %y = kiln.dot %v{LENGTH}, %w : (!t, !t) -> !t
      return %y : !t
    }}}}""")
    return subprocess.check_output(
        [KILN.with_name("kiln-opt"), "m.mlir", "--kiln-narrow-floats"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (1 << 20,) * 2),
        text=True,
    )


@pytest.mark.parametrize(
    "op", ["transpose %v{} by [1, 0] : !t -> !t", "concat %v{} along 0 : (!t) -> !t"]
)
def test_a_chain_of_copies_is_rounded_once(op):
    text = narrow(f"%v{i + 1} = kiln.{op.format(i)}" for i in range(LENGTH))
    assert text.count("kiln." + op.split()[0]) == LENGTH
    assert len(re.findall(r"kiln.convert .* -> .*bf16>", text)) == 2
    assert text.count("{on_load}") == 2


def draw(lines, result):
    """Each box of the drawing of a function's body, and the number of its edges."""
    text = "\n".join(lines)
    Path("m.mlir").write_text(f"""!t = !kiln.tensor<[8], f32>
    !flag = !kiln.tensor<[], i1>
    func.func @run(%v0: !t, %c: !flag) -> !t {{
      {text}
      return {result} : !t
    }}""")
    dot = kiln("show", "m.mlir", "--depth", "all", "-o", "-")
    return re.findall(r"^n\d+ \[label=.*?<b>(.*?)<", dot, re.MULTILINE), dot.count(
        " -> "
    )


def test_branches_that_pass_a_tensor_on_have_few_edges():
    # Each result may be that of any branch before it.
    count = 400
    branch = """%v{1} = kiln.if %c : (!flag) -> !t {{
      %a = kiln.tanh %v{0} : !t
      kiln.yield %a : !t
    }} else {{
      %unused = kiln.neg %v0 : !t
      kiln.yield %v{0} : !t
    }}"""
    boxes, edges = draw((branch.format(i, i + 1) for i in range(count)), f"%v{count}")
    assert boxes.count("tanh") == count
    assert boxes.count("yield") == count // 64
    assert edges < 40 * count
