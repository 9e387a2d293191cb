"""Writes small text GraphDefs without TensorFlow, and runs them."""

import functools
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, KilnError, assert_same, run_kiln

TYPE_NAMES = {"float16": "half", "float32": "float", "float64": "double"}


@dataclass
class Type:
    """A type that NumPy lacks, such as `Type("qint8")` or `Type("resource")`."""

    name: str


@dataclass
class Shape:
    """A shape attribute. None is an unknown size, or an unknown rank."""

    sizes: list | tuple | None


@dataclass
class Listed:
    """A float32 tensor that lists its first values. The last one repeats."""

    sizes: list
    values: list


RESOURCE, STRING, VARIANT = Type("resource"), Type("string"), Type("variant")


@functools.cache
def output_names():
    """The names of each op's outputs, from kiln's table."""
    rows = re.findall(
        r'^TF_OP(?:_AS)?\((\w+),[^"]*"([^"]*)"',
        (ROOT / "lib/Import/TF/Ops.def").read_text(),
        re.MULTILINE,
    )
    return {op: outputs.split() for op, outputs in rows}


def quoted(data):
    data = data.encode() if isinstance(data, str) else data
    plain = re.compile(rb"[\w ./:^]")
    pieces = (chr(b) if plain.match(bytes([b])) else f"\\{b:03o}" for b in data)
    return '"' + "".join(pieces) + '"'


def type_text(dtype):
    name = dtype.name if isinstance(dtype, Type) else np.dtype(dtype).name
    return "DT_" + TYPE_NAMES.get(name, name).upper()


def shape_text(sizes):
    if sizes is None:
        return "unknown_rank: true"
    return " ".join(f"dim {{ size: {-1 if n is None else n} }}" for n in sizes)


def tensor_text(array):
    shape = f"tensor_shape {{ {shape_text(array.shape)} }}"
    if array.dtype.kind == "S":
        values = " ".join(f"string_val: {quoted(bytes(x))}" for x in array.flat)
        return f"dtype: DT_STRING {shape} {values}"
    content = quoted(array.tobytes())
    return f"dtype: {type_text(array.dtype)} {shape} tensor_content: {content}"


def attribute_text(value):
    if isinstance(value, bool):
        return f"b: {str(value).lower()}"
    if isinstance(value, int):
        return f"i: {value}"
    if isinstance(value, float):
        return f"f: {value!r}"
    if isinstance(value, str):
        return f"s: {quoted(value)}"
    if isinstance(value, list | tuple):
        return f"list {{ {' '.join(map(attribute_text, value))} }}"
    if isinstance(value, np.ndarray):
        return f"tensor {{ {tensor_text(value)} }}"
    if isinstance(value, Listed):
        shape = f"tensor_shape {{ {shape_text(value.sizes)} }}"
        return f"tensor {{ dtype: DT_FLOAT {shape} float_val: {value.values} }}"
    if isinstance(value, Shape):
        return f"shape {{ {shape_text(value.sizes)} }}"
    if isinstance(value, Function):
        return f"func {{ name: {quoted(value.name)} }}"
    return f"type: {type_text(value)}"


def to_array(value):
    """Python's numbers are float32 and int32, as in TensorFlow."""
    array = np.asarray(value)
    if hasattr(value, "dtype"):
        return array
    narrow = {"f": np.float32, "i": np.int32}
    return array.astype(narrow.get(array.dtype.kind, array.dtype))


class Nodes:
    """A graph or a function's body. `graph.AddV2(x, 1.0)` adds a node.

    An operand is a tensor's name, or a value, which becomes a Const (bytes for
    text). Members of a list input are given one by one. Keywords are attributes,
    except `name`, `device`, `after` (control edges) and `results` (how many
    tensors to return). kiln needs no attribute that only repeats an input's type.
    """

    def __init__(self):
        self.nodes = []

    def constant(self, value, name=None, dtype=None, after=()):
        array = to_array(value)
        dtype = dtype or (STRING if array.dtype.kind == "S" else array.dtype)
        return self.node("Const", name=name, after=after, value=array, dtype=dtype)

    def node(self, op, *operands, results=1, name=None, after=(), device="", **attrs):
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        inputs += ["^" + x.split(":")[0] for x in after]
        name = name or f"{op}_{len(self.nodes)}"
        fields = [f"name: {quoted(name)}", f"op: {quoted(op)}"]
        fields += [f"input: {quoted(x)}" for x in inputs]
        fields += [f"device: {quoted(device)}"] if device else []
        fields += [
            f"attr {{ key: {quoted(key)} value {{ {attribute_text(value)} }} }}"
            for key, value in attrs.items()
        ]
        self.nodes.append(" ".join(fields))
        outputs = [self.output(name, op, i) for i in range(results)]
        return outputs[0] if results == 1 else outputs

    def output(self, name, op, index):
        return f"{name}:{index}" if index else name

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *operands, **options: self.node(op, *operands, **options)

    def call(self, function, *operands, **options):
        return self.StatefulPartitionedCall(
            *operands,
            f=function,
            Tout=function.result_types,
            results=max(len(function.results), 1),
            **options,
        )


