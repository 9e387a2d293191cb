"""Exports TensorFlow code, runs it in kiln, and compares with TensorFlow.

    compare({
        "relu": Case(tf.nn.relu, opened(floats(3, 5), 0)),
        "top": Case(lambda x: tf.math.top_k(x, 2), floats(7), gradients=False),
    })

puts all the cases in one SavedModel, to keep exports and compiles few, and
checks their values and gradients with fixed sizes, with open sizes and in the
interpreter. With KILN_TF_EXPORTS=FOLDER each test keeps its export and
TensorFlow's results there, and reuses them until they are deleted.
"""

import contextlib
import copy
import dataclasses
import json
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

# oneDNN's kernels round differently from TensorFlow's own.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import tensorflow as tf  # noqa: E402

# These two suites have separate environments, and share only this.
sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
from command import MODES, ROOT, KilnError, call_kiln, floats  # noqa: E402, F401
from command import run_file as run_kiln  # noqa: E402


def uniform(low, high, *shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int32, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape, dtype)


@dataclasses.dataclass
class Input:
    value: np.ndarray
    open_axes: tuple = ()

    def spec(self, name):
        shape = list(self.value.shape)
        for axis in self.open_axes:
            shape[axis] = None
        return tf.TensorSpec(shape, self.value.dtype, name)


def opened(value, *axes):
    """An input whose sizes along `axes`, by default all, are None."""
    return Input(value, axes or tuple(range(value.ndim)))


class Case:
    """A function of some inputs, which gives a tensor or a nest of them.

    Gradients are compared for each floating-point input and each of the
    trainable `variables`, which must list all that the function uses. After the
    call, TensorFlow's variables are put back as they were. The expected results
    come from `reference` if there is one, or with `xla` from the function under
    XLA, which has layouts and gradients that the CPU kernels lack.
    """

    def __init__(
        self,
        function,
        *inputs,
        variables=(),
        gradients=True,
        reference=None,
        xla=False,
        rtol=1e-4,
        atol=1e-5,
    ):
        self.function = function
        self.inputs = [
            x if isinstance(x, Input) else Input(np.asarray(x)) for x in inputs
        ]
        # A Keras variable wraps TensorFlow's.
        self.variables = [
            v if type(v).__module__.startswith("tensorflow") else v._value
            for v in variables
        ]
        self.gradients = gradients
        self.reference = reference or function
        self.xla = xla
        self.tolerances = {"rtol": rtol, "atol": atol}


