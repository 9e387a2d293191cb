"""Describing a model's tensors, and fitting a caller's values to them."""

import functools
import importlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._runtime import Library, decode

Array = NDArray[Any]


@dataclass(frozen=True)
class TensorInfo:
    """An input, output or variable. An open size is text: "batch", "4*seq"."""

    name: str
    type: str
    shape: tuple[int | str, ...]
    _code: int = field(repr=False)

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.type != "bfloat16":
            return np.dtype(self.type)
        try:
            dtype: np.dtype[Any] = np.dtype(
                importlib.import_module("ml_dtypes").bfloat16
            )
        except ImportError:
            raise Error(
                f"{self.name!r} is bfloat16, which NumPy lacks; pip install ml_dtypes"
            ) from None
        return dtype

    def __str__(self) -> str:
        return f"{self.name}: {self.type}[{', '.join(map(str, self.shape))}]"


def describe(library: Library, tensor: int) -> TensorInfo:
    """Reads a kiln_tensor_info."""
    c = library.c
    shape = []
    for axis in range(c.kiln_tensor_rank(tensor)):
        size = c.kiln_tensor_size(tensor, axis)
        shape.append(
            size if size >= 0 else decode(c.kiln_tensor_size_text(tensor, axis))
        )
    code = c.kiln_tensor_type(tensor)
    name, type_name = c.kiln_tensor_name(tensor), c.kiln_type_name(code)
    return TensorInfo(decode(name), decode(type_name), tuple(shape), code)


def _get_kind(dtype: np.dtype[Any]) -> str:
    return "f" if dtype.name == "bfloat16" else dtype.kind.replace("u", "i")


def _convert(array: Array, is_literal: bool, info: TensorInfo, role: str) -> Array:
    given, wanted = _get_kind(array.dtype), _get_kind(info.dtype)
    # A 2 in a list may well mean 2.0, but an array of integers that is given
    # for floats is more likely pixels that nobody has scaled.
    if given != wanted and not (
        is_literal and (array.size == 0 or (given, wanted) == ("i", "f"))
    ):
        raise TypeError(
            f"{role} {info.name!r} has type {array.dtype}, but the model needs "
            f"{info.type}; convert it with astype"
        )
    if wanted == "i" and array.size:
        limits = np.iinfo(info.dtype)
        for extreme in int(array.min()), int(array.max()):
            if not limits.min <= extreme <= limits.max:
                raise ValueError(
                    f"{role} {info.name!r} holds {extreme}, which does not fit "
                    f"the {info.type} that the model needs"
                )
    return array.astype(info.dtype, order="C")


def as_dense(value: Any, info: TensorInfo, role: str) -> Array:
    """Returns `value` as the runtime reads it, which if possible is no copy."""
    array = np.asarray(value)
    if array.dtype != info.dtype:
        return _convert(array, isinstance(value, int | list | tuple), info, role)
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


def wrong_shape(role: str, info: TensorInfo, given: Any, wanted: Any) -> ValueError:
    return ValueError(
        f"{role} {info.name!r} has shape {list(given)}, but the model needs "
        f"[{', '.join(map(str, wanted))}]"
    )
