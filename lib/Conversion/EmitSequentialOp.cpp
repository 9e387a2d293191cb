//===- EmitSequentialOp.cpp - Scatter, cumulate and sort for a GPU --------===//

#include "Kernel.h"
#include "Scalar.h"

#include "Kiln/Fusion/FusionPlan.h"
#include "Kiln/IR/Constants.h"
#include "Sched/IR/SchedOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace kiln;
namespace arith = mlir::arith;

/// Gives `op` a region on `arity` elements of `type`.
static void fillRegion(ScalarBuilder &b, Operation *op, DType type,
                       size_t arity, function_ref<Value(ValueRange)> body) {
  OpBuilder::InsertionGuard guard(b);
  mlir::Block *block = b.createBlock(
      &op->getRegion(0), {},
      SmallVector<mlir::Type>(arity, getStorageType(b.getContext(), type)),
      SmallVector<Location>(arity, b.getLoc()));
  sched::YieldOp::create(b, body(block->getArguments()));
}

/// The buffers of `tensors`, the output, and `sizes`.
static SmallVector<Value> getOperands(Kernel &kernel, ValueRange tensors,
                                      ArrayRef<Dim> sizes) {
  SmallVector<Value> operands;
  for (Value tensor : tensors)
    operands.push_back(kernel.getInput(skipReshapes(tensor)));
  operands.push_back(kernel.getOutput());
  for (Dim size : sizes)
    operands.push_back(kernel.getSize(size));
  return operands;
}

static void emit(Kernel &kernel, ScatterOp op) {
  ScalarBuilder &b = kernel.builder;
  ArrayRef<Dim> shape = getShape(op);
  int64_t axis = op.getAxis(), batchRank = op.getBatchRank();
  SmallVector<Value> operands =
      getOperands(kernel, {op.getIndices(), op.getUpdates()},
                  {product(shape.take_front(batchRank)),
                   product(shape.slice(batchRank, axis - batchRank)),
                   product(getShape(op.getIndices()).drop_front(batchRank)),
                   product(shape.drop_front(axis + 1)), shape[axis]});
  fillRegion(b, sched::ScatterOp::create(b, mlir::TypeRange(), operands),
             getDType(op), 2, [&](ValueRange x) {
               std::optional<Combiner> combiner = op.getCombiner();
               return combiner ? combineStored(b, *combiner, getDType(op), x[0],
                                               x[1])
                               : x[1];
             });
}

static void emit(Kernel &kernel, CumulateOp op) {
  ScalarBuilder &b = kernel.builder;
  ArrayRef<Dim> shape = getShape(op);
  int64_t axis = op.getAxis();
  DType type = getDType(op);
  SmallVector<Value> operands =
      getOperands(kernel, op.getInput(),
                  {product(shape.take_front(axis)), shape[axis],
                   product(shape.drop_front(axis + 1))});
  Tensor identity = getIdentity(op.getCombiner(), type);
  // Adding 0 would lose the sign of -0.
  if (isFloat(type) && op.getCombiner() == Combiner::Add)
    identity.setFromDouble(0, -0.0);
  operands.push_back(emitScalar(b, identity));
  fillRegion(b, sched::CumulateOp::create(b, mlir::TypeRange(), operands), type,
             2, [&](ValueRange x) {
               return emitCombiner(b, op.getCombiner(), type, x[0], x[1]);
             });
}

/// An integer whose unsigned order is that of `x`, with NaN last.
static Value emitSortKey(ScalarBuilder &b, Value x, DType type,
                         bool descending) {
  unsigned width = x.getType().getIntOrFloatBitWidth();
  mlir::Type keyType = b.getIntegerType(width);
  auto constant = [&](const llvm::APInt &bits) -> Value {
    return arith::ConstantOp::create(b, b.getIntegerAttr(keyType, bits));
  };
  Value sign = constant(llvm::APInt::getSignMask(width));
  Value ones = constant(llvm::APInt::getAllOnes(width));
  Value key = x;
  if (isFloat(type)) {
    // Adding 0 makes the two zeros one.
    Value zero = emitScalar(b, Tensor(type, {}));
    key =
        arith::BitcastOp::create(b, keyType, arith::AddFOp::create(b, x, zero));
    Value isNegative = emitCompare(b, Predicate::LT, type, x, zero);
    key = arith::XOrIOp::create(
        b, key, arith::SelectOp::create(b, isNegative, ones, sign));
    key = arith::SelectOp::create(b, emitCompare(b, Predicate::NE, type, x, x),
                                  ones, key);
  } else if (isSignedInteger(type)) {
    key = arith::XOrIOp::create(b, key, sign);
  }
  return descending ? arith::XOrIOp::create(b, key, ones) : key;
}

static void emit(Kernel &kernel, ArgSortOp op) {
  ScalarBuilder &b = kernel.builder;
  DType type = getDType(op.getInput());
  SmallVector<Value> operands =
      getOperands(kernel, op.getInput(),
                  {product(getShape(op).drop_back()), getShape(op).back()});
  fillRegion(b, sched::ArgSortOp::create(b, mlir::TypeRange(), operands), type,
             1, [&](ValueRange x) {
               return emitSortKey(b, x[0], type, op.getDescending());
             });
}

void kiln::emitSequentialOp(Kernel &kernel, Operation *op) {
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return emit(kernel, scatter);
  if (auto cumulate = dyn_cast<CumulateOp>(op))
    return emit(kernel, cumulate);
  emit(kernel, cast<ArgSortOp>(op));
}
