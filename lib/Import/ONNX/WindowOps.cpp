//===- WindowOps.cpp - Convolution and pooling ----------------------------===//
//
// ONNX has channels first and kiln has them last, so each op here stands
// between two transposes, which the layout pass cancels.
//
//===----------------------------------------------------------------------===//

#include "OpTable.h"
#include "kiln/Builder/SizeLimits.h"
#include "kiln/Builder/Windows.h"

using namespace kiln;
using namespace kiln::onnx;
using Padding = WindowOptions::Padding;

static Expr getImage(Node &node) {
  Expr x = node.input(0);
  expectRankAtLeast(x, 3, "the input");
  return moveAxis(x, 1, -1);
}

static Expr toChannelsFirst(Expr x) { return moveAxis(x, -1, 1); }

static WindowOptions getWindowOptions(Node &node) {
  WindowOptions options;
  options.strides = node.getInts("strides");
  options.dilations = node.getInts("dilations");
  StringRef autoPad = node.getString("auto_pad", "");
  if (!autoPad.empty())
    options.padding = node.getChoice<Padding>(
        "auto_pad", {{"NOTSET", Padding::Explicit},
                     {"VALID", Padding::Explicit},
                     {"SAME_UPPER", Padding::SameUpper},
                     {"SAME_LOWER", Padding::SameLower}});
  options.ceilMode = node.getFlag("ceil_mode");
  if (autoPad.empty() || autoPad == "NOTSET") {
    SmallVector<int64_t> pads = node.getInts("pads");
    options.low.assign(pads.begin(), pads.begin() + pads.size() / 2);
    options.high.assign(pads.begin() + pads.size() / 2, pads.end());
  }
  return options;
}

//===----------------------------------------------------------------------===//
// Convolution
//===----------------------------------------------------------------------===//

/// The weights, which are [a, b, window...], as [group, window..., b, a /
/// group] or with the last two swapped.
static Expr getFilter(Node &node, bool isTransposed) {
  Expr weights = node.input(1);
  int64_t rank = node.input(0).getRank(), groups = node.getInt("group", 1);
  expectRank(weights, rank, "the weights");
  Shape stated(ArrayRef(node.getInts("kernel_shape")));
  if (!stated.empty() && asConstants(weights.getShape()) &&
      ArrayRef(stated) != weights.getShape().drop_front(2))
    fail("kernel_shape is ", stated, ", but the weights have shape ",
         weights.getShape());
  if (groups < 1)
    fail("the number of groups must be positive, but is ", groups);
  Axes order = {0};
  llvm::append_range(order, axisRange(3, rank + 1));
  order.append({isTransposed ? 1 : 2, isTransposed ? 2 : 1});
  return transpose(splitAxis(weights, 0, {groups, -1}), order);
}

static Expr finishConv(Node &node, Expr result) {
  if (node.hasInput(2))
    result = result + conform(node.input(2), result.getDim(-1), "the bias");
  return toChannelsFirst(result);
}

Binding onnx::importConv(Node &node) {
  Expr x = getImage(node);
  return finishConv(node,
                    conv(x, getFilter(node, false), getWindowOptions(node)));
}

Binding onnx::importConvTranspose(Node &node) {
  Expr x = getImage(node);
  // Some exporters put the batch and the channels in the output's shape.
  SmallVector<int64_t> sizes = node.getInts("output_shape");
  if (std::ssize(sizes) == x.getRank())
    sizes.erase(sizes.begin(), sizes.begin() + 2);
  return finishConv(node, convTranspose(x, getFilter(node, true),
                                        getWindowOptions(node),
                                        node.getInts("output_padding"), sizes));
}

//===----------------------------------------------------------------------===//
// Pooling
//===----------------------------------------------------------------------===//

static Axes getSpatialAxes(Expr x) {
  expectRankAtLeast(x, 2, "the input");
  return axisRange(2, x.getRank());
}

static Expr poolAs(Node &node, Combiner combiner, Expr image) {
  return toChannelsFirst(pool(combiner, image, node.getInts("kernel_shape"),
                              getWindowOptions(node)));
}

