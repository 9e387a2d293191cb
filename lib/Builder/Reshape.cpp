//===- Reshape.cpp - Reshapes, transposes and broadcasts ------------------===//

#include "Kiln/IR/Constants.h"
#include "kiln/Builder/Ops.h"
#include "kiln/Builder/SizeLimits.h"
#include "kiln/Support/Advice.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using namespace kiln::build;

//===----------------------------------------------------------------------===//
// Axes and sizes
//===----------------------------------------------------------------------===//

int64_t build::resolveAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    fail("axis ", axis, " is out of range for a tensor of rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Axes build::resolveAxes(ArrayRef<int64_t> axes, int64_t rank) {
  checkLimit(limits::kRank, rank, "a tensor has");
  Axes resolved;
  for (int64_t axis : axes) {
    if (llvm::is_contained(resolved, resolveAxis(axis, rank)))
      fail("the axes ", axes, " name one axis twice");
    resolved.push_back(resolveAxis(axis, rank));
  }
  return resolved;
}

Axes build::axisRange(int64_t begin, int64_t end) {
  return llvm::to_vector(llvm::seq(begin, std::max(begin, end)));
}

void build::expectRank(Expr x, int64_t rank, const Twine &what) {
  if (x.getRank() != rank)
    fail(what, " must have rank ", rank, ", but has shape ", x.getShape());
}

void build::expectRankAtLeast(Expr x, int64_t rank, const Twine &what) {
  if (x.getRank() < rank)
    fail(what, " must have rank ", rank, " or more, but has shape ",
         x.getShape());
}

void build::requireSize(Builder &builder, Dim size, const Twine &what) {
  if (size.asConstant().value_or(-1) >= 0)
    return;
  builder.requireAtMost(0, size,
                        Message(what, " must not be negative, but is ", size));
}

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

Expr build::view(Expr x, ArrayRef<Dim> shape) {
  if (x.getShape() == shape)
    return x;
  if (auto earlier = x.getValue().getDefiningOp<ReshapeOp>())
    return view({x.getBuilder(), earlier.getInput()}, shape);
  checkShape(shape);
  return x.getBuilder().create<ReshapeOp>(x.getValue(), shape);
}

Expr build::simplifyShape(Expr x) {
  return view(x, llvm::map_to_vector(x.getShape(), [&](Dim size) {
                return x.getBuilder().getFacts().shorten(size);
              }));
}

Expr build::conform(Expr x, ArrayRef<Dim> shape, const Twine &what) {
  if (x.getShape() == shape)
    return x;
  Message message(what, " must have shape ", shape, ", but has ", x.getShape());
  if (x.getRank() != std::ssize(shape))
    fail(message);
  for (auto [actual, wanted] : llvm::zip(x.getShape(), shape))
    x.getBuilder().requireEqual(actual, wanted, message);
  return view(x, shape);
}

Expr build::reshape(Expr x, ArrayRef<Dim> shape) {
  Builder &builder = x.getBuilder();
  Message message("cannot reshape ", x.getShape(), " to ", shape);
  Shape result = builder.getFacts().simplify(shape);
  Dim count = builder.getFacts().simplify(product(x.getShape()));
  Dim *open = nullptr;
  for (Dim &size : result) {
    if (size == -1 && !open)
      open = &size;
    else
      builder.requireAtMost(0, size, message);
  }
  if (checkedProduct(result) != 0 && open) {
    *open = floorDiv(count, -product(result));
  } else if (open) {
    // Beside an empty axis any size would fit. Take the one that it would have
    // if that axis had elements, as it does when the axis is open.
    auto countIfFilled = [](ArrayRef<Dim> sizes) {
      Shape others(sizes);
      llvm::erase(others, Dim(0));
      return product(others);
    };
    *open = floorDiv(countIfFilled(x.getShape()), -countIfFilled(result));
  }
  builder.requireEqual(count, checkedProduct(result),
                       Message(message, ": the numbers of elements differ"));
  return view(x, builder.getFacts().simplify(result));
}

Expr build::flatten(Expr x) { return view(x, product(x.getShape())); }

Expr build::toScalar(Expr x, const Twine &what) {
  x.getBuilder().requireEqual(
      product(x.getShape()), 1,
      Message(what, " must have one element, but has shape ", x.getShape()));
  return view(x, {});
}

