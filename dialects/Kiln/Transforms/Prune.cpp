//===- Prune.cpp - Removing what cannot affect a call ---------------------===//

#include "Kiln/IR/Constants.h"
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

namespace {
struct PrunePass : impl::PrunePassBase<PrunePass> {
  void runOnOperation() override {
    mlir::ModuleOp module = getOperation();
    auto eraseIfTrue = [](auto op) {
      if (alwaysHolds(op))
        op.erase();
    };
    module.walk([&](RequireOp op) { eraseIfTrue(op); });
    module.walk([&](CheckOp op) { eraseIfTrue(op); });
    llvm::for_each(module.getOps<mlir::func::FuncOp>(), eraseDeadOps);

    llvm::StringSet<> keys;
    module.walk([&](WeightOp op) { keys.insert(op.getKey()); });
    getWeights(&getContext()).retain([&](StringRef key) {
      return keys.contains(key);
    });
  }
};
} // namespace
