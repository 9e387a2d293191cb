//===- DecomposeComposites.cpp - Spelling out composites ------------------===//

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Contractions.h"
#include "Kiln/Transforms/Passes.h"
#include "Kiln/Transforms/Rewriting.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

namespace kiln {
#define GEN_PASS_DEF_DECOMPOSECOMPOSITESPASS
#include "Kiln/Transforms/Passes.h.inc"
} // namespace kiln

using namespace kiln;

namespace {
class Decomposer {
public:
  Decomposer(OpBuilder &builder, Location location)
      : builder(builder), location(location) {}

  Value decompose(SoftmaxOp op) { return softmax(op.getInput(), op.getAxes()); }

  Value decompose(LogSoftmaxOp op) {
    ArrayRef<int64_t> axes = op.getAxes();
    Value shifted = subtractMax(op.getInput(), axes);
    Value sum = make<ReduceOp>(Combiner::Add, make<ExpOp>(shifted), axes);
    return spread<SubOp>(shifted, make<LogOp>(sum), axes);
  }

  /// Takes the variance from the deviations, since `mean(x^2) - mean(x)^2`
  /// cancels when the mean is large.
  Value decompose(LayerNormOp op) {
    ArrayRef<int64_t> axes = op.getAxes();
    Value centred =
        spread<SubOp>(op.getInput(), mean(op.getInput(), axes), axes);
    Value variance = mean(make<MulOp>(centred, centred), axes);
    Value factor = reciprocal(deviation(variance, op.getEpsilon()));
    return spread<MulOp>(centred, factor, axes);
  }

  Value decompose(BatchNormOp op) {
    Axes axes = getOtherAxes(op.getAxis(), op.getType().getRank());
    Value factor = make<DivOp>(op.getScale(),
                               deviation(op.getVariance(), op.getEpsilon()));
    Value centred = spread<SubOp>(op.getInput(), op.getMean(), axes);
    return spread<AddOp>(spread<MulOp>(centred, factor, axes), op.getBias(),
                         axes);
  }

  Value decompose(GeluOp op) {
    Value x = op.getInput();
    if (!op.getApproximate()) {
      Value erf = make<ErfOp>(with<MulOp>(x, 1 / std::numbers::sqrt2));
      Value sum = with<AddOp>(erf, 1);
      return make<MulOp>(x, with<MulOp>(sum, 0.5));
    }
    // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
    double slope = 2 * std::sqrt(2 / std::numbers::pi);
    Value bend = with<MulOp>(make<MulOp>(x, x), slope * 0.044715);
    Value argument = make<MulOp>(x, with<AddOp>(bend, slope));
    return make<MulOp>(x, make<SigmoidOp>(argument));
  }

  Value decompose(AttentionOp op) {
    int64_t last = op.getType().getRank() - 1;
    Axes order = getOtherAxes({}, last + 1);
    std::swap(order[last - 1], order[last]);
    Value scores =
        make<DotOp>(op.getQuery(), make<TransposeOp>(op.getKey(), order));
    scores = with<MulOp>(scores, op.getScale().convertToDouble());
    if (op.getBias())
      scores = make<AddOp>(scores, op.getBias());
    Value weights = softmax(scores, last);
    if (op.getZeroNan()) {
      Value isNan = make<CompareOp>(Predicate::NE, weights, weights);
      weights = make<SelectOp>(isNan, splatLike(weights, 0), weights);
    }
    return make<DotOp>(weights, op.getValue());
  }

private:
  template <typename Op, typename... Arguments>
  Value make(Arguments &&...arguments) {
    return Op::create(builder, location, std::forward<Arguments>(arguments)...);
  }

  Value splatLike(Value like, double number) {
    return createSplat(builder, location, getTensorType(like), number);
  }

  /// Applies a binary op to `x` and a number.
  template <typename Op>
  Value with(Value x, double number) {
    return make<Op>(x, splatLike(x, number));
  }

  /// Applies a binary op to `x` and `reduced`, which lacks `axes`.
  template <typename Op>
  Value spread(Value x, Value reduced, ArrayRef<int64_t> axes) {
    return make<Op>(x, make<BroadcastOp>(reduced, getShape(x), axes));
  }

  Value reciprocal(Value x) { return make<DivOp>(splatLike(x, 1), x); }

  Value deviation(Value variance, const llvm::APFloat &epsilon) {
    return make<SqrtOp>(with<AddOp>(variance, epsilon.convertToDouble()));
  }

  Value mean(Value x, ArrayRef<int64_t> axes) {
    Value sum = make<ReduceOp>(Combiner::Add, x, axes);
    Dim count = product(takeAxes(getShape(x), axes));
    if (count.isConstant())
      return with<DivOp>(sum, double(count.getConstantTerm()));
    return spread<DivOp>(sum, make<ConvertOp>(make<SizeOp>(count), getDType(x)),
                         getOtherAxes({}, getRank(sum)));
  }

  Value subtractMax(Value x, ArrayRef<int64_t> axes) {
    return spread<SubOp>(x, make<ReduceOp>(Combiner::Max, x, axes), axes);
  }

  Value softmax(Value x, ArrayRef<int64_t> axes) {
    Value powers = make<ExpOp>(subtractMax(x, axes));
    Value sum = make<ReduceOp>(Combiner::Add, powers, axes);
    return spread<MulOp>(powers, reciprocal(sum), axes);
  }

  OpBuilder &builder;
  Location location;
};

struct DecomposeCompositesPass
    : impl::DecomposeCompositesPassBase<DecomposeCompositesPass> {
  void runOnOperation() override {
    rewriteEachOp(getOperation(), [](OpBuilder &builder, Operation *op) {
      if (isWholeAttention(op))
        return Value();
      return llvm::TypeSwitch<Operation *, Value>(op)
          .Case<SoftmaxOp, LogSoftmaxOp, LayerNormOp, BatchNormOp, GeluOp,
                AttentionOp>([&](auto composite) {
            return Decomposer(builder, op->getLoc()).decompose(composite);
          })
          .Default(Value());
    });
  }
};
} // namespace
