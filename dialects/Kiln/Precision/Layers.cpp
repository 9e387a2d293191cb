//===- Layers.cpp - The ops whose precision is worth lowering -------------===//

#include "Kiln/Precision/Layers.h"

#include "Kiln/Transforms/Rewriting.h"

#include "llvm/ADT/SetVector.h"

using namespace kiln;

/// Up to this many products, a sum is more likely geometry than a layer.
static constexpr int64_t kMaxShallowDepth = 4;

/// A smaller table is not worth shrinking, and narrower rows are more likely
/// coordinates or a function's values than features.
static constexpr int64_t kMinTableElements = 4096, kMinTableWidth = 8;

/// Keeps the searches along a chain of copies from taking quadratic time.
static constexpr size_t kMaxAliases = 1024;

bool kiln::isDeepContraction(Operation *op) {
  if (!isa<DotOp, ConvOp>(op) || getDType(op->getResult(0)) != DType::F32)
    return false;
  ArrayRef<Dim> weights = getShape(op->getOperand(1)).drop_back();
  Dim depth = isa<DotOp>(op) ? weights.back() : product(weights.drop_front());
  return depth.getBounds().high > kMaxShallowDepth;
}

bool kiln::isEmbedding(Operation *op) {
  auto gather = dyn_cast<GatherOp>(op);
  if (!gather || getDType(gather) != DType::F32 || gather.getAxis() != 0 ||
      !gather.getInput().getDefiningOp<WeightOp>())
    return false;
  ArrayRef<Dim> table = getShape(gather.getInput());
  return table.size() == 2 && table[1].getConstantTerm() >= kMinTableWidth &&
         product(table).getConstantTerm() >= kMinTableElements;
}

bool kiln::toleratesRounding(Value value,
                             function_ref<bool(Operation *)> isLowered) {
  // These hand the elements on as they are, so their readers count too.
  auto copies = [](Operation *op) {
    return isView(op) || isa<ConcatOp, PadOp>(op);
  };
  llvm::SetVector<Value> aliases;
  aliases.insert(value);
  for (size_t next = 0; next < aliases.size(); ++next) {
    if (next == kMaxAliases)
      return false;
    for (Operation *user : Value(aliases[next]).getUsers()) {
      if (copies(user))
        aliases.insert(user->getResult(0));
      else if (isa<CompareOp>(user)
                   ? getSplatNumber(user->getOperand(1)) != 0.0
                   : !isa<AddOp, MulOp, ReduceOp>(user) && !isLowered(user))
        return false;
      else if (auto pool = dyn_cast<PoolOp>(user);
               pool && pool.getCombiner() == Combiner::Max)
        aliases.insert(pool);
    }
  }
  return true;
}

void kiln::forEachUse(ArrayRef<mlir::OpOperand *> uses, Value twin,
                      function_ref<Value(mlir::OpOperand &, Value)> visit) {
  SmallVector<std::pair<mlir::OpOperand *, Value>> pending;
  auto add = [&](ArrayRef<mlir::OpOperand *> more, Value narrow) {
    for (mlir::OpOperand *use : llvm::reverse(more))
      pending.emplace_back(use, narrow);
  };
  add(uses, twin);
  while (!pending.empty()) {
    auto [use, narrow] = pending.pop_back_val();
    if (Value next = visit(*use, narrow))
      add(listUses(use->getOwner()->getResult(0)), next);
  }
}
