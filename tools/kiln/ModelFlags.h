//===- ModelFlags.h - The flags for entries, gradients and training -------===//

#ifndef KILN_TOOLS_KILN_MODELFLAGS_H
#define KILN_TOOLS_KILN_MODELFLAGS_H

#include "CommandLine.h"
#include "kiln/Driver/ModelOptions.h"

namespace kiln {

/// Reads what `getImportOptions` does, `--grad`, `--wrt`, and the flags for
/// TensorFlow, variables and training. It leaves `--input`, `--output` and
/// `--entry`, which each command means in its own way.
Expected<ModelOptions> getModelOptions(const CommandLine &line);

/// The same for `kiln compile`, with those three.
Expected<ModelOptions> getCompileOptions(const CommandLine &line);

/// The flags that `getModelOptions` adds.
ArrayRef<Flag> getModelFlags();

} // namespace kiln

#endif // KILN_TOOLS_KILN_MODELFLAGS_H
