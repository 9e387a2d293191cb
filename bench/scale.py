"""Compiles graphs of 10,000 and 100,000 nodes, and checks their results."""

import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import scale_graphs
from check_large import measure
from engines import KILN
from timing import print_heading, print_row

ROWS = ["mlp", "residual-blocks", "transformer", "elementwise"]
SIZES = 10_000, 100_000
# The short runs, which are the noisier, go on both sides of the long one.
ORDER = SIZES[0], SIZES[0], SIZES[1], SIZES[0], SIZES[0]


def compile_and_check(kind: str, size: int) -> tuple[float, float]:
    """The seconds and bytes that it takes to compile with an open batch."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        x, expected = scale_graphs.save(kind, size, folder / "m.onnx")
        np.save(folder / "x.npy", x)
        figures = measure(KILN, "compile", folder / "m.onnx", "-o", folder / "m.so")
        command = ["run", "m.so", "--input", "x=x.npy", "--output", "y=y.npy"]
        subprocess.run([KILN, *command], cwd=folder, check=True)
        np.testing.assert_allclose(np.load(folder / "y.npy"), expected, 1e-3, 1e-3)
    return figures


def main(kinds: list[str], cpus: list[list[int]], seconds: float) -> None:
    print_heading(
        "Graph",
        *(f"{size:,} nodes" for size in SIZES),
        "Ratio",
        *(f"Memory, {size:,}" for size in SIZES),
    )
    for kind in kinds:
        runs = [(size, *compile_and_check(kind, size)) for size in ORDER]
        times = [statistics.median(t for n, t, _ in runs if n == s) for s in SIZES]
        peaks = [max(peak for n, _, peak in runs if n == s) for s in SIZES]
        print_row(
            kind,
            *(f"{time:.1f} s" for time in times),
            f"{times[1] / times[0]:.1f}",
            *(f"{peak / 1e6:.0f} MB" for peak in peaks),
        )
