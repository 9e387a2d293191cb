//===- Library.cpp - A compiled model, loaded into this process -----------===//

#include "kiln/Driver/Library.h"

#include "kiln/Codegen/Emulation/Emulate.h"
#include "kiln/Driver/ModelOptions.h"
#include "kiln/Emit/Interface.h"
#include "kiln/Emit/Link.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Object/ELFObjectFile.h"

#include <dlfcn.h>
#include <sys/statvfs.h>

using namespace kiln;

/// The functions of the C interface that are used here.
struct Library::Runtime {
  explicit Runtime(void *handle) : handle(handle) {}

  void *find(const char *name) {
    void *address = dlsym(handle, name);
    if (!address)
      missing = name;
    return address;
  }

  void *handle;
  const char *missing = nullptr;

// NOLINTBEGIN(bugprone-macro-parentheses): NAME is being declared.
#define KILN_FUNCTION(NAME)                                                    \
  decltype(&::NAME) NAME = reinterpret_cast<decltype(&::NAME)>(find(#NAME))
  // NOLINTEND(bugprone-macro-parentheses)
  KILN_FUNCTION(kiln_error);
  KILN_FUNCTION(kiln_options_create);
  KILN_FUNCTION(kiln_options_destroy);
  KILN_FUNCTION(kiln_options_set_threads);
  KILN_FUNCTION(kiln_create);
  KILN_FUNCTION(kiln_destroy);
  KILN_FUNCTION(kiln_thread_count);
  KILN_FUNCTION(kiln_call);
  KILN_FUNCTION(kiln_output);
  KILN_FUNCTION(kiln_input_shape);
  KILN_FUNCTION(kiln_output_shape);
  KILN_FUNCTION(kiln_workspace_size);
  KILN_FUNCTION(kiln_entry_count);
  KILN_FUNCTION(kiln_entry_name);
  KILN_FUNCTION(kiln_find_entry);
  KILN_FUNCTION(kiln_dim_count);
  KILN_FUNCTION(kiln_dim_name);
  KILN_FUNCTION(kiln_input_count);
  KILN_FUNCTION(kiln_input_info);
  KILN_FUNCTION(kiln_output_count);
  KILN_FUNCTION(kiln_output_info);
  KILN_FUNCTION(kiln_tensor_name);
  KILN_FUNCTION(kiln_tensor_type);
  KILN_FUNCTION(kiln_tensor_rank);
  KILN_FUNCTION(kiln_tensor_size);
  KILN_FUNCTION(kiln_tensor_size_text);
  KILN_FUNCTION(kiln_variable_count);
  KILN_FUNCTION(kiln_variable_info);
  KILN_FUNCTION(kiln_variable_is_weight);
  KILN_FUNCTION(kiln_read_variable);
  KILN_FUNCTION(kiln_write_variable);
  KILN_FUNCTION(kiln_set_learning_rate);
  KILN_FUNCTION(kiln_save_with_note);
  KILN_FUNCTION(kiln_load);
  KILN_FUNCTION(kiln_read_note);

  /// The first release's libraries have only the functions above.
  const char *missingRequired = missing;
  KILN_FUNCTION(kiln_cpu_variant);
  KILN_FUNCTION(kiln_options_set_weights_path);
  KILN_FUNCTION(kiln_profile_start);
  KILN_FUNCTION(kiln_profile_kernel);
  KILN_FUNCTION(kiln_profile_save_trace);
#undef KILN_FUNCTION
};

/// Lists the models in a library without loading it, since the loader would run
/// a stranger's constructors, and crashes on a file that is cut short.
static Expected<SmallVector<std::string>> listModels(StringRef path) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  auto object = llvm::expectedToOptional(
      llvm::object::ObjectFile::createELFObjectFile(**file));
  if (!object)
    return makeError(quote(path) + " is cut short, or is no shared library");

  SmallVector<std::string> names;
  for (llvm::object::ELFSymbolRef symbol :
       cast<llvm::object::ELFObjectFileBase>(**object)
           .getDynamicSymbolIterators()) {
    StringRef name = llvm::expectedToOptional(symbol.getName()).value_or("");
    if (symbol.getELFType() == llvm::ELF::STT_OBJECT && symbol.getSize() > 0 &&
        name.consume_back(kDescriptorSuffix))
      names.push_back(name.str());
  }
  if (names.empty())
    return makeError(quote(path) + " holds no model that kiln compiled");
  return names;
}

Error kiln::useEmulator() {
  Expected<std::string> path = findOwnLibrary(kEmulatorLibrary);
  if (!path)
    return path.takeError();
  setenv("KILN_CUDA_DRIVER", path->c_str(), /*replace=*/1);
  return Error::success();
}

Library::Library() = default;

Library::~Library() {
  if (instance)
    runtime->kiln_destroy(instance);
  if (handle)
    dlclose(handle);
}

Error Library::check(int status) const {
  return status == KILN_OK
             ? Error::success()
             : makeError(escapeUnprintable(runtime->kiln_error()));
}

Error Library::loadFile(StringRef path, StringRef name) {
  Expected<SmallVector<std::string>> names = listModels(path);
  if (!names)
    return names.takeError();
  if (name.empty() && names->size() == 1)
    name = names->front();
  if (!llvm::is_contained(*names, name))
    return makeError("choose a model of " + quote(path) +
                     " with --name; it holds " + quoteAll(*names));

  // A name with no slash would be looked for among the system's libraries.
  handle = dlopen(((path.contains('/') ? "" : "./") + path).str().c_str(),
                  RTLD_NOW | RTLD_LOCAL);
  if (!handle) {
    struct statvfs volume = {};
    if (statvfs(path.str().c_str(), &volume) == 0 &&
        (volume.f_flag & ST_NOEXEC))
      return makeError("cannot load " + quote(path) +
                       ", since its folder is mounted noexec; move it, or if "
                       "it is temporary set TMPDIR to another folder");
    return makeError("cannot load the compiled model: " +
                     escapeUnprintable(dlerror()));
  }
  runtime = std::make_unique<Runtime>(handle);
  model = static_cast<const kiln_model *>(
      dlsym(handle, (name + kDescriptorSuffix).str().c_str()));
  if (runtime->missingRequired)
    return makeError(quote(path) + " lacks the runtime's " +
                     runtime->missingRequired +
                     "; make it with `kiln compile MODEL -o NAME.so`");
  return Error::success();
}

Error Library::createInstance(int threads, StringRef weights) {
  kiln_options *options = nullptr;
  if (Error error = check(runtime->kiln_options_create(&options)))
    return error;
  llvm::scope_exit release([&] { runtime->kiln_options_destroy(options); });
  if (Error error = check(runtime->kiln_options_set_threads(options, threads)))
    return error;
  if (!weights.empty())
    if (Error error = check(runtime->kiln_options_set_weights_path(
            options, weights.str().c_str())))
      return error;
  return check(runtime->kiln_create(model, options, &instance));
}

TensorSpec Library::describe(const kiln_tensor_info *tensor) const {
  Shape shape;
  for (int axis = 0; axis < runtime->kiln_tensor_rank(tensor); ++axis) {
    int64_t size = runtime->kiln_tensor_size(tensor, axis);
    shape.push_back(
        size >= 0 ? Dim(size)
                  : Dim::symbol(runtime->kiln_tensor_size_text(tensor, axis)));
  }
  return {runtime->kiln_tensor_name(tensor),
          static_cast<DType>(runtime->kiln_tensor_type(tensor)), shape};
}

Error Library::selectEntry(StringRef name) {
  signature = {name.str(), {}, {}, {}};
  entry = runtime->kiln_find_entry(model, signature.name.c_str());
  if (entry < 0)
    return check(KILN_INVALID_ARGUMENT);
  for (int i = 0; i < runtime->kiln_dim_count(model, entry); ++i)
    signature.dims.emplace_back(runtime->kiln_dim_name(model, entry, i));
  for (int i = 0; i < runtime->kiln_input_count(model, entry); ++i)
    signature.inputs.push_back(
        describe(runtime->kiln_input_info(model, entry, i)));
  for (int i = 0; i < runtime->kiln_output_count(model, entry); ++i)
    signature.outputs.push_back(
        describe(runtime->kiln_output_info(model, entry, i)));
  for (const TensorSpec &tensor :
       llvm::concat<const TensorSpec>(signature.inputs, signature.outputs))
    if (tensor.type < DType::Bool || tensor.type > DType::F64)
      return makeError(quote(tensor.name) + " has a type that this kiln does "
                                            "not know; upgrade kiln");
  return Error::success();
}

Expected<std::unique_ptr<Library>> Library::load(StringRef path,
                                                 StringRef name) {
  std::unique_ptr<Library> library(new Library);
  if (Error error = library->loadFile(path, name))
    return error;
  return library;
}

Expected<std::unique_ptr<Library>> Library::open(StringRef path, StringRef name,
                                                 int threads, StringRef entry,
                                                 StringRef weights) {
  std::unique_ptr<Library> library;
  if (Error error = load(path, name).moveInto(library))
    return error;
  if (Error error = library->createInstance(threads, weights))
    return error;
  if (Error error = library->selectEntry(entry.empty() ? kEntryName : entry))
    return error;
  return library;
}

SmallVector<std::string> Library::getEntryNames() const {
  SmallVector<std::string> names;
  for (int i = 0; i < runtime->kiln_entry_count(model); ++i)
    names.emplace_back(runtime->kiln_entry_name(model, i));
  return names;
}

SmallVector<TensorSpec, 0> Library::getVariables(bool areWeights) const {
  SmallVector<TensorSpec, 0> variables;
  for (int i = 0; i < runtime->kiln_variable_count(model); ++i)
    if ((runtime->kiln_variable_is_weight(model, i) != 0) == areWeights)
      variables.push_back(describe(runtime->kiln_variable_info(model, i)));
  return variables;
}

StringRef Library::getCPUVariant() const {
  return runtime->kiln_cpu_variant ? runtime->kiln_cpu_variant(instance) : "";
}

int Library::getThreadCount() const {
  return runtime->kiln_thread_count(instance);
}

Expected<int64_t> Library::getWorkspaceSize(ArrayRef<int64_t> dims) {
  int64_t bytes = 0;
  if (Error error = check(
          runtime->kiln_workspace_size(instance, entry, dims.data(), &bytes)))
    return error;
  return bytes;
}

Error Library::readVariable(const std::string &name, Tensor &value) {
  return check(runtime->kiln_read_variable(
      instance, name.c_str(), static_cast<kiln_type>(value.getDType()),
      value.getMutableBytes().data(), value.getNumElements()));
}

Error Library::writeVariable(const std::string &name, const Tensor &value) {
  return check(runtime->kiln_write_variable(
      instance, name.c_str(), static_cast<kiln_type>(value.getDType()),
      value.getBytes().data(), value.getNumElements()));
}

Error Library::prepare(Arguments given) {
  arguments = std::move(given);
  inputData.clear();
  outputs.clear();
  outputData.clear();
  for (auto [i, input] : llvm::enumerate(arguments.inputs)) {
    // Only the library can work out a size that is a formula.
    SmallVector<int64_t> shape(signature.inputs[i].shape.size());
    if (Error error = check(
            runtime->kiln_input_shape(instance, entry, arguments.dims.data(),
                                      static_cast<int>(i), shape.data())))
      return error;
    if (input.getShape() != ArrayRef(shape))
      return makeError("input " + quote(signature.inputs[i].name) +
                       " has shape " + toString(Shape(input.getShape())) +
                       ", but the model needs " +
                       toString(Shape(ArrayRef(shape))));
    inputData.push_back(input.getBytes().data());
  }
  for (auto [i, output] : llvm::enumerate(signature.outputs)) {
    SmallVector<int64_t> shape(output.shape.size());
    if (Error error = check(
            runtime->kiln_output_shape(instance, entry, arguments.dims.data(),
                                       static_cast<int>(i), shape.data())))
      return error;
    // One whose size depends on data stays in the instance.
    bool isKept = llvm::is_contained(shape, -1);
    outputs.push_back(isKept ? Tensor() : Tensor(output.type, shape));
    outputData.push_back(isKept ? nullptr
                                : outputs.back().getMutableBytes().data());
  }
  return Error::success();
}

Error Library::call() {
  return check(runtime->kiln_call(instance, entry, arguments.dims.data(),
                                  inputData.data(), outputData.data()));
}

ArrayRef<Tensor> Library::getOutputs() {
  for (auto [i, output] : llvm::enumerate(signature.outputs)) {
    const void *data = nullptr;
    const int64_t *sizes = nullptr;
    if (outputData[i] || runtime->kiln_output(instance, static_cast<int>(i),
                                              &data, &sizes) != KILN_OK)
      continue;
    ArrayRef shape(sizes, output.shape.size());
    size_t bytes = *getCheckedByteSize(output.type, shape);
    outputs[i] = Tensor::fromBytes(output.type, shape,
                                   {static_cast<const char *>(data), bytes});
  }
  return outputs;
}

NamedTensors Library::getWeights() {
  NamedTensors weights;
  for (const TensorSpec &spec : getVariables(/*areWeights=*/true)) {
    Tensor &value = weights[spec.name] =
        Tensor(spec.type, *asConstants(spec.shape));
    llvm::cantFail(readVariable(spec.name, value));
  }
  return weights;
}

Error Library::saveVariables(StringRef path, StringRef note) {
  return check(runtime->kiln_save_with_note(instance, path.str().c_str(),
                                            note.str().c_str()));
}

Error Library::loadVariables(StringRef path) {
  return check(runtime->kiln_load(instance, path.str().c_str()));
}

Expected<std::string> Library::readNote(StringRef path) {
  std::vector<char> note(1 << 20);
  if (Error error = check(runtime->kiln_read_note(path.str().c_str(),
                                                  note.data(), note.size())))
    return error;
  return note.data();
}

Error Library::setLearningRate(float rate) {
  return check(runtime->kiln_set_learning_rate(instance, rate));
}

Error Library::startProfile(int64_t traceLength) {
  if (!runtime->kiln_profile_start)
    return makeError("the library is too old to time its kernels; compile it "
                     "again, with --profile");
  return check(runtime->kiln_profile_start(instance, traceLength));
}

SmallVector<const kiln_kernel_profile *> Library::getProfile() {
  SmallVector<const kiln_kernel_profile *> kernels;
  for (const kiln_kernel_profile *kernel = nullptr;;
       kernels.push_back(kernel)) {
    llvm::cantFail(check(
        runtime->kiln_profile_kernel(instance, std::ssize(kernels), &kernel)));
    if (!kernel)
      return kernels;
  }
}

Error Library::saveTrace(StringRef path) {
  return check(runtime->kiln_profile_save_trace(instance, path.str().c_str()));
}
