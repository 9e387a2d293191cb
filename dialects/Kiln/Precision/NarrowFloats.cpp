//===- NarrowFloats.cpp - Contractions on f16 and bf16 operands -----------===//

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Contractions.h"
#include "Kiln/IR/Retype.h"
#include "Kiln/IR/Rounding.h"
#include "Kiln/Precision/Layers.h"
#include "Kiln/Precision/Passes.h"
#include "Kiln/Precision/Request.h"
#include "Kiln/Transforms/Rewriting.h"

#include "llvm/ADT/SetVector.h"

#include <cmath>

namespace kiln {
#define GEN_PASS_DEF_NARROWFLOATS
#include "Kiln/Precision/Passes.h.inc"
} // namespace kiln

using namespace kiln;
using mlir::func::FuncOp;

/// With so few rows, a product reads its matrix about once, so rounding that at
/// run time would only add a pass over it.
static constexpr int64_t kMaxRowsForOnePass = 2;

static Tensor roundTo(DType type, const Tensor &wide) {
  Tensor narrow(type, wide.getShape());
  llvm::transform(wide.getValues<float>(),
                  narrow.getMutableValues<uint16_t>().begin(),
                  type == DType::F16 ? floatToHalf : floatToBFloat);
  return narrow;
}

/// The largest finite magnitude in a constant, or infinity if it has no value.
static float findLargest(Value constant) {
  std::optional<Tensor> value = getSplatValue(constant);
  value = value ? value : getConstantValue(constant);
  if (!value)
    return INFINITY;
  float largest = 0;
  for (float x : value->getValues<float>())
    largest = std::isfinite(x) ? std::max(largest, std::fabs(x)) : largest;
  return largest;
}

static bool overflows(DType type, float x) {
  return std::isinf(Tensor::scalar(type, x).getAsDouble(0));
}

namespace {
/// What the constants of an entry mean for rounding to `type`.
class Ranges {
public:
  explicit Ranges(DType type) : type(type) {}

  /// Must see each op before its users.
  void visit(Operation *op) {
    if (!isa<ConcatOp, PadOp, SelectOp, GatherOp>(op) ||
        getDType(op->getResult(0)) != DType::F32)
      return;
    if (llvm::any_of(op->getOperands(),
                     [&](Value operand) { return copiesOverflow(operand); }))
      overflowing.insert(op->getResult(0));
  }

  /// Whether no finite element overflows, and the largest are not subnormal.
  bool isInRange(Value constant) {
    float most = getLargest(constant);
    // Typical elements are some powers of two below the largest.
    float lowest = type == DType::F16 ? 0x1p-11f : 0x1p-120f;
    return !overflows(type, most) && (most == 0 || most >= lowest);
  }

  /// Whether some elements of `value` come from a constant that overflows.
  bool copiesOverflow(Value value) {
    Value source = skipViews(value);
    return isConstantOrWeight(source) && getDType(source) == DType::F32
               ? overflows(type, getLargest(source))
               : overflowing.contains(source);
  }

private:
  float getLargest(Value constant) {
    auto [known, isNew] = largest.try_emplace(constant);
    if (isNew)
      known->second = findLargest(constant);
    return known->second;
  }

  DType type;
  DenseMap<Value, float> largest;
  llvm::DenseSet<Value> overflowing;
};
} // namespace

/// Removes the marks of kiln-mark-unscaled-gradients, and returns the ops that
/// depend on one. A branch or loop counts as a whole.
static llvm::DenseSet<Operation *> takeUnscaledOps(FuncOp entry) {
  llvm::DenseSet<Operation *> unscaled;
  SmallVector<Operation *> markers;
  for (Operation &outer : entry.getOps()) {
    bool depends = false;
    outer.walk([&](Operation *op) {
      if (isa<OpaqueOp>(op) && op->hasAttr(kUnscaledAttr)) {
        markers.push_back(op);
        depends = true;
      }
      for (Value operand : op->getOperands())
        depends |= unscaled.contains(operand.getDefiningOp());
    });
    if (depends)
      outer.walk([&](Operation *op) { unscaled.insert(op); });
  }
  for (Operation *marker : markers) {
    unscaled.erase(marker);
    marker->replaceAllUsesWith(marker->getOperands());
    marker->erase();
  }
  return unscaled;
}

namespace {
class Narrower {
public:
  Narrower(MLIRContext *context, DType type, llvm::StringSet<> kept)
      : builder(context), type(type), kept(std::move(kept)) {}

  void run(FuncOp entry);

private:
  bool canRound(Value operand, Ranges &ranges);
  bool shouldNarrow(Operation *op, Ranges &ranges);
  void narrowOperands(Operation *op);

