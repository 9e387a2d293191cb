//===- Fuse.cpp - Groups ops into kernels ---------------------------------===//

#include "Kiln/Fusion/FusionPlan.h"
#include "Kiln/Fusion/Passes.h"
#include "Kiln/IR/Contractions.h"

#include "mlir/IR/IRMapping.h"

namespace kiln {
#define GEN_PASS_DEF_FUSE
#include "Kiln/Fusion/Passes.h.inc"
} // namespace kiln

using namespace kiln;

static bool isInMemory(Value value) {
  Operation *op = value.getDefiningOp();
  return !op || isa<FusionOp>(op) || isStoredConstant(op) || isHostOp(op);
}

/// Makes a fusion that computes `root` from the nearest tensors in memory.
static FusionOp createFusion(OpBuilder &builder, Value root) {
  auto fusion =
      FusionOp::create(builder, root.getLoc(), root.getType(), ValueRange());
  OpBuilder::InsertionGuard guard(builder);
  mlir::Block *body = builder.createBlock(&fusion.getRegion());

  mlir::IRMapping mapping;
  SmallVector<Value> inputs;
  // Each value comes up twice: before its operands, and when they are done.
  SmallVector<std::pair<Value, bool>> pending = {{root, false}};
  while (!pending.empty()) {
    auto [value, hasOperands] = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (mapping.contains(value))
      continue;
    if (isInMemory(value)) {
      inputs.push_back(value);
      mapping.map(value, body->addArgument(value.getType(), value.getLoc()));
    } else if (!hasOperands) {
      pending.emplace_back(value, true);
      for (Value operand : llvm::reverse(op->getOperands()))
        pending.emplace_back(operand, false);
    } else {
      builder.clone(*op, mapping);
      // Profiles and errors should name the op that does most of the work.
      if (isAnchor(op))
        fusion->setLoc(op->getLoc());
    }
  }
  fusion->setOperands(inputs);
  YieldOp::create(builder, root.getLoc(), mapping.lookup(root));
  return fusion;
}

/// Whether `op` is only ever a part of the kernels that read it.
static bool isFree(Operation *op) {
  return isView(op) || isPartOfLoad(op) || isa<SizeOp, IotaOp>(op) ||
         (isa<ConstantOp>(op) && !isStoredConstant(op));
}

/// Gives each op of `block` its own copy of the free ops that it reads from
/// outer blocks. A splat of symbolic shape is copied in any case, as it may
/// stand above the definition of its sizes.
static void localizeFreeOps(mlir::Block &block) {
  SmallVector<std::pair<Operation *, int64_t>> pending;
  for (Operation &op : block)
    pending.emplace_back(&op, 0);
  while (!pending.empty()) {
    auto [user, depth] = pending.pop_back_val();
    for (mlir::OpOperand &operand : user->getOpOperands()) {
      Operation *op = operand.get().getDefiningOp();
      if (!op || !isFree(op) || (isView(op) && depth >= kMaxViewsPerRead) ||
          (op->getBlock() == &block &&
           (!isa<ConstantOp>(op) || asConstants(getShape(operand.get())))))
        continue;
      pending.emplace_back(OpBuilder(user).clone(*op), depth + 1);
      operand.set(pending.back().first->getResult(0));
    }
  }
}

/// Whether the sizes of `reshaped` are known where `source` is computed.
static bool hasSymbolsOf(Value source, Value reshaped) {
  SmallVector<StringRef> symbols;
  for (Dim size : getShape(source))
    size.collectSymbols(symbols);
  size_t known = symbols.size();
  for (Dim size : getShape(reshaped))
    size.collectSymbols(symbols);
  return symbols.size() == known;
}

/// Gives each value that leaves `block` a kernel of its own, which can then
/// write to where the value goes.
static void separateResults(mlir::Block &block) {
  llvm::DenseSet<Value> taken;
  for (Operation &op : block) {
    if (!isa<WriteOp>(op) && &op != block.getTerminator())
      continue;
    OpBuilder builder(&op);
    for (mlir::OpOperand &result : op.getOpOperands()) {
      Value source = skipReshapes(result.get());
      if (!source.getDefiningOp<FusionOp>() ||
          source.getParentBlock() != &block ||
          !hasSymbolsOf(source, result.get()) || !taken.insert(source).second)
        result.set(createFusion(builder, result.get()));
    }
  }
}

static void fuseBlock(mlir::Block &block) {
  llvm::DenseSet<Operation *> stored = chooseStoredOps(block);
  for (Operation &op : block)
    if (stored.contains(&op)) {
      OpBuilder builder(&op);
      op.replaceAllUsesWith(createFusion(builder, op.getResult(0)));
    }
  separateResults(block);
}

namespace {
struct Fuse : impl::FuseBase<Fuse> {
  void runOnOperation() override {
    mlir::func::FuncOp function = getOperation();
    mlir::WalkResult walk = function.getBody().walk([](Operation *op) {
      if (isa<OpaqueOp>(op)) {
        op->replaceAllUsesWith(op->getOperands());
        op->erase();
      } else if ((op->hasTrait<trait::Composite>() && !isWholeAttention(op)) ||
                 isa<FusionOp, GradientOp, TangentOp, StopGradientOp,
                     CustomGradientOp>(op) ||
                 (!isa<KilnDialect>(op->getDialect()) &&
                  !isa<mlir::func::ReturnOp>(op))) {
        return mlir::WalkResult(
            op->emitOpError("cannot be fused: only primitives can"));
      }
      return mlir::WalkResult::advance();
    });
    if (walk.wasInterrupted())
      return signalPassFailure();

    // Outer blocks first, so that what a region reads from outside is stored.
    SmallVector<mlir::Block *> blocks;
    function.walk<mlir::WalkOrder::PreOrder>(
        [&](mlir::Block *block) { blocks.push_back(block); });
    llvm::for_each(llvm::make_pointee_range(blocks), localizeFreeOps);
    llvm::for_each(llvm::make_pointee_range(blocks), fuseBlock);

    for (mlir::Block *block : llvm::reverse(blocks))
      for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block)))
        if (op.getNumRegions() == 0 && mlir::isOpTriviallyDead(&op))
          op.erase();
  }
};
} // namespace
