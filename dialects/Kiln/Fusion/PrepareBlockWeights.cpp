//===- PrepareBlockWeights.cpp - 4- and 8-bit weights, in words -----------===//

#include "Kiln/Fusion/Operands.h"
#include "Kiln/IR/Constants.h"
#include "kiln/Target/Tiling.h"

using namespace kiln;

/// The input of `weights` as ui32 words, with zeros up to `rows` rows.
static Value getWords(OpBuilder &builder, DequantizeBlocksOp weights,
                      int64_t rows) {
  Location location = weights.getLoc();
  int64_t bits = weights.getBits(), perWord = 32 / bits;
  if (weights.getRowsPerElement() > 1)
    return extendAxis(builder, location, weights.getInput(), 0, rows / perWord);
  Tensor bytes = *getConstantValue(weights.getInput());
  int64_t columns = bytes.getShape()[1];
  Tensor words(DType::U32, {rows / perWord, columns});
  const uint8_t *next = bytes.getValues<uint8_t>().data();
  for (int64_t k : llvm::seq(bytes.getShape()[0]))
    for (uint32_t &word : words.getMutableValues<uint32_t>().slice(
             k / perWord * columns, columns))
      word |= uint32_t(*next++ & ((1 << bits) - 1)) << (k % perWord * bits);
  return createConstant(builder, location, words);
}

static bool canBeWords(DequantizeBlocksOp weights) {
  return product(getShape(weights)) != 0 &&
         (weights.getRowsPerElement() > 1 ||
          getConstantValue(weights.getInput()));
}

/// Scales are often f16 at heart, and zero points bytes.
static Value narrowIfExact(OpBuilder &builder, Value numbers) {
  std::optional<Tensor> known = getConstantValue(numbers);
  if (!known)
    return numbers;
  for (DType type : {DType::U8, DType::F16}) {
    Tensor narrow(type, known->getShape());
    auto survives = [&](int64_t i) {
      double number = known->getAsDouble(i);
      if (type == DType::U8 && !(number >= 0 && number <= 255))
        return false;
      narrow.setFromDouble(i, number);
      return narrow.getAsDouble(i) == number;
    };
    if (llvm::all_of(llvm::seq(known->getNumElements()), survives))
      return createConstant(builder, numbers.getLoc(), narrow);
  }
  return numbers;
}

bool kiln::prepareBlockWeights(DotOp dot, DequantizeBlocksOp weights,
                               const Target &target) {
  int64_t perWord = 32 / weights.getBits();
  int64_t depth = getShape(weights)[0].getConstantTerm();
  int64_t block = weights.getBlock() < depth
                      ? weights.getBlock()
                      : int64_t(llvm::alignTo(depth, perWord));
  if (!canBeWords(weights) || block % perWord != 0 || getShape(dot).back() == 1)
    return false;
  depth = int64_t(llvm::alignTo(depth, block));

  OpBuilder builder(dot);
  Location location = dot.getLoc();
  // Each vector's words, scales and zero points take registers too, so a single
  // row gets the tile of two.
  Dim rows = maximum(product(getShape(dot).drop_back()), 2);
  int64_t width = chooseTileWidth(target, sizeof(float), rows.asConstant(),
                                  getShape(dot).back().asConstant());
  auto read = [&](Value matrix) {
    return readFromPanels(builder, location, matrix, /*batchRank=*/0, width);
  };
  auto readNumbers = [&](Value numbers) {
    return widenOnLoad(builder, location, read(narrowIfExact(builder, numbers)),
                       DType::F32);
  };
  Value zero = weights.getZero();
  if (std::optional<Tensor> same = zero ? getSplatValue(zero) : std::nullopt;
      same && same->getAsDouble(0) == double(weights.getMiddle()))
    zero = nullptr;
  Value words = read(getWords(builder, weights, depth));
  Value scale = readNumbers(weights.getScale());
  zero = zero ? readNumbers(zero) : nullptr;
  Value lhs = extendAxis(builder, location, dot.getLhs(),
                         getRank(dot.getLhs()) - 1, depth);
  dot->setOperands(
      {lhs, DequantizeBlocksOp::create(builder, location, words, scale, zero,
                                       block, weights.getBits())});
  return true;
}

void kiln::expandBlockWeights(DequantizeBlocksOp weights) {
  OpBuilder builder(weights);
  Location location = weights.getLoc();
  ArrayRef<Dim> shape = getShape(weights);
  // Each row of `matrix`, `count` times over.
  auto repeatRows = [&](Value matrix, Dim count) {
    Dim rows = getShape(matrix)[0];
    return builder.createOrFold<BroadcastOp>(
        location, matrix, Shape{rows, count, shape[1]}, ArrayRef<int64_t>{1});
  };
  auto toResultShape = [&](Value groups) {
    Value rows = builder.createOrFold<ReshapeOp>(
        location, groups,
        Shape{product(getShape(groups).drop_back()), shape[1]});
    return builder.createOrFold<SliceOp>(location, rows, Shape{0, 0}, shape,
                                         ArrayRef<int64_t>{1, 1});
  };
  // Folding would put the wide matrix in the object.
  auto hide = [&](Value value) {
    return OpaqueOp::create(builder, location, value);
  };

  int64_t bits = weights.getBits(), depth = shape[0].getConstantTerm();
  Value q;
  if (canBeWords(weights)) {
    int64_t perWord = 32 / bits;
    Value words =
        repeatRows(hide(getWords(builder, weights,
                                 int64_t(llvm::alignTo(depth, perWord)))),
                   perWord);
    Tensor shifts(DType::U32, {perWord});
    for (int64_t i : llvm::seq(perWord))
      shifts.setFromInteger(i, i * bits);
    Value amounts = BroadcastOp::create(
        builder, location, createConstant(builder, location, shifts),
        getShape(words), ArrayRef<int64_t>{0, 2});
    q = ShrOp::create(builder, location, words, amounts);
  } else {
    q = repeatRows(weights.getInput(), weights.getRowsPerElement());
  }
  q = AndOp::create(
      builder, location, q,
      createSplat(builder, location, getTensorType(q), (1 << bits) - 1));
  q = toResultShape(ConvertOp::create(builder, location, q, DType::U8));

  auto spread = [&](Value perBlock) {
    return toResultShape(
        repeatRows(hide(perBlock), std::min(weights.getBlock(), depth)));
  };
  Value zero = weights.getZero()
                   ? spread(weights.getZero())
                   : createSplat(builder, location, weights.getType(),
                                 double(weights.getMiddle()));
  Value wide = ConvertOp::create(builder, location, q, DType::F32);
  Value centred = SubOp::create(builder, location, wide, zero);
  Value scale = spread(weights.getScale());
  weights.replaceAllUsesWith(
      MulOp::create(builder, location, centred, scale).getResult());
}
