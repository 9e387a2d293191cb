"""Calling one entry of a model."""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from ctypes import POINTER, byref, c_int64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from ._runtime import Instance, Instances, Library, decode
from ._tensors import Array, TensorInfo, as_dense, describe, wrong_shape

Shape = tuple[int, ...]


class Outputs:
    """The arrays of a call, by position or by name. It unpacks as a tuple does."""

    def __init__(self, names: Sequence[str], arrays: Sequence[Array]) -> None:
        self._names, self._arrays = names, arrays

    def __getitem__(self, key: int | str) -> Array:
        if not isinstance(key, str):
            return self._arrays[key]
        if key not in self._names:
            raise KeyError(f"no output is called {key!r}; they are {self.keys()}")
        return self._arrays[self._names.index(key)]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[Array]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return f"Outputs({dict(self.items())})"

    def keys(self) -> list[str]:
        return list(self._names)

    def values(self) -> list[Array]:
        return list(self._arrays)

    def items(self) -> list[tuple[str, Array]]:
        return list(zip(self._names, self._arrays, strict=True))

    @property
    def gradients(self) -> dict[str, Array]:
        """What `grad` added, under the names that were given to `wrt`."""
        return {
            name.removeprefix("grad."): array
            for name, array in self.items()
            if name.startswith("grad.")
        }


class _Plan(NamedTuple):
    """What follows from the shapes of a call's inputs."""

    inputs: list[Shape]
    dims: ctypes.Array[c_int64]
    # None for an output whose size depends on data.
    outputs: list[Shape | None]


