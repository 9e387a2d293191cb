//===- Probes.cpp - Entries that look into a training step ----------------===//

#include "kiln/Training/Probes.h"

#include "Kiln/IR/DeadOps.h"
#include "Kiln/IR/Signature.h"
#include "kiln/Builder/Ops.h"
#include "kiln/Builder/Variables.h"
#include "kiln/Training/Losses.h"
#include "kiln/Training/Step.h"

#include "llvm/ADT/StringSet.h"

using namespace kiln;
using namespace kiln::build;
using mlir::func::FuncOp;

/// Drops all that follows `last`, and makes `entry` give `results`.
static void endAt(FuncOp entry, Operation *last, ValueRange results,
                  ArrayRef<StringRef> names) {
  while (&entry.front().back() != last)
    entry.front().back().erase();
  auto builder = OpBuilder::atBlockEnd(&entry.front());
  mlir::func::ReturnOp::create(builder, entry.getLoc(), results);
  entry.removeResAttrsAttr();
  entry.setFunctionType(
      builder.getFunctionType(entry.getArgumentTypes(), results.getTypes()));
  for (auto [index, name] : llvm::enumerate(names))
    entry.setResultAttr(index, kNameAttr, builder.getStringAttr(name));
  eraseDeadOps(entry);
}

template <typename Op>
static Op findLast(FuncOp entry) {
  return llvm::to_vector(entry.getOps<Op>()).back();
}

void build::replaceByProbes(mlir::ModuleOp module, bool hasLogits) {
  auto step = module.lookupSymbol<FuncOp>(kTrainStepName);
  for (FuncOp entry : llvm::make_early_inc_range(module.getOps<FuncOp>()))
    if (entry != step && entry.isPublic())
      entry.erase();
  if (hasLogits) {
    FuncOp probe = step.clone();
    probe.setName(kLogitsProbeName);
    module.push_back(probe);
    auto logs = findLast<LogSoftmaxOp>(probe);
    endAt(probe, logs, logs.getInput(), {"logits"});
  }
  step.setName(kGradientsProbeName);
  auto request = findLast<GradientOp>(step);
  SmallVector<StringRef> names;
  for (Value weight : request.getInputs())
    names.push_back(weight.getDefiningOp<ReadOp>().getVariable());
  endAt(step, request, request.getResults(), names);
  if (auto scale = module.lookupSymbol<VariableOp>(kLossScaleVariable)) {
    Builder builder(step);
    for (auto [name, scaled] : llvm::zip_equal(names, builder.takeOutputs())) {
      Expr wide = widen(scaled);
      builder.addOutput(name,
                        wide / convert(read(builder, scale), wide.getDType()));
    }
    builder.finish();
  }

  llvm::StringSet<> used;
  module.walk([&](ReadOp op) { used.insert(op.getVariable()); });
  module.walk([&](WriteOp op) { used.insert(op.getVariable()); });
  for (auto variable : llvm::make_early_inc_range(module.getOps<VariableOp>()))
    if (!used.contains(variable.getName()))
      variable.erase();
}
