//===- Show.cpp - kiln show -----------------------------------------------===//

#include "Commands.h"
#include "Describe.h"
#include "ModelFlags.h"
#include "Options.h"
#include "SourceFiles.h"
#include "kiln/Inspect/Drawing.h"
#include "kiln/Inspect/Events.h"
#include "kiln/Inspect/Timings.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"

#include "llvm/Support/Path.h"

#include <chrono>

using namespace kiln;
using namespace kiln::inspect;

/// In the order of `Stage`. The names of `--emit` are taken too.
static constexpr std::array<StringRef, 2> kStageNames[] = {
    {"imported", "graph"},
    {"differentiated", ""},
    {"optimized", "optimised"},
    {"scheduled", "schedule"}};

namespace {
/// The stages of the command, in order. Nothing is written before the last.
class Show {
public:
  explicit Show(const CommandLine &line) : line(line) {}

  Error readFlags();
  Error checkLibraryFlags();
  Error openPicture();
  Error describe();
  Error draw();
  Error log();
  Error finish();

private:
  Expected<Dataflow> trace(size_t mostVertices);
  Expected<std::vector<Timing>> measure();
  Error addTimes(Dataflow &flow);

  const CommandLine &line;
  ModelKind kind = ModelKind::ONNX;
  ModelOptions options;
  Target target;
  Stage stage = Stage::Graph;
  DrawingOptions drawing;
  OutputFiles files;
  OutputFile *picture = nullptr;
  std::string format;
  Report report;
};
} // namespace

Error Show::readFlags() {
  if (Error error = identifyModel(line.getModel()).moveInto(kind))
    return error;
  for (Flag flag : {Flag::Depth, Flag::Scope, Flag::Profile, Flag::FromTrace})
    if (line.has(flag) && !line.has(Flag::OutputFile))
      return makeError(getSpelling(flag) +
                       " is for a drawing; add -o FILE.svg");
  if (line.has(Flag::Profile) && line.has(Flag::FromTrace))
    return makeError("give either --profile or --from-trace");
  for (Flag flag : {Flag::Inputs, Flag::Threads})
    if (line.has(flag) && !line.has(Flag::Profile))
      return makeError(getSpelling(flag) + " needs --profile");
  if (line.has(Flag::Stage)) {
    const auto *found = llvm::find_if(kStageNames, [&](const auto &names) {
      return llvm::is_contained(names, line.get(Flag::Stage));
    });
    if (found == std::end(kStageNames))
      return badValue(
          Flag::Stage, line.get(Flag::Stage),
          "choose imported, differentiated, optimized or scheduled");
    stage = Stage(found - kStageNames);
  } else if (line.has(Flag::Profile) || line.has(Flag::FromTrace)) {
    stage = Stage::Schedule;
  }
  drawing.scope = line.get(Flag::Scope);
  if (line.get(Flag::Depth) == "all")
    drawing.depth = INT_MAX;
  else if (Error error = getCount(line, Flag::Depth).moveInto(drawing.depth))
    return error;
  if (Error error =
          (line.has(Flag::Profile) ? getHostTarget(line) : getTarget(line))
              .moveInto(target))
    return error;
  return getCompileOptions(line).moveInto(options);
}

Error Show::checkLibraryFlags() {
  if (kind != ModelKind::Library)
    return line.has(Flag::Name)
               ? makeError("--name chooses among the models of an .so")
               : Error::success();
  for (Flag flag : line.getGivenFlags())
    if (flag != Flag::Name && flag != Flag::Dim)
      return makeError(getSpelling(flag) + " does not apply to " +
                       quote(line.getModel()) +
                       ", which is compiled already; give the model that it "
                       "was made from");
  return Error::success();
}

Error Show::openPicture() {
  if (!line.has(Flag::OutputFile))
    return Error::success();
  StringRef path = line.get(Flag::OutputFile);
  Expected<OutputFile &> file = addOutput(files, line, Flag::OutputFile, path);
  if (!file)
    return file.takeError();
  picture = &*file;
  format = llvm::sys::path::extension(path).substr(1).lower();
  if (llvm::is_contained({"svg", "png", "pdf"}, format))
    return findGraphviz().takeError();
  if (format != "dot" && format != "gv" && !picture->isStream())
    return badValue(Flag::OutputFile, path,
                    "the name must end in .svg, .png, .pdf or .dot");
  format.clear();
  return Error::success();
}

Error Show::describe() {
  return (kind == ModelKind::Library ? describeLibrary(line, options)
                                     : describeModel(line, options, target))
      .moveInto(report);
}

Expected<Dataflow> Show::trace(size_t mostVertices) {
  if (report.entries.empty() && stage == Stage::Graph)
    return traceOutline(report.outline);
  return traceModel(line.getModel(), options, target, stage, report.outline,
                    mostVertices);
}

