"""Checks compiled code against the interpreter, on seeded random graphs.

A seed decides a graph, its calls, its target and its flags. One that fails is
shrunk, and saved with the command that repeats it. See docs/fuzzing.md.
"""

import argparse
import multiprocessing
import os
import platform
import sys
import textwrap
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness import ROOT
from ir_model import FLOATS, INTEGERS, count
from random_checker import Checker
from random_flow import FlowRules

# The ops of docs/ops.md that no rule makes, and why.
LEFT_OUT = dict.fromkeys(
    ["pack", "unpack", "fusion", "winograd_input", "winograd_output"],
    "only the last passes make it, and a model that has it is refused",
)

# Emulated kernels take several times as long to compile and run.
GPU_SHARE = 0.15
IS_X86 = platform.machine() == "x86_64"
DEVICES = ["cpu", "gpu:0", "gpu:1"]

# The rules that a graph favours, so that those meet in many ways. One with no
# theme draws its own favourites.
THEMES = {
    "any": "",
    "gradients": "arithmetic activation dot conv pool norm reduce if while scan",
    "state": "arithmetic reverse read write update if while scan bind",
    "regions": "if while scan bind compress update",
    "images": "conv conv pool winograd batch_norm activation pad",
    "quantized": "quantized_layer quantized_layer quantize dequantize block_weights",
    "special values": "arithmetic reduce norm pool convert compare argsort",
    "long": "reduce cumulate argsort dot norm scatter transpose conv pool",
    "attention": "attention attention spelled_norm norm spelled_gelu dot",
}
SHARES = [40, 22, 6, 5, 7, 7, 5, 4, 4]

# What real models are mostly made of. The first cost little, since they fuse.
FUSING = "arithmetic " * 7 + "math bits " * 4 + "transpose reshape convert " * 2
FUSING += "activation round sign quotient select slice broadcast compare"
COMMON = FUSING + " dot reduce"


