//===- StageEmitter.cpp - The stages of a nest, at one point --------------===//

#include "kiln/Codegen/Common/StageEmitter.h"

#include "kiln/Codegen/Common/Arithmetic.h"

using namespace mlir;

namespace kiln::codegen {

StageEmitter::StageEmitter(KernelBody &e, const LoopNest &nest)
    : nest(nest), e(e) {
  for (OpFoldResult size : nest.sizes)
    sizes.push_back(e.getSize(size));
}

Int StageEmitter::getPosition(const Access &access, ArrayRef<Int> indices) {
  Int position = e.getSize(access.offset);
  for (auto [index, stride] : llvm::zip_equal(indices, access.strides))
    position = position + index * e.getSize(stride);
  for (const WindowAxis &axis : access.windowAxes)
    position = position +
               (indices[axis.outputLoop] * axis.step +
                indices[axis.tapLoop] * axis.dilation - e.getSize(axis.low)) *
                   e.getSize(axis.stride);
  if (const auto &axis = access.packedAxis)
    position = position +
               indices[axis->loop] / axis->width * e.getSize(axis->stride) +
               indices[axis->loop] % axis->width * axis->step;
  return position;
}

Value StageEmitter::getAddress(const Access &access, ArrayRef<Int> indices) {
  return e.advance(e.lookUp(access.buffer),
                   getMachineType(access.getElementType()),
                   getPosition(access, indices));
}

Value StageEmitter::load(const Access &access, const Point &point) {
  Type type = getMachineType(access.getElementType());
  Value address = getAddress(access, point.indices);
  if (!point.vectorLoop || !access.dependsOn(*point.vectorLoop))
    return e.load(type, address);
  assert(!access.packedAxis && "only a contraction reads panels");
  return loadLanes(e, type, address,
                   e.getSize(access.strides[*point.vectorLoop]), point.lanes);
}

void StageEmitter::store(Value value, const Point &point) {
  Value address = getAddress(nest.output, point.indices);
  if (!point.vectorLoop)
    return e.store(value, address);
  storeLanes(e, splat(e, value, point.lanes.width), address,
             e.getSize(nest.output.strides[*point.vectorLoop]), point.lanes);
}

Values StageEmitter::getInputs(const Stage &stage, const Point &point,
                               ValueRange reduced, ArrayRef<Value> loaded) {
  Values arguments(loaded);
  arguments.resize(stage.inputs.size());
  for (auto [input, argument] : llvm::zip(stage.inputs, arguments)) {
    if (input.memory && !argument)
      argument = load(*input.memory, point);
    if (input.reduction)
      argument = reduced[*input.reduction];
  }
  return arguments;
}

Values StageEmitter::evaluate(const Stage &stage, const Point &point,
                              ValueRange reduced, Value accumulator,
                              ArrayRef<Value> loaded) {
  Values arguments = getInputs(stage, point, reduced, loaded);
  arguments.push_back(accumulator);
  return vectorizeBody(e, *stage.body, point, arguments);
}

Value StageEmitter::accumulate(const Stage &stage, const Point &point,
                               ValueRange reduced, Value accumulator,
                               ArrayRef<Value> loaded) {
  Values results = evaluate(stage, point, reduced, accumulator, loaded);
  if (stage.keepsValue)
    store(results[1], point);
  if (point.lanes.isFull() || *point.vectorLoop < nest.parallelCount)
    return results[0];
  return arith::SelectOp::create(e, getMask(e, point.lanes), results[0],
                                 accumulator);
}

void StageEmitter::storeResult(const Point &point, ValueRange reduced,
                               ArrayRef<Value> loaded) {
  store(evaluate(nest.result, point, reduced, nullptr, loaded)[0], point);
}

SmallVector<Range> StageEmitter::getReductionRanges() const {
  SmallVector<Range> ranges;
  for (Int size : ArrayRef(sizes).drop_front(nest.parallelCount))
    ranges.push_back({0, size});
  return ranges;
}

Values StageEmitter::forEachIndex(ArrayRef<Int> indices, int64_t firstLoop,
                                  ArrayRef<Range> ranges, int64_t maxCopies,
                                  ValueRange carried, NestBody body) {
  if (ranges.empty())
    return body(indices, carried);
  int64_t limit = maxCopies;
  for (const Range &inner : ranges.drop_front())
    limit /= std::max<int64_t>(1, inner.end.asConstant().value_or(INT64_MAX));
  return e.unroll(ranges.front().begin, ranges.front().end, limit, carried,
                  [&](Int index, ValueRange values) {
                    SmallVector<Int> inner(indices);
                    inner[firstLoop] = index;
                    return forEachIndex(inner, firstLoop + 1,
                                        ranges.drop_front(), maxCopies, values,
                                        body);
                  });
}

} // namespace kiln::codegen
