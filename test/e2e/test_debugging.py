"""--check-numerics, --verify, reproducers, and the names of kernels."""

# ruff: noqa: F811 (the fixture `code` is imported)

import os
import re
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_support import attempt, in_own_folder, kiln, refusal, tool
from custom_support import GPU, OPS, code, fails, feed, run, save  # noqa: F401
from harness import ROOT, floats
from numpy.testing import assert_allclose

pytestmark = in_own_folder

MODES = {"cpu": ["--keep-dims"], "interpret": ["--interpret"], "gpu": GPU}
X = floats(3, 37)
LOWEST = np.finfo(np.float32).min


def with_value(array, position, value):
    array = array.copy()
    array[position] = value
    return array


# ---- --check-numerics ----


@pytest.fixture(params=MODES)
def checked(request):
    return ["--check-numerics", *MODES[request.param]]


@pytest.mark.parametrize(
    ("value", "phrase"),
    [
        (-1, "node 'log': its result holds a NaN"),
        (0, "node 'log': its result holds an infinity"),
        (1e30, "node 'square': its result holds an infinity"),
        (np.nan, "error: the input 'x' holds a NaN"),
        (-np.inf, "error: the input 'x' holds an infinity"),
    ],
)
def test_the_first_fault_is_named_though_it_is_hidden_later(checked, value, phrase):
    model = save("""(float[n, 37] x) => (float[] y) {
        log = Log(x)
        square = Mul(x, x)
        sum = Add(log, square)
        y = Tanh(sum)
    }""")
    assert phrase in fails(model, checked, x=with_value(abs(X), (2, 36), value))


def test_a_gradient_in_a_loop(checked):
    model = save("""(float[n] x, int64 trips) => (float[] y) {
        y = Loop<body = b (int64 i, bool go, float[n] v) => (bool on, float[n] w) {
            on = Identity(go)
            root = Sqrt(v)
            w = Sin(root)
        }>(trips, , x)
    }""")
    flags = [*checked, "--grad", "y", "--wrt", "x"]
    message = fails(model, flags, x=np.float32([1, 0]), trips=np.int64(2))
    assert "node 'root': the gradient of this node holds an infinity" in message


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_weight_is_named(value):
    w = with_value(floats(37, 4), (5, 2), value)
    model = save("(float[n, 37] x) => (float[] y) { y = MatMul(x, w) }", w=w)
    kiln("compile", model, "--check-numerics", "-o", "m.so")
    assert re.search(r"the weight 'w' holds .* at \[5, 2\]", fails("m.so", [], x=X))
    flags = ["--check-numerics", "--loss", "y", "--trainable", "w"]
    assert "the weight 'w' holds" in fails(model, flags, x=X)


def test_training_stops_at_the_gradient():
    model = save(
        "(float[n, 37] x) => (float[] y) { h = MatMul(x, w) a = Abs(h) y = Sqrt(a) }",
        w=floats(37, 4),
    )
    np.save("x.npy", with_value(X, 1, 0))
    words = "--data", "x.npy", "--loss", "y", "-o", "w.safetensors"
    message = refusal("train", model, *words, "--check-numerics")
    assert "node 'y': the gradient of this node holds an infinity" in message


def test_deliberate_infinities_pass(checked):
    causal = np.triu(np.full((3, 37), -np.inf, np.float32), 1)
    model = save(
        """(float[3, 37] x, float[37] padding) => (float[] y) {
        scores = Add(x, causal)
        padded = Add(scores, padding)
        low = Add(x, lowest)
        lower = Add(low, lowest)
        both = Add(padded, lower)
        p = Softmax(both)
        negative = Less(x, zero)
        hidden = Where(negative, minus, x)
        top = ReduceMax(hidden)
        clipped = Clip(x, minus, top)
        y = Mul(p, clipped)
        grown = Exp(padded)
    }""",
        causal=causal,
        lowest=np.where(causal < 0, LOWEST, 0).astype(np.float32),
        zero=np.float32(0),
        minus=np.float32(-np.inf),
    )
    inputs = {"x": X, "padding": with_value(np.zeros(37, np.float32), 2, -np.inf)}
    flags = ["--grad", "y", "--wrt", "x"]
    expected = run(model, ["--interpret", *flags], "y grad.x", **inputs)
    assert_allclose(
        run(model, checked + flags, "y grad.x", **inputs), expected, atol=1e-6
    )
    # The mask is no excuse for an overflow beside it.
    inputs["x"] = with_value(X, (0, 0), 100)
    message = fails(model, [*checked, "--output", "y", "--output", "grown"], **inputs)
    assert "node 'grown': its result holds an infinity" in message


# ---- --verify ----


