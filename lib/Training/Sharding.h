//===- Sharding.h - Makes a loss of a batch that ranks share --------------===//

#ifndef KILN_LIB_TRAINING_SHARDING_H
#define KILN_LIB_TRAINING_SHARDING_H

#include "Kiln/IR/KilnOps.h"

namespace kiln::build {

/// Rewrites `entry`, whose one output is a loss, for ranks that each have some
/// of the rows: the first rank the first of them, and so on. It then computes
/// what one process would from all the rows, and its output is a share that the
/// ranks add up to that loss. The same goes for the gradients of the shares.
void shardBatch(mlir::func::FuncOp entry);

} // namespace kiln::build

#endif // KILN_LIB_TRAINING_SHARDING_H
