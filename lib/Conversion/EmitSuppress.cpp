//===- EmitSuppress.cpp - The kernel of non-maximum suppression -----------===//
//
// A row of the result is its own scratch memory. The candidates are a heap that
// grows down from its end, and the boxes that are kept grow up from its start.
// So only the candidates that are visited get sorted, and each is compared only
// with those that are kept.
//
//===----------------------------------------------------------------------===//

#include "EmitSuppress.h"

#include "Scalar.h"

#include "Kiln/Fusion/FusionPlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace kiln;
namespace arith = mlir::arith;
namespace scf = mlir::scf;

namespace {

using Values = SmallVector<Value, 4>;

class SuppressEmitter {
public:
  SuppressEmitter(Kernel &kernel, SuppressOp op)
      : kernel(kernel), b(kernel.builder), op(op) {}
  void emit();

private:
  Value collectCandidates();
  Value makeKey(Value score, Value position);
  Value getPosition(Value key);
  void siftDown(Value key, Value slot, Value size);
  Value keepBoxes(Value size);
  Values loadBox(Value position);
  Value intersectOverUnion(ArrayRef<Value> x, ArrayRef<Value> y);

  /// Applies `step` to some values for as long as `goesOn` holds of them.
  Values repeat(ValueRange start, function_ref<Value(ValueRange)> goesOn,
                function_ref<Values(ValueRange)> step);

  template <typename Op, typename... Args>
  Value make(Args... args) {
    return Op::create(b, args...);
  }
  Value index(Dim size) { return kernel.getSize(size); }
  Value integer(int64_t number) {
    return make<arith::ConstantIntOp>(number, 64);
  }
  Value zero() { return make<arith::ConstantOp>(b.getF32FloatAttr(0)); }
  Value add(Value x, Value y) { return make<arith::AddIOp>(x, y); }
  Value sub(Value x, Value y) { return make<arith::SubIOp>(x, y); }
  Value mul(Value x, Dim y) { return make<arith::MulIOp>(x, index(y)); }
  Value both(Value x, Value y) { return make<arith::AndIOp>(x, y); }
  Value select(Value test, Value x, Value y) {
    return make<arith::SelectOp>(test, x, y);
  }
  Value isLess(Value x, Value y) {
    DType type = x.getType().isF32() ? DType::F32 : DType::I64;
    return emitCompare(b, Predicate::LT, type, x, y);
  }
  Value toIndex(Value x) {
    return make<arith::IndexCastOp>(b.getIndexType(), x);
  }
  Value toInteger(Value x) {
    return make<arith::IndexCastOp>(b.getI64Type(), x);
  }
  Value load(Value tensor, Value position) {
    return make<mlir::memref::LoadOp>(kernel.getInput(skipReshapes(tensor)),
                                      position);
  }
  Value loadOutput(Value position) {
    return make<mlir::memref::LoadOp>(kernel.getOutput(), position);
  }
  void store(Value value, Value position) {
    mlir::memref::StoreOp::create(b, value, kernel.getOutput(), position);
  }
  Value inHeap(Value slot) { return sub(lastInRow, slot); }

  Kernel &kernel;
  ScalarBuilder &b;
  SuppressOp op;
  Value length, firstInRow, lastInRow, firstBox;
};

} // namespace

Values SuppressEmitter::repeat(ValueRange start,
                               function_ref<Value(ValueRange)> goesOn,
                               function_ref<Values(ValueRange)> step) {
  auto loop =
      scf::WhileOp::create(b, start.getTypes(), start, nullptr, nullptr);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBeforeBody());
  scf::ConditionOp::create(b, goesOn(loop.getBeforeArguments()),
                           loop.getBeforeArguments());
  b.setInsertionPointToStart(loop.getAfterBody());
  scf::YieldOp::create(b, step(loop.getAfterArguments()));
  return loop.getResults();
}

/// An integer that is larger for the box that comes first: the score's bits in
/// the order of numbers, and below them the position's complement.
Value SuppressEmitter::makeKey(Value score, Value position) {
  // Adding zero makes both zeros the same.
  Value bits = make<arith::ExtSIOp>(
      b.getI64Type(), make<arith::BitcastOp>(
                          b.getI32Type(), make<arith::AddFOp>(score, zero())));
  Value ordered = select(isLess(bits, integer(0)),
                         make<arith::XOrIOp>(bits, integer(INT32_MAX)), bits);
  Value isNaN = emitCompare(b, Predicate::NE, DType::F32, score, score);
  Value high = make<arith::ShLIOp>(select(isNaN, integer(INT32_MAX), ordered),
                                   integer(32));
  return add(high, sub(integer(UINT32_MAX), toInteger(position)));
}

Value SuppressEmitter::getPosition(Value key) {
  Value mask = integer(UINT32_MAX);
  return sub(mask, both(key, mask));
}

/// Lists the keys of the eligible boxes, and gives their number.
Value SuppressEmitter::collectCandidates() {
  Value none = index(0);
  auto loop = scf::ForOp::create(b, none, length, index(1), none);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Value position = loop.getInductionVar(), size = loop.getRegionIterArg(0);
  Value at = add(firstInRow, position);
  Value isEligible = fromStorage(b, load(op.getEligible(), at), DType::Bool);
  auto branch = scf::IfOp::create(b, isEligible);
  scf::YieldOp::create(b, select(isEligible, add(size, index(1)), size));
  b.setInsertionPointToStart(branch.thenBlock());
  store(makeKey(load(op.getScores(), at), position), inHeap(size));
  return loop.getResult(0);
}

