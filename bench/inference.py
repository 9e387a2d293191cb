"""Times kiln beside ONNX Runtime, in f32 at batch 1, and prints a Markdown table.

The engines take turns in short blocks on the same cores, so that a change in
the machine's speed falls on both. Each figure is the median of all its calls.
"""

import os
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import onnxruntime
from engines import Kiln, NativeLoops, OnnxRuntime, compile_library, find_dims
from models import MODELS, Model
from timing import BLOCK_SECONDS, format_time, get_cpu_name, print_row, time_block

# The call of this model is shorter than the way to it from Python.
TINY_MODEL = "mlp"


@dataclass
class Result:
    model: Model
    threads: int
    kiln: float
    onnx_runtime: float
    kiln_from_c: float | None

    @property
    def speed(self) -> float:
        return self.onnx_runtime / self.kiln


def compare(
    model: Model, library: Path, threads: int, seconds: float, loops: NativeLoops
) -> Result:
    inputs = model.inputs()
    peer = OnnxRuntime(model.fetch(), inputs, threads)
    with closing(Kiln(library, inputs, threads)) as kiln:
        kiln.run()
        for actual, expected in zip(kiln.outputs, peer.outputs, strict=True):
            tolerance = 1e-4 * np.abs(expected).max()
            np.testing.assert_allclose(
                actual, expected, rtol=0, atol=tolerance, err_msg=model.title
            )

        kiln_times, peer_times = [], []
        for _ in range(max(1, round(seconds / (2 * BLOCK_SECONDS)))):
            peer_times += time_block(peer.run)
            kiln_times += time_block(kiln.run)
        from_c = None
        if model.name == TINY_MODEL:
            from_c = median(kiln.time_from_c(loops, 1000) for _ in range(101))
    return Result(model, threads, median(kiln_times), median(peer_times), from_c)


def print_heading(loops: NativeLoops) -> None:
    print(
        f"{get_cpu_name()}, measured FMA peak "
        f"{loops.measure_fma_peak():.0f} GFLOP/s a core; "
        f"ONNX Runtime {onnxruntime.__version__}.\n"
    )
    print_row("Model", "Threads", "kiln", "ONNX Runtime", "kiln's speed")
    print_row("---", *["---:"] * 4)


def print_summary(results: list[Result]) -> None:
    large = [result for result in results if result.model.name != TINY_MODEL]
    for threads in sorted({result.threads for result in large}):
        speeds = [result.speed for result in large if result.threads == threads]
        title = f"Geometric mean of {len(speeds)}, without the MLP"
        print_row(title, threads, "", "", f"{geometric_mean(speeds):.2f}x")
    from_c = [
        f"{format_time(result.kiln_from_c)} with threads={result.threads}"
        for result in results
        if result.kiln_from_c
    ]
    if from_c:
        print("\nBoth engines' MLP times are mostly Python's overhead.")
        print(f"From C, kiln takes {', '.join(from_c)}.")


def main(names: list[str], cpus: list[list[int]], seconds: float) -> None:
    """Measures the named models on each set of `cpus`, with a thread for each."""
    results = []
    with tempfile.TemporaryDirectory() as folder:
        libraries = {}
        for model in (MODELS[name] for name in names):
            dims = find_dims(model.fetch(), model.inputs())
            libraries[model] = compile_library(model.fetch(), dims, Path(folder))
        loops = NativeLoops(Path(folder))
        print_heading(loops)
        for model, library in libraries.items():
            for chosen in cpus:
                # Both engines' workers start after this, and inherit it.
                os.sched_setaffinity(0, chosen)
                result = compare(model, library, len(chosen), seconds, loops)
                times = map(format_time, (result.kiln, result.onnx_runtime))
                print_row(model.title, len(chosen), *times, f"{result.speed:.2f}x")
                results.append(result)
    print_summary(results)
