//===- DataFiles.h - Training data, in any format that kiln reads ---------===//

#ifndef KILN_WEIGHTS_DATAFILES_H
#define KILN_WEIGHTS_DATAFILES_H

#include "kiln/Weights/TensorFiles.h"

namespace kiln {

/// Reads an .npz archive, or an .npy or IDX file, whose one array has an empty
/// name. The contents decide, and the last two may be gzipped.
Expected<NamedTensors> readDataFile(StringRef path);

} // namespace kiln

#endif // KILN_WEIGHTS_DATAFILES_H