class RandomGraph(FlowRules):
    def __init__(self, seed):
        super().__init__(seed, call_count=4)
        self.is_for_gpu = self.chance(GPU_SHARE)
        (self.theme,) = self.dice.choices(list(THEMES), SHARES)
        self.has_gradients = self.theme == "gradients"
        self.has_special_values = self.theme == "special values"
        self.max_elements = 24_000 if self.theme == "long" else 1500
        if self.is_for_gpu:
            self.max_elements //= 3
            self.calls.pop()
        self.usual_type = self.choose_type()
        self.symbols = [self.open_size() for _ in range(self.choose([0, 1, 1, 2, 3]))]
        fixing_flags = self.fix_some_sizes()

        rules, openings = self.choose_rules()
        self.inner_rules = rules
        self.fusing_rules = [getattr(self, "grow_" + name) for name in FUSING.split()]
        budget = self.choose([1.5, 2, 2.5, 3, 4]) * (4 if self.chance(0.015) else 1)
        if self.is_for_gpu:
            budget *= 0.5
        self.budget = 2 * budget
        if self.theme != "state":
            self.open_with(self.choose(openings))
        if self.has_gradients:
            self.grow(rules, 0.5 * budget)
            self.differentiate(rules)
        else:
            self.grow(rules, budget * (2 if self.theme == "state" else 1))
        for y in self.unread:
            self.expose(y)
        self.words = fixing_flags + self.choose_flags()
        self.words = self.pruned().words

    def choose_type(self):
        if self.theme == "state":
            return self.choose(["i64", "i32", "f32"])
        if self.theme == "quantized" or self.chance(0.5):
            return "f32"
        needs_floats = self.has_gradients or self.has_special_values
        return self.choose(FLOATS if needs_floats else FLOATS * 2 + INTEGERS + ["i1"])

    def choose_rules(self):
        """The rules to grow by, and the names of those to start with."""
        every = [name[5:] for name in dir(self) if name.startswith("grow_")]
        unwanted = [] if self.has_gradients else ["gradient", "tangent"]
        if self.has_special_values:
            # What these make of NaN is partly open.
            unwanted += ["conv", "winograd", "attention", "quantize", "quantized_layer"]
        every = [name for name in every if name not in unwanted]
        favourites = THEMES[self.theme].split() or self.dice.sample(every, 4)
        openings = favourites + every * (self.theme == "gradients")
        names = favourites * (24 // len(favourites))
        if self.theme != "state":
            names += every + COMMON.split() * 2
        return [getattr(self, "grow_" + name) for name in names], openings

    def start_anew(self):
        ranks = [0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5]
        if self.theme == "state":
            shape = [self.choose([3, 4, 9])] * self.choose([1, 1, 2])
        elif self.theme == "long":
            shape = max((self.shape(self.between(1, 4)) for _ in range(6)), key=count)
        else:
            shape = self.shape(self.choose(ranks))
        make = self.weight if self.chance(0.05) else self.input
        self.live.append(make(self.dtype(), shape))

    def open_with(self, name):
        """Looks for a start that suits a rule, since some apply to few values."""
        if name in ("gradient", "tangent"):
            return
        common = [self.grow_arithmetic, self.grow_transpose, self.grow_reshape]
        for _ in range(20):
            before = self.copy()
            self.start_anew()
            for _ in range(self.between(0, 2)):
                self.step(common, self.live[-1])
            if self.step([getattr(self, "grow_" + name)], self.live[-1]):
                return
            vars(self).update(vars(before))

    def pick(self):
        if not self.live or self.chance(0.02):
            self.start_anew()
        return self.live[-1] if self.chance(0.8) else self.choose(self.live[-6:])

    def grow(self, rules, budget):
        # Each result that nothing reads is a kernel of its own.
        while not self.unread or self.cost + 0.7 * (len(self.unread) - 1) < budget:
            self.step(rules, self.pick())
        # What fuses into the last kernel is nearly free.
        for _ in range(self.between(0, 4)):
            self.step(
                self.fusing_rules, self.pick() if self.chance(0.1) else self.live[-1]
            )

    def differentiate(self, rules):
        """Takes a derivative of the latest float, and sometimes one of that."""
        for _ in range(self.choose([1, 1, 1, 1, 2])):
            derivatives = [self.grow_gradient] * 3 + [self.grow_tangent]
            for y in reversed(self.live):
                if self.step(derivatives, y):
                    if self.chance(0.3):
                        self.expose(y)
                    break
            if self.cost > 2 * self.budget:
                break
            if self.chance(0.3):
                self.grow(rules, self.cost + 0.3)

    def fix_some_sizes(self):
        flags = []
        for i, size in enumerate(self.symbols):
            if self.chance(0.1):
                value = self.choose(self.calls)[size.text]
                self.calls = [call | {size.text: value} for call in self.calls]
                self.symbols[i] = replace(size, value=value, least=value)
                flags.append(f"--dim={size}={value}")
            elif self.chance(0.4 if self.is_for_gpu else 0.15):
                flags.append(f"--max-dim={size}={size.value}")
        return flags

    def choose_flags(self):
        flags = ["--recompute"] * (self.has_gradients and self.chance(0.25))
        flags += ["--plain"] * self.chance(0.1)
        flags += [f"--threads={self.choose([2, 3, 5])}"]
        if not self.is_for_gpu:
            machines = ["KILN_TEST_WIDE_VECTORS=1"] * 2 + ["--cpu=x86-64"] * IS_X86
            return flags + [self.choose(machines)] * self.chance(0.3)
        flags += ["--target=cuda", "--emulate"]
        flags += ["KILN_TEST_WIDE_INDICES=1"] * self.chance(0.15)
        if self.chance(0.6):
            return [*flags, "--place=*=gpu"]
        nodes = dict.fromkeys(x.partition("_")[0] for x in [*self.values, *self.states])
        share = self.choose([0, 0.6, 0.6, 0.6])
        return flags + [
            f"--place={x}={self.choose(DEVICES)}" for x in nodes if self.chance(share)
        ]


@dataclass
class Totals:
    counts: Counter = field(default_factory=Counter)
    ops: Counter = field(default_factory=Counter)
    types: Counter = field(default_factory=Counter)
    # The report of each seed that failed.
    failures: dict = field(default_factory=dict)

    def add(self, other):
        for name, mine in vars(self).items():
            mine.update(getattr(other, name))


def check_seeds(seeds, folder):
    """A failure is saved in a folder of `folder`."""
    totals = Totals()
    with Checker() as checker:
        for seed in seeds:
            graph = RandomGraph(seed)
            fault, counts = checker.check(graph)
            counts["graphs on the " + ("emulator" if graph.is_for_gpu else "CPU")] = 1
            totals.add(Totals(counts, *graph.count_ops()))
            if fault:
                report = checker.report(graph, fault, folder / str(seed))
                totals.failures[seed] = report
                print(f"Seed {seed} fails {report}\n", flush=True)
    return totals


def print_counts(title, counts):
    text = ", ".join(
        f"{name}\N{NO-BREAK SPACE}{n}" for name, n in sorted(counts.items())
    )
    print(textwrap.fill(f"{title}: {text}", 88).replace("\N{NO-BREAK SPACE}", " "))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, required=True, help="how many graphs")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    parser.add_argument(
        "--failures",
        type=Path,
        default=ROOT / "build/random-graphs",
        help="where to save the graphs that fail",
    )
    options = parser.parse_args()
    if options.count < 1 or options.jobs < 1 or options.first < 0:
        parser.error("--count and --jobs start at 1, and --first at 0")
    seeds = range(options.first, options.first + options.count)
    shares = [
        (seeds[i :: options.jobs], options.failures.resolve())
        for i in range(options.jobs)
    ]
    totals = Totals()
    with multiprocessing.Pool(options.jobs) as pool:
        for part in pool.starmap(check_seeds, shares):
            totals.add(part)
        pool.close()
        pool.join()

    print_counts("Ops", totals.ops)
    print_counts("Graphs by type", totals.types)
    for name, n in sorted(totals.counts.items()):
        print(f"{n:12,} {name}")
    print(
        f"Seeds {seeds[0]} to {seeds[-1]}: {len(totals.failures)} of {len(seeds)} "
        f"graphs fail, in {sum(os.times()[:4]):.0f} CPU seconds"
    )
    if totals.failures:
        print("Failed:", *sorted(totals.failures))
    return bool(totals.failures)


if __name__ == "__main__":
    sys.exit(main())
