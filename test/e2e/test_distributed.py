"""kiln train --distributed and libkiln_mpi, against one process."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from c_models import (
    MPI_RUNTIME,
    PROGRAMS,
    ROOT,
    compile_classifier,
    compile_learner,
    compile_team,
    link,
    make_model,
)
from cli_support import attempt, in_own_folder, kiln, refusal, tool
from harness import KILN
from ir_model import RUN_ALL
from mpi_support import (
    MPIRUN,
    TWO_HOSTS,
    assert_same_training,
    describe_failure,
    describe_job,
    get_environment,
    isolate,
    run_job,
    train_on,
)
from train_support import (
    DATA,
    TRAIN,
    X,
    Y,
    find_numbers,
    read_safetensors,
    save_idx,
    save_network,
)

pytestmark = in_own_folder
only_with_all = pytest.mark.skipif(not RUN_ALL, reason="needs KILN_TEST_ALL=1")

# The 50 rows make batches of 11, and one of 6.
STEPS = "--batch", "11", "--epochs", "4", "--log-every", "1"
ALONE = "-o", "alone.safetensors"
FLAGS = "train", "net.onnx", "--loss", "cross-entropy"


def save(graph, **weights):
    onnx.save(make_model(graph, **weights), "net.onnx")
    np.save("x.npy", X)
    np.save("y.npy", Y)


def save_layers():
    """Batch norm and dropout, and a gradient that is sent from where it lies."""
    save(
        """net (float[batch, 6] x) => (float[batch, 3] y)
            <float ratio = {0.3}, bool training = {1}> {
            a = MatMul(x, w1)
            b, m, v = BatchNormalization<training_mode = 1>(
                a, scale, shift, mean, variance)
            c = Tanh(b)
            d = Dropout(c, ratio, training)
            y = Gemm(d, w2, bias)
        }""",
        **dict.fromkeys(["scale", "shift", "mean", "variance"], (701,)),
        w1=(6, 701),
        w2=(701, 3),
        bias=(3,),
    )
    model = onnx.load("net.onnx")
    variance = next(t for t in model.graph.initializer if t.name == "variance")
    variance.raw_data = np.ones(701, np.float32).tobytes()
    onnx.save(model, "net.onnx")


def compare(ranks, *flags, tolerance=1e-4):
    wanted = kiln(*flags, *ALONE)
    text = train_on(ranks, *flags, "-o", "out.safetensors")
    assert_same_training(text, "out.safetensors", wanted, ALONE[1], tolerance)
    return text


def test_four_ranks_with_uneven_and_empty_shards():
    save_layers()
    held = "--val-data", "x.npy", "--val-labels", "y.npy"
    # The last batch of each epoch has two rows.
    steps = "--batch", "6", "--epochs", "3", "--log-every", "1"
    optimizer = "--optimizer", "momentum", "--lr", "0.01", "--clip-norm", "2"
    text = compare(4, *FLAGS, *DATA, *held, *steps, *optimizer)
    assert text.count("epoch 3/3:") == 1
    threads = find_numbers("threads of rank 0:", text)[0]
    assert threads == 1 or threads * 4 <= len(os.sched_getaffinity(0))


@pytest.mark.parametrize("ranks", [2, pytest.param(4, marks=only_with_all)])
def test_across_network_namespaces(ranks):
    if subprocess.run(isolate("true")).returncode != 0:
        pytest.skip("this system lets no process make a network namespace")
    save_network()
    flags = *FLAGS, *DATA, *STEPS, "--lr", "0.05"
    job = [*MPIRUN, "--mca", "btl", "self,vader,tcp"]
    job += ["--mca", "plm_rsh_agent", str(Path("agent").absolute())]
    job += ["--host", f"192.0.2.1:{ranks // 2},192.0.2.2:{ranks // 2}"]
    job += ["-n", str(ranks), str(KILN), *flags, "--distributed", "-o", "out"]
    done = run_job(isolate("sh", "-c", TWO_HOSTS, "sh", *job))
    assert done.returncode == 0, done.stdout + done.stderr
    assert_same_training(done.stdout, "out", kiln(*flags, *ALONE), ALONE[1])
    packets = int(Path("traffic").read_text().split()[2])
    assert packets > 3 * 20


def find_rank(job, rank):
    for child in Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split():
        variables = Path(f"/proc/{child}/environ").read_bytes().split(b"\0")
        if b"OMPI_COMM_WORLD_RANK=%d" % rank in variables:
            return int(child)
    raise AssertionError(f"there is no rank {rank}")


@pytest.mark.parametrize(
    "number", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=only_with_all)]
)
def test_a_job_ends_with_a_rank_and_resumes_on_others(number):
    save_network()
    flags = *FLAGS, *DATA, "--batch", "7", "--log-every", "1", "--lr", "0.01"
    saving = "--checkpoint", "state", "--resume", "--distributed", "-o", "out"
    words = describe_job(*[(KILN, *flags, *saving, "--epochs", 10**8)] * 2)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, env=get_environment(), text=True, **pipes) as job:
        try:
            assert any(line.startswith("epoch 2/") for line in job.stdout)
            first = find_rank(job, 0)
            os.kill(find_rank(job, 1), number)
            job.communicate(timeout=30)
        finally:
            job.terminate()
    assert job.returncode != 0 and not Path("out").exists()
    # The launcher does not wait for a rank that it has killed to be gone.
    deadline = time.monotonic() + 30
    while Path(f"/proc/{first}/fd/0").exists():
        assert time.monotonic() < deadline, "the other rank is still running"
        time.sleep(0.05)

    # Only the first rank has the checkpoint in its folder.
    steps = json.loads(read_safetensors("state")[1]["kiln.note"])["steps"]
    flags += "--epochs", str(steps // 8 + 3)
    Path("far").mkdir()
    for name in "net.onnx", "x.npy", "y.npy":
        shutil.copy(name, "far")
    near, far = ((*w, KILN, *flags, *saving) for w in ((), ("-wdir", "far")))
    done = run_job(describe_job(near, far, far))
    assert done.returncode == 0, done.stderr
    assert f"after step {steps}\n" in done.stdout
    assert sorted(os.listdir("far")) == ["net.onnx", "x.npy", "y.npy"]
    wanted = kiln(*flags, *ALONE)
    rest = wanted[wanted.index(f"step {steps + 1}:") :]
    assert_same_training(done.stdout, "out", rest, ALONE[1])


@pytest.mark.parametrize(
    "case",
    [
        "rows",
        "missing",
        *(pytest.param(case, marks=only_with_all) for case in ("model", "lr", "code")),
    ],
)
def test_ranks_that_differ_are_told_so(case):
    save_network(body="z = Gemm(x, w, b)\n y = Tanh(z)")
    os.rename("net.onnx", "other.onnx")
    save_network()
    np.save("fewer.npy", X[:40])
    np.save("labels.npy", Y[:40])
    own, reason = {
        "rows": (("--data", "fewer.npy", "--labels", "labels.npy"), "[40, 6]"),
        "missing": (("--data", "none.npy", *DATA[2:]), "'none.npy'"),
        "model": (DATA, "the model's file"),
        "lr": ((*DATA, "--lr", "1"), "--lr (there not given, here '1')"),
        "code": ((*DATA, "--check-numerics"), "differs from that of rank 0"),
    }[case]
    model = "other.onnx" if case == "model" else "net.onnx"
    error = describe_failure(
        (KILN, *TRAIN, *DATA, "--distributed"),
        (KILN, "train", model, *TRAIN[2:], *own, "--distributed"),
    )
    assert error.startswith("kiln: error: rank 1: ") and reason in error
    assert not Path("out.safetensors").exists()


@pytest.mark.parametrize(
    "ranks", [2, *(pytest.param(n, marks=only_with_all) for n in (4, 9))]
)
def test_a_c_program_with_its_own_communicator(ranks):
    objects = compile_team(Path.cwd()), compile_learner(Path.cwd())
    source = PROGRAMS / "ranks.c"
    wraps = "-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign"
    program = link(source, *objects, compiler=("mpicc", wraps), runtime=MPI_RUNTIME)
    done = run_job(describe_job(*[(program,)] * (ranks + 1)))
    assert (done.returncode, done.stdout) == (0, f"{ranks} ranks agree\n"), done.stderr


def test_one_rank_needs_no_mpi(monkeypatch):
    monkeypatch.setenv("KILN_MPI_PLUGIN", "none.so")
    save_network()
    flags = *FLAGS, *DATA, *STEPS
    text = kiln(*flags, "--distributed", "-o", "out")
    assert "ranks: 1;" in text
    assert_same_training(text, "out", kiln(*flags, *ALONE), ALONE[1], 1e-6)
    assert "libmpi" not in tool("ldd", KILN)

    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "0")
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    assert "cannot load the plugin" in refusal(*TRAIN, *DATA, "--distributed")
    done = subprocess.run([KILN, *TRAIN, *DATA], capture_output=True, text=True)
    assert done.returncode == 0 and "without --distributed" in done.stderr


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = Softmax<axis = 0>(z)", "softmax"),
        ("y = CumSum(z, zero)", "cumulate"),
        ("t = Transpose(z)\n s = MatMul(z, t)\n y = MatMul(s, z)", "dot"),
        ("i = ArgMax<axis = 1, keepdims = 0>(z)\n y = Gather(z, i)", "gather"),
        ("r = Slice(z, last, far, zeros, last)\n y = Add(z, r)", "slice"),
        ("r = Reshape(z, rows)\n y = Transpose(r)", "reshape"),
        ("r = ReduceProd(z, zeros)\n y = Add(z, r)", "reduce"),
    ],
)
def test_a_model_that_mixes_rows_is_refused(body, reason):
    constants = "<int64 zero = {0}, int64[1] zeros = {0}, int64[1] last = {-1}, "
    constants += "int64[1] far = {-9000000000000000000}, int64[2] rows = {3, -1}>"
    save_network(body="z = Gemm(x, w, b)\n" + body, constants=constants)
    flags = "--loss", "mse", "--distributed", "--emit", "graph"
    assert f"rows of the batch in a {reason}" in refusal("compile", "net.onnx", *flags)


def test_a_fixed_batch_is_refused():
    save_network(batch=10)
    assert "open first axis" in refusal(*TRAIN, *DATA, "--distributed")
    assert "needs --loss" in refusal(
        "compile", "net.onnx", "--distributed", "-o", "m.o"
    )


@only_with_all
@pytest.mark.parametrize(
    "flags",
    [
        ("--optimizer", "adamw", "--recompute", "--logdir", "logs"),
        ("--optimizer", "sgd", "--target", "cuda", "--emulate", "--place", "*=gpu"),
    ],
)
def test_other_ways_to_train(flags):
    save_layers()
    compare(2, *FLAGS, *DATA, *STEPS, *flags)


@only_with_all
def test_ranks_skip_the_same_steps_of_f16():
    save_layers()
    np.save("y.npy", X[:, :3] * 20)
    flags = "train", "net.onnx", "--loss", "mse", *DATA, *STEPS, "--precision", "f16"
    flags += "--optimizer", "sgd", "--lr", "1e-5"
    text = compare(2, *flags, tolerance=1e-3)
    assert "steps overflowed" in text and "; 0 of" not in text


@only_with_all
def test_a_loss_of_the_models_own():
    """Labels that are ignored, a maximum, a penalty, and noise with time first."""
    save(
        """net (float[batch, 6] x, int64[batch] y) => (float loss)
            <int64[3] shape = {-1, 2, 3}, int64[1] time = {0}> {
            z = MatMul(x, w)
            steps = Reshape(z, shape)
            by_time = Transpose<perm = [1, 0, 2]>(steps)
            noise = RandomNormalLike(by_time)
            noisy = Add(by_time, noise)
            logits = ReduceMean<keepdims = 0>(noisy, time)
            fit = SoftmaxCrossEntropyLoss<ignore_index = 1>(logits, y)
            peak = ReduceMax<keepdims = 0>(logits)
            penalty = ReduceSumSquare<keepdims = 0>(w)
            soft = Tanh(peak)
            loss = Sum(fit, soft, penalty)
        }""",
        w=(6, 6),
    )
    data = "--data", "x=x.npy", "--data", "y=y.npy"
    held = "--val-data", "x=x.npy", "--val-data", "y=y.npy"
    compare(3, "train", "net.onnx", "--loss", "loss", *data, *held, *STEPS)


def save_lookup(columns):
    save(
        f"""net (float[batch, 6] x, int64[batch] y) => (float[batch] loss)
            <int64 zero = {{0}}, int64 one = {{1}}, int64[1] last = {{1}}> {{
            z = MatMul(x, w)
            logs = LogSoftmax(z)
            shape = Shape(x)
            rows = Gather(shape, zero)
            numbers = Range(zero, rows, one)
            a = Unsqueeze(numbers, last)
            b = Unsqueeze({columns}, last)
            pairs = Concat<axis = 1>(a, b)
            picked = GatherND(logs, pairs)
            loss = Neg(picked)
        }}""",
        w=(6, 3),
    )
    data = "--data", "x=x.npy", "--data", "y=y.npy"
    return "train", "net.onnx", "--loss", "loss", *data


@only_with_all
@pytest.mark.parametrize("batch", [2, 11])
def test_rows_that_are_looked_up_by_number(batch):
    compare(2, *save_lookup("y"), "--batch", batch, "--log-every", "1")


@only_with_all
def test_rows_that_are_looked_up_in_a_tensor_with_time_first():
    save(
        """net (float[batch, 6] x, int64[batch] y) => (float[batch] loss)
            <int64 zero = {0}, int64 one = {1}, int64[1] flat = {-1}> {
            z = MatMul(x, w)
            logs = LogSoftmax(z)
            turned = Transpose(logs)
            line = Reshape(turned, flat)
            shape = Shape(x)
            rows = Gather(shape, zero)
            numbers = Range(zero, rows, one)
            starts = Mul(y, rows)
            positions = Add(starts, numbers)
            picked = Gather(line, positions)
            loss = Neg(picked)
        }""",
        w=(6, 3),
    )
    data = "--data", "x=x.npy", "--data", "y=y.npy"
    compare(3, "train", "net.onnx", "--loss", "loss", *data, *STEPS)


def test_a_diagonal_of_the_batch_fails_the_step():
    command = KILN, *save_lookup("numbers"), *ALONE, "--batch", "3", "--distributed"
    assert "its number decides" in describe_failure(command, command)


@pytest.mark.parametrize("numbers", ["last, before, before", "before, last, one"])
def test_a_row_that_indexes_another_fails_the_step(numbers):
    save(
        f"""net (float[batch, 6] x) => (float[batch, 3] y)
            <int64 zero = {{0}}, int64 one = {{1}}, int64 before = {{-1}}> {{
            shape = Shape(x)
            rows = Gather(shape, zero)
            last = Sub(rows, one)
            numbers = Range({numbers})
            moved = Gather(x, numbers)
            y = MatMul(moved, w)
        }}""",
        w=(6, 3),
    )
    assert "indexes another" in attempt(*TRAIN, *DATA, "--distributed").stderr
    one_row_each = KILN, *TRAIN, *DATA, "--batch", "2", "--distributed"
    assert "indexes another" in describe_failure(one_row_each, one_row_each)


@only_with_all
def test_a_rank_that_exits_ends_the_job():
    save_network()
    words = KILN, *TRAIN, *DATA, "--log-every", "1", "--epochs", 10**8, "--distributed"
    closes_its_output = "sh", "-c", 'mkfifo p; head -2 p & exec "$@" >p', "sh", *words
    assert run_job(describe_job(closes_its_output, words)).returncode != 0


@only_with_all
def test_a_check_that_fails_on_one_rank_ends_all():
    save(
        """net (int64[batch] x) => (float[batch, 3] y) { y = Gather(w, x) }""",
        w=(5, 3),
    )
    np.save("x.npy", np.where(np.arange(50) == 21, 7, 1))
    command = KILN, *TRAIN, *DATA, *STEPS, "--no-shuffle", "--distributed"
    error = describe_failure(command, command)
    assert "at step 2" in error and "rank 1: " in error and "index 7" in error


@only_with_all
def test_a_tensorflow_model():
    model = ROOT / "test/e2e/data/tensorflow/rings"
    np.save("x.npy", X[:, :2])
    np.save("y.npy", np.float32(X[:, 2:5] > 0))
    data = "--data", "x.npy", "--labels", "y.npy"
    compare(2, "train", model, "--loss", "mse", *data, *STEPS)


@only_with_all
def test_the_example_through_cmake(prefix):
    rng = np.random.default_rng(0)
    save_idx("images", rng.integers(256, size=(100, 28, 28), dtype=np.uint8))
    save_idx("labels", rng.integers(10, size=100, dtype=np.uint8))
    code = compile_classifier(Path.cwd())
    Path("CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.21)
        project(example C)
        find_package(kiln REQUIRED COMPONENTS mpi)
        add_executable(train {ROOT}/examples/distributed/train.c {code})
        target_include_directories(train PRIVATE .)
        target_link_libraries(train PRIVATE kiln::mpi)"""
    )
    tool("cmake", "-S", ".", "-B", "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    tool("cmake", "--build", "build")
    losses = []
    for ranks in 1, 3:
        done = run_job(
            describe_job(*[("build/train", "images", "labels", "w")] * ranks)
        )
        assert done.returncode == 0, done.stderr
        losses.append(find_numbers("loss", done.stdout))
    assert losses[0][1] < losses[0][0]
    np.testing.assert_allclose(*losses, atol=1e-4)
