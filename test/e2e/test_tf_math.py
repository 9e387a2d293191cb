"""TensorFlow's elementwise ops, special functions and random numbers."""

import math
import statistics

import numpy as np
import pytest
from harness import call_kiln, floats
from tf_graph import Graph, check, refuse, run

OPEN, INTERPRET = ["--keep-dims"], ["--interpret"]
EDGES = np.float32([0, -0.0, 1, -1, 0.5, 2.5, -3, np.inf, -np.inf, np.nan])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def mapped(function, x):
    return np.array([function(float(value)) for value in x], x.dtype)


def test_floats_at_the_edges():
    g = Graph()
    a, b = EDGES[:, None], EDGES
    x, y = g.input(a, [None, 1]), g.input(b)
    expected = {
        g.FloorDiv(x, y): np.floor(a / b),
        g.FloorMod(x, y): np.mod(a, b),
        g.TruncateDiv(x, y): np.trunc(a / b),
        g.TruncateMod(x, y): np.fmod(a, b),
        g.DivNoNan(x, y): np.where(b == 0, 0, a / b),
        g.MulNoNan(x, y): np.where(b == 0, 0, a * b),
        g.Xlogy(x, y): np.where(a == 0, 0, a * np.log(b)),
        g.Xdivy(x, y): np.where(a == 0, 0, a / b),
        g.Maximum(x, y): np.maximum(a, b),
        g.Minimum(x, 0.5): np.minimum(a, 0.5),
        g.Atan2(x, y): np.arctan2(a, b),
        g.Sign(y): np.sign(b),
        g.Reciprocal(g.Sign(y)): 1 / np.sign(b),
        g.Rint(y): np.rint(b),
        g.Rsqrt(y): 1 / np.sqrt(b),
        g.IsFinite(y): np.isfinite(b),
    }
    check(g, OPEN, expected)


def test_bits():
    g = Graph()
    a = np.concatenate([EDGES[:-1], np.float32([1e-44, 3e38, 0.1])])
    x, words = g.input(a), g.input(a.view(np.int32))
    expected = {
        g.Bitcast(x, type=np.uint8): a.view(np.uint8).reshape(-1, 4),
        g.Bitcast(words, type=np.float32): a,
        g.Bitcast(g.Reshape(words, [-1, 2]), type=np.int64): a.view(np.int64),
        g.Bitcast(g.Cast(x, DstT=np.float64), type=np.int64): np.float64(a).view("i8"),
        g.NextAfter(x, 0.5): np.nextafter(a, np.float32(0.5)),
        g.PopulationCount(words): np.bitwise_count(a.view(np.uint32)),
        g.LeftShift(words, 40): a.view(np.int32) << 31,
    }
    check(g, [], expected, rtol=0, atol=0)


