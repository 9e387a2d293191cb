"""Builds small ONNX models, and compares kiln's results with a reference's.

KILN_TEST_FLAGS adds flags to each compiled run, such as "--cpu x86-64-v3".
"""

import os
import shlex
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from command import KILN, MODES, ROOT, KilnError, call_kiln, floats, run_file  # noqa: F401
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

EMULATOR = ROOT / "build/lib/libkiln_emulator.so"

# Gives a test the argument `flags`, once for each way to run a model.
in_every_mode = pytest.mark.parametrize("flags", MODES.values(), ids=MODES)

# The same, but unless KILN_TEST_ALL is set, only with open dimensions.
_CHOSEN = list(MODES) if os.environ.get("KILN_TEST_ALL") == "1" else ["open"]
in_open_mode_first = pytest.mark.parametrize(
    "flags", [MODES[mode] for mode in _CHOSEN], ids=_CHOSEN
)


def also_on_the_emulator(every):
    """Runs tests on the CPU and on an emulated GPU. Unless KILN_TEST_ALL is set,
    only one case in `every` of a file runs on the second."""
    return pytest.mark.also_on_the_emulator(every=every)


def with_extra_flags(flags):
    if "--interpret" in flags:
        return flags
    return [*flags, *shlex.split(os.environ.get("KILN_TEST_FLAGS", ""))]


def integers(low, high, *shape, dtype=np.int64, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape, dtype)


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """A model under construction. `graph.Add(x, 1.0)` adds a node.

    An operand is a tensor's name, None for one that is left out, or a value,
    which becomes an initializer: float32 or int64 unless it is a NumPy value.
    Every result that no node reads is an output of the model.
    """

    def __init__(self, opset=21):
        self.opset = opset
        self.nodes = []
        self.inputs = []
        self.initializers = []
        self.functions = []
        self.feeds = {}

    def input(self, value, shape=None, name=None):
        """Adds an input that is fed `value`. `shape` may name open sizes."""
        name = name or f"x{len(self.inputs)}"
        shape = value.shape if shape is None else shape
        kind = element_type(value.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        self.feeds[name] = value
        return name

    def weight(self, value, name=None):
        array = np.asarray(value)
        if array.dtype == np.float64 and not hasattr(value, "dtype"):
            array = array.astype(np.float32)
        name = name or f"w{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def node(self, op, *operands, results=1, name=None, **attributes):
        name = name or f"{op}_{len(self.nodes)}"
        inputs = [
            "" if x is None else x if isinstance(x, str) else self.weight(x)
            for x in operands
        ]
        outputs = [name] + [f"{name}.{i}" for i in range(1, results)]
        self.nodes.append(helper.make_node(op, inputs, outputs, name, **attributes))
        return name if results == 1 else outputs

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *operands, **options: self.node(op, *operands, **options)

    def microsoft(self, op, *operands, **options):
        return self.node(op, *operands, domain="com.microsoft", **options)

    def cast(self, x, dtype):
        return self.Cast(x, to=element_type(dtype))

    def size(self, x, axis):
        """One size of `x`, as a vector of one element."""
        return self.Gather(self.Shape(x), [axis])

    def model(self):
        read = {name for node in self.nodes for name in node.input}
        outputs = [
            helper.make_empty_tensor_value_info(name)
            for node in self.nodes
            for name in node.output
            if name not in read
        ]
        graph = helper.make_graph(
            self.nodes, "test", self.inputs, outputs, self.initializers
        )
        opsets = [helper.make_opsetid("", self.opset)]
        if any(node.domain == "com.microsoft" for node in self.nodes):
            opsets.append(helper.make_opsetid("com.microsoft", 1))
        if self.functions:
            opsets.append(helper.make_opsetid("local", 1))
        return helper.make_model(
            graph, opset_imports=opsets, functions=self.functions, ir_version=10
        )


def run_kiln(model, feeds, flags=(), outputs=None):
    """Runs a model, or the file that holds one, and returns arrays by name."""
    with tempfile.TemporaryDirectory() as folder:
        path = model
        if isinstance(model, onnx.ModelProto):
            path = Path(folder, "model.onnx")
            path.write_bytes(model.SerializeToString())
            outputs = outputs or [output.name for output in model.graph.output]
        return run_file(path, feeds, outputs, with_extra_flags(flags))


def onnx_runtime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, feeds)


def onnx_reference(model, feeds):
    """For the opsets and types that ONNX Runtime does not have."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)


def assert_same(actual, expected, name="", rtol=1e-4, atol=1e-5):
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol, atol, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def compare(graph, flags, reference=onnx_runtime, **tolerances):
    """Checks every output of `graph` against the reference."""
    model = graph.model()
    expected = reference(model, graph.feeds)
    actual = run_kiln(model, graph.feeds, flags)
    for (name, value), wanted in zip(actual.items(), expected, strict=True):
        assert_same(value, wanted, name, **tolerances)


def refuse(graph, flags, *phrases):
    """Checks that running `graph` fails with a message that has each phrase."""
    with pytest.raises(KilnError) as failure:
        run_kiln(graph.model(), graph.feeds, flags)
    for phrase in phrases:
        assert phrase in str(failure.value)
