//===- Run.cpp - Evaluating, compiling and saving a graph -----------------===//

#include "Record.h"

#include "Kiln/Precision/Request.h"
#include "kiln/Driver/Model.h"
#include "kiln/Emit/Interface.h"
#include "kiln/Emit/WeightsFile.h"
#include "kiln/Support/Text.h"

#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

namespace kiln {
/// The bytes of libkiln_runtime.a, which the build embeds.
std::string_view getRuntimeArchive();
} // namespace kiln

namespace kiln::graph {

using namespace detail;

const HostTensor &VariableState::get() {
  if (holder) {
    // Arrays that were handed out share the old value's memory.
    HostTensor newest(value.getDType(), value.getShape());
    raiseIf(holder->readVariable(name, newest));
    value = std::move(newest);
    holder = nullptr;
  }
  return value;
}

void VariableState::set(HostTensor newValue) {
  value = std::move(newValue);
  holder = nullptr;
  ++version;
}

namespace {
/// A variable that a model has.
struct Binding {
  VariableState *variable;
  /// That of the model's copy.
  uint64_t version;
  bool isWritten;
};

struct BoundModel {
  std::unique_ptr<Model> model;
  SmallVector<Binding> bindings;
};

/// LLVM handles signals in order to remove temporary files. This gives them
/// back to the program once the files are gone.
struct SignalLoan {
  ~SignalLoan() { llvm::sys::unregisterHandlers(); }
};
} // namespace

static BoundModel buildModel(GraphState &graph, ArrayRef<Entry> entries,
                             bool recompute = false,
                             DType precision = DType::F32) {
  ElementType rounded = toElementType(precision);
  if (precision != DType::F32 && !isNarrowFloat(rounded))
    refuse("the precision must be F32, BF16 or F16, not ", rounded);
  BoundModel bound;
  auto populate = [&](mlir::ModuleOp module) {
    if (isNarrowFloat(rounded))
      setNarrowType(module, rounded);
    for (const Entry &entry : entries)
      addEntry(graph, module, entry);
    storeVariables(graph, module);
    llvm::StringSet<> written;
    module.walk([&](WriteOp write) { written.insert(write.getVariable()); });
    for (VariableOp op : module.getOps<VariableOp>()) {
      VariableState *variable = graph.findVariable(op.getName());
      bound.bindings.push_back(
          {variable, variable->version, written.contains(op.getName())});
    }
  };
  bound.model = take(Model::create(populate, recompute));
  bound.model->getExternalCode() = graph.externalCode;
  return bound;
}

/// The one entry of a model that stays in this process.
static Entry makeEntry(const Tensors &inputs, const Tensors &outputs) {
  Entry entry = {"kiln_call", inputs, {}};
  for (auto [i, output] : llvm::enumerate(outputs))
    entry.outputs.push_back({std::to_string(i), output});
  return entry;
}

static Arguments bindInputs(const Signature &signature, ArrayRef<Array> given) {
  if (given.size() != signature.inputs.size())
    refuse("the function takes ", signature.inputs.size(),
           " inputs, but was given ", given.size());
  NamedTensors named;
  for (auto [input, array] : llvm::zip(signature.inputs, given))
    named[input.name] = unwrap(array).value;
  return take(bindArguments(signature, named));
}

static std::vector<Array> wrapAll(ArrayRef<HostTensor> values) {
  std::vector<Array> arrays;
  for (const HostTensor &value : values)
    arrays.push_back(wrap(value));
  return arrays;
}

//===----------------------------------------------------------------------===//
// The interpreter
//===----------------------------------------------------------------------===//

std::vector<Array> Graph::evaluate(const Tensors &outputs,
                                   const std::vector<Feed> &feeds) const {
  Tensors inputs;
  std::vector<Array> values;
  for (const Feed &feed : feeds) {
    inputs.push_back(feed.placeholder);
    values.push_back(feed.value);
  }
  auto [model, bindings] =
      buildModel(unwrap(*this), makeEntry(inputs, outputs));
  Arguments arguments = bindInputs(model->getSignature(), values);
  std::vector<Array> results =
      wrapAll(take(model->interpret(arguments.inputs)));
  for (const Binding &binding : bindings)
    if (binding.isWritten)
      binding.variable->set(model->getInterpreted().at(binding.variable->name));
  return results;
}

Array Graph::evaluate(const Tensor &output,
                      const std::vector<Feed> &feeds) const {
  return evaluate(Tensors{output}, feeds).front();
}

//===----------------------------------------------------------------------===//
// Compiled code
//===----------------------------------------------------------------------===//

struct detail::FunctionState {
  std::shared_ptr<GraphState> graph;
  std::shared_ptr<Library> library;
  SmallVector<Binding> bindings;
};

Function Graph::compile(const Tensors &inputs, const Tensors &outputs,
                        const CompileOptions &options) const {
  if (options.threads < 0)
    refuse("compile: the number of threads cannot be ", options.threads);
  GraphState &graph = unwrap(*this);
  auto [model, bindings] = buildModel(graph, makeEntry(inputs, outputs),
                                      options.recompute, options.precision);
  SignalLoan loan;
  model->setRuntime(getRuntimeArchive());
  return Function(std::make_shared<FunctionState>(FunctionState{
      graph.shared_from_this(),
      take(model->compile(take(Target::get("", "")), options.threads)),
      std::move(bindings)}));
}

std::vector<Array>
Function::operator()(const std::vector<Array> &inputs) const {
  FunctionState &function = unwrap(*this);
  Library &library = *function.library;
  raiseIf(library.prepare(bindInputs(library.getSignature(), inputs)));
  for (auto &[variable, version, isWritten] : function.bindings)
    if (version != variable->version) {
      raiseIf(library.writeVariable(variable->name, variable->get()));
      version = variable->version;
    }
  raiseIf(library.call());
  for (auto &[variable, version, isWritten] : function.bindings)
    if (isWritten) {
      variable->holder = function.library;
      version = ++variable->version;
    }
  return wrapAll(library.getOutputs());
}

//===----------------------------------------------------------------------===//
// Files
//===----------------------------------------------------------------------===//

static OutputFile &addFile(OutputFiles &files, StringRef path,
                           StringRef extension) {
  llvm::SmallString<128> name(path);
  llvm::sys::path::replace_extension(name, extension);
  Expected<OutputFile &> file = files.add(name);
  raiseIf(file.takeError());
  return *file;
}

void Graph::save(const std::string &path, const std::vector<Entry> &entries,
                 const SaveOptions &options) const {
  StringRef extension = llvm::sys::path::extension(path);
  if (!llvm::is_contained({".o", ".so", ".mlir"}, extension))
    refuse("save: ", quote(path), " must end in .o, .so or .mlir");
  if (entries.empty())
    refuse("save: a model needs at least one entry");
  for (const Entry &entry : entries)
    raiseIf(checkEntryName(entry.name));
  std::string name =
      options.name.empty() ? getDefaultModelName(path) : options.name;
  if (extension != ".mlir")
    raiseIf(checkModelName(name));
  Target target = take(Target::get(options.triple, options.cpu));
  if (extension == ".so" && !target.isHostArchitecture())
    refuse("save: an .so includes the runtime, which kiln has only for this "
           "machine; write an .o");

  SignalLoan loan;
  OutputFiles files;
  OutputFile &file = addFile(files, path, extension);
  std::unique_ptr<Model> model =
      buildModel(unwrap(*this), entries, options.recompute, options.precision)
          .model;
  model->setRuntime(getRuntimeArchive());
  if (extension == ".mlir") {
    raiseIf(model->writeWeights(addFile(files, path, "safetensors")));
    raiseIf(model->writeIR(target, Stage::Graph, /*kernels=*/true, file));
  } else {
    raiseIf(model->writeHeader(target, name, addFile(files, path, "h")));
    if (options.externalWeights)
      model->useWeightsFile();
    WeightsFile weights(files, file, path);
    raiseIf(
        extension == ".so"
            ? model->writeLibrary(target, name, file.getDraftPath(), weights)
            : model->writeCode(target, name, CodeFormat::Object, file,
                               weights));
  }
  // This ends MLIR's threads, which could take a signal during the commit.
  model.reset();
  raiseIf(files.commit());
}

} // namespace kiln::graph
