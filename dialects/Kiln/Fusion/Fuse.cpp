//===- Fuse.cpp - Groups ops into kernels ---------------------------------===//

#include "Kiln/Fusion/FusionPlan.h"
#include "Kiln/Fusion/Passes.h"

#include "mlir/IR/IRMapping.h"

namespace kiln {
#define GEN_PASS_DEF_FUSE
#include "Kiln/Fusion/Passes.h.inc"
} // namespace kiln

using namespace kiln;

static bool isInMemory(Value value) {
  Operation *op = value.getDefiningOp();
  return !op || isa<FusionOp>(op) || isStoredConstant(op);
}

/// Makes a fusion that computes `root` from the nearest tensors in memory.
static FusionOp createFusion(OpBuilder &builder, Value root) {
  auto fusion =
      FusionOp::create(builder, root.getLoc(), root.getType(), ValueRange());
  OpBuilder::InsertionGuard guard(builder);
  mlir::Block *body = builder.createBlock(&fusion.getRegion());

  mlir::IRMapping mapping;
  SmallVector<Value> pending = {root};
  while (!pending.empty()) {
    Value value = pending.back();
    if (mapping.contains(value)) {
      pending.pop_back();
    } else if (isInMemory(value)) {
      fusion.getInputsMutable().append(value);
      mapping.map(value, body->addArgument(value.getType(), value.getLoc()));
    } else {
      Operation *op = value.getDefiningOp();
      auto operands = op->getOperands();
      auto missing = llvm::find_if(
          operands, [&](Value operand) { return !mapping.contains(operand); });
      if (missing != operands.end()) {
        pending.push_back(*missing);
        continue;
      }
      builder.clone(*op, mapping);
      // Profiles and errors should name the op that does most of the work.
      if (isa<DotOp, ConvOp, PoolOp, ReduceOp>(op))
        fusion->setLoc(op->getLoc());
    }
  }
  YieldOp::create(builder, root.getLoc(), mapping.lookup(root));
  return fusion;
}

namespace {
struct Fuse : impl::FuseBase<Fuse> {
  void runOnOperation() override {
    mlir::Block &block = getOperation().front();
    for (Operation &op : block)
      if (op.hasTrait<trait::Composite>() || isa<FusionOp>(op) ||
          (op.getName().getDialectNamespace() != "kiln" &&
           &op != block.getTerminator())) {
        op.emitOpError("cannot be fused: only primitives can");
        return signalPassFailure();
      }

    llvm::DenseSet<Operation *> stored = chooseStoredOps(block);
    OpBuilder builder(&getContext());
    for (Operation &op : block)
      if (stored.contains(&op)) {
        builder.setInsertionPoint(&op);
        op.replaceAllUsesWith(createFusion(builder, op.getResult(0)));
      }

    // Each result needs a kernel of its own, to write the caller's buffer.
    builder.setInsertionPoint(block.getTerminator());
    llvm::DenseSet<Value> taken;
    for (mlir::OpOperand &result : block.getTerminator()->getOpOperands()) {
      Value source = skipReshapes(result.get());
      if (!source.getDefiningOp<FusionOp>() || !taken.insert(source).second)
        result.set(createFusion(builder, result.get()));
    }

    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
      if (mlir::isOpTriviallyDead(&op))
        op.erase();
  }
};
} // namespace
