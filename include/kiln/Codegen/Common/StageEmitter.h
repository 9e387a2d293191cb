//===- StageEmitter.h - The stages of a nest, at one point ----------------===//

#ifndef KILN_CODEGEN_COMMON_STAGEEMITTER_H
#define KILN_CODEGEN_COMMON_STAGEEMITTER_H

#include "kiln/Codegen/Common/LoopNest.h"
#include "kiln/Codegen/Common/Vectors.h"

namespace kiln::codegen {

/// Writes a function that has the arguments of a kernel.
class KernelBody : public Emitter {
public:
  using Emitter::Emitter;

  /// The pointer or i64 for an argument of the kernel, or null for other
  /// values.
  virtual Value lookUp(Value argument) = 0;
  virtual Int getSize(mlir::OpFoldResult size) = 0;
};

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
/// in which points are visited, and this class computes at them. Where there is
/// a `loaded`, it may hold some of the inputs already, and null for the others.
class StageEmitter {
public:
  StageEmitter(KernelBody &e, const LoopNest &nest);

  /// The address of the element, or of the first lane, at `indices`.
  Value getAddress(const Access &access, ArrayRef<Int> indices);
  Int getPosition(const Access &access, ArrayRef<Int> indices);
  Value load(const Access &access, const Point &point);
  /// Stores to the output.
  void store(Value value, const Point &point);

  /// The inputs of `stage` at `point`. `reduced` has the results of the earlier
  /// reductions.
  Values getInputs(const Stage &stage, const Point &point, ValueRange reduced,
                   ArrayRef<Value> loaded = {});
  /// What `stage` yields at `point`.
  Values evaluate(const Stage &stage, const Point &point, ValueRange reduced,
                  Value accumulator, ArrayRef<Value> loaded = {});
  /// Folds the element at `point` into `accumulator`.
  Value accumulate(const Stage &stage, const Point &point, ValueRange reduced,
                   Value accumulator, ArrayRef<Value> loaded = {});
  /// Computes and stores the output at `point`.
  void storeResult(const Point &point, ValueRange reduced,
                   ArrayRef<Value> loaded = {});

  /// The whole of each reduction loop.
  SmallVector<Range> getReductionRanges() const;

  /// Nests the loops from `firstLoop` on over `ranges`. Short innermost loops
  /// are unrolled while the copies of `body` number at most `maxCopies`.
  using NestBody = function_ref<Values(ArrayRef<Int> indices, ValueRange)>;
  Values forEachIndex(ArrayRef<Int> indices, int64_t firstLoop,
                      ArrayRef<Range> ranges, int64_t maxCopies,
                      ValueRange carried, NestBody body);

  const LoopNest &nest;
  SmallVector<Int> sizes;

private:
  KernelBody &e;
};

/// Evaluates the body of a linalg op at `point`. Arguments and results are
/// vectors, or scalars where they are the same in every lane.
Values vectorizeBody(KernelBody &e, mlir::Block &body, const Point &point,
                     ValueRange arguments);

/// The same for just `value`, and the ops of its block that come before it.
Value vectorizeValue(KernelBody &e, Value value, const Point &point,
                     ValueRange arguments);

} // namespace kiln::codegen

#endif // KILN_CODEGEN_COMMON_STAGEEMITTER_H
