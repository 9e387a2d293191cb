"""What the comparisons of array ops share."""

import numpy as np
from tf_support import Case, compare, flatten, tf, weighted_sum

EDGES = np.float32([0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -3, np.inf, -np.inf, np.nan])


def values(function, *inputs, **options):
    """A Case that compares no gradients."""
    return Case(function, *inputs, gradients=False, **options)


def taped(case):
    """A Case whose graph has the ops of TensorFlow's own gradient of `case`."""

    def differentiate(*inputs):
        sources = [x for x in inputs if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            loss = weighted_sum(flatten(case.function(*inputs)))
        return tape.gradient(loss, sources, unconnected_gradients="zero")

    return values(differentiate, *case.inputs, **case.tolerances)


def compare_both_ways(cases, **options):
    """Compares values, kiln's gradients, and TensorFlow's as kiln runs them."""
    tapes = {f"{name}_tape": taped(x) for name, x in cases.items() if x.gradients}
    compare(cases | tapes, **options)