  Value narrow(Value value, Operation *reader);
  Value narrowCopy(Value value, Operation *reader);
  void storeNarrow(Value value);
  void redirect(Value wide, Value narrowed);

  /// The narrow tensor that `value` widens, if it does.
  Value getUnwidened(Value value) const {
    auto convert = value.getDefiningOp<ConvertOp>();
    return convert && getDType(convert.getInput()) == type ? convert.getInput()
                                                           : Value();
  }

  Value round(Value value, Location location) {
    auto convert = ConvertOp::create(builder, location, value, type);
    convert->setAttr(kMayFlushAttr, builder.getUnitAttr());
    return convert;
  }

  /// Inserts a copy of `op` that has other operands and a narrow result.
  Value cloneNarrow(Operation *op, ValueRange operands) {
    builder.setInsertionPoint(op);
    return cloneAs(builder, op, operands, type);
  }

  OpBuilder builder;
  DType type;
  llvm::StringSet<> kept;
  llvm::SetVector<Operation *> chosen;
  DenseMap<Value, Value> copies;
  /// Entries share their weights, and so must share the rounded ones.
  DenseMap<mlir::StringAttr, mlir::StringAttr> narrowKeys;
};
} // namespace

bool Narrower::canRound(Value operand, Ranges &ranges) {
  Value source = skipViews(operand);
  if (isConstantOrWeight(source))
    return ranges.isInRange(source);
  if (ranges.copiesOverflow(source))
    return false;
  Operation *op = source.getDefiningOp();
  if (!op || op->getNumOperands() == 0 || getUnwidened(source))
    return !isConvertedOnLoad(op);
  // What is left unfolded expands weights that have fewer bits already.
  auto isKnown = [](Value value) {
    return isConstantOrWeight(skipViews(value));
  };
  return !isPartOfLoad(op) && !llvm::all_of(op->getOperands(), isKnown) &&
         !(isa<ConvertOp>(op) && isNarrowFloat(getDType(op->getOperand(0))));
}

/// Whether `op` is bound by reading an operand that is not constant.
static bool readsOnce(DotOp op) {
  Dim rows = product(getShape(op).drop_front(op.getBatchRank()).drop_back());
  if (rows.getBounds().high <= kMaxRowsForOnePass)
    return !isConstantOrWeight(skipViews(op.getRhs()));
  return getShape(op).back() == 1 &&
         !isConstantOrWeight(skipViews(op.getLhs()));
}

/// The operands of `op` that are rounded. An attention's bias is not, since
/// masks are mostly out of f16's range.
static MutableArrayRef<mlir::OpOperand> getRoundedOperands(Operation *op) {
  return op->getOpOperands().take_front(isa<AttentionOp>(op) ? 3
                                        : isa<GatherOp>(op)  ? 1
                                                             : 2);
}

bool Narrower::shouldNarrow(Operation *op, Ranges &ranges) {
  bool gains = isEmbedding(op) ||
               (isDeepContraction(op) &&
                !(isa<DotOp>(op) && readsOnce(cast<DotOp>(op)))) ||
               (isWholeAttention(op) && isOnGPU(op) &&
                getDType(op->getResult(0)) == DType::F32);
  return gains && !kept.contains(getNodeName(op->getLoc())) &&
         llvm::all_of(getRoundedOperands(op), [&](mlir::OpOperand &operand) {
           return canRound(operand.get(), ranges);
         });
}

/// Makes the readers of `wide` read `narrowed`. Each widens it for itself,
/// since a shared `convert` would be stored.
void Narrower::redirect(Value wide, Value narrowed) {
  auto visit = [&](mlir::OpOperand &use, Value twin) -> Value {
    Operation *user = use.getOwner();
    if (user == twin.getDefiningOp())
      return {};
    if (isView(user))
      return cloneNarrow(user, twin);
    builder.setInsertionPoint(user);
    use.set(ConvertOp::create(builder, user->getLoc(), twin, DType::F32));
    return {};
  };
  forEachUse(listUses(wide), narrowed, visit);
}

