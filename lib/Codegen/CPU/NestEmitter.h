//===- NestEmitter.h - The stages of a nest, on vectors -------------------===//

#ifndef KILN_LIB_CODEGEN_CPU_NESTEMITTER_H
#define KILN_LIB_CODEGEN_CPU_NESTEMITTER_H

#include "KernelEmitter.h"
#include "Vectors.h"

#include "kiln/Codegen/Common/LoopNest.h"

namespace kiln::codegen::cpu {

/// One index for each loop. The lanes of a vector are that point and those
/// after it along `vectorLoop`; without one, values are scalars.
struct Point {
  SmallVector<Int> indices;
  std::optional<int64_t> vectorLoop;
  Lanes lanes = {1, 1};
};

/// The indices `[begin, end)` of a loop.
struct Range {
  Int begin, end;
};

/// What all generators of linalg kernels share. A generator chooses the order
/// in which points are visited, and this class computes at them.
class NestEmitter {
public:
  NestEmitter(KernelEmitter &e, const LoopNest &nest);

  /// The address of the element, or of the first lane, at `indices`.
  Value getAddress(const Access &access, ArrayRef<Int> indices);
  Int getPosition(const Access &access, ArrayRef<Int> indices);
  Value load(const Access &access, const Point &point);

  /// Folds the element at `point` into `accumulator`. `reduced` has the results
  /// of the earlier reductions.
  Value accumulate(const Stage &stage, const Point &point, ValueRange reduced,
                   Value accumulator);
  Value getIdentity(const Stage &stage);
  /// Computes and stores the output at `point`. `loaded` may hold some of the
  /// inputs already, and null for the others.
  void storeResult(const Point &point, ValueRange reduced,
                   ArrayRef<Value> loaded = {});

  /// Computes and stores the output at `points`, whose lanes run along a
  /// parallel loop. The reduction loops run over `ranges`, once for all the
  /// points.
  void computeColumns(ArrayRef<Point> points, ArrayRef<Range> ranges);

  /// The whole of each reduction loop.
  SmallVector<Range> getReductionRanges() const;

  /// Nests the loops from `firstLoop` on over `ranges`. Short innermost loops
  /// are unrolled while the copies of `body` number at most `maxCopies`.
  using NestBody = function_ref<Values(ArrayRef<Int> indices, ValueRange)>;
  Values forEachIndex(ArrayRef<Int> indices, int64_t firstLoop,
                      ArrayRef<Range> ranges, int64_t maxCopies,
                      ValueRange carried, NestBody body);

  /// Covers `range` of `loop` with vectors: `count` at a time while there are
  /// enough, then one at a time, and then a partial one.
  using VectorBody = function_ref<Values(ArrayRef<Point> points, ValueRange)>;
  Values forEachVector(ArrayRef<Int> indices, int64_t loop, Range range,
                       int64_t count, ValueRange carried, VectorBody body);

  /// A rough cost of one vector of output, its reductions included.
  Int estimateCycles() const;

  KernelEmitter &e;
  const LoopNest &nest;
  SmallVector<Int> sizes;
  /// The lanes in a vector.
  int64_t width;

private:
  void store(Value value, const Point &point);
  Values evaluate(const Stage &stage, const Point &point, ValueRange reduced,
                  Value accumulator, ArrayRef<Value> loaded = {});
};

/// Evaluates the body of a linalg op at `point`. Arguments and results are
/// vectors, or scalars where they are the same in every lane.
Values vectorizeBody(KernelEmitter &e, mlir::Block &body, const Point &point,
                     ValueRange arguments);

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_NESTEMITTER_H
