"""The float ops of the com.microsoft domain, against ONNX Runtime. Those that it
runs only on a GPU are compared with the standard ops that define them."""

import numpy as np
import pytest
from harness import (
    MODES,
    Graph,
    also_on_the_emulator,
    assert_same,
    call_kiln,
    compare,
    floats,
    integers,
    onnx_runtime,
    refuse,
    run_kiln,
)
from ir_model import RUN_ALL

pytestmark = also_on_the_emulator(every=8)

OPEN, INTERPRET = MODES["open"], MODES["interpret"]
in_some_modes = pytest.mark.parametrize(
    "flags", MODES.values() if RUN_ALL else [OPEN], ids=MODES if RUN_ALL else ["open"]
)
B, S, P = 3, 5, 7
TOKENS = ["batch", "length"]


def i32(values):
    return np.array(values, np.int32)


def hidden(g, width, seed=0, length=S, name="length", dtype=np.float32):
    value = floats(B, length, width, seed=seed, dtype=dtype)
    return g.input(value, ["batch", name, width])


def compare_with(g, standard, flags):
    """Checks `g` against a graph of standard ops that has the same inputs."""
    expected = onnx_runtime(standard.model(), standard.feeds)
    actual = run_kiln(g.model(), g.feeds, flags)
    for (name, value), wanted in zip(actual.items(), expected, strict=True):
        assert_same(value, wanted, name)


# Activations and products


@in_some_modes
def test_activations(flags):
    g = Graph()
    x, bias = hidden(g, 11), floats(11)
    g.microsoft("Gelu", x)
    g.microsoft("BiasGelu", x, bias)
    g.microsoft("FastGelu", x)
    g.microsoft("FastGelu", x, bias)
    g.microsoft("QuickGelu", x)
    g.microsoft("QuickGelu", x, alpha=1.0)
    compare(g, flags)


@in_some_modes
def test_ops_for_gpus(flags):
    g, s = Graph(), Graph()
    x, skip = hidden(g, 12), hidden(g, 12, seed=1)
    hidden(s, 12), hidden(s, 12, seed=1)
    bias, weights = floats(12), floats(12, 12)

    g.microsoft("BiasAdd", x, bias, skip)
    s.Add(s.Add(x, bias), skip)
    g.microsoft("BiasSplitGelu", x, bias)
    left, right = s.Split(s.Add(x, bias), axis=-1, num_outputs=2, results=2)
    s.Mul(left, s.Gelu(right))
    g.microsoft("GemmFastGelu", x, weights, bias)
    s.Gelu(s.Add(s.MatMul(x, weights), bias), approximate="tanh")
    for is_inner, shape in (1, (B, 1, 12)), (0, (1, S, 12)):
        mask = floats(*shape)
        g.microsoft("BiasSoftmax", x, mask, axis=2, is_inner_broadcast=is_inner)
        s.Softmax(s.Add(x, mask))
    compare_with(g, s, flags)


@in_some_modes
def test_products(flags):
    g = Graph()
    a = g.input(floats(B, B, B), ["n", "n", "n"])
    b = g.input(floats(B, B, B, seed=1), ["n", "n", "n"])
    for names in ["transA"], ["transB", "transBatchA"], ["transB", "transBatchB"]:
        g.microsoft("FusedMatMul", a, b, alpha=0.5, **dict.fromkeys(names, 1))
    g.microsoft("TransposeMatMul", a, floats(5, B), transB=1)
    g.microsoft("Trilu", a, np.int64(1), upper=0)
    g.microsoft("GatherND", a, [[0, 2], [1, 1]])
    compare(g, flags)


def test_fused_activations():
    g = Graph()
    rows, image = g.input(floats(B, 7), ["n", 7]), g.input(floats(2, 4, 6, 5))
    for name, parameters in (
        ("Relu", {}),
        ("LeakyRelu", {"activation_alpha": 0.3}),
        ("HardSigmoid", {"activation_alpha": 0.3, "activation_beta": 0.4}),
        ("Selu", {"activation_alpha": 1.5, "activation_gamma": 0.7}),
        ("ScaledTanh", {"activation_alpha": 1.5, "activation_beta": 0.7}),
    ):
        operands = rows, floats(9, 7), floats(9)
        g.microsoft("FusedGemm", *operands, transB=1, activation=name, **parameters)
    operands = image, floats(6, 2, 3, 3), floats(6)
    window = {"group": 2, "pads": [1, 1, 1, 1]}
    g.microsoft("FusedConv", *operands, floats(2, 6, 6, 5), activation="Relu", **window)
    for name, parameters in (
        ("Clip", [-1.0, 2.0]),
        ("LeakyRelu", [0.2]),
        ("HardSigmoid", [0.1, 0.6]),
    ):
        options = {"activation": name, "activation_params": parameters}
        g.microsoft("FusedConv", *operands, **options, **window)
    g.microsoft("GridSample", image, floats(2, 3, 3, 2), mode="bilinear")
    compare(g, INTERPRET)


