"""The models, batches and losses that a training step is timed on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from models import CNN, MLP784, MODELS, Model, Tensors, random_tokens

# Low enough that no model learns its one batch by heart while it is timed.
LEARNING_RATE = 1e-4


@dataclass(frozen=True)
class Task:
    title: str
    model: Model
    loss: str
    make_batch: Callable[[], Tensors]
    """The model's inputs, and `labels`."""

    @property
    def name(self) -> str:
        return self.model.name


def with_classes(model: Model, batch: int) -> Tensors:
    labels = np.random.default_rng(1).integers(0, 10, batch)
    return {**model.inputs(batch), "labels": labels}


def tokens_with_targets() -> Tensors:
    labels = np.random.default_rng(1).standard_normal((8, 64, 384), dtype=np.float32)
    return {**random_tokens(8, 64), "labels": labels}


TASKS = {
    task.name: task
    for task in (
        Task("CNN, batch 64", CNN, "cross-entropy", partial(with_classes, CNN, 64)),
        Task(
            "MLP 784-512-512-10, batch 128",
            MLP784,
            "cross-entropy",
            partial(with_classes, MLP784, 128),
        ),
        Task("MiniLM, 8x64 tokens", MODELS["minilm"], "mse", tokens_with_targets),
    )
}
