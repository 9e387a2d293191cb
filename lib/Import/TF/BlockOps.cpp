//===- BlockOps.cpp - Moving blocks of space to the batch or the depth ----===//
//
// TensorFlow writes a dilated convolution or pool as SpaceToBatchND, the dense
// op, and BatchToSpaceND. So the last looks back for the first, and repeats the
// ops between on the whole image, which leaves those on the blocks unused.
//
//===----------------------------------------------------------------------===//

#include "Images.h"
#include "Kiln/IR/Constants.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace kiln::tf {

namespace {
/// How one axis is cut into blocks, and its padding or cropping.
struct Cut {
  int64_t block = 1;
  Dim low = 0, high = 0;

  bool isNone() const { return block == 1 && low == 0 && high == 0; }
};
/// One for each axis, the batch too.
using Cuts = SmallVector<Cut>;

/// The transpose between an image and its batched form. The axes between those
/// that are cut count as one, so axes of size 1 make no difference to it.
struct Blocking {
  /// For the batched form `shape`, less the blocks in its first axis.
  Blocking(ArrayRef<Dim> shape, const Cuts &cuts);

  Shape whole, split;
  /// Moves the places within a block to the front of `split`.
  Axes order;
};
} // namespace

Blocking::Blocking(ArrayRef<Dim> shape, const Cuts &cuts) : split(1, 1) {
  Axes rest = {0};
  for (auto [size, cut] : llvm::zip_equal(shape, cuts)) {
    whole.push_back(size * cut.block);
    if (cut.block == 1) {
      split.back() = split.back() * size;
      continue;
    }
    int64_t at = std::ssize(split);
    split.append({size, cut.block, 1});
    order.push_back(at + 1);
    rest.append({at, at + 2});
  }
  order.append(rest);
}

static int64_t countPlaces(const Cuts &cuts) {
  int64_t count = 1;
  for (const Cut &cut : cuts) {
    if (cut.block < 1 || cut.block > INT32_MAX / count)
      fail("a block cannot have the size ", cut.block);
    count *= cut.block;
  }
  return count;
}

static Blocking getBlocking(Expr batched, const Cuts &cuts) {
  Shape shape(batched.getShape());
  shape.front() = floorDiv(shape.front(), countPlaces(cuts));
  return {shape, cuts};
}

/// Pads `x` with zeros by `sign` times the amounts in `cuts`.
static Expr padBy(Expr x, const Cuts &cuts, int64_t sign) {
  Shape low, high;
  for (const Cut &cut : cuts) {
    low.push_back(cut.low * sign);
    high.push_back(cut.high * sign);
  }
  return pad(x, low, high, x.getBuilder().splat({}, x.getDType(), 0));
}

//===----------------------------------------------------------------------===//
// Undoing the batched form
//===----------------------------------------------------------------------===//

/// Carries the cuts of one shape over to another, if the two differ only in
/// axes of size 1 that are not cut.
static std::optional<Cuts> carryOver(const Cuts &cuts, ArrayRef<Dim> from,
                                     ArrayRef<Dim> to, const SizeFacts &facts) {
  Cuts result(to.size());
  while (!from.empty() || !to.empty()) {
    if (!from.empty() && !to.empty() && facts.isEqual(from.back(), to.back())) {
      result[to.size() - 1] = cuts[from.size() - 1];
      from = from.drop_back();
      to = to.drop_back();
    } else if (!to.empty() && to.back() == 1) {
      to = to.drop_back();
    } else if (!from.empty() && from.back() == 1 &&
               cuts[from.size() - 1].isNone()) {
      from = from.drop_back();
    } else {
      return std::nullopt;
    }
  }
  return result;
}

/// Crops `whole`, first by taking away from the padding that it may just have
/// been given. That keeps the formulas of open sizes short.
static Expr crop(Expr whole, const Cuts &crops) {
  Builder &builder = whole.getBuilder();
  Value source = whole;
  if (auto reshape = source.getDefiningOp<ReshapeOp>())
    source = reshape.getInput();
  auto padded = source.getDefiningOp<PadOp>();
  std::optional<Tensor> fill =
      padded ? getSplatValue(padded.getValue()) : std::nullopt;
  if (!fill || fill->getBytes() != Tensor(fill->getDType(), {}).getBytes())
    return padBy(whole, crops, -1);

  Cuts given;
  for (auto [low, high] : llvm::zip(padded.getLow(), padded.getHigh()))
    given.push_back({1, low, high});
  std::optional<Cuts> pads =
      carryOver(given, getShape(source), whole.getShape(), builder.getFacts());
  if (!pads)
    return padBy(whole, crops, -1);
  Shape shape(whole.getShape());
  for (auto [size, pad, cut] : llvm::zip(shape, *pads, crops)) {
    size = builder.getFacts().shorten(size - pad.low - pad.high);
    pad.low = builder.getFacts().shorten(pad.low - cut.low);
    pad.high = builder.getFacts().shorten(pad.high - cut.high);
  }
  return padBy(view({builder, padded.getInput()}, shape), *pads, 1);
}

