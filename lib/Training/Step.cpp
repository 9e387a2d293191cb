//===- Step.cpp - Turns an entry into a training step ---------------------===//

#include "kiln/Training/Step.h"

#include "Kiln/IR/Signature.h"
#include "Sharding.h"
#include "kiln/Builder/Ops.h"
#include "kiln/Training/Losses.h"
#include "kiln/Training/Optimizer.h"
#include "kiln/Training/Weights.h"

#include "llvm/ADT/StringSet.h"

using namespace kiln;
using namespace kiln::build;

static Expr addLabels(Builder &builder, const Signature &signature, DType type,
                      ArrayRef<Dim> shape) {
  SmallVector<StringRef> symbols;
  for (Dim size : shape)
    size.collectSymbols(symbols);
  for (StringRef symbol : symbols)
    if (!llvm::is_contained(signature.dims, symbol))
      fail("its shape depends on data, so labels cannot be shaped like it; "
           "compute the loss in the model, and name that with --loss");
  std::string name = kLabelsName.str();
  while (llvm::any_of(signature.inputs, [&](const TensorSpec &input) {
    return input.name == name;
  }))
    name += '_';
  return builder.addInput(name, type, shape);
}

/// Softmax twice still trains, but badly and with no sign of why.
static void expectLogits(Expr output) {
  Operation *source = output.getValue().getDefiningOp();
  if (llvm::isa_and_present<SoftmaxOp>(source))
    fail("it holds the probabilities from the softmax '",
         getNodeName(source->getLoc()),
         "', but cross-entropy takes logits; name that node's input with "
         "--loss-on");
}

/// Replaces the entry's output by the loss.
static void addLoss(mlir::func::FuncOp entry, const TrainingOptions &options) {
  LossKind kind = options.loss;
  Signature signature = getSignature(entry);
  Builder builder(entry);
  Expr output = builder.takeOutputs().front(), loss;
  try {
    if (!isFloat(output.getDType()))
      fail("it has type ", output.getDType(), ", not a floating-point one");
    Expr labels;
    if (kind == LossKind::CrossEntropy) {
      expectRankAtLeast(output, 1, "the logits");
      if (options.tensor.empty())
        expectLogits(output);
      labels = addLabels(builder, signature, DType::I64,
                         output.getShape().drop_back());
    } else if (kind == LossKind::MeanSquaredError) {
      labels =
          addLabels(builder, signature, output.getDType(), output.getShape());
    }
    builder.setNode(kLossName);
    loss = kind == LossKind::CrossEntropy ? crossEntropy(output, labels)
           : kind == LossKind::MeanSquaredError
               ? meanSquaredError(output, labels)
               : reduceAll(Combiner::Add, widen(output));
  } catch (const BuildError &error) {
    fail("--loss: cannot take a loss on '", signature.outputs.front().name,
         "': ", error.what());
  }
  builder.addOutput(kLossName, loss);
  builder.finish();
}

/// Leaves the weights that the loss has a gradient by.
static void dropUnreached(mlir::func::FuncOp entry,
                          SmallVectorImpl<std::string> &keys) {
  llvm::StringSet<> reached;
  for (Value source :
       getDifferentiableSources(entry.front().getTerminator()->getOperand(0))) {
    if (auto weight = source.getDefiningOp<WeightOp>())
      reached.insert(weight.getKey());
    if (auto read = source.getDefiningOp<ReadOp>())
      reached.insert(read.getVariable());
  }
  if (llvm::none_of(keys, [&](StringRef key) { return reached.contains(key); }))
    fail("the loss depends on none of the weights to train, which are ",
         listNames(keys));
  llvm::erase_if(keys, [&](StringRef key) { return !reached.contains(key); });
}

/// An importer makes variables of running statistics. Another use of such a
/// weight would change with them, which the model cannot have meant.
static void refuseSharedStatistics(mlir::func::FuncOp entry) {
  llvm::StringSet<> written;
  entry.walk([&](WriteOp op) { written.insert(op.getVariable()); });
  entry.walk([&](WeightOp op) {
    if (written.contains(op.getKey()) && !op->use_empty())
      fail("the running statistic '", op.getKey(),
           "' is also used as another weight, as happens when an exporter "
           "merges equal weights; export the model without optimizing it");
  });
}

void build::makeTrainingStep(mlir::func::FuncOp entry,
                             const TrainingOptions &options) {
  if (entry.getNumResults() != 1) {
    SmallVector<std::string> names;
    for (const TensorSpec &output : getSignature(entry).outputs)
      names.push_back(output.name);
    fail("--loss: the model has the outputs ", listNames(names),
         "; say with --loss-on which one the loss is on");
  }
  refuseSharedStatistics(entry);
  addLoss(entry, options);
  SmallVector<std::string> keys = chooseTrainable(entry, options);
  dropUnreached(entry, keys);
  auto module = entry->getParentOfType<mlir::ModuleOp>();
  makeVariables(module, keys);
  if (options.isDistributed)
    shardBatch(entry);

  mlir::SymbolTable symbols(module);
  SmallVector<VariableOp> variables;
  for (const std::string &key : keys)
    variables.push_back(symbols.lookup<VariableOp>(key));
  Builder builder(entry);
  Expr loss = builder.takeOutputs().front();
  builder.setNode(kLossName);
  loss = minimize(loss, variables, options.optimizer, options.isDistributed);
  builder.setNode(kLossName);
  builder.addOutput(kLossName, convert(loss, DType::F32));
  builder.finish();
}
