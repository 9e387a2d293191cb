"""What the benchmarks share: timing in short blocks, and printing a table."""

import os
import platform
import re
import time
from collections.abc import Callable
from pathlib import Path

BLOCK_SECONDS = 0.25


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


def time_block(run: Callable[[], object]) -> list[float]:
    wait_until_idle()
    run()  # Wakes the workers and refills the caches.
    times = []
    deadline = time.perf_counter() + BLOCK_SECONDS
    while (start := time.perf_counter()) < deadline:
        run()
        times.append(time.perf_counter() - start)
    return times


def format_time(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-4 else f"{seconds * 1e6:.2f} µs"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def get_cpu_name() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return name[1] if name else platform.machine()
