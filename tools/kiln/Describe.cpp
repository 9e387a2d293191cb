//===- Describe.cpp - Gathers what can be said of a model -----------------===//

#include "Describe.h"

#include "ModelFlags.h"
#include "kiln/Inspect/Amounts.h"
#include "kiln/Support/Text.h"
#include "kiln/Target/Variants.h"
#include "kiln/abi.h"

#include "llvm/ADT/StringExtras.h"

#include <set>

using namespace kiln;
using namespace kiln::inspect;

/// Kernels and workspace differ from CPU to CPU.
static void noteCPUs(ArrayRef<std::string> cpus, Report &report) {
  report.notes.emplace_back("CPUs", llvm::join(cpus, ", ") +
                                        "; the figures are for the first");
}

/// Lowers `model`, and fills in what each stage tells.
static Error measure(Model &model, const Target &target, Report &report) {
  mlir::ModuleOp module = model.getModule();
  for (auto entry : module.getOps<mlir::func::FuncOp>())
    if (entry.isPublic())
      report.entries.push_back(getSignature(entry));
  for (VariableOp variable : module.getOps<VariableOp>())
    (variable.getInternal() ? report.internalVariables : report.variables)
        .push_back({variable.getName().str(), variable.getType().getDType(),
                    Shape(variable.getType().getShape())});
  SmallVector<Target, 0> variants = getVariants(target);
  if (isCPUList(target.cpu))
    noteCPUs(llvm::map_to_vector(
                 variants, [](const Target &each) { return each.tuneCPU; }),
             report);
  return model.schedule(variants.front(), report.figures);
}

static bool hasShapingFlag(const CommandLine &line) {
  return llvm::any_of(
      llvm::concat<const Flag>(
          getModelFlags(), ArrayRef({Flag::Input, Flag::Output, Flag::Dim,
                                     Flag::MaxDim, Flag::Shape, Flag::Const,
                                     Flag::Weights, Flag::Entry, Flag::Place})),
      [&](Flag flag) { return line.has(flag); });
}

/// Loads a model whose outputs are guessed. A graph may also end in lists,
/// which only the import can tell, and which are then left out of the outputs.
static Expected<std::unique_ptr<Model>> loadGuessed(StringRef path,
                                                    ModelOptions &options) {
  while (true) {
    Expected<std::unique_ptr<Model>> model = Model::load(path, options);
    if (model || options.outputs.size() == 1)
      return model;
    std::string message = llvm::toString(model.takeError());
    auto *refused = llvm::find_if(options.outputs, [&](StringRef name) {
      return StringRef(message).starts_with(quote(name) + " is ") &&
             StringRef(message).contains("an entry gives only tensors");
    });
    if (refused == options.outputs.end())
      return makeError(message);
    options.outputs.erase(refused);
  }
}

Expected<Report> kiln::describeModel(const CommandLine &line,
                                     ModelOptions &options,
                                     const Target &target) {
  Report report;
  report.path = line.getModel();
  Outline &outline = report.outline;
  if (Error error = Model::outline(report.path, options, /*isRefused=*/false)
                        .moveInto(outline))
    return error;
  bool isDefault = options.entries.empty() && options.outputs.empty() &&
                   options.targets.empty();
  if (isDefault && !outline.chosen.empty())
    options.signature = outline.chosen;
  else
    outline.chosen.clear();
  bool isGuessed = isDefault && !outline.likelyOutputs.empty();
  if (isGuessed)
    options.outputs = outline.likelyOutputs;

  Expected<std::unique_ptr<Model>> model =
      isGuessed ? loadGuessed(report.path, options)
                : Model::load(report.path, options);
  // A drawing loads the model again, which has nothing new to report.
  options.report = nullptr;
  if (model) {
    if (Error error = measure(**model, target, report))
      report.problem = llvm::toString(std::move(error));
    return report;
  }
  // kiln IR has nothing to describe but what has just failed to load.
  if (outline.nodes.empty() && outline.unsupported.empty())
    return model.takeError();
  std::string message = llvm::toString(model.takeError());
  if (outline.candidates.empty())
    if (Error error = Model::outline(report.path, options, /*isRefused=*/true)
                          .moveInto(outline))
      return error;
  bool isAboutNode = StringRef(message).contains("node '");
  if (outline.unsupported.empty() && outline.candidates.empty() &&
      !isAboutNode && hasShapingFlag(line))
    return makeError(message);
  if (!StringRef(message).contains("unsupported ops") &&
      !StringRef(message).contains("ops that kiln does not support") &&
      llvm::none_of(outline.unsupported, [&](const auto &finding) {
        return finding.second.empty() &&
               StringRef(message).contains(finding.first);
      }))
    report.problem = message;
  return report;
}

