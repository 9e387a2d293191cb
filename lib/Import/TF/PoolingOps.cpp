//===- PoolingOps.cpp - Pools and their gradients -------------------------===//

#include "Images.h"

namespace kiln::tf {

namespace {
/// A node's windows, on images that have their channels last.
struct Pool {
  explicit Pool(Node &node);

  Expr takeMaxima(Expr x) const;
  Expr takeMeans(Expr x) const {
    return averagePool(x, sizes, options, /*countPadding=*/false);
  }
  /// Where each maximum is among the elements of its own image.
  Expr findMaxima(Expr x) const;

  Layout layout;
  Axes sizes;
  WindowOptions options;
  /// A max pool may instead take each so many channels together.
  int64_t depth = 1;
};
} // namespace

Pool::Pool(Node &node)
    : layout(node.getOp().ends_with("Argmax") ? Layout(4) : Layout(node)) {
  // The second versions have two more operands in place of attributes.
  bool hasOperands = node.getOp().ends_with("V2");
  auto getList = [&](StringRef name, int64_t fromEnd) {
    return hasOperands ? node.getNumbers(node.getNumInputs() - fromEnd, name)
                       : node.getInts(name);
  };
  Axes window = getList("ksize", 2), strides = getList("strides", 1);
  if (llvm::is_contained({"MaxPool", "MaxPoolV2"}, node.getOp()) &&
      window.size() == 4 && window == strides) {
    int64_t axis = resolveAxis(layout.getChannelAxis(), 4);
    depth = std::max<int64_t>(window[axis], 1);
    window[axis] = strides[axis] = std::min<int64_t>(window[axis], 1);
  }
  sizes = layout.getSpatial(window, "ksize");
  options = layout.getWindow(node, strides);
}

Expr Pool::takeMaxima(Expr x) const {
  if (depth > 1)
    x = reduce(Combiner::Max, splitAxis(x, -1, {-1, depth}), {-1}, false);
  return pool(Combiner::Max, x, sizes, options);
}

Expr Pool::findMaxima(Expr x) const {
  Expr pixels = argMaxPool(x, sizes, options) * x.getDim(-1);
  return pixels + iota(x.getBuilder(), x.getDim(-1));
}

TF_IMPORTER(AvgPool) {
  Pool pool(node);
  return pool.layout.fromKiln(
      pool.takeMeans(pool.layout.toKiln(node.input(0))));
}

TF_IMPORTER(AvgPoolGrad) {
  Pool pool(node);
  node.narrowLike(1);
  Shape shape = pool.layout.toKiln(node.getDims(0, "orig_input_shape"));
  return pool.layout.fromKiln(
      backpropagate(shape, pool.layout.toKiln(node.input(1)),
                    [&](Expr x) { return pool.takeMeans(x); }));
}

TF_IMPORTER(MaxPool) {
  Pool pool(node);
  return pool.layout.fromKiln(
      pool.takeMaxima(pool.layout.toKiln(node.input(0))));
}

TF_IMPORTER(MaxPoolGrad) {
  Pool pool(node);
  Expr dy = pool.layout.toKiln(node.input(2));
  return pool.layout.fromKiln(
      backpropagate(pool.layout.toKiln(node.input(0)), dy,
                    [&](Expr x) { return pool.takeMaxima(x); }));
}

//===----------------------------------------------------------------------===//
// The positions of maxima
//===----------------------------------------------------------------------===//

/// One row for each image.
static Expr toRows(Expr x) { return mergeAxes(x, 1, x.getRank() - 1); }

/// The elements of `dx`, which is shaped like `x`, at `positions`.
static Expr pick(Expr dx, Expr x, Expr positions) {
  dx = conform(dx, x.getShape(), "the gradient");
  return lookUp(toRows(dx), positions, 1, 1);
}

TF_IMPORTER(MaxPoolGradGrad) {
  Pool pool(node);
  Expr x = pool.layout.toKiln(node.input(0)), positions = pool.findMaxima(x);
  return pool.layout.fromKiln(
      pick(pool.layout.toKiln(node.input(2)), x, positions));
}

/// What `argmax` adds to the positions within an image.
static Expr getImageOffsets(Node &node, Expr x) {
  Dim step = node.getFlag("include_batch_in_index")
                 ? product(x.getShape().drop_front())
                 : 0;
  return iota(node.getBuilder(), x.getDim(0), 0, 4) * step;
}

TF_IMPORTER(MaxPoolWithArgmax) {
  Pool pool(node);
  Expr x = pool.layout.toKiln(node.input(0));
  if (node.wants(1)) {
    Expr positions = pool.findMaxima(x);
    node.setOutput(1, convert(positions + getImageOffsets(node, x),
                              node.getType("Targmax")));
  }
  return pool.takeMaxima(x);
}

static Expr getPositions(Node &node, Expr x) {
  expectRank(x, 4, "the input");
  Expr argmax = convert(node.input(2), DType::I64);
  expectRank(argmax, 4, "argmax");
  return checkIndices(argmax - getImageOffsets(node, x),
                      product(x.getShape().drop_front()),
                      /*allowNegative=*/false);
}

TF_IMPORTER(MaxPoolGradWithArgmax) {
  Expr x = node.input(0), positions = getPositions(node, x);
  return backpropagate(x.getShape(), node.input(1),
                       [&](Expr dx) { return pick(dx, x, positions); });
}

TF_IMPORTER(MaxPoolGradGradWithArgmax) {
  Expr x = node.input(0), positions = getPositions(node, x);
  return pick(node.input(1), x, positions);
}

} // namespace kiln::tf
