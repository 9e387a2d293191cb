"""Checks pretrained models from Hugging Face against ONNX Runtime.

Each file is compiled once, with its sizes open, and called at several sizes.
"""

import json
import resource
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from engines import KILN, ROOT, TOLERANCE, measure_error
from models import (
    MINILM,
    USES_TORCH_EXPORT,
    Tensors,
    cache,
    download,
    load_tokenizer,
    random_tokens,
)
from numpy.typing import NDArray

sys.path.insert(0, str(ROOT / "tools/python"))
import kiln

Arrays = list[NDArray[Any]]

BERT = "google-bert/bert-base-uncased"
GPT2 = "openai-community/gpt2"
T5 = "google-t5/t5-small"
WHISPER = "openai/whisper-tiny"
VOICES, VOICE = (
    "rhasspy/piper-voices",
    "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
)
# "The quick brown fox jumps over the lazy dog." and "Good morning."
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ.", "ɡˈʊd mˈɔːɹnɪŋ."

# In float32, each engine is about 1e-4 from the voice's float64 result.
PIPER_LIMIT = 1e-3
# One activation that rounds the other way changes those after it. ONNX Runtime
# differs from itself by 3.5e-2 when its optimisations are turned off.
QUANTIZED_LIMIT = 1e-1


def exported(function: str, repository: str) -> Path:
    """The file that a function of pretrained_exports.py writes."""

    def make(path: Path) -> None:
        import pretrained_exports

        getattr(pretrained_exports, function)(repository, path)

    folder = "pretrained/torch-export" if USES_TORCH_EXPORT else "pretrained"
    return cache(f"{folder}/{function}.onnx", make)


def pad(rows: list[list[int]], left: bool = False) -> Tensors:
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    mask = np.zeros_like(ids)
    for i, row in enumerate(rows):
        used = slice(-len(row), None) if left else slice(len(row))
        ids[i, used], mask[i, used] = row, 1
    return {"input_ids": ids, "attention_mask": mask}


def get_children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass
class Comparison:
    """One file in both engines, on one thread each. Times are CPU seconds."""

    title: str
    path: Path
    limit: float = TOLERANCE
    error: float = 0
    kiln_seconds: float = 0
    reference_seconds: float = 0
    shapes: set[tuple[tuple[int, ...], ...]] = field(default_factory=set)
    texts: list[str] = field(default_factory=list)
    """What a decoder wrote."""
    is_same_text: bool = True

    def __post_init__(self) -> None:
        start = get_children_seconds()
        self.kiln = kiln.compile(self.path, compiler=KILN, threads=1)
        self.compile_seconds = get_children_seconds() - start

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(self.path, options)

    def call(
        self, inputs: Tensors, reference_inputs: Tensors | None = None
    ) -> tuple[Arrays, Arrays]:
        """The outputs of kiln and of ONNX Runtime, which may have its own inputs."""
        start = time.process_time()
        actual = list(self.kiln.entry.call(inputs))
        middle = time.process_time()
        expected = self.session.run(None, reference_inputs or inputs)
        self.reference_seconds += time.process_time() - middle
        self.kiln_seconds += middle - start
        self.error = max(self.error, measure_error(actual, expected))
        self.shapes.add(tuple(array.shape for array in inputs.values()))
        return actual, expected

    def generate(
        self,
        ids: NDArray[Any],
        get_more: Callable[[int], Tensors],
        steps: int,
        tokenizer: Any,
        end: int | None = None,
    ) -> None:
        """Decodes greedily. Each engine has its own cache, which starts empty.

        `get_more` gives the other inputs of a step.
        """
        empty = {
            x.name: np.zeros((len(ids), x.shape[1], 0, x.shape[3]), np.float32)
            for x in self.session.get_inputs()
            if x.name.startswith("past.")
        }
        caches = [empty, empty]
        rows = np.zeros((len(ids), 0), np.int64)
        for step in range(steps):
            shared = {"input_ids": ids} | get_more(step)
            results = self.call(*(shared | past for past in caches))
            caches = [dict(zip(empty, result[1:], strict=True)) for result in results]
            ids, expected = (result[0][:, -1:].argmax(-1) for result in results)
            self.is_same_text &= bool((ids == expected).all())
            rows = np.hstack([rows, ids])
            if (rows == end).any(axis=1).all():
                break
        for row in rows.tolist():
            kept = row[: row.index(end)] if end in row else row
            self.texts.append(tokenizer.decode(kept).strip())

    @property
    def is_ok(self) -> bool:
        return self.error <= self.limit and self.is_same_text

    def close(self) -> None:
        self.kiln.close()
        del self.session


