//===- Backward.h - Tells a node's gradient from the node -----------------===//

#ifndef KILN_DIALECTS_KILN_IR_BACKWARD_H
#define KILN_DIALECTS_KILN_IR_BACKWARD_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// The location of the ops that compute the gradient of an op at `forward`. In
/// text it reads `loc(fused<"backward">["node"])`.
Location markBackward(Location forward);
bool isBackward(Location location);

inline constexpr llvm::StringLiteral kGradientScope = "gradients/";

/// As `getNodeName`, but within `kGradientScope` for a backward pass.
std::string getScopedNodeName(Location location);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_BACKWARD_H
