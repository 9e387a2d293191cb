"""The models that kiln is measured on, fetched or exported once and cached.

`python bench/models.py [NAME...]` prints the path of each ONNX file.
"""

import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]

CACHE = Path(os.environ.get("KILN_CACHE", Path.home() / ".cache/kiln")) / "models"
# Which of PyTorch's exporters check_pretrained.py uses.
USES_TORCH_EXPORT = bool(os.environ.get("KILN_TEST_TORCH_EXPORT"))
FASHION = Path("/usr/share/datasets/fashion-mnist")
IMAGE = (3, 224, 224)
SMALL_IMAGE = (1, 28, 28)
CACHED_TOKENS = 127


def cache(name: str, make: Callable[[Path], object]) -> Path:
    """Returns a file of the cache, which `make` writes if it is not there."""
    path = CACHE / name
    if not path.exists():
        print(f"Preparing {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder) / path.name
            make(draft)
            draft.rename(path)
    return path


def load_torch() -> Any:
    """PyTorch is slow to load, and not needed once the files are cached."""
    import torch_models

    return torch_models


def export_with_open_batch(model: "Model", path: Path) -> None:
    load_torch().export(model.build(), model.inputs(2), path, ({0: "batch"},))


def export_as_timed(model: "Model", path: Path) -> None:
    load_torch().export(model.build(), model.inputs(), path)


def export_decode_step(model: "Model", path: Path) -> None:
    inputs = model.inputs()
    past = list(inputs)[2:]
    open_axes = None, None, tuple({2: "past"} for _ in past)
    outputs = "logits", *(name.replace("past", "present") for name in past)
    load_torch().export(model.build(), inputs, path, open_axes, outputs)


def download(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file))


def load_tokenizer(repository: str) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(download(repository, "tokenizer.json")))


