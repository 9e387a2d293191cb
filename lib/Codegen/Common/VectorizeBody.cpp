//===- VectorizeBody.cpp - A scalar body, on the lanes of a vector --------===//
//
// A value stays scalar while it is the same in every lane, or steps evenly from
// lane to lane as an index does. So a statistic of a row is computed once, and
// a gather of whole rows is a contiguous load.
//
//===----------------------------------------------------------------------===//

#include "kiln/Codegen/Common/Arithmetic.h"
#include "kiln/Codegen/Common/StageEmitter.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace kiln::codegen {
namespace {

/// A vector, or the scalar in lane 0 and how much each next lane adds.
struct LaneValue {
  Value value;
  Int step = 0;

  bool isUniform() const { return !isVector(value) && step.is(0); }
};

class Vectorizer {
public:
  Vectorizer(KernelBody &e, const Point &point) : e(e), point(point) {}
  Values run(Block &block, ValueRange arguments);
  Value runUpTo(Value value, ValueRange arguments);

private:
  LaneValue lookUp(Value value);
  Value toI64(Int number) {
    return e.resize(e.getValue(number), e.getI64Type());
  }
  Value toVector(LaneValue lanes);
  void runBefore(Block &block, Operation *end, ValueRange arguments);
  LaneValue emit(Operation *op);
  LaneValue emitLoad(memref::LoadOp op);
  LaneValue emitIf(scf::IfOp op);
  std::optional<LaneValue> emitStepping(Operation *op);

  KernelBody &e;
  const Point &point;
  DenseMap<Value, LaneValue> values;
};

} // namespace

LaneValue Vectorizer::lookUp(Value value) {
  if (auto constant = value.getDefiningOp<arith::ConstantOp>())
    return {emitConstant(e, constant.getValue())};
  if (Value argument = e.lookUp(value))
    return {argument};
  return values.at(value);
}

Value Vectorizer::toVector(LaneValue lanes) {
  int64_t width = point.lanes.width;
  Value vector = splat(e, lanes.value, width);
  if (lanes.step.is(0))
    return vector;
  Value steps =
      arith::MulIOp::create(e, getLaneNumbers(e, e.getI64Type(), width),
                            splat(e, toI64(lanes.step), width));
  return arith::AddIOp::create(e, vector, steps);
}

std::optional<LaneValue> Vectorizer::emitStepping(Operation *op) {
  if (isa<arith::IndexCastOp>(op))
    return lookUp(op->getOperand(0));
  if (!isa<arith::AddIOp, arith::MulIOp>(op) ||
      !op->getResult(0).getType().isIndex())
    return std::nullopt;
  LaneValue x = lookUp(op->getOperand(0)), y = lookUp(op->getOperand(1));
  if (isVector(x.value) || isVector(y.value))
    return std::nullopt;
  Value first = emitArithmetic(e, op, {x.value, y.value});
  if (isa<arith::AddIOp>(op))
    return LaneValue{first, x.step + y.step};
  if (!y.isUniform())
    return std::nullopt;
  std::optional<int64_t> factor = getConstantIntValue(y.value);
  return LaneValue{first, x.step * (factor ? *factor : e.wrap(y.value))};
}

LaneValue Vectorizer::emitLoad(memref::LoadOp op) {
  Type type = getMachineType(op.getType());
  Value buffer = e.lookUp(op.getMemRef());
  LaneValue position = lookUp(op.getIndices().front());
  if (isVector(position.value))
    return {gatherLanes(e, type, buffer, position.value, point.lanes)};
  Value address = e.advance(buffer, type, e.wrap(position.value));
  return {position.isUniform()
              ? e.load(type, address)
              : loadLanes(e, type, address, position.step, point.lanes)};
}

/// The condition is the same in every lane, and the other branch is a constant.
LaneValue Vectorizer::emitIf(scf::IfOp op) {
  auto widen = [&](Value value) {
    return point.vectorLoop ? splat(e, value, point.lanes.width) : value;
  };
  return {e.when(
      lookUp(op.getCondition()).value, widen(run(*op.elseBlock(), {})[0]),
      [&] { return Values{widen(run(*op.thenBlock(), {})[0])}; })[0]};
}

LaneValue Vectorizer::emit(Operation *op) {
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return {toI64(point.indices[index.getDim()]),
            int64_t(point.vectorLoop == int64_t(index.getDim()))};
  if (auto load = dyn_cast<memref::LoadOp>(op))
    return emitLoad(load);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return emitIf(branch);
  if (std::optional<LaneValue> stepping = emitStepping(op))
    return *stepping;

  bool isUniform = llvm::all_of(op->getOperands(), [&](Value operand) {
    return lookUp(operand).isUniform();
  });
  Values operands;
  for (Value operand : op->getOperands())
    operands.push_back(isUniform ? lookUp(operand).value
                                 : toVector(lookUp(operand)));
  return {emitArithmetic(e, op, operands)};
}

void Vectorizer::runBefore(Block &block, Operation *end, ValueRange arguments) {
  for (auto [argument, value] : llvm::zip(block.getArguments(), arguments))
    values[argument] = {value};
  for (Operation &op : llvm::make_range(block.begin(), end->getIterator())) {
    if (isa<arith::ConstantOp>(op))
      continue;
    LaneValue result = emit(&op);
    values[op.getResult(0)] = result;
  }
}

Value Vectorizer::runUpTo(Value value, ValueRange arguments) {
  Block &block = *value.getParentBlock();
  Operation *op = value.getDefiningOp();
  runBefore(block, op ? op->getNextNode() : &block.front(), arguments);
  return toVector(lookUp(value));
}

Values Vectorizer::run(Block &block, ValueRange arguments) {
  runBefore(block, block.getTerminator(), arguments);
  Values results;
  for (Value operand : block.getTerminator()->getOperands()) {
    LaneValue result = lookUp(operand);
    results.push_back(result.isUniform() ? result.value : toVector(result));
  }
  return results;
}

Values vectorizeBody(KernelBody &e, Block &body, const Point &point,
                     ValueRange arguments) {
  return Vectorizer(e, point).run(body, arguments);
}

Value vectorizeValue(KernelBody &e, Value value, const Point &point,
                     ValueRange arguments) {
  return Vectorizer(e, point).runUpTo(value, arguments);
}

} // namespace kiln::codegen