# Normalizations


@in_some_modes
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_skip_layer_norms(flags, dtype):
    g = Graph()
    x, skip = hidden(g, 19, dtype=dtype), hidden(g, 19, seed=1, dtype=dtype)
    scale, shift, bias = (floats(19, seed=i, dtype=dtype) for i in range(3))
    shared = g.input(floats(S, 19, dtype=dtype), ["length", 19])
    g.microsoft("SkipLayerNormalization", x, shared, scale)
    for op, operands in (
        ("SkipLayerNormalization", [shift, bias]),
        ("SkipSimplifiedLayerNormalization", [bias]),
    ):
        g.microsoft(op, x, skip, scale, *operands, epsilon=0.01, results=4)
    g.SimplifiedLayerNormalization(x, scale, epsilon=0.01)
    compare(g, flags, **({"rtol": 4e-3, "atol": 4e-3} if dtype == np.float16 else {}))


@in_some_modes
def test_embed_layer_norm(flags):
    g = Graph()
    ids = g.input(integers(0, 30, B, S, dtype=np.int32), TOKENS)
    segments = g.input(integers(0, 2, B, S, dtype=np.int32), TOKENS)
    mask = g.input(i32(np.arange(S) < [[5], [1], [3]]), TOKENS)
    positions = g.input(integers(0, 9, 1, S, dtype=np.int32), [1, "length"])
    tables, norm = [floats(30, 8), floats(9, 8)], [floats(8), floats(8, seed=1)]
    op = "EmbedLayerNormalization"
    g.microsoft(op, ids, segments, *tables, floats(2, 8), *norm, mask, results=3)
    g.microsoft(op, ids, None, *tables, None, *norm, None, positions, results=2)
    compare(g, flags)
    g.feeds[ids][1, 2] = 30
    refuse(g, INTERPRET, op, "index 30 is out of range")


@in_some_modes
def test_images_with_channels_last(flags):
    g, s = Graph(), Graph()
    for graph in g, s:
        x = graph.input(floats(2, 5, 7, 6), ["n", "h", "w", 6])
        skip = graph.input(floats(2, 6), ["n", 6])
    scale, shift, bias = (floats(6, seed=i) for i in range(3))

    def to_first(x):
        return s.Transpose(x, perm=[0, 3, 1, 2])

    def to_last(x):
        return s.Transpose(x, perm=[0, 2, 3, 1])

    def normalize(x):
        return s.GroupNormalization(to_first(x), scale, shift, num_groups=2)

    planes = g.Transpose(x, perm=[0, 3, 1, 2])
    options = {"groups": 2, "activation": 0}
    g.microsoft("GroupNorm", planes, scale, shift, channels_last=0, **options)
    normalize(x)
    options["activation"] = 1
    g.microsoft("SkipGroupNorm", x, scale, shift, skip, bias, results=2, **options)
    total = s.Add(s.Add(x, bias), s.Unsqueeze(skip, [1, 2]))
    y = to_last(normalize(total))
    s.Mul(y, s.Sigmoid(y))
    s.Identity(total)
    weights = floats(6, 3, 2, 3)
    g.microsoft("NhwcConv", x, weights, bias, group=2, strides=[2, 1])
    to_last(s.Conv(to_first(x), to_first(weights), bias, group=2, strides=[2, 1]))
    compare_with(g, s, flags)


# Attention


def make_masks(g, keys, name):
    ends, starts = [keys, 2, 4], [0, 1, 2]
    seen = integers(0, 2, B, S, keys, dtype=np.int32)
    seen[..., 0] = 1
    return {
        "lengths": g.input(i32(ends), ["batch"]),
        "ranges": g.input(i32(ends + starts), ["twice"]),
        "keys": g.input(seen[:, 0], ["batch", name]),
        "pairs": g.input(seen, ["batch", "length", name]),
    }


@in_some_modes
def test_attention_masks(flags):
    g = Graph()
    operands = hidden(g, 6), floats(6, 24), floats(24)
    g.microsoft("Attention", *operands, num_heads=2, qkv_hidden_sizes=[6, 6, 12])
    for mask in make_masks(g, S, "length").values():
        g.microsoft("Attention", *operands, mask, num_heads=2, mask_filter_value=-3.0)
    scores = g.input(floats(1, 2, S, S), [1, 2, "length", "length"])
    g.microsoft("Attention", *operands, mask, None, scores, num_heads=2)
    compare(g, flags)


