//===- Work.cpp - How much an op or fusion does ---------------------------===//

#include "kiln/Conversion/Work.h"

#include "Kiln/IR/Backward.h"
#include "Kiln/IR/Contractions.h"
#include "Kiln/IR/Estimates.h"
#include "Sched/IR/Profile.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace kiln;

static Dim countElements(Value tensor) { return product(getShape(tensor)); }

Dim kiln::countFlops(Operation *op) {
  if (auto fusion = dyn_cast<FusionOp>(op)) {
    Dim total = 0;
    for (Operation &inner : *fusion.getBody())
      total = total + countFlops(&inner);
    return total;
  }
  if (op->getNumResults() != 1 || isPartOfLoad(op) ||
      (!isFloat(getDType(op->getResult(0))) && !isa<DotOp, ConvOp>(op)))
    return 0;
  Dim results = countElements(op->getResult(0));
  return llvm::TypeSwitch<Operation *, Dim>(op)
      .Case<DotOp, ConvOp>(
          [&](auto) { return 2 * results * product(getDepth(op)); })
      .Case([&](AttentionOp attention) {
        return 2 * (countElements(attention.getQuery()) + results) *
               getShape(attention.getKey()).drop_back().back();
      })
      .Case([&](PoolOp) { return results * product(getDepth(op)); })
      // These are the passes over all elements that their decompositions make.
      .Case<SoftmaxOp, LogSoftmaxOp, LayerNormOp>(
          [&](auto) { return 5 * results; })
      .Case([&](BatchNormOp) { return 2 * results; })
      .Case<ReduceOp, CumulateOp>(
          [](auto combining) { return countElements(combining.getInput()); })
      .Case([](ScatterOp scatter) {
        return scatter.getCombiner() ? countElements(scatter.getUpdates()) : 0;
      })
      .Default(isElementwise(op) ? results : 0);
}

/// Slices and gathers read only part of a tensor. Nothing counts twice.
static Dim countElementsRead(Value tensor) {
  Dim whole = countElements(tensor), read = 0;
  for (mlir::OpOperand &use : tensor.getUses()) {
    Operation *user = use.getOwner();
    if (isView(user))
      read = read + countElementsRead(user->getResult(0));
    else if (isa<GatherOp>(user) && use.getOperandNumber() == 0)
      read = read + countElements(user->getResult(0));
    else
      return whole;
  }
  return minimum(whole, read);
}

void kiln::describeWork(FusionOp fusion, ArrayRef<Operation *> launches) {
  // The fusion's own node is that of the op which does most of the work.
  mlir::Builder builder(fusion);
  llvm::SetVector<mlir::Attribute> nodes;
  nodes.insert(builder.getStringAttr(getScopedNodeName(fusion.getLoc())));
  for (Operation &op : fusion.getBody()->without_terminator())
    if (!isView(&op) && op.getNumOperands() > 0)
      nodes.insert(builder.getStringAttr(getScopedNodeName(op.getLoc())));
  nodes.remove(builder.getStringAttr(""));
  Dim flops = countFlops(fusion);
  Dim bytes = countElements(fusion) * getByteSize(getDType(fusion));
  for (Value input : fusion.getBody()->getArguments())
    bytes = bytes + countElementsRead(input) * getByteSize(getDType(input));

  mlir::ArrayAttr names = builder.getArrayAttr(nodes.getArrayRef());
  for (Operation *launch : launches) {
    launch->setAttr(sched::kNodesAttr, names);
    launch->setAttr(sched::kFlopsAttr, builder.getAttr<DimAttr>(flops));
    launch->setAttr(sched::kBytesAttr, builder.getAttr<DimAttr>(bytes));
    if (launch != launches.front())
      launch->setAttr(sched::kContinuesAttr, builder.getUnitAttr());
  }
}
