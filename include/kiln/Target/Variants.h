//===- Variants.h - Several CPUs in one object ----------------------------===//
//
// A target whose `cpu` is a list, such as "x86-64-v2,x86-64-v3", describes the
// least capable of them. Its object has code for each, called a variant.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_TARGET_VARIANTS_H
#define KILN_TARGET_VARIANTS_H

#include "kiln/Target/Target.h"

namespace kiln {

inline bool isCPUList(StringRef cpu) { return cpu.contains(','); }

/// Describes each CPU of a list, from the least capable to the most. Of those
/// with the same features, only the last in the list is kept.
Expected<SmallVector<Target, 0>> describeCPUList(StringRef triple,
                                                 StringRef list);

/// The same for a target's own list or one CPU, with its other settings.
SmallVector<Target, 0> getVariants(const Target &target);

/// The variant whose `tuneCPU` is `name`, or else the least capable.
Target findVariant(const Target &target, StringRef name);

} // namespace kiln

#endif // KILN_TARGET_VARIANTS_H
