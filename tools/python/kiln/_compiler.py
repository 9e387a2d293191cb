"""Running the compiler."""

import contextlib
import ctypes
import numbers
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ._errors import CompileError, CompilerNotFoundError
from ._model import Model, Path, check_threads, load

_ERROR_PREFIX = "kiln: error: "


@runtime_checkable
class _Proto(Protocol):
    """An onnx.ModelProto, which this package does not import."""

    def SerializeToString(self) -> bytes: ...


def _find_compiler(given: Path | None) -> str:
    name = os.fspath(given or os.environ.get("KILN_COMPILER") or "kiln")
    if found := shutil.which(name):
        return os.path.abspath(found)
    raise CompilerNotFoundError(
        f"cannot find the compiler {name!r}. This package only drives it: install "
        "kiln and put it on the PATH, or give its path in KILN_COMPILER"
    )


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _repeats(key: str, value: Any) -> bool:
    """CPUs and numbers are one value with commas. Other lists repeat their flag."""
    return (
        _is_list(value)
        and key != "cpu"
        and not any(isinstance(x, numbers.Real) for x in value)
    )


def _spell(value: Any) -> str:
    if _is_list(value):
        return ",".join(map(_spell, value))
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, numbers.Real):
        return str(value)
    raise TypeError(f"an option's value is text, a path or a number, not {value!r}")


def _save_array(value: Any, folder: str) -> str:
    descriptor, path = tempfile.mkstemp(".npy", dir=folder)
    with open(descriptor, "wb") as file:
        np.save(file, value, allow_pickle=False)
    return path


def _save_archive(arrays: Mapping[str, Any], folder: str) -> str:
    descriptor, path = tempfile.mkstemp(".npz", dir=folder)
    # np.savez takes some names for its own parameters.
    with open(descriptor, "wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, value in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, value, allow_pickle=False)
    return path


def _make_flags(options: Mapping[str, Any], folder: str) -> Iterator[str]:
    """Follows rules rather than a table, so that a newer compiler's flags work."""
    for key, value in options.items():
        flag = "--" + key.replace("_", "-")
        if value is None or value is False:
            continue
        if value is True:
            yield flag
        elif key == "calibrate" and isinstance(value, Mapping):
            yield f"{flag}={_save_archive(value, folder)}"
        elif isinstance(value, Mapping):
            for name, item in value.items():
                if key == "const" and not isinstance(item, str | os.PathLike):
                    item = _save_array(item, folder)
                yield f"{flag}={name}={_spell(item)}"
        elif _repeats(key, value):
            yield from (f"{flag}={_spell(item)}" for item in value)
        else:
            yield f"{flag}={_spell(value)}"


def _run(command: list[str]) -> None:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    except OSError as error:
        raise CompilerNotFoundError(f"cannot run {command[0]!r}: {error}") from None
    message = done.stdout.replace(_ERROR_PREFIX, "", 1).strip()
    if done.returncode < 0:
        message = f"the compiler was ended by signal {-done.returncode}\n{message}"
    if done.returncode != 0:
        raise CompileError(message.strip() or f"{command[0]!r} failed with no reason")
    sys.stderr.write(done.stdout)


def _load_emulator(compiler: str) -> None:
    """Lets a model find the emulator, which is not where the loader looks."""
    prefix = os.path.dirname(os.path.dirname(os.path.realpath(compiler)))
    # If it is not there, the model's own search says what is missing.
    with contextlib.suppress(OSError):
        ctypes.CDLL(os.path.join(prefix, "lib", "libkiln_emulator.so"))


def compile(
    model: Path | bytes | _Proto,
    /,
    *,
    to: Path | None = None,
    entries: Mapping[str, Mapping[str, Any]] | None = None,
    flags: Sequence[Path] = (),
    threads: int | None = None,
    compiler: Path | None = None,
    **options: Any,
) -> Model:
    """Compiles a model's file or folder, or an ONNX model in memory, and loads it.

    Each of `options` is a flag of `kiln compile`, with "_" for "-". True gives a
    switch, a list repeats the flag, and a dict gives NAME=VALUE for each item:

        compile("net.onnx", dim={"batch": 1}, grad="loss", wrt=["x", "w"])

    `entries` has the options of each --entry, and `flags` are passed as they
    are. `to` names an .so that keeps the result, for `load`. The compiler is
    `compiler`, else KILN_COMPILER, else kiln on the PATH.
    """
    if isinstance(flags, str):
        raise TypeError("flags is a list of words; split the text with shlex.split")
    if to is not None and not os.fspath(to).endswith(".so"):
        raise ValueError(f"to={os.fspath(to)!r} must end in .so")
    check_threads(threads)
    program = _find_compiler(compiler)
    with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
        if isinstance(model, bytes | _Proto):
            source = os.path.join(folder, "model.onnx")
            with open(source, "wb") as file:
                file.write(
                    model if isinstance(model, bytes) else model.SerializeToString()
                )
        else:
            source = os.fspath(model)
        library = os.path.join(folder, "model.so") if to is None else os.fspath(to)
        words = [*_make_flags(options, folder), *map(os.fsdecode, flags)]
        for name, own in (entries or {}).items():
            words += [f"--entry={name}", *_make_flags(own, folder)]
        _run([program, "compile", f"-o={library}", *words, "--", source])
        if "--emulate" in words:
            _load_emulator(program)
        return load(library, threads=threads)
