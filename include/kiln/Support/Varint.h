//===- Varint.h - Protobuf's and LevelDB's numbers ------------------------===//

#ifndef KILN_SUPPORT_VARINT_H
#define KILN_SUPPORT_VARINT_H

#include "kiln/Support/LLVM.h"

#include "llvm/Support/LEB128.h"

namespace kiln {

/// Takes a varint off the front of `bytes`, if one is there.
inline std::optional<uint64_t> takeVarint(StringRef &bytes) {
  // LLVM would shift a further byte by more than a word's width.
  constexpr size_t kMaxBytes = 10;
  StringRef front = bytes.take_front(kMaxBytes);
  unsigned length = 0;
  const char *error = nullptr;
  uint64_t value = llvm::decodeULEB128(front.bytes_begin(), &length,
                                       front.bytes_end(), &error);
  if (error)
    return std::nullopt;
  bytes = bytes.drop_front(length);
  return value;
}

} // namespace kiln

#endif // KILN_SUPPORT_VARINT_H
