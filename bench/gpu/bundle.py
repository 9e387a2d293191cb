"""Builds the bundle that checks and times kiln on a GPU, and runs it if it can."""

import argparse
import ctypes
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import onnx
from case import Case
from kernel_cases import list_kernel_cases
from timed_cases import list_timed_cases

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build"
MAX_BYTES = 50_000_000
# Any machine with a GPU has this much.
CPU = {"x86_64": "x86-64-v2"}.get(platform.machine(), "generic")


def compile_case(case: Case, folder: Path, gpu_flags: Sequence[str]) -> str:
    """Writes the objects cpu/NAME.o and gpu/NAME.o, and returns any errors."""
    if isinstance(case.model, str):
        source = folder / f"{case.name}.mlir"
        source.write_text(case.model)
    else:
        source = folder / f"{case.name}.onnx"
        onnx.save(case.model, source)
    errors = ""
    for side, flags in ("cpu", []), ("gpu", [*gpu_flags, *case.gpu_flags]):
        command = [str(BUILD / "bin/kiln"), "compile", str(source), *case.flags, *flags]
        command += ["--name", f"check_{case.name}", "-o", f"{side}/{case.name}.o"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode != 0:
            errors += f"{case.name} does not compile for the {side.upper()}"
            errors += f" (status {done.returncode}):\n{done.stderr}"
    source.unlink()
    return errors


def link(folder: Path, side: str, program: Path) -> None:
    """The runner looks models up by name, so they are exported."""
    inputs = [*sorted(folder.glob("*.o")), *sorted(folder.glob(f"{side}/*.o"))]
    libraries = [str(BUILD / "lib/libkiln_runtime.a"), "-lm", "-pthread", "-ldl"]
    command = ["cc", "-s", "-rdynamic", *map(str, inputs), *libraries]
    subprocess.run([*command, "-o", program], check=True)


def build(cases: list[Case], bundle: Path, gpu_flags: Sequence[str]) -> str:
    """Fills the empty folder `bundle`, and returns any errors."""
    (bundle / "expected").mkdir()
    (bundle / "cases.txt").write_text("".join(case.get_line() for case in cases))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "cpu").mkdir()
        (folder / "gpu").mkdir()
        with ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0)))) as pool:
            errors = "".join(
                pool.map(lambda case: compile_case(case, folder, gpu_flags), cases)
            )
        command = ["cc", "-O2", "-c", f"-I{ROOT}/runtime/include"]
        subprocess.run([*command, *HERE.glob("*.c")], cwd=folder, check=True)
        link(folder, "cpu", bundle / "record")
        link(folder, "gpu", bundle / "run")
    record = [str(bundle / "record"), "--record"]
    errors += subprocess.run(record, stdout=subprocess.PIPE, text=True).stdout
    (bundle / "record").unlink()
    return errors


def has_gpu() -> bool:
    try:
        driver = ctypes.CDLL(os.environ.get("KILN_CUDA_DRIVER") or "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev gpu-check", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="only the cases that match")
    add("--small", action="store_true", help="small sizes, run on the emulator")
    add("--gpu", default="sm_80", help="the chip to compile for (default: sm_80)")
    add("-o", dest="bundle", type=Path, help="the folder to write")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    cases = [
        case
        for group in (list_kernel_cases, list_timed_cases)
        for case in group(arguments.small)
        if any(fnmatch(case.name, p) for p in arguments.patterns or ["*"])
    ]
    if not cases:
        sys.exit("gpu-check: no case matches; docs/gpu-check.md lists them")
    default = BUILD / ("gpu-check-small" if arguments.small else "gpu-check")
    bundle = (arguments.bundle or default).resolve()
    if (bundle / "cases.txt").exists():
        shutil.rmtree(bundle)
    elif bundle.exists() and (not bundle.is_dir() or any(bundle.iterdir())):
        sys.exit(f"gpu-check: {bundle} holds something else; name a new folder")
    bundle.mkdir(parents=True, exist_ok=True)

    print(f"Compiling {len(cases)} cases, and running them on the CPU", file=sys.stderr)
    flags = ["--target", "cuda", "--gpu", arguments.gpu, "--cpu", CPU]
    errors = build(cases, bundle, flags + ["--emulate"] * arguments.small)
    (bundle / "build.log").write_text(errors)
    print(errors, end="", file=sys.stderr)
    if arguments.small:
        shutil.copy(BUILD / "lib/libkiln_emulator.so", bundle)
    else:
        for name in "peer.py", "networks.py":
            shutil.copy(HERE / name, bundle)
    size = sum(path.stat().st_size for path in bundle.rglob("*"))
    print(f"Wrote {bundle} ({size / 1e6:.1f} MB)", file=sys.stderr)
    if size > MAX_BYTES:
        sys.exit(f"gpu-check: the bundle is over {MAX_BYTES // 10**6} MB")

    if arguments.small or has_gpu():
        return subprocess.run([bundle / "run"]).returncode
    print(f"There is no GPU here. Copy the folder to one, and run {bundle.name}/run")
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
