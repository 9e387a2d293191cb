//===- Patterns.h - The rewrites of kiln-simplify -------------------------===//

#ifndef KILN_DIALECTS_KILN_TRANSFORMS_PATTERNS_H
#define KILN_DIALECTS_KILN_TRANSFORMS_PATTERNS_H

#include "mlir/IR/PatternMatch.h"

namespace kiln {

/// Rewrites that merge views, and move broadcasts below other ops.
void populateViewPatterns(mlir::RewritePatternSet &patterns);

/// Rewrites of branches and loops whose course is known.
void populateControlFlowPatterns(mlir::RewritePatternSet &patterns);

/// Applies `patterns` and the folders within `root` for as long as they match.
void applyPatterns(mlir::Operation *root, mlir::RewritePatternSet patterns);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_TRANSFORMS_PATTERNS_H
