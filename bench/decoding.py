"""Times a language model's decode step against the bandwidth of memory."""

import math
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from engines import (
    Kiln,
    NativeLoops,
    OnnxRuntime,
    check_outputs,
    compile_library,
    find_dims,
    measure_cosine,
)
from models import DECODER
from numpy.typing import NDArray
from timing import (
    confined_to,
    format_time,
    get_cpu_name,
    print_heading,
    print_row,
    take_turns,
    time_block,
)

# For each --quantize-weights, how close the logits must stay to those in f32.
LEAST_COSINES = {8: 0.9999, 4: 0.99}


def count_weight_bytes(model: Path) -> int:
    """The bytes of the weights that are read whole: all but the embedding tables."""
    graph = onnx.load(model).graph
    read = {name for n in graph.node if n.op_type != "Gather" for name in n.input}
    return sum(
        4 * math.prod(weight.dims)
        for weight in graph.initializer
        if weight.name in read and weight.data_type == onnx.TensorProto.FLOAT
    )


def make_reader(
    loops: NativeLoops, pool: ThreadPoolExecutor, cpus: list[int], size: int
) -> Callable[[], object]:
    """The fastest way found to read `size` bytes, a share on each of `cpus`."""
    length = size // len(cpus)
    shares = [np.ones(length + 64, np.uint8) for _ in cpus]

    def read_share(streams: int, cpu: int, share: NDArray[np.uint8]) -> None:
        start = share.ctypes.data
        with confined_to([cpu]):
            loops.read_memory(start + -start % 64, length, streams)

    def read(streams: int) -> object:
        return list(pool.map(partial(read_share, streams), cpus, shares))

    readers = [partial(read, streams) for streams in (1, 2, 4, 8, 12)]
    return min(readers, key=lambda reader: min(time_block(reader)))


def main(_: list[str], cpus: list[list[int]], seconds: float) -> None:
    path, inputs = DECODER.fetch(), DECODER.inputs()
    dims = find_dims(path, inputs)
    # The cache is read, and written again with one more token.
    size = count_weight_bytes(path) + 2 * sum(x.nbytes for x in inputs.values())
    print(f"{DECODER.title}, which moves {size / 1e6:.0f} MB, on {get_cpu_name()}.\n")
    engines = "kiln", "kiln, open cache length", "ONNX Runtime"
    narrow = (f"kiln, {bits}-bit weights" for bits in LEAST_COSINES)
    print_heading("Threads", "Reading memory", *engines, *narrow)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        loops = NativeLoops(folder)
        libraries = (
            compile_library(path, dims, folder / "fixed"),
            compile_library(path, {}, folder / "open"),
        )
        quantized = [
            compile_library(path, dims, folder / str(n), f"--quantize-weights={n}")
            for n in LEAST_COSINES
        ]
        for chosen in cpus:
            threads = len(chosen)
            with (
                confined_to(chosen),
                ThreadPoolExecutor(threads) as pool,
                closing(Kiln(libraries[0], inputs, threads)) as fixed,
                closing(Kiln(libraries[1], inputs, threads, dims=dims)) as unfixed,
                ExitStack() as stack,
            ):
                peer = OnnxRuntime(path, inputs, threads)
                for kiln in fixed, unfixed:
                    check_outputs(DECODER.title, kiln, peer)
                read = make_reader(loops, pool, chosen, size)
                calls = [read, fixed.run, unfixed.run, peer.run]
                for library, least in zip(
                    quantized, LEAST_COSINES.values(), strict=True
                ):
                    kiln = stack.enter_context(closing(Kiln(library, inputs, threads)))
                    kiln.run()
                    assert measure_cosine(kiln.outputs[0], peer.outputs[0]) >= least
                    calls.append(kiln.run)
                floor, *times = take_turns(
                    [partial(time_block, call) for call in calls], seconds
                )
            cells = (f"{format_time(time)}, {floor / time:.0%}" for time in times)
            print_row(threads, f"{size / floor / 1e9:.1f} GB/s", *cells)
