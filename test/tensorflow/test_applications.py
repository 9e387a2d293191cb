"""Whole Keras applications, compiled with an open batch."""

import sys
import time

import pytest
from tf_support import ROOT, call_kiln, run_kiln

sys.path.append(str(ROOT / "bench"))
import keras_models  # noqa: E402


@pytest.mark.parametrize("name", keras_models.KERAS_MODELS)
def test_logits_match(name, tmp_path):
    model, library = keras_models.fetch(name), tmp_path / "model.so"
    start = time.perf_counter()
    call_kiln("compile", model, "-o", library)
    print(f"\n{name}: compiled in {time.perf_counter() - start:.1f} s", end="")
    for batch in 1, 3:
        inputs, expected = keras_models.read_reference(name, batch)
        [logits] = run_kiln(library, inputs, [keras_models.OUTPUT]).values()
        assert logits.shape == expected.shape
        error = keras_models.measure_error(logits, expected)
        print(f", error {error:.2g} at batch {batch}", end="")
        assert error <= 1e-4
    # The check means something only if the logits depend on the image.
    assert keras_models.measure_error(expected[0], expected[1]) > 1e-2
