//===- WindowRules.cpp - Gradients of conv and pool -----------------------===//

#include "Kiln/Autodiff/Rules.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/Rewriting.h"

using namespace kiln;
using namespace kiln::autodiff;

static Term conv(Term input, Term filter, const Window &window) {
  return input.emit<ConvOp>(input.getValue(), filter.getValue(), window);
}

//===----------------------------------------------------------------------===//
// Convolution, by the input
//
// The padded input's element q * stride + r is read only by the taps at r,
// r + stride, ..., from the outputs q, q - 1, .... So each phase r is a conv of
// dy with stride 1, and one conv computes all phases as extra channels.
//===----------------------------------------------------------------------===//

/// Splits the taps along `axis` into [tap within a phase, phase]. Phases that
/// lie beyond the filter's span are left out.
static Term splitPhases(Term filter, int64_t axis, int64_t stride,
                        int64_t dilation) {
  Dim taps = filter.getDim(axis);
  filter = regroup(filter, axis, 1, {taps, 1});
  if (stride == 1)
    return filter;
  Dim span = (taps - 1) * dilation + 1;
  Dim phases = span.isConstant() ? minimum(span, stride) : stride;
  Dim length = ceilDiv(span, stride) * phases;
  filter =
      regroup(pad(filter, axis + 1, 0, dilation - 1), axis, 2, taps * dilation);
  filter = pad(slice(filter, axis, 0, span), axis, 0, length - span);
  return regroup(filter, axis, 1, {ceilDiv(span, stride), phases});
}

static Term getInputGradient(ConvOp op, Term filter, Term dy) {
  ArrayRef<Dim> shape = getShape(op.getInput());
  int64_t count = dy.getRank() - 2;
  Dim groups = filter.getDim(0), channels = filter.getDim(count + 1);

  Window window = op.getWindow();
  Shape starts, phases;
  Axes tapsFirst = {0}, phasesLast = {2 * count + 2};
  for (int64_t axis : llvm::seq(count)) {
    int64_t stride = std::exchange(window.strides[axis], 1), at = 2 * axis + 1;
    filter = splitPhases(filter, at, stride, window.dilations[axis]);
    filter = reverse(filter, at);
    tapsFirst.push_back(at);
    phasesLast.push_back(at + 1);
    phases.push_back(filter.getDim(at + 1));
    if (stride != 1)
      window.dilations[axis] = 1;

    // Positions q that lie wholly in the padding are not computed.
    Dim low = op.getLow()[axis];
    Dim reach = (filter.getDim(at) - 1) * window.dilations[axis];
    Dim skipped = minimum(floorDiv(low, stride), reach);
    window.low[axis] = reach - skipped;
    window.high[axis] = maximum(
        ceilDiv(low + shape[axis + 1], stride) - dy.getDim(axis + 1), 0);
    starts.push_back(low - skipped * stride);
  }
  // [group, (tap, phase)..., c, f] to [group, tap..., f, (phase..., c)].
  llvm::append_range(tapsFirst, phasesLast);
  tapsFirst.push_back(2 * count + 1);
  filter = regroup(transpose(filter, tapsFirst), count + 2, count + 1,
                   product(phases) * channels);

  // [batch, q..., (group, phase..., c)] to [batch, (q, phase)..., (group, c)].
  Shape parts = {groups};
  llvm::append_range(parts, phases);
  parts.push_back(channels);
  Term dx = regroup(conv(dy, filter, window), count + 1, 1, parts);
  Axes order = {0};
  for (int64_t axis : llvm::seq(count))
    order.append({axis + 1, count + axis + 2});
  order.append({count + 1, 2 * count + 2});
  dx = transpose(dx, order);
  Shape padded(shape);
  for (auto [axis, stride] : llvm::enumerate(op.getStrides())) {
    dx = pad(dx, 2 * axis + 2, 0, stride - phases[axis]);
    padded[axis + 1] = dx.getDim(2 * axis + 1) * stride;
  }
  dx = reshape(dx, padded);
  for (int64_t axis : llvm::seq(count))
    dx = slice(dx, axis + 1, starts[axis], shape[axis + 1]);
  return dx;
}

