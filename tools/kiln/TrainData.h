//===- TrainData.h - The data that kiln train's flags name ----------------===//

#ifndef KILN_TOOLS_KILN_TRAINDATA_H
#define KILN_TOOLS_KILN_TRAINDATA_H

#include "CommandLine.h"
#include "kiln/Driver/Dataset.h"

namespace kiln {

/// Reads the files of the flags `data` and `labels`, and fits them to `inputs`,
/// those of a training step. If `hasLabels`, the last of them is the labels.
Expected<Dataset> readDataset(const CommandLine &line, Flag data, Flag labels,
                              ArrayRef<TensorSpec> inputs, bool hasLabels);

} // namespace kiln

#endif // KILN_TOOLS_KILN_TRAINDATA_H
