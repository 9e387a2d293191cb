import collections
import subprocess

import pytest
from harness import EMULATOR, ROOT
from ir_model import RUN_ALL

pytest.register_assert_rewrite("cli_support")


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    """Runs a test in an empty folder, which also takes kiln's temporary files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation of the build, which has been moved to a path with a space."""
    folder = tmp_path_factory.mktemp("installed")
    install = ["cmake", "--install", ROOT / "build", "--prefix", folder / "first"]
    # This is every file, but leaves the manifest of a real installation alone.
    install += ["--component", "Unspecified"]
    subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
    return (folder / "first").rename(folder / "my kiln")


@pytest.fixture(params=["native", "wide"])
def vectors(request, monkeypatch):
    """Also tests AVX-512's vectors and tiles, whatever this machine has."""
    if request.param == "wide":
        monkeypatch.setenv("KILN_TEST_WIDE_VECTORS", "1")


@pytest.fixture(autouse=True)
def machine(request, monkeypatch):
    """Sets up the case of a test marked with `harness.also_on_the_emulator`."""
    if getattr(request, "param", None) == "emulator":
        monkeypatch.setenv("KILN_TEST_FLAGS", "--target cuda --emulate")
        monkeypatch.setenv("KILN_CUDA_DRIVER", str(EMULATOR))


def pytest_configure(config):
    config.addinivalue_line("markers", "also_on_the_emulator(every): see harness.py")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("also_on_the_emulator"):
        metafunc.parametrize("machine", ["cpu", "emulator"], indirect=True)


def pytest_collection_modifyitems(items):
    turns = collections.Counter()

    def is_kept(item):
        case = item.callspec.params if hasattr(item, "callspec") else {}
        if case.get("machine") != "emulator":
            return True
        # These would only repeat another case.
        if case.get("vectors") == "wide" or "--interpret" in case.get("flags", []):
            return False
        turns[item.path] += 1
        every = item.get_closest_marker("also_on_the_emulator").kwargs["every"]
        return RUN_ALL or (turns[item.path] - 1) % every == 0

    items[:] = filter(is_kept, items)
