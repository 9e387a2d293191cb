"""Starting ranks, for the tests of --distributed."""

import os
import subprocess

import numpy as np
from harness import KILN
from train_support import find_numbers, read_safetensors

# Ranks outnumber cores here, so they must not spin. They talk through memory.
MPIRUN = (
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "mpi_yield_when_idle", "1", "--mca", "pml", "ob1"),
    *("--mca", "mtl", "^psm,psm2,ofi", "--mca", "osc", "^ucx", "--timeout", "240"),
)
ONE_HOST = "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"

# The first host is the namespace that this runs in. The second is one more,
# with a name of its own, which mpirun reaches through `agent` instead of ssh.
TWO_HOSTS = """set -e
touch second
unshare --net="$PWD/second" true
ip link add near type veth peer name far netns "$PWD/second"
ip address add 192.0.2.1/24 dev near
ip link set near up
ip link set lo up
nsenter --net=second sh -ec \
  'ip address add 192.0.2.2/24 dev far; ip link set far up; ip link set lo up'
cat >agent <<END
#!/bin/sh
shift
exec nsenter --net="$PWD/second" unshare --uts sh -c "hostname second; \\$*"
END
chmod +x agent
"$@"
grep near /proc/self/net/dev >traffic
"""


def describe_job(*commands):
    """The words that start each of `commands` as a rank."""
    words = [*MPIRUN, *ONE_HOST]
    for command in commands:
        words += ["-n", "1", *map(str, command), ":"]
    return words[:-1]


def get_environment():
    # The sockets of a job need a shorter path than a test's own folder has.
    return {k: v for k, v in os.environ.items() if k not in ("TMPDIR", "KILN_THREADS")}


def run_job(words):
    return subprocess.run(
        words,
        env=get_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )


def train_on(ranks, *flags):
    """Runs kiln train, which must succeed, and returns what it printed."""
    done = run_job(describe_job(*[(KILN, *flags, "--distributed")] * ranks))
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def isolate(*words):
    """The words that run a command in network and mount namespaces of its own."""
    as_root = ["--map-root-user"] if os.geteuid() else []
    path = f"PATH={os.environ['PATH']}:/usr/sbin:/sbin"
    return ["env", path, "unshare", *as_root, "--net", "--mount", *words]


def describe_failure(*commands):
    """Runs a job that must fail, and returns kiln's one message."""
    done = run_job(describe_job(*commands))
    errors = [line for line in done.stderr.splitlines() if line.startswith("kiln: ")]
    assert done.returncode == 1 and len(errors) == 1, done.stdout + done.stderr
    return errors[0]


def assert_same_training(text, path, wanted_text, wanted_path, tolerance=1e-4):
    for pattern in r"step \d+: loss", "val loss", "val accuracy":
        own, wanted = find_numbers(pattern, text), find_numbers(pattern, wanted_text)
        np.testing.assert_allclose(own, wanted, atol=tolerance, rtol=0)
    assert find_numbers(r"step \d+: loss", text)
    own, wanted = read_safetensors(path)[0], read_safetensors(wanted_path)[0]
    assert own.keys() == wanted.keys()
    for name, values in wanted.items():
        np.testing.assert_allclose(own[name], values, 0, tolerance, err_msg=name)
