//===- Multiplier.cpp - A warp's product of two tiles ---------------------===//

#include "Multiplier.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace LLVM = mlir::LLVM;
namespace NVVM = mlir::NVVM;
namespace vector = mlir::vector;
using mlir::VectorType;

namespace kiln::codegen::cuda {

MultiplyUnit::MultiplyUnit(Type type, const GPUTarget &gpu)
    : type(type),
      usesTensorCores(getBytes(type) == 2 || (type.isF32() && gpu.allowsTF32)) {
}

Type MultiplyUnit::getSumType() const {
  return type.isF64() ? type : mlir::Float32Type::get(type.getContext());
}

int64_t MultiplyUnit::getStepDepth() const {
  return (usesTensorCores ? 2 : 1) * kVectorBytes / getBytes(type);
}

std::string MultiplyUnit::getVariantName(ArrayRef<int64_t> tile,
                                         bool isFallback) const {
  std::string name = usesTensorCores ? "mma_" : "fma_";
  llvm::raw_string_ostream os(name);
  llvm::interleave(tile, os, "x");
  return isFallback ? name + "_any" : name;
}

SharedTile MultiplyUnit::getTile(int64_t outer, int64_t depth,
                                 bool runsAlongDepth) const {
  // Eight threads at a time read a vector each from as many rows...
  if (runsAlongDepth)
    return SharedTile::get(type, outer, depth, kVectorBytes);
  // ...but for FMA, which reads along a row, and tf32, which reads four.
  int64_t unit = !usesTensorCores ? 0 : getBytes(type) / 2 * kVectorBytes;
  return SharedTile::get(type, depth, outer, unit);
}

//===----------------------------------------------------------------------===//
// Fused multiply-adds
//===----------------------------------------------------------------------===//

namespace {
/// The lanes are 4 rows of 8. Each reads vectors along whichever axis is
/// contiguous, and holds its elements by row or column and then by depth.
class ScalarMultiplier : public Multiplier {
public:
  ScalarMultiplier(KernelEmitter &e, MultiplyUnit unit, Operand left,
                   Operand right)
      : Multiplier(e, unit, left, right) {
    auto spread = [&](const Operand &operand, Int index, int64_t lanes) {
      int64_t count = operand.count / lanes;
      int64_t run = int64_t(llvm::MinAlign(count, unit.getStepDepth()));
      return Spread{index, lanes, operand.runsAlongDepth ? 1 : run, count};
    };
    rows = spread(left, lane / 8, 4);
    columns = spread(right, lane % 8, 8);
  }

  Values load(bool isLeft, Value base, Int depth) override {
    const Operand &operand = isLeft ? left : right;
    const Spread &spread = isLeft ? rows : columns;
    int64_t steps = unit.getStepDepth();
    int64_t width = operand.runsAlongDepth ? steps : spread.run;
    Values values(spread.count * steps);
    for (int64_t k = 0; k < steps; k += operand.runsAlongDepth ? steps : 1)
      for (int64_t i = 0; i < spread.count; i += spread.run) {
        Value loaded =
            e.load(VectorType::get(width, unit.type),
                   getAddress(operand, base, spread[i], Coordinate(depth) + k));
        for (int64_t j : llvm::seq(width))
          values[i * steps + k + j * (operand.runsAlongDepth ? 1 : steps)] =
              vector::ExtractOp::create(e, loaded, j);
      }
    return values;
  }

  Values multiply(ValueRange x, ValueRange y, ValueRange before) override {
    int64_t steps = unit.getStepDepth();
    Values sums = before;
    for (int64_t k : llvm::seq(steps))
      for (int64_t i : llvm::seq(rows.count))
        for (int64_t j : llvm::seq(columns.count)) {
          Value &sum = sums[i * columns.count + j];
          sum = mlir::math::FmaOp::create(e, x[i * steps + k], y[j * steps + k],
                                          sum);
        }
    return sums;
  }
};

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

/// `mma.sync` multiplies 16 rows by 8 columns, over 32 bytes of depth. As the
/// PTX manual has it, each register holds a piece of 8 rows or columns by 16
/// bytes, of which lane `4 * g + t` has word `t` of row or column `g`. The left
/// operand's pieces go down the rows first, and the right one's down the depth.
/// That lane's sums are in rows `g` and `g + 8`, at columns `2 * t` and next.
class TensorMultiplier : public Multiplier {
public:
  TensorMultiplier(KernelEmitter &e, MultiplyUnit unit, Operand left,
                   Operand right)
      : Multiplier(e, unit, left, right) {
    rows = {lane / 4, 8, 1, left.count / 8};
    columns = {lane % 4, 4, 2, right.count / 4};
  }

