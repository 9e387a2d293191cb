"""Variables, training and sizes that depend on data, as C programs meet them."""

import numpy as np
import onnx
from c_models import (
    FASHION,
    KILN,
    PROGRAMS,
    ROOT,
    compile_learner,
    compile_model,
    compile_tuner,
    link,
    make_model,
    run,
)
from train_support import save_idx


def test_a_checkpoint_carries_training_to_another_instance(tmp_path):
    run(link(PROGRAMS / "checkpoint.c", compile_learner(tmp_path)), tmp_path / "state")


def test_a_program_that_saves_nothing_links_no_checkpoint_code(tmp_path):
    program = link(ROOT / "examples/minimal/main.c", compile_model("mlp", tmp_path))
    symbols = run("nm", program).stdout.split()
    assert "kiln_create" in symbols
    assert not {"kiln_save", "kiln_load", "kiln_read_variable"} & set(symbols)


def test_finetune_example(tmp_path):
    program = link(ROOT / "examples/finetune/finetune.c", compile_tuner(tmp_path))
    # Each class is a pattern of blocks, under noise.
    rng = np.random.default_rng(0)
    patterns = rng.integers(200, size=(10, 4, 4)).repeat(7, axis=1).repeat(7, axis=2)
    labels = rng.integers(10, size=1000).astype(np.uint8)
    images = (patterns[labels] + rng.integers(50, size=(1000, 28, 28))).astype(np.uint8)
    save_idx(tmp_path / "images", images)
    save_idx(tmp_path / "labels", labels)
    tuned = tmp_path / "tuned.safetensors"
    lines = run(
        program, tmp_path / "images", tmp_path / "labels", tuned
    ).stdout.splitlines()
    before, *_, after = (float(line.split()[-2].rstrip("%")) for line in lines)
    assert before < 50 and after > 90

    x, y = tmp_path / "x.npy", tmp_path / "y.npy"
    np.save(x, images[800:, None, ::-1, ::-1] / np.float32(255))
    flags = "--input", f"images={x}", "--output", f"probabilities={y}"
    run(KILN, "run", FASHION, "--weights", tuned, *flags)
    assert (np.load(y).argmax(axis=1) == labels[800:]).sum() == round(2 * after)


def test_an_output_whose_size_depends_on_data(tmp_path):
    model = make_model(
        """powers (int64 trips, float[2] x) => (float[?, 2] rows) <bool yes = {1}> {
            last, rows = Loop(trips, yes, x) <body = body (int64 i, bool go, float[2] a)
                => (bool on, float[2] b, float[2] row) {
                on = Identity(go)
                b = Add(a, a)
                row = Identity(a)
            }>
        }"""
    )
    onnx.save(model, tmp_path / "powers.onnx")
    library, inputs, rows = (tmp_path / name for name in ("p.so", "in.npz", "rows.npy"))
    run(KILN, "compile", tmp_path / "powers.onnx", "-o", library)
    assert "float32[?, 2], 'rows'; sized by data" in (tmp_path / "p.h").read_text()
    for trips in 0, 3:
        np.savez(inputs, trips=np.int64(trips), x=np.float32([1, 3]))
        run(KILN, "run", library, "--inputs", inputs, "--output", f"rows={rows}")
        expected = np.float32(np.outer(2 ** np.arange(trips), [1, 3]))
        np.testing.assert_array_equal(np.load(rows), expected, strict=True)
    assert (
        "median" in run(KILN, "bench", library, "--inputs", inputs, "--steps", 2).stdout
    )
