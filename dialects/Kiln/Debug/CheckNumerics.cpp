//===- CheckNumerics.cpp - Fails a call at the first NaN or infinity ------===//
//
// Only the tensors between nodes are checked, since a decomposition may compute
// what it then selects away. A checked tensor holds an infinity only if that
// was excused, so one that does is in turn the excuse of the nodes that read
// it.
//
//===----------------------------------------------------------------------===//

#include "Kiln/Debug/Masks.h"
#include "Kiln/Debug/Nodes.h"
#include "Kiln/Debug/Passes.h"
#include "Kiln/IR/Backward.h"
#include "Kiln/IR/BlockWeights.h"
#include "Kiln/IR/CheckMessage.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/DeadOps.h"
#include "Kiln/IR/Quantization.h"
#include "Kiln/IR/Search.h"
#include "Kiln/IR/Signature.h"
#include "Kiln/Transforms/Rewriting.h"
#include "kiln/Support/Text.h"
#include "kiln/Training/Options.h"

#include <cmath>

namespace kiln {
#define GEN_PASS_DEF_CHECKNUMERICS
#include "Kiln/Debug/Passes.h.inc"
} // namespace kiln

using namespace kiln;
using mlir::func::FuncOp;

namespace {
/// What is known of a float tensor.
struct State {
  /// A bool scalar that is true if the tensor may hold infinities, or null.
  Value excuse = {};
  /// Whether each element is one of a tensor that has passed.
  bool isChecked = false;
  /// Whether it may have a mask's lowest number, which overflows in a sum.
  bool hasLowest = false;
  /// Whether it follows from a gradient under loss scaling. An overflow there
  /// is how the step finds its scale.
  bool mayOverflow = false;
};

class Checker {
public:
  Checker(FuncOp entry, const mlir::SymbolTable &variables);
  void run();

private:
  void visit(ArrayRef<Operation *> ops);
  State merge(Operation *op);
  State mergeRegions(Operation *op);
  State inspectWeight(Value value, StringRef key, const Tensor &stored);
  State checkSource(Value value, const Twine &subject, Value excuse);
  State checkVariable(ReadOp read);
  void checkResult(Value value, State &state);

  /// Returns whether the tensor has an infinity.
  Value emitChecks(Value value, Value excuse, const Twine &subject,
                   Location location);
  void emitCheck(Value condition, const Twine &message, Location location);
  Value getExtreme(Combiner combiner, Value value);
  Value compareWithInfinity(Predicate predicate, Value scalar);
  Value either(Value a, Value b);

  FuncOp entry;
  const mlir::SymbolTable &variables;
  llvm::DenseSet<Value> softmaxFeeds;
  mlir::ImplicitLocOpBuilder builder;
  Value always;
  bool scalesLoss;
  DenseMap<Value, State> states;
};
} // namespace

Checker::Checker(FuncOp entry, const mlir::SymbolTable &variables)
    : entry(entry), variables(variables), softmaxFeeds(findSoftmaxFeeds(entry)),
      builder(entry.getLoc(), entry.getBody()),
      always(createSplat(builder, entry.getLoc(), {},
                         Tensor::scalar(DType::Bool, 1))),
      scalesLoss(readsVariable(entry, kLossScaleVariable)) {}

//===----------------------------------------------------------------------===//
// The ops that check
//===----------------------------------------------------------------------===//

Value Checker::either(Value a, Value b) {
  if (!a || b == always)
    return b;
  return !b || a == b || a == always ? a : OrOp::create(builder, a, b);
}

/// It is NaN if any element is.
Value Checker::getExtreme(Combiner combiner, Value value) {
  return getRank(value) == 0
             ? value
             : ReduceOp::create(builder, combiner, value,
                                getOtherAxes({}, getRank(value)));
}

Value Checker::compareWithInfinity(Predicate predicate, Value scalar) {
  return CompareOp::create(
      builder, predicate, scalar,
      createSplat(builder, builder.getLoc(), getTensorType(scalar), HUGE_VAL));
}

