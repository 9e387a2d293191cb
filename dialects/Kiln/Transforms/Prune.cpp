//===- Prune.cpp - Removing what cannot affect a call ---------------------===//

#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/IdempotentPass.h"
#include "Kiln/Transforms/Liveness.h"
#include "Kiln/Transforms/Passes.h"
#include "Kiln/Transforms/Rewriting.h"

#include "llvm/ADT/StringSet.h"

namespace kiln {
#define GEN_PASS_DEF_PRUNEPASS
#include "Kiln/Transforms/Passes.h.inc"
} // namespace kiln

using namespace kiln;

static bool alwaysHolds(RequireOp op) {
  // Keep the arithmetic below from wrapping.
  if (!llvm::isInt<62>(op.getLhs().getConstantTerm()) ||
      !llvm::isInt<62>(op.getRhs().getConstantTerm()))
    return false;
  Dim excess = op.getLhs() - op.getRhs();
  switch (op.getPredicate()) {
  case Predicate::EQ:
    return excess == 0;
  case Predicate::NE:
    return (excess - 1).isNonNegative() || (-excess - 1).isNonNegative();
  case Predicate::LT:
    return (-excess - 1).isNonNegative();
  case Predicate::LE:
    return (-excess).isNonNegative();
  case Predicate::GT:
    return (excess - 1).isNonNegative();
  case Predicate::GE:
    return excess.isNonNegative();
  }
  llvm_unreachable("unknown predicate");
}

static bool alwaysHolds(CheckOp op) {
  return getSplatNumber(op.getCondition()) == 1.0;
}

/// Erases a variable's only write, if it stores what was read.
static bool eraseIdleWrites(mlir::func::FuncOp function) {
  bool changed = false;
  DenseMap<mlir::Attribute, int64_t> writes;
  SmallVector<WriteOp> ops;
  function.walk([&](WriteOp op) {
    ++writes[op.getVariableAttr()];
    ops.push_back(op);
  });
  for (WriteOp op : ops) {
    auto read = op.getValue().getDefiningOp<ReadOp>();
    if (read && read.getVariableAttr() == op.getVariableAttr() &&
        writes[op.getVariableAttr()] == 1) {
      op.erase();
      changed = true;
    }
  }
  return changed;
}

namespace {
struct PrunePass : IdempotentPass<impl::PrunePassBase<PrunePass>> {
  bool rewrite() override {
    mlir::ModuleOp module = getOperation();
    bool changed = false;
    module.walk([&](Operation *op) {
      if ((isa<RequireOp>(op) && alwaysHolds(cast<RequireOp>(op))) ||
          (isa<CheckOp>(op) && alwaysHolds(cast<CheckOp>(op)))) {
        op->erase();
        changed = true;
      }
    });
    for (auto function : module.getOps<mlir::func::FuncOp>()) {
      changed |= eraseIdleWrites(function);
      changed |= eraseUnneeded(function);
    }

    llvm::StringSet<> keys;
    module.walk([&](WeightOp op) { keys.insert(op.getKey()); });
    for (VariableOp op : module.getOps<VariableOp>())
      keys.insert(op.getName());
    getWeights(&getContext()).retain([&](StringRef key) {
      return keys.contains(key);
    });
    return changed;
  }
};
} // namespace