def test_integer_division():
    g = Graph()
    a, b = np.int32([[0], [7], [-7], [-8]]), np.int32([2, -2, 7])
    x, y = g.input(a), g.input(b)
    expected = {g.FloorDiv(x, y): a // b, g.FloorMod(x, y): a % b}
    check(g, [], expected | {g.TruncateMod(x, y): np.fmod(a, b)})
    refuse(g, INTERPRET, g.FloorDiv(y, x), "division by zero")
    refuse(g, INTERPRET, g.Pow(x, y), "negative power")


@pytest.mark.parametrize(
    ("dtype", "flags", "rtol"), [(np.float32, [], 2e-6), (np.float64, INTERPRET, 1e-12)]
)
def test_special_functions(dtype, flags, rtol):
    g = Graph()
    wide = np.linspace(-6, 9, 61).astype(dtype)
    unit = dtype([1e-30, 1e-8, 0.01, 0.3, 0.499, 0.8, 0.9999])
    positive = dtype([1e-9, 0.3, 1.5, 3, 12, 80])
    x, p, z = g.input(wide), g.input(unit), g.input(positive)
    half, two, three = dtype(0.5), dtype(2), dtype(3)
    harmonic = np.cumsum(1 / np.arange(1, 4)) - np.euler_gamma
    expected = {
        g.Erfc(x): mapped(math.erfc, wide),
        g.Ndtri(p): mapped(statistics.NormalDist().inv_cdf, unit),
        g.Erf(g.Erfinv(p)): unit,
        g.Lgamma(g.Sub(z, dtype(2.75))): mapped(math.lgamma, positive - dtype(2.75)),
        g.Digamma(g.input(dtype([2, 3, 4]))): dtype(harmonic),
        g.Zeta(g.input(dtype([2, 4])), dtype(1)): dtype([np.pi**2 / 6, np.pi**4 / 90]),
        g.Polygamma(dtype(1), g.input(half)): dtype(np.pi**2 / 2),
        g.Igamma(half, z): mapped(lambda x: math.erf(x**0.5), positive),
        g.Igammac(two, z): mapped(lambda x: (1 + x) * math.exp(-x), positive),
        g.Betainc(dtype(1), three, p): mapped(lambda x: x * (3 - 3 * x + x * x), unit),
        g.BesselI0(x): dtype(np.i0(np.float64(wide))),
    }
    check(g, flags, expected, rtol=rtol, atol=0)


def test_gradients_are_tensorflows():
    g = Graph()
    x, y = g.input([0.0, 2.0, -1.0]), g.input([0.0, 2.0, 3.0])
    terms = [g.Maximum(x, y), g.Sign(x), g.DivNoNan(x, y), g.Erfc(x), g.Pow(x, y)]
    terms.append(g.Xlog1py(x, y))
    actual = run(
        g,
        ["grad.x0", "grad.x1"],
        [*INTERPRET, "--grad", g.AddN(*terms), "--wrt", "x0,x1"],
    )
    slope = -2 / math.sqrt(math.pi) * np.exp([0, -4, -1])
    by_x = np.sum(
        [[1, 1, 0], np.log([1, 3, 4]), [0, 1 / 2, 1 / 3], slope, [0, 4, 3]], 0
    )
    by_y = np.sum(
        [[0, 0, 1], [0, 2 / 3, -1 / 4], [0, -1 / 2, 1 / 9], [0, 4 * math.log(2), 0]], 0
    )
    np.testing.assert_allclose(actual["grad.x0"], by_x, 1e-5)
    np.testing.assert_allclose(actual["grad.x1"], by_y, 1e-5)


@pytest.mark.parametrize(("scale", "is_gelu"), [(0.5, True), (0.4, False)])
def test_gelu_through_erfc(scale, is_gelu, tmp_path):
    g = Graph()
    a = floats(7)
    x = g.Mul(g.input(a), g.input(a))
    y = g.Mul(g.Mul(scale, x), g.Erfc(g.Mul(g.Neg(x), math.sqrt(0.5))))
    model = g.save(tmp_path / "g.pbtxt")
    text = call_kiln("compile", model, "--output", y, "--emit", "graph")
    assert ("kiln.gelu" in text, "kiln.exp" in text) == (is_gelu, not is_gelu)
    wanted = mapped(lambda x: scale * x * math.erfc(-x / math.sqrt(2)), a * a)
    check(g, INTERPRET, {y: wanted})


def philox(counter, key):
    """One block, from the generator's definition."""
    a, b, c, d = (counter >> shift & 0xFFFFFFFF for shift in (0, 32, 64, 96))
    for i in range(10):
        k0, k1 = key + i * 0x9E3779B9, (key >> 32) + i * 0xBB67AE85
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        words = (q >> 32 ^ b ^ k0, q, p >> 32 ^ d ^ k1, p)
        a, b, c, d = (word & 0xFFFFFFFF for word in words)
    return [a, b, c, d]


def to_uniform(words):
    return np.float32(np.uint32(words) & 0x7FFFFF) / 2**23


@pytest.mark.parametrize("flags", [OPEN, INTERPRET])
def test_philox_carries_into_the_high_counter(flags):
    g = Graph()
    key, counter = 0x0123456789ABCDEF, 5 << 64 | 2**64 - 1
    stream = g.input(np.uint64([key])), g.input(np.uint64([2**64 - 1, 5])), 1
    shape = g.Shape(g.input(floats(7), [None]))
    words = (philox(counter, key) + philox(counter + 1, key))[:7]
    expected = {
        g.StatelessRandomUniformFullIntV2(shape, *stream, dtype=np.uint32): np.uint32(
            words
        ),
        g.StatelessRandomUniformV2(shape, *stream): to_uniform(words),
    }
    check(g, flags, expected, rtol=0, atol=0)
    refuse(g, flags, g.StatelessRandomUniformV2(shape, *stream[:2], 2), "Philox")


def test_an_op_with_a_seed_moves_on_with_each_call():
    g = Graph()
    x = g.RandomUniform([4], dtype=np.float32, seed=3, seed2=9)
    second = to_uniform(philox(9 << 64 | 4 * 256, 3))
    check(g, ["--steps", 2], {x: second}, rtol=0, atol=0)


def test_distributions_have_their_moments():
    g, n = Graph(), 4000
    seed, single = g.input(np.int64([1, 2])), {"dtype": np.float32}
    moments = {
        g.RandomUniform([n], **single): (1 / 2, 1 / 12),
        g.RandomUniformInt([n], 2, 6): (3.5, 1.25),
        g.StatelessRandomNormal([n], seed): (0, 1),
        g.StatelessTruncatedNormal([n], seed): (0, 0.7737),
        g.Multinomial(np.log(np.float32([[1, 0, 3]])), n): (1.5, 0.75),
        g.RandomGamma([n], 0.6): (0.6, 0.6),
        g.StatelessRandomGammaV2([n], seed, 7.0, **single): (7, 7),
        g.RandomPoissonV2([n], 0.7): (0.7, 0.7),
        g.StatelessRandomPoisson([n], seed, 200.0, **single): (200, 200),
        g.StatelessRandomBinomial([n], seed, 10.0, 0.8): (8, 1.6),
        g.ParameterizedTruncatedNormal([n], 1.0, 2.0, 1.0, np.inf, **single): (
            1 + math.sqrt(8 / math.pi),
            4 - 8 / math.pi,
        ),
    }
    shuffled = g.RandomShuffle(g.Range(0, 50, 1))
    actual = run(g, [*moments, shuffled], INTERPRET)
    for name, (mean, variance) in moments.items():
        assert abs(actual[name].mean() - mean) < 4 * math.sqrt(variance / n), name
        assert actual[name].var() == pytest.approx(variance, rel=0.15), name
    assert sorted(actual[shuffled]) == list(range(50)) != list(actual[shuffled])
