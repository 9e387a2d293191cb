//===- SplitReductions.cpp - Reducing in stages ---------------------------===//

#include "Kiln/IR/Estimates.h"
#include "Kiln/IR/Placement.h"
#include "Kiln/Transforms/Passes.h"
#include "Kiln/Transforms/Rewriting.h"

#include "llvm/ADT/SetVector.h"

namespace kiln {
#define GEN_PASS_DEF_SPLITREDUCTIONSPASS
#include "Kiln/Transforms/Passes.h.inc"
} // namespace kiln

using namespace kiln;

/// The elements that the first stage combines into one, roughly.
static constexpr int64_t kChunkLength = 1024;
/// The same for a block of GPU threads, and the least that is worth a stage.
static constexpr int64_t kGPURowChunkLength = 4096, kGPUColumnChunkLength = 256;
static constexpr int64_t kGPUShortestChunk = 16;
/// This many results or fewer are too few to share among threads...
static constexpr int64_t kFewResults = 64;
/// ...which matters from this many elements for each.
static constexpr int64_t kLongForThreads = 1 << 15;
/// From this many elements for each result, a sum's rounding errors matter.
static constexpr int64_t kLongForAccuracy = 1 << 17;
/// The longest chain of ops that is repeated for the rest of an axis.
static constexpr int64_t kMaxRepeatedDepth = 4;

static bool isWorthSplitting(ArrayRef<Dim> shape, ArrayRef<int64_t> axes) {
  Dim length = product(takeAxes(shape, axes));
  Dim results = product(takeAxes(shape, getOtherAxes(axes, std::ssize(shape))));
  bool hasFewResults = results.getBounds().high <= kFewResults;
  Interval lengths = length.getBounds();
  return (hasFewResults && lengths.high >= kLongForThreads) ||
         lengths.low >= kLongForAccuracy;
}

/// Whether neighbouring elements go to different results.
static bool reducesColumns(ArrayRef<Dim> shape, ArrayRef<int64_t> axes) {
  return product(shape.drop_front(axes.back() + 1)) != 1;
}

/// A block of GPU threads reduces one row, or a cache line of columns. Tells
/// whether a few blocks would be left with work that takes longer than a
/// launch.
static bool leavesGPUIdle(ArrayRef<Dim> shape, ArrayRef<int64_t> axes) {
  constexpr int64_t kColumnsPerBlock = 32, kFewBlocks = 64;
  constexpr int64_t kLongForBlock = 1 << 16;
  // An open dimension among the results is mostly a batch.
  constexpr int64_t kTypicalKept = 8;
  double results = estimateCount(
      takeAxes(shape, getOtherAxes(axes, std::ssize(shape))), kTypicalKept);
  double perBlock = reducesColumns(shape, axes)
                        ? std::min<double>(results, kColumnsPerBlock)
                        : 1;
  return results < kFewBlocks * perBlock &&
         estimateCount(takeAxes(shape, axes)) * perBlock >= kLongForBlock;
}

/// Whether a few cheap ops lead from `op` to a broadcast along the same axes.
static bool isBroadcastBack(ReduceOp op) {
  constexpr size_t kMaxOps = 16;
  llvm::SmallSetVector<Operation *, kMaxOps> reached;
  reached.insert(op);
  for (size_t i = 0; i < reached.size(); ++i)
    for (Operation *user : reached[i]->getUsers()) {
      auto broadcast = dyn_cast<BroadcastOp>(user);
      if (broadcast && broadcast.getAxes() == op.getAxes() &&
          broadcast.getType().getShape() == getShape(op.getInput()))
        return true;
      if (isElementwise(user) && reached.size() < kMaxOps)
        reached.insert(user);
    }
  return false;
}

/// The chunks and the rest are two kernels, so what both read is stored. Tells
/// whether that could be far too large: it is huge, or it is the positions of
/// an argmax, which take 8 bytes for each element of an axis that may be.
static bool isTooLargeToStore(Value input, int64_t axis) {
  constexpr int64_t kHuge = 1 << 26;
  Interval lengths = getShape(input)[axis].getBounds();
  auto select = input.getDefiningOp<SelectOp>();
  Value chosen = select ? select->getOperand(1) : input;
  if (auto broadcast = chosen.getDefiningOp<BroadcastOp>())
    chosen = broadcast.getInput();
  return (chosen.getDefiningOp<IotaOp>() ? lengths.high : lengths.low) >= kHuge;
}

/// A length near `ideal` that divides `size`, so that there is no remainder, or
/// else `ideal`.
static int64_t chooseChunk(Dim size, int64_t ideal) {
  for (int64_t distance = 0; distance < ideal * 3 / 4; ++distance)
    for (int64_t chunk : {ideal - distance, ideal + distance})
      if (exactDiv(size, chunk))
        return chunk;
  return ideal;
}

namespace {
struct Splitter {
  OpBuilder &builder;
  Location location;
  Combiner combiner;
  bool isForGPU;

