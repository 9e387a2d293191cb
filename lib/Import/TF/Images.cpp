//===- Images.cpp - What the ops on images share --------------------------===//

#include "Images.h"

using namespace kiln;
using namespace kiln::tf;

Layout::Layout(Node &node, int64_t rank) {
  using Format = std::pair<bool, int64_t>;
  std::tie(hasChannelsFirst, this->rank) =
      node.getChoice<Format>("data_format", {{"NHWC", {false, 4}},
                                             {"NCHW", {true, 4}},
                                             {"NDHWC", {false, 5}},
                                             {"NCDHW", {true, 5}},
                                             {"CHANNELS_LAST", {false, rank}},
                                             {"CHANNELS_FIRST", {true, rank}}});
  if (this->rank < 3)
    fail("the format '", node.getString("data_format"),
         "' does not suit this op and its input");
}

Expr Layout::toKiln(Expr x) const {
  expectRank(x, rank, "an image");
  return moveAxis(x, getChannelAxis(), -1);
}

Shape Layout::toKiln(ArrayRef<Dim> shape) const {
  if (std::ssize(shape) != rank)
    fail("an image must have rank ", rank, ", but has shape ", shape);
  Shape result(shape);
  if (hasChannelsFirst)
    std::rotate(result.begin() + 1, result.begin() + 2, result.end());
  return result;
}

Expr Layout::fromKiln(Expr x) const {
  return moveAxis(x, -1, getChannelAxis());
}

Axes Layout::getSpatial(ArrayRef<int64_t> list, StringRef name,
                        int64_t neutral) const {
  if (std::ssize(list) != rank || list.front() != neutral ||
      list[resolveAxis(getChannelAxis(), rank)] != neutral)
    fail("'", name, "' must have ", rank, " entries, with ", neutral,
         " for the batch and the channels, but has ", list);
  return Axes(list.slice(hasChannelsFirst ? 2 : 1, rank - 2));
}

WindowOptions Layout::getWindow(Node &node, ArrayRef<int64_t> strides) const {
  using Padding = WindowOptions::Padding;
  WindowOptions options;
  options.strides = getSpatial(strides, "strides");
  options.padding =
      node.getChoice<Padding>("padding", {{"VALID", Padding::Explicit},
                                          {"SAME", Padding::SameUpper},
                                          {"EXPLICIT", Padding::Explicit}});
  if (node.getString("padding") != "EXPLICIT")
    return options;
  std::array<Axes, 2> sides;
  for (auto [i, amount] : llvm::enumerate(node.getInts("explicit_paddings")))
    sides[i % 2].push_back(amount);
  options.low = getSpatial(sides[0], "explicit_paddings[::2]", 0);
  options.high = getSpatial(sides[1], "explicit_paddings[1::2]", 0);
  return options;
}

Expr tf::backpropagate(Expr x, Expr dy, function_ref<Expr(Expr)> forward) {
  if (!isFloat(x.getDType()))
    fail("a gradient must be floating-point, but has type ", x.getDType());
  Builder &builder = x.getBuilder();
  // This is a value of its own, which the builder does not look through.
  x = apply<StopGradientOp>(x);
  Expr y = forward(x);
  expectSameType(y, dy);
  dy = conform(dy, y.getShape(), "the gradient");
  return builder.create<GradientOp>(
      mlir::TypeRange(x.getValue().getType()), ValueRange(y.getValue()),
      ValueRange(dy.getValue()), ValueRange(x.getValue()));
}

Expr tf::backpropagate(ArrayRef<Dim> shape, Expr dy,
                       function_ref<Expr(Expr)> forward) {
  Builder &builder = dy.getBuilder();
  for (Dim size : shape)
    requireSize(builder, size, "a size of the result");
  return backpropagate(builder.splat(shape, dy.getDType(), 0), dy, forward);
}

Shape tf::getImageSize(Node &node, int64_t index, StringRef name) {
  Shape size = node.getDims(index, name);
  Message message("'", name, "' must be a positive height and width, but is ",
                  size);
  if (size.size() != 2)
    fail(message);
  for (Dim length : size)
    node.getBuilder().requireAtMost(1, length, message);
  return size;
}

Expr tf::roundHalfAway(Expr x) {
  Expr below = apply<FloorOp>(x);
  return where(equal(x - below, 0.5), where(x < 0, below, below + 1),
               apply<RoundOp>(x));
}
