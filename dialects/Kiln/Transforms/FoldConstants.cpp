//===- FoldConstants.cpp - Evaluating ops on constants --------------------===//

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Contractions.h"
#include "Kiln/IR/Estimates.h"
#include "Kiln/IR/Quantization.h"
#include "Kiln/IR/Winograd.h"
#include "Kiln/Transforms/FoldLarge.h"
#include "Kiln/Transforms/IdempotentPass.h"
#include "Kiln/Transforms/Passes.h"
#include "Kiln/Transforms/Rewriting.h"
#include "kiln/Interpreter/Interpreter.h"

namespace kiln {
#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "Kiln/Transforms/Passes.h.inc"
} // namespace kiln

using namespace kiln;

/// A tensor may have this many elements, however few it is computed from.
static constexpr double kMaxGrownElements = 1 << 18;
/// The most multiplications to fold in one op: a fraction of a second.
static constexpr double kMaxProducts = 1 << 28;

static bool hasStaticShape(Value value) {
  return llvm::all_of(getShape(value), [](Dim size) {
    return size.isConstant() && size.getConstantTerm() >= 0;
  });
}

static Value skipBroadcast(Value value) {
  auto broadcast = value.getDefiningOp<BroadcastOp>();
  return broadcast ? broadcast.getInput() : value;
}

/// If `value` is known, the number of elements that are stored for it.
static std::optional<double> countStoredElements(Value value) {
  Value source = skipBroadcast(value);
  Operation *op = source.getDefiningOp();
  if (!op || !hasStaticShape(value))
    return std::nullopt;
  if (isa<IotaOp>(op) || getSplatValue(source))
    return 1;
  if (isa<ConstantOp>(op) || (isa<WeightOp>(op) && getConstantValue(source)))
    return estimateCount(getShape(source));
  return std::nullopt;
}

/// Evaluates the op that defines `value`, whose operands are known.
static Tensor compute(Value value) {
  Operation *op = value.getDefiningOp();
  SmallVector<Tensor, 0> operands;
  for (Value operand : op->getOperands())
    operands.push_back(compute(operand));
  return evaluate(op, operands, {});
}

/// Whether `op`'s result is repeated along an axis. Storing it would hide that,
/// where kiln-simplify moves the broadcast below the op instead.
static bool repeatsItsResult(Operation *op) {
  if (!isElementwise(op) && !isView(op))
    return false;
  ArrayRef<Dim> shape = getShape(op->getOperand(0));
  if (product(takeAxes(shape, getCommonRepeatedAxes(op))) == 1)
    return false;
  // That cannot be done for every reshape.
  auto broadcast = op->getOperand(0).getDefiningOp<BroadcastOp>();
  return !isa<ReshapeOp>(op) || !broadcast ||
         getReshapedBroadcastAxes(broadcast, getShape(op->getResult(0)));
}

static bool hasSymbolicAttribute(Operation *op) {
  return llvm::any_of(op->getAttrs(), [](mlir::NamedAttribute attribute) {
    auto dims = dyn_cast<DimsAttr>(attribute.getValue());
    return dims && !asConstants(dims.getValue());
  });
}

static bool isWorthFolding(Operation *op) {
  Value result = op->getResult(0);
  if (isa<BroadcastOp, WinogradInputOp, WinogradOutputOp>(op) ||
      !hasStaticShape(result))
    return false;
  // Quantized weights stay narrow, for kiln-lower-quantized to find.
  if (isa<DequantizeOp>(op) && getDType(op->getOperand(0)) != DType::I32 &&
      getTensorType(result).getNumElements() != 1)
    return false;
  // Panels may be mostly padding. They are stored all the same, or they would
  // be made on every call.
  bool isPack = isa<PackOp>(op);
  double stored = 0, largest = isPack ? 0 : estimateCount(getShape(result));
  for (Value operand : op->getOperands()) {
    std::optional<double> count = countStoredElements(operand);
    if (!count)
      return false;
    stored += *count;
    largest = std::max(largest, estimateCount(getShape(operand)));
  }
  double depth = estimateCount(getDepth(op));
  return !hasSymbolicAttribute(op) && !repeatsItsResult(op) &&
         largest <= std::max(2 * stored, kMaxGrownElements) &&
         (depth == 1 ||
          estimateCount(getShape(result)) * depth <= kMaxProducts);
}

