//===- Attention.cpp - Attention that never stores its scores -------------===//
//
// A block takes some queries of one head, and each warp some of those. Tiles of
// keys and values stream past them. For each, a warp computes the scores in
// registers, raises its rows' maxima, scales what it has summed so far to
// match, and adds the weighted values. One division ends the softmax.
//
// The values arrive while the scores are computed, and the next keys while the
// values are weighted.
//
//===----------------------------------------------------------------------===//

#include "AttentionPlan.h"
#include "Generators.h"

#include "kiln/Codegen/Common/Arithmetic.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

namespace arith = mlir::arith;
using mlir::math::FmaOp;

namespace kiln::codegen::cuda {

namespace {

/// What a thread knows after some of the keys. `totals` has only the weights of
/// its own columns.
struct Progress {
  Values maxima, totals, sums;
};

class AttentionGenerator {
public:
  AttentionGenerator(KernelEmitter &e, const AttentionPlan &plan,
                     bool isCompact);
  void run(ArrayRef<int64_t> chunkBytes);

private:
  template <typename Op, typename... Operands>
  Value make(Operands... operands) {
    return Op::create(e, operands...);
  }
  Value number(double value) { return getFloat(e, e.getF32Type(), value); }
  template <typename Op>
  Value combineRow(Value x) {
    return e.reduceInWarp(x, 1, scorer->columns.lanes,
                          [&](Value a, Value b) { return make<Op>(a, b); });
  }
  Value convert(Value x, Type from, Type to);
  Value expOfDifference(Value x, Value y);

  Values score(Int firstKey);
  Values weigh(ValueRange scores, Progress &progress);
  Values addValues(ValueRange weights, ValueRange sums);
  void finish(Progress progress);

