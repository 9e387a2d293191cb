"""Times inference in kiln and its peers, prints a Markdown table and draws a chart.

Each engine has a process of its own. They take turns in short blocks on the same
cores, so that a change in the machine's speed falls on all of them.
"""

import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from engines import RESULTS, TOLERANCE, NativeLoops, compile_as_timed, measure_error
from models import ALL_MODELS, Model
from peers import PEERS, Xla, compile_for_iree
from timing import (
    confined_to,
    format_time,
    get_cpu_name,
    print_heading,
    print_row,
    take_turns,
)
from workers import EngineError, Worker

ENGINES = "kiln", *PEERS
REFERENCE = "ONNX Runtime"
# Loose enough for any order of f32 sums, and too tight for bf16.
PEER_TOLERANCE = 1e-3
# A peer that takes this much longer than another in the first round has no more.
FAR_BEHIND = 2


@dataclass
class Result:
    model: Model
    threads: int
    times: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def speed(self) -> float | None:
        """The fastest peer's time over kiln's."""
        peers = [time for engine, time in self.times.items() if engine in PEERS]
        return min(peers) / self.times["kiln"] if "kiln" in self.times else None


def load(result: Result, workers: list[Worker], library: Path) -> list[Worker]:
    """Loads the model in all `workers`, and returns those that get it right."""
    for worker in workers:
        worker.send(
            "load", result.model.name, library, library.with_name(worker.engine)
        )
    outputs = {}
    for worker in workers:
        try:
            worker.receive()
            with np.load(library.with_name(f"{worker.engine}.npz")) as saved:
                outputs[worker.engine] = list(saved.values())
        except EngineError as error:
            result.failures[worker.engine] = str(error)
    if REFERENCE not in outputs:
        raise EngineError(f"{result.model.title}: {result.failures[REFERENCE]}")
    for engine, found in outputs.items():
        difference = measure_error(found, outputs[REFERENCE])
        if difference > (PEER_TOLERANCE if engine in PEERS else TOLERANCE):
            result.failures[engine] = f"it differs from {REFERENCE} by {difference:.2g}"
    return [worker for worker in workers if worker.engine not in result.failures]


def compare(
    result: Result, workers: list[Worker], library: Path, seconds: float
) -> None:
    blocks = {
        worker.engine: partial(worker.ask, "times")
        for worker in load(result, workers, library)
    }
    times = result.times = {engine: median(block()) for engine, block in blocks.items()}
    limit = FAR_BEHIND * min(times[engine] for engine in times if engine in PEERS)
    close = [engine for engine in times if engine == "kiln" or times[engine] < limit]
    medians = take_turns([blocks[engine] for engine in close], seconds)
    times.update(zip(close, medians, strict=True))


def print_result(result: Result) -> None:
    cells = (
        format_time(result.times[engine]) if engine in result.times else "–"
        for engine in ENGINES
    )
    speed = f"{result.speed:.2f}x" if result.speed else "–"
    print_row(result.model.title, result.threads, *cells, speed)


def print_mean(results: list[Result]) -> None:
    if speeds := [result.speed for result in results if result.speed]:
        title, mean = f"Geometric mean of {len(speeds)}", geometric_mean(speeds)
        print_row(title, results[0].threads, *[""] * len(ENGINES), f"**{mean:.2f}x**")


def print_failures(results: list[Result]) -> None:
    notes = dict.fromkeys(
        f"- {engine} on {result.model.title}: {reason}"
        for result in results
        for engine, reason in result.failures.items()
    )
    if notes:
        print("", *notes, sep="\n")


def prepare(names: list[str]) -> None:
    for model in (ALL_MODELS[name] for name in names):
        model.fetch()
        # The table gives the reason for a failure.
        with suppress(RuntimeError):
            compile_for_iree(model)
        with suppress(RuntimeError):
            Xla(model, 1)


def main(part: str, names: list[str], cpus: list[list[int]], seconds: float) -> None:
    """Measures the named models on each set of `cpus`, with a thread for each."""
    from chart import draw_chart

    command = sys.executable, Path(__file__).with_name("inference_worker.py")
    models = [ALL_MODELS[name] for name in names]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        libraries = [compile_as_timed(model, Path(folder)) for model in models]
        peak = NativeLoops(Path(folder)).measure_fma_peak()
        peers = ", ".join(f"{name} {version(PEERS[name][0])}" for name in PEERS)
        print(f"{get_cpu_name()}, FMA peak {peak:.0f} GFLOP/s a core; {peers}.\n")
        print_heading("Model", "Threads", *ENGINES, "kiln's speed over the fastest")
        for chosen in cpus:
            with confined_to(chosen), ExitStack() as stack:
                workers = [
                    stack.enter_context(closing(Worker(engine, *command, engine)))
                    for engine in ENGINES
                ]
                for model, library in zip(models, libraries, strict=True):
                    results.append(Result(model, len(chosen)))
                    compare(results[-1], workers, library, seconds)
                    print_result(results[-1])
            print_mean(results[-len(models) :])
    print_failures(results)
    rows = {(result.model.title, result.threads): result.times for result in results}
    draw_chart(rows, ENGINES, RESULTS / f"{part}.svg")
    if any("kiln" in result.failures for result in results):
        raise EngineError("kiln failed on a model")
