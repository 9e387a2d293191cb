"""What a case of gpu-check is, and how its model is written."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
import onnx

ONNX_TYPES = {
    "f32": "float",
    "tf32": "float",
    "f16": "float16",
    "bf16": "bfloat16",
    "f64": "double",
}
# Relative to a value's size plus the root mean square of its tensor.
TOLERANCES = {"f32": 1e-4, "tf32": 4e-3, "f16": 4e-3, "bf16": 3e-2, "f64": 1e-11}


@dataclass(frozen=True)
class Case:
    name: str
    # An ONNX model, or kiln IR.
    model: onnx.ModelProto | str
    # Values for the open dimensions. One instance is called with each in turn.
    dims: tuple[tuple[int, ...], ...] = ((),)
    tolerance: float = TOLERANCES["f32"]
    _: KW_ONLY
    # For the variables at the end, if theirs is another.
    variable_tolerance: float = 0
    # For both targets, and for the GPU alone.
    flags: tuple[str, ...] = ()
    gpu_flags: tuple[str, ...] = ("--place", "*=gpu")
    entry: str = "run"
    # Integer inputs are below this.
    limit: int = 10
    # How long it may take on a GPU, with the driver's compiler and the peer.
    seconds: int = 30
    # Whether calls take device pointers and a stream.
    on_device: bool = False
    # Whether a call with indices out of range comes before each good one.
    breaks_check: bool = False
    # A case that does some `work`, in 10^-12 of `unit`, is timed.
    peer: str = "none"
    work: float = 0
    unit: str = "TFLOP"

    def get_line(self) -> str:
        """Its line in cases.txt."""
        dims = "/".join(",".join(map(str, sizes)) or "-" for sizes in self.dims)
        tolerances = self.tolerance, self.variable_tolerance or self.tolerance
        words = self.name, self.entry, dims, *tolerances, self.limit, self.seconds
        switches = int(self.on_device), int(self.breaks_check)
        timing = self.peer, self.work, self.unit
        return " ".join(map(str, words + switches + timing)) + "\n"


def get_precision_flags(precision: str) -> tuple[str, ...]:
    return ("--precision", "tf32") if precision == "tf32" else ()


def parse(
    graph: str,
    precision: str = "f32",
    weights: dict[str, tuple[int, ...]] | None = None,
    is_seeded_later: bool = False,
) -> onnx.ModelProto:
    """A model in ONNX's text form, with `real` for the type of `precision`.

    Weights that the runner seeds start as one repeated value, which takes no
    room in an object.
    """
    type_name = ONNX_TYPES[precision]
    header = '<ir_version: 10, opset_import: ["" : 22]>\ngraph '
    model = onnx.parser.parse_model(header + graph.replace("real", type_name))
    code = getattr(onnx.TensorProto, type_name.upper())
    random = np.random.default_rng(0)
    for name, shape in (weights or {}).items():
        fan_in = shape[0] if len(shape) == 2 else math.prod(shape[1:])
        if is_seeded_later:
            values = np.full(shape, 0.5, np.float32)
        else:
            values = random.standard_normal(shape, np.float32) / math.sqrt(fan_in)
        typed = values.astype(onnx.helper.tensor_dtype_to_np_dtype(code))
        model.graph.initializer.append(onnx.numpy_helper.from_array(typed, name))
    for node in model.graph.node:
        node.name = node.name or node.output[0]
    return model
