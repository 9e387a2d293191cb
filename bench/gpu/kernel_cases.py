"""A case for each family of kernels, and for each way that the host drives them.

Each output is named for what it checks, since a failure names it.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from case import TOLERANCES, Case, get_precision_flags, parse

Shapes = dict[str, tuple[int, ...]]

# For each family: its graph, its precisions, its weights, and its open sizes.
FAMILIES: dict[str, tuple[str, str, Shapes, tuple[tuple[int, ...], ...]]] = {
    "elementwise": (
        """(real[m, n] x, real[n] row, real[m, 1] column)
        => (real[m, n] chain, real[m, n] broadcast, real[m, n] chosen) {
            a = Mul(x, x)  b = Exp(a)  c = Tanh(x)  chain = Div(c, b)
            d = Add(x, row)  e = Mul(d, column)  broadcast = Gelu(e)
            f = Less(x, row)  chosen = Where(f, x, column)
        }""",
        "f32 f16 bf16 f64",
        {},
        ((1, 1), (0, 5), (7, 131), (8, 64), (1031, 2053)),
    ),
    "math": (
        """(real[n] x) => (real[n] sin, real[n] cos, real[n] erf, real[n] log,
                           real[n] root, real[n] power, real[n] atan, real[n] round) {
            e = Exp(x)  wide = Pow(e, e)  sin = Sin(wide)  cos = Cos(wide)
            erf = Erf(x)  log = Softplus(x)  root = Sqrt(e)  power = Pow(e, x)
            atan = Atan(wide)  round = Round(x)
        }""",
        "f32 f64",
        {},
        ((259,), (100003,)),
    ),
    "integers": (
        """(int64[n] a, int32[n] b, uint8[n] c, bool[n] d)
        => (int64[n] quotient, int32[n] product, uint8[n] wrapped, bool[n] either)
        <int64 seven = {7}, int64 big = {-123456789012}> {
            e = Mul(a, big)  quotient = Div(e, seven)  product = Mul(b, b)
            f = Mul(c, c)  wrapped = Mul(f, f)  g = Greater(a, seven)  either = Or(g, d)
        }""",
        "f32",
        {},
        ((3,), (517,), (100003,)),
    ),
    "movement": (
        """(real[b, m, n] x) => (real[b, n, m] transposed, real[n, b, m] rotated,
            real[b, m, ?] joined, real[?, ?, ?] padded, real[b, m, ?] strided)
        <int64[6] pads = {0, 1, 2, 1, 0, 3}, int64[1] one = {1}, int64[1] two = {2},
         int64[1] end = {9223372036854775807}> {
            transposed = Transpose<perm = [0, 2, 1]>(x)
            rotated = Transpose<perm = [2, 0, 1]>(x)
            y = Neg(x)  joined = Concat<axis = 2>(x, y)  padded = Pad(x, pads)
            strided = Slice(x, one, end, two, two)
        }""",
        "f32 f16",
        {},
        ((1, 1, 2), (2, 35, 67), (5, 515, 1024)),
    ),
    "reductions": (
        """(real[m, n] x) => (real[m] row_sums, real[n] column_sums, real total,
            real[m] row_peaks, real[n] column_lows, int64[m] positions)
        <int64[1] down = {0}, int64[1] across = {1}> {
            a = Abs(x)  row_sums = ReduceSum<keepdims = 0>(a, across)
            column_sums = ReduceSum<keepdims = 0>(a, down)
            total = ReduceMean<keepdims = 0>(a)
            row_peaks = ReduceMax<keepdims = 0>(x, across)
            column_lows = ReduceMin<keepdims = 0>(x, down)
            positions = ArgMax<axis = 1, keepdims = 0>(x)
        }""",
        "f32 bf16",
        {},
        ((1, 1), (37, 131), (2, 2500), (1100, 3), (1031, 4099)),
    ),
    "softmax": (
        """(real[m, n] x)
        => (real[m, n] rows, real[m, n] columns, real[m, n] logarithms) {
            rows = Softmax(x)  columns = Softmax<axis = 0>(x)
            logarithms = LogSoftmax(x)
        }""",
        "f32 f16",
        {},
        ((1, 1), (9, 131), (2, 1500), (1031, 1024)),
    ),
    "norms": (
        """(real[b, 6, n, 96] x) => (real[b, 6, n, 96] layer,
            real[b, 6, n, 96] instance, real[b, 6, n, 96] batch) {
            layer = LayerNormalization(x, gain, shift)
            instance = InstanceNormalization(x, scale, bias)
            variance = Exp(scale)
            batch = BatchNormalization(x, scale, bias, bias, variance)
        }""",
        "f32 f16",
        {"gain": (96,), "shift": (96,), "scale": (6,), "bias": (6,)},
        ((1, 3), (47, 131)),
    ),
    "gather": (
        """(int64[m, n] ids, real[m, 10] x)
        => (real[m, n, 37] rows, real[m, n] elements) {
            rows = Gather(table, ids)  elements = GatherElements<axis = 1>(x, ids)
        }""",
        "f32",
        {"table": (10, 37)},
        ((0, 3), (5, 19), (515, 131)),
    ),
    "scatter": (
        """(real[m, 10] x, int64[m, n] ids, real[m, n] updates)
        => (real[m, 10] last_wins, real[m, 10] sums, real[m, 10] peaks) {
            last_wins = ScatterElements<axis = 1>(x, ids, updates)
            sums = ScatterElements<axis = 1, reduction = "add">(x, ids, updates)
            peaks = ScatterElements<axis = 1, reduction = "max">(x, ids, updates)
        }""",
        "f32",
        {},
        ((3, 0), (5, 19), (1031, 131)),
    ),
    "sort": (
        """(real[m, n] x) => (real[m, 5] values, int64[m, 5] positions,
                              real[m, n] all_values, int64[m, n] all_positions)
        <int64[1] five = {5}> {
            values, positions = TopK(x, five)  width = Shape<start = 1>(x)
            all_values, all_positions = TopK<largest = 0>(x, width)
        }""",
        "f32 f16",
        {},
        ((1, 5), (3, 131), (13, 5003)),
    ),
    "cumulate": (
        """(real[m, n] x) => (real[m, n] along_rows, real[m, n] down_columns)
        <int64 down = {0}, int64 across = {1}> {
            along_rows = CumSum(x, across)  down_columns = CumSum<reverse = 1>(x, down)
        }""",
        "f32",
        {},
        ((1, 1), (5, 300), (515, 4099)),
    ),
    "pooling": (
        """(real[b, 12, h, w] x) => (real[b, 12, ?, ?] peaks, real[b, 12, ?, ?] means,
                                     real[b, 12, 1, 1] whole) {
            peaks = MaxPool<kernel_shape = [3, 3], strides = [2, 2],
                            pads = [1, 1, 1, 1]>(x)
            means = AveragePool<kernel_shape = [2, 3], pads = [0, 1, 1, 1]>(x)
            a = Abs(x)  whole = GlobalAveragePool(a)
        }""",
        "f32 f16",
        {},
        ((2, 7, 9), (9, 113, 57)),
    ),
    "depthwise": (
        """(real[b, 20, h, w] x) => (real[b, 20, h, w] same, real[b, 20, ?, ?] halved) {
            same = Conv<group = 20, pads = [1, 1, 1, 1]>(x, three, bias)
            halved = Conv<group = 20, pads = [2, 2, 2, 2], strides = [2, 2]>(x, five)
        }""",
        "f32 f16",
        {"three": (20, 1, 3, 3), "five": (20, 1, 5, 5), "bias": (20,)},
        ((1, 7, 9), (9, 113, 57)),
    ),
    "matmul": (
        """(real[m, k] x, real[k, n] y, real[m, 64] z, real[3, m, k] stack)
        => (real[m, n] open, real[m, 136] epilogue, real[k, 64] transposed,
            real[3, m, m] batched) {
            open = MatMul(x, y)  a = Gemm(z, w, bias)  epilogue = Relu(a)
            transposed = Gemm<transA = 1>(x, z)
            t = Transpose<perm = [0, 2, 1]>(stack)  batched = MatMul(stack, t)
        }""",
        "f32 tf32 f16 bf16",
        {"w": (64, 136), "bias": (136,)},
        ((1, 33, 5), (3, 0, 2), (17, 19, 18), (515, 1031, 259), (512, 1024, 768)),
    ),
    "conv": (
        """(real[b, 3, h, w] x, real[b, 16, h, w] y)
        => (real[b, 10, ?, ?] stem, real[b, 24, h, w] epilogue,
            real[b, 16, h, w] grouped, real[b, 5, ?, ?] transposed) {
            stem = Conv<strides = [2, 2], pads = [2, 2, 2, 2]>(x, first)
            a = Conv<pads = [1, 1, 1, 1]>(y, second, bias)  epilogue = Relu(a)
            grouped = Conv<group = 2, dilations = [2, 2], pads = [2, 2, 2, 2]>(y, third)
            transposed = ConvTranspose<strides = [2, 2]>(y, fourth)
        }""",
        "f32 tf32 f16 bf16",
        {
            "first": (10, 3, 5, 5),
            "second": (24, 16, 3, 3),
            "bias": (24,),
            "third": (16, 8, 3, 3),
            "fourth": (16, 5, 3, 3),
        },
        ((2, 5, 7), (9, 57, 31)),
    ),
    "attention": (
        """(real[b, 2, m, 32] q, real[b, 2, n, 32] k, real[b, 2, n, 32] v,
            real[b, 1, 1, n] mask) => (real[b, 2, m, 32] mixed) {
            t = Transpose<perm = [0, 1, 3, 2]>(k)  a = MatMul(q, t)  c = Add(a, mask)
            shares = Softmax(c)  mixed = MatMul(shares, v)
        }""",
        "f32 tf32 f16 bf16",
        {},
        ((1, 1, 1), (1, 19, 70), (9, 515, 259)),
    ),
}

CONTROL_FLOW = """(float[n, 16] x, int64 trips, bool choice)
=> (float[n, 16] branch, float[n, 16] last, float[?, n, 16] rows, float[16] sum,
    float[n, 16] sums, float[n, 16] doubled)