/// Puts `key` at `slot` of a heap of `size` keys, or as far below as it must.
void SuppressEmitter::siftDown(Value key, Value slot, Value size) {
  Value one = index(1), last = sub(size, one);
  auto getLeft = [&](Value parent) { return add(mul(parent, 2), one); };
  // The second value is the left child, or the end once the key has its place.
  Values end = repeat(
      {slot, getLeft(slot)}, [&](ValueRange at) { return isLess(at[1], size); },
      [&](ValueRange at) -> Values {
        Value left = at[1], right = make<arith::MinUIOp>(add(left, one), last);
        Value leftKey = loadOutput(inHeap(left));
        Value rightKey = loadOutput(inHeap(right));
        Value isRight = isLess(leftKey, rightKey);
        Value larger = select(isRight, rightKey, leftKey);
        Value child = select(isRight, right, left), sinks = isLess(key, larger);
        store(larger, inHeap(at[0]));
        return {select(sinks, child, at[0]),
                select(sinks, getLeft(child), size)};
      });
  store(key, inHeap(end[0]));
}

Values SuppressEmitter::loadBox(Value position) {
  Value first = mul(add(firstBox, toIndex(position)), 4);
  Values box;
  for (int64_t i : llvm::seq(4))
    box.push_back(load(op.getBoxes(), add(first, index(i))));
  return box;
}

/// A NaN shows in an area, so the extremes may be the machine's plain ones.
Value SuppressEmitter::intersectOverUnion(ArrayRef<Value> x,
                                          ArrayRef<Value> y) {
  auto max = [&](Value p, Value q) { return select(isLess(p, q), q, p); };
  auto min = [&](Value p, Value q) { return select(isLess(q, p), q, p); };
  auto getShared = [&](int axis) {
    Value high = min(x[axis + 2], y[axis + 2]);
    Value side = make<arith::SubFOp>(high, max(x[axis], y[axis]));
    return max(side, zero());
  };
  auto getArea = [&](ArrayRef<Value> box) {
    Value height = make<arith::SubFOp>(box[2], box[0]);
    return make<arith::MulFOp>(height, make<arith::SubFOp>(box[3], box[1]));
  };
  Value height = getShared(0),
        shared = make<arith::MulFOp>(height, getShared(1));
  Value area = getArea(x), areas = make<arith::AddFOp>(area, getArea(y));
  return make<arith::DivFOp>(shared, make<arith::SubFOp>(areas, shared));
}

/// Empties a heap of `size` candidates, and gives how many were kept.
Value SuppressEmitter::keepBoxes(Value size) {
  Value none = index(0), one = index(1);
  Value limit = toIndex(load(op.getLimit(), none));
  Value overlap = load(op.getOverlap(), none);
  auto visit = [&](ValueRange counts) -> Values {
    Value left = sub(counts[0], one), kept = counts[1];
    Value position = getPosition(loadOutput(inHeap(none)));
    siftDown(loadOutput(inHeap(left)), none, left);
    Value end = add(firstInRow, kept);
    store(position, end);
    Values box = loadBox(position);
    Value rival = repeat(
        firstInRow,
        [&](ValueRange at) {
          Value share = intersectOverUnion(box, loadBox(loadOutput(at[0])));
          Value isApart =
              make<arith::CmpFOp>(arith::CmpFPredicate::ULE, share, overlap);
          return both(isApart, isLess(at[0], end));
        },
        [&](ValueRange at) -> Values { return {add(at[0], one)}; })[0];
    return {left, select(isLess(rival, end), kept, add(kept, one))};
  };
  auto goesOn = [&](ValueRange counts) {
    Value hasCandidate = isLess(none, counts[0]);
    return both(hasCandidate, isLess(counts[1], limit));
  };
  return repeat({size, none}, goesOn, visit)[1];
}

void SuppressEmitter::emit() {
  ArrayRef<Dim> shape = getShape(op);
  auto rows = scf::ForallOp::create(
      b, kernel.getFoldedSize(shape[0] * shape[1]), ValueRange(), std::nullopt);
  b.setInsertionPointToStart(rows.getBody());
  Value row = rows.getInductionVar(0), one = index(1);
  length = index(shape[2]);
  firstInRow = mul(row, shape[2]);
  lastInRow = sub(add(firstInRow, length), one);
  firstBox = mul(make<arith::DivUIOp>(row, index(shape[1])), shape[2]);

  Value size = collectCandidates();
  repeat(
      make<arith::ShRUIOp>(size, one),
      [&](ValueRange parents) { return isLess(index(0), parents[0]); },
      [&](ValueRange parents) -> Values {
        Value slot = sub(parents[0], one);
        siftDown(loadOutput(inHeap(slot)), slot, size);
        return {slot};
      });
  Value kept = keepBoxes(size);

  auto rest = scf::ForOp::create(b, kept, length, one);
  b.setInsertionPointToStart(rest.getBody());
  Value at = add(firstInRow, rest.getInductionVar());
  store(integer(-1), at);
}

void kiln::emitSuppress(Kernel &kernel, SuppressOp op) {
  SuppressEmitter(kernel, op).emit();
}
