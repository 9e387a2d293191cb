//===- Recompute.cpp - Trading time for memory ----------------------------===//
//
// The forward pass is cut into segments where little is live, and only what
// crosses a cut is kept. When the backward pass first reads a value of some
// segment, that segment runs again. The peak is then the checkpoints so far
// plus one segment's activations (Chen et al., "Training deep nets with
// sublinear memory cost", 2016).
//
//===----------------------------------------------------------------------===//

#include "Kiln/Autodiff/Recompute.h"

#include "Kiln/IR/Search.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/DenseSet.h"

#include <cmath>
#include <numeric>

using namespace kiln;

/// Stands for each open dimension, since only proportions matter.
static constexpr int64_t kTypicalSize = 32;

static double estimateBytes(Value value) {
  double bytes = getByteSize(getDType(value));
  for (Dim size : getShape(value))
    bytes *= double(std::max<int64_t>(
        size.evaluate([](StringRef) { return kTypicalSize; }), 1));
  return bytes;
}

namespace {
/// Positions are indices into `forward`. A cut at p lies just before op p.
class Recomputer {
public:
  Recomputer(ArrayRef<Operation *> forward, ArrayRef<Operation *> backward);

  void run();

private:
  /// Where the op is that makes `value`, if it is a forward op.
  std::optional<size_t> locate(Value value) const;
  /// The same for the op whose storage `value` is a view of.
  std::optional<size_t> locateStorage(Value value) const {
    return locate(skipViews(value));
  }

  /// Cuts segments that save up to `budget` bytes, and returns the peak.
  double cutWithin(double budget, SmallVectorImpl<size_t> &cuts) const;
  SmallVector<size_t> chooseCuts() const;
  void repeatSegment(size_t begin, size_t end,
                     ArrayRef<mlir::OpOperand *> reads);

  ArrayRef<Operation *> forward, backward;
  DenseMap<Operation *, size_t> positions;
  /// The operands in `backward` that `forward` makes, in order.
  SmallVector<mlir::OpOperand *> reads;
  /// For each op, the last forward op that uses it.
  SmallVector<size_t> lastUse;
  /// The bytes that `backward` reads from the ops before each position, and the
  /// bytes that cross a cut there.
  SmallVector<double> savedBefore, crossing;
};
} // namespace

std::optional<size_t> Recomputer::locate(Value value) const {
  auto entry = positions.find(value.getDefiningOp());
  return entry == positions.end() ? std::nullopt : std::optional(entry->second);
}

Recomputer::Recomputer(ArrayRef<Operation *> forward,
                       ArrayRef<Operation *> backward)
    : forward(forward), backward(backward), lastUse(forward.size()),
      savedBefore(forward.size() + 1), crossing(forward.size() + 1) {
  for (auto [position, op] : llvm::enumerate(forward)) {
    positions[op] = lastUse[position] = position;
    for (Value operand : op->getOperands())
      if (std::optional<size_t> source = locateStorage(operand))
        lastUse[*source] = position;
  }
  for (Operation *op : backward)
    op->walk([&](Operation *user) {
      for (mlir::OpOperand &operand : user->getOpOperands()) {
        if (locate(operand.get()))
          reads.push_back(&operand);
        if (std::optional<size_t> source = locateStorage(operand.get()))
          savedBefore[*source + 1] =
              estimateBytes(forward[*source]->getResult(0));
      }
    });
  for (auto [position, op] : llvm::enumerate(forward)) {
    crossing[position + 1] += estimateBytes(op->getResult(0));
    crossing[lastUse[position] + 1] -= estimateBytes(op->getResult(0));
  }
  for (SmallVector<double> *sums : {&savedBefore, &crossing})
    std::partial_sum(sums->begin(), sums->end(), sums->begin());
}

double Recomputer::cutWithin(double budget,
                             SmallVectorImpl<size_t> &cuts) const {
  double checkpoints = 0, peak = 0;
  size_t begin = 0;
  while (true) {
    auto savedUpTo = [&](size_t end) {
      return savedBefore[end] - savedBefore[begin];
    };
    // Take the cheapest cut that uses at least half the budget.
    size_t best = begin + 1;
    for (size_t end = best; end <= forward.size() && savedUpTo(end) <= budget;
         ++end)
      if (savedUpTo(best) < budget / 2 || crossing[end] <= crossing[best])
        best = end;
    peak = std::max(peak, checkpoints + savedUpTo(best));
    if (best == forward.size())
      return peak;
    cuts.push_back(begin = best);
    checkpoints += crossing[best];
  }
}

SmallVector<size_t> Recomputer::chooseCuts() const {
  SmallVector<size_t> best;
  double total = savedBefore.back(), lowest = total;
  // The best count is near the square root of the number of layers.
  auto limit = int64_t(2 * std::sqrt(forward.size()));
  for (int64_t count = 2; count <= limit; count += 1 + count / 8) {
    SmallVector<size_t> cuts;
    if (double peak = cutWithin(total / double(count), cuts); peak < lowest) {
      lowest = peak;
      best = std::move(cuts);
    }
  }
  return best;
}

/// Gives `reads`, which are of the ops from `begin` to `end`, fresh copies.
void Recomputer::repeatSegment(size_t begin, size_t end,
                               ArrayRef<mlir::OpOperand *> reads) {
  llvm::DenseSet<Operation *> needed;
  for (mlir::OpOperand *read : reads)
    needed.insert(read->get().getDefiningOp());
  for (Operation *op : llvm::reverse(forward.slice(begin, end - begin)))
    if (needed.contains(op))
      for (Value operand : op->getOperands())
        needed.insert(operand.getDefiningOp());

  OpBuilder builder(backward.front()->getBlock()->findAncestorOpInBlock(
      *reads.front()->getOwner()));
  mlir::IRMapping copies;
  for (size_t position : llvm::seq(begin, end)) {
    Operation *op = forward[position];
    if (!needed.contains(op) || lastUse[position] >= end)
      continue;
    // Constants stay in sight, so that they still fold.
    for (Value operand : op->getOperands())
      if (!copies.contains(operand) &&
          !llvm::isa_and_present<ConstantOp, WeightOp>(operand.getDefiningOp()))
        copies.map(operand, OpaqueOp::create(builder, op->getLoc(), operand));
    builder.clone(*op, copies);
  }
  for (mlir::OpOperand *read : reads)
    read->set(copies.lookupOrDefault(read->get()));
}

void Recomputer::run() {
  SmallVector<size_t> cuts = chooseCuts();
  // Checkpoints are kept anyway, and so is the last segment.
  SmallVector<SmallVector<mlir::OpOperand *>> bySegment(cuts.size());
  for (mlir::OpOperand *read : reads) {
    size_t position = *locate(read->get());
    size_t segment = llvm::upper_bound(cuts, position) - cuts.begin();
    std::optional<size_t> storage = locateStorage(read->get());
    if (segment < cuts.size() && storage && lastUse[*storage] < cuts[segment])
      bySegment[segment].push_back(read);
  }
  for (auto [segment, segmentReads] : llvm::enumerate(bySegment))
    if (!segmentReads.empty())
      repeatSegment(segment == 0 ? 0 : cuts[segment - 1], cuts[segment],
                    segmentReads);
}

void autodiff::recomputeActivations(ArrayRef<Operation *> forward,
                                    ArrayRef<Operation *> backward) {
  if (!forward.empty() && !backward.empty())
    Recomputer(forward, backward).run();
}