class Function(Nodes):
    """A function of the library. See `Graph.function`."""

    def __init__(self, name, types):
        super().__init__()
        self.name = name
        self.types = types
        self.arguments = [f"arg{i}" for i in range(len(types))]
        self.results = []
        self.result_types = []
        self.effects = []

    def output(self, name, op, index):
        names = output_names().get(op) or ["output*N"]
        position = min(index, len(names) - 1)
        return f"{name}:{names[position].split('*')[0]}:{index - position}"

    def returns(self, *results, types=None, effects=()):
        """`effects` are the nodes that run even if no result needs them."""
        self.results = [x if isinstance(x, str) else self.constant(x) for x in results]
        self.result_types = types or [np.float32] * len(results)
        self.effects = [x.split(":")[0] for x in effects]
        return self

    def text(self):
        signature = [f"name: {quoted(self.name)}"]
        for name, dtype in zip(self.arguments, self.types, strict=True):
            signature.append(f'input_arg {{ name: "{name}" type: {type_text(dtype)} }}')
        for i, dtype in enumerate(self.result_types):
            signature.append(f'output_arg {{ name: "r{i}" type: {type_text(dtype)} }}')
        lines = [f"signature {{ {' '.join(signature)} }}"]
        lines += [f"node_def {{ {node} }}" for node in self.nodes]
        for i, result in enumerate(self.results):
            lines.append(f'ret {{ key: "r{i}" value: {quoted(result)} }}')
        for effect in map(quoted, self.effects):
            lines.append(f"control_ret {{ key: {effect} value: {effect} }}")
        return "function {\n" + "\n".join(lines) + "\n}\n"


class Graph(Nodes):
    def __init__(self):
        super().__init__()
        self.feeds = {}
        self.functions = []
        self.initializers = []
        # More text for the library, such as `registered_gradients`.
        self.library = ""

    def input(self, value, shape=..., name=None):
        """A Placeholder that is fed `value`. `shape` may have None, or be None."""
        value = to_array(value)
        name = name or f"x{len(self.feeds)}"
        shape = Shape(value.shape if shape is ... else shape)
        self.feeds[name] = value
        return self.Placeholder(name=name, dtype=value.dtype, shape=shape)

    def variable(self, value, name=None, resource=True):
        """A variable that starts as `value`, when this module runs the graph."""
        value = to_array(value)
        name = name or f"v{len(self.initializers)}"
        make, assign = (
            ("VarHandleOp", "AssignVariableOp")
            if resource
            else ("VariableV2", "Assign")
        )
        self.node(make, name=name, dtype=value.dtype, shape=Shape(value.shape))
        self.initializers.append(self.node(assign, name, value, name=f"{name}/Assign"))
        return name

    def function(self, *types, name=None):
        """Adds a function with arguments of `types`. End it with `returns`."""
        self.functions.append(Function(name or f"f{len(self.functions)}", types))
        return self.functions[-1]

    def text(self):
        nodes = "".join(f"node {{ {node} }}\n" for node in self.nodes)
        functions = "".join(function.text() for function in self.functions)
        return f"{nodes}library {{\n{functions}{self.library}}}\n"

    def save(self, path):
        Path(path).write_text(self.text())
        return path


def run(graph, fetches, flags=()):
    """Runs the initializers and then the graph, and returns the fetched arrays."""
    flags = [*flags, *(word for x in graph.initializers for word in ("--init", x))]
    with tempfile.TemporaryDirectory() as folder:
        path = graph.save(Path(folder, "graph.pbtxt"))
        return run_kiln(path, graph.feeds, flags, list(fetches))


def check(graph, flags, expected, **tolerances):
    """Checks the tensors that are the keys of `expected` against its values."""
    for name, value in run(graph, expected, flags).items():
        assert_same(value, to_array(expected[name]), name, **tolerances)


def refuse(graph, flags, fetch, *phrases):
    """Checks that fetching a tensor fails with a message that has each phrase."""
    with pytest.raises(KilnError) as failure:
        run(graph, [fetch], flags)
    for phrase in phrases:
        assert phrase in str(failure.value), str(failure.value)
