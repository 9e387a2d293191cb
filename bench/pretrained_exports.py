"""Exports pretrained models of `transformers` to ONNX, with their sizes open.

The wrappers only flatten arguments: each model runs its own `forward`.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from models import USES_TORCH_EXPORT
from torch import nn
from transformers import DynamicCache, EncoderDecoderCache

# An input's example, and the names of its open axes.
Inputs = dict[str, tuple[Any, dict[int, str]]]


class Wrapper(nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs)


def load(kind: str, repository: str) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return getattr(transformers, kind).from_pretrained(repository).eval()


def export(
    model: Any,
    function: Callable[..., Any],
    inputs: Inputs,
    outputs: list[str],
    path: Path,
) -> None:
    axes = {name: names for name, (_, names) in inputs.items()}
    # Tracing is faster than torch.export, and is what Optimum does.
    options = (
        {"dynamic_shapes": (tuple(axes.values()),), "external_data": False}
        if USES_TORCH_EXPORT
        else {"dynamic_axes": axes, "dynamo": False, "opset_version": 18}
    )
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Wrapper(model, function).eval(),
            tuple(example for example, _ in inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=outputs,
            verbose=False,
            **options,
        )


def tokens(length: int = 5, axis: str = "length") -> tuple[Any, dict[int, str]]:
    return torch.ones(2, length, dtype=torch.int64), {0: "batch", 1: axis}


def describe_past(layers: int, heads: int, features: int) -> Inputs:
    return {
        f"past.{layer}.{part}": (
            torch.zeros(2, heads, 3, features),
            {0: "batch", 2: "past"},
        )
        for layer in range(layers)
        for part in ("key", "value")
    }


def name_results(past: Inputs) -> list[str]:
    return ["logits", *(name.replace("past", "present") for name in past)]


def make_cache(past: tuple[Any, ...]) -> Any:
    cache = DynamicCache()
    for layer, pair in enumerate(zip(past[::2], past[1::2], strict=True)):
        cache.update(*pair, layer)
    return cache


def list_cache(cache: Any) -> list[Any]:
    return [part for layer in cache.layers for part in (layer.keys, layer.values)]


def bert(repository: str, path: Path) -> None:
    model = load("AutoModel", repository)

    def run(ids: Any, mask: Any, types: Any) -> Any:
        result = model(input_ids=ids, attention_mask=mask, token_type_ids=types)
        return result.last_hidden_state, result.pooler_output

    names = "input_ids", "attention_mask", "token_type_ids"
    export(model, run, {name: tokens() for name in names}, ["hidden", "pooled"], path)


def gpt2(repository: str, path: Path) -> None:
    model = load("AutoModelForCausalLM", repository)
    config = model.config

    def run(ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
        cache = make_cache(past)
        logits = model(
            input_ids=ids,
            attention_mask=mask,
            position_ids=positions,
            past_key_values=cache,
        ).logits
        return logits, *list_cache(cache)

    past = describe_past(config.n_layer, config.n_head, config.n_embd // config.n_head)
    inputs = {
        "input_ids": tokens(),
        "attention_mask": tokens(8, "total"),
        "position_ids": tokens(),
    }
    export(model, run, inputs | past, name_results(past), path)


def t5_encoder(repository: str, path: Path) -> None:
    model = load("T5EncoderModel", repository)

    def run(ids: Any, mask: Any) -> Any:
        return model(input_ids=ids, attention_mask=mask).last_hidden_state

    inputs = {"input_ids": tokens(), "attention_mask": tokens()}
    export(model, run, inputs, ["encoded"], path)


def export_decoder(model: Any, more: Inputs, path: Path) -> None:
    """A step of an encoder-decoder, which has a cache for its own tokens."""
    config = model.config
    heads = config.num_attention_heads

    def run(ids: Any, encoded: Any, *rest: Any) -> Any:
        cache = make_cache(rest[len(more) :])
        logits = model(
            decoder_input_ids=ids,
            encoder_outputs=(encoded,),
            past_key_values=EncoderDecoderCache(cache, DynamicCache()),
            **dict(zip(more, rest, strict=False)),
        ).logits
        return logits, *list_cache(cache)

    past = describe_past(config.num_hidden_layers, heads, config.d_model // heads)
    inputs = {
        "input_ids": tokens(),
        "encoded": (torch.zeros(2, 7, config.d_model), {0: "batch", 1: "source"}),
    }
    export(model, run, inputs | more | past, name_results(past), path)


def t5_decoder(repository: str, path: Path) -> None:
    model = load("T5ForConditionalGeneration", repository)
    export_decoder(model, {"attention_mask": tokens(7, "source")}, path)


def whisper_encoder(repository: str, path: Path) -> None:
    model = load("WhisperModel", repository).encoder
    inputs = {"features": (torch.zeros(2, 80, 3000), {0: "batch"})}
    export(model, lambda x: model(x).last_hidden_state, inputs, ["encoded"], path)


def whisper_decoder(repository: str, path: Path) -> None:
    export_decoder(load("WhisperForConditionalGeneration", repository), {}, path)


def vit(repository: str, path: Path) -> None:
    model = load("AutoModelForImageClassification", repository)
    inputs = {"pixels": (torch.zeros(2, 3, 224, 224), {0: "batch"})}
    export(model, lambda x: model(x).logits, inputs, ["logits"], path)


def detr(repository: str, path: Path) -> None:
    model = load("AutoModelForObjectDetection", repository)

    def run(pixels: Any, mask: Any) -> Any:
        result = model(pixel_values=pixels, pixel_mask=mask)
        return result.logits, result.pred_boxes

    inputs = {
        "pixels": (torch.zeros(2, 3, 96, 128), {0: "batch", 2: "height", 3: "width"}),
        "pixel_mask": (
            torch.ones(2, 96, 128, dtype=torch.int64),
            {0: "batch", 1: "height", 2: "width"},
        ),
    }
    export(model, run, inputs, ["logits", "boxes"], path)
