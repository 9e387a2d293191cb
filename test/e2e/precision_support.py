"""The small networks that the tests of --precision share."""

import numpy as np
from harness import Graph, floats, integers, run_kiln


def weights(*shape, seed=0):
    """Seeded weights of a matmul or convolution that keep values near 1."""
    fan_in = shape[0] if len(shape) == 2 else np.prod(shape[1:])
    return floats(*shape, seed=seed) * np.float32((2 / fan_in) ** 0.5)


def measure_error(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def run(graph, *flags):
    """The graph's last output."""
    return [*run_kiln(graph.model(), graph.feeds, flags).values()][-1]


def residual_network(batch=2):
    """A stem, a pool, a residual block, two branches side by side, and a head."""
    g = Graph()

    def conv(x, inputs, outputs, size, name, group=1, **options):
        seed = len(g.nodes)
        filters = weights(outputs, inputs // group, size, size, seed=seed)
        bias = floats(outputs, seed=seed) / 4
        pads = [size // 2] * 4
        return g.Conv(x, filters, bias, pads=pads, group=group, name=name, **options)

    x = g.input(floats(batch, 3, 13, 11), ["batch", 3, 13, 11], "x")
    x = g.Relu(conv(x, 3, 19, 3, "stem"))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    inner = g.Relu(conv(x, 19, 34, 1, "block/expand"))
    inner = g.Relu(conv(inner, 34, 34, 3, "block/depthwise", group=34))
    x = g.Relu(g.Add(conv(inner, 34, 19, 3, "block/project"), x))
    sides = conv(x, 19, 6, 3, "left"), g.Relu(conv(x, 19, 10, 1, "right"))
    x = conv(g.Concat(*sides, axis=1), 16, 14, 3, "mix", group=2, strides=[2, 2])
    g.Gemm(g.Flatten(x), weights(14 * 4 * 3, 5), floats(5), name="y")
    return g


def encoder(batch=2, length=19, masked=-1e9):
    """An embedding and a transformer's layer. The last row is all masked."""
    g = Graph()
    width, heads = 32, 2
    ids = g.input(integers(0, 200, batch, length), ["batch", "seq"], "ids")
    used = np.arange(length) < np.linspace(length, 0, batch)[:, None]
    mask = g.input(np.float32(used), ["batch", "seq"], "mask")

    def dense(x, inputs, outputs, name):
        seed = len(g.nodes)
        product = g.MatMul(x, weights(inputs, outputs, seed=seed), name=name)
        return g.Add(product, floats(outputs, seed=seed) / 4)

    def normalize(x):
        return g.LayerNormalization(x, 1 + floats(width, seed=len(g.nodes)) / 4)

    def split(name, order):
        rows = g.Reshape(dense(x, width, width, name), [0, 0, heads, width // heads])
        return g.Transpose(rows, perm=order)

    x = normalize(g.Gather(floats(200, width), ids, name="embedding"))
    scores = g.MatMul(split("query", [0, 2, 1, 3]), split("key", [0, 2, 3, 1]))
    bias = g.Unsqueeze(g.Mul(g.Sub(1.0, mask), np.float32(masked)), [1, 2])
    scores = g.Softmax(g.Add(g.Mul(scores, 0.125), bias))
    mixed = g.MatMul(scores, split("value", [0, 2, 1, 3]))
    mixed = g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, width])
    x = normalize(g.Add(dense(mixed, width, width, "project"), x))
    hidden = g.Gelu(dense(x, width, 67, "up"))
    g.Add(dense(hidden, 67, width, "down"), x, name="y")
    return g


def recurrent_network():
    g = Graph()
    x = g.input(floats(5, 3, 12), [5, "batch", 12], "x")
    g.RNN(x, floats(1, 9, 12) / 4, floats(1, 9, 9) / 4, hidden_size=9, name="y")
    return g
