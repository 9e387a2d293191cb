//===- DType.cpp - Element types ------------------------------------------===//

#include "kiln/Support/DType.h"

#include <bit>
#include <cmath>

using namespace kiln;

namespace {
struct Description {
  const char *name;
  int64_t bytes;
};
} // namespace

static const Description &describe(DType type) {
  static constexpr Description table[] = {
      {"bool", 1},   {"int8", 1},    {"int16", 2},    {"int32", 4},
      {"int64", 8},  {"uint8", 1},   {"uint16", 2},   {"uint32", 4},
      {"uint64", 8}, {"float16", 2}, {"bfloat16", 2}, {"float32", 4},
      {"float64", 8}};
  return table[static_cast<int>(type) - static_cast<int>(DType::Bool)];
}

int64_t kiln::getByteSize(DType type) { return describe(type).bytes; }

StringRef kiln::getName(DType type) { return describe(type).name; }

float kiln::halfToFloat(uint16_t bits) {
  uint32_t sign = uint32_t(bits & 0x8000) << 16;
  uint32_t shifted = uint32_t(bits & 0x7fff) << 13;
  if ((bits & 0x7c00) == 0x7c00)
    return std::bit_cast<float>(sign | 0x7f800000 | shifted);
  // The product corrects the exponent's bias, and normalises subnormals.
  return std::bit_cast<float>(sign | shifted) * 0x1p112f;
}

uint16_t kiln::floatToHalf(float value) {
  uint32_t bits = std::bit_cast<uint32_t>(value);
  uint32_t sign = (bits >> 16) & 0x8000;
  float magnitude = std::fabs(value);
  if (std::isnan(value))
    return sign | 0x7e00;
  if (magnitude >= 65520.0f)
    return sign | 0x7c00;
  if (magnitude < 0x1p-14f)
    return sign | uint32_t(std::nearbyint(magnitude * 0x1p24f));
  bits = (bits & 0x7fffffff) - (112u << 23);
  return sign | ((bits + 0xfff + ((bits >> 13) & 1)) >> 13);
}

float kiln::bfloatToFloat(uint16_t bits) {
  return std::bit_cast<float>(uint32_t(bits) << 16);
}

uint16_t kiln::floatToBFloat(float value) {
  uint32_t bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value))
    return (bits >> 16) | 0x40;
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}
