//===- EmitWinograd.cpp - The input transform as a kernel -----------------===//

#include "Kernel.h"

#include "Sched/IR/SchedOps.h"

using namespace kiln;

void kiln::emitWinogradInput(Kernel &kernel, WinogradInputOp op) {
  auto [buffer, view] = getMemory(op.getInput());
  Value image = kernel.createView(kernel.getInput(buffer), view);
  Value tiles = kernel.createView(kernel.getOutput(),
                                  StridedView::getDense(getShape(op)));
  Value top = kernel.getSize(op.getLow()[0]);
  Value left = kernel.getSize(op.getLow()[1]);
  sched::WinogradInputOp::create(kernel.builder, image, tiles, op.getTile(),
                                 top, left);
}