//===----------------------------------------------------------------------===//
// Convolution, by the filter
//
// dy slides over the input as a filter, with the batch as its channels, and
// with strides and dilations exchanged.
//===----------------------------------------------------------------------===//

static Term getFilterGradient(ConvOp op, Term x, Term dy) {
  ArrayRef<Dim> shape = getShape(op.getFilter());
  int64_t last = x.getRank() - 1;
  Dim groups = shape.front();
  Window window = op.getWindow();
  std::swap(window.strides, window.dilations);

  // [batch, spatial..., group, c] to [c, spatial..., (group, batch)].
  Axes order = getOtherAxes({}, last + 2);
  std::swap(order.front(), order.back());
  x = transpose(regroup(x, last, 1, {groups, shape[last]}), order);
  x = regroup(x, last, 2, groups * x.getShape().back());

  // [batch, spatial..., group, f] to [group, spatial..., batch, f].
  order = getOtherAxes({}, last + 2);
  std::swap(order.front(), order[last]);
  dy = transpose(regroup(dy, last, 1, {groups, shape.back()}), order);

  // Where the stride leaves input over, there are surplus taps.
  Term taps = conv(x, dy, window);
  for (int64_t axis : llvm::seq<int64_t>(1, last))
    taps = slice(taps, axis, 0, shape[axis]);
  return transpose(regroup(taps, last, 1, {groups, shape.back()}), order);
}

static void convolve(ConvOp op, Term dy, Sweep &g) {
  Term x = g.term(op.getInput()), filter = g.term(op.getFilter());
  if (isEmpty(x) || isEmpty(filter) || isEmpty(dy))
    return;
  g.accumulate(x, getInputGradient(op, filter, dy));
  g.accumulate(filter, getFilterGradient(op, x, dy));
}

//===----------------------------------------------------------------------===//
// Pooling
//===----------------------------------------------------------------------===//

static double getNeutral(Combiner combiner) {
  return getIdentity(combiner, DType::F64).getAsDouble(0);
}

/// The gradient of `windows`, whose taps lie along `axes` and combine to `y`.
/// Of equal extremes the first gets all, unless `isReal` says it is padding.
static Term spreadOverTaps(Combiner combiner, Term windows, Term y, Term dy,
                           ArrayRef<int64_t> axes,
                           std::optional<Term> isReal = std::nullopt) {
  ArrayRef<Dim> shape = windows.getShape();
  dy = broadcast(dy, shape, axes);
  if (combiner == Combiner::Add)
    return dy;
  if (combiner == Combiner::Mul)
    return dy *
           multiplyOthers(isReal ? where(*isReal, windows, 1) : windows, axes);
  Term wins = equal(windows, broadcast(y, shape, axes)) | isNaN(windows);
  if (isReal)
    wins = wins & *isReal;
  Term taps = positions(y.getEmitter(), takeAxes(shape, axes));
  taps = place(convert(taps, DType::I32), shape, axes);
  Term first = reduce(Combiner::Min, where(wins, taps, INT32_MAX), axes);
  return where(equal(taps, broadcast(first, shape, axes)), dy, 0);
}

/// Whether the windows follow each other from the input's start, with no gaps.
static bool areTiles(PoolOp op) {
  for (auto [axis, size] : llvm::enumerate(op.getSizes()))
    if (op.getLow()[axis] != 0 || (size != 1 && op.getDilations()[axis] != 1) ||
        (op.getStrides()[axis] != size && getShape(op)[axis + 1] != 1))
      return false;
  return true;
}

