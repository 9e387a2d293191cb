"""Trains one task with one engine: training_worker.py ENGINE TASK FOLDER.

It answers each line of its input with a line of JSON: "losses" with those of the
next few steps, "times" with the seconds of each step in one block, and "memory"
with its peak bytes. It has a thread for each CPU that it may use.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from timing import read_memory, time_block
from training_tasks import LEARNING_RATE, TASKS
from workers import serve


# Only the engine in use is imported, so that no other adds to the peak.
def make_step(engine: str, name: str, folder: Path) -> Callable[[], float]:
    batch = TASKS[name].make_batch()
    threads = len(os.sched_getaffinity(0))
    if engine == "kiln":
        from engines import Kiln

        kiln = Kiln(folder / f"{name}.so", batch, threads, "train_step")

        def step() -> float:
            kiln.run()
            return float(kiln.outputs[0])

        return step

    weights = dict(np.load(folder / "weights.npz"))
    if engine == "PyTorch":
        import peer_torch

        return peer_torch.make_step(name, weights, batch, LEARNING_RATE, threads)
    import peer_jax

    return peer_jax.make_step(name, weights, batch, LEARNING_RATE)


def main() -> None:
    step = make_step(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
    answers: dict[str, Callable[[], object]] = {
        "losses": lambda: [step() for _ in range(3)],
        "times": lambda: time_block(step),
        "memory": read_memory,
    }
    serve(answers)


if __name__ == "__main__":
    main()
