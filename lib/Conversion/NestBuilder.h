//===- NestBuilder.h - Reads a value as loops -----------------------------===//

#ifndef KILN_LIB_CONVERSION_NESTBUILDER_H
#define KILN_LIB_CONVERSION_NESTBUILDER_H

#include "Nest.h"

namespace kiln {

/// The nest that stores `value`, seen through `path`, to `destination`.
/// `anchor` is the contraction, pool or reduction that it depends on, if any.
Nest buildNest(Value value, const ViewPath &path,
               const StridedView &destination, Operation *anchor = nullptr);

} // namespace kiln

#endif // KILN_LIB_CONVERSION_NESTBUILDER_H
