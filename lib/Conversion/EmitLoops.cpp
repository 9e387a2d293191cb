//===- EmitLoops.cpp - Kernels that linalg cannot express -----------------===//
//
// Scatter, sort and cumulate are sequential along one axis. Each is an
// scf.forall over the axes before that one, around scalar loops on dense
// buffers.
//
//===----------------------------------------------------------------------===//

#include "Kernel.h"
#include "Scalar.h"

#include "Kiln/Fusion/FusionPlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace kiln;
namespace arith = mlir::arith;
namespace scf = mlir::scf;

namespace {

class LoopEmitter {
public:
  explicit LoopEmitter(Kernel &kernel) : kernel(kernel), b(kernel.builder) {}

  void emit(ScatterOp op);
  void emit(CumulateOp op);
  void emit(ArgSortOp op);

private:
  using Body = function_ref<void(Value index)>;
  using Less = function_ref<Value(Value, Value)>;

  /// Moves the builder into a new forall, and returns its index. It has no
  /// trips if each would visit no `elements`.
  Value enterParallelLoop(Dim count, Dim elements);
  void forEach(Value begin, Value end, Body body);
  void forEach(Dim count, Body body) {
    forEach(kernel.getSize(0), kernel.getSize(count), body);
  }
  void when(Value condition, function_ref<void()> body);
  void siftDown(Value base, Value root, Value end, Less less);

  Value add(Value x, Value y) { return arith::AddIOp::create(b, x, y); }
  Value sub(Value x, Value y) { return arith::SubIOp::create(b, x, y); }
  /// `outer * size + inner`.
  Value linearize(Value outer, Dim size, Value inner) {
    return add(arith::MulIOp::create(b, outer, kernel.getSize(size)), inner);
  }
  Value isBelow(Value x, Value y) {
    return emitCompare(b, Predicate::LT, DType::U64, x, y);
  }
  Value load(Value tensor, Value position) {
    return mlir::memref::LoadOp::create(
        b, kernel.getInput(skipReshapes(tensor)), position);
  }
  Value loadOutput(Value position) {
    return mlir::memref::LoadOp::create(b, kernel.getOutput(), position);
  }
  void store(Value value, Value position) {
    mlir::memref::StoreOp::create(b, value, kernel.getOutput(), position);
  }
  void swap(Value first, Value second) {
    Value x = loadOutput(first), y = loadOutput(second);
    store(y, first);
    store(x, second);
  }

  Kernel &kernel;
  ScalarBuilder &b;
};

} // namespace

Value LoopEmitter::enterParallelLoop(Dim count, Dim elements) {
  if (!count.isConstant())
    count = count * minimum(elements, 1);
  auto loop = scf::ForallOp::create(b, kernel.getFoldedSize(count),
                                    ValueRange(), std::nullopt);
  b.setInsertionPointToStart(loop.getBody());
  return loop.getInductionVar(0);
}

void LoopEmitter::forEach(Value begin, Value end, Body body) {
  auto loop = scf::ForOp::create(b, begin, end, kernel.getSize(1));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  body(loop.getInductionVar());
}

void LoopEmitter::when(Value condition, function_ref<void()> body) {
  auto branch = scf::IfOp::create(b, condition);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  body();
}

void LoopEmitter::emit(ScatterOp op) {
  ArrayRef<Dim> shape = getShape(op);
  int64_t axis = op.getAxis(), batchRank = op.getBatchRank();
  Dim perBatch = product(shape.slice(batchRank, axis - batchRank));
  Dim count = product(getShape(op.getIndices()).drop_front(batchRank));
  Dim inner = product(shape.drop_front(axis + 1));
  DType type = getDType(op);

  Value outer =
      enterParallelLoop(product(shape.take_front(axis)), count * inner);
  Value batch = arith::DivUIOp::create(b, outer, kernel.getSize(perBatch));
  forEach(count, [&](Value i) {
    Value index = arith::IndexCastOp::create(
        b, b.getIndexType(), load(op.getIndices(), linearize(batch, count, i)));
    when(isBelow(index, kernel.getSize(shape[axis])), [&] {
      forEach(inner, [&](Value q) {
        Value to = linearize(linearize(outer, shape[axis], index), inner, q);
        Value value = load(op.getUpdates(),
                           linearize(linearize(outer, count, i), inner, q));
        if (std::optional<Combiner> combiner = op.getCombiner())
          value = combineStored(b, *combiner, type, loadOutput(to), value);
        store(value, to);
      });
    });
  });
}

