#!/usr/bin/env python3
"""Prints docs/ops.md from the kiln dialect's TableGen files.

    python3 scripts/op_reference.py > docs/ops.md

mlir-tblgen's own page is five times as long, and mostly about C++ classes.
"""

import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
Record = dict[str, Any]

INTRODUCTION = """\
# The kiln dialect

<!-- Generated from dialects/Kiln/IR/*.td by scripts/op_reference.py. -->

{dialect}

{tensor}

A size is a sum of products of integers, symbols, `floordiv(a, b)`, `min(a, b)` and
`max(a, b)`. A symbol that is no identifier is quoted. In the syntax below, `$name` is
an operand or attribute, `size` is one size, and `[sizes]` is a list. A combiner is
`add`, `mul`, `max` or `min`, and a predicate is `eq`, `ne`, `lt`, `le`, `gt` or `ge`.
"""

# The title and introduction of each file's ops.
SECTIONS = {
    "ElementwiseOps.td": (
        "Elementwise ops",
        "Operands and results have one shape. On f16 and bf16 these ops compute in "
        "f32 and round the result. Integer arithmetic wraps.",
    ),
    "DataOps.td": ("Making and moving elements", ""),
    "ReductionOps.td": (
        "Combining elements",
        "The order in which these ops combine elements is the compiler's to choose. "
        "On f16 and bf16 they accumulate in f32.",
    ),
    "SuppressOps.td": ("Detection", ""),
    "CompositeOps.td": (
        "Composites",
        "On f16 and bf16 a composite computes in f32, and rounds only its result.",
    ),
    "BlockWeightsOps.td": ("Block weights", ""),
    "QuantizationOps.td": (
        "Quantization",
        "These are elementwise: a scale and a zero point are broadcast to the "
        "input's shape. Floats are f16, bf16 or f32.",
    ),
    "ControlFlowOps.td": (
        "Control flow",
        "Regions may use any value from outside. A size that depends on data is a "
        "symbol that one op defines, and is in scope from there to the end of its "
        "block. A symbol in `binds` is the size of whatever tensor arrives there.",
    ),
    "StateOps.td": ("Variables", ""),
    "GradientOps.td": ("Derivatives", ""),
    "AllReduceOps.td": ("Ranks", "[`--distributed`](distributed.md) makes these."),
    "ExternOps.td": ("C functions", "[Custom ops](custom-ops.md) make these."),
    "KilnOps.td": ("Checks, and ops that only the last passes make", ""),
    "WinogradOps.td": ("Winograd convolution", "Only the last passes make these."),
}

CONSTANT_SYNTAX = "(NUMBER : ELEMENT_TYPE -> type($result) | dense<...> : tensor<...>)"


def read_records(llvm: Path) -> Record:
    command = [llvm / "bin/llvm-tblgen", "--dump-json"]
    command += ["-I", ".", "-I", llvm / "include"]
    source = "".join(f'include "Kiln/IR/{file}"\n' for file in SECTIONS)
    records: Record = json.loads(
        subprocess.check_output(
            [str(word) for word in command],
            input=source.encode(),
            cwd=ROOT / "dialects",
        )
    )
    return records


def prose(text: str) -> str:
    return textwrap.dedent(text).strip()


def syntax(op: Record) -> str:
    text = op["assemblyFormat"] or CONSTANT_SYNTAX
    switches = "|".join(
        name for kind, name in op["arguments"]["args"] if kind["def"] == "UnitAttr"
    )
    for pattern, plain in (
        (r"qualified\((type\(\$\w+\))\)", r"\1"),
        (r"custom<DimAttr>\(\$\w+\)", "size"),
        (r"custom<DimsAttr>\(\$\w+\)", "[sizes]"),
        (r"functional-type\(operands, results\)", "(types) -> type"),
        (rf"(`\w+`) \$(?:{switches})\^", r"\1"),
        (r"attr-dict|[`^]", ""),
        (r"\s+", " "),
        (r" ,", ","),
    ):
        text = re.sub(pattern, plain, text)
    line = f"kiln.{op['opName']} {text.strip()}"
    return textwrap.fill(line, 84, subsequent_indent="    ")


def describe(op: Record, records: Record) -> str:
    kinds = [(name, records[kind["def"]]) for kind, name in op["arguments"]["args"]]
    limits = [
        f"`{name}`: {kind['summary']}."
        for name, kind in kinds
        if "Kiln_TensorOf" in kind["!superclasses"]
    ]
    summary = op["summary"].replace("*", r"\*")
    parts = [
        f"### {op['opName']}",
        " ".join([summary if summary.endswith(".") else summary + ".", *limits]),
        f"```\n{syntax(op)}\n```",
        prose(op["description"]),
    ]
    return "\n\n".join(part for part in parts if part)


def main() -> None:
    records = read_records(Path(sys.argv[1] if sys.argv[1:] else "/usr/lib/llvm-22"))
    print(
        INTRODUCTION.format(
            dialect=prose(records["Kiln_Dialect"]["description"]),
            tensor=prose(records["Kiln_Tensor"]["description"]),
        ),
        end="",
    )
    by_file: dict[str, list[tuple[int, Record]]] = {file: [] for file in SECTIONS}
    for name in records["!instanceof"]["Kiln_Op"]:
        file, line = records[name]["!locs"][0].split(":")
        by_file[Path(file).name].append((int(line), records[name]))
    for file, (title, introduction) in SECTIONS.items():
        print(f"\n## {title}")
        if introduction:
            print("\n" + textwrap.fill(introduction, 80))
        for _, op in sorted(by_file[file], key=lambda entry: entry[0]):
            print("\n" + describe(op, records))


if __name__ == "__main__":
    main()