def check_encoder(
    title: str, fetch: Callable[[], Path], limit: float = TOLERANCE
) -> Iterator[Comparison]:
    model = Comparison(title, fetch(), limit)
    for batch, length in (1, 1), (3, 37), (1, 128):
        model.call(random_tokens(batch, length))
    yield model


def optimize_minilm(path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    model = optimize_model(str(MINILM.fetch()), "bert", 12, 384, opt_level=0)
    assert model.is_fully_optimized(), model.get_fused_operator_statistics()
    model.save_model_to_file(str(path))


def check_gpt2() -> Iterator[Comparison]:
    model = Comparison("GPT-2 with its cache", exported("gpt2", GPT2))
    tokenizer = load_tokenizer(GPT2)

    def get_more(prompt_mask: NDArray[Any], step: int) -> Tensors:
        mask = np.pad(prompt_mask, [(0, 0), (0, step)], constant_values=1)
        positions = np.maximum(mask.cumsum(1) - 1, 0)
        return {
            "attention_mask": mask,
            "position_ids": positions[:, -1:] if step else positions,
        }

    for prompts, steps in (
        (["The capital of France is"], 20),
        (["A compiler is a program that", "Once upon"], 8),
    ):
        inputs = pad([tokenizer.encode(text).ids for text in prompts], left=True)
        more = partial(get_more, inputs["attention_mask"])
        model.generate(inputs["input_ids"], more, steps, tokenizer)
    yield model


def check_t5() -> Iterator[Comparison]:
    encoder = Comparison("T5-small, encoder", exported("t5_encoder", T5))
    decoder = Comparison("T5-small, decoder", exported("t5_decoder", T5))
    tokenizer = load_tokenizer(T5)

    def translate(*texts: str) -> None:
        inputs = pad([tokenizer.encode(text).ids for text in texts])
        more = {
            "encoded": encoder.call(inputs)[0][0],
            "attention_mask": inputs["attention_mask"],
        }
        start = np.zeros((len(texts), 1), np.int64)
        decoder.generate(start, lambda _: more, 20, tokenizer, end=1)

    translate("translate English to German: The house is wonderful.")
    translate(
        "translate English to French: The weather is cold today, so I stay at home.",
        "translate English to German: Thank you.",
    )
    yield from (encoder, decoder)


def encode_phonemes(texts: tuple[str, ...]) -> Tensors:
    """The inputs of a Piper voice, with both kinds of noise set to zero."""
    symbols = json.loads(download(VOICES, VOICE + ".json").read_text("utf-8"))
    ids = symbols["phoneme_id_map"]
    rows = pad([[ids[c][0] for c in "_".join(f"^{text}$")] for text in texts])
    return {
        "input": rows["input_ids"],
        "input_lengths": rows["attention_mask"].sum(1),
        "scales": np.array([0, 1, 0], np.float32),
    }


def check_piper() -> Iterator[Comparison]:
    model = Comparison("Piper, LJSpeech medium", download(VOICES, VOICE), PIPER_LIMIT)
    for texts in PHONEMES[:1], PHONEMES[1:], (PHONEMES[1], "jˈɛs."):
        model.call(encode_phonemes(texts))
    yield model


def record_speech(path: Path) -> None:
    """Saves Whisper's features of Piper's speech, as ONNX Runtime makes it."""
    from transformers import WhisperFeatureExtractor

    voice = onnxruntime.InferenceSession(download(VOICES, VOICE))
    clips = []
    for text in PHONEMES:
        sound = voice.run(None, encode_phonemes((text,)))[0].ravel()
        times = np.arange(0, len(sound), 22050 / 16000)
        clips.append(np.interp(times, np.arange(len(sound)), sound))
    extract = WhisperFeatureExtractor.from_pretrained(WHISPER)
    np.save(path, np.float32(extract(clips, sampling_rate=16000).input_features))


def check_whisper() -> Iterator[Comparison]:
    encoder, decoder = (
        Comparison(f"Whisper-tiny, {part}", exported(f"whisper_{part}", WHISPER))
        for part in ("encoder", "decoder")
    )
    tokenizer = load_tokenizer(WHISPER)
    *prompt, end = (
        tokenizer.token_to_id(f"<|{name}|>")
        for name in (
            "startoftranscript",
            "en",
            "transcribe",
            "notimestamps",
            "endoftext",
        )
    )

    def transcribe(features: NDArray[Any]) -> None:
        more = {"encoded": encoder.call({"features": features})[0][0]}
        start = np.array([prompt] * len(features))
        decoder.generate(start, lambda _: more, 16, tokenizer, end)

    features = np.load(cache("pretrained/speech.npy", record_speech))
    transcribe(features[1:])
    transcribe(features)
    yield from (encoder, decoder)


def random_pixels(batch: int, height: int, width: int) -> NDArray[Any]:
    return np.random.default_rng(0).standard_normal(
        (batch, 3, height, width), np.float32
    )


def check_vit() -> Iterator[Comparison]:
    path = exported("vit", "google/vit-base-patch16-224")
    model = Comparison("ViT-B/16", path)
    for batch in 1, 2:
        model.call({"pixels": random_pixels(batch, 224, 224)})
    yield model


def check_detr() -> Iterator[Comparison]:
    model = Comparison("DETR", exported("detr", "facebook/detr-resnet-50"))
    for batch, height, width in (1, 320, 416), (2, 203, 171):
        mask = np.ones((batch, height, width), np.int64)
        mask[1:, 150:] = mask[1:, :, 110:] = 0
        model.call({"pixels": random_pixels(batch, height, width), "pixel_mask": mask})
    yield model


CHECKS: dict[str, Callable[[], Iterator[Comparison]]] = {
    "bert": partial(check_encoder, "BERT-base", partial(exported, "bert", BERT)),
    "gpt2": check_gpt2,
    "t5": check_t5,
    "whisper": check_whisper,
    "vit": check_vit,
    "detr": check_detr,
    "piper": check_piper,
    "minilm-fused": partial(
        check_encoder,
        "MiniLM, fused by ONNX Runtime",
        partial(cache, "pretrained/minilm_fused.onnx", optimize_minilm),
    ),
    "minilm-int8": partial(
        check_encoder,
        "MiniLM, quantized",
        partial(download, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
        QUANTIZED_LIMIT,
    ),
}


def check_pretrained(names: list[str]) -> int:
    """Prints a table, and what the decoders wrote. Returns how many failed."""
    print(
        "| Model | Sizes | Error | Limit | Compile, s | kiln, s | ONNX Runtime, s "
        "| Result |\n| --- | ---: | ---: | ---: | ---: | ---: | ---: | --- |"
    )
    failures, texts = 0, []
    for name in names:
        for model in CHECKS[name]():
            result = "ok" if model.is_ok else "FAILED"
            if model.texts:
                result += ", same text" if model.is_same_text else ", other text"
            print(
                f"| {model.title} | {len(model.shapes)} | {model.error:.1e} "
                f"| {model.limit:.0e} | {model.compile_seconds:.1f} "
                f"| {model.kiln_seconds:.2f} | {model.reference_seconds:.2f} "
                f"| {result} |",
                flush=True,
            )
            failures += not model.is_ok
            texts += [f"- {model.title}: {text!r}" for text in model.texts]
            model.close()
    if texts:
        print("", *texts, sep="\n")
    return failures
