//===- Check.cpp - Comparing derivatives with finite differences ----------===//

#include "Check.h"

#include "Kiln/Autodiff/Passes.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Symbols.h"
#include "Kiln/Transforms/Rewriting.h"
#include "kiln/Interpreter/Interpreter.h"

#include "mlir/Pass/PassManager.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

using namespace kiln;
using namespace kiln::autodiff;
using Tensors = SmallVector<Tensor, 0>;
using Values = SmallVector<Value>;

static Values toValues(const Terms &terms) {
  return {terms.begin(), terms.end()};
}

static Terms wrap(Emitter &emitter, ValueRange values) {
  Terms terms;
  for (Value value : values)
    terms.emplace_back(emitter, value);
  return terms;
}

namespace {
/// An entry under construction.
struct Program {
  Program() {
    context.loadDialect<KilnDialect>();
    entry = mlir::func::FuncOp::create(emitter, "run",
                                       emitter.getFunctionType({}, {}));
    module->push_back(entry);
    emitter.setInsertionPointToStart(entry.addEntryBlock());
  }

  Value addInput(ArrayRef<Dim> shape) {
    return entry.front().addArgument(
        TensorType::get(shape, emitter.getF64Type()), emitter.getLoc());
  }

  Values gradient(ValueRange outputs, ValueRange seeds, ValueRange inputs) {
    return GradientOp::create(emitter, inputs.getTypes(), outputs, seeds,
                              inputs)
        .getResults();
  }

  Values tangent(ValueRange outputs, ValueRange inputs, ValueRange directions) {
    return TangentOp::create(emitter, outputs.getTypes(), outputs, inputs,
                             directions)
        .getResults();
  }

  bool finish(ValueRange results, bool optimized) {
    mlir::func::ReturnOp::create(emitter, results);
    entry.setType(emitter.getFunctionType(entry.front().getArgumentTypes(),
                                          results.getTypes()));
    mlir::PassManager passes(&context);
    passes.addPass(createDifferentiatePass({optimized, optimized}));
    return succeeded(passes.run(*module)) &&
           succeeded(verifySymbolScopes(entry));
  }

