"""Does what a page of the manual tells its reader to, in the current folder.

    python follow_page.py PAGE.md

A code block is a file if the line before it ends in `NAME`: and is left alone
otherwise. An `sh` block is run, and a `text` block just after one is how its
output must end. Commands that build kiln, or need root or the network, are only
listed. This file stands alone, so that it works with the checkout out of reach.
"""

import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(
    r"^(?P<before>.*)\n\n```(?P<language>\w+)\n(?P<code>(?:.*\n)*?)```\n"
    r"(?:\n```text\n(?P<output>(?:.*\n)*?)```\n)?",
    re.MULTILINE,
)
NOT_RUN = re.compile(r"^(?:\./dev|sudo|pip) .*\n", re.MULTILINE)


def run(script: str, expected: str) -> None:
    command = ["bash", "-euo", "pipefail", "-c", script]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0 or not done.stdout.endswith(expected):
        raise SystemExit(
            f"{script}\nexited with {done.returncode}, and printed\n{done.stdout}\n"
            f"The page shows\n{expected}"
        )


def main() -> None:
    page = Path(sys.argv[1]).read_text()
    blocks = list(BLOCK.finditer(page))
    if sum(block["language"] == "sh" for block in blocks) != page.count("```sh\n"):
        raise SystemExit("an sh block needs a line of text and an empty one before it")
    for block in blocks:
        if block["language"] == "sh":
            for command in NOT_RUN.findall(block["code"]):
                print("not run:", command.partition(" #")[0].strip())
            if script := NOT_RUN.sub("", block["code"]):
                run(script, block["output"] or "")
                print("ran:", script.splitlines()[0])
        elif name := re.search(r"`([\w.-]+)`:$", block["before"]):
            Path(name[1]).write_text(block["code"])


if __name__ == "__main__":
    main()
