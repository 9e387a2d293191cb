//===- Attention.cpp - Attention that never stores its scores -------------===//
//
// A work item is a few queries of one head, one in each lane. So the softmax
// needs no sums across lanes, and both products take keys and values one
// element at a time, under any strides, with no packing. Only the queries and
// the results are transposed, through the stack.
//
// Keys come in blocks. Each block raises the running maxima, and what has been
// summed so far is scaled to match. A block is summed on its own before it
// joins the rest, which keeps long sequences accurate. One division ends the
// softmax.
//
//===----------------------------------------------------------------------===//

#include "Generators.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <limits>

using namespace mlir;
using arith::CmpFPredicate;

namespace kiln::codegen::cpu {

/// The vectors of queries in an item.
static constexpr int64_t kVectors = 2;

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

namespace {

/// The last two axes of a view.
struct Matrix {
  Value start;
  Int rowStride, columnStride;
};

class AttentionGenerator {
public:
  AttentionGenerator(KernelEmitter &e, sched::AttentionOp op);
  void run();

private:
  void emitItem(ArrayRef<Int> item);
  /// Takes and returns the maxima and then the sums.
  Values emitBlock(Int firstKey, ValueRange statistics);
  Values emitScores(Int firstKey, Int count, ValueRange maxima);
  void emitResults(ValueRange sums);

  /// Adds to each `rows`-by-`vectors` tile of `sums` the product of the rows of
  /// `left` from `first` on and the `depth` rows of the scratch `right`.
  Values multiply(Matrix left, Int first, Int depth, Value right,
                  ValueRange sums);
  using TileBody = function_ref<Values(Int first, int64_t rows, ValueRange)>;
  /// Covers `count` rows with tiles of `tallest`, and then of powers of two.
  Values forEachTile(Int count, int64_t tallest, ValueRange carried,
                     TileBody body);

  /// Copies columns of the item's rows of `from` to rows of the scratch `to`.
  void transposeIn(Matrix from, Int firstColumn, Int count, Value to);

  Matrix getMatrix(Value memref, ArrayRef<Int> batch);
  Value getAddress(Matrix matrix, Int row, Int column) {
    return e.advance(matrix.start, type,
                     row * matrix.rowStride + column * matrix.columnStride);
  }
  Value allocate(int64_t rows) {
    return e.allocateBytes(llvm::alignTo(rows, width) * kVectors * width * 4);
  }
  Value getAddress(Value scratch, Int row, int64_t vector) {
    return e.advance(scratch, vectorType, row * kVectors + vector);
  }
  Value number(double value) { return getFloat(e, vectorType, value); }
  Value choose(Value x, CmpFPredicate predicate, Value y, Value onTrue,
               Value onFalse) {
    return arith::SelectOp::create(e, arith::CmpFOp::create(e, predicate, x, y),
                                   onTrue, onFalse);
  }
  Value dropNaN(Value x) {
    return op.getZeroNan() ? choose(x, CmpFPredicate::ORD, x, x, number(0)) : x;
  }

  KernelEmitter &e;
  sched::AttentionOp op;
  int64_t width;
  /// The rows of a product's tile. With the sums of fewer than six, 16
  /// registers would only just hide a multiply-add's latency.
  int64_t tileRows;
  /// A block's weights stay in L1. With 16 registers so must its values, which
  /// take more passes, and whose stride crowds them into few of its sets.
  int64_t keysPerBlock;
  Type type, vectorType;
  SmallVector<Int> batchSizes;
  Int queryCount, keyCount;
  int64_t keyDepth, valueDepth;

