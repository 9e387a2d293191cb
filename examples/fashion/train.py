"""Trains the demo's classifier and writes fashion.onnx beside this file.

The data is Fashion-MNIST (Han Xiao, Kashif Rasul and Roland Vollgraf, Zalando
Research; MIT licence), from Debian's dataset-fashion-mnist. The script needs
the packages in scripts/requirements-bench.txt.
"""

import gzip
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

DATA = Path("/usr/share/datasets/fashion-mnist")
OUTPUT = Path(__file__).with_name("fashion.onnx")
EPOCHS = 2
BATCH = 128


def read_bytes(name: str, header_size: int) -> torch.Tensor:
    data = gzip.decompress((DATA / name).read_bytes())
    return torch.tensor(np.frombuffer(data, np.uint8, offset=header_size))


def load(part: str) -> tuple[torch.Tensor, torch.Tensor]:
    images = read_bytes(f"{part}-images-idx3-ubyte.gz", 16)
    labels = read_bytes(f"{part}-labels-idx1-ubyte.gz", 8)
    return images.reshape(-1, 1, 28, 28) / 255, labels.long()


def make_network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 5, stride=2, padding=2, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1, bias=False),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 32),
        nn.ReLU(),
        nn.Linear(32, 10),
    )


def train(network: nn.Module) -> None:
    images, labels = load("train")
    orders = [torch.randperm(len(images)) for _ in range(EPOCHS)]
    batches = torch.cat(orders).split(BATCH)
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, len(batches))
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
        optimizer.step()
        schedule.step()


def export(network: nn.Module) -> None:
    torch.onnx.export(
        nn.Sequential(network, nn.Softmax(dim=1)).eval(),
        (torch.zeros(2, 1, 28, 28),),
        OUTPUT,
        input_names=["images"],
        output_names=["probabilities"],
        dynamic_shapes=({0: "batch"},),
        external_data=False,
        verbose=False,
    )
    # The exporter records stack traces, which hold local paths.
    model = onnx.load(OUTPUT)
    for node in model.graph.node:
        del node.metadata_props[:]
    onnx.save(model, OUTPUT)


def main() -> None:
    torch.manual_seed(0)
    network = make_network()
    train(network)
    images, labels = load("t10k")
    with torch.no_grad():
        correct = network.eval()(images).argmax(dim=1) == labels
    print(f"test accuracy: {correct.float().mean():.2%}")
    export(network)


if __name__ == "__main__":
    main()
