//===- ModelFlags.cpp - The flags for entries, gradients and training -----===//

#include "ModelFlags.h"

#include "Options.h"
#include "kiln/Support/Text.h"
#include "kiln/Training/Optimizer.h"

#include "llvm/ADT/StringSwitch.h"

using namespace kiln;

/// From `kFirstStepFlag` on, they mean nothing without `--loss`.
static constexpr Flag kModelFlags[] = {Flag::Ops,
                                       Flag::Link,
                                       Flag::CheckNumerics,
                                       Flag::Signature,
                                       Flag::Run,
                                       Flag::Init,
                                       Flag::Restore,
                                       Flag::NoAsserts,
                                       Flag::StrictPlacement,
                                       Flag::Grad,
                                       Flag::Wrt,
                                       Flag::Recompute,
                                       Flag::Mutable,
                                       Flag::Seed,
                                       Flag::Inference,
                                       Flag::Calibrate,
                                       Flag::KeepF32,
                                       Flag::QuantizeWeights,
                                       Flag::ExternalWeights,
                                       Flag::Loss,
                                       Flag::LossOn,
                                       Flag::Optimizer,
                                       Flag::LearningRate,
                                       Flag::WeightDecay,
                                       Flag::ClipNorm,
                                       Flag::Betas,
                                       Flag::Epsilon,
                                       Flag::Momentum,
                                       Flag::Trainable,
                                       Flag::Freeze,
                                       Flag::Distributed};
static constexpr Flag kFirstStepFlag = Flag::LossOn;

ArrayRef<Flag> kiln::getModelFlags() { return kModelFlags; }

static SmallVector<std::string> getWords(const CommandLine &line, Flag flag) {
  return llvm::to_vector_of<std::string>(line.getAll(flag));
}

static Expected<OptimizerKind> getOptimizerKind(const CommandLine &line) {
  StringRef name = line.get(Flag::Optimizer);
  auto kind =
      llvm::StringSwitch<std::optional<OptimizerKind>>(name)
          .Case("", OptimizerKind::Adam)
          .CaseLower("adam", OptimizerKind::Adam)
          .CaseLower("adamw", OptimizerKind::AdamW)
          .CaseLower("sgd", line.has(Flag::Momentum) ? OptimizerKind::Momentum
                                                     : OptimizerKind::SGD)
          .CaseLower("momentum", OptimizerKind::Momentum)
          .Default(std::nullopt);
  if (!kind)
    return badValue(Flag::Optimizer, name,
                    "choose adam, adamw, sgd or momentum");
  bool isAdam = kind == OptimizerKind::Adam || kind == OptimizerKind::AdamW;
  for (Flag flag : {Flag::Betas, Flag::Epsilon, Flag::Momentum})
    if (line.has(flag) && isAdam == (flag == Flag::Momentum))
      return makeError(getSpelling(flag) + " goes with --optimizer " +
                       (isAdam ? "momentum" : "adam or adamw"));
  return *kind;
}

static Expected<OptimizerOptions> getOptimizer(const CommandLine &line) {
  OptimizerOptions options;
  if (Error error = getOptimizerKind(line).moveInto(options.kind))
    return error;
  // Each value is checked as it is set, so that a complaint has its flag.
  auto set = [&](Flag flag, StringRef text, auto &field) -> Error {
    if (!line.has(flag))
      return Error::success();
    double value = 0;
    if (text.empty() || text.trim().getAsDouble(value))
      return badValue(flag, line.get(flag),
                      flag == Flag::Betas ? "give two numbers, as in 0.9,0.999"
                                          : "give a number");
    field = value;
    try {
      build::checkOptions(options);
    } catch (const build::BuildError &error) {
      return badValue(flag, line.get(flag), error.what());
    }
    return Error::success();
  };
  for (auto [flag, field] :
       {std::pair(Flag::LearningRate, &options.learningRate),
        {Flag::Epsilon, &options.epsilon},
        {Flag::Momentum, &options.momentum}})
    if (Error error = set(flag, line.get(flag), *field))
      return error;
  for (auto [flag, field] : {std::pair(Flag::WeightDecay, &options.weightDecay),
                             {Flag::ClipNorm, &options.clipNorm}})
    if (Error error = set(flag, line.get(flag), *field))
      return error;
  auto [beta1, beta2] = line.get(Flag::Betas).split(',');
  if (Error error = set(Flag::Betas, beta1, options.beta1))
    return error;
  if (Error error = set(Flag::Betas, beta2, options.beta2))
    return error;
  return options;
}

