"""Damaged and extreme ONNX files, which kiln takes or refuses in little memory."""

import os
import resource
import subprocess

import numpy as np
import pytest
from harness import KILN, Graph, assert_same, compare, floats, run_kiln
from onnx import TensorProto, helper, parser

END = 2**63 - 1
INTERPRET = ["--interpret"]
CHAIN = 100_000 if os.environ.get("KILN_TEST_ALL") == "1" else 5_000
HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1]>'


def parse(inputs, nodes, functions=""):
    """A model whose output is y."""
    return parser.parse_model(f"{HEADER} g ({inputs}) => (y) {{{nodes}}} {functions}")


def ints(name, *values):
    return f"{name} = Constant<value_ints: ints = {list(values)}>() "


def number(name, value):
    return f"{name} = Constant<value_int = {value}>() "


def function(name, nodes):
    return f'<domain: "local", opset_import: ["": 21]> {name} (a) => (b) {{{nodes}}}'


@pytest.fixture
def load(tmp_path):
    """Imports a model with 2 GB of memory, and gives the error or ""."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        # Only work that never ends comes near this.
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    def call(model, *flags, command="compile"):
        path = tmp_path / "m.onnx"
        path.write_bytes(model if type(model) is bytes else model.SerializeToString())
        words = [KILN, command, path, *flags]
        if command == "compile":
            words += ["--emit", "graph", "-o", tmp_path / "m.mlir"]
        done = subprocess.run(words, capture_output=True, text=True, preexec_fn=cap)
        assert done.returncode in (0, 1) and "bug in kiln" not in done.stderr
        return done.stderr if done.returncode else ""

    return call


def dims(*sizes):
    return f"float[{', '.join(map(str, sizes))}] x"


ELEMENTS = "limit of 70368744177664 elements in a tensor"
AXES = "limit of 64 axes"
FORMULA = "fix them with --dim"
SYMBOLS = [f"n{i}" for i in range(40)]
TOTAL = "c = ConstantOfShape<value = int64[1] {0}>(s) "
TO_AXES = "axes = ReduceSum<keepdims = 0>(c) y = Unsqueeze(x, axes)"
DOUBLINGS = "".join(f"x{i + 1} = Concat<axis = 0>(x{i}, x{i}) " for i in range(64))

NODES = {
    "input rank": (dims(*[1] * 65), "y = Relu(x)", AXES),
    "input elements": (dims(2**32, 2**32), "y = Relu(x)", "'x'", ELEMENTS),
    "input axis": (dims(2**41), "y = Relu(x)", "elements along an axis"),
    "empty but huge": (dims(0, 2**40, 2**40), "y = Flatten(x)", ELEMENTS),
    "fill": ("", ints("s", 2**30, 2**30) + "y = ConstantOfShape(s)", ELEMENTS),
    "expand": (dims(1), ints("s", 2**32, 2**32) + "y = Expand(x, s)", ELEMENTS),
    "tile": (dims(4), ints("s", 2**62) + "y = Tile(x, s)", ELEMENTS),
    "open sizes that double": (
        "float[n] x0",
        DOUBLINGS + "y = Relu(x64)",
        ELEMENTS,
    ),
    "a reshape that wraps": (
        dims(4),
        ints("s", 2**62 + 1, 4) + "y = Reshape(x, s)",
        ELEMENTS,
    ),
    "a split that wraps": (
        dims(4),
        ints("s", END, END, 6) + "a, b, y = Split(x, s)",
        "cannot split axis 0 of [4]",
    ),
    "a range that wraps": (
        "",
        number("a", -END) + number("b", END) + number("c", 1) + "y = Range(a, b, c)",
        "too long for int64",
    ),
    "a window that wraps": (
        f"float[1, 1, 4] x, float[1, 1, {2**34 + 1}] w",
        f"y = Conv<dilations = [{2**30}]>(x, w)",
        ELEMENTS,
    ),
    "a stride that wraps": (
        f"float[1, 1, {2**34 + 1}] x, float[1, 1, 1] w",
        f"y = ConvTranspose<strides = [{2**30}]>(x, w)",
        ELEMENTS,
    ),
    "unpooling that wraps": (
        "float[1, 1, 5] x, int64[1, 1, 5] i",
        f"y = MaxUnpool<kernel_shape = [2], strides = [{2**62}]>(x, i)",
        "the strides must be 1 numbers from 1 to",
    ),
    "a negative length": (
        "",
        number("a", END)
        + number("b", 8)
        + "f = Constant<value_float = 1.0>() y = MelWeightMatrix(a, b, b, f, f)",
        "has a negative size",
    ),
    "a long list of axes": (
        dims(1),
        number("a", 0)
        + number("b", 200_000)
        + number("c", 1)
        + "r = Range(a, b, c) y = Unsqueeze(x, r)",
        AXES,
    ),
    "a long shape": (
        dims(1),
        ints("s", 200_000) + TOTAL + "y = Reshape(x, c)",
        AXES,
    ),
    "folded elements": (
        dims(1),
        ints("s", 2**20, 2**20) + TOTAL + TO_AXES,
        "limit of 67108864 elements in a computed constant",
    ),
    "folded steps": (
        dims(1),
        ints("s", 4000, 4000) + TOTAL.replace("c =", "m =") + "c = MatMul(m, m) "
        f"{TO_AXES}",
        "limit of 268435456 steps to compute a constant",
    ),
    "a product of sums": (
        dims(*SYMBOLS),
        ints("p", *[1] * 40, *[0] * 40) + "y = Pad(x, p)",
        FORMULA,
    ),
    "sampling many axes": (
        f"{dims(*[1] * 32)}, float[{'1, ' * 31} 30] grid",
        "y = GridSample(x, grid)",
        "limit of 5 axes to interpolate along",
    ),
    "a cycle": (dims(1), "a = Add(x, y) y = Relu(a)", "a cycle through"),
    "an input that computes itself": ("x", "x = Relu(x) y = Relu(x)", "a cycle"),
    "an input that is computed": (
        "x, float[1] a",
        "x = Relu(a) y = Relu(x)",
        "input 'x' declares no shape",
    ),
}


@pytest.mark.parametrize("case", NODES)
def test_a_node_is_refused(load, case):
    inputs, nodes, *phrases = NODES[case]
    error = load(parse(inputs, nodes))
    assert [phrase for phrase in phrases if phrase not in error] == [], error


def test_what_is_too_costly_to_fold_is_left_to_run_time(load):
    nodes = ints("s", 2**20, 2**20) + TOTAL + "i = ReduceSum(c) y = Gather(x, i)"
    assert load(parse(dims(4), nodes)) == ""


def test_sizes_whose_formulas_multiply_out_are_left_to_run_time(load):
    nodes = "s = Shape(x) t = ReduceSum(s) " + number("four", 4) + number("zero", 0)
    nodes += "p = Pow(t, four) a = ConstantOfShape(p) "
    nodes += "c = CumSum(s, zero) q = ReduceProd(c) b = ConstantOfShape(q) "
    assert load(parse(dims(*SYMBOLS), nodes + "y = Concat<axis = 0>(a, b)")) == ""


def with_weight(*sizes, sparse=False):
    model = parse("", "y = Relu(w)")
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=sizes)
    if sparse:
        tensor.dims[:] = [0]
        none = TensorProto(data_type=TensorProto.INT64, dims=[0])
        model.graph.sparse_initializer.add(values=tensor, indices=none, dims=sizes)
    else:
        model.graph.initializer.append(tensor)
    return model


@pytest.mark.parametrize(
    ("model", "phrase"),
    [
        (with_weight(2**20, 2**20), "but 0 values"),
        (with_weight(2**32, 2**32), ELEMENTS),
        (with_weight(0, END, END), ELEMENTS),
        (with_weight(-1), "negative size"),
        (with_weight(0, *[1] * 64), AXES),
        (with_weight(2**15, 2**15, sparse=True), "elements in a computed constant"),
    ],
)
def test_a_weight_is_refused(load, model, phrase):
    error = load(model)
    assert "tensor 'w'" in error and phrase in error


def calls(depth, each):
    """Functions that call the next one `each` times."""
    texts = [function(f"F{depth}", "b = Relu(a)")]
    for i in range(1, depth):
        names = ["a", *(f"t{j}" for j in range(1, each)), "b"]
        nodes = [f"{names[j + 1]} = local.F{i + 1}({names[j]})" for j in range(each)]
        texts.append(function(f"F{i}", " ".join(nodes)))
    return parse(dims(1), "y = local.F1(x)", " ".join(texts))


@pytest.mark.parametrize("command", ["compile", "show"])
def test_functions(load, command):
    assert load(calls(100, 1), command=command) == ""
    for model, phrase in [
        (calls(101, 1), "limit of 100 nested function calls"),
        (calls(20_000, 1), "limit of 100 nested function calls"),
        (calls(64, 2), "limit of 2000000 nodes"),
    ]:
        assert phrase in load(model, command=command)


def test_a_graph_that_is_passed_to_itself(load):
    again = "If<then_branch: graph = @body, else_branch: graph = @body>(a)"
    nodes = f"y = local.F<body = t () => (r) {{r = {again}}}>(c)"
    true = "c = Constant<value = bool {1}>() "
    model = parse("", true + nodes, function("F <body>", f"b = {again}"))
    assert "limit of 100 nested branches and loops" in load(model)


def field(number, content):
    """A field of a protobuf message, which Python's library would not nest so."""
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def nested_branches(depth):
    innermost = parser.parse_graph("g () => (y) {y = Relu(x)}")
    outline = parser.parse_graph("g () => (y) {}").SerializeToString()
    graph = innermost.SerializeToString()
    for _ in range(depth):
        node = helper.make_node("If", ["c"], ["y"], else_branch=innermost)
        name = node.attribute[0].__class__(name="then_branch", type="GRAPH")
        branch = field(5, name.SerializeToString() + field(6, graph))
        graph = outline + field(1, node.SerializeToString() + branch)
    model = parse("float[1] x, bool c", "")
    model.graph.ClearField("output")
    return model.SerializeToString() + field(7, graph)


