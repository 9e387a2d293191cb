//===- Warp.cpp - Instructions that lanes run together --------------------===//
//
// Written from the PTX ISA manual: the descriptions of shfl.sync, vote.sync and
// ldmatrix, and "Matrix Fragments for mma.m16n8k8" and "for mma.m16n8k16 with
// floating point type". Nothing here is shared with the generators.
//
//===----------------------------------------------------------------------===//

#include "device/Warp.h"

#include "core/Memory.h"

#include <bit>
#include <cstring>

using namespace kiln::emulator;

void kiln::emulator::shuffle(Operation operation, const Lanes &lanes) {
  std::array<uint64_t, kWarpSize> values;
  for (int lane = 0; lane < kWarpSize; ++lane)
    values[lane] = lanes[lane] ? lanes[lane][1] : kPoison;

  for (int lane = 0; lane < kWarpSize; ++lane) {
    uint64_t *operands = lanes[lane];
    if (!operands)
      continue;
    int offset = operands[2] & 31;
    int clamp = operands[3] & 31, segmentMask = (operands[3] >> 8) & 31;
    int first = lane & segmentMask, bound = first | (clamp & ~segmentMask);
    int source = first | (offset & ~segmentMask);
    if (operation == Operation::ShuffleUp)
      source = lane - offset;
    else if (operation == Operation::ShuffleDown)
      source = lane + offset;
    else if (operation == Operation::ShuffleButterfly)
      source = lane ^ offset;
    bool isInRange =
        operation == Operation::ShuffleUp ? source >= bound : source <= bound;
    operands[0] = values[isInRange ? source : lane];
    operands[1] = isInRange;
  }
}

void kiln::emulator::vote(Operation operation, const Lanes &lanes) {
  uint32_t voters = 0, ballot = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    if (!lanes[lane])
      continue;
    voters |= 1u << lane;
    ballot |= lanes[lane][1] << lane;
  }
  uint32_t result = ballot;
  if (operation == Operation::VoteAll)
    result = ballot == voters;
  else if (operation == Operation::VoteAny)
    result = ballot != 0;
  else if (operation == Operation::VoteUniform)
    result = ballot == 0 || ballot == voters;
  for (uint64_t *operands : lanes)
    if (operands)
      operands[0] = result;
}

void kiln::emulator::loadMatrices(
    const Site &site, const std::array<const char *, kWarpSize> &rows,
    const Lanes &lanes) {
  bool isTransposed = site.operation == Operation::LoadMatrixTransposed;
  for (int matrix = 0; matrix < site.size; ++matrix) {
    uint16_t elements[8][8];
    for (int row = 0; row < 8; ++row)
      std::memcpy(elements[row], rows[8 * matrix + row], 16);
    // Four lanes in turn take two elements each of a row.
    for (int lane = 0; lane < kWarpSize; ++lane) {
      int row = lane / 4, column = lane % 4 * 2;
      auto get = [&](int i) -> uint64_t {
        return isTransposed ? elements[column + i][row]
                            : elements[row][column + i];
      };
      lanes[lane][matrix] = get(0) | get(1) << 16;
    }
  }
}

static float fromBits(uint32_t bits) { return std::bit_cast<float>(bits); }

static float fromF16(uint32_t bits) {
  uint32_t sign = (bits & 0x8000) << 16, rest = (bits & 0x7fff) << 13;
  if (rest >= 0x0f800000)
    return fromBits(sign | rest | 0x7f800000);
  if (rest >= 0x00800000)
    return fromBits(sign | (rest + (112 << 23)));
  return (sign ? -0x1p-24f : 0x1p-24f) * float(bits & 0x3ff);
}

void kiln::emulator::multiplyMatrices(const Site &site, const Lanes &lanes) {
  bool isTF32 = site.operation == Operation::MultiplyTF32;
  int depth = site.size, perRegister = isTF32 ? 1 : 2;
  int aCount = depth / 2, bCount = depth / 4;
  int bStart = aCount / perRegister, cStart = bStart + bCount / perRegister;
  auto getElement = [&](const uint64_t *registers, int i) {
    // Tensor cores ignore the low bits of what has not been rounded.
    if (isTF32)
      return fromBits(registers[i] & 0xffffe000);
    uint32_t bits = (registers[i / 2] >> (i % 2 * 16)) & 0xffff;
    return site.operation == Operation::MultiplyF16 ? fromF16(bits)
                                                    : fromBits(bits << 16);
  };

  float a[16][16], b[16][8], c[16][8];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const uint64_t *operands = lanes[lane];
    int group = lane / 4, inGroup = lane % 4;
    for (int i = 0; i < aCount; ++i) {
      int row = group + 8 * (isTF32 ? i % 2 : i / 2 % 2);
      int column =
          isTF32 ? inGroup + 4 * (i / 2) : 2 * inGroup + i % 2 + 8 * (i / 4);
      a[row][column] = getElement(operands, i);
    }
    for (int i = 0; i < bCount; ++i) {
      int row = isTF32 ? inGroup + 4 * i : 2 * inGroup + i % 2 + 8 * (i / 2);
      b[row][group] = getElement(operands + bStart, i);
    }
    for (int i = 0; i < 4; ++i)
      c[group + 8 * (i / 2)][2 * inGroup + i % 2] =
          fromBits(operands[cStart + i]);
  }

  for (int k = 0; k < depth; ++k)
    for (int row = 0; row < 16; ++row)
      for (int column = 0; column < 8; ++column)
        c[row][column] += a[row][k] * b[k][column];

  for (int lane = 0; lane < kWarpSize; ++lane)
    for (int i = 0; i < 4; ++i)
      lanes[lane][i] = std::bit_cast<uint32_t>(
          c[lane / 4 + 8 * (i / 2)][lane % 4 * 2 + i % 2]);
}
