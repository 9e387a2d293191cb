//===- MergeScales.cpp - The arithmetic before a quantize -----------------===//
//
// An epilogue may have as few as 16 dot instructions to hide behind. So scales,
// zero points, bias and batch norm become one multiply-add for each tensor.
// That rounds otherwise, which shows only in a value that is all but halfway
// between two levels.
//
//===----------------------------------------------------------------------===//

#include "Kiln/Quantization/Steps.h"
#include "Kiln/Transforms/Channels.h"

#include "llvm/ADT/DenseSet.h"

using namespace kiln;
using namespace kiln::quantization;

/// A shift of up to this many levels costs a ten-thousandth of one when it
/// cancels in f32.
static constexpr double kMaxCancelledLevels = 1024;
/// A larger constant may be there for its rounding, as in `x + 2^23 - 2^23`.
static constexpr double kMaxAddedLevels = 1 << 16;
/// With a larger one, a term could overflow where the whole does not.
static constexpr double kMaxFactor = 0x1p64;
static constexpr int kMaxDepth = 16;

static bool isWithin(const ChannelValues &values, double limit) {
  return std::ranges::all_of(values,
                             [&](double x) { return std::fabs(x) <= limit; });
}

/// The other operand of a binary op that has a constant one, and that constant.
static std::pair<Value, ChannelValues> matchConstant(Operation *op) {
  for (int i : {1, 0})
    if (auto constant = getChannelValues(op->getOperand(i)))
      return {op->getOperand(1 - i), *constant};
  return {};
}

/// The same for a product or a quotient, with the constant as a factor.
static std::pair<Value, ChannelValues> matchFactor(Operation *op) {
  if (isa<MulOp>(op))
    return matchConstant(op);
  if (isa<DivOp>(op))
    if (auto divisor = getChannelValues(op->getOperand(1)))
      return {op->getOperand(0), 1.0 / *divisor};
  return {};
}

namespace {
/// The input of a `quantize` over its scale, as a sum of tensors that each have
/// a factor for each channel, which is then kept between two limits.
class WeightedSum {
public:
  WeightedSum(QuantizeOp op, const ChannelValues &scale)
      : b(op.getLoc(), op), op(op), offset(0.0, scale.size()),
        lowest(-HUGE_VAL, scale.size()), highest(HUGE_VAL, scale.size()) {
    addWithLimits(op.getInput(), 1.0 / scale);
  }

  /// Null if no term is a quantized tensor, or if the sum is out of range.
  Value emit();

private:
  struct Term {
    Value tensor;
    ChannelValues factor;
    /// If `tensor` is levels, any zero point that is still to be taken off.
    Value zeroPoint = {};
  };

  /// The op that defines `value`, if the sum may take its place.
  Operation *getOwnSource(Value value) {
    Operation *source = value.getDefiningOp();
    return source && value.hasOneUse() && source->getBlock() == op->getBlock()
               ? source
               : nullptr;
  }
  void addWithLimits(Value value, ChannelValues factor);
  void add(Value value, const ChannelValues &factor, int depth);
  bool addLevels(DequantizeOp source, const ChannelValues &factor);
  bool addOperands(Operation *source, const ChannelValues &factor, int depth);
  void addConstant(const ChannelValues &levels) {
    isInRange &= isWithin(levels, kMaxAddedLevels);
    offset += levels;
  }
  Value emitConstant(const ChannelValues &values);
  Value emitLimit(Value x, const ChannelValues &limits, bool isLower);

  Emitter b;
  QuantizeOp op;
  SmallVector<Term, 2> terms;
  ChannelValues offset, lowest, highest;
  bool hasLevels = false, isInRange = true;
};
} // namespace

bool WeightedSum::addLevels(DequantizeOp source, const ChannelValues &factor) {
  std::optional<ChannelValues> scale = getChannelValues(source.getScale());
  if (!scale)
    return false;
  Term term = {source.getInput(), factor * *scale};
  std::optional<ChannelValues> zero = getChannelValues(source.getZeroPoint());
  if (zero && isWithin(term.factor * *zero, kMaxCancelledLevels))
    offset -= term.factor * *zero;
  else
    term.zeroPoint = source.getZeroPoint();
  terms.push_back(std::move(term));
  return hasLevels = true;
}

bool WeightedSum::addOperands(Operation *source, const ChannelValues &factor,
                              int depth) {
  if (isa<AddOp, SubOp>(source)) {
    add(source->getOperand(0), factor, depth);
    add(source->getOperand(1), factor * (isa<AddOp>(source) ? 1.0 : -1.0),
        depth);
    return true;
  }
  if (auto norm = dyn_cast<BatchNormOp>(source)) {
    std::optional<ScaleAndShift> affine = getScaleAndShift(norm);
    if (affine) {
      addConstant(factor * affine->shift);
      add(norm.getInput(), factor * affine->scale, depth);
    }
    return affine.has_value();
  }
  auto [x, constant] = matchFactor(source);
  if (x)
    add(x, factor * constant, depth);
  return bool(x);
}