class Entry:
    """A function of a model. `dims`, `inputs` and `outputs` describe it."""

    def __init__(self, library: Library, instances: Instances, index: int) -> None:
        c, place = library.c, (library.model, index)
        self.name = decode(c.kiln_entry_name(*place))
        self.dims = tuple(
            decode(c.kiln_dim_name(*place, i)) for i in range(c.kiln_dim_count(*place))
        )
        self.inputs = tuple(
            describe(library, c.kiln_input_info(*place, i))
            for i in range(c.kiln_input_count(*place))
        )
        self.outputs = tuple(
            describe(library, c.kiln_output_info(*place, i))
            for i in range(c.kiln_output_count(*place))
        )
        self._instances, self._index = instances, index
        self._input_names = {info.name: None for info in self.inputs}.keys()
        self._output_names = [info.name for info in self.outputs]
        self._last_plan: _Plan | None = None

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, x)) for x in (self.inputs, self.outputs))
        return f"{self.name}({inputs}) -> ({outputs})"

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        """Takes the inputs by position, by keyword, or as one mapping.

        Returns the array if there is one output, and else `Outputs`.
        """
        if len(arrays) == 1 and isinstance(arrays[0], Mapping):
            first = dict(arrays[0])
        elif len(arrays) <= len(self.inputs):
            first = dict(zip(self._input_names, arrays, strict=False))
        else:
            raise TypeError(f"{len(arrays)} inputs are too many for {self}")
        for name in first.keys() & named.keys():
            raise TypeError(f"input {name!r} is given twice")
        outputs = self.call(first | named)
        return outputs[0] if len(outputs) == 1 else outputs

    def call(
        self, inputs: Mapping[str, Any], out: Mapping[str, Array] | None = None
    ) -> Outputs:
        """Always returns `Outputs`. Those in `out` are written to its arrays."""
        if inputs.keys() != self._input_names:
            self._refuse_names(inputs)
        arrays = [as_dense(inputs[info.name], info, "input") for info in self.inputs]
        results = self._instances.use(lambda instance: self._run(instance, arrays, out))
        return Outputs(self._output_names, results)

    def _refuse_names(self, inputs: Mapping[str, Any]) -> None:
        for name in inputs:
            if name not in self._input_names:
                raise TypeError(f"no input is called {name!r} in {self}")
        for name in self._input_names:
            if name not in inputs:
                raise TypeError(f"input {name!r} is missing from the call of {self}")

    def _bind_dims(self, shapes: list[Shape]) -> list[int]:
        found: dict[int | str, tuple[int, str]] = {}
        for info, shape in zip(self.inputs, shapes, strict=True):
            if len(shape) != len(info.shape):
                raise wrong_shape("input", info, shape, info.shape)
            for axis, (wanted, size) in enumerate(zip(info.shape, shape, strict=True)):
                if isinstance(wanted, int) and wanted != size:
                    raise wrong_shape("input", info, shape, info.shape)
                source = f"axis {axis} of input {info.name!r}"
                known, first = found.setdefault(wanted, (size, source))
                if known != size:
                    raise ValueError(
                        f"the inputs disagree on dimension {wanted!r}: {first} has "
                        f"size {known}, and {source} has size {size}"
                    )
        return [found[dim][0] for dim in self.dims]

    def _make_plan(self, instance: Instance, shapes: list[Shape]) -> _Plan:
        library = instance.library
        dims = (c_int64 * len(self.dims))(*self._bind_dims(shapes))

        def ask(function: Any, index: int, info: TensorInfo) -> Shape:
            shape = (c_int64 * len(info.shape))()
            library.check(function(instance.handle, self._index, dims, index, shape))
            return tuple(shape)

        # Only the library can work out a size that is a formula.
        for i, info in enumerate(self.inputs):
            if (wanted := ask(library.c.kiln_input_shape, i, info)) != shapes[i]:
                raise wrong_shape("input", info, shapes[i], wanted)
        outputs = [
            ask(library.c.kiln_output_shape, i, info)
            for i, info in enumerate(self.outputs)
        ]
        return _Plan(shapes, dims, [None if -1 in s else s for s in outputs])

    def _check_out(
        self, out: Mapping[str, Array], plan: _Plan, inputs: list[Array]
    ) -> None:
        others = list(inputs)
        for name, array in out.items():
            if name not in self._output_names:
                raise TypeError(f"no output is called {name!r} in {self}")
            index = self._output_names.index(name)
            info, shape = self.outputs[index], plan.outputs[index]
            if shape is None:
                raise ValueError(
                    f"the size of output {name!r} depends on data; leave it out of out="
                )
            if not isinstance(array, np.ndarray) or array.dtype != info.dtype:
                raise TypeError(f"output {name!r} needs a NumPy array of {info.type}")
            if array.shape != shape:
                raise wrong_shape("output", info, array.shape, shape)
            if not array.flags.carray:
                raise ValueError(
                    f"output {name!r} needs a writable, aligned array in C order"
                )
            if any(np.may_share_memory(array, other) for other in others):
                raise ValueError(f"output {name!r} overlaps another array of the call")
            others.append(array)

    def _run(
        self, instance: Instance, inputs: list[Array], out: Mapping[str, Array] | None
    ) -> list[Array]:
        shapes = [array.shape for array in inputs]
        plan = self._last_plan
        if plan is None or plan.inputs != shapes:
            plan = self._last_plan = self._make_plan(instance, shapes)
        unused = dict(out or {})
        if unused:
            self._check_out(unused, plan, inputs)
        outputs: list[Array | None] = []
        for info, shape in zip(self.outputs, plan.outputs, strict=True):
            if info.name in unused:
                outputs.append(unused.pop(info.name))
            else:
                outputs.append(None if shape is None else np.empty(shape, info.dtype))

        library = instance.library
        tensors = _get_addresses(inputs), _get_addresses(outputs)
        library.check(
            library.c.kiln_call(instance.handle, self._index, plan.dims, *tensors)
        )
        return [
            self._copy_kept(instance, i) if array is None else array
            for i, array in enumerate(outputs)
        ]

    def _copy_kept(self, instance: Instance, index: int) -> Array:
        """The instance's next call would overwrite a view."""
        library, info = instance.library, self.outputs[index]
        data, sizes = c_void_p(), POINTER(c_int64)()
        library.check(
            library.c.kiln_output(instance.handle, index, byref(data), byref(sizes))
        )
        array = np.empty([sizes[i] for i in range(len(info.shape))], info.dtype)
        if array.size:
            ctypes.memmove(array.ctypes.data, data, array.nbytes)
        return array


def _get_addresses(arrays: Sequence[Array | None]) -> ctypes.Array[c_void_p]:
    addresses = [None if array is None else array.ctypes.data for array in arrays]
    return (c_void_p * len(arrays))(*addresses)
