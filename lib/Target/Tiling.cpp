//===- Tiling.cpp - Register tiles for contractions -----------------------===//

#include "kiln/Target/Tiling.h"

#include "llvm/Support/MathExtras.h"

using namespace kiln;

/// Two multiply-add units with a latency of four need this many accumulators.
static constexpr int64_t kMinAccumulators = 8;

/// Each row needs a general register for its address.
static constexpr int64_t kMaxRows = 8;

int64_t kiln::getMaxTileRows(const Target &target, int64_t vectors,
                             int64_t temporaries) {
  // Besides the accumulators: one step of each operand, and perhaps a product.
  int64_t spare = target.vectorRegisters - vectors - 1 -
                  std::max<int64_t>(temporaries, !target.hasFMA);
  return std::clamp<int64_t>(spare / vectors, 1, kMaxRows);
}

int64_t kiln::chooseTileWidth(const Target &target, int64_t elementBytes,
                              std::optional<int64_t> rows,
                              std::optional<int64_t> columns) {
  int64_t lanes = target.vectorBytes / elementBytes;
  // Six rows by this many vectors fill the registers.
  int64_t vectors = target.vectorRegisters / 8;
  // With few rows, as in a matrix-vector product, width hides the latency.
  if (rows && *rows > 0 && *rows * vectors < kMinAccumulators)
    vectors = kMinAccumulators / *rows;
  if (!columns)
    return vectors * lanes;

  int64_t needed = std::max<int64_t>(1, llvm::divideCeil(*columns, lanes));
  if (needed <= vectors)
    return needed * lanes;
  // A narrow last panel runs slowly, which shows when there are few panels.
  if (vectors <= 4 && needed % vectors != 0 && needed % 3 == 0)
    return 3 * lanes;
  return vectors * lanes;
}

Step kiln::chooseStep(const Target &target, DType left, DType right,
                      DType sum) {
  if (left == DType::BF16 && right == DType::BF16 && target.hasBFloatDot)
    return {left, 2};
  if (isFloat(sum))
    return {sum, 1};
  if (target.byteDot != ByteDot::None && right == DType::I8 &&
      left == (target.byteDot == ByteDot::Signed ? DType::I8 : DType::U8))
    return {left, 4};
  // NEON widens as it multiplies. x86 sums pairs of 16 bits, or of bytes, but
  // the sums of those saturate.
  return {DType::I16, target.hasFeature("neon") ? 1 : 2};
}
