"""Times int8 and bf16 against kiln's own f32, and against ONNX Runtime's int8."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
from calibration import fetch_calibration
from engines import (
    Engine,
    Kiln,
    OnnxRuntime,
    compile_library,
    find_dims,
    measure_cosine,
)
from models import MODELS, Model, Tensors, by_name, cache
from timing import (
    confined_to,
    format_time,
    get_cpu_name,
    print_heading,
    print_row,
    take_turns,
    time_block,
)

ROWS = by_name(MODELS["resnet50"], MODELS["minilm"])
INSTRUCTIONS = "avx512_vnni", "avx_vnni", "avx512_bf16", "asimddp", "bf16"
F32 = "kiln, f32 without Winograd"
# An engine of kiln's that is further than this from f32 is not worth timing.
LEAST_COSINE = 0.9


class Samples:
    """Feeds an archive's rows to ONNX Runtime's calibration."""

    def __init__(self, archive: Path) -> None:
        with np.load(archive) as arrays:
            rows = zip(*arrays.values(), strict=True)
            self.feeds: Iterator[Tensors] = iter(
                [dict(zip(arrays, (x[None] for x in r), strict=True)) for r in rows]
            )

    def get_next(self) -> Tensors | None:
        return next(self.feeds, None)


def quantize_for_peer(model: Model, path: Path) -> None:
    """As ONNX Runtime advises: dynamic for a transformer, and static for images."""
    from onnxruntime import quantization

    types = quantization.QuantType
    options = {"per_channel": True, "weight_type": types.QInt8}
    if "input_ids" in model.inputs():
        quantization.quantize_dynamic(model.fetch(), path, **options)
    else:
        samples = Samples(fetch_calibration(model))
        quantization.quantize_static(
            model.fetch(), path, samples, activation_type=types.QUInt8, **options
        )


def measure(model: Model, cpus: list[list[int]], seconds: float, folder: Path) -> None:
    archive = fetch_calibration(model)
    with np.load(archive) as arrays:
        inputs = {name: rows[:1] for name, rows in arrays.items()}
    path = model.fetch()
    quantized = cache(f"{model.name}_int8.onnx", partial(quantize_for_peer, model))
    recipes = {
        F32: (path, ["--no-winograd"]),
        "kiln, bf16": (path, ["--precision=bf16"]),
        "kiln, int8": (path, ["--precision=int8", f"--calibrate={archive}"]),
        "kiln on ONNX Runtime's int8 file": (quantized, []),
    }
    files, dims = {}, find_dims(path, inputs)
    for i, (title, (source, flags)) in enumerate(recipes.items()):
        files[title] = compile_library(source, dims, folder / str(i), *flags)
    for chosen in cpus:
        with confined_to(chosen), ExitStack() as stack:
            engines: dict[str, Engine] = {
                title: stack.enter_context(closing(Kiln(file, inputs, len(chosen))))
                for title, file in files.items()
            }
            engines["ONNX Runtime, int8"] = OnnxRuntime(quantized, inputs, len(chosen))
            cosines = {}
            for title, engine in engines.items():
                engine.run()
                cosines[title] = measure_cosine(
                    engine.outputs[0], engines[F32].outputs[0]
                )
                assert title not in files or cosines[title] >= LEAST_COSINE, title
            blocks = [partial(time_block, engine.run) for engine in engines.values()]
            times = take_turns(blocks, seconds)
        for title, time in zip(engines, times, strict=True):
            size = files.get(title, quantized).stat().st_size
            print_row(
                f"{model.title}: {title}",
                len(chosen),
                format_time(time),
                f"{times[0] / time:.2f}x",
                f"{size / files[F32].stat().st_size:.0%}",
                f"{cosines[title]:.4f}",
            )


def main(names: list[str], cpus: list[list[int]], seconds: float) -> None:
    flags = Path("/proc/cpuinfo").read_text().split()
    found = ", ".join(name for name in INSTRUCTIONS if name in flags)
    print(f"{get_cpu_name()}, with {found or 'no'} dot-product instructions.\n")
    print_heading("Model", "Threads", "Time", "Over f32", "Size", "Cosine to f32")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            measure(ROWS[name], cpus, seconds, Path(folder))