/// Positive factors pass through an activation such as ReLU or ReLU6.
void WeightedSum::addWithLimits(Value value, ChannelValues factor) {
  for (int depth = 0; depth < kMaxDepth; ++depth) {
    Operation *source = getOwnSource(value);
    if (!source || !isWithin(factor, kMaxFactor))
      break;
    bool isLimit = isa<MaxOp, MinOp>(source);
    auto [x, constant] = isLimit ? matchConstant(source) : matchFactor(source);
    if (!x || (isLimit && !(factor.min() > 0 && isWithin(constant, HUGE_VAL))))
      break;
    value = x;
    if (!isLimit) {
      factor *= constant;
      continue;
    }
    // The limits that were met first are applied last.
    ChannelValues &limits = isa<MaxOp>(source) ? lowest : highest;
    for (size_t c : llvm::seq(limits.size()))
      limits[c] = std::clamp(factor[c] * constant[c], lowest[c], highest[c]);
  }
  add(value, factor, kMaxDepth);
}

void WeightedSum::add(Value value, const ChannelValues &factor, int depth) {
  if (std::optional<ChannelValues> constant = getChannelValues(value))
    return addConstant(factor * *constant);
  if (auto levels = value.getDefiningOp<DequantizeOp>();
      levels && addLevels(levels, factor))
    return;
  if (Operation *source = getOwnSource(value);
      source && depth > 0 && addOperands(source, factor, depth - 1))
    return;
  terms.push_back({value, factor});
}

Value WeightedSum::emitConstant(const ChannelValues &values) {
  if (values.min() == values.max())
    return createSplat(b, b.getLoc(), op.getInput().getType(), values[0]);
  return createChannelConstant(b, b.getLoc(), values, op.getInput(),
                               getRank(op) - 1);
}

Value WeightedSum::emitLimit(Value x, const ChannelValues &limits,
                             bool isLower) {
  if (isLower ? limits.max() == -HUGE_VAL : limits.min() == HUGE_VAL)
    return x;
  Value limit = emitConstant(limits);
  if (limits.min() == limits.max())
    return isLower ? Value(MaxOp::create(b, x, limit))
                   : MinOp::create(b, x, limit);
  // On x86 this is one instruction. A `min` would test the limits for NaN.
  Value isPast =
      CompareOp::create(b, isLower ? Predicate::GT : Predicate::LT, limit, x);
  return SelectOp::create(b, isPast, limit, x);
}

Value WeightedSum::emit() {
  if (!hasLevels || !isInRange || llvm::any_of(terms, [](const Term &term) {
        return !isWithin(term.factor, kMaxFactor);
      }))
    return {};
  auto mayFuse = [&](Operation *step) {
    step->setAttr(kMayFuseAttr, b.getUnitAttr());
    return step->getResult(0);
  };
  Value sum = isWithin(offset, 0) ? Value() : emitConstant(offset);
  for (const Term &term : terms) {
    Value x = term.tensor;
    if (term.zeroPoint)
      x = DequantizeOp::create(
          b, x, createSplat(b, b.getLoc(), op.getInput().getType(), 1),
          term.zeroPoint);
    x = b.createOrFold<ConvertOp>(x, DType::F32);
    x = mayFuse(MulOp::create(b, x, emitConstant(term.factor)));
    sum = sum ? mayFuse(AddOp::create(b, x, sum)) : x;
  }
  // The lower limit is last: it is mostly 0, which the `quantize` takes in.
  return emitLimit(emitLimit(sum, highest, /*isLower=*/false), lowest,
                   /*isLower=*/true);
}

/// The values whose last bits are the compiler's to choose in any case.
static llvm::DenseSet<Value> findInexactValues(mlir::func::FuncOp function) {
  llvm::DenseSet<Value> inexact;
  function.walk([&](Operation *op) {
    if (isa<DotOp, ConvOp>(op) || op->hasTrait<trait::Composite>() ||
        llvm::any_of(op->getOperands(),
                     [&](Value operand) { return inexact.contains(operand); }))
      inexact.insert_range(op->getResults());
  });
  return inexact;
}

/// Whether `scale` is constant, and so small that its reciprocal is infinite.
static bool hasNoReciprocal(Value scale) {
  if (auto broadcast = scale.getDefiningOp<BroadcastOp>())
    scale = broadcast.getInput();
  std::optional<Tensor> known = getSplatValue(scale);
  known = known ? known : getConstantValue(scale);
  return known &&
         llvm::any_of(llvm::seq(known->getNumElements()), [&](int64_t i) {
           return std::isinf(1 / float(known->getAsDouble(i)));
         });
}

void quantization::mergeScales(mlir::func::FuncOp function) {
  llvm::DenseSet<Value> inexact = findInexactValues(function);
  function.walk([&](QuantizeOp op) {
    Value x = op.getInput(), scale = op.getScale(), quotient;
    if (getDType(x) != DType::F32 || isEmpty(x))
      return;
    if (std::optional<ChannelValues> constant = getChannelValues(scale))
      quotient = WeightedSum(op, *constant).emit();
    if (!quotient && (!inexact.contains(x) || getRepeatedAxes(scale).empty() ||
                      getSplatNumber(scale) == 1.0 || hasNoReciprocal(scale)))
      return;
    Emitter b(op.getLoc(), op);
    Value one = createSplat(b, op.getLoc(), getTensorType(x), 1);
    if (!quotient)
      quotient = MulOp::create(b, x, DivOp::create(b, one, scale));
    op.getInputMutable().assign(quotient);
    op.getScaleMutable().assign(one);
  });
}
