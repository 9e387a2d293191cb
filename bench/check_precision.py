"""Checks what bf16, f16 and int8 cost real models in accuracy, and save in size."""

import subprocess
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from calibration import crop_photo, fetch_calibration, tokenize
from engines import KILN, ROOT, Kiln, find_dims
from models import IMAGE, MODELS, Tensors, read_fashion
from numpy.typing import NDArray

# The largest size of the code, as a share of that in f32.
SIZES = {"bf16": 0.52, "f16": 0.52, "int8": 0.3}
# These are about other things than the text that MiniLM is calibrated on.
SENTENCES = (
    "The cat sat on the mat.",
    "A man is playing a guitar on stage.",
    "Stock markets fell sharply on Tuesday after the bank raised interest rates.",
    "How do I bake sourdough bread at home?",
    "hello",
    "Photosynthesis converts sunlight, water and carbon dioxide into sugar.",
    "The goalkeeper saved two penalties in the final!",
    "I love this phone, but the battery dies too quickly.",
    "Paris is the capital of France",
    "Quantum entanglement has puzzled physicists since 1935.",
)


# A title, a value and its limit.
Measure = tuple[str, float, float]


class Outcome(NamedTuple):
    output: NDArray[Any]
    size: int


def run_each(
    model: Path, samples: Path, inputs: Tensors, folder: Path
) -> dict[str, Outcome]:
    """The first output in each precision, and in f32 without Winograd's weights."""
    outcomes = {}
    dims = find_dims(model, inputs)
    for precision in "f32", *SIZES:
        library = folder / f"{model.stem}_{precision}.so"
        flags = ["--precision", precision, "--no-winograd"]
        flags += ["--calibrate", str(samples)] if precision == "int8" else []
        subprocess.run([KILN, "compile", model, "-o", library, *flags], check=True)
        with closing(Kiln(library, inputs, threads=2, dims=dims)) as kiln:
            kiln.run()
            outcomes[precision] = Outcome(kiln.outputs[0], library.stat().st_size)
    return outcomes


def check_sizes(title: str, outcomes: dict[str, Outcome]) -> Iterator[Measure]:
    for precision, limit in SIZES.items():
        share = outcomes[precision].size / outcomes["f32"].size
        yield f"{title}, {precision}: size over that in f32", share, limit


def check_fashion(folder: Path) -> Iterator[Measure]:
    np.savez(folder / "fashion.npz", images=read_fashion("train", 512)[0])
    images, labels = read_fashion("t10k", 10000)
    outcomes = run_each(
        ROOT / "examples/fashion/fashion.onnx",
        folder / "fashion.npz",
        {"images": images},
        folder,
    )
    points = {
        precision: 100 * np.mean(outcome.output.argmax(axis=1) == labels)
        for precision, outcome in outcomes.items()
    }
    for precision in SIZES:
        title = f"Fashion-MNIST, {precision}: points lost, of {points['f32']:.2f}"
        yield title, points["f32"] - points[precision], 0.5


def check_minilm(folder: Path) -> Iterator[Measure]:
    model = MODELS["minilm"]
    inputs = tokenize(SENTENCES, 24)
    outcomes = run_each(model.fetch(), fetch_calibration(model), inputs, folder)

    def embed(precision: str) -> NDArray[Any]:
        used = inputs["attention_mask"][..., None] == 1
        means = outcomes[precision].output.mean(axis=1, where=used, dtype=float)
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True))

    for precision in SIZES:
        worst = (embed(precision) * embed("f32")).sum(axis=1).min()
        yield f"MiniLM, {precision}: 1 - the lowest cosine", 1 - worst, 0.01
    yield from check_sizes("MiniLM", outcomes)


def check_resnet(folder: Path) -> Iterator[Measure]:
    model = MODELS["resnet50"]
    inputs: Tensors = {"x": crop_photo(8, IMAGE[1:], seed=1)}
    # The benchmark's samples include noise, whose range would coarsen the pixels.
    np.savez(folder / "photos.npz", x=crop_photo(16, IMAGE[1:], seed=0))
    outcomes = run_each(model.fetch(), folder / "photos.npz", inputs, folder)
    expected = outcomes["f32"].output
    # Where two classes are all but tied, any rounding may swap them.
    second, first = np.sort(expected, axis=1)[:, -2:].T
    is_clear = first - second > 0.1
    for precision in SIZES:
        changed = outcomes[precision].output.argmax(axis=1) != expected.argmax(axis=1)
        title = f"ResNet-50, {precision}: top classes changed, of {is_clear.sum()}"
        yield title, changed[is_clear].sum(), 0
    yield from check_sizes("ResNet-50", outcomes)


PRECISION_CHECKS = check_fashion, check_minilm, check_resnet
