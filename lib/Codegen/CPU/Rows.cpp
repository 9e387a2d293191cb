//===- Rows.cpp - Vectors along the last reduction loop -------------------===//

#include "Generators.h"

#include "kiln/Codegen/Common/Arithmetic.h"

namespace kiln::codegen::cpu {

/// Independent accumulators, to hide the latency of a reduction's combiner.
static constexpr int64_t kAccumulators = 4;

void generateRows(NestEmitter &n) {
  int64_t firstLoop = n.nest.parallelCount, lastLoop = std::ssize(n.sizes) - 1;
  SmallVector<Range> ranges = n.getReductionRanges();
  Range row = ranges.pop_back_val();
  int64_t count = std::clamp<int64_t>(
      row.end.asConstant().value_or(INT64_MAX) / n.width, 1, kAccumulators);

  auto emitItem = [&](ArrayRef<Int> item) {
    SmallVector<Int> origin(item);
    origin.resize(n.sizes.size());
    auto forEachVector = [&](int64_t atOnce, ValueRange carried,
                             NestEmitter::VectorBody body) {
      return n.forEachIndex(origin, firstLoop, ranges, /*maxCopies=*/1, carried,
                            [&](ArrayRef<Int> indices, ValueRange values) {
                              return n.forEachVector(indices, lastLoop, row,
                                                     atOnce, values, body);
                            });
    };

    Values reduced;
    for (const Stage &stage : n.nest.reductions) {
      Values sums =
          forEachVector(count, Values(count, n.getIdentity(stage)),
                        [&](ArrayRef<Point> points, ValueRange current) {
                          Values next = current;
                          for (auto [point, sum] : llvm::zip(points, next))
                            sum = n.accumulate(stage, point, reduced, sum);
                          return next;
                        });
      auto combine = [&](Value x, Value y) {
        return emitArithmetic(n.e, stage.getCombiner(), {x, y});
      };
      for (size_t i = 0; i + 1 < sums.size(); i += 2)
        sums.push_back(combine(sums[i], sums[i + 1]));
      reduced.push_back(reduceLanes(n.e, sums.back(), combine));
    }

    if (!n.nest.storesEveryPoint)
      return n.storeResult({origin, std::nullopt}, reduced);
    forEachVector(1, {}, [&](ArrayRef<Point> points, ValueRange) {
      n.storeResult(points.front(), reduced);
      return Values();
    });
  };

  // Combining the lanes is a chain of dependent instructions.
  Int cycles =
      n.estimateCycles() / n.width + 20 * std::ssize(n.nest.reductions);
  n.e.forEachItem(ArrayRef(n.sizes).take_front(firstLoop), cycles, emitItem);
}

} // namespace kiln::codegen::cpu
