"""Times an Adam step in kiln, PyTorch and JAX, and prints Markdown tables.

Each engine has a process of its own, so that its peak memory can be told. They
start from the same weights, and take turns in short blocks on the same cores.
"""

import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import onnx
from engines import Kiln, compile_library, find_dims
from models import Tensors
from onnx.numpy_helper import to_array
from timing import (
    confined_to,
    format_time,
    get_cpu_name,
    print_heading,
    print_row,
    take_turns,
)
from training_tasks import LEARNING_RATE, TASKS, Task
from workers import Worker

ENGINES = "kiln", "PyTorch", "JAX"


def read_weights(model: Path) -> Tensors:
    """The model's weights under PyTorch's names and layouts."""
    graph = onnx.load(model).graph
    stored = {tensor.name: to_array(tensor).copy() for tensor in graph.initializer}
    # A dense layer exported as MatMul and Add keeps only the name of its bias.
    matrices = {n.output[0]: n.input[1] for n in graph.node if n.op_type == "MatMul"}
    for node in graph.node:
        if node.op_type == "Add":
            for bias, product in node.input, node.input[::-1]:
                if bias in stored and matrices.get(product) in stored:
                    name = bias.removesuffix("bias") + "weight"
                    stored[name] = stored.pop(matrices[product]).T.copy()
    return {k: v for k, v in stored.items() if k.endswith((".weight", ".bias"))}


def compile_step(task: Task, folder: Path, *flags: str) -> int:
    """Compiles the step into `folder`, and returns its bytes of workspace."""
    model, batch = task.model.fetch(), task.make_batch()
    flags += "--loss", task.loss, "--lr", str(LEARNING_RATE)
    library = compile_library(model, find_dims(model, batch), folder, *flags)
    with closing(Kiln(library, batch, 1, "train_step")) as kiln:
        return kiln.get_workspace_size()


def compare(task: Task, folder: Path, seconds: float) -> tuple[list[float], list[int]]:
    """Each engine's median seconds a step, and its peak bytes of memory."""
    command = sys.executable, Path(__file__).with_name("training_worker.py")
    with ExitStack() as stack:
        workers = [
            stack.enter_context(
                closing(Worker(engine, *command, engine, task.name, folder))
            )
            for engine in ENGINES
        ]
        own, *others = (worker.ask("losses") for worker in workers)
        for peer, losses in zip(ENGINES[1:], others, strict=True):
            message = f"{task.title}: the first losses of kiln and {peer} differ"
            np.testing.assert_allclose(own, losses, rtol=1e-3, err_msg=message)

        times = take_turns([partial(each.ask, "times") for each in workers], seconds)
        return times, [worker.ask("memory") for worker in workers]


def main(names: list[str], cpus: list[list[int]], seconds: float) -> None:
    """Measures the named tasks on each set of `cpus`, with a thread for each."""
    peers = f"PyTorch {version('torch')}, JAX {version('jax')}"
    print(f"An Adam step in f32 on {get_cpu_name()}; {peers}.\n")
    print_heading("Model", "Threads", *ENGINES, "kiln's speed over the faster")
    memory = []
    speeds: dict[int, list[float]] = {len(chosen): [] for chosen in cpus}
    for task in (TASKS[name] for name in names):
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            weights: dict[str, Any] = read_weights(task.model.fetch())
            np.savez(folder / "weights.npz", **weights)
            workspace = compile_step(task, folder)
            for chosen in cpus:
                with confined_to(chosen):
                    times, peaks = compare(task, folder, seconds)
                speed = min(times[1:]) / times[0]
                speeds[len(chosen)].append(speed)
                cells = *map(format_time, times), f"{speed:.2f}x"
                print_row(task.title, len(chosen), *cells)
            smaller = compile_step(task, folder / "recompute", "--recompute")
        memory.append((task.title, [*peaks, workspace, smaller]))
    for threads, found in speeds.items():
        mean = f"{geometric_mean(found):.2f}x"
        print_row(f"Geometric mean of {len(found)}", threads, "", "", "", mean)

    print("\nThe peak memory of each whole Python process, and kiln's workspace.\n")
    print_heading("Model", *ENGINES, "Workspace", "With `--recompute`")
    for title, sizes in memory:
        print_row(title, *(f"{size / 1e6:.1f} MB" for size in sizes))