/// Folds an elementwise op on splats of any shape by way of its scalar twin.
static Value foldSplats(OpBuilder &builder, Operation *op) {
  SmallVector<Tensor, 0> scalars;
  for (Value operand : op->getOperands()) {
    std::optional<Tensor> scalar = getSplatValue(operand);
    if (!scalar)
      return {};
    scalars.push_back(*scalar);
  }
  Operation *twin =
      cloneWith(builder, op, op->getOperands(), {}).getDefiningOp();
  Tensor scalar = evaluate(twin, scalars, {});
  twin->erase();
  return createSplat(builder, op->getLoc(), getShape(op->getResult(0)), scalar);
}

static Value fold(Operation *op, function_ref<bool(WeightOp)> isOnlyNamer) {
  if (isa<ConstantOp>(op) || isPartOfLoad(op))
    return {};
  OpBuilder builder(op);
  Value result = op->getResult(0);
  auto store = [&] {
    return createConstant(builder, op->getLoc(), compute(result));
  };
  if (isa<WeightOp>(op)) {
    std::optional<Tensor> value = getConstantValue(result);
    bool isSmall = value && (value->getNumElements() <= kMaxInlineElements ||
                             value->isSplat());
    return isSmall ? store() : Value();
  }
  if (auto size = dyn_cast<SizeOp>(op))
    return size.getValue().isConstant() ? store() : Value();
  if (op->getNumOperands() == 0)
    return {};
  if (std::optional<Tensor> scalar = getSplatValue(op->getOperand(0));
      scalar && isView(op))
    return createSplat(builder, op->getLoc(), getShape(result), *scalar);
  if (Value splat = isElementwise(op) ? foldSplats(builder, op) : Value())
    return splat;
  if (!isWorthFolding(op))
    return {};
  std::optional<Tensor> large = foldLarge(op, isOnlyNamer);
  return large ? createConstant(builder, op->getLoc(), std::move(*large))
               : store();
}

/// Returns whether any op has folded.
static bool foldAll(mlir::ModuleOp module) {
  llvm::for_each(module.getOps<mlir::func::FuncOp>(), eraseDeadOps);
  // A weight is freed with the last op that names it.
  DenseMap<mlir::StringAttr, int64_t> namers;
  module.walk([&](WeightOp op) { ++namers[op.getKeyAttr()]; });
  for (VariableOp op : module.getOps<VariableOp>())
    ++namers[op.getSymNameAttr()];
  auto release = [&](Operation *op) {
    auto weight = dyn_cast<WeightOp>(op);
    if (weight && --namers[weight.getKeyAttr()] == 0)
      getWeights(op->getContext()).erase(weight.getKey());
  };
  bool changed = false;
  for (auto function : module.getOps<mlir::func::FuncOp>())
    forEachComputation(function.getBody(), [&](Operation *op) {
      Value constant = fold(op, [&](WeightOp weight) {
        return namers[weight.getKeyAttr()] == 1;
      });
      if (!constant)
        return;
      if (auto weight = constant.getDefiningOp<WeightOp>())
        ++namers[weight.getKeyAttr()];
      op->getResult(0).replaceAllUsesWith(constant);
      eraseWithProducers(op, release);
      changed = true;
    });
  return changed;
}

void kiln::foldConstants(mlir::ModuleOp module) { foldAll(module); }

namespace {
struct FoldConstantsPass
    : IdempotentPass<impl::FoldConstantsPassBase<FoldConstantsPass>> {
  bool rewrite() override { return foldAll(getOperation()); }
};
} // namespace
