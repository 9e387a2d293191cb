//===- LimitSizes.cpp - Refusing calls whose sizes could overflow ---------===//

#include "Kiln/IR/KilnOps.h"
#include "Sched/IR/Limit.h"
#include "kiln/Conversion/Passes.h"
#include "kiln/Support/Limits.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>

namespace kiln {
#define GEN_PASS_DEF_LIMITSIZES
#include "kiln/Conversion/Passes.h.inc"
} // namespace kiln

using namespace kiln;

namespace {
/// The product of `factors`, each counted as at least 1, is at most `most`.
struct Bound {
  Shape factors;
  int64_t most;
  /// What the message shows.
  Shape shown;
  Location location;
};

/// Finds the bounds that one block needs.
class BlockLimiter {
public:
  BlockLimiter(mlir::Block &block, const BlockLimiter *outer)
      : block(block), outer(outer) {}
  void run();

private:
  void addOp(Operation *op);
  void addTensor(Value tensor, Location location);
  void addTerms(Dim size, Location location, size_t minDegree = 1);
  void add(Bound bound);
  void emit(const Bound &bound, OpBuilder &builder);

  mlir::Block &block;
  const BlockLimiter *outer;
  /// Where a bound that is new now goes: before this op.
  Operation *position = nullptr;
  llvm::DenseSet<mlir::Type> seen;
  /// By the product of their factors.
  llvm::MapVector<DimAttr, std::pair<Bound, Operation *>> bounds;
};
} // namespace

void BlockLimiter::add(Bound bound) {
  uint64_t highest = 1;
  for (Dim &factor : bound.factors) {
    factor = maximum(factor, 1);
    highest = llvm::SaturatingMultiply<uint64_t>(
        highest, std::max<int64_t>(factor.getBounds().high, 1));
  }
  if (bound.factors.empty() || highest <= uint64_t(bound.most))
    return;
  auto key = DimAttr::get(bound.location.getContext(), product(bound.factors));
  for (const BlockLimiter *scope = outer; scope; scope = scope->outer)
    if (const auto *known = scope->bounds.find(key);
        known != scope->bounds.end() && known->second.first.most <= bound.most)
      return;
  Bound &known = bounds.try_emplace(key, bound, position).first->second.first;
  if (bound.most < known.most)
    known = std::move(bound);
}

/// Whether `size` can be a number such as INT64_MAX that the model has spelled
/// out, to mean the end of an axis.
static bool hasOpenEnd(Dim size) {
  return !llvm::isInt<63>(size.getConstantTerm()) ||
         llvm::any_of(size.getTerms(), [](const DimTerm &term) {
           return !llvm::isInt<63>(term.coefficient) ||
                  llvm::any_of(term.factors, [](const DimAtom *atom) {
                    return hasOpenEnd(atom->lhs) || hasOpenEnd(atom->rhs);
                  });
         });
}

/// Bounds each term of at least `minDegree` factors, in `size` and its atoms.
void BlockLimiter::addTerms(Dim size, Location location, size_t minDegree) {
  int64_t share = INT64_MAX / (std::ssize(size.getTerms()) + 1);
  for (const DimTerm &term : size.getTerms()) {
    // A choice between two numbers scales 0 or 1, by as much as INT64_MAX.
    int64_t most = std::max<int64_t>(std::abs(share / term.coefficient), 1);
    Bound bound = {{}, most, {}, location};
    for (const DimAtom *atom : term.factors) {
      addTerms(atom->lhs, location, minDegree);
      addTerms(atom->rhs, location, minDegree);
      Dim factor = bound.shown.emplace_back(Dim::fromAtom(atom));
      bound.factors.push_back(maximum(factor, -factor));
    }
    if (term.coefficient != 1)
      bound.shown.push_back(term.coefficient);
    bool isUnscaled = term.factors.size() == 1 &&
                      (term.coefficient == 1 || term.coefficient == -1);
    if (term.factors.size() >= minDegree &&
        !(isUnscaled && hasOpenEnd(bound.shown.front())))
      add(std::move(bound));
  }
}

void BlockLimiter::addTensor(Value tensor, Location location) {
  if (!seen.insert(tensor.getType()).second)
    return;
  Bound bound = {{}, limits::kElements.most, {}, location};
  for (Dim size : getShape(tensor)) {
    addTerms(size, location);
    // Taking a product apart lets a reshaped tensor share its operand's bound.
    ArrayRef<DimTerm> terms = size.getTerms();
    if (terms.size() != 1 || size.getConstantTerm() != 0 ||
        !size.isNonNegative()) {
      bound.shown.push_back(size);
      continue;
    }
    llvm::append_range(bound.shown,
                       llvm::map_range(terms[0].factors, Dim::fromAtom));
    if (terms[0].coefficient != 1)
      bound.shown.push_back(terms[0].coefficient);
  }
  for (Dim size : bound.shown)
    if (size.isConstant())
      bound.most /= std::max<int64_t>(size.getConstantTerm(), 1);
    else
      bound.factors.push_back(size);
  add(std::move(bound));
}

void BlockLimiter::addOp(Operation *op) {
  // A number that the model only scales may wrap, as its other integers do.
  size_t minDegree = isa<SizeOp>(op) ? 2 : 1;
  for (mlir::NamedAttribute attribute : op->getAttrs()) {
    if (auto size = dyn_cast<DimAttr>(attribute.getValue()))
      addTerms(size.getValue(), op->getLoc(), minDegree);
    if (auto sizes = dyn_cast<DimsAttr>(attribute.getValue()))
      for (Dim size : sizes.getValue())
        addTerms(size, op->getLoc());
  }
  // A branch or loop may define the sizes of its results.
  if (op->getNumRegions() > 0 && !isa<FusionOp>(op))
    position = position->getNextNode();
  for (Value result : op->getResults())
    addTensor(result, op->getLoc());
}

void BlockLimiter::emit(const Bound &bound, OpBuilder &builder) {
  Dim room = bound.most;
  for (Dim factor : ArrayRef(bound.factors).drop_back())
    room = floorDiv(room, factor);
  std::string message = "the sizes ";
  for (size_t i : llvm::seq(bound.shown.size()))
    message += (i ? " x {" : "{") + std::to_string(i) + "}";
  message += " come to " + limits::kElements.describe();
  RequireOp::create(builder, bound.location, bound.factors.back(),
                    Predicate::LE, room, message, ArrayRef(bound.shown))
      ->setAttr(sched::kLimitAttr, builder.getUnitAttr());
}

void BlockLimiter::run() {
  position = &block.front();
  for (Value argument : block.getArguments())
    addTensor(argument, argument.getLoc());
  for (Operation &op : block.without_terminator()) {
    position = &op;
    if (isa<FusionOp>(op))
      op.walk([&](Operation *inner) { addOp(inner); });
    else
      addOp(&op);
  }
  for (Operation &op : block)
    if (!isa<FusionOp>(op))
      for (mlir::Region &region : op.getRegions())
        BlockLimiter(region.front(), this).run();
  for (const auto &[bound, before] : llvm::make_second_range(bounds)) {
    OpBuilder builder(before);
    emit(bound, builder);
  }
}

namespace {
struct LimitSizes : impl::LimitSizesBase<LimitSizes> {
  void runOnOperation() override {
    BlockLimiter(getOperation().front(), nullptr).run();
  }
};
} // namespace