def test_nested_branches(load):
    assert load(nested_branches(100)) == ""
    assert "limit of 100 nested branches and loops" in load(nested_branches(101))
    assert "limit of 512 levels of nesting" in load(nested_branches(1000))


def test_nested_loops_that_are_each_built_twice(load):
    nodes = "y0 = Relu(x)"
    for i in range(24):
        nodes += f" more{i} = Less(y{i}, x)"
        body = f"b (int64 i, bool c{i}) => (more{i}, y{i}) {{{nodes}}}"
        nodes = f'r{i} = Loop<body = {body}>("", go) '
        nodes += f"y{i + 1} = ReduceSum<keepdims = 0>(r{i})"
    model = parse("float[1] x, bool go", f"{nodes} y = Relu(y24)")
    assert "limit of 1024 builds of one loop's body" in load(model)


def test_nested_loops_are_not_unrolled_without_end(load):
    nodes = "t0 = Identity(s0)"
    for i in range(3):
        inputs = f"int64 i, bool c{i}, s{i}"
        body = f"b ({inputs}) => (c{i}, t{i}) {{{nodes}}}"
        nodes = f't{i + 1} = Loop<body = {body}>("", "", s{i + 1})'
    nodes = f"s3 = SequenceConstruct(x) {nodes} y = SequenceLength(t3)"
    assert load(parse(dims(1), nodes)) == ""


