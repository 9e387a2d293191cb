//===- Launcher.h - Getting a model ready to call -------------------------===//

#ifndef KILN_TOOLS_KILN_LAUNCHER_H
#define KILN_TOOLS_KILN_LAUNCHER_H

#include "CommandLine.h"
#include "kiln/Driver/Library.h"
#include "kiln/Driver/Model.h"

namespace kiln {

/// What `run` and `bench` share: it takes MODEL, compiled or not, to the point
/// where it can be called.
class Launcher {
public:
  /// Reads the flags and input files, and loads MODEL if it is compiled.
  static Expected<Launcher> create(const CommandLine &line);

  /// Imports MODEL to compute `outputs`, or its own if there are none. A
  /// compiled one or a training step only has to have them. This may be called
  /// again.
  Error fetch(ArrayRef<std::string> outputs);

  const Signature &getSignature() const {
    return library ? library->getSignature() : model->getSignature();
  }

  /// The inputs that were given, or made-up ones if `bench` was given none.
  Expected<Arguments> getArguments() const;

  const Target &getTarget() const { return target; }

  /// The imported model, until it is compiled.
  Model &getModel() { return *model; }

  /// Compiles the model if it needs that, and loads it.
  Expected<Library &> getLibrary();

  /// Does `--verify`, in place of `getLibrary` and its calls.
  Expected<SmallVector<Tensor, 0>> verify(const Arguments &arguments,
                                          int steps);

private:
  explicit Launcher(const CommandLine &line) : line(line) {}

  Error readFlags();
  Error openCompiled();

  const CommandLine &line;
  Target target;
  int threads = 0;
  ModelOptions options;
  /// The sizes of made-up inputs, for dimensions that the code leaves open.
  std::map<std::string, Dim> sizes;
  std::unique_ptr<Model> model;
  std::unique_ptr<Library> library;
};

} // namespace kiln

#endif // KILN_TOOLS_KILN_LAUNCHER_H
