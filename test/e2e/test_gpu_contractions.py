"""A GPU's matmul, convolution and attention: on the emulator, and as PTX.

Contractions multiply small integers. Their sums are exact in any order and in
tf32 too, so there is no tolerance in which a lost term could hide.
"""

import itertools
import re
from dataclasses import replace

import gpu_support
import numpy as np
import pytest
from cli_support import in_own_folder, kiln, tool
from cuda_support import CHIPS, assemble, find_tool, needs_tool, needs_toolkit
from gpu_support import ON_GPU, compile_to_ptx
from ir_model import EPSILON, RUN_ALL, Value, size_of
from ir_ops import Ops, Window

pytestmark = in_own_folder

UNITS = ["f32", "f16", "bf16", "tf32", "f64"]


class Products(Ops):
    """A model for one of UNITS."""

    def __init__(self, unit):
        super().__init__(seed=len(unit))
        self.dtype = unit.removeprefix("t")
        self.flags = ["--precision", "tf32"] if unit == "tf32" else []

    def sizes(self, shape):
        """A size in a list is open."""
        return [self.symbol(*n) if isinstance(n, list) else n for n in shape]

    def integers(self, shape, is_weight=False):
        array = self.random.integers(-2, 3, [size_of(n).value for n in shape])
        return (self.weight if is_weight else self.input)(self.dtype, shape, array)

    def matrix(self, batch, rows, columns, layout):
        if layout != "transposed":
            return self.integers([*batch, rows, columns], layout == "weight")
        order = [*range(len(batch)), len(batch) + 1, len(batch)]
        return self.transpose(self.integers([*batch, columns, rows]), order)

    def add_exact(self, y):
        """Makes `y` an output, after an epilogue with a bias and a residual."""
        bias = self.broadcast(self.integers(y.shape[-1:]), y.shape, range(y.rank - 1))
        y = self.arithmetic("add", y, bias)
        y = self.arithmetic("max", y, self.integers(y.shape))
        self.outputs.append(replace(y, error=0))

    def add_dot(self, shape, left="plain", right="plain"):
        *batch, m, k, n = self.sizes(shape)
        y = self.dot(self.matrix(batch, m, k, left), self.matrix(batch, k, n, right))
        self.add_exact(y)

    def convolve(self, image, grouping, window, is_weight=False):
        groups, channels, filters = grouping
        x = self.integers([*self.sizes(image), groups * channels])
        window = Window(*([n] * (len(image) - 1) for n in window))
        w = self.integers([groups, *window.taps, channels, filters], is_weight)
        return x, w, self.conv(x, w, window)

    def attend(self, shape, bias=None, zero_nan=False):
        """The operands have their heads side by side, as a projection gives them."""
        batch, heads, queries, keys, depth, width = self.sizes(shape)
        query, key, value = (
            self.transpose(self.input(self.dtype, [batch, n, heads, d]), [0, 2, 1, 3])
            for n, d in [(queries, depth), (keys, depth), (keys, width)]
        )
        scores = [batch, heads, queries, keys]
        if bias == "mask":
            array = self.random.choice([0, -8192], [batch, size_of(keys).value])
            mask = self.input(self.dtype, [batch, keys], array)
            bias = self.broadcast(mask, scores, [1, 2])
        elif bias == "full":
            bias = self.input(self.dtype, scores)
        y = self.attention(query, key, value, bias, zero_nan)
        y = replace(y, error=y.error + EPSILON["f16"] * bool(self.flags))
        self.outputs.append(self.transpose(y, [0, 2, 1, 3]))


def only_tiled(kernels):
    return {name: k for name, k in kernels.items() if re.search("_[fm]ma_", name)}


def emulate(model, *flags, outputs=()):
    """Checks a model with its sizes open, and gives the tiled kernels that ran."""
    gpu_flags = ["--keep-dims", *model.flags]
    return only_tiled(
        gpu_support.emulate(model, *flags, gpu_flags=gpu_flags, outputs=outputs)
    )


def each_unit(default, every=UNITS):
    return pytest.mark.parametrize("unit", every if RUN_ALL else default)


def sweep(*choices, size, parts=6):
    """Runs a test on parts of all combinations, each a model of `size` ops."""
    cases = list(itertools.product(*choices))
    order = np.random.default_rng(0).permutation(len(cases))
    chosen = [
        [cases[i] for i in order[part * size :][:size]]
        for part in range(parts if RUN_ALL else 1)
    ]
    return pytest.mark.parametrize("cases", chosen, ids=range(len(chosen)))


