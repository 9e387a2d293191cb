//===- Builder.cpp - Builds an entry from framework-level ops -------------===//

#include "kiln/Builder/Builder.h"

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Signature.h"
#include "KnownValues.h"
#include "kiln/Builder/Ops.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/ScopeExit.h"

using namespace kiln;
using namespace kiln::build;

int64_t Expr::resolveAxis(int64_t axis) const {
  return build::resolveAxis(axis, getRank());
}

Builder::Builder(mlir::ModuleOp module, StringRef name)
    : ops(OpBuilder::atBlockEnd(module.getBody())),
      location(ops.getUnknownLoc()),
      known(std::make_unique<KnownValues>(facts)) {
  module.getContext()->getOrLoadDialect<KilnDialect>();
  entry = mlir::func::FuncOp::create(ops, location, name,
                                     ops.getFunctionType({}, {}));
  ops.setInsertionPointToStart(entry.addEntryBlock());
}

Builder::Builder(mlir::func::FuncOp finished)
    : ops(OpBuilder::atBlockEnd(&finished.front())),
      location(ops.getUnknownLoc()), entry(finished),
      known(std::make_unique<KnownValues>(facts)), isReopened(true) {
  Signature signature = getSignature(entry);
  for (const std::string &symbol : signature.dims)
    facts.declare(symbol);
  for (const TensorSpec &input : signature.inputs)
    inputNames.push_back(input.name);
  samples.resize(inputNames.size());
  for (const TensorSpec &output : signature.outputs)
    outputNames.push_back(output.name);
  Operation *terminator = entry.front().getTerminator();
  outputs = terminator->getOperands();
  terminator->erase();
  entry.removeResAttrsAttr();
  entry.removeArgAttrsAttr();
}

Builder::~Builder() = default;

Expr Builder::addInput(StringRef name, DType type, ArrayRef<Dim> shape,
                       std::optional<Tensor> sample) {
  checkShape(shape);
  for (Dim size : shape)
    if (std::optional<StringRef> symbol = size.asSymbol())
      facts.declare(*symbol);
  inputNames.push_back(name.str());
  samples.push_back(std::move(sample));
  setNode(name);
  return {*this,
          entry.front().addArgument(
              TensorType::get(shape, getElementType(ops.getContext(), type)),
              location)};
}

void Builder::addOutput(StringRef name, Expr value) {
  outputNames.push_back(name.str());
  outputs.push_back(value);
}

SmallVector<Expr> Builder::takeOutputs() {
  SmallVector<Expr> taken;
  for (Value output : std::exchange(outputs, {}))
    taken.emplace_back(*this, output);
  outputNames.clear();
  return taken;
}

void Builder::setNode(StringRef name) {
  location = mlir::NameLoc::get(ops.getStringAttr(name));
}

