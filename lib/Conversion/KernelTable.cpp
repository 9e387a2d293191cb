//===- KernelTable.cpp - The kernels of a module --------------------------===//

#include "KernelTable.h"

#include "EmitSuppress.h"
#include "Kernel.h"

#include "Kiln/IR/Backward.h"
#include "Kiln/IR/Constants.h"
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

Value KernelTable::storeScalar(OpBuilder builder, ConstantOp splat) {
  std::string &key = scalarKeys[splat.getValue()];
  if (key.empty())
    key = getWeights(splat.getContext())
              .addDerived("constant", *getSplatValue(splat));
  return sched::ConstantOp::create(
      builder, splat.getLoc(),
      sched::BufferType::get(splat.getType().withShape({})), key);
}

/// The op of `fusion` that is not written as a nest of loops, if it has one.
static Operation *findSpecialOp(FusionOp fusion) {
  auto found = llvm::find_if(
      *fusion.getBody(), llvm::IsaPred<AttentionOp, WinogradInputOp, SuppressOp,
                                       ScatterOp, ArgSortOp, CumulateOp>);
  return found == fusion.getBody()->end() ? nullptr : &*found;
}

static void emitSpecialOp(Kernel &kernel, Operation *op, bool isForGPU) {
  if (auto attention = dyn_cast<AttentionOp>(op))
    emitAttention(kernel, attention);
  else if (auto transform = dyn_cast<WinogradInputOp>(op))
    emitWinogradInput(kernel, transform);
  else if (auto suppress = dyn_cast<SuppressOp>(op))
    emitSuppress(kernel, suppress);
  else if (isForGPU)
    emitSequentialOp(kernel, op);
  else
    emitLoops(kernel, op);
}

/// A kernel is named after its most telling op.
static StringRef chooseStem(FusionOp fusion) {
  StringRef stem = "copy";
  for (Operation &op : fusion.getBody()->without_terminator())
    if (isElementwise(&op) && stem == "copy")
      stem = "map";
    else if (!isElementwise(&op) && !isView(&op) && op.getNumOperands() > 0)
      stem = op.getName().stripDialect();
  return stem;
}

static LogicalResult verifyWidened(FusionOp fusion) {
  for (Operation &op : *fusion.getBody()) {
    auto scatter = dyn_cast<ScatterOp>(op);
    if ((isa<DotOp, ConvOp, PoolOp, ReduceOp, CumulateOp, ArgSortOp>(op) ||
         (scatter && scatter.getCombiner())) &&
        isNarrowFloat(getDType(op.getOperand(0))))
      return op.emitOpError("must be widened to f32 before it is lowered");
  }
  return success();
}

FailureOr<SmallVector<Operation *>>
KernelTable::emitLaunches(OpBuilder &builder, FusionOp fusion,
                          ValueRange inputs, Value output) {
  SmallVector<Operation *> launches;
  if (fusion.getType().getNumElements() == 0)
    return launches;
  if (failed(verifyWidened(fusion)))
    return failure();
  StringRef stem = chooseStem(fusion);
  auto launch = [&](Kernel &kernel) {
    SmallVector<Value> used;
    for (Value input : kernel.inputs)
      if (auto argument = dyn_cast<mlir::BlockArgument>(input))
        used.push_back(inputs[argument.getArgNumber()]);
      else
        used.push_back(
            storeScalar(launches.empty() ? builder : OpBuilder(launches[0]),
                        input.getDefiningOp<ConstantOp>()));
    launches.push_back(sched::LaunchOp::create(
        builder, fusion.getLoc(), insert(kernel.finish(), stem).getValue(),
        used, output, kernel.sizes, kernel.reusable));
  };

  // Before a scatter, nests copy its input.
  Operation *special = findSpecialOp(fusion);
  SmallVector<Nest, 1> nests;
  if (!special || isa<ScatterOp>(special))
    nests = buildNests(fusion);
  for (Nest &nest : nests) {
    OpenedOffsets opened = families.generalize(nest);
    Kernel kernel(fusion.getLoc(), getDType(fusion));
    emitLinalg(kernel, nest);
    for (auto [symbol, offset] : opened)
      llvm::replace(kernel.sizes, symbol, offset);
    // Later pieces may still need the input, and other parts of the output.
    if (nests.size() > 1)
      kernel.reusable.clear();
    launch(kernel);
  }
  if (special) {
    Kernel kernel(fusion.getLoc(), getDType(fusion));
    emitSpecialOp(kernel, special, isOnGPU(fusion));
    launch(kernel);
  }
  return launches;
}
