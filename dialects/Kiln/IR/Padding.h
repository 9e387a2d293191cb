//===- Padding.h - A window's padding as a pad op -------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_PADDING_H
#define KILN_DIALECTS_KILN_IR_PADDING_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// Surrounds `image` with the scalar `fill`, by the padding of `window`, which
/// then has none.
inline Value takePadding(OpBuilder &builder, Location location, Value image,
                         Value fill, Window &window) {
  auto takeAmounts = [](Shape &spatial) {
    Shape amounts(spatial.size() + 2);
    std::swap_ranges(spatial.begin(), spatial.end(), amounts.begin() + 1);
    return amounts;
  };
  return PadOp::create(builder, location, image, fill, takeAmounts(window.low),
                       takeAmounts(window.high));
}

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_PADDING_H
