//===- Windows.cpp - Convolution and pooling ------------------------------===//

#include "kiln/Builder/Windows.h"

#include "Kiln/IR/Constants.h"
#include "kiln/Builder/Ops.h"
#include "kiln/Builder/SizeLimits.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace kiln;
using namespace kiln::build;
using Padding = WindowOptions::Padding;

/// One number for each spatial axis, none below `least`, which is the default.
static Axes readList(ArrayRef<int64_t> values, int64_t count, int64_t least,
                     StringRef what) {
  if (values.empty())
    return Axes(count, least);
  if (std::ssize(values) != count || *llvm::min_element(values) < least ||
      *llvm::max_element(values) > INT32_MAX)
    fail("the ", what, " must be ", count, " numbers from ", least, " to ",
         INT32_MAX, ", but are ", values);
  return Axes(values);
}

static Window readWindow(Expr x, const WindowOptions &options) {
  expectRankAtLeast(x, 3, "the input");
  int64_t count = x.getRank() - 2;
  return {readList(options.strides, count, 1, "strides"),
          readList(options.dilations, count, 1, "dilations"),
          Shape(ArrayRef(readList(options.low, count, 0, "pads"))),
          Shape(ArrayRef(readList(options.high, count, 0, "pads")))};
}

static Dim getSpan(const Window &window, int64_t axis, Dim taps) {
  return checkedProduct({taps - 1, window.dilations[axis]}) + 1;
}

/// Resolves the padding for `x`, and requires that a window fits.
static Window placeWindow(Expr x, ArrayRef<Dim> taps,
                          const WindowOptions &options) {
  Builder &builder = x.getBuilder();
  Window window = readWindow(x, options);
  for (int64_t axis : llvm::seq(x.getRank() - 2)) {
    builder.requireAtMost(1, taps[axis],
                          Message("the window ", taps, " is empty"));
    Dim size = x.getDim(axis + 1), span = getSpan(window, axis, taps[axis]);
    int64_t stride = window.strides[axis];
    Dim &low = window.low[axis], &high = window.high[axis];
    if (options.padding != Padding::Explicit) {
      Dim total =
          maximum((ceilDiv(size, stride) - 1) * stride + span - size, 0);
      low = floorDiv(total + (options.padding == Padding::SameLower), 2);
      // No window reaches the surplus, which keeps the output's formula short.
      high = (total.isConstant() ? total : span - 1) - low;
    } else if (options.ceilMode) {
      high = minimum(high + stride - 1, span - 1);
    }
    // With this much padding, only an empty input has no window.
    if (!builder.getFacts().isAtMost(span - 1, low + high))
      builder.requireAtMost(span, low + size + high,
                            Message("spatial axis ", axis, " has size ", size,
                                    ", but the window needs at least ",
                                    span - low - high));
  }
  return window;
}

/// Gives `x` as many channels as the filter reads.
static Expr matchFilter(Expr x, Expr filter) {
  expectSameType(x, filter);
  expectRankAtLeast(x, 3, "the input");
  expectRank(filter, x.getRank() + 1, "the grouped filter");
  Shape shape(x.getShape());
  shape.back() = filter.getDim(0) * filter.getDim(-2);
  x.getBuilder().requireEqual(x.getDim(-1), shape.back(),
                              Message("the input has ", x.getDim(-1),
                                      " channels, but the filter is for ",
                                      shape.back()));
  return view(x, shape);
}

Expr build::conv(Expr x, Expr filter, const WindowOptions &options) {
  x = matchFilter(x, filter);
  Window window =
      placeWindow(x, filter.getShape().drop_front().drop_back(2), options);
  return x.getBuilder().create<ConvOp>(x.getValue(), filter.getValue(), window);
}

//===----------------------------------------------------------------------===//
// Transposed convolution
//
// Output q * stride + r gets only the taps r, r + stride, ..., applied backward
// to the inputs up to q. So each phase r is an ordinary convolution; all phases
// are computed at once as extra channels, and then interleaved.
//===----------------------------------------------------------------------===//

/// Turns the taps along `axis` into taps of each phase, and makes the phase the
/// outermost part of the filter's last axis.
static Expr separatePhases(Expr filter, int64_t axis, int64_t stride,
                           int64_t dilation) {
  if (stride == 1)
    return reverse(filter, axis);
  Tensor zero(filter.getDType(), {});
  Dim span = (filter.getDim(axis) - 1) * dilation + 1;
  filter =
      padAxis(unsqueeze(filter, axis + 1), axis + 1, 0, dilation - 1, zero);
  filter = mergeAxes(filter, axis, 2);
  Dim taps = ceilDiv(span, stride);
  filter = padAxis(filter, axis, 0, taps * stride - filter.getDim(axis), zero);
  filter = reverse(splitAxis(filter, axis, {taps, stride}), axis);
  return mergeAxes(moveAxis(filter, axis + 1, -2), filter.getRank() - 2, 2);
}

/// [batch, q..., (group, r..., f)] to [batch, (q, r)..., (group, f)].
static Expr interleavePhases(Expr x, Dim groups, Dim filters,
                             ArrayRef<int64_t> strides) {
  int64_t count = std::ssize(strides);
  Shape parts = {groups}, shape(x.getShape());
  llvm::append_range(parts, strides);
  parts.push_back(filters);
  Axes order = {0};
  for (int64_t axis : llvm::seq(count)) {
    order.append({1 + axis, count + 2 + axis});
    shape[axis + 1] = shape[axis + 1] * strides[axis];
  }
  order.append({count + 1, 2 * count + 2});
  shape.back() = groups * filters;
  return view(transpose(splitAxis(x, -1, parts), order), shape);
}

