"""Samples for `--precision int8 --calibrate`, for the benchmark's models.

`python bench/calibration.py NAME...` prints the path of each archive.
"""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from models import ALL_MODELS, Model, Tensors, cache, load_tokenizer
from numpy.typing import NDArray

PROSE = Path("/usr/share/common-licenses/GPL-3")
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def tokenize(sentences: Sequence[str], length: int) -> Tensors:
    """A BERT's inputs, cut or padded to `length`."""
    tokenizer = load_tokenizer("sentence-transformers/all-MiniLM-L6-v2")
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length)
    rows = tokenizer.encode_batch(list(sentences))
    ids = np.array([row.ids for row in rows], np.int64)
    return {
        "input_ids": ids,
        "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
        "token_type_ids": np.zeros_like(ids),
    }


def read_sentences(count: int) -> list[str]:
    sentences = re.split(r"(?<=\.) ", " ".join(PROSE.read_text().split()))
    return [sentence for sentence in sentences if len(sentence) > 25][:count]


def crop_photo(count: int, size: Sequence[int], seed: int) -> NDArray[np.float32]:
    """Parts of Matplotlib's sample portrait, as ImageNet models take them."""
    from matplotlib.cbook import get_sample_data
    from PIL import Image

    photo = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False))
    rng = np.random.default_rng(seed)
    crops = []
    for _ in range(count):
        side = rng.uniform(0.5, 1) * min(photo.size)
        left, top = (rng.uniform(0, whole - side) for whole in photo.size)
        box = left, top, left + side, top + side
        pixels = np.asarray(photo.resize((size[1], size[0]), box=box)) / 255
        crops.append(pixels[:, :: rng.choice([-1, 1])])
    normal = (np.array(crops) - IMAGENET_MEAN) / IMAGENET_DEVIATION
    return np.ascontiguousarray(normal.transpose(0, 3, 1, 2), np.float32)


def make_samples(model: Model) -> Tensors:
    """Real text or pictures, in the shape that `model` is timed at."""
    timed = model.inputs()
    if "input_ids" in timed:
        tokens = tokenize(read_sentences(48), timed["input_ids"].shape[1])
        return {name: tokens[name] for name in timed}
    # The benchmark's own inputs are noise, which has to be in range too.
    shape = timed["x"].shape[1:]
    noise = np.random.default_rng(1).standard_normal((2, *shape), np.float32)
    return {"x": np.concatenate([crop_photo(14, shape[1:], seed=0), noise])}


def fetch_calibration(model: Model) -> Path:
    """Returns the archive for an image model or a BERT, making it if need be."""
    return cache(
        f"{model.name}-calibration.npz",
        lambda path: np.savez(path, allow_pickle=False, **make_samples(model)),
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(fetch_calibration(ALL_MODELS[name]))
