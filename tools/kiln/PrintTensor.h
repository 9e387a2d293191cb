//===- PrintTensor.h - Tensors for people to read -------------------------===//

#ifndef KILN_TOOLS_KILN_PRINTTENSOR_H
#define KILN_TOOLS_KILN_PRINTTENSOR_H

#include "kiln/Weights/Tensor.h"

namespace kiln {

/// Prints the name, type and shape, then the elements in nested brackets. Of a
/// large tensor, it prints the ends of each axis.
void printTensor(StringRef name, const Tensor &tensor, raw_ostream &os);

} // namespace kiln

#endif // KILN_TOOLS_KILN_PRINTTENSOR_H
