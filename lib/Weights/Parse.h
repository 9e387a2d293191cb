//===- Parse.h - What the readers of tensor files share -------------------===//
//
// Errors here continue a sentence that names the file: "is cut short".
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_WEIGHTS_PARSE_H
#define KILN_LIB_WEIGHTS_PARSE_H

#include "kiln/Weights/TensorFiles.h"

namespace kiln {

/// Reads a .npy file from memory that `owner` keeps alive.
Expected<Tensor> parseNpy(StringRef bytes, std::shared_ptr<const void> owner);

/// The same for an .npz file. Its errors are whole, and name `path`.
Expected<NamedTensors> parseNpz(StringRef archive, StringRef path,
                                const std::shared_ptr<const void> &owner);

enum class Compression : uint8_t { Deflate, Gzip };

/// Null if `stored` is damaged, or holds more than `limit` bytes. The result
/// grows as data arrives, so a false limit allocates nothing.
std::shared_ptr<std::string> decompress(StringRef stored, Compression format,
                                        uint64_t limit);

/// As `Tensor::fromBytes`, but any byte other than 0 is a true bool.
Tensor adoptBytes(DType type, ArrayRef<int64_t> shape, StringRef bytes,
                  std::shared_ptr<const void> owner);

} // namespace kiln

#endif // KILN_LIB_WEIGHTS_PARSE_H