Expected<Report> kiln::describeLibrary(const CommandLine &line,
                                       const ModelOptions &options) {
  std::unique_ptr<Library> library;
  if (Error error = Library::load(line.getModel(), line.get(Flag::Name))
                        .moveInto(library))
    return error;
  const kiln_model &descriptor = library->getDescriptor();
  Report report;
  report.path = line.getModel();
  report.outline.format = "compiled as " + quote(descriptor.name) +
                          ", ABI version " +
                          std::to_string(descriptor.abi_version);
  SmallVector<std::string> cpus;
  if (descriptor.abi_version >= 3 && descriptor.cpu_variant)
    for (const kiln_model *each = &descriptor; each; each = each->next_variant)
      cpus.emplace_back(each->cpu_variant);
  if (!cpus.empty())
    noteCPUs(cpus, report);
  report.notes.emplace_back(
      "CPU needs", llvm::join(llvm::split(descriptor.cpu_features, ','), ", "));
  if (const kiln_abi_gpu *gpu =
          descriptor.abi_version >= 2 ? descriptor.gpu : nullptr)
    report.notes.emplace_back(
        "GPU needs", countOf(gpu->gpu_count, "GPU") + ", sm_" +
                         std::to_string(gpu->compute_capability) + " or later");
  if (const kiln_abi_weights *weights =
          descriptor.abi_version >= 4 ? descriptor.weights : nullptr)
    report.notes.emplace_back(
        "Weights", std::to_string(weights->header->bytes) +
                       " bytes in a file, written as " + quote(weights->path));
  report.figures = Figures::extract(report.path, descriptor.name);
  report.variables = library->getVariables(/*areWeights=*/true);
  report.internalVariables = library->getVariables(/*areWeights=*/false);

  // Only an instance tells the exact workspace, and this machine may be unable
  // to make one.
  std::optional<bool> hasInstance;
  std::set<std::string> usedKeys;
  for (const std::string &name : library->getEntryNames()) {
    if (Error error = library->selectEntry(name))
      return error;
    const Signature &entry =
        report.entries.emplace_back(library->getSignature());
    std::map<std::string, int64_t> sizes;
    for (const auto &[key, size] : options.dims)
      if (auto dim = llvm::expectedToOptional(findDim(entry, key, "--dim"));
          dim && size.isConstant()) {
        sizes[*dim] = size.getConstantTerm();
        usedKeys.insert(key);
      }
    std::string &workspace = report.figures.entries[name].workspace;
    if (sizes.size() < entry.dims.size() ||
        (sizes.empty() && !workspace.empty())) {
      if (workspace.empty())
        workspace = "depends on the dimensions; give each with --dim";
      continue;
    }
    if (!hasInstance)
      hasInstance = !llvm::errorToBool(library->createInstance(/*threads=*/1));
    if (!*hasInstance)
      continue;
    Expected<int64_t> bytes = library->getWorkspaceSize(llvm::map_to_vector(
        entry.dims, [&](const std::string &dim) { return sizes.at(dim); }));
    if (!bytes)
      return bytes.takeError();
    workspace = std::to_string(*bytes) + " bytes";
    if (!cpus.empty())
      workspace += " on " + library->getCPUVariant().str();
  }
  for (const auto &[key, size] : options.dims)
    if (!usedKeys.contains(key))
      return makeError("--dim " + quote(key) +
                       ": give a number for an open dimension of the model; "
                       "those of its first entry are " +
                       quoteAll(report.entries.front().dims));
  return report;
}

Expected<Dataflow> kiln::traceModel(StringRef path, ModelOptions options,
                                    const Target &target, Stage stage,
                                    const Outline &outline,
                                    size_t mostVertices) {
  // That is what names the nodes and the work of each launch.
  options.profile = true;
  std::unique_ptr<Model> model;
  if (Error error = Model::load(path, options).moveInto(model))
    return error;
  mlir::ModuleOp module = model->getModule();
  SmallVector<std::string> variables;
  for (VariableOp variable : module.getOps<VariableOp>())
    variables.push_back(variable.getName().str());
  if (stage != Stage::Graph)
    if (Error error = model->lower(target, stage))
      return error;

  StringRef entry = options.training ? kTrainStepName : "";
  if (stage == Stage::Schedule)
    return traceSchedule(module, entry, outline, variables);
  if (stage == Stage::Optimized)
    return traceGraph(module, entry, outline, Grain::Fusions);
  if (stage == Stage::Graph)
    if (Dataflow flow = traceGraph(module, entry, outline, Grain::AllNodes);
        flow.vertices.size() <= mostVertices)
      return flow;
  return traceGraph(module, entry, outline, Grain::Nodes);
}
