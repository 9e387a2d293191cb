//===- Rules.cpp - The derivative of each op ------------------------------===//

#include "Kiln/Autodiff/Rules.h"

#include "Kiln/IR/AllReduce.h"
#include "Kiln/IR/BlockWeights.h"
#include "Kiln/IR/Extern.h"
#include "Kiln/IR/Suppress.h"
#include "Kiln/IR/Winograd.h"

using namespace kiln;
using namespace kiln::autodiff;

const Rules::Rule *Rules::find(mlir::OperationName name) const {
  auto entry = rules.find(name.getTypeID());
  return entry == rules.end() ? nullptr : &entry->second;
}

bool Rules::hasZeroDerivative(mlir::OperationName name) const {
  return constant.contains(name.getTypeID());
}

bool Rules::covers(mlir::OperationName name) const {
  return find(name) || hasZeroDerivative(name) ||
         refused.contains(name.getTypeID());
}

/// A gradient that the user gives is a `custom_gradient` after the call.
static LogicalResult refuseCall(ExternOp op, ArrayRef<Value>, Sweep &) {
  return op.emitError("a gradient must pass through the C function '")
         << op.getSymbol()
         << "', which has none; give its declaration attributes {kiln.gradient "
            "= @FUNCTION}";
}

/// An extreme shares its gradient among the ranks that have it.
static void reduceAcrossRanks(AllReduceOp op, Term dy, Sweep &g) {
  auto addUp = [](Term x) {
    return x.emit<AllReduceOp>(Combiner::Add, x.getValue());
  };
  Term x = g.term(op.getInput());
  if (op.getCombiner() == Combiner::Add)
    return g.accumulate(x, addUp(dy));
  Term wins = equal(x, g.term(op)) | isNaN(x);
  Term ties = addUp(convert(wins, x.getDType()));
  g.accumulate(x, where(wins, addUp(dy) / ties, 0));
}

static Rules collectRules() {
  Rules rules;
  addElementwiseRules(rules);
  addDataRules(rules);
  addReductionRules(rules);
  addWindowRules(rules);
  addCompositeRules(rules);
  addControlFlowRules(rules);
  rules.addZeroDerivative<StopGradientOp, SuppressOp, ReadOp>();
  rules.add<AllReduceOp>(reduceAcrossRanks);
  rules.addGeneral(refuseCall);
  // These have no results.
  rules.addZeroDerivative<RequireOp, CheckOp, BindOp, YieldOp, VariableOp,
                          WriteOp>();
  // The first two are expanded before a sweep meets them, and only the last
  // passes make the others.
  rules.addNoDerivative<GradientOp, TangentOp, PackOp, UnpackOp, FusionOp,
                        WinogradInputOp, WinogradOutputOp>();
  rules.addNoDerivative<DequantizeBlocksOp>();
  return rules;
}

const Rules &autodiff::getRules() {
  static const Rules rules = collectRules();
  return rules;
}