LAYOUTS = list(itertools.product(["plain", "transposed"], repeat=2))


@each_unit(["f32", "f16", "tf32"])
def test_transposes(unit):
    model = Products(unit)
    for layouts in LAYOUTS:
        model.add_dot([2, 40, 200, 72], *layouts)
    ran = emulate(model)
    assert len(ran) == len(LAYOUTS)
    assert all(("_fma_" in name) == (unit in ("f32", "f64")) for name in ran)


@each_unit(["bf16"])
@sweep(
    [(), (), (3,)],
    [1, 2, 17, 64, 130, [0], [5], [136]],
    [1, 4, 13, 36, 96, 301, [0], [7], [72]],
    [1, 2, 10, 33, 64, 264, [9], [40]],
    ["plain", "transposed"],
    ["plain", "transposed", "weight"],
    size=6,
)
def test_dot_sizes(unit, cases):
    model = Products(unit)
    for batch, m, k, n, left, right in cases:
        model.add_dot([*batch, m, k, n], left, right)
    assert emulate(model)


@each_unit(["f16"])
@pytest.mark.parametrize("layouts", LAYOUTS if RUN_ALL else LAYOUTS[:1], ids="-".join)
def test_largest_tiles(unit, layouts):
    """Open sizes are taken to be large. The second are not multiples of 16 bytes."""
    model = Products(unit)
    model.add_dot([[1], [136], [168], [264]], *layouts)
    model.add_dot([[1], [131], [37], [259]], *layouts)
    tile = {"f32": "128x64x16", "f64": "64x64x16", "tf32": "128x256x16"}
    ran = {name.split("ma_")[1] for name in emulate(model)}
    expected = tile.get(unit, "128x256x32")
    assert ran == {expected, expected + "_any_wide"}


@each_unit([])
def test_every_tile_shape(unit):
    """Each shape is the best for a large batch of results of just that shape."""
    shapes = [(128, 64), (64, 128), (64, 64), (128, 32), (32, 128), (32, 32)]
    shapes += [(16, 64), (64, 16), (256, 64), (128, 128), (256, 128)]
    model = Products(unit)
    model.flags.append("--gpu=sm_87")
    for (m, n), layouts in zip(shapes, itertools.cycle(LAYOUTS)):
        model.add_dot([[1], [1], m - 8, [72], n - 8], *layouts)
    tiles = {name.split("ma_")[1] for name in emulate(model)}
    assert len(tiles) >= {"f32": 8, "f64": 6}.get(unit, 11)


def test_blocks_cover_bands_of_tiles():
    model = Products("f32")
    model.add_dot([19 * 32 - 3, 8, 100])
    assert emulate(model)


@each_unit(["f16"])
def test_long_sums_are_split(unit):
    model = Products(unit)
    for terms in [1024, 1031, [1100], [100]] if RUN_ALL else [1031, [1100]]:
        model.add_dot([24, terms, 10], "transposed", "weight")
    model.add_exact(model.convolve([1, 4, 4], (1, 96, 24), (3, 1, 1, 1, 1), True)[2])
    model.add_exact(model.convolve([1, 4, 4], (2, 67, 8), (3, 1, 1, 1, 1))[2])
    emulate(model)
    graph = kiln("compile", "model.mlir", *ON_GPU, "--emit", "optimized")
    assert graph.count("kiln.reduce add") == len(model.outputs)


# Taps, stride, dilation, and padding before and after.
WINDOWS = [(1, 2, 1, 0, 0), (2, 2, 1, 0, 1), (3, 1, 1, 0, 0), (3, 1, 1, 1, 1)]
WINDOWS += [(3, 2, 1, 1, 1), (3, 1, 2, 2, 2), (3, 3, 1, 0, 4)]
IMAGES = [(2, 19), (1, 7, 7), ([3], 5, 14), ([2], [9], [6]), (2, 3, 4, 7)]
# Groups, and the channels and filters in each.
GROUPINGS = [(1, 1, 8), (1, 3, 16), (1, 32, 70), (1, 24, 5), (2, 4, 17), (3, 8, 8)]
GROUPINGS += [(1, 16, 1), (8, 1, 1), (5, 1, 2)]


