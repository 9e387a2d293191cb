//===- AttentionPlan.cpp - Attention's operands and tiles -----------------===//

#include "AttentionPlan.h"

#include "kiln/Codegen/Common/StridedOperand.h"

#include <numeric>

namespace kiln::codegen::cuda {

static Matrix readMatrix(Launcher &l, Value memref) {
  StridedOperand view(memref);
  SmallVector<Int> sizes = l.getSizes(view.sizes);
  Matrix matrix;
  matrix.buffer = view.buffer;
  matrix.offset = l.getSize(view.offset);
  matrix.batchStrides = l.getSizes(view.strides);
  matrix.fillsFixed = true;
  for (Matrix::Axis *axis : {&matrix.fixed, &matrix.moving})
    *axis = {{sizes.pop_back_val()}, {matrix.batchStrides.pop_back_val()}};
  return matrix;
}

AttentionPlan::AttentionPlan(Launcher &l, sched::AttentionOp op)
    : op(op), query(readMatrix(l, op.getQuery())),
      key(readMatrix(l, op.getKey())), value(readMatrix(l, op.getValue())),
      output(readMatrix(l, op.getOutput())),
      batchSizes(l.getSizes(StridedOperand(op.getQuery()).sizes)),
      unit(query.getElementType(), l.gpu),
      depth(*query.fixed.getSize().asConstant()),
      width(*value.fixed.getSize().asConstant()) {
  batchSizes.pop_back_n(2);
  if (op.getBias())
    bias = readMatrix(l, op.getBias());
  for (Value operand : op->getOperands()) {
    StridedOperand view(operand);
    Int last = l.getSize(view.offset);
    for (auto [size, stride] :
         llvm::zip(l.getSizes(view.sizes), l.getSizes(view.strides)))
      last = last + size * max(max(stride, 0 - stride), 1);
    indexBound = max(indexBound, last);
  }

  int64_t queryCount = query.moving.getSize().asConstant().value_or(INT64_MAX);
  int64_t keyCount = key.moving.getSize().asConstant().value_or(INT64_MAX);
  // Twice the queries halve the reads of shared memory, if there are registers
  // for them, and blocks enough.
  Int blocks =
      product(batchSizes) * query.moving.getSize() / (2 * getQueries());
  if (keepsWeights() && !bias && std::max(depth, width) <= 64 &&
      queryCount >= 256 &&
      blocks.asConstant().value_or(INT64_MAX) >= 2 * l.gpu.multiprocessors)
    queriesPerWarp *= 2;
  if (width > (keepsWeights() ? 128 : 64))
    keys /= 2;
  while (keys > kGranule && keys / 2 >= keyCount)
    keys /= 2;
  while (warps > 1 && getQueries() / 2 >= queryCount)
    warps /= 2;
  while (getSharedBytes() > l.gpu.sharedBytes)
    (keys > kGranule ? keys : warps) /= 2;
}

std::array<int64_t, 5> AttentionPlan::getOffsets() const {
  std::array<int64_t, 5> offsets = {
      0, getKeyTile(getQueries()).getSize(), getKeyTile(keys).getSize(),
      getValueTile().getSize(), getWeightTile().getSize()};
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

} // namespace kiln::codegen::cuda
