"""A fixed slice of fuzzing, with kiln's assertions but no sanitizers."""

import subprocess

import pytest
import seeds
from fuzz import READERS
from ir_model import RUN_ALL

FOUND = seeds.ROOT / "test/fuzz/found"
# For each reader, shared among its seeds.
MUTANTS = 1000 if RUN_ALL else 100


@pytest.fixture(scope="module")
def seed_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    seeds.make(folder, is_whole=False)
    return folder


def replay(reader, inputs, folder, mutants=0):
    """Returns "accepted" or "refused: ..." for each input and each mutant."""
    words = [seeds.ROOT / "build/bin/kiln-fuzz", f"--reader={reader}", "--replay"]
    words += [f"--folder={folder}", f"--mutants={mutants}", "-seed=1", *inputs]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout.splitlines()


@pytest.mark.parametrize("reader", READERS)
def test_damaged_files_are_taken_or_refused(reader, seed_folder, tmp_path):
    inputs = sorted((seed_folder / reader).iterdir())
    results = replay(reader, inputs, tmp_path, MUTANTS // len(inputs))
    assert "accepted" in results
    assert any(result.startswith("refused: ") for result in results)


@pytest.mark.parametrize("reader", sorted(path.name for path in FOUND.glob("*")))
def test_what_fuzzing_has_found(reader, tmp_path):
    inputs = sorted((FOUND / reader).iterdir())
    assert len(replay(reader, inputs, tmp_path)) >= len(inputs)