@each_unit(["f32"])
@sweep(IMAGES, GROUPINGS, WINDOWS, [True, False], size=6)
def test_conv_sizes(unit, cases):
    model = Products(unit)
    for case in cases:
        model.add_exact(model.convolve(*case)[2])
    assert emulate(model)


@each_unit(["f16"])
def test_padded_convolutions_that_have_no_tiles(unit):
    model = Products(unit)
    for grouping in (8, 1, 1), (1, 16, 1):
        model.add_exact(model.convolve([2, 7, 7], grouping, (3, 1, 1, 1, 1), True)[2])
    assert not emulate(model)


@each_unit(["f16"])
@pytest.mark.parametrize(
    "case",
    [
        (([12], 12, 12), (1, 8, 16), (3, 1, 1, 1, 1)),
        ((16, 9, 9), (1, 1, 8), (3, 1, 1, 0, 0)),
        ((4, 21, 20), (2, 8, 8), (3, 2, 1, 1, 1)),
        (([3], 11), (1, 5, 7), (3, 1, 2, 2, 2)),
        ((6, 14, 14), (8, 1, 1), (3, 1, 1, 1, 1)),
        ((2, 3, 4, 7), (1, 16, 24), (2, 2, 1, 0, 1)),
    ][: None if RUN_ALL else 1],
)
def test_conv_gradients(unit, case):
    model = Products(unit)
    x, w, y = model.convolve(*case)
    loss = replace(model.arithmetic("mul", y, model.integers(y.shape)), error=0)
    model.outputs.append(loss)
    gradients = [Value(f"grad.{v.name}", v.dtype, v.shape) for v in (x, w)]
    emulate(model, "--grad", loss.name, f"--wrt={x.name},{w.name}", outputs=gradients)


def test_tf32_is_only_used_when_asked_for_and_rounds_to_nearest(tmp_path):
    model = Products("f32")
    x = model.input("f32", [16, 16], np.full([16, 16], 1 + 3 * 2.0**-12))
    model.outputs.append(model.dot(x, model.input("f32", [16, 16], np.eye(16))))
    model.save(tmp_path)
    for precision, expected in ("f32", 1 + 3 * 2.0**-12), ("tf32", 1 + 2.0**-10):
        (y,) = model.run(tmp_path, [*ON_GPU, "--emulate", "--precision", precision])
        assert (y == expected).all()


ATTENTION_UNITS = UNITS[:-1]


@each_unit(["f32", "f16"], ATTENTION_UNITS)
@sweep(
    [1, 17, 70, [33], [130]],
    [1, 5, 64, 100, [0], [67], [130]],
    [(1, 1), (7, 20), (32, 32), (64, 64), (80, 40), (128, 128), (256, 256)],
    [None, "mask", "full"],
    [False, True],
    size=3,
    parts=10,
)
def test_attention_sizes(unit, cases):
    model = Products(unit)
    for queries, keys, head, bias, zero_nan in cases:
        model.attend([2, 2, queries, keys, *head], bias, zero_nan)
    ran = emulate(model)
    assert ran
    assert all(name.startswith("attention_") for name in ran)


@each_unit(["f32"], ATTENTION_UNITS)
def test_attention_to_scores_that_are_not_finite(unit):
    model = Products(unit)
    for y in model.attend_to_extremes(model.dtype):
        error = y.error + EPSILON["f16"] * bool(model.flags)
        model.outputs.append(replace(y, error=error))
    assert len(emulate(model)) == 2


def test_long_narrow_attention_has_more_queries_in_a_block():
    model = Products("f16")
    model.attend([1, 2, [150], [70], 64, 48])
    assert [name.split("ma_")[1] for name in emulate(model)] == ["128x64"]


def test_one_warp_copies_rows_of_an_odd_length():
    model = Products("f16")
    model.attend([1, 1, 16, [6], 4, 33])
    assert [name.split("ma_")[1] for name in emulate(model)] == ["16x64"]


def test_attention_with_larger_heads_is_decomposed():
    model = Products("f16")
    model.attend([1, 2, 9, 20, 264, 8], "full")
    assert all(name.startswith("dot_") for name in emulate(model))


