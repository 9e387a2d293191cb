//===- Probes.h - Entries that look into a training step ------------------===//

#ifndef KILN_TRAINING_PROBES_H
#define KILN_TRAINING_PROBES_H

#include "kiln/Support/LLVM.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln::build {

/// Both take what the step does. The first gives the gradient of each weight
/// that trains, before any clipping and under the weight's name. The second is
/// there for cross-entropy, and gives the logits.
inline constexpr StringRef kGradientsProbeName = "probe_gradients",
                           kLogitsProbeName = "probe_logits";

/// Replaces the entries of `module`, which has a training step, by the probes,
/// and drops the optimizer's variables. The probes write the model's own state
/// as the step does.
void replaceByProbes(mlir::ModuleOp module, bool hasLogits);

} // namespace kiln::build

#endif // KILN_TRAINING_PROBES_H