static Expected<TrainingOptions> getTraining(const CommandLine &line) {
  TrainingOptions options;
  StringRef loss = line.get(Flag::Loss);
  options.loss = llvm::StringSwitch<LossKind>(loss)
                     .Case("cross-entropy", LossKind::CrossEntropy)
                     .Case("mse", LossKind::MeanSquaredError)
                     .Default(LossKind::Tensor);
  if (options.loss == LossKind::Tensor && line.has(Flag::LossOn))
    return badValue(Flag::Loss, loss,
                    "with --loss-on, choose cross-entropy or mse");
  options.tensor =
      options.loss == LossKind::Tensor ? loss : line.get(Flag::LossOn);
  options.trainable = getWords(line, Flag::Trainable);
  options.frozen = getWords(line, Flag::Freeze);
  options.isDistributed = line.has(Flag::Distributed);
  if (Error error = getOptimizer(line).moveInto(options.optimizer))
    return error;
  return options;
}

static DType getPrecision(const CommandLine &line) {
  return llvm::StringSwitch<DType>(line.get(Flag::Precision))
      .Case("bf16", DType::BF16)
      .Case("f16", DType::F16)
      .Case("int8", DType::I8)
      .Default(DType::F32);
}

static Error readPrecision(const CommandLine &line, ModelOptions &options) {
  options.precision = getPrecision(line);
  options.keptInF32 = getWords(line, Flag::KeepF32);
  options.calibration = line.get(Flag::Calibrate);
  options.report = &llvm::errs();
  bool isInt8 = options.precision == DType::I8;
  if (line.has(Flag::QuantizeWeights)) {
    StringRef bits = line.get(Flag::QuantizeWeights);
    if (bits != "8" && bits != "4")
      return badValue(Flag::QuantizeWeights, bits, "choose 8 or 4");
    if (isInt8)
      return makeError("--precision int8 quantizes the weights itself; leave "
                       "out that or --quantize-weights");
    options.weightBits = bits == "8" ? 8 : 4;
  } else if (options.precision == DType::F32 && line.has(Flag::KeepF32)) {
    return makeError("--keep-f32 needs --precision bf16, f16 or int8, or "
                     "--quantize-weights");
  }
  if (!isInt8 && line.has(Flag::Calibrate))
    return makeError("--calibrate needs --precision int8");
  for (Flag flag : {Flag::Loss, Flag::Grad})
    if (line.has(flag) && (isInt8 || options.weightBits != 0))
      return makeError(
          Twine(isInt8 ? "--precision int8" : "--quantize-weights") +
          " is for inference, and cannot go with " + getSpelling(flag) +
          "; train in f32, bf16 or f16, and then quantize with --weights");
  return Error::success();
}

