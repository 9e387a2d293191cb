//===- Weights.cpp - Quantized weights of a float product -----------------===//

#include "Kiln/IR/BlockWeights.h"
#include "Kiln/Quantization/Steps.h"

#include <numeric>

using namespace kiln;
using namespace kiln::quantization;

/// Below this, a block's scale and zero point outweigh its levels.
static constexpr int64_t kShortestBlock = 8;

/// The most rows of `matrix` that each block can have, if a block's rows are
/// equal, and its length divides `block`. Zero stands for any length.
static int64_t findBlock(const Tensor &matrix, int64_t block) {
  ArrayRef<char> bytes = matrix.getBytes();
  size_t width = bytes.size() / matrix.getShape()[0];
  for (int64_t row = 1; row < matrix.getShape()[0]; ++row)
    if (bytes.slice(row * width, width) !=
        bytes.slice((row - 1) * width, width))
      block = std::gcd(block, row);
  return block;
}

/// The first row of each block, plus `shift`, in f32.
static Tensor takeFirstRows(const Tensor &matrix, int64_t block, double shift) {
  int64_t columns = matrix.getShape()[1];
  Tensor rows(DType::F32,
              {llvm::divideCeilSigned(matrix.getShape()[0], block), columns});
  for (int64_t i : llvm::seq(rows.getNumElements()))
    rows.setFromDouble(
        i, matrix.getAsDouble(i / columns * block * columns + i % columns) +
               shift);
  return rows;
}

/// Goes by the values, since a file has many ways to spell the same blocks.
void quantization::keepWeightsInBlocks(DotOp op) {
  auto weights = op.getRhs().getDefiningOp<DequantizeOp>();
  if (!weights || op.getBatchRank() != 0 || getDType(op) != DType::F32 ||
      getByteSize(getDType(weights.getInput())) != 1 || isEmpty(weights))
    return;
  std::optional<Tensor> values[3];
  for (auto [value, operand] : llvm::zip(values, weights->getOperands()))
    if (!(value = evaluateConstant(operand)))
      return;
  const Tensor &levels = *values[0], &scales = *values[1], &zeros = *values[2];
  int64_t block = findBlock(zeros, findBlock(scales, 0));
  if (block == 0)
    block = levels.getShape()[0];
  if (block < kShortestBlock)
    return;

  bool isSigned = levels.getDType() == DType::I8;
  ArrayRef<uint8_t> bytes = levels.getValues<uint8_t>();
  bool isNarrow = llvm::all_of(
      bytes, [&](uint8_t byte) { return uint8_t(byte + 8 * isSigned) < 16; });
  int64_t bits = isNarrow ? 4 : 8, middle = int64_t(1) << (bits - 1);
  int64_t shift = isSigned ? middle : 0;
  Tensor shifted(DType::U8, levels.getShape());
  llvm::transform(bytes, shifted.getMutableValues<uint8_t>().begin(),
                  [&](uint8_t byte) { return uint8_t(byte + shift); });

  Emitter b(weights.getLoc(), weights);
  auto store = [&](const Tensor &value) {
    return createConstant(b, b.getLoc(), value);
  };
  Value input = store(shifted), scale = store(takeFirstRows(scales, block, 0));
  Tensor zero = takeFirstRows(zeros, block, double(shift));
  bool isMiddle = zero.isSplat() && zero.getAsDouble(0) == double(middle);
  Value blocks = DequantizeBlocksOp::create(
      b, input, scale, isMiddle ? Value() : store(zero), block, bits);
  weights.getResult().replaceUsesWithIf(blocks, [](mlir::OpOperand &use) {
    return isa<DotOp>(use.getOwner()) && use.getOperandNumber() == 1;
  });
}
