"""Functions, branches, loops and lists, as TF2 and autograph write them."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tf_support import Case, compare, floats, integers, opened

graph = tf.function
SEQUENCE = opened(floats(5, 3, 4), 0, 1)
WEIGHT = floats(4, 4) / 2


def with_tape(function):
    """Adds the gradients that TensorFlow's own ops compute to the results."""

    @graph
    def step(*inputs):
        watched = [x for x in inputs if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(watched)
            results = tf.nest.flatten(function(*inputs))
            loss = sum(tf.reduce_sum(tf.sin(y)) for y in results if y.dtype.is_floating)
        return results, tape.gradient(loss, watched, unconnected_gradients="zero")

    return step


@graph
def nested_ifs(x, y):
    if tf.reduce_sum(x) > 0:
        z = tf.tanh(x * y) if tf.reduce_max(y) > 1 else x - y
    else:
        z = tf.exp(x) + y
    return z * z


@graph
def switch(x, index):
    branches = [lambda: x * x, lambda: tf.sin(x), lambda: x + 1, lambda: -x]
    return [tf.switch_case(index + k, branches) for k in (-2, 0, 1, 7)]


@graph
def recurrence(xs, w):
    h = tf.zeros_like(xs[0])
    rows = tf.TensorArray(tf.float32, size=tf.shape(xs)[0])
    for t in tf.range(tf.shape(xs)[0]):
        h = tf.tanh(h @ w + xs[t])
        rows = rows.write(t, h)
    return rows.stack(), h


@graph
def branch_in_loop(xs, w):
    h = tf.zeros_like(xs[0])
    for x in xs:
        h = tf.tanh(h @ w + x) if tf.reduce_sum(x) > 0 else h * x + 1
    return h


@graph
def loop_in_branch(xs, w):
    h = xs[0]
    if tf.reduce_sum(w * w) > 0:
        for x in xs:
            h = tf.tanh(h @ w + x)
    return h


@graph
def nested_loops(xs, w):
    h = tf.zeros_like(xs[0])
    for x in xs:
        for _ in tf.range(3):
            h = tf.tanh(h @ w + x)
    return h


@graph
def until_small(x):
    while tf.reduce_max(tf.abs(x)) > 0.3:
        x = tf.sin(x) * 0.7
    return x


@graph
def stops_early(xs):
    rows = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
    total = 0.0
    for t in tf.range(tf.shape(xs)[0]):
        total += tf.reduce_sum(tf.abs(xs[t]))
        rows = rows.write(t, xs[t] * total)
        if total > 22:
            break
    return rows.stack()


@graph
def strided(x, n):
    for i in tf.range(n, 1, -3):
        x = tf.sin(x) + tf.cast(i, tf.float32)
    return x


@graph
def grows(x):
    def body(i, y):
        return i + 1, tf.concat([y, y[-1:] * 2], 0)

    shapes = [tf.TensorShape([]), tf.TensorShape([None, 4])]
    return tf.while_loop(lambda i, _: i < 3, body, [0, x], shapes)[1]


@graph
def array_ops(xs):
    rows = tf.TensorArray(tf.float32, size=tf.shape(xs)[0]).unstack(xs)
    moved = tf.TensorArray(tf.float32, size=4).scatter([2, 0], xs[:2])
    rows = rows.write(1, rows.read(0) * rows.read(3))
    return rows.gather([4, 1, 2]), moved.stack(), rows.concat(), rows.size()


def cell(h, x):
    return tf.tanh(h @ WEIGHT + x)


FUNCTIONS = {
    "ifs": (nested_ifs, opened(abs(floats(3, 4)), 0), floats(4) + 1),
    "else": (nested_ifs, opened(-abs(floats(3, 4)), 0), floats(4)),
    "switch": (switch, opened(floats(3)), np.int32(1)),
    "recurrence": (recurrence, SEQUENCE, WEIGHT),
    "branch_in_loop": (branch_in_loop, SEQUENCE, WEIGHT),
    "loop_in_branch": (loop_in_branch, SEQUENCE, WEIGHT),
    "nested_loops": (nested_loops, SEQUENCE, WEIGHT),
    "until_small": (until_small, opened(floats(3, 4), 0)),
    "stops_early": (stops_early, SEQUENCE),
    "strided": (strided, opened(floats(3)), np.int32(9)),
    "no_trips": (strided, opened(floats(3)), np.int32(0)),
    "array_ops": (array_ops, SEQUENCE),
    "map": (graph(lambda xs: tf.map_fn(lambda x: tf.sin(x) @ WEIGHT, xs)), SEQUENCE),
    "scan": (graph(lambda xs: tf.scan(cell, xs)), SEQUENCE),
    "scan_back": (graph(lambda xs: tf.scan(cell, xs, xs[0], reverse=True)), SEQUENCE),
    "foldr": (graph(lambda xs: tf.foldr(cell, xs)), SEQUENCE),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients(name):
    compare(Case(*FUNCTIONS[name]))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_exported_gradient_tape(name):
    function, *inputs = FUNCTIONS[name]
    compare(Case(with_tape(function), *inputs, gradients=False))


def test_a_tensor_that_grows():
    compare(Case(grows, floats(2, 4), gradients=False))


LAYERS = {
    "lstm": lambda: keras.layers.LSTM(5, return_sequences=True),
    "gru": lambda: keras.layers.Bidirectional(keras.layers.GRU(3)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_masked_recurrent_layers(name):
    keras.utils.set_random_seed(0)
    embedding = keras.layers.Embedding(4, 3, mask_zero=True)
    model = keras.Sequential(
        [keras.Input([None], dtype="int32"), embedding, LAYERS[name]()]
    )
    ids = opened(integers(0, 4, 3, 6))
    compare(Case(model, ids, variables=model.weights))

    @graph
    def gradients(ids):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sin(model(ids)))
        return list(map(tf.convert_to_tensor, tape.gradient(loss, model.weights)))

    compare({"tape": Case(gradients, ids, variables=model.weights, gradients=False)})


def test_custom_gradients():
    scale = tf.Variable([2.0, 3.0, 4.0], name="scale")

    @tf.custom_gradient
    def second_only(x, y):
        return x * y, lambda dz: (None, dz * x * 5)

    @tf.custom_gradient
    def first_only(x, y):
        product = x * y
        return (product, x + y), lambda a, b: (a * product - b, None)

    @tf.custom_gradient
    def scaled(x):
        return x * scale, lambda dy, variables: (dy / scale, [dy * x * 7])

    x, y = floats(3), floats(3, seed=1)
    compare(
        {
            "second": Case(second_only, x, y),
            "first": Case(first_only, x, y),
            "variable": Case(scaled, x, variables=[scale]),
            "swish": Case(graph(lambda xs: tf.map_fn(tf.nn.silu, xs)), SEQUENCE),
        }
    )
