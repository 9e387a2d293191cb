//===- Instrument.cpp - Makes an entry measure and imitate quantization ---===//

#include "Kiln/Precision/Instrument.h"

#include "Kiln/Precision/ChannelBuilder.h"
#include "Kiln/Precision/Layers.h"

#include "llvm/ADT/StringSet.h"

using namespace kiln;

std::string kiln::getProbeName(Probe probe, size_t index) {
  return ("kiln.probe." + Twine(int(probe)) + "." + Twine(index)).str();
}

namespace {
struct ProbeBuilder : ChannelBuilder {
  /// `declared` names the probes so far, which spares a search of the module.
  template <typename Place>
  ProbeBuilder(Place place, llvm::StringSet<> &declared)
      : ChannelBuilder(place), declared(declared) {}

  Value read(Probe probe, size_t index, ArrayRef<Dim> shape,
             const Tensor &first) {
    std::string name = getProbeName(probe, index);
    TensorType type = getTensorType(getContext(), first).withShape(shape);
    if (declared.insert(name).second) {
      OpBuilder outside(
          getBlock()->getParent()->getParentOfType<mlir::func::FuncOp>());
      VariableOp::create(outside, mlir::NameLoc::get(getStringAttr(name)), name,
                         type, toAttribute(getContext(), first),
                         /*internal=*/true);
    }
    return make<ReadOp>(type, name);
  }

  Value read(Probe probe, size_t index, ArrayRef<Dim> shape, DType type) {
    return read(probe, index, shape, Tensor(type, {}));
  }

  /// Combines `value` into a variable, by the op `Op` that `combiner` means.
  template <typename Op>
  void accumulate(Probe probe, size_t index, Combiner combiner, Value value) {
    Value old = read(probe, index, getShape(value),
                     getIdentity(combiner, getDType(value)));
    WriteOp::create(*this, location, getProbeName(probe, index),
                    make<Op>(old, value));
  }

  Value reduceRows(Combiner combiner, Value x) {
    return createOrFold<ReduceOp>(location, combiner, x,
                                  getOtherAxes({}, getRank(x) - 1));
  }

  /// `x`, which is the activation `index`, and is rounded if any of `layers`
  /// wants that.
  Value round(Value x, size_t index, ArrayRef<size_t> layers) {
    Value isRounded;
    for (size_t layer : layers) {
      Value own = read(Probe::IsRounded, layer, {}, DType::Bool);
      isRounded = isRounded ? make<OrOp>(isRounded, own) : own;
    }
    Value factors = read(Probe::Factors, index, getShape(x).back(),
                         Tensor::scalar(DType::F32, 1));
    Value zeroPoint = read(Probe::ZeroPoint, index, {}, DType::U8);
    Value steps = make<DivOp>(splat(factors, DType::F32, 1), factors);
    Value levels = quantize(x, factors, zeroPoint);
    Value rounded = dequantize(levels, spreadChannels(steps, x), zeroPoint);
    return make<SelectOp>(spread(isRounded, x, {}), rounded, x);
  }

  llvm::StringSet<> &declared;
};
} // namespace

static void instrumentActivation(const QuantizationPlan &plan, size_t index,
                                 llvm::StringSet<> &declared) {
  ArrayRef<size_t> layers = plan.activations[index].readers;
  Value x = plan.activations[index].value;
  SmallVector<mlir::OpOperand *> uses = listUses(x);
  ProbeBuilder builder(x, declared);
  builder.accumulate<MinOp>(Probe::Lowest, index, Combiner::Min,
                            builder.reduceRows(Combiner::Min, x));
  builder.accumulate<MaxOp>(Probe::Highest, index, Combiner::Max,
                            builder.reduceRows(Combiner::Max, x));
  if (plan.activations[index].isShared) {
    Value rounded = builder.round(x, index, layers);
    for (mlir::OpOperand *use : uses)
      use->set(rounded);
    return;
  }
  for (size_t layer : layers)
    plan.layers[layer].op->setOperand(0, builder.round(x, index, layer));
}

static void instrumentLayer(const QuantizationPlan::Layer &layer, size_t index,
                            llvm::StringSet<> &declared) {
  ProbeBuilder builder(layer.op, declared);
  mlir::OpOperand &weights = layer.getWeights();
  weights.set(
      builder.read(Probe::Weights, index, getShape(weights.get()), DType::F32));
  if (!layer.activation)
    return;

  Value x = layer.op->getOperand(0), result = layer.op->getResult(0);
  auto addUp = [&](Probe probe, Value terms) {
    Value sum = builder.reduceRows(Combiner::Add, terms);
    builder.accumulate<AddOp>(probe, index, Combiner::Add,
                              builder.make<ConvertOp>(sum, DType::F64));
  };
  addUp(Probe::Sum, x);
  addUp(Probe::SquareSum, builder.make<MulOp>(x, x));
  builder.accumulate<AddOp>(
      Probe::Count, index, Combiner::Add,
      builder.make<SizeOp>(product(getShape(x).drop_back())));

  builder.setInsertionPointAfter(layer.op);
  Value correction = builder.read(Probe::Correction, index,
                                  getShape(result).back(), DType::F32);
  Value sum =
      builder.make<AddOp>(result, builder.spreadChannels(correction, result));
  result.replaceAllUsesExcept(sum, sum.getDefiningOp());
}

void kiln::instrument(const QuantizationPlan &plan) {
  llvm::StringSet<> declared;
  for (size_t index : llvm::seq(plan.activations.size()))
    instrumentActivation(plan, index, declared);
  for (auto [index, layer] : llvm::enumerate(plan.layers))
    instrumentLayer(layer, index, declared);
}
