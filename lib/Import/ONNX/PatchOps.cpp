//===- PatchOps.cpp - Ops on the patches that windows cover ---------------===//

#include "OpTable.h"
#include "kiln/Builder/SizeLimits.h"
#include "kiln/Builder/Windows.h"

using namespace kiln;
using namespace kiln::onnx;

namespace {
/// How the windows lie along one spatial axis.
struct WindowAxis {
  Dim size, taps;
  int64_t stride, dilation, low;
  Dim windows;
};
} // namespace

static SmallVector<WindowAxis, 3> placeWindows(Node &node, ArrayRef<Dim> sizes,
                                               ArrayRef<Dim> taps) {
  size_t rank = sizes.size();
  checkShape(sizes);
  auto read = [&](StringRef name, size_t count, int64_t least) {
    SmallVector<int64_t> values = node.getInts(name);
    if (values.empty())
      values.resize(count, least);
    if (values.size() != count || llvm::any_of(values, [&](int64_t value) {
          return value < least || value > INT32_MAX;
        }))
      fail("the ", name, " must be ", count, " numbers from ", least, " to ",
           INT32_MAX, ", but are ", ArrayRef(values));
    return values;
  };
  Axes strides = read("strides", rank, 1), pads = read("pads", 2 * rank, 0);
  Axes dilations = read("dilations", rank, 1);
  SmallVector<WindowAxis, 3> axes;
  for (size_t i : llvm::seq(rank)) {
    Dim room = sizes[i] + pads[i] + pads[rank + i];
    Dim span = checkedProduct({taps[i] - 1, dilations[i]}) + 1;
    Message message("a window of ", taps, " does not fit an image of ", sizes);
    node.getBuilder().requireAtMost(0, sizes[i], message);
    node.getBuilder().requireAtMost(1, taps[i], message);
    node.getBuilder().requireAtMost(span, room, message);
    axes.push_back({sizes[i], taps[i], strides[i], dilations[i], pads[i],
                    floorDiv(room - span, strides[i]) + 1});
  }
  return axes;
}

//===----------------------------------------------------------------------===//
// Col2Im
//===----------------------------------------------------------------------===//

/// Sums the axes `first` and the next, which are taps and windows, into pixels.
/// Each pixel looks up what lands on it, which unlike a scatter is parallel.
static Expr addOverlaps(Expr x, int64_t first, const WindowAxis &axis) {
  Builder &builder = x.getBuilder();
  Expr pixel = iota(builder, axis.size) + axis.low;
  // Without dilation, only every stride-th tap can land on a pixel.
  Expr tap =
      axis.dilation > 1
          ? iota(builder, axis.taps, 0, 2)
          : iota(builder, ceilDiv(axis.taps, axis.stride), 0, 2) * axis.stride +
                apply<RemOp>(pixel, axis.stride);
  Expr start = pixel - tap * axis.dilation, window = start / axis.stride;
  Expr lands = (tap < axis.taps) & (start >= 0) & (window < axis.windows) &
               equal(window * axis.stride, start);
  x = lookUp(mergeAxes(x, first, 2), tap * axis.windows + window, first);
  lands = unsqueeze(lands, axisRange(2, x.getRank() - first));
  Combiner sum = x.getDType() == DType::Bool ? Combiner::Max : Combiner::Add;
  return reduce(sum, where(lands, x, 0), first, false);
}

Binding onnx::importCol2Im(Node &node) {
  Expr x = node.input(0);
  expectRank(x, 3, "the input");
  Shape sizes = node.getDims(1, "image_shape");
  Shape taps(ArrayRef<int64_t>(node.getNumbers(2, "block_shape")));
  if (sizes.size() != taps.size())
    fail("image_shape and block_shape must be as long, but are ", sizes,
         " and ", taps);
  SmallVector<WindowAxis, 3> axes = placeWindows(node, sizes, taps);
  Shape channels = {-1}, windows;
  channels.append(taps);
  for (const WindowAxis &axis : axes)
    windows.push_back(axis.windows);
  x = splitAxis(splitAxis(x, 2, windows), 1, channels);
  int64_t rank = std::ssize(axes);
  for (int64_t i : llvm::seq(rank))
    x = addOverlaps(moveAxis(x, 2 + rank, 3 + i), 2 + i, axes[i]);
  return x;
}

//===----------------------------------------------------------------------===//
// DeformConv
//===----------------------------------------------------------------------===//

namespace {
/// One of the pixels around each point.
struct Corner {
  Expr index, weight, isInside;
};
} // namespace

