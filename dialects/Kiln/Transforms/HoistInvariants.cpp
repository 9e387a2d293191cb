//===- HoistInvariants.cpp - Moving work out of loops ---------------------===//

#include "Kiln/IR/Contractions.h"
#include "Kiln/IR/Symbols.h"
#include "Kiln/Transforms/Passes.h"
#include "Kiln/Transforms/Regions.h"
#include "Kiln/Transforms/Rewriting.h"
#include "kiln/Interpreter/Interpreter.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringSet.h"

namespace kiln {
#define GEN_PASS_DEF_HOISTINVARIANTSPASS
#include "Kiln/Transforms/Passes.h.inc"
} // namespace kiln

using namespace kiln;

static bool areNonNegative(ArrayRef<Dim> sizes) {
  return llvm::all_of(sizes, [](Dim size) { return size.isNonNegative(); });
}

/// Whether `op` needs no `require`, whatever values its symbols have.
static bool isValidForAllSizes(Operation *op) {
  ArrayRef<Dim> shape = getShape(op->getResult(0));
  if (!areNonNegative(shape) || isa<ConvOp, PoolOp>(op))
    return false;
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    return product(shape) == product(getShape(reshape.getInput()));
  if (auto pad = dyn_cast<PadOp>(op))
    return areNonNegative(pad.getLow()) && areNonNegative(pad.getHigh());
  if (auto slice = dyn_cast<SliceOp>(op))
    for (auto [first, step, size, extent] :
         llvm::zip(slice.getStarts(), slice.getSteps(), shape,
                   getShape(slice.getInput()))) {
      Dim last = first + (size - 1) * step;
      if (!areNonNegative({first, last, extent - 1 - first, extent - 1 - last}))
        return false;
    }
  return true;
}

/// Whether `op` costs nothing beside its readers, and memory away from them.
static bool isFree(Operation *op) {
  return isView(op) || isPartOfLoad(op) ||
         isa<ConstantOp, WeightOp, IotaOp, SizeOp>(op);
}

namespace {
class Hoister {
public:
  explicit Hoister(Operation *loop);
  void run();

private:
  bool isInvariant(Value value) const {
    return value.getParentBlock() != &body || invariant.contains(value);
  }
  bool canRunBeforeLoop(Operation *op) const;
  Value getOutside(Value value);
  void multiplyAllRows(ScanOp scan, DotOp dot);

  Operation *loop;
  mlir::Block &body;
  OpBuilder builder;
  llvm::StringSet<> localSymbols;
  bool hasRequire;
  /// The results of free ops in the body that are the same on every trip, and
  /// their copies before the loop.
  llvm::DenseSet<Value> invariant;
  mlir::IRMapping copies;
};
} // namespace

Hoister::Hoister(Operation *loop)
    : loop(loop), body(loop->getRegion(0).front()), builder(loop),
      hasRequire(!body.getOps<RequireOp>().empty()) {
  localSymbols.insert_range(getDefinedSymbols(loop));
  for (Operation &op : body)
    localSymbols.insert_range(getDefinedSymbols(&op));
}

bool Hoister::canRunBeforeLoop(Operation *op) const {
  SmallVector<StringRef> names;
  collectSymbols(op, names);
  if (llvm::any_of(names,
                   [&](StringRef name) { return localSymbols.contains(name); }))
    return false;
  return names.empty() || !hasRequire || isValidForAllSizes(op);
}

Value Hoister::getOutside(Value value) {
  auto isMissing = [&](Value part) {
    return part.getParentBlock() == &body && !copies.contains(part);
  };
  SmallVector<Value> pending;
  if (isMissing(value))
    pending.push_back(value);
  while (!pending.empty()) {
    Operation *op = pending.back().getDefiningOp();
    if (auto missing = llvm::find_if(op->getOperands(), isMissing);
        missing != op->operand_end()) {
      pending.push_back(*missing);
    } else {
      builder.clone(*op, copies);
      pending.pop_back();
    }
  }
  return copies.lookupOrDefault(value);
}

void Hoister::multiplyAllRows(ScanOp scan, DotOp dot) {
  auto row = dyn_cast<mlir::BlockArgument>(dot.getLhs());
  if (!row || row.getOwner() != &body ||
      row.getArgNumber() < scan.getInits().size() || dot.getBatchRank() != 0 ||
      !isInvariant(dot.getRhs()))
    return;
  Value matrix = getOutside(dot.getRhs());
  Value products = DotOp::create(builder, dot.getLoc(),
                                 scan->getOperand(row.getArgNumber()), matrix);
  scan.getInputsMutable().append(products);
  dot.replaceAllUsesWith(body.addArgument(dot.getType(), dot.getLoc()));
  dot.erase();
}

void Hoister::run() {
  for (Operation &op : llvm::make_early_inc_range(body)) {
    if (!isPlainComputation(&op) || !canRunBeforeLoop(&op))
      continue;
    if (!llvm::all_of(op.getOperands(),
                      [&](Value operand) { return isInvariant(operand); })) {
      if (isa<ScanOp>(loop) && isa<DotOp>(op))
        multiplyAllRows(cast<ScanOp>(loop), cast<DotOp>(op));
    } else if (isFree(&op)) {
      invariant.insert(op.getResult(0));
    } else {
      for (mlir::OpOperand &operand : op.getOpOperands())
        operand.set(getOutside(operand.get()));
      op.moveBefore(loop);
    }
  }
}

namespace {
struct HoistInvariantsPass
    : impl::HoistInvariantsPassBase<HoistInvariantsPass> {
  void runOnOperation() override {
    bool hasLoops = false;
    for (auto function : getOperation().getOps<mlir::func::FuncOp>()) {
      // Inner loops come first, so that work can leave several.
      SmallVector<Operation *> loops;
      function.walk([&](Operation *op) {
        if (isLoop(op))
          loops.push_back(op);
      });
      for (Operation *loop : loops)
        Hoister(loop).run();
      if (!loops.empty())
        eraseDeadOps(function);
      hasLoops |= !loops.empty();
    }
    if (!hasLoops)
      markAllAnalysesPreserved();
  }
};
} // namespace
