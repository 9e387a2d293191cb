"""The models that kiln is measured on, fetched or exported once and cached.

`python bench/models.py [NAME...]` prints the path of each ONNX file.
"""

import os
import shutil
import sys
import tempfile
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]

CACHE = Path(os.environ.get("KILN_CACHE", Path.home() / ".cache/kiln")) / "models"
IMAGE = (3, 224, 224)
SMALL_IMAGE = (1, 28, 28)


# Each maker imports its own libraries, which are slow to load and not needed
# once the file is cached.
def export(module: Any, item_shape: tuple[int, ...], path: Path) -> None:
    """Exports a PyTorch module from `x` to `y`, with an open batch."""
    import torch

    torch.onnx.export(
        module.eval(),
        (torch.zeros(2, *item_shape),),
        path,
        input_names=["x"],
        output_names=["y"],
        dynamic_shapes=({0: "batch"},),
        external_data=False,
        verbose=False,
    )


def make_pretrained(name: str, path: Path) -> None:
    import timm

    export(timm.create_model(name, pretrained=True), IMAGE, path)


def make_mobilenet(path: Path) -> None:
    import torch
    import torchvision

    torch.manual_seed(0)
    network = torchvision.models.mobilenet_v2()
    # With the default statistics a random network's activations fade to zero,
    # and any engine would match. One pass in training mode measures real ones.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
            torch.nn.init.normal_(layer.bias, 0.5, 0.3)
    with torch.no_grad():
        network.train()(torch.randn(4, *IMAGE))
    export(network, IMAGE, path)


def make_minilm(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def make_mlp(path: Path) -> None:
    import torch
    from torch.nn import Linear, ReLU, Sequential

    torch.manual_seed(0)
    layers = Linear(32, 64), ReLU(), Linear(64, 64), ReLU(), Linear(64, 4)
    export(Sequential(*layers), (32,), path)


def make_mlp784(path: Path) -> None:
    import torch
    from torch.nn import Linear, ReLU, Sequential

    torch.manual_seed(0)
    layers = Linear(784, 512), ReLU(), Linear(512, 512), ReLU(), Linear(512, 10)
    export(Sequential(*layers), (784,), path)


def make_cnn(path: Path) -> None:
    import torch
    from torch import nn

    torch.manual_seed(0)
    layers = OrderedDict(
        conv1=nn.Conv2d(1, 32, 3, padding=1),
        relu1=nn.ReLU(),
        pool1=nn.MaxPool2d(2),
        conv2=nn.Conv2d(32, 64, 3, padding=1),
        relu2=nn.ReLU(),
        pool2=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        hidden=nn.Linear(64 * 7 * 7, 128),
        relu3=nn.ReLU(),
        logits=nn.Linear(128, 10),
    )
    export(nn.Sequential(layers), SMALL_IMAGE, path)


def random_batch(item_shape: tuple[int, ...], batch: int = 1) -> Tensors:
    rng = np.random.default_rng(0)
    return {"x": rng.standard_normal((batch, *item_shape), dtype=np.float32)}


def random_tokens(batch: int = 1, length: int = 128) -> Tensors:
    """Token ids for MiniLM. Each row but the first ends in padding."""
    rng = np.random.default_rng(0)
    used = np.append(length, rng.integers(1, length + 1, batch - 1))
    mask = (np.arange(length) < used[:, None]).astype(np.int64)
    return {
        "input_ids": rng.integers(1000, 30000, (batch, length)) * mask,
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(mask),
    }


@dataclass(frozen=True)
class Model:
    name: str
    title: str
    make: Callable[[Path], None]
    inputs: Callable[..., Tensors]
    """Seeded inputs, by default at the size that is benchmarked."""

    def fetch(self) -> Path:
        """Returns the ONNX file, making it first if it is not in the cache."""
        path = CACHE / f"{self.name}.onnx"
        if not path.exists():
            print(f"Preparing {self.title} in {CACHE}", file=sys.stderr)
            CACHE.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=CACHE) as folder:
                draft = Path(folder) / path.name
                self.make(draft)
                draft.rename(path)
        return path


random_images = partial(random_batch, IMAGE)
make_resnet18 = partial(make_pretrained, "resnet18.a1_in1k")
make_resnet50 = partial(make_pretrained, "resnet50.a1_in1k")

MODELS = {
    model.name: model
    for model in (
        Model("resnet18", "ResNet-18", make_resnet18, random_images),
        Model("resnet50", "ResNet-50", make_resnet50, random_images),
        Model("mobilenetv2", "MobileNetV2", make_mobilenet, random_images),
        Model("minilm", "MiniLM, 128 tokens", make_minilm, random_tokens),
        Model("mlp", "MLP 32-64-64-4", make_mlp, partial(random_batch, (32,))),
    )
}

# These are untrained.
CNN = Model("cnn", "a small CNN", make_cnn, partial(random_batch, SMALL_IMAGE))
MLP784 = Model(
    "mlp784", "MLP 784-512-512-10", make_mlp784, partial(random_batch, (784,))
)

if __name__ == "__main__":
    every = {model.name: model for model in (*MODELS.values(), CNN, MLP784)}
    for name in sys.argv[1:] or every:
        print(every[name].fetch())
