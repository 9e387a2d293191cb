//===- Optimizer.cpp - Updates variables from their gradients -------------===//

#include "kiln/Training/Optimizer.h"

#include "Kiln/IR/AllReduce.h"
#include "LossScale.h"
#include "kiln/Builder/Ops.h"
#include "kiln/Builder/Variables.h"
#include "kiln/Training/Losses.h"

#include <cmath>

using namespace kiln;
using namespace kiln::build;

void build::checkOptions(const OptimizerOptions &options) {
  auto expect = [](bool holds, const char *message) {
    if (!holds)
      fail(message);
  };
  auto isAmount = [](double x) { return x >= 0 && std::isfinite(float(x)); };
  auto isFraction = [](double x) { return x >= 0 && x < 1; };
  expect(isAmount(options.learningRate),
         "the learning rate must be finite and not negative");
  expect(isAmount(options.weightDecay.value_or(0)),
         "the weight decay must be finite and not negative");
  expect(options.clipNorm.value_or(1) > 0,
         "the norm that gradients are clipped to must be above 0");
  expect(isFraction(options.beta1) && isFraction(options.beta2),
         "each beta must be at least 0 and below 1");
  expect(isAmount(options.epsilon), "epsilon must be finite and not negative");
  expect(isAmount(options.momentum),
         "the momentum must be finite and not negative");
}

llvm::DenseSet<Value> build::getDifferentiableSources(Value loss) {
  llvm::DenseSet<Value> sources;
  SmallVector<Value> stack;
  auto reach = [&](ValueRange values) {
    for (Value value : values)
      if (isFloat(getDType(value)) && sources.insert(value).second)
        stack.push_back(value);
  };
  reach(loss);
  while (!stack.empty()) {
    Value value = stack.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (!op || isa<StopGradientOp>(op))
      continue;
    if (auto custom = dyn_cast<CustomGradientOp>(op)) {
      reach(custom.getInputs());
      continue;
    }
    // Any operand of a branch or loop may reach any of its results.
    reach(op->getOperands());
    for (mlir::Region &region : op->getRegions())
      reach(region.front().getTerminator()->getOperands());
  }
  return sources;
}

namespace {
/// One step of an optimizer. What all variables share is computed once.
class Step {
public:
  Step(Builder &builder, const OptimizerOptions &options, StringRef prefix,
       Expr condition);

  void update(VariableOp variable, Expr value, Expr gradient);

private:
  bool isAdam() const {
    return options.kind == OptimizerKind::Adam ||
           options.kind == OptimizerKind::AdamW;
  }

  /// Writes `variable`, unless the step is skipped.
  void store(VariableOp variable, Expr value) {
    write(variable,
          condition ? where(condition, value, read(builder, variable)) : value);
  }

  /// The internal variable `role` that goes with `variable`.
  VariableOp getSlot(VariableOp variable, StringRef role, DType type);

  /// What the step takes off a variable, weight decay aside.
  Expr getChange(VariableOp variable, Expr gradient);

  Builder &builder;
  const OptimizerOptions &options;
  std::string prefix;
  Expr condition;
  double weightDecay;
  /// f64 scalars. Adam's bias corrections are in the first two.
  Expr stepSize, rootScale, shrinkage;
};
} // namespace

Step::Step(Builder &builder, const OptimizerOptions &options, StringRef prefix,
           Expr condition)
    : builder(builder), options(options), prefix(prefix), condition(condition),
      weightDecay(options.weightDecay.value_or(
          options.kind == OptimizerKind::AdamW ? 0.01 : 0)) {
  mlir::ModuleOp module = builder.getModule();
  VariableOp rate =
      declareInternal(module, (prefix + kLearningRateVariable).str(), {},
                      Tensor::scalar(DType::F32, options.learningRate));
  VariableOp steps = declareInternal(module, (prefix + kStepVariable).str(), {},
                                     Tensor(DType::I64, {}));
  Expr count = read(builder, steps) + 1;
  store(steps, count);

  stepSize = convert(read(builder, rate), DType::F64);
  shrinkage = 1 - stepSize * weightDecay;
  if (!isAdam())
    return;
  Expr power = convert(count, DType::F64);
  stepSize = stepSize / (1 - apply<PowOp>(options.beta1, power));
  rootScale = 1 / apply<SqrtOp>(1 - apply<PowOp>(options.beta2, power));
}

VariableOp Step::getSlot(VariableOp variable, StringRef role, DType type) {
  return declareInternal(
      builder.getModule(),
      (prefix + "kiln." + role + "." + variable.getName()).str(),
      variable.getType().getShape(), Tensor(type, {}));
}

Expr Step::getChange(VariableOp variable, Expr gradient) {
  DType type = gradient.getDType();
  Expr size = convert(stepSize, type);
  if (options.kind == OptimizerKind::SGD)
    return gradient * size;
  if (options.kind == OptimizerKind::Momentum) {
    VariableOp slot = getSlot(variable, "momentum", type);
    Expr velocity = read(builder, slot) * options.momentum + gradient;
    store(slot, velocity);
    return velocity * size;
  }
  VariableOp first = getSlot(variable, "average", type);
  VariableOp second = getSlot(variable, "square_average", type);
  Expr average = read(builder, first);
  average = average + (gradient - average) * (1 - options.beta1);
  Expr square = read(builder, second) * options.beta2 +
                gradient * (1 - options.beta2) * gradient;
  store(first, average);
  store(second, square);
  return average * size /
         (apply<SqrtOp>(square) * convert(rootScale, type) + options.epsilon);
}