/// The image that SpaceToBatchND made `x` of, cropped, or null.
static Expr findImage(Expr x, Value source, const Cuts &cuts) {
  Blocking blocking = getBlocking(x, cuts);
  auto moved = source.getDefiningOp<TransposeOp>();
  if (!moved || moved.getPermutation() != ArrayRef(blocking.order))
    return {};
  Expr split(x.getBuilder(), moved.getInput());
  for (auto [actual, wanted] : llvm::zip(split.getShape(), blocking.split))
    if (!x.getBuilder().getFacts().isEqual(actual, wanted))
      return {};
  return crop(view(split, blocking.whole), cuts);
}

/// Makes `window` the one that does the same on the whole image, if any does.
static bool dilate(Window &window, const Cuts &cuts) {
  for (auto [axis, cut] :
       llvm::enumerate(ArrayRef(cuts).drop_front().drop_back())) {
    if (!cut.isNone() && (window.strides[axis] != 1 || window.low[axis] != 0 ||
                          window.high[axis] != 0))
      return false;
    if (window.dilations[axis] > INT32_MAX / cut.block)
      return false;
    window.dilations[axis] *= cut.block;
  }
  return cuts.back().isNone();
}

/// `operand` in the shape of `like`, if it is the same all over the batch and
/// the axes that are cut, as a bias is.
static Expr spreadLike(Value operand, Expr like, const Cuts &cuts) {
  Builder &builder = like.getBuilder();
  if (std::optional<Tensor> scalar = getSplatValue(operand))
    return builder.splat(like.getShape(), *scalar);
  auto broadcast = operand.getDefiningOp<BroadcastOp>();
  if (!broadcast)
    return {};
  for (auto [axis, cut] : llvm::enumerate(cuts))
    if ((axis == 0 || !cut.isNone()) &&
        !llvm::is_contained(broadcast.getAxes(), int64_t(axis)))
      return {};
  Expr source(builder, broadcast.getInput());
  return broadcastTo(unsqueeze(source, broadcast.getAxes()), like.getShape());
}

/// Computes what BatchToSpaceND would make of `x` with no batched form at all,
/// or gives null. It looks back through at most `depth` ops.
static Expr unbatch(Expr x, const Cuts &cuts, int depth = 16) {
  Builder &builder = x.getBuilder();
  Operation *op = x.getValue().getDefiningOp();
  if (!op || op->getNumOperands() == 0 || depth == 0)
    return {};
  Expr source(builder, op->getOperand(0));

  if (Expr image = findImage(x, isa<ReshapeOp>(op) ? source : x, cuts))
    return image;

  if (isa<ReshapeOp>(op)) {
    std::optional<Cuts> inner =
        carryOver(cuts, x.getShape(), source.getShape(), builder.getFacts());
    Expr whole = inner && !inner->empty() && source.getDim(0) == x.getDim(0)
                     ? unbatch(source, *inner, depth - 1)
                     : Expr();
    if (!whole)
      return {};
    Shape shape = getBlocking(x, cuts).whole;
    for (auto [size, cut] : llvm::zip(shape, cuts))
      size = builder.getFacts().shorten(size - cut.low - cut.high);
    return view(whole, shape);
  }

  if (auto moved = dyn_cast<TransposeOp>(op)) {
    // The batch stays first, and the blocks keep their order within it.
    Cuts inner(cuts.size());
    Axes blocked = {0};
    for (auto [from, cut] : llvm::zip(moved.getPermutation(), cuts)) {
      inner[from] = cut;
      if (cut.block > 1)
        blocked.push_back(from);
    }
    Expr whole = moved.getPermutation().front() == 0 && llvm::is_sorted(blocked)
                     ? unbatch(source, inner, depth - 1)
                     : Expr();
    return whole ? transpose(whole, moved.getPermutation()) : Expr();
  }

  if (!isa<ConvOp, PoolOp, ConvertOp, AddOp, DivOp>(op))
    return {};
  auto conv = dyn_cast<ConvOp>(op);
  auto pool = dyn_cast<PoolOp>(op);
  Window window = conv ? conv.getWindow() : pool ? pool.getWindow() : Window();
  if ((conv || pool) && !dilate(window, cuts))
    return {};
  Expr whole = unbatch(source, cuts, depth - 1);
  if (!whole)
    return {};
  if (conv)
    return builder.create<ConvOp>(whole.getValue(), conv.getFilter(), window);
  if (pool)
    return builder.create<PoolOp>(pool.getCombiner(), whole.getValue(),
                                  pool.getSizes(), window);
  if (isa<ConvertOp>(op))
    return convert(whole, x.getDType());
  Expr other = spreadLike(op->getOperand(1), whole, cuts);
  if (!other)
    return {};
  return isa<AddOp>(op) ? whole + other : whole / other;
}

