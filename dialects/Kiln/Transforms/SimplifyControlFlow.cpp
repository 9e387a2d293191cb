//===- SimplifyControlFlow.cpp - Branches and loops with a known course ---===//

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Symbols.h"
#include "Kiln/Transforms/Patterns.h"
#include "Kiln/Transforms/Regions.h"
#include "Kiln/Transforms/Rewriting.h"

using namespace kiln;
using mlir::PatternRewriter;

/// Replaces the results of `op` by `values`. The sizes that it defined stay
/// symbols: an entry's signature may name them, and an op that a failing
/// `require` guards would not verify with numbers in their place.
static LogicalResult replaceAndBind(PatternRewriter &rewriter, Operation *op,
                                    SmallVector<Value> values) {
  SmallVector<StringRef> defined = getDefinedSymbols(op);
  Location location = op->getLoc();
  for (auto [result, value] : llvm::zip_equal(op->getResults(), values)) {
    for (auto [target, size] : llvm::zip(getShape(result), getShape(value)))
      if (std::optional<StringRef> name = target.asSymbol();
          name && llvm::is_contained(defined, *name))
        BindOp::create(rewriter, location, *name,
                       SizeOp::create(rewriter, location, size));
    if (value.getType() != result.getType())
      value = ReshapeOp::create(rewriter, location, value, getShape(result));
  }
  rewriter.replaceOp(op, values);
  return success();
}

static LogicalResult ifOnConstant(IfOp op, PatternRewriter &rewriter) {
  std::optional<double> condition = getSplatNumber(op.getCondition());
  if (!condition)
    return failure();
  mlir::Block &taken = op->getRegion(*condition != 0 ? 0 : 1).front();
  SmallVector<Value> values(taken.getTerminator()->getOperands());
  rewriter.eraseOp(taken.getTerminator());
  rewriter.inlineBlockBefore(&taken, op);
  return replaceAndBind(rewriter, op, values);
}

static LogicalResult whileWithoutTrips(WhileOp op, PatternRewriter &rewriter) {
  if (getSplatNumber(op.getCondition()) != 0.0)
    return failure();
  return replaceAndBind(rewriter, op, op.getInits());
}

static LogicalResult scanWithoutTrips(ScanOp op, PatternRewriter &rewriter) {
  if (op.getLength() != 0)
    return failure();
  SmallVector<Value> values(op.getInits());
  for (Value stack : op.getResults().drop_front(values.size()))
    values.push_back(
        createSplat(rewriter, op.getLoc(), getTensorType(stack), 0));
  return replaceAndBind(rewriter, op, values);
}

/// Makes the users of `value` read `source`. kiln-prune removes what is left.
static bool bypass(PatternRewriter &rewriter, Value value, Value source) {
  if (value.use_empty() || value.getType() != source.getType())
    return false;
  rewriter.replaceAllUsesWith(value, source);
  return true;
}

static LogicalResult sameFromBothBranches(IfOp op, PatternRewriter &rewriter) {
  bool changed = false;
  for (auto [result, onTrue, onFalse] :
       llvm::zip(op.getResults(), getYielded(op.getThenRegion()),
                 getYielded(op.getElseRegion())))
    if (onTrue.get() == onFalse.get())
      changed |= bypass(rewriter, result, onTrue.get());
  return success(changed);
}

template <typename LoopOp>
static LogicalResult carriedUnchanged(LoopOp op, PatternRewriter &rewriter) {
  bool changed = false;
  for (auto [init, argument, next, result] :
       llvm::zip(op.getInits(), op.getBody()->getArguments(),
                 getYielded(op.getRegion()), op.getResults())) {
    if (next.get() != argument && next.get() != init)
      continue;
    changed |= bypass(rewriter, argument, init);
    changed |= bypass(rewriter, result, init);
  }
  return success(changed);
}

void kiln::populateControlFlowPatterns(mlir::RewritePatternSet &patterns) {
  patterns.add(ifOnConstant);
  patterns.add(whileWithoutTrips);
  patterns.add(scanWithoutTrips);
  patterns.add(sameFromBothBranches);
  patterns.add(carriedUnchanged<WhileOp>);
  patterns.add(carriedUnchanged<ScanOp>);
}