void Step::update(VariableOp variable, Expr value, Expr gradient) {
  DType stored = value.getDType(), type = gradient.getDType();
  // A 16-bit float would round most updates away. What it cannot hold is kept
  // beside it, so that the two add up to an f32.
  VariableOp remainder;
  if (isNarrowFloat(stored)) {
    remainder = getSlot(variable, "remainder", type);
    value = widen(value) + read(builder, remainder);
  }
  if (weightDecay != 0 && options.kind == OptimizerKind::AdamW)
    value = value * convert(shrinkage, type);
  else if (weightDecay != 0)
    gradient = gradient + value * weightDecay;
  value = value - getChange(variable, gradient);

  Expr rounded = convert(value, stored);
  store(variable, rounded);
  if (remainder)
    store(remainder, value - widen(rounded));
}

static void checkFinite(Expr scalar, StringRef message) {
  scalar.getBuilder().check(apply<AbsOp>(scalar) < HUGE_VAL, Message(message));
}

static void clipByNorm(MutableArrayRef<Expr> gradients, double limit,
                       Expr condition) {
  Expr total;
  for (Expr gradient : gradients) {
    Expr sum =
        convert(reduceAll(Combiner::Add, gradient * gradient), DType::F64);
    total = total ? total + sum : sum;
  }
  if (condition)
    total = where(condition, total, 0);
  checkFinite(total, "the norm of the gradients is not finite; lower the "
                     "learning rate, or look for extreme values in the data");
  Expr scale = apply<MinOp>(limit / (apply<SqrtOp>(total) + 1e-6), 1);
  for (Expr &gradient : gradients)
    gradient = gradient * convert(scale, gradient.getDType());
}

Expr build::checkLoss(Expr loss) {
  if (!isFloat(loss.getDType()))
    fail("the loss must be floating-point, but has type ", loss.getDType());
  loss = reduceAll(Combiner::Add, widen(loss));
  // It is checked in f32, as the host gets it.
  checkFinite(convert(loss, DType::F32),
              "the loss is not finite; lower the learning rate, or look for "
              "NaN and infinity in the data");
  return loss;
}

void build::applyGradients(ArrayRef<VariableOp> variables,
                           ArrayRef<Expr> values, SmallVector<Expr> gradients,
                           const OptimizerOptions &options, StringRef prefix,
                           Expr condition) {
  Builder &builder = values.front().getBuilder();
  builder.setNode("optimizer");
  llvm::transform(gradients, gradients.begin(), widen);
  if (options.clipNorm)
    clipByNorm(gradients, *options.clipNorm, condition);
  Step step(builder, options, prefix, condition);
  for (auto [variable, value, gradient] :
       llvm::zip_equal(variables, values, gradients)) {
    builder.setNode(("optimizer/" + VariableOp(variable).getName()).str());
    step.update(variable, value, gradient);
  }
}

/// Adds up the ranks' shares of the gradients, and returns the whole loss. That
/// is checked only now, so that no rank waits before its backward pass.
static Expr addShares(Expr loss, ArrayRef<VariableOp> variables,
                      MutableArrayRef<Expr> gradients) {
  Builder &builder = loss.getBuilder();
  auto addUp = [&](Expr share) {
    return builder.create<AllReduceOp>(Combiner::Add, share.getValue());
  };
  llvm::transform(gradients, gradients.begin(), widen);
  loss = checkLoss(addUp(loss));
  // Updates follow these ops, and the last weights' gradients are ready first.
  for (size_t i : llvm::reverse(llvm::seq(gradients.size()))) {
    builder.setNode(("all_reduce/" + VariableOp(variables[i]).getName()).str());
    gradients[i] = addUp(gradients[i]);
  }
  return loss;
}

Expr build::minimize(Expr loss, ArrayRef<VariableOp> variables,
                     const OptimizerOptions &options, bool isShare) {
  checkOptions(options);
  Builder &builder = loss.getBuilder();
  if (!isShare)
    loss = checkLoss(loss);

  SmallVector<StringRef> names;
  for (VariableOp variable : variables)
    names.push_back(variable.getName());
  SmallVector<Expr> all = unifyUses(builder, names);
  llvm::DenseSet<Value> sources = getDifferentiableSources(loss);
  SmallVector<VariableOp> trained;
  SmallVector<Expr> values;
  for (auto [variable, value] : llvm::zip_equal(variables, all))
    if (value && sources.erase(value)) {
      trained.push_back(variable);
      values.push_back(value);
    }
  if (trained.empty())
    fail("the loss does not depend on any variable that is to be trained");

  Expr scale = options.scalesLoss ? readLossScale(builder) : Expr();
  SmallVector<Expr> gradients =
      gradient(scale ? loss * convert(scale, loss.getDType()) : loss, values);
  if (isShare)
    loss = addShares(loss, trained, gradients);
  Expr areFinite = scale ? removeLossScale(gradients, scale) : Expr();
  applyGradients(trained, values, gradients, options, "", areFinite);
  return loss;
}
