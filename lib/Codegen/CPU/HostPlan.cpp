//===- HostPlan.cpp - Checks a call's sizes, and measures its memory ------===//

#include "HostEmitter.h"

#include "llvm/ADT/MapVector.h"

namespace arith = mlir::arith;

namespace kiln::codegen::cpu {

namespace {
class PlanEmitter : public HostEmitter {
public:
  PlanEmitter(ModuleEmitter &module, HostFunction &shared)
      : HostEmitter(module, shared, ".plan", 3) {}
  explicit PlanEmitter(PlanEmitter *caller) : HostEmitter(caller) {}
  void run();

private:
  void checkSizes(ArrayRef<Value> buffers);
  Value sumMagnitudes(ArrayRef<Value> buffers);
  void storeSize(Int size, int64_t index) {
    storeField(getValue(size), getArgument(2), index);
  }
  void storeShapes();
};
} // namespace

void PlanEmitter::checkSizes(ArrayRef<Value> buffers) {
  auto conditions =
      llvm::filter_to_vector(source.getOps<RequireOp>(), [&](RequireOp op) {
        return sched::isCheckedInAdvance(op, openDimensions);
      });
  emitEach<PlanEmitter>(
      conditions, [](PlanEmitter &e, RequireOp op) { e.emitRequire(op); });

  llvm::MapVector<DimAttr, Operation *> sizes;
  for (Value buffer : buffers) {
    // A branch checks its own sizes, when it is taken.
    auto user = llvm::find_if(buffer.getUsers(), [&](Operation *op) {
      return op->getParentOp() == source && !isa<sched::PlaceOp>(op);
    });
    if (user != buffer.user_end())
      for (Dim size : getBufferShape(buffer))
        sizes.try_emplace(getAttr<DimAttr>(size), *user);
  }
  emitEach<PlanEmitter>(sizes.getArrayRef(), [](PlanEmitter &e, auto size) {
    e.checkSize(size.first.getValue(), size.second);
  });
}

/// An f64 that is huge if the bytes of all `buffers` together could overflow.
Value PlanEmitter::sumMagnitudes(ArrayRef<Value> buffers) {
  llvm::MapVector<sched::BufferType, double> counts;
  for (Value buffer : buffers)
    ++counts[sched::getBufferType(buffer)];
  int64_t field = shared.fieldCount++;
  store(getConstant(getF64FloatAttr(0)), getField(field));
  emitEach<PlanEmitter>(counts.getArrayRef(), [&](PlanEmitter &e, auto kind) {
    Value each = e.estimateMagnitude(kind.first.getByteSize());
    Value all = arith::MulFOp::create(
        e, each, e.getConstant(getF64FloatAttr(kind.second)));
    Value sum = e.getField(field);
    e.store(arith::AddFOp::create(e, all, e.load(getF64Type(), sum)), sum);
  });
  return load(getF64Type(), getField(field));
}

void PlanEmitter::storeShapes() {
  Shape sizes;
  for (Value argument : source.getArguments())
    llvm::append_range(sizes, getBufferShape(argument));
  int64_t next = 1;
  emitEach<PlanEmitter>(sizes, [&](PlanEmitter &e, Dim size) {
    e.storeSize(sched::isKnownInAdvance(size, openDimensions) ? e.evaluate(size)
                                                              : -1,
                next++);
  });
}

void PlanEmitter::run() {
  Values buffers(source.getArguments());
  llvm::append_range(buffers, source.getOps<sched::PlaceOp>());
  llvm::erase_if(buffers, [&](Value buffer) {
    return !sched::isKnownInAdvance(getBufferShape(buffer), openDimensions);
  });
  emitFunction([&] {
    checkSizes(buffers);
    Value magnitude = sumMagnitudes(buffers);
    placeBuffers<PlanEmitter>();
    storeSize(saturate(getOffset(shared.layout.totals.at(kHost)), magnitude),
              0);
    storeShapes();
  });
}

void generatePlan(ModuleEmitter &module, HostFunction shared) {
  PlanEmitter(module, shared).run();
}

} // namespace kiln::codegen::cpu
