"""Small models for the C programs, and the commands that compile and link them.

`python c_models.py FOLDER` writes every header that a C file in the repository
includes, for clang-tidy.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
KILN = ROOT / "build/bin/kiln"
PROGRAMS = ROOT / "test/e2e/programs"
FASHION = ROOT / "examples/fashion/fashion.onnx"
RUNTIME_LIBRARY = ROOT / "build/lib/libkiln_runtime.a"
MPI_RUNTIME = ROOT / "build/lib/libkiln_mpi.a", RUNTIME_LIBRARY
RUNTIME_SOURCES = sorted({*ROOT.glob("runtime/*/*.c")} - {*ROOT.glob("runtime/mpi/*")})
VOCABULARY = 100


def make_model(graph, weight_type=np.float32, **weight_shapes):
    """Parses a graph, and gives it seeded weights that keep values near 1."""
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 20]>\n' + graph
    )
    rng = np.random.default_rng(0)
    for name, shape in weight_shapes.items():
        fan_in = {2: shape[0], 4: np.prod(shape[1:])}.get(len(shape), 1)
        values = (rng.standard_normal(shape) / np.sqrt(fan_in)).astype(weight_type)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


MODELS = {
    "mlp": make_model(
        """mlp (float[batch, 32] x) => (float[batch, 4] y) {
            a = Gemm(x, w1, b1)
            b = Relu(a)
            c = Gemm(b, w2, b2)
            d = Relu(c)
            y = Gemm(d, w3, b3)
        }""",
        w1=(32, 64),
        b1=(64,),
        w2=(64, 64),
        b2=(64,),
        w3=(64, 4),
        b3=(4,),
    ),
    "vision": make_model(
        """vision (float[batch, 3, 61, 59] x)
            => (float[batch, 11] classes, float[batch, 40, 15, 15] features) {
            a = Conv<pads = [1, 1, 1, 1]>(x, stem, stem_bias)
            b = Relu(a)
            c = MaxPool<kernel_shape = [3, 3], strides = [2, 2],
                        pads = [1, 1, 1, 1]>(b)
            d = Conv<group = 40, pads = [1, 1, 1, 1]>(c, depthwise)
            e = HardSwish(d)
            f = Conv(e, pointwise)
            g = Add(f, c)
            features = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(g)
            h = GlobalAveragePool(features)
            i = Flatten(h)
            j = MatMul(i, head)
            classes = Softmax(j)
        }""",
        stem=(40, 3, 3, 3),
        stem_bias=(40,),
        depthwise=(40, 1, 3, 3),
        pointwise=(40, 40, 1, 1),
        head=(40, 11),
    ),
    # One transformer layer with MiniLM's arguments.
    "encoder": make_model(
        """encoder (int64[batch, seq] ids, int64[batch, seq] mask,
                    int64[batch, seq] types) => (float[batch, seq, 96] hidden)
            <int64[4] split = {0, 0, 4, 24}, int64[3] merge = {0, 0, 96},
             int64[2] middle = {1, 2}, float one = {1}, float far = {-10000},
             float scale = {0.2}> {
            [word_lookup] a = Gather(words, ids)
            b = Gather(kinds, types)
            c = Add(a, b)
            x = LayerNormalization(c, gain, shift)
            q1 = MatMul(x, wq)
            k1 = MatMul(x, wk)
            v1 = MatMul(x, wv)
            q2 = Reshape(q1, split)
            k2 = Reshape(k1, split)
            v2 = Reshape(v1, split)
            q = Transpose<perm = [0, 2, 1, 3]>(q2)
            k = Transpose<perm = [0, 2, 3, 1]>(k2)
            v = Transpose<perm = [0, 2, 1, 3]>(v2)
            m1 = Cast<to = 1>(mask)
            m2 = Sub(one, m1)
            m3 = Mul(m2, far)
            m = Unsqueeze(m3, middle)
            s1 = MatMul(q, k)
            s2 = Mul(s1, scale)
            s3 = Add(s2, m)
            s = Softmax(s3)
            o1 = MatMul(s, v)
            o2 = Transpose<perm = [0, 2, 1, 3]>(o1)
            o = Reshape(o2, merge)
            f1 = MatMul(o, up)
            f2 = Gelu(f1)
            f3 = MatMul(f2, down)
            f = Add(f3, x)
            hidden = LayerNormalization(f, gain, shift)
        }""",
        words=(VOCABULARY, 96),
        kinds=(2, 96),
        gain=(96,),
        shift=(96,),
        wq=(96, 96),
        wk=(96, 96),
        wv=(96, 96),
        up=(96, 200),
        down=(200, 96),
    ),
    "reductions": make_model(
        """reductions (float[rows, columns] x)
            => (float mean, float[columns] means, float[rows] peaks,
                float[rows, columns] shares)
            <int64[1] down = {0}, int64[1] across = {1}> {
            mean = ReduceMean<keepdims = 0>(x)
            means = ReduceMean<keepdims = 0>(x, down)
            peaks = ReduceMax<keepdims = 0>(x, across)
            shares = Softmax(x)
        }"""
    ),
    "half": make_model(
        """half (float16[rows, 37] x)
            => (float16[rows, 51] y, float[rows, 37] wide) {
            a = MatMul(x, w)
            y = Relu(a)
            wide = Cast<to = 1>(x)
        }""",
        weight_type=np.float16,
        w=(37, 51),
    ),
    # Scales that are powers of two make every target's levels the same.
    "quantized": make_model(
        """quantized (float[batch, 3, 21, 19] x) => (float[batch, 40, 21, 19] y)
            <float coarse = {0.03125}, float fine = {0.0078125},
             uint8 middle = {121}, uint8 low = {0}, int8 none = {0}> {
            xq = QuantizeLinear(x, coarse, middle)
            xd = DequantizeLinear(xq, coarse, middle)
            sq = QuantizeLinear(stem, fine, none)
            sd = DequantizeLinear(sq, fine, none)
            a = Conv<pads = [1, 1, 1, 1]>(xd, sd)
            b = Relu(a)
            bq = QuantizeLinear(b, coarse, low)
            bd = DequantizeLinear(bq, coarse, low)
            wq = QuantizeLinear(w, fine, none)
            wd = DequantizeLinear(wq, fine, none)
            c = Conv<pads = [1, 1, 1, 1]>(bd, wd)
            d = Add(c, bd)
            dq = QuantizeLinear(d, coarse, middle)
            y = DequantizeLinear(dq, coarse, middle)
        }""",
        stem=(40, 3, 3, 3),
        w=(40, 40, 3, 3),
    ),
}

# Odd sizes leave a tail after every tile, and are large enough to be threaded.
DIMS = {
    "mlp": {"batch": 1001},
    "vision": {"batch": 3},
    "encoder": {"batch": 3, "seq": 67},
    "reductions": {"rows": 515, "columns": 1031},
    "half": {"rows": 2049},
    "quantized": {"batch": 3},
}


def make_inputs(name, dims):
    """Seeded inputs for a model, in the order of its arguments."""
    rng = np.random.default_rng(1)
    inputs = {}
    for value in MODELS[name].graph.input:
        declared = value.type.tensor_type
        shape = [dims.get(d.dim_param, d.dim_value) for d in declared.shape.dim]
        if declared.elem_type == onnx.TensorProto.INT64:
            data = rng.integers(VOCABULARY if value.name == "ids" else 2, size=shape)
        else:
            data = rng.standard_normal(shape)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        inputs[value.name] = data.astype(dtype)
    if "mask" in inputs:
        inputs["mask"][:, :1] = 1
    return inputs


def run_reference(model, inputs):
    """ONNX Runtime's outputs for a model, given by name or as a file."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    source = MODELS[model].SerializeToString() if model in MODELS else model
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


