"""Runs models in one engine: inference_worker.py ENGINE.

"load" takes a model's name, kiln's library for it, and a file to save the outputs
of a first call in. "times" gives the seconds of each call in one block. There is a
thread for each CPU that the process may use.
"""

import os
import sys
from pathlib import Path

import numpy as np
from engines import Engine, Kiln
from models import ALL_MODELS
from peers import PEERS
from timing import time_block
from workers import serve


def main() -> None:
    threads = len(os.sched_getaffinity(0))
    loaded: list[Engine] = []

    def load(name: str, library: str, result: str) -> None:
        while loaded:
            if isinstance(old := loaded.pop(), Kiln):
                old.close()
        model = ALL_MODELS[name]
        if sys.argv[1] in PEERS:
            loaded.append(PEERS[sys.argv[1]][1](model, threads))
        else:
            loaded.append(Kiln(Path(library), model.inputs(), threads))
        loaded[0].run()
        np.savez(result, *loaded[0].outputs)

    serve({"load": load, "times": lambda: time_block(loaded[0].run)})


if __name__ == "__main__":
    main()
