//===- LoopNest.h - A linalg kernel, as generators see it -----------------===//

#ifndef KILN_CODEGEN_COMMON_LOOPNEST_H
#define KILN_CODEGEN_COMMON_LOOPNEST_H

#include "kiln/Support/LLVM.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln {

/// An axis of an operand that a window slides along, past its ends. Only the
/// coordinates `outputLoop * step + tapLoop * dilation - low` in `[0, size)`
/// are in memory; the rest are the identity of the reduction.
struct WindowAxis {
  int64_t outputLoop, tapLoop;
  int64_t step, dilation;
  mlir::OpFoldResult low, size, stride;
};

/// A loop whose index `i` is at `i / width * stride + i % width * step`.
struct PackedAxis {
  int64_t loop, width;
  mlir::OpFoldResult stride;
  int64_t step = 1;
};

/// Where an operand's element is at each point of the loops: at `offset`, plus
/// each index times its stride, plus the parts of the window and packed axes.
struct Access {
  mlir::Value buffer;
  mlir::OpFoldResult offset;
  SmallVector<mlir::OpFoldResult> strides;
  SmallVector<WindowAxis, 0> windowAxes;
  std::optional<PackedAxis> packedAxis;

  mlir::Type getElementType() const;
  int64_t getElementBytes() const {
    return getElementType().getIntOrFloatBitWidth() / 8;
  }
  bool dependsOn(int64_t loop) const;
  bool isContiguousAlong(int64_t loop) const;
  /// Whether it is contiguous along `across`, and has a stride along `along`.
  bool isTransposed(int64_t across, int64_t along) const {
    return isContiguousAlong(across) && dependsOn(along) &&
           !isContiguousAlong(along);
  }
};

/// One linalg.generic.
struct Stage {
  /// An argument of the body: an element in memory, the result of an earlier
  /// reduction or of another op, or none of these if it is unused.
  struct Input {
    std::optional<Access> memory;
    std::optional<int64_t> reduction;
    mlir::Operation *producer = nullptr;
  };
  mlir::Block *body = nullptr;
  SmallVector<Input, 2> inputs;
  /// For a reduction: the accumulator's first value.
  mlir::TypedAttr identity;
  /// Whether the body yields a second value, which later stages read from the
  /// output.
  bool keepsValue = false;

  /// The op that folds an element into the accumulator.
  mlir::Operation *getCombiner() const {
    return body->getTerminator()->getOperand(0).getDefiningOp();
  }
};

/// A kernel that `kiln-to-sched` wrote in linalg. For each point of the
/// parallel loops, the reductions run in turn over all the other loops, and
/// then `result` gives the output.
struct LoopNest {
  SmallVector<mlir::OpFoldResult> sizes;
  int64_t parallelCount = 0;
  SmallVector<Stage, 1> reductions;
  Stage result;
  Access output;
  /// Whether `result` runs over the reduction loops too.
  bool storesEveryPoint = false;

  int64_t getLoopCount() const { return std::ssize(sizes); }

  /// The op in the only reduction's body that multiplies, if this is a float
  /// `dot` or `conv`, or any sum of integer products.
  mlir::Operation *getProduct() const;

  /// The element that `factor`, an operand of the product, is or is widened
  /// from. Null if it is computed in another way.
  const Access *getSource(mlir::Value factor) const;

  /// The two operands, if this is a float `dot` or `conv` of what is in memory.
  std::optional<std::array<const Access *, 2>> getFactors() const;

  /// Reads `kernel`, unless it is not written in linalg.
  static std::optional<LoopNest> read(mlir::func::FuncOp kernel);
};

/// Whether `nest` has reductions, and vectors are better off along its last
/// loop than along its last parallel one.
bool reducesRows(const LoopNest &nest);

} // namespace kiln

#endif // KILN_CODEGEN_COMMON_LOOPNEST_H