  Tensors run(ArrayRef<Tensor> inputs) const {
    Expected<Tensors> results = interpret(entry, inputs);
    if (!results)
      throw std::runtime_error(llvm::toString(results.takeError()));
    return std::move(*results);
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  Emitter emitter{mlir::UnknownLoc::get(&context), &context};
  mlir::OwningOpRef<mlir::ModuleOp> module =
      mlir::ModuleOp::create(emitter.getLoc());
  mlir::func::FuncOp entry;
};
} // namespace

/// a + factor * b.
static Tensor addScaled(const Tensor &a, double factor, const Tensor &b) {
  Tensor result(DType::F64, a.getShape());
  for (int64_t i : llvm::seq(a.getNumElements()))
    result.setFromDouble(i, a.getAsDouble(i) + factor * b.getAsDouble(i));
  return result;
}

static double innerProduct(const Tensor &a, const Tensor &b) {
  ArrayRef<double> values = a.getValues<double>();
  return std::inner_product(values.begin(), values.end(),
                            b.getValues<double>().begin(), 0.0);
}

static constexpr double kStep = 1e-6, kTolerance = 1e-6;

static void expectSlope(const char *what, const Tensor &actual,
                        const Tensor &below, const Tensor &above) {
  ASSERT_EQ(actual.getShape(), below.getShape()) << what;
  for (int64_t i : llvm::seq(actual.getNumElements())) {
    double slope = (above.getAsDouble(i) - below.getAsDouble(i)) / (2 * kStep);
    ASSERT_NEAR(actual.getAsDouble(i), slope,
                kTolerance * (1 + std::fabs(slope)))
        << what << ", element " << i;
  }
}

void autodiff::checkDerivatives(const Function &function, const Shapes &shapes,
                                Trial trial) {
  SCOPED_TRACE(testing::Message()
               << "symbolic " << trial.symbolic << ", optimized "
               << trial.optimized << ", seed " << trial.seed);
  Program program;
  Tensors inputs;
  std::mt19937 random(trial.seed);
  auto addInputs = [&] {
    Values added;
    for (ArrayRef<int64_t> sizes : shapes) {
      Shape shape;
      for (int64_t size : sizes)
        shape.push_back(trial.symbolic && size != 1
                            ? Dim::symbol("n" + std::to_string(size))
                            : size);
      added.push_back(program.addInput(shape));
      for (double &element :
           inputs.emplace_back(DType::F64, sizes).getMutableValues<double>())
        element = std::ldexp(double(random()), -31) - 1;
    }
    return added;
  };
  Values x = addInputs(), direction = addInputs();
  Term y = function(wrap(program.emitter, x));
  // The seed differs from element to element, and depends on no input.
  Value seed = apply<CosOp>(
      convert(positions(program.emitter, y.getShape()), DType::F64));

  Values dx = program.gradient(y.getValue(), seed, x);
  Values results = {y, seed, program.tangent(y.getValue(), x, direction)[0]};
  llvm::append_range(results, dx);
  llvm::append_range(results, program.gradient(dx, direction, x));
  llvm::append_range(results, program.tangent(dx, x, direction));
  ASSERT_TRUE(program.finish(results, trial.optimized));

  size_t count = shapes.size();
  auto runAt = [&](double distance) {
    Tensors moved = inputs;
    for (size_t i : llvm::seq(count))
      moved[i] = addScaled(inputs[i], distance, inputs[count + i]);
    return program.run(moved);
  };
  Tensors at = runAt(0), below = runAt(-kStep), above = runAt(kStep);
  expectSlope("tangent", at[2], below[0], above[0]);
  double forward = innerProduct(at[1], at[2]), backward = 0;
  for (size_t i : llvm::seq(count)) {
    backward += innerProduct(at[3 + i], inputs[count + i]);
    expectSlope("gradient of gradient", at[3 + count + i], below[3 + i],
                above[3 + i]);
    expectSlope("tangent of gradient", at[3 + 2 * count + i], below[3 + i],
                above[3 + i]);
  }
  EXPECT_NEAR(backward, forward, 1e-10 * (1 + std::fabs(forward)));
}

void autodiff::checkDerivatives(const Function &function,
                                const Shapes &shapes) {
  checkDerivatives(function, shapes, {false, false, 1});
  checkDerivatives(function, shapes, {true, false, 2});
  checkDerivatives(function, shapes, {true, true, 3});
}

std::vector<double> autodiff::getGradientAt(const Function &function,
                                            ArrayRef<double> point) {
  Program program;
  Value x = program.addInput(Dim(std::ssize(point)));
  Term y = function({{program.emitter, x}});
  if (!program.finish(
          program.gradient(y.getValue(), y.filledWith(1).getValue(), x), false))
    return {};
  return program.run(Tensor::fromValues(DType::F64, std::ssize(point), point))
      .front()
      .getValues<double>();
}

Term autodiff::integers(Term near, ArrayRef<int64_t> shape,
                        ArrayRef<int64_t> values) {
  Emitter &emitter = near.getEmitter();
  return {emitter,
          createConstant(emitter, emitter.getLoc(),
                         Tensor::fromValues(DType::I64, shape, values))};
}

Term autodiff::total(Term x) { return sum(x, getOtherAxes({}, x.getRank())); }

/// Fills `region` with `body`, and returns the types that it yields.
static SmallVector<mlir::Type> fillRegion(Emitter &emitter,
                                          mlir::Region &region,
                                          mlir::TypeRange arguments,
                                          function_ref<Terms(Terms)> body) {
  OpBuilder::InsertionGuard guard(emitter);
  mlir::Block *block = emitter.createBlock(
      &region, {}, arguments,
      SmallVector<Location>(arguments.size(), emitter.getLoc()));
  Values yielded = toValues(body(wrap(emitter, block->getArguments())));
  return llvm::to_vector(YieldOp::create(emitter, yielded).getOperandTypes());
}

Term autodiff::ifElse(Term condition, function_ref<Term()> onTrue,
                      function_ref<Term()> onFalse) {
  Emitter &emitter = condition.getEmitter();
  mlir::Region first, second;
  fillRegion(emitter, first, {},
             [&](const Terms &) { return Terms{onTrue()}; });
  auto types = fillRegion(emitter, second, {},
                          [&](const Terms &) { return Terms{onFalse()}; });
  auto op = IfOp::create(emitter, types, condition.getValue(),
                         emitter.getArrayAttr({}));
  op.getThenRegion().takeBody(first);
  op.getElseRegion().takeBody(second);
  return {emitter, op.getResult(0)};
}

Terms autodiff::scan(const Terms &inits, const Terms &inputs, bool reverse,
                     function_ref<Terms(Terms)> body) {
  Emitter &emitter = inputs[0].getEmitter();
  Dim length = inputs[0].getDim(0);
  SmallVector<mlir::Type> types;
  for (Term init : inits)
    types.push_back(getTensorType(init));
  for (Term input : inputs)
    types.push_back(
        getTensorType(input).withShape(input.getShape().drop_front()));
  mlir::Region region;
  types = fillRegion(emitter, region, types, body);
  for (mlir::Type &type : llvm::drop_begin(types, inits.size())) {
    Shape shape(cast<TensorType>(type).getShape());
    shape.insert(shape.begin(), length);
    type = cast<TensorType>(type).withShape(shape);
  }
  auto op = ScanOp::create(emitter, types, length, toValues(inits),
                           toValues(inputs), reverse, emitter.getArrayAttr({}));
  op.getRegion().takeBody(region);
  return wrap(emitter, op.getResults());
}

Terms autodiff::loop(Term condition, const Terms &inits,
                     function_ref<Terms(Terms)> body) {
  Emitter &emitter = condition.getEmitter();
  Values values = toValues(inits);
  auto op =
      WhileOp::create(emitter, ValueRange(values).getTypes(),
                      condition.getValue(), values, emitter.getArrayAttr({}));
  fillRegion(emitter, op.getRegion(), op.getResultTypes(), body);
  return wrap(emitter, op.getResults());
}
