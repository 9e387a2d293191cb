//===- Verify.cpp - Compiled code against the interpreter -----------------===//
//
// First the model is compiled with a tap after each node, which records. The
// interpreter then compares at each tap and goes on with the recorded tensor,
// so every node has the same inputs on both sides and no error accumulates.
//
// Taps keep nodes from fusing, so the ordinary code is then held to the tapped
// code's outputs. If those differ, a search for how many taps must go for the
// difference to show finds the node.
//
//===----------------------------------------------------------------------===//

#include "kiln/Driver/Verify.h"

#include "Difference.h"
#include "Taps.h"
#include "kiln/Support/Text.h"
#include "kiln/custom.h"

#include "llvm/Support/SaveAndRestore.h"

#include <cmath>

using namespace kiln;
using Tensors = SmallVector<Tensor, 0>;

namespace {
/// The tensors that passed each tap in one call, in order.
using Trace = std::vector<Tensors>;

class Verifier {
public:
  Verifier(const VerifyOptions &options, const Arguments &arguments)
      : options(options), arguments(arguments) {}
  Expected<Tensors> run(raw_ostream &log);

private:
  enum class Mode : uint8_t { Record, Interpret, Replay };

  static int onTap(const kiln_custom_call *call);
  std::optional<Tensor> pass(size_t tap, const Tensor &value);

  Expected<std::unique_ptr<Model>> load(function_ref<bool(size_t)> isTapped);
  Expected<std::unique_ptr<Library>>
  compile(function_ref<bool(size_t)> isTapped);
  void begin(Mode newMode);
  Tolerance getTolerance(std::optional<size_t> tap, const Tensor &value) const;
  void compareOutputs(ArrayRef<Tensor> outputs);

  Error compareNodes();
  Expected<bool> differsWhenFusedUpTo(size_t end);
  Error explainOutputs();

  const VerifyOptions &options;
  const Arguments &arguments;
  std::optional<Taps> taps;
  SmallVector<TensorSpec, 0> outputSpecs;

  Mode mode = Mode::Record;
  Trace trace;
  /// What the tapped code gave in the call that `trace` is of.
  Tensors tappedOutputs;
  /// How many of each tap's tensors have been compared.
  std::vector<size_t> positions;
  int64_t comparisons = 0;
  /// What differs first, and how.
  std::string subject, difference;
};
} // namespace

/// A C function has no other way to its state.
static thread_local Verifier *active = nullptr;

/// Copies, since a library writes the same outputs in every call.
static Tensors getOutputs(Library &library) {
  return llvm::map_to_vector<0>(library.getOutputs(), [](const Tensor &value) {
    return Tensor::fromBytes(value.getDType(), value.getShape(),
                             value.getBytes());
  });
}

//===----------------------------------------------------------------------===//
// Taps
//===----------------------------------------------------------------------===//

int Verifier::onTap(const kiln_custom_call *call) {
  const kiln_custom_tensor &input = call->inputs[0];
  auto type = static_cast<DType>(input.type);
  Tensor value =
      Tensor::fromBytes(type, ArrayRef(input.shape, input.rank),
                        ArrayRef(static_cast<const char *>(input.data),
                                 input.count * getByteSize(type)));
  std::optional<Tensor> result = active->pass(std::stoul(call->node), value);
  if (result)
    llvm::copy(result->getBytes(), static_cast<char *>(call->outputs[0].data));
  return result ? 0 : 1;
}

/// Gives the tensor to go on with, or nothing if the call should stop.
std::optional<Tensor> Verifier::pass(size_t tap, const Tensor &value) {
  if (mode == Mode::Record)
    return trace[tap].emplace_back(value);
  // The compiler may have found that nothing needs it.
  if (positions[tap] == trace[tap].size())
    return value;
  const Tensor &recorded = trace[tap][positions[tap]++];
  Tolerance tolerance = getTolerance(tap, value);
  std::optional<std::string> found =
      mode == Mode::Interpret ? findDifference(recorded, value, tolerance)
                              : findDifference(value, recorded, tolerance);
  comparisons += mode == Mode::Interpret;
  if (!found)
    return recorded;
  subject = taps->list[tap].subject;
  if (trace[tap].size() > 1)
    subject += ", on trip " + std::to_string(positions[tap]) + ",";
  difference = *found;
  return std::nullopt;
}

