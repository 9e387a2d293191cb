//===- Difference.h - Whether two tensors agree within rounding -----------===//

#ifndef KILN_LIB_DRIVER_DIFFERENCE_H
#define KILN_LIB_DRIVER_DIFFERENCE_H

#include "kiln/Weights/Tensor.h"

#include <optional>
#include <string>

namespace kiln {

/// Floats may differ by `relative` times the tensor's largest magnitude, plus
/// `absolute`. Any other numbers must be equal, except that with `allowsTies`
/// one in a hundred may be off by 1.
struct Tolerance {
  double relative = 0, absolute = 0;
  bool allowsTies = false;
};

/// Says how `compiled` differs from `reference`, if it does by too much.
std::optional<std::string> findDifference(const Tensor &compiled,
                                          const Tensor &reference,
                                          Tolerance tolerance);

/// The median magnitude of a sample of the floats that are finite and not zero.
double getTypicalMagnitude(const Tensor &value);

} // namespace kiln

#endif // KILN_LIB_DRIVER_DIFFERENCE_H