  KernelEmitter &e;
  const AttentionPlan &plan;
  bool isCompact, zeroesNaN;
  SmallVector<Int> batch;
  Int queryCount, keyCount, firstQuery, warpRow;
  Value queryTile, keyTile, valueTile, weightTile;
  std::unique_ptr<Multiplier> scorer, mixer;
};

} // namespace

AttentionGenerator::AttentionGenerator(KernelEmitter &e,
                                       const AttentionPlan &plan,
                                       bool isCompact)
    : e(e), plan(plan), isCompact(isCompact),
      zeroesNaN(sched::AttentionOp(plan.op).getZeroNan()),
      queryCount(plan.query.moving.getSize()),
      keyCount(plan.key.moving.getSize()) {
  SmallVector<Int> grid = plan.batchSizes;
  grid.push_back(ceilDiv(queryCount, plan.getQueries()));
  batch = delinearize(e.getBlock(), grid);
  firstQuery = batch.pop_back_val() * plan.getQueries();
  warpRow = e.getThread() / kWarpSize * plan.queriesPerWarp;

  std::array<int64_t, 5> offsets = plan.getOffsets();
  queryTile = e.getSharedMemory(offsets[0]);
  keyTile = e.getSharedMemory(offsets[1]);
  valueTile = e.getSharedMemory(offsets[2]);
  weightTile = e.getSharedMemory(offsets[3]);
  scorer = Multiplier::create(
      e, plan.unit,
      {plan.getKeyTile(plan.getQueries()), true, warpRow, plan.queriesPerWarp},
      {plan.getKeyTile(plan.keys), true, 0, plan.keys});
  mixer = Multiplier::create(
      e, plan.unit, {plan.getWeightTile(), true, warpRow, plan.queriesPerWarp},
      {plan.getValueTile(), false, 0, plan.getPaddedWidth()});
}

/// Between f32 and the operands' type, whose values are held as integers if it
/// is narrow.
Value AttentionGenerator::convert(Value x, Type from, Type to) {
  if (from == to)
    return x;
  if (to.isF32())
    return make<arith::ExtFOp>(to, make<arith::BitcastOp>(from, x));
  return make<arith::BitcastOp>(getMachineType(to),
                                make<arith::TruncFOp>(to, x));
}

/// Subtracting comes first, since scores under a mask may be huge.
Value AttentionGenerator::expOfDifference(Value x, Value y) {
  Value exponent = make<arith::MulFOp>(make<arith::SubFOp>(x, y),
                                       number(std::numbers::log2e));
  return callIntrinsic(e, "llvm.nvvm.ex2.approx.ftz", e.getF32Type(), exponent);
}

/// The scores of a tile of keys, with -inf for those past the end.
Values AttentionGenerator::score(Int firstKey) {
  // The loop is long for wide heads, and each trip has work enough.
  bool isRolled = isCompact || plan.depth > 8 * plan.unit.getStepDepth();
  Values scores = scorer->multiplyTiles(queryTile, keyTile, plan.depth,
                                        isRolled, scorer->getZeros());
  Value scale =
      number(sched::AttentionOp(plan.op).getScale().convertToDouble());
  bool mayEnd = !(keyCount % plan.keys).is(0);
  Type biasType = plan.bias ? plan.bias->getElementType() : plan.unit.type;
  Type type = getMachineType(biasType);
  Value *next = scores.begin();
  for (int64_t i : llvm::seq(scorer->rows.count)) {
    Value biasRow;
    if (const std::optional<Matrix> &bias = plan.bias) {
      Int query = firstQuery + warpRow + scorer->rows[i].get();
      biasRow = e.advance(e.lookUp(bias->buffer), type,
                          bias->getOffset(batch) + min(query, queryCount - 1) *
                                                       bias->moving.strides[0]);
    }
    for (int64_t j : llvm::seq(scorer->columns.count)) {
      Value &x = *next++;
      Int key = firstKey + scorer->columns[j].get();
      if (biasRow) {
        Int position = (mayEnd ? min(key, keyCount - 1) : key) *
                       plan.bias->fixed.strides[0];
        Value bias = e.load(type, e.advance(biasRow, type, position));
        x = make<FmaOp>(x, scale, convert(bias, biasType, e.getF32Type()));
      } else {
        x = make<arith::MulFOp>(x, scale);
      }
      if (mayEnd)
        x = make<arith::SelectOp>(e.isLess(key, keyCount), x,
                                  number(-INFINITY));
    }
  }
  return scores;
}

/// Turns scores into weights under the rows' new maxima, and brings `progress`
/// into line with those. A score of NaN or +inf makes its row's total NaN.
Values AttentionGenerator::weigh(ValueRange scores, Progress &progress) {
  auto dropNaN = [&](Value x) {
    return zeroesNaN ? make<arith::MaxNumFOp>(x, number(0)) : x;
  };
  int64_t perRow = scorer->columns.count, sumsPerRow = mixer->columns.count;
  Values weights;
  for (auto [i, maximum, total] :
       llvm::enumerate(progress.maxima, progress.totals)) {
    ValueRange row = scores.slice(i * perRow, perRow);
    Value largest = maximum;
    for (Value x : row)
      largest = make<arith::MaxNumFOp>(largest, x);
    largest = combineRow<arith::MaxNumFOp>(largest);
    // While every key so far is masked out, the weights are 0 rather than NaN.
    Value base = make<arith::MaxNumFOp>(
        largest, number(std::numeric_limits<float>::lowest()));

    Value factor = expOfDifference(std::exchange(maximum, largest), base);
    total = make<arith::MulFOp>(total, factor);
    factor = dropNaN(factor);
    for (Value &sum :
         MutableArrayRef(progress.sums).slice(i * sumsPerRow, sumsPerRow))
      sum = make<arith::MulFOp>(sum, factor);
    for (Value x : row) {
      Value weight = expOfDifference(x, base);
      total = make<arith::AddFOp>(total, weight);
      weights.push_back(dropNaN(weight));
    }
  }
  return weights;
}

Values AttentionGenerator::addValues(ValueRange weights, ValueRange before) {
  if (!plan.keepsWeights()) {
    // A warp reads only the rows that it wrote.
    scorer->store(weights, plan.getWeightTile(), weightTile, warpRow, 0);
    e.warpBarrier();
    return mixer->multiplyTiles(weightTile, valueTile, plan.keys,
                                isCompact || !plan.unit.usesTensorCores,
                                before);
  }
  Values sums = before;
  for (int64_t key = 0; key < plan.keys; key += plan.unit.getStepDepth()) {
    Values left = mixer->takeLeft(weights, key);
    sums = mixer->multiply(left, mixer->loadRight(valueTile, key), sums);
  }
  return sums;
}

void AttentionGenerator::finish(Progress progress) {
  Value *sum = progress.sums.begin();
  for (Value total : progress.totals) {
    total = combineRow<arith::AddFOp>(total);
    // Without keys there are no weights to be NaN.
    Value counts = zeroesNaN ? make<arith::CmpFOp>(arith::CmpFPredicate::OGT,
                                                   total, number(0))
                             : e.isLess(0, keyCount);
    Value factor = make<arith::SelectOp>(
        counts, make<arith::DivFOp>(number(1), total), number(0));
    for (Value *end = sum + mixer->columns.count; sum != end; ++sum)
      *sum = make<arith::MulFOp>(*sum, factor);
  }

  // The results pass through shared memory, so that stores follow their rows.
  SharedTile tile = plan.getResultTile();
  Value staged = e.getSharedMemory();
  waitForCopies(e, 0);
  e.barrier();
  mixer->store(progress.sums, tile, staged, warpRow, 0);
  e.barrier();
  const Matrix &output = plan.output;
  Int count = min(queryCount - firstQuery, tile.rows) * plan.width;
  e.loop(e.getThread(), count, e.config.threads, [&](Int index) {
    Int row = index / plan.width, column = index % plan.width;
    Value x = e.load(tile.type, tile.getAddress(e, staged, row, column));
    Int position = output.getOffset(batch) +
                   (firstQuery + row) * output.moving.strides[0] +
                   column * output.fixed.strides[0];
    e.store(convert(x, tile.type, plan.unit.type),
            e.advance(e.lookUp(output.buffer), getMachineType(plan.unit.type),
                      position));
  });
}

void AttentionGenerator::run(ArrayRef<int64_t> chunkBytes) {
  TileCopier queries(e, plan.query, batch, 0,
                     plan.getKeyTile(plan.getQueries()), chunkBytes[0]);
  TileCopier keys(e, plan.key, batch, 0, plan.getKeyTile(plan.keys),
                  chunkBytes[1]);
  TileCopier values(e, plan.value, batch, 0, plan.getValueTile(),
                    chunkBytes[2]);
  // Once the last copy is in, no warp still reads the tile that the next fills.
  auto exchange = [&](TileCopier &copier, Int first, Value target) {
    waitForCopies(e, 0);
    e.barrier();
    copier.copy(first, target);
    commitCopies(e);
  };
  queries.copy(firstQuery, queryTile);
  keys.copy(0, keyTile);
  commitCopies(e);

  size_t rows = scorer->rows.count;
  auto flatten = [](const Progress &progress) {
    return llvm::to_vector(llvm::concat<const Value>(
        progress.maxima, progress.totals, progress.sums));
  };
  auto unflatten = [&](ValueRange all) {
    return Progress{all.take_front(rows), all.slice(rows, rows),
                    all.drop_front(2 * rows)};
  };
  Values state = flatten({Values(rows, number(-INFINITY)),
                          Values(rows, number(0)), mixer->getZeros()});
  state = e.loop(0, keyCount, plan.keys, state, [&](Int first, ValueRange now) {
    e.keepRolled(first);
    Progress progress = unflatten(now);
    exchange(values, first, valueTile);
    Values scores = score(first);
    exchange(keys, first + plan.keys, keyTile);
    Values weights = weigh(scores, progress);
    progress.sums = addValues(weights, progress.sums);
    return flatten(progress);
  });
  finish(unflatten(state));
}

void generateAttention(Launcher &l, sched::AttentionOp op) {
  AttentionPlan plan(l, op);
  SmallVector<Width> widths;
  for (const Matrix *matrix : {&plan.query, &plan.key, &plan.value})
    widths.emplace_back(
        getBytes(plan.unit.type), kVectorBytes,
        [&](int64_t bytes) { return matrix->allowsChunks(l, bytes); });

  LaunchConfig config{
      .name = {},
      .blocks = product(plan.batchSizes) *
                ceilDiv(plan.query.moving.getSize(), plan.getQueries()),
      .threads = plan.warps * kWarpSize,
      .sharedBytes = plan.getSharedBytes(),
      .minResidentBlocks = 1};
  forEachTiledVariant(
      l, l.isNarrow(plan.indexBound), widths,
      [&](ArrayRef<int64_t> chunkBytes, bool isWide, bool isFallback) {
        config.name = plan.unit.getVariantName({plan.getQueries(), plan.keys},
                                               isFallback);
        config.isWide = isWide;
        l.launch(config, [&](KernelEmitter &e) {
          AttentionGenerator(e, plan, isFallback || isWide).run(chunkBytes);
        });
      });
}

} // namespace kiln::codegen::cuda
