//===- SplitContractions.cpp - Long sums, in parts for a GPU --------------===//
//
// A block computes one tile of a result, so a weight's gradient or a small
// batch would leave most of a GPU idle. Atomics would mend that at the cost of
// repeatable results. The parts of the sum become a tensor instead.
//
//===----------------------------------------------------------------------===//

#include "Kiln/Fusion/SplitContractions.h"

#include "Kiln/IR/Contractions.h"
#include "Kiln/IR/Estimates.h"

using namespace kiln;

/// The side of a middling tile, and the number of those that fill a large GPU.
static constexpr int64_t kTileSide = 64, kTilesWanted = 512;
static constexpr int64_t kThreadsPerBlock = 256;
/// Up to this many tiles, even short parts repay storing their sums.
static constexpr int64_t kFewTiles = 64;
static constexpr int64_t kShortPart = 256, kLongPart = 2048;
/// A part that is a multiple of this fills every step of a kernel's pipeline.
static constexpr int64_t kStepDepth = 32;
/// What a symbol counts as in the size of a window.
static constexpr int64_t kTypicalSize = 32;

/// How much of an axis of `size` goes into each part, if it is worth cutting.
/// Each of its elements adds `terms` terms to `batch` sums of `rows` by
/// `columns`.
static std::optional<int64_t> chooseChunk(Dim size, Dim terms, Dim batch,
                                          Dim rows, Dim columns) {
  // The gradient of a depthwise filter has no tiles, only a thread for each
  // tap.
  Dim blocks =
      columns == 1 && batch != 1
          ? ceilDiv(batch * rows, kThreadsPerBlock)
          : batch * ceilDiv(rows, kTileSide) * ceilDiv(columns, kTileSide);
  int64_t tiles = blocks.getBounds().high;
  if (tiles <= 0 || tiles > kTilesWanted / 2)
    return std::nullopt;
  auto depth = int64_t(std::max(estimateCount(terms, kTypicalSize), 1.0));
  int64_t shortest = tiles <= kFewTiles ? kShortPart : kLongPart;
  auto round = [](int64_t chunk) {
    return int64_t(chunk < kStepDepth ? llvm::PowerOf2Ceil(chunk)
                                      : llvm::alignTo(chunk, kStepDepth));
  };

  // An open sum has as many parts as it needs, so they must not be too short.
  int64_t chunk = size.isConstant()
                      ? std::max(llvm::divideCeilSigned(shortest, depth),
                                 size.getConstantTerm() * tiles / kTilesWanted)
                      : round(llvm::divideCeilSigned(2 * shortest, depth));
  if (size.getBounds().high < 2 * chunk)
    return std::nullopt;
  if (!size.isConstant())
    return chunk;

  // A divisor leaves no remainder, which would need a kernel of its own.
  int64_t length = size.getConstantTerm();
  for (int64_t multiple = kStepDepth; multiple > 0; multiple /= 2)
    for (int64_t parts = length / chunk;
         parts >= 2 && length / parts < 2 * chunk; --parts)
      if (length % (parts * multiple) == 0 &&
          (multiple >= 8 || chunk < kStepDepth))
        return length / parts;
  return round(chunk);
}

namespace {
class Splitter {
public:
  Splitter(OpBuilder &builder, Location location)
      : builder(builder), location(location) {}

  Value dot(Value lhs, Value rhs);
  Value conv(Value input, Value filter, const Window &window);

private:
  template <typename Op, typename... Arguments>
  Value make(Arguments &&...arguments) {
    return builder.createOrFold<Op>(location,
                                    std::forward<Arguments>(arguments)...);
  }

  Value widen(Value operand) {
    return isNarrowFloat(getDType(operand))
               ? widenOnLoad(builder, location, operand, DType::F32)
               : operand;
  }

  Value slice(Value input, int64_t axis, Dim start, Dim size) {
    Shape starts(getRank(input), 0), sizes(getShape(input));
    starts[axis] = start;
    sizes[axis] = size;
    return make<SliceOp>(input, starts, sizes,
                         SmallVector<int64_t>(sizes.size(), 1));
  }

