"""kiln and ONNX Runtime, each set up to repeat one call on fixed buffers."""

import ctypes
import subprocess
from ctypes import byref, c_char_p, c_double, c_int64, c_void_p
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from models import Model, Tensors
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]
KILN = ROOT / "build/bin/kiln"
RESULTS = ROOT / "build/bench"
TOLERANCE = 1e-4


class Engine(Protocol):
    def run(self) -> None: ...

    @property
    def outputs(self) -> list[NDArray[Any]]:
        """Those of the last run."""


def measure_error(actual: list[NDArray[Any]], expected: list[NDArray[Any]]) -> float:
    """The largest difference in any output, over that output's largest value."""
    errors = [
        np.abs(a - e).max() / np.abs(e).max() if a.shape == e.shape else np.inf
        for a, e in zip(actual, expected, strict=True)
    ]
    return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max())


def measure_cosine(a: NDArray[Any], b: NDArray[Any]) -> float:
    return float(np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b))


def check_outputs(title: str, kiln: Engine, reference: Engine) -> None:
    kiln.run()
    reference.run()
    error = measure_error(kiln.outputs, reference.outputs)
    assert error <= TOLERANCE, f"{title}: the error of kiln is {error:.3g}"


# ONNX's packages are imported late, to stay out of the memory measured for kiln.
def find_dims(model: Path, inputs: Tensors) -> dict[str, int]:
    """The value that `inputs` give to each of the model's open dimensions."""
    import onnx

    return {
        dim.dim_param: size
        for value in onnx.load(model).graph.input
        for dim, size in zip(
            value.type.tensor_type.shape.dim, inputs[value.name].shape, strict=True
        )
        if dim.dim_param
    }


def compile_library(
    model: Path, dims: dict[str, int], folder: Path, *more: str
) -> Path:
    """Compiles a shared library with `dims` fixed."""
    folder.mkdir(exist_ok=True)
    library = folder / f"{model.stem}.so"
    flags = [word for item in dims.items() for word in ("--dim", "{}={}".format(*item))]
    subprocess.run([KILN, "compile", model, "-o", library, *flags, *more], check=True)
    return library


def compile_as_timed(model: Model, folder: Path) -> Path:
    """Compiles a library for the shapes that `model` is timed at."""
    dims = find_dims(model.fetch(), model.inputs())
    return compile_library(model.fetch(), dims, folder / model.name)


def link_program(source: Path, code: Path) -> Path:
    """Links a C program with a compiled object, beside that."""
    program = code.with_suffix("")
    includes = f"-I{code.parent}", f"-I{ROOT}/runtime/include"
    libraries = ROOT / "build/lib/libkiln_runtime.a", "-lm", "-pthread", "-ldl"
    subprocess.run(
        ["cc", source, code, *includes, *libraries, "-o", program], check=True
    )
    return program


class NativeLoops:
    """The timing loops of native.c."""

    def __init__(self, folder: Path, cpu: str = "native") -> None:
        library = folder / f"loops-{cpu}.so"
        flags = "-O2", f"-march={cpu}", "-ffp-contract=fast", "-shared", "-fPIC"
        source = ROOT / "bench/native.c"
        include = f"-I{ROOT}/runtime/include"
        subprocess.run(["clang-22", *flags, include, source, "-o", library], check=True)
        loaded = ctypes.CDLL(str(library))
        self.measure_fma_peak = loaded.measure_fma_peak
        self.time_calls = loaded.time_calls
        self.read_memory = loaded.read_memory
        self.read_memory.argtypes = c_void_p, c_int64, ctypes.c_int
        self.measure_fma_peak.restype = self.time_calls.restype = c_double


