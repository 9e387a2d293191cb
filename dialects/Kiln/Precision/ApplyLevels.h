//===- ApplyLevels.h - Rewrites a float entry as a quantized one ----------===//

#ifndef KILN_DIALECTS_KILN_PRECISION_APPLYLEVELS_H
#define KILN_DIALECTS_KILN_PRECISION_APPLYLEVELS_H

#include "Kiln/Precision/Levels.h"

namespace kiln {

/// Gives each layer dequantized operands, as a model that was quantized
/// elsewhere has them. That leaves dead ops, and `plan` of no further use.
void applyLevels(const QuantizationPlan &plan, const Levels &levels);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PRECISION_APPLYLEVELS_H