  /// Gives `count` axes from `axis` on the new `sizes`.
  Value regroup(Value input, int64_t axis, int64_t count, ArrayRef<Dim> sizes) {
    Shape shape(getShape(input).take_front(axis));
    llvm::append_range(shape, sizes);
    llvm::append_range(shape, getShape(input).drop_front(axis + count));
    return make<ReshapeOp>(input, shape);
  }

  /// Cuts the start of `axis` into `parts` of `chunk`, along a new axis `at`.
  Value cut(Value input, int64_t axis, Dim parts, Dim chunk, int64_t at) {
    Value whole =
        regroup(slice(input, axis, 0, parts * chunk), axis, 1, {parts, chunk});
    auto order = llvm::to_vector(llvm::seq(getRank(whole)));
    std::rotate(&order[at], &order[axis], &order[axis + 1]);
    return make<TransposeOp>(whole, order);
  }

  Value sum(Value parts, int64_t axis) {
    return make<ReduceOp>(Combiner::Add, parts, ArrayRef(axis));
  }

  OpBuilder &builder;
  Location location;
};
} // namespace

Value Splitter::dot(Value lhs, Value rhs) {
  auto multiply = [&](Value x, Value y) {
    x = widen(x);
    return make<DotOp>(x, widen(y));
  };
  ArrayRef<Dim> shape = getShape(lhs);
  int64_t batchRank = getRank(rhs) - 2, last = getRank(lhs) - 1;
  std::optional<int64_t> chunk = chooseChunk(
      shape.back(), 1, product(shape.take_front(batchRank)),
      product(shape.drop_front(batchRank).drop_back()), getShape(rhs).back());
  if (!chunk)
    return multiply(lhs, rhs);

  Dim parts = floorDiv(shape.back(), *chunk), done = parts * *chunk;
  Value x = cut(lhs, last, parts, *chunk, batchRank);
  Value y = cut(rhs, batchRank, parts, *chunk, batchRank);
  Value total = sum(multiply(x, y), batchRank);
  if (done == shape.back())
    return total;
  x = slice(lhs, last, done, shape.back() - done);
  y = slice(rhs, batchRank, done, shape.back() - done);
  return make<AddOp>(total, multiply(x, y));
}

/// The parts are sets of channels, which become groups of their own.
Value Splitter::conv(Value input, Value filter, const Window &window) {
  auto convolve = [&](Value x, Value w) {
    x = widen(x);
    return make<ConvOp>(x, widen(w), window);
  };
  ArrayRef<Dim> shape = getShape(filter);
  int64_t last = getRank(input) - 1;
  Dim groups = shape.front(), channels = shape[last], columns = shape.back();
  Value whole = convolve(input, filter);
  std::optional<int64_t> chunk =
      chooseChunk(channels, product(shape.slice(1, last - 1)), groups,
                  product(getShape(whole).drop_back()), columns);
  if (!chunk)
    return whole;

  auto takeChannels = [&](Dim start, Dim size) {
    Value grouped = regroup(input, last, 1, {groups, channels});
    return regroup(slice(grouped, last + 1, start, size), last, 2,
                   groups * size);
  };
  Dim parts = floorDiv(channels, *chunk), done = parts * *chunk;
  Value x = takeChannels(0, done);
  Value w = regroup(cut(filter, last, parts, *chunk, 1), 0, 2, groups * parts);
  // A reshape after the reduction would keep the epilogue out of its kernel.
  Value total = convolve(x, w);
  if (groups == 1)
    total = sum(regroup(total, last, 1, {parts, columns}), last);
  else
    total = regroup(
        sum(regroup(total, last, 1, {groups, parts, columns}), last + 1), last,
        2, groups * columns);
  if (done == channels)
    return total;
  x = takeChannels(done, channels - done);
  return make<AddOp>(total,
                     convolve(x, slice(filter, last, done, channels - done)));
}

Value kiln::contractInParts(OpBuilder &builder, Operation *op, Value lhs,
                            Value rhs) {
  Splitter splitter(builder, op->getLoc());
  if (auto conv = dyn_cast<ConvOp>(op))
    return splitter.conv(lhs, rhs, conv.getWindow());
  return splitter.dot(lhs, rhs);
}
