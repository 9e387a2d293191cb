//===- QuantizationPlan.h - What to store in 8 bits -----------------------===//

#ifndef KILN_DIALECTS_KILN_PRECISION_QUANTIZATIONPLAN_H
#define KILN_DIALECTS_KILN_PRECISION_QUANTIZATIONPLAN_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// The tensors of an entry that calibration quantizes. Equal entries have equal
/// plans, so an index means the same in a copy.
struct QuantizationPlan {
  /// A tensor that layers read, at most through ops that keep its channels.
  struct Activation {
    Value value;
    /// Whether only its levels are stored, for all of its readers. Otherwise it
    /// is the very operand of its layers, which alone read the levels.
    bool isShared = false;
    /// Whether anything but its layers reads the levels.
    bool hasOtherReaders = false;
    /// Whether its channels must have one scale, so that layers with the same
    /// weights can keep one copy of them.
    bool isUniform = false;
    bool isOnlyReadDepthwise = true;
    /// Indices into `layers`.
    SmallVector<size_t, 2> readers = {};
  };

  /// A `dot` or `conv` with constant weights, or an embedding's `gather`.
  struct Layer {
    Operation *op;
    /// An index into `activations`. An embedding has none.
    std::optional<size_t> activation;

    mlir::OpOperand &getWeights() const {
      return op->getOpOperand(activation ? 1 : 0);
    }
  };

  /// Expects the output of `buildGraphRaisingPipeline`, with constants folded.
  explicit QuantizationPlan(mlir::func::FuncOp entry);

  SmallVector<Activation> activations;
  SmallVector<Layer> layers;
  /// The `dot`s and `conv`s in floats that are no layers.
  SmallVector<Operation *> leftOut;
};

/// Whether each element of `op`'s result is one from the same channel, the last
/// axis, of its operand: so that `op` can work on levels instead.
bool keepsChannels(Operation *op);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PRECISION_QUANTIZATIONPLAN_H
