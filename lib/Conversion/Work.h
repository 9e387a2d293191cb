//===- Work.h - How much a fusion does ------------------------------------===//

#ifndef KILN_LIB_CONVERSION_WORK_H
#define KILN_LIB_CONVERSION_WORK_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// Gives `launches`, which together do `fusion`, the attributes for a profile.
void describeWork(FusionOp fusion,
                  llvm::iterator_range<mlir::Block::iterator> launches);

} // namespace kiln

#endif // KILN_LIB_CONVERSION_WORK_H
