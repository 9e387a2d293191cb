//===- Weights.h - Reading and replacing an ONNX file's weights -----------===//

#ifndef KILN_IMPORT_ONNX_WEIGHTS_H
#define KILN_IMPORT_ONNX_WEIGHTS_H

#include "kiln/Weights/TensorFiles.h"

namespace kiln {

/// The floating-point initializers of the model at `path`, less the scalars.
Expected<NamedTensors> readONNXWeights(StringRef path);

/// The bytes of a copy of the model at `path` that has these weights, and needs
/// no external data. All else is kept, fields that kiln does not know included.
Expected<std::string> replaceONNXWeights(StringRef path,
                                         const NamedTensors &weights);

} // namespace kiln

#endif // KILN_IMPORT_ONNX_WEIGHTS_H