//===----------------------------------------------------------------------===//
// The ops
//===----------------------------------------------------------------------===//

/// The blocks, and the amounts in the last input, which `name` names.
static Cuts getCuts(Node &node, Expr x, StringRef name) {
  bool isGeneral = node.getOp().ends_with("ND");
  Axes blocks = isGeneral ? node.getNumbers(1, "block_shape")
                          : Axes(2, node.getInt("block_size"));
  expectRankAtLeast(x, std::ssize(blocks) + 1, "the input");
  Shape amounts = node.getDims(isGeneral ? 2 : 1, name);
  if (amounts.size() != 2 * blocks.size())
    fail("'", name, "' must have a pair for each of the blocks ", blocks,
         ", but is ", amounts);
  for (Dim amount : amounts) {
    if (amount.getConstantTerm() > kMaxSymbolValue)
      fail("'", name, "' is too large: ", amounts);
    requireSize(node.getBuilder(), amount, "an entry of '" + name + "'");
  }
  Cuts cuts(x.getRank());
  for (auto [i, block] : llvm::enumerate(blocks))
    cuts[i + 1] = {block, amounts[2 * i], amounts[2 * i + 1]};
  return cuts;
}

static Dim divideExactly(Expr x, int64_t axis, int64_t divisor) {
  Dim size = x.getDim(axis), quotient = floorDiv(size, divisor);
  x.getBuilder().requireEqual(size, quotient * divisor,
                              Message("axis ", axis, " of ", x.getShape(),
                                      " is no multiple of ", divisor));
  return quotient;
}

TF_IMPORTER(SpaceToBatchND) {
  Expr x = node.input(0);
  Cuts cuts = getCuts(node, x, "paddings");
  int64_t places = countPlaces(cuts);
  x = padBy(x, cuts, 1);
  Shape shape;
  for (auto [axis, cut] : llvm::enumerate(cuts))
    shape.push_back(divideExactly(x, axis, cut.block));
  Blocking blocking(shape, cuts);
  shape.front() = shape.front() * places;
  return view(transpose(view(x, blocking.split), blocking.order), shape);
}

TF_IMPORTER(BatchToSpaceND) {
  Expr x = node.input(0);
  Cuts cuts = getCuts(node, x, "crops");
  divideExactly(x, 0, countPlaces(cuts));
  Blocking blocking = getBlocking(x, cuts);
  for (auto [size, cut] : llvm::zip(blocking.whole, cuts))
    requireSize(node.getBuilder(), size - cut.low - cut.high, "a cropped size");
  if (Expr whole = unbatch(x, cuts))
    return whole;
  x = view(x, mlir::applyPermutation(blocking.split, blocking.order));
  x = transpose(x, mlir::invertPermutationVector(blocking.order));
  return padBy(view(x, blocking.whole), cuts, -1);
}

static int64_t getBlockSize(Node &node) {
  int64_t block = node.getInt("block_size");
  if (block < 1 || block > INT32_MAX)
    fail("a block cannot have the size ", block);
  return block;
}

TF_IMPORTER(DepthToSpace) {
  Layout layout(node);
  int64_t block = getBlockSize(node);
  Expr x = splitAxis(layout.toKiln(node.input(0)), 3, {block, block, -1});
  return layout.fromKiln(mergeAxes(mergeAxes(moveAxis(x, 3, 2), 3, 2), 1, 2));
}

TF_IMPORTER(SpaceToDepth) {
  Layout layout(node);
  int64_t block = getBlockSize(node);
  Expr x = layout.toKiln(node.input(0));
  x = splitAxis(splitAxis(x, 2, {-1, block}), 1, {-1, block});
  return layout.fromKiln(mergeAxes(moveAxis(x, 2, 3), 3, 3));
}

} // namespace kiln::tf
