//===- QuantizationReport.cpp - What quantizing costs, and where ----------===//
//
// A layer's own error says little, since the layers after it may damp or
// amplify that. So each is quantized alone, and the outputs are measured.
//
//===----------------------------------------------------------------------===//

#include "QuantizationReport.h"

#include "Shell.h"

#include "llvm/Support/Format.h"

#include <cmath>

using namespace kiln;

/// The multiplications to spend on the outputs' errors and on the layers', in a
/// few seconds. A time limit would make the report differ from run to run.
static constexpr double kWorkForOutputs = 2e10, kWorkForLayers = 1e11;
static constexpr double kMostSamples = 256;
static constexpr size_t kNoisiestTried = 8, kSearches = 2, kLayersListed = 5;

namespace {
/// How far the values of one output are from those in f32.
struct Deviation {
  void add(const Tensor &actual, const Tensor &expected);

  /// For floats, squared and relative. Else the share of elements that differ.
  double getLoss() const {
    double error = isExact ? differing / std::max(count, 1.0)
                           : squaredError / std::max(expectedSquares, 1e-300);
    return error + double(reshapedCalls > 0);
  }

  void print(raw_ostream &os) const;

  bool isExact = false;
  double count = 0, differing = 0, largest = 0;
  double squaredError = 0, expectedSquares = 0, actualSquares = 0;
  int64_t reshapedCalls = 0;
};

struct Culprit {
  StringRef node;
  double loss;
};
} // namespace

void Deviation::add(const Tensor &actual, const Tensor &expected) {
  isExact = !isFloat(expected.getDType());
  if (actual.getShape() != expected.getShape()) {
    ++reshapedCalls;
    return;
  }
  for (int64_t i : llvm::seq(expected.getNumElements())) {
    double x = actual.getAsDouble(i), wanted = expected.getAsDouble(i);
    if (!std::isfinite(wanted))
      continue;
    double error = std::isnan(x) ? INFINITY : std::fabs(x - wanted);
    ++count;
    differing += error != 0;
    largest = std::max(largest, error);
    squaredError += error * error;
    expectedSquares += wanted * wanted;
    actualSquares += x * x;
  }
}

void Deviation::print(raw_ostream &os) const {
  if (isExact) {
    os << llvm::format("%.3g%% of the elements differ",
                       100 * differing / std::max(count, 1.0));
  } else if (expectedSquares == 0) {
    os << llvm::format("largest error %.3g", largest);
  } else {
    double cosine = (expectedSquares + actualSquares - squaredError) /
                    (2 * std::sqrt(expectedSquares * actualSquares));
    os << llvm::format("relative error %.3g%%, cosine %.5f, largest error %.3g",
                       100 * std::sqrt(squaredError / expectedSquares), cosine,
                       largest);
  }
  if (reshapedCalls)
    os << ", and another shape in " << reshapedCalls << " of the calls";
}

/// Runs `samples` as the layers are now, and compares each output.
static Expected<std::vector<Deviation>>
compare(Simulator &simulator, int64_t samples, const Results &reference) {
  Expected<Results> results = simulator.run(samples);
  if (!results)
    return results.takeError();
  std::vector<Deviation> deviations(reference.front().size());
  for (auto [actual, expected] : llvm::zip_equal(*results, reference))
    for (auto [output, deviation] : llvm::enumerate(deviations))
      deviation.add(actual[output], expected[output]);
  return deviations;
}

static double getLoss(ArrayRef<Deviation> deviations) {
  double loss = 0;
  for (const Deviation &deviation : deviations)
    loss += deviation.getLoss();
  return loss;
}

/// The samples that `work` pays for.
static int64_t countSamples(const Simulator &simulator,
                            const CalibrationData &data, double work) {
  double affordable = work / std::max(simulator.getWorkPerSample(), 1.0);
  auto samples = int64_t(std::clamp(affordable, 1.0, kMostSamples));
  if (data.isBatchFixed())
    samples = int64_t(llvm::alignTo(samples, data.getBatchSize()));
  return std::min(samples, data.getSampleCount());
}

namespace {
/// Measures what quantizing some layers, and no others, does to the outputs.
struct Trials {
  Expected<double> measure(ArrayRef<size_t> layers) {
    for (size_t layer : layers)
      simulator.setQuantized(layer, true);
    auto deviations = compare(simulator, samples, reference);
    for (size_t layer : layers)
      simulator.setQuantized(layer, false);
    if (!deviations)
      return deviations.takeError();
    return getLoss(*deviations);
  }

  /// Halves `layers` down to one that stands out, if any does. Their errors are
  /// nearly independent, so their losses add up.
  Expected<size_t> findWorst(ArrayRef<size_t> layers) {
    double loss = 0, part = 0;
    if (Error error = measure(layers).moveInto(loss))
      return error;
    while (layers.size() > 1) {
      ArrayRef<size_t> half = layers.take_front(layers.size() / 2);
      if (Error error = measure(half).moveInto(part))
        return error;
      layers = 2 * part >= loss ? half : layers.drop_front(half.size());
      loss = std::max(part, loss - part);
    }
    return layers.front();
  }