/// `offsets` is [batch, offset group, window..., tap..., axis].
static SmallVector<Corner> getCorners(Expr offsets, ArrayRef<WindowAxis> axes) {
  Builder &builder = offsets.getBuilder();
  int64_t count = std::ssize(axes), rank = offsets.getRank() - 1;
  SmallVector<Corner> corners;
  for (int64_t i : llvm::seq(count)) {
    const WindowAxis &axis = axes[i];
    Expr offset = squeeze(take(offsets, -1, i, 1), -1);
    Expr whole = apply<FloorOp>(offset), fraction = offset - whole;
    Expr below = iota(builder, axis.windows, 2 + i, rank) * axis.stride;
    below =
        below + iota(builder, axis.taps, 2 + count + i, rank) * axis.dilation;
    below =
        below - axis.low +
        convert(clamp(whole, -kMaxSymbolValue, kMaxSymbolValue), DType::I64);
    SmallVector<Corner> combined;
    for (int64_t side : {0, 1}) {
      Expr pixel = below + side, weight = side ? fraction : 1 - fraction;
      Expr isInside = (pixel >= 0) & (pixel < axis.size);
      if (i == 0)
        combined.push_back({pixel, weight, isInside});
      for (const Corner &corner : corners)
        combined.push_back({corner.index * axis.size + pixel,
                            corner.weight * weight,
                            corner.isInside & isInside});
    }
    corners = combined;
  }
  return corners;
}

Binding onnx::importDeformConv(Node &node) {
  Expr x = node.input(0), weights = node.input(1);
  expectRankAtLeast(x, 3, "the input");
  expectRank(weights, x.getRank(), "the weights");
  int64_t count = x.getRank() - 2, groups = node.getInt("group", 1);
  int64_t offsetGroups = node.getInt("offset_group", 1);
  if (groups < 1 || offsetGroups < 1)
    fail("group and offset_group must be positive");
  checkLimit(limits::kSampledAxes, count, "the input has");
  Shape taps(weights.getShape().drop_front(2)), windows;
  if (Shape stated(ArrayRef<int64_t>(node.getInts("kernel_shape")));
      !stated.empty() && asConstants(taps) && stated != taps)
    fail("kernel_shape is ", stated, ", but the weights have shape ",
         weights.getShape());
  auto axes = placeWindows(node, x.getShape().drop_front(2), taps);
  for (const WindowAxis &axis : axes)
    windows.push_back(axis.windows);

  checkShape(windows);
  // An input as [batch, offset group, window..., tap..., one of `numbers`].
  Dim batch = x.getDim(0), area = product(taps);
  auto getPerTap = [&](int64_t index, int64_t numbers, StringRef what) {
    Shape shape = {batch, checkedProduct({offsetGroups, area, numbers})};
    shape.append(windows);
    Expr given = view(conform(node.input(index), shape, what),
                      {batch, offsetGroups, area, numbers, product(windows)});
    shape[1] = offsetGroups;
    shape.append(taps);
    shape.push_back(numbers);
    return view(moveAxis(given, 4, 2), shape);
  };
  Expr pixels = splitAxis(mergeAxes(x, 2, count), 1, {offsetGroups, -1});
  pixels = moveAxis(pixels, 2, 3);
  Expr patches;
  for (const Corner &corner :
       getCorners(getPerTap(2, count, "the offsets"), axes)) {
    Expr value = where(unsqueeze(corner.isInside, -1),
                       lookUp(pixels, corner.index, 2, 2), 0);
    value = value * unsqueeze(corner.weight, -1);
    patches = patches ? patches + value : value;
  }
  if (node.hasInput(4))
    patches = patches * getPerTap(4, 1, "the mask");

  // The taps of a window are an image that the filter covers just once.
  patches = view(moveAxis(patches, 1, -2),
                 {batch * product(windows), area, x.getDim(1)});
  Expr filter = splitAxis(mergeAxes(weights, 2, count), 0, {groups, -1});
  filter = transpose(filter, {0, 3, 2, 1});
  Expr result = groups == 1
                    ? matmul(mergeAxes(patches, 1, 2), mergeAxes(filter, 0, 3))
                    : conv(patches, filter, {});
  Shape shape = {batch};
  shape.append(windows);
  shape.push_back(weights.getDim(0));
  result = view(result, shape);
  if (node.hasInput(3))
    result = result + conform(node.input(3), shape.back(), "the bias");
  return moveAxis(result, -1, 1);
}
