//===- Philox.h - TensorFlow's random numbers -----------------------------===//
//
// Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) turns a key and a
// counter of 128 bits into a block of four 32-bit words. The distributions use
// those words as TensorFlow's CPU kernels do, and so give the same numbers.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_IMPORT_TF_PHILOX_H
#define KILN_LIB_IMPORT_TF_PHILOX_H

#include "Binding.h"
#include "kiln/Builder/Ops.h"

#include <array>

namespace kiln::tf {

/// A stream of blocks. Each member is a u64 scalar.
struct Philox {
  Expr key, low, high;

  /// The stream of a stateless op's `seed`, a pair of integers.
  static Philox fromSeed(Expr seed);

  /// The stream that starts `blocks` later.
  Philox skip(Expr blocks) const;

  /// The words, each in a u64, of the blocks at `positions`.
  std::array<Expr, 4> generate(Expr positions) const;

  /// Each gives a vector of `count` numbers from the start of the stream.
  Expr drawBits(Dim count, bool areLong) const;
  Expr drawUniform(Dim count, DType type) const;
  Expr drawNormal(Dim count, DType type) const;
  Expr drawTruncatedNormal(Dim count, DType type) const;
};

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_PHILOX_H
