"""Runs a Keras export in TensorFlow, at batch 1: peer_tensorflow.py NAME.

It answers "MODE logits" with the result and "MODE times" with the seconds of
each call in one block, where MODE is graph or xla, and "version". It has a thread
for each CPU that it may use.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from keras_models import INPUT, fetch, read_reference
from timing import time_block
from workers import serve


def main() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(len(os.sched_getaffinity(0)))
    model = tf.saved_model.load(fetch(sys.argv[1]))
    image = tf.constant(read_reference(sys.argv[1], batch=1)[0][INPUT])

    def call(function: Any) -> Any:
        return function(image).numpy()

    def list_logits(function: Any) -> object:
        return call(function).tolist()

    answers: dict[str, Callable[[], object]] = {"version": lambda: tf.__version__}
    for mode in "graph", "xla":
        # A concrete function knows the shapes, as kiln does, and is quickest to call.
        traced = tf.function(lambda x: model.serve(x), jit_compile=mode == "xla")
        function = traced.get_concrete_function(image)
        answers[f"{mode} logits"] = partial(list_logits, function)
        answers[f"{mode} times"] = partial(time_block, partial(call, function))
    serve(answers)


if __name__ == "__main__":
    main()
