"""RNN, GRU and LSTM against ONNX Runtime."""

import numpy as np
import pytest
from harness import Graph, compare, floats, in_every_mode, onnx_reference, refuse

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
TIME, BATCH, FEATURES, HIDDEN = 5, 3, 4, 6


def make(op, lengths=None, everything=True, **attributes):
    """A model of one node, with all its optional inputs or with none."""
    g = Graph()
    ways = 2 if attributes.get("direction") == "bidirectional" else 1
    width = GATES[op] * HIDDEN

    def add_input(sizes, names, seed=0):
        order = [1, 0, 2] if attributes.get("layout") else [0, 1, 2]
        value = floats(*(sizes[i] for i in order), seed=seed)
        return g.input(value, [names[i] for i in order])

    def state(seed):
        return add_input([ways, BATCH, HIDDEN], [ways, "batch", HIDDEN], seed)

    operands = [
        add_input([TIME, BATCH, FEATURES], ["time", "batch", FEATURES]),
        floats(ways, width, FEATURES) / 2,
        floats(ways, width, HIDDEN) / 2,
        floats(ways, 2 * width) if everything else None,
        lengths and g.input(np.array(lengths, np.int32), ["batch"]),
    ]
    if everything:
        operands.append(state(1))
    if everything and op == "LSTM":
        operands += [state(2), floats(ways, 3 * HIDDEN)]
    results = 3 if op == "LSTM" else 2
    g.node(op, *operands, results=results, hidden_size=HIDDEN, **attributes)
    return g


@pytest.mark.parametrize("op", GATES)
@in_every_mode
def test_both_directions_with_every_input(flags, op):
    compare(make(op, [5, 2, 0], direction="bidirectional"), flags)


@pytest.mark.parametrize("op", GATES)
def test_defaults(op):
    compare(make(op, everything=False), ["--keep-dims"])


@pytest.mark.parametrize(
    "op, attributes",
    [
        ("RNN", {"direction": "reverse", "clip": 0.7}),
        ("GRU", {"direction": "reverse", "clip": 0.7}),
        ("LSTM", {"direction": "reverse", "clip": 0.7}),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"activations": ["Relu"]}),
        ("GRU", {"activations": ["Sigmoid", "Softsign"]}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.3, 0.1, 1.5],
                "activation_beta": [0.4, 0.6],
            },
        ),
    ],
)
def test_attributes(op, attributes):
    compare(make(op, **attributes), ["--interpret"])


@pytest.mark.parametrize("op", GATES)
def test_batch_first(op):
    # ONNX Runtime has only the other layout.
    graph = make(op, everything=False, layout=1)
    compare(graph, ["--interpret"], reference=onnx_reference)


@in_every_mode
def test_a_length_out_of_range(flags):
    refuse(make("GRU", [5, 6, 1]), flags, "GRU_0", "6 is out of range [0, 5]")


def test_an_unknown_activation():
    refuse(make("RNN", activations=["Wobble"]), [], "RNN_0", "'Wobble'")
