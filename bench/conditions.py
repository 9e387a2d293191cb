"""Measures kiln away from its best case, and prints a Markdown table.

That is: with open dimensions, narrower vectors, code for several CPUs, a tiny model,
a new process, too many threads, and a busy neighbour.
"""

import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import fmean, median

import numpy as np
import onnx
from engines import (
    KILN,
    ROOT,
    Kiln,
    NativeLoops,
    OnnxRuntime,
    check_outputs,
    compile_as_timed,
    compile_library,
    find_dims,
    link_program,
)
from models import MLP, MODELS, Model, random_batch
from timing import (
    confined_to,
    format_time,
    get_cpu_name,
    print_heading,
    print_row,
    read_memory,
    take_turns,
    time_block,
    time_call,
)

compile_once = cache(compile_as_timed)


@dataclass
class Setting:
    folder: Path
    cpus: list[list[int]]
    seconds: float

    def each_thread_count(self) -> Iterator[int]:
        for chosen in self.cpus:
            with confined_to(chosen):
                yield len(chosen)

    def start(self, model: Model, threads: int) -> closing[Kiln]:
        return closing(Kiln(compile_once(model, self.folder), model.inputs(), threads))

    def time(
        self, *engines: Kiln, summarize: Callable[[list[float]], float] = median
    ) -> list[float]:
        blocks = [partial(time_block, engine.run) for engine in engines]
        return take_turns(blocks, self.seconds / 2, summarize)


def print_times(title: str, threads: int, own: float, other: float) -> None:
    print_row(
        title, threads, format_time(own), format_time(other), f"{own / other:.2f}"
    )


def open_dimensions(setting: Setting) -> None:
    compile_open = cache(
        lambda path: compile_library(path, {}, setting.folder / "open")
    )
    for model in MODELS["minilm"], MODELS["minilm8x64"], MODELS["resnet18"]:
        library, inputs = compile_open(model.fetch()), model.inputs()
        dims = find_dims(model.fetch(), inputs)
        for threads in setting.each_thread_count():
            with (
                closing(Kiln(library, inputs, threads, dims=dims)) as unfixed,
                setting.start(model, threads) as fixed,
            ):
                check_outputs(model.title, unfixed, fixed)
                title = f"{model.title}: open dimensions, against fixed"
                print_times(title, threads, *setting.time(unfixed, fixed))


def save_matmul(path: Path, size: int) -> None:
    matrix = f"float[{size}, {size}]"
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 20]>'
        f"matmul ({matrix} x) => ({matrix} y) {{ y = MatMul(x, w) }}"
    )
    weight = random_batch((size,), size)["x"].T
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, path)


def avx2_matmul(setting: Setting) -> None:
    if platform.machine() != "x86_64":
        return
    cpu = "x86-64-v3"
    loops = NativeLoops(setting.folder, cpu)
    for size in 1024, 2048:
        path, inputs = (
            setting.folder / f"matmul{size}.onnx",
            random_batch((size,), size),
        )
        save_matmul(path, size)
        library = compile_library(path, {}, setting.folder, "--cpu", cpu)
        for threads in setting.each_thread_count():
            with closing(Kiln(library, inputs, threads)) as kiln:
                check_outputs(path.stem, kiln, OnnxRuntime(path, inputs, threads))
                rate = 2e-9 * size**3 / setting.time(kiln)[0]
            peak = threads * loops.measure_fma_peak()
            title = f"AVX2 matmul of size {size}, against its FMA peak"
            rates = (f"{each:.0f} GFLOP/s" for each in (rate, peak))
            print_row(title, threads, *rates, f"{rate / peak:.2f}")


def cpu_list(setting: Setting) -> None:
    """The names are those that a user would ship, not this machine's own."""
    cpus = {"x86_64": "x86-64-v2,x86-64-v3,x86-64-v4"}.get(
        platform.machine(), "generic,neoverse-n1"
    )
    for model in MODELS["resnet18"], MODELS["mobilenetv2"], MODELS["minilm"]:
        path, inputs = model.fetch(), model.inputs()
        dims, folder = find_dims(path, inputs), setting.folder / "list"
        library = compile_library(path, dims, folder, "--cpu", cpus)
        with (
            confined_to(setting.cpus[0][:1]),
            closing(Kiln(library, inputs, 1)) as listed,
            setting.start(model, 1) as native,
        ):
            check_outputs(model.title, listed, native)
            # The difference is far below the drift from one block to the next.
            calls = [partial(time_call, kiln.run) for kiln in (listed, native)]
            title = f"{model.title}: a list of CPUs, against this one alone"
            print_times(title, 1, *take_turns(calls, setting.seconds))
        own, other = (
            each.stat().st_size
            for each in (library, compile_once(model, setting.folder))
        )
        sizes = (f"{size / 1e6:.0f} MB" for size in (own, other))
        title = f"{model.title}: the size of that library"
        print_row(title, "", *sizes, f"{own / other:.2f}")


