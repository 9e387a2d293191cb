//===- checksum.h - The checksum of a weights file ------------------------===//

#ifndef KILN_RUNTIME_WEIGHTS_CHECKSUM_H
#define KILN_RUNTIME_WEIGHTS_CHECKSUM_H

#include <stdint.h>

/// As `kiln_abi_weights_header.checksum` describes.
uint64_t kiln_weights_checksum(const char *contents, int64_t bytes);

#endif // KILN_RUNTIME_WEIGHTS_CHECKSUM_H