/// Tiles are a reshape of the input, so this can be one kernel.
static Term getTilesGradient(PoolOp op, Term x, Term y, Term dy) {
  Shape shape(x.getShape()), used(shape), tiles = {shape.front()};
  Axes tapAxes;
  for (auto [index, size] : llvm::enumerate(op.getSizes())) {
    size_t axis = index + 1;
    Dim covered = y.getDim(axis) * size;
    used[axis] =
        op.getHigh()[index] == 0 ? covered : minimum(covered, shape[axis]);
    x = pad(slice(x, axis, 0, used[axis]), axis, 0, covered - used[axis],
            getNeutral(op.getCombiner()));
    tiles.append({y.getDim(axis), size});
    tapAxes.push_back(2 * axis);
  }
  tiles.push_back(shape.back());
  Term dx = reshape(
      spreadOverTaps(op.getCombiner(), reshape(x, tiles), y, dy, tapAxes),
      x.getShape());
  Shape none(shape.size(), 0), unused;
  for (auto [axis, size] : llvm::enumerate(used)) {
    dx = slice(dx, axis, 0, size);
    unused.push_back(shape[axis] - size);
  }
  return unused == none
             ? dx
             : dx.emit<PadOp>(dx.getValue(), dx.filledWith(0, {}).getValue(),
                              none, unused);
}

/// Pools `x` as `op` does, but only along the spatial axes from `first` on.
static Term poolLastAxes(PoolOp op, Term x, int64_t first) {
  Axes sizes(op.getSizes());
  if (first == std::ssize(sizes))
    return x;
  Window window = op.getWindow();
  for (int64_t axis : llvm::seq(first)) {
    sizes[axis] = window.strides[axis] = 1;
    window.low[axis] = window.high[axis] = 0;
  }
  return x.emit<PoolOp>(op.getCombiner(), x.getValue(), sizes, window);
}

/// A pool is a series of pools along one axis each, from the last to the first.
/// Undoing those one by one keeps the copies of overlapping windows small.
static Term getWindowsGradient(PoolOp op, Term x, Term y, Term dy) {
  Emitter &emitter = x.getEmitter();
  for (auto [index, size] : llvm::enumerate(op.getSizes())) {
    int64_t axis = int64_t(index) + 1;
    Term source = poolLastAxes(op, x, axis);
    Shape grid = {y.getDim(axis), size};
    auto spaced = [&](int64_t along, int64_t step) {
      return place(positions(emitter, grid[along]) * double(step), grid, along);
    };
    Term reads = spaced(0, op.getStrides()[index]) +
                 spaced(1, op.getDilations()[index]) -
                 sizeAs(emitter, op.getLow()[index], DType::I64, grid);
    Term extent = sizeAs(emitter, source.getDim(axis), DType::I64, grid);
    Term windows = gather(source, reads, axis);
    Term isReal = place((reads >= 0) & (reads < extent), windows.getShape(),
                        {axis, axis + 1});
    dy = spreadOverTaps(op.getCombiner(), windows, y, dy, axis + 1, isReal);
    dy = scatter(source.filledWith(0), reads, dy, axis, /*batchRank=*/0,
                 Combiner::Add);
    y = source;
  }
  return dy;
}

static void pool(PoolOp op, Term dy, Sweep &g) {
  Value target = op.getInput();
  // A ReLU passes the gradient of a maximum unless that is zero. Testing it
  // here, on the smaller tensor, saves a pass over the larger.
  if (auto relu = target.getDefiningOp<MaxOp>();
      relu && op.getCombiner() == Combiner::Max &&
      getSplatNumber(relu.getRhs()) == 0.0) {
    target = relu.getLhs();
    dy = where(g.term(op) <= 0, 0, dy);
  }
  auto *getGradient = areTiles(op) ? getTilesGradient : getWindowsGradient;
  g.accumulate(target,
               getGradient(op, g.wide(op.getInput()), g.wide(op), widen(dy)));
}

void autodiff::addWindowRules(Rules &rules) {
  rules.add<ConvOp>(convolve);
  rules.add<PoolOp>(pool);
}
