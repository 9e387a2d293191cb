"""Keras's losses, and exported training steps with each of its optimizers."""

from functools import partial

import numpy as np
import pytest
from keras_sweep import DRAWS, draw_arguments, generator, keras, randomize
from tf_support import (
    MODES,
    Case,
    assert_same,
    compare,
    export,
    flatten,
    floats,
    integers,
    opened,
    run_kiln,
    tf,
    uniform,
    with_gradient_ops,
)

BOTH = [False, True]
SCORES, CHANCES = floats(4, 3, 5) * 2, uniform(0.01, 0.99, 4, 3, 5)
CLASSES = integers(0, 5, 4, 3)
ONE_HOT = np.eye(5, dtype=np.float32)[CLASSES]
SMOOTHED = {"from_logits": BOTH, "label_smoothing": [0.0, 0.2]}
SPARSE = {"from_logits": BOTH, "ignore_class": [None, 2]}

LOSSES = {
    "BinaryCrossentropy": (ONE_HOT, CHANCES, SMOOTHED),
    "BinaryFocalCrossentropy": (
        ONE_HOT,
        CHANCES,
        SMOOTHED | {"apply_class_balancing": BOTH},
    ),
    "CategoricalCrossentropy": (ONE_HOT, CHANCES, SMOOTHED),
    "CategoricalFocalCrossentropy": (
        ONE_HOT,
        CHANCES,
        SMOOTHED | {"gamma": [2.0, 0.5]},
    ),
    "CategoricalGeneralizedCrossEntropy": (CLASSES, CHANCES, {"q": [0.5, 0.8]}),
    "CategoricalHinge": (ONE_HOT, SCORES, {}),
    "Circle": (
        np.int32([0, 1, 0, 1]),
        CHANCES[:, 0] / 2,
        {"gamma": 4.0, "remove_diagonal": BOTH},
    ),
    "CosineSimilarity": (CHANCES, SCORES, {"axis": [-1, 1]}),
    "Dice": (ONE_HOT, CHANCES, {"axis": [None, (1, 2)]}),
    "Hinge": (ONE_HOT, SCORES, {}),
    "Huber": (CHANCES, SCORES, {"delta": [1.0, 0.3]}),
    "KLDivergence": (ONE_HOT, CHANCES, {}),
    "LogCosh": (CHANCES, SCORES * 10, {}),
    "MeanAbsoluteError": (CHANCES, SCORES, {}),
    "MeanAbsolutePercentageError": (CHANCES, SCORES, {}),
    "MeanSquaredError": (CHANCES, SCORES, {}),
    "MeanSquaredLogarithmicError": (CHANCES, SCORES, {}),
    "Poisson": (ONE_HOT, CHANCES, {}),
    "SparseCategoricalCrossentropy": (CLASSES, CHANCES, SPARSE),
    "SparseCategoricalFocalCrossentropy": (CLASSES, CHANCES, SPARSE),
    "SquaredHinge": (ONE_HOT, SCORES, {}),
    "Tversky": (ONE_HOT, CHANCES, {"alpha": [0.5, 0.2], "axis": [None, (1, 2)]}),
}
REDUCTIONS = {
    "reduction": ["sum_over_batch_size", "sum", "none", "mean_with_sample_weight"]
}


@pytest.mark.parametrize("draw", range(DRAWS))
def test_losses(draw):
    cases = {}
    for name, (labels, results, choices) in LOSSES.items():
        loss = getattr(keras.losses, name)(
            **draw_arguments(name, draw, choices | REDUCTIONS)
        )
        weights = (
            [uniform(0, 1, 4, 1)]
            if draw % 2 and name not in ("Circle", "Dice", "Tversky")
            else []
        )
        cases[name.lower()] = Case(
            loss, *(opened(x, 0) for x in [labels, results, *weights])
        )
    compare(with_gradient_ops(cases, second_order=False) if draw == 0 else cases)


def test_ctc_loss():
    labels = np.int32([[1, 2, 2], [3, 1, 0]])
    case = Case(keras.losses.CTC(), opened(labels, 0), opened(floats(2, 7, 4), 0))
    compare(with_gradient_ops({"ctc": case}, second_order=False))


