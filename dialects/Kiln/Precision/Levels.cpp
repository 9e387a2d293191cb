//===- Levels.cpp - From statistics to 8-bit levels -----------------------===//

#include "Kiln/Precision/Levels.h"

#include <cmath>
#include <numeric>

using namespace kiln;

/// Activations are 0 to 255, and weights -127 to 127.
static constexpr double kActivationSteps = 255;
static constexpr float kHighestWeight = 127;

/// Later inputs will exceed the samples' range, and clipping an outlier costs
/// far more than a third of a bit does.
static constexpr double kHeadroom = 1.25;

/// A channel's step follows this power of its range. The rest of the difference
/// between channels would only move to the weights, except where each channel
/// has weights of its own.
static constexpr double kSmoothing = 0.5, kDepthwiseSmoothing = 0.75;

/// A channel that the samples hardly excite counts as having this share of the
/// mean range.
static constexpr double kLeastRange = 0.25;

/// A channel with small weights may have coarse steps, up to a point.
static constexpr double kLeastInfluence = 1e-3;

/// Keeps factors and their reciprocals normal.
static constexpr double kLeastStep = 0x1p-100;

/// Calls `visit` on each row of the weights of a `dot`, [channels, outputs], or
/// a `conv`, [groups, taps..., channels, outputs]. It takes where the row
/// starts, the operand's channel, and the result's first channel.
static void forEachRow(ArrayRef<int64_t> shape,
                       function_ref<void(int64_t, int64_t, int64_t)> visit) {
  int64_t width = shape.back(), channels = shape.drop_back().back();
  int64_t rows = llvm::product_of(shape.drop_back());
  int64_t rowsPerGroup = shape.size() == 2 ? rows : rows / shape.front();
  for (int64_t row : llvm::seq(rows)) {
    int64_t group = row / rowsPerGroup;
    visit(row * width, group * channels + row % channels, group * width);
  }
}

static int64_t countOutputs(ArrayRef<int64_t> shape) {
  return shape.back() * (shape.size() == 2 ? 1 : shape.front());
}

/// Raises the number of each channel to the largest share that one of its
/// weights has of the largest weight of the same output.
static void addInfluence(const Tensor &weights,
                         std::vector<double> &influence) {
  ArrayRef<int64_t> shape = weights.getShape();
  const float *values = weights.getValues<float>().data();
  std::vector<float> largest(countOutputs(shape), kLeastStep);
  forEachRow(shape, [&](int64_t start, int64_t, int64_t first) {
    for (int64_t i = 0; i < shape.back(); ++i)
      largest[first + i] =
          std::max(largest[first + i], std::fabs(values[start + i]));
  });
  forEachRow(shape, [&](int64_t start, int64_t channel, int64_t first) {
    float share = 0;
    for (int64_t i = 0; i < shape.back(); ++i)
      share =
          std::max(share, std::fabs(values[start + i]) / largest[first + i]);
    influence[channel] = std::max<double>(influence[channel], share);
  });
}

/// The step of each channel, up to a common factor.
static std::vector<double>
getRelativeSteps(const QuantizationPlan::Activation &activation,
                 const ChannelRanges &ranges, ArrayRef<Tensor> weights) {
  std::vector<double> steps;
  for (auto [low, high] : llvm::zip_equal(ranges.lowest, ranges.highest))
    steps.push_back(std::max(-low, high));
  double mean = std::reduce(steps.begin(), steps.end()) / double(steps.size());
  if (activation.isUniform || mean == 0) {
    llvm::fill(steps, 1);
    return steps;
  }
  // A residual sum needs even the channels that the weights ignore.
  std::vector<double> influence(
      steps.size(), activation.hasOtherReaders ? 1 : kLeastInfluence);
  for (const Tensor &layer : weights)
    addInfluence(layer, influence);
  double power =
      activation.isOnlyReadDepthwise ? kDepthwiseSmoothing : kSmoothing;
  for (auto [step, share] : llvm::zip_equal(steps, influence))
    step =
        std::pow(std::max(step / mean, kLeastRange), power) / std::sqrt(share);
  return steps;
}

