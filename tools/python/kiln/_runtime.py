"""The C interface of one shared library, and the instances of its model.

ctypes releases the GIL for the length of each call into the library.
"""

import contextlib
import ctypes
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from ctypes import byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from ._elf import list_models
from ._errors import CallError, LoadError

# The result and the parameters of each function, less its "kiln_".
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "error": (c_char_p,),
    "options_create": (c_int, c_void_p),
    "options_destroy": (None, c_void_p),
    "options_set_threads": (c_int, c_void_p, c_int),
    "create": (c_int, c_void_p, c_void_p, c_void_p),
    "destroy": (None, c_void_p),
    "thread_count": (c_int, c_void_p),
    "call": (c_int, c_void_p, c_int, c_void_p, c_void_p, c_void_p),
    "output": (c_int, c_void_p, c_int, c_void_p, c_void_p),
    "input_shape": (c_int, c_void_p, c_int, c_void_p, c_int, c_void_p),
    "output_shape": (c_int, c_void_p, c_int, c_void_p, c_int, c_void_p),
    "read_variable": (c_int, c_void_p, c_char_p, c_int, c_void_p, c_int64),
    "write_variable": (c_int, c_void_p, c_char_p, c_int, c_void_p, c_int64),
    "set_learning_rate": (c_int, c_void_p, c_float),
    "save_with_note": (c_int, c_void_p, c_char_p, c_char_p),
    "save_weights": (c_int, c_void_p, c_char_p),
    "load": (c_int, c_void_p, c_char_p),
    "read_note": (c_int, c_char_p, c_void_p, c_size_t),
    "entry_count": (c_int, c_void_p),
    "entry_name": (c_char_p, c_void_p, c_int),
    "dim_count": (c_int, c_void_p, c_int),
    "dim_name": (c_char_p, c_void_p, c_int, c_int),
    "input_count": (c_int, c_void_p, c_int),
    "input_info": (c_void_p, c_void_p, c_int, c_int),
    "output_count": (c_int, c_void_p, c_int),
    "output_info": (c_void_p, c_void_p, c_int, c_int),
    "variable_count": (c_int, c_void_p),
    "variable_info": (c_void_p, c_void_p, c_int),
    "variable_is_weight": (c_int, c_void_p, c_int),
    "tensor_name": (c_char_p, c_void_p),
    "tensor_type": (c_int, c_void_p),
    "tensor_rank": (c_int, c_void_p),
    "tensor_size": (c_int64, c_void_p, c_int),
    "tensor_size_text": (c_char_p, c_void_p, c_int),
    "type_name": (c_char_p, c_int),
}

_loads = itertools.count(1)


def decode(text: bytes) -> str:
    """A model's names need not be valid UTF-8; `encode` restores their bytes."""
    return text.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _respell(path: str) -> str:
    """Returns `path` as it has not been spelled before.

    Given a name that it knows, the loader returns the library that it has, even
    if the file has been compiled again since. Given a new one, it looks.
    """
    folder, name = os.path.split(os.path.realpath(path))
    padding = f"{next(_loads):b}".replace("0", "/").replace("1", "/.")
    return f"{folder}{padding}/{name}"


def _release_with(owner: object, release: Callable[..., object], *what: Any) -> None:
    # At exit, a daemon thread may still be in a call.
    weakref.finalize(owner, release, *what).atexit = False


def _unload(handle: int) -> None:
    ctypes.CDLL(None).dlclose(c_void_p(handle))


class Library:
    """A loaded library, and one model in it. `c` has the runtime's functions."""

    def __init__(self, path: str, name: str | None) -> None:
        names = list_models(path)
        if name is None and len(names) == 1:
            name = names[0]
        if name not in names:
            raise LoadError(f"choose a model of {path!r} with name=; it holds {names}")
        self.name = name
        try:
            self.c = ctypes.CDLL(_respell(path))
        except OSError as error:
            if os.statvfs(path).f_flag & os.ST_NOEXEC:
                raise LoadError(
                    f"cannot load {path!r}, since its folder is mounted noexec; "
                    "move it, or if it is temporary set TMPDIR to another folder"
                ) from None
            raise LoadError(f"cannot load the compiled model: {error}") from None
        _release_with(self, _unload, self.c._handle)

        for stem, (result, *parameters) in _FUNCTIONS.items():
            function = getattr(self.c, f"kiln_{stem}", None)
            if function is None:
                raise LoadError(
                    f"{path!r} lacks the runtime's kiln_{stem}; "
                    "make it with `kiln compile MODEL -o NAME.so`"
                )
            function.restype, function.argtypes = result, parameters
        self.model = ctypes.addressof(ctypes.c_char.in_dll(self.c, f"{name}_model"))

    def check(self, status: int) -> None:
        if status != 0:
            raise CallError(self.c.kiln_error().decode(errors="replace"), status)


def _destroy(library: Library, handle: c_void_p) -> None:
    # Holding the library keeps it loaded until its last instance is gone.
    library.c.kiln_destroy(handle)


class Instance:
    """A kiln_instance, which is destroyed with this object."""

    def __init__(self, library: Library, threads: int) -> None:
        self.library = library
        self.handle, options = c_void_p(), c_void_p()
        c = library.c
        library.check(c.kiln_options_create(byref(options)))
        try:
            library.check(c.kiln_options_set_threads(options, threads))
            library.check(c.kiln_create(library.model, options, byref(self.handle)))
        finally:
            c.kiln_options_destroy(options)
        _release_with(self, _destroy, library, self.handle)


class _Turns:
    """The locks of models with variables. A fork waits for each, so that the child
    gets variables that no call has half changed, and no lock that is held."""

    def __init__(self) -> None:
        self._guard = threading.RLock()
        self._all: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
        self._forking = threading.local()
        os.register_at_fork(
            before=self._take, after_in_parent=self._give, after_in_child=self._give
        )

    def add(self) -> "threading.RLock":
        with self._guard:
            self._all.add(turn := threading.RLock())
        return turn

    def _take(self) -> None:
        held = self._forking.held = contextlib.ExitStack()
        held.enter_context(self._guard)
        for turn in list(self._all):
            held.enter_context(turn)

    def _give(self) -> None:
        self._forking.held.close()


_turns = _Turns()


class Instances:
    """Lends each thread an instance of a model, which serves one call at a time.

    Variables live in an instance, so a model that has any has only one, and
    threads take turns. Any other model gets as many as are needed at once.
    """

    def __init__(self, library: Library, threads: int) -> None:
        self._library: Library | None = library
        self._threads = threads
        self._idle = [Instance(library, threads)]
        has_variables = library.c.kiln_variable_count(library.model) > 0
        self._turn = _turns.add() if has_variables else None

    def use(self, work: Callable[[Instance], Any]) -> Any:
        if self._turn is None:
            return self._lend(work)
        with self._turn:
            return self._lend(work)

    def _lend(self, work: Callable[[Instance], Any]) -> Any:
        # Read in this order, the empty list that `close` leaves is never used.
        idle, library = self._idle, self._library
        if library is None:
            raise ValueError("the model is closed")
        if self._turn is not None:
            return work(idle[0])
        try:
            instance = idle.pop()
        except IndexError:
            instance = Instance(library, self._threads)
        try:
            return work(instance)
        finally:
            idle.append(instance)

    def close(self) -> None:
        """Calls in progress finish, and then their instances go too."""
        self._library = None
        self._idle = []
