//===- TrainOutput.h - The weights that kiln train writes -----------------===//

#ifndef KILN_TOOLS_KILN_TRAINOUTPUT_H
#define KILN_TOOLS_KILN_TRAINOUTPUT_H

#include "CommandLine.h"
#include "kiln/Driver/Model.h"
#include "kiln/Weights/TensorFiles.h"

namespace kiln {

/// Refuses a file of `-o` or `--checkpoint` that cannot be written, or that the
/// command also reads.
Error checkTrainingOutputs(const CommandLine &line);

/// Writes `-o`: all of the model's weights, trained or not, so that the file
/// stands alone.
class TrainOutput {
public:
  /// `replaced` is what `--weights` or TensorFlow's variables gave, and
  /// `variables` what will be trained. Fails now if the format could not hold
  /// them later.
  static Expected<TrainOutput> create(const CommandLine &line,
                                      const NamedTensors &replaced,
                                      const NamedTensors &variables);

  /// The weights that are compiled in as constants.
  const NamedTensors &getFrozen() const { return frozen; }

  Error write(const NamedTensors &variables) const;

private:
  TrainOutput(StringRef model, StringRef path) : model(model), path(path) {}

  bool isONNX() const { return path.ends_with_insensitive(".onnx"); }

  StringRef model, path;
  NamedTensors frozen;
};

} // namespace kiln

#endif // KILN_TOOLS_KILN_TRAINOUTPUT_H
