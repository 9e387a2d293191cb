//===- SizeLimits.h - Keeping a model within kiln's limits ----------------===//
//
// Whatever multiplies sizes that are not those of one tensor checks them first.
// `checkShape`, of Builder.h, does so for each tensor.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_SIZELIMITS_H
#define KILN_BUILDER_SIZELIMITS_H

#include "kiln/Shape/Complexity.h"
#include "kiln/Support/Limits.h"

namespace kiln::build {

/// Fails with "`subject` more than kiln's limit of ..." if `count` is past it.
void checkLimit(const Limit &limit, int64_t count, const Twine &subject);

/// The product of `sizes`, if that is within the limit on elements.
Dim checkedProduct(ArrayRef<Dim> sizes);

/// Refuses a formula, which `what` names, that has grown too long.
[[noreturn]] void failOnOpenDims(const Twine &what);

} // namespace kiln::build

#endif // KILN_BUILDER_SIZELIMITS_H
