//===- ElideCopies.cpp - Writes results in place --------------------------===//

#include "Sched/IR/Exchange.h"
#include "Sched/Transforms/Passes.h"

namespace kiln::sched {
#define GEN_PASS_DEF_ELIDECOPIES
#include "Sched/Transforms/Passes.h.inc"
} // namespace kiln::sched

using namespace kiln;
using namespace kiln::sched;

/// Whether `op` overwrites `buffer` in step with reading it, if at all.
static bool mayOverwrite(Operation *op, Value buffer) {
  auto launch = dyn_cast<LaunchOp>(op);
  if (!launch || llvm::count(launch.getOperands(), buffer) != 1)
    return false;
  return llvm::any_of(launch.getReusable(), [&](int64_t index) {
    return launch.getInputs()[index] == buffer;
  });
}

/// `lastFailure` is the entry's last op that can fail, or holds one that can.
static void tryElide(CopyOp copy, Operation *lastFailure) {
  Value source = copy.getSource(), target = copy.getTarget();
  mlir::Block *block = copy->getBlock();
  if (!source.getDefiningOp<AllocOp>() ||
      getDevice(source) != getDevice(target) ||
      getBufferType(source).getByteSize() !=
          getBufferType(target).getByteSize())
    return;

  // The source must live only in this block, up to the copy.
  Operation *first = copy;
  for (Operation *user : source.getUsers()) {
    Operation *op = block->findAncestorOpInBlock(*user);
    if (!op || copy->isBeforeInBlock(op) || isa<ResizeOp>(user))
      return;
    if (op->isBeforeInBlock(first))
      first = op;
  }
  // And it must be made here, not carried over from an earlier trip.
  if (first == copy)
    return;

  // Only the kernel that first writes it may still need the target.
  for (Operation *user : target.getUsers()) {
    Operation *op = block->findAncestorOpInBlock(*user);
    if (isa<ResizeOp>(user))
      return;
    if (!op || op == copy || op->isBeforeInBlock(first) ||
        copy->isBeforeInBlock(op))
      continue;
    if (op != first || !mayOverwrite(op, target))
      return;
  }
  if (target.getDefiningOp<sched::VariableOp>() && lastFailure &&
      !lastFailure->isBeforeInBlock(first))
    return;
  copy.erase();
  source.replaceAllUsesWith(target);
  source.getDefiningOp()->erase();
}

namespace {
struct ElideCopies : sched::impl::ElideCopiesBase<ElideCopies> {
  void runOnOperation() override {
    mlir::func::FuncOp entry = getOperation();
    if (entry.isPrivate())
      return;
    SmallVector<StringRef> openDimensions = getOpenDimensions(entry);
    Operation *lastFailure = nullptr;
    SmallVector<CopyOp> copies;
    entry.walk([&](Operation *op) {
      if (mayFail(op, openDimensions))
        lastFailure = entry.front().findAncestorOpInBlock(*op);
      if (auto copy = dyn_cast<CopyOp>(op))
        copies.push_back(copy);
    });
    for (CopyOp copy : copies)
      tryElide(copy, lastFailure);
  }
};
} // namespace