def point_to(arrays: list[NDArray[Any]]) -> ctypes.Array[c_void_p]:
    return (c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


class Kiln:
    """An instance of a compiled library. `dims` are its open dimensions, if any."""

    def __init__(
        self,
        library: Path,
        inputs: Tensors,
        threads: int,
        entry: str = "run",
        dims: dict[str, int] | None = None,
    ) -> None:
        self.api = api = ctypes.CDLL(str(library))
        api.kiln_input_info.restype = api.kiln_output_info.restype = c_void_p
        api.kiln_error.restype = api.kiln_tensor_name.restype = c_char_p
        api.kiln_type_name.restype = api.kiln_dim_name.restype = c_char_p
        model = byref(ctypes.c_char.in_dll(api, f"{library.stem}_model"))

        self.instance, options = c_void_p(), c_void_p()
        self.check(api.kiln_options_create(byref(options)))
        self.check(api.kiln_options_set_threads(options, threads))
        self.check(api.kiln_create(model, options, byref(self.instance)))
        api.kiln_options_destroy(options)

        self.entry = api.kiln_find_entry(model, entry.encode())
        self.check(self.entry < 0)
        sizes = [
            (dims or {})[api.kiln_dim_name(model, self.entry, i).decode()]
            for i in range(api.kiln_dim_count(model, self.entry))
        ]
        self.dims = (c_int64 * len(sizes))(*sizes)
        self.inputs, self.outputs = [], []
        for i in range(api.kiln_input_count(model, self.entry)):
            tensor = c_void_p(api.kiln_input_info(model, self.entry, i))
            self.inputs.append(self.allocate(tensor, api.kiln_input_shape, i))
            self.inputs[i][...] = inputs[api.kiln_tensor_name(tensor).decode()]
        for i in range(api.kiln_output_count(model, self.entry)):
            tensor = c_void_p(api.kiln_output_info(model, self.entry, i))
            self.outputs.append(self.allocate(tensor, api.kiln_output_shape, i))
        self.buffers = self.dims, point_to(self.inputs), point_to(self.outputs)

    def allocate(self, tensor: c_void_p, get_shape: Any, index: int) -> NDArray[Any]:
        shape = (c_int64 * self.api.kiln_tensor_rank(tensor))()
        self.check(get_shape(self.instance, self.entry, self.dims, index, shape))
        type_name = self.api.kiln_type_name(self.api.kiln_tensor_type(tensor))
        return np.zeros(list(shape), type_name.decode())

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.api.kiln_error().decode())

    def run(self) -> None:
        self.check(self.api.kiln_call(self.instance, self.entry, *self.buffers))

    def time_from_c(self, loops: NativeLoops, calls: int) -> float:
        """The mean seconds of a call, without Python's overhead."""
        call = self.api.kiln_call
        return float(loops.time_calls(call, self.instance, *self.buffers, calls))

    def get_workspace_size(self) -> int:
        size = c_int64()
        self.check(
            self.api.kiln_workspace_size(
                self.instance, self.entry, self.dims, byref(size)
            )
        )
        return size.value

    def close(self) -> None:
        self.api.kiln_destroy(self.instance)


def configure_session(model: Path, inputs: Tensors, level: str) -> Any:
    """Options for ONNX Runtime that tell it the shapes, which kiln knows too."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(
        onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}"
    )
    for name, size in find_dims(model, inputs).items():
        options.add_free_dimension_override_by_name(name, size)
    return options


class OnnxRuntime:
    """A session with every optimisation on."""

    def __init__(self, model: Path, inputs: Tensors, threads: int) -> None:
        import onnxruntime

        options = configure_session(model, inputs, "ALL")
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(
            model, options, providers=["CPUExecutionProvider"]
        )
        self.outputs: list[NDArray[Any]] = self.session.run(None, inputs)

        self.binding = self.session.io_binding()
        for name, array in inputs.items():
            self.binding.bind_cpu_input(name, array)
        for output, array in zip(self.session.get_outputs(), self.outputs, strict=True):
            self.binding.bind_output(
                output.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data
            )

    def run(self) -> None:
        self.session.run_with_iobinding(self.binding)
