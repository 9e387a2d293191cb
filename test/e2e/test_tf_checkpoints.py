"""Checkpoints whose checksums hold, but which make no sense or lead elsewhere."""

import os
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from cli_support import in_own_folder, kiln, refusal
from tf_graph import Graph, Shape
from tf_models import DATA

pytestmark = in_own_folder

VALUES = np.float32([1, 2, 3, 4]).tobytes()


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def varints(*numbers):
    out = bytearray()
    for n in numbers:
        while n > 127:
            out.append(n & 127 | 128)
            n >>= 7
        out.append(n)
    return bytes(out)


def nested(field, content):
    return varints(field << 3 | 2, len(content)) + content


def entry(size, offset=None, slices=()):
    """A float32 vector that is stored from `offset` on, or else in slices."""
    message = varints(8, 1) + nested(2, nested(2, varints(8, size)))
    for start, length in slices:
        message += nested(7, nested(1, varints(8, start, 16, length)))
    if offset is not None:
        stored = VALUES[offset : offset + 4 * size]
        message += varints(32, offset, 40, 4 * size, 53) + checksum(stored)
    return message


def sliced(size, *slices):
    """The entries of "v" in `slices`, each a start and a length."""
    entries, offset = {b"v": entry(size, slices=slices)}, 0
    for start, length in dict.fromkeys(slices):
        entries[b"\0v\0\1\1\1" + bytes([128 + start, 128 + length])] = entry(
            length, offset
        )
        offset += 4 * length
    return entries


def block(entries):
    body, last = b"", b""
    for key, value in entries.items():
        shared = len(os.path.commonprefix([last, key]))
        body += varints(shared, len(key) - shared, len(value)) + key[shared:] + value
        last = key
    body += struct.pack("<II", 0, 1) + b"\0"
    return body + checksum(body)


def restore(entries, size=4, copies=1):
    """Writes a checkpoint, and gives the command that prints its variable."""
    data = block({b"": varints(8, 1)} | entries)
    index = block({bytes([i]): varints(0, len(data) - 5) for i in range(copies)})
    footer = varints(0, 0, len(data), len(index) - 5).ljust(40, b"\0")
    magic = struct.pack("<Q", 0xDB4775248B80FB57)
    Path("c.index").write_bytes(data + index + footer + magic)
    Path("c.data-00000-of-00001").write_bytes(VALUES)
    graph = Graph()
    graph.VariableV2(name="v", dtype=np.float32, shape=Shape([size]))
    model = graph.save("g.pbtxt")
    return "run", model, "--interpret", "--restore", "c", "--output", "v=v.npy"


def test_sound_slices():
    kiln(*restore(sliced(4, (3, 1), (0, 3))))
    assert np.load("v.npy").tolist() == [2, 3, 4, 1]


CASES = {
    "huge": ({"entries": {b"v": entry(2**36, 0)}, "size": 2**36}, "is truncated"),
    "huge whole": ({"entries": sliced(2**36, (0, 4)), "size": 2**36}, "have 4 of its"),
    "slice twice": ({"entries": sliced(4, (0, 2), (0, 2))}, "have 2 of its 4"),
    "slices overlap": ({"entries": sliced(4, (0, 3), (1, 1))}, "'c' overlap"),
    "slice outside": ({"entries": sliced(4, (1, 4))}, "does not fit 'v'"),
    "shared bytes": (
        {"entries": {b"v": entry(4, 0), b"w": entry(1, 4)}},
        "'v' and 'w' overlap",
    ),
    "block twice": ({"entries": {b"v": entry(4, 0)}, "copies": 2}, "blocks overlap"),
    "long keys": (
        {"entries": {b"k" * 2000 + bytes([i]): b"" for i in range(200)}},
        "entries are too long",
    ),
}


@pytest.mark.parametrize(("checkpoint", "phrase"), CASES.values(), ids=CASES)
def test_senseless_checkpoint(checkpoint, phrase):
    assert phrase in refusal(*restore(**checkpoint))


@pytest.mark.parametrize(
    "name", ["variables", "variables/variables.index", "variables/*.data-*"]
)
def test_saved_model_stays_in_its_folder(name):
    (path,) = Path(shutil.copytree(DATA / "rings", "rings")).glob(name)
    path.symlink_to(path.rename("elsewhere").absolute())
    assert "outside the model's folder" in refusal("compile", "rings", "-o", "m.o")
    kiln("compile", "rings", "--restore", "rings", "--emit", "graph")


@pytest.mark.parametrize("name", ["saved_model.pb", "variables/variables.index"])
def test_saved_model_with_a_pipe(name):
    path = Path(shutil.copytree(DATA / "rings", "rings"), name)
    path.unlink()
    os.mkfifo(path)
    message = refusal("compile", "rings", "-o", "m.o", timeout=60)
    assert "is not an ordinary file" in message


@pytest.mark.parametrize("start", ["..", "{here}"])
def test_list_of_checkpoints_stays_in_its_folder(start):
    shutil.copytree(DATA / "regression", "other")
    Path("own").mkdir()
    prefix = start.format(here=Path.cwd()) + "/other/model-7"
    Path("own/checkpoint").write_text(f'model_checkpoint_path: "{prefix}"')
    words = "compile", DATA / "regression.pb", "--output", "y", "--emit", "graph"
    assert "outside the model's folder" in refusal(*words, "--restore", "own")
    kiln(*words, "--restore", "other/model-7")
