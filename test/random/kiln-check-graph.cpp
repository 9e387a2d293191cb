//===- kiln-check-graph.cpp - Compiled code against the oracle ------------===//
//
// kiln-check-graph FOLDER [WORD...] compiles FOLDER/model.mlir, calls it on
// call0.npz, call1.npz and so on, and prints a verdict in JSON. With no
// arguments it takes them from each line of its input, with tabs between, which
// spares a long run the start of a process for each graph. docs/fuzzing.md
// lists the words.
//
//===----------------------------------------------------------------------===//

#include "GuardedInstance.h"
#include "Kiln/IR/Extern.h"
#include "Oracle.h"
#include "kiln/Driver/Model.h"
#include "kiln/Emit/Link.h"
#include "kiln/Emit/WeightsFile.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Signals.h"

#include <dlfcn.h>
#include <iostream>
#include <sys/time.h>
#include <unistd.h>

using namespace kiln;
using namespace kiln::check;

/// A graph that takes longer has hung. Either signal ends the process.
static constexpr int kMaxCPUSeconds = 60, kMaxSeconds = 900;

namespace {
class Check {
public:
  Check() = default;
  Check(const Check &) = delete;
  Check &operator=(const Check &) = delete;
  ~Check();

  Error run(ArrayRef<StringRef> words);

  /// What it was doing last: "generating", "compiling", "running" or
  /// "comparing". An error in the first is a fault of the graph's own.
  StringRef stage;
  Counts counts;

private:
  void enter(StringRef next, const Twine &detail);
  Error readWord(StringRef word);
  Expected<Target> getTarget() const;
  Error compile();
  Error callAll(Oracle &oracle);

  std::string folder, compiledFile = "model.mlir";
  ModelOptions options;
  std::string cpu, chip;
  bool isForGPU = false, hasMovableBuffers = true;
  int threads = 1;
  SmallVector<std::string> switches;

  std::vector<NamedTensors> feeds;
  void *library = nullptr;
  Signature signature;
};
} // namespace

Check::~Check() {
  if (library)
    dlclose(library);
  for (const std::string &name : switches)
    unsetenv(name.c_str());
}

/// Leaves a trail for whoever finds the process dead.
void Check::enter(StringRef next, const Twine &detail) {
  stage = next;
  llvm::errs() << ("# " + next + " " + detail + "\n").str();
}

Error Check::readWord(StringRef word) {
  auto [flag, value] = word.split('=');
  auto [key, setting] = value.split('=');
  int64_t size = 0;
  bool hasSize = !setting.getAsInteger(10, size);
  std::optional<Constraint> device = Constraint::parse(setting);
  if (flag.starts_with("KILN_TEST_"))
    setenv(switches.emplace_back(flag).c_str(), value.str().c_str(), 1);
  else if (word == "--target=cuda" || word == "--emulate")
    isForGPU = true;
  else if (flag == "--cpu" || flag == "--gpu")
    (flag == "--cpu" ? cpu : chip) = value;
  else if (flag == "--place" && device)
    options.places.emplace_back(key, *device);
  else if (flag == "--dim" && hasSize)
    options.dims[key.str()] = size;
  else if (flag == "--max-dim" && hasSize)
    options.maxDims[key.str()] = size;
  else if (word == "--recompute")
    options.recompute = true;
  else if (word == "--plain")
    hasMovableBuffers = false;
  else if (flag == "--compile")
    compiledFile = value;
  else if (flag != "--threads" || value.getAsInteger(10, threads))
    return makeError("cannot read the word '" + word + "'");
  return Error::success();
}

Expected<Target> Check::getTarget() const {
  Expected<Target> target = Target::get("", cpu);
  if (!target || !isForGPU)
    return target;
  if (Error error = GPUTarget::get(chip).moveInto(target->gpu))
    return error;
  target->gpu->isEmulated = true;
  return target;
}

Error Check::compile() {
  Expected<Target> target = getTarget();
  if (!target)
    return target.takeError();
  auto model = Model::load(folder + "/" + compiledFile, options);
  if (!model)
    return model.takeError();
  signature = (*model)->getSignature();
  mlir::ModuleOp module = (*model)->getModule();
  if (hasMovableBuffers)
    module->setAttr(kMovableBuffersAttr,
                    mlir::UnitAttr::get(module.getContext()));
  // This program has the runtime already, so the library gets an empty archive.
  (*model)->setRuntime("!<arch>\n");
  Expected<TemporaryFile> file = TemporaryFile::create();
  if (!file)
    return file.takeError();
  // These graphs are far too small for their weights to need a file.
  WeightsFile weights;
  if (Error error =
          (*model)->writeLibrary(*target, "graph", file->getPath(), weights))
    return error;
  library = dlopen(file->getPath().c_str(), RTLD_NOW | RTLD_LOCAL);
  return library ? Error::success() : makeError(dlerror());
}

static Expected<std::vector<Arguments>> bindAll(const Signature &signature,
                                                ArrayRef<NamedTensors> feeds) {
  std::vector<Arguments> calls;
  for (const NamedTensors &given : feeds)
    if (Error error =
            bindArguments(signature, given).moveInto(calls.emplace_back()))
      return error;
  return calls;
}

