//===- CompactScatters.cpp - Keeps sparse sums small ----------------------===//

#include "Kiln/Fusion/Passes.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Estimates.h"

namespace kiln {
#define GEN_PASS_DEF_COMPACTSCATTERS
#include "Kiln/Fusion/Passes.h.inc"
} // namespace kiln

using namespace kiln;

/// With fewer rows for each index, or shorter rows, little is saved.
static constexpr int64_t kMinRowsPerIndex = 4, kMinRowElements = 16;

/// What an open dimension of the indices is taken to be, for that comparison.
static constexpr int64_t kTypicalIndices = 32;

static bool isWorthCompacting(ScatterOp op) {
  std::optional<SmallVector<int64_t>> shape = asConstants(getShape(op));
  double count = estimateCount(getShape(op.getIndices()), kTypicalIndices);
  return shape && op.getAxis() == 0 && getSplatValue(op.getInput()) &&
         double(shape->front()) >= kMinRowsPerIndex * (count + 1) &&
         llvm::product_of(ArrayRef(*shape).drop_front()) >= kMinRowElements &&
         llvm::all_of(op->getUsers(), isElementwise);
}

static void compact(ScatterOp op) {
  mlir::ImplicitLocOpBuilder b(op.getLoc(), op);
  Value indices = op.getIndices();
  TensorType indexType = getTensorType(indices);
  Dim rows = getShape(op).front(), count = indexType.getNumElements();
  auto fill = [&](ArrayRef<Dim> shape, Dim value) {
    return BroadcastOp::create(b, SizeOp::create(b, value), shape,
                               llvm::to_vector(llvm::seq(std::ssize(shape))));
  };
  auto scatter = [&](Value input, Value at, Value updates,
                     CombinerAttr combiner) {
    return ScatterOp::create(b, input, at, updates, op.getAxisAttr(),
                             op.getBatchRankAttr(), combiner);
  };

  // Each row is stood for by the last index that names it, or else by `count`.
  Value positions =
      ReshapeOp::create(b, IotaOp::create(b, count), getShape(indices));
  Value places = scatter(fill(rows, count), indices, positions, nullptr);

  // An index out of range is clamped to another row, but must stay dropped.
  Value named = GatherOp::create(b, IotaOp::create(b, rows), indices, 0, 0);
  Value targets = SelectOp::create(
      b, CompareOp::create(b, Predicate::EQ, named, indices),
      GatherOp::create(b, places, indices, 0, 0), fill(getShape(indices), -1));
  Shape shape(getShape(op));
  shape.front() = count + 1;
  Value table =
      scatter(createSplat(b, op.getLoc(), shape, *getSplatValue(op.getInput())),
              targets, op.getUpdates(), op.getCombinerAttr());

  // A gather for each reader, so that each can be fused.
  while (!op->use_empty())
    op->user_begin()->replaceUsesOfWith(
        op, GatherOp::create(b, table, places, 0, 0));
  op.erase();
}

namespace {
struct CompactScatters : impl::CompactScattersBase<CompactScatters> {
  void runOnOperation() override {
    getOperation().walk([](ScatterOp op) {
      if (isWorthCompacting(op))
        compact(op);
    });
  }
};
} // namespace