/// What one node may be off by, as a part of its largest result.
static double getRelativeTolerance(DType type) {
  switch (type) {
  case DType::F64:
    return 1e-9;
  case DType::F32:
    return 1e-4;
  case DType::F16:
    return 4e-3;
  default:
    return 3e-2;
  }
}

Tolerance Verifier::getTolerance(std::optional<size_t> tap,
                                 const Tensor &value) const {
  double relative = getRelativeTolerance(taps->coarsest);
  if (options.precision != DType::F32)
    relative = std::max(relative, getRelativeTolerance(options.precision));
  if (options.target.gpu && options.target.gpu->allowsTF32)
    relative = std::max(relative, getRelativeTolerance(DType::F16));
  double exact = std::min(relative, getRelativeTolerance(DType::F32));
  // Without taps, the errors of many nodes add up.
  if (mode == Mode::Replay)
    relative *= relative == exact ? 10 : 4;

  // Where terms cancel, the result is only their rounding errors.
  double noise = 0;
  if (tap)
    for (size_t source : taps->list[*tap].sources)
      if (!trace[source].empty()) {
        const Tensor &terms = trace[source].front();
        double share = double(terms.getNumElements()) /
                       double(std::max<int64_t>(value.getNumElements(), 1));
        noise = std::max(noise, getTypicalMagnitude(terms) *
                                    std::sqrt(std::max(share, 1.0)));
      }
  return {relative, noise * (mode == Mode::Replay ? relative : exact) / 10,
          tap && taps->list[*tap].isQuantized};
}

//===----------------------------------------------------------------------===//
// Runs
//===----------------------------------------------------------------------===//

Expected<std::unique_ptr<Model>>
Verifier::load(function_ref<bool(size_t)> isTapped) {
  Expected<std::unique_ptr<Model>> model = options.load();
  if (!model)
    return model;
  Expected<mlir::func::FuncOp> entry = (*model)->prepareEntry();
  if (!entry)
    return entry.takeError();
  outputSpecs = (*model)->getSignature().outputs;
  for (const std::string &symbol : taps.emplace(*entry).insert(isTapped))
    (*model)->getExternalCode().addresses[symbol] =
        reinterpret_cast<void *>(&onTap);
  return model;
}

Expected<std::unique_ptr<Library>>
Verifier::compile(function_ref<bool(size_t)> isTapped) {
  Expected<std::unique_ptr<Model>> model = load(isTapped);
  if (!model)
    return model.takeError();
  Expected<std::unique_ptr<Library>> library =
      (*model)->compile(options.target, options.threads);
  if (library)
    if (Error error = (*library)->prepare(arguments))
      return error;
  return library;
}

void Verifier::begin(Mode newMode) {
  mode = newMode;
  if (mode == Mode::Record)
    trace.assign(taps->list.size(), {});
  positions.assign(taps->list.size(), 0);
  difference.clear();
}

void Verifier::compareOutputs(ArrayRef<Tensor> outputs) {
  for (auto [spec, tap, value, recorded] :
       llvm::zip_equal(outputSpecs, taps->outputs, outputs, tappedOutputs)) {
    Tolerance tolerance = getTolerance(tap, value);
    std::optional<std::string> found =
        mode == Mode::Interpret ? findDifference(recorded, value, tolerance)
                                : findDifference(value, recorded, tolerance);
    if (!found)
      continue;
    subject = (tap ? taps->list[*tap].subject + ", which gives " : "") +
              "the output " + quote(spec.name) + (tap ? "," : "");
    difference = *found;
    return;
  }
}

