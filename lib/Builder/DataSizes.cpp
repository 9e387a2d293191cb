//===- DataSizes.cpp - Sizes that may depend on data ----------------------===//

#include "kiln/Builder/DataSizes.h"

#include "KnownValues.h"
#include "kiln/Builder/Arrays.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace kiln;
using namespace kiln::build;

/// How far back a size is traced. Real models take a few steps, and with no end
/// a chain of sizes would take quadratic time.
static constexpr size_t kMaxTraced = 512;

static std::optional<int64_t> countElements(Value x) {
  return product(getShape(x)).asConstant();
}

/// Steps from element `index` of `x` to the operand that it is a copy of.
static bool stepToSource(Value &x, int64_t &index) {
  Operation *op = x.getDefiningOp();
  if (auto joined = dyn_cast_or_null<ConcatOp>(op);
      joined && joined.getAxis() == 0 &&
      llvm::all_of(op->getOperands(), isSmall)) {
    for (Value part : op->getOperands()) {
      x = part;
      if (index < *countElements(part))
        break;
      index -= *countElements(part);
    }
    return true;
  }
  if (!isView(op) || !isSmall(op->getOperand(0)))
    return false;
  Value source = op->getOperand(0);
  if (auto cut = dyn_cast<SliceOp>(op);
      cut && getRank(x) == 1 && cut.getStarts().front().isConstant())
    index = cut.getStarts().front().getConstantTerm() +
            index * cut.getSteps().front();
  else if (countElements(source) == 1)
    index = 0;
  else if (!isa<ReshapeOp>(op))
    return false;
  x = source;
  return true;
}

/// Element `index` of a small tensor, as a scalar. It is computed from only the
/// elements that it needs, through up to `depth` elementwise ops.
static Expr getElement(Expr x, int64_t index, int depth) {
  Builder &builder = x.getBuilder();
  Value source = x;
  for (size_t steps = 0; steps < kMaxTraced && stepToSource(source, index);)
    ++steps;
  x = {builder, source};
  Operation *op = source.getDefiningOp();
  auto getOperand = [&](int i) {
    return getElement({builder, op->getOperand(i)}, index, depth - 1);
  };
  auto cutOut = [&] { return view(take(flatten(x), 0, index, 1), {}); };
  if (depth == 0 || !isElementwise(op) || countElements(x) == 1)
    return cutOut();
  return llvm::TypeSwitch<Operation *, Expr>(op)
      .Case([&](ConvertOp) { return convert(getOperand(0), x.getDType()); })
      .Case<AddOp, SubOp, MulOp, DivOp, MinOp, MaxOp>([&]<typename Op>(Op) {
        Expr lhs = getOperand(0);
        return apply<Op>(lhs, getOperand(1));
      })
      .Case([&](CompareOp comparison) {
        Expr lhs = getOperand(0);
        return compare(comparison.getPredicate(), lhs, getOperand(1));
      })
      .Case([&](SelectOp) {
        Expr condition = getOperand(0), onTrue = getOperand(1);
        return where(condition, onTrue, getOperand(2));
      })
      .Default([&](Operation *) { return cutOut(); });
}

SmallVector<Expr> build::listElements(Expr x, const Twine &what) {
  Builder &builder = x.getBuilder();
  if (!isInteger(x.getDType()))
    fail(what, " must hold integers, but has type ", x.getDType());
  SmallVector<Expr> elements;
  if (std::optional<Shape> dims = builder.tryGetDims(x)) {
    for (Dim dim : *dims)
      elements.push_back(builder.size(dim));
    return elements;
  }
  if (!isSmall(x))
    fail(what, " must have a small, fixed number of elements, but has shape ",
         x.getShape());
  constexpr int kDepth = 6;
  for (int64_t index : llvm::seq(*countElements(x)))
    elements.push_back(convert(getElement(x, index, kDepth), DType::I64));
  return elements;
}

