"""Times Keras exports in kiln and TensorFlow, at batch 1, and prints Markdown tables.

The engines' logits are checked first. Then they take turns in short blocks on
the same cores, and each figure is the median of all its calls.
"""

import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from engines import Kiln, compile_as_timed, compile_library
from keras_models import (
    INPUT,
    KERAS_MODELS,
    TF_PYTHON,
    fetch,
    measure_error,
    read_reference,
)
from models import MODELS
from timing import (
    Block,
    confined_to,
    format_time,
    get_cpu_name,
    print_heading,
    print_row,
    take_turns,
    time_block,
)
from workers import Worker

MODES = "graph", "xla"
RESNET = "keras_resnet50"


def compare(
    name: str, library: Path, threads: int, seconds: float
) -> tuple[list[float], str]:
    """The seconds of kiln and of each of TensorFlow's modes, and its version."""
    inputs, expected = read_reference(name, batch=1)
    script = Path(__file__).with_name("peer_tensorflow.py")
    with (
        closing(Worker("TensorFlow", TF_PYTHON, script, name)) as peer,
        closing(Kiln(library, inputs, threads)) as kiln,
    ):
        kiln.run()
        results = {"kiln": kiln.outputs[0]}
        results |= {mode: peer.ask(f"{mode} logits") for mode in MODES}
        for engine, logits in results.items():
            error = measure_error(logits, expected)
            assert error <= 1e-4, f"{name}: the error of {engine} is {error:.3g}"
        blocks: list[Block] = [partial(time_block, kiln.run)]
        blocks += [partial(peer.ask, f"{mode} times") for mode in MODES]
        return take_turns(blocks, seconds), peer.ask("version")


def compare_formats(library: Path, cpus: list[list[int]], seconds: float) -> None:
    """Times kiln on ResNet-50 from Keras and from ONNX."""
    model = MODELS["resnet50"]
    other = compile_as_timed(model, library.parent)
    print()
    print_heading("ResNet-50 in kiln, threads", "From Keras", "From ONNX", "Ratio")
    for chosen in cpus:
        with (
            confined_to(chosen),
            closing(Kiln(library, read_reference(RESNET, 1)[0], len(chosen))) as keras,
            closing(Kiln(other, model.inputs(), len(chosen))) as onnx,
        ):
            times = take_turns(
                [partial(time_block, keras.run), partial(time_block, onnx.run)], seconds
            )
        print_row(len(chosen), *map(format_time, times), f"{times[0] / times[1]:.2f}")


def main(names: list[str], cpus: list[list[int]], seconds: float) -> None:
    """Measures the named models on each set of `cpus`, with a thread for each."""
    with tempfile.TemporaryDirectory() as folder:
        libraries = {
            name: compile_library(fetch(name), {f"{INPUT}.0": 1}, Path(folder))
            for name in names
        }
        engines = "kiln", "TensorFlow", "With jit_compile"
        print_heading("Model", "Threads", *engines, "kiln's speed over the faster")
        for name, library in libraries.items():
            for chosen in cpus:
                with confined_to(chosen):
                    times, version = compare(name, library, len(chosen), seconds)
                speed = f"{min(times[1:]) / times[0]:.2f}x"
                title = KERAS_MODELS[name]
                print_row(title, len(chosen), *map(format_time, times), speed)
        print(f"\n{get_cpu_name()}; TensorFlow {version}.")
        if RESNET in libraries:
            compare_formats(libraries[RESNET], cpus, seconds)
