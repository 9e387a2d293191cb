//===- QuantizeWeights.cpp - Weights of 8 or 4 bits, for f32 sums ---------===//

#include "Kiln/IR/BlockWeights.h"
#include "Kiln/Precision/ApplyLevels.h"
#include "Kiln/Precision/ChannelBuilder.h"
#include "Kiln/Precision/Layers.h"
#include "Kiln/Precision/Passes.h"
#include "Kiln/Precision/Request.h"

#include <cmath>

namespace kiln {
#define GEN_PASS_DEF_QUANTIZEWEIGHTS
#include "Kiln/Precision/Passes.h.inc"
} // namespace kiln

using namespace kiln;

/// The rows that share a scale. With fewer bits, an outlier costs its
/// neighbours more.
static constexpr int64_t kBlockFor8Bits = 128, kBlockFor4Bits = 32;

/// A smaller matrix stays in the cache anyway.
static constexpr int64_t kMinElements = 4096;

/// The least f16 that is not below `scale`, unless that is far from it. Scales
/// that are all f16 are stored so.
static float roundScale(float scale) {
  uint16_t bits = floatToHalf(scale);
  float rounded = halfToFloat(bits + (halfToFloat(bits) < scale));
  return rounded <= scale * 1.05f ? rounded : scale;
}

static Value quantizeMatrix(Value weights, const Tensor &matrix, int64_t bits) {
  int64_t rows = matrix.getShape()[0], columns = matrix.getShape()[1];
  int64_t block = bits == 8 ? kBlockFor8Bits : kBlockFor4Bits;
  int64_t blocks = llvm::divideCeilSigned(rows, block);
  auto highest = float((1 << bits) - 1);
  Tensor levels(DType::U8, {rows, columns});
  Tensor scales(DType::F32, {blocks, columns}),
      zeros(DType::F32, {blocks, columns});

  for (int64_t index : llvm::seq(blocks)) {
    auto blockRows =
        llvm::seq(index * block, std::min(rows, (index + 1) * block));
    const float *values = matrix.getValues<float>().data();
    // Zero is always in range, and a level of its own.
    std::vector<float> low(columns), high(columns);
    for (int64_t k : blockRows)
      for (int64_t n : llvm::seq(columns)) {
        low[n] = std::min(low[n], values[k * columns + n]);
        high[n] = std::max(high[n], values[k * columns + n]);
      }
    float *scale = &scales.getMutableValues<float>()[index * columns];
    float *zero = &zeros.getMutableValues<float>()[index * columns];
    for (int64_t n : llvm::seq(columns)) {
      float step = high[n] / highest - low[n] / highest;
      scale[n] = std::isnormal(step) ? roundScale(step) : 1;
      zero[n] = std::rint(-low[n] / scale[n]);
    }
    uint8_t *level = levels.getMutableValues<uint8_t>().data();
    for (int64_t k : blockRows)
      for (int64_t n : llvm::seq(columns))
        level[k * columns + n] = uint8_t(
            std::clamp(std::rint(values[k * columns + n] / scale[n]) + zero[n],
                       0.f, highest));
  }

  ChannelBuilder builder(weights);
  Value input = builder.constant(levels), scale = builder.constant(scales);
  return builder.make<DequantizeBlocksOp>(input, scale, builder.constant(zeros),
                                          block, bits);
}

/// The value of a large constant matrix, if it is finite.
static std::optional<Tensor> getMatrix(Value weights) {
  if (!weights.getDefiningOp<WeightOp>() || getRank(weights) != 2)
    return std::nullopt;
  std::optional<Tensor> value = getConstantValue(weights);
  if (!value || value->getNumElements() < kMinElements ||
      !llvm::all_of(value->getValues<float>(),
                    [](float x) { return std::isfinite(x); }))
    return std::nullopt;
  return value;
}

namespace {
struct QuantizeWeights : impl::QuantizeWeightsBase<QuantizeWeights> {
  using Base::Base;

  void runOnOperation() override {
    llvm::StringSet<> kept = getNodesKeptInF32(getOperation());
    DenseMap<Value, Value> matrices;
    DenseMap<Value, std::pair<Value, WeightLevels>> tables;
    getOperation().walk([&](Operation *op) {
      bool isProduct = isa<DotOp>(op) && isDeepContraction(op);
      if ((!isProduct && !isEmbedding(op)) ||
          kept.contains(getNodeName(op->getLoc())))
        return;
      Value weights = op->getOperand(isProduct);
      std::optional<Tensor> matrix = getMatrix(weights);
      if (!matrix)
        return;
      if (isProduct) {
        Value &blocks = matrices[weights];
        blocks = blocks ? blocks : quantizeMatrix(weights, *matrix, bits);
        return op->setOperand(1, blocks);
      }
      auto &[stored, table] = tables[weights];
      if (!stored) {
        table = quantizeTable(*matrix);
        stored = ChannelBuilder(weights).constant(table.levels);
      }
      rewriteEmbedding(cast<GatherOp>(op), stored, table);
    });
    llvm::for_each(getOperation().getOps<mlir::func::FuncOp>(), eraseDeadOps);
  }
};
} // namespace