CHAINS = {
    "constants": (
        ints("x0", *range(1, 101)),
        "x{j} = Abs(x{i}) q{j} = Div(x{j}, x{j})",
    ),
    "sizes": ("x0 = Shape(x)", "x{j} = Abs(x{i}) q{j} = Reshape(x, x{j})"),
    "data": ("x0 = Identity(k)", "x{j} = Abs(x{i}) q{j} = Gather(x, x{j})"),
    "views": (
        "x0 = Cast<to = 2>(x)",
        "x{j} = Concat<axis = 0>(x{i}) q{j} = Cast<to = 1>(x{j})",
    ),
}


@pytest.mark.parametrize("case", CHAINS)
def test_a_long_chain_whose_every_link_is_asked_about(load, case):
    first, link = CHAINS[case]
    count = CHAIN // 2
    nodes = " ".join(link.format(i=i, j=i + 1) for i in range(count))
    ends = ", ".join(f"q{i + 1}" for i in range(count))
    nodes = f"{first} {nodes} y = Concat<axis = 0>({ends})"
    assert load(parse("float[n] x, int64[1] k", nodes)) == ""


def test_a_long_sequence_is_not_kept_at_every_length(load):
    nodes = "s0 = SplitToSequence(x, two) "
    nodes += " ".join(f"s{i + 1} = SequenceErase(s{i})" for i in range(5000))
    nodes = number("two", 2) + nodes + " y = SequenceAt(s5000, two)"
    assert load(parse(dims(65536), nodes)) == ""


def test_copies_of_weights_that_pytorch_does_not_write(load):
    model = with_weight(0)
    model.producer_name = "pytorch"
    model.graph.initializer[0].name = "w0"
    names = [f"w{i}" for i in range(CHAIN)] + ["w"]
    for source, name in zip(names, names[1:], strict=False):
        model.graph.node.append(
            helper.make_node("Identity", [source], [name], "Identity_" + name)
        )
    assert load(model) == ""
    model.graph.initializer[0].name = model.graph.node[1].input[0] = ""
    assert "input 0 is missing" in load(model)


def test_feeding_a_tensor_that_follows_a_random_one(load):
    model = parse(dims(3), "r = RandomUniformLike(x) y = Relu(r)")
    assert load(model, "--input", "r") == ""


def test_an_unrolled_loop_with_no_trips():
    body = "b (int64 i, bool c, t) => (c, t, r) {r = Relu(x)}"
    nodes = f's = SequenceConstruct(x) u, y = Loop<body = {body}>(none, "", s)'
    model = parse(dims(3), number("none", 0) + nodes)
    assert run_kiln(model, {"x": floats(3)}, INTERPRET)["y"].shape == (0, 3)


def test_the_bits_of_a_double():
    g = Graph(opset=26)
    x = np.float64([-1.5, 0, 3e300])
    g.BitCast(g.input(x.view(np.int64)), to=TensorProto.DOUBLE, name="y")
    assert_same(run_kiln(g.model(), g.feeds, INTERPRET)["y"], x)


def test_a_float_attribute_saturates_beside_integers():
    g = Graph(opset=10)
    g.Clip(g.input(np.int32([-9, 0, 9])), min=-2.0, name="y")
    assert_same(run_kiln(g.model(), g.feeds, INTERPRET)["y"], np.int32([-2, 0, 9]))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiasing_with_a_wide_filter(mode):
    g = Graph()
    x = g.input(floats(1, 2, 300, 211))
    g.Resize(x, None, None, [1, 2, 3, 5], mode=mode, antialias=1, exclude_outside=1)
    compare(g, [])
