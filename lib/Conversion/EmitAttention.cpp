//===- EmitAttention.cpp - Attention over strided views -------------------===//

#include "Kernel.h"

#include "Sched/IR/SchedOps.h"

using namespace kiln;

void kiln::emitAttention(Kernel &kernel, AttentionOp op) {
  auto read = [&](Value operand) -> Value {
    if (!operand)
      return {};
    auto [buffer, view] = getMemory(operand);
    return kernel.createView(kernel.getInput(buffer), view);
  };
  Value query = read(op.getQuery()), key = read(op.getKey());
  Value value = read(op.getValue()), bias = read(op.getBias());
  Value root = op->getBlock()->getTerminator()->getOperand(0);
  Value output = kernel.createView(kernel.getOutput(),
                                   getDestination(root.getDefiningOp()));
  sched::AttentionOp::create(kernel.builder, query, key, value, bias, output,
                             op.getScaleAttr(), op.getZeroNanAttr());
}
