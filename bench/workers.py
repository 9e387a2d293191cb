"""An engine in a process of its own, which answers each line of JSON with another."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from timing import wait_until_idle


class EngineError(RuntimeError):
    """An engine cannot do what it was asked. The message is one line."""


class Worker:
    """The process of a command that calls `serve`."""

    def __init__(self, engine: str, *command: str | Path) -> None:
        self.engine, self.command = engine, command
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(
            self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def send(self, question: str, *arguments: object) -> None:
        line = json.dumps([question, *arguments], default=str)
        print(line, file=self.process.stdin, flush=True)

    def receive(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            self.close()
            status = self.process.returncode
            self.start()
            raise EngineError(f"the process of {self.engine} ended with {status}")
        answer, error = json.loads(line)
        if error:
            raise EngineError(error)
        return answer

    def ask(self, question: str, *arguments: object) -> Any:
        self.send(question, *arguments)
        return self.receive()

    def close(self) -> None:
        self.process.communicate()


def serve(answers: Mapping[str, Callable[..., object]]) -> None:
    # Whatever a library prints must not be taken for an answer.
    channel = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    reply: tuple[object, str | None]
    for line in sys.stdin:
        question, *arguments = json.loads(line)
        try:
            reply = answers[question](*arguments), None
        except Exception as error:
            reply = None, " ".join(str(error).split())[:300] or repr(error)
        wait_until_idle()
        print(json.dumps(reply), file=channel, flush=True)
