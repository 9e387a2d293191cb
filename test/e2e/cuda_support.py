"""The CUDA toolkit's assembler, for tests of PTX that no GPU is there to run."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

CHIPS = ["sm_80", "sm_90"]


def find_tool(name):
    """The toolkit's program, or None. A toolkit that is named is the only one tried."""
    # A small toolkit lacks nvdisasm, which NVIDIA's Python package supplies.
    package = f"{sysconfig.get_path('purelib')}/nvidia/cu13/bin"
    if named := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return shutil.which(name, path=f"{named}/bin:{package}")
    return shutil.which(name) or shutil.which(
        name, path=f"/usr/local/cuda/bin:{package}"
    )


def needs_tool(name):
    return pytest.mark.skipif(
        not find_tool(name), reason=f"the CUDA toolkit's {name} is not installed"
    )


needs_toolkit = needs_tool("ptxas")


@dataclass
class Usage:
    """What ptxas reports of one kernel."""

    registers: int
    stack_bytes: int
    spill_bytes: int


@dataclass
class Assembled:
    cubin: bytes
    kernels: dict[str, Usage]

    def disassemble(self):
        """The machine instructions. A test that calls this needs nvdisasm."""
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(self.cubin)
            file.flush()
            return subprocess.check_output(
                [find_tool("nvdisasm"), "-c", file.name], text=True
            )


def split_kernels(ptx):
    """The text of each kernel, by its name."""
    return {text.split("(")[0]: text for text in ptx.split(".entry ")[1:]}


def assemble(ptx, chip):
    """Runs ptxas, which must neither fail nor warn."""
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "kernels.ptx"), Path(folder, "kernels.cubin")
        source.write_text(ptx)
        command = [find_tool("ptxas"), "-v", "-Werror", "-arch", chip]
        done = subprocess.run(
            [*command, source, "-o", cubin], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        kernels = {}
        for report in done.stderr.split("Compiling entry function '")[1:]:
            registers, stack, stores, loads = (
                int(re.search(rf"(\d+) {what}", report)[1])
                for what in (
                    "registers",
                    "bytes stack frame",
                    "bytes spill stores",
                    "bytes spill loads",
                )
            )
            kernels[report.split("'")[0]] = Usage(registers, stack, stores + loads)
        assert kernels.keys() == split_kernels(ptx).keys()
        return Assembled(cubin.read_bytes(), kernels)