/// Reads all but the flags that an entry owns.
static Expected<ModelOptions> getSharedOptions(const CommandLine &line) {
  ModelOptions options;
  if (Error error = getImportOptions(line).moveInto(
          static_cast<ImportOptions &>(options)))
    return error;
  options.ops = getWords(line, Flag::Ops);
  options.links = getWords(line, Flag::Link);
  options.mutables = getWords(line, Flag::Mutable);
  options.initializers = getWords(line, Flag::Init);
  options.restore = line.get(Flag::Restore);
  options.noAsserts = line.has(Flag::NoAsserts);
  options.strictPlacement = line.has(Flag::StrictPlacement);
  for (StringRef word : line.getAll(Flag::Place)) {
    auto [pattern, device] = word.rsplit('=');
    std::optional<Constraint> constraint = Constraint::parse(device);
    if (!constraint)
      return badValue(Flag::Place, word,
                      "write it as PATTERN=cpu, PATTERN=gpu or PATTERN=gpu:N, "
                      "with N below 64");
    options.places.emplace_back(pattern, *constraint);
  }
  if (Error error = readPrecision(line, options))
    return error;
  options.checkNumerics = line.has(Flag::CheckNumerics);
  if (options.checkNumerics && line.get(Flag::Emit) == "graph")
    return makeError("--emit graph writes the graph as imported; give "
                     "--check-numerics when you compile that");
  options.externalWeights = line.has(Flag::ExternalWeights);
  options.recompute = line.has(Flag::Recompute);
  options.profile = line.has(Flag::Profile) || line.has(Flag::Trace);
  if (options.profile && line.get(Flag::Target) == "cuda")
    return makeError("--profile and --trace time kernels on the CPU alone; for "
                     "--target cuda, use Nsight Systems");
  if (line.has(Flag::Inference))
    options.mode = Mode::Inference;
  if (line.has(Flag::Seed) &&
      (line.get(Flag::Seed).getAsInteger(10, options.seed.emplace()) ||
       options.seed < 0))
    return badValue(Flag::Seed, line.get(Flag::Seed),
                    "give a whole number from 0 to 2^63 - 1");

  if (line.has(Flag::Loss)) {
    if (Error error = getTraining(line).moveInto(options.training))
      return error;
    options.training->optimizer.scalesLoss = options.precision == DType::F16;
    return options;
  }
  for (Flag flag :
       getModelFlags().drop_until([](Flag f) { return f == kFirstStepFlag; }))
    if (line.has(flag))
      return makeError(getSpelling(flag) + " needs --loss cross-entropy, "
                                           "--loss mse or --loss TENSOR");
  return options;
}

/// Reads the flags of an entry that every command means alike.
static Error readWork(const CommandLine &line, EntryOptions &entry) {
  if (line.has(Flag::Grad) != line.has(Flag::Wrt))
    return makeError("--grad TENSOR and --wrt NAME,NAME go together");
  for (Flag flag : {Flag::Grad, Flag::Signature})
    if (!llvm::all_equal(line.getAll(flag)))
      return makeError(getSpelling(flag) +
                       " is given twice, with different values; give each "
                       "an --entry of its own");
  entry.signature = line.get(Flag::Signature);
  entry.targets = getWords(line, Flag::Run);
  entry.grad = line.get(Flag::Grad);
  entry.wrt = getWords(line, Flag::Wrt);
  return Error::success();
}

Expected<ModelOptions> kiln::getModelOptions(const CommandLine &line) {
  Expected<ModelOptions> options = getSharedOptions(line);
  if (options)
    if (Error error = readWork(line, *options))
      return error;
  return options;
}

static Error readEntry(const CommandLine &line, EntryOptions &entry) {
  if (Error error = getNames(line, Flag::Input).moveInto(entry.inputs))
    return error;
  if (Error error = getNames(line, Flag::Output).moveInto(entry.outputs))
    return error;
  return readWork(line, entry);
}

Expected<ModelOptions> kiln::getCompileOptions(const CommandLine &line) {
  Expected<ModelOptions> options = getSharedOptions(line);
  if (!options)
    return options;
  std::vector<CommandLine> parts = line.splitBefore(Flag::Entry);
  if (Error error = readEntry(parts.front(), *options))
    return error;
  for (const CommandLine &part : llvm::drop_begin(parts)) {
    for (Flag flag :
         {Flag::Input, Flag::Output, Flag::Grad, Flag::Signature, Flag::Run})
      if (parts.front().has(flag))
        return makeError(getSpelling(flag) +
                         " must follow the --entry that it belongs to");
    options->entries.push_back({part.get(Flag::Entry).str(), {}});
    if (Error error = readEntry(part, options->entries.back().options))
      return error;
  }
  return options;
}
