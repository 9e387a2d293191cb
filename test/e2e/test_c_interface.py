"""The C interface, as programs that link compiled objects use it."""

import re

import numpy as np
import pytest
from c_models import (
    FASHION,
    KILN,
    PROGRAMS,
    ROOT,
    RUNTIME_SOURCES,
    VOCABULARY,
    compile_model,
    link,
    run,
    run_reference,
)
from train_support import save_idx

STRICT = "-Wall", "-Wextra", "-Werror", "-pedantic"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("objects")


@pytest.fixture(scope="module")
def mlp(folder):
    return compile_model("mlp", folder)


@pytest.fixture(scope="module")
def encoder(folder):
    return compile_model("encoder", folder)


def read_rows(text):
    return np.loadtxt(text.splitlines(), ndmin=2)


def run_encoder(sentence):
    ids = np.array([sentence])
    inputs = {"ids": ids, "mask": np.ones_like(ids), "types": np.zeros_like(ids)}
    return run_reference("encoder", inputs)[0][0]


def run_mlp():
    return run_reference("mlp", {"x": np.arange(32, dtype=np.float32)[None] / 32})[0]


def test_minimal_program_is_small_and_needs_only_libc(mlp):
    program = link(ROOT / "examples/minimal/main.c", mlp)
    run("strip", program)
    np.testing.assert_allclose(read_rows(run(program).stdout), run_mlp(), atol=1e-5)
    assert program.stat().st_size < 200_000
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", program).stdout)
    assert "libc.so.6" in needed
    assert all(re.match(r"lib(c|m|dl|pthread)\.so|ld-linux", n) for n in needed)


@pytest.mark.parametrize(
    "compiler",
    [("cc", "-std=c99", *STRICT), ("c++", "-std=c++11", *STRICT)],
    ids=["c99", "c++"],
)
def test_two_models_in_one_program(mlp, encoder, compiler):
    program = link(PROGRAMS / "two_models.c", mlp, encoder, compiler=compiler)
    scores, hidden = map(read_rows, run(program).stdout.splitlines())
    np.testing.assert_allclose(scores, run_mlp(), atol=1e-5)
    np.testing.assert_allclose(hidden[0], run_encoder([5, 9, 2]).ravel(), atol=1e-4)


def test_kept_outputs_and_failed_checks(encoder):
    run(link(PROGRAMS / "outputs_and_errors.c", encoder))


@pytest.mark.parametrize("threads", [1, 5])
def test_repeated_calls_allocate_nothing(encoder, threads):
    run(link(PROGRAMS / "allocations.c", encoder), threads=threads)


def test_four_threads_at_once_under_thread_sanitizer(encoder):
    program = link(
        PROGRAMS / "concurrent.c",
        encoder,
        compiler=("clang-22", "-O1", "-g", "-fsanitize=thread"),
        runtime=RUNTIME_SOURCES,
    )
    assert run(program, threads=3).stderr == ""


def test_shared_object_can_be_unloaded(tmp_path):
    library = compile_model("mlp", tmp_path, suffix=".so")
    program = tmp_path / "unload"
    flags = f"-I{ROOT}/runtime/include", "-pthread", "-ldl"
    run("cc", PROGRAMS / "unload.c", *flags, "-o", program)
    run(program, library, threads=3)


def test_embeddings_example(encoder):
    program = link(ROOT / "examples/embeddings/embed.c", encoder)
    expected = [run_encoder(ids).mean(axis=0) for ids in ([3, 1, 4, 1, 5], [9, 2])]
    printed = run(program, stdin="3 1 4 1 5\n9 2\n").stdout
    np.testing.assert_allclose(read_rows(printed), expected, atol=1e-4)
    assert "word_lookup" in run(program, stdin=f"{VOCABULARY}", status=1).stderr


def test_fashion_example(tmp_path):
    run(KILN, "compile", FASHION, "-o", tmp_path / "fashion.o")
    program = link(ROOT / "examples/fashion/classify.c", tmp_path / "fashion.o")
    # Blocks of random brightness, labelled with ONNX Runtime's predictions.
    blocks = np.random.default_rng(0).integers(256, size=(20, 1, 4, 4), dtype=np.uint8)
    images = blocks.repeat(7, axis=2).repeat(7, axis=3)
    (scores,) = run_reference(FASHION, {"images": images.astype(np.float32) / 255})
    labels = scores.argmax(axis=1).astype(np.uint8)
    assert len(set(labels)) > 1
    for name, data in ("images", images[:, 0]), ("labels", labels):
        save_idx(tmp_path / name, data)
    printed = run(program, tmp_path / "images", tmp_path / "labels").stdout
    assert "20 of 20 test images right" in printed
