"""Every Apply op, on resource and on ref variables, dense and sparse."""

import re

import numpy as np
import pytest
from tensorflow.python.framework import op_def_registry
from tf_support import MODES, assert_same, floats, run_kiln, tf, uniform

v1 = tf.compat.v1
SCALARS = {
    "alpha": 0.3,
    "beta": 0.8,
    "beta1": 0.9,
    "beta1_power": 0.81,
    "beta2": 0.99,
    "beta2_power": 0.97,
    "epsilon": 0.01,
    "global_step": np.int64(3),
    "l1": 0.4,
    "l2": 0.2,
    "l2_shrinkage": 0.1,
    "logbase": 0.7,
    "lr": 0.3,
    "lr_power": -0.5,
    "momentum": 0.7,
    "rho": 0.9,
    "sign_decay": 0.6,
}
FLAGS = {"use_nesterov": True, "update_slots": False, "multiply_linear_by_lr": True}


def add_update(name, attributes, gradient, indices):
    """Adds one op with variables of its own, and gives their values after it."""
    operands, variables = {}, []
    for seed, operand in enumerate(op_def_registry.get(name).input_arg):
        if operand.name in SCALARS:
            operands[operand.name] = SCALARS[operand.name]
        elif operand.name in ("grad", "delta"):
            operands[operand.name] = gradient
        elif operand.name == "indices":
            operands[operand.name] = indices
        else:
            is_signed = operand.name in ("var", "m", "mg", "mom", "linear")
            start = uniform(*((-1, 1) if is_signed else (1, 2)), 5, 3, seed=seed)
            variable = v1.Variable(start, use_resource=not operand.is_ref)
            operands[operand.name] = variable if operand.is_ref else variable.handle
            variables.append(variable)
    with tf.control_dependencies([getattr(tf.raw_ops, name)(**operands, **attributes)]):
        return tf.stack([variable.read_value() for variable in variables], name=name)


@pytest.mark.parametrize(
    "prefix", ["Apply", "ResourceApply", "SparseApply", "ResourceSparseApply"]
)
def test_updates(prefix, tmp_path):
    feeds = {"gradient": floats(5, 3)}
    with tf.Graph().as_default() as graph:
        indices = None
        if "Sparse" in prefix:
            feeds["indices"] = np.int32([3, 0, 3, 4, 3])
            indices = v1.placeholder(tf.int32, [None], "indices")
        gradient = v1.placeholder(tf.float32, [None, 3], "gradient")
        fetches = []
        for name in filter(re.compile(prefix).match, dir(tf.raw_ops)):
            known = [attribute.name for attribute in op_def_registry.get(name).attr]
            flags = {key: value for key, value in FLAGS.items() if key in known}
            for attributes in [{}, flags] if flags else [{}]:
                fetches.append(add_update(name, attributes, gradient, indices).name)
        start = v1.global_variables_initializer()
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())

    with v1.Session(graph=graph) as session:
        session.run(start)
        for _ in range(2):
            expected = session.run(fetches, {f"{k}:0": x for k, x in feeds.items()})
    for flags in MODES.values():
        flags = [*flags, "--init", start.name, "--steps", 2]
        actual = run_kiln(tmp_path / "graph.pb", feeds, fetches, flags)
        for name, value in zip(fetches, expected, strict=True):
            assert_same(actual[name], value, name)