void LoopEmitter::emit(CumulateOp op) {
  ArrayRef<Dim> shape = getShape(op);
  Dim count = shape[op.getAxis()];
  Dim inner = product(shape.drop_front(op.getAxis() + 1));

  Value outer =
      enterParallelLoop(product(shape.take_front(op.getAxis())), count * inner);
  forEach(count, [&](Value i) {
    forEach(inner, [&](Value q) {
      Value at = linearize(linearize(outer, count, i), inner, q);
      Value value = load(op.getInput(), at);
      store(value, at);
      when(isBelow(kernel.getSize(0), i), [&] {
        Value before = loadOutput(sub(at, kernel.getSize(inner)));
        store(emitCombiner(b, op.getCombiner(), getDType(op), before, value),
              at);
      });
    });
  });
}

/// Restores the heap below `root` among the first `end` outputs from `base`.
void LoopEmitter::siftDown(Value base, Value root, Value end, Less less) {
  auto precedes = [&](Value first, Value second) {
    Value x = loadOutput(add(base, first));
    return less(x, loadOutput(add(base, second)));
  };
  Value one = kernel.getSize(1);
  auto loop = scf::WhileOp::create(b, b.getIndexType(), root, nullptr, nullptr);
  OpBuilder::InsertionGuard guard(b);

  b.setInsertionPointToStart(loop.getBeforeBody());
  Value parent = loop.getBeforeArguments()[0];
  scf::ConditionOp::create(b, isBelow(linearize(parent, 2, one), end), parent);

  b.setInsertionPointToStart(loop.getAfterBody());
  parent = loop.getAfterArguments()[0];
  Value left = linearize(parent, 2, one);
  Value right = arith::MinUIOp::create(b, add(left, one), sub(end, one));
  Value child = arith::SelectOp::create(b, precedes(left, right), right, left);
  Value sinks = precedes(parent, child);
  when(sinks, [&] { swap(add(base, parent), add(base, child)); });
  scf::YieldOp::create(b, Value(arith::SelectOp::create(b, sinks, child, end)));
}

/// Heap sort needs no scratch memory. Breaking ties by position makes it
/// stable.
void LoopEmitter::emit(ArgSortOp op) {
  Dim count = getShape(op).back();
  DType type = getDType(op.getInput());
  Value zero = kernel.getSize(0), size = kernel.getSize(count);
  Value last = kernel.getSize(count - 1);
  Value base = linearize(
      enterParallelLoop(product(getShape(op).drop_back()), count), count, zero);

  auto isSmaller = [&](Value x, Value y) -> Value {
    Value onlySecondIsNaN =
        arith::AndIOp::create(b, emitCompare(b, Predicate::EQ, type, x, x),
                              emitCompare(b, Predicate::NE, type, y, y));
    return arith::OrIOp::create(b, emitCompare(b, Predicate::LT, type, x, y),
                                onlySecondIsNaN);
  };
  auto loadKey = [&](Value position) {
    Value index = arith::IndexCastOp::create(b, b.getIndexType(), position);
    return load(op.getInput(), add(base, index));
  };
  auto less = [&](Value i, Value j) -> Value {
    Value x = loadKey(i), y = loadKey(j);
    if (op.getDescending())
      std::swap(x, y);
    Value before = isSmaller(x, y), after = isSmaller(y, x);
    return arith::SelectOp::create(b, arith::OrIOp::create(b, before, after),
                                   before, isBelow(i, j));
  };

  forEach(count, [&](Value i) {
    store(arith::IndexCastOp::create(b, b.getI64Type(), i), add(base, i));
  });
  forEach(count, [&](Value i) { siftDown(base, sub(last, i), size, less); });
  forEach(count, [&](Value i) {
    Value end = sub(last, i);
    swap(base, add(base, end));
    siftDown(base, zero, end, less);
  });
}

void kiln::emitLoops(Kernel &kernel, Operation *op) {
  LoopEmitter emitter(kernel);
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return emitter.emit(scatter);
  if (auto cumulate = dyn_cast<CumulateOp>(op))
    return emitter.emit(cumulate);
  emitter.emit(cast<ArgSortOp>(op));
}