/// Has the kernel that computes `value` store it narrow, if it can. The limit
/// of `toleratesRounding` ends its recursion along a chain of copies.
void Narrower::storeNarrow(Value value) {
  Operation *op = value.getDefiningOp();
  auto isChosen = [&](Operation *user) {
    return chosen.contains(user) &&
           (!isa<AttentionOp>(user) || user->getNumOperands() == 3 ||
            skipViews(user->getOperand(3)) != value);
  };
  if (!op || getUnwidened(value) || copies.contains(value) ||
      !(isElementwise(op) ||
        isa<DotOp, ConvOp, PoolOp, ReduceOp, GatherOp, ConcatOp, PadOp>(op)) ||
      !toleratesRounding(value, isChosen))
    return;
  Value rounded;
  // These have no epilogue, so their operands are rounded instead.
  if (isa<ConcatOp, PadOp>(op)) {
    SmallVector<Value> parts;
    for (mlir::OpOperand &part : op->getOpOperands())
      parts.push_back(narrow(part.get(), op));
    rounded = cloneNarrow(op, parts);
  } else {
    builder.setInsertionPointAfter(op);
    rounded = round(value, op->getLoc());
  }
  copies[value] = rounded;
  redirect(value, rounded);
}

Value Narrower::narrowCopy(Value value, Operation *reader) {
  Operation *op = value.getDefiningOp();
  if (isConstantOrWeight(value)) {
    builder.setInsertionPoint(op);
    if (std::optional<Tensor> scalar = getSplatValue(value))
      return createSplat(builder, op->getLoc(), getShape(value),
                         roundTo(type, *scalar));
    auto weight = dyn_cast<WeightOp>(op);
    if (auto key = weight ? narrowKeys.lookup(weight.getKeyAttr()) : nullptr)
      return WeightOp::create(builder, op->getLoc(),
                              weight.getType().withDType(type), key);
    Value rounded = createConstant(builder, op->getLoc(),
                                   roundTo(type, *getConstantValue(value)));
    if (auto stored = rounded.getDefiningOp<WeightOp>(); weight && stored)
      narrowKeys[weight.getKeyAttr()] = stored.getKeyAttr();
    return rounded;
  }
  // It goes before the first reader, and outside any loop that it need not be
  // in.
  Operation *first = value.getParentBlock()->findAncestorOpInBlock(*reader);
  for (Operation *user : value.getUsers()) {
    user = first->getBlock()->findAncestorOpInBlock(*user);
    if (user != first && user->isBeforeInBlock(first))
      first = user;
  }
  builder.setInsertionPoint(first);
  return round(value, reader->getLoc());
}

/// `value`, rounded. `reader` decides the device.
Value Narrower::narrow(Value value, Operation *reader) {
  Value source = skipViews(value);
  storeNarrow(source);
  bool isNarrow = isConstantOrWeight(source) || getUnwidened(source) ||
                  copies.contains(source);

  // A kernel of its own follows the views, so that it can lay the result out.
  SmallVector<Operation *> views;
  while (isView(value.getDefiningOp()) && !copies.contains(value) &&
         (isNarrow || value.getDefiningOp<BroadcastOp>()))
    value = views.emplace_back(value.getDefiningOp())->getOperand(0);

  Value copy = getUnwidened(value);
  if (!copy)
    copy = copies.lookup(value);
  if (!copy)
    copies[value] = copy = narrowCopy(value, reader);
  for (Operation *view : llvm::reverse(views))
    copies[view->getResult(0)] = copy = cloneNarrow(view, copy);
  return copy;
}

void Narrower::narrowOperands(Operation *op) {
  SmallVector<Value> operands(op->getOperands());
  for (auto [index, operand] : llvm::enumerate(getRoundedOperands(op)))
    operands[index] = narrow(operand.get(), op);
  if (isa<DotOp, ConvOp>(op)) {
    builder.setInsertionPoint(op);
    for (auto [index, operand] : llvm::enumerate(operands))
      op->setOperand(index,
                     widenOnLoad(builder, op->getLoc(), operand, DType::F32));
    return;
  }
  redirect(op->getResult(0), cloneNarrow(op, operands));
}

void Narrower::run(FuncOp entry) {
  llvm::DenseSet<Operation *> unscaled = takeUnscaledOps(entry);
  chosen.clear();
  copies.clear();
  Ranges ranges(type);
  entry.walk([&](Operation *op) {
    ranges.visit(op);
    if (!unscaled.contains(op) && shouldNarrow(op, ranges))
      chosen.insert(op);
  });
  for (Operation *op : chosen)
    narrowOperands(op);
  eraseDeadOps(entry);
}

namespace {
struct NarrowFloats : impl::NarrowFloatsBase<NarrowFloats> {
  void runOnOperation() override {
    mlir::ModuleOp module = getOperation();
    std::optional<DType> type = getNarrowType(module);
    if (!type)
      return;
    Narrower narrower(&getContext(), *type, getNodesKeptInF32(module));
    for (FuncOp entry : module.getOps<FuncOp>())
      narrower.run(entry);
  }
};
} // namespace
