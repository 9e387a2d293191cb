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

namespace {
/// The conditions that have been tested on every path to some point.
struct Tested {
  llvm::DenseSet<Value> checks;
  llvm::DenseSet<std::tuple<DimAttr, mlir::Attribute, DimAttr>> relations;

  /// Notes what `op` tests, and says whether that had been tested before.
  bool isRepeatedBy(Operation *op) {
    if (auto check = dyn_cast<CheckOp>(op))
      return !checks.insert(check.getCondition()).second;
    auto require = dyn_cast<RequireOp>(op);
    return require &&
           !relations
                .insert({require.getLhsAttr(), require.getPredicateAttr(),
                         require.getRhsAttr()})
                .second;
  }
};
} // namespace

/// Of two tests of one condition, only the first can fail. A region may not
/// run, so it gets a copy of `tested`.
static void eraseRepeatedChecks(mlir::Region &region, Tested tested) {
  for (Operation &op : llvm::make_early_inc_range(region.getOps())) {
    for (mlir::Region &nested : op.getRegions())
      eraseRepeatedChecks(nested, tested);
    if (tested.isRepeatedBy(&op))
      op.erase();
  }
}

namespace {
struct DeduplicatePass : impl::DeduplicatePassBase<DeduplicatePass> {
  void runOnOperation() override {
    mlir::ModuleOp module = getOperation();
    mergeEqualWeights(module);
    mlir::IRRewriter rewriter(&getContext());
    mlir::DominanceInfo dominance;
    mlir::eliminateCommonSubExpressions(rewriter, dominance, module);
    for (auto function : module.getOps<mlir::func::FuncOp>())
      eraseRepeatedChecks(function.getBody(), {});
  }
};
} // namespace
