//===- Gradients.h - The outputs that --grad and --wrt add ----------------===//

#ifndef KILN_BUILDER_GRADIENTS_H
#define KILN_BUILDER_GRADIENTS_H

#include "kiln/Builder/Builder.h"
#include "kiln/Import/ImportOptions.h"

namespace kiln::build {

/// The tensors that `--wrt` names. `known` has the model's inputs and weights,
/// which decide whether a comma parts two names or belongs to one.
SmallVector<std::string> resolveWrt(const ImportOptions &options,
                                    ArrayRef<std::string> known);

/// The ordinary outputs: those of `--output` that are no gradient by one of
/// `wrt`, or without that flag `defaults`.
SmallVector<std::string> getPlainOutputs(const ImportOptions &options,
                                         ArrayRef<std::string> wrt,
                                         ArrayRef<std::string> defaults);

/// Adds the gradient of the tensor that `--grad` names by each of `wrt`, as
/// outputs. `lookUp` finds a tensor by its name.
void addGradientOutputs(const ImportOptions &options, ArrayRef<std::string> wrt,
                        function_ref<Expr(const std::string &)> lookUp);

} // namespace kiln::build

#endif // KILN_BUILDER_GRADIENTS_H
