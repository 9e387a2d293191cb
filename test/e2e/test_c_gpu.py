"""C programs that use a model on emulated GPUs, and the bundle of gpu-check."""

import json
import re
import shutil
import sys

import numpy as np
import pytest
from c_models import PROGRAMS, ROOT, compile_learner, link, run, run_reference
from cuda_support import assemble, needs_toolkit, split_kernels
from harness import EMULATOR
from ir_model import RUN_ALL

CHECK_FAILED, OUT_OF_MEMORY, UNSUPPORTED = 2, 3, 4
CALLS, ROWS = 5, 5


@pytest.fixture(scope="module")
def learner(tmp_path_factory):
    flags = "--target", "cuda", "--emulate", "--place", "*=gpu"
    return compile_learner(tmp_path_factory.mktemp("learner"), *flags)


def link_program(learner):
    return link(PROGRAMS / "gpu.c", learner, EMULATOR, f"-Wl,-rpath,{EMULATOR.parent}")


@pytest.fixture(scope="module")
def program(learner):
    return link_program(learner)


@pytest.fixture
def emulate(tmp_path, monkeypatch):
    """Gives a command's output and the emulator's report, which shows no leak."""

    def run_on_emulator(*command, driver=EMULATOR, **settings):
        path = tmp_path / "report.json"
        monkeypatch.setenv("KILN_CUDA_DRIVER", str(driver))
        for name, value in {**settings, "REPORT": path}.items():
            monkeypatch.setenv(f"KILN_EMULATOR_{name}", str(value))
        output = run(*command).stdout
        if driver != EMULATOR:
            return output, None
        report = json.loads(path.read_text())
        assert not any(report["live"].values()), report["live"]
        return output, report

    return run_on_emulator


def check_scores(output):
    x = np.float32(np.arange(CALLS * ROWS * 32) ** 2 % 13) / np.float32(13)
    expected = run_reference("mlp", {"x": x.reshape(-1, 32)})[0]
    np.testing.assert_allclose(np.loadtxt(output.splitlines()), expected, atol=1e-5)


@pytest.mark.parametrize(
    "settings, status, message",
    [
        ({"driver": "./none.so"}, UNSUPPORTED, "none.so.*install NVIDIA's driver"),
        ({"GPUS": 0}, UNSUPPORTED, "finds no device; check nvidia-smi"),
        ({"DRIVER_VERSION": 10020}, UNSUPPORTED, "for CUDA 10.2; update"),
        ({"CAPABILITY": 75}, UNSUPPORTED, "capability 8.0 or later.* has 7.5"),
        ({"MEMORY": 20000}, OUT_OF_MEMORY, "GPU 0: .* for the variables"),
    ],
)
def test_a_machine_that_will_not_do(emulate, program, settings, status, message):
    output, _ = emulate(program, "create", **settings)
    assert re.match(f"{status} .*{message}", output)


def test_an_instance_outlives_exhausted_memory(emulate, program):
    output, _ = emulate(program, "exhaust", MEMORY=1 << 20)
    assert re.match(f"{OUT_OF_MEMORY} .*GPU 0: .* for the workspace", output)


def test_a_check_that_fails_in_a_kernel_changes_no_variable(emulate, program):
    output, report = emulate(program, "check")
    lines = output.splitlines()
    assert len(lines) == 3
    assert all(re.match(f"{CHECK_FAILED} .*label.*77", line) for line in lines)
    assert report["graph_launches"] > 0


def test_a_repeated_call_is_one_graph(emulate, program):
    output, report = emulate(program, "repeat")
    check_scores(output)
    assert report["graph_launches"] == CALLS - 1
    assert report["calls"]["cuLaunchKernel"] * CALLS == report["launches"][0]
    assert report["copies"]["device_to_host"]["count"] == CALLS


def test_two_instances_on_two_threads(emulate, program):
    check_scores(emulate(program, "threads")[0])


def test_device_pointers_on_the_callers_stream(emulate, program):
    output, report = emulate(program, "stream")
    check_scores(output)
    assert report["launches"][0] == 0 < report["launches"][1]
    assert report["graph_launches"] == CALLS - 1
    # The program's own copy of the results.
    assert report["copies"]["device_to_host"]["count"] == 1


def test_a_checkpoint_carries_training_on(emulate, learner, tmp_path):
    _, report = emulate(link(PROGRAMS / "checkpoint.c", learner), tmp_path / "state")
    assert report["launches"][0] > 0


@needs_toolkit
def test_an_object_for_hardware_describes_the_kernels_of_its_ptx(emulate, tmp_path):
    """The emulator is given another image, so only this test sees the real one."""
    learner = compile_learner(tmp_path, "--target", "cuda", "--place", "*=gpu")
    table, ptx = run(link(PROGRAMS / "gpu_image.c", learner)).stdout.split("\n\n", 1)
    needs, *rows = map(str.split, table.splitlines())
    assert needs == ["libcuda.so.1", "11000", "80"]
    assert "\n.version 7.0\n.target sm_80\n" in ptx
    assert assemble(ptx, "sm_90").kernels.keys() == {name for name, _, _ in rows}
    texts = split_kernels(ptx)
    for name, threads, shared_bytes in rows:
        assert f".maxntid {threads}, 1, 1\n" in texts[name]
        assert int(shared_bytes) > 0 or "st.shared" not in texts[name]
        # The runtime passes eight bytes for each.
        assert set(re.findall(r"\t\.param (\S+)", texts[name].split(")")[0])) == {
            ".u64"
        }

    output, _ = emulate(link_program(learner), "create")
    assert "compile the model with --emulate" in output


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    names = [] if RUN_ALL else ["failed_check", "two_gpus", "chain_f16"]
    command = sys.executable, ROOT / "bench/gpu/bundle.py", "--small", "-o", folder
    return folder, run(*command, *names).stdout


def test_the_small_bundle_passes_and_shows_no_time(bundle):
    folder, table = bundle
    count = len((folder / "cases.txt").read_text().splitlines())
    assert table.endswith(f"\n{count} passed, 0 failed, 0 skipped\n")
    assert "not timed" in table and " ms" not in table


def test_the_bundle_names_a_wrong_output_and_goes_on(bundle, tmp_path):
    folder = shutil.copytree(bundle[0], tmp_path / "moved")
    # A digest starts with two words of its own, and then has an element in each.
    expected = np.fromfile(folder / "expected/two_gpus")
    expected[2 + 5] += 0.01
    expected.tofile(folder / "expected/two_gpus")
    table = run(folder / "run", "two_gpus", "chain_f16", status=1).stdout
    assert re.search(r"two_gpus +\| FAILED .*\n\| chain_f16 +\| ok", table)
    assert "call 1 with sizes 3: 'early' differs in 1 of 72" in table
    assert "from element 5" in table