std::optional<ActivationLevels>
kiln::chooseLevels(const QuantizationPlan::Activation &activation,
                   const ChannelRanges &ranges, ArrayRef<Tensor> weights) {
  for (double x : llvm::concat<const double>(ranges.lowest, ranges.highest))
    if (!std::isfinite(x))
      return std::nullopt;
  std::vector<double> steps = getRelativeSteps(activation, ranges, weights);
  // Zero must be a level, for padding and for what a ReLU leaves.
  double lowest = 0, highest = 0;
  for (auto [step, low, high] :
       llvm::zip_equal(steps, ranges.lowest, ranges.highest)) {
    lowest = std::min(lowest, low / step * kHeadroom);
    highest = std::max(highest, high / step * kHeadroom);
  }
  double unit = (highest - lowest) / kActivationSteps;
  if (unit < kLeastStep)
    return std::nullopt;
  Tensor factors(DType::F32, std::ssize(steps));
  for (auto [factor, step] :
       llvm::zip_equal(factors.getMutableValues<float>(), steps))
    factor = float(1 / (step * unit));
  return ActivationLevels{factors, std::lround(-lowest / unit)};
}

static float getScale(float largest) {
  return largest >= kLeastStep ? largest / kHighestWeight : 1;
}

static int8_t getLevel(float x) { return int8_t(x + std::copysign(0.5f, x)); }

WeightLevels kiln::quantizeWeights(const Tensor &weights,
                                   const ActivationLevels &operand,
                                   const ChannelMoments &moments) {
  ArrayRef<int64_t> shape = weights.getShape();
  int64_t width = shape.back();
  int64_t outputs = countOutputs(shape);
  WeightLevels result = {Tensor(DType::I8, shape), Tensor(DType::F32, outputs),
                         Tensor(DType::F32, outputs)};
  const float *values = weights.getValues<float>().data();
  ArrayRef<float> factors = operand.factors.getValues<float>();
  int8_t *levels = result.levels.getMutableValues<int8_t>().data();
  float *correction = result.correction.getMutableValues<float>().data();
  MutableArrayRef<float> scales = result.scales.getMutableValues<float>();

  forEachRow(shape, [&](int64_t start, int64_t channel, int64_t first) {
    float step = 1 / factors[channel], *largest = scales.data() + first;
    for (int64_t i = 0; i < width; ++i)
      largest[i] = std::max(largest[i], std::fabs(values[start + i] * step));
  });
  llvm::transform(scales, scales.begin(), getScale);

  // The forecast takes the channels to be independent.
  double signal = 0, noise = 0;
  forEachRow(shape, [&](int64_t start, int64_t channel, int64_t first) {
    float factor = factors[channel], step = 1 / factor;
    auto mean = float(moments.mean[channel]);
    const float *scale = scales.data() + first;
    double squares = 0, squaredErrors = 0;
    for (int64_t i = 0; i < width; ++i) {
      float weight = values[start + i];
      levels[start + i] = getLevel(weight * step / scale[i]);
      float error = weight - float(levels[start + i]) * scale[i] * factor;
      correction[first + i] += mean * error;
      squares += double(weight) * weight;
      squaredErrors += double(error) * error;
    }
    double variance = moments.variance[channel];
    signal += variance * squares;
    noise += variance * squaredErrors + squares * step * step / 12;
  });
  result.noise = signal > 0 ? noise / signal : 0;
  return result;
}

WeightLevels kiln::quantizeTable(const Tensor &table) {
  int64_t rows = table.getShape().front(), width = table.getShape().back();
  WeightLevels result = {Tensor(DType::I8, table.getShape()),
                         Tensor(DType::F32, rows), Tensor()};
  int8_t *level = result.levels.getMutableValues<int8_t>().data();
  double signal = 0, noise = 0;
  for (auto [row, scale] :
       llvm::enumerate(result.scales.getMutableValues<float>())) {
    ArrayRef<float> values = table.getValues<float>().slice(row * width, width);
    auto [lowest, highest] = std::ranges::minmax(values);
    scale = getScale(std::max(-lowest, highest));
    for (float value : values) {
      *level = getLevel(value / scale);
      double error = value - float(*level++) * scale;
      signal += double(value) * value;
      noise += error * error;
    }
  }
  result.noise = signal > 0 ? noise / signal : 0;
  return result;
}

Tensor kiln::restoreWeights(const WeightLevels &weights,
                            const ActivationLevels *operand) {
  ArrayRef<int64_t> shape = weights.levels.getShape();
  int64_t width = shape.back();
  Tensor restored(DType::F32, shape);
  float *values = restored.getMutableValues<float>().data();
  const int8_t *levels = weights.levels.getValues<int8_t>().data();
  const float *scales = weights.scales.getValues<float>().data();
  forEachRow(shape, [&](int64_t start, int64_t channel, int64_t first) {
    float factor = operand ? operand->factors.getValues<float>()[channel]
                           : scales[channel];
    for (int64_t i = 0; i < width; ++i)
      values[start + i] =
          float(levels[start + i]) * (operand ? scales[first + i] : 1) * factor;
  });
  return restored;
}
