"""Times `kiln train` on two one-thread ranks and on one, and estimates more.

Runs take turns, each process on a core of its own. A run's pace is that which
kiln reports, and so includes taking each batch from the data but not compiling.
"""

import math
import re
import subprocess
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
from engines import KILN, TOLERANCE, Kiln, compile_library
from models import CNN
from timing import (
    confined_to,
    format_time,
    get_cpu_name,
    print_heading,
    print_row,
    take_turns,
    time_block,
)
from training_tasks import LEARNING_RATE, with_classes

ROWS = [CNN.name]
BATCHES = 64, 256
STEP = "--loss", "cross-entropy", "--lr", str(LEARNING_RATE)
MPIRUN = "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"

# What the estimate assumes of a network: seconds a message, and bytes a second.
NETWORKS = {"10 Gb/s, 30 µs": (30e-6, 1.1e9), "100 Gb/s, 2 µs": (2e-6, 11e9)}
RANKS = 2, 4, 16, 64, 256
ROWS_OF_A_RANK = 64
FIXED_BATCH = 1024


def train(folder: Path, cpus: list[int], *flags: object) -> str:
    """What kiln train prints, with a rank on each of `cpus`."""
    words: list[object] = [KILN, "train", CNN.fetch(), *STEP, "--threads", 1, *flags]
    words += "--data", "x.npy", "--labels", "y.npy", "-o", f"{len(cpus)}.safetensors"
    command: list[object] = ["taskset", "-c", cpus[0], *words]
    if len(cpus) > 1:
        command = [*MPIRUN]
        for cpu in cpus:
            command += "-n", 1, "taskset", "-c", cpu, *words, "--distributed", ":"
        command.pop()
    return subprocess.run(
        list(map(str, command)),
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=300,
    ).stdout


def save_data(folder: Path, rows: int) -> None:
    batch = with_classes(CNN, rows)
    np.save(folder / "x.npy", batch["x"])
    np.save(folder / "y.npy", batch["labels"])


def check_outputs(folder: Path, cpus: list[int]) -> None:
    """Two ranks must have the losses and the weights of one, after 20 steps."""
    save_data(folder, 20 * BATCHES[0])
    found = []
    for count in 1, 2:
        text = train(folder, cpus[:count], "--batch", BATCHES[0], "--log-every", 1)
        losses = np.array(re.findall(r"step \d+: loss (\S+)", text), np.float32)
        file = (folder / f"{count}.safetensors").read_bytes()
        weights = np.frombuffer(file[8 + int.from_bytes(file[:8], "little") :], "<f4")
        assert len(losses) == 20
        found.append(np.concatenate([losses, weights]))
    error = np.abs(found[0] - found[1]).max()
    assert error <= TOLERANCE, f"two ranks differ from one by {error}"
    print(f"After 20 steps, losses and weights differ by at most {error:.1e}.\n")


def time_run(folder: Path, cpus: list[int], batch: int) -> list[float]:
    # With an epoch for each rank, both runs last about as long.
    text = train(folder, cpus, "--batch", batch, "--epochs", len(cpus))
    return [1 / float(re.findall(r"([\d.]+) steps/s", text)[-1])]


def read_buckets() -> list[int]:
    """The bytes of each exchange in a step."""
    flags = *STEP, "--distributed", "--emit", "schedule"
    text = subprocess.check_output([KILN, "compile", CNN.fetch(), *flags], text=True)
    return [
        sum(
            math.prod(map(int, re.findall(r"\d+", shape))) * int(bits) // 8
            for shape, bits in re.findall(r"kiln.tensor<\[(.*?)\], [fi](\d+)>", line)
        )
        for line in text.splitlines()
        if "sched.exchange_start" in line
    ]


def estimate_exchanges(buckets: list[int], ranks: int, network: str) -> float:
    """Seconds for a step's exchanges, were none of them hidden behind kernels."""
    latency, bandwidth = NETWORKS[network]
    rounds = math.ceil(math.log2(ranks) / 3)  # Each is among up to 8 ranks.
    # Each bucket goes out and back. The ranks also agree twice.
    waits = (2 * len(buckets) + 2) * rounds * latency
    return waits + 2 * (ranks - 1) / ranks * sum(buckets) / bandwidth


def print_estimate(folder: Path, seconds: float) -> None:
    library = compile_library(CNN.fetch(), {}, folder, *STEP, "--distributed")
    sizes = sorted({ROWS_OF_A_RANK, FIXED_BATCH, *(FIXED_BATCH // n for n in RANKS)})
    with ExitStack() as stack:
        blocks = []
        for rows in sizes:
            step = Kiln(
                library, with_classes(CNN, rows), 1, "train_step", {"batch": rows}
            )
            blocks.append(partial(time_block, stack.enter_context(closing(step)).run))
        compute = dict(zip(sizes, take_turns(blocks, seconds), strict=True))
    buckets = read_buckets()
    listed = " + ".join(f"{size:,}" for size in buckets)
    print(
        "\nAn estimate, not a measurement. It adds the measured step of one rank to "
        f"exchanges of {listed} bytes on an assumed "
        "network, with a link for each rank and no overlap. Each figure is the speed "
        "over one rank's, in rows a second.\n"
    )
    print_heading("Batch", "Ranks", "Measured step of a rank", *NETWORKS)
    cases = [(ROWS_OF_A_RANK * n, n, ROWS_OF_A_RANK) for n in RANKS]
    cases += [(FIXED_BATCH, n, FIXED_BATCH) for n in RANKS]
    for batch, ranks, alone in cases:
        own = compute[batch // ranks]
        steps = (own + estimate_exchanges(buckets, ranks, name) for name in NETWORKS)
        speeds = (f"{batch / step * compute[alone] / alone:.1f}x" for step in steps)
        title = f"{alone} a rank" if alone == ROWS_OF_A_RANK else f"{batch:,} in all"
        print_row(title, ranks, format_time(own), *speeds)


def main(names: list[str], cpus: list[list[int]], seconds: float) -> None:
    pair = max(cpus, key=len)[:2]
    if len(pair) < 2:
        print("Two ranks need two CPUs, and --threads of at least 2.")
        return
    print(f"`kiln train` on the CNN, with Adam in f32, on {get_cpu_name()}.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        check_outputs(folder, pair)
        save_data(folder, 6144)
        print_heading("Batch", "One rank", "Two ranks", "Speed of two over one")
        for batch in BATCHES:
            runs = [partial(time_run, folder, pair[:n], batch) for n in (1, 2)]
            one, two = take_turns(runs, 6 * seconds)
            print_row(batch, format_time(one), format_time(two), f"{one / two:.2f}x")
        with confined_to(pair[:1]):
            print_estimate(folder, seconds)
