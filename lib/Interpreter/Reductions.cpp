//===- Reductions.cpp - Ops that combine elements -------------------------===//

#include "Evaluation.h"
#include "Kiln/IR/Constants.h"
#include "Wide.h"

using namespace kiln;
using namespace kiln::interpreter;

/// A wide result in which nothing has been combined yet.
template <typename W>
static std::vector<W> makeTotals(const Evaluation &e, Combiner combiner) {
  return std::vector<W>(count(e.shape),
                        widen<W>(getIdentity(combiner, e.type)).front());
}

template <typename W>
static std::vector<W> reduce(ReduceOp op, const Evaluation &e) {
  const Tensor &input = e.operands[0];
  Tensor rows = transpose(input, moveAxesLast(op.getAxes(), input.getRank()));
  Combiner combiner = op.getCombiner();
  std::vector<W> totals = makeTotals<W>(e, combiner);
  std::vector<W> row(input.getNumElements() / totals.size());
  for (auto [i, total] : llvm::enumerate(totals)) {
    load<W>(rows, i * row.size(), row);
    for (W value : row)
      total = combine(combiner, total, value);
  }
  return totals;
}

template <typename W>
static std::vector<W> cumulate(CumulateOp op, const Evaluation &e) {
  std::vector<W> values = widen<W>(e.operands[0]);
  int64_t stride = count(ArrayRef(e.shape).drop_front(op.getAxis() + 1));
  int64_t block = stride * e.shape[op.getAxis()];
  Combiner combiner = op.getCombiner();
  for (int64_t first = 0; first < std::ssize(values); first += block)
    for (int64_t i = first + stride; i < first + block; ++i)
      values[i] = combine(combiner, values[i - stride], values[i]);
  return values;
}

/// Adds to `out[n]` the product of `row[k]` and `matrix[k, n]`.
template <typename W>
static void addProduct(W *__restrict out, const W *row, const W *matrix,
                       int64_t k, int64_t n) {
  for (int64_t i = 0; i < k; ++i)
    for (int64_t j = 0; j < n; ++j)
      out[j] = add(out[j], multiply(row[i], matrix[i * n + j]));
}

template <typename W>
static std::vector<W> dot(const Evaluation &e) {
  std::vector<W> lhs = widen<W>(e.operands[0]), rhs = widen<W>(e.operands[1]);
  std::vector<W> result(count(e.shape));
  int64_t k = e.operands[0].getShape().back(), n = e.shape.back();
  int64_t rows = std::ssize(result) / n;
  int64_t rowsPerBatch = rows / count(e.operands[1].getShape().drop_back(2));
  for (int64_t row = 0; row < rows; ++row)
    addProduct(result.data() + row * n, lhs.data() + row * k,
               rhs.data() + row / rowsPerBatch * k * n, k, n);
  return result;
}

/// Calls `visit(output, tap, input)` for each tap of each window, with indices
/// that are linear over all axes but the channels. `input` is -1 in the
/// padding.
static void forEachTap(const Evaluation &e, const Window &window,
                       ArrayRef<int64_t> taps,
                       function_ref<void(int64_t, int64_t, int64_t)> visit) {
  if (llvm::is_contained(taps, 0))
    return;
  ArrayRef<int64_t> extents = e.operands[0].getShape().drop_front();
  Sizes low = e.sizes(window.low), position(taps.size() + 1), tap(taps.size());
  auto locate = [&]() -> int64_t {
    int64_t index = position[0];
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      int64_t at = position[axis + 1] * window.strides[axis] +
                   tap[axis] * window.dilations[axis] - low[axis];
      if (at < 0 || at >= extents[axis])
        return -1;
      index = index * extents[axis] + at;
    }
    return index;
  };
  int64_t output = 0;
  do {
    int64_t tapIndex = 0;
    do
      visit(output, tapIndex++, locate());
    while (advance(tap, taps));
    ++output;
  } while (advance(position, e.shape));
}

template <typename W>
static std::vector<W> conv(ConvOp op, const Evaluation &e) {
  ArrayRef<int64_t> sizes = e.operands[1].getShape();
  ArrayRef<int64_t> taps = sizes.drop_front().drop_back(2);
  int64_t groups = sizes.front(), tapCount = count(taps);
  int64_t c = sizes.drop_back().back(), f = sizes.back();
  std::vector<W> input = widen<W>(e.operands[0]);
  std::vector<W> filter = widen<W>(e.operands[1]);
  std::vector<W> result(count(e.shape)), zeros(groups * c);
  forEachTap(e, op.getWindow(), taps, [&](int64_t to, int64_t tap, int64_t at) {
    const W *pixel = at < 0 ? zeros.data() : input.data() + at * groups * c;
    for (int64_t g = 0; g < groups; ++g)
      addProduct(result.data() + (to * groups + g) * f, pixel + g * c,
                 filter.data() + (g * tapCount + tap) * c * f, c, f);
  });
  return result;
}

template <typename W>
static std::vector<W> pool(PoolOp op, const Evaluation &e) {
  Combiner combiner = op.getCombiner();
  std::vector<W> input = widen<W>(e.operands[0]);
  std::vector<W> totals = makeTotals<W>(e, combiner);
  int64_t channels = e.shape.back();
  forEachTap(e, op.getWindow(), op.getSizes(),
             [&](int64_t to, int64_t, int64_t at) {
               for (int64_t c = 0; at >= 0 && c < channels; ++c) {
                 W &total = totals[to * channels + c];
                 total = combine(combiner, total, input[at * channels + c]);
               }
             });
  return totals;
}

template <typename W>
static std::vector<W> evaluateAs(const Evaluation &e) {
  if (auto op = dyn_cast<ReduceOp>(e.op))
    return reduce<W>(op, e);
  if (auto op = dyn_cast<CumulateOp>(e.op))
    return cumulate<W>(op, e);
  if (auto op = dyn_cast<ConvOp>(e.op))
    return conv<W>(op, e);
  if (auto op = dyn_cast<PoolOp>(e.op))
    return pool<W>(op, e);
  return dot<W>(e);
}

std::optional<Tensor> interpreter::evaluateReduction(const Evaluation &e) {
  if (!isa<ReduceOp, CumulateOp, DotOp, ConvOp, PoolOp>(e.op))
    return std::nullopt;
  return withWideType(e.type, [&]<typename W>(W) {
    return narrow(evaluateAs<W>(e), e.type, e.shape);
  });
}
