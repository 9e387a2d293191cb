//===- Tiling.h - Register tiles for contractions -------------------------===//
//
// A contraction keeps a tile of its result in registers: some rows by some
// vectors. The pass that packs weights and the generator that reads them must
// agree on the width, so both ask here.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_TARGET_TILING_H
#define KILN_TARGET_TILING_H

#include "kiln/Support/DType.h"
#include "kiln/Target/Target.h"

namespace kiln {

/// The columns in a tile of a result with `rows` and `columns`, either of which
/// may be unknown. A multiple of the lanes in a vector.
int64_t chooseTileWidth(const Target &target, int64_t elementBytes,
                        std::optional<int64_t> rows,
                        std::optional<int64_t> columns);

/// The most rows that a tile of `vectors` vectors can have, if multiplying
/// takes `temporaries` more registers.
int64_t getMaxTileRows(const Target &target, int64_t vectors,
                       int64_t temporaries = 0);

/// How a step of a contraction is best made of narrow operands.
struct Step {
  /// The type to keep the first operand in. It is broadcast from memory, where
  /// a conversion would cost more than the products.
  DType left;
  /// The products that the step adds to each lane.
  int64_t products;
};
Step chooseStep(const Target &target, DType left, DType right, DType sum);

} // namespace kiln

#endif // KILN_TARGET_TILING_H