  Simulator &simulator;
  int64_t samples;
  Results reference;
};
} // namespace

/// Tries each of `layers` alone. If that would take too long, it tries those
/// with the most noise of their own, and searches the rest. The worst come
/// first.
static Expected<SmallVector<Culprit>> findCulprits(Simulator &simulator,
                                                   int64_t samples,
                                                   SmallVector<size_t> layers) {
  Trials trials = {simulator, samples, {}};
  if (Error error = simulator.run(samples).moveInto(trials.reference))
    return error;
  double work = std::max(simulator.getWorkPerSample() * double(samples), 1.0);
  if (layers.size() > kNoisiestTried + kSearches &&
      double(layers.size()) * work > kWorkForLayers) {
    llvm::sort(layers, [&](size_t a, size_t b) {
      const auto &levels = simulator.getLevels().layers;
      return std::pair(-levels[a]->noise, a) < std::pair(-levels[b]->noise, b);
    });
    for (size_t next : llvm::seq(kNoisiestTried, kNoisiestTried + kSearches)) {
      Expected<size_t> worst =
          trials.findWorst(ArrayRef(layers).drop_front(next));
      if (!worst)
        return worst.takeError();
      std::iter_swap(&layers[next], llvm::find(layers, *worst));
    }
    layers.truncate(kNoisiestTried + kSearches);
  }

  SmallVector<Culprit> culprits;
  for (size_t layer : layers) {
    Expected<double> loss = trials.measure(layer);
    if (!loss)
      return loss.takeError();
    Operation *op = simulator.getPlan().layers[layer].op;
    culprits.push_back({getNodeName(op->getLoc()), *loss});
  }
  llvm::sort(culprits, [](const Culprit &a, const Culprit &b) {
    return std::pair(-a.loss, a.node) < std::pair(-b.loss, b.node);
  });
  return culprits;
}

static void printCulprits(ArrayRef<Culprit> culprits, size_t layerCount,
                          raw_ostream &os) {
  double total = 0;
  for (const Culprit &culprit : culprits)
    total += culprit.loss;
  if (total == 0)
    return;
  os << "layers that cause most of it, with the error of each alone";
  if (culprits.size() < layerCount)
    os << " (of " << culprits.size() << " likely ones)";
  os << ":\n";
  for (const Culprit &culprit : culprits.take_front(kLayersListed))
    os << llvm::format("  %6.3g%%  ", 100 * std::sqrt(culprit.loss))
       << (culprit.node.empty() ? "(no name)" : escapeUnprintable(culprit.node))
       << '\n';
  if (!culprits.front().node.empty())
    os << "to leave a layer as it is, add --keep-f32 "
       << quoteForShell(culprits.front().node) << '\n';
}

Error kiln::reportQuantization(Simulator &simulator,
                               const CalibrationData &data,
                               ArrayRef<TensorSpec> outputs, raw_ostream &os) {
  const QuantizationPlan &plan = simulator.getPlan();
  SmallVector<size_t> layers;
  SmallVector<std::string> unmeasured;
  for (auto [index, layer] : llvm::enumerate(plan.layers)) {
    if (simulator.getLevels().layers[index])
      layers.push_back(index);
    else
      unmeasured.push_back(getNodeName(layer.op->getLoc()).str());
  }
  os << "int8: quantized " << layers.size() << " of "
     << plan.layers.size() + plan.leftOut.size() << " layers, calibrated on "
     << data.getSampleCount() << " samples\n";
  if (!unmeasured.empty())
    os << "left in f32, since the samples give their inputs no finite range: "
       << quoteAll(unmeasured) << '\n';
  if (layers.empty())
    return Error::success();

  Expected<SmallVector<Culprit>> culprits = findCulprits(
      simulator,
      countSamples(simulator, data, kWorkForLayers / double(layers.size())),
      layers);
  if (!culprits)
    return culprits.takeError();
  int64_t samples = countSamples(simulator, data, kWorkForOutputs);
  Expected<Results> reference = simulator.run(samples);
  if (!reference)
    return reference.takeError();
  for (size_t layer : layers)
    simulator.setQuantized(layer, true);
  auto deviations = compare(simulator, samples, *reference);
  if (!deviations)
    return deviations.takeError();

  os << "against f32, on " << samples << " of the samples:\n";
  for (auto [output, deviation] : llvm::zip_equal(outputs, *deviations)) {
    os << "  " << escapeUnprintable(output.name) << ": ";
    deviation.print(os);
    os << '\n';
  }
  printCulprits(*culprits, layers.size(), os);
  return Error::success();
}