@in_some_modes
@pytest.mark.parametrize("cached", [0, P])
def test_attention_with_a_cache(flags, cached):
    g = Graph()
    operands = hidden(g, 6), floats(6, 24), floats(24)
    past = g.input(floats(2, B, 2, cached, 4), [2, "batch", 2, "past", 4])
    mask = make_masks(g, cached + S, "total")["keys"]
    options = {"num_heads": 2, "results": 2}
    g.microsoft("Attention", *operands, mask, past, unidirectional=1, **options)
    g.microsoft("Attention", *operands, None, past, scale=0.3, **options)
    compare(g, flags)


@in_some_modes
def test_multi_head_attention(flags):
    g = Graph()
    op, q = "MultiHeadAttention", hidden(g, 8)
    k, v = hidden(g, 8, 1, P, "source"), hidden(g, 6, 2, P, "source")
    masks = make_masks(g, P, "source")
    scores = g.input(floats(1, 2, S, P), [1, 2, "length", "source"])
    g.microsoft(op, q, k, v, floats(22), masks["lengths"], num_heads=2, scale=0.2)
    g.microsoft(op, q, k, v, None, masks["keys"], scores, num_heads=2)
    g.microsoft(op, q, k, v, None, masks["pairs"], num_heads=2)

    pasts = [
        g.input(floats(B, 2, P, 4, seed=i), ["batch", 2, "source", 4]) for i in (1, 2)
    ]
    g.microsoft(op, q, *pasts, floats(24), num_heads=2)
    operands = q, hidden(g, 8, 3), hidden(g, 8, 4), floats(24), None, None, *pasts
    g.microsoft(op, *operands, num_heads=2, unidirectional=1, results=3)
    compare(g, flags)


def test_packed_multi_head_attention():
    g, s = Graph(), Graph()
    op, packed = "MultiHeadAttention", floats(B, S, 2, 3, 4)
    q, k, v = (s.input(packed[:, :, :, i].reshape(B, S, 8)) for i in range(3))
    g.microsoft(op, g.input(packed), None, None, floats(24), num_heads=2)
    s.microsoft(op, q, k, v, floats(24), num_heads=2)
    g.microsoft(op, g.input(s.feeds[q]), g.input(packed[:, :, :, 1:]), num_heads=2)
    s.microsoft(op, q, k, v, num_heads=2)
    compare_with(g, s, INTERPRET)


def make_tables(pairs):
    angles = floats(20, pairs)
    return np.cos(angles), np.sin(angles)


@in_some_modes
def test_rotary_embedding(flags):
    g = Graph()
    op, x = "RotaryEmbedding", hidden(g, 24)
    heads = g.input(floats(B, 2, S, 8), ["batch", 2, "length", 8])
    positions, first = g.input(integers(0, 20, B, S), TOKENS), g.input(np.array([4]))
    g.microsoft(op, x, positions, *make_tables(4))
    g.microsoft(op, heads, first, *make_tables(4), interleaved=1)
    g.microsoft(op, x, first, *make_tables(3), rotary_embedding_dim=6, num_heads=2)
    compare(g, flags)


def make_grouped(lengths, count, room, total=None, packed=False):
    """A graph with the inputs of GroupQueryAttention, for 4 heads in 2 groups.

    Each sample has `lengths` tokens with the `count` new ones. The total is a
    mask's length, as in exported models, unless it is given.
    """
    g, batch = Graph(), len(lengths)
    operands = [
        g.input(floats(batch, count, width, seed=i), [*TOKENS, width])
        for i, width in enumerate([128] if packed else [64, 32, 32])
    ]
    operands += [None, None] if packed else []
    for seed in 1, 2:
        past = floats(batch, 2, room, 16, seed=seed)
        operands.append(g.input(past, ["batch", 2, "past", 16]))
    mask = g.input(i32(np.arange(max(lengths)) < np.c_[lengths]), ["batch", "total"])
    operands.append(g.Sub(g.ReduceSum(mask, [1], keepdims=0), np.int32(1)))
    if total is None:
        operands.append(g.cast(g.Gather(g.Shape(mask), np.int64(1)), np.int32))
    else:
        operands.append(g.input(i32(total)))
    return g, operands


def add_grouped(g, *operands, **options):
    heads = {"num_heads": 4, "kv_num_heads": 2}
    return g.microsoft("GroupQueryAttention", *operands, results=3, **heads, **options)


def compare_grouped(g, lengths, flags, added=None):
    """Padding's results, and the rows of a cache past its tokens, are unspecified."""
    model = g.model()
    actual = run_kiln(model, g.feeds, flags).items()
    for (name, value), wanted in zip(actual, onnx_runtime(model, g.feeds), strict=True):
        assert value.shape == wanted.shape
        for i, n in enumerate(added if added and value.ndim == 3 else lengths):
            assert_same(value[i, ..., :n, :], wanted[i, ..., :n, :], name)


