//===- SymbolicOps.cpp - Ops on formulas instead of numbers ---------------===//

#include "SymbolicOps.h"

#include "kiln/Builder/SizeLimits.h"
#include "kiln/Interpreter/Interpreter.h"
#include "kiln/Shape/Complexity.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace kiln;
using namespace kiln::build;
using Accuracy = Fraction::Accuracy;
using MaybeFraction = std::optional<Fraction>;

//===----------------------------------------------------------------------===//
// Fractions
//===----------------------------------------------------------------------===//

Fraction::Fraction(Dim numerator, Dim denominator, Accuracy accuracy)
    : numerator(numerator), denominator(denominator), accuracy(accuracy) {
  if (denominator == 1)
    return;
  if (std::optional<Dim> quotient = exactDiv(numerator, denominator)) {
    this->numerator = *quotient;
    this->denominator = 1;
    if (accuracy == Accuracy::RoundedOnce)
      this->accuracy = Accuracy::Exact;
  }
}

/// Whether dividing by `denominator` costs a float so few bits that arithmetic
/// on sizes stays exact.
static bool isShortBinary(Dim denominator) {
  int64_t value = denominator.asConstant().value_or(0);
  return value > 0 && value <= 16 && llvm::isPowerOf2_64(value);
}

/// The simplest fraction that `value` is the nearest float32 to: 7/10 for 0.7f.
static MaybeFraction toFraction(double value) {
  constexpr int64_t kMaxDenominator = 1 << 12, kFallback = 1 << 24;
  if (!std::isfinite(value) || std::abs(value) > INT32_MAX)
    return std::nullopt;
  for (int64_t denominator = 1; denominator <= kMaxDenominator; ++denominator) {
    double numerator = std::round(value * double(denominator));
    double quotient = numerator / double(denominator);
    if (float(quotient) == float(value))
      return Fraction(int64_t(numerator), denominator,
                      quotient == value && isShortBinary(denominator)
                          ? Accuracy::Exact
                          : Accuracy::Approximate);
  }
  return Fraction(std::llround(value * kFallback), kFallback,
                  Accuracy::Approximate);
}

