//===- UseWinograd.cpp - Convolutions as batched matmuls ------------------===//

#include "Kiln/Fusion/Passes.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Contractions.h"
#include "Kiln/IR/Estimates.h"
#include "Kiln/IR/Winograd.h"
#include "kiln/Interpreter/Interpreter.h"

namespace kiln {
#define GEN_PASS_DEF_USEWINOGRAD
#include "Kiln/Fusion/Passes.h.inc"
} // namespace kiln

using namespace kiln;

/// What one core moves in a cycle: weights from memory, and tiles to and from
/// the outer cache.
static constexpr double kWeightBytesPerCycle = 9, kTileBytesPerCycle = 16;

/// The estimates are rough, and a direct convolution is the more accurate.
static constexpr double kLeastGain = 1.15;

/// What open sizes are taken to be. A larger batch only favours larger tiles.
static constexpr int64_t kTypicalBatch = 1, kTypicalImageSide = 256;

/// Transformed filters are up to four times as large. They may bring a model's
/// weights to this size, or add this part to those of a larger one.
static constexpr int64_t kFreeBytes = int64_t(2000) << 20, kGrowthDivisor = 8;

/// The bytes that transformed filters may add to the weights of `module`.
static int64_t getGrowthAllowed(Operation *module) {
  llvm::DenseSet<mlir::StringAttr> keys;
  int64_t bytes = 0;
  module->walk([&](WeightOp op) {
    if (std::optional<Tensor> value = getConstantValue(op);
        value && keys.insert(op.getKeyAttr()).second)
      bytes += std::ssize(value->getBytes());
  });
  return std::max(kFreeBytes - bytes, bytes / kGrowthDivisor);
}

static int64_t getGrowth(ConvOp op, int64_t tile) {
  std::optional<Tensor> filter = getConstantValue(op.getFilter());
  int64_t bytesPerTap = filter ? std::ssize(filter->getBytes()) / 9 : 0;
  return bytesPerTap * ((tile + 2) * (tile + 2) - 9);
}

static bool isCandidate(ConvOp op) {
  auto filter = asConstants(getShape(op.getFilter()));
  auto isOne = [](int64_t step) { return step == 1; };
  return !isOnGPU(op) && getDType(op) == DType::F32 && filter &&
         !isConvertedOnLoad(op.getFilter().getDefiningOp()) &&
         filter->size() == 5 &&
         ArrayRef(*filter).take_front(3) == ArrayRef<int64_t>{1, 3, 3} &&
         llvm::all_of(op.getStrides(), isOne) &&
         llvm::all_of(op.getDilations(), isOne);
}

/// The cycles that `op` takes with tiles of `tile`, or directly if that is 1.
static double estimateCycles(ConvOp op, int64_t tile, int64_t lanes) {
  ArrayRef<Dim> shape = getShape(op);
  double tiles = estimateCount(shape[0], kTypicalBatch);
  for (Dim side : shape.slice(1, 2))
    tiles *= estimateCount(ceilDiv(side, tile), kTypicalImageSide);
  // Vectors run along the channels.
  int64_t channels = getShape(op.getInput()).back().getConstantTerm();
  auto inputs = double(llvm::alignTo(channels, lanes));
  auto outputs = double(llvm::alignTo(shape[3].getConstantTerm(), lanes));

  auto points = double((tile + 2) * (tile + 2));
  double weights = points * double(channels) * outputs;
  double multiplying = tiles * weights / double(2 * lanes);
  double fetching = 4 * weights / kWeightBytesPerCycle;
  double cycles = std::max(multiplying, fetching);
  if (tile == 1)
    return cycles;
  // Both transforms' results are written and read again.
  cycles += 2 * 4 * points * tiles * (inputs + outputs) / kTileBytesPerCycle;
  // A variable filter is transformed and packed in every call.
  if (!getConstantValue(op.getFilter()))
    cycles += 3 * fetching;
  return cycles;
}

/// [1, 3, 3, c, k] to [a*a, c, k], as one product with both G's in one matrix.
static Value transformFilter(OpBuilder &builder, ConvOp op, int64_t tile) {
  WinogradTransforms::Matrix g = WinogradTransforms(tile).filter;
  SmallVector<float> both;
  for (const auto &vertical : g)
    for (const auto &horizontal : g)
      for (double y : vertical)
        for (double x : horizontal)
          both.push_back(float(y * x));
  int64_t points = std::ssize(both) / 9;
  Tensor matrix = Tensor::fromValues<float>(DType::F32, {points, 9}, both);

  Location location = op.getLoc();
  ArrayRef<Dim> sizes = getShape(op.getFilter()).take_back(2);
  Value taps = ReshapeOp::create(builder, location, op.getFilter(),
                                 Shape{9, product(sizes)});
  auto transformed = DotOp::create(
      builder, location, createConstant(builder, location, matrix), taps);
  Shape shape = {points, sizes[0], sizes[1]};
  // Constant folding would leave a result that is this much larger.
  std::optional<Tensor> known = getConstantValue(op.getFilter());
  if (!known)
    return ReshapeOp::create(builder, location, transformed, shape);
  Tensor value = evaluate(
      transformed, {matrix, known->reshape(*asConstants(getShape(taps)))}, {});
  transformed.erase();
  taps.getDefiningOp()->erase();
  return createConstant(builder, location, value.reshape(*asConstants(shape)));
}

static void rewrite(ConvOp op, int64_t tile, Value filter) {
  OpBuilder builder(op);
  Shape shape = getWinogradShape(getShape(op), tile);
  shape.back() = getShape(op.getInput()).back();
  Value tiles = WinogradInputOp::create(builder, op.getLoc(),
                                        op.getType().withShape(shape),
                                        op.getInput(), tile, op.getLow());
  Value products = DotOp::create(builder, op.getLoc(), tiles, filter);
  op.replaceAllUsesWith(WinogradOutputOp::create(builder, op.getLoc(),
                                                 op.getType(), products, tile)
                            .getResult());
  op.erase();
}

namespace {
struct UseWinograd : impl::UseWinogradBase<UseWinograd> {
  using Base::Base;

  int64_t chooseTile(ConvOp op) {
    int64_t best = 1;
    double least = estimateCycles(op, 1, lanes) / kLeastGain;
    for (int64_t tile : kWinogradTiles)
      if (double cycles = estimateCycles(op, tile, lanes); cycles < least)
        std::tie(best, least) = std::pair(tile, cycles);
    return best;
  }

  void runOnOperation() override {
    DenseMap<std::pair<Value, int64_t>, Value> filters;
    int64_t room = getGrowthAllowed(getOperation());
    getOperation().walk([&](ConvOp op) {
      int64_t tile = isCandidate(op) ? chooseTile(op) : 1;
      if (tile == 1)
        return;
      Value &filter = filters[{op.getFilter(), tile}];
      if (!filter) {
        if (getGrowth(op, tile) > room)
          return;
        room -= getGrowth(op, tile);
        OpBuilder builder(op);
        builder.setInsertionPointAfterValue(op.getFilter());
        filter = transformFilter(builder, op, tile);
      }
      rewrite(op, tile, filter);
    });
  }
};
} // namespace
