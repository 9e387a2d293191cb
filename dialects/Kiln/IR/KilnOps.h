//===- KilnOps.h - The ops of the kiln dialect ----------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_KILNOPS_H
#define KILN_DIALECTS_KILN_IR_KILNOPS_H

#include "Kiln/IR/KilnTypes.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace kiln {

/// Where the windows of a `conv` or `pool` lie, along each spatial axis: tap t
/// of output o is at `o * stride + t * dilation - low`, and the input is
/// followed by `high` elements of padding.
struct Window {
  SmallVector<int64_t> strides, dilations;
  Shape low, high;

  /// The number of windows of `taps` taps along spatial axis `axis`.
  Dim getOutputSize(int64_t axis, Dim inputSize, Dim taps) const;
};

namespace trait {

LogicalResult verifySameShapes(Operation *op);

template <typename ConcreteType>
struct Elementwise : mlir::OpTrait::TraitBase<ConcreteType, Elementwise> {
  static LogicalResult verifyTrait(Operation *op) {
    return verifySameShapes(op);
  }
};

template <typename ConcreteType>
struct View : mlir::OpTrait::TraitBase<ConcreteType, View> {};

template <typename ConcreteType>
struct Composite : mlir::OpTrait::TraitBase<ConcreteType, Composite> {};

} // namespace trait

inline bool isElementwise(Operation *op) {
  return op && op->hasTrait<trait::Elementwise>();
}
inline bool isView(Operation *op) { return op && op->hasTrait<trait::View>(); }

/// The name of the model's node that an op at `location` came from, or "".
StringRef getNodeName(Location location);

} // namespace kiln

#define GET_OP_CLASSES
#include "Kiln/IR/KilnOps.h.inc"

#endif // KILN_DIALECTS_KILN_IR_KILNOPS_H
