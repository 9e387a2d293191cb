"""What the tests of `kiln train` share."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import onnx
from c_models import make_model

ROWS = 50
X = np.random.default_rng(1).standard_normal((ROWS, 6), dtype=np.float32)
Y = X[:, :3].argmax(axis=1)

TRAIN = "train", "net.onnx", "--loss", "cross-entropy", "-o", "out.safetensors"
DATA = "--data", "x=x.npy", "--labels", "y.npy"


def save_network(batch="batch", body="y = Gemm(x, w, b)", constants=""):
    """Saves a classifier and its data, and returns the weights."""
    model = make_model(
        f"net (float[{batch}, 6] x) => (float[{batch}, 3] y) {constants} {{ {body} }}",
        w=(6, 3),
        b=(3,),
    )
    onnx.save(model, "net.onnx")
    np.save("x.npy", X)
    np.save("y.npy", Y)
    return get_initializers(model)


def get_initializers(model):
    return {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}


def save_idx(path, array):
    code = {"uint8": 8, "int32": 12, "float32": 13}[array.dtype.name]
    header = np.array([code << 8 | array.ndim, *array.shape], ">u4").tobytes()
    data = header + array.astype(array.dtype.newbyteorder(">")).tobytes()
    Path(path).write_bytes(gzip.compress(data) if str(path).endswith(".gz") else data)


def read_safetensors(path="out.safetensors"):
    """The tensors and the metadata."""
    data = Path(path).read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    metadata = header.pop("__metadata__", {})
    tensors = {
        name: np.frombuffer(
            data[end:][slice(*entry["data_offsets"])],
            f"<{entry['dtype'][0].lower()}{int(entry['dtype'][1:]) // 8}",
        ).reshape(entry["shape"])
        for name, entry in header.items()
    }
    return tensors, metadata


def find_numbers(pattern, text):
    """The number that follows each match of `pattern`."""
    return [float(x) for x in re.findall(pattern + r" ([-+.e\d]+)", text)]
