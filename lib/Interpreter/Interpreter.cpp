//===- Interpreter.cpp - Running a function op by op ----------------------===//

#include "kiln/Interpreter/Interpreter.h"

#include "Execution.h"
#include "Kiln/IR/AllReduce.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Extern.h"
#include "Kiln/IR/Signature.h"
#include "Wide.h"
#include "kiln/Shape/Complexity.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace kiln;
using namespace kiln::interpreter;

int64_t interpreter::evaluateDim(Dim dim, const SymbolValues &symbols) {
  return dim.evaluate([&](StringRef symbol) { return symbols.lookup(symbol); });
}

Sizes interpreter::evaluateDims(ArrayRef<Dim> dims,
                                const SymbolValues &symbols) {
  return llvm::map_to_vector(
      dims, [&](Dim dim) { return evaluateDim(dim, symbols); });
}

Error interpreter::makeNodeError(Operation *op, const Twine &message) {
  StringRef node = getNodeName(op->getLoc());
  return node.empty() ? makeError(message)
                      : makeError("node '" + node + "': " + message);
}

Error interpreter::makeSizeError(Operation *op) {
  return makeNodeError(op, op->getName().getStringRef() +
                               " is not valid for these input sizes");
}

/// Fills in the "{N}" and "{{" of a check's message.
static std::string formatMessage(StringRef message, ArrayRef<int64_t> details) {
  std::string text;
  while (!message.empty()) {
    StringRef rest = message;
    size_t index = 0;
    if (rest.consume_front("{") && !rest.consumeInteger(10, index) &&
        rest.consume_front("}") && index < details.size()) {
      text += std::to_string(details[index]);
      message = rest;
    } else {
      text += message.front();
      message = message.drop_front(message.starts_with("{{") ? 2 : 1);
    }
  }
  return text;
}

Error kiln::runRequire(RequireOp op, const SymbolValues &symbols) {
  if (compare(op.getPredicate(), evaluateDim(op.getLhs(), symbols),
              evaluateDim(op.getRhs(), symbols)))
    return Error::success();
  return makeNodeError(
      op,
      formatMessage(op.getMessage(), evaluateDims(op.getDetails(), symbols)));
}

Error interpreter::runCheck(CheckOp op, ArrayRef<Tensor> operands) {
  if (operands[0].getAsInteger(0))
    return Error::success();
  Sizes details;
  for (const Tensor &detail : operands.drop_front())
    details.push_back(detail.getAsInteger(0));
  return makeNodeError(op, formatMessage(op.getMessage(), details));
}

/// Whether what the verifier cannot prove of symbolic sizes holds of these. It
/// does unless the graph lacks a `require`.
static bool hasValidSizes(Operation *op, const SymbolValues &symbols) {
  auto shapeOf = [&](Value value) {
    return evaluateDims(getShape(value), symbols);
  };
  auto overflows = [&](Dim size) {
    return mayOverflow(size, [&](StringRef symbol) {
      return Interval{symbols.lookup(symbol), symbols.lookup(symbol)};
    });
  };
  if (llvm::any_of(getShape(op->getResult(0)), overflows))
    return false;
  Sizes shape = shapeOf(op->getResult(0));
  if (!getCheckedByteSize(getDType(op->getResult(0)), shape))
    return false;
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    return count(shape) == count(shapeOf(reshape.getInput()));
  if (auto pad = dyn_cast<PadOp>(op))
    return llvm::all_of(llvm::concat<const Dim>(pad.getLow(), pad.getHigh()),
                        [&](Dim d) { return evaluateDim(d, symbols) >= 0; });
  auto slice = dyn_cast<SliceOp>(op);
  if (!slice || count(shape) == 0)
    return true;
  Sizes starts = evaluateDims(slice.getStarts(), symbols);
  Sizes extents = shapeOf(slice.getInput());
  for (auto [first, step, size, extent] :
       llvm::zip(starts, slice.getSteps(), shape, extents)) {
    __int128_t last = first + __int128_t(size - 1) * step;
    if (first < 0 || last < 0 || first >= extent || last >= extent)
      return false;
  }
  return true;
}

Expected<Tensor> interpreter::runComputation(Operation *op,
                                             ArrayRef<Tensor> operands,
                                             const SymbolValues &symbols,
                                             Evaluator evaluator) {
  if (!isPlainComputation(op) && !isa<FusionOp>(op))
    return makeNodeError(op,
                         "cannot interpret " + op->getName().getStringRef());
  if (auto weight = dyn_cast<WeightOp>(op); weight && !getConstantValue(weight))
    return makeNodeError(op, "weight '" + weight.getKey() + "' has no value");
  if (!hasValidSizes(op, symbols))
    return makeSizeError(op);
  return evaluator(op, operands, symbols);
}

