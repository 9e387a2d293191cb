//===- ScalarLoops.cpp - Kernels that are already loops -------------------===//

#include "Generators.h"

#include "kiln/Codegen/Common/Arithmetic.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kiln::codegen::cpu {

/// The trips of the longest chain of loops in `region` whose bounds are known
/// before the kernel starts.
static Int countTrips(KernelEmitter &e, Region &region) {
  Int trips = 1;
  region.walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
    trips = max(trips, e.getSize(loop.getUpperBound()) *
                           countTrips(e, loop.getRegion()));
    return WalkResult::skip();
  });
  return trips;
}

/// Makes an op that was cloned from a kernel use pointers and machine types.
static void retarget(KernelEmitter &e, Operation *op) {
  auto getAddress = [&](Value memref, Value index, Type type) {
    Value position = arith::IndexCastOp::create(e, e.getI64Type(), index);
    return e.advance(e.lookUp(memref), type, e.wrap(position));
  };
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPoint(op);
  if (auto load = dyn_cast<memref::LoadOp>(op)) {
    Type type = getMachineType(load.getType());
    load.replaceAllUsesWith(
        e.load(type, getAddress(load.getMemRef(), load.getIndices()[0], type)));
    op->erase();
  } else if (auto store = dyn_cast<memref::StoreOp>(op)) {
    Value value = store.getValue();
    e.store(value, getAddress(store.getMemRef(), store.getIndices()[0],
                              value.getType()));
    op->erase();
  }
}

void generateScalarLoops(KernelEmitter &e, func::FuncOp kernel) {
  constexpr int64_t kCyclesPerTrip = 4;
  scf::ForallOp forall = *kernel.getOps<scf::ForallOp>().begin();
  Int count = e.getSize(forall.getMixedUpperBound().front());
  Int cycles = countTrips(e, forall.getRegion()) * kCyclesPerTrip;
  e.forEachItem(count, cycles, [&](ArrayRef<Int> item) {
    IRMapping mapping;
    auto mapIndex = [&](Value from, Value to) {
      mapping.map(from, arith::IndexCastOp::create(e, e.getIndexType(), to));
    };
    mapIndex(forall.getInductionVar(0), e.getValue(item[0]));
    for (Value argument : kernel.getArguments())
      if (argument.getType().isIndex())
        mapIndex(argument, e.lookUp(argument));
    for (auto constant : kernel.getOps<arith::ConstantOp>())
      e.clone(*constant, mapping);

    SmallVector<Operation *> clones;
    for (Operation &op : forall.getBody()->without_terminator())
      e.clone(op, mapping)->walk([&](Operation *op) { clones.push_back(op); });
    for (Operation *op : clones)
      retarget(e, op);
  });
}

} // namespace kiln::codegen::cpu
