//===- ShapeOps.cpp - Ops that make and rearrange tensors -----------------===//
//
// Shapes are ordinary int32 tensors here. The builder works out what they hold,
// and a size that only data tells becomes a symbol.
//
//===----------------------------------------------------------------------===//

#include "Node.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/ShapeOperands.h"

namespace kiln::tf {

static Expr makeList(Node &node, ArrayRef<Dim> values, DType type) {
  return convert(node.getBuilder().sizes(values), type);
}

//===----------------------------------------------------------------------===//
// Shapes as tensors
//===----------------------------------------------------------------------===//

TF_IMPORTER(Shape) {
  SmallVector<Expr> shapes;
  for (Expr x : node.getInputs())
    shapes.push_back(makeList(node, x.getShape(), node.getType("out_type")));
  return node.setOutputs(shapes);
}

TF_IMPORTER(Size) {
  return convert(node.getBuilder().size(product(node.input(0).getShape())),
                 node.getType("out_type"));
}

TF_IMPORTER(Rank) {
  return node.getBuilder().splat({}, DType::I32,
                                 double(node.input(0).getRank()));
}

/// The two input shapes, the shorter with ones put before it.
static std::pair<Expr, Expr> alignShapes(Node &node) {
  Expr a = node.input(0), b = node.input(1);
  expectRank(a, 1, "a shape");
  expectRank(b, 1, "a shape");
  Dim rank = maximum(a.getDim(0), b.getDim(0));
  Tensor one = Tensor::scalar(a.getDType(), 1);
  return {padAxis(a, 0, rank - a.getDim(0), 0, one),
          padAxis(b, 0, rank - b.getDim(0), 0, one)};
}

static void checkCompatible(Expr a, Expr b) {
  Expr fits = equal(a, b);
  fits = fits | equal(a, 1);
  a.getBuilder().check(reduceAll(Combiner::Min, fits | equal(b, 1)),
                       Message("the shapes do not broadcast"));
}

TF_IMPORTER(BroadcastArgs) {
  Builder &builder = node.getBuilder();
  auto [a, b] = alignShapes(node);
  std::optional<Shape> x = builder.tryGetDims(a), y = builder.tryGetDims(b);
  if (x && y)
    return makeList(node, broadcastShapes(builder, *x, *y), a.getDType());
  checkCompatible(a, b);
  return where(equal(a, 1), b, a);
}

// An open size never broadcasts, so the axes do not depend on its value. If it
// is 1 on both sides, TensorFlow lists that axis too, to no effect on the sum.
TF_IMPORTER(BroadcastGradientArgs) {
  Builder &builder = node.getBuilder();
  auto [a, b] = alignShapes(node);
  DType type = a.getDType();
  std::optional<Shape> x = builder.tryGetDims(a), y = builder.tryGetDims(b);
  if (!x || !y) {
    checkCompatible(a, b);
    return node.setOutputs({convert(findTrue(equal(a, 1)), type),
                            convert(findTrue(equal(b, 1)), type)});
  }
  broadcastShapes(builder, *x, *y);
  const SizeFacts &facts = builder.getFacts();
  bool areSame = facts.simplify(*x) == facts.simplify(*y) &&
                 node.input(0).getShape() == node.input(1).getShape();
  auto findOnes = [&](ArrayRef<Dim> shape) {
    Shape axes;
    for (int64_t axis : llvm::seq(std::ssize(shape)))
      if (!areSame && facts.simplify(shape[axis]) == 1)
        axes.push_back(axis);
    return makeList(node, axes, type);
  };
  return node.setOutputs({findOnes(*x), findOnes(*y)});
}

TF_IMPORTER(ConcatOffset) {
  Expr first = node.input(1);
  expectRank(first, 1, "a shape");
  Expr axis = checkIndices(node.getScalar(0), first.getDim(0));
  Expr isAxis = equal(iota(node.getBuilder(), first.getDim(0)), axis);
  SmallVector<Expr> offsets = {
      node.getBuilder().splat(first.getShape(), first.getDType(), 0)};
  for (Expr shape : node.getInputs(1, node.getNumInputs() - 2))
    offsets.push_back(offsets.back() + where(isAxis, shape, 0));
  return node.setOutputs(offsets);
}

//===----------------------------------------------------------------------===//
// Making tensors
//===----------------------------------------------------------------------===//

TF_IMPORTER(Fill) {
  Shape shape = toSizes(node.input(0), "the shape");
  return broadcastTo(node.getScalar(1), shape);
}

TF_IMPORTER(Empty) {
  return node.getBuilder().splat(toSizes(node.input(0), "the shape"),
                                 node.getType("dtype"), 0);
}

static Expr fillLike(Expr x, double value) {
  return x.getBuilder().splat(x.getShape(), x.getDType(), value);
}

TF_IMPORTER(ZerosLike) { return fillLike(node.input(0), 0); }
TF_IMPORTER(OnesLike) { return fillLike(node.input(0), 1); }

/// `limit - start`, which is known in `range(i, i + 4)` even if `i` is not.
static Expr getDistance(Expr start, Expr limit) {
  if (auto sum = limit.getValue().getDefiningOp<AddOp>())
    for (int side : {0, 1})
      if (sum->getOperand(side) == start.getValue())
        return {start.getBuilder(), sum->getOperand(1 - side)};
  return limit - start;
}

TF_IMPORTER(Range) {
  Builder &builder = node.getBuilder();
  Expr start = node.getScalar(0), limit = node.getScalar(1);
  Expr step = node.getScalar(2);
  Message message("the step of a range must lead from its start to its limit");
  bool isWhole = isInteger(start.getDType());
  Expr distance = isWhole ? getDistance(start, limit) : limit - start;
  if (isWhole) {
    std::optional<Dim> span = findFormula(distance), delta = findFormula(step);
    if (span && delta && delta->isConstant()) {
      int64_t direction = delta->getConstantTerm() < 0 ? -1 : 1;
      builder.requireAtMost(1, *delta * direction, message);
      builder.requireAtMost(0, *span * direction, message);
      return countFrom(start, step,
                       builder.getFacts().simplify(
                           ceilDiv(*span * direction, *delta * direction)));
    }
  }
  Expr steps = isWhole ? convert(distance, DType::F64) : distance;
  steps = steps / convert(step, steps.getDType());
  Expr isValid = steps >= 0;
  builder.check(isValid & compare(Predicate::NE, step, 0), message);
  Expr count = convert(apply<CeilOp>(steps), DType::I64);
  return countFrom(start, step, toSize(count, "the length of the range"));
}

TF_IMPORTER(LinSpace) {
  Builder &builder = node.getBuilder();
  Expr start = node.getScalar(0), stop = node.getScalar(1);
  Dim count = toSize(node.getScalar(2), "num");
  builder.requireAtMost(1, count, Message("num must be positive"));
  Dim steps = maximum(count - 1, 1);
  Expr points = countFrom(start, (stop - start) / steps, count);
  return where(equal(iota(builder, count), steps), stop, points);
}

TF_IMPORTER(OneHot) {
  Dim depth = toSize(node.getScalar(1), "the depth");
  int64_t axis = node.getInt("axis");
  Expr indices = unsqueeze(convert(node.input(0), DType::I64), axis);
  Expr isOn =
      equal(indices, iota(node.getBuilder(), depth, axis, indices.getRank()));
  Expr on = node.getScalar(2);
  return where(isOn, on, node.getScalar(3));
}

//===----------------------------------------------------------------------===//
// Reshaping and repeating
//===----------------------------------------------------------------------===//

TF_IMPORTER(Reshape) {
  Expr x = node.input(0);
  return reshapeTo(x, node.input(1), /*copiesZeros=*/false);
}

TF_IMPORTER(Squeeze) {
  Expr x = node.input(0);
  Axes axes = node.getInts("squeeze_dims");
  return axes.empty() ? squeezeAll(x) : squeeze(x, axes);
}

TF_IMPORTER(ExpandDims) {
  return unsqueeze(node.input(0), node.getNumber(1, "dim"));
}

TF_IMPORTER(Transpose) {
  return transpose(node.input(0), node.getNumbers(1, "perm"));
}

TF_IMPORTER(BroadcastTo) {
  Builder &builder = node.getBuilder();
  Expr x = node.input(0);
  Shape shape = toSizes(node.input(1), "the shape");
  // No flag can say that a size from data is 1, so that is left to run time.
  for (int64_t back = 1;
       back <= std::min<int64_t>(x.getRank(), std::ssize(shape)); ++back) {
    Dim size = x.getDim(-back), target = shape.end()[-back];
    if (!builder.dependsOnData(size) ||
        builder.getFacts().isEqual(size, target))
      continue;
    builder.requireEqual(
        (size - 1) * (size - target), 0,
        Message("cannot broadcast ", x.getShape(), " to ", shape));
    x = lookUp(x, apply<MinOp>(iota(builder, target), size - 1), -back);
  }
  return broadcastTo(x, shape);
}

TF_IMPORTER(Tile) {
  Expr x = node.input(0);
  Shape counts =
      toSizes(conform(node.input(1), Dim(x.getRank()), "the multiples"),
              "the multiples");
  for (int64_t axis : llvm::seq(x.getRank())) {
    // The gradient of a sum spells 1 in this way, to avoid 0 / 0.
    Dim size = node.getBuilder().getFacts().simplify(x.getDim(axis));
    if (counts[axis] != floorDiv(size, maximum(size, 1)))
      x = tile(x, axis, counts[axis]);
  }
  return x;
}

//===----------------------------------------------------------------------===//
// Joining and splitting
//===----------------------------------------------------------------------===//

TF_IMPORTER(Pack) {
  SmallVector<Expr> parts = node.getInputs();
  for (Expr &part : parts)
    part = unsqueeze(part, node.getInt("axis"));
  return concat(parts, node.getInt("axis"));
}

/// Cuts `x` into one part of `size` for each output. A few bytes can ask for a
/// million, so only those that are wanted are made.
static Binding splitEvenly(Node &node, Expr x, int64_t axis, Dim size,
                           bool dropsAxis) {
  int64_t count = node.getNumOutputs();
  node.getBuilder().requireEqual(size * count, x.getDim(axis),
                                 Message("cannot split axis ", axis, " of ",
                                         x.getShape(), " into ", count,
                                         " parts of size ", size));
  auto makePart = [&](int64_t index) {
    Expr part = take(x, axis, size * index, size);
    return dropsAxis ? squeeze(part, axis) : part;
  };
  Expr first = makePart(0);
  for (int64_t index = 1; index < count; ++index)
    if (node.wants(index))
      node.setOutput(index, makePart(index));
  return first;
}

TF_IMPORTER(Unpack) {
  return splitEvenly(node, node.input(0), node.getInt("axis"), 1,
                     /*dropsAxis=*/true);
}

TF_IMPORTER(Concat) {
  int64_t axis = node.getNumber(0, "concat_dim");
  return concat(node.getInputs(1), axis);
}

TF_IMPORTER(ConcatV2) {
  int64_t count = node.getNumInputs() - 1, axis = node.getNumber(count, "axis");
  return concat(node.getInputs(0, count), axis);
}

TF_IMPORTER(Split) {
  Expr x = node.input(1);
  int64_t axis = node.getNumber(0, "split_dim"), count = node.getNumOutputs();
  return splitEvenly(node, x, axis, floorDiv(x.getDim(axis), count),
                     /*dropsAxis=*/false);
}

TF_IMPORTER(SplitV) {
  Expr x = node.input(0);
  int64_t axis = node.getNumber(2, "split_dim");
  Expr list = conform(node.input(1), Dim(node.getNumOutputs()), "size_splits");
  Shape sizes;
  Dim total = 0;
  for (Expr size : listElements(list, "size_splits")) {
    std::optional<Dim> formula = findFormula(size);
    sizes.push_back(formula ? *formula : toSize(size, "the size of a part"));
    total = total + sizes.back();
  }
  if (Dim *rest = llvm::find(sizes, Dim(-1)); rest != sizes.end())
    *rest = x.getDim(axis) - total - 1;
  return node.setOutputs(split(x, axis, sizes));
}

//===----------------------------------------------------------------------===//
// Reordering
//===----------------------------------------------------------------------===//

TF_IMPORTER(ReverseV2) {
  Expr x = node.input(0);
  for (int64_t axis : resolveAxes(node.getNumbers(1, "axis"), x.getRank()))
    x = reverse(x, axis);
  return x;
}

TF_IMPORTER(Reverse) {
  Expr x = node.input(0);
  Tensor flags = node.getBuilder().getConstant(
      conform(node.input(1), Dim(x.getRank()), "dims"), "dims");
  for (int64_t axis : llvm::seq(x.getRank()))
    if (flags.getAsDouble(axis) != 0)
      x = reverse(x, axis);
  return x;
}

TF_IMPORTER(ReverseSequence) {
  Expr x = node.input(0);
  return reverseSequences(x, node.input(1), node.getInt("batch_dim"),
                          node.getInt("seq_dim"));
}

TF_IMPORTER(Roll) {
  Builder &builder = node.getBuilder();
  Expr x = node.input(0);
  Expr shifts = conform(node.input(1), node.input(2).getShape(), "the shift");
  for (auto [shift, axis] : llvm::zip(listElements(shifts, "the shift"),
                                      node.getNumbers(2, "axis"))) {
    Dim size = x.getDim(axis);
    std::optional<Shape> known = builder.tryGetDims(shift);
    if (known && known->front().isConstant() && size.isConstant() &&
        size != 0) {
      Dim moved = floorMod(known->front(), size);
      SmallVector<Expr> parts = split(x, axis, {size - moved, moved});
      x = concat({parts[1], parts[0]}, axis);
    } else {
      x = lookUp(x, modulo(iota(builder, size) - shift, size), axis);
    }
  }
  return x;
}

} // namespace kiln::tf