  Value reduce(Value input, ArrayRef<int64_t> axes) const {
    return ReduceOp::create(builder, location, combiner, input, axes);
  }

  /// Goes above up to `depth` elementwise ops, and repeats them on the part.
  Value slice(Value input, int64_t axis, Dim start, Dim size,
              int64_t depth) const {
    Shape starts(getRank(input), 0), sizes(getShape(input));
    starts[axis] = start;
    sizes[axis] = size;
    Operation *op = input.getDefiningOp();
    if (depth > 0 && op && isElementwise(op) && input.hasOneUse() &&
        op->getBlock() == builder.getInsertionBlock()) {
      auto parts = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return slice(operand, axis, start, size, depth - 1);
      });
      return cloneWith(builder, op, parts, sizes);
    }
    return builder.createOrFold<SliceOp>(location, input, starts, sizes,
                                         Axes(sizes.size(), 1));
  }

  Value combine(Value a, Value b) const {
    switch (combiner) {
    case Combiner::Add:
      return AddOp::create(builder, location, a, b);
    case Combiner::Mul:
      return MulOp::create(builder, location, a, b);
    case Combiner::Max:
      return MaxOp::create(builder, location, a, b);
    case Combiner::Min:
      return MinOp::create(builder, location, a, b);
    }
    llvm_unreachable("unknown combiner");
  }

  /// Reduces along `axes`, the first of which is cut into chunks.
  Value reduceInChunks(Value input, ArrayRef<int64_t> axes,
                       int64_t chunk) const {
    int64_t axis = axes.front();
    Shape shape(getShape(input));
    Dim size = shape[axis], chunks = floorDiv(size, chunk);
    shape[axis] = chunk;
    shape.insert(shape.begin() + axis, chunks);
    bool hasRest = size != chunks * chunk;
    int64_t depth =
        hasRest && isTooLargeToStore(input, axis) ? kMaxRepeatedDepth : 0;
    Value whole = ReshapeOp::create(
        builder, location, slice(input, axis, 0, chunks * chunk, depth), shape);
    Axes inner(axes);
    for (int64_t &innerAxis : inner)
      ++innerAxis;
    Value total = reduce(reduce(whole, inner), axis);
    if (!hasRest)
      return total;
    Value rest =
        slice(input, axis, chunks * chunk, size - chunks * chunk, depth);
    return combine(total, reduce(rest, axes));
  }

  /// Finishes what an earlier stage has begun.
  Value reduceRest(Value input, ArrayRef<int64_t> axes) const {
    if (axes.empty())
      return input;
    return (isForGPU ? leavesGPUIdle : isWorthSplitting)(getShape(input), axes)
               ? reduceInStages(input, axes)
               : reduce(input, axes);
  }

  /// Reduces the innermost axes that fill a chunk, and then the others.
  Value reduceInStages(Value input, ArrayRef<int64_t> axes) const {
    ArrayRef<Dim> shape = getShape(input);
    int64_t chunk = !isForGPU                     ? kChunkLength
                    : reducesColumns(shape, axes) ? kGPUColumnChunkLength
                                                  : kGPURowChunkLength;
    size_t outer = axes.size();
    int64_t length = 1;
    while (outer > 0 && 2 * length <= chunk) {
      Dim size = shape[axes[--outer]];
      int64_t room = chunk / length;
      // The rest of an open axis would be two more launches. Spare them if the
      // axes around it make chunks enough.
      if (isForGPU && !size.isConstant() &&
          (outer > 0 || length >= kGPUShortestChunk)) {
        outer += length >= kGPUShortestChunk;
        break;
      }
      if (!size.isConstant() || size.getConstantTerm() > 4 * room)
        return reduceRest(reduceInChunks(input, axes.drop_front(outer),
                                         chooseChunk(size, room)),
                          axes.take_front(outer));
      length *= size.getConstantTerm();
    }
    return reduceRest(reduce(input, axes.drop_front(outer)),
                      axes.take_front(outer));
  }
};

struct SplitReductionsPass
    : impl::SplitReductionsPassBase<SplitReductionsPass> {
  void runOnOperation() override {
    rewriteEachOp(getOperation(), [](OpBuilder &builder, Operation *op) {
      auto reduce = dyn_cast<ReduceOp>(op);
      if (!reduce || isEmpty(reduce.getInput()) || reduce.getAxes().empty())
        return Value();
      ArrayRef<Dim> shape = getShape(reduce.getInput());
      if (!(isOnGPU(op) && leavesGPUIdle(shape, reduce.getAxes())) &&
          (!isWorthSplitting(shape, reduce.getAxes()) ||
           isBroadcastBack(reduce)))
        return Value();
      return Splitter{builder, op->getLoc(), reduce.getCombiner(), isOnGPU(op)}
          .reduceInStages(reduce.getInput(), reduce.getAxes());
    });
  }
};
} // namespace
