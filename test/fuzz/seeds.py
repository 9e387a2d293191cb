"""Makes the valid inputs that fuzzing starts from. Bundle.h has their format.

Most are the models of the end-to-end tests: as a pytest plugin, this module takes
the first model that each test gives to kiln, and skips the rest of the test.
"""

import gzip
import hashlib
import io
import json
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import tf_seeds
from onnx import numpy_helper

ROOT = Path(__file__).resolve().parents[2]
KILN = ROOT / "build/bin/kiln"
DATA = ROOT / "test/e2e/data"
TF = DATA / "tensorflow"
MAX_BYTES = 1 << 16
RECORDED = ["test_onnx_[!c]*", "test_onnx_control*", "test_tf_[!l]*", "test_quantized"]


def add(folder, reader, main, parts=None, limit=MAX_BYTES):
    for name, content in (parts or {}).items():
        main += f"\n==kiln== {name}\n".encode() + content
    if len(main) <= limit:
        (folder / reader).mkdir(parents=True, exist_ok=True)
        (folder / reader / hashlib.sha1(main).hexdigest()).write_bytes(main)


def add_onnx(folder, model, feeds):
    """Small inputs become constants, since many ops need them to be."""
    graph = model.graph
    for info in list(graph.input)[1:]:
        value = feeds.get(info.name)
        if value is not None and value.size <= 8 and value.ndim <= 1:
            graph.initializer.append(numpy_helper.from_array(value, info.name))
            graph.input.remove(info)
    add(folder, "onnx", model.SerializeToString(), limit=MAX_BYTES // 8)


def add_node_tests(folder, step):
    for test in sorted(Path(os.environ["KILN_ONNX_TESTS"]).iterdir())[::step]:
        model, feeds = onnx.load(test / "model.onnx"), {}
        for i, info in enumerate(model.graph.input):
            if info.type.HasField("tensor_type"):
                tensor = onnx.load_tensor(test / f"test_data_set_0/input_{i}.pb")
                feeds[info.name] = numpy_helper.to_array(tensor)
        if "_expanded" not in test.name:
            add_onnx(folder, model, feeds)


def to_binary(text):
    schema = ["-I", ROOT / "lib/Import/TF", "TFFormat.proto"]
    words = ["protoc", "--encode=kiln.tf.proto.Graph", *schema]
    with subprocess.Popen(words, stdin=-1, stdout=-1, stderr=-1) as protoc:
        return protoc.communicate(text)[0] or text


def add_graph(folder, text, flags):
    if len(text) < 2 * MAX_BYTES:
        parts = {"flags": "".join(f"{flag} {name}\n" for flag, name in flags).encode()}
        add(folder, "graphdef", to_binary(text.encode()), parts, MAX_BYTES // 4)


def record(words, **_):
    """Stands in for subprocess.run."""
    folder = Path(os.environ["KILN_SEEDS"])
    words = list(map(str, words))
    model = Path(words[2]) if len(words) > 2 else Path()
    flags = list(zip(words, words[1:], strict=False))
    if model.suffix == ".onnx" and model.is_file():
        pairs = [value.split("=") for flag, value in flags if flag == "--input"]
        feeds = {pair[0]: np.load(pair[1]) for pair in pairs if len(pair) == 2}
        add_onnx(folder, onnx.load(model, load_external_data=False), feeds)
    elif model.suffix == ".pbtxt" and model.is_file():
        kept = ("--output", "--init", "--run", "--grad", "--wrt")
        given = [(f, value.split("=")[0]) for f, value in flags if f in kept]
        others = [pair for pair in given if pair[0] != "--output"]
        text = model.read_text(errors="replace")
        for output in [pair for pair in given if pair[0] == "--output"][:200]:
            chosen = [output, *others]
            part = tf_seeds.prune(text, [name for _, name in chosen])
            add_graph(folder, part, chosen)
        add_graph(folder, text, given)
    pytest.skip("recorded")


def pytest_runtest_setup():
    subprocess.run = record


def add_recorded(folder, names=RECORDED):
    for text, output in tf_seeds.single_ops():
        add_graph(folder, text, [("--output", output)])
    tests = [t for name in names for t in (ROOT / "test/e2e").glob(name + ".py")]
    words = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "seeds", *tests]
    variables = {"KILN_SEEDS": str(folder), "PYTHONPATH": str(Path(__file__).parent)}
    subprocess.run(words, env=os.environ | variables, stdout=subprocess.DEVNULL)


def add_ir(folder, step):
    with tempfile.TemporaryDirectory() as scratch:
        graph, weights = Path(scratch, "g.mlir"), Path(scratch, "g.safetensors")
        for model in sorted((folder / "onnx").iterdir())[::step]:
            weights.write_bytes(b"")
            words = [KILN, "compile", model, "--emit", "graph", "-o", graph]
            if subprocess.run(words, capture_output=True).returncode == 0:
                parts = {"model.safetensors": weights.read_bytes()}
                add(folder, "ir", graph.read_bytes(), parts, MAX_BYTES // 8)
    parts = {"model.safetensors": (DATA / "dense-v1.safetensors").read_bytes()}
    add(folder, "ir", (DATA / "dense-v1.mlir").read_bytes(), parts)


def add_tensorflow(folder):
    for model in (TF / "rings", TF / "tally", TF / "legacy"):
        files = model.glob("variables/*")
        parts = {f"variables/{file.name}": file.read_bytes() for file in files}
        main = next(model.glob("saved_model.*")).read_bytes()
        add(folder, "savedmodel", main, parts)
    flags = {"flags": b"--output y\n--run train\n--output loss\n--init init"}
    add(folder, "graphdef", (TF / "regression.pb").read_bytes(), flags)
    for graph, prefix in [
        (TF / "regression.pb", TF / "regression/model-7"),
        (TF / "partitioned.meta", TF / "partitioned"),
    ]:
        parts = {"flags": b"--output y", "model.pb": graph.read_bytes()}
        for shard in prefix.parent.glob(prefix.name + ".data-*"):
            parts["saved" + shard.suffix] = shard.read_bytes()
        add(folder, "tf-checkpoint", Path(f"{prefix}.index").read_bytes(), parts)


def saved(save, *arrays, **options):
    file = io.BytesIO()
    save(file, *arrays, **options)
    return file.getvalue()


def add_arrays(folder):
    base = np.arange(24).reshape(2, 3, 4)
    arrays = [base.astype(code) for code in ("?", "u1", ">i2", "<f2", "<f4", ">f8")]
    arrays += [np.asfortranarray(base), np.float32(1), np.zeros((0, 3))]
    for array in arrays:
        add(folder, "npy", saved(np.save, array))
        add(folder, "npz", saved(np.savez, array, base))
        add(folder, "npz", saved(np.savez_compressed, array))
    add(folder, "npy", saved(np.lib.format.write_array, base, version=(3, 0)))
    for code, dtype in {8: "u1", 11: ">i2", 13: ">f4", 14: ">f8"}.items():
        idx = struct.pack(">HBB3I", 0, code, 3, *base.shape)
        idx += base.astype(dtype).tobytes()
        add(folder, "idx", idx)
        add(folder, "idx", gzip.compress(idx, mtime=0))

    checkpoint = (
        ROOT / "test/unit/Runtime/data/checkpoint-v1.safetensors"
    ).read_bytes()
    end = 8 + int.from_bytes(checkpoint[:8], "little")
    header = json.loads(checkpoint[8:end]) | {"__metadata__": {"kiln.frozen.v": ""}}
    text = json.dumps(header).encode()
    weights = len(text).to_bytes(8, "little") + text + checkpoint[end:]
    for reader in ("checkpoint", "safetensors"):
        add(folder, reader, checkpoint)
        add(folder, reader, weights)
    add(folder, "safetensors", (DATA / "dense-v1.safetensors").read_bytes())


def make(folder, is_whole):
    """Gives each reader a folder of seeds. All of them take half a minute."""
    add_arrays(folder)
    add_tensorflow(folder)
    add_node_tests(folder, step=1 if is_whole else 40)
    if is_whole:
        add_recorded(folder)
    add_ir(folder, step=4)
