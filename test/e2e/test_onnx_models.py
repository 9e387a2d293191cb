"""The structure of a model and its file, and the flags that select from it."""

import os

import numpy as np
import onnx
import pytest
from harness import (
    ROOT,
    Graph,
    KilnError,
    assert_same,
    call_kiln,
    compare,
    floats,
    in_every_mode,
    refuse,
    run_kiln,
)
from onnx import AttributeProto, TensorProto, helper, numpy_helper

INTERPRET = ["--interpret"]
X, W = floats(3, 4), floats(4, 40)


def dense():
    g = Graph()
    x = g.input(X, ["n", 4], name="x")
    g.Relu(g.MatMul(x, g.weight(W, "w"), name="product"), name="y")
    return g


def function(name, nodes, **options):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["a"], ["b"], nodes, opsets, **options)


def referring(node, attribute, to):
    node.attribute.add(name=attribute, ref_attr_name=to, type=AttributeProto.FLOAT)
    return node


def signature(model, tmp_path, *flags):
    """The entry's first line in the imported graph."""
    onnx.save(model, tmp_path / "model.onnx")
    text = call_kiln("compile", tmp_path / "model.onnx", "--emit", "graph", *flags)
    return next(line for line in text.splitlines() if "func.func" in line)


def test_the_table_of_ops_is_current():
    assert call_kiln("ops") == (ROOT / "docs/onnx-ops.md").read_text()


def test_the_table_has_every_attribute_of_every_opset():
    standard = call_kiln("ops").partition("## The com.microsoft domain")[0]
    rows = [line.split("|") for line in standard.splitlines()]
    listed = {
        row[1].strip(): row[2].strip().split(", ") for row in rows if len(row) > 2
    }
    for op in listed.keys() - {"Op", "---"}:
        for opset in range(7, 30):
            if onnx.defs.has(op, opset):
                known = set(onnx.defs.get_schema(op, opset).attributes)
                strings = {"value_string", "value_strings", "pool_strings"}
                assert known <= {*listed[op], *strings}, op


@in_every_mode
def test_local_functions(flags):
    g = Graph()
    leaky = referring(helper.make_node("LeakyRelu", ["a"], ["b"]), "alpha", "slope")
    call = helper.make_node("Leak", ["a"], ["b"], domain="local")
    g.functions = [
        function(
            "Leak", [leaky], attribute_protos=[helper.make_attribute("slope", 0.5)]
        ),
        function("Leak", [helper.make_node("Neg", ["a"], ["b"])], overload="negated"),
        function("Outer", [referring(call, "slope", "k")], attributes=["k"]),
    ]
    x = g.input(X, ["n", 4])
    expected = {
        g.Leak(x, domain="local"): np.where(X < 0, X / 2, X),
        g.Leak(x, domain="local", overload="negated"): -X,
        g.Outer(x, domain="local", k=3.0): np.where(X < 0, X * 3, X),
        g.Outer(x, domain="local"): np.where(X < 0, X / 2, X),
    }
    for name, value in run_kiln(g.model(), g.feeds, flags).items():
        assert_same(value, expected[name], name)


def test_a_recursive_function():
    g = Graph()
    g.functions = [function("F", [helper.make_node("F", ["a"], ["b"], domain="local")])]
    g.F(g.input(X), domain="local")
    refuse(g, INTERPRET, "'F' is recursive")


def add_if(g, condition, x):
    def branch(op):
        result = helper.make_empty_tensor_value_info(op)
        return helper.make_graph([helper.make_node(op, [x], [op])], op, [], [result])

    g.If(condition, then_branch=branch("Neg"), else_branch=branch("Abs"), name="pick")


@pytest.mark.parametrize("width", [4, 5])
@in_every_mode
def test_if_on_a_fixed_size(flags, width):
    g = Graph()
    x = g.input(X, ["n", 4])
    add_if(g, g.Equal(g.size(x, 1), [width]), x)
    compare(g, flags)


