//===- Teams.cpp - Threads that work along one axis together --------------===//

#include "Teams.h"

#include "mlir/IR/TypeUtilities.h"

namespace arith = mlir::arith;

namespace kiln::codegen::cuda {

int64_t TeamLayout::getSharedBytes(int64_t bytes) const {
  if ((columns * members).asConstant().value_or(threads) <= kWarpSize)
    return 0;
  return threads / kWarpSize * columns.asConstant().value_or(kWarpSize) * bytes;
}

Team::Team(KernelEmitter &e, const TeamLayout &layout)
    : e(e), columns(layout.columns), span(columns * layout.members),
      lanes(min(span, kWarpSize)) {
  Int thread = e.getThread();
  number = e.getBlock() * layout.getTeamsPerBlock() + thread / span * columns +
           (thread & (columns - 1));
  member = (thread & (span - 1)) / columns;
}

Value Team::forEachDistance(Value value,
                            function_ref<Value(Value, int64_t)> step) {
  for (int64_t distance = 1; distance < kWarpSize; distance *= 2) {
    Value isInTeam =
        e.both(e.isLess(columns, distance + 1), e.isLess(distance, lanes));
    value = e.when(isInTeam, value,
                   [&] { return Values{step(value, distance)}; })[0];
  }
  return value;
}

Values Team::foldWarps(Value value, ValueRange carried,
                       function_ref<Values(Int, Value, ValueRange)> fold) {
  Type type = value.getType(), stored = type;
  if (mlir::getElementTypeOrSelf(type).isInteger(1)) {
    stored = withElementType(type, e.getI8Type());
    value = arith::ExtUIOp::create(e, stored, value);
  }
  Int thread = e.getThread();
  auto getAddress = [&](Int warp) {
    return e.advance(e.getSharedMemory(), stored,
                     warp * columns + (thread & (columns - 1)));
  };
  e.when(e.isLess(kWarpSize - 1 - columns, thread % kWarpSize),
         [&] { e.store(value, getAddress(thread / kWarpSize)); });
  e.barrier();
  Int first = (thread - (thread & (span - 1))) / kWarpSize;
  Values results = e.unroll(
      0, span / kWarpSize, 8, carried, [&](Int warp, ValueRange values) {
        Value part = e.load(stored, getAddress(first + warp));
        if (stored != type)
          part = arith::TruncIOp::create(e, type, part);
        return fold(first + warp, part, values);
      });
  // The next use overwrites the same places.
  e.barrier();
  return results;
}

Value Team::reduce(Value value, Value identity, Combine combine) {
  value = forEachDistance(value, [&](Value own, int64_t distance) {
    return combine(own, e.shuffleXor(own, distance));
  });
  return e.when(e.isLess(kWarpSize, span), value, [&] {
    return foldWarps(value, identity, [&](Int, Value part, ValueRange sum) {
      return Values{combine(sum[0], part)};
    });
  })[0];
}

Team::Scan Team::scan(Value value, Value carry, Combine combine) {
  Int lane = e.getThread() & (lanes - 1);
  auto pick = [&](Value condition, Value x, Value y) -> Value {
    return arith::SelectOp::create(e, condition, x, y);
  };
  Value upToHere = forEachDistance(value, [&](Value own, int64_t distance) {
    return pick(e.isLess(lane, distance), own,
                combine(e.shuffleUp(own, distance), own));
  });

  Int lastLane = e.getThread() % kWarpSize - lane + (lanes - columns) +
                 (lane & (columns - 1));
  Value total = combine(carry, e.shuffleFrom(upToHere, lastLane));
  Values sums = e.when(e.isLess(kWarpSize, span), {carry, total}, [&] {
    return foldWarps(upToHere, {carry, carry},
                     [&](Int warp, Value part, ValueRange current) {
                       Value next = combine(current[1], part);
                       Value isBefore =
                           e.isLess(warp, e.getThread() / kWarpSize);
                       return Values{pick(isBefore, next, current[0]), next};
                     });
  });
  Value previous = e.shuffleUp(upToHere, columns % kWarpSize);
  return {pick(e.isLess(lane, columns), sums[0], combine(sums[0], previous)),
          sums[1]};
}

} // namespace kiln::codegen::cuda
