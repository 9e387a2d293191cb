"""The PyTorch modules that models are exported from, and that PyTorch is timed on.

Each gives the same weights whenever it is built.
"""

from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from models import IMAGE, Tensors
from torch import nn


def export(
    module: Any,
    example: Tensors,
    path: Path,
    open_axes: Any = None,
    outputs: tuple[str, ...] = ("y",),
) -> None:
    torch.onnx.export(
        module.eval(),
        tuple(map(torch.from_numpy, example.values())),
        path,
        input_names=list(example),
        output_names=list(outputs),
        dynamic_shapes=open_axes,
        external_data=False,
        verbose=False,
    )


def from_timm(name: str, pretrained: bool = True) -> Any:
    import timm

    torch.manual_seed(0)
    return timm.create_model(name, pretrained=pretrained)


def from_torchvision(name: str, **options: object) -> Any:
    import torchvision

    torch.manual_seed(0)
    network = torchvision.models.get_model(name, **options)
    # With the default statistics a random network's activations fade to zero,
    # and any engine would match. One pass in training mode measures real ones.
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    for layer in norms:
        layer.momentum = 1.0
        nn.init.uniform_(layer.weight, 0.5, 1.0)
        nn.init.normal_(layer.bias, 0.5, 0.3)
    if norms:
        with torch.no_grad():
            network.train()(torch.randn(4, *IMAGE))
    return network


class Encoder(nn.Module):  # type: ignore[misc]
    """A pretrained text encoder with fused attention, which gives token vectors."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModel, logging

        # It would list the weights of the head, which is left out.
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        super().__init__()
        self.model = AutoModel.from_pretrained(name, attn_implementation="sdpa")

    def forward(self, ids: Any, mask: Any, types: Any = None) -> Any:
        more = {} if types is None else {"token_type_ids": types}
        return self.model(input_ids=ids, attention_mask=mask, **more).last_hidden_state


class DecodeStep(nn.Module):  # type: ignore[misc]
    """One token of a GPT-2, with each layer's keys and values passed in and out."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModelForCausalLM

        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(name)

    def forward(self, ids: Any, positions: Any, *past: Any) -> Any:
        body = self.model.transformer
        present: list[Any] = []
        x = body.wte(ids) + body.wpe(positions)
        for block, keys, values in zip(body.h, past[::2], past[1::2], strict=True):
            query, key, value = (
                part.unflatten(2, (keys.shape[1], -1)).transpose(1, 2)
                for part in block.attn.c_attn(block.ln_1(x)).chunk(3, 2)
            )
            present += torch.cat([keys, key], 2), torch.cat([values, value], 2)
            y = nn.functional.scaled_dot_product_attention(query, *present[-2:])
            x = x + block.attn.c_proj(y.transpose(1, 2).flatten(2))
            x = x + block.mlp(block.ln_2(x))
        return self.model.lm_head(body.ln_f(x)), *present


def build_mlp(*widths: int) -> Any:
    torch.manual_seed(0)
    layers: list[Any] = []
    for before, after in zip(widths, widths[1:], strict=False):
        layers += nn.Linear(before, after), nn.ReLU()
    return nn.Sequential(*layers[:-1])


def build_cnn() -> Any:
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
    return nn.Sequential(layers)
