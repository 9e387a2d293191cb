//===- Levels.h - From statistics to 8-bit levels -------------------------===//
//
// Channels of an activation differ in range, by a hundred times in a
// transformer, but a contraction needs one scale along its sum. So each channel
// is multiplied by a factor of its own, and the weights that meet it are
// divided by that before they get a scale for each output.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_DIALECTS_KILN_PRECISION_LEVELS_H
#define KILN_DIALECTS_KILN_PRECISION_LEVELS_H

#include "Kiln/Precision/QuantizationPlan.h"

#include <vector>

namespace kiln {

/// Each has a number for each channel.
struct ChannelRanges {
  std::vector<double> lowest, highest;
};
struct ChannelMoments {
  std::vector<double> mean, variance;
  /// The elements that each channel has had.
  double count = 0;
};

/// An element's level is `round(x * factors[channel]) + zeroPoint`, in ui8.
struct ActivationLevels {
  Tensor factors;
  int64_t zeroPoint;
};

/// A weight, divided by its channel's factor, is about its i8 level times the
/// scale of its output. For an embedding each row has a scale.
struct WeightLevels {
  Tensor levels, scales;
  /// Added to each output, so that rounding the weights leaves its mean alone.
  Tensor correction;
  /// A forecast of the layer's squared error over its output's variance.
  double noise = 0;
};

/// For each activation and layer of a plan. One without stays in f32.
struct Levels {
  std::vector<std::optional<ActivationLevels>> activations;
  std::vector<std::optional<WeightLevels>> layers;
};

/// `weights` are those of the layers that read the activation. Gives nothing if
/// a range is not finite, as when no sample has reached it.
std::optional<ActivationLevels>
chooseLevels(const QuantizationPlan::Activation &activation,
             const ChannelRanges &ranges, ArrayRef<Tensor> weights);

/// `weights` are those of a `dot` or `conv` whose operand has `moments`.
WeightLevels quantizeWeights(const Tensor &weights,
                             const ActivationLevels &operand,
                             const ChannelMoments &moments);
WeightLevels quantizeTable(const Tensor &table);

/// The weights in f32 that the levels amount to. A table has no `operand`.
Tensor restoreWeights(const WeightLevels &weights,
                      const ActivationLevels *operand);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PRECISION_LEVELS_H
