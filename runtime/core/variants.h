//===- variants.h - Choosing the code for this CPU ------------------------===//

#ifndef KILN_RUNTIME_CORE_VARIANTS_H
#define KILN_RUNTIME_CORE_VARIANTS_H

#include "kiln/abi.h"

/// The CPU that `model` is for, out of a list, or "".
const char *kiln_variant_name(const struct kiln_model *model);

/// Sets `*chosen` to the variant of `model` for the CPU `wanted`, or if that is
/// "", to the most capable that this machine can run. A model for one CPU is
/// its own only variant. Returns a status.
int kiln_choose_variant(const struct kiln_model *model, const char *wanted,
                        const struct kiln_model **chosen);

#endif // KILN_RUNTIME_CORE_VARIANTS_H