void Checker::emitCheck(Value condition, const Twine &message,
                        Location location) {
  std::string pattern = escapeBraces(message.str()) + " (--check-numerics)";
  CheckOp::create(builder, location, condition, pattern, ValueRange());
}

Value Checker::emitChecks(Value value, Value excuse, const Twine &subject,
                          Location location) {
  Value peak = getExtreme(Combiner::Max, AbsOp::create(builder, value));
  emitCheck(compareWithInfinity(Predicate::LE, peak), subject + " holds a NaN",
            location);
  if (excuse != always)
    emitCheck(either(compareWithInfinity(Predicate::LT, peak), excuse),
              subject + " holds an infinity", location);
  return excuse ? compareWithInfinity(Predicate::EQ, peak) : Value();
}

//===----------------------------------------------------------------------===//
// Inputs, weights and variables
//===----------------------------------------------------------------------===//

State Checker::checkSource(Value value, const Twine &subject, Value excuse) {
  // A mask that is given at run time may hold -inf.
  bool isMask = !excuse && softmaxFeeds.contains(value);
  if (isMask)
    excuse =
        compareWithInfinity(Predicate::LT, getExtreme(Combiner::Max, value));
  return {.excuse = emitChecks(value, excuse, subject, builder.getUnknownLoc()),
          .isChecked = true,
          .hasLowest = isMask};
}

State Checker::inspectWeight(Value value, StringRef key, const Tensor &stored) {
  Extremes found(stored);
  if (found.nan || (found.infinity &&
                    !isMaskOrBound(value, found, softmaxFeeds.contains(value))))
    emitCheck(NotOp::create(builder, always),
              "the weight " + quote(key) + " holds " +
                  (found.nan ? "a NaN" : "an infinity") + " at " +
                  describePosition(stored.getShape(),
                                   found.nan ? *found.nan : *found.infinity),
              builder.getUnknownLoc());
  return {.excuse = found.infinity ? always : Value(),
          .isChecked = true,
          .hasLowest = found.hasLowest};
}

State Checker::checkVariable(ReadOp read) {
  StringRef name = read.getVariable();
  auto variable = variables.lookup<VariableOp>(name);
  std::optional<Extremes> start;
  if (auto fill = llvm::dyn_cast_if_present<mlir::DenseElementsAttr>(
          variable.getFillAttr()))
    start.emplace(toTensor(fill));
  else if (const Tensor *stored = getWeights(entry.getContext()).find(name))
    start.emplace(*stored);
  bool isMeant = start && start->infinity &&
                 isMaskOrBound(read, *start, softmaxFeeds.contains(read));
  State state = checkSource(
      read,
      (variable.getInternal() ? "the variable " : "the weight ") + quote(name),
      isMeant ? always : Value());
  state.hasLowest = start && start->hasLowest;
  return state;
}

//===----------------------------------------------------------------------===//
// Nodes
//===----------------------------------------------------------------------===//

/// The state of a constant of the model's code. Only a NaN there is suspect.
static State inspectConstant(ConstantOp op, Value always) {
  Extremes found(toTensor(cast<mlir::DenseElementsAttr>(op.getValue())));
  return {.excuse = found.infinity ? always : Value(),
          .isChecked = !found.nan,
          .hasLowest = found.hasLowest};
}

State Checker::merge(Operation *op) {
  // Checking what is dequantized would only store it as floats.
  State state = {.isChecked = onlyMovesElements(op) ||
                              isa<DequantizeOp, DequantizeBlocksOp>(op),
                 .mayOverflow = scalesLoss && isBackward(op->getLoc())};
  for (mlir::OpOperand &operand : op->getOpOperands()) {
    State source = states.lookup(operand.get());
    state.mayOverflow |= source.mayOverflow;
    if (!isFloat(getDType(operand.get())))
      continue;
    state.isChecked &= source.isChecked;
    if (passesInfinity(operand)) {
      state.excuse = either(state.excuse, source.excuse);
      state.hasLowest |= source.hasLowest;
    }
  }
  if (state.hasLowest && isa<AddOp, ConvertOp, LogSoftmaxOp>(op))
    state.excuse = always;
  return state;
}