std::optional<Fractions> build::toFractions(const Tensor &tensor) {
  Fractions elements;
  for (int64_t i : llvm::seq(tensor.getNumElements())) {
    MaybeFraction element = isFloat(tensor.getDType())
                                ? toFraction(tensor.getAsDouble(i))
                                : Fraction(tensor.getAsInteger(i));
    if (!element)
      return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

std::optional<Tensor> build::toTensor(ArrayRef<Fraction> elements,
                                      TensorType type) {
  std::optional<SmallVector<int64_t>> shape = asConstants(type.getShape());
  if (!shape)
    return std::nullopt;
  Tensor tensor(type.getDType(), *shape);
  for (int64_t i : llvm::seq(std::ssize(elements))) {
    std::optional<int64_t> top = elements[i].numerator.asConstant();
    std::optional<int64_t> bottom = elements[i].denominator.asConstant();
    if (!top || !bottom || elements[i].accuracy == Accuracy::Approximate)
      return std::nullopt;
    if (*bottom == 1)
      tensor.setFromInteger(i, *top);
    else
      tensor.setFromDouble(i, double(*top) / double(*bottom));
  }
  return tensor;
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

static Accuracy combineAccuracy(const Fraction &a, const Fraction &b) {
  return a.accuracy == Accuracy::Exact && b.accuracy == Accuracy::Exact
             ? Accuracy::Exact
             : Accuracy::Approximate;
}

static Fraction add(const Fraction &a, const Fraction &b) {
  return {a.numerator * b.denominator + b.numerator * a.denominator,
          a.denominator * b.denominator, combineAccuracy(a, b)};
}

static Fraction negate(const Fraction &a) {
  return {-a.numerator, a.denominator, a.accuracy};
}

static Fraction multiply(const Fraction &a, const Fraction &b) {
  return {a.numerator * b.numerator, a.denominator * b.denominator,
          combineAccuracy(a, b)};
}

/// a / b as a fraction, if the sign of `b` is known.
static MaybeFraction divide(const Fraction &a, const Fraction &b,
                            const SizeFacts &facts) {
  Dim top = a.numerator * b.denominator, bottom = a.denominator * b.numerator;
  if (facts.isAtMost(bottom, -1)) {
    top = -top;
    bottom = -bottom;
  }
  if (bottom == 0 || !facts.isAtMost(0, bottom))
    return std::nullopt;
  Accuracy accuracy = combineAccuracy(a, b);
  if (accuracy == Accuracy::Exact && !isShortBinary(bottom))
    accuracy = Accuracy::RoundedOnce;
  return Fraction(top, bottom, accuracy);
}

static Dim truncate(const Fraction &a, const SizeFacts &facts) {
  if (a.denominator == 1 || facts.isAtMost(0, a.numerator))
    return floorDiv(a.numerator, a.denominator);
  return floorDiv(maximum(a.numerator, 0), a.denominator) -
         floorDiv(maximum(-a.numerator, 0), a.denominator);
}

/// 1 where the comparison holds, and otherwise 0.
static Dim compare(Predicate predicate, Dim a, Dim b, const SizeFacts &facts) {
  switch (predicate) {
  case Predicate::LE:
    return facts.indicateAtMost(a, b);
  case Predicate::GE:
    return facts.indicateAtMost(b, a);
  case Predicate::LT:
    return 1 - facts.indicateAtMost(b, a);
  case Predicate::GT:
    return 1 - facts.indicateAtMost(a, b);
  case Predicate::EQ:
    return minimum(facts.indicateAtMost(a, b), facts.indicateAtMost(b, a));
  case Predicate::NE:
    return 1 - compare(Predicate::EQ, a, b, facts);
  }
  llvm_unreachable("unknown predicate");
}

static MaybeFraction convert(Fraction a, DType from, DType to,
                             const SizeFacts &facts) {
  if (from == DType::Bool)
    return a;
  if (to == DType::F32 || to == DType::F64) {
    if (a.accuracy == Accuracy::RoundedOnce && to < from)
      a.accuracy = Accuracy::Approximate;
    return a;
  }
  if (to == DType::Bool && a.accuracy != Accuracy::Approximate)
    return Fraction(compare(Predicate::NE, a.numerator, 0, facts));
  Dim value = truncate(a, facts);
  if (to == DType::I64 ||
      (to == DType::I32 && llvm::isInt<32>(value.getConstantTerm())))
    return Fraction(value);
  return std::nullopt;
}

/// Whether the numerators and denominators of `factors` can be multiplied
/// together in little time. Only an integer may wrap, as the model's does.
static bool canMultiply(ArrayRef<Fraction> factors, DType type) {
  constexpr double kMaxTerms = 1 << 14;
  double terms = 1, magnitude = 1;
  for (const Fraction &factor : factors) {
    terms *= double(countTerms(factor.numerator)) *
             double(countTerms(factor.denominator));
    magnitude *= double(std::max(getMagnitude(factor.numerator),
                                 getMagnitude(factor.denominator)));
  }
  return terms <= kMaxTerms && (!isFloat(type) || magnitude < 0x1p62);
}

/// The ops that are followed only on whole numbers.
static std::optional<Dim> applyToIntegers(Operation *op, Dim a, Dim b,
                                          const SizeFacts &facts) {
  if (auto comparison = dyn_cast<CompareOp>(op))
    return compare(comparison.getPredicate(), a, b, facts);
  if (isa<AbsOp>(op))
    return maximum(a, -a);
  if (isa<MaxOp>(op))
    return maximum(a, b);
  if (isa<MinOp>(op))
    return minimum(a, b);
  if (MaybeFraction ratio = divide(a, b, facts); ratio && isa<RemOp>(op))
    return a - truncate(*ratio, facts) * b;
  if (int64_t power = b.asConstant().value_or(-1);
      isa<PowOp>(op) && power >= 0 && power <= 4 &&
      canMultiply(Fractions(power, a), getDType(op->getResult(0))))
    return product(Shape(power, a));
  if (getDType(op->getResult(0)) != DType::Bool)
    return std::nullopt;
  return llvm::TypeSwitch<Operation *, std::optional<Dim>>(op)
      .Case([&](NotOp) { return 1 - a; })
      .Case([&](AndOp) { return minimum(a, b); })
      .Case([&](OrOp) { return maximum(a, b); })
      .Case([&](XorOp) { return maximum(a - b, b - a); })
      .Default(std::nullopt);
}

static MaybeFraction applyElementwise(Operation *op, ArrayRef<Fraction> in,
                                      const SizeFacts &facts) {
  const Fraction &a = in.front(), &b = in.back();
  DType type = getDType(op->getResult(0));
  if (isa<ConvertOp>(op))
    return convert(a, getDType(op->getOperand(0)), type, facts);
  // Arithmetic on sizes would overflow or round in a narrower type.
  if (type != DType::Bool && (getByteSize(type) < 4 || isUnsignedInteger(type)))
    return std::nullopt;
  if (isa<AddOp, SubOp, MulOp, DivOp, RemOp, SelectOp>(op) &&
      !canMultiply(in, type))
    return std::nullopt;
  if (isa<AddOp, SubOp>(op))
    return add(a, isa<AddOp>(op) ? b : negate(b));
  if (isa<NegOp>(op))
    return negate(a);
  if (isa<MulOp>(op))
    return multiply(a, b);
  if (isa<DivOp>(op)) {
    MaybeFraction ratio = divide(a, b, facts);
    return ratio && !isFloat(type) ? Fraction(truncate(*ratio, facts)) : ratio;
  }
  if (isa<FloorOp>(op))
    return Fraction(floorDiv(a.numerator, a.denominator));
  if (isa<CeilOp>(op))
    return Fraction(ceilDiv(a.numerator, a.denominator));
  if (isa<SelectOp>(op) && a.numerator.isConstant())
    return a.numerator == 0 ? in[2] : in[1];

  if (!llvm::all_of(in, std::mem_fn(&Fraction::isInteger)))
    return std::nullopt;
  if (isa<SelectOp>(op))
    return Fraction(b.numerator +
                    a.numerator * (in[1].numerator - b.numerator));
  std::optional<Dim> result =
      applyToIntegers(op, a.numerator, b.numerator, facts);
  return result ? MaybeFraction(*result) : std::nullopt;
}

bool build::isGuess(Operation *op, ArrayRef<Fractions> operands) {
  bool rounds = isa<FloorOp, CeilOp>(op) ||
                (isa<ConvertOp>(op) && isInteger(getDType(op->getResult(0))));
  return rounds && llvm::any_of(operands.front(), [](const Fraction &element) {
           return element.accuracy == Accuracy::Approximate;
         });
}

//===----------------------------------------------------------------------===//
// Other ops
//===----------------------------------------------------------------------===//

/// Follows an op that only moves elements, by having the interpreter move their
/// numbers instead: one bit at a time, which every element type can hold.
static std::optional<Fractions> moveElements(Operation *op,
                                             ArrayRef<Fractions> operands) {
  Fractions pool;
  SmallVector<Tensor, 0> tensors;
  SmallVector<std::pair<size_t, size_t>> firstNumbers;
  for (auto [i, elements] : llvm::enumerate(operands)) {
    bool isIndices = i == 1 && isa<GatherOp, ScatterOp>(op);
    std::optional<Tensor> tensor = toTensor(isIndices ? elements : Fractions(),
                                            getTensorType(op->getOperand(i)));
    if (!tensor)
      return std::nullopt;
    tensors.push_back(*tensor);
    if (isIndices)
      continue;
    firstNumbers.emplace_back(i, pool.size());
    llvm::append_range(pool, elements);
  }

  SmallVector<size_t> numbers(
      getTensorType(op->getResult(0)).getNumElements().getConstantTerm());
  for (size_t bit = 1; bit < pool.size(); bit *= 2) {
    for (auto [i, first] : firstNumbers)
      for (int64_t j : llvm::seq(tensors[i].getNumElements()))
        tensors[i].setFromInteger(j, ((first + j) & bit) != 0);
    Tensor moved = evaluate(op, tensors, SymbolValues());
    for (int64_t j : llvm::seq(moved.getNumElements()))
      numbers[j] += moved.getAsInteger(j) * bit;
  }
  Fractions result;
  for (size_t number : numbers)
    result.push_back(pool.empty() ? Fraction() : pool[number]);
  return result;
}

/// Each of `elements`, combined with all before it.
static std::optional<Fractions> cumulate(Combiner combiner, DType type,
                                         ArrayRef<Fraction> elements) {
  if (!llvm::all_of(elements, std::mem_fn(&Fraction::isInteger)))
    return std::nullopt;
  Fractions totals(elements);
  for (size_t i = 1; i < totals.size(); ++i) {
    Dim total = totals[i - 1].numerator, next = totals[i].numerator;
    if (combiner == Combiner::Mul && !canMultiply({total, next}, type))
      return std::nullopt;
    totals[i] = combiner == Combiner::Add   ? total + next
                : combiner == Combiner::Mul ? total * next
                : combiner == Combiner::Max ? maximum(total, next)
                                            : minimum(total, next);
    if (isUnwieldy(totals[i].numerator))
      return std::nullopt;
  }
  return totals;
}

static std::optional<Fractions> reduceAll(ReduceOp op,
                                          ArrayRef<Fraction> elements) {
  if (op.getType().getNumElements() != 1 || elements.empty())
    return std::nullopt;
  std::optional<Fractions> totals =
      cumulate(op.getCombiner(), getDType(op.getResult()), elements);
  return totals ? std::optional(Fractions{totals->back()}) : std::nullopt;
}

std::optional<Fractions>
build::evaluateSymbolically(Operation *op, ArrayRef<Fractions> operands,
                            const SizeFacts &facts) {
  if (auto size = dyn_cast<SizeOp>(op))
    return Fractions{Fraction(facts.shorten(size.getValue()))};
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduceAll(reduce, operands.front());
  if (auto running = dyn_cast<CumulateOp>(op); running && getRank(running) == 1)
    return cumulate(running.getCombiner(), getDType(running.getResult()),
                    operands.front());
  auto scatter = dyn_cast<ScatterOp>(op);
  if (isView(op) || isa<ConcatOp, GatherOp, PadOp>(op) ||
      (scatter && !scatter.getCombiner()))
    return moveElements(op, operands);
  if (!isElementwise(op))
    return std::nullopt;

  Fractions result;
  for (size_t i : llvm::seq(operands.front().size())) {
    Fractions in;
    for (const Fractions &operand : operands)
      in.push_back(operand[i]);
    MaybeFraction element = applyElementwise(op, in, facts);
    if (!element || isUnwieldy(element->numerator) ||
        isUnwieldy(element->denominator))
      return std::nullopt;
    element->numerator = facts.shorten(element->numerator);
    result.push_back(*element);
  }
  return result;
}