/// Whether `scalar` comes from a large tensor, or from a trainable weight that
/// meets an input, or from very many ops. None is to be fixed for the sake of a
/// size.
static bool comesFromData(Expr scalar) {
  Builder &builder = scalar.getBuilder();
  llvm::SetVector<Value> sources;
  sources.insert(scalar);
  bool hasInput = false, hasWeight = false;
  for (size_t i = 0; i < sources.size(); ++i) {
    Expr source(builder, sources[i]);
    Operation *op = source.getValue().getDefiningOp();
    if (!isSmall(source) || i == kMaxTraced)
      return true;
    if (!op || op->getNumRegions() > 0 || isa<ReadOp>(op)) {
      hasInput = true;
      continue;
    }
    hasWeight |= isa<WeightOp>(op) && isFloat(source.getDType()) &&
                 !builder.tryGetConstant(source);
    sources.insert_range(op->getOperands());
  }
  return hasInput && hasWeight;
}

std::optional<Dim> build::findFormula(Expr scalar) {
  Builder &builder = scalar.getBuilder();
  if (std::optional<Shape> dims = builder.tryGetDims(scalar))
    return dims->front();
  if (comesFromData(scalar))
    return std::nullopt;
  try {
    return builder.getDims(scalar, "a size").front();
  } catch (const BuildError &) {
    return std::nullopt;
  }
}

std::optional<Shape> build::findFormulas(Expr x) {
  if (std::optional<Shape> dims = x.getBuilder().tryGetDims(x))
    return dims;
  if (!isSmall(x))
    return std::nullopt;
  Shape formulas;
  for (Expr element : listElements(x, "a list of sizes")) {
    std::optional<Dim> formula = findFormula(element);
    if (!formula)
      return std::nullopt;
    formulas.push_back(*formula);
  }
  return formulas;
}

Dim build::toInteger(Expr scalar) {
  if (std::optional<Dim> formula = findFormula(scalar))
    return *formula;
  // A symbol is never negative, so a number takes two.
  Builder &builder = scalar.getBuilder();
  scalar = convert(scalar, DType::I64);
  Dim positive = builder.bindSize(scalar);
  return positive - builder.bindSize(-apply<MaxOp>(scalar, -kMaxSymbolValue));
}

Dim build::toSize(Expr scalar, const Twine &what) {
  Builder &builder = scalar.getBuilder();
  if (!isInteger(scalar.getDType()))
    fail(what, " must be an integer, but has type ", scalar.getDType());
  if (std::optional<Dim> formula = findFormula(scalar)) {
    requireSize(builder, *formula, what);
    return builder.getFacts().simplify(*formula);
  }
  scalar = convert(scalar, DType::I64);
  builder.check((scalar >= 0) & (scalar <= kMaxSymbolValue),
                Message(what, " must not be negative or huge, but is ",
                        scalar.getValue()));
  return builder.bindSize(scalar);
}

Shape build::toSizes(Expr x, const Twine &what) {
  // A long list is constant, and needs no op for each element.
  if (!isSmall(x) && isInteger(x.getDType()))
    if (std::optional<Shape> known = x.getBuilder().tryGetDims(x)) {
      for (Dim size : *known)
        requireSize(x.getBuilder(), size, "a size in " + what);
      return *known;
    }
  Shape sizes;
  for (Expr element : listElements(x, what))
    sizes.push_back(toSize(element, "a size in " + what));
  return sizes;
}

/// A count that follows from data as a rule, and so takes no samples.
static Dim bindCount(Expr count) {
  std::optional<Shape> known = count.getBuilder().tryGetDims(count);
  return known ? known->front() : count.getBuilder().bindSize(count);
}

Dim build::countPositions(Expr indices) {
  Expr highest = reduceAll(Combiner::Max, convert(indices, DType::I64));
  return bindCount(apply<MaxOp>(highest, -1) + 1);
}

Expr build::findTrue(Expr mask) {
  Builder &builder = mask.getBuilder();
  Expr ones = convert(mask, DType::I64);
  Dim count = bindCount(reduceAll(Combiner::Add, ones));
  Expr places = cumulate(Combiner::Add, ones, 0, false, false) - 1;
  return scatterAt(builder.splat(count, DType::I64, 0), where(mask, places, -1),
                   iota(builder, mask.getDim(0)), 0);
}
