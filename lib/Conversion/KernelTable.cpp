//===- KernelTable.cpp - The kernels of a module --------------------------===//

#include "KernelTable.h"

#include "EmitSuppress.h"
#include "Kernel.h"

#include "Kiln/IR/Backward.h"
#include "Kiln/IR/Placement.h"
#include "Sched/IR/Profile.h"
#include "Sched/IR/SchedOps.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using mlir::func::FuncOp;

/// What a kernel's name says of its node, in characters that every assembler
/// takes. Of a long name, the end tells most.
static std::string describeNode(Location location) {
  constexpr size_t kMaxLength = 80;
  std::string text = isBackward(location) ? "gradients_" : "";
  for (char c : getNodeName(location).take_back(kMaxLength))
    if (llvm::isAlnum(c) || (!text.empty() && text.back() != '_'))
      text += llvm::isAlnum(c) ? c : '_';
  StringRef node = StringRef(text).rtrim('_');
  return node.empty() ? "" : (sched::kNodeSeparator + node).str();
}

mlir::StringAttr KernelTable::insert(mlir::OwningOpRef<FuncOp> kernel,
                                     StringRef stem) {
  using Equivalence = mlir::OperationEquivalence;
  llvm::hash_code hash = 0;
  kernel->walk([&](Operation *op) {
    hash = llvm::hash_combine(
        hash, Equivalence::computeHash(op, Equivalence::ignoreHashValue,
                                       Equivalence::ignoreHashValue,
                                       Equivalence::IgnoreLocations));
  });
  bool isForGPU = isOnGPU(*kernel);
  if (isForGPU)
    (*kernel)->setAttr(sched::kGPUKernelAttr,
                       mlir::UnitAttr::get(kernel->getContext()));
  for (FuncOp other : byHash[hash])
    if (isOnGPU(other) == isForGPU &&
        Equivalence::isRegionEquivalentTo(&other.getBody(), &kernel->getBody(),
                                          Equivalence::IgnoreLocations))
      return other.getNameAttr();
  byHash[hash].push_back(*kernel);
  kernel->setName(
      (stem + "_" + Twine(count++) + describeNode(kernel->getLoc())).str());
  return symbols.insert(kernel.release());
}

LogicalResult KernelTable::emitLaunches(OpBuilder &builder, FusionOp fusion,
                                        ValueRange inputs, Value output) {
  if (fusion.getType().getNumElements() == 0)
    return success();
  auto launch = [&](Kernel &kernel, StringRef stem) {
    SmallVector<Value> used;
    for (Value argument : kernel.inputs)
      used.push_back(
          inputs[cast<mlir::BlockArgument>(argument).getArgNumber()]);
    sched::LaunchOp::create(builder, fusion.getLoc(),
                            insert(kernel.finish(), stem).getValue(), used,
                            output, kernel.sizes, kernel.reusable);
  };

  if (auto ops = fusion.getBody()->getOps<AttentionOp>(); !ops.empty()) {
    Kernel kernel(fusion.getLoc(), getDType(fusion));
    emitAttention(kernel, *ops.begin());
    launch(kernel, "attention");
    return success();
  }

  if (auto ops = fusion.getBody()->getOps<WinogradInputOp>(); !ops.empty()) {
    Kernel kernel(fusion.getLoc(), getDType(fusion));
    emitWinogradInput(kernel, *ops.begin());
    launch(kernel, "winograd_input");
    return success();
  }

  if (auto ops = fusion.getBody()->getOps<SuppressOp>(); !ops.empty()) {
    Kernel kernel(fusion.getLoc(), getDType(fusion));
    emitSuppress(kernel, *ops.begin());
    launch(kernel, "suppress");
    return success();
  }

  // A kernel is named after its most telling op.
  StringRef stem = "copy";
  Operation *sequential = nullptr;
  for (Operation &op : fusion.getBody()->without_terminator()) {
    auto scatter = dyn_cast<ScatterOp>(op);
    if ((isa<DotOp, ConvOp, PoolOp, ReduceOp, CumulateOp, ArgSortOp>(op) ||
         (scatter && scatter.getCombiner())) &&
        isNarrowFloat(getDType(op.getOperand(0))))
      return op.emitOpError("must be widened to f32 before it is lowered");
    if (isa<ScatterOp, ArgSortOp, CumulateOp>(op))
      sequential = &op;
    if (isElementwise(&op) && stem == "copy")
      stem = "map";
    else if (!isElementwise(&op) && !isView(&op) && op.getNumOperands() > 0)
      stem = op.getName().stripDialect();
  }

  SmallVector<Nest, 1> nests = buildNests(fusion);
  for (const Nest &nest : nests) {
    Kernel kernel(fusion.getLoc(), getDType(fusion));
    emitLinalg(kernel, nest);
    // Later pieces may still need the input, and other parts of the output.
    if (nests.size() > 1)
      kernel.reusable.clear();
    launch(kernel, stem);
  }
  if (sequential) {
    Kernel kernel(fusion.getLoc(), getDType(fusion));
    (isOnGPU(fusion) ? emitSequentialOp : emitLoops)(kernel, sequential);
    launch(kernel, stem);
  }
  return success();
}