  // Of the item that is being emitted.
  Int firstQuery;
  int64_t vectors = 0;
  Matrix query, key, value, output;
  std::optional<Matrix> bias;
  Value queries, weights, results;
};

} // namespace

AttentionGenerator::AttentionGenerator(KernelEmitter &e, sched::AttentionOp op)
    : e(e), op(op), width(e.target.vectorBytes / 4),
      tileRows(e.target.vectorRegisters > 16 ? 8 : 6),
      keysPerBlock(e.target.vectorRegisters > 16 ? 128 : 48),
      type(e.getF32Type()), vectorType(VectorType::get(width, type)),
      batchSizes(View(e, op.getQuery()).sizes) {
  keyDepth = *batchSizes.pop_back_val().asConstant();
  queryCount = batchSizes.pop_back_val();
  SmallVector<Int> sizes = View(e, op.getValue()).sizes;
  valueDepth = *sizes.pop_back_val().asConstant();
  keyCount = sizes.back();
}

Matrix AttentionGenerator::getMatrix(Value memref, ArrayRef<Int> batch) {
  View view(e, memref);
  SmallVector<Int> indices(batch);
  indices.resize(view.sizes.size());
  return {view.getAddress(indices), view.strides[batch.size()],
          view.strides.back()};
}

void AttentionGenerator::transposeIn(Matrix from, Int firstColumn, Int count,
                                     Value to) {
  forEachLanes(e, count, width, [&](Int column, Lanes lanes) {
    for (int64_t vector : llvm::seq(vectors)) {
      // Lanes past the last query repeat it, and are never stored.
      Values rows;
      for (int64_t lane : llvm::seq(width)) {
        Int row = min(firstQuery + (vector * width + lane), queryCount - 1);
        rows.push_back(loadLanes(e, type,
                                 getAddress(from, row, firstColumn + column),
                                 from.columnStride, lanes));
      }
      transposeBlock(e, rows);
      for (auto [index, row] : llvm::enumerate(rows))
        e.store(row, getAddress(to, column + int64_t(index), vector));
    }
  });
}

Values AttentionGenerator::forEachTile(Int count, int64_t tallest,
                                       ValueRange carried, TileBody body) {
  Values values = carried;
  Int done = 0;
  for (int64_t rows = tallest; rows >= 1;
       rows = int64_t(llvm::bit_floor(uint64_t(rows - 1)))) {
    Int end = count - (count - done) % rows;
    values =
        e.loop(done, end, rows, values, [&](Int first, ValueRange current) {
          return body(first, rows, current);
        });
    done = end;
  }
  return values;
}

Values AttentionGenerator::multiply(Matrix left, Int first, Int depth,
                                    Value right, ValueRange sums) {
  left.start = getAddress(left, first, 0);
  return e.loop(0, depth, 1, sums, [&](Int step, ValueRange current) {
    Values next = current, columns;
    for (int64_t vector : llvm::seq(vectors))
      columns.push_back(e.load(vectorType, getAddress(right, step, vector)));
    for (int64_t row : llvm::seq(std::ssize(next) / vectors)) {
      Value factor = splat(e, e.load(type, getAddress(left, row, step)), width);
      for (auto [column, sum] :
           llvm::zip(columns, MutableArrayRef(next).drop_front(row * vectors)))
        sum = math::FmaOp::create(e, factor, column, sum);
    }
    return next;
  });
}

Values AttentionGenerator::emitScores(Int firstKey, Int count,
                                      ValueRange maxima) {
  bool biasVaries = bias && !bias->rowStride.is(0);
  if (biasVaries)
    transposeIn(*bias, firstKey, count, weights);
  Value scale = number(op.getScale().convertToDouble());
  return forEachTile(
      count, tileRows, maxima, [&](Int first, int64_t rows, ValueRange old) {
        Values highest = old;
        Values products = multiply(key, firstKey + first, keyDepth, queries,
                                   Values(rows * vectors, number(0)));
        for (auto [index, product] : llvm::enumerate(products)) {
          Int row = first + int64_t(index) / vectors;
          int64_t vector = int64_t(index) % vectors;
          Value address = getAddress(weights, row, vector);
          Value score = arith::MulFOp::create(e, product, scale);
          if (bias)
            score = arith::AddFOp::create(
                e, score,
                biasVaries
                    ? e.load(vectorType, address)
                    : splat(e,
                            e.load(type, getAddress(*bias, 0, firstKey + row)),
                            width));
          e.store(score, address);
          // A NaN need not be the maximum: it reaches the sum all the same.
          Value &most = highest[vector];
          most = choose(score, CmpFPredicate::OGT, most, score, most);
        }
        return highest;
      });
}

Values AttentionGenerator::emitBlock(Int firstKey, ValueRange statistics) {
  Int count = keyCount.asConstant().value_or(INT64_MAX) <= keysPerBlock
                  ? keyCount
                  : min(keyCount - firstKey, keysPerBlock);
  Values maxima = emitScores(firstKey, count, statistics.take_front(vectors));

  Values shifts, factors;
  for (auto [most, old] : llvm::zip(maxima, statistics)) {
    // While every key is masked, -inf less -inf must not make a NaN.
    shifts.push_back(
        choose(most, CmpFPredicate::OEQ, number(-kInfinity), number(0), most));
    factors.push_back(emitExp(e, arith::SubFOp::create(e, old, shifts.back())));
  }

  auto weigh = [&](Int first, int64_t rows, ValueRange old) {
    Values totals = old, powers(rows * vectors);
    e.interleave(rows * vectors, [&](int64_t index) {
      Value address =
          getAddress(weights, first + index / vectors, index % vectors);
      powers[index] =
          emitExp(e, arith::SubFOp::create(e, e.load(vectorType, address),
                                           shifts[index % vectors]));
      e.store(dropNaN(powers[index]), address);
    });
    for (auto [index, power] : llvm::enumerate(powers))
      totals[index % vectors] =
          arith::AddFOp::create(e, totals[index % vectors], power);
    return totals;
  };
  Values sums = forEachTile(count, e.target.vectorRegisters / 4,
                            Values(vectors, number(0)), weigh);
  for (auto [sum, old, factor] :
       llvm::zip(sums, statistics.take_back(vectors), factors)) {
    sum = math::FmaOp::create(e, old, factor, sum);
    factor = dropNaN(factor);
  }

  Matrix transposed{getAddress(value, firstKey, 0), value.columnStride,
                    value.rowStride};
  forEachTile(
      valueDepth, tileRows, {}, [&](Int first, int64_t rows, ValueRange) {
        Values totals = multiply(transposed, first, count, weights,
                                 Values(rows * vectors, number(0)));
        for (int64_t index : llvm::seq(rows * vectors)) {
          int64_t vector = index % vectors;
          Value address = getAddress(results, first + index / vectors, vector);
          e.store(math::FmaOp::create(e, e.load(vectorType, address),
                                      factors[vector], totals[index]),
                  address);
        }
        return Values();
      });
  maxima.append(sums);
  return maxima;
}

void AttentionGenerator::emitResults(ValueRange sums) {
  // With no keys there is no weight to be NaN.
  Value spoilt = arith::SelectOp::create(
      e, e.isLess(0, keyCount),
      number(op.getZeroNan() ? 0 : std::numeric_limits<double>::quiet_NaN()),
      number(0));
  Values factors;
  for (Value sum : sums)
    factors.push_back(choose(sum, CmpFPredicate::OGT, number(0),
                             arith::DivFOp::create(e, number(1), sum), spoilt));
  forEachLanes(e, valueDepth, width, [&](Int column, Lanes lanes) {
    for (int64_t vector : llvm::seq(vectors)) {
      Values rows;
      for (int64_t lane : llvm::seq(width))
        rows.push_back(arith::MulFOp::create(
            e, e.load(vectorType, getAddress(results, column + lane, vector)),
            factors[vector]));
      transposeBlock(e, rows);
      for (int64_t lane : llvm::seq(width)) {
        Int row = firstQuery + (vector * width + lane);
        e.when(e.isLess(row, queryCount), [&] {
          storeLanes(e, rows[lane], getAddress(output, row, column),
                     output.columnStride, lanes);
        });
      }
    }
  });
}

void AttentionGenerator::emitItem(ArrayRef<Int> item) {
  ArrayRef<Int> batch = item.drop_back();
  query = getMatrix(op.getQuery(), batch);
  key = getMatrix(op.getKey(), batch);
  value = getMatrix(op.getValue(), batch);
  output = getMatrix(op.getOutput(), batch);
  if (op.getBias())
    bias = getMatrix(op.getBias(), batch);

  transposeIn(query, 0, keyDepth, queries);
  e.loop(0, int64_t(llvm::alignTo(valueDepth, width)), 1, [&](Int row) {
    for (int64_t vector : llvm::seq(vectors))
      e.store(number(0), getAddress(results, row, vector));
  });
  Values statistics(vectors, number(-kInfinity));
  statistics.append(vectors, number(0));
  statistics = e.loop(0, keyCount, keysPerBlock, statistics,
                      [&](Int firstKey, ValueRange current) {
                        return emitBlock(firstKey, current);
                      });
  emitResults(ValueRange(statistics).take_back(vectors));
}

void AttentionGenerator::run() {
  int64_t queriesPerItem = kVectors * width;
  SmallVector<Int> grid = batchSizes;
  grid.push_back(ceilDiv(queryCount, queriesPerItem));
  Int cycles = (keyCount + width) * (keyDepth + valueDepth + 16);
  e.forEachItem(grid, cycles, [&](ArrayRef<Int> item) {
    queries = allocate(keyDepth);
    weights = allocate(keysPerBlock);
    results = allocate(valueDepth);
    firstQuery = item.back() * queriesPerItem;
    auto emitWith = [&](int64_t count) {
      vectors = count;
      emitItem(item);
    };
    // The last item may need only one vector.
    std::optional<int64_t> count = queryCount.asConstant();
    if (count && (*count <= width || (*count - 1) % queriesPerItem >= width))
      return emitWith(*count <= width ? 1 : kVectors);
    Int rest = queryCount - firstQuery;
    e.when(e.isLess(width, rest), [&] { emitWith(kVectors); });
    e.when(e.isLess(rest - 1, width), [&] { emitWith(1); });
  });
}

void generateAttention(KernelEmitter &e, sched::AttentionOp op) {
  AttentionGenerator(e, op).run();
}

} // namespace kiln::codegen::cpu
