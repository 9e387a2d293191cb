//===- Differentiate.cpp - Expanding requests for derivatives -------------===//

#include "Kiln/Autodiff/Passes.h"
#include "Kiln/Autodiff/Recompute.h"
#include "Kiln/Autodiff/Sweep.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/Passes.h"
#include "Kiln/Transforms/Rewriting.h"

#include "llvm/ADT/SetVector.h"

namespace kiln {
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "Kiln/Autodiff/Passes.h.inc"
} // namespace kiln

using namespace kiln;
using namespace kiln::autodiff;
using Values = SmallVector<Value>;

static SmallVector<Operation *> findRequests(mlir::ModuleOp module) {
  SmallVector<Operation *> requests;
  module.walk([&](Operation *op) {
    if (isa<GradientOp, TangentOp>(op))
      requests.push_back(op);
  });
  return requests;
}

static ValueRange getInputs(Operation *request) {
  if (auto gradient = dyn_cast<GradientOp>(request))
    return gradient.getInputs();
  return cast<TangentOp>(request).getInputs();
}

/// A derivative is by one value, and not by others that happen to equal it. So
/// each goes behind a pin, which no rewrite folds, merges or looks through.
static void pinInputs(mlir::ModuleOp module) {
  llvm::SetVector<Value> inputs;
  for (Operation *request : findRequests(module))
    inputs.insert_range(getInputs(request));
  OpBuilder builder(module.getContext());
  for (Value input : inputs) {
    builder.setInsertionPointAfterValue(input);
    Value pinned = pin(builder, input);
    input.replaceAllUsesExcept(pinned, pinned.getDefiningOp());
  }
}

/// An exporter may store a bound or an exponent as a weight. The rules and
/// kiln-raise-composites look for such numbers in splats.
static void inlineScalarWeights(mlir::ModuleOp module) {
  module.walk([](WeightOp op) {
    std::optional<Tensor> value = getConstantValue(op);
    if (!value || value->getNumElements() != 1)
      return;
    OpBuilder builder(op);
    op.replaceAllUsesWith(createConstant(builder, op.getLoc(), *value));
    op.erase();
  });
}

/// The rewrites that keep both weights and derivatives as they are. The
/// backward pass then has the forward one's layouts, and the composites' rules.
static mlir::OpPassManager getSimplifications() {
  mlir::OpPassManager passes(mlir::ModuleOp::getOperationName());
  auto cleanUp = [&] {
    passes.addPass(createSimplifyPass());
    passes.addPass(createDeduplicatePass());
  };
  cleanUp();
  passes.addPass(createHoistInvariantsPass());
  passes.addPass(createChooseLayoutsPass());
  cleanUp();
  passes.addPass(createRaiseCompositesPass());
  return passes;
}

static Sweep prepareSweep(Operation *request, ValueRange outputs,
                          ValueRange inputs) {
  return {OpBuilder(request),
          request->getParentOfType<mlir::func::FuncOp>().getBody(), outputs,
          inputs};
}

/// The sweep may replace a loop, which a pin keeps its seeds from noticing.
static Values pinAll(Operation *request, ValueRange values) {
  OpBuilder builder(request);
  return Values(llvm::map_range(
      values, [&](Value value) { return pin(builder, value); }));
}

/// Replaces the results of `request`. A null derivative is zero.
static void answer(Operation *request, ArrayRef<Value> derivatives) {
  Emitter emitter(request->getLoc(), request);
  for (auto [result, derivative] :
       llvm::zip(request->getResults(), derivatives))
    result.replaceAllUsesWith(orZeros(emitter, derivative, result));
}

static LogicalResult expand(GradientOp op, bool recompute) {
  Values seeds = pinAll(op, op.getSeeds());
  Sweep sweep = prepareSweep(op, op.getOutputs(), op.getInputs());
  SmallVector<Operation *> forward =
      llvm::filter_to_vector<6>(sweep.getActiveOps(), [&](Operation *active) {
        return active->getBlock() == op->getBlock() &&
               active->getNumRegions() == 0 && !isPin(active);
      });
  FailureOr<Values> gradients = sweep.run(seeds);
  if (failed(gradients))
    return failure();
  answer(op, *gradients);
  if (!recompute || seeds.empty())
    return success();

  Operation *lastPin = seeds.back().getDefiningOp();
  eraseUnusedOps(std::next(lastPin->getIterator()), op->getIterator());
  SmallVector<Operation *> backward;
  for (Operation *next = lastPin->getNextNode(); next != op;
       next = next->getNextNode())
    backward.push_back(next);
  recomputeActivations(forward, backward);
  return success();
}

/// A gradient is linear in its seeds, so its own gradient by them is the
/// Jacobian applied forward. That does not depend on the seeds' values, which
/// leaves the first sweep unused.
static LogicalResult expand(TangentOp op) {
  Emitter emitter(op.getLoc(), op);
  Values seeds;
  for (Value output : op.getOutputs())
    seeds.push_back(pin(emitter, orZeros(emitter, {}, output)));
  FailureOr<Values> gradients =
      prepareSweep(op, op.getOutputs(), op.getInputs()).run(seeds);
  if (failed(gradients))
    return failure();
  Values outputs;
  for (auto [gradient, input] : llvm::zip(*gradients, op.getInputs()))
    outputs.push_back(orZeros(emitter, gradient, input));
  Values directions = pinAll(op, op.getDirections());
  FailureOr<Values> tangents = prepareSweep(op, outputs, seeds).run(directions);
  if (succeeded(tangents))
    answer(op, *tangents);
  return tangents;
}

/// Removes the ops that only steered the sweeps, and returns whether any did.
static bool removeMarkers(mlir::ModuleOp module) {
  bool removed = false;
  module.walk([&](Operation *op) {
    if (!isPin(op) && !isa<StopGradientOp, CustomGradientOp>(op))
      return;
    op->replaceAllUsesWith(op->getOperands().take_front(op->getNumResults()));
    op->erase();
    removed = true;
  });
  return removed;
}

namespace {
struct DifferentiatePass : impl::DifferentiatePassBase<DifferentiatePass> {
  using Base::Base;

  /// Once variables are data flow, a region can run again with no effect. The
  /// pins keep what is read from a variable apart from what was written to it.
  LogicalResult prepare(mlir::ModuleOp module) {
    module.walk([](WriteOp op) {
      OpBuilder builder(op);
      op.getValueMutable().assign(pin(builder, op.getValue()));
    });
    mlir::OpPassManager passes(mlir::ModuleOp::getOperationName());
    passes.addPass(createPromoteVariablesPass());
    if (failed(runPipeline(passes, module)))
      return failure();
    pinInputs(module);
    inlineScalarWeights(module);
    passes = getSimplifications();
    return simplify ? runPipeline(passes, module) : success();
  }

  void runOnOperation() override {
    mlir::ModuleOp module = getOperation();
    if (!findRequests(module).empty() && failed(prepare(module)))
      return signalPassFailure();
    for (Operation *request : findRequests(module)) {
      auto gradient = dyn_cast<GradientOp>(request);
      if (failed(gradient ? expand(gradient, recompute)
                          : expand(cast<TangentOp>(request))))
        return signalPassFailure();
      request->erase();
    }
    // The rules emit gradients for inactive operands too.
    if (removeMarkers(module))
      llvm::for_each(module.getOps<mlir::func::FuncOp>(), eraseDeadOps);
  }
};
} // namespace
