//===- ApplyLevels.h - Rewrites a float entry as a quantized one ----------===//

#ifndef KILN_DIALECTS_KILN_PRECISION_APPLYLEVELS_H
#define KILN_DIALECTS_KILN_PRECISION_APPLYLEVELS_H

#include "Kiln/Precision/Levels.h"

namespace kiln {

/// Gives each layer dequantized operands, as a model that was quantized
/// elsewhere has them. That leaves dead ops, and `plan` of no further use.
void applyLevels(const QuantizationPlan &plan, const Levels &levels);

/// Makes `op` look up its rows in `stored`, which holds the levels of `table`.
void rewriteEmbedding(GatherOp op, Value stored, const WeightLevels &table);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PRECISION_APPLYLEVELS_H
