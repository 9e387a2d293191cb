//===- Coerce.h - Accepting a tensor as people save it --------------------===//

#ifndef KILN_WEIGHTS_COERCE_H
#define KILN_WEIGHTS_COERCE_H

#include "kiln/Weights/Tensor.h"

namespace kiln {

/// Gives `value` the type that a model wants, where no surprise can come of it:
/// float64 for float32, which is NumPy's default, and int64 for int32 if every
/// value fits. An error continues a sentence that names the tensor: "has type
/// int64, but the model needs float32; ...".
Expected<Tensor> coerce(const Tensor &value, DType type);

} // namespace kiln

#endif // KILN_WEIGHTS_COERCE_H
