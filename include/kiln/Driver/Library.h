//===- Library.h - A compiled model, loaded into this process -------------===//

#ifndef KILN_DRIVER_LIBRARY_H
#define KILN_DRIVER_LIBRARY_H

#include "kiln/Driver/Arguments.h"
#include "kiln/runtime.h"

#include <memory>

namespace kiln {

/// Makes the libraries that are opened from now on take the emulator for the
/// CUDA driver.
Error useEmulator();

/// One instance of the model in a shared library, called through the library's
/// own copy of the runtime, as any other program would call it.
class Library {
public:
  /// Loads the model `name`, or the only one if that is empty. Zero `threads`
  /// leaves their number to the runtime. Calls go to `entry`, by default `run`.
  /// The runtime looks for a weights file itself, unless `weights` names it.
  static Expected<std::unique_ptr<Library>> open(StringRef path, StringRef name,
                                                 int threads,
                                                 StringRef entry = "",
                                                 StringRef weights = "");
  /// The same with no instance and no entry, which is enough to describe a
  /// model that this machine cannot run.
  static Expected<std::unique_ptr<Library>> load(StringRef path,
                                                 StringRef name);
  Error createInstance(int threads, StringRef weights = "");
  Library(const Library &) = delete;
  Library &operator=(const Library &) = delete;
  ~Library();

  /// An output's size that is not constant is a symbol named by its formula.
  const Signature &getSignature() const { return signature; }

  /// Makes the calls to come go to another entry. They need preparing again.
  Error selectEntry(StringRef name);

  /// The record of abi.h. Its version says which fields it has.
  const kiln_model &getDescriptor() const { return *model; }
  kiln_instance *getInstance() const { return instance; }
  SmallVector<std::string> getEntryNames() const;
  /// The variables that are the model's own weights, or the others.
  SmallVector<TensorSpec, 0> getVariables(bool areWeights) const;

  int getThreadCount() const;
  /// The CPU whose code runs, out of a list, or "".
  StringRef getCPUVariant() const;
  Expected<int64_t> getWorkspaceSize(ArrayRef<int64_t> dims);

  /// Copy a variable to or from a tensor of its type and size.
  Error readVariable(const std::string &name, Tensor &value);
  Error writeVariable(const std::string &name, const Tensor &value);

  /// Sets the arguments of the calls to come, and makes their outputs.
  Error prepare(Arguments given);
  Error call();

  /// The outputs of the last call, which must have succeeded.
  ArrayRef<Tensor> getOutputs();

  /// Copies of the variables that are the model's own weights.
  NamedTensors getWeights();

  /// As the C interface's functions for checkpoints and the learning rate.
  Error saveVariables(StringRef path, StringRef note);
  Error loadVariables(StringRef path);
  Expected<std::string> readNote(StringRef path);
  Error setLearningRate(float rate);

  /// As those for profiles. The last two must follow the first.
  Error startProfile(int64_t traceLength);
  SmallVector<const kiln_kernel_profile *> getProfile();
  Error saveTrace(StringRef path);

  /// The error of a C function that was given the instance, if it failed.
  Error check(int status) const;

private:
  struct Runtime;

  Library();
  Error loadFile(StringRef path, StringRef name);
  TensorSpec describe(const kiln_tensor_info *tensor) const;

  void *handle = nullptr;
  std::unique_ptr<Runtime> runtime;
  const kiln_model *model = nullptr;
  kiln_instance *instance = nullptr;
  int entry = 0;
  Signature signature;

  Arguments arguments;
  SmallVector<Tensor, 0> outputs;
  SmallVector<const void *> inputData;
  SmallVector<void *> outputData;
};

} // namespace kiln

#endif // KILN_DRIVER_LIBRARY_H
