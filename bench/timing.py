"""What the benchmarks share: timing in short blocks, and printing a table."""

import os
import platform
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median

BLOCK_SECONDS = 0.25

Block = Callable[[], list[float]]
"""Makes one block of calls, and gives the seconds of each."""


def order_cpus() -> list[int]:
    """The CPUs that this process may use, each core's first before any second."""

    def rank_in_core(cpu: int) -> int:
        path = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        siblings = re.split("[,-]", path.read_text()) if path.exists() else [str(cpu)]
        return int(int(siblings[0]) != cpu)

    return sorted(sorted(os.sched_getaffinity(0)), key=rank_in_core)


@contextmanager
def confined_to(cpus: list[int]) -> Iterator[None]:
    """Keeps this thread on `cpus`, with the threads and processes that it starts."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def wait_until_idle() -> None:
    """Waits, for up to 2 s, until no engine's workers are spinning."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.001:
            return
    print(f"warning: {' '.join(sys.argv)} is busy between its turns", file=sys.stderr)


def time_block(run: Callable[[], object]) -> list[float]:
    wait_until_idle()
    run()  # Wakes the workers and refills the caches.
    times = []
    deadline = time.perf_counter() + BLOCK_SECONDS
    while (start := time.perf_counter()) < deadline:
        run()
        times.append(time.perf_counter() - start)
    return times


def time_call(run: Callable[[], object]) -> list[float]:
    """A block of one call, for an engine that has no workers to wait for."""
    run()
    start = time.perf_counter()
    run()
    return [time.perf_counter() - start]


def take_turns(
    blocks: Sequence[Block],
    seconds: float,
    summarize: Callable[[list[float]], float] = median,
) -> list[float]:
    """Runs whole rounds of `blocks` for `seconds`, and sums up each one's calls."""
    times: list[list[float]] = [[] for _ in blocks]
    deadline = time.perf_counter() + seconds
    while not times[0] or time.perf_counter() < deadline:
        for own, block in zip(times, blocks, strict=True):
            own += block()
    return list(map(summarize, times))


def format_time(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-4 else f"{seconds * 1e6:.2f} µs"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*titles: str) -> None:
    """Starts a table whose first column is text, and the rest figures."""
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))


def get_cpu_name() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return name[1] if name else platform.machine()


def read_memory(field: str = "VmHWM", status: str = "") -> int:
    """Bytes in a process's `status`. By default, this one's peak resident memory."""
    # Unlike getrusage, this does not count the parent's memory at the fork.
    status = status or Path("/proc/self/status").read_text()
    found = re.search(rf"{field}:\s*(\d+) kB", status)
    assert found
    return int(found[1]) * 1024
