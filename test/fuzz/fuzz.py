"""Fuzzes each reader for a given CPU time, and checks random graphs."""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seeds

PROGRAM = seeds.ROOT / "build-fuzz/bin/kiln-fuzz"
STORE = Path(os.environ.get("KILN_CACHE", Path.home() / ".cache/kiln"), "fuzz")
FAULTS = seeds.ROOT / "build-fuzz/faults"
READERS = ["onnx", "graphdef", "savedmodel", "tf-checkpoint", "ir", "checkpoint"]
READERS += ["safetensors", "npy", "npz", "idx"]
LIMITS = ["-timeout=120", "-rss_limit_mb=2048", "-report_slow_units=120"]
KEEP_GOING = ["-fork=1", "-ignore_crashes=1", "-ignore_ooms=1", "-ignore_timeouts=1"]
CAUSE = re.compile(r"runtime error: |Assertion|LLVM ERROR|terminate called|ERROR: ")


def cpu_seconds(group):
    """Of the processes in a group, and of those that they have waited for."""
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if int(fields[2]) == group:
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def command(reader, scratch):
    return [PROGRAM, f"--reader={reader}", f"--folder={scratch}", *LIMITS]


def explain(reader, fault, scratch):
    words = [*command(reader, scratch), "--replay", fault]
    report = subprocess.run(words, capture_output=True, text=True, errors="replace")
    Path(f"{fault}.txt").write_text(report.stderr)
    causes = filter(CAUSE.search, report.stderr.splitlines())
    return f"  {fault}\n    {next(causes, 'It does not fail on its own.')[:300]}"


def fuzz(reader, options):
    """Returns whether nothing was found."""
    corpus, faults = STORE / "corpus" / reader, FAULTS / reader
    shutil.rmtree(faults, ignore_errors=True)
    for folder in (corpus, faults):
        folder.mkdir(parents=True, exist_ok=True)
    log = FAULTS / f"{reader}.log"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, log.open("w") as out:
        words = [*command(reader, scratch), corpus, STORE / "seeds" / reader]
        words += [f"-artifact_prefix={faults}/", f"-max_len={seeds.MAX_BYTES}"]
        words += ["-print_final_stats=1", *(KEEP_GOING if options.keep_going else [])]
        variables = os.environ | {"ASAN_OPTIONS": "symbolize=0", "TMPDIR": scratch}
        used = 0.0
        with subprocess.Popen(words, stderr=out, env=variables, process_group=0) as run:
            try:
                while run.poll() is None and used < options.seconds:
                    time.sleep(2)
                    used = max(used, cpu_seconds(run.pid))
            finally:
                ended_early = run.poll() is not None
                if not ended_early:
                    os.killpg(run.pid, signal.SIGINT)
        progress = re.findall(r"#(\d+).*? cov: (\d+)", log.read_text(errors="replace"))
        totals = re.findall(r"executed_units: (\d+)", log.read_text(errors="replace"))
        inputs, edges = progress[-1] if progress else (0, 0)
        found = [explain(reader, path, scratch) for path in sorted(faults.iterdir())]
    print(
        f"{reader}: {used:.0f} CPU seconds, {int(totals[-1] if totals else inputs):,}"
        f" inputs, {int(edges):,} edges, {len(found)} faults",
        *found,
        *([f"  It stopped early: see {log}"] if ended_early else []),
        sep="\n",
        flush=True,
    )
    return not found and not ended_early


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    names = [*READERS, "graphs"]
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(names)}")
    parser.add_argument("--count", type=int, default=20000, help="of random graphs")
    parser.add_argument("--seconds", type=int, default=600, help="for each reader")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep-going", action="store_true", help="go on after a fault")
    parser.add_argument("--reseed", action="store_true", help="make the seeds again")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"there is no {min(unknown)} to fuzz; see --help")
    if options.reseed or not (STORE / "seeds/ir").exists():
        shutil.rmtree(STORE / "seeds", ignore_errors=True)
        seeds.make(STORE / "seeds", is_whole=True)
    chosen = options.names or names
    with ThreadPoolExecutor(options.jobs) as pool:
        readers = [name for name in chosen if name in READERS]
        passed = list(pool.map(lambda name: fuzz(name, options), readers))
    if "graphs" in chosen:
        words = [sys.executable, seeds.ROOT / "test/e2e/random_graphs.py"]
        words += [f"--count={options.count}", f"--jobs={options.jobs}"]
        passed.append(subprocess.run(words).returncode == 0)
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
