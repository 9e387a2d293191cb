//===- Effort.h - What building an entry has cost -------------------------===//

#ifndef KILN_LIB_BUILDER_EFFORT_H
#define KILN_LIB_BUILDER_EFFORT_H

#include "Kiln/IR/KilnOps.h"
#include "kiln/Builder/SizeLimits.h"

namespace kiln::build {

/// Each method fails once its count is past the limit. What has been thrown
/// away counts too, since it took as long.
class Effort {
public:
  void countOp() { checkLimit(limits::kOps, ++ops, "the model needs"); }

  /// Counts a region of the node at `location`, inside `depth` others.
  void countRegion(Location location, int depth, bool isLoop) {
    checkLimit(limits::kNesting, depth + 1, "the model has");
    if (depth == 0)
      builds.clear();
    if (isLoop)
      checkLimit(limits::kRebuilds, ++builds[location],
                 "the loops around this one need");
  }

private:
  int64_t ops = 0;
  /// For each loop within the current outermost region.
  DenseMap<Location, int64_t> builds;
};

/// The limit, if there is one, that computing `values` would pass. Each has
/// fixed sizes. They are made from weights that have `stored` elements in all.
const Limit *findPassedLimit(ArrayRef<Value> values, double stored);

} // namespace kiln::build

#endif // KILN_LIB_BUILDER_EFFORT_H