def tiny_model(setting: Setting) -> None:
    loops = NativeLoops(setting.folder)
    for threads in setting.each_thread_count():
        with setting.start(MLP, threads) as kiln:
            check_outputs(MLP.title, kiln, OnnxRuntime(MLP.fetch(), MLP.inputs(), 1))
            seconds = median(kiln.time_from_c(loops, 1000) for _ in range(101))
        print_row(f"{MLP.title}, from C", threads, format_time(seconds), "", "")


def first_result(setting: Setting) -> None:
    model, code = MODELS["resnet50"], setting.folder / "timed.o"
    command = KILN, "compile", model.fetch(), "--dim", "batch=1", "-o", code
    start = time.perf_counter()
    subprocess.run(command, check=True)
    seconds = time.perf_counter() - start
    print_row(f"{model.title}: compile time", "", f"{seconds:.1f} s", "", "")
    program = link_program(ROOT / "bench/first_result.c", code)

    def start_kiln() -> tuple[float, float]:
        start = time.perf_counter()
        with subprocess.Popen([program], stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout and process.stdout.readline()
            seconds = time.perf_counter() - start
            return seconds, read_memory(status=process.stdout.read())

    def start_peer() -> tuple[float, float]:
        command = sys.executable, str(ROOT / "bench/first_result.py"), model.name
        seconds, size = map(float, subprocess.check_output(command).split())
        return seconds, size

    for threads in setting.each_thread_count():
        rounds = range(max(1, round(setting.seconds)))
        own, peer = np.median([(start_kiln(), start_peer()) for _ in rounds], axis=0)
        title = f"{model.title}: start to first result, against ONNX Runtime"
        print_times(title, threads, own[0], peer[0])
        title = f"{model.title}: peak memory, against ONNX Runtime"
        sizes = (f"{size / 1e6:.0f} MB" for size in (own[1], peer[1]))
        print_row(title, threads, *sizes, f"{own[1] / peer[1]:.2f}")


@contextmanager
def busy_neighbour() -> Iterator[None]:
    """A process that spins, and also ends if this one dies."""
    loop = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"
    with subprocess.Popen([sys.executable, "-S", "-c", loop]) as process:
        try:
            yield
        finally:
            process.kill()


def crowded_cores(setting: Setting) -> None:
    """These are means, since a median would hide the calls that stall."""
    chosen = max(setting.cpus, key=len)
    cores = len(chosen)
    for model in MODELS["mobilenetv2"], MODELS["minilm"]:
        compile_once(model, setting.folder)
        with (
            confined_to(chosen),
            setting.start(model, 1) as alone,
            setting.start(model, cores) as even,
            setting.start(model, 4 * cores) as many,
        ):
            single, crowded = setting.time(alone, many, summarize=fmean)
            title = f"{model.title}: too many threads, against one"
            print_times(title, 4 * cores, crowded, single)
            with busy_neighbour():
                (disturbed,) = setting.time(even, summarize=fmean)
            title = f"{model.title}: a busy neighbour, against one thread alone"
            print_times(title, cores, disturbed, single)

            many.run()
            before = time.process_time()
            time.sleep(1)
            used = format_time(time.process_time() - before)
            title = f"{model.title}: CPU time in the second after a call"
            print_row(title, 4 * cores, used, "", "")


CONDITIONS = {
    "open": open_dimensions,
    "avx2": avx2_matmul,
    "cpus": cpu_list,
    "tiny": tiny_model,
    "start": first_result,
    "crowded": crowded_cores,
}


def main(names: list[str], cpus: list[list[int]], seconds: float) -> None:
    print(f"On {get_cpu_name()}.\n")
    print_heading("Measure", "Threads", "kiln", "Against", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            CONDITIONS[name](Setting(Path(folder), cpus, seconds))
