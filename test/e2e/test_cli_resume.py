"""Checkpoints of `kiln train`: stopping, resuming and failing."""

import os
import re
import resource
import signal
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from cli_support import attempt, in_own_folder, kiln, refusal
from harness import KILN
from train_support import (
    DATA,
    TRAIN,
    X,
    Y,
    find_numbers,
    read_safetensors,
    save_network,
)

pytestmark = in_own_folder

RESUME = *TRAIN, *DATA, "--checkpoint", "state", "--resume"
STATE, OUTPUT = Path("state"), Path("out.safetensors")

# 6,000 steps print more than a pipe holds, so a run cannot end unread.
LONG = *RESUME, "--batch", "1", "--epochs", "2", "--log-every", "1"
COPIES = 60


def save_long_run():
    """A network with dropout, so that the random state matters too."""
    body = "kept = Dropout(x, ratio, yes)\ny = Gemm(kept, w, b)"
    save_network(body=body, constants="<float ratio = {0.3}, bool yes = {1}>")
    np.save("x.npy", np.tile(X, (COPIES, 1)))
    np.save("y.npy", np.tile(Y, COPIES))


def start(step, *flags):
    """Starts a long run, and returns it once it has passed `step`."""
    process = subprocess.Popen(
        [KILN, *LONG, *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        pipesize=4096,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    for line in process.stdout:
        if (found := re.match(r"step (\d+)", line)) and int(found[1]) >= step:
            return process
    pytest.fail(process.communicate()[1])


def get_saved_step():
    return int(read_safetensors(STATE)[0]["kiln.step"])


def test_a_run_that_is_stopped_and_resumed_ends_the_same():
    save_long_run()
    last_loss = find_numbers("epoch 2/2: loss", kiln(*LONG))
    expected = OUTPUT.read_bytes(), STATE.read_bytes()
    files = set(os.listdir())
    OUTPUT.unlink()
    STATE.unlink()

    # With a save at each step, most kills come in the middle of one.
    for number, step, every in (
        (signal.SIGKILL, 5, 1),
        (signal.SIGKILL, 30, 1),
        (signal.SIGINT, 1000, 10000),
        (signal.SIGKILL, 3100, 700),
        (signal.SIGTERM, 4500, 10000),
    ):
        process = start(step, "--checkpoint-every", str(every))
        process.send_signal(number)
        message = process.communicate()[1]
        assert process.returncode == -number
        assert get_saved_step() > step - every - 1 and not OUTPUT.exists()
        if number != signal.SIGKILL:
            assert f"stopped after step {get_saved_step()}; --resume" in message

    assert find_numbers("epoch 2/2: loss", kiln(*LONG)) == last_loss
    assert (OUTPUT.read_bytes(), STATE.read_bytes()) == expected
    assert set(os.listdir()) == files


def test_a_finished_run_can_be_repeated_or_go_on():
    save_network()
    kiln(*TRAIN, *DATA, "--epochs", 3)
    expected = OUTPUT.read_bytes()
    kiln(*RESUME, "--epochs", 2)
    for _ in range(2):
        kiln(*RESUME, "--epochs", 3)
        assert OUTPUT.read_bytes() == expected
    assert "has reached epoch 3" in refusal(*RESUME, "--epochs", 2)
    kiln(*RESUME, "--epochs", 4, "--lr", 0)
    assert (OUTPUT.read_bytes(), get_saved_step()) == (expected, 8)


def test_a_checkpoint_is_safetensors_with_a_version_and_a_checksum():
    save_network()
    kiln(*RESUME)
    tensors, metadata = read_safetensors(STATE)
    np.testing.assert_equal(tensors["w"], read_safetensors()[0]["w"])
    assert metadata["kiln.checkpoint"] == "1"
    blank = STATE.read_bytes().replace(metadata["kiln.crc32"].encode(), b"0" * 8, 1)
    assert zlib.crc32(blank) == int(metadata["kiln.crc32"], 16)


def test_a_checkpoint_that_does_not_fit_is_refused_and_kept():
    save_network()
    kiln(*RESUME)
    good = STATE.read_bytes()
    assert "--batch (then 32, now 8)" in refusal(*RESUME, "--batch", 8)
    assert "--seed (then 0, now 4)" in refusal(*RESUME, "--seed", 4)
    assert "--optimizer (then adam, now adamw)" in refusal(
        *RESUME, "--optimizer", "adamw"
    )
    assert "weights that are not trained" in refusal(*RESUME, "--freeze", "b")
    np.save("y.npy", Y[::-1])
    assert "the data for 'labels'" in refusal(*RESUME)
    save_network(body="z = Gemm(x, w, b)\ny = Tanh(z)")
    assert "the model's file" in refusal(*RESUME)
    assert STATE.read_bytes() == good

    for bad, message in (
        (good[:-1] + bytes([good[-1] ^ 1]), "is damaged"),
        (good[:-1], "is cut short"),
        (OUTPUT.read_bytes(), "no position to resume from"),
    ):
        STATE.write_bytes(bad)
        assert message in refusal(*RESUME)
        assert STATE.read_bytes() == bad


def test_a_disk_that_fills_stops_training_and_keeps_the_checkpoint():
    save_long_run()
    process = start(200, "--checkpoint-every", "100")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100, 100))
    message = process.communicate()[1]
    assert (process.returncode, message) == (
        1,
        "kiln: error: cannot write 'state': File too large\n",
    )
    assert set(os.listdir()) == {"net.onnx", "x.npy", "y.npy", "state"}
    assert f"after step {get_saved_step()}\n" in kiln(*LONG)


def test_a_loss_that_is_not_finite_stops_at_its_step():
    save_network()
    np.save("x.npy", np.where(np.arange(len(X))[:, None] == 35, np.nan, X))
    done = attempt(*RESUME, "--no-shuffle", "--batch", 10, "--checkpoint-every", 1)
    assert done.returncode == 1
    assert re.search("stopped at step 4, in epoch 1: .*loss is not finite", done.stderr)
    assert get_saved_step() == 3 and not OUTPUT.exists()


def test_weights_that_overflow_are_not_saved():
    save_network()
    flags = "--optimizer", "sgd", "--batch", len(X)
    np.save("x.npy", 100 * X)
    kiln(*RESUME, *flags)
    good = STATE.read_bytes()
    done = attempt(*RESUME, *flags, "--epochs", 2, "--lr", 3e38)
    assert "after step 2: the weight 'w' is not finite" in done.stderr
    assert (done.returncode, STATE.read_bytes()) == (1, good)