@in_some_modes
@pytest.mark.parametrize(
    "lengths, count, room, total",
    [([5, 2, 4], 5, 0, None), ([8, 3, 1], 1, 7, None), ([9], 4, 16, 9)],
    ids=["prompt", "token", "chunk"],
)
def test_group_query_attention(flags, lengths, count, room, total):
    g, operands = make_grouped(lengths, count, room, total)
    add_grouped(g, *operands, *make_tables(8), do_rotary=1, local_window_size=3)
    compare_grouped(g, lengths, flags)


@pytest.mark.parametrize("packed", [False, True])
def test_options_of_group_query_attention(packed):
    g, operands = make_grouped([9], 4, 5, packed=packed)
    tables, nothing = make_tables(8), [None] * 3
    add_grouped(g, *operands, scale=0.4, softcap=1.5, smooth_softmax=-1)
    add_grouped(g, *operands, smooth_softmax=1)
    add_grouped(g, *operands, causal=0)
    add_grouped(g, *operands, *nothing, floats(1, 4, 4, 9), floats(4), softcap=2.0)
    add_grouped(g, *operands, *tables, do_rotary=1, rotary_interleaved=1)
    add_grouped(g, *operands, *tables, [[3, 9, 1, 19]], do_rotary=1)
    compare(g, INTERPRET)


def test_padded_chunks_of_group_query_attention():
    g, operands = make_grouped([9, 4], 4, 16)
    add_grouped(g, *operands, *make_tables(8), *[None] * 7, i32([2, 4]), do_rotary=1)
    compare_grouped(g, [9, 4], INTERPRET, added=[2, 4])


def test_group_query_attention_normalizes_queries_and_keys():
    (g, operands), (s, _) = make_grouped([9], 4, 5), make_grouped([9], 4, 5)
    scales = floats(16), floats(16, seed=1)
    add_grouped(g, *operands, *[None] * 7, *scales, qk_norm_epsilon=0.1)
    for i, scale in enumerate(scales):
        heads = s.Reshape(operands[i], [1, 4, -1, 16])
        heads = s.SimplifiedLayerNormalization(heads, scale, epsilon=0.1)
        operands[i] = s.Reshape(heads, [1, 4, -1])
    add_grouped(s, *operands)
    compare_with(g, s, INTERPRET)


def test_unwritten_rows_of_a_cache_do_not_count():
    g, operands = make_grouped([8, 3], 1, 12)
    add_grouped(g, *operands)
    for name in operands[3:5]:
        g.feeds[name][0, :, 7:] = g.feeds[name][1, :, 2:] = np.nan
    compare_grouped(g, [8, 3], INTERPRET)


def test_a_cache_that_is_too_short_fails_the_call():
    g, operands = make_grouped([8], 1, 4)
    add_grouped(g, *operands)
    refuse(g, INTERPRET, "seqlens_k does not agree with a cache of 4 tokens")


@pytest.mark.parametrize(
    "options, phrase",
    [
        ({"sliding_window_cache": 1}, "'sliding_window_cache' is 1"),
        ({"k_quant_type": "PER_TENSOR"}, "quantized cache"),
        ({"qk_output": 2}, "'qk_output' is 2"),
        ({"local_window_size": 0}, "local_window_size must be"),
        ({"colour": 1}, "with the attribute 'colour'"),
    ],
)
def test_refused_attributes(options, phrase):
    g, operands = make_grouped([5], 1, 4)
    add_grouped(g, *operands, **options)
    refuse(g, INTERPRET, "GroupQueryAttention", phrase)


def test_refused_nodes():
    g = Graph()
    g.microsoft("Attention", hidden(g, 6), floats(6, 24), num_heads=2, do_rotary=1)
    refuse(g, INTERPRET, "'do_rotary' is 1")
    g = Graph()
    g.microsoft("FusedGemm", g.input(floats(2, 2)), floats(2, 2), activation="If")
    refuse(g, INTERPRET, "the activation is 'If'")
    g = Graph()
    g.microsoft("Relu", hidden(g, 6))
    refuse(g, INTERPRET, "com.microsoft.Relu")


def test_a_fused_layer_reaches_the_composites(tmp_path):
    g = Graph()
    x, scale = hidden(g, 8), floats(8)
    y = g.microsoft("Attention", x, floats(8, 24), floats(24), num_heads=2)
    g.microsoft("BiasGelu", g.microsoft("SkipLayerNormalization", y, x, scale), scale)
    (tmp_path / "model.onnx").write_bytes(g.model().SerializeToString())
    text = call_kiln("compile", tmp_path / "model.onnx", "--emit", "graph")
    assert all(f"kiln.{op} " in text for op in ("attention", "layer_norm", "gelu"))
