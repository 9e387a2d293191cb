//===- Checksum.cpp - The checksum of TensorFlow's files ------------------===//

#include "kiln/Support/Checksum.h"

#include "llvm/Support/Endian.h"

#include <array>
#include <bit>

using namespace kiln;

/// Takes the whole words off `bytes` and into `state`, if the CPU can.
#if defined(__x86_64__)
__attribute__((target("sse4.2"))) static void addWords(StringRef &bytes,
                                                       uint32_t &state) {
  if (!__builtin_cpu_supports("sse4.2"))
    return;
  uint64_t wide = state;
  const char *next = bytes.begin();
  for (; bytes.end() - next >= 8; next += 8)
    wide = __builtin_ia32_crc32di(wide, llvm::support::endian::read64le(next));
  bytes = bytes.take_back(bytes.size() % 8);
  state = uint32_t(wide);
}
#else
static void addWords(StringRef &bytes, uint32_t &state) {}
#endif

uint32_t kiln::computeCRC32C(StringRef bytes, uint32_t crc) {
  static constexpr std::array<uint32_t, 256> kTable = [] {
    constexpr uint32_t kPolynomial = 0x82F63B78;
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit)
        table[byte] = (table[byte] >> 1) ^ (table[byte] & 1 ? kPolynomial : 0);
    }
    return table;
  }();
  uint32_t state = ~crc;
  addWords(bytes, state);
  for (uint8_t byte : bytes.bytes())
    state = kTable[(state ^ byte) & 0xFF] ^ (state >> 8);
  return ~state;
}

uint32_t kiln::maskCRC(uint32_t crc) { return std::rotr(crc, 15) + 0xA282EAD8; }
