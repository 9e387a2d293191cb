"""The other engines that inference is timed on, each in f32 and on fixed shapes.

Each imports its own libraries, so that a process has only one engine's threads.
"""

import hashlib
import re
import subprocess
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from engines import Engine, OnnxRuntime, configure_session
from models import CACHE, Model, cache
from numpy.typing import NDArray
from timing import get_cpu_name

# The default limit on a kernel's stack refuses some models.
IREE_STACK_BYTES = 1 << 20
IREE_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-opt-data-tiling",
    f"--iree-llvmcpu-stack-allocation-limit={IREE_STACK_BYTES}",
    "--iree-global-opt-use-im2col-for-convs",
)


def get_cache_folder(package: str, *settings: str) -> str:
    """Where to keep what `package` compiles, which suits one version and CPU."""
    cpu = re.search(r"(flags|Features)\s*:.*", Path("/proc/cpuinfo").read_text())
    key = repr((get_cpu_name(), cpu and cpu[0], settings)).encode()
    return f"{package}-{version(package)}-{hashlib.sha256(key).hexdigest()[:8]}"


def fix_shapes(model: Model) -> Path:
    """The ONNX file with its shapes fixed, and the arithmetic on them folded."""

    def make(path: Path) -> None:
        import onnxruntime

        options = configure_session(model.fetch(), model.inputs(), "BASIC")
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(model.fetch(), options)

    return cache(f"{get_cache_folder('onnxruntime')}/{model.name}.onnx", make)


class OpenVino:
    def __init__(self, model: Model, threads: int) -> None:
        # The converter is not needed, and importing it sends usage statistics.
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        import openvino

        core, inputs = openvino.Core(), model.inputs()
        graph = core.read_model(model.fetch())
        graph.reshape({name: list(array.shape) for name, array in inputs.items()})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "NUM_STREAMS": 1,
            "INFERENCE_NUM_THREADS": threads,
            # The default is bf16 on a CPU that has it.
            "INFERENCE_PRECISION_HINT": "f32",
            "KV_CACHE_PRECISION": "f32",
        }
        compiled = core.compile_model(graph, "CPU", settings)
        assert compiled.get_property("INFERENCE_PRECISION_HINT") == openvino.Type.f32
        self.request = compiled.create_infer_request()
        for name, array in inputs.items():
            self.request.get_tensor(name).data[...] = array

    def run(self) -> None:
        self.request.infer(share_outputs=True)

    @property
    def outputs(self) -> list[NDArray[Any]]:
        return [tensor.data for tensor in self.request.output_tensors]


def compile_for_iree(model: Model) -> Path:
    name = f"{get_cache_folder('iree-base-compiler', *IREE_FLAGS)}/{model.name}"
    refusal = CACHE / f"{name}.txt"

    def run(tool: str, *words: str | Path) -> None:
        command = Path(sys.executable).with_name(tool), *words
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 0:
            return
        error = re.search(r"[eE]rror: (.{1,200})", done.stderr)
        reason = f"{tool}: {error[1] if error else f'status {done.returncode}'}"
        if error:  # It would take as long to fail again.
            refusal.write_text(reason)
        raise RuntimeError(reason)

    def make(path: Path) -> None:
        import onnx

        source, text = fix_shapes(model), path.with_suffix(".mlir")
        # IREE's guide for ONNX asks for at least this opset.
        opsets = {each.domain: each.version for each in onnx.load(source).opset_import}
        upgrade = ["--opset-version=17"] if opsets[""] < 17 else []
        run("iree-import-onnx", source, *upgrade, "-o", text)
        run("iree-compile", text, *IREE_FLAGS, "-o", path)

    if refusal.exists():
        raise RuntimeError(refusal.read_text())
    return cache(f"{name}.vmfb", make)


class Iree:
    def __init__(self, model: Model, threads: int) -> None:
        import iree.runtime

        iree.runtime.flags.parse_flags(
            f"--task_topology_group_count={threads}",
            f"--task_worker_stack_size={2 * IREE_STACK_BYTES}",
        )
        config = iree.runtime.Config("local-task" if threads > 1 else "local-sync")
        path = str(compile_for_iree(model))
        code = iree.runtime.VmModule.mmap(config.vm_instance, path)
        name = next(name for name in code.function_names if "$" not in name)
        self.function = iree.runtime.load_vm_module(code, config)[name]
        self.inputs = [
            iree.runtime.asdevicearray(config.device, array)
            for array in model.inputs().values()
        ]

    def run(self) -> None:
        self.result = self.function(*self.inputs)

    @property
    def outputs(self) -> list[NDArray[Any]]:
        return [np.array(self.result.to_host())]


class Xla:
    """The ONNX graph as one jitted function. Its threads follow the CPU affinity."""

    def __init__(self, model: Model, _: int) -> None:
        import jax
        from onnx_in_jax import translate

        folder = CACHE / get_cache_folder("jaxlib")
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        function, weights = translate(fix_shapes(model))
        self.arguments = jax.device_put((weights, model.inputs()))
        self.function = jax.jit(function).lower(*self.arguments).compile()

    def run(self) -> None:
        self.results = self.function(*self.arguments)
        for result in self.results:
            result.block_until_ready()

    @property
    def outputs(self) -> list[NDArray[Any]]:
        return list(map(np.asarray, self.results))


class PyTorch:
    """The original module, run eagerly, channels last and with batch norms folded."""

    def __init__(self, model: Model, threads: int) -> None:
        import torch
        from peer_torch import to_torch
        from torch.fx.experimental.optimization import fuse

        torch.set_num_threads(threads)
        module = model.build().eval()
        if any(isinstance(each, torch.nn.BatchNorm2d) for each in module.modules()):
            module = fuse(module, inplace=True)
        module = module.to(memory_format=torch.channels_last)
        self.function = torch.inference_mode()(module.__call__)
        self.inputs = list(map(to_torch, model.inputs().values()))

    def run(self) -> None:
        self.result = self.function(*self.inputs)

    @property
    def outputs(self) -> list[NDArray[Any]]:
        return [self.result.numpy()]


def load_onnx_runtime(model: Model, threads: int) -> Engine:
    return OnnxRuntime(model.fetch(), model.inputs(), threads)


# Each one's package, and how to load a model in it for a number of threads.
PEERS: dict[str, tuple[str, Callable[[Model, int], Engine]]] = {
    "ONNX Runtime": ("onnxruntime", load_onnx_runtime),
    "OpenVINO": ("openvino", OpenVino),
    "IREE": ("iree-base-compiler", Iree),
    "XLA": ("jaxlib", Xla),
    "PyTorch": ("torch", PyTorch),
}
