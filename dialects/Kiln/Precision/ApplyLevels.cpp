//===- ApplyLevels.cpp - Rewrites a float entry as a quantized one --------===//

#include "Kiln/Precision/ApplyLevels.h"

#include "Kiln/Precision/ChannelBuilder.h"
#include "Kiln/Precision/Layers.h"

using namespace kiln;

/// Concats within concats are quantized part by part down to this depth.
static constexpr int kMaxConcatDepth = 12;

static Value createVector(ChannelBuilder &builder, ArrayRef<float> values) {
  return builder.constant(
      Tensor::fromValues(DType::F32, std::ssize(values), values));
}

namespace {
/// Stores one activation as levels.
class ActivationRewriter {
public:
  ActivationRewriter(const ActivationLevels &levels,
                     llvm::DenseSet<Operation *> layers, bool isShared)
      : factors(levels.factors.getValues<float>()),
        zeroPoint(Tensor::scalar(DType::U8, double(levels.zeroPoint))),
        layers(std::move(layers)), isShared(isShared) {}

  void rewrite(Value value) {
    SmallVector<mlir::OpOperand *> uses = listUses(value);
    ChannelBuilder builder(value);
    Value levels = quantize(builder, value, factors, kMaxConcatDepth);
    forEachUse(uses, levels, [&](mlir::OpOperand &use, Value quantized) {
      return redirect(use, quantized);
    });
  }

private:
  Value quantize(ChannelBuilder &builder, Value value, ArrayRef<float> part,
                 int depth);
  Value redirect(mlir::OpOperand &use, Value quantized);

  ArrayRef<float> factors;
  Tensor zeroPoint;
  llvm::DenseSet<Operation *> layers;
  bool isShared;
};
} // namespace

Value ActivationRewriter::quantize(ChannelBuilder &builder, Value value,
                                   ArrayRef<float> part, int depth) {
  auto concat = value.getDefiningOp<ConcatOp>();
  if (!concat || !isShared || depth == 0) {
    Value vector = createVector(builder, part);
    return builder.quantize(value, vector, builder.constant(zeroPoint));
  }
  // A concat has no epilogue, but computes its operands.
  bool joinsChannels = concat.getAxis() == getRank(value) - 1;
  SmallVector<Value> inputs;
  for (Value input : concat.getInputs()) {
    size_t channels = getShape(input).back().getConstantTerm();
    inputs.push_back(
        quantize(builder, input, part.take_front(channels), depth - 1));
    part = part.drop_front(joinsChannels ? channels : 0);
  }
  return builder.make<ConcatOp>(inputs, concat.getAxis());
}

/// Gives the levels of the user's result, if the user can work on levels.
Value ActivationRewriter::redirect(mlir::OpOperand &use, Value quantized) {
  Operation *user = use.getOwner();
  ChannelBuilder builder(user);
  Value scale;
  if (layers.contains(user)) {
    // The factors are in the weights.
    scale = builder.splat(quantized, DType::F32, 1);
  } else if (!isShared) {
    return {};
  } else if (keepsChannels(user)) {
    Value copy =
        cloneWith(builder, user, quantized, getShape(user->getResult(0)));
    copy.setType(getTensorType(copy).withDType(DType::U8));
    return copy;
  } else {
    auto steps = llvm::to_vector(
        llvm::map_range(factors, [](float factor) { return 1 / factor; }));
    scale = builder.spreadChannels(createVector(builder, steps), quantized);
  }
  use.set(builder.dequantize(quantized, scale, builder.constant(zeroPoint)));
  return {};
}

/// Adds `correction` to the channels of `result`: to their bias, if they have
/// one.
static void correct(Value result, const Tensor &correction) {
  ChannelBuilder builder(result);
  SmallVector<float> bias(correction.getValues<float>());
  auto add =
      result.hasOneUse() ? dyn_cast<AddOp>(*result.user_begin()) : AddOp();
  if (add) {
    mlir::OpOperand &other = add->getOpOperand(add.getLhs() == result);
    auto broadcast = other.get().getDefiningOp<BroadcastOp>();
    std::optional<Tensor> known =
        getConstantValue(broadcast ? broadcast.getInput() : other.get());
    if (known && known->getNumElements() == std::ssize(bias) &&
        !(broadcast &&
          llvm::is_contained(broadcast.getAxes(), getRank(result) - 1))) {
      for (auto [sum, term] : llvm::zip(bias, known->getValues<float>()))
        sum += term;
      return other.set(
          builder.spreadChannels(createVector(builder, bias), result));
    }
  }
  Value sum = builder.make<AddOp>(
      result, builder.spreadChannels(createVector(builder, bias), result));
  result.replaceAllUsesExcept(sum, sum.getDefiningOp());
}

static Value createZeroPoint(ChannelBuilder &builder) {
  return builder.constant(Tensor(DType::I8, {}));
}

static void rewriteContraction(Operation *op, Value stored,
                               const WeightLevels &weights) {
  ChannelBuilder builder(op);
  // A filter's outputs are its first and last axes.
  Axes axes = {getRank(stored) - 1};
  if (isa<ConvOp>(op))
    axes.insert(axes.begin(), 0);
  Value scales = builder.constant(
      weights.scales.reshape(takeAxes(weights.levels.getShape(), axes)));
  scales = builder.spread(scales, stored, axes);
  op->setOperand(1,
                 builder.dequantize(stored, scales, createZeroPoint(builder)));
  correct(op->getResult(0), weights.correction);
}

void kiln::rewriteEmbedding(GatherOp op, Value stored,
                            const WeightLevels &table) {
  ChannelBuilder builder(op.getOperation());
  auto lookUp = [&](Value rows) {
    return builder.make<GatherOp>(rows, op.getIndices(), int64_t(0),
                                  int64_t(0));
  };
  Value rows = lookUp(stored);
  Value scales = builder.spread(lookUp(builder.constant(table.scales)), rows,
                                getOtherAxes({}, getRank(op.getIndices())));
  op.replaceAllUsesWith(
      builder.dequantize(rows, scales, createZeroPoint(builder)));
}

void kiln::applyLevels(const QuantizationPlan &plan, const Levels &levels) {
  for (auto [activation, chosen] :
       llvm::zip_equal(plan.activations, levels.activations)) {
    if (!chosen)
      continue;
    llvm::DenseSet<Operation *> layers;
    for (size_t index : activation.readers)
      layers.insert(plan.layers[index].op);
    ActivationRewriter(*chosen, std::move(layers), activation.isShared)
        .rewrite(activation.value);
  }

  // Layers that have the same weights have the same levels, but for rounding.
  DenseMap<std::pair<Value, int>, Value> stored;
  for (auto [layer, weights] : llvm::zip_equal(plan.layers, levels.layers)) {
    if (!weights)
      continue;
    Value original = layer.getWeights().get();
    Value &constant = stored[{original, layer.activation.has_value()}];
    if (!constant)
      constant = ChannelBuilder(original).constant(weights->levels);
    if (layer.activation)
      rewriteContraction(layer.op, constant, *weights);
    else
      rewriteEmbedding(cast<GatherOp>(layer.op), constant, *weights);
  }
}
