//===- Winograd.h - 3x3 convolution with fewer products -------------------===//
//
// A tile of m-by-m outputs of a 3x3 filter g over the inputs d is
// A . ((G . g . G^T) * (B . d . B^T)) . A^T, where * is elementwise. That takes
// (m + 2)^2 products in place of 9 m^2 (Lavin and Gray, 2016).
//
//===----------------------------------------------------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_WINOGRAD_H
#define KILN_DIALECTS_KILN_IR_WINOGRAD_H

#include "Kiln/IR/KilnOps.h"

#define GET_OP_CLASSES
#include "Kiln/IR/WinogradOps.h.inc"

namespace kiln {

/// The sizes m that there are transforms for.
inline constexpr int64_t kWinogradTiles[] = {2, 4};

struct WinogradTransforms {
  explicit WinogradTransforms(int64_t tile);

  /// B, G and A, as lists of rows.
  using Matrix = SmallVector<SmallVector<double, 6>, 0>;
  Matrix input, filter, output;
};

/// The shape that tiles of `image`, which is [n, h, w, c], are transformed to.
Shape getWinogradShape(ArrayRef<Dim> image, int64_t tile);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_WINOGRAD_H
