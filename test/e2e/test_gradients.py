"""Compiled gradients against the interpreter's, and imported ops at their kinks.

test/unit/Autodiff checks the rules themselves against finite differences.
"""

import numpy as np
import pytest
from harness import (
    Graph,
    KilnError,
    also_on_the_emulator,
    assert_same,
    floats,
    in_every_mode,
    integers,
    run_kiln,
)

pytestmark = also_on_the_emulator(every=6)


def differentiate(graph, loss, wrt, flags):
    """The gradients of the sum of `loss`, in the order of `wrt`."""
    names = [f"grad.{name}" for name in wrt]
    flags = [*flags, "--grad", loss, "--wrt", ",".join(wrt)]
    return list(run_kiln(graph.model(), graph.feeds, flags, names).values())


def convolutional_network(graph):
    x = graph.input(floats(2, 4, 11, 9), ["n", 4, "height", 9])
    first, second = graph.weight(floats(6, 4, 3, 3)), graph.weight(floats(8, 3, 3, 2))
    y = graph.Relu(graph.Conv(x, first, pads=[1, 1, 1, 1]))
    y = graph.MaxPool(y, kernel_shape=[2, 2], strides=[2, 2])
    y = graph.Conv(y, second, group=2, strides=[2, 1], pads=[1, 0, 2, 1])
    y = graph.MaxPool(y, kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 0])
    y = graph.AveragePool(y, kernel_shape=[2, 2])
    return graph.Sin(graph.Mul(y, 0.05)), [x, first, second]


def transformer(graph):
    table = graph.weight(floats(9, 8))
    x = graph.Gather(table, graph.input(integers(0, 9, 2, 5), ["n", "length"]))
    wrt = [table]
    for layer in range(3):
        joint = graph.weight(floats(8, 24, seed=layer) / 3)
        scale = graph.weight(floats(8, seed=layer))
        parts = graph.MatMul(x, joint)
        query, key, value = graph.Split(parts, axis=2, num_outputs=3, results=3)
        scores = graph.MatMul(query, graph.Transpose(key, perm=[0, 2, 1]))
        mixed = graph.MatMul(graph.Softmax(graph.Div(scores, 3.0)), value)
        x = graph.LayerNormalization(graph.Add(x, graph.Gelu(mixed)), scale)
        wrt += [joint, scale]
    return graph.Mul(graph.LogSoftmax(x), floats(8, seed=7)), wrt


def recurrent_network(graph):
    x = graph.input(floats(5, 2, 3), ["time", "n", 3])
    inward, across = graph.weight(floats(2, 16, 3)), graph.weight(floats(2, 16, 4))
    y = graph.LSTM(x, inward, across, hidden_size=4, direction="bidirectional")
    return graph.Sin(y), [x, inward, across]


@pytest.mark.parametrize("flags", [[], ["--keep-dims"], ["--recompute"]], ids=str)
@pytest.mark.parametrize(
    "build", [convolutional_network, transformer, recurrent_network]
)
def test_compiled_gradients_match_the_interpreter(build, flags):
    graph = Graph()
    loss, wrt = build(graph)
    expected = differentiate(graph, loss, wrt, ["--interpret"])
    actual = differentiate(graph, loss, wrt, flags)
    for name, value, wanted in zip(wrt, actual, expected, strict=True):
        assert np.any(wanted), name
        assert_same(value, wanted, name, atol=1e-5 * np.abs(wanted).max())


@in_every_mode
def test_slopes_at_zero_and_far_out(flags):
    graph = Graph()
    cases = [
        (graph.Relu, [0, 0, 1]),
        (graph.Softplus, [0, 0.5, 1]),
        (graph.Mish, [0, 0.6, 1]),
        (graph.Elu, [0, 1, 1]),
        (lambda x: graph.Selu(x, alpha=2.0, gamma=3.0), [0, 6, 3]),
        (lambda x: graph.LeakyRelu(x, alpha=0.25), [0.25, 0.25, 1]),
        (lambda x: graph.Clip(x, 0.0, 300.0), [0, 0, 1]),
        (lambda x: graph.ReduceL2(graph.Unsqueeze(x, [1]), [1]), [-1, 0, 1]),
        (lambda x: graph.LpNormalization(graph.Unsqueeze(x, [1])), [0, 0, 0]),
    ]
    wrt = [graph.input(np.float32([-200, 0, 200]), ["n"]) for _ in cases]
    sums = [graph.ReduceSum(f(x)) for x, (f, _) in zip(wrt, cases, strict=True)]
    actual = differentiate(graph, graph.Sum(*sums), wrt, flags)
    assert_same(np.stack(actual), np.float32([slopes for _, slopes in cases]))


def test_a_gradient_through_integers_alone_is_refused():
    graph = Graph()
    x, table = graph.input(floats(4)), graph.weight(floats(4, 2))
    loss = graph.Gather(table, graph.ArgMax(x, name="best"))
    with pytest.raises(KilnError, match=r"only through node 'best'.* has no gradient"):
        differentiate(graph, loss, [x], [])
    by_x, by_table = differentiate(graph, loss, [x, table], ["--interpret"])
    assert (np.count_nonzero(by_x), by_table.sum()) == (0, 2)


# Newton's method for the square root of a, with the first two derivatives.
SQUARE_ROOT = """
!x = !kiln.tensor<[], f64>
!flag = !kiln.tensor<[], i1>
func.func @main(%a: !x {kiln.name = "a"})
    -> (!x {kiln.name = "slope"}, !x {kiln.name = "bend"}) {
  %one = kiln.constant 1.0 : f64 -> !x
  %half = kiln.constant 0.5 : f64 -> !x
  %tiny = kiln.constant 1.0e-14 : f64 -> !x
  %true = kiln.constant true -> !flag
  %root = kiln.while %true carry(%one) : (!flag, !x) -> !x {
  ^bb0(%guess: !x):
    %other = kiln.div %a, %guess : !x
    %sum = kiln.add %guess, %other : !x
    %next = kiln.mul %sum, %half : !x
    %step = kiln.sub %next, %guess : !x
    %falls = kiln.compare lt %next, %guess : !x
    %size = kiln.if %falls : (!flag) -> !x {
      %drop = kiln.neg %step : !x
      kiln.yield %drop : !x
    } else {
      kiln.yield %step : !x
    }
    %again = kiln.compare gt %size, %tiny : !x
    kiln.yield %again, %next : !flag, !x
  }
  %slope = kiln.gradient of(%root) seeds(%one) wrt(%a) : (!x, !x, !x) -> !x
  %bend = kiln.tangent of(%slope) wrt(%a) along(%one) : (!x, !x, !x) -> !x
  return %slope, %bend : !x, !x
}
"""


@in_every_mode
def test_two_derivatives_through_a_loop_that_data_ends(flags, tmp_path):
    path = tmp_path / "root.mlir"
    path.write_text(SQUARE_ROOT)
    found = run_kiln(path, {"a": np.float64(16)}, flags, ["slope", "bend"])
    assert found == pytest.approx({"slope": 1 / 8, "bend": -1 / 256}, rel=1e-9)
