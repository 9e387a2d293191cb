//===- NestEmitter.cpp - The stages of a nest, in a GPU thread ------------===//

#include "NestEmitter.h"

#include "kiln/Codegen/Common/Arithmetic.h"

namespace kiln::codegen::cuda {

Point NestEmitter::getPoint(ArrayRef<Int> indices, int64_t loop,
                            int64_t width) const {
  Point point{SmallVector<Int>(indices), std::nullopt, {width, width}};
  point.indices.resize(sizes.size());
  if (width > 1)
    point.vectorLoop = loop;
  return point;
}

SmallVector<Int> NestEmitter::findVector(Int index, ArrayRef<Int> loopSizes,
                                         int64_t width) {
  SmallVector<Int> grid(loopSizes);
  grid.back() = grid.back() / width;
  SmallVector<Int> indices = delinearize(index, grid);
  indices.back() = indices.back() * width;
  return indices;
}

Value NestEmitter::isInside(const Access &access, ArrayRef<Int> indices) {
  Value result;
  for (const WindowAxis &axis : access.windowAxes) {
    Int coordinate = indices[axis.outputLoop] * axis.step +
                     indices[axis.tapLoop] * axis.dilation -
                     e.getSize(axis.low);
    result = e.both(result, e.compare(mlir::arith::CmpIPredicate::ult,
                                      coordinate, e.getSize(axis.size)));
  }
  return result;
}

Value NestEmitter::loadIf(Value condition, const Access &access,
                          const Point &point, mlir::TypedAttr otherwise) {
  if (!condition)
    return load(access, point);
  Value fallback = emitConstant(
      e, otherwise ? otherwise : e.getZeroAttr(access.getElementType()));
  if (point.vectorLoop && access.dependsOn(*point.vectorLoop))
    fallback = splat(e, fallback, point.lanes.width);
  return e.when(condition, fallback,
                [&] { return Values{load(access, point)}; })[0];
}

Value NestEmitter::loadPadded(const Stage &stage, const Access &access,
                              const Point &point, Value condition) {
  Value inside = isInside(access, point.indices);
  mlir::TypedAttr padding = inside ? stage.identity : nullptr;
  if (padding && padding.getType().isInteger(1))
    padding =
        e.getI8IntegerAttr(int8_t(cast<mlir::BoolAttr>(padding).getValue()));
  // A convolution's operand may be narrower than its sum.
  else if (padding && padding.getType() != access.getElementType())
    padding = e.getZeroAttr(access.getElementType());
  return loadIf(e.both(condition, inside), access, point, padding);
}

Values NestEmitter::loadInputs(const Stage &stage, const Point &point,
                               Value condition) {
  Values loaded(stage.inputs.size());
  for (auto [input, value] : llvm::zip(stage.inputs, loaded))
    if (input.memory)
      value = loadPadded(stage, *input.memory, point, condition);
  return loaded;
}

Value NestEmitter::getIdentity(const Stage &stage, int64_t width) {
  Value identity = emitConstant(e, stage.identity);
  return width > 1 ? splat(e, identity, width) : identity;
}

Value NestEmitter::combine(const Stage &stage, Value x, Value y) {
  return emitArithmetic(e, stage.getCombiner(), {x, y});
}

} // namespace kiln::codegen::cuda
