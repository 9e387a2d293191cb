//===- NestEmitter.h - The stages of a nest, in a GPU thread --------------===//

#ifndef KILN_LIB_CODEGEN_GPU_NESTEMITTER_H
#define KILN_LIB_CODEGEN_GPU_NESTEMITTER_H

#include "KernelEmitter.h"

namespace kiln::codegen::cuda {

/// Adds padding to what a StageEmitter does. Points with more than one lane
/// need what `isAligned` tests.
class NestEmitter : public StageEmitter {
public:
  NestEmitter(KernelEmitter &e, const LoopNest &nest)
      : StageEmitter(e, nest), e(e) {}

  ArrayRef<Int> getParallelSizes() const {
    return ArrayRef(sizes).take_front(nest.parallelCount);
  }
  ArrayRef<Int> getReductionSizes() const {
    return ArrayRef(sizes).drop_front(nest.parallelCount);
  }

  /// `width` lanes along `loop` from `indices`. Loops past those are at 0.
  Point getPoint(ArrayRef<Int> indices, int64_t loop = 0,
                 int64_t width = 1) const;
  /// Vector number `index` of the loops with `loopSizes`, as their indices.
  static SmallVector<Int> findVector(Int index, ArrayRef<Int> loopSizes,
                                     int64_t width);

  /// Whether the windows of `access` are in memory at `indices`, or null if it
  /// has none.
  Value isInside(const Access &access, ArrayRef<Int> indices);
  /// Reads `access` if `condition` holds or is null, and else gives
  /// `otherwise`.
  Value loadIf(Value condition, const Access &access, const Point &point,
               mlir::TypedAttr otherwise = nullptr);
  /// The same for an input of `stage`, whose padding is the stage's identity.
  Value loadPadded(const Stage &stage, const Access &access, const Point &point,
                   Value condition);
  /// The inputs of `stage`, as `evaluate` takes them, with padding supplied.
  /// Nothing is read unless `condition` holds or is null.
  Values loadInputs(const Stage &stage, const Point &point,
                    Value condition = nullptr);

  /// The first value of an accumulator with `width` lanes.
  Value getIdentity(const Stage &stage, int64_t width);
  Value combine(const Stage &stage, Value x, Value y);

  KernelEmitter &e;
};

} // namespace kiln::codegen::cuda

#endif // KILN_LIB_CODEGEN_GPU_NESTEMITTER_H
