"""What the tests of `kiln show` and of TensorBoard's files share."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
from cli_support import save_model, tensor
from onnx import TensorProto, helper

SVG = "{http://www.w3.org/2000/svg}"

# Each name, and how it is shown.
ODD_NAMES = {
    'q"u\'o"te': 'q"u\'o"te',
    "new\nline": "new\\nline",
    "back\\N\\": "back\\N\\",
    "end*/": "end*/",
    "<script>alert(1)<": "<script>alert(1)<",
    "&amp;&odd;]]>": "&amp;&odd;]]>",
    "重みé😀": "重みé😀",
    "\x1b[2J\x00": "\\x1B[2J\\x00",
    "bad~~": "bad\\xFF\\xFE",
}


def save_odd_names():
    """Saves odd.onnx, where each odd name is a scope, and starts the name of a
    node and a weight. Together they name the input and the output."""
    every = "".join(ODD_NAMES).replace("\0", "")
    nodes, weights, last = [], {}, "in" + every
    for i, name in enumerate(ODD_NAMES):
        weight = name.replace("\0", "") + "w"
        weights[weight] = np.eye(3, dtype=np.float32) + np.float32(i / 10)
        result = "out" + every if i + 1 == len(ODD_NAMES) else f"t{i}"
        nodes += [
            helper.make_node("MatMul", [last, weight], [f"p{i}"], f"{name}/{name}m"),
            helper.make_node("Tanh", [f"p{i}"], [result], f"{name}/tanh"),
        ]
        last = result
    shape = ["n<b>\n", 3]
    ends = [tensor("in" + every, shape)], [tensor(last, shape)]
    save_model("odd.onnx", nodes, *ends, weights)
    # protobuf would not write a name that is not UTF-8.
    path = Path("odd.onnx")
    path.write_bytes(path.read_bytes().replace(b"~~", b"\xff\xfe"))


def save_blocks(stages=2, blocks=2):
    """Saves blocks.onnx: residual blocks, named as PyTorch names them."""
    nodes, weights, last = [], {}, "x"
    for stage in range(stages):
        for block in range(blocks):
            scope = f"/stage{stage}/block{block}/"
            weights[scope + "w"] = np.eye(16, dtype=np.float32) / (2 + block)
            for op, inputs in [
                ("MatMul", [last, scope + "w"]),
                ("Relu", [scope + "MatMul"]),
                ("Add", [scope + "Relu", last]),
            ]:
                nodes.append(helper.make_node(op, inputs, [scope + op], scope + op))
            last = scope + "Add"
    nodes.append(helper.make_node("Neg", [last], ["y"], "head"))
    shape = ["batch", 16]
    save_model(
        "blocks.onnx", nodes, [tensor("x", shape)], [tensor("y", shape)], weights
    )


def save_control_flow():
    """Saves flow.onnx: a loop, and a branch on its result."""
    text = """<ir_version: 10, opset_import: ["" : 20]>
    flow (float[8] x, int64 n) => (float[8] y) <float zero = {0}> {
      [repeat] z = Loop(n, , x) <body = trip (int64 i, bool go, float[8] a)
          => (bool on, float[8] b) {
        on = Identity(go)
        [squash] b = Tanh(a)
      }>
      [total] sum = ReduceSum<keepdims = 0>(z)
      [positive] up = Greater(sum, zero)
      [choose] y = If(up) <
        then_branch = yes () => (float[8] p) { [grow] p = Exp(z) },
        else_branch = no () => (float[8] q) { [wave] q = Sin(z) }>
    }"""
    onnx.save(onnx.parser.parse_model(text), "flow.onnx")


def save_unsupported():
    """Saves hard.onnx, with five things that kiln lacks."""
    node = helper.make_node
    nodes = [
        node("Mystery", ["x"], ["a"], "first", domain="com.example"),
        node("Relu", ["a"], ["b"], "second", flavour=1),
        node("Pad", ["b", "pads"], ["c"], "third", mode="sideways"),
        node("Cast", ["x"], ["z"], "fourth", to=TensorProto.COMPLEX64),
        node("Exp", ["c"], ["y"], "fine"),
    ]
    inputs = [tensor("x", ["n", 4]), tensor("text", [1], TensorProto.STRING)]
    outputs = [tensor("y", None), tensor("z", None, TensorProto.COMPLEX64)]
    save_model("hard.onnx", nodes, inputs, outputs, {"pads": np.int64([0, 1, 0, 1])})
    model = onnx.load("hard.onnx")
    model.graph.value_info.append(tensor("b", ["n", 4]))
    onnx.save(model, "hard.onnx")


def read_rows(report):
    """The lines under each label of a report. A label may come several times."""
    rows, label = {}, None
    for line in filter(None, report.splitlines()):
        label = line[:13].strip().rstrip(":") or label
        rows.setdefault(label, []).append(line[13:])
    return rows


class Picture:
    """The lines of text in each box and frame of an SVG file, and its edges."""

    def __init__(self, path="g.svg"):
        self.root = ElementTree.parse(path).getroot()
        boxes, self.frames, edges = {}, [], []
        for group in self.root.iter(SVG + "g"):
            key = group.findtext(SVG + "title")
            lines = [text.text for text in group.iter(SVG + "text")]
            if group.get("class") == "node":
                boxes[key] = lines
            elif group.get("class") == "cluster":
                self.frames.append(lines[0])
            elif group.get("class") == "edge":
                edges.append(key.split("->"))
        self.boxes = list(boxes.values())
        self.titles = [lines[0] for lines in self.boxes]
        self.edges = {(boxes[a][0], boxes[b][0]) for a, b in edges}

    def find(self, line):
        """The only box with that line."""
        (box,) = (lines for lines in self.boxes if line in lines)
        return box
