//===- Difference.cpp - Whether two tensors agree within rounding ---------===//

#include "Difference.h"

#include "Kiln/Debug/Nodes.h"

#include "llvm/Support/Format.h"

#include <algorithm>
#include <cmath>

using namespace kiln;

/// Masks have numbers beyond this, which say nothing of the others' size.
static constexpr double kHuge = 1e30;

static double getMagnitude(const Tensor &value, int64_t index) {
  double magnitude = std::fabs(value.getAsDouble(index));
  return magnitude < kHuge ? magnitude : 0;
}

double kiln::getTypicalMagnitude(const Tensor &value) {
  constexpr int64_t kSamples = 1021;
  SmallVector<double, 0> sample;
  int64_t count = isFloat(value.getDType()) ? value.getNumElements() : 0;
  for (int64_t i = 0; i < count; i += count / kSamples | 1)
    if (double magnitude = getMagnitude(value, i); magnitude > 0)
      sample.push_back(magnitude);
  if (sample.empty())
    return 0;
  auto *middle = sample.begin() + sample.size() / 2;
  std::nth_element(sample.begin(), middle, sample.end());
  return *middle;
}

/// The least difference that numbers of `type` near zero can be held to.
static double getUnderflow(DType type) {
  return type == DType::F16   ? 0x1p-23
         : type == DType::F64 ? 0x1p-1022
                              : 0x1p-126;
}

std::optional<std::string> kiln::findDifference(const Tensor &compiled,
                                                const Tensor &reference,
                                                Tolerance tolerance) {
  DType type = reference.getDType();
  if (compiled.getShape() != reference.getShape())
    return "it is " + describeTensor(type, compiled.getShape()) +
           ", but should be " + describeTensor(type, reference.getShape());
  if (compiled.getBytes() == reference.getBytes())
    return std::nullopt;

  int64_t total = reference.getNumElements(), count = 0, worst = 0;
  double largest = 0, widest = 0;
  for (int64_t i : llvm::seq(total))
    largest = std::max(largest, getMagnitude(reference, i));
  auto getAllowance = [&](double expected) {
    if (!isFloat(type) || !std::isfinite(expected))
      return 0.0;
    return tolerance.relative * std::max(largest, std::fabs(expected)) +
           tolerance.absolute + getUnderflow(type);
  };
  for (int64_t i : llvm::seq(total)) {
    double given = compiled.getAsDouble(i), expected = reference.getAsDouble(i);
    double gap = std::fabs(given - expected);
    if (isFloat(type) ? given == expected || gap <= getAllowance(expected) ||
                            (std::isnan(given) && std::isnan(expected))
                      : compiled.getAsInteger(i) == reference.getAsInteger(i))
      continue;
    gap = std::isnan(gap) ? HUGE_VAL : gap;
    if (count++ == 0 || gap > widest) {
      widest = gap;
      worst = i;
    }
  }
  if (count == 0 || (tolerance.allowsTies && widest <= 1 &&
                     count <= llvm::divideCeilSigned(total, 100)))
    return std::nullopt;

  std::string text;
  llvm::raw_string_ostream(text)
      << count << " of the " << total << " elements of its "
      << describeTensor(type, reference.getShape()) << " differ, by up to "
      << llvm::format("%.3g", widest) << " at "
      << describePosition(reference.getShape(), worst)
      << llvm::format(", which is %.9g but should be %.9g (tolerance %.2g)",
                      compiled.getAsDouble(worst), reference.getAsDouble(worst),
                      getAllowance(reference.getAsDouble(worst)));
  return text;
}