/// Neither threads nor the places of buffers may change a bit.
static Error compareRuns(const Outcome &first, const Outcome &second) {
  if (first.refusal != second.refusal)
    return makeError("the runs differ on whether the call fails");
  for (const auto &[name, tensor] : first.tensors)
    if (tensor.getBytes() != second.tensors.at(name).getBytes())
      return makeError(name + " differs between packed and scattered buffers");
  return Error::success();
}

Error Check::callAll(Oracle &oracle) {
  Expected<std::vector<Arguments>> calls = bindAll(signature, feeds);
  if (!calls)
    return calls.takeError();
  const auto &model = *static_cast<kiln_model *>(dlsym(library, "graph_model"));
  // The emulator is slow, and checks both ends of its buffers at once.
  std::deque<GuardedInstance> instances;
  enter("running", "kiln_create");
  for (int i : llvm::seq(isForGPU ? 2 : 3))
    if (Error error =
            instances.emplace_back(model, signature, /*isScattered=*/i > 0)
                .create(i == 0 ? threads : 1))
      return error;

  for (auto [call, arguments] : llvm::enumerate(*calls)) {
    std::vector<Outcome> outcomes;
    for (auto [i, instance] : llvm::enumerate(instances)) {
      Side side = (call + i) % 2 ? Side::End : Side::Start;
      enter("running",
            "call " + Twine(call) + (i ? ", scattered" : ", packed") +
                (side == Side::End ? ", at the end" : ", at the start"));
      if (Error error =
              instance.call(arguments, side).moveInto(outcomes.emplace_back()))
        return error;
    }
    enter("comparing", "call " + Twine(call));
    if (Error error = oracle.judge(call, outcomes.front(), counts))
      return error;
    for (const Outcome &other : llvm::drop_begin(outcomes))
      if (Error error = compareRuns(outcomes.front(), other))
        return error;
  }
  counts["graphs that shared work among threads"] =
      threads > 1 && instances.back().hasSharedWork();
  return Error::success();
}

Error Check::run(ArrayRef<StringRef> words) {
  folder = words.front();
  enter("generating", folder);
  for (StringRef word : words.drop_front())
    if (Error error = readWord(word))
      return error;
  if (Error error = findOwnLibrary("libkiln_test_functions.a")
                        .moveInto(options.links.emplace_back()))
    return error;
  for (std::string path; llvm::sys::fs::exists(
           path = folder + "/call" + std::to_string(feeds.size()) + ".npz");)
    if (Error error = readNpz(path).moveInto(feeds.emplace_back()))
      return error;
  if (feeds.empty())
    return makeError(folder + " has no call0.npz");

  // The reference is the graph as it is written, whatever the flags.
  ModelOptions plain;
  plain.links = options.links;
  auto reference = Model::load(folder + "/model.mlir", plain);
  if (!reference)
    return reference.takeError();
  Expected<std::vector<Arguments>> calls =
      bindAll((*reference)->getSignature(), feeds);
  if (!calls)
    return calls.takeError();
  enter("compiling", "the derivatives");
  Expected<mlir::func::FuncOp> entry = (*reference)->prepareEntry();
  if (!entry)
    return entry.takeError();
  ExternalCode &functions = (*reference)->getExternalCode();
  if (Error error = functions.load((*reference)->getModule()))
    return error;
  getExternAddresses(entry->getContext()) = functions.addresses;

  enter("generating", "the expected values");
  Oracle oracle(*entry, *calls);
  // Compiled code trusts a graph to be valid for its sizes.
  for (size_t call : llvm::seq(calls->size()))
    if (const auto &refusal = oracle.getExpected(call).refusal;
        refusal && !StringRef(*refusal).ends_with("on purpose"))
      return makeError(*refusal);

  enter("compiling", compiledFile);
  if (Error error = compile())
    return error;
  return callAll(oracle);
}

static void setTimeLimits(int cpuSeconds, int seconds) {
  itimerval timer = {{}, {cpuSeconds, 0}};
  setitimer(ITIMER_PROF, &timer, nullptr);
  alarm(seconds);
}

static bool report(ArrayRef<StringRef> words) {
  setTimeLimits(kMaxCPUSeconds, kMaxSeconds);
  Check check;
  Error error = check.run(words);
  setTimeLimits(0, 0);
  llvm::json::Object counts, verdict;
  for (const auto &[name, count] : check.counts)
    counts[name] = count;
  verdict["counts"] = std::move(counts);
  bool isRight = !error;
  if (!isRight) {
    verdict["stage"] = check.stage;
    verdict["error"] = llvm::json::fixUTF8(llvm::toString(std::move(error)));
  }
  llvm::outs() << llvm::json::Value(std::move(verdict)) << '\n';
  llvm::outs().flush();
  return isRight;
}

int main(int argc, char **argv) {
  llvm::sys::PrintStackTraceOnErrorSignal(argv[0]);
  llvm::ExitOnError("kiln-check-graph: ")(useEmulator());
  // Its handler of faults must not be unloaded with the last instance.
  dlopen(std::getenv("KILN_CUDA_DRIVER"), RTLD_NOW | RTLD_LOCAL);
  if (argc > 1)
    return report(SmallVector<StringRef>(argv + 1, argv + argc)) ? 0 : 1;
  for (std::string line; std::getline(std::cin, line);) {
    SmallVector<StringRef> words;
    StringRef(line).split(words, '\t');
    report(words);
  }
}
