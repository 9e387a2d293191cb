//===- Options.h - What a training step does ------------------------------===//

#ifndef KILN_TRAINING_OPTIONS_H
#define KILN_TRAINING_OPTIONS_H

#include "kiln/Support/LLVM.h"

#include <optional>
#include <string>

namespace kiln {

inline constexpr StringRef kTrainStepName = "train_step";
/// An internal f32 scalar, which the host may change between steps.
inline constexpr llvm::StringLiteral kLearningRateVariable =
    "kiln.learning_rate";
/// An internal i64 scalar: the number of steps that have succeeded.
inline constexpr llvm::StringLiteral kStepVariable = "kiln.step";
/// In a step that scales its loss, an internal f32 scalar, and an i64 one that
/// counts the steps since that changed.
inline constexpr llvm::StringLiteral kLossScaleVariable = "kiln.loss_scale",
                                     kLossScaleAgeVariable =
                                         "kiln.loss_scale.age";

enum class OptimizerKind : uint8_t { Adam, AdamW, SGD, Momentum };

/// The formulas and defaults are PyTorch's, but for `momentum`.
struct OptimizerOptions {
  OptimizerKind kind = OptimizerKind::Adam;
  double learningRate = 1e-3;
  /// By default 0.01 for AdamW, and else 0.
  std::optional<double> weightDecay;
  /// Scales the gradients down to this norm, taken over all of them.
  std::optional<double> clipNorm;
  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;
  double momentum = 0.9;
  /// For f16: scales the loss, and skips a step whose gradients overflow.
  bool scalesLoss = false;
};

enum class LossKind : uint8_t { CrossEntropy, MeanSquaredError, Tensor };

struct TrainingOptions {
  LossKind loss = LossKind::CrossEntropy;
  /// The tensor that the loss is on, or is the sum of. If empty, the only
  /// output.
  std::string tensor;
  OptimizerOptions optimizer;
  /// The patterns of `--trainable` and `--freeze`.
  SmallVector<std::string> trainable, frozen;
  /// `--distributed`: each of several ranks has a part of the batch.
  bool isDistributed = false;
};

} // namespace kiln

#endif // KILN_TRAINING_OPTIONS_H
