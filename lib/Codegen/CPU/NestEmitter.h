//===- NestEmitter.h - The stages of a nest, on vectors -------------------===//

#ifndef KILN_LIB_CODEGEN_CPU_NESTEMITTER_H
#define KILN_LIB_CODEGEN_CPU_NESTEMITTER_H

#include "KernelEmitter.h"

#include "kiln/Codegen/Common/Arithmetic.h"

namespace kiln::codegen::cpu {

/// `computeColumns` unrolls a window up to this many taps.
inline constexpr int64_t kMaxUnrolledTaps = 9;

/// The padded axes that the first reduction of `nest` slides along.
ArrayRef<WindowAxis> getWindowAxes(const LoopNest &nest);

/// Covers the loops of a nest with native vectors.
class NestEmitter : public StageEmitter {
public:
  NestEmitter(KernelEmitter &e, const LoopNest &nest);

  Value getIdentity(const Stage &stage) {
    return splat(e, emitConstant(e, stage.identity), width);
  }

  /// The taps of output `output` that are inside the input.
  Range getValidTaps(const WindowAxis &axis, Int output) const;

  /// Computes and stores the output at `points`, whose lanes run along a
  /// parallel loop. The reduction loops run over `ranges`, once for all the
  /// points. An unrolled tap that is known to be in the padding is left out.
  void computeColumns(ArrayRef<Point> points, ArrayRef<Range> ranges);

  /// Covers `range` of `loop` with vectors: `count` at a time while there are
  /// enough, then one at a time, and then a partial one.
  using VectorBody = function_ref<Values(ArrayRef<Point> points, ValueRange)>;
  Values forEachVector(ArrayRef<Int> indices, int64_t loop, Range range,
                       int64_t count, ValueRange carried, VectorBody body);

  /// A rough cost of one vector of output, its reductions included.
  Int estimateCycles() const;

  KernelEmitter &e;
  /// The lanes in a vector.
  int64_t width;
};

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_NESTEMITTER_H
