//===- ProfileRows.cpp - The kernels that a profile lists -----------------===//

#include "kiln/Emit/ProfileRows.h"

#include "Kiln/IR/Backward.h"
#include "Sched/IR/Call.h"
#include "Sched/IR/Profile.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;

ProfileRows kiln::assignProfileRows(mlir::ModuleOp module) {
  ProfileRows rows;
  auto add = [&](Operation *op, StringRef kernel, Value output,
                 StringRef nodes) {
    Shape shape(sched::getBufferType(output).getContents().getShape());
    rows.push_back({op->getParentOfType<mlir::func::FuncOp>().getName().str(),
                    kernel.str(), escapeUnprintable(toString(shape)),
                    escapeUnprintable(nodes)});
  };
  mlir::Builder builder(module);
  module.walk([&](Operation *op) {
    if (auto copy = dyn_cast<sched::CopyOp>(op)) {
      add(op, "memcpy", copy.getSource(), getScopedNodeName(op->getLoc()));
      op->setAttr(sched::kFlopsAttr, builder.getAttr<DimAttr>(0));
      op->setAttr(sched::kBytesAttr,
                  builder.getAttr<DimAttr>(2 * copy.getBytes()));
    } else if (auto call = dyn_cast<sched::CallOp>(op);
               call && !call.getOutputs().empty()) {
      add(op, call.getSymbol(), call.getOutputs().front(),
          getScopedNodeName(op->getLoc()));
      Dim bytes = 0;
      for (Value buffer : call.getOperands())
        bytes = bytes + sched::getBufferType(buffer).getByteSize();
      op->setAttr(sched::kFlopsAttr, builder.getAttr<DimAttr>(0));
      op->setAttr(sched::kBytesAttr, builder.getAttr<DimAttr>(bytes));
    } else if (auto launch = dyn_cast<sched::LaunchOp>(op); !launch) {
      return;
    } else if (!op->hasAttr(sched::kContinuesAttr)) {
      auto nodes = op->getAttrOfType<mlir::ArrayAttr>(sched::kNodesAttr);
      add(op, sched::dropNode(launch.getKernel()), launch.getOutput(),
          llvm::join(llvm::to_vector(nodes.getAsValueRange<mlir::StringAttr>()),
                     ", "));
    }
    op->setAttr(sched::kRowAttr,
                builder.getI64IntegerAttr(std::ssize(rows) - 1));
  });
  return rows;
}
