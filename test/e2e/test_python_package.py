"""The package in tools/python."""

import gc
import multiprocessing
import os
import pickle
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kiln
import ml_dtypes
import numpy as np
import onnx
import pytest
from cli_support import (
    BIAS,
    WEIGHT,
    X,
    dense,
    in_own_folder,
    save_dense,
    save_difference,
)
from harness import KILN, ROOT
from numpy.testing import assert_allclose, assert_array_equal
from tf_models import DATA

pytestmark = in_own_folder


@pytest.fixture(autouse=True)
def compiler(monkeypatch):
    monkeypatch.setenv("KILN_COMPILER", str(KILN))


def parse(graph):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["":20]>' + graph)


@pytest.fixture(scope="module")
def lookup():
    graph = """lookup (float[rows, 2] table, int32[n] ids, float[n, 2] shift)
        => (float[n, 2] found, float[n, 2] moved) {
        [find] found = Gather(table, ids)
        moved = Add(found, shift)
    }"""
    return kiln.compile(parse(graph), compiler=KILN)


TABLE = np.arange(8, dtype=np.float32).reshape(4, 2)
IDS = np.int32([3, 0, 1])
SHIFT = np.full((3, 2), 0.5, np.float32)


def test_ways_to_give_inputs_and_take_outputs(lookup):
    for result in (
        lookup(TABLE, IDS, SHIFT),
        lookup(TABLE, shift=SHIFT, ids=IDS),
        lookup({"ids": IDS, "table": TABLE}, shift=SHIFT),
    ):
        found, moved = result
        assert found is result["found"] and moved is result[-1] is dict(result)["moved"]
        assert_array_equal(moved, TABLE[IDS] + SHIFT, strict=True)
    assert lookup(TABLE, IDS[:0], SHIFT[:0])["found"].shape == (0, 2)
    assert lookup.entry.dims == ("rows", "n")
    assert (lookup.inputs[0].shape, lookup.inputs[1].dtype) == (("rows", 2), np.int32)
    assert "ids: int32[n]" in repr(lookup)


def test_inputs_are_converted_where_that_is_safe(lookup):
    unaligned = np.frombuffer(b"\0" + TABLE.tobytes(), np.float32, offset=1)
    for table in (
        TABLE.astype(np.float64),
        TABLE.astype(">f4"),
        np.asfortranarray(TABLE),
        np.asfortranarray(TABLE, np.float16),
        np.repeat(TABLE, 2, axis=0)[::2],
        unaligned.reshape(4, 2),
        TABLE.astype(int).tolist(),
    ):
        shift = np.broadcast_to(np.float32(0.5), (3, 2))
        assert_array_equal(lookup(table, [3, 0, 1], shift)[1], TABLE[IDS] + SHIFT)


@pytest.mark.parametrize(
    ("change", "kind", "phrase"),
    [
        ({"table": TABLE.astype(np.uint8)}, TypeError, "uint8, but .* needs float32"),
        ({"table": None}, TypeError, "type object"),
        ({"ids": [0.5, 1, 2]}, TypeError, "needs int32"),
        ({"ids": np.int64([0, 2**32, 1])}, ValueError, "4294967296"),
        ({"table": TABLE.ravel()}, ValueError, r"shape \[8\], but .* \[rows, 2\]"),
        ({"table": TABLE.reshape(2, 4)}, ValueError, r"shape \[2, 4\]"),
        ({"shift": SHIFT[:2]}, ValueError, "disagree on dimension 'n'"),
        ({"tabel": TABLE}, TypeError, "no input is called 'tabel'"),
        ({"ids": np.int32([0, 9, 1])}, kiln.CallError, "find"),
    ],
)
def test_bad_inputs_leave_the_model_usable(lookup, change, kind, phrase):
    inputs = {"table": TABLE, "ids": IDS, "shift": SHIFT}
    with pytest.raises(kind, match=phrase) as raised:
        lookup(inputs | change)
    if kind is kiln.CallError:
        assert pickle.loads(pickle.dumps(raised.value)).status == 2
    assert_array_equal(lookup(inputs)[0], TABLE[IDS])


def test_the_wrong_number_of_inputs(lookup):
    with pytest.raises(TypeError, match="'shift' is missing"):
        lookup(TABLE, IDS)
    with pytest.raises(TypeError, match="too many"):
        lookup(TABLE, IDS, SHIFT, SHIFT)
    with pytest.raises(TypeError, match="'ids' is given twice"):
        lookup(TABLE, IDS, SHIFT, ids=IDS)


def test_nothing_is_copied(lookup):
    ids, shift = np.zeros(100_000, np.int32), np.ones((100_000, 2), np.float32)
    out = {"found": np.empty_like(shift), "moved": np.empty_like(shift)}
    for given, allocated in (None, 2 * shift.nbytes), (out, 0):
        tracemalloc.start()
        result = lookup.entry.call({"table": TABLE, "ids": ids, "shift": shift}, given)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert allocated <= peak < allocated + ids.nbytes / 4
        assert_array_equal(result["moved"][-1], [1, 2])
    assert result["moved"] is out["moved"]