@in_every_mode
def test_if_on_data(flags):
    g = Graph()
    add_if(g, g.input(np.array(True)), g.input(X))
    compare(g, flags)


def test_unsorted_nodes_and_initializers_among_the_inputs():
    g = dense()
    g.nodes.reverse()
    g.inputs.insert(0, helper.make_tensor_value_info("w", TensorProto.FLOAT, W.shape))
    compare(g, INTERPRET)
    result = run_kiln(g.model(), {"x": X, "w": -W}, INTERPRET)
    assert_same(result["y"], np.maximum(X @ -W, 0))


def test_a_cycle():
    g = dense()
    g.nodes[0].input[0] = "y"
    g.Neg("y")
    refuse(g, INTERPRET, "cycle")


def test_constants_in_every_encoding():
    g = Graph()
    for kind in [
        "FLOAT",
        "DOUBLE",
        "FLOAT16",
        "INT8",
        "UINT16",
        "UINT32",
        "INT64",
        "BOOL",
    ]:
        values = [0, 1, 1] if kind == "BOOL" else [0, 1, 100]
        g.Constant(
            value=helper.make_tensor("", getattr(TensorProto, kind), [3], values)
        )
    g.Constant(value_ints=[1, -2])
    g.Constant(value_float=0.5)
    compare(g, INTERPRET)

    values = numpy_helper.from_array(np.float32([5, 7]))
    for indices in ([1, 5], [[0, 1], [1, 2]]):
        g = Graph()
        positions = numpy_helper.from_array(np.int64(indices))
        name = g.Constant(
            sparse_value=helper.make_sparse_tensor(values, positions, [2, 3])
        )
        result = run_kiln(g.model(), {}, INTERPRET)[name]
        assert_same(result, np.float32([[0, 5, 0], [0, 0, 7]]))


def test_only_what_the_fetches_need_must_be_supported():
    g = dense()
    g.RegexFullMatch(g.StringSplit("y", name="first"), name="second")
    g.Relu("y", name="third", leak=1)
    phrases = ["StringSplit, at node 'first'", "RegexFullMatch, at node 'second'"]
    phrases += ["'leak'", "'third'"]
    refuse(g, INTERPRET, *phrases)
    result = run_kiln(g.model(), g.feeds, INTERPRET, ["product"])
    assert_same(result["product"], X @ W)


@pytest.mark.parametrize("opset", [0, 30])
def test_an_opset_out_of_range(opset):
    g = dense()
    g.opset = opset
    refuse(g, INTERPRET, f"opset {opset}", "1 to 29")


def test_an_op_whose_meaning_changed_in_opset_7():
    g = Graph(6)
    g.PRelu(g.input(floats(2, 3, 3)), floats(3))
    refuse(g, INTERPRET, "opset 6", "from opset 7 on")


def test_feeding_an_inner_tensor(tmp_path):
    model, product = dense().model(), floats(5, 40)
    result = run_kiln(model, {"product": product}, INTERPRET)
    assert_same(result["y"], np.maximum(product, 0))
    line = signature(model, tmp_path, "--input", "product")
    assert "%arg0: !kiln.tensor<[n, 40], f32>" in line
    assert "%arg1: !kiln.tensor<[n, 4], f32>" in line


def test_naming_dimensions(tmp_path):
    g = Graph()
    g.Relu(g.input(floats(1, 2, 3, 4), [-1, None, "n", "n"], name="x"))
    assert "<[x.0, x.1, n, n], f32>" in signature(g.model(), tmp_path)
    flags = ["--dim", "x.0=batch", "--dim", "n=7", "--dim", "x.3=m"]
    assert "<[batch, x.1, 7, m], f32>" in signature(g.model(), tmp_path, *flags)
    with pytest.raises(KilnError, match="'rows'.*'x.0', 'x.1' and 'n'"):
        signature(g.model(), tmp_path, "--dim", "rows=2")