Expr Builder::adopt(Operation *op) {
  // A caller may go on after a failure, and nothing must meet an invalid op.
  llvm::scope_exit discard([&] { op->erase(); });
  Expr result(*this, op->getResult(0));
  known->effort.countOp();
  checkShape(result.getShape());
  std::string problem;
  mlir::ScopedDiagnosticHandler handler(
      ops.getContext(),
      [&](mlir::Diagnostic &diagnostic) { problem = diagnostic.str(); });
  if (failed(op->getName().verifyInvariants(op)))
    fail(problem);
  discard.release();
  return result;
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

Expr Builder::constant(Tensor value) {
  known->effort.countOp();
  checkShape(Shape(value.getShape()));
  return {*this, createConstant(ops, location, std::move(value))};
}

Expr Builder::weight(StringRef key, Tensor value) {
  TensorType type = getTensorType(ops.getContext(), value);
  getWeights(ops.getContext()).set(key, std::move(value));
  return create<WeightOp>(type, key);
}

Expr Builder::parameter(StringRef key, Tensor value) {
  Expr result = weight(key, std::move(value));
  known->hide(result);
  return result;
}

Expr Builder::splat(ArrayRef<Dim> shape, const Tensor &scalar) {
  known->effort.countOp();
  checkShape(shape);
  return {*this, createSplat(ops, location, shape, scalar)};
}

Expr Builder::splat(ArrayRef<Dim> shape, DType type, double value) {
  return splat(shape, Tensor::scalar(type, value));
}

Expr Builder::size(Dim value) {
  value = facts.simplify(value);
  if (std::optional<int64_t> number = value.asConstant())
    return constant(Tensor::fromValues<int64_t>(DType::I64, {}, *number));
  return create<SizeOp>(value);
}

Expr Builder::sizes(ArrayRef<Dim> values) {
  if (auto numbers = asConstants(facts.simplify(values)))
    return constant(
        Tensor::fromValues<int64_t>(DType::I64, std::ssize(values), *numbers));
  SmallVector<Expr> parts;
  for (Dim value : values)
    parts.push_back(unsqueeze(size(value), {0}));
  return concat(parts, 0);
}

//===----------------------------------------------------------------------===//
// Checks
//===----------------------------------------------------------------------===//

void Builder::addRequire(Dim a, Predicate predicate, Dim b,
                         const Message &message) {
  Shape details;
  for (const Message::Detail &detail : message.getDetails())
    details.push_back(std::get<Dim>(detail));
  RequireOp::create(ops, location, facts.simplify(a), predicate,
                    facts.simplify(b), message.getPattern(), details);
}

[[noreturn]] static void failForCertain(const Message &message) {
  BuildError error(message.str());
  error.certainFailure = message.str();
  throw std::move(error);
}

Dim Builder::requireEqual(Dim a, Dim b, const Message &message) {
  if (!facts.isEqual(a, b)) {
    if (facts.indicateAtMost(a, b) == 0 || facts.indicateAtMost(b, a) == 0)
      failForCertain(message);
    addRequire(a, Predicate::EQ, b, message);
    facts.learnEqual(a, b);
  }
  return facts.getSimpler(a, b);
}

void Builder::requireAtMost(Dim a, Dim b, const Message &message) {
  Dim holds = facts.indicateAtMost(a, b);
  if (holds == 0)
    failForCertain(message);
  if (holds == 1)
    return;
  addRequire(a, Predicate::LE, b, message);
  facts.learnNonNegative(b - a);
}

void Builder::check(Expr condition, const Message &message) {
  SmallVector<Value> details;
  for (const Message::Detail &detail : message.getDetails()) {
    const Dim *dim = std::get_if<Dim>(&detail);
    details.push_back(dim ? size(*dim).getValue() : std::get<Value>(detail));
  }
  CheckOp::create(ops, location, condition, message.getPattern(), details);
}

//===----------------------------------------------------------------------===//
// Values at compile time
//===----------------------------------------------------------------------===//

std::optional<Shape> Builder::readDims(Value value) {
  Shape dims;
  if (!isFloat(getDType(value)))
    if (std::optional<Tensor> tensor = known->getConstant(value)) {
      for (int64_t i : llvm::seq(tensor->getNumElements()))
        dims.push_back(tensor->getAsInteger(i));
      return dims;
    }
  std::optional<Fractions> elements = known->getElements(value);
  if (!elements)
    return std::nullopt;
  for (const Fraction &element : *elements) {
    if (!element.isInteger())
      return std::nullopt;
    dims.push_back(facts.simplify(element.numerator));
  }
  return dims;
}

std::optional<Tensor> Builder::tryGetConstant(Expr value) {
  if (!known->getGuesses(value).empty())
    return std::nullopt;
  if (std::optional<Tensor> tensor = known->getConstant(value))
    return tensor;
  // Facts learned since may have made a formula constant.
  std::optional<Shape> dims = readDims(value);
  return dims ? toTensor(Fractions(dims->begin(), dims->end()),
                         getTensorType(value))
              : std::nullopt;
}

std::optional<Shape> Builder::tryGetDims(Expr value) {
  // Whoever asks has another way, which beats evaluating a huge constant.
  constexpr int64_t kMaxElements = 1 << 18;
  if (!facts.isAtMost(product(value.getShape()), kMaxElements) ||
      !known->getGuesses(value).empty())
    return std::nullopt;
  return readDims(value);
}

/// Returns the names of the inputs behind `value` that have no sample.
SmallVector<std::string> Builder::assumeSamples(Expr value) {
  // A larger input is data, and what follows from it is no shape to fix.
  constexpr int64_t kMaxSampleElements = 64;
  for (Value weight : known->revealSources(value))
    weight.getDefiningOp()->setAttr(kBakedAttr, ops.getUnitAttr());
  SmallVector<std::string> missing;
  for (mlir::BlockArgument input : known->getUnknownInputs(value)) {
    const std::optional<Tensor> &sample = samples[input.getArgNumber()];
    if (sample && sample->getNumElements() <= kMaxSampleElements)
      known->assume(input, *sample);
    else
      missing.push_back(inputNames[input.getArgNumber()]);
  }
  return missing;
}

void Builder::requireSamples(Expr value, const Twine &what) {
  SmallVector<std::string> missing = assumeSamples(value);
  if (!missing.empty())
    fail(what, " must be known at compile time, but depends on the value of ",
         missing.size() == 1 ? "input " : "inputs ", listNames(missing),
         "; give it with --const ", missing.front(), "=FILE.npy");
}

void Builder::checkGuesses(Expr value) {
  for (Value guess : known->getGuesses(value)) {
    std::optional<Shape> dims = readDims(guess);
    if (!dims || !checkedGuesses.insert(guess).second)
      continue;
    Expr computed = flatten(convert({*this, guess}, DType::I64));
    check(reduceAll(Combiner::Min, equal(computed, sizes(*dims))),
          Message("a size that the model computes in floating point does not "
                  "round to ",
                  *dims,
                  " as exact arithmetic does; fix the open dimensions "
                  "with --dim"));
  }
}

static void checkFolded(KnownValues &known, Value value, const Twine &what) {
  if (const Limit *limit = known.getPassedLimit(value))
    fail(what, " must be known at compile time, but needs ", limit->describe());
}

Tensor Builder::getConstant(Expr value, const Twine &what) {
  requireSamples(value, what);
  std::optional<Tensor> tensor = tryGetConstant(value);
  checkFolded(*known, value, what);
  if (!tensor && !known->getRunTimeSources(value).empty())
    fail(what,
         " must be known at compile time, but comes from a branch or loop");
  if (!tensor)
    failOnOpenDims(what);
  return *tensor;
}

Shape Builder::getDims(Expr value, const Twine &what) {
  if (!isInteger(value.getDType()))
    fail(what, " must hold integers, but has type ", value.getDType());
  if (product(value.getShape()).asConstant().value_or(0) > limits::kParts.most)
    fail(what, " must be a short list, but has shape ", value.getShape());
  SmallVector<Value> sources = known->getRunTimeSources(value);
  if (sources.empty()) {
    requireSamples(value, what);
  } else {
    // Binding the sources first keeps relations such as `end = start + 1`.
    for (Value source : sources)
      bindElements({*this, source});
    assumeSamples(value);
    if (!readDims(value))
      bindElements(value);
  }
  std::optional<Shape> dims = readDims(value);
  checkFolded(*known, value, what);
  if (!dims)
    failOnOpenDims(what);
  checkGuesses(value);
  return *dims;
}
