//===- MergeChecks.cpp - One status for many checks -----------------------===//

#include "Kiln/IR/Extern.h"
#include "Kiln/IR/Placement.h"
#include "Kiln/IR/Search.h"
#include "Kiln/Placement/Passes.h"
#include "Kiln/Transforms/Regions.h"

namespace kiln {
#define GEN_PASS_DEF_MERGECHECKS
#include "Kiln/Placement/Passes.h.inc"
} // namespace kiln

using namespace kiln;

static bool isOnGPU(CheckOp check) {
  Operation *source = skipViews(check.getCondition()).getDefiningOp();
  return source && hasOwnDevice(source) && isOnGPU(source);
}

/// Moves `checks` to just before `position`. They keep their order, so the same
/// one fails first.
static void merge(ArrayRef<CheckOp> checks, Operation *position) {
  OpBuilder builder(position);
  Value allPassed;
  for (CheckOp check : checks) {
    if (!isOnGPU(check))
      continue;
    Value passed = check.getCondition();
    allPassed = allPassed ? AndOp::create(builder, allPassed.getLoc(),
                                          allPassed, passed)
                          : passed;
  }
  if (!allPassed)
    return;

  auto branch = IfOp::create(builder, allPassed.getLoc(), mlir::TypeRange(),
                             allPassed, builder.getArrayAttr({}));
  builder.createBlock(&branch.getThenRegion());
  for (CheckOp check : checks)
    if (!isOnGPU(check))
      builder.clone(*check);
  YieldOp::create(builder, branch.getLoc());
  builder.createBlock(&branch.getElseRegion());
  Operation *end = YieldOp::create(builder, branch.getLoc());
  for (CheckOp check : checks)
    check->moveBefore(end);
}

static void mergeInBlock(mlir::Block &block) {
  SmallVector<CheckOp> checks;
  for (Operation &op : block) {
    if (auto check = dyn_cast<CheckOp>(op)) {
      checks.push_back(check);
    } else if (!checks.empty() &&
               (isControlFlow(&op) || isa<BindOp, ExternOp, WriteOp>(op) ||
                &op == block.getTerminator())) {
      // A variable can be updated in place only once nothing can fail.
      merge(checks, isa<WriteOp>(op) ? checks.back()->getNextNode() : &op);
      checks.clear();
    }
  }
}

namespace {
struct MergeChecks : impl::MergeChecksBase<MergeChecks> {
  void runOnOperation() override {
    SmallVector<mlir::Block *> blocks;
    getOperation().walk([&](mlir::Block *block) { blocks.push_back(block); });
    llvm::for_each(llvm::make_pointee_range(blocks), mergeInBlock);
  }
};
} // namespace
