"""Compiles a model to a library, and calls it through the C interface."""

import ctypes
import itertools
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_void_p

import numpy as np
import onnx
from harness import KilnError, call_kiln, with_extra_flags

# In the order of kiln_type. NumPy has no bfloat16, so its bits stand for it.
TYPES = [
    None,
    "?",
    "i1",
    "i2",
    "i4",
    "i8",
    "u1",
    "u2",
    "u4",
    "u8",
    "f2",
    "u2",
    "f4",
    "f8",
]

# The loader would take a second library of one name for the first.
_numbers = itertools.count()


def _address(array):
    return c_void_p(array.ctypes.data)


class Instance:
    """An instance of `model`, which is an ONNX model or a file, in this process."""

    def __init__(self, model, *flags):
        stem = f"model{next(_numbers)}"
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, f"{stem}.onnx")
            model = f"{stem}.onnx"
        flags = with_extra_flags(flags)
        call_kiln("compile", model, "-o", f"{stem}.so", "--name", "m", *flags)
        self.path = f"./{stem}.so"
        self.library = library = ctypes.CDLL(self.path)
        library.kiln_error.restype = library.kiln_tensor_name.restype = c_char_p
        library.kiln_variable_info.restype = POINTER(c_int)
        library.kiln_tensor_size.restype = c_int64
        self.handle = c_void_p()
        description = byref(c_int.in_dll(library, "m_model"))
        self.check(library.kiln_create(description, None, byref(self.handle)))

        self.variables = {}
        for i in range(library.kiln_variable_count(description)):
            info = library.kiln_variable_info(description, i)
            axes = range(library.kiln_tensor_rank(info))
            self.variables[library.kiln_tensor_name(info).decode()] = (
                library.kiln_tensor_type(info),
                [library.kiln_tensor_size(info, axis) for axis in axes],
            )

    def __del__(self):
        if getattr(self, "handle", None):
            self.library.kiln_destroy(self.handle)

    def check(self, status):
        if status != 0:
            raise KilnError(self.library.kiln_error().decode())

    def call(self, entry, *arguments):
        """Calls the typed function, whose arguments are sizes and arrays."""
        words = [c_int64(x) if isinstance(x, int) else _address(x) for x in arguments]
        self.check(getattr(self.library, f"m_{entry}")(self.handle, *words))

    def step(self, *arguments):
        loss = np.zeros((), np.float32)
        self.call("train_step", *arguments, loss)
        return float(loss)

    def _access(self, function, name, array):
        kind, count = self.variables[name][0], c_int64(array.size)
        self.check(function(self.handle, name.encode(), kind, _address(array), count))
        return array

    def __getitem__(self, name):
        kind, shape = self.variables[name]
        array = np.zeros(shape, TYPES[kind])
        return self._access(self.library.kiln_read_variable, name, array)

    def __setitem__(self, name, value):
        array = np.array(value, TYPES[self.variables[name][0]])
        self._access(self.library.kiln_write_variable, name, array)

    def weights(self):
        return {name for name in self.variables if not name.startswith("kiln.")}

    def state(self):
        return {name: self[name].tobytes() for name in self.variables}
