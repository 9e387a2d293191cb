//===- SignalOps.cpp - Fourier transforms, windows and mel filters --------===//

#include "OpTable.h"
#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/Fourier.h"

#include <numbers>

using namespace kiln;
using namespace kiln::onnx;

//===----------------------------------------------------------------------===//
// Transforms
//===----------------------------------------------------------------------===//

/// A signal in f64. Its last axis has a real part, and perhaps an imaginary
/// one.
static Expr getSignal(Expr x) {
  expectRankAtLeast(x, 2, "the signal");
  if (!isFloat(x.getDType()))
    fail("the signal must be a float, but has type ", x.getDType());
  if (x.getDim(-1) != 1 && x.getDim(-1) != 2)
    fail("the last axis of the signal must have the fixed size 1 or 2, but "
         "its shape is ",
         x.getShape());
  return convert(x, DType::F64);
}

/// Cuts the last axis to `length`, or pads it with zeros.
static Expr fitLength(Expr x, Dim length) {
  return view(padAxis(x, -1, 0, length - x.getDim(-1), Tensor(DType::F64, {})),
              llvm::to_vector<4>(llvm::concat<const Dim>(
                  x.getShape().drop_back(), ArrayRef(length))));
}

static Expr keepOneSide(Expr spectrum) {
  return take(spectrum, -1, 0, floorDiv(spectrum.getDim(-1), 2) + 1);
}

Binding onnx::importDFT(Node &node) {
  Builder &builder = node.getBuilder();
  Expr x = getSignal(node.input(0));
  int64_t axis = x.resolveAxis(node.getOpset() < 20 ? node.getInt("axis", 1)
                               : node.hasInput(2)   ? node.getNumber(2, "axis")
                                                    : -2);
  if (axis == x.getRank() - 1)
    fail("the last axis holds the parts of a number, and cannot be the axis");
  bool isInverse = node.getFlag("inverse");
  bool isOneSided = node.getFlag("onesided");
  x = moveAxis(x, axis, -1);
  Dim length = node.hasInput(1) ? toSize(node.getScalar(1), "dft_length")
               : isInverse && isOneSided ? 2 * (x.getDim(-1) - 1)
                                         : x.getDim(-1);
  builder.requireAtMost(
      1, length, Message("the length must be positive, but is ", length));
  x = fitLength(x, length);
  if (isInverse && isOneSided) {
    // A missing bin is the conjugate of one that is given, and so adds as much
    // again to the real part.
    Expr twice = iota(builder, length) * 2;
    Expr isAlone = equal(twice, 0) | equal(twice, length);
    x = where(twice > length, 0, where(isAlone, x, x * 2));
  }
  x = fourierTransform(x, isInverse);
  if (isOneSided)
    x = isInverse ? take(x, -2, 0, 1) : keepOneSide(x);
  return convert(moveAxis(x, -1, axis), node.input(0).getDType());
}

Binding onnx::importSTFT(Node &node) {
  Builder &builder = node.getBuilder();
  // PyTorch's exporter leaves out the last axis of a real signal.
  Expr x = node.input(0);
  x = getSignal(x.getRank() == 2 ? unsqueeze(x, 2) : x);
  expectRank(x, 3, "the signal");
  Dim step = toSize(node.getScalar(1), "frame_step"), samples = x.getDim(1);
  Dim length = node.hasInput(3)   ? toSize(node.getScalar(3), "frame_length")
               : node.hasInput(2) ? node.input(2).getDim(0)
                                  : samples;
  Message message("cannot cut ", samples, " samples into frames of ", length,
                  " that are ", step, " apart");
  builder.requireAtMost(1, step, message);
  builder.requireAtMost(1, length, message);
  builder.requireAtMost(length, samples, message);

  Expr starts =
      iota(builder, floorDiv(samples - length, step) + 1, 0, 2) * step;
  Expr frames = moveAxis(lookUp(x, starts + iota(builder, length), 1), 2, 3);
  if (node.hasInput(2))
    frames = frames *
             convert(conform(node.input(2), length, "the window"), DType::F64);
  Expr spectrum = fourierTransform(frames, /*inverse=*/false);
  if (node.getFlag("onesided", true))
    spectrum = keepOneSide(spectrum);
  return convert(moveAxis(spectrum, 2, 3), node.input(0).getDType());
}

//===----------------------------------------------------------------------===//
// Windows and filters
//===----------------------------------------------------------------------===//

static Expr toOutputType(Node &node, Expr x) {
  return convert(x, toDType(node.getInt("output_datatype", 1), "the result"));
}

/// The sum of `weights[k] * cos(k * angle)`, as the angle goes round once.
static Expr sumCosines(Node &node, ArrayRef<double> weights) {
  Builder &builder = node.getBuilder();
  Dim size = toSize(node.getScalar(0), "size");
  Expr angle =
      convert(iota(builder, size), DType::F64) * (2 * std::numbers::pi);
  angle = angle / (node.getFlag("periodic", true) ? size : size - 1);
  Expr sum = builder.splat(size, DType::F64, weights.front());
  for (int64_t k : axisRange(1, std::ssize(weights)))
    sum = sum + apply<CosOp>(angle * k) * weights[k];
  return toOutputType(node, sum);
}

Binding onnx::importHannWindow(Node &node) {
  return sumCosines(node, {0.5, -0.5});
}

Binding onnx::importHammingWindow(Node &node) {
  if (node.getOpset() < 29)
    return sumCosines(node, {25.0 / 46, -21.0 / 46});
  return sumCosines(
      node, {node.getFloat("alpha", 0.54F), -node.getFloat("beta", 0.46F)});
}

Binding onnx::importBlackmanWindow(Node &node) {
  return sumCosines(node, {0.42, -0.5, 0.08});
}

Binding onnx::importMelWeightMatrix(Node &node) {
  constexpr double kCornerHertz = 700;
  Builder &builder = node.getBuilder();
  Dim filters = toSize(node.getScalar(0), "num_mel_bins");
  Dim length = toSize(node.getScalar(1), "dft_length");
  Dim bins = floorDiv(length, 2) + 1;
  auto getReal = [&](int64_t index) {
    return convert(node.getScalar(index), DType::F64);
  };
  // The mel scale's constant factor cancels between the two directions.
  Expr low = apply<Log1pOp>(getReal(3) / kCornerHertz);
  Expr high = apply<Log1pOp>(getReal(4) / kCornerHertz);
  Expr mels = convert(iota(builder, filters + 2), DType::F64);
  mels = mels * ((high - low) / (filters + 2)) + low;
  Expr hertz = apply<Expm1Op>(mels) * kCornerHertz;
  Expr edges = apply<FloorOp>(hertz * (length + 1) / getReal(2));
  builder.check(reduceAll(Combiner::Min, (edges >= 0) & (edges <= bins)),
                Message("the edges must lie from 0 to half the sample rate"));

  Expr left = take(edges, 0, 0, filters), peak = take(edges, 0, 1, filters);
  Expr right = take(edges, 0, 2, filters);
  Expr bin = convert(iota(builder, bins, 0, 2), DType::F64);
  Expr foot = where(bin < peak, left, right);
  Expr slope =
      where((bin > left) & (bin < right), (bin - foot) / (peak - foot), 0);
  return toOutputType(node, where(equal(bin, peak), 1, slope));
}
