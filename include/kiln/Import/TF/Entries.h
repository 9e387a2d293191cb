//===- Entries.h - Entries that share a TensorFlow model's variables ------===//

#ifndef KILN_IMPORT_TF_ENTRIES_H
#define KILN_IMPORT_TF_ENTRIES_H

#include "kiln/Import/TF/Import.h"
#include "kiln/Weights/TensorFiles.h"

#include "llvm/ADT/StringSet.h"

namespace kiln {

/// Imports the entries of one model, which it reads once.
class TFImporter {
public:
  /// Reads the model and gives its variables their first values: from its own
  /// checkpoint, then `--init`, `--restore` and `--weights`, each of which
  /// overrides those before it. `entries` are all that will be imported.
  static Expected<TFImporter> create(mlir::MLIRContext &context, StringRef path,
                                     const ImportOptions &options,
                                     ArrayRef<EntryOptions> entries,
                                     int64_t seed);

  /// As `importTF`, which does not get the flags that are for other entries.
  Expected<mlir::OwningOpRef<mlir::ModuleOp>>
  importEntry(const ImportOptions &options);

  /// Makes weights of the variables that no entry of `module` writes, and
  /// returns all variables' first values. It refuses one that nothing sets.
  Expected<NamedTensors> finish(mlir::ModuleOp module);

private:
  TFImporter(mlir::MLIRContext &context, std::shared_ptr<tf::Model> model)
      : context(&context), model(std::move(model)) {}

  void initialize(ArrayRef<std::string> targets, const ImportOptions &options,
                  int64_t seed, bool keepRestored);

  mlir::MLIRContext *context;
  std::shared_ptr<tf::Model> model;
  SmallVector<EntryOptions, 0> entries;
  /// The names of the variables that something has given a value.
  llvm::StringSet<> initialized;
  /// The state that the initializers have left the random generator in.
  std::optional<Tensor> randomCounter;
};

} // namespace kiln

#endif // KILN_IMPORT_TF_ENTRIES_H
