//===- Checksum.h - The checksum of TensorFlow's files --------------------===//

#ifndef KILN_SUPPORT_CHECKSUM_H
#define KILN_SUPPORT_CHECKSUM_H

#include "kiln/Support/LLVM.h"

namespace kiln {

/// Extends the CRC-32C `crc` by `bytes`.
uint32_t computeCRC32C(StringRef bytes, uint32_t crc = 0);

/// The form in which TensorFlow stores a CRC.
uint32_t maskCRC(uint32_t crc);

} // namespace kiln

#endif // KILN_SUPPORT_CHECKSUM_H
