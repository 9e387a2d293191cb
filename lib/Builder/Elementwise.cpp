//===- Elementwise.cpp - Ops on each element ------------------------------===//

#include "Kiln/IR/Constants.h"
#include "kiln/Builder/Ops.h"

using namespace kiln;
using namespace kiln::build;

void build::expectSameType(Expr a, Expr b) {
  if (a.getDType() != b.getDType())
    fail("the operands must have one element type, but have ", a.getDType(),
         " and ", b.getDType());
}

static Expr materialize(const Operand &operand, Builder &builder, DType type) {
  if (const auto *tensor = std::get_if<Expr>(&operand.value))
    return *tensor;
  if (const auto *number = std::get_if<double>(&operand.value))
    return builder.splat({}, type, *number);
  Dim size = std::get<Dim>(operand.value);
  if (!size.isConstant())
    return convert(builder.size(size), type);
  Tensor scalar(type, {});
  scalar.setFromInteger(0, size.getConstantTerm());
  return builder.splat({}, scalar);
}

SmallVector<Expr> build::broadcastOperands(ArrayRef<Operand> operands) {
  Expr first;
  Shape shape;
  for (const Operand &operand : operands) {
    const auto *tensor = std::get_if<Expr>(&operand.value);
    if (!tensor)
      continue;
    first = first ? first : *tensor;
    expectSameType(first, *tensor);
    shape = broadcastShapes(first.getBuilder(), shape, tensor->getShape());
  }
  assert(first && "one operand must be a tensor");
  SmallVector<Expr> results;
  for (const Operand &operand : operands)
    results.push_back(broadcastTo(
        materialize(operand, first.getBuilder(), first.getDType()), shape));
  return results;
}

Expr build::compare(Predicate predicate, Operand a, Operand b) {
  SmallVector<Expr> both = broadcastOperands({a, b});
  return both[0].getBuilder().create<CompareOp>(predicate, both[0].getValue(),
                                                both[1].getValue());
}

Expr build::equal(Operand a, Operand b) { return compare(Predicate::EQ, a, b); }

Expr build::isNaN(Expr x) { return compare(Predicate::NE, x, x); }

Expr build::where(Expr condition, Operand onTrue, Operand onFalse) {
  Builder &builder = condition.getBuilder();
  const auto *like = std::get_if<Expr>(&onTrue.value);
  DType type = (like ? *like : std::get<Expr>(onFalse.value)).getDType();
  Expr a = materialize(onTrue, builder, type);
  Expr b = materialize(onFalse, builder, type);
  expectSameType(a, b);
  Shape shape = broadcastShapes(builder, a.getShape(), b.getShape());
  shape = broadcastShapes(builder, condition.getShape(), shape);
  condition = broadcastTo(condition, shape);
  a = broadcastTo(a, shape);
  b = broadcastTo(b, shape);
  return builder.create<SelectOp>(condition.getValue(), a.getValue(),
                                  b.getValue());
}

Expr build::convert(Expr x, DType type) {
  return x.getDType() == type
             ? x
             : x.getBuilder().create<ConvertOp>(x.getValue(), type);
}

Expr build::clamp(Expr x, Operand low, Operand high) {
  return apply<MinOp>(apply<MaxOp>(x, low), high);
}

Expr build::modulo(Expr a, Operand b) {
  Expr divisor = materialize(b, a.getBuilder(), a.getDType());
  Expr rest = apply<RemOp>(a, divisor);
  if (isUnsignedInteger(a.getDType()))
    return rest;
  Expr isNegative = divisor < 0;
  Expr result =
      where(where(isNegative, rest > 0, rest < 0), rest + divisor, rest);
  if (!isFloat(a.getDType()))
    return result;
  Expr zero = a.getBuilder().splat({}, a.getDType(), 0);
  return where(equal(rest, 0), where(isNegative, -0.0, zero), result);
}

void build::checkDivisor(Expr divisor, Dim count) {
  if (!isInteger(divisor.getDType()) || count == 0)
    return;
  Builder &builder = divisor.getBuilder();
  Message message("integer division by zero");
  if (std::optional<Shape> dims = builder.tryGetDims(divisor)) {
    for (Dim dim : *dims)
      if (!dim.isConstant() || dim == 0)
        builder.requireAtMost(minimum(count, 1),
                              builder.getFacts().simplify(maximum(dim, -dim)),
                              message);
    return;
  }
  builder.check(reduceAll(Combiner::Min, compare(Predicate::NE, divisor, 0)),
                message);
}
