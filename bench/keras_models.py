"""Keras applications with seeded weights, exported once and cached.

`python bench/keras_models.py [NAME...]` prints the path of each SavedModel. Only
the export needs TensorFlow.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from models import CACHE, Tensors, cache
from numpy.typing import NDArray

TF_PYTHON = os.environ.get("KILN_TF_PYTHON", sys.executable)
INPUT, OUTPUT = "image", "output_0"

# The classes of keras.applications.
KERAS_MODELS = {
    f"keras_{title.lower()}": title
    for title in ("ResNet50", "MobileNetV2", "EfficientNetB0", "ConvNeXtTiny")
}


def make_images(count: int, seed: int) -> NDArray[np.float32]:
    """Noise on coarse patches. Noise alone would give every image the same logits."""
    rng = np.random.default_rng(seed)
    patches = rng.uniform(0, 200, (count, 7, 7, 3)).repeat(32, 1).repeat(32, 2)
    return (patches + rng.uniform(0, 55, patches.shape)).astype(np.float32)


def make_realistic(model: Any) -> None:
    """Replaces the first values that would let a wrong result pass for right.

    With the default statistics the activations fade to zero, zero biases test
    nothing, and ConvNeXt's layer scales of 1e-6 switch its blocks off.
    """
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        if weight.name == "gamma":
            weight.assign(rng.uniform(0.5, 1, weight.shape))
        elif weight.name in ("beta", "bias"):
            weight.assign(rng.normal(0.2, 0.3, weight.shape))
        elif len(weight.shape) == 1:
            weight.assign(rng.uniform(0.2, 0.6, weight.shape))
    for layer in model.layers:
        if hasattr(layer, "moving_mean"):
            layer.momentum = 0.0
    model(make_images(8, seed=0), training=True)


def export(name: str, path: Path) -> None:
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    make = getattr(keras.applications, KERAS_MODELS[name])
    model = make(weights=None, classifier_activation=None)
    make_realistic(model)
    signature = [tf.TensorSpec((None, 224, 224, 3), tf.float32, INPUT)]
    model.export(path, input_signature=signature, verbose=False)
    images = make_images(3, seed=1)
    loaded = tf.saved_model.load(path)
    logits = loaded.serve(images).numpy()
    np.savez(path / "reference.npz", images=images, logits=logits)


def fetch(name: str) -> Path:
    """Returns the SavedModel, exporting it first if it is not in the cache."""
    path = CACHE / name
    if not path.exists():
        subprocess.run([TF_PYTHON, __file__, name], check=True, stdout=sys.stderr)
    return path


def read_reference(name: str, batch: int) -> tuple[Tensors, NDArray[Any]]:
    """Inputs for up to three images, and the logits that TensorFlow gave."""
    with np.load(fetch(name) / "reference.npz") as arrays:
        return {INPUT: arrays["images"][:batch]}, arrays["logits"][:batch]


def measure_error(actual: Any, expected: NDArray[Any]) -> float:
    """The largest error, as a share of the largest logit."""
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def main() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    for name in sys.argv[1:] or KERAS_MODELS:
        print(cache(name, partial(export, name)))


if __name__ == "__main__":
    main()