def test_unfit_arrays_for_outputs(lookup):
    inputs = {"table": TABLE, "ids": IDS, "shift": SHIFT}
    for out, phrase in (
        ({"moved": SHIFT}, "overlaps"),
        (dict.fromkeys(["found", "moved"], SHIFT.copy()), "overlaps"),
        ({"moved": np.empty((2, 3), np.float32).T}, "C order"),
        ({"moved": np.frombuffer(bytes(24), np.float32).reshape(3, 2)}, "writable"),
        ({"moved": np.empty((2, 2), np.float32)}, "shape"),
        ({"moved": np.empty((3, 2))}, "float32"),
        ({"lost": SHIFT}, "no output"),
    ):
        with pytest.raises((TypeError, ValueError), match=phrase):
            lookup.entry.call(inputs, out)


def test_threads_share_a_model(lookup):
    def work(size):
        ids = np.arange(size, dtype=np.int32) % 4
        for _ in range(20):
            found, _ = lookup(TABLE, ids, np.zeros((size, 2), np.float32))
            assert_array_equal(found, TABLE[ids])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [1, 7, 5003, 20011]))


COUNTING = """count (int64 n) => (float[?] rows) <bool yes = {1}> {
    rows = Loop<body = body (int64 i, bool go) => (bool on, float row) {
        limit = Cast<to = 1>(n)
        row = Cast<to = 1>(i)
        on = Less(row, limit)
    }>(n, yes)
}"""


def test_sizes_that_depend_on_data_and_the_gil():
    count = kiln.compile(parse(COUNTING))
    three, none, five = count(3), count(0), count(n=5)
    assert (three.tolist(), none.tolist(), len(five)) == ([0, 1, 2], [], 5)
    with pytest.raises(ValueError, match="depends on data"):
        count.entry.call({"n": 3}, {"rows": three})

    # With so long an interval, a thread runs only when another lets go of the GIL.
    go, calls = threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), calls.append("other")))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        while not calls or (calls[-1] != "other" and len(calls) < 1000):
            calls.append("call")
            count(100_000)
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert len(calls) < 1000


def test_any_names_and_a_kept_library():
    names = "self", "in put:0/é\n"
    save_difference(*names, result="-y")
    os.rename("sub.onnx", "-my model.onnx")
    model = kiln.compile(Path("-my model.onnx"), to="a b.so", output="-y", threads=3)
    assert model.threads == 3
    for each in model, kiln.load("a b.so"):
        assert each(self=[5], **{names[1]: [2]}).tolist() == [3]

    # The loader must not take the new file for the one that it has.
    newer = kiln.compile("-my model.onnx", to="a b.so", const={"self": np.float32([9])})
    assert newer([2]).tolist() == [7] and model([5], [2]).tolist() == [3]
    assert {path.name for path in Path().glob("*.*o")} == {"a b.so"}
    assert not list(Path().glob("kiln-*"))


def test_bfloat16_and_bool():
    graph = """pick (bool[n] c, bfloat16[n] a, bfloat16 b) => (bfloat16[n] y) {
        y = Where(c, a, b) }"""
    model = kiln.compile(parse(graph).SerializeToString())
    y = model([True, False], np.float32([1.5, 2]), ml_dtypes.bfloat16(-3))
    assert (y.dtype, y.tolist()) == (ml_dtypes.bfloat16, [1.5, -3])


def test_gradients_and_mutable_weights():
    save_dense()
    model = kiln.compile(
        "dense.onnx",
        output="y",
        grad="y",
        wrt=["x", "w"],
        mutable="w",
        dim={"batch": 3},
    )
    for weight in WEIGHT, -2 * WEIGHT:
        result = model(x=X)
        active = dense(X, weight) > 0
        assert_allclose(result["y"], dense(X, weight), atol=1e-5)
        assert_allclose(result.gradients["x"], active @ weight.T, atol=1e-4)
        assert_allclose(result.gradients["w"], X.T @ active, atol=1e-5)
        model.weights["w"] = -2 * model.weights["w"]
    with pytest.raises(ValueError, match="shape"):
        model.weights["w"] = WEIGHT.T
    with pytest.raises(ValueError, match="read-only"):
        model.weights["w"][0] = 0
    with pytest.raises(KeyError, match="mutable="):
        model.weights["b"]
    with pytest.raises(kiln.Error, match="loss="):
        model.train_step(X)


