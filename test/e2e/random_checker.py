"""Runs kiln-check-graph on cases, and shrinks those that fail."""

import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness import ROOT
from random_case import EFFECTS, NAMES, depends_on_data

PROGRAM = ROOT / "build/bin/kiln-check-graph"
# The compiler never frees the sizes that it has seen, so a process only lives so long.
CASES_PER_PROCESS = 500
MAX_SHRINKING_TRIES = 200


@dataclass(frozen=True)
class Fault:
    stage: str
    message: str

    def is_like(self, other):
        """A smaller graph may have other wrong values, but not another crash."""
        words = [re.sub(r"\S*\d\S*", "", x.message)[:40] for x in (self, other)]
        return self.stage == other.stage and (
            self.stage == "comparing" or words[0] == words[1]
        )

    def __str__(self):
        return f"while {self.stage}: {self.message}"


class Checker:
    """One process checks case after case, and is replaced if it dies."""

    def __init__(self):
        self.scratch = tempfile.TemporaryDirectory(prefix="kiln-graphs-")
        self.folder = Path(self.scratch.name)
        self.process, self.served = None, 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
        self.scratch.cleanup()

    def start(self):
        settings = {
            "TMPDIR": str(self.folder),
            "LLVM_DISABLE_SYMBOLIZATION": "1",
            # LLVM allocates much, and would keep handing memory back.
            "GLIBC_TUNABLES": "glibc.malloc.tcache_count=2000:"
            "glibc.malloc.trim_threshold=0x10000000:glibc.malloc.mmap_threshold=0x2000000",
        }
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(
                [PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | settings,
                text=True,
            )
        self.served = 0

    def stop(self):
        if self.process:
            self.process.communicate()
        self.process = None

    def read_last_words(self):
        status = self.process.wait()
        log = "\n" + (self.folder / "log").read_text(errors="replace")
        stage, _, rest = log.rpartition("\n# ")[2].partition(" ")
        cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        if -status in (signal.SIGPROF, signal.SIGALRM):
            cause = "it hangs"
        return Fault(stage, f"{cause}, in {rest[:1000].strip()}")

    def check(self, case):
        """Gives a Fault or None, and counts of how closely it could compare."""
        if not self.process:
            self.start()
        print(
            *case.save(self.folder / "case"),
            sep="\t",
            file=self.process.stdin,
            flush=True,
        )
        verdict = json.loads(self.process.stdout.readline() or "{}")
        fault = None
        if not verdict:
            fault = self.read_last_words()
        elif "error" in verdict:
            fault = Fault(verdict["stage"], verdict["error"])
        self.served += 1
        may_be_damaged = not verdict or (fault and fault.stage == "running")
        if may_be_damaged or self.served == CASES_PER_PROCESS:
            self.stop()
        return fault, Counter(verdict.get("counts", {}))

    def shrink(self, case, fault):
        """Gives the smallest case that it finds with such a fault, and its fault."""
        tries, tried = 0, set()
        for make_smaller in 2 * SHRINKERS:
            candidates = make_smaller(case)
            while tries < MAX_SHRINKING_TRIES and (smaller := next(candidates, None)):
                smaller = smaller.pruned()
                key = smaller.text(), str(smaller.calls), str(smaller.words)
                if key in tried:
                    continue
                tried.add(key)
                tries += 1
                found, _ = self.check(smaller)
                if found and found.is_like(fault):
                    case, fault = smaller, found
                    candidates = make_smaller(case)
        return case, fault

    def report(self, case, fault, folder):
        """Saves a case that fails, and a small one. Says how to repeat them."""
        case.save(folder / "whole")
        small, fault = self.shrink(case, fault)
        command = shlex.join([str(PROGRAM), *small.save(folder)])
        (folder / "command").write_text(command + "\n")
        return f"{fault}\n{small.text()}Sizes: {small.calls}\nTo repeat it: {command}"


# Each of these gives smaller cases. They need not be valid, since one that kiln
# refuses has another fault.


def changed(case, **fields):
    twin = case.copy()
    vars(twin).update(fields)
    return twin


def with_fewer_calls(case):
    count = len(case.calls)
    choices = [[i] for i in range(count)] + [list(range(n)) for n in range(2, count)]
    for kept in choices if count > 1 else []:
        inputs = {name: array[kept] for name, array in case.inputs.items()}
        yield changed(case, calls=[case.calls[i] for i in kept], inputs=inputs)


def with_fewer_outputs(case):
    for y in case.outputs if len(case.outputs) > 1 else []:
        yield changed(case, outputs=[y])
    for y in case.outputs:
        yield changed(case, outputs=[other for other in case.outputs if other != y])


def with_fewer_effects(case):
    for i, line in enumerate(case.lines):
        if line.startswith(EFFECTS):
            yield changed(case, lines=case.lines[:i] + case.lines[i + 1 :])


def with_fewer_words(case):
    for_gpu = ("--target", "--emulate", "--place", "--gpu")
    yield changed(case, words=[x for x in case.words if not x.startswith(for_gpu)])
    for word in case.words:
        if not word.startswith(for_gpu[:2]):
            yield changed(case, words=[x for x in case.words if x != word])


def find_values(case, text):
    return [case.values[x[1:]] for x in NAMES.findall(text) if x.startswith("%")]


def list_results(case):
    """Each result of an op, with the op's line and how deep it is in regions."""
    depth = 0
    for i, line in enumerate(case.lines):
        depth -= line.startswith("}")
        if line.startswith("%") and not re.search(r"kiln.(constant|weight)", line):
            for y in find_values(case, line.partition(" = ")[0]):
                yield y, i, depth
        depth += line.endswith("{")


def with_earlier_output(case):
    for y, _, depth in list_results(case):
        if depth == 0 and y not in case.outputs:
            yield changed(case, outputs=[y])


def without_an_op(case):
    """Puts an operand, or a new input, in the place of a result."""
    for y, i, _ in reversed(list(list_results(case))):
        # Another counter or count could make a loop endless.
        if y.rank == 0 and y.dtype in ("i1", "i64") and "kiln.while" in case.text():
            continue
        line = case.lines[i]
        operands = find_values(case, line.partition(" = ")[2])
        for x in operands:
            if x.type == y.type:
                yield replace_uses(case, i, y, x)
        if not depends_on_data(y.shape) and y not in case.outputs:
            twin = case.copy()
            # An i64 may become a size.
            draw = partial(case.random.integers, 0, 4) if y.dtype == "i64" else None
            x = twin.add_argument(replace(y, name="in" + y.name), draw)
            yield replace_uses(twin, i, y, x)


def replace_uses(case, line, old, new):
    lines = [re.sub(rf"{old}\b", str(new), x) for x in case.lines[line + 1 :]]
    outputs = list(dict.fromkeys(new if y == old else y for y in case.outputs))
    return changed(case, lines=case.lines[: line + 1] + lines, outputs=outputs)


def with_smaller_sizes(case):
    for i, call in enumerate(case.calls):
        for name, value in call.items():
            for smaller in dict.fromkeys([1, value // 2, value - 1]):
                if 0 < smaller < value and re.search(rf"\b{name}\b", case.text()):
                    calls = [
                        *case.calls[:i],
                        call | {name: smaller},
                        *case.calls[i + 1 :],
                    ]
                    yield changed(case, calls=calls)


SHRINKERS = [with_fewer_outputs, with_fewer_calls, with_fewer_effects]
SHRINKERS += [with_earlier_output, without_an_op, with_fewer_words, with_smaller_sizes]
