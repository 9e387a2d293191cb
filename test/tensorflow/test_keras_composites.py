"""Keras's attention layers become one kernel for a GPU, which is emulated here."""

import numpy as np
import pytest
from keras_sweep import generator, keras, randomize
from tf_support import ROOT, Case, call_kiln, compare, export, floats, opened

layers = keras.layers
X = floats(2, 5, 16)
# Some queries may attend to nothing.
PAIRS = (floats(2, 5, 5) > 0) & (np.arange(5) != 1)[:, None]
TOKENS = np.array([[False] * 5, [True, False, True, True, False]])
GPU = ["--target", "cuda", "--place", "*=gpu"]

# With dropout, even at inference, the first two are spelled another way.
LAYERS = {
    "heads": lambda **options: layers.MultiHeadAttention(2, 8, **options),
    "groups": lambda **options: layers.GroupQueryAttention(8, 4, 2, **options),
    "luong": lambda **options: layers.Attention(**options),
}


def make_case(layer, mask, **tolerances):
    def attend(x, pairs, tokens):
        options = {"use_causal_mask": mask == "causal"}
        if isinstance(layer, layers.Attention):
            masks = [None, tokens] if mask == "given" else None
            return layer([x, x], mask=masks, **options)
        return layer(x, x, attention_mask=pairs if mask == "given" else None, **options)

    attend(X, PAIRS, TOKENS)
    randomize(layer, generator("attention"))
    inputs = opened(X, 0, 1), opened(PAIRS), opened(TOKENS)
    return Case(attend, *inputs, variables=layer.weights, gradients=False, **tolerances)


@pytest.mark.parametrize("dtype", ["float32", "mixed_float16"])
@pytest.mark.parametrize("name", LAYERS)
def test_attention(name, dtype, tmp_path, monkeypatch):
    tolerances = {} if dtype == "float32" else {"rtol": 2e-2, "atol": 2e-2}
    cases = {
        f"{mask}{i}": make_case(
            LAYERS[name](dropout=dropout, dtype=dtype), mask, **tolerances
        )
        for mask in ("none", "causal", "given")
        for i, dropout in enumerate([0.0, 0.1])
    }
    export(cases, tmp_path)
    for case in cases:
        flags = "--output", f"{case}_y0", "--emit", "optimized"
        assert "kiln.attention" in call_kiln("compile", tmp_path, *GPU, *flags), case
    monkeypatch.setenv("KILN_CUDA_DRIVER", str(ROOT / "build/lib/libkiln_emulator.so"))
    compare(cases, ["open"], [*GPU, "--emulate"])