def test_training_and_checkpoints():
    save_dense()
    model = kiln.compile("dense.onnx", output="y", loss="mse", betas=(0.8, 0.9), lr=0.5)
    labels = np.ones((3, 80), np.float32)
    assert model.learning_rate == 0.5 and set(model.weights) == {"w", "b"}
    model.learning_rate = 0.01
    assert model.train_step(X, labels) == pytest.approx(np.mean((dense() - 1) ** 2))
    # Adam's first step moves a weight by the rate, if it has a gradient.
    assert np.abs(model.weights["b"] - BIAS).max() == pytest.approx(0.01, rel=1e-3)

    model.save("a.ckpt", note="épo 1")
    losses = [model.train_step(x=X, labels=labels) for _ in range(40)]
    other = model.new_instance()
    assert other.variables["kiln.step"] == 0
    assert other.restore(Path("a.ckpt")) == "épo 1"
    with ThreadPoolExecutor(4) as pool:
        again = pool.map(lambda _: other.train_step(X, labels), range(40))
        assert sorted(again) == sorted(losses)

    model.save_weights("w.safetensors")
    frozen = kiln.compile("dense.onnx", weights="w.safetensors", output="y")
    assert_allclose(frozen(X), model(X), atol=1e-6)
    assert model.new_instance().restore("w.safetensors") == ""
    with pytest.raises(kiln.CallError, match="No such file"):
        model.restore("absent.ckpt")


def test_several_entries():
    entries = {
        "initialize": {"run": "init"},
        "train": {"run": "train", "output": "loss"},
    }
    flags = ["--dim", "x.0=rows", "--dim", "target.0=rows"]
    model = kiln.compile(DATA / "regression.pb", entries=entries, flags=flags)
    with pytest.raises(kiln.Error, match="'initialize', 'train'"):
        model()
    assert len(model.entries["initialize"]()) == 0
    train = model.entries["train"]
    inputs = [np.ones([2, *info.shape[1:]], info.dtype) for info in train.inputs]
    assert train(*inputs) > train(*inputs)


def test_an_emulated_gpu():
    save_difference()
    model = kiln.compile("sub.onnx", target="cuda", emulate=True, place={"*": "gpu"})
    assert model([5, 7], [1, 2]).tolist() == [4, 5]


def test_a_list_of_cpus():
    save_difference()
    cpus = {"x86_64": ["x86-64-v2", "x86-64-v3"], "aarch64": ["generic", "cortex-a76"]}
    model = kiln.compile("sub.onnx", cpu=cpus[os.uname().machine])
    assert model([5, 7], [1, 2]).tolist() == [4, 5]


def test_a_library_is_unloaded_with_its_last_model():
    def is_loaded():
        gc.collect()
        return os.path.realpath("sub.so") in Path("/proc/self/maps").read_text()

    save_difference()
    with kiln.compile("sub.onnx", to="sub.so") as model:
        other = model.new_instance()
    with pytest.raises(ValueError, match="closed"):
        model([1], [2])
    assert is_loaded() and other([1], [2]).tolist() == [-1]
    del other
    assert not is_loaded()

    whole = Path("sub.so").read_bytes()
    for content in b"", whole[: len(whole) // 2], Path("sub.onnx").read_bytes():
        Path("bad.so").write_bytes(content)
        with pytest.raises(kiln.LoadError, match="cut short"):
            kiln.load("bad.so")
    for path, name, phrase in (
        ("absent.so", None, "No such file"),
        (ROOT / "build/lib/libkiln_emulator.so", None, "holds no model"),
        ("sub.so", "add", r"holds \['sub'\]"),
    ):
        with pytest.raises(kiln.LoadError, match=phrase):
            kiln.load(path, name=name)


def test_errors_of_compiling(monkeypatch):
    save_dense()
    with pytest.raises(kiln.CompileError, match="^cannot read 'absent.onnx'"):
        kiln.compile("absent.onnx")
    with pytest.raises(kiln.CompileError, match="did you mean '--max-dim'"):
        kiln.compile("dense.onnx", max_dims={"batch": 1})
    with pytest.raises(TypeError, match="list of words"):
        kiln.compile("dense.onnx", flags="--dim batch=1")
    with pytest.raises(ValueError, match="end in .so"):
        kiln.compile("dense.onnx", to="dense.o")
    with pytest.raises(ValueError, match="from 1 up"):
        kiln.compile("dense.onnx", threads=0)
    monkeypatch.delenv("KILN_COMPILER")
    monkeypatch.setenv("PATH", os.getcwd())
    with pytest.raises(kiln.CompilerNotFoundError, match="KILN_COMPILER"):
        kiln.compile("dense.onnx")


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_fork_while_another_thread_trains():
    save_dense()
    model = kiln.compile("dense.onnx", loss="mse", output="y")
    labels, done = dense(X), threading.Event()

    def train():
        while not done.is_set():
            model.train_step(X, labels)

    thread = threading.Thread(target=train)
    thread.start()
    try:
        for _ in range(5):
            child = multiprocessing.get_context("fork").Process(
                target=model.train_step, args=(X, labels), daemon=True
            )
            child.start()
            child.join(60)
            assert child.exitcode == 0
    finally:
        done.set()
        thread.join()
