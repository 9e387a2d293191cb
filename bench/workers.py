"""An engine in a process of its own, which answers each line with one of JSON."""

import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from timing import wait_until_idle


class Worker:
    """The process of a command that calls `serve`."""

    def __init__(self, engine: str, *command: str | Path) -> None:
        self.engine = engine
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self, question: str) -> Any:
        assert self.process.stdout
        print(question, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise RuntimeError(f"the process of {self.engine} failed")
        return json.loads(answer)

    def close(self) -> None:
        self.process.communicate()


def serve(answers: Mapping[str, Callable[[], object]]) -> None:
    for question in sys.stdin:
        answer = answers[question.strip()]()
        wait_until_idle()
        print(json.dumps(answer), flush=True)