<bool yes = {1}, float far = {1000}> {
    branch = If(choice) <
        then_branch = yes () => (float[n, 16] a) { a = MatMul(x, w) },
        else_branch = no () => (float[n, 16] b) { b = Tanh(x) }>
    last, rows = Loop(trips, yes, x) <body = counted (int64 i, bool go, float[n, 16] c)
        => (bool on, float[n, 16] d, float[n, 16] row) {
        on = Identity(go)  e = MatMul(c, w)  d = Tanh(e)  row = Neg(d)
    }>
    sum, sums = Scan<num_scan_inputs = 1, body = scanned (float[16] f, float[16] g)
        => (float[16] h, float[16] j) { k = Add(f, g)  h = Tanh(k)  j = Neg(h) }
    >(start, x)
    doubled = Loop("", yes, x) <body = until (int64 l, bool still, float[n, 16] o)
        => (bool more, float[n, 16] p) {
        p = Add(o, o)  peak = ReduceMax<keepdims = 0>(p)  more = Less(peak, far)
    }>
}"""

# A chain whose parts can be put on different devices.
CHAIN = """(float[n, 24] x, float[n, 24] late) => (float[n, 24] early, float[n, 24] y) {
    a = MatMul(x, w)  early = Tanh(a)
    middle_a = MatMul(early, w)  middle_b = Softmax(middle_a)
    b = Add(middle_b, late)  c = MatMul(b, w)  y = Add(c, early)
}"""

# The pool comes first, where no rounding can change which element is largest.
GRADIENTS = """(float[b, 4, 9, 9] x, int64[b] ids) => (float[b, 10] y) {
    a = MaxPool<kernel_shape = [2, 2]>(x)
    c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(a, filter)
    d = Tanh(c)  e = Flatten(d)  f = Gather(table, ids)
    g = Add(e, f)  h = LayerNormalization(g, gain)  y = MatMul(h, w)
}"""


def list_families() -> Iterator[Case]:
    for family, (graph, precisions, weights, dims) in FAMILIES.items():
        for precision in precisions.split():
            name = f"{family}_{precision}" if " " in precisions else family
            # Rounded scores pass through an exponential.
            tolerance = TOLERANCES[precision] * (3 if family == "attention" else 1)
            case = Case(name, parse(graph, precision, weights), dims, tolerance)
            flags = case.gpu_flags + get_precision_flags(precision)
            yield replace(case, gpu_flags=flags)


def list_host_programs() -> Iterator[Case]:
    model = parse(CONTROL_FLOW, weights={"w": (16, 16), "start": (16,)})
    flow = Case("control_flow", model, ((1,), (5,), (6007,)))
    yield flow
    yield replace(flow, name="control_flow_on_device", dims=((5,),), on_device=True)

    graph, _, weights, _ = FAMILIES["gather"]
    model = parse(graph, weights=weights)
    yield Case("failed_check", model, ((5, 19), (1031, 131)), breaks_check=True)

    # Transfers that are empty, small, staged in parts, and too large to pin.
    dims = (3,), (0,), (700,), (3,), (100_003,), (700_001,)
    chain = Case("transfers", parse(CHAIN, weights={"w": (24, 24)}), dims)
    yield chain
    yield replace(chain, name="device_pointers", on_device=True)
    for name, device in ("host_between", "cpu"), ("two_gpus", "gpu:1"):
        places = "--place", "[!m]*=gpu:0", "--place", f"middle_*={device}"
        yield replace(chain, name=name, gpu_flags=places)

    weights = {"filter": (6, 4, 3, 3), "table": (10, 96), "gain": (96,), "w": (96, 10)}
    layers = Case("gradients", parse(GRADIENTS, weights=weights), ((3,), (6007,)))
    flags = "--grad", "y", "--wrt", ",".join(["x", *weights])
    yield replace(layers, flags=flags, tolerance=1e-3)
    yield replace(
        layers,
        name="adam",
        dims=((3,), (19,)),
        flags=("--loss", "cross-entropy", "--clip-norm", "1", "--epsilon", "1e-4"),
        entry="train_step",
        breaks_check=True,
    )


def list_kernel_cases(is_small: bool) -> Iterator[Case]:
    for case in (*list_families(), *list_host_programs()):
        if is_small:
            dims = tuple(sizes for sizes in case.dims if math.prod(sizes) < 6000)
            case = replace(case, dims=dims)
        yield case