Expr build::squeeze(Expr x, ArrayRef<int64_t> axes) {
  Axes dropped = resolveAxes(axes, x.getRank());
  Shape shape;
  for (int64_t axis : llvm::seq(x.getRank())) {
    if (!llvm::is_contained(dropped, axis))
      shape.push_back(x.getDim(axis));
    else if (x.getDim(axis) != 1)
      x.getBuilder().requireEqual(x.getDim(axis), 1,
                                  Message("cannot squeeze axis ", axis, " of ",
                                          x.getShape(), ": its size is not 1"));
  }
  return view(x, shape);
}

Expr build::unsqueeze(Expr x, ArrayRef<int64_t> axes) {
  Axes added = resolveAxes(axes, x.getRank() + std::ssize(axes));
  llvm::sort(added);
  Shape shape(x.getShape());
  for (int64_t axis : added)
    shape.insert(shape.begin() + axis, 1);
  return view(x, shape);
}

static Shape replaceAxes(ArrayRef<Dim> shape, int64_t axis, int64_t count,
                         ArrayRef<Dim> sizes) {
  Shape result(shape.take_front(axis));
  llvm::append_range(result, sizes);
  llvm::append_range(result, shape.drop_front(axis + count));
  return result;
}

Expr build::splitAxis(Expr x, int64_t axis, ArrayRef<Dim> sizes) {
  axis = x.resolveAxis(axis);
  Shape parts(sizes);
  Dim whole = x.getDim(axis);
  if (Dim *open = llvm::find(parts, Dim(-1)); open != parts.end())
    *open = floorDiv(whole, -checkedProduct(parts));
  x.getBuilder().requireEqual(whole, checkedProduct(parts),
                              Message("cannot split axis ", axis, " of ",
                                      x.getShape(), " into ", sizes));
  return view(x, replaceAxes(x.getShape(), axis, 1, parts));
}

Expr build::mergeAxes(Expr x, int64_t axis, int64_t count) {
  if (axis < 0 || count < 0 || count > x.getRank() - axis)
    fail("cannot merge ", count, " axes of ", x.getShape(), " from axis ", axis,
         " on");
  return view(x, replaceAxes(x.getShape(), axis, count,
                             product(x.getShape().slice(axis, count))));
}

//===----------------------------------------------------------------------===//
// Transposes
//===----------------------------------------------------------------------===//

Expr build::transpose(Expr x, ArrayRef<int64_t> permutation) {
  if (std::ssize(permutation) != x.getRank())
    fail("cannot transpose ", x.getShape(), " by ", permutation);
  Axes order = resolveAxes(permutation, x.getRank());
  if (llvm::is_sorted(order))
    return x;
  return x.getBuilder().create<TransposeOp>(x.getValue(), order);
}

Expr build::moveAxis(Expr x, int64_t from, int64_t to) {
  from = x.resolveAxis(from);
  Axes order = axisRange(0, x.getRank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + x.resolveAxis(to), from);
  return transpose(x, order);
}

//===----------------------------------------------------------------------===//
// Broadcasts
//===----------------------------------------------------------------------===//

/// Whether an axis broadcasts is decided at compile time, so a size that turns
/// out to be 1 only at run time is an error. This says what to do about it.
static std::string suggestFixing(const Builder &builder, ArrayRef<Dim> sizes) {
  SmallVector<std::string> flags;
  for (Dim size : sizes) {
    if (builder.dependsOnData(size))
      return "; a size that depends on data does not broadcast when it is 1";
    SmallVector<StringRef> symbols;
    size.collectSymbols(symbols);
    for (StringRef symbol : symbols) {
      // With one symbol on both sides, as for a table cut to a sequence's
      // length, the fault is in its value.
      if (llvm::any_of(flags, [&](StringRef flag) {
            return flag.starts_with((symbol + "=").str());
          }))
        return "";
      flags.push_back((symbol + (size.asSymbol() ? "=1" : "=SIZE")).str());
    }
  }
  if (flags.empty())
    return "";
  return "; an open size does not broadcast when it is 1" +
         adviseCommandLine(", so if that is meant, give --dim " +
                           llvm::join(flags, " or --dim "));
}