@in_every_mode
def test_a_bound_is_checked(flags):
    compare(dense(), [*flags, "--max-dim", "n=3"])
    refuse(dense(), [*flags, "--max-dim", "n=2"], "'n' is 3", "at most 2")


def test_a_shape_from_an_input(tmp_path):
    g = Graph()
    shape = np.int64([2, -1])
    g.Reshape(g.input(X), g.Abs(g.input(np.int64([-2, 6]), name="to")), name="fold")
    compare(g, INTERPRET)
    compare(g, [*INTERPRET, "--keep-dims"])
    np.save(tmp_path / "to.npy", shape * [2, 3])
    line = signature(g.model(), tmp_path, "--const", f"to={tmp_path}/to.npy")
    assert "%arg1" not in line and "<[4, 3], f32>" in line


def test_an_axis_from_an_input():
    g = Graph()
    g.Unsqueeze(g.input(X), g.input(np.int64([1]), name="where"), name="grow")
    compare(g, INTERPRET)
    refuse(g, [*INTERPRET, "--keep-dims"], "grow", "--const where=")


class TestFiles:
    @staticmethod
    def run(path):
        return run_kiln(path, {"x": X}, INTERPRET, ["y"])["y"]

    @staticmethod
    def save_external(folder, location, offset=3):
        model = dense().model()
        weight = model.graph.initializer[0]
        onnx.external_data_helper.set_external_data(weight, location, offset)
        weight.ClearField("raw_data")
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        return folder / "model.onnx"

    def test_external_data_unaligned_and_through_a_link(self, tmp_path):
        blobs = tmp_path / "models--owner--name/blobs"
        snapshot = blobs.parent / "snapshots/main"
        blobs.mkdir(parents=True)
        snapshot.mkdir(parents=True)
        (blobs / "1").write_bytes(b"abc" + W.tobytes())
        self.save_external(blobs, "data").rename(blobs / "2")
        (snapshot / "data").symlink_to("../../blobs/1")
        (snapshot / "model.onnx").symlink_to("../../blobs/2")
        assert_same(self.run(snapshot / "model.onnx"), np.maximum(X @ W, 0))

    def test_external_data_outside_the_folder(self, tmp_path):
        (tmp_path / "data").write_bytes(b"abc" + W.tobytes())
        folder = tmp_path / "model"
        folder.mkdir()
        (folder / "link").symlink_to("../data")
        (folder / "up").symlink_to("..")
        os.mkfifo(folder / "pipe")
        for location, message in [
            ("../data", "'w'.*not a file within"),
            ("link", "'w'.*outside the model's folder"),
            ("up/data", "'w'.*outside the model's folder"),
            (str(tmp_path / "data"), "'w'.*not a file within"),
            ("pipe", "'w'.*not an ordinary file"),
        ]:
            with pytest.raises(KilnError, match=message):
                self.run(self.save_external(folder, location))

    def test_external_data_that_is_not_there(self, tmp_path):
        (tmp_path / "short").write_bytes(W.tobytes())
        (tmp_path / "pointer").write_text("version https://git-lfs.github.com/spec/v1")
        for location, message in [
            ("absent", "cannot read .*absent.*'w'"),
            ("short", "truncated"),
            ("pointer", "'w' is a Git LFS pointer"),
        ]:
            with pytest.raises(KilnError, match=message):
                self.run(self.save_external(tmp_path, location))

    def test_files_that_hold_no_model(self, tmp_path):
        whole = dense().model().SerializeToString()
        for contents, message in [
            (b"", "empty"),
            (whole[:200], "truncated"),
            (whole[:-6], "truncated"),
            (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
            (b"\n<!DOCTYPE html><html></html>", "HTML"),
        ]:
            (tmp_path / "model.onnx").write_bytes(contents)
            with pytest.raises(KilnError, match=message):
                self.run(tmp_path / "model.onnx")
