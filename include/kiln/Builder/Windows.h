//===- Windows.h - Convolution and pooling --------------------------------===//
//
// Images here have their channels last: [batch, spatial..., channel].
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_WINDOWS_H
#define KILN_BUILDER_WINDOWS_H

#include "kiln/Builder/Builder.h"

namespace kiln::build {

/// A window as frameworks state it. An empty list means ones, or no padding.
struct WindowOptions {
  /// `SameUpper` and `SameLower` pad so that the output has `size / stride`
  /// elements, rounded up, and put an odd element after or before the rest.
  enum class Padding : uint8_t { Explicit, SameUpper, SameLower };

  SmallVector<int64_t> strides, dilations;
  Padding padding = Padding::Explicit;
  SmallVector<int64_t> low, high;
  /// Counts a last window that overhangs, if it starts before the padding.
  bool ceilMode = false;
};

/// `filter` is [groups, window..., channels per group, filters per group].
Expr conv(Expr x, Expr filter, const WindowOptions &options);

/// The gradient of a convolution by its input, with `filter` laid out as for
/// `conv`. Padding is removed from the result, and `extra` elements are added
/// at the end of each axis. `sizes`, if given, decide the padding instead.
Expr convTranspose(Expr x, Expr filter, const WindowOptions &options,
                   ArrayRef<int64_t> extra = {}, ArrayRef<int64_t> sizes = {});

Expr pool(Combiner combiner, Expr x, ArrayRef<int64_t> sizes,
          const WindowOptions &options);
Expr averagePool(Expr x, ArrayRef<int64_t> sizes, const WindowOptions &options,
                 bool countPadding);

/// Copies out the windows, as [batch, window..., tap..., channel]. Padding is
/// the scalar `fill`.
Expr extractWindows(Expr x, ArrayRef<int64_t> sizes,
                    const WindowOptions &options, const Tensor &fill);

/// For each window, the row-major spatial position of its first maximum.
Expr argMaxPool(Expr x, ArrayRef<int64_t> sizes, const WindowOptions &options);

} // namespace kiln::build

#endif // KILN_BUILDER_WINDOWS_H
