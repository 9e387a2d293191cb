//===- ConvolutionOps.cpp - Convolutions and their gradients --------------===//

#include "Images.h"
#include "Kiln/IR/Constants.h"

namespace kiln::tf {

/// [window..., c, groups * f] as [groups, window..., c, f]. The number of
/// groups follows from the channels, and is 1 if those are open.
static Expr groupFilter(Expr filter, Dim channels) {
  Dim perGroup = filter.getDim(-2);
  int64_t groups = std::max<int64_t>(
      exactDiv(channels, perGroup).value_or(1).asConstant().value_or(1), 1);
  return moveAxis(splitAxis(filter, -1, {groups, -1}), -2, 0);
}

/// The node's convolution of `x`, which has its channels last.
static Expr convolve(Node &node, const Layout &layout, Expr x, Expr filter) {
  expectRank(filter, layout.getRank(), "the filter");
  WindowOptions options = layout.getWindow(node, node.getInts("strides"));
  if (Axes dilations = node.getInts("dilations"); !dilations.empty())
    options.dilations = layout.getSpatial(dilations, "dilations");
  filter = node.getOp().contains("Depthwise")
               ? unsqueeze(moveAxis(filter, -2, 0), {-2})
               : groupFilter(filter, x.getDim(-1));
  return conv(x, filter, options);
}

TF_IMPORTER(Conv2D) {
  Layout layout(node);
  Expr x = layout.toKiln(node.input(0));
  return layout.fromKiln(convolve(node, layout, x, node.input(1)));
}

TF_IMPORTER(Conv) {
  Expr x = node.input(0), filter = node.input(1);
  Layout layout(node, filter.getRank());
  int64_t batchRank = node.getInt("batch_dims");
  if (batchRank < 0 || batchRank != x.getRank() - filter.getRank() + 1)
    fail("batch_dims is ", batchRank, ", but the input has shape ",
         x.getShape(), " and the filter ", filter.getShape());
  Expr images = layout.toKiln(mergeAxes(x, 0, batchRank));
  Expr y = layout.fromKiln(convolve(node, layout, images, filter));
  return splitAxis(y, 0, x.getShape().take_front(batchRank));
}

/// The shape in input `index`. Two ops take a tensor of that shape instead.
static Shape getWantedShape(Node &node, int64_t index, StringRef name) {
  Expr operand = node.input(index);
  return operand.getRank() > 1 ? Shape(operand.getShape())
                               : node.getDims(index, name);
}

/// This is also the transposed convolution.
TF_IMPORTER(Conv2DBackpropInput) {
  Layout layout(node);
  Expr filter = node.input(1), dy = layout.toKiln(node.input(2));
  Shape shape = getWantedShape(node, 0, "input_sizes");
  shape = shape.size() == 2 && layout.getRank() == 4
              ? Shape{dy.getDim(0), shape[0], shape[1], filter.getDim(-2)}
              : layout.toKiln(shape);
  return layout.fromKiln(backpropagate(
      shape, dy, [&](Expr x) { return convolve(node, layout, x, filter); }));
}

TF_IMPORTER(Conv2DBackpropFilter) {
  Layout layout(node);
  Expr x = layout.toKiln(node.input(0)), dy = layout.toKiln(node.input(2));
  return backpropagate(
      getWantedShape(node, 1, "filter_sizes"), dy,
      [&](Expr filter) { return convolve(node, layout, x, filter); });
}

//===----------------------------------------------------------------------===//
// Other ops on windows
//===----------------------------------------------------------------------===//

/// The window of an op that calls its dilations `rates`, if it has any.
static WindowOptions getRatedWindow(Node &node, const Layout &layout) {
  WindowOptions options = layout.getWindow(node, node.getInts("strides"));
  if (node.has("rates"))
    options.dilations = layout.getSpatial(node.getInts("rates"), "rates");
  return options;
}

TF_IMPORTER(ExtractImagePatches) {
  Layout layout(node.getOp() == "ExtractImagePatches" ? 4 : 5);
  Expr x = layout.toKiln(node.input(0));
  Axes sizes = layout.getSpatial(node.getInts("ksizes"), "ksizes");
  Expr windows = extractWindows(x, sizes, getRatedWindow(node, layout),
                                Tensor(x.getDType(), {}));
  return mergeAxes(windows, x.getRank() - 1, x.getRank() - 1);
}

/// The maximum of input plus filter over each window. Unlike a reduction, a
/// pool gives all the gradient to the first of equal maxima.
static Expr dilate(Node &node, Expr x, Expr filter) {
  Layout layout(4);
  x = layout.toKiln(x);
  expectRank(filter, 3, "the filter");
  std::optional<Axes> sizes = asConstants(filter.getShape().drop_back());
  if (!sizes)
    fail("the filter's window must be fixed, but its shape is ",
         filter.getShape());
  filter =
      conform(filter, {(*sizes)[0], (*sizes)[1], x.getDim(3)}, "the filter");
  auto extract = [&, options = getRatedWindow(node, layout)](Expr image) {
    return extractWindows(image, *sizes, options, Tensor(image.getDType(), {}));
  };
  Builder &builder = node.getBuilder();
  Expr isInside =
      extract(builder.splat({1, x.getDim(1), x.getDim(2), 1}, DType::Bool, 1));
  Expr lowest = builder.constant(getIdentity(Combiner::Max, x.getDType()));
  Expr sums = where(isInside, extract(x) + filter, lowest);
  Expr peaks = pool(Combiner::Max, mergeAxes(sums, 0, 3), *sizes, {});
  ArrayRef<Dim> shape = sums.getShape();
  return view(peaks, {shape[0], shape[1], shape[2], shape[5]});
}

TF_IMPORTER(Dilation2D) { return dilate(node, node.input(0), node.input(1)); }

TF_IMPORTER(Dilation2DBackpropInput) {
  Expr filter = node.input(1), dy = node.input(2);
  return backpropagate(node.input(0), dy,
                       [&](Expr x) { return dilate(node, x, filter); });
}

TF_IMPORTER(Dilation2DBackpropFilter) {
  Expr x = node.input(0), dy = node.input(2);
  return backpropagate(node.input(1), dy,
                       [&](Expr filter) { return dilate(node, x, filter); });
}

} // namespace kiln::tf
