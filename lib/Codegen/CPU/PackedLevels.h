//===- PackedLevels.h - Storing a tile's row as bytes ---------------------===//
//
// A `quantize` is two limits, a rounding and a truncation for each vector.
// x86's packing instructions narrow up to four vectors at once, and take the
// place of the lower limit, since they saturate. The levels are the same.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_CODEGEN_CPU_PACKEDLEVELS_H
#define KILN_LIB_CODEGEN_CPU_PACKEDLEVELS_H

#include "NestEmitter.h"

namespace kiln::codegen::cpu {

class PackedLevels {
public:
  /// Gives nothing unless the nest ends by quantizing to contiguous bytes with
  /// a constant zero point, and the CPU has the instructions.
  static std::optional<PackedLevels> match(NestEmitter &n);

  /// Computes and stores the output for whole vectors from `first` on, of which
  /// there is one for each of `sums`.
  void store(Point first, ValueRange sums) const;

private:
  explicit PackedLevels(NestEmitter &n) : n(n), e(n.e) {}

  Value round(Value x) const;
  Value narrow(Values levels) const;

  NestEmitter &n;
  KernelEmitter &e;
  /// The value of the body that is rounded, before it is limited.
  Value input;
  int64_t lowest = 0, highest = 0, zeroPoint = 0;
};

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_PACKEDLEVELS_H
