"""Runs the build's kiln. test/tensorflow uses this too, so it needs only NumPy."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
KILN = ROOT / "build/bin/kiln"

MODES = {
    "fixed": [],
    "open": ["--keep-dims"],
    "interpret": ["--interpret"],
}


def floats(*shape, dtype=np.float32, seed=0):
    """Normally distributed values that depend only on the arguments."""
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


class KilnError(Exception):
    """kiln refused a model or its inputs, with this message."""


def call_kiln(*words):
    done = subprocess.run([KILN, *map(str, words)], capture_output=True, text=True)
    if done.returncode == 1:
        raise KilnError(done.stderr)
    assert done.returncode == 0, f"status {done.returncode}: {done.stderr}"
    return done.stdout


def run_file(model, feeds, outputs, flags=()):
    """Runs the model at a path, and returns the arrays `outputs` by name."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["run", model, *flags]
        for i, (name, value) in enumerate(feeds.items()):
            np.save(f"{folder}/in{i}.npy", value)
            words += ["--input", f"{name}={folder}/in{i}.npy"]
        for i, name in enumerate(outputs):
            words += ["--output", f"{name}={folder}/out{i}.npy"]
        call_kiln(*words)
        return {name: np.load(f"{folder}/out{i}.npy") for i, name in enumerate(outputs)}
