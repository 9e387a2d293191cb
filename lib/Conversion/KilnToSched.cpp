//===- KilnToSched.cpp - Entries as host programs -------------------------===//

#include "Kernel.h"

#include "Kiln/Fusion/FusionPlan.h"
#include "Kiln/IR/Constants.h"
#include "Sched/IR/SchedOps.h"
#include "kiln/Conversion/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

namespace kiln {
#define GEN_PASS_DEF_KILNTOSCHED
#include "kiln/Conversion/Passes.h.inc"
} // namespace kiln

using namespace kiln;
using mlir::func::FuncOp;

namespace {

/// The kernels of a module, each of which is there once.
class KernelTable {
public:
  explicit KernelTable(mlir::ModuleOp module) : symbols(module) {}

  /// Adds `kernel` under a name made from `stem`, unless an equal one is there.
  mlir::StringAttr insert(mlir::OwningOpRef<FuncOp> kernel, StringRef stem);

private:
  mlir::SymbolTable symbols;
  DenseMap<llvm::hash_code, SmallVector<FuncOp, 1>> byHash;
  int64_t count = 0;
};

class EntryConverter {
public:
  EntryConverter(FuncOp entry, KernelTable &kernels)
      : entry(entry), kernels(kernels), builder(entry) {}
  LogicalResult run();

private:
  LogicalResult convert(Operation *op);
  LogicalResult convertFusion(FusionOp fusion);
  void launch(FusionOp fusion, Kernel &kernel, StringRef stem);
  Value getBuffer(Value tensor) { return buffers.lookup(skipReshapes(tensor)); }

  FuncOp entry;
  KernelTable &kernels;
  OpBuilder builder;
  mlir::IRMapping buffers;
};

} // namespace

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
  for (FuncOp other : byHash[hash])
    if (Equivalence::isRegionEquivalentTo(&other.getBody(), &kernel->getBody(),
                                          Equivalence::IgnoreLocations))
      return other.getNameAttr();
  byHash[hash].push_back(*kernel);
  kernel->setName((stem + "_" + Twine(count++)).str());
  return symbols.insert(kernel.release());
}

static sched::BufferType getBufferType(mlir::Type tensor) {
  return sched::BufferType::get(cast<TensorType>(tensor));
}

void EntryConverter::launch(FusionOp fusion, Kernel &kernel, StringRef stem) {
  SmallVector<Value> inputs;
  for (Value argument : kernel.inputs)
    inputs.push_back(getBuffer(
        fusion.getOperand(cast<mlir::BlockArgument>(argument).getArgNumber())));
  sched::LaunchOp::create(builder, fusion.getLoc(),
                          kernels.insert(kernel.finish(), stem).getValue(),
                          inputs, getBuffer(fusion), kernel.sizes,
                          kernel.reusable);
}

LogicalResult EntryConverter::convertFusion(FusionOp fusion) {
  if (!buffers.contains(fusion.getResult()))
    buffers.map(fusion.getResult(),
                sched::AllocOp::create(builder, fusion.getLoc(),
                                       getBufferType(fusion.getType())));
  if (fusion.getType().getNumElements() == 0)
    return success();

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
    launch(fusion, kernel, stem);
  }
  if (sequential) {
    Kernel kernel(fusion.getLoc(), getDType(fusion));
    emitLoops(kernel, sequential);
    launch(fusion, kernel, stem);
  }
  return success();
}

LogicalResult EntryConverter::convert(Operation *op) {
  if (auto fusion = dyn_cast<FusionOp>(op))
    return convertFusion(fusion);
  if (isStoredConstant(op)) {
    Value value = op->getResult(0);
    auto weight = dyn_cast<WeightOp>(op);
    std::string key =
        weight ? weight.getKey().str()
               : getWeights(op->getContext())
                     .addDerived("constant", *getConstantValue(value));
    buffers.map(value,
                sched::ConstantOp::create(builder, op->getLoc(),
                                          getBufferType(value.getType()), key));
  } else if (auto check = dyn_cast<CheckOp>(op)) {
    sched::CheckOp::create(
        builder, op->getLoc(), getBuffer(check.getCondition()),
        check.getMessage(),
        llvm::map_to_vector(check.getDetails(),
                            [&](Value detail) { return getBuffer(detail); }));
  } else if (isa<mlir::func::ReturnOp>(op)) {
    mlir::func::ReturnOp::create(builder, op->getLoc());
  } else if (!isa<ReshapeOp, RequireOp>(op)) {
    return op->emitOpError("must be in a fusion: run kiln-fuse first");
  }
  return success();
}

LogicalResult EntryConverter::run() {
  mlir::Block &graph = entry.front();
  mlir::Block *program = builder.createBlock(&graph);
  SmallVector<mlir::DictionaryAttr> attributes, resultAttributes;
  entry.getAllArgAttrs(attributes);
  entry.getAllResultAttrs(resultAttributes);

  for (Value input : graph.getArguments())
    buffers.map(input, program->addArgument(getBufferType(input.getType()),
                                            input.getLoc()));
  for (auto [output, names] :
       llvm::zip(graph.getTerminator()->getOperands(), resultAttributes)) {
    Value source = skipReshapes(output);
    if (!source.getDefiningOp<FusionOp>() || buffers.contains(source))
      return entry.emitOpError(
          "needs a fusion for each result: run kiln-fuse first");
    buffers.map(source, program->addArgument(getBufferType(output.getType()),
                                             output.getLoc()));
    mlir::NamedAttrList marked(names);
    marked.set(sched::kOutputAttr, builder.getUnitAttr());
    attributes.push_back(marked.getDictionary(builder.getContext()));
  }

  for (RequireOp require : graph.getOps<RequireOp>())
    builder.clone(*require);
  for (Operation &op : graph)
    if (failed(convert(&op)))
      return failure();

  graph.erase();
  entry.removeResAttrsAttr();
  entry.setFunctionType(
      builder.getFunctionType(program->getArgumentTypes(), {}));
  entry.setAllArgAttrs(attributes);
  return success();
}

namespace {
struct KilnToSched : impl::KilnToSchedBase<KilnToSched> {
  void runOnOperation() override {
    KernelTable kernels(getOperation());
    for (FuncOp entry : llvm::to_vector(getOperation().getOps<FuncOp>()))
      if (failed(EntryConverter(entry, kernels).run()))
        return signalPassFailure();
  }
};
} // namespace
