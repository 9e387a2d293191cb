"""Runs clang-tidy on the given sources, skipping those that have passed before.

A pass is remembered under a hash of the source, the project's headers that it
reaches, its flags and the checks. The checkout's path is left out of the hash,
so other checkouts share the results. Run it from the root, after a build.

With KILN_LINT_INCLUDES=1 the precompiled header is left out. That is three
times as slow, and shows that each source includes all that it needs.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

TIDY = "clang-tidy-22"
ROOT = Path.cwd()
PASSES = Path(os.environ.get("KILN_CACHE", Path.home() / ".cache/kiln")) / "tidy"
CONFIG = ROOT / ".clang-tidy"
C_CONFIG = ROOT / "runtime/.clang-tidy"
PLUGIN = Path(__file__).with_name("TidyScope.cpp")
LLVM_HEADERS = "-isystem/usr/lib/llvm-22/include"

# For the examples and test programs, which CMake does not build.
PROGRAM_FLAGS = [
    "-Wall",
    f"-I{ROOT}/include",
    f"-I{ROOT}/runtime/include",
    f"-isystem{ROOT}/build/lint",
    LLVM_HEADERS,
    *(f"-isystem{folder}" for folder in Path("/usr/lib").glob("*/openmpi/include")),
]


def read_build_flags() -> dict[Path, list[str]]:
    flags = {}
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        words = words[1 : words.index("-o")]
        if "-include-pch" in words and os.environ.get("KILN_LINT_INCLUDES"):
            at = words.index("-include-pch")
            del words[at : at + 2]
        flags[Path(entry["file"])] = words
    return flags


@cache
def read_includes(path: Path) -> list[str]:
    return re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.M)


def find_inputs(source: Path, flags: list[str]) -> list[Path]:
    """Returns `source` and every file of the checkout that it may include."""
    words = (re.sub("^-(I|isystem)", "", flag) for flag in flags)
    folders = [Path(word) for word in words if Path(word).is_relative_to(ROOT)]
    found = [source]
    for path in found:
        for name in read_includes(path):
            for folder in (path.parent, *folders):
                header = (folder / name).resolve()
                if header not in found and header.is_file():
                    found.append(header)
    return found


def build_plugin(version: str) -> Path:
    """Returns the plugin, under a name that changes with it and with clang-tidy."""
    key = hashlib.sha256((version + PLUGIN.read_text()).encode()).hexdigest()
    library = PASSES / f"scope-{key[:16]}.so"
    if library.exists():
        return library
    with TemporaryDirectory(dir=PASSES) as folder:
        draft, faulty = Path(folder, "scope.so"), Path(folder, "faulty.cpp")
        subprocess.check_call(
            ["clang++-22", "-shared", "-fPIC", LLVM_HEADERS, PLUGIN, "-o", draft]
        )
        # A scope that is too narrow would let every source pass.
        faulty.write_text("int Badly_Named();\n")
        command = [TIDY, f"--load={draft}", f"--config-file={CONFIG}", str(faulty)]
        result = subprocess.run([*command, "--"], capture_output=True, text=True)
        if "identifier-naming" not in result.stdout:
            sys.exit(f"{PLUGIN.name} hides faults from clang-tidy\n{result.stderr}")
        draft.rename(library)
    return library


def check(source: Path, flags: list[str], plugin: Path) -> bool:
    command = [TIDY, "--quiet", f"--load={plugin}", str(source), "--", *flags]
    if source.suffix == ".c":
        command.insert(1, f"--config-file={C_CONFIG}")
    configs = {CONFIG, C_CONFIG, *(up / ".clang-tidy" for up in source.parents)}
    texts = [path.read_text() for path in sorted(configs) if path.exists()]
    texts += [path.read_text() for path in find_inputs(source, flags)]
    key = json.dumps([command, texts]).replace(str(ROOT), "")
    stamp = PASSES / hashlib.sha256(key.encode()).hexdigest()
    if stamp.exists():
        return True

    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
        return False
    print(f"{source.relative_to(ROOT)}: ok", flush=True)
    stamp.touch()
    return True


def main() -> int:
    PASSES.mkdir(parents=True, exist_ok=True)
    # The rest of the output names this machine's CPU.
    version = subprocess.check_output([TIDY, "--version"], text=True).split("\n")[0]
    plugin = build_plugin(version)
    flags = read_build_flags()
    # Headers are checked through the sources that include them.
    sources = [ROOT / name for name in sys.argv[1:] if not name.endswith(".h")]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        runs = [
            pool.submit(check, source, flags.get(source, PROGRAM_FLAGS), plugin)
            for source in sources
        ]
    passed = sum(run.result() for run in runs)
    print(f"clang-tidy: {passed} of {len(runs)} files pass")
    return 0 if passed == len(runs) else 1


if __name__ == "__main__":
    sys.exit(main())
