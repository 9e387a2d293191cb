//===- ShapeOps.cpp - Ops that make and rearrange tensors -----------------===//

#include "OpTable.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/ShapeOperands.h"

using namespace kiln;
using namespace kiln::onnx;

static void expectLength(ArrayRef<Dim> list, size_t length, StringRef what) {
  if (list.size() != length)
    fail("'", what, "' must have ", length, " elements, but is ", list);
}

//===----------------------------------------------------------------------===//
// Making tensors
//===----------------------------------------------------------------------===//

template <typename T>
static Tensor makeVector(DType type, const SmallVector<T> &values) {
  return Tensor::fromValues<T>(type, std::ssize(values), values);
}

Binding onnx::importConstant(Node &node) {
  Builder &builder = node.getBuilder();
  if (node.has("value_int"))
    return builder.size(node.getInt("value_int"));
  if (node.has("value_ints"))
    return builder.constant(makeVector(DType::I64, node.getInts("value_ints")));
  if (node.has("value_float"))
    return builder.splat({}, DType::F32, node.getFloat("value_float", 0));
  if (node.has("value_floats"))
    return builder.constant(
        makeVector(DType::F32, node.getFloats("value_floats")));
  return builder.constant(
      node.getTensor(node.has("sparse_value") ? "sparse_value" : "value"));
}

static Shape getShapeOperand(Node &node, int64_t index, StringRef name) {
  return toSizes(node.input(index), "'" + name + "'");
}

Binding onnx::importConstantOfShape(Node &node) {
  Tensor value =
      node.has("value") ? node.getTensor("value") : Tensor(DType::F32, {});
  if (value.getNumElements() != 1)
    fail("the attribute 'value' must have one element");
  return node.getBuilder().splat(getShapeOperand(node, 0, "shape"), value);
}

static Dim countSteps(Dim first, Dim last, Dim step) {
  int64_t span = 0;
  if (llvm::SubOverflow(last.getConstantTerm(), first.getConstantTerm(),
                        span) ||
      span == INT64_MIN)
    fail("the range from ", first, " to ", last, " is too long for int64");
  // No size reaches this far, and rounding up adds the step to the span.
  if (std::optional<int64_t> known = step.asConstant();
      known && !(last - first).isConstant())
    step = std::clamp<int64_t>(*known, INT64_MIN / 2, INT64_MAX / 2);
  return ceilDiv(last - first, step);
}

Binding onnx::importRange(Node &node) {
  Builder &builder = node.getBuilder();
  Expr start = node.getScalar(0), limit = node.getScalar(1);
  Expr step = node.getScalar(2);
  DType type = start.getDType();
  if (builder.tryGetDims(step) == Shape{0})
    fail("the step is 0");
  std::optional<Dim> count;
  if (!isFloat(type)) {
    std::optional<Dim> first = findFormula(start), last = findFormula(limit);
    if (std::optional<Dim> delta = findFormula(step); first && last && delta)
      count = countSteps(*first, *last, *delta);
    checkDivisor(step, 1);
    limit = convert(limit, DType::I64);
  }
  if (!count) {
    Expr span = convert(limit - convert(start, limit.getDType()), DType::F64);
    Expr steps =
        convert(apply<CeilOp>(span / convert(step, DType::F64)), DType::I64);
    count = findFormula(steps);
    if (!count && isFloat(type))
      builder.check(~equal(step, 0), Message("the step is 0"));
    if (!count)
      count = toSize(apply<MaxOp>(steps, 0), "the length of the range");
  }
  return countFrom(start, step,
                   builder.getFacts().simplify(maximum(*count, 0)));
}

