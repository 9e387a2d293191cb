"""Writes the models in this folder, with TensorFlow. The tests only read them."""

import os
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

HERE = Path(__file__).resolve().parent
v1 = tf.compat.v1
TABLE = np.arange(280, dtype=np.float32).reshape(70, 4)


def write_rings():
    """The example's Keras export, and what TensorFlow computes with it."""
    sys.argv[1:] = ["rings"]
    runpy.run_path(HERE.parents[3] / "examples/keras/export.py")
    point = np.random.default_rng(0).normal(0, 2, (5, 2)).astype(np.float32)
    model = tf.saved_model.load("rings")
    np.savez("rings.npz", point=point, logits=model.serve(point))


def write_tally():
    """Three signatures, variables with one name, and a table cut across shards."""
    module = tf.Module()
    module.total = tf.Variable(10.0, name="total")
    module.pair = [tf.Variable(x, name="w") for x in (2.0, 3.0)]
    module.table = tf.Variable(TABLE, name="table", trainable=False)

    @tf.function(input_signature=[tf.TensorSpec([None], name="x")])
    def apply(x):
        return {"y": x * module.pair[0] + module.pair[1] + module.total}

    @tf.function(input_signature=[tf.TensorSpec([], name="amount")])
    def add(amount):
        return {"total": module.total.assign_add(amount)}

    @tf.function(input_signature=[])
    def dump():
        return {"table": module.table + 0}

    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=520)
    tf.saved_model.save(
        module,
        "tally",
        {"serving_default": apply, "add": add, "dump": dump},
        tf.saved_model.SaveOptions(experimental_sharding_callback=policy),
    )
    # Its keys are not the SavedModel's, so only the name finds this one.
    module.total.assign(500)
    tf.train.Checkpoint(other=module.total, pair=module.pair).write("later/tally")


def write_regression():
    """y = x w + b with an optimizer, and a checkpoint in which w is [1, 2, 3]."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        target = v1.placeholder(tf.float32, [None, 1], "target")
        w = v1.Variable(v1.random_normal([3, 1]), name="w", use_resource=False)
        b = v1.Variable(0.0, name="b", use_resource=False)
        y = tf.add(x @ w, b, "y")
        loss = tf.reduce_mean(tf.square(y - target), name="loss")
        v1.train.GradientDescentOptimizer(0.1).minimize(loss, name="train")
        v1.global_variables_initializer()
        tf.io.write_graph(graph, ".", "regression.pb", as_text=False)
        saver = v1.train.Saver(save_relative_paths=True)
        session.run([w.assign([[1], [2], [3]]), b.assign(4)])
        saver.save(session, "regression/model", 7, write_meta_graph=False)


def write_partitioned():
    """A meta graph whose saver has keys of its own, and a partitioned variable."""
    with tf.Graph().as_default(), v1.Session() as session:
        table = v1.get_variable(
            "table", TABLE.shape, partitioner=v1.fixed_size_partitioner(2, axis=1)
        )
        scale = v1.Variable(2.0, name="scale", trainable=False)
        tf.multiply(table, scale, "y")
        saver = v1.train.Saver({"kept/table": table, "kept/scale": scale})
        v1.train.export_meta_graph("partitioned.meta", saver_def=saver.saver_def)
        parts = zip(table, np.split(TABLE, 2, axis=1), strict=True)
        session.run([scale.initializer, *(v.assign(value) for v, value in parts)])
        saver.save(session, "./partitioned", write_meta_graph=False, write_state=False)


def write_legacy():
    """A TF1 SavedModel in text, with two graphs and an op to run on loading."""
    builder = v1.saved_model.Builder("legacy")
    for tag in "train", "serve":
        with tf.Graph().as_default(), v1.Session() as session:
            x = v1.placeholder(tf.float32, [None], "x")
            w = v1.Variable(1.0, name="w")
            local = v1.Variable(
                100.0, name="local", collections=[v1.GraphKeys.LOCAL_VARIABLES]
            )
            y = x * w + local if tag == "serve" else x
            signature = v1.saved_model.predict_signature_def({"a": x}, {"b": y})
            if tag == "train":
                session.run(w.assign(5))
                builder.add_meta_graph_and_variables(session, [tag], {"f": signature})
                continue
            words = tf.lookup.KeyValueTensorInitializer(["one"], [1])
            v1.lookup.StaticHashTable(words, 0)
            load = tf.group(v1.local_variables_initializer(), v1.tables_initializer())
            builder.add_meta_graph([tag], {"predict": signature}, main_op=load)
    builder.save(as_text=True)


if __name__ == "__main__":
    os.chdir(HERE)
    for folder in filter(Path.is_dir, HERE.iterdir()):
        shutil.rmtree(folder)
    write_rings()
    write_tally()
    write_regression()
    write_partitioned()
    write_legacy()
    for unused in HERE.glob("*/fingerprint.pb"):
        unused.unlink()
