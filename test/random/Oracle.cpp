//===- Oracle.cpp - Whether compiled results are right --------------------===//

#include "Oracle.h"

#include "kiln/Interpreter/Evaluator.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace kiln;
using namespace kiln::check;

/// A near tie that compiled code tips is tipped by a good share of all samples,
/// so this many will show it. They are only drawn while something differs.
static constexpr int64_t kMaxSamples = 192;
static constexpr double kMargin = 2;

/// A tolerance above this share of a tensor's largest element checks nothing.
static constexpr double kUselessShare = 0.25;

/// Zeros of either sign are equal, and so are all NaNs. Integers, and numbers
/// that are not finite, are either equal or infinitely far apart.
static double getDistance(const Tensor &a, const Tensor &b, int64_t index) {
  if (!isFloat(a.getDType()))
    return a.getAsInteger(index) == b.getAsInteger(index) ? 0 : INFINITY;
  double x = a.getAsDouble(index), y = b.getAsDouble(index);
  if (x == y || (std::isnan(x) && std::isnan(y)))
    return 0;
  return std::isnan(x - y) ? INFINITY : std::fabs(x - y);
}

static double getLargestFinite(const Tensor &tensor) {
  double largest = 0;
  for (int64_t i : llvm::seq(tensor.getNumElements()))
    if (double size = std::fabs(tensor.getAsDouble(i)); std::isfinite(size))
      largest = std::max(largest, size);
  return largest;
}

static Error compareForms(const Outcome &actual, const Outcome &expected) {
  if (actual.refusal && !expected.refusal)
    return makeError("the call fails: " + *actual.refusal);
  if (expected.refusal && !actual.refusal)
    return makeError("the call should fail: " + *expected.refusal);
  for (const auto &[name, wanted] : expected.tensors) {
    const Tensor &got = actual.tensors.at(name);
    if (got.getDType() != wanted.getDType() ||
        got.getShape() != wanted.getShape())
      return makeError(
          name + " is " + describeTensor(got.getDType(), got.getShape()) +
          ", not " + describeTensor(wanted.getDType(), wanted.getShape()));
  }
  return Error::success();
}

Oracle::Oracle(mlir::func::FuncOp entry, ArrayRef<Arguments> calls)
    : entry(entry), calls(calls), noise(entry),
      references(interpretCalls(/*isNoisy=*/false)) {}

std::vector<Oracle::Reference> Oracle::interpretCalls(bool isNoisy) {
  VariableValues variables =
      getInitialValues(entry->getParentOfType<mlir::ModuleOp>());
  Signature signature = getSignature(entry);
  bool isOpen = false;
  auto evaluator = [&](Operation *op, ArrayRef<Tensor> operands,
                       const SymbolValues &symbols) {
    if (isNoisy)
      return noise(op, operands, symbols);
    Tensor result = evaluate(op, operands, symbols);
    isOpen |= result.getNumElements() > 0 && isUnspecified(op, operands);
    return result;
  };

  std::vector<Reference> found;
  for (const Arguments &call : calls) {
    // Only variables carry the doubt into the next call.
    isOpen &= !variables.empty();
    Outcome outcome;
    if (auto outputs = interpret(entry, call.inputs, variables, evaluator))
      for (auto [spec, output] : llvm::zip_equal(signature.outputs, *outputs))
        outcome.tensors[spec.name] = output;
    else
      outcome.refusal = llvm::toString(outputs.takeError());
    for (const auto &[name, value] : variables)
      outcome.tensors["@" + name.str()] = value;
    found.push_back({std::move(outcome), isOpen, {}});
  }
  return found;
}

void Oracle::addSample() {
  noise.startSample(sampleCount++);
  for (auto [reference, sample] :
       llvm::zip_equal(references, interpretCalls(/*isNoisy=*/true))) {
    if (llvm::errorToBool(compareForms(sample.outcome, reference.outcome))) {
      reference.isOpen = true;
      continue;
    }
    for (const auto &[name, wanted] : reference.outcome.tensors) {
      const Tensor &got = sample.outcome.tensors.at(name);
      std::vector<double> &spreads = reference.spreads[name];
      spreads.resize(wanted.getNumElements());
      for (auto [i, spread] : llvm::enumerate(spreads))
        spread = std::max(spread, getDistance(got, wanted, int64_t(i)));
    }
  }
}

Error Oracle::compare(const Reference &reference, const Outcome &actual,
                      Counts &counts) const {
  if (Error error = compareForms(actual, reference.outcome))
    return error;
  int64_t equal = 0, near = 0, skipped = 0;
  for (const auto &[name, wanted] : reference.outcome.tensors) {
    const Tensor &got = actual.tensors.at(name);
    if (got.getBytes() == wanted.getBytes()) {
      equal += wanted.getNumElements();
      continue;
    }
    auto spreads = reference.spreads.find(name);
    double useless = kUselessShare * getLargestFinite(wanted);
    for (int64_t i : llvm::seq(wanted.getNumElements())) {
      double distance = getDistance(got, wanted, i);
      double tolerance =
          spreads == reference.spreads.end() ? 0 : kMargin * spreads->second[i];
      if (distance > tolerance)
        return makeError(llvm::formatv(
            "{0} ({1}) has {2:e9} at element {3}, not {4:e9} within {5:e2}",
            name, describeTensor(got.getDType(), got.getShape()),
            got.getAsDouble(i), i, wanted.getAsDouble(i), tolerance));
      ++(distance == 0 ? equal : tolerance > useless ? skipped : near);
    }
  }
  counts["elements equal"] += equal;
  counts["elements within rounding"] += near;
  counts["elements not compared"] += skipped;
  ++counts[actual.refusal ? "calls rightly refused" : "calls compared"];
  return Error::success();
}

Error Oracle::judge(size_t call, const Outcome &actual, Counts &counts) {
  const Reference &reference = references[call];
  while (true) {
    Error error = compare(reference, actual, counts);
    if (!error ||
        (!reference.isOpen && (noise.isSilent() || sampleCount == kMaxSamples)))
      return error;
    llvm::consumeError(std::move(error));
    if (reference.isOpen) {
      ++counts["calls not compared"];
      return Error::success();
    }
    addSample();
    ++counts["noisy interpretations"];
  }
}
