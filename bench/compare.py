"""Times kiln beside other engines, in parts.

Each part's tables are printed, and written with any chart to build/bench.
"""

import argparse
import io
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from functools import partial
from typing import NamedTuple

import conditions
import decoding
import distributed
import inference
import keras_inference
import precision
import scale
import training
from engines import RESULTS
from keras_models import KERAS_MODELS
from models import ALL_MODELS, DECODER, MODELS, OTHER_MODELS
from timing import confined_to, order_cpus
from training_tasks import TASKS


class Part(NamedTuple):
    measure: Callable[[list[str], list[list[int]], float], None]
    rows: Iterable[str]


PARTS = {
    "inference": Part(partial(inference.main, "inference"), MODELS),
    "other-models": Part(partial(inference.main, "other-models"), OTHER_MODELS),
    "decoding": Part(decoding.main, [DECODER.name]),
    "precision": Part(precision.main, precision.ROWS),
    "conditions": Part(conditions.main, conditions.CONDITIONS),
    "training": Part(training.main, TASKS),
    "distributed": Part(distributed.main, distributed.ROWS),
    "tensorflow": Part(keras_inference.main, KERAS_MODELS),
    "scale": Part(scale.main, scale.ROWS),
}


class Transcript(io.StringIO):
    """Keeps what is printed, and shows it as well."""

    def write(self, text: str) -> int:
        print(text, end="", file=sys.__stdout__, flush=True)
        return super().write(text)


def parse_arguments() -> tuple[argparse.Namespace, dict[str, list[str]]]:
    """The flags, and the rows to measure in each part."""
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="rows:\n"
        + "\n".join(f"  {name}: {' '.join(part.rows)}" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = partial(parser.add_argument, nargs="+")
    add("--only", choices=PARTS, default=PARTS, metavar="PART", help="parts to run")
    add("--models", "--rows", metavar="ROW", help="rows to measure (default: all)")
    add("--threads", type=int, default=[1, 2], metavar="N", help="default: 1 2")
    parser.add_argument(
        "--seconds", type=float, default=3, help="timing for each row (default: 3)"
    )
    parser.add_argument(
        "--prepare",
        action="store_true",
        help="only cache the ONNX models, and what IREE and XLA compile",
    )
    arguments = parser.parse_args()
    if min(arguments.threads) < 1:
        parser.error("--threads must be at least 1")
    known = {name: PARTS[name].rows for name in arguments.only}
    for row in arguments.models or []:
        if not any(row in rows for rows in known.values()):
            parser.error(f"there is no row {row!r} in {', '.join(known)}; see --help")
    chosen = {
        name: [row for row in arguments.models or rows if row in rows]
        for name, rows in known.items()
    }
    return arguments, {name: rows for name, rows in chosen.items() if rows}


def main() -> int:
    arguments, parts = parse_arguments()
    if arguments.prepare:
        for name, rows in parts.items():
            for row in ALL_MODELS.keys() & rows:
                ALL_MODELS[row].fetch()
            if name in ("inference", "other-models"):
                inference.prepare(rows)
        return 0

    cpus = order_cpus()
    counts = dict.fromkeys(min(count, len(cpus)) for count in arguments.threads)
    RESULTS.mkdir(parents=True, exist_ok=True)
    status = 0
    for name, rows in parts.items():
        print(f"## {name}\n")
        with confined_to(cpus), redirect_stdout(Transcript()) as transcript:
            # One part's failure should not cost the figures of the others.
            try:
                PARTS[name].measure(rows, [cpus[:n] for n in counts], arguments.seconds)
            except Exception:
                traceback.print_exc()
                status = 1
        (RESULTS / f"{name}.md").write_text(transcript.getvalue())
        print()
    return status


if __name__ == "__main__":
    sys.exit(main())
