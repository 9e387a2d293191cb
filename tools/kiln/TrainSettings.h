//===- TrainSettings.h - What two runs of kiln train must share -----------===//

#ifndef KILN_TOOLS_KILN_TRAINSETTINGS_H
#define KILN_TOOLS_KILN_TRAINSETTINGS_H

#include "CommandLine.h"
#include "kiln/Driver/ModelOptions.h"
#include "kiln/Driver/Trainer.h"
#include "kiln/Target/Target.h"

namespace kiln {

/// What a run that resumes must share with the one that saved.
Expected<RunSettings> describeRun(const CommandLine &line,
                                  const ModelOptions &options,
                                  const TrainingPlan &plan, const Dataset &data,
                                  const NamedTensors &frozen);

/// What else the ranks of one run must share. `held` may be null.
RunSettings describeRank(const CommandLine &line, const Target &target,
                         const Dataset *held, const NamedTensors &weights);

} // namespace kiln

#endif // KILN_TOOLS_KILN_TRAINSETTINGS_H
