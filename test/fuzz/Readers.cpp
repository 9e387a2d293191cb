//===- Readers.cpp - What kiln-fuzz can fuzz ------------------------------===//

#include "Readers.h"

#include "kiln/Driver/Model.h"
#include "kiln/Import/Outline.h"
#include "kiln/Weights/DataFiles.h"
#include "kiln/abi.h"
#include "kiln/runtime.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using namespace kiln::fuzz;

static ModelOptions getOptions(const Input &input) {
  ModelOptions options;
  for (StringRef line : llvm::split(input.flags, '\n')) {
    auto [flag, value] = line.split(' ');
    if (flag == "--output")
      options.outputs.emplace_back(value);
    else if (flag == "--init")
      options.initializers.emplace_back(value);
    else if (flag == "--run")
      options.targets.emplace_back(value);
    else if (flag == "--signature")
      options.signature = value;
    else if (flag == "--grad")
      options.grad = value;
    else if (flag == "--wrt")
      options.wrt.emplace_back(value);
  }
  return options;
}

static Error load(const Input &input, StringRef path,
                  const ModelOptions &options) {
  Expected<std::unique_ptr<Model>> model = Model::load(path, options);
  if (!input.lowers)
    return model.takeError();
  // `kiln show` goes on to look for every cause of a refusal.
  llvm::consumeError(Model::outline(path, options, !model).takeError());
  if (!model)
    return model.takeError();
  static const Target kTarget = llvm::cantFail(Target::get("", ""));
  return (*model)->lower(kTarget, Stage::Schedule);
}

static Error readModel(const Input &input) {
  return load(input, input.path, getOptions(input));
}

static Error readSavedModel(const Input &input) {
  return load(input, input.folder, getOptions(input));
}

static Error readTFCheckpoint(const Input &input) {
  ModelOptions options = getOptions(input);
  options.restore = input.path;
  return load(input, input.folder + "/model.pb", options);
}

/// The variables are those of the checkpoint in test/unit/Runtime/data.
static Error readCheckpoint(const Input &input) {
  static const int64_t kShape[] = {2, 3}, kZero = 0;
  static const kiln_abi_tensor kTensors[] = {
      {"a \"b\"\\\n\xC3\xA9\xF0\x9F\x94\xA5", KILN_INT8, 1, kShape + 1, nullptr,
       0, KILN_ABI_HOST},
      {"w", KILN_FLOAT32, 2, kShape, nullptr, 0, KILN_ABI_HOST},
      {KILN_LEARNING_RATE, KILN_FLOAT32, 0, nullptr, nullptr, 0,
       KILN_ABI_HOST}};
  static const kiln_abi_variable kVariables[] = {{kTensors, &kZero, 1, 0},
                                                 {kTensors + 1, &kZero, 4, 0},
                                                 {kTensors + 2, &kZero, 4, 1}};
  static const kiln_abi_variable *const kList[] = {kVariables, kVariables + 1,
                                                   kVariables + 2};
  kiln_model model = {};
  model.magic = KILN_ABI_MAGIC;
  model.abi_version = KILN_ABI_VERSION;
  model.name = model.cpu_features = "";
  model.variable_count = std::size(kList);
  model.variables = kList;

  kiln_instance *instance = nullptr;
  if (kiln_create(&model, nullptr, &instance) != KILN_OK)
    llvm::report_fatal_error(kiln_error());
  char note[16];
  std::ignore = kiln_read_note(input.path.c_str(), note, sizeof(note));
  int status = kiln_load(instance, input.path.c_str());
  kiln_destroy(instance);
  return status == KILN_OK ? Error::success() : makeError(kiln_error());
}

/// Reads every byte, so that a tensor which overruns its file is noticed.
static void touch(const Tensor &tensor) {
  static volatile char sum;
  for (char byte : tensor.getBytes())
    sum = char(sum ^ byte);
}

static void touch(const NamedTensors &tensors) {
  for (const auto &[name, tensor] : tensors)
    touch(tensor);
}

template <auto Read>
static Error readTensors(const Input &input) {
  auto result = Read(input.path);
  if (result)
    touch(*result);
  return result.takeError();
}

ArrayRef<Reader> fuzz::getReaders() {
  static const Reader kReaders[] = {
      {"onnx", "model.onnx", mutateMessage, readModel},
      {"graphdef", "model.pb", mutateMessage, readModel},
      {"savedmodel", "saved_model.pb", mutateMessage, readSavedModel},
      {"tf-checkpoint", "saved.index", mutateCheckpointIndex, readTFCheckpoint},
      {"ir", "model.mlir", mutateText, readModel},
      {"checkpoint", "saved.safetensors", mutateSafetensors, readCheckpoint},
      {"safetensors", "weights.safetensors", mutateSafetensors,
       readTensors<readSafetensors>},
      {"npy", "array.npy", mutateNpy, readTensors<readNpy>},
      {"npz", "arrays.npz", mutateBytes, readTensors<readNpz>},
      {"idx", "data.idx", mutateBytes, readTensors<readDataFile>}};
  return kReaders;
}