/// Leaves the trace and outputs of the first call.
Error Verifier::compareNodes() {
  auto all = [](size_t) { return true; };
  Expected<std::unique_ptr<Library>> library = compile(all);
  if (!library)
    return library.takeError();
  Expected<std::unique_ptr<Model>> reference = load(all);
  if (!reference)
    return reference.takeError();

  std::pair<Trace, Tensors> first;
  for (int step = 1; step <= options.steps; ++step) {
    begin(Mode::Record);
    std::string failure = llvm::toString((*library)->call());
    if (failure.empty())
      tappedOutputs = getOutputs(**library);
    begin(Mode::Interpret);
    Expected<Tensors> outputs = (*reference)->interpret(arguments.inputs);
    std::string expected = llvm::toString(outputs.takeError());
    if (failure.empty() && expected.empty())
      compareOutputs(*outputs);

    std::string when =
        options.steps > 1 ? "in step " + std::to_string(step) + ", " : "";
    if (!difference.empty())
      return makeError(
          "--verify: " + when + subject +
          " differs between compiled code and the interpreter: " + difference);
    if (failure.empty() != expected.empty())
      return makeError("--verify: " + when + "only the " +
                       (failure.empty() ? "interpreter" : "compiled code") +
                       " fails: " + failure + expected);
    if (!failure.empty())
      return makeError(failure);
    if (step == 1)
      first = {std::move(trace), std::move(tappedOutputs)};
  }
  std::tie(trace, tappedOutputs) = std::move(first);
  return Error::success();
}

/// Runs without the taps before `end`, but for those that keep a rounding error
/// from tipping a comparison.
Expected<bool> Verifier::differsWhenFusedUpTo(size_t end) {
  Expected<std::unique_ptr<Library>> library = compile(
      [&](size_t tap) { return tap >= end || taps->list[tap].isSensitive; });
  if (!library)
    return library.takeError();
  begin(Mode::Replay);
  Error error = (*library)->call();
  if (!error)
    compareOutputs((*library)->getOutputs());
  else if (difference.empty())
    return error;
  llvm::consumeError(std::move(error));
  return !difference.empty();
}

/// Succeeds if the ordinary code's outputs differ only by tipped comparisons.
Error Verifier::explainOutputs() {
  size_t agrees = 0, differs = taps->list.size();
  std::string message;
  auto report = [&] {
    message = "--verify: " + subject +
              " agrees with the interpreter by itself, but not when it is "
              "optimised with the nodes before it: " +
              difference;
  };
  report();
  if (llvm::any_of(taps->list,
                   [](const Tap &tap) { return tap.isSensitive; })) {
    Expected<bool> persists = differsWhenFusedUpTo(differs);
    if (!persists || !*persists)
      return persists.takeError();
    report();
  }
  while (differs - agrees > 1) {
    size_t middle = (agrees + differs) / 2;
    Expected<bool> shows = differsWhenFusedUpTo(middle);
    if (!shows)
      return shows.takeError();
    (*shows ? differs : agrees) = middle;
    if (*shows)
      report();
  }
  return makeError(message);
}

Expected<Tensors> Verifier::run(raw_ostream &log) {
  llvm::SaveAndRestore current(active, this);
  if (Error error = compareNodes())
    return error;
  Expected<std::unique_ptr<Library>> library =
      compile([](size_t) { return false; });
  if (!library)
    return library.takeError();
  if (Error error = (*library)->call())
    return error;
  begin(Mode::Replay);
  compareOutputs((*library)->getOutputs());
  if (!difference.empty()) {
    std::string remark =
        "note: rounding tips a comparison or a rounding in the "
        "model, so " +
        subject + " is not as the interpreter's: " + difference;
    if (Error error = explainOutputs())
      return error;
    log << remark << '\n';
  }
  for (int step = 1; step < options.steps; ++step)
    if (Error error = (*library)->call())
      return error;
  log << "verified: " << comparisons << " tensors agree with the interpreter\n";
  return getOutputs(**library);
}

Expected<Tensors> kiln::verify(const VerifyOptions &options,
                               const Arguments &arguments, raw_ostream &log) {
  return Verifier(options, arguments).run(log);
}
