"""Reading and writing a model's variables between calls."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np

from ._runtime import Instance, Instances, encode
from ._tensors import Array, TensorInfo, as_dense, wrong_shape


class Variables(Mapping[str, Array]):
    """Variables by name. A read gives a read-only copy; assign to change one."""

    def __init__(self, instances: Instances, infos: list[TensorInfo]) -> None:
        self._instances = instances
        self._infos = {info.name: info for info in infos}

    def __iter__(self) -> Iterator[str]:
        return iter(self._infos)

    def __len__(self) -> int:
        return len(self._infos)

    def __contains__(self, name: object) -> bool:
        return name in self._infos

    def __repr__(self) -> str:
        return f"Variables({', '.join(map(str, self._infos.values()))})"

    def __getitem__(self, name: str) -> Array:
        info = self.info(name)
        array = np.empty(cast(tuple[int, ...], info.shape), info.dtype)
        self._copy("kiln_read_variable", info, array)
        # Writing to an element would otherwise seem to work, and do nothing.
        array.flags.writeable = False
        return array

    def __setitem__(self, name: str, value: Any) -> None:
        info = self.info(name)
        array = as_dense(value, info, "variable")
        if array.shape != info.shape:
            raise wrong_shape("variable", info, array.shape, info.shape)
        self._copy("kiln_write_variable", info, array)

    def info(self, name: str) -> TensorInfo:
        if name not in self._infos:
            raise KeyError(
                f"no variable is called {name!r}; a weight is one only if it is "
                "trained, or named by mutable="
            )
        return self._infos[name]

    def _copy(self, function: str, info: TensorInfo, array: Array) -> None:
        def copy(instance: Instance) -> None:
            library = instance.library
            where = encode(info.name), info._code, array.ctypes.data, array.size
            library.check(getattr(library.c, function)(instance.handle, *where))

        self._instances.use(copy)