def run(*command, threads=None, stdin=None, status=0):
    """Runs a command that must exit with `status`."""
    environment = os.environ | {"KILN_THREADS": str(threads or 0)}
    result = subprocess.run(
        [str(word) for word in command],
        input=stdin,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def compile_model(name, folder, *flags, suffix=".o"):
    """Writes NAME.h and an object to `folder`, and returns the object."""
    source, output = folder / f"{name}.onnx", folder / f"{name}{suffix}"
    onnx.save(MODELS[name], source)
    run(KILN, "compile", source, "-o", output, *flags)
    return output


def compile_learner(folder, *flags):
    """The MLP with a training step, for programs/checkpoint.c."""
    source, output = folder / "learner.onnx", folder / "learner.o"
    onnx.save(MODELS["mlp"], source)
    run(KILN, "compile", source, "-o", output, "--loss", "cross-entropy", *flags)
    return output


def compile_detector(folder, *flags):
    """The object of programs/detect.c."""
    source, output = folder / "detector.onnx", folder / "detector.o"
    graph = """detector (float[1, n, 4] boxes, float[1, 1, n] scores, float least)
        => (float[1, kept, 4] found)
        <int64 limit = {1000}, float overlap = {0.5}, int64 box = {2}> {
        rows = NonMaxSuppression(boxes, scores, limit, overlap, least)
        positions = Gather<axis = 1>(rows, box)
        found = Gather<axis = 1>(boxes, positions)
    }"""
    onnx.save(make_model(graph), source)
    run(KILN, "compile", source, "-o", output, *flags)
    return output


def compile_student(folder, *flags):
    """The object of programs/lessons.h. It trains, and has sizes from data."""
    source, output = folder / "student.onnx", folder / "student.o"
    graph = """student (float[batch, 32] x, int64[batch] ids)
        => (float[batch, 4] y, int64[2, n] found)
        <float zero = {0}, int64[1] flat = {-1}> {
        e = Gather(table, ids)
        a = Add(x, e)
        on = Greater(x, zero)
        found = NonZero(on)
        mask = Reshape(on, flat)
        kept = Compress(a, mask)
        total = ReduceSum<keepdims = 0>(kept)
        gain = Sigmoid(total)
        h = MatMul(a, w1)
        r = Relu(h)
        z = MatMul(r, w2)
        y = Mul(z, gain)
    }"""
    onnx.save(make_model(graph, table=(10, 32), w1=(32, 8), w2=(8, 4)), source)
    training = "--loss", "cross-entropy", "--loss-on", "y"
    run(KILN, "compile", source, "-o", output, *training, *flags)
    return output


def compile_tuner(folder):
    """The object of examples/finetune."""
    flags = "--loss", "cross-entropy", "--output", "linear_1"
    run(KILN, "compile", FASHION, "-o", folder / "tuner.o", *flags)
    return folder / "tuner.o"


def compile_team(folder):
    """The distributed step of programs/ranks.c."""
    graph = """team (float[batch, 32] x) => (float[batch, 4] y) {
        a = MatMul(x, w1)
        b = Tanh(a)
        y = Gemm(b, w2, b2)
    }"""
    source, output = folder / "team.onnx", folder / "team.o"
    onnx.save(make_model(graph, w1=(32, 600), w2=(600, 4), b2=(4,)), source)
    flags = "--loss", "cross-entropy", "--optimizer", "sgd", "--distributed"
    run(KILN, "compile", source, "-o", output, *flags)
    return output


def compile_classifier(folder):
    """The object of examples/distributed."""
    flags = "--loss", "cross-entropy", "--output", "linear_1", "--distributed"
    run(KILN, "compile", FASHION, "-o", folder / "classifier.o", *flags)
    return folder / "classifier.o"


def link(source, *objects, compiler=("cc",), runtime=(RUNTIME_LIBRARY,)):
    """Links a program beside its first object, with the documented command."""
    folder = objects[0].parent
    program = folder / f"{source.stem}-{objects[0].stem}"
    includes = f"-I{ROOT}/runtime/include", f"-I{folder}"
    libraries = *runtime, "-lm", "-pthread", "-ldl"
    run(*compiler, source, *objects, *includes, *libraries, "-o", program)
    return program


if __name__ == "__main__":
    headers = Path(sys.argv[1])
    headers.mkdir(parents=True, exist_ok=True)
    for model_name in ("mlp", "encoder"):
        compile_model(model_name, headers)
    run(KILN, "compile", FASHION, "-o", headers / "fashion.o")
    compile_detector(headers)
    compile_learner(headers)
    compile_student(headers)
    compile_tuner(headers)
    compile_team(headers)
    compile_classifier(headers)
    example = ROOT / "examples/custom-op"
    subprocess.run([sys.executable, example / "make.py"], cwd=headers, check=True)
    flags = "--ops", example / "ops.mlir", "-o", headers / "circles.o"
    run(KILN, "compile", headers / "circles.onnx", *flags)

    import tf_models

    tf_models.compile_rings(headers)
    tf_models.compile_regression(headers)
    run(KILN, "tfcompile", *tf_models.write_step(headers))
