"""A compiled model, loaded into this process."""

import ctypes
import operator
import os
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from ._entry import Entry
from ._errors import CallError, Error, LoadError
from ._runtime import Instance, Instances, Library
from ._tensors import TensorInfo, describe
from ._variables import Variables

Path = str | os.PathLike[str]

_NOTE_BYTES = 1 << 20


def _encode_path(path: Path) -> bytes:
    if b"\0" in (encoded := os.fsencode(path)):
        raise ValueError(f"the path {path!r} has a NUL in it")
    return encoded


def load(path: Path, *, name: str | None = None, threads: int | None = None) -> "Model":
    """Loads a library from `kiln compile -o NAME.so`. That needs no compiler.

    `name` chooses the model, in a library that holds several. `threads` work on
    each call; the default is KILN_THREADS, or else the CPUs the process may use.
    """
    return Model(Library(os.fspath(path), name), check_threads(threads))


def check_threads(threads: int | None) -> int:
    """Returns the count as the runtime takes it."""
    if threads is not None and not 1 <= operator.index(threads) < 2**31:
        raise ValueError(f"threads is {threads}, but must be from 1 up")
    return threads or 0


class Model:
    """What `compile` and `load` return. Any thread may use it.

    Calling it calls the entry `run`, or the only one. `variables` holds all that
    it keeps between calls, and `weights` those that are the model's own.
    """

    def __init__(self, library: Library, threads: int) -> None:
        c, model = library.c, library.model
        self.name = library.name
        self._threads = threads
        try:
            self._instances = instances = Instances(library, threads)
        except CallError as error:
            raise LoadError(str(error)) from None
        entries = [
            Entry(library, instances, i) for i in range(c.kiln_entry_count(model))
        ]
        self.entries: Mapping[str, Entry] = MappingProxyType(
            {entry.name: entry for entry in entries}
        )
        infos = [
            describe(library, c.kiln_variable_info(model, i))
            for i in range(c.kiln_variable_count(model))
        ]
        weights = [
            info for i, info in enumerate(infos) if c.kiln_variable_is_weight(model, i)
        ]
        self.variables = Variables(instances, infos)
        self.weights = Variables(instances, weights)

    def __repr__(self) -> str:
        return f"<kiln.Model {'; '.join(map(repr, self.entries.values()))}>"

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        """Takes the inputs by position, by keyword, or as one mapping.

        Returns the array if there is one output, and else `Outputs`.
        """
        return self.entry(*arrays, **named)

    @property
    def entry(self) -> Entry:
        """The one that calling the model calls."""
        if "run" in self.entries:
            return self.entries["run"]
        if len(self.entries) == 1:
            return next(iter(self.entries.values()))
        raise Error(
            f"the model has the entries {list(self.entries)}; "
            "call one as model.entries[NAME](...)"
        )

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self.entry.inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self.entry.outputs

    @property
    def threads(self) -> int:
        """How many may work on one call."""
        return int(
            self._instances.use(lambda i: i.library.c.kiln_thread_count(i.handle))
        )

    def train_step(self, /, *arrays: Any, **named: Any) -> float:
        """Updates the weights, and returns the loss from before that."""
        self._need_training()
        loss = self.entries["train_step"](*arrays, **named)
        return float(loss if len(self.entries["train_step"].outputs) == 1 else loss[0])

    @property
    def learning_rate(self) -> float:
        self._need_training()
        return float(self.variables["kiln.learning_rate"])

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self._need_training()
        self._apply("kiln_set_learning_rate", float(rate))

    def save(self, path: Path, note: str = "") -> None:
        """Writes every variable, and `note`, to a checkpoint."""
        if "\0" in note or len(note.encode()) >= _NOTE_BYTES:
            raise ValueError("a note must be under 1 MiB, and have no NUL in it")
        self._apply("kiln_save_with_note", _encode_path(path), note.encode())

    def save_weights(self, path: Path) -> None:
        """Writes `weights` as safetensors, which `compile` takes as `weights=`."""
        self._apply("kiln_save_weights", _encode_path(path))

    def restore(self, path: Path) -> str:
        """Reads what `save` or `save_weights` wrote, and returns its note."""
        name, note = _encode_path(path), ctypes.create_string_buffer(_NOTE_BYTES)

        def read(instance: Instance) -> None:
            library = instance.library
            library.check(library.c.kiln_read_note(name, note, len(note)))
            library.check(library.c.kiln_load(instance.handle, name))

        self._instances.use(read)
        return note.value.decode(errors="replace")

    def new_instance(self) -> "Model":
        """The same code and constants, with variables that start afresh."""
        return Model(self._instances.use(lambda i: i.library), self._threads)

    def close(self) -> None:
        """Frees the memory and threads now, rather than with this object."""
        self._instances.close()

    def _need_training(self) -> None:
        if "train_step" not in self.entries:
            raise Error("the model has no training step; compile it with loss=")

    def _apply(self, function: str, *arguments: object) -> None:
        def apply(instance: Instance) -> None:
            library = instance.library
            library.check(getattr(library.c, function)(instance.handle, *arguments))

        self._instances.use(apply)
