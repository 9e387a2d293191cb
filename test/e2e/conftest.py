import pytest

pytest.register_assert_rewrite("cli_support")


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    """Runs a test in an empty folder, which also takes kiln's temporary files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
