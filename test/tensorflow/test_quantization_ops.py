"""tf.quantization, whose values must be TensorFlow's to the last bit."""

import itertools
from functools import partial

import numpy as np
import pytest
from tf_support import Case, compare, floats, opened, refuse, tf, with_gradient_ops

quantization = tf.quantization
# Many of these lie on, or one bit beside, the middle between two levels.
VALUES = opened(
    np.concatenate(
        [floats(600) * 3, np.arange(-1530, 1530, dtype=np.float32) / 510 * 2]
    ).reshape(-1, 3),
    0,
)
LOWS, HIGHS = np.float32([-1, 0.5, -3.7]), np.float32([1, 4, -0.2])


def compare_exactly(cases):
    """Gradients are sums, and may be rounded differently."""
    compare(cases)
    for case in cases.values():
        case.gradients, case.tolerances = False, {"rtol": 0, "atol": 0}
    compare(
        {f"exact_{name}": case for name, case in cases.items() if "taped" not in name}
    )


def test_fake_quantization():
    by_args = quantization.fake_quant_with_min_max_args
    by_vars = quantization.fake_quant_with_min_max_vars
    by_channel = quantization.fake_quant_with_min_max_vars_per_channel
    unset = np.float32([0, 1, 1])
    cases = {
        "args": Case(by_args, VALUES),
        "narrow": Case(
            partial(by_args, min=-0.3, max=2.2, num_bits=4, narrow_range=True), VALUES
        ),
        "vars": Case(by_vars, VALUES, LOWS[0], HIGHS[0]),
        "wide": Case(partial(by_vars, num_bits=16), VALUES, LOWS[2], HIGHS[1]),
        "unset": Case(by_vars, VALUES, unset[0], unset[0]),
        "channels": Case(by_channel, VALUES, LOWS, HIGHS),
        "one_unset": Case(
            partial(by_channel, num_bits=3), VALUES, LOWS * unset, HIGHS * unset
        ),
    }
    for case in cases.values():
        case.tolerances["atol"] = 1e-4
    compare_exactly(with_gradient_ops(cases, second_order=False))


def test_quantize_and_dequantize():
    def run(op, x, low, high, **options):
        return op(input=x, input_min=low, input_max=high, **options)

    second, third, fourth = (
        partial(run, getattr(tf.raw_ops, f"QuantizeAndDequantizeV{n}"))
        for n in (2, 3, 4)
    )
    scalars = VALUES, np.float32(-2), np.float32(1.5)
    cases = {
        "found": Case(second, *scalars),
        "found_each": Case(
            partial(second, axis=1, narrow_range=True), VALUES, LOWS, HIGHS
        ),
        "up": Case(partial(second, range_given=True, round_mode="HALF_UP"), *scalars),
        "unsigned": Case(
            partial(second, range_given=True, signed_input=False, num_bits=4), *scalars
        ),
        "third": Case(lambda *x: third(*x[:3], num_bits=x[3]), *scalars, np.int32(5)),
        "zeros": Case(second, np.zeros(3, np.float32), *scalars[1:]),
    }

    def by_columns(x, lows, highs):
        """The CPU kernel refuses a given range for each channel."""
        columns = [
            fourth(x[:, i], lows[i], highs[i], range_given=True) for i in range(3)
        ]
        return tf.stack(columns, 1)

    masked = {
        "fourth": Case(partial(fourth, range_given=True), *scalars),
        "fourth_found": Case(fourth, *scalars),
        "fourth_each": Case(
            partial(fourth, range_given=True, axis=1),
            VALUES,
            LOWS,
            HIGHS,
            reference=by_columns,
        ),
    }
    compare_exactly(cases | with_gradient_ops(masked, second_order=False))


@pytest.mark.parametrize("mode", ["MIN_COMBINED", "MIN_FIRST", "SCALED"])
def test_real_quantization(mode):
    def round_trip(x, low, high, dtype, rounding="HALF_AWAY_FROM_ZERO", **options):
        levels, low, high = quantization.quantize(
            x, low, high, dtype, mode, rounding, **options
        )
        return quantization.dequantize(levels, low, high, mode, **options), low, high

    case = partial(Case, gradients=False, rtol=0, atol=0)
    types = [tf.quint8, tf.qint8, tf.quint16, tf.qint16]
    cases = {
        f"{dtype.name}_{i}": case(
            partial(round_trip, dtype=dtype), VALUES, LOWS[i], HIGHS[i]
        )
        for dtype, i in itertools.product(types, range(3))
    }
    signed = partial(round_trip, dtype=tf.qint8)
    cases["tiny"] = case(signed, VALUES, np.float32(0), np.float32(0))
    if mode != "MIN_FIRST":
        cases["each"] = case(partial(signed, axis=1), VALUES, LOWS, HIGHS)
    if mode == "SCALED":
        # With no level in the range the step is subnormal, which TensorFlow flushes.
        del cases["quint8_2"], cases["quint16_2"]
        even = partial(signed, rounding="HALF_TO_EVEN", narrow_range=True)
        cases["even"] = case(even, VALUES, LOWS[0], HIGHS[0])
    compare(cases)
    refuse(case(signed, VALUES, HIGHS[0], LOWS[0]), "minimum is above its maximum")
