"""The commands that the README and the tutorial show, the links between pages, the
manual page, and the shells' completions."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from cli_support import in_own_folder, kiln, refusal, tool
from harness import KILN, ROOT

pytestmark = in_own_folder


def follow(page, monkeypatch):
    """Runs a page with the build's kiln. Returns the commands that are left out."""
    folders = [KILN.parent, Path(sys.executable).parent, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tools/python"))
    log = tool(sys.executable, ROOT / "scripts/follow_page.py", ROOT / page)
    return re.findall("^not run: (.*)", log, re.MULTILINE)


def test_the_readme(monkeypatch):
    Path("examples").symlink_to(ROOT / "examples")
    left_out = follow("README.md", monkeypatch)
    assert -1e3 < float(tool("./host")) < 1e3
    # The fixture `prefix` runs this one, and ./dev is what runs the tests.
    left_out.remove("sudo cmake --install build")
    assert all(command.startswith("./dev ") for command in left_out)


def test_the_tutorial(monkeypatch, prefix):
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(prefix))
    assert follow("docs/tutorial.md", monkeypatch) == ["pip install onnx"]


def test_a_page_that_shows_the_wrong_output_fails():
    Path("page.md").write_text("Run:\n\n```sh\necho 1\n```\n\n```text\n2\n```\n")
    command = sys.executable, ROOT / "scripts/follow_page.py", "page.md"
    assert (
        "The page shows" in subprocess.run(command, capture_output=True).stderr.decode()
    )


def test_dev_has_every_command_that_the_manual_names():
    known = re.findall(r"^  ([a-z-]+)", tool(ROOT / "dev", "help"), re.MULTILINE)
    for page in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        named = re.findall(r"\./dev ([a-z-]+)", page.read_text())
        assert set(named) <= {*known, "help"}, page


def read_prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def list_anchors(page):
    titles = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_links_lead_somewhere():
    pages = set(ROOT.glob("docs/*.md"))
    for page in ROOT / "README.md", *pages:
        text = re.sub("`[^`]*`", "", read_prose(page))
        for link in re.findall(r"\]\((?!https:)([^)]+)\)", text):
            name, _, anchor = link.partition("#")
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), (page.name, link)
            assert not anchor or anchor in list_anchors(target), (page.name, link)
            # An installation has only these beside the manual.
            assert target.relative_to(ROOT).parts[0] in ("docs", "examples"), link

    contents = (ROOT / "README.md").read_text()
    assert [page.name for page in pages if f"(docs/{page.name})" not in contents] == []


@pytest.fixture(scope="module")
def flags():
    """Each command's flags, from its help."""
    rows = re.compile(r"^  (\S+) ", re.MULTILINE)
    commands = rows.findall(kiln("--help").split("Flags:")[0])
    return {c: rows.findall(kiln(c, "--help").split("\nFlags:")[1]) for c in commands}


def test_the_manual_page_has_every_flag(prefix, flags):
    page = prefix / "share/man/man1/kiln.1"
    done = subprocess.run(
        ["groff", "-man", "-ww", "-Tascii", "-P-cbou", page],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    sections = dict(re.findall(r"^KILN (\w+)\n((?:(?: .*)?\n)+)", done.stdout, re.M))
    for command, names in flags.items():
        listed = re.findall(r"^ {7}(-\S+)", sections[command.upper()], re.MULTILINE)
        assert set(names) - {"--help"} <= set(listed)
    assert "--run train \\\n" in sections["COMPILE"]
    assert "man, bash or zsh" in refusal("--generate", "fish")


def test_bash_completion(prefix, flags):
    def complete(*words):
        script = """source "$0"; COMP_WORDS=(kiln "$@"); COMP_CWORD=$#
            _kiln; echo "${COMPREPLY[@]}" """
        source = prefix / "share/bash-completion/completions/kiln.bash"
        return tool("bash", "-c", script, source, *words).split()

    assert complete("") == [*flags, "help"]
    assert complete("comp") == complete("help", "comp") == ["compile"]
    for command, names in flags.items():
        assert complete(command, "m.onnx", "-") == names
    assert complete("compile", "--target", "") == ["cpu", "cuda"]
    assert complete("compile", "--target", "=", "cu") == ["cuda"]
    assert complete("compile", "-o", "") == complete("compile", "") == []


def test_zsh_completion(prefix, flags):
    # zsh's own _arguments works only inside its line editor.
    script = """_arguments() { state=rest; print -rl -- "$@"; }
        words=($1); complete() { source $1; }; complete $2"""
    for command, names in flags.items():
        source = prefix / "share/zsh/site-functions/_kiln"
        text = tool("zsh", "-fc", script, "zsh", command, source)
        own = text.split("*:file:_files\n")[1]
        assert re.findall(r"^\*?(-[\w-]+)=?\[", own, re.MULTILINE) == names