/// Whether an open size is 1, or 0 if it was cut from an empty axis, as that of
/// `x[-1:]` is.
static bool isOneOrNone(const SizeFacts &facts, Dim size) {
  return !facts.simplify(size).isConstant() && facts.isAtMost(size, 1);
}

/// Makes an axis of such a size a fixed 1, to broadcast it to `target`.
static Expr fillToOne(Expr x, int64_t axis, Dim target,
                      const Message &message) {
  Dim size = x.getDim(axis);
  x.getBuilder().requireAtMost(minimum(target, 1), size, message);
  return padAxis(x, axis, 0, 1 - size, Tensor::scalar(x.getDType(), 0));
}

Shape build::broadcastShapes(Builder &builder, ArrayRef<Dim> a,
                             ArrayRef<Dim> b) {
  const SizeFacts &facts = builder.getFacts();
  Shape result(a.size() < b.size() ? b : a);
  for (auto [size, other] : llvm::zip(
           llvm::reverse(result), llvm::reverse(a.size() < b.size() ? a : b))) {
    if (size == other || facts.simplify(other) == 1)
      continue;
    if (facts.simplify(size) == 1) {
      size = other;
      continue;
    }
    Message message("cannot broadcast ", a, " with ", b);
    bool isShort = isOneOrNone(facts, size);
    bool isOtherShort = isOneOrNone(facts, other);
    if (isShort && isOtherShort) {
      size = minimum(size, other);
    } else if (isShort || isOtherShort) {
      Dim longer = isShort ? other : size;
      builder.requireAtMost(minimum(longer, 1), isShort ? size : other,
                            message);
      size = longer;
    } else {
      size = builder.requireEqual(
          size, other, Message(message, suggestFixing(builder, {size, other})));
    }
  }
  return facts.simplify(result);
}

Expr build::broadcastTo(Expr x, ArrayRef<Dim> shape) {
  if (x.getShape() == shape)
    return x;
  Builder &builder = x.getBuilder();
  auto describe = [&] {
    return Message("cannot broadcast ", x.getShape(), " to ", shape);
  };
  int64_t added = std::ssize(shape) - x.getRank();
  if (added < 0)
    fail(describe());

  Shape kept;
  Axes newAxes;
  bool repeats = false;
  for (int64_t axis : llvm::seq(std::ssize(shape))) {
    Dim size = axis < added ? 1 : x.getDim(axis - added);
    if (size != shape[axis] && isOneOrNone(builder.getFacts(), size) &&
        !builder.getFacts().isEqual(size, shape[axis])) {
      x = fillToOne(x, axis - added, shape[axis], describe());
      size = 1;
    }
    if (builder.getFacts().simplify(size) == 1) {
      newAxes.push_back(axis);
      repeats |= shape[axis] != 1;
      continue;
    }
    if (size != shape[axis])
      builder.requireEqual(size, shape[axis],
                           Message(describe(), suggestFixing(builder, size)));
    kept.push_back(shape[axis]);
  }
  checkShape(shape);
  if (std::optional<Tensor> scalar = getSplatValue(x))
    return builder.splat(shape, *scalar);
  if (!repeats)
    return view(x, shape);
  return builder.create<BroadcastOp>(view(x, kept).getValue(), shape, newAxes);
}

Expr build::alongAxis(Expr vector, int64_t axis, int64_t rank) {
  expectRank(vector, 1, "a per-channel operand");
  Shape shape(rank - resolveAxis(axis, rank), 1);
  shape.front() = vector.getDim(0);
  return view(vector, shape);
}

/// Adds an axis of size `count` at `position`, and merges it with `axis`.
static Expr repeatAt(Expr x, int64_t axis, int64_t position, Dim count) {
  if (count == 1)
    return x;
  requireSize(x.getBuilder(), count, "the number of repeats");
  Shape shape = replaceAxes(x.getShape(), position, 0, count);
  return mergeAxes(
      x.getBuilder().create<BroadcastOp>(x.getValue(), shape, position), axis,
      2);
}

Expr build::repeat(Expr x, int64_t axis, Dim count) {
  axis = x.resolveAxis(axis);
  return repeatAt(x, axis, axis + 1, count);
}

Expr build::tile(Expr x, int64_t axis, Dim count) {
  axis = x.resolveAxis(axis);
  return repeatAt(x, axis, axis, count);
}