  Values load(bool isLeft, Value base, Int depth) override;
  Values multiply(ValueRange x, ValueRange y, ValueRange before) override;
  Values takeLeft(ValueRange sums, int64_t depth) override;

private:
  Value stack(ValueRange rows);
  Values gatherFragments(ValueRange registers, size_t count);
};
} // namespace

/// Four registers for each 16 rows or columns.
Values TensorMultiplier::load(bool isLeft, Value base, Int depth) {
  const Operand &operand = isLeft ? left : right;
  Type i32 = e.getI32Type();
  auto getPiece = [&](Int piece) {
    Int low = piece % 2, high = piece / 2;
    return std::pair(
        Coordinate((isLeft ? low : high) * 8),
        Coordinate((isLeft ? high : low) * (unit.getStepDepth() / 2)) + depth);
  };
  Values registers;
  for (int64_t first = 0; first < operand.count; first += unit.kGranule) {
    // `ldmatrix` transposes only 16-bit elements.
    if (!operand.runsAlongDepth && unit.type.isF32()) {
      for (int64_t piece : llvm::seq(4)) {
        auto [outer, inner] = getPiece(piece);
        registers.push_back(
            e.load(i32, getAddress(operand, base, outer + first + lane / 4,
                                   inner + lane % 4)));
      }
      continue;
    }
    // Each group of eight lanes names the rows of one piece.
    auto [outer, inner] = getPiece(lane / 8);
    (operand.runsAlongDepth ? outer : inner) += lane % 8;
    Value pieces = NVVM::LdMatrixOp::create(
        e,
        LLVM::LLVMStructType::getLiteral(e.getContext(), {i32, i32, i32, i32}),
        getAddress(operand, base, outer + first, inner), /*num=*/4,
        operand.runsAlongDepth ? NVVM::MMALayout::row : NVVM::MMALayout::col,
        NVVM::LdStMatrixShapeAttr::get(e.getContext(), 8, 8),
        NVVM::LdStMatrixEltType::B16);
    for (int64_t piece : llvm::seq(4))
      registers.push_back(LLVM::ExtractValueOp::create(e, pieces, piece));
  }
  return registers;
}

/// A matrix whose rows are these vectors, which is how nvgpu takes registers.
Value TensorMultiplier::stack(ValueRange parts) {
  auto row = cast<VectorType>(parts.front().getType());
  Value matrix = e.getConstant(e.getZeroAttr(VectorType::get(
      {std::ssize(parts), row.getNumElements()}, row.getElementType())));
  for (auto [index, part] : llvm::enumerate(parts))
    matrix = vector::InsertOp::create(e, part, matrix, int64_t(index));
  return matrix;
}

/// Makes an operand of `mma.sync` from each `count` of `registers`.
Values TensorMultiplier::gatherFragments(ValueRange registers, size_t count) {
  auto word = VectorType::get(4 / getBytes(unit.type), unit.type);
  Values fragments, words;
  for (Value bits : registers) {
    // The tensor core itself would cut the low bits off, which biases a sum.
    if (unit.type.isF32())
      bits = NVVM::ConvertFloatToTF32Op::create(
          e, e.getI32Type(), LLVM::BitcastOp::create(e, unit.type, bits),
          NVVM::FPRoundingMode::RNA, NVVM::SaturationMode::NONE,
          /*relu=*/false);
    words.push_back(LLVM::BitcastOp::create(e, word, bits));
    if (words.size() == count)
      fragments.push_back(stack(std::exchange(words, {})));
  }
  return fragments;
}

Values TensorMultiplier::multiply(ValueRange x, ValueRange y,
                                  ValueRange before) {
  Values lefts = gatherFragments(x, 4), rights = gatherFragments(y, 2);
  Values sums = before;
  auto pair = VectorType::get(2, unit.getSumType());
  for (int64_t j : llvm::seq(std::ssize(rights)))
    for (int64_t turn : llvm::seq(std::ssize(lefts))) {
      // Going to and fro, each instruction shares an operand with the last.
      int64_t i = j % 2 ? std::ssize(lefts) - 1 - turn : turn;
      auto getPair = [&](int64_t half) {
        return MutableArrayRef(sums).slice(
            (2 * i + half) * columns.count + 2 * j, 2);
      };
      Values pairs;
      for (int64_t half : {0, 1})
        pairs.push_back(vector::FromElementsOp::create(
            e, pair, ArrayRef<Value>(getPair(half))));
      Value product = mlir::nvgpu::MmaSyncOp::create(
          e, lefts[i], rights[j], stack(pairs),
          ArrayRef<int64_t>{16, 8, unit.getStepDepth()}, unit.type.isF32());
      for (int64_t half : {0, 1})
        for (auto [column, sum] : llvm::enumerate(getPair(half)))
          sum = vector::ExtractOp::create(
              e, product, ArrayRef<int64_t>{half, int64_t(column)});
    }
  return sums;
}

/// A pair of sums is just the word that its thread holds of a piece.
Values TensorMultiplier::takeLeft(ValueRange sums, int64_t depth) {
  int64_t perRow = std::ssize(sums) / rows.count;
  Values registers;
  for (int64_t row = 0; row < rows.count; row += 2)
    for (int64_t piece : llvm::seq(4)) {
      Value pair = vector::FromElementsOp::create(
          e, VectorType::get(2, unit.getSumType()),
          sums.slice((row + piece % 2) * perRow + depth / 4 + piece / 2 * 2,
                     2));
      registers.push_back(
          LLVM::BitcastOp::create(e, e.getI32Type(),
                                  mlir::arith::TruncFOp::create(
                                      e, VectorType::get(2, unit.type), pair)));
    }
  return registers;
}

//===----------------------------------------------------------------------===//
// Either
//===----------------------------------------------------------------------===//

std::unique_ptr<Multiplier> Multiplier::create(KernelEmitter &e,
                                               MultiplyUnit unit, Operand left,
                                               Operand right) {
  if (unit.usesTensorCores)
    return std::make_unique<TensorMultiplier>(e, unit, left, right);
  return std::make_unique<ScalarMultiplier>(e, unit, left, right);
}

Value Multiplier::getAddress(const Operand &operand, Value base,
                             Coordinate outer, Coordinate depth) {
  outer += operand.first;
  return operand.runsAlongDepth
             ? operand.tile.getAddress(e, base, outer, depth)
             : operand.tile.getAddress(e, base, depth, outer);
}

Values Multiplier::multiplyTiles(Value leftBase, Value rightBase, int64_t depth,
                                 bool isRolled, ValueRange sums) {
  int64_t step = unit.getStepDepth();
  return e.unroll(0, ceilDiv(depth, step), isRolled ? 1 : INT64_MAX, sums,
                  [&](Int index, ValueRange current) {
                    e.keepRolled(index);
                    Values x = loadLeft(leftBase, index * step);
                    return multiply(x, loadRight(rightBase, index * step),
                                    current);
                  });
}

Values Multiplier::takeLeft(ValueRange, int64_t) {
  llvm_unreachable("a row's sums are spread over threads that all need them");
}

Values Multiplier::getZeros() {
  return Values(rows.count * columns.count, getFloat(e, unit.getSumType(), 0));
}

SharedTile Multiplier::getSumTile(Type type, int64_t rows, int64_t columns) {
  // A row's threads write eight sums at a time, or a whole line.
  return {type, rows, int64_t(llvm::alignTo(columns, 16)) + 8};
}

void Multiplier::store(ValueRange sums, const SharedTile &tile, Value base,
                       Int firstRow, Int firstColumn) {
  for (int64_t i : llvm::seq(rows.count))
    for (int64_t j = 0; j < columns.count; j += columns.run) {
      Value run = vector::FromElementsOp::create(
          e, VectorType::get(columns.run, tile.type),
          sums.slice(i * columns.count + j, columns.run));
      e.store(run, tile.getAddress(e, base, rows[i] + firstRow,
                                   columns[j] + firstColumn));
    }
}

} // namespace kiln::codegen::cuda