/// Times the entry that trains, or else the first, for about half a second.
Expected<std::vector<Timing>> Show::measure() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kTime(500);
  constexpr int kFewestCalls = 3;

  Expected<int> threads = getCount(line, Flag::Threads);
  if (!threads)
    return threads.takeError();
  Expected<NamedTensors> feeds =
      line.has(Flag::Inputs) ? readNpz(line.get(Flag::Inputs)) : NamedTensors();
  if (!feeds)
    return withSubject("--inputs:", feeds.takeError());
  ModelOptions timed = options;
  if (options.training)
    timed.onlyEntry = kTrainStepName;
  std::unique_ptr<Model> model;
  if (Error error = Model::load(line.getModel(), timed).moveInto(model))
    return error;
  if (!line.has(Flag::Inputs) && !model->getSignature().dims.empty())
    return makeError("--profile needs sizes; give --inputs FILE.npz, or fix "
                     "with --dim each of " +
                     quoteAll(model->getSignature().dims));
  Expected<Arguments> arguments =
      line.has(Flag::Inputs) ? bindArguments(model->getSignature(), *feeds)
                             : makeUpArguments(model->getSignature(), {});
  if (!arguments)
    return arguments.takeError();
  std::unique_ptr<Library> library;
  if (Error error = model->compile(target, *threads).moveInto(library))
    return error;
  if (Error error = library->prepare(std::move(*arguments)))
    return error;
  if (Error error = library->call())
    return error;
  if (Error error = library->startProfile(/*traceLength=*/0))
    return error;
  int calls = 0;
  for (auto end = Clock::now() + kTime;
       calls < kFewestCalls || Clock::now() < end; ++calls)
    if (Error error = library->call())
      return error;

  std::vector<Timing> timings;
  for (const kiln_kernel_profile *row : library->getProfile())
    if (row->entry == library->getSignature().name)
      timings.push_back({row->kernel, row->nodes, row->seconds / calls});
  return timings;
}

Error Show::addTimes(Dataflow &flow) {
  drawing.isTimePerCall = line.has(Flag::Profile);
  Expected<std::vector<Timing>> timings =
      drawing.isTimePerCall ? measure() : readTrace(line.get(Flag::FromTrace));
  if (!timings)
    return timings.takeError();
  double total = 0;
  for (const Timing &timing : *timings)
    total += timing.seconds;
  double unplaced = applyTimings(flow, *timings);
  if (unplaced == total && line.has(Flag::FromTrace))
    return badValue(Flag::FromTrace, line.get(Flag::FromTrace),
                    "it times no node of this graph; give the model and the "
                    "flags that it was made with");
  if (int percent = total > 0 ? int(100 * unplaced / total) : 0)
    drawing.title +=
        " (" + std::to_string(percent) + "% more time is outside this graph)";
  return Error::success();
}

Error Show::draw() {
  constexpr size_t kMostVertices = 40;
  if (!picture)
    return Error::success();
  Expected<Dataflow> flow = trace(kMostVertices);
  if (!flow)
    return flow.takeError();
  drawing.title =
      (llvm::sys::path::filename(line.getModel().rtrim('/')) + ", " +
       (report.entries.empty() ? "as in its file" : kStageNames[int(stage)][0]))
          .str();
  if (line.has(Flag::Profile) || line.has(Flag::FromTrace))
    if (Error error = addTimes(*flow))
      return error;
  Expected<std::string> dot = writeDot(*flow, drawing);
  if (!dot)
    return dot.takeError();
  if (!format.empty())
    return render(*dot, format, picture->getDraftPath());
  return picture->write([&](raw_ostream &os) { os << *dot; });
}

Error Show::log() {
  if (!line.has(Flag::LogDir))
    return Error::success();
  Expected<Dataflow> flow = trace(/*mostVertices=*/SIZE_MAX);
  if (!flow)
    return flow.takeError();
  Expected<std::string> path = createEventPath(line.get(Flag::LogDir));
  if (!path)
    return path.takeError();
  Expected<OutputFile &> file = files.add(*path);
  if (!file)
    return file.takeError();
  Events events;
  events.addGraph(*flow);
  return file->write([&](raw_ostream &os) { os << events.take(); });
}

Error Show::finish() {
  bool isOutputTaken = picture && picture->isStream();
  if (Error error = files.commit())
    return error;
  if (!isOutputTaken)
    report.print(llvm::outs());
  return Error::success();
}

Error kiln::showCommand(const CommandLine &line) {
  Show show(line);
  for (auto stage :
       {&Show::readFlags, &Show::checkLibraryFlags, &Show::openPicture,
        &Show::describe, &Show::draw, &Show::log, &Show::finish})
    if (Error error = (show.*stage)())
      return error;
  return Error::success();
}