Binding onnx::importShape(Node &node) {
  ArrayRef<Dim> shape = node.input(0).getShape();
  int64_t rank = std::ssize(shape);
  auto getAxis = [&](StringRef name, int64_t fallback) {
    int64_t axis = node.getInt(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  int64_t start = getAxis("start", 0), end = getAxis("end", rank);
  return node.getBuilder().sizes(
      shape.slice(start, std::max(start, end) - start));
}

Binding onnx::importSize(Node &node) {
  return node.getBuilder().size(product(node.input(0).getShape()));
}

//===----------------------------------------------------------------------===//
// Reshaping and repeating
//===----------------------------------------------------------------------===//

Binding onnx::importIdentity(Node &node) { return node.getBinding(0); }

Binding onnx::importReshape(Node &node) {
  Expr x = node.input(0);
  return reshapeTo(x, node.input(1), !node.getFlag("allowzero"));
}

Binding onnx::importFlatten(Node &node) {
  Expr x = node.input(0);
  int64_t axis = node.getInt("axis", 1);
  if (axis != x.getRank())
    axis = x.resolveAxis(axis);
  return view(x, {product(x.getShape().take_front(axis)),
                  product(x.getShape().drop_front(axis))});
}

Binding onnx::importSqueeze(Node &node) {
  Expr x = node.input(0);
  Axes axes = node.getAxesOperand(1).value_or(Axes());
  return axes.empty() ? squeezeAll(x) : squeeze(x, axes);
}

Binding onnx::importUnsqueeze(Node &node) {
  std::optional<Axes> axes = node.getAxesOperand(1);
  if (!axes)
    fail("the axes are missing");
  return unsqueeze(node.input(0), *axes);
}

Binding onnx::importTranspose(Node &node) {
  Expr x = node.input(0);
  return transpose(x, node.has("perm") ? node.getInts("perm")
                                       : llvm::to_vector(llvm::reverse(
                                             axisRange(0, x.getRank()))));
}

Binding onnx::importExpand(Node &node) {
  Expr x = node.input(0);
  return expandTo(x, node.input(1));
}

Binding onnx::importTile(Node &node) {
  Expr x = node.input(0);
  Shape repeats = getShapeOperand(node, 1, "repeats");
  expectLength(repeats, x.getRank(), "repeats");
  for (int64_t axis : llvm::seq(x.getRank()))
    x = tile(x, axis, repeats[axis]);
  return x;
}

static int64_t getBlockSize(Node &node) {
  expectRank(node.input(0), 4, "the input");
  int64_t size = node.getInt("blocksize");
  if (size < 1 || size > INT32_MAX)
    fail("the block size ", size, " is out of range");
  return size;
}

/// Whether the channel, not the position in the block, varies slowest.
static bool isChannelMajor(Node &node) {
  return node.getChoice<bool>("mode", {{"DCR", false}, {"CRD", true}});
}

Binding onnx::importDepthToSpace(Node &node) {
  int64_t block = getBlockSize(node);
  Expr x = isChannelMajor(node)
               ? transpose(splitAxis(node.input(0), 1, {-1, block, block}),
                           {0, 1, 4, 2, 5, 3})
               : transpose(splitAxis(node.input(0), 1, {block, block, -1}),
                           {0, 3, 4, 1, 5, 2});
  return mergeAxes(mergeAxes(x, 4, 2), 2, 2);
}

Binding onnx::importSpaceToDepth(Node &node) {
  int64_t block = getBlockSize(node);
  Expr x = splitAxis(splitAxis(node.input(0), 3, {-1, block}), 2, {-1, block});
  x = isChannelMajor(node) ? transpose(x, {0, 1, 3, 5, 2, 4})
                           : transpose(x, {0, 3, 5, 1, 2, 4});
  return mergeAxes(x, 1, 3);
}

//===----------------------------------------------------------------------===//
// Cutting, joining and padding
//===----------------------------------------------------------------------===//

Binding onnx::importConcat(Node &node) {
  return concat(node.getInputs(), node.getInt("axis"));
}

namespace {
/// The axes of `x` that input 3 lists, by default the first `count`. If only a
/// call tells which they are, the op applies to every axis.
class ListedAxes {
public:
  ListedAxes(Node &node, Expr x, Dim count);

  ArrayRef<int64_t> get() const { return axes; }
  /// The elements of a list with one for each, and `neutral` for the others.
  SmallVector<Expr> spread(Expr list, StringRef name, int64_t neutral) const;

private:
  Axes axes;
  Expr atRunTime;
};
} // namespace

ListedAxes::ListedAxes(Node &node, Expr x, Dim count) {
  if (!node.hasInput(3) || findFormulas(node.input(3))) {
    int64_t leading = std::min(count.getConstantTerm(), x.getRank());
    axes = resolveAxes(node.getAxesOperand(3).value_or(axisRange(0, leading)),
                       x.getRank());
    return;
  }
  Builder &builder = node.getBuilder();
  axes = axisRange(0, x.getRank());
  atRunTime = checkIndices(flatten(node.input(3)), x.getRank());
  Expr zeros = builder.splat(Dim(x.getRank()), DType::I64, 0);
  Expr ones = builder.splat(atRunTime.getShape(), DType::I64, 1);
  Expr uses = scatterAt(zeros, atRunTime, ones, 0, Combiner::Add);
  builder.check(reduceAll(Combiner::Max, uses) <= 1,
                Message("the axes name one axis twice"));
}

SmallVector<Expr> ListedAxes::spread(Expr list, StringRef name,
                                     int64_t neutral) const {
  std::string what = "the operand '" + name.str() + "'";
  Dim count = std::ssize(axes);
  list = conform(flatten(list), atRunTime ? atRunTime.getDim(0) : count, what);
  if (atRunTime)
    list = scatterAt(broadcastTo(list.getBuilder().size(neutral), count),
                     atRunTime, convert(list, DType::I64), 0);
  return listElements(list, what);
}

/// What is the attribute `name` in old opsets, and input `index` in new ones.
static Expr getList(Node &node, StringRef name, int64_t index) {
  if (!node.has(name))
    return flatten(node.input(index));
  return node.getBuilder().constant(makeVector(DType::I64, node.getInts(name)));
}

/// Going backwards, the largest int32 or int64 is the far end too.
static Expr resolveOpenEnd(Expr end, Expr step) {
  std::optional<Dim> last = findFormula(end), stride = findFormula(step);
  if ((last && *last != INT64_MAX && *last != INT32_MAX) ||
      (stride && stride->isNonNegative()))
    return end;
  Expr isOpen = equal(end, INT64_MAX);
  isOpen = isOpen | equal(end, INT32_MAX);
  return where(isOpen & (step < 0), INT64_MIN, end);
}

Binding onnx::importSlice(Node &node) {
  Expr x = node.input(0);
  Expr firsts = getList(node, "starts", 1);
  ListedAxes axes(node, x, firsts.getDim(0));
  SmallVector<Expr> starts = axes.spread(firsts, "starts", 0);
  SmallVector<Expr> ends =
      axes.spread(getList(node, "ends", 2), "ends", INT64_MAX);
  SmallVector<Expr> steps =
      node.hasInput(4)
          ? axes.spread(node.input(4), "steps", 1)
          : SmallVector<Expr>(starts.size(), node.getBuilder().size(1));
  for (auto [axis, start, end, step] :
       llvm::zip(axes.get(), starts, ends, steps))
    x = sliceBy(x, axis, start, resolveOpenEnd(end, step), step);
  return x;
}

Binding onnx::importSplit(Node &node) {
  Expr x = node.input(0);
  int64_t axis = node.getInt("axis", 0), count = node.getNumOutputs();
  if (node.getInt("num_outputs", count) != count)
    fail("num_outputs is not the number of outputs, which is ", count);
  Shape sizes = node.getDimsOperand("split", 1).value_or(Shape());
  if (sizes.empty()) {
    sizes.assign(count, ceilDiv(x.getDim(axis), count));
    if (node.getOpset() >= 18)
      sizes.back() = x.getDim(axis) - sizes.front() * (count - 1);
  }
  expectLength(sizes, count, "split");
  SmallVector<Expr> parts = split(x, axis, sizes);
  for (int64_t i : llvm::seq(count))
    node.setOutput(i, parts[i]);
  return parts.front();
}

Binding onnx::importPad(Node &node) {
  Expr x = node.input(0);
  ListedAxes axes(node, x, x.getRank());
  Expr pads = getList(node, "pads", 1);
  Dim count =
      node.hasInput(3) ? product(node.input(3).getShape()) : x.getRank();
  pads = conform(pads, 2 * count, "the operand 'pads'");
  auto getAmounts = [&](Dim first) {
    Shape amounts(x.getRank(), 0);
    SmallVector<Expr> listed =
        axes.spread(take(pads, 0, first, count), "pads", 0);
    for (auto [axis, amount] : llvm::zip(axes.get(), listed))
      amounts[axis] = toInteger(amount);
    return amounts;
  };
  Shape low = getAmounts(0), high = getAmounts(count);
  auto mode = node.getChoice<std::optional<PadMode>>(
      "mode", {{"constant", std::nullopt},
               {"edge", PadMode::Edge},
               {"reflect", PadMode::Reflect},
               {"wrap", PadMode::Wrap}});
  if (mode)
    return pad(x, low, high, *mode);
  return pad(x, low, high,
             node.hasInput(2)
                 ? node.getScalar(2)
                 : node.getBuilder().splat({}, x.getDType(),
                                           node.getFloat("value", 0)));
}

Binding onnx::importCenterCropPad(Node &node) {
  Expr x = node.input(0);
  Axes axes = resolveAxes(
      node.getAxesOperand(2).value_or(axisRange(0, x.getRank())), x.getRank());
  Shape sizes = getShapeOperand(node, 1, "shape");
  expectLength(sizes, axes.size(), "shape");
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    Dim kept = minimum(size, x.getDim(axis));
    x = take(x, axis, floorDiv(x.getDim(axis) - kept, 2), kept);
    Dim low = floorDiv(size - kept, 2);
    x = padAxis(x, axis, low, size - kept - low, Tensor(x.getDType(), {}));
  }
  return x;
}
