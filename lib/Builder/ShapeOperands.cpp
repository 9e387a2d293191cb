//===- ShapeOperands.cpp - Ops whose shapes are tensors -------------------===//

#include "kiln/Builder/ShapeOperands.h"

#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/SizeLimits.h"

using namespace kiln;
using namespace kiln::build;

static SmallVector<Expr> listSizes(Expr shape) {
  checkLimit(limits::kRank, product(shape.getShape()).asConstant().value_or(0),
             "the shape has");
  return listElements(shape, "the shape");
}

/// Gives each -1 among `sizes` its value, and checks that they make `x`.
static void resolveSizes(Expr x, MutableArrayRef<Expr> sizes) {
  Builder &builder = x.getBuilder();
  Message message("cannot reshape ", x.getShape(), " to [");
  Expr others = builder.size(1), openCount = builder.size(0);
  for (Expr &size : sizes) {
    message =
        Message(message, &size == sizes.begin() ? "" : ", ", size.getValue());
    Expr isOpen = equal(size, -1);
    others = others * where(isOpen, 1, size);
    openCount = openCount + convert(isOpen, DType::I64);
  }
  Expr count = builder.size(product(x.getShape())), rest = count / others;
  // In floating point, the product cannot wrap round to the right number.
  Expr fits = openCount <= 1, total = builder.splat({}, DType::F64, 1);
  for (Expr &size : sizes) {
    size = where(equal(size, -1), rest, size);
    fits = fits & (size >= 0);
    total = total * convert(size, DType::F64);
  }
  builder.check(fits & equal(total, convert(count, DType::F64)),
                Message(message, "]"));
}

Expr build::reshapeTo(Expr x, Expr sizes, bool copiesZeros) {
  Builder &builder = x.getBuilder();
  SmallVector<Expr> elements = listSizes(sizes);
  SmallVector<std::optional<Dim>> formulas;
  for (int64_t axis : llvm::seq(std::ssize(elements))) {
    Expr &size = elements[axis];
    std::optional<Dim> formula = findFormula(size);
    if (copiesZeros && formula == Dim(0))
      formula = x.getDim(axis);
    else if (copiesZeros && !formula && axis < x.getRank())
      size = where(equal(size, 0), x.getDim(axis), size);
    if (formula)
      size = builder.size(*formula);
    formulas.push_back(formula);
  }
  if (llvm::is_contained(formulas, std::nullopt))
    resolveSizes(x, elements);
  Shape shape;
  for (auto [formula, size] : llvm::zip(formulas, elements))
    shape.push_back(formula ? *formula : toSize(size, "a size in the shape"));
  return reshape(x, shape);
}

/// Broadcasts `x` along `axis`, which counts from the end, with a `size` that
/// only data tells. Gives the size that is still to broadcast with.
static Dim expandAxis(Expr &x, int64_t axis, Expr size) {
  Builder &builder = x.getBuilder();
  Dim own = -axis > x.getRank() ? 1 : x.getDim(axis);
  if (builder.getFacts().simplify(own) == 1)
    return toSize(size, "a size in the shape");
  Expr isOne = equal(size, 1), fits = isOne | equal(size, own);
  builder.check(fits | equal(builder.size(own), 1),
                Message("cannot broadcast axis ", x.getRank() + axis, " of ",
                        x.getShape(), " with the size ", size.getValue()));
  if (!own.isConstant()) {
    Dim count = toSize(where(isOne, own, size), "a size in the shape");
    x = lookUp(x, apply<MinOp>(iota(builder, count), own - 1), axis);
  }
  return 1;
}

Expr build::expandTo(Expr x, Expr sizes) {
  SmallVector<Expr> elements = listSizes(sizes);
  Shape shape;
  for (Expr size : elements)
    shape.push_back(
        findFormula(size)
            ? toSize(size, "a size in the shape")
            : expandAxis(x, std::ssize(shape) - std::ssize(elements), size));
  return broadcastTo(x, broadcastShapes(x.getBuilder(), x.getShape(), shape));
}

Expr build::sliceBy(Expr x, int64_t axis, Expr start, Expr end, Expr step) {
  Builder &builder = x.getBuilder();
  std::optional<Dim> first = findFormula(start), last = findFormula(end);
  std::optional<int64_t> stride;
  if (std::optional<Dim> formula = findFormula(step))
    stride = formula->asConstant();
  if (stride == 0)
    fail("a slice cannot have a step of 0");
  if (first && last && stride)
    return slice(x, axis, *first, *last, *stride);

  if (!stride)
    builder.check(~equal(step, 0), Message("a slice cannot have a step of 0"));
  Dim size = x.getDim(axis);
  step = clamp(step, -kMaxSymbolValue, kMaxSymbolValue);
  Expr isBackward = convert(step < 0, DType::I64), highest = size - isBackward;
  auto locate = [&](Expr index, Operand lowest) {
    Expr isFromEnd = index < 0;
    return clamp(where(isFromEnd, index + size, index), lowest, highest);
  };
  start = locate(start, 0);
  Expr span = locate(end, -isBackward) - start;
  Expr steps = (span + step + (2 * isBackward - 1)) / step;
  Dim count = builder.bindSize(steps);
  if (stride == 1)
    return take(x, axis, builder.bindSize(start), count);
  return lookUp(x, iota(builder, count) * step + start, axis);
}
