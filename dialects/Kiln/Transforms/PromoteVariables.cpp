//===- PromoteVariables.cpp - Variables as data flow ----------------------===//

#include "Kiln/Transforms/Passes.h"
#include "Kiln/Transforms/Regions.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace kiln {
#define GEN_PASS_DEF_PROMOTEVARIABLESPASS
#include "Kiln/Transforms/Passes.h.inc"
} // namespace kiln

using namespace kiln;

/// The value that each variable has at some point.
using State = llvm::MapVector<StringRef, Value>;

static void promote(Operation *first, State &state);

/// Makes each variable that `op` writes one more result of it.
static void promoteWithin(Operation *op, State &state) {
  llvm::SetVector<StringRef> written;
  op->walk([&](WriteOp write) { written.insert(write.getVariable()); });
  auto getValues = [&] {
    return llvm::map_to_vector(
        written, [&](StringRef name) { return state.lookup(name); });
  };
  SmallVector<Value> before = getValues();
  unsigned position = isLoop(op) ? getInits(op).size() : op->getNumResults();
  for (mlir::Region &region : op->getRegions()) {
    // A region changes no other variable, so the rest of the state holds.
    for (auto [i, name] : llvm::enumerate(written))
      state[name] = isLoop(op)
                        ? Value(region.insertArgument(
                              position + i, before[i].getType(), op->getLoc()))
                        : before[i];
    promote(&region.front().front(), state);
    if (!written.empty())
      getYielded(region).slice(position, 0).assign(getValues());
  }
  if (written.empty())
    return;
  if (isLoop(op))
    getInits(op).append(before);
  op = insertResults(op, position, ValueRange(before).getTypes());
  for (auto [i, name] : llvm::enumerate(written))
    state[name] = op->getResult(position + i);
}

/// Removes the reads and writes from `first` to the end of its block.
static void promote(Operation *first, State &state) {
  for (Operation &op : llvm::make_early_inc_range(
           llvm::make_range(first->getIterator(), first->getBlock()->end()))) {
    if (auto read = dyn_cast<ReadOp>(op)) {
      read.replaceAllUsesWith(state.lookup(read.getVariable()));
      read.erase();
    } else if (auto write = dyn_cast<WriteOp>(op)) {
      state[write.getVariable()] = write.getValue();
      write.erase();
    } else if (isControlFlow(&op)) {
      promoteWithin(&op, state);
    }
  }
}

static void promote(mlir::func::FuncOp function) {
  llvm::MapVector<StringRef, Value> samples;
  function.walk([&](Operation *op) {
    if (auto read = dyn_cast<ReadOp>(op))
      samples.try_emplace(read.getVariable(), read.getResult());
    else if (auto write = dyn_cast<WriteOp>(op))
      samples.try_emplace(write.getVariable(), write.getValue());
  });
  if (samples.empty())
    return;
  Operation *first = &function.front().front();
  OpBuilder builder(first);
  State initial;
  for (auto [name, sample] : samples)
    initial[name] =
        ReadOp::create(builder, sample.getLoc(), sample.getType(), name);

  State state = initial;
  promote(first, state);
  builder.setInsertionPoint(function.front().getTerminator());
  for (auto [name, value] : state)
    if (value != initial[name])
      WriteOp::create(builder, value.getLoc(), name, value);
  for (auto [name, value] : initial)
    if (value.use_empty())
      value.getDefiningOp()->erase();
}

namespace {
struct PromoteVariablesPass
    : impl::PromoteVariablesPassBase<PromoteVariablesPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<mlir::func::FuncOp>())
      promote(function);
  }
};
} // namespace
