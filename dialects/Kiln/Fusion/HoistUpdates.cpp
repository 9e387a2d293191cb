//===- HoistUpdates.cpp - Applies gradients early -------------------------===//

#include "Kiln/Fusion/Passes.h"
#include "Kiln/IR/Extern.h"

#include "llvm/ADT/SetVector.h"

namespace kiln {
#define GEN_PASS_DEF_HOISTUPDATES
#include "Kiln/Fusion/Passes.h.inc"
} // namespace kiln

using namespace kiln;

/// The cheap ops of `block` from which only writes follow, last first.
static llvm::SetVector<Operation *> findUpdates(mlir::Block &block) {
  llvm::SetVector<Operation *> updates;
  for (Operation &op : llvm::reverse(block))
    if ((isElementwise(&op) || isView(&op) || isa<ConstantOp, WeightOp>(op)) &&
        llvm::all_of(op.getUsers(), [&](Operation *user) {
          return isa<WriteOp>(user) || updates.contains(user);
        }))
      updates.insert(&op);
  return updates;
}

namespace {
struct HoistUpdates : impl::HoistUpdatesBase<HoistUpdates> {
  void runOnOperation() override {
    // kiln-promote-variables leaves all the writes at the end.
    mlir::Block &block = getOperation().front();
    auto writes = llvm::make_range(llvm::find_if(block, llvm::IsaPred<WriteOp>),
                                   block.end());
    if (writes.empty() ||
        !llvm::all_of(writes, llvm::IsaPred<WriteOp, mlir::func::ReturnOp>))
      return;
    llvm::SetVector<Operation *> updates = findUpdates(block);

    // The ops that stay are numbered. An update goes before the one whose
    // number it is given.
    SmallVector<Operation *> fixed;
    DenseMap<Value, size_t> readyAt;
    DenseMap<Value, StringRef> variableBehind;
    llvm::StringMap<size_t> freeAt;
    size_t safeAt = 0;
    for (Operation &op : block) {
      if (updates.contains(&op))
        continue;
      fixed.push_back(&op);
      for (Value result : op.getResults())
        readyAt[result] = fixed.size();
      if (auto read = dyn_cast<ReadOp>(op)) {
        variableBehind[read] = read.getVariable();
        continue;
      }
      if (isa<WriteOp, mlir::func::ReturnOp>(op))
        continue;
      if (!isa<RequireOp>(op) && !mlir::isMemoryEffectFree(&op))
        safeAt = fixed.size();
      op.walk([&](Operation *inner) {
        if (isa<ExternOp>(inner))
          safeAt = fixed.size();
        for (Value operand : inner->getOperands()) {
          StringRef variable = variableBehind.lookup(operand);
          if (variable.empty())
            continue;
          freeAt[variable] = fixed.size();
          if (isView(inner))
            variableBehind[inner->getResult(0)] = variable;
        }
      });
    }

    for (Operation *op : llvm::reverse(updates)) {
      size_t position = safeAt;
      for (Value operand : op->getOperands())
        position = std::max(position, readyAt.lookup(operand));
      for (Operation *user : op->getUsers())
        if (auto write = dyn_cast<WriteOp>(user))
          position = std::max(position, freeAt.lookup(write.getVariable()));
      readyAt[op->getResult(0)] = position;
      op->moveBefore(fixed[position]);
    }
  }
};
} // namespace
