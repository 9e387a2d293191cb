//===- CustomOps.h - Nodes whose op kiln does not have --------------------===//

#ifndef KILN_LIB_IMPORT_TF_CUSTOMOPS_H
#define KILN_LIB_IMPORT_TF_CUSTOMOPS_H

#include "Plan.h"

namespace kiln::tf {

struct Site;

/// Whether the user defines the op of `vertex`.
bool isCustom(MLIRContext *context, const Vertex &vertex);

/// Sets the outputs of `site`, whose vertex `isCustom`.
void importCustom(Site &site);

/// Lists in one message all that `plan` needs, and that neither kiln nor the
/// user defines. Gives "" if there is nothing.
std::string describeUnsupported(MLIRContext *context, const Plan &plan);

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_CUSTOMOPS_H
