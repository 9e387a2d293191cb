"""Weights that are folded in parts, and tensors of more than 2^32 elements."""

import platform
from pathlib import Path

import numpy as np
import pytest
from cli_support import in_own_folder, kiln, tool
from harness import Graph, assert_same, compare, floats, integers, run_kiln
from ir_model import RUN_ALL

pytestmark = in_own_folder
only_in_all = pytest.mark.skipif(not RUN_ALL, reason="needs KILN_TEST_ALL=1")

# From 1 MiB a weight is folded in parts, and from 16 MiB it is freed in parts.
LARGE = 17 << 20


def check_folded(g, value, expected):
    (actual,) = run_kiln(g.model(), {}, ["--external-weights"], [value]).values()
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8"] if RUN_ALL else ["f4"])
def test_rearranged_weights(dtype):
    g, rows = Graph(), LARGE // np.dtype(dtype).itemsize // (67 * 3 * 5)
    values = integers(1, 250, rows, 67, 3, 5, dtype=np.uint8).astype(dtype)
    extra = integers(1, 250, 3, 1, 68, rows + 2, dtype=np.uint8).astype(dtype)
    x = g.Pad(g.Transpose(values, perm=[2, 3, 1, 0]), [0, 1, 0, 2, 0, 0, 1, 0])
    x = g.Slice(g.Concat(x, extra, axis=1), [-1, 1], [0, 7], [2, 1], [-1, 1])
    y = np.pad(values.transpose(2, 3, 1, 0), [(0, 0), (1, 0), (0, 1), (2, 0)])
    check_folded(g, x, np.concatenate([y, extra], 1)[:, 1:, :0:-1])


@pytest.mark.parametrize("shape", [(4099, 1091), (3, 1_500_007)], ids=str)
def test_a_weight_that_is_read_again_stays_whole(shape):
    g, values, scale = Graph(), floats(*shape[::-1]), floats(shape[0], 1)
    turned = g.Transpose(values)
    x = g.Sub(g.Mul(g.Mul(turned, scale), 3.0), turned)
    check_folded(g, x, values.T * scale * np.float32(3) - values.T)


@pytest.mark.parametrize("shape", [(1091, 4099), (33, 140_003)], ids=str)
def test_transposed_and_packed(shape):
    g, x, values = Graph(), floats(3, shape[0]), floats(*shape[::-1])
    g.Gemm(g.input(x), values, transB=1)
    (actual,) = run_kiln(g.model(), g.feeds).values()
    assert_same(actual, x @ values.T, atol=1e-3)


def test_grouped_filters_with_batch_norm():
    g = Graph()
    x = g.Conv(g.input(floats(1, 402, 3, 3)), floats(202, 201, 3, 3), group=2)
    g.BatchNormalization(x, *floats(3, 202), 1 + floats(202) ** 2)
    compare(g, [], atol=1e-3)


@only_in_all
def test_large_weights_leave_room_for_other_models():
    if platform.machine() != "x86_64":
        pytest.skip("only x86-64 has a section for them")
    g, table = Graph(), np.arange(17 << 20)
    g.Gather(table, g.input(np.array([5, len(table) - 1])))
    Path("m.onnx").write_bytes(g.model().SerializeToString())
    kiln("compile", "m.onnx", "-o", "m.so")
    assert ".lrodata" in tool("readelf", "-SW", "m.so")
    outputs = run_kiln(Path("m.so"), g.feeds, outputs=["Gather_0"])
    assert outputs["Gather_0"].tolist() == [5, len(table) - 1]


@only_in_all
@pytest.mark.parametrize("flags", [[], ["--keep-dims"]], ids=["fixed", "open"])
def test_positions_past_32_bits(flags):
    """The input is a file with holes, so it takes no memory of its own."""
    count = 2**32 + 77
    picks = np.array([3, 2**31 + 1, count - 2])
    x = np.lib.format.open_memmap("x.npy", "w+", np.uint8, (count,))
    x[picks] = 7, 8, 9
    x.flush()
    np.save("picks.npy", picks)
    g = Graph()
    source = g.input(x[:1], ["n"], "x")
    g.Gather(source, g.input(picks, name="picks"), name="picked")
    g.ReduceMax(source, name="largest")
    g.Slice(source, [-3], [2**62], name="end")
    Path("m.onnx").write_bytes(g.model().SerializeToString())
    expected = {"picked": [7, 8, 9], "largest": [9], "end": [0, 9, 0]}
    words = [f"--output={name}={name}.npy" for name in expected]
    kiln("run", "m.onnx", "--input=x=x.npy", "--input=picks=picks.npy", *words, *flags)
    assert {name: np.load(f"{name}.npy").tolist() for name in expected} == expected
