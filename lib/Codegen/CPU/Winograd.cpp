//===- Winograd.cpp - The transforms of a Winograd convolution ------------===//
//
// A work item is one tile. Vectors run along its channels, and both passes of
// the transform stay in registers, as far as there are enough.
//
//===----------------------------------------------------------------------===//

#include "Generators.h"

#include "Kiln/IR/Winograd.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace kiln::codegen::cpu {

using Matrix = WinogradTransforms::Matrix;

/// For one vector of one point of a tile: a load, a store and some arithmetic.
static constexpr int64_t kCyclesPerPoint = 5;

static Value combine(Emitter &e, ArrayRef<double> factors, ArrayRef<Value> x) {
  // The sum starts with a term that needs no product, if there is one.
  const double *first = llvm::find(factors, 1.0);
  if (first == factors.end())
    first = llvm::find_if(factors, [](double factor) { return factor != 0; });
  Value sum = x[first - factors.begin()];
  if (*first != 1)
    sum = arith::MulFOp::create(e, sum, getFloat(e, sum.getType(), *first));
  for (auto [factor, term] : llvm::zip_equal(factors, x)) {
    if (factor == 0 || &factor == first)
      continue;
    if (factor == 1)
      sum = arith::AddFOp::create(e, sum, term);
    else if (factor == -1)
      sum = arith::SubFOp::create(e, sum, term);
    else
      sum = math::FmaOp::create(e, term, getFloat(e, term.getType(), factor),
                                sum);
  }
  return sum;
}

/// Hands each row of `matrix . x . matrix^T` to `use`. `load` gives x.
static void transform(Emitter &e, const Matrix &matrix,
                      function_ref<Value(int64_t, int64_t)> load,
                      function_ref<void(int64_t, ArrayRef<Value>)> use) {
  int64_t side = std::ssize(matrix.front());
  SmallVector<Values> half(matrix.size());
  for (int64_t column : llvm::seq(side)) {
    Values x;
    for (int64_t row : llvm::seq(side))
      x.push_back(load(row, column));
    for (auto [factors, results] : llvm::zip(matrix, half))
      results.push_back(combine(e, factors, x));
  }
  for (auto [row, x] : llvm::enumerate(half)) {
    Values results;
    for (ArrayRef<double> factors : matrix)
      results.push_back(combine(e, factors, x));
    use(int64_t(row), results);
  }
}

void generateWinogradInput(KernelEmitter &e, sched::WinogradInputOp op) {
  View image(e, op.getImage()), tiles(e, op.getTiles());
  int64_t tile = op.getTile(), side = tile + 2;
  int64_t channels = *image.sizes[3].asConstant();
  int64_t width = e.target.vectorBytes / 4;
  Type type = e.getF32Type();

  auto emitItem = [&](ArrayRef<Int> item) {
    // A point outside the image reads zeros.
    Value zeros = LLVM::AddressOfOp::create(e, e.module.getZeros(4 * channels));
    Int top = item[1] * tile - e.getSize(getAsOpFoldResult(op.getTop()));
    Int left = item[2] * tile - e.getSize(getAsOpFoldResult(op.getLeft()));
    Values sources;
    for (int64_t point : llvm::seq(side * side)) {
      Int y = top + point / side, x = left + point % side;
      Value isInside = arith::AndIOp::create(
          e, e.compare(arith::CmpIPredicate::ult, y, image.sizes[1]),
          e.compare(arith::CmpIPredicate::ult, x, image.sizes[2]));
      sources.push_back(arith::SelectOp::create(
          e, isInside, image.getAddress({item[0], y, x, 0}), zeros));
    }
    forEachLanes(e, channels, width, [&](Int channel, Lanes lanes) {
      transform(
          e, WinogradTransforms(tile).input,
          [&](int64_t row, int64_t column) {
            return loadLanes(
                e, type, e.advance(sources[row * side + column], type, channel),
                1, lanes);
          },
          [&](int64_t row, ArrayRef<Value> results) {
            for (auto [column, value] : llvm::enumerate(results))
              storeLanes(e, value,
                         tiles.getAddress({row * side + int64_t(column),
                                           item[0], item[1], item[2], channel}),
                         1, lanes);
          });
    });
  };
  e.forEachItem(ArrayRef(tiles.sizes).slice(1, 3),
                side * side * kCyclesPerPoint * ceilDiv(channels, width),
                emitItem);
}

static sched::WinogradOutputOp getTransform(const Stage::Input &input) {
  return llvm::dyn_cast_or_null<sched::WinogradOutputOp>(input.producer);
}

bool endsWinograd(const LoopNest &nest) {
  return llvm::any_of(nest.result.inputs, getTransform);
}

void generateWinogradOutput(NestEmitter &n) {
  KernelEmitter &e = n.e;
  ArrayRef<Stage::Input> inputs = n.nest.result.inputs;
  const Stage::Input *input = llvm::find_if(inputs, getTransform);
  View tiles(e, getTransform(*input).getTiles());
  int64_t tile = getTransform(*input).getTile(), side = tile + 2;

  // Runs `body` if the `offset`-th output of a tile is inside the image.
  auto whenInside = [&](int64_t axis, Int first, int64_t offset,
                        function_ref<void()> body) {
    std::optional<int64_t> size = n.sizes[axis].asConstant();
    if (offset == 0 || (size && offset <= (*size - 1) % tile))
      return body();
    e.when(e.isLess(first + offset, n.sizes[axis]), body);
  };
  auto emitVector = [&](ArrayRef<Int> item, Int channel, Lanes lanes) {
    Int top = item[1] * tile, left = item[2] * tile;
    auto load = [&](int64_t row, int64_t column) {
      return loadLanes(e, e.getF32Type(),
                       tiles.getAddress({row * side + column, item[0], item[1],
                                         item[2], channel}),
                       1, lanes);
    };
    auto storeRow = [&](int64_t row, ArrayRef<Value> results) {
      e.interleave(tile, [&](int64_t column) {
        Values loaded(inputs.size());
        loaded[input - inputs.begin()] = results[column];
        Point point{{item[0], top + row, left + column, channel}, 3, lanes};
        whenInside(2, left, column, [&] { n.storeResult(point, {}, loaded); });
      });
    };
    transform(e, WinogradTransforms(tile).output, load,
              [&](int64_t row, ArrayRef<Value> results) {
                whenInside(1, top, row, [&] { storeRow(row, results); });
              });
  };
  Int cycles =
      (side * side * kCyclesPerPoint + tile * tile * n.estimateCycles()) *
      ceilDiv(n.sizes[3], n.width);
  e.forEachItem(
      ArrayRef(tiles.sizes).slice(1, 3), cycles, [&](ArrayRef<Int> item) {
        forEachLanes(e, n.sizes[3], n.width, [&](Int channel, Lanes lanes) {
          emitVector(item, channel, lanes);
        });
      });
}

} // namespace kiln::codegen::cpu