@pytest.mark.parametrize(
    "flags", [[], GPU, ["--precision", "bf16"], ["--loss", "mse", "--steps", 3]]
)
def test_a_network_verifies(flags):
    model = save(
        """(float[n, 8, 9, 9] x) => (float[] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w, b)
        normal = InstanceNormalization(c, b, b)
        r = Relu(normal)
        pooled = GlobalAveragePool(r)
        y = Softmax<axis = 1>(pooled)
    }""",
        w=floats(16, 8, 3, 3),
        b=floats(16),
    )
    inputs = {"x": floats(2, 8, 9, 9)}
    if "--loss" in flags:
        inputs["labels"] = floats(2, 16, 1, 1)
    words = "run", model, *feed(**inputs), *flags
    verdict, outputs = kiln(*words, "--verify").split("\n", 1)
    assert int(re.fullmatch(r"verified: (\d+) tensors agree .*", verdict)[1]) >= 6
    assert outputs == kiln(*words)


@pytest.mark.parametrize(
    ("after", "flags", "phrase"),
    [
        (1, [], "node 'bad' differs between compiled code and the interpreter"),
        (1, GPU, "node 'bad' differs between compiled code and the interpreter"),
        (3, ["--steps", 2], "in step 2, node 'bad' differs"),
        (2, [], "node 'bad' agrees with the interpreter by itself, but not when"),
    ],
)
def test_the_first_node_that_differs_is_named(code, after, flags, phrase):
    model = save(f"""(float[n, 37] x) => (float[] y) {{
        a = Tanh(x)
        b = Neg(a)
        bad = my.Drift<after = {after}>(b)
        c = Exp(bad)
        y = Add(c, a)
    }}""")
    words = ["--verify", "--ops", OPS, "--link", code, "--output", "y=y.npy", *flags]
    message = fails(model, words, x=X)
    assert phrase in message
    assert (
        "1 of the 111 elements of its float32[3, 37] differ, by up to 0.01" in message
    )


def test_a_tie_that_is_quantized_either_way_is_no_fault():
    scale = np.float32(0.3)
    model = save(
        """(float[n] x) => (float[] y) {
        q = QuantizeLinear(x, scale)
        y = DequantizeLinear(q, scale)
    }""",
        scale=scale,
    )
    x = np.zeros(30000, np.float32)
    x[:255] = (np.arange(255) + 0.5) * scale
    assert "verified: " in kiln("run", model, *feed(x=x), "--verify")


def test_verify_needs_a_model_to_compile():
    model = save("(float[n, 37] x) => (float[] y) { y = Neg(x) }")
    assert "--interpret" in fails(model, ["--verify", "--interpret"], x=X)
    kiln("compile", model, "-o", "m.so")
    for flag in "--verify", "--check-numerics":
        assert "compiled already" in fails("m.so", [flag], x=X)


# ---- Reproducers ----


@pytest.mark.parametrize(
    ("where", "kind", "status", "flags"),
    [
        ("kiln-fuse", "signal", -signal.SIGSEGV, []),
        ("kiln-differentiate", "assert", -signal.SIGABRT, []),
        ("kiln-generate-gpu", "fatal", 1, ["--target", "cuda"]),
        ("sched-plan-memory", "failure", 1, ["--target", "cuda"]),
    ],
)
def test_a_crash_leaves_only_a_reproducer(where, kind, status, flags):
    model = save("(float[n, 37] x) => (float[] y) { y = MatMul(x, w) }", w=X.T)
    environment = {**os.environ, "KILN_TEST_CRASH": f"{where}:{kind}"}
    environment["LLVM_DISABLE_SYMBOLIZATION"] = "1"  # It takes a second.
    done = attempt("compile", model, "-o", "it's\n.so", *flags, env=environment)
    assert done.returncode == status
    assert "this is a bug in kiln" in done.stderr and f"'{where}'" in done.stderr
    path = Path(re.search(r"a reproducer is in '(.*)'", done.stderr)[1])
    assert set(os.listdir()) == {model, path.name}
    text = path.read_text()
    assert f"// version: {kiln('--version')}" in text
    assert r"compile m.onnx -o 'it'\''s\n.so'" in text
    replayed = tool(
        ROOT / "build/bin/kiln-opt",
        "--run-reproducer",
        f"--mlir-print-ir-after={where}",
        path,
    )
    assert where in text.split("pipeline:")[1] and "module" in replayed


# ---- Names ----


def test_kernels_are_named_after_their_nodes():
    model = onnx.load(
        save("(float[n, 37] x) => (float[] y) { y = MatMul(x, w) }", w=X.T)
    )
    model.graph.node[0].name = '/block.0/q"\n*/ é;%/MatMul'
    onnx.save(model, "m.onnx")
    name = r"dot_\d+__block_0_q_MatMul"
    for output in "m.o", "m.so":
        kiln("compile", "m.onnx", "-o", output, "--grad", "y", "--wrt", "w")
        symbols = tool("nm", output)
        assert re.search(rf" t {name}\.task", symbols)
        assert re.search(r" t dot_\d+__gradients_block_0_q_MatMul\.task", symbols)
    ptx = kiln("compile", "m.onnx", "--target", "cuda", "--emit", "ptx")
    assert re.search(r"\.entry dot_\d+_\w+__block_0_q_MatMul\(", ptx)
