"""Weights that are folded in parts, and tensors of more than 2^32 elements."""

import platform
import re
from pathlib import Path

import numpy as np
import pytest
from c_models import link
from cli_support import in_own_folder, kiln, refusal, tool
from harness import Graph, assert_same, compare, floats, integers, run_kiln
from ir_model import RUN_ALL
from onnx import numpy_helper

pytestmark = in_own_folder
only_in_all = pytest.mark.skipif(not RUN_ALL, reason="needs KILN_TEST_ALL=1")

# From 1 MiB a weight is folded in parts, and from 16 MiB it is freed in parts.
LARGE = 17 << 20

# With the 136 MiB of its model, this has more than 2 GiB of data.
CROWDED_HOST = """
#include "m.h"
char other_data[2000 << 20];
int main(void) {
  kiln_instance *m;
  int64_t picks[] = {5, (17 << 20) - 1}, picked[2];
  return kiln_create(&m_model, NULL, &m) || m_run(m, picks, picked) ||
         picked[0] != picks[0] || picked[1] != picks[1] || other_data[7];
}
"""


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


def test_a_weight_beside_a_splat_too_large_to_expand_on_sight():
    g, count = Graph(), 2**26 + 1
    seven = numpy_helper.from_array(np.uint8([7]))
    table = np.resize(np.arange(100, 200, dtype=np.uint8), count + 1)
    joined = g.Concat(table, g.ConstantOfShape([count], value=seven), axis=0)
    picked = g.Gather(joined, g.input(np.int64([3, count + 1, 2 * count])))
    actual = run_kiln(g.model(), g.feeds, ["--external-weights"])[picked]
    assert actual.tolist() == [103, 7, 7]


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


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_argmax_stores_no_positions(dtype):
    g, x = Graph(), integers(0, 100, 70_001).astype(dtype)
    x[[69_000, -1]] = 200
    source = g.input(x, ["n"])
    g.ArgMax(source)
    g.ArgMax(source, select_last_index=1)
    compare(g, ["--keep-dims"])
    Path("m.onnx").write_bytes(g.model().SerializeToString())
    count = 2**32 + 15
    report = kiln("show", "m.onnx", "--dim", f"n={count}", "--output", "ArgMax_0")
    assert int(re.search(r"workspace: +(\d+) bytes", report)[1]) < count / 50


def test_too_many_boxes_are_refused():
    g = Graph()
    boxes = g.input(floats(1, 1, 4), [1, 2**32, 4])
    g.NonMaxSuppression(boxes, g.input(floats(1, 1, 1), [1, 1, 2**32]), [5])
    Path("m.onnx").write_bytes(g.model().SerializeToString())
    assert "limit of 4294967295" in refusal("compile", "m.onnx", "-o", "m.o")


@only_in_all
def test_large_weights_leave_room_for_other_models():
    if platform.machine() != "x86_64":
        pytest.skip("only x86-64 has a section for them")
    g, table = Graph(), np.arange(17 << 20)
    g.Gather(table, g.input(np.array([5, len(table) - 1])))
    Path("m.onnx").write_bytes(g.model().SerializeToString())
    kiln("compile", "m.onnx", "-o", "m.o")
    Path("host.c").write_text(CROWDED_HOST)
    tool(link(Path("host.c"), Path("m.o").absolute()))


@only_in_all
def test_positions_past_32_bits():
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
    g.ArgMax(source, name="best")
    g.Slice(source, [-3], [2**62], name="end")
    g.Slice(g.Range(0, g.Size(source), 1), [-1], [2**62], name="last")
    Path("m.onnx").write_bytes(g.model().SerializeToString())
    expected = {"picked": [7, 8, 9], "end": [0, 9, 0]}
    expected |= {"best": [count - 2], "last": [count - 1]}
    words = [f"--output={name}={name}.npy" for name in expected]
    words += "--input=x=x.npy", "--input=picks=picks.npy", "--keep-dims"
    kiln("run", "m.onnx", *words)
    assert {name: np.load(f"{name}.npy").tolist() for name in expected} == expected
