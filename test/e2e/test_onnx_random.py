"""The distributions of the random ops, and what their numbers depend on."""

import math

import numpy as np
import pytest
from harness import Graph, element_type, floats, in_every_mode, refuse, run_kiln

COUNT = 200 * 500


def sources():
    g = Graph()
    x = g.input(np.ones((200, 500), np.float32), ["rows", 500])
    g.RandomUniformLike(x, name="uniform")
    g.RandomUniform(shape=[COUNT], low=-1.0, high=3.0, name="wide")
    g.RandomUniformLike(x, dtype=element_type(np.float16), name="half")
    g.RandomUniformLike(x, dtype=element_type(np.float64), seed=3.0, name="double")
    g.RandomNormalLike(x, name="normal")
    g.RandomNormal(shape=[COUNT], mean=2.0, scale=3.0, name="shifted")
    g.Bernoulli(g.Mul(x, 0.3), name="coin")
    g.Dropout(x, 0.2, np.bool_(True), name="dropout", results=2)
    return g


def draw(*flags):
    g = sources()
    drawn = run_kiln(g.model(), g.feeds, flags)
    return {name: value.ravel() for name, value in drawn.items()}


@pytest.fixture(scope="module")
def drawn():
    return draw("--threads", "2")


def assert_uniform(values):
    """The Kolmogorov-Smirnov test, at a level of 0.1%."""
    ranks = (np.arange(COUNT) + 0.5) / COUNT
    assert np.abs(np.sort(values) - ranks).max() < 1.95 / math.sqrt(COUNT)


def assert_unrelated(a, b):
    assert abs(np.corrcoef(a, b)[0, 1]) < 4 / math.sqrt(COUNT)


def test_distributions(drawn):
    for name in "uniform", "half", "double":
        assert drawn[name].min() >= 0 and drawn[name].max() < 1
        assert_uniform(drawn[name])
    assert_uniform((drawn["wide"] + 1) / 4)
    for normal in drawn["normal"], (drawn["shifted"] - 2) / 3:
        assert_uniform([(1 + math.erf(x / math.sqrt(2))) / 2 for x in normal])
    assert set(drawn["coin"]) == {0, 1}
    assert abs(drawn["coin"].mean() - 0.3) < 0.006
    assert abs(drawn["dropout.1"].mean() - 0.8) < 0.006
    np.testing.assert_array_equal(drawn["dropout"], drawn["dropout.1"] * 1.25)


def test_ops_elements_calls_and_seeds_are_independent(drawn):
    uniform = drawn["uniform"]
    for name in drawn.keys() - {"uniform"}:
        assert_unrelated(uniform, drawn[name])
    for lag in 1, 2, 16, 500:
        assert_unrelated(uniform, np.roll(uniform, lag))
    for flags in ["--steps", "2"], ["--seed", "1"]:
        for other in draw("--interpret", *flags).values():
            assert_unrelated(uniform, other)


@pytest.mark.parametrize("flags", ["--threads=1 --keep-dims", "--interpret"])
def test_every_way_to_run_gives_the_same_numbers(drawn, flags):
    for name, value in draw(*flags.split()).items():
        # Logarithms and cosines are not rounded alike.
        tolerance = 1e-5 if name in ("normal", "shifted") else 0
        np.testing.assert_allclose(value, drawn[name], 0, tolerance, err_msg=name)


@in_every_mode
def test_dropout_with_a_mode_and_ratio_from_the_host(flags):
    g = Graph()
    x = g.input(floats(50))
    g.Dropout(x, 0.5, g.input(np.array(False)), name="off")
    g.Dropout(x, g.input(np.float32(1), name="ratio"), np.bool_(True), name="all")
    g.Dropout(x, None, g.input(np.array(True)), name="half")
    flags = [*flags, "--grad", "half", "--wrt", x]
    out = run_kiln(g.model(), g.feeds, flags, ["off", "all", "half", "grad." + x])
    np.testing.assert_array_equal(out["off"], g.feeds[x])
    assert not out["all"].any()
    assert set(out["grad." + x]) == {0, 2}
    np.testing.assert_array_equal(out["half"], g.feeds[x] * out["grad." + x])
    g.feeds["ratio"] = np.float32(1.5)
    refuse(g, flags, "ratio of Dropout")


def test_random_integers_are_refused():
    g = Graph()
    g.RandomNormalLike(g.input(np.int64([1])))
    refuse(g, [], "floating-point type, not int64")
