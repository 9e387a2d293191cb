//===- Bench.cpp - kiln bench ---------------------------------------------===//

#include "Commands.h"
#include "Launcher.h"
#include "Options.h"
#include "PrintProfile.h"
#include "SourceFiles.h"
#include "kiln/Support/Text.h"
#include "kiln/Target/Variants.h"

#include "llvm/Support/Format.h"

#include <chrono>
#include <cmath>
#include <numeric>

using namespace kiln;

/// Makes `calls` calls, or more if `seconds` allow, and gives the seconds that
/// each took.
static Expected<std::vector<double>> timeCalls(Library &library, size_t calls,
                                               double seconds) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kPlenty = 100000;
  std::vector<double> times;
  for (double total = 0;
       times.size() < calls || (total < seconds && times.size() < kPlenty);) {
    Clock::time_point start = Clock::now();
    if (Error error = library.call())
      return error;
    total += times.emplace_back(
        std::chrono::duration<double>(Clock::now() - start).count());
  }
  return times;
}

/// Always milliseconds, for scripts, to at least three significant digits.
static void printTime(StringRef label, double seconds) {
  double milliseconds = seconds * 1e3;
  int decimals = 2 - static_cast<int>(
                         std::floor(std::log10(std::max(milliseconds, 1e-6))));
  llvm::outs() << label
               << llvm::format("%.*f", std::max(decimals, 2), milliseconds)
               << " ms per call\n";
}

/// Adds the file of `--trace`, if there is one.
static Expected<OutputFile *> addTrace(OutputFiles &files,
                                       const CommandLine &line) {
  if (!line.has(Flag::Trace))
    return nullptr;
  Expected<OutputFile &> file =
      addOutput(files, line, Flag::Trace, line.get(Flag::Trace));
  if (!file)
    return file.takeError();
  return &*file;
}

Error kiln::benchCommand(const CommandLine &line) {
  constexpr size_t kWarmUpCalls = 2, kFewestCalls = 10;
  constexpr double kWarmUpSeconds = 0.2, kSeconds = 1;
  constexpr int64_t kTraceLength = 50000;

  Expected<int> steps = getCount(line, Flag::Steps);
  if (!steps)
    return steps.takeError();
  Expected<SmallVector<std::string>> outputs = getNames(line, Flag::Output);
  if (!outputs)
    return outputs.takeError();
  OutputFiles files;
  Expected<OutputFile *> trace = addTrace(files, line);
  if (!trace)
    return trace.takeError();
  Expected<Launcher> launcher = Launcher::create(line);
  if (!launcher)
    return launcher.takeError();
  if (Error error = launcher->fetch(*outputs))
    return error;
  Expected<Arguments> arguments = launcher->getArguments();
  if (!arguments)
    return arguments.takeError();
  Expected<Library &> library = launcher->getLibrary();
  if (!library)
    return library.takeError();
  if (Error error = library->prepare(*arguments))
    return error;
  Expected<int64_t> workspace = library->getWorkspaceSize(arguments->dims);
  if (!workspace)
    return workspace.takeError();

  if (Error error =
          timeCalls(*library, kWarmUpCalls, kWarmUpSeconds).takeError())
    return error;
  if (line.has(Flag::Profile) || *trace)
    if (Error error = library->startProfile(*trace ? kTraceLength : 0))
      return error;
  auto times = *steps ? timeCalls(*library, *steps, 0)
                      : timeCalls(*library, kFewestCalls, kSeconds);
  if (!times)
    return times.takeError();
  llvm::sort(*times);

  StringRef variant = library->getCPUVariant();
  Peaks peaks;
  if (line.has(Flag::Profile))
    if (Error error = measurePeaks(findVariant(launcher->getTarget(), variant),
                                   library->getThreadCount())
                          .moveInto(peaks))
      return error;
  if (*trace)
    if (Error error = library->saveTrace((*trace)->getDraftPath()))
      return error;
  if (Error error = files.commit())
    return error;

  raw_ostream &os = llvm::outs();
  for (auto [spec, input] :
       llvm::zip_equal(library->getSignature().inputs, arguments->inputs))
    os << "input:     " << escapeUnprintable(spec.name) << ' '
       << describeTensor(input.getDType(), input.getShape()) << '\n';
  if (!variant.empty())
    os << "cpu:       " << escapeUnprintable(variant) << '\n';
  os << "threads:   " << library->getThreadCount() << '\n'
     << "workspace: " << *workspace << " bytes\n"
     << "calls:     " << times->size() << '\n';
  printTime("median:    ", (*times)[times->size() / 2]);
  printTime("min:       ", times->front());
  if (line.has(Flag::Profile))
    printProfile(library->getProfile(), times->size(),
                 std::reduce(times->begin(), times->end()), peaks, os);
  return Error::success();
}
