"""GPU kernels other than contractions: on the emulator, and as PTX."""

import re

import numpy as np
import pytest
from cli_support import in_own_folder, kiln, refusal
from cuda_support import CHIPS, assemble, needs_toolkit, split_kernels
from gpu_families import FAMILIES, open_input, tall_input
from gpu_support import ON_GPU, compile_to_ptx, emulate, launched_kernels
from ir_model import RUN_ALL
from ir_ops import MATH_OPS, Ops
from random_graphs import RandomGraph

pytestmark = in_own_folder

each_family = pytest.mark.parametrize("name", FAMILIES)


def variants(kernels):
    return {re.sub(r"^\D+\d+_", "", name) for name in kernels}


@each_family
def test_family(name):
    make, expected = FAMILIES[name]
    ran = variants(emulate(make(), "--keep-dims")) | variants(emulate(make()))
    assert expected <= ran
    assert not any(variant.endswith("_wide") for variant in ran)


@pytest.mark.parametrize("name", FAMILIES if RUN_ALL else ["pieces", "scatters"])
def test_family_with_64_bit_indices(name, monkeypatch):
    monkeypatch.setenv("KILN_TEST_WIDE_INDICES", "1")
    ran = emulate(FAMILIES[name][0](), "--keep-dims")
    assert ran
    assert all(variant.endswith("_wide") for variant in ran)


def get_sites(kernels, requests):
    sites = [s for k in kernels.values() for s in k["sites"] if s[requests]]
    assert sites
    return sites


def test_elementwise_access_is_coalesced(monkeypatch):
    monkeypatch.setenv("KILN_EMULATOR_COUNTERS", "1")
    model = Ops(seed=0)
    for dtype in "f32", "f16", "f64":
        x = tall_input(model, dtype, 37, 256)
        bias = model.broadcast(model.weight(dtype, [256]), x.shape, [0])
        y = model.arithmetic("mul", x, model.input(dtype, x.shape))
        model.outputs.append(model.arithmetic("add", y, bias))
    sites = get_sites(emulate(model, "--keep-dims"), "global_requests")
    assert all(site["sectors"] == site["minimum_sectors"] for site in sites)
    # The bias of the f16 is an f32, beside which four f16 make a vector.
    assert {site["size"] for site in sites} == {8, 16}


def test_other_access_is_coalesced_and_free_of_conflicts(monkeypatch):
    monkeypatch.setenv("KILN_EMULATOR_COUNTERS", "1")
    model = Ops(seed=0)
    x = model.input("f32", [96, 1024])
    model.outputs = [
        model.transpose(x, [1, 0]),
        model.transpose(model.input("f16", [64, 128]), [1, 0]),
        model.normalize("softmax", x, [1]),
        model.reduce("add", x, [0]),
        model.math("exp", tall_input(model, "f32", 1001, 3)),
    ]
    kernels = emulate(model, "--keep-dims")
    for site in get_sites(kernels, "global_requests"):
        assert site["sectors"] == site["minimum_sectors"]
    for site in get_sites(kernels, "shared_requests"):
        assert site["bank_conflicts"] == 0


@pytest.mark.parametrize(
    "read", ["slice", "transpose", "gather"][: 3 if RUN_ALL else 1]
)
def test_kernels_have_no_more_parameters_than_a_launch_takes(read):
    """Each operand has its own open strides. The runtime refuses more than 512."""
    model = Ops(seed=0)
    # Gathers count as ops, so a kernel holds fewer of them.
    shape = [model.symbol(1) for _ in range(10 if read == "gather" else 4)]

    def operand(dtype):
        x = open_input(model, dtype, [2] * len(shape))
        if read == "gather":
            return model.gather(x, model.input("i64", shape[:1], [0]), 0, 0)
        return model.transpose(x, [0, 3, 1, 2]) if read == "transpose" else x

    y = model.input("f32", shape)
    for _ in range(63):
        condition, x = (model.cut(operand(dtype), shape) for dtype in ("i1", "f32"))
        y = model.select(condition, x, y)
    model.outputs = [y]
    kernels = split_kernels(compile_to_ptx(model)).values()
    assert max(text.split(")")[0].count(".param") for text in kernels) <= 512


SUM_OF_PARTS = """
!row = !kiln.tensor<[9], f32>
!part = !kiln.tensor<[8], f32>
!rows = !kiln.tensor<[5, 9], f32>
func.func @main(%x: !rows {kiln.name = "x"}) -> (!part {kiln.name = "y"}) {
  %zeros = kiln.constant 0.0 : f32 -> !part
  %y = kiln.scan 5 carry(%zeros) over(%x) : (!part, !rows) -> !part {
  ^bb0(%sum: !part, %row: !row):
    %part = kiln.slice %row from [0] step [1] : !row -> !part loc("part")
    %next = kiln.add %sum, %part : !part loc("sum")
    kiln.yield %next : !part
  }
  return %y : !part
}
"""


