"""Finds the models in a shared library without loading it.

The loader cannot list symbols, and it crashes on a file that is cut short.
"""

import mmap
import struct

from ._errors import LoadError

_SUFFIX = b"_model"
_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_SHARED_LIBRARY, _DYNAMIC_SYMBOLS, _DATA = 3, 11, 1
_HEADER = struct.Struct("<16xH22xQ12xH")  # kind, section table, section count
_SECTION = struct.Struct("<4xI16xQQI20x")  # kind, offset, size, linked section
_SYMBOL = struct.Struct("<IB11xQ")  # name, kind, size


def _read_names(data: mmap.mmap) -> list[str]:
    kind, table, count = _HEADER.unpack_from(data)
    if data[: len(_MAGIC)] != _MAGIC or kind != _SHARED_LIBRARY:
        raise ValueError
    sections = [
        _SECTION.unpack_from(data, table + i * _SECTION.size) for i in range(count)
    ]
    names = []
    for kind, offset, size, link in sections:
        if kind != _DYNAMIC_SYMBOLS:
            continue
        strings = sections[link][1]
        for start, info, length in _SYMBOL.iter_unpack(data[offset : offset + size]):
            name = data[strings + start : data.find(b"\0", strings + start)]
            if info & 0xF == _DATA and length and name.endswith(_SUFFIX):
                names.append(name.removesuffix(_SUFFIX).decode())
    return sorted(names)


def list_models(path: str) -> list[str]:
    """Returns the NAME of each NAME_model that the library defines."""
    try:
        with (
            open(path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            names = _read_names(data)
    except OSError as error:
        raise LoadError(f"cannot read {path!r}: {error.strerror}") from None
    except (ValueError, IndexError, OverflowError, struct.error):
        raise LoadError(
            f"{path!r} is cut short, or is no shared library; "
            "a model's own file goes to kiln.compile"
        ) from None
    if not names:
        raise LoadError(f"{path!r} holds no model that kiln compiled")
    return names
