"""The forms that Keras exports become composites and few kernels.

test/tensorflow/test_keras_composites.py checks the same of real exports.
"""

import numpy as np
import pytest
from harness import also_on_the_emulator, call_kiln, floats
from tf_graph import Graph, check

Q, K, V = floats(2, 5, 3, 8), floats(2, 7, 3, 8, seed=1), floats(2, 7, 3, 4, seed=2)
HEADS = [None, None, 3, 8]
# The second query may attend to nothing.
MASK = (floats(2, 1, 5, 7) > 0) & (np.arange(5) != 1)[:, None]


def emit(graph, folder, output, *flags):
    path = graph.save(folder / "graph.pbtxt")
    return call_kiln("compile", path, "--output", output, "--emit", "optimized", *flags)


def make_attention(form):
    """A graph, its result, and the value of that."""
    g = Graph()
    q, k, v = g.input(Q, HEADS), g.input(K, HEADS), g.input(V, [None, None, 3, 4])
    mask = np.tri(5, 7, dtype=bool) if form == "causal" else MASK
    scores = np.einsum("btnh,bsnh->bnts", Q, K) / 4
    # With dropout, MultiHeadAttention has the keys first and a softmax layer.
    if form in ("keys_first", "zeroed"):
        y = g.Einsum(k, g.Mul(q, 0.25), equation="aecd,abcd->acbe", N=2)
    else:
        y = g.Mul(g.Einsum(q, k, equation="BTNH,BSNH->BNTS", N=2), 0.25)
    if form in ("masked", "causal", "zeroed"):
        kept = g.input(mask)
        y = g.SelectV2(kept, y, -1e9 if form == "zeroed" else -2.37e38)
        scores = np.where(mask, scores, np.float32(-1e9))
    y = g.Softmax(y)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    if form == "zeroed":
        y, weights = g.SelectV2(kept, y, 0.0), weights * mask
    y = g.Einsum(y, v, equation="BNTS,BSNH->BTNH", N=2)
    return g, y, np.einsum("bnts,bsnh->btnh", weights, V)


FORMS = ["plain", "keys_first", "masked", "causal", "zeroed"]


@pytest.mark.parametrize("form", FORMS)
def test_attention_is_one_gpu_kernel(tmp_path, form):
    g, y, _ = make_attention(form)
    text = emit(g, tmp_path, y, "--target", "cuda", "--place", "*=gpu")
    assert text.count("kiln.attention") == 1 and "kiln.dot" not in text


@also_on_the_emulator(every=1)
@pytest.mark.parametrize("form", FORMS)
def test_attention_keeps_its_values(request, form):
    g, y, expected = make_attention(form)
    on_gpu = request.node.callspec.params["machine"] == "emulator"
    check(g, ["--keep-dims", *(["--place", "*=gpu"] * on_gpu)], {y: expected})


def test_dense_layer_on_an_image_keeps_its_epilogue(tmp_path):
    g = Graph()
    image, kernel, bias = floats(2, 3, 5, 8), floats(8, 8), floats(8)
    x = g.input(image, [None, 3, 5, 8])
    y = g.Reshape(g.MatMul(g.Reshape(x, [-1, 8]), kernel), [-1, 3, 5, 8])
    y = g.AddV2(x, g.BiasAdd(y, bias))
    assert emit(g, tmp_path, y).count("kiln.fusion") == 1
    check(g, ["--keep-dims"], {y: image + image @ kernel + bias})


def test_stateless_dropout_is_one_large_kernel(tmp_path):
    g = Graph()
    x = g.input(floats(1009))
    noise = g.StatelessRandomUniform([1009], g.input([1, 2]), dtype=np.float32)
    y = g.SelectV2(g.GreaterEqual(noise, 0.3), x, 0.0)
    kernels = [x for x in emit(g, tmp_path, y).splitlines() if "kiln.fusion" in x]
    assert sum("1009" in kernel for kernel in kernels) == 1
    assert len(kernels) <= 12
