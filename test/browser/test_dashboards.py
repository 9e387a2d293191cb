"""TensorBoard shows kiln's graph, curves and histograms in Chromium.

`./dev check-tensorboard` runs this, and leaves screenshots in build/tensorboard.
"""

import base64
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from cli_support import kiln  # noqa: E402
from harness import ROOT  # noqa: E402
from show_support import save_blocks, save_odd_names  # noqa: E402

SCREENSHOTS = ROOT / "build/tensorboard"
PATIENCE = 90

# The dashboards lie in nested shadow roots.
HELPERS = """
const all = (selector, root = document) => [
  ...root.querySelectorAll(selector),
  ...[...root.querySelectorAll('*')]
      .flatMap(e => e.shadowRoot ? all(selector, e.shadowRoot) : [])];
const shown = selector => all(selector).filter(e => e.getBoundingClientRect().width);
const hasNode = name => shown('g.node').some(e => e.dataset.name == name);
"""


@contextlib.contextmanager
def running(*words, **options):
    """Runs a program, and ends it along with those that it starts."""
    with subprocess.Popen(words, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


class Page:
    """Speaks the DevTools protocol over Chromium's pipes."""

    def __init__(self, process):
        self.process, self.count, self.session, self.unread = process, 0, {}, b""
        target = self.ask("Target.createTarget", url="about:blank")
        self.session = self.ask("Target.attachToTarget", **target, flatten=True)
        self.ask("Page.enable")
        size = {"width": 1400, "height": 1100, "deviceScaleFactor": 1}
        self.ask("Emulation.setDeviceMetricsOverride", **size, mobile=False)

    def receive(self):
        while b"\0" not in self.unread:
            more = self.process.stdout.read1()
            assert more, "Chromium has ended"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def ask(self, method, **params):
        self.count += 1
        request = {"id": self.count, "method": method, "params": params}
        self.process.stdin.write(json.dumps(request | self.session).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != self.count:
            assert reply.get("method") != "Page.javascriptDialogOpening"
        return reply["result"]

    def visit(self, url):
        self.ask("Page.navigate", url="about:blank")
        self.ask("Page.navigate", url=url)

    def wait_for(self, condition, screenshot):
        script = f"(() => {{ {HELPERS} return Boolean({condition}); }})()"
        end = time.monotonic() + PATIENCE
        while time.monotonic() < end:
            time.sleep(2)
            if holds := self.ask("Runtime.evaluate", expression=script)["result"].get(
                "value"
            ):
                break
        time.sleep(3)  # Let the animations end.
        picture = self.ask("Page.captureScreenshot")["data"]
        (SCREENSHOTS / f"{screenshot}.png").write_bytes(base64.b64decode(picture))
        assert holds, condition


@contextlib.contextmanager
def serving():
    """Starts TensorBoard on the folder `logs`, and gives its address."""
    words = sys.executable, "-m", "tensorboard.main", "--logdir", "logs"
    local = "--host", "127.0.0.1", "--port", "0"
    with running(*words, *local, stderr=subprocess.PIPE, text=True) as server:
        found = (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in server.stderr)
        yield next(filter(None, found))[0]


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SCREENSHOTS.mkdir(exist_ok=True)
    flags = [
        "--headless",
        "--remote-debugging-pipe",
        f"--user-data-dir={tmp_path}/profile",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--no-first-run",
        # It may reach nothing but this machine.
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        # Chromium has no sandbox for root.
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    script = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running("sh", "-c", script, "sh", *flags, **pipes) as browser:
        yield Page(browser)


def test_the_dashboards_show_a_run_that_has_resumed(page):
    save_blocks()
    x = np.random.default_rng(0).standard_normal((1280, 16), dtype=np.float32)
    y = x[:, :4].argmax(axis=1)
    np.savez("train.npz", x=x[:1024], labels=y[:1024])
    np.savez("held.npz", x=x[1024:], labels=y[1024:])
    for epochs in 4, 8:
        kiln(
            *("train", "blocks.onnx", "--loss", "cross-entropy", "--lr", 0.01),
            *("--data", "train.npz", "--labels", "train.npz", "--epochs", epochs),
            *("--val-data", "held.npz", "--val-labels", "held.npz", "-o", "w"),
            *("--checkpoint", "state", "--resume", "--logdir", "logs"),
        )
    curves = "shown('path').filter(e => e.getAttribute('d')?.split('L').length >= 256)"
    with serving() as address:
        page.visit(address + "#scalars")
        page.wait_for(
            f"shown('tf-scalar-card').length >= 6 && {curves}.length", "curves"
        )
        page.visit(address + "#histograms")
        page.wait_for("shown('g.histogram').length >= 20", "histograms")
        page.visit(address + "#graphs")
        page.wait_for("['stage0', 'gradients', 'optimizer'].every(hasNode)", "graph")


def test_names_stay_text(page):
    save_odd_names()
    kiln("show", "odd.onnx", "--logdir", "logs")
    with serving() as address:
        page.visit(address + "#graphs")
        page.wait_for("['<script>alert(1)<', '重みé😀'].every(hasNode)", "names")
