//===- MicrosoftBlockOps.cpp - Weights of 2, 4 and 8 bits -----------------===//

#include "MicrosoftOps.h"

#include "Kiln/IR/BlockWeights.h"

using namespace kiln;
using namespace kiln::onnx;

/// Input `index`, which is constant and has `rows` rows of `columns` elements
/// under any shape.
static Tensor getMatrix(Node &node, int64_t index, StringRef what, int64_t rows,
                        int64_t columns) {
  Tensor value = node.getBuilder().getConstant(node.input(index), what);
  if (value.getNumElements() != rows * columns)
    fail(what, " has ", value.getNumElements(),
         " elements, but K, N, bits and block_size call for ", rows,
         " rows of ", columns);
  return value.reshape({rows, columns});
}

/// The first `count` numbers of `bits` bits in each row of `bytes`.
static Tensor unpackBits(const Tensor &bytes, int64_t bits, int64_t count) {
  int64_t rows = bytes.getShape()[0], width = bytes.getShape()[1];
  Tensor numbers(DType::U8, {rows, count});
  ArrayRef<uint8_t> packed = bytes.getValues<uint8_t>();
  uint8_t *next = numbers.getMutableValues<uint8_t>().data();
  for (int64_t row : llvm::seq(rows))
    for (int64_t i : llvm::seq(count))
      *next++ = (packed[row * width + i * bits / 8] >> (i * bits % 8)) &
                ((1 << bits) - 1);
  return numbers;
}

Binding microsoft::importMatMulNBits(Node &node) {
  constexpr int64_t kMaxSize = INT32_MAX;
  int64_t k = node.getInt("K"), n = node.getInt("N");
  int64_t bits = node.getInt("bits", 4), block = node.getInt("block_size");
  if (bits != 2 && bits != 4 && bits != 8)
    fail("bits is ", bits, ", but must be 2, 4 or 8");
  if (block < 16 || block > kMaxSize || !llvm::isPowerOf2_64(block))
    fail("block_size is ", block, ", but must be a power of 2 from 16 up");
  if (k < 1 || n < 1 || k > kMaxSize || n > kMaxSize)
    fail("K and N are ", k, " and ", n, ", but must be from 1 to 2^31 - 1");
  if (node.getFlag("weight_prepacked") || node.hasInput(4))
    fail("kiln cannot read weights that are prepacked or reordered by g_idx; "
         "quantize the model again without that");
  if (node.input(1).getDType() != DType::U8)
    fail("input B must be uint8");

  Builder &builder = node.getBuilder();
  auto toColumns = [&](const Tensor &rows) {
    return transpose(builder.constant(rows), {1, 0});
  };
  int64_t blocks = llvm::divideCeilSigned(k, block), depth = blocks * block;
  Tensor bytes = getMatrix(node, 1, "input B", n, depth * bits / 8);
  Expr weights = toColumns(bits == 2 ? unpackBits(bytes, bits, depth)
                                     : Tensor::fromBytes(DType::U32,
                                                         {n, depth * bits / 32},
                                                         bytes.getBytes()));
  Expr scales =
      convert(toColumns(getMatrix(node, 2, "scales", n, blocks)), DType::F32);

  Expr zeros = builder.splat(scales.getShape(), DType::F32, 1 << (bits - 1));
  if (node.hasInput(3)) {
    bool isPacked = node.input(3).getDType() == DType::U8;
    Tensor given =
        getMatrix(node, 3, "zero_points", n,
                  isPacked ? llvm::divideCeilSigned(blocks * bits, 8) : blocks);
    zeros =
        convert(toColumns(isPacked ? unpackBits(given, bits, blocks) : given),
                DType::F32);
  }

  Expr x = node.input(0);
  expectRankAtLeast(x, 1, "input A");
  Shape shape(x.getShape());
  shape.back() = k;
  x = padAxis(conform(x, shape, "input A"), x.getRank() - 1, 0, depth - k,
              Tensor::scalar(x.getDType(), 0));
  Expr result =
      matmul(x, builder.create<DequantizeBlocksOp>(
                    weights.getValue(), scales.getValue(), zeros.getValue(),
                    block, std::max<int64_t>(bits, 4)));
  return node.hasInput(5) ? result + conform(node.input(5), {n}, "bias")
                          : result;
}
