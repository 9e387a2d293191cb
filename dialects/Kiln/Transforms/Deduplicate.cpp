//===- Deduplicate.cpp - Common subexpressions ----------------------------===//
//
// Upstream's CSE leaves regions out of its hash, so it is quadratic in the
// branches that test one condition.
//
//===----------------------------------------------------------------------===//

#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/IdempotentPass.h"
#include "Kiln/Transforms/Passes.h"

#include "llvm/ADT/DenseSet.h"

namespace kiln {
#define GEN_PASS_DEF_DEDUPLICATEPASS
#include "Kiln/Transforms/Passes.h.inc"
} // namespace kiln

using namespace kiln;

/// The most elements in a weight whose contents are compared. Exporters repeat
/// masks and tables of about this size, and reading all weights would be slow.
static constexpr int64_t kMaxComparedElements = 1 << 16;

/// Gives small weights with equal contents one key, and says if any changed.
static bool mergeEqualWeights(mlir::ModuleOp module) {
  WeightStore &store = getWeights(module.getContext());
  DenseMap<std::pair<mlir::Type, ArrayRef<char>>, mlir::StringAttr> keys;
  bool changed = false;
  module.walk([&](WeightOp op) {
    const Tensor *value = store.find(op.getKey());
    if (!value || value->getNumElements() > kMaxComparedElements)
      return;
    mlir::StringAttr key =
        keys.try_emplace({op.getType(), value->getBytes()}, op.getKeyAttr())
            .first->second;
    changed |= key != op.getKeyAttr();
    op.setKeyAttr(key);
  });
  return changed;
}

using Equivalence = mlir::OperationEquivalence;

static llvm::hash_code hashComputation(Operation *op) {
  llvm::hash_code hash = Equivalence::computeHash(
      op, Equivalence::directHashValue, Equivalence::ignoreHashValue,
      Equivalence::IgnoreLocations);
  auto hashCaptured = [&](Value value) {
    return op->isAncestor(value.getParentBlock()->getParentOp())
               ? llvm::hash_code(0)
               : mlir::hash_value(value);
  };
  for (mlir::Region &region : op->getRegions())
    region.walk([&](Operation *inner) {
      hash = llvm::hash_combine(
          hash, Equivalence::computeHash(inner, hashCaptured,
                                         Equivalence::ignoreHashValue,
                                         Equivalence::IgnoreLocations));
    });
  return hash;
}

/// Of two tests of one condition, only the first can fail, so their messages do
/// not count.
static llvm::hash_code hashMeaning(Operation *op) {
  if (auto check = dyn_cast<CheckOp>(op))
    return mlir::hash_value(Value(check.getCondition()));
  if (auto require = dyn_cast<RequireOp>(op))
    return llvm::hash_combine(require.getLhs(), require.getPredicate(),
                              require.getRhs());
  return hashComputation(op);
}

static bool meanTheSame(Operation *a, Operation *b) {
  if (a->getName() != b->getName())
    return false;
  if (auto check = dyn_cast<CheckOp>(a))
    return check.getCondition() == cast<CheckOp>(b).getCondition();
  auto getRelation = [](Operation *op) {
    auto require = cast<RequireOp>(op);
    return std::tuple(require.getLhs(), require.getPredicate(),
                      require.getRhs());
  };
  return isa<RequireOp>(a)
             ? getRelation(a) == getRelation(b)
             : Equivalence::isEquivalentTo(a, b, Equivalence::IgnoreLocations);
}

namespace {
/// An op and its hash, which a growing table then need not compute again.
using Entry = std::pair<Operation *, unsigned>;

struct EntryInfo : llvm::DenseMapInfo<Entry> {
  static unsigned getHashValue(Entry entry) { return entry.second; }
  static bool isEqual(Entry a, Entry b) {
    auto isOp = [](Entry entry) {
      return entry != getEmptyKey() && entry != getTombstoneKey();
    };
    return a == b || (a.second == b.second && isOp(a) && isOp(b) &&
                      meanTheSame(a.first, b.first));
  }
};

/// The ops that have run on every path to some point.
using Known = llvm::DenseSet<Entry, EntryInfo>;
} // namespace

/// Returns whether it has erased anything.
static bool deduplicate(mlir::Region &region, Known &known) {
  bool changed = false;
  auto replace = [&](Operation *op, Operation *earlier) {
    if (isa<mlir::UnknownLoc>(earlier->getLoc()))
      earlier->setLoc(op->getLoc());
    op->replaceAllUsesWith(earlier);
    op->erase();
    changed = true;
  };
  SmallVector<Entry, 0> added;
  llvm::SmallDenseMap<mlir::Attribute, Operation *> reads;
  for (Operation &op : llvm::make_early_inc_range(region.getOps())) {
    if (op.hasTrait<mlir::OpTrait::IsTerminator>())
      continue;
    if (mlir::isOpTriviallyDead(&op)) {
      op.erase();
      changed = true;
      continue;
    }
    for (mlir::Region &nested : op.getRegions()) {
      Known nothing;
      changed |= deduplicate(
          nested,
          op.hasTrait<mlir::OpTrait::IsIsolatedFromAbove>() ? nothing : known);
    }
    if (auto read = dyn_cast<ReadOp>(op)) {
      if (auto [first, isNew] = reads.try_emplace(read.getVariableAttr(), &op);
          !isNew)
        replace(&op, first->second);
    } else if (!isa<CheckOp, RequireOp>(op) && !mlir::isMemoryEffectFree(&op)) {
      reads.clear();
    } else if (auto [first, isNew] =
                   known.insert({&op, unsigned(hashMeaning(&op))});
               !isNew) {
      replace(&op, first->first);
    } else {
      added.push_back(*first);
    }
  }
  // A region may not run.
  if (!isa<mlir::func::FuncOp>(region.getParentOp()))
    for (Entry entry : added)
      known.erase(entry);
  return changed;
}

namespace {
struct DeduplicatePass
    : IdempotentPass<impl::DeduplicatePassBase<DeduplicatePass>> {
  bool rewrite() override {
    mlir::ModuleOp module = getOperation();
    bool changed = mergeEqualWeights(module);
    for (auto function : module.getOps<mlir::func::FuncOp>()) {
      Known known;
      changed |= deduplicate(function.getBody(), known);
    }
    return changed;
  }
};
} // namespace
