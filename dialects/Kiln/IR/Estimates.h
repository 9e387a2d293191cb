//===- Estimates.h - Rough sizes, for choosing among rewrites -------------===//

#ifndef KILN_DIALECTS_KILN_IR_ESTIMATES_H
#define KILN_DIALECTS_KILN_IR_ESTIMATES_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// What an open dimension is taken to be, unless a pass knows better.
inline constexpr int64_t kTypicalDimension = 64;

/// The product of `sizes` when every symbol is `typical`, as a double so that
/// it cannot overflow. An open size counts as at least 1.
inline double estimateCount(ArrayRef<Dim> sizes,
                            int64_t typical = kTypicalDimension) {
  double count = 1;
  for (Dim size : sizes)
    count *=
        double(size.isConstant()
                   ? size.getConstantTerm()
                   : std::max<int64_t>(
                         size.evaluate([&](StringRef) { return typical; }), 1));
  return count;
}

/// Sizes whose product is about the number of terms in each element that a
/// contraction or pool gives. Any other op has none.
inline Shape getDepth(Operation *op) {
  if (auto dot = dyn_cast<DotOp>(op))
    return {getShape(dot.getLhs()).back()};
  if (auto conv = dyn_cast<ConvOp>(op))
    return Shape(getShape(conv.getFilter()).drop_front().drop_back());
  if (auto pool = dyn_cast<PoolOp>(op))
    return Shape(pool.getSizes());
  if (auto attention = dyn_cast<AttentionOp>(op))
    return {2, getShape(attention.getKey()).drop_back().back()};
  return {};
}

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_ESTIMATES_H
