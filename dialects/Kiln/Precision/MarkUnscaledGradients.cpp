//===- MarkUnscaledGradients.cpp - Derivatives that f16 would lose --------===//

#include "Kiln/IR/Search.h"
#include "Kiln/Precision/Passes.h"
#include "Kiln/Precision/Request.h"
#include "kiln/Training/Options.h"

namespace kiln {
#define GEN_PASS_DEF_MARKUNSCALEDGRADIENTS
#include "Kiln/Precision/Passes.h.inc"
} // namespace kiln

using namespace kiln;

static void mark(Operation *request, mlir::MutableOperandRange seeds) {
  OpBuilder builder(request);
  for (mlir::OpOperand &seed : seeds) {
    auto marker = OpaqueOp::create(builder, request->getLoc(), seed.get());
    marker->setAttr(kUnscaledAttr, builder.getUnitAttr());
    seed.set(marker);
  }
}

namespace {
struct MarkUnscaledGradients
    : impl::MarkUnscaledGradientsBase<MarkUnscaledGradients> {
  void runOnOperation() override {
    if (getNarrowType(getOperation()) != DType::F16)
      return;
    for (auto entry : getOperation().getOps<mlir::func::FuncOp>()) {
      if (!readsVariable(entry, kLossScaleVariable))
        entry.walk([](GradientOp op) { mark(op, op.getSeedsMutable()); });
      entry.walk([](TangentOp op) { mark(op, op.getDirectionsMutable()); });
    }
  }
};
} // namespace
