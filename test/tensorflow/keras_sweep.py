"""Seeded draws of the arguments of Keras's layers and losses.

Each argument has a list of choices, which successive draws go through in an
order of their own. So `DRAWS` draws try every choice, in combinations that
KILN_SWEEP_SEED decides.
"""

import functools
import os
import zlib

import numpy as np
from tf_support import Case, opened, tf

keras = tf.keras
SEED = int(os.environ.get("KILN_SWEEP_SEED", "0"))
DRAWS = 4
FORMATS = ["channels_last", "channels_first"]


def generator(*keys):
    return np.random.default_rng([SEED, zlib.crc32(repr(keys).encode())])


def draw_arguments(name, draw, choices):
    """A choice that is a dictionary gives several arguments that go together."""
    arguments = {}
    for key, options in choices.items():
        if not isinstance(options, list):
            arguments[key] = options
            continue
        order = generator(name, key).permutation(len(options))
        choice = options[order[draw % len(options)]]
        arguments |= choice if isinstance(choice, dict) else {key: choice}
    return arguments


def randomize(layer, rng):
    """Initial weights, such as zero biases, would hide faults."""
    for weight in layer.weights:
        value = rng.normal(0, 0.4, weight.shape)
        if "float" in weight.dtype:
            is_spread = "variance" in weight.name or "stddev" in weight.name
            weight.assign(np.abs(value) + 0.5 if is_spread else value)


class Layer:
    """A kind of layer, its inputs, and the choices for its arguments.

    `kind` is a class's name or a function that makes the layer. An input is an
    array, or a shape with channels last. The batch is open, and in every other
    draw so are the axes between it and the channels, unless `fixed`.
    """

    def __init__(self, kind, *inputs, call=None, fixed=False, case=None, **choices):
        self.name = kind if isinstance(kind, str) else kind.__name__
        self.make = getattr(keras.layers, kind) if isinstance(kind, str) else kind
        self.inputs = inputs
        self.call = call or (lambda layer, *x: layer(list(x) if x[1:] else x[0]))
        self.fixed = fixed
        self.options = case or {}
        self.choices = choices

    def draw(self, name, draw):
        rng = generator(name, draw)
        arguments = draw_arguments(name, draw, self.choices)
        print(name, arguments)
        layer = self.make(**arguments)
        inputs = []
        for x in self.inputs:
            x = rng.normal(size=x).astype(np.float32) if isinstance(x, tuple) else x
            between = range(1, x.ndim - 1)
            if arguments.get("data_format") == "channels_first":
                x, between = (
                    np.ascontiguousarray(np.moveaxis(x, -1, 1)),
                    range(2, x.ndim),
                )
            inputs.append(opened(x, 0, *([] if self.fixed or draw % 2 else between)))
        call = functools.partial(self.call, layer)
        # Tracing builds the layer, even in a layout that the CPU cannot run.
        build = (
            tf.function(call).get_concrete_function if "xla" in self.options else call
        )
        build(*(tf.constant(x.value) for x in inputs))
        randomize(layer, rng)
        return Case(
            call,
            *inputs,
            variables=layer.variables,
            **self.options,
        )


def draw_cases(layers, draw):
    keras.utils.clear_session()
    keras.utils.set_random_seed(SEED)
    names = [f"{layer.name.lower()}_{i}" for i, layer in enumerate(layers)]
    return {
        name: layer.draw(name, draw) for name, layer in zip(names, layers, strict=True)
    }
