"""Each folder of the sources uses only those before it in CMakeLists.txt."""

import re
from functools import cache

from harness import ROOT

FOLDERS = re.findall(
    r"foreach\(folder\s([^)]*)\)", (ROOT / "CMakeLists.txt").read_text()
)[0].split()
SEARCHED = "include", "dialects", "runtime/include", "emulator/include"
SUFFIXES = ".c", ".cpp", ".def", ".h", ".td"
# TableGen's includes have no "#".
INCLUDE = re.compile(r'^\s*#?\s*include\s*["<](.+?)[">]', re.MULTILINE)


@cache
def find_folder(path):
    """The folder whose library a file is part of, if any."""
    name = path.relative_to(ROOT).as_posix()
    name = re.sub(r"^include/kiln/(\w+)\.h$", r"lib/\1/", name)
    name = re.sub("^include/kiln/", "lib/", name)
    return max((f for f in FOLDERS if name.startswith(f + "/")), key=len, default=None)


def list_includes(path):
    """A header of no library, such as ImportOptions.h, stands for what it includes."""
    for name in INCLUDE.findall(path.read_text()):
        places = path.parent, *(ROOT / folder for folder in SEARCHED)
        if found := [place / name for place in places if (place / name).is_file()]:
            header = found[0].resolve()
            yield from [header] if find_folder(header) else list_includes(header)


@cache
def list_uses():
    """For each pair of folders of which the first uses the second, a file that does."""
    return {
        (find_folder(path), find_folder(header)): path.relative_to(ROOT)
        for top in {"include", *(folder.split("/")[0] for folder in FOLDERS)}
        for path in (ROOT / top).rglob("*")
        if path.suffix in SUFFIXES and find_folder(path)
        for header in list_includes(path)
    }


def test_includes_point_one_way():
    uses = list_uses()
    assert ("lib/Driver", "dialects/Kiln/Autodiff") in uses
    backwards = {
        str(path): used
        for (user, used), path in uses.items()
        if FOLDERS.index(used) > FOLDERS.index(user)
    }
    assert backwards == {}


def test_the_architecture_lists_the_folders_in_order():
    page = (ROOT / "docs/architecture.md").read_text()
    table = page.split("## Folders")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    listed = [name for cell in cells for name in re.findall("`(.*?)`", cell)]
    assert [name for name in listed if name in FOLDERS] == FOLDERS
