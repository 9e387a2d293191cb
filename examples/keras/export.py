"""Trains a Keras model to tell three rings apart, and exports it: export.py FOLDER."""

import sys

import keras
import numpy as np

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
rings = rng.integers(3, size=3000)
radii = rings + 1 + rng.normal(0, 0.15, rings.shape)
angles = rng.uniform(0, 2 * np.pi, rings.shape)
points = np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1)

point = keras.Input((2,), name="point")
hidden = keras.layers.Dense(24, "relu", name="hidden")(point)
hidden = keras.layers.BatchNormalization(momentum=0.9, name="norm")(hidden)
model = keras.Model(point, keras.layers.Dense(3, name="logits")(hidden))
model.compile(
    keras.optimizers.Adam(0.01),
    keras.losses.SparseCategoricalCrossentropy(from_logits=True),
)
model.fit(points, rings, batch_size=100, epochs=10, verbose=2)
model.export(sys.argv[1], verbose=False)