bool kiln::isPlainComputation(Operation *op) {
  return llvm::isa_and_present<KilnDialect>(op->getDialect()) &&
         op->getNumResults() == 1 && op->getNumRegions() == 0 &&
         !isa<ReadOp, ExternOp, AllReduceOp, OpaqueOp, StopGradientOp,
              GradientOp, TangentOp>(op);
}

Tensor kiln::evaluate(Operation *op, ArrayRef<Tensor> operands,
                      const SymbolValues &symbols) {
  TensorType type = getTensorType(op->getResult(0));
  Evaluation e = {op, operands, symbols, type.getDType(),
                  evaluateDims(type.getShape(), symbols)};
  if (llvm::is_contained(e.shape, 0))
    return Tensor(e.type, e.shape);
  if (auto fusion = dyn_cast<FusionOp>(op))
    return llvm::cantFail(
        Execution(symbols, {}).run(*fusion.getBody(), operands))[0];
  for (auto *family : {evaluateElementwise, evaluateDataOp, evaluateReduction,
                       evaluateComposite})
    if (std::optional<Tensor> result = family(e))
      return std::move(*result);
  llvm_unreachable("an op has no meaning in the interpreter");
}

/// Takes the open dimensions that `input` is the first to give.
static Error bindInput(const TensorSpec &spec, const Tensor &input,
                       SymbolValues &symbols) {
  for (auto [dim, size] : llvm::zip(spec.shape, input.getShape()))
    if (std::optional<StringRef> symbol = dim.asSymbol())
      symbols.try_emplace(*symbol, size);
  Sizes expected = evaluateDims(spec.shape, symbols);
  if (input.getDType() == spec.type && input.getShape() == ArrayRef(expected))
    return Error::success();
  std::string needed = getName(spec.type).str() + toString(spec.shape);
  if (!asConstants(spec.shape) && std::ssize(expected) == input.getRank())
    needed += ", which here is " + describeTensor(spec.type, expected);
  return makeError("input '" + spec.name + "' is " +
                   describeTensor(input.getDType(), input.getShape()) +
                   ", but the model needs " + needed);
}

Expected<Tensors> kiln::interpret(mlir::func::FuncOp entry,
                                  ArrayRef<Tensor> inputs,
                                  VariableValues &variables) {
  return interpret(entry, inputs, variables, evaluate);
}

Expected<Tensors> kiln::interpret(mlir::func::FuncOp entry,
                                  ArrayRef<Tensor> inputs,
                                  VariableValues &variables,
                                  Evaluator evaluator) {
  Signature signature = getSignature(entry);
  if (inputs.size() != signature.inputs.size())
    return makeError("the model takes " + Twine(signature.inputs.size()) +
                     " inputs, but was given " + Twine(inputs.size()));
  SymbolValues symbols;
  for (auto [spec, input] : llvm::zip(signature.inputs, inputs))
    if (Error error = bindInput(spec, input, symbols))
      return error;
  Execution execution(std::move(symbols), variables, evaluator);
  Expected<Tensors> outputs = execution.run(entry.front(), inputs);
  if (outputs)
    variables = execution.takeVariables();
  return outputs;
}

Expected<Tensors> kiln::interpret(mlir::func::FuncOp entry,
                                  ArrayRef<Tensor> inputs) {
  auto module = entry->getParentOfType<mlir::ModuleOp>();
  VariableValues variables =
      module ? getInitialValues(module) : VariableValues();
  return interpret(entry, inputs, variables);
}

VariableValues kiln::getInitialValues(mlir::ModuleOp module) {
  VariableValues values;
  for (VariableOp op : module.getOps<VariableOp>()) {
    if (auto fill =
            llvm::dyn_cast_or_null<mlir::DenseElementsAttr>(op.getFillAttr())) {
      Tensor scalar = toTensor(fill);
      Tensor value(scalar.getDType(),
                   evaluateDims(op.getType().getShape(), {}));
      for (int64_t i : llvm::seq(value.getNumElements()))
        setRow(value, i, scalar);
      values[op.getName()] = std::move(value);
    } else if (const Tensor *stored =
                   getWeights(module.getContext()).find(op.getName())) {
      values[op.getName()] = *stored;
    }
  }
  return values;
}