def assert_same(actual, expected, name="", rtol=1e-4, atol=1e-5):
    """`atol` is relative to the largest finite value, if that is above 1."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{name}: {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    )
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(actual, expected, rtol, atol * scale, err_msg=name)


def weighted_sum(outputs):
    """A loss that gives each element of `outputs` a gradient of its own."""
    total = tf.constant(0.0)
    for i, y in enumerate(outputs):
        if y.dtype.is_floating:
            positions = tf.cast(tf.range(tf.size(y)), tf.float32)
            y = tf.cast(tf.reshape(y, [-1]), tf.float32)
            total += tf.reduce_sum(y * tf.cos(positions * 1.75 + i))
    return total


def taped(function):
    """A function that gives the gradients of `function`, by TensorFlow's own ops."""

    def differentiate(*inputs):
        sources = [x for x in inputs if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            results = flatten(function(*inputs))
            loss = weighted_sum([y * y for y in results])
        return tape.gradient(loss, sources, unconnected_gradients="zero")

    return differentiate


def with_gradient_ops(cases, second_order=True):
    """Adds for each case one whose graph has the gradient ops of the first."""
    more = {}
    for name, case in cases.items():
        twin = more[f"{name}_taped"] = copy.copy(case)
        twin.function, twin.reference = taped(case.function), taped(case.reference)
        twin.gradients = second_order
    return cases | more


def name_inputs(name, case):
    return {f"{name}_x{i}": x for i, x in enumerate(case.inputs)}


def flatten(results):
    return [tf.convert_to_tensor(y) for y in tf.nest.flatten(results)]


def export(cases, path):
    """Writes a SavedModel with all the cases, and an output `loss`."""
    specs = {
        key: x.spec(key)
        for name, case in cases.items()
        for key, x in name_inputs(name, case).items()
    }

    @tf.function(autograph=False)
    def serve(**inputs):
        outputs, loss = {}, tf.constant(0.0)
        for name, case in cases.items():
            with tf.name_scope(name):
                operands = [inputs[key] for key in name_inputs(name, case)]
                results = flatten(case.function(*operands))
                outputs |= {f"{name}_y{i}": y for i, y in enumerate(results)}
                if case.gradients:
                    loss += weighted_sum(results)
        return outputs | {"loss": loss}

    module = tf.Module()
    module.state = [v for case in cases.values() for v in case.variables]
    tf.saved_model.save(module, str(path), serve.get_concrete_function(**specs))


def evaluate(name, case):
    """TensorFlow's results for one case, under the names that kiln gives them."""
    inputs = {key: tf.constant(x.value) for key, x in name_inputs(name, case).items()}
    sources = inputs | {
        v.name.removesuffix(":0"): v for v in case.variables if v.trainable
    }
    sources = {key: x for key, x in sources.items() if x.dtype.is_floating}

    def run(inputs):
        watched = {key: inputs.get(key, x) for key, x in sources.items()}
        with tf.GradientTape() as tape:
            tape.watch(watched)
            results = flatten(case.reference(*inputs.values()))
            loss = weighted_sum(results)
        outputs = {f"{name}_y{i}": y for i, y in enumerate(results)}
        if case.gradients:
            gradients = tape.gradient(loss, watched, unconnected_gradients="zero")
            for key, gradient in gradients.items():
                outputs[f"grad.{key}"] = tf.convert_to_tensor(gradient)
        return outputs

    before = [v.numpy() for v in case.variables]
    if case.xla:
        keys = list(inputs)
        compiled = tf.function(
            lambda values: run(dict(zip(keys, values, strict=True))),
            jit_compile=True,
            autograph=False,
        )
        outputs = compiled(list(inputs.values()))
    else:
        outputs = run(inputs)
    outputs = {key: y.numpy() for key, y in outputs.items()}
    for variable, value in zip(case.variables, before, strict=True):
        variable.assign(value)
    return outputs


@contextlib.contextmanager
def prepared(cases):
    """A folder with the export, TensorFlow's results, and whose each one is."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if kept := os.environ.get("KILN_TF_EXPORTS"):
            test = os.environ["PYTEST_CURRENT_TEST"].removesuffix(" (call)")
            words = [test.rpartition("/")[2], next(iter(cases))]
            folder = Path(kept, re.sub(r"\W+", "-", "-".join(words)))
        if not (folder / "owners.json").exists():
            export(cases, folder / "model")
            results = {name: evaluate(name, case) for name, case in cases.items()}
            owners = {key: name for name in results for key in results[name]}
            np.savez(
                folder / "expected.npz",
                **{key: results[name][key] for key, name in owners.items()},
            )
            (folder / "owners.json").write_text(json.dumps(owners))
        yield folder


def compare(cases, modes=tuple(MODES), flags=()):
    """Checks a Case, or a dictionary of them by lower-case name, in each mode."""
    cases = {"case": cases} if isinstance(cases, Case) else cases
    inputs = {k: x for item in cases.items() for k, x in name_inputs(*item).items()}
    feeds = {key: x.value for key, x in inputs.items()}
    faults = []
    with prepared(cases) as folder:
        expected = dict(np.load(folder / "expected.npz"))
        owners = json.loads((folder / "owners.json").read_text())
        wrt = [key.removeprefix("grad.") for key in owners if key.startswith("grad.")]
        flags = [*flags, *(["--grad", "loss", "--wrt", ",".join(wrt)] if wrt else [])]
        for mode in modes:
            if mode == "open" and not any(x.open_axes for x in inputs.values()):
                continue
            actual = run_kiln(folder / "model", feeds, owners, flags + MODES[mode])
            for key, name in owners.items():
                try:
                    tolerances = cases[name].tolerances
                    assert_same(actual[key], expected[key], key, **tolerances)
                except AssertionError as fault:
                    faults.append(f"[{mode}] {key}: {fault}")
    assert not faults, "\n".join(faults)


def refuse(case, *phrases, flags=()):
    """Checks that running a Case fails with a message that has each phrase."""
    feeds = {key: x.value for key, x in name_inputs("case", case).items()}
    with tempfile.TemporaryDirectory() as folder:
        export({"case": case}, folder)
        try:
            run_kiln(folder, feeds, ["case_y0"], flags)
        except KilnError as error:
            message = str(error)
        else:
            raise AssertionError("kiln ran the model")
    for phrase in phrases:
        assert phrase in message, message
