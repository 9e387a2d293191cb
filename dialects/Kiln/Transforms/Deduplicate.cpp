//===- Deduplicate.cpp - Common subexpressions ----------------------------===//

#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/Passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/DenseSet.h"

namespace kiln {
#define GEN_PASS_DEF_DEDUPLICATEPASS
#include "Kiln/Transforms/Passes.h.inc"
} // namespace kiln

using namespace kiln;

/// The most elements in a weight whose contents are compared. Exporters repeat
/// masks and tables of about this size, and reading all weights would be slow.
static constexpr int64_t kMaxComparedElements = 1 << 16;

/// Gives small weights with equal contents one key.
static void mergeEqualWeights(mlir::ModuleOp module) {
  WeightStore &store = getWeights(module.getContext());
  DenseMap<std::pair<mlir::Type, ArrayRef<char>>, mlir::StringAttr> keys;
  module.walk([&](WeightOp op) {
    const Tensor *value = store.find(op.getKey());
    if (value && value->getNumElements() <= kMaxComparedElements)
      op.setKeyAttr(
          keys.try_emplace({op.getType(), value->getBytes()}, op.getKeyAttr())
              .first->second);
  });
}

/// Of two tests of one condition, only the first can fail.
static void eraseRepeatedChecks(mlir::func::FuncOp function) {
  llvm::DenseSet<Value> checked;
  for (CheckOp op : llvm::make_early_inc_range(function.getOps<CheckOp>()))
    if (!checked.insert(op.getCondition()).second)
      op.erase();
  llvm::DenseSet<std::tuple<DimAttr, mlir::Attribute, DimAttr>> required;
  for (RequireOp op : llvm::make_early_inc_range(function.getOps<RequireOp>()))
    if (!required
             .insert({op.getLhsAttr(), op.getPredicateAttr(), op.getRhsAttr()})
             .second)
      op.erase();
}

namespace {
struct DeduplicatePass : impl::DeduplicatePassBase<DeduplicatePass> {
  void runOnOperation() override {
    mlir::ModuleOp module = getOperation();
    mergeEqualWeights(module);
    mlir::IRRewriter rewriter(&getContext());
    mlir::DominanceInfo dominance;
    mlir::eliminateCommonSubExpressions(rewriter, dominance, module);
    llvm::for_each(module.getOps<mlir::func::FuncOp>(), eraseRepeatedChecks);
  }
};
} // namespace
