//===- Vectors.cpp - Vectors with some lanes in use -----------------------===//
//
// A known number of lanes is moved with narrower or scalar instructions, since
// masked stores are slow on AVX2 and NEON has no masks at all.
//
//===----------------------------------------------------------------------===//

#include "kiln/Codegen/Common/Vectors.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::codegen {

Type withElementType(Type like, Type element) {
  auto vector = dyn_cast<VectorType>(like);
  return vector ? vector.clone(element) : element;
}

Value splat(Emitter &e, Value value, int64_t width) {
  if (isVector(value))
    return value;
  auto type = VectorType::get(width, value.getType());
  if (auto constant = value.getDefiningOp<arith::ConstantOp>())
    return e.getConstant(
        DenseElementsAttr::get(type, Attribute(constant.getValue())));
  return vector::BroadcastOp::create(e, type, value);
}

static Value getSplat(Emitter &e, Type type, TypedAttr scalar) {
  auto vector = dyn_cast<VectorType>(type);
  return e.getConstant(
      vector ? DenseElementsAttr::get(vector, Attribute(scalar)) : scalar);
}

Value getFloat(Emitter &e, Type type, double value) {
  return getSplat(e, type, e.getFloatAttr(getElementTypeOrSelf(type), value));
}

Value getInteger(Emitter &e, Type type, int64_t value) {
  return getSplat(e, type, e.getIntegerAttr(getElementTypeOrSelf(type), value));
}

Value getLaneNumbers(Emitter &e, Type type, int64_t width) {
  SmallVector<Attribute> numbers;
  for (int64_t lane : llvm::seq(width))
    numbers.push_back(e.getIntegerAttr(type, lane));
  return e.getConstant(
      DenseElementsAttr::get(VectorType::get(width, type), numbers));
}

Value getMask(Emitter &e, Lanes lanes) {
  Value active = e.resize(e.getValue(lanes.active), e.getI32Type());
  return arith::CmpIOp::create(e, arith::CmpIPredicate::slt,
                               getLaneNumbers(e, e.getI32Type(), lanes.width),
                               splat(e, active, lanes.width));
}

static unsigned getByteWidth(Type type) {
  return type.getIntOrFloatBitWidth() / 8;
}

static Value getPointers(Emitter &e, Type type, Value pointer,
                         Value positions) {
  return LLVM::GEPOp::create(
      e, withElementType(positions.getType(), pointer.getType()), type, pointer,
      ValueRange(positions));
}

static Value getPositions(Emitter &e, Int stride, int64_t width) {
  return arith::MulIOp::create(e, getLaneNumbers(e, e.getI64Type(), width),
                               splat(e, e.getValue(stride), width));
}

Value gatherLanes(Emitter &e, Type type, Value pointer, Value positions,
                  Lanes lanes) {
  auto vectorType = VectorType::get(lanes.width, type);
  if (e.isOnGPU()) {
    Value result = e.getConstant(e.getZeroAttr(vectorType));
    for (int64_t lane : llvm::seq(*lanes.active.asConstant())) {
      Int position = e.wrap(vector::ExtractOp::create(e, positions, lane));
      result = vector::InsertOp::create(
          e, e.load(type, e.advance(pointer, type, position)), result, lane);
    }
    return result;
  }
  return LLVM::masked_gather::create(
      e, vectorType, getPointers(e, type, pointer, positions),
      getMask(e, lanes), e.getConstant(e.getZeroAttr(vectorType)),
      getByteWidth(type));
}

Value loadLanes(Emitter &e, Type type, Value pointer, Int stride, Lanes lanes) {
  auto vectorType = VectorType::get(lanes.width, type);
  if (stride.is(1) && lanes.isFull())
    return e.load(vectorType, pointer);

  Value result = e.getConstant(e.getZeroAttr(vectorType));
  std::optional<int64_t> active = lanes.active.asConstant();
  if (!active && stride.is(1))
    return LLVM::MaskedLoadOp::create(e, vectorType, pointer, getMask(e, lanes),
                                      result, getByteWidth(type));
  if (!active)
    return gatherLanes(e, type, pointer, getPositions(e, stride, lanes.width),
                       lanes);

  if (stride.is(1)) {
    auto narrow = VectorType::get(*active, type);
    SmallVector<int64_t> order;
    for (int64_t lane : llvm::seq(lanes.width))
      order.push_back(std::min(lane, *active));
    return vector::ShuffleOp::create(e, e.load(narrow, pointer),
                                     e.getConstant(e.getZeroAttr(narrow)),
                                     order);
  }
  for (int64_t lane : llvm::seq(*active))
    result = vector::InsertOp::create(
        e, e.load(type, e.advance(pointer, type, stride * lane)), result, lane);
  return result;
}

static Value takeLanes(Emitter &e, Value vector, int64_t begin, int64_t end) {
  return vector::ShuffleOp::create(e, vector, vector,
                                   llvm::to_vector(llvm::seq(begin, end)));
}

void storeLanes(Emitter &e, Value vector, Value pointer, Int stride,
                Lanes lanes) {
  Type type = getElementTypeOrSelf(vector);
  std::optional<int64_t> active = lanes.active.asConstant();
  if (active && stride.is(1)) {
    e.store(lanes.isFull() ? vector : takeLanes(e, vector, 0, *active),
            pointer);
  } else if (active) {
    for (int64_t lane : llvm::seq(*active))
      e.store(vector::ExtractOp::create(e, vector, lane),
              e.advance(pointer, type, stride * lane));
  } else if (stride.is(1)) {
    LLVM::MaskedStoreOp::create(e, vector, pointer, getMask(e, lanes),
                                getByteWidth(type));
  } else {
    LLVM::masked_scatter::create(
        e, vector,
        getPointers(e, type, pointer, getPositions(e, stride, lanes.width)),
        getMask(e, lanes), getByteWidth(type));
  }
}

Value reduceLanes(Emitter &e, Value vector,
                  function_ref<Value(Value, Value)> combine) {
  for (int64_t half = cast<VectorType>(vector.getType()).getNumElements() / 2;
       half >= 1; half /= 2) {
    Value low = takeLanes(e, vector, 0, half);
    vector = combine(low, takeLanes(e, vector, half, 2 * half));
  }
  return vector::ExtractOp::create(e, vector, 0);
}

/// Swaps the off-diagonal halves of ever smaller squares.
void transposeBlock(Emitter &e, Values &rows) {
  int64_t width = std::ssize(rows);
  for (int64_t half = width / 2; half >= 1; half /= 2) {
    SmallVector<int64_t> upper, lower;
    for (int64_t lane : llvm::seq(width)) {
      upper.push_back(lane & half ? width + lane - half : lane);
      lower.push_back(upper.back() + half);
    }
    for (int64_t row : llvm::seq(width)) {
      if (row & half)
        continue;
      Value first = rows[row], second = rows[row + half];
      rows[row] = vector::ShuffleOp::create(e, first, second, upper);
      rows[row + half] = vector::ShuffleOp::create(e, first, second, lower);
    }
  }
}

void forEachLanes(Emitter &e, Int count, int64_t width,
                  function_ref<void(Int first, Lanes)> body) {
  Int rest = count % width, whole = count - rest;
  e.loop(0, whole, width, [&](Int first) { body(first, {width, width}); });
  e.when(e.isLess(0, rest), [&] { body(whole, {width, rest}); });
}

} // namespace kiln::codegen
