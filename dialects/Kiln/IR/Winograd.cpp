//===- Winograd.cpp - 3x3 convolution with fewer products -----------------===//

#include "Kiln/IR/Winograd.h"

#include <cmath>

using namespace kiln;

/// The coefficients, from the constant up, of the polynomial with these roots.
static SmallVector<double, 6> expand(ArrayRef<double> roots) {
  SmallVector<double, 6> coefficients = {1};
  for (double root : roots) {
    coefficients.insert(coefficients.begin(), 0);
    for (size_t i = 0; i + 1 < coefficients.size(); ++i)
      coefficients[i] -= root * coefficients[i + 1];
  }
  return coefficients;
}

/// This is Toom-Cook interpolation at some points and infinity. For m = 4,
/// these points give about half the rounding error of the usual 1 and 2, and B
/// and A are still exact in f32.
WinogradTransforms::WinogradTransforms(int64_t tile) : output(tile) {
  SmallVector<double> points = {0, 1, -1};
  if (tile == 4)
    points = {0, 0.625, -0.625, 1.5, -1.5};
  for (double point : points) {
    SmallVector<double> others = points;
    llvm::erase(others, point);
    double scale = 1;
    for (double other : others)
      scale /= point - other;
    input.push_back(expand(others));
    input.back().push_back(0);
    filter.push_back({scale, scale * point, scale * point * point});
    for (auto [power, row] : llvm::enumerate(output))
      row.push_back(std::pow(point, double(power)));
  }
  input.push_back(expand(points));
  filter.push_back({0, 0, 1});
  for (auto &row : output)
    row.push_back(&row == &output.back());
}

Shape kiln::getWinogradShape(ArrayRef<Dim> image, int64_t tile) {
  return {(tile + 2) * (tile + 2), image[0], ceilDiv(image[1], tile),
          ceilDiv(image[2], tile), image[3]};
}

static LogicalResult verifyTiles(Operation *op, Value image, Value tiles,
                                 int64_t tile) {
  if (!llvm::is_contained(kWinogradTiles, tile))
    return op->emitOpError("has no transform for tiles of ") << tile;
  if (getDType(image) != DType::F32 || getDType(tiles) != DType::F32 ||
      getRank(image) != 4 || getRank(tiles) != 5)
    return op->emitOpError("needs an f32 image of rank 4, and tiles of rank 5");
  Shape expected = getWinogradShape(getShape(image), tile);
  for (auto [axis, size] : llvm::enumerate(getShape(tiles)))
    if (size != expected[axis] &&
        (isa<WinogradOutputOp>(op) || (axis != 2 && axis != 3)))
      return op->emitOpError("has tiles that do not fit the image");
  return success();
}

LogicalResult WinogradInputOp::verify() {
  if (getLow().size() != 2)
    return emitOpError("needs padding for two axes");
  return verifyTiles(*this, getInput(), getResult(), getTile());
}

LogicalResult WinogradOutputOp::verify() {
  return verifyTiles(*this, getResult(), getInput(), getTile());
}
