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
using Equivalence = mlir::OperationEquivalence;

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

static llvm::hash_code hashOps(Operation *root) {
  llvm::hash_code hash = 0;
  root->walk([&](Operation *op) {
    hash = llvm::hash_combine(
        hash, Equivalence::computeHash(op, Equivalence::ignoreHashValue,
                                       Equivalence::ignoreHashValue,
                                       Equivalence::IgnoreLocations));
  });
  return hash;
}

mlir::StringAttr KernelTable::insert(mlir::OwningOpRef<FuncOp> kernel,
                                     StringRef stem) {
  llvm::hash_code hash = hashOps(*kernel);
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

Value KernelTable::storeScalar(OpBuilder &builder, ConstantOp splat) {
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

KernelTable::Lowered KernelTable::lower(FusionOp fusion) {
  Lowered result = {fusion, {}};
  StringRef stem = chooseStem(fusion);
  auto launch = [&](Kernel &kernel) {
    result.launches.push_back({insert(kernel.finish(), stem), kernel.inputs,
                               kernel.sizes, kernel.reusable});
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
  return result;
}

/// Whether `a` and `b` would be lowered alike. Of its ops' locations, lowering
/// reads only the devices.
static bool areAlike(FusionOp a, FusionOp b) {
  auto agree = [](Operation &x, Operation &y) {
    return isOnGPU(&x) == isOnGPU(&y);
  };
  return agree(*a, *b) && llvm::equal(*a.getBody(), *b.getBody(), agree) &&
         Equivalence::isRegionEquivalentTo(&a.getRegion(), &b.getRegion(),
                                           Equivalence::IgnoreLocations);
}

FailureOr<SmallVector<Operation *>>
KernelTable::emitLaunches(OpBuilder &builder, FusionOp fusion,
                          ValueRange inputs, Value output) {
  SmallVector<Operation *> launches;
  if (fusion.getType().getNumElements() == 0)
    return launches;
  if (failed(verifyWidened(fusion)))
    return failure();
  Lowered &known = lowered[llvm::hash_combine(
      hashOps(fusion), llvm::hash_combine_range(fusion.getOperandTypes()))];
  if (!known.fusion || !areAlike(known.fusion, fusion))
    known = lower(fusion);

  SmallVector<SmallVector<Value>> buffers;
  for (const Launch &launch : known.launches)
    buffers.push_back(llvm::map_to_vector(launch.inputs, [&](Value input) {
      auto argument = dyn_cast<mlir::BlockArgument>(input);
      return argument ? inputs[argument.getArgNumber()]
                      : storeScalar(builder, input.getDefiningOp<ConstantOp>());
    }));
  for (auto [launch, used] : llvm::zip_equal(known.launches, buffers))
    launches.push_back(sched::LaunchOp::create(
        builder, fusion.getLoc(), launch.kernel.getValue(), used, output,
        launch.sizes, launch.reusable));
  return launches;
}
