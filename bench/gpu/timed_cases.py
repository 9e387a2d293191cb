"""The cases that are timed once they pass: single kernels, and whole models."""

import math
from collections.abc import Iterator
from dataclasses import replace

import networks
from case import TOLERANCES, Case, get_precision_flags, parse


class OnnxLayers:
    """Writes ONNX's text form, and counts the arithmetic of the layers."""

    def __init__(self, positions: int, length: int = 0) -> None:
        self.lines: list[str] = []
        self.weights: dict[str, tuple[int, ...]] = {}
        # The pixels or tokens of each tensor, and the tokens of a sentence.
        self.positions = {"x": positions}
        self.length = length
        self.flops = 0

    def emit(self, op: str, x: str, *others: str, stride: int = 1) -> str:
        result = f"v{len(self.lines)}"
        self.lines.append(f"{result} = {op}({', '.join([x, *others])})")
        self.positions[result] = self.positions.get(x, 0) // stride**2
        return result

    def weight(self, name: str, *shape: int) -> str:
        self.weights[name] = shape
        return f'"{name}"'

    def sizes(self, *sizes: int) -> str:
        result = f"v{len(self.lines)}"
        self.lines.append(f"{result} = Constant<value_ints = {list(sizes)}>()")
        return result

    def conv(self, x: str, name: str, shape: tuple[int, int, int], stride: int) -> str:
        inputs, outputs, window = shape
        taps = self.weight(f"{name}.w", outputs, inputs, window, window)
        op = f"Conv<strides = {[stride] * 2}, pads = {[window // 2] * 4}>"
        y = self.emit(op, x, taps, self.weight(f"{name}.b", outputs), stride=stride)
        self.flops += 2 * self.positions[y] * math.prod(shape) * window
        return y

    def linear(self, x: str, name: str, inputs: int, outputs: int) -> str:
        self.flops += 2 * self.positions[x] * inputs * outputs
        y = self.emit("MatMul", x, self.weight(f"{name}.w", inputs, outputs))
        return self.add(y, self.weight(f"{name}.b", outputs))

    def embed(self, ids: str, name: str, count: int, width: int) -> str:
        y = self.emit("Gather", self.weight(f"{name}.w", count, width), ids)
        self.positions[y] = self.positions[ids]
        return y

    def layer_norm(self, x: str, name: str, width: int) -> str:
        gain, shift = (self.weight(f"{name}.{part}", width) for part in "wb")
        return self.emit("LayerNormalization", x, gain, shift)

    def attention(self, q: str, k: str, v: str, heads: int, width: int) -> str:
        def split(x: str, order: list[int]) -> str:
            x = self.emit("Reshape", x, self.sizes(0, 0, heads, width // heads))
            return self.emit(f"Transpose<perm = {order}>", x)

        self.flops += 4 * self.positions[q] * self.length * width
        y = self.emit("MatMul", split(q, [0, 2, 1, 3]), split(k, [0, 2, 3, 1]))
        scale = f"v{len(self.lines)}"
        self.lines.append(
            f"{scale} = Constant<value_float = {(heads / width) ** 0.5}>()"
        )
        y = self.emit("Softmax", self.emit("Mul", y, self.emit("CastLike", scale, y)))
        y = self.emit("MatMul", y, split(v, [0, 2, 1, 3]))
        y = self.emit("Transpose<perm = [0, 2, 1, 3]>", y)
        return self.emit("Reshape", y, self.sizes(0, 0, width))

    def add(self, x: str, y: str) -> str:
        return self.emit("Add", x, y)

    def relu(self, x: str) -> str:
        return self.emit("Relu", x)

    def gelu(self, x: str) -> str:
        return self.emit("Gelu", x)

    def max_pool(self, x: str) -> str:
        op = "MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>"
        return self.emit(op, x, stride=2)

    def global_mean(self, x: str) -> str:
        y = self.emit("Flatten", self.emit("GlobalAveragePool", x))
        self.positions[y] = 0  # What follows is too little to count.
        return y


def make_network(kind: str, precision: str, is_small: bool) -> Case:
    """Sizes stay open, as they do for a user who fixes none."""
    scale = {"width": 32 if kind == "encoder" else 8, "blocks": 3} if is_small else {}
    dims: tuple[int, ...]
    if kind == "encoder":
        dims = (2, 9) if is_small else (32, 128)
        layers = OnnxLayers(math.prod(dims), dims[1])
        last = networks.encoder(layers, "x", **scale)
        signature = "(int64[batch, seq] x) => (real[batch, seq, ?] y)"
    else:
        dims, side = ((2,), 16) if is_small else ((32,), 224)
        layers = OnnxLayers(dims[0] * side * side)
        last = networks.cnn(layers, "x", **scale)
        signature = f"(real[batch, 3, {side}, {side}] x) => (real[batch, ?] y)"
    body = "\n".join([*layers.lines, f"y = Identity({last})"])
    case = Case(
        f"{kind}_{precision}",
        parse(f"{signature} {{{body}}}", precision, layers.weights, True),
        (dims,),
        # Errors add up from layer to layer.
        5 * TOLERANCES[precision],
        flags=("--mutable", "*"),
        gpu_flags=get_precision_flags(precision),
        limit=networks.VOCABULARY if kind == "encoder" else networks.CLASSES,
        seconds=120,
        on_device=True,
        peer="none" if is_small else "PyTorch",
        work=layers.flops,
    )
    if kind != "training":
        return case
    flags = ["--loss", "cross-entropy", "--optimizer", "momentum"]
    flags += ["--lr", str(networks.LEARNING_RATE), "--momentum", str(networks.MOMENTUM)]
    flags += [word for name in layers.weights for word in ("--trainable", name)]
    return replace(
        case,
        flags=tuple(flags),
        entry="train_step",
        # Rounding moves some values across a ReLU's kink, which changes gradients.
        variable_tolerance=0.1,
        work=3 * layers.flops,
    )


def make_kernel(name: str, tensor: str, ops: str) -> Case:
    """A program from the variables a and b to c, so that a call copies nothing."""
    zero = f"dense<0.0> : tensor<{tensor.split()[-1]}>"
    text = f"""!t = !kiln.tensor<{tensor}>
        kiln.variable @c : !t = {zero}
        kiln.variable @a : !t = {zero}
        kiln.variable @b : !t = {zero}
        func.func @main() {{
          %a = kiln.read @a : !t
          %b = kiln.read @b : !t
          {ops}
          kiln.write @c, %c : !t
          return
        }}"""
    tolerance = TOLERANCES[name.split("_")[1]]
    return Case(name, text, tolerance=tolerance, seconds=120, on_device=True)


def list_timed_cases(is_small: bool) -> Iterator[Case]:
    side = 64 if is_small else 4096
    for precision in "f16", "tf32", "f32":
        tensor = f"[{side}, {side}], {precision.lstrip('t')}"
        dot = "%c = kiln.dot %a, %b : (!t, !t) -> !t"
        case = make_kernel(f"gemm_{precision}", tensor, dot)
        flags = case.gpu_flags + get_precision_flags(precision)
        peer = "none" if is_small else "cuBLAS"
        yield replace(case, gpu_flags=flags, peer=peer, work=2 * side**3)

    # Many times the size of any GPU's cache.
    count = 4096 if is_small else 1 << 26
    chain = """%d = kiln.mul %a, %b : !t
          %e = kiln.add %d, %a : !t
          %f = kiln.max %e, %b : !t
          %g = kiln.sub %f, %d : !t
          %c = kiln.abs %g : !t"""
    for precision, width in ("f32", 4), ("f16", 2):
        case = make_kernel(f"chain_{precision}", f"[{count}], {precision}", chain)
        yield replace(case, peer="copy", work=3 * count * width, unit="TB")

    for name in ["cnn_f16", "encoder_f16", "training_f32", "cnn_f32", "encoder_f32"]:
        kind, precision = name.split("_")
        yield make_network(kind, precision, is_small)
