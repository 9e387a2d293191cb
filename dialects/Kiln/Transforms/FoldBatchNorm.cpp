//===- FoldBatchNorm.cpp - Folding scales into weights --------------------===//

#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/Channels.h"
#include "Kiln/Transforms/Passes.h"
#include "Kiln/Transforms/Rewriting.h"

#include <cmath>
#include <limits>

namespace kiln {
#define GEN_PASS_DEF_FOLDBATCHNORMPASS
#include "Kiln/Transforms/Passes.h.inc"
} // namespace kiln

using namespace kiln;

namespace {
/// What a chain of ops does to x: `x * scale + shift`.
struct Affine {
  ChannelValues scale;
  /// Absent, rather than zero, since adding zero would change -0.
  std::optional<ChannelValues> shift;

  void multiply(const ChannelValues &factor) {
    scale *= factor;
    if (shift)
      *shift *= factor;
  }
  void add(const ChannelValues &addend) {
    shift = shift ? ChannelValues(*shift + addend) : addend;
  }

  /// Whether the shift may be there for its rounding, as in `x + 2^23 - 2^23`,
  /// so that a second must not merge with it. A model's bias is small, and
  /// differs between channels.
  bool mayRoundOnPurpose() const {
    if (!shift)
      return false;
    double largest = std::abs(*shift).max();
    return largest >= 256 || (largest > 0 && shift->min() == shift->max());
  }
};
} // namespace

static bool appendBatchNorm(Affine &affine, BatchNormOp op) {
  std::optional<ScaleAndShift> norm = getScaleAndShift(op);
  if (!norm)
    return false;
  affine.multiply(norm->scale);
  affine.add(norm->shift);
  return true;
}

/// Extends `affine` by the op that makes `use`, if that op is affine in it.
static bool append(Affine &affine, mlir::OpOperand &use) {
  Operation *op = use.getOwner();
  unsigned position = use.getOperandNumber();
  if (auto norm = dyn_cast<BatchNormOp>(op))
    return position == 0 && appendBatchNorm(affine, norm);
  if (!isa<AddOp, MulOp>(op) && !(isa<SubOp, DivOp>(op) && position == 0))
    return false;
  std::optional<ChannelValues> other =
      getChannelValues(op->getOperand(1 - position));
  if (!other)
    return false;
  if (isa<MulOp, DivOp>(op))
    affine.multiply(isa<MulOp>(op) ? *other : ChannelValues(1.0 / *other));
  else if (!affine.mayRoundOnPurpose())
    affine.add(isa<AddOp>(op) ? *other : ChannelValues(-*other));
  else
    return false;
  return true;
}

template <typename T>
static double getLargestMagnitude(const Tensor &weights) {
  T largest = 0;
  for (T weight : weights.getValues<T>())
    largest = std::max(largest, std::fabs(weight));
  return largest;
}

/// Whether nothing overflows or vanishes when `affine` is folded.
static bool isInRange(const Affine &affine, double largestWeight) {
  auto isFinite = [](double x) {
    return std::fabs(x) <= std::numeric_limits<float>::max();
  };
  auto isUsable = [&](double scale) {
    // Trained norms have dead channels, which give just their bias.
    return isFinite(scale * std::max(largestWeight, 1.0)) &&
           (affine.shift || std::fabs(scale * largestWeight) >= 0x1p-80);
  };
  return std::ranges::all_of(affine.scale, isUsable) &&
         (!affine.shift || std::ranges::all_of(*affine.shift, isFinite));
}

/// Each fold copies the weights, so those of an unrolled loop are left alone.
static constexpr unsigned kManyUses = 64;

static void foldChainAfter(Operation *op) {
  Value weights = op->getOperand(1), result = op->getResult(0);
  DType type = getDType(weights);
  if ((type != DType::F32 && type != DType::F64) || isEmpty(weights) ||
      getSplatValue(weights) || weights.hasNUsesOrMore(kManyUses))
    return;
  std::optional<Tensor> values = getConstantValue(weights);
  if (!values)
    return;
  double largestWeight = type == DType::F32
                             ? getLargestMagnitude<float>(*values)
                             : getLargestMagnitude<double>(*values);

  // The chain ends at a value that something else reads too, and never
  // draws the op into a loop.
  Affine affine = {ChannelValues(1, getShape(result).back().getConstantTerm()),
                   {}};
  Value end = result;
  while (end.hasOneUse() && end.user_begin()->getBlock() == op->getBlock()) {
    Affine longer = affine;
    if (!append(longer, *end.use_begin()) || !isInRange(longer, largestWeight))
      break;
    affine = std::move(longer);
    end = end.user_begin()->getResult(0);
  }
  // A lone shift is already what this would make.
  if (end == result || (end.getDefiningOp() == *result.user_begin() &&
                        isa<AddOp, SubOp>(end.getDefiningOp())))
    return;

  OpBuilder builder(end.getDefiningOp());
  Axes channelAxes = {getRank(weights) - 1};
  if (isa<ConvOp>(op))
    channelAxes.insert(channelAxes.begin(), 0);
  Value scale = createChannelConstant(builder, op->getLoc(), affine.scale,
                                      weights, channelAxes);
  Value scaled = MulOp::create(builder, op->getLoc(), weights, scale);
  Value folded =
      cloneWith(builder, op, {op->getOperand(0), scaled}, getShape(result));
  if (affine.shift)
    folded = AddOp::create(builder, end.getLoc(), folded,
                           createChannelConstant(builder, end.getLoc(),
                                                 *affine.shift, result,
                                                 getRank(result) - 1));
  end.replaceAllUsesWith(folded);
}

namespace {
struct FoldBatchNormPass : impl::FoldBatchNormPassBase<FoldBatchNormPass> {
  void runOnOperation() override {
    rewriteEachOp(getOperation(), [](OpBuilder &, Operation *op) {
      if (isa<ConvOp, DotOp>(op))
        foldChainAfter(op);
      return Value();
    });
  }
};
} // namespace
