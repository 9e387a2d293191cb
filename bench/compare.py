"""Times kiln beside ONNX Runtime, in f32 at batch 1, and prints a Markdown table.

The engines take turns in short blocks on the same cores, so that a change in
the machine's speed falls on both. Each figure is the median of all its calls.
"""

import argparse
import os
import platform
import re
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import onnxruntime
from engines import Kiln, NativeLoops, OnnxRuntime, compile_library, find_dims
from models import MODELS, Model

BLOCK_SECONDS = 0.25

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


def order_cpus() -> list[int]:
    """The CPUs that this process may use, each core's first before any second."""

    def rank_in_core(cpu: int) -> int:
        path = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        siblings = re.split("[,-]", path.read_text()) if path.exists() else [str(cpu)]
        return int(int(siblings[0]) != cpu)

    return sorted(sorted(os.sched_getaffinity(0)), key=rank_in_core)


def wait_until_idle() -> None:
    """Waits, for up to 2 s, until no engine's workers are spinning."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.001:
            return


def time_block(run: Callable[[], None]) -> list[float]:
    wait_until_idle()
    run()  # Wakes the workers and refills the caches.
    times = []
    deadline = time.perf_counter() + BLOCK_SECONDS
    while (start := time.perf_counter()) < deadline:
        run()
        times.append(time.perf_counter() - start)
    return times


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


def format_time(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-4 else f"{seconds * 1e6:.2f} µs"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(loops: NativeLoops) -> None:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(
        f"{name[1] if name else platform.machine()}, measured FMA peak "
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


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument(
        "--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2"
    )
    parser.add_argument(
        "--seconds", type=float, default=6, help="timing for each row (default: 6)"
    )
    arguments = parser.parse_args()
    if min(arguments.threads) < 1:
        parser.error("--threads must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    models = [MODELS[name] for name in arguments.models]
    cpus = order_cpus()
    results = []
    with tempfile.TemporaryDirectory() as folder:
        libraries = {}
        for model in models:
            dims = find_dims(model.fetch(), model.inputs())
            libraries[model] = compile_library(model.fetch(), dims, Path(folder))
        loops = NativeLoops(Path(folder))
        print_heading(loops)
        for model, library in libraries.items():
            for threads in arguments.threads:
                # Both engines' workers start after this, and inherit it.
                os.sched_setaffinity(0, cpus[:threads])
                result = compare(model, library, threads, arguments.seconds, loops)
                times = map(format_time, (result.kiln, result.onnx_runtime))
                print_row(model.title, threads, *times, f"{result.speed:.2f}x")
                results.append(result)
    print_summary(results)


if __name__ == "__main__":
    main()