def download_minilm(_: "Model", path: Path) -> None:
    shutil.copyfile(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def read_fashion(part: str, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The first images of Fashion-MNIST's "train" or "t10k", and their labels."""

    def read(name: str, header_size: int, size: int) -> NDArray[np.uint8]:
        with gzip.open(FASHION / f"{part}-{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(header_size + size)[header_size:], np.uint8)

    pixels = read("images-idx3", 16, count * 28 * 28).reshape(count, *SMALL_IMAGE)
    return pixels / np.float32(255), read("labels-idx1", 8, count).astype(np.int64)


def random_batch(item_shape: tuple[int, ...], batch: int = 1) -> Tensors:
    rng = np.random.default_rng(0)
    return {"x": rng.standard_normal((batch, *item_shape), dtype=np.float32)}


def random_tokens(batch: int = 1, length: int = 128, types: bool = True) -> Tensors:
    """Token ids for a BERT. Each row but the first ends in padding."""
    rng = np.random.default_rng(0)
    used = np.append(length, rng.integers(1, length + 1, batch - 1))
    mask = (np.arange(length) < used[:, None]).astype(np.int64)
    return {
        "input_ids": rng.integers(1000, 30000, (batch, length)) * mask,
        "attention_mask": mask,
        **({"token_type_ids": np.zeros_like(mask)} if types else {}),
    }


def random_past() -> Tensors:
    """A token for distilgpt2, and the keys and values of those before it."""
    rng = np.random.default_rng(0)
    inputs = {"input_ids": np.array([[464]]), "positions": np.array([[CACHED_TOKENS]])}
    return inputs | {
        f"past.{layer}.{part}": rng.standard_normal(
            (1, 12, CACHED_TOKENS, 64), dtype=np.float32
        )
        for layer in range(6)
        for part in ("key", "value")
    }


@dataclass(frozen=True)
class Model:
    name: str
    title: str
    build: Callable[[], Any]
    """The same model as a PyTorch module."""
    inputs: Callable[..., Tensors]
    """Seeded inputs, by default at the size that is benchmarked."""
    make: Callable[["Model", Path], None] = export_with_open_batch
    file: str = ""
    """The name of another model, if this one has the same file."""

    def fetch(self) -> Path:
        """Returns the ONNX file, making it first if it is not in the cache."""
        return cache(f"{self.file or self.name}.onnx", partial(self.make, self))


def built_by(function: str, *arguments: object, **options: object) -> Callable[[], Any]:
    return lambda: getattr(load_torch(), function)(*arguments, **options)


def by_name(*models: Model) -> dict[str, Model]:
    return {model.name: model for model in models}


def at_odd_size(name: str, title: str, shape: tuple[int, ...], **options: Any) -> Model:
    """A model of torchvision's, for inputs of `shape`."""
    return Model(
        name,
        f"{title}, {'x'.join(map(str, shape))}",
        built_by("from_torchvision", name, **options),
        partial(random_batch, shape[1:], shape[0]),
        export_as_timed,
    )


images = partial(random_batch, IMAGE)
timm = partial(built_by, "from_timm")
torchvision = partial(built_by, "from_torchvision")

MINILM = Model(
    "minilm",
    "MiniLM, 1x128",
    built_by("Encoder", "sentence-transformers/all-MiniLM-L6-v2"),
    random_tokens,
    download_minilm,
)

MODELS = by_name(
    Model("resnet18", "ResNet-18", timm("resnet18.a1_in1k"), images),
    Model("resnet50", "ResNet-50", timm("resnet50.a1_in1k"), images),
    Model("mobilenetv2", "MobileNetV2", torchvision("mobilenet_v2"), images),
    Model("efficientnetb0", "EfficientNet-B0", torchvision("efficientnet_b0"), images),
    MINILM,
    replace(
        MINILM,
        name="minilm8x64",
        title="MiniLM, 8x64",
        inputs=partial(random_tokens, 8, 64),
        file=MINILM.name,
    ),
    Model("vit", "ViT-B/16", timm("vit_base_patch16_224", pretrained=False), images),
)

# These show whether gains are general, so the compiler is not tuned on them.
OTHER_MODELS = by_name(
    at_odd_size(
        "googlenet", "GoogLeNet", (3, 3, 161, 161), aux_logits=False, init_weights=False
    ),
    at_odd_size("regnet_y_800mf", "RegNetY-800MF", (1, 3, 203, 251)),
    at_odd_size("mobilenet_v3_large", "MobileNetV3-Large", (5, 3, 135, 135)),
    # At the default scale of 1e-6, an error inside a block would not show.
    at_odd_size("convnext_tiny", "ConvNeXt-Tiny", (1, 3, 176, 208), layer_scale=0.3),
    Model(
        "distilbert",
        "DistilBERT, 3x45",
        built_by("Encoder", "distilbert/distilbert-base-uncased"),
        partial(random_tokens, 3, 45, types=False),
        export_as_timed,
    ),
)

DECODER = Model(
    "distilgpt2",
    f"distilgpt2, token {CACHED_TOKENS + 1}",
    built_by("DecodeStep", "distilbert/distilgpt2"),
    random_past,
    export_decode_step,
)

# These are untrained.
MLP = Model(
    "mlp",
    "MLP 32-64-64-4",
    built_by("build_mlp", 32, 64, 64, 4),
    partial(random_batch, (32,)),
)
MLP784 = Model(
    "mlp784",
    "MLP 784-512-512-10",
    built_by("build_mlp", 784, 512, 512, 10),
    partial(random_batch, (784,)),
)
CNN = Model(
    "cnn", "a small CNN", built_by("build_cnn"), partial(random_batch, SMALL_IMAGE)
)

ALL_MODELS = MODELS | OTHER_MODELS | by_name(DECODER, MLP, MLP784, CNN)

if __name__ == "__main__":
    for name in sys.argv[1:] or ALL_MODELS:
        print(ALL_MODELS[name].fetch())
