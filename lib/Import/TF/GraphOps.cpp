//===- GraphOps.cpp - Constants, placeholders and identities --------------===//

#include "Node.h"

namespace kiln::tf {

TF_IMPORTER(Identity) { return node.input(0); }

} // namespace kiln::tf