/// Where each maximum is in the whole input.
static Expr getMaxIndices(Node &node, Expr image) {
  Builder &builder = node.getBuilder();
  Expr indices = toChannelsFirst(
      argMaxPool(image, node.getInts("kernel_shape"), getWindowOptions(node)));
  ArrayRef<Dim> plane = image.getShape().drop_front().drop_back();
  if (node.getFlag("storage_order")) {
    Expr columnMajor = view(iota(builder, product(plane)),
                            llvm::to_vector(llvm::reverse(plane)));
    Axes order =
        llvm::to_vector(llvm::reverse(axisRange(0, std::ssize(plane))));
    indices = lookUp(flatten(transpose(columnMajor, order)), indices, 0);
  }
  Shape planes(image.getRank(), 1);
  llvm::copy(indices.getShape().take_front(2), planes.begin());
  return indices +
         view(iota(builder, product(planes)), planes) * product(plane);
}

Binding onnx::importMaxPool(Node &node) {
  Expr image = getImage(node);
  if (node.wants(1))
    node.setOutput(1, getMaxIndices(node, image));
  return poolAs(node, Combiner::Max, image);
}

Binding onnx::importMaxUnpool(Node &node) {
  Expr x = node.input(0);
  Axes sizes = node.getInts("kernel_shape");
  expectRank(x, std::ssize(sizes) + 2, "the input");
  WindowOptions options = getWindowOptions(node);
  auto complete = [&](Axes &list, int64_t least, StringRef what) {
    if (list.empty())
      list.resize(sizes.size(), least);
    if (list.size() != sizes.size() || llvm::any_of(list, [&](int64_t number) {
          return number < least || number > INT32_MAX;
        }))
      fail("the ", what, " must be ", sizes.size(), " numbers from ", least,
           " to ", INT32_MAX, ", but are ", list);
  };
  complete(sizes, 1, "window's sizes");
  complete(options.strides, 1, "strides");
  complete(options.low, 0, "pads");
  complete(options.high, 0, "pads");
  Shape shape(x.getShape());
  for (auto [size, taps, stride, low, high] :
       llvm::zip(llvm::drop_begin(shape, 2), sizes, options.strides,
                 options.low, options.high))
    size = checkedProduct({size - 1, stride}) + taps - low - high;
  if (node.hasInput(2))
    shape = node.getDims(2, "output_shape");
  for (Dim size : shape)
    requireSize(node.getBuilder(), size, "the output's size");
  checkShape(shape);

  Expr zeros = node.getBuilder().splat(product(shape), x.getDType(), 0);
  Expr indices = flatten(conform(node.input(1), x.getShape(), "the indices"));
  return view(scatterElements(zeros, indices, flatten(x), 0, {}), shape);
}

Binding onnx::importAveragePool(Node &node) {
  return toChannelsFirst(
      averagePool(getImage(node), node.getInts("kernel_shape"),
                  getWindowOptions(node), node.getFlag("count_include_pad")));
}

/// The p-norm of `x`, where `sum` adds up the elements that belong together.
static Expr takeNorm(Node &node, Expr x, function_ref<Expr(Expr)> sum) {
  int64_t order = node.getInt("p", 2);
  if (order == 2)
    return apply<SqrtOp>(sum(x * x));
  return apply<PowOp>(sum(apply<PowOp>(apply<AbsOp>(x), order)),
                      1 / double(order));
}

Binding onnx::importLpPool(Node &node) {
  return takeNorm(node, getImage(node),
                  [&](Expr x) { return poolAs(node, Combiner::Add, x); });
}

Binding onnx::importGlobalLpPool(Node &node) {
  return takeNorm(node, node.input(0), [](Expr x) {
    return reduce(Combiner::Add, x, getSpatialAxes(x), /*keepDims=*/true);
  });
}

Binding onnx::importGlobalAveragePool(Node &node) {
  Expr x = node.input(0);
  return mean(x, getSpatialAxes(x), /*keepDims=*/true);
}

Binding onnx::importGlobalMaxPool(Node &node) {
  Expr x = node.input(0);
  return reduce(Combiner::Max, x, getSpatialAxes(x), /*keepDims=*/true);
}
