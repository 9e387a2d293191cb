//===- Slice.cpp - Cutting, joining and padding ---------------------------===//

#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/SizeLimits.h"
#include "kiln/Shape/Complexity.h"

using namespace kiln;
using namespace kiln::build;

Expr build::take(Expr x, int64_t axis, Dim start, Dim size, int64_t step) {
  axis = x.resolveAxis(axis);
  if (start == 0 && size == x.getDim(axis) && step == 1)
    return x;
  Shape starts(x.getRank(), 0), sizes(x.getShape());
  Axes steps(x.getRank(), 1);
  starts[axis] = size == 0 ? 0 : start;
  sizes[axis] = size;
  steps[axis] = size == 0 || size == 1 ? 1 : step;
  checkShape(sizes);
  return x.getBuilder().create<SliceOp>(x.getValue(), starts, sizes, steps);
}

Span build::locateSlice(const SizeFacts &facts, Dim size, Dim start, Dim end,
                        int64_t step, int64_t lowestStart) {
  if (step == 0)
    fail("a slice cannot have a step of 0");
  auto locate = [&](Dim index, Dim low, Dim high) {
    // Exporters write "to the end" as the extreme of int64 or of int32.
    int64_t number = index.asConstant().value_or(0);
    int64_t limit = size.isConstant() ? kMaxSymbolValue : INT32_MAX;
    if (number >= limit)
      return high;
    index =
        number <= -limit ? low : index + facts.indicateAtMost(index, -1) * size;
    return facts.simplify(minimum(facts.simplify(maximum(index, low)), high));
  };
  step = std::clamp(step, -kMaxSymbolValue, kMaxSymbolValue);
  Dim first =
      step > 0 ? locate(start, 0, size) : locate(start, lowestStart, size - 1);
  Dim span = step > 0 ? locate(end, 0, size) - first
                      : first - locate(end, -1, size - 1);
  return {first, ceilDiv(facts.simplify(maximum(span, 0)), std::abs(step)),
          step};
}

Expr build::slice(Expr x, int64_t axis, Dim start, Dim end, int64_t step) {
  Span span = locateSlice(x.getBuilder().getFacts(), x.getDim(axis), start, end,
                          step, /*lowestStart=*/0);
  return take(x, axis, span.start, span.size, span.step);
}

Expr build::reverse(Expr x, int64_t axis) {
  Dim size = x.getDim(axis);
  return size == 1 ? x : take(x, axis, size - 1, size, -1);
}

SmallVector<Expr> build::split(Expr x, int64_t axis, ArrayRef<Dim> sizes) {
  Message message("cannot split axis ", axis, " of ", x.getShape(),
                  " into parts of sizes ", sizes);
  checkLimit(limits::kParts, std::ssize(sizes), "a split has");
  Dim total = 0;
  for (Dim size : sizes) {
    x.getBuilder().requireAtMost(0, size, message);
    total = total + size;
    // Sizes that only add up by wrapping round must not pass.
    if (getMagnitude(size) > limits::kElements.most ||
        getMagnitude(total) > limits::kElements.most || isUnwieldy(total))
      fail(message);
  }
  x.getBuilder().requireEqual(total, x.getDim(axis), message);
  SmallVector<Expr> parts;
  Dim start = 0;
  for (Dim size : sizes) {
    parts.push_back(take(x, axis, start, size));
    start = start + size;
  }
  return parts;
}

Expr build::concat(ArrayRef<Expr> parts, int64_t axis) {
  if (parts.empty())
    fail("there is nothing to concatenate");
  Expr first = parts.front();
  Builder &builder = first.getBuilder();
  axis = first.resolveAxis(axis);
  Shape shape(first.getShape());
  for (Expr part : parts.drop_front()) {
    expectSameType(first, part);
    Message message("cannot concatenate ", first.getShape(), " and ",
                    part.getShape(), " along axis ", axis);
    if (part.getRank() != first.getRank())
      fail(message);
    for (int64_t other : llvm::seq(first.getRank()))
      if (other != axis)
        shape[other] =
            builder.requireEqual(shape[other], part.getDim(other), message);
  }
  if (parts.size() == 1)
    return first;
  SmallVector<Value> values;
  Dim total = 0;
  for (Expr part : parts) {
    shape[axis] = part.getDim(axis);
    total = checkedProduct(total + shape[axis]);
    values.push_back(view(part, shape));
  }
  shape[axis] = total;
  checkShape(shape);
  return builder.create<ConcatOp>(values, axis);
}

/// The amounts of padding that add elements, with 0 for those that remove some.
static Shape getAdded(Expr x, ArrayRef<Dim> amounts) {
  if (std::ssize(amounts) != x.getRank())
    fail("cannot pad ", x.getShape(), " by ", amounts);
  return llvm::map_to_vector<4>(amounts, [&](Dim amount) {
    if (getMagnitude(amount) > kMaxSymbolValue)
      fail("the padding ", amounts, " is too large");
    return x.getBuilder().getFacts().simplify(maximum(amount, 0));
  });
}

/// Applies the amounts of padding that are negative.
static Expr crop(Expr x, ArrayRef<Dim> low, ArrayRef<Dim> high) {
  Shape before = getAdded(x, low), after = getAdded(x, high);
  for (int64_t axis : llvm::seq(x.getRank())) {
    Dim start = before[axis] - low[axis];
    Dim removed = start + after[axis] - high[axis];
    x.getBuilder().requireAtMost(removed, x.getDim(axis),
                                 Message("negative padding removes ", removed,
                                         " elements from axis ", axis, " of ",
                                         x.getShape()));
    x = take(x, axis, start, x.getDim(axis) - removed);
  }
  return x;
}

Expr build::pad(Expr x, ArrayRef<Dim> low, ArrayRef<Dim> high, Expr scalar) {
  expectSameType(x, scalar);
  Shape before = getAdded(x, low), after = getAdded(x, high);
  if (Shape none(x.getRank(), 0); before != none || after != none) {
    Shape padded(x.getShape());
    for (auto [size, first, last] : llvm::zip(padded, before, after))
      size = first + size + last;
    checkShape(padded);
    x = x.getBuilder().create<PadOp>(x.getValue(), scalar.getValue(), before,
                                     after);
  }
  return crop(x, low, high);
}

Expr build::pad(Expr x, ArrayRef<Dim> low, ArrayRef<Dim> high, PadMode mode) {
  Builder &builder = x.getBuilder();
  Shape before = getAdded(x, low), after = getAdded(x, high);
  x = crop(x, low, high);
  for (int64_t axis : llvm::seq(x.getRank())) {
    Dim size = x.getDim(axis), added = before[axis] + after[axis];
    if (added == 0)
      continue;
    builder.requireAtMost(minimum(added, 1), size,
                          Message("cannot pad the empty axis ", axis, " of ",
                                  x.getShape(), " with its own elements"));
    Expr at = iota(builder, size + added) - before[axis];
    if (mode == PadMode::Edge) {
      at = clamp(at, 0, size - 1);
    } else if (mode == PadMode::Wrap) {
      at = modulo(at, size);
    } else {
      Dim period = 2 * (size - 1);
      at = apply<RemOp>(apply<AbsOp>(at), period);
      at = apply<MinOp>(at, period - at);
    }
    x = lookUp(x, at, axis);
  }
  return x;
}

Expr build::padAxis(Expr x, int64_t axis, Dim low, Dim high,
                    const Tensor &scalar) {
  Shape before(x.getRank(), 0), after(before);
  before[x.resolveAxis(axis)] = low;
  after[x.resolveAxis(axis)] = high;
  return pad(x, before, after, x.getBuilder().constant(scalar));
}
