"""Tensor files as NumPy writes them, passed through a graph that changes nothing."""

import io
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli_support import in_own_folder, kiln, refusal
from harness import KILN

pytestmark = in_own_folder
RUN = ["run", "same.mlir", "--interpret", "--output", "y=y.npy"]
BLOCK = np.arange(24).reshape(2, 3, 4)
ELEMENTS = {"bool": "i1"} | {
    f"{kind}{bits}": f"{prefix}{bits}"
    for kind, prefix in [("int", "i"), ("uint", "ui"), ("float", "f")]
    for bits in [8, 16, 32, 64]
    if (kind, bits) != ("float", 8)
}


def save_identity(element, rank, name="x"):
    sizes = ", ".join(f"n{axis}" for axis in range(rank))
    Path("same.mlir").write_text(f"""
        !t = !kiln.tensor<[{sizes}], {element}>
        func.func @same(%x: !t {{kiln.name = "{name}"}}) -> (!t {{kiln.name = "y"}}) {{
          return %x : !t
        }}""")


def assert_result(expected):
    np.testing.assert_array_equal(np.load("y.npy"), expected, strict=True)


@pytest.mark.parametrize("name", ELEMENTS)
def test_every_type_in_the_other_order_and_byte_order(name):
    save_identity(ELEMENTS[name], 3)
    np.save("x.npy", np.asfortranarray(BLOCK, np.dtype(name).newbyteorder(">")))
    kiln(*RUN, "--input", "x=x.npy")
    assert_result(BLOCK.astype(name))


@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0, 2), (70000,)])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_shapes_and_header_versions(shape, version):
    save_identity("f32", len(shape))
    array = np.random.default_rng(0).random(shape, np.float32)
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    kiln(*RUN, "--input", "x=x.npy")
    assert_result(array)


@pytest.mark.parametrize(
    ("element", "given", "expected"),
    [
        ("f32", np.float64([0.1]), np.float32([0.1])),
        ("i32", np.int64([-(2**31)]), np.int32([-(2**31)])),
        ("bf16", np.float32([1.003]), np.float32([1])),
    ],
)
def test_types_that_are_converted(element, given, expected):
    save_identity(element, 1)
    np.save("x.npy", given)
    kiln(*RUN, "--input", "x=x.npy")
    assert_result(expected)


@pytest.mark.parametrize(
    ("array", "phrase"),
    [
        (np.int64([2**31]), "2147483648"),
        (np.float32([1]), 'astype("int32")'),
        (np.array([{}]), "Python objects"),
        (np.array(["a"]), "strings"),
        (np.array([1j]), "complex"),
        (np.zeros(1, [("a", "i4")]), "structured"),
    ],
)
def test_types_that_are_refused(array, phrase):
    save_identity("i32", 1)
    np.save("x.npy", array)
    assert phrase in refusal(*RUN, "--input", "x=x.npy")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("name", ["x", "层/größe:0=a,b.npy"])
def test_archives(save, name):
    save_identity("i64", 1, name)
    array = np.arange(300_000) % 1000
    save("all.npz", **{name: array})
    kiln(*RUN, "--inputs", "all.npz")
    assert_result(array)


def test_an_input_overrides_the_archive():
    save_identity("i64", 3)
    np.savez("all.npz", x=BLOCK)
    np.save("x.npy", -BLOCK)
    kiln(*RUN, "--input", "x=x.npy", "--inputs", "all.npz")
    assert_result(-BLOCK)


def test_the_two_formats_are_told_apart():
    save_identity("i64", 3)
    np.savez("all.npz", x=BLOCK)
    np.save("x.npy", BLOCK)
    assert "give it to --inputs" in refusal(*RUN, "--input", "x=all.npz")
    assert "--input NAME=FILE" in refusal(*RUN, "--inputs", "x.npy")


def test_pipes():
    save_identity("i64", 3)
    np.save("x.npy", BLOCK)
    command = [KILN, *RUN[:3], "--input", "x=/dev/stdin", "--output", "y=/dev/stdout"]
    given = Path("x.npy").read_bytes()
    done = subprocess.run(command, input=given, capture_output=True, check=True)
    np.testing.assert_array_equal(np.load(io.BytesIO(done.stdout)), BLOCK)


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.float32(0.1), "float32[]\n0.1"),
        (np.zeros((2, 0), bool), "bool[2, 0]\n[]"),
        (np.uint64([2**64 - 1]), "uint64[1]\n[18446744073709551615]"),
        (
            np.float32([[1, np.nan], [-np.inf, -0.0]]),
            "float32[2, 2]\n[[   1,  nan],\n [-inf,   -0]]",
        ),
        (np.arange(2000), "int64[2000]\n[   0,    1,    2, ..., 1997, 1998, 1999]"),
    ],
)
def test_printing(array, text):
    save_identity(ELEMENTS[array.dtype.name], array.ndim)
    np.save("x.npy", array)
    assert kiln(*RUN[:3], "--input", "x=x.npy") == f"y: {text}\n"
