"""Leaks, failed allocations, forks and overflowing sizes, as C programs meet them."""

import itertools

import onnx
import pytest
from c_models import KILN, PROGRAMS, ROOT, compile_student, link, make_model, run
from harness import EMULATOR
from ir_model import RUN_ALL

OUT_OF_MEMORY = 3
ON_GPU = "--target", "cuda", "--emulate", "--place", "*=gpu"
WRAPPED = "malloc calloc realloc posix_memalign free mmap munmap pthread_create flock"


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    return compile_student(tmp_path_factory.mktemp("cpu"), "--profile")


@pytest.fixture(scope="module", params=["cpu", "gpu", "weights-file"])
def faults(request, student, tmp_path_factory):
    """The command that takes a kind of trouble, with the runtime under sanitizers."""
    target = "gpu" if request.param == "gpu" else "cpu"
    if request.param != "cpu":
        flags = ON_GPU if target == "gpu" else ("--profile", "--external-weights")
        student = compile_student(tmp_path_factory.mktemp(request.param), *flags)
    wraps = [f"-Wl,--wrap={name}" for name in WRAPPED.split()]
    compiler = "clang-22", "-O1", "-g", "-fsanitize=address,undefined", *wraps
    runtime = [ROOT / "build/lib/libkiln_runtime_asan.a"]
    program = link(PROGRAMS / "faults.c", student, compiler=compiler, runtime=runtime)
    return lambda kind, stride: run(program, kind, target, program.parent, stride)


def test_calls_and_instances_leave_nothing_behind(student, tmp_path):
    calls, cycles = (1_000_000, 10_000) if RUN_ALL else (50_000, 500)
    run(link(PROGRAMS / "soak.c", student), calls, cycles, tmp_path / "state")


@pytest.mark.parametrize("trouble", ["fail", "starve", "fork"])
def test_trouble_at_each_request_of_the_system(faults, trouble, monkeypatch):
    monkeypatch.setenv("KILN_CUDA_DRIVER", str(EMULATOR))
    # The program counts its blocks itself, and a child abandons its parent's.
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    stride = 1 if RUN_ALL or trouble == "fail" else 5
    assert int(faults(trouble, stride).stdout) > 40


HUGE = """huge (int64[1] n, int64[1] m, float[a, 0] p, float[b, 0] q, float[c, d, e] x)
    => (float unused)
    <float one = {1}, int64[1] first = {0}, int64[2] ends = {0, 2},
     int64 axis = {2}> {
    unused = Identity(one)
    rows = Shape<end = 1>(p)
    columns = Shape<end = 1>(q)
    open = Concat<axis = 0>(rows, columns)
    ones = Expand(one, open)
    open_sum = ReduceSum<keepdims = 0>(ones)
    open_mean = ReduceMean<keepdims = 0>(ones)
    given = Concat<axis = 0>(n, m)
    more = Expand(one, given)
    data_sum = ReduceSum<keepdims = 0>(more)
    data_fill = Neg(more)
    area = Mul(rows, columns)
    line = Expand(one, area)
    line_sum = ReduceSum<keepdims = 0>(line)
    flat = Concat<axis = 0>(first, area)
    open_shape = Expand(one, flat)
    given_flat = Concat<axis = 0>(first, given)
    hollow = Expand(one, given_flat)
    data_shape = Flatten<axis = 1>(hollow)

    added = Add(x, one)
    softmax = Softmax(x)
    across = Softmax<axis = 1>(x)
    running = CumSum(x, axis)
    turned = Transpose<perm = [1, 0, 2]>(x)
    joined = Concat<axis = 1>(x, added)
    outer = ReduceSum<keepdims = 0>(added, ends)
    total = ReduceMax<keepdims = 0>(turned)
    width = Shape<start = 2>(x)
    sorted, order = TopK(x, width)
    scattered = ScatterElements<axis = 2>(x, order, added)
    swapped = Transpose<perm = [0, 2, 1]>(x)
    product = MatMul(swapped, x)
}"""
SIZED = [
    "open_sum",
    "open_mean",
    "line_sum",
    "open_shape",
    "data_sum",
    "data_fill",
    "data_shape",
]
EMPTY = [
    "added",
    "softmax",
    "across",
    "running",
    "turned",
    "joined",
    "outer",
    "total",
    "sorted",
    "scattered",
    "product",
]


@pytest.fixture(scope="module")
def call_huge(tmp_path_factory):
    """Gives the status and the text of each call, from its entry and its numbers."""
    folder = tmp_path_factory.mktemp("huge")
    onnx.save(make_model(HUGE), folder / "huge.onnx")
    entries = [word for e in SIZED + EMPTY for word in ("--entry", e, "--output", e)]
    run(KILN, "compile", folder / "huge.onnx", "-o", folder / "huge.o", *entries)
    program = link(PROGRAMS / "huge_sizes.c", folder / "huge.o")

    def call(*calls):
        text = "".join(" ".join(map(str, words)) + "\n" for words in calls)
        lines = run(program, stdin=text).stdout.splitlines()
        return [(int(line[0]), line[2:]) for line in lines]

    return call


@pytest.mark.parametrize("entry", SIZED)
def test_sizes_whose_product_is_huge_are_refused(call_huge, entry):
    pairs = list(itertools.product([2**31, 2**32, 2**32 + 1, 2**40], repeat=2))
    pairs += [(2**24, 2**40), (2**23, 2**24), (3, 5)]
    if entry.startswith("data"):
        *refused, small = call_huge(*[(entry, *p, 1, 1, 0, 0, 0) for p in pairs])
    else:
        *refused, small = call_huge(*[(entry, 1, 1, *p, 0, 0, 0) for p in pairs])
    for status, text in refused:
        assert status == OUT_OF_MEMORY and "kiln's limit" in text, text
    assert small == (0, {"open_mean": "1", "data_fill": "5"}.get(entry, "15"))


@pytest.mark.parametrize("entry", EMPTY)
def test_an_empty_tensor_costs_nothing_or_is_refused(call_huge, entry):
    def call(sizes):
        shapes = sorted(set(itertools.permutations(sizes)))
        return call_huge(*[(entry, 1, 1, 1, 1, *shape) for shape in shapes])

    for status, text in call((0, 2**32, 2**32)) + call((0, 2**40, 2**40)):
        assert status == OUT_OF_MEMORY and "kiln's limit" in text, text
    results = call((0, 0, 2**40))
    if entry in ("outer", "product"):  # These may have something to store.
        assert {status for status, _ in results} <= {0, OUT_OF_MEMORY}
        return
    results += call((0, 2, 2**40))
    assert any(status == 0 for status, _ in results)
    for status, text in results:
        # A long reduction is cut into parts, which add an axis.
        assert status == 0 or (entry in ("total", "scattered") and "limit" in text)
