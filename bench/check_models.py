"""Checks real models against ONNX Runtime and PyTorch, and costs against limits."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import onnxruntime
from check_large import LARGE_CHECKS, measure
from check_precision import PRECISION_CHECKS, Measure
from check_pretrained import CHECKS, check_pretrained
from engines import KILN, ROOT, Kiln, OnnxRuntime, compile_library, link_program
from models import CNN, MLP, MODELS, Tensors, read_fashion
from training import read_weights

SENTENCE_SHAPES = (1, 1), (3, 37), (8, 256), (2, 7), (1, 128), (17, 33), (1, 512)
LIBC = re.compile(r"lib(c|m|dl|pthread)\.so|ld-linux|linux-vdso")


def run(*command: str | Path, stdin: str | None = None) -> str:
    return subprocess.check_output(command, input=stdin, text=True)


def link_example(source: str, model: Path, output: Path) -> Path:
    """Compiles `model` to the object `output`, and links an example with it."""
    run(KILN, "compile", model, "-o", output)
    return link_program(ROOT / "examples" / source, output)


def check_minilm(folder: Path) -> Iterator[Measure]:
    model = MODELS["minilm"]
    program = link_example("embeddings/embed.c", model.fetch(), folder / "encoder.o")
    session = onnxruntime.InferenceSession(model.fetch())
    for batch, length in SENTENCE_SHAPES:
        inputs = model.inputs(batch, length)
        used = inputs["attention_mask"] == 1
        rows = [inputs["input_ids"][i, used[i]] for i in range(batch)]
        text = "".join(" ".join(map(str, row)) + "\n" for row in rows)
        hidden = session.run(None, inputs)[0]
        means = hidden.mean(axis=1, where=used[..., None])
        for title, flags, expected in (
            ("token vectors", ["--tokens"], hidden[used]),
            ("embeddings", [], means),
        ):
            actual = np.loadtxt(run(program, *flags, stdin=text).splitlines(), ndmin=2)
            error = np.abs(actual.reshape(expected.shape) - expected).max()
            yield f"MiniLM {batch}x{length}: error of {title}", error, 1e-4


def check_resnet(folder: Path) -> Iterator[Measure]:
    model = MODELS["resnet50"]
    command = KILN, "compile", model.fetch(), "-o", folder / "resnet.o"
    seconds, peak = measure(*command)
    yield "ResNet-50: compile time, s", seconds, 10
    yield "ResNet-50: compiler's peak memory, MB", peak / 1e6, 700

    inputs = model.inputs()
    library = compile_library(model.fetch(), {"batch": 1}, folder)
    expected = OnnxRuntime(model.fetch(), inputs, threads=2).outputs[0]
    with closing(Kiln(library, inputs, threads=2)) as kiln:
        kiln.run()
        error = np.abs(kiln.outputs[0] - expected).max()
        workspace = kiln.get_workspace_size()
    yield "ResNet-50: error of logits", error, 1e-4
    yield "ResNet-50: workspace at batch 1, MB", workspace / 1e6, 16


def check_mlp(folder: Path) -> Iterator[Measure]:
    program = link_example("minimal/main.c", MLP.fetch(), folder / "mlp.o")
    run("strip", program)
    run(program)
    yield "MLP: stripped executable, KB", program.stat().st_size / 1e3, 200
    names = [Path(line.split()[0]).name for line in run("ldd", program).splitlines()]
    others = sum(not LIBC.match(name) for name in names)
    yield f"MLP: libraries beyond libc's, of {', '.join(names)}", others, 0


def check_training(folder: Path) -> Iterator[Measure]:
    import peer_torch  # PyTorch is slow to load, and most checks do without it.

    steps, batch = 20, 64

    images, labels = read_fashion("train", steps * batch)
    np.save(folder / "x.npy", images)
    np.save(folder / "y.npy", labels)
    log = run(
        *(KILN, "train", CNN.fetch(), "--loss", "cross-entropy"),
        *("--data", folder / "x.npy", "--labels", folder / "y.npy"),
        *("--batch", str(batch), "--no-shuffle", "--log-every", "1"),
        *("-o", folder / "cnn.safetensors"),
    )
    actual = np.array(re.findall(r"^step \d+: loss (\S+)", log, re.M), float)

    # The step shares the memory of these labels and images.
    data: Tensors = {"x": images[:batch].copy(), "labels": labels[:batch].copy()}
    step = peer_torch.make_step("cnn", read_weights(CNN.fetch()), data, 1e-3, 2)
    expected = []
    for rows in np.arange(steps * batch).reshape(steps, batch):
        data["x"][...], data["labels"][...] = images[rows], labels[rows]
        expected.append(step())
    error = np.abs(actual - expected).max()
    yield f"CNN: error of the first {steps} losses, against PyTorch", error, 1e-3


def check_limits(folder: Path) -> int:
    for model in MODELS["minilm"], MODELS["resnet50"], MLP, CNN:
        model.fetch()
    return tabulate((check_minilm, check_resnet, check_mlp, check_training), folder)


def tabulate(
    checks: Iterable[Callable[[Path], Iterator[Measure]]], folder: Path
) -> int:
    """Prints a table of measures, and returns how many are over their limits."""
    print("| Measure | Value | Limit | Result |\n| --- | ---: | ---: | --- |")
    failures = 0
    for check in checks:
        for title, value, limit in check(folder):
            result = "ok" if value <= limit else "FAILED"
            failures += result != "ok"
            print(f"| {title} | {value:.3g} | {limit:g} | {result} |", flush=True)
    return failures


def main() -> int:
    known = ["limits", "large", "precision", *CHECKS]
    parser = argparse.ArgumentParser(prog="./dev check-models", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"{', '.join(known)}; by default all"
    )
    names = list(dict.fromkeys(parser.parse_args().names)) or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no check {unknown[0]!r}; there are {', '.join(known)}")

    failures = 0
    if "limits" in names:
        with tempfile.TemporaryDirectory() as folder:
            failures += check_limits(Path(folder))
        print()
    for name, checks in ("large", LARGE_CHECKS), ("precision", PRECISION_CHECKS):
        if name in names:
            with tempfile.TemporaryDirectory() as folder:
                failures += tabulate(checks, Path(folder))
            print()
    if pretrained := [name for name in names if name in CHECKS]:
        failures += check_pretrained(pretrained)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