def test_only_aligned_rows_are_read_as_vectors(tmp_path):
    (tmp_path / "model.mlir").write_text(SUM_OF_PARTS)
    x = np.arange(45, dtype=np.float32).reshape(5, 9)
    np.savez("inputs.npz", x=x)
    flags = [*ON_GPU, "--emulate", "--inputs", "inputs.npz", "--output=y=y.npy"]
    with launched_kernels() as kernels:
        kiln("run", "model.mlir", *flags)
    assert (np.load("y.npy") == x[:, :8].sum(0)).all()
    # Rows 0 and 4 start on a multiple of 16 bytes.
    sums = {name: k["launches"][0] for name, k in kernels.items() if "map" in name}
    assert sorted(sums.values()) == [2, 3]


@needs_toolkit
@each_family
def test_ptxas_assembles(name):
    model = FAMILIES[name][0]()
    # With open sizes, one op has all the variants of its generator.
    if not RUN_ALL:
        model.outputs = model.outputs[:1]
    ptx = compile_to_ptx(model)
    for chip in CHIPS:
        for kernel, usage in assemble(ptx, chip).kernels.items():
            assert (kernel, usage.stack_bytes, usage.spill_bytes) == (kernel, 0, 0)
    # Every access names its state space, and none is atomic.
    spaces = set(re.findall(r"\b(?:ld|st|atom|red)\.\w+", ptx))
    assert spaces <= {"ld.param", "ld.global", "st.global", "ld.shared", "st.shared"}


@needs_toolkit
@pytest.mark.parametrize("seed", range(100 if RUN_ALL else 3))
def test_ptxas_assembles_random_graphs(seed):
    """The emulator takes kernels before LLVM's back end has seen them."""
    ptx = compile_to_ptx(RandomGraph(seed))
    assert len(assemble(ptx, CHIPS[0]).kernels) == ptx.count(".entry ")


def test_a_norm_reads_its_row_once():
    model = Ops(seed=0)
    model.outputs = [model.normalize("softmax", model.input("f32", [64, 384]), [1])]
    (text,) = split_kernels(compile_to_ptx(model)).values()
    # A warp holds the row in three vectors a lane.
    assert re.findall(r"\b(?:ld|st)\.global\S*", text) == (
        ["ld.global.v4.b32"] * 3 + ["st.global.v4.b32"] * 3
    )
    assert text.count("shfl.sync.bfly") == 10
    assert "bar.sync" not in text


def apply_each(names, dtype):
    model = Ops(seed=0)
    x = model.input(dtype, [64])
    model.outputs = [model.elementwise(name, [x]) for name in names]
    return model, x


def test_common_functions_need_no_toolkit(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    names = ["sqrt", "exp", "expm1", "log", "log1p", "sigmoid", "erf", "tanh"]
    model, x = apply_each([*names, "sin", "cos", "floor", "round"], "f32")
    model.outputs.append(model.divide(x, model.outputs[0]))
    ptx = compile_to_ptx(model)
    # Nothing is approximate, and nothing flushes subnormals.
    assert not re.findall(r"\.extern \.func|\.approx|\.full|\.ftz", ptx)


def test_rounding_is_kept():
    model, x = apply_each([], "f32")
    square = model.arithmetic("mul", x, x)
    model.outputs = [model.arithmetic("add", square, x)]
    # ptxas may fuse these unless each names its rounding.
    ops = re.findall(r"\b(?:add|mul|fma)\S*\.f32", compile_to_ptx(model))
    assert set(ops) == {"mul.rn.f32", "add.rn.f32"}


def test_missing_libdevice(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    apply_each(["atan"], "f32")[0].save(tmp_path)
    command = ["compile", "model.mlir", *ON_GPU, "-o", "model.o"]
    message = refusal(*command)
    assert "'atanf'" in message
    assert "set CUDA_HOME" in message

    (tmp_path / "nvvm/libdevice").mkdir(parents=True)
    (tmp_path / "nvvm/libdevice/libdevice.10.bc").write_text("not bitcode")
    assert "cannot read" in refusal(*command)


@needs_toolkit
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_libdevice_is_linked(dtype):
    model, x = apply_each(MATH_OPS, dtype)
    y = model.input(dtype, x.shape, np.ones(64))
    model.outputs += [model.elementwise(name, [x, y]) for name in ("pow", "rem")]
    ptx = compile_to_ptx(model)
    assert ".extern .func" not in ptx
    assemble(ptx, CHIPS[0])
