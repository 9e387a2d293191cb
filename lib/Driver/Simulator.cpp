//===- Simulator.cpp - Runs an instrumented entry on the samples ----------===//

#include "Simulator.h"

#include "Kiln/IR/Constants.h"
#include "kiln/Support/InputFile.h"

using namespace kiln;

static Tensor getFloatWeights(const QuantizationPlan::Layer &layer) {
  return *getConstantValue(layer.getWeights().get());
}

static int64_t getChannels(Value value) {
  return getShape(value).back().getConstantTerm();
}

Simulator::Simulator(Library &library, const QuantizationPlan &plan,
                     const CalibrationData &data, VariableValues state)
    : library(library), plan(plan), data(data), state(std::move(state)) {
  for (auto [index, layer] : llvm::enumerate(plan.layers))
    write(Probe::Weights, index, getFloatWeights(layer));
}

std::vector<double> Simulator::read(Probe probe, size_t index, DType type,
                                    int64_t count) {
  Tensor value(type, count);
  llvm::cantFail(library.readVariable(getProbeName(probe, index), value));
  std::vector<double> numbers;
  for (int64_t i : llvm::seq(count))
    numbers.push_back(value.getAsDouble(i));
  return numbers;
}

void Simulator::write(Probe probe, size_t index, const Tensor &value) {
  llvm::cantFail(library.writeVariable(getProbeName(probe, index), value));
}

ChannelMoments Simulator::readMoments(size_t layer) {
  int64_t channels = getChannels(plan.layers[layer].op->getOperand(0));
  ChannelMoments moments = {read(Probe::Sum, layer, DType::F64, channels),
                            read(Probe::SquareSum, layer, DType::F64, channels),
                            read(Probe::Count, layer, DType::I64, 1).front()};
  for (auto [mean, variance] : llvm::zip(moments.mean, moments.variance)) {
    mean /= std::max(moments.count, 1.0);
    variance =
        std::max(variance / std::max(moments.count, 1.0) - mean * mean, 0.0);
  }
  return moments;
}

Error Simulator::calibrate() {
  if (Error error =
          run(data.getSampleCount(), /*keepsResults=*/false).takeError())
    return error;
  for (auto [index, activation] : llvm::enumerate(plan.activations)) {
    int64_t channels = getChannels(activation.value);
    SmallVector<Tensor, 0> weights;
    for (size_t layer : activation.readers)
      weights.push_back(getFloatWeights(plan.layers[layer]));
    std::optional<ActivationLevels> chosen =
        chooseLevels(activation,
                     {read(Probe::Lowest, index, DType::F32, channels),
                      read(Probe::Highest, index, DType::F32, channels)},
                     weights);
    levels.activations.push_back(chosen);
    if (!chosen)
      continue;
    write(Probe::Factors, index, chosen->factors);
    write(Probe::ZeroPoint, index,
          Tensor::scalar(DType::U8, double(chosen->zeroPoint)));
  }

  for (auto [index, layer] : llvm::enumerate(plan.layers)) {
    std::optional<WeightLevels> &chosen = levels.layers.emplace_back();
    Tensor weights = getFloatWeights(layer);
    if (!layer.activation) {
      chosen = quantizeTable(weights);
      continue;
    }
    ChannelMoments moments = readMoments(index);
    if (const auto &operand = levels.activations[*layer.activation])
      chosen = quantizeWeights(weights, *operand, moments);
    double rows = moments.count / double(data.getSampleCount());
    if (auto conv = dyn_cast<ConvOp>(layer.op))
      rows /= double(llvm::product_of(conv.getStrides()));
    work += rows * double(weights.getNumElements());
  }
  return Error::success();
}

void Simulator::setQuantized(size_t index, bool isQuantized) {
  const QuantizationPlan::Layer &layer = plan.layers[index];
  const std::optional<WeightLevels> &chosen = levels.layers[index];
  if (!chosen)
    return;
  const ActivationLevels *operand =
      layer.activation ? &*levels.activations[*layer.activation] : nullptr;
  write(Probe::Weights, index,
        isQuantized ? restoreWeights(*chosen, operand)
                    : getFloatWeights(layer));
  if (!operand)
    return;
  write(Probe::IsRounded, index, Tensor::scalar(DType::Bool, isQuantized));
  write(Probe::Correction, index,
        isQuantized ? chosen->correction
                    : Tensor(DType::F32, chosen->correction.getShape()));
}

Expected<Results> Simulator::run(int64_t samples, bool keepsResults) {
  for (const auto &[name, value] : state)
    if (Error error = library.writeVariable(name.str(), value))
      return error;
  Results results;
  for (int64_t first = 0; first < samples; first += data.getBatchSize()) {
    Expected<Arguments> arguments = data.getCall(first, samples);
    if (!arguments)
      return arguments.takeError();
    Error error = library.prepare(std::move(*arguments));
    if (error || (error = library.call()))
      return withSubject("the model fails on the batch that starts at sample " +
                             Twine(first) + ":",
                         std::move(error));
    if (keepsResults)
      results.emplace_back(library.getOutputs());
  }
  return results;
}
