"""Times inference and training beside ONNX Runtime, TensorFlow, PyTorch and JAX."""

import argparse

import inference
import keras_inference
import training
from keras_models import KERAS_MODELS
from models import MODELS
from timing import order_cpus
from training_tasks import TASKS

# Each part's function, models and default numbers of threads.
PARTS = {
    "inference": (inference.main, list(MODELS), [1, 2]),
    "tensorflow": (keras_inference.main, list(KERAS_MODELS), [1, 2]),
    "training": (training.main, list(TASKS), [2]),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument(
        "--models",
        nargs="+",
        choices=[*dict.fromkeys([*MODELS, *KERAS_MODELS, *TASKS])],
    )
    parser.add_argument(
        "--threads", nargs="+", type=int, help="default: 1 2, or for training 2"
    )
    parser.add_argument(
        "--seconds", type=float, default=6, help="timing for each row (default: 6)"
    )
    arguments = parser.parse_args()
    if min(arguments.threads or [1]) < 1:
        parser.error("--threads must be at least 1")

    cpus = order_cpus()
    measured = False
    for part, (measure, known, threads) in PARTS.items():
        names = [name for name in arguments.models or known if name in known]
        if names and arguments.only in (None, part):
            if measured:
                print()
            counts = dict.fromkeys(
                min(n, len(cpus)) for n in arguments.threads or threads
            )
            measure(names, [cpus[:count] for count in counts], arguments.seconds)
            measured = True
    if not measured:
        parser.error(f"the models for {arguments.only} are {PARTS[arguments.only][1]}")


if __name__ == "__main__":
    main()
