"""Small GraphDefs for fuzzing: a graph of one op is the likeliest to stay valid."""

import re
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
from tf_graph import Graph

F32, I64 = np.float32, np.int64
V, M = F32([1, 2, 3]), np.eye(3, dtype=F32)
X, WINDOW = np.ones((1, 2, 2, 3), F32), np.ones((1, 1, 3), F32)
BOXES, PLACES, ONES = F32([[0, 0, 1, 1]]), np.zeros(X.shape, I64), [1] * 4
SAME = {"strides": ONES, "padding": "SAME"}
POOL, RATED = SAME | {"ksize": ONES}, SAME | {"rates": ONES}

# The ops that no end-to-end test starts with, their operands and attributes.
OPS = [
    ("Abs Floor IsInf Sigmoid Elu LogSoftmax BesselI1 Rank OnesLike Diag", [V], {}),
    ("ToBool PreventGradient DiagPart LogMatrixDeterminant", [M], {}),
    ("TanhGrad NotEqual ReluGrad SeluGrad Cross RandomGammaGrad", [V, V], {}),
    ("BitwiseAnd RightShift BroadcastArgs", [[1, 2], [3, 2]], {}),
    ("ClipByValue", [V, 0.0, 1.0], {}),
    ("Select", [[True] * 3, M, M], {}),
    ("Min ArgMin Cumprod ExpandDims Gather", [M, 1], {}),
    ("TopK ApproxTopK", [M], {"k": 2}),
    ("InTopK", [M, [0, 1, 2]], {"k": 2}),
    ("LowerBound MatrixTriangularSolve BatchMatMulV3", [M, M], {"Tout": F32}),
    ("SparseSegmentMeanGrad", [M, [0, 1], [0, 1], 3], {}),
    ("DenseBincount", [[[0, 1]], 3, [[1.0, 2.0]]], {}),
    ("HistogramFixedWidth", [V, [0.0, 4.0], 2], {}),
    ("ConcatOffset", [0, [1, 2], [3, 2]], {"N": 2}),
    ("Empty InvertPermutation StatelessRandomGetKeyCounter", [[1, 0]], {"dtype": F32}),
    ("BroadcastTo", [V, [2, 3]], {}),
    ("Concat", [0, M, M], {}),
    ("Reverse", [M, [True, False]], {}),
    ("ReverseV2", [M, [0]], {}),
    ("MirrorPadGrad", [V, [[1, 0]]], {"mode": "REFLECT"}),
    ("XlaDynamicUpdateSlice", [V, [1.0], [1]], {}),
    ("ScatterNd", [[[1]], [1.0], [3]], {}),
    ("TensorScatterUpdate TensorScatterSub", [V, [[1]], [1.0]], {}),
    ("SparseToDense", [[[1]], [3], [1.0], 0.0], {}),
    ("UnravelIndex", [[1, 2], [2, 2]], {}),
    ("MatrixSetDiagV3", [M, V, 0], {}),
    ("SpaceToDepth", [X], {"block_size": 2}),
    ("Conv", [X, M[None, None]], SAME),
    ("Dilation2D", [X, WINDOW], RATED),
    ("Dilation2DBackpropInput Dilation2DBackpropFilter", [X, WINDOW, X], RATED),
    ("ExtractImagePatches", [X], RATED | {"ksizes": ONES}),
    ("RGBToHSV HSVToRGB", [X], {}),
    ("AdjustHue AdjustSaturation AdjustContrastv2", [X, 0.5], {}),
    ("CropAndResize", [X, BOXES, [0], [2, 2]], {}),
    ("CropAndResizeGradImage", [X, BOXES, [0], [1, 2, 2, 3]], {"T": F32}),
    ("CropAndResizeGradBoxes", [X, X, BOXES, [0]], {}),
    (
        "ImageProjectiveTransformV3",
        [X, np.eye(1, 8, dtype=F32), [2, 2], 0.0],
        {"interpolation": "BILINEAR", "fill_mode": "REFLECT"},
    ),
    ("LRNGrad MaxPoolGradGrad", [X, X, X], POOL),
    ("MaxPoolWithArgmax", [X], POOL),
    ("MaxPoolGradWithArgmax MaxPoolGradGradWithArgmax", [X, X, PLACES], POOL),
    ("FakeQuantWithMinMaxVarsGradient", [V, V, 0.0, 1.0], {}),
    ("QuantizeAndDequantizeV4Grad", [V, V, 0.0, 1.0], {}),
    ("ResizeBilinearGrad", [X, X], {}),
    ("ResizeNearestNeighborGrad", [X, [3, 3]], {}),
    ("ScaleAndTranslate", [X, [3, 3], [1.0, 2.0], [0.0, 1.0]], {}),
    ("ScaleAndTranslateGrad", [X, X, [1.0, 2.0], [0.0, 1.0]], {}),
]


def single_ops():
    """Gives the text and the output of a graph for each op."""
    for names, (first, *rest), attributes in OPS:
        for op in names.split():
            graph = Graph()
            operand = graph.input(first) if isinstance(first, np.ndarray) else first
            output = graph.node(op, operand, *rest, **attributes)
            yield graph.text(), output


def prune(text, roots):
    """The part of a text from `Graph` that `roots` need, with the whole library."""
    head, marker, library = text.partition("library {\n")
    nodes = {}
    for line in head.splitlines(keepends=True):
        if name := re.match(r'node \{ name: "([^"]*)"', line):
            nodes[name[1]] = line
    needed, pending = set(), [root.split(":")[0] for root in roots]
    while pending:
        if (name := pending.pop()) in nodes and name not in needed:
            needed.add(name)
            pending += re.findall(r'input: "\^?([^":]*)', nodes[name])
    kept = "".join(line for name, line in nodes.items() if name in needed)
    return kept + (marker + library if "func {" in kept or "gradient" in text else "")
