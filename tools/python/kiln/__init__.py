"""Compiles a model with the installed kiln, and calls it on NumPy arrays.

>>> model = kiln.compile("net.onnx")
>>> y = model(x=array)
"""

from ._compiler import compile
from ._entry import Entry, Outputs
from ._errors import CallError, CompileError, CompilerNotFoundError, Error, LoadError
from ._model import Model, load
from ._tensors import TensorInfo
from ._variables import Variables

__all__ = [
    "CallError",
    "CompileError",
    "CompilerNotFoundError",
    "Entry",
    "Error",
    "LoadError",
    "Model",
    "Outputs",
    "TensorInfo",
    "Variables",
    "compile",
    "load",
]