/// What may be so of the arguments and results of a branch or loop.
State Checker::mergeRegions(Operation *op) {
  State state = merge(op);
  op->walk([&](Operation *user) {
    for (Value operand : user->getOperands()) {
      State source = states.lookup(operand);
      if (auto constant = operand.getDefiningOp<ConstantOp>();
          constant && isFloat(getDType(operand)))
        source = inspectConstant(constant, always);
      else if (auto weight = operand.getDefiningOp<WeightOp>();
               weight && op->isAncestor(weight) && isFloat(getDType(operand)))
        if (std::optional<Tensor> stored = getConstantValue(operand);
            stored && Extremes(*stored).infinity)
          source.excuse = always;
      state.excuse = either(state.excuse, source.excuse);
      state.hasLowest |= source.hasLowest;
    }
  });
  return state;
}

/// As exporters do after a softmax, whose rows may be masked whole.
static bool isTestedForNaN(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation *user) {
    return isa<CompareOp>(user) && user->getOperand(0) == user->getOperand(1);
  });
}

void Checker::checkResult(Value value, State &state) {
  if (!isFloat(getDType(value)) || state.isChecked || state.mayOverflow ||
      !leavesItsNode(value) || isTestedForNaN(value) ||
      value.getDefiningOp<ConstantOp>())
    return;
  Location location = value.getLoc();
  std::string subject =
      isBackward(location) ? "the gradient of this node" : "its result";
  if (getNodeName(location).empty())
    subject = (isBackward(location) ? "the gradient of the op at "
                                    : "the result of the op at ") +
              getFilePlace(location);
  state.excuse = emitChecks(value, state.excuse, subject, location);
  state.isChecked = true;
}

/// The ops of `block` before any check is added to them.
static SmallVector<Operation *> listOps(mlir::Block &block) {
  return llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
}

void Checker::visit(ArrayRef<Operation *> ops) {
  for (Operation &op : llvm::make_pointee_range(ops)) {
    builder.setInsertionPoint(&op);
    builder.setLoc(op.getLoc());
    State state = op.getNumRegions() > 0 ? mergeRegions(&op) : merge(&op);
    for (mlir::Region &region : op.getRegions()) {
      for (Value argument : region.getArguments())
        states[argument] = state;
      visit(listOps(region.front()));
      // Two masks that are added in there may have overflowed.
      for (Value yielded : region.front().back().getOperands())
        if (State last = states.lookup(yielded); last.hasLowest && last.excuse)
          state.excuse = always;
    }
    builder.setInsertionPointAfter(&op);
    builder.setLoc(op.getLoc());
    for (Value result : op.getResults()) {
      State own = state;
      if (isFloat(getDType(result))) {
        if (auto constant = dyn_cast<ConstantOp>(op))
          own = inspectConstant(constant, always);
        else if (auto read = dyn_cast<ReadOp>(op))
          own = checkVariable(read);
        else if (auto weight = dyn_cast<WeightOp>(op))
          if (std::optional<Tensor> stored = getConstantValue(result))
            own = inspectWeight(result, weight.getKey(), *stored);
      }
      checkResult(result, own);
      states[result] = own;
    }
  }
}

void Checker::run() {
  SmallVector<Operation *> ops = listOps(entry.front());
  for (auto [input, spec] :
       llvm::zip(entry.getArguments(), getSignature(entry).inputs)) {
    builder.setLoc(input.getLoc());
    if (isFloat(spec.type) && !input.use_empty())
      states[input] = checkSource(input, "the input " + quote(spec.name), {});
  }
  visit(ops);
}

namespace {
struct CheckNumerics : impl::CheckNumericsBase<CheckNumerics> {
  void runOnOperation() override {
    mlir::SymbolTable variables(getOperation());
    for (FuncOp entry : getOperation().getOps<FuncOp>()) {
      Checker(entry, variables).run();
      eraseDeadOps(entry);
    }
  }
};
} // namespace
