//===- DType.h - Element types --------------------------------------------===//

#ifndef KILN_SUPPORT_DTYPE_H
#define KILN_SUPPORT_DTYPE_H

#include "kiln/Support/LLVM.h"

#include <cstdint>

namespace kiln {

/// The type of a tensor's elements. The values are those of `kiln_type` in the
/// C interface. A Bool is one byte, 0 or 1.
enum class DType : uint8_t {
  Bool = 1,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64
};

inline bool isFloat(DType type) { return type >= DType::F16; }
inline bool isNarrowFloat(DType type) {
  return type == DType::F16 || type == DType::BF16;
}
inline bool isSignedInteger(DType type) {
  return type >= DType::I8 && type <= DType::I64;
}
inline bool isUnsignedInteger(DType type) {
  return type >= DType::U8 && type <= DType::U64;
}
inline bool isInteger(DType type) {
  return isSignedInteger(type) || isUnsignedInteger(type);
}

/// The bytes that one element takes.
int64_t getByteSize(DType type);

/// The name that users know from NumPy: "float32", "bool".
StringRef getName(DType type);

/// Conversions of 16-bit floats. Narrowing rounds to nearest, ties to even.
float halfToFloat(uint16_t bits);
uint16_t floatToHalf(float value);
float bfloatToFloat(uint16_t bits);
uint16_t floatToBFloat(float value);

} // namespace kiln

#endif // KILN_SUPPORT_DTYPE_H
