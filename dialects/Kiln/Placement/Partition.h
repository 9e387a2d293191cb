//===- Partition.h - The cheapest way to cut a graph ----------------------===//

#ifndef KILN_DIALECTS_KILN_PLACEMENT_PARTITION_H
#define KILN_DIALECTS_KILN_PLACEMENT_PARTITION_H

#include "kiln/Support/LLVM.h"

#include <vector>

namespace kiln {

/// Tasks to share among devices. Here device 0 is the host.
struct PartitionProblem {
  /// Stands for the cost of a task on a device that it may not have.
  static constexpr double kForbidden = 1e15;

  /// A tensor, which is sent once to each other device that has a reader.
  struct Net {
    size_t writer;
    SmallVector<size_t, 2> readers;
    double transferCost;
    /// What a transfer to the host costs more, as it makes the host wait.
    double waitCost;
  };

  size_t deviceCount = 0;
  /// For each task, its cost on each device.
  std::vector<SmallVector<double, 2>> taskCosts;
  std::vector<Net> nets;

  double getCost(ArrayRef<size_t> devices) const;
};

/// A device for each task. With two devices the cost is the least possible.
/// With more, moving any set of tasks to any one device would not lower it.
std::vector<size_t> partition(const PartitionProblem &problem);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PLACEMENT_PARTITION_H
