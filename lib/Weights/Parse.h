//===- Parse.h - What the readers of tensor files share -------------------===//
//
// Errors here continue a sentence that names the file: "is cut short".
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_WEIGHTS_PARSE_H
#define KILN_LIB_WEIGHTS_PARSE_H

#include "kiln/Weights/Tensor.h"

namespace kiln {

/// Reads a .npy file from memory that `owner` keeps alive.
Expected<Tensor> parseNpy(StringRef bytes, std::shared_ptr<const void> owner);

/// As `Tensor::fromBytes`, but any byte other than 0 is a true bool.
Tensor adoptBytes(DType type, ArrayRef<int64_t> shape, StringRef bytes,
                  std::shared_ptr<const void> owner);

} // namespace kiln

#endif // KILN_LIB_WEIGHTS_PARSE_H
