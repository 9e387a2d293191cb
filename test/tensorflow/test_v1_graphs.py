"""TF1 graphs: Switch and Merge, frames, TensorArrays, and their gradients."""

import numpy as np
import pytest
import tensorflow as tf
from tf_support import MODES, assert_same, floats, run_kiln

v1 = tf.compat.v1


@pytest.fixture(params=["frames", "functions"])
def style(request):
    if request.param == "frames":
        v1.disable_control_flow_v2()
    yield request.param
    v1.enable_control_flow_v2()


def compare_graph(build, folder, steps=1):
    """Compares the results of `build(xs, w)`, and their gradients, with a session's."""
    feeds = {"xs": floats(5, 3, 4)}
    with tf.Graph().as_default() as graph:
        xs = v1.placeholder(tf.float32, [None, None, 4], "xs")
        w = v1.Variable(floats(4, 4) / 2, name="w", use_resource=False)
        results = tf.nest.flatten(build(xs, w))
        loss = sum(tf.reduce_sum(tf.sin(y)) for y in results)
        if steps == 1:
            results += [g for g in v1.gradients(loss, [xs, w]) if g is not None]
        fetches = {f"y{i}": tf.identity(y, f"y{i}") for i, y in enumerate(results)}
        init = v1.global_variables_initializer()
        with v1.Session() as session:
            session.run(init)
            for _ in range(steps):
                expected = session.run(fetches, {xs: feeds["xs"]})
    path = folder / "graph.pb"
    path.write_bytes(graph.as_graph_def().SerializeToString())
    for mode, flags in MODES.items():
        actual = run_kiln(
            path, feeds, fetches, [*flags, "--init", "init", "--steps", steps]
        )
        for name in fetches:
            assert_same(actual[name], expected[name], f"[{mode}] {name}")


def is_positive(x):
    return tf.reduce_sum(x) > 0


def cell(w):
    return lambda h, x: tf.tanh(h @ w + x)


def nested_conds(xs, w):
    def inner():
        return v1.cond(is_positive(xs[1]), lambda: xs[1] @ w, lambda: tf.exp(xs[2]))

    return [
        v1.cond(test, lambda: tf.tanh(inner()) * xs[0], lambda: xs[3] * xs[4])
        for test in (is_positive(w), ~is_positive(w))
    ]


def one_predicate(xs, w):
    test = is_positive(w)
    first = v1.cond(test, lambda: tf.tanh(xs @ w), lambda: xs * xs)

    def again():
        return v1.cond(test, lambda: tf.sin(first), lambda: first * 3)

    return v1.cond(test, again, again)


def counted(xs, w):
    def body(t, h):
        return t + 1, cell(w)(h, xs[t])

    return v1.while_loop(lambda t, _: t < tf.shape(xs)[0], body, [0, xs[0]])[1]


def until_small(xs, w):
    return v1.while_loop(
        lambda x: tf.reduce_max(tf.abs(x)) > 0.2, lambda x: tf.sin(x @ w) * 0.5, [xs[0]]
    )


def cond_in_loop(xs, w):
    def step(h, x):
        return v1.cond(is_positive(x), lambda: cell(w)(h, x), lambda: h * x)

    return v1.foldl(step, tf.ensure_shape(xs, [5, 3, 4]))


def loop_in_cond(xs, w):
    return v1.cond(is_positive(w * w), lambda: counted(xs, w), lambda: xs[0])


def nested_loops(xs, w):
    def step(h, x):
        body = lambda i, h: (i + 1, cell(w)(h, x))  # noqa: E731
        return v1.while_loop(lambda i, _: i < 2, body, [0, h])[1]

    return v1.foldl(step, tf.ensure_shape(xs, [5, 3, 4]))


def scan(xs, w):
    return v1.scan(cell(w), xs, xs[0]), v1.scan(cell(w), xs, reverse=True)


def dynamic_array(xs, w):
    def body(t, rows):
        return t + 1, rows.write(t, xs[t] @ w)

    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    return v1.while_loop(lambda t, _: t < 3, body, [0, rows])[1].stack()


@pytest.mark.parametrize(
    "build",
    [
        nested_conds,
        one_predicate,
        counted,
        until_small,
        cond_in_loop,
        loop_in_cond,
        nested_loops,
        scan,
        dynamic_array,
    ],
)
def test_control_flow_and_its_gradient(build, style, tmp_path):
    compare_graph(build, tmp_path)


def test_state(style, tmp_path):
    def build(xs, w):
        twice = v1.Variable(w.initialized_value() * 2, use_resource=False)
        total = v1.Variable(np.float32(1), use_resource=True)

        def body(t):
            change = v1.cond(t > 0, lambda: total.assign_add(xs[t, 0, 0]), lambda: 0.0)
            with tf.control_dependencies([change]):
                return t + 1

        trips = v1.while_loop(lambda t: t < 4, body, [0], parallel_iterations=1)
        with tf.control_dependencies(tf.nest.flatten(trips)):
            return total.read_value(), v1.scatter_add(twice, [1, 1], xs[0, :2]) + 0

    compare_graph(build, tmp_path, steps=3)


def test_an_effect_behind_an_unread_result(style, tmp_path):
    def build(xs, w):
        count = v1.Variable(np.float32(0), use_resource=True)
        read, _ = v1.cond(
            is_positive(w * w),
            lambda: (xs + 1, count.assign_add(1) + 0),
            lambda: (xs, tf.constant(0.0)),
        )
        with tf.control_dependencies([read + 0]):
            return tf.floor(count.read_value() / 3)

    compare_graph(build, tmp_path, steps=4)


def test_a_ref_variable_is_seen_through_its_identities(tmp_path):
    def build(xs, w):
        count = v1.Variable(np.float32(0), use_resource=False)
        before = count.read_value()
        with tf.control_dependencies([before]):
            added = v1.assign_add(count, 1.0)
        with tf.control_dependencies([added]):
            counts = tf.identity(count) + 10, before + 10
        loss = tf.reduce_sum(tf.square(xs @ w))
        train = v1.train.GradientDescentOptimizer(0.01).minimize(loss, var_list=[w])
        with tf.control_dependencies([train]):
            return counts, w * 2

    compare_graph(build, tmp_path, steps=3)
