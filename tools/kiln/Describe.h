//===- Describe.h - Gathers what can be said of a model -------------------===//

#ifndef KILN_TOOLS_KILN_DESCRIBE_H
#define KILN_TOOLS_KILN_DESCRIBE_H

#include "CommandLine.h"
#include "kiln/Driver/Model.h"
#include "kiln/Inspect/Dataflow.h"
#include "kiln/Inspect/Report.h"

namespace kiln {

/// Describes the MODEL of `line`, which is not compiled. That it does not
/// import or compile is part of the report, unless a flag may be the cause.
/// `options` get the outputs or the signature that had to be guessed.
Expected<inspect::Report> describeModel(const CommandLine &line,
                                        ModelOptions &options,
                                        const Target &target);

Expected<inspect::Report> describeLibrary(const CommandLine &line,
                                          const ModelOptions &options);

/// Imports the model again, and gives its graph at `stage`. A model that trains
/// has that of its step. An imported one keeps its views if that leaves at most
/// `mostVertices`.
Expected<inspect::Dataflow> traceModel(StringRef path, ModelOptions options,
                                       const Target &target, Stage stage,
                                       const Outline &outline,
                                       size_t mostVertices);

} // namespace kiln

#endif // KILN_TOOLS_KILN_DESCRIBE_H