Expr build::convTranspose(Expr x, Expr filter, const WindowOptions &options,
                          ArrayRef<int64_t> extra, ArrayRef<int64_t> sizes) {
  Builder &builder = x.getBuilder();
  x = matchFilter(x, filter);
  Window given = readWindow(x, options);
  int64_t count = x.getRank() - 2;
  Axes added = readList(extra, count, 0, "output paddings");
  Axes wanted = readList(sizes, count, 0, "output sizes");
  Dim groups = filter.getDim(0), filters = filter.getDim(-1);

  Window window = given;
  Shape starts(count), results(count);
  for (int64_t axis = count - 1; axis >= 0; --axis) {
    int64_t stride = given.strides[axis];
    Dim size = x.getDim(axis + 1), taps = filter.getDim(axis + 1);
    builder.requireAtMost(1, taps, Message("the filter has no taps"));
    Dim full = checkedProduct({size - 1, stride}) + getSpan(given, axis, taps) +
               added[axis];
    Dim low = given.low[axis], result = full - low - given.high[axis];
    if (!sizes.empty() || options.padding != Padding::Explicit) {
      result = sizes.empty() ? size * stride : Dim(wanted[axis]);
      low = floorDiv(maximum(full - result, 0) +
                         (options.padding != Padding::SameUpper),
                     2);
    }
    requireSize(builder, result, "the output's size");

    filter = separatePhases(filter, axis + 1, stride, given.dilations[axis]);
    window.strides[axis] = 1;
    if (stride > 1)
      window.dilations[axis] = 1;
    // Compute only the positions q that the cropped result touches.
    Dim reach = getSpan(window, axis, filter.getDim(axis + 1)) - 1;
    Dim first = minimum(floorDiv(low, stride), reach);
    window.low[axis] = reach - first;
    window.high[axis] = maximum(ceilDiv(low + result, stride) - size, 0);
    starts[axis] = low - first * stride;
    results[axis] = result;
  }

  x = builder.create<ConvOp>(x.getValue(), filter.getValue(), window);
  x = interleavePhases(x, groups, filters, given.strides);
  for (int64_t axis : llvm::seq(count))
    x = take(x, axis + 1, starts[axis], results[axis]);
  return x;
}

//===----------------------------------------------------------------------===//
// Pooling
//===----------------------------------------------------------------------===//

static Window placePool(Expr x, ArrayRef<int64_t> sizes,
                        const WindowOptions &options) {
  expectRank(x, std::ssize(sizes) + 2, "the input");
  readList(sizes, std::ssize(sizes), 1, "window's sizes");
  checkShape(Shape(sizes));
  return placeWindow(x, Shape(sizes), options);
}

static Expr createPool(Combiner combiner, Expr x, ArrayRef<int64_t> sizes,
                       const Window &window) {
  return x.getBuilder().create<PoolOp>(combiner, x.getValue(), sizes, window);
}

Expr build::pool(Combiner combiner, Expr x, ArrayRef<int64_t> sizes,
                 const WindowOptions &options) {
  return createPool(combiner, x, sizes, placePool(x, sizes, options));
}

/// The shape of one channel of one image.
static Shape getPlaneShape(Expr x) {
  Shape shape(x.getShape());
  shape.front() = shape.back() = 1;
  return shape;
}

Expr build::averagePool(Expr x, ArrayRef<int64_t> sizes,
                        const WindowOptions &options, bool countPadding) {
  Window window = placePool(x, sizes, options);
  Expr sums = createPool(Combiner::Add, x, sizes, window);

  // Count the taps by pooling ones. The overhang of ceil mode never counts.
  Shape counted = getPlaneShape(x), none(sizes.size(), 0);
  if (countPadding) {
    Shape stated = options.padding == Padding::Explicit
                       ? readWindow(x, options).high
                       : window.high;
    for (auto [size, low, high, limit] : llvm::zip(
             llvm::drop_begin(counted), window.low, window.high, stated)) {
      size = size + low + minimum(high, limit);
      low = 0;
      high = high - minimum(high, limit);
    }
  }
  if (window.low == none && window.high == none)
    return sums / product(Shape(sizes));
  Expr ones = x.getBuilder().splat(counted, x.getDType(), 1);
  return sums / createPool(Combiner::Add, ones, sizes, window);
}

Expr build::extractWindows(Expr x, ArrayRef<int64_t> sizes,
                           const WindowOptions &options, const Tensor &fill) {
  Builder &builder = x.getBuilder();
  Window window = placePool(x, sizes, options);
  int64_t count = std::ssize(sizes);
  for (int64_t axis : llvm::seq(count)) {
    Dim windows = window.getOutputSize(axis, x.getDim(axis + 1), sizes[axis]);
    Expr reads = iota(builder, windows, 0, 2) * window.strides[axis] +
                 iota(builder, sizes[axis]) * window.dilations[axis];
    x = padAxis(x, axis + 1, window.low[axis], window.high[axis], fill);
    x = moveAxis(lookUp(x, reads, axis + 1), axis + 2, -2);
  }
  return x;
}

Expr build::argMaxPool(Expr x, ArrayRef<int64_t> sizes,
                       const WindowOptions &options) {
  Expr peaks = pool(Combiner::Max, x, sizes, options);
  Shape plane = getPlaneShape(x);
  Expr positions =
      extractWindows(view(iota(x.getBuilder(), product(plane)), plane), sizes,
                     options, getIdentity(Combiner::Min, DType::I64));
  x = extractWindows(x, sizes, options, Tensor(x.getDType(), {}));
  Axes tapAxes = axisRange(std::ssize(sizes) + 1, x.getRank() - 1);
  Expr isPeak = equal(x, unsqueeze(peaks, tapAxes)) | isNaN(x);
  return reduce(Combiner::Min, where(isPeak, positions, INT64_MAX), tapAxes,
                false);
}
