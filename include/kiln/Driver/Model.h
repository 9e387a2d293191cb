//===- Model.h - A model, from its file to its code -----------------------===//

#ifndef KILN_DRIVER_MODEL_H
#define KILN_DRIVER_MODEL_H

#include "Kiln/IR/Signature.h"
#include "kiln/Driver/Library.h"
#include "kiln/Driver/ModelOptions.h"
#include "kiln/Driver/Pipeline.h"
#include "kiln/Emit/ExternalCode.h"
#include "kiln/Emit/MachineCode.h"
#include "kiln/Interpreter/Interpreter.h"
#include "kiln/Support/OutputFiles.h"

#include "mlir/IR/OwningOpRef.h"

namespace kiln {

class CalibrationData;
class WeightsFile;
struct Outline;
namespace inspect {
struct Figures;
} // namespace inspect

/// What a MODEL on the command line is.
enum class ModelKind : uint8_t { ONNX, TensorFlow, Graph, Library };

/// Decides by the name, then by the first bytes. It refuses a missing file, and
/// formats that kiln cannot import.
Expected<ModelKind> identifyModel(StringRef path);

/// Where a graph in kiln IR keeps its weights.
std::string getWeightsPath(StringRef graphPath);

/// An imported model and its weights. Each `write` function lowers it in place,
/// so only one of them may be called.
class Model {
public:
  static Expected<std::unique_ptr<Model>> load(StringRef path,
                                               const ModelOptions &options);

  /// What the file says of itself, which is nothing for kiln IR. `isRefused` is
  /// whether `load` has failed, which makes it worth looking for every cause.
  static Expected<Outline> outline(StringRef path, const ModelOptions &options,
                                   bool isRefused);

  /// Makes a model of the entries that `populate` adds to an empty module.
  static Expected<std::unique_ptr<Model>>
  create(function_ref<void(mlir::ModuleOp)> populate, bool recompute);

  /// Makes libraries include the archive with these bytes, which must outlive
  /// the model, and not the runtime beside this program.
  void setRuntime(StringRef archive) { runtime = archive; }

  /// Makes the weights go into a file, however few they are.
  void useWeightsFile() { externalWeights = true; }

  /// Where the C functions of custom ops are.
  ExternalCode &getExternalCode() { return externalCode; }

  /// The first entry's signature as imported, which lowering never changes.
  const Signature &getSignature() const { return signature; }

  /// That of the entry `name`, which must exist, before anything is lowered.
  Signature getSignature(StringRef name);

  /// Whether an entry writes `variable`, before anything is lowered.
  bool isWritten(StringRef variable);

  /// What the variables of a TensorFlow model start as, if it is being trained.
  const std::map<std::string, Tensor> &getTFVariables() const {
    return tfVariables;
  }

  /// The IR as it is now, to look at.
  mlir::ModuleOp getModule() { return *module; }

  /// Lets `change` rewrite the entries, before anything is lowered.
  Error modify(function_ref<void(mlir::ModuleOp)> change);

  /// Takes the IR to `stage`. It can be taken further only from
  /// `Stage::Differentiated`.
  Error lower(const Target &target, Stage stage);

  /// Takes the IR to `Stage::Schedule`, and notes `figures` on the way.
  Error schedule(const Target &target, inspect::Figures &figures);

  /// Writes the C header for every entry, before anything is lowered.
  Error writeHeader(const Target &target, StringRef name, OutputFile &file);

  /// The first entry as the interpreter would run it, for a caller to add to.
  Expected<mlir::func::FuncOp> prepareEntry();

  /// Calls the first entry. Variables keep their values from call to call.
  Expected<SmallVector<Tensor, 0>> interpret(ArrayRef<Tensor> inputs);

  /// The variables as `interpret`, which must have succeeded, left them.
  const VariableValues &getInterpreted() const { return *values; }

  /// Writes the weights that the graph names as safetensors, and lowers
  /// nothing.
  Error writeWeights(OutputFile &file);

  /// Writes the IR at `stage`. Without `kernels`, they are only declared.
  Error writeIR(const Target &target, Stage stage, bool kernels,
                OutputFile &file);

  /// Writes code whose C symbols start with `name`. It opens and fills
  /// `weights` only if they do not go into the code.
  Error writeCode(const Target &target, StringRef name, CodeFormat format,
                  OutputFile &file, WeightsFile &weights);

  /// Writes the kernels of a target that has a GPU.
  Error writePTX(const Target &target, OutputFile &file);

  /// Writes a shared library that includes the runtime, straight to `path`.
  Error writeLibrary(const Target &target, StringRef name, StringRef path,
                     WeightsFile &weights);

  /// Compiles by way of a temporary library, and loads that for calls of the
  /// first entry. `threads` is as for `Library::open`.
  Expected<std::unique_ptr<Library>> compile(const Target &target, int threads);

private:
  Model();

  Error import(ModelKind kind, StringRef path, const ModelOptions &options);
  Error importTensorFlow(StringRef path, const ModelOptions &options);

  /// Applies `--precision` and the flags that go with it.
  Error applyPrecision(const ModelOptions &options);

  /// Turns the module into LLVM IR with its C interface, for one CPU or for
  /// each in a list.
  using Code = std::unique_ptr<llvm::Module>;
  Expected<Code> translate(const Target &target, StringRef name,
                           WeightsFile &weights,
                           llvm::LLVMContext &codeContext);
  Expected<Code> translateEach(const Target &target, StringRef name,
                               WeightsFile &weights,
                               llvm::LLVMContext &codeContext);

  /// The steps of `--calibrate`.
  Error importForCalibration(ModelKind kind, StringRef path,
                             const ModelOptions &options);
  Error quantize(const ModelOptions &options);
  Error quantize(mlir::func::FuncOp entry, const CalibrationData &data,
                 raw_ostream &report);
  Expected<std::unique_ptr<Library>>
  compileInstrumented(mlir::func::FuncOp entry);

  /// The first error that MLIR has reported, as a message.
  Error takeDiagnostic();

  MLIRContext context;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  Signature signature;
  bool recompute = false, profile = false, externalWeights = false;
  StringRef runtime;
  ExternalCode externalCode;
  /// Who binds the calls of C functions: the user's linker, kiln's, or this
  /// process, whose interpreter then shares their state.
  enum class Binder : uint8_t { User, Linker, Process } binder = Binder::User;
  /// What the interpreter has left in the variables, once it has run.
  std::optional<VariableValues> values;
  std::map<std::string, Tensor> tfVariables;
  std::string diagnostic;
};

} // namespace kiln

#endif // KILN_DRIVER_MODEL_H