@each_unit([])
def test_64_bit_indices(unit, monkeypatch):
    monkeypatch.setenv("KILN_TEST_WIDE_INDICES", "1")
    model = Products(unit)
    model.add_dot([3, 70, 100, 40])
    model.add_exact(model.convolve([[2], [9], 6], (1, 24, 8), (3, 2, 1, 1, 1))[2])
    model.attend([2, 2, 70, [67], 32, 32], "mask")
    assert all(name.endswith("_wide") for name in emulate(model))


@each_unit(["f16"])
@pytest.mark.parametrize("layouts", LAYOUTS if RUN_ALL else LAYOUTS[:1], ids="-".join)
def test_main_loops_have_no_bank_conflicts(unit, layouts, monkeypatch):
    monkeypatch.setenv("KILN_EMULATOR_COUNTERS", "1")
    model = Products(unit)
    model.add_dot([[1], [128], [128], [256]], *layouts)
    model.add_dot([64, 256, 64], *layouts)
    if unit in ("f32", "f16", "bf16") and layouts == LAYOUTS[0]:
        model.attend([1, 1, 64, 128, 64, 64])
    for name, kernel in emulate(model).items():
        sites = [site for site in kernel["sites"] if site["main_loop"]]
        assert sum(site["shared_requests"] for site in sites) > 0, name
        assert sum(site["bank_conflicts"] for site in sites) == 0, name
        for site in kernel["sites"]:
            assert site["sectors"] == site["minimum_sectors"], (name, site)


@needs_toolkit
@each_unit(["f16"])
@pytest.mark.parametrize("chip", CHIPS)
def test_kernels_do_not_spill(unit, chip):
    model = Products(unit)
    for layouts in LAYOUTS if RUN_ALL else LAYOUTS[:1]:
        model.add_dot([[1], [1], [1], [1]], *layouts)
    model.add_exact(model.convolve([[1], 28, 28], (1, 128, 128), (3, 1, 1, 1, 1))[2])
    if RUN_ALL:
        model.add_dot([[1], [1], [1]])
        for grouping in (1, 3, 64), (1, 24, 256), (1, 64, 64):
            y = model.convolve([[1], [56], [56]], grouping, (3, 1, 1, 1, 1))[2]
            model.outputs.append(model.math("erf", y))
        for head, bias in itertools.product([32, 64, 128, 256], [None, "mask", "full"]):
            model.attend([1, 2, [1], [1], head, head], bias, zero_nan=bool(bias))
    usage = only_tiled(assemble(compile_to_ptx(model, *model.flags), chip).kernels)
    assert usage
    assert not {name: k for name, k in usage.items() if k.spill_bytes or k.stack_bytes}


@needs_toolkit
@pytest.mark.parametrize("number", [80, 86, 87, 89, 90, 100, 120])
def test_each_chip_has_the_instructions_and_ptx_version_it_is_given(number):
    chip = f"sm_{number}"
    if chip not in tool(find_tool("ptxas"), "--help"):
        pytest.skip(f"this ptxas is older than {chip}")
    model = Products("bf16")
    model.attend([1, 1, 16, 16, 16, 16])
    ptx = compile_to_ptx(model, "--gpu", chip)
    assert f".target {chip}\n" in ptx
    assert only_tiled(assemble(ptx, chip).kernels)


@needs_toolkit
@needs_tool("nvdisasm")
@pytest.mark.parametrize("chip", CHIPS)
def test_f16_matmul_uses_tensor_cores_and_asynchronous_copies(chip, tmp_path):
    matrix = "!kiln.tensor<[4096, 4096], f16>"
    (tmp_path / "model.mlir").write_text(f"""
        func.func @main(%a: {matrix} {{kiln.name = "a"}},
                        %b: {matrix} {{kiln.name = "b"}})
            -> ({matrix} {{kiln.name = "c"}}) {{
          %c = kiln.dot %a, %b : ({matrix}, {matrix}) -> {matrix}
          return %c : {matrix}
        }}""")
    ptx = kiln("compile", "model.mlir", "--target", "cuda", "--emit", "ptx")
    loops = re.findall(
        r"(?=(\.L_x_\d+):(.*?)BRA `\(\1\))", assemble(ptx, chip).disassemble(), re.S
    )
    main = max((body for _, body in loops), key=lambda body: body.count("HMMA"))
    # A warp's 64 by 64 by 32 products, and a thread's share of two tiles.
    assert main.count("HMMA.16816.F32") == 64
    assert main.count("LDSM") == 16
    assert main.count("LDGSTS") == 6
    assert main.count(";") < 2.5 * 64