optimizers = keras.optimizers
schedules = optimizers.schedules
OPTIMIZERS = {
    "sgd": optimizers.SGD,
    "nesterov": partial(optimizers.SGD, momentum=0.9, nesterov=True, clipnorm=0.1),
    "adam": optimizers.Adam,
    "amsgrad": partial(optimizers.Adam, amsgrad=True, global_clipnorm=0.1),
    "adamw": partial(optimizers.AdamW, weight_decay=0.1, clipvalue=0.01),
    "adadelta": optimizers.Adadelta,
    "adafactor": optimizers.Adafactor,
    "adagrad": optimizers.Adagrad,
    "adamax": optimizers.Adamax,
    "ftrl": partial(optimizers.Ftrl, l1_regularization_strength=0.001),
    "lamb": optimizers.Lamb,
    "lion": optimizers.Lion,
    "muon": optimizers.Muon,
    "nadam": optimizers.Nadam,
    "rmsprop": optimizers.RMSprop,
    "centered": partial(optimizers.RMSprop, momentum=0.5, centered=True),
    "schedule_free": optimizers.ScheduleFreeAdamW,
    "averaged": partial(optimizers.SGD, use_ema=True, ema_overwrite_frequency=2),
    "accumulated": partial(optimizers.Adam, gradient_accumulation_steps=2),
    "scaled": lambda lr: optimizers.LossScaleOptimizer(
        optimizers.SGD(lr), dynamic_growth_steps=2
    ),
    "cosine": lambda lr: optimizers.SGD(
        schedules.CosineDecay(lr, 4, 0.1, warmup_target=0.1, warmup_steps=1)
    ),
    "exponential": lambda lr: optimizers.SGD(
        schedules.ExponentialDecay(lr, 2, 0.5, True)
    ),
    "piecewise": lambda lr: optimizers.SGD(
        schedules.PiecewiseConstantDecay([0, 1], [lr, 0.2, 0.1])
    ),
}


def training_case(model, optimizer, x, labels, steps=3, **tolerances):
    """Some steps of training, which give their losses and the last weights."""
    model(x)
    randomize(model, generator("training"))
    optimizer.build(model.trainable_variables)
    loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    @tf.function(autograph=False)
    def step(x, labels):
        with tf.GradientTape() as tape:
            loss = loss_of(labels, model(x, training=True)) + sum(model.losses)
            scaled = optimizer.scale_loss(loss)
        weights = model.trainable_variables
        optimizer.apply_gradients(
            zip(tape.gradient(scaled, weights), weights, strict=True)
        )
        return loss

    def train(x, labels):
        return [step(x, labels) for _ in range(steps)], [
            w.value + 0 for w in model.weights
        ]

    variables = model.variables + optimizer.variables
    return Case(
        train,
        opened(x, 0),
        opened(labels, 0),
        variables=variables,
        gradients=False,
        **tolerances,
    )


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer(name):
    # The embedding has a sparse gradient, which has a route of its own.
    model = keras.Sequential(
        [
            keras.layers.Embedding(7, 4),
            keras.layers.Dense(5, "tanh", kernel_regularizer="l2"),
        ]
    )
    ids = np.int32([[3, 1, 3], [0, 6, 2], [1, 1, 5], [3, 0, 0]])
    compare(training_case(model, OPTIMIZERS[name](0.05), ids, CLASSES, atol=1e-4))


def convolutional():
    layers = keras.layers
    return floats(4, 9, 8, 3), [
        layers.Conv2D(4, 3, strides=2, padding="same"),
        layers.BatchNormalization(),
        layers.ReLU(6.0),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.SeparableConv2D(4, 3, dilation_rate=2, activation="gelu"),
        layers.ZeroPadding2D(),
        layers.MaxPooling2D(3, 2, "same"),
        layers.Conv2DTranspose(2, 3, 2, activation="swish"),
        layers.GroupNormalization(2),
        layers.AveragePooling2D(2),
        layers.GlobalMaxPooling2D(),
    ]


def recurrent():
    layers = keras.layers
    return integers(0, 4, 4, 5), [
        layers.Embedding(4, 3, mask_zero=True),
        layers.Bidirectional(layers.LSTM(2, return_sequences=True)),
        layers.GRU(3),
    ]


def attentive():
    layers = keras.layers
    x = keras.Input((5, 4))
    y = layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)
    y = layers.LayerNormalization()(layers.Concatenate()([x, y]))
    return floats(4, 5, 4), [keras.Model(x, y), layers.Conv1D(3, 2), layers.Flatten()]


@pytest.mark.parametrize("make", [convolutional, recurrent, attentive])
def test_training_step(make):
    x, body = make()
    model = keras.Sequential([*body, keras.layers.Dense(5)])
    compare(training_case(model, optimizers.SGD(0.1, 0.9), x, CLASSES[:, 0], steps=2))


def test_lstm_trains_from_call_to_call(tmp_path):
    x, labels = floats(4, 6, 3), CLASSES[:, 0]
    model = keras.Sequential([keras.layers.LSTM(4), keras.layers.Dense(5)])
    case = training_case(model, optimizers.Adam(0.05), x, labels, steps=1)
    export({"lstm": case}, tmp_path)
    history = [flatten(case.function(x, labels)) for _ in range(10)]
    assert history[-1][0] < history[0][0] / 2
    expected = {f"lstm_y{i}": y for i, y in enumerate(history[-1])}
    for flags in MODES.values():
        feeds = {"lstm_x0": x, "lstm_x1": labels}
        actual = run_kiln(tmp_path, feeds, expected, [*flags, "--steps", 10])
        for name, value in expected.items():
            assert_same(actual[name], value, name, atol=1e-4)
