//===- Costs.h - Rough times on each kind of device -----------------------===//
//
// All are in microseconds. They only have to rank the choices.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_DIALECTS_KILN_PLACEMENT_COSTS_H
#define KILN_DIALECTS_KILN_PLACEMENT_COSTS_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

struct ComputeCost {
  double onHost = 0, onGPU = 0;
};

/// One run of `op`, which may be a fusion.
ComputeCost estimateCompute(Operation *op);

/// One copy of `tensor` between two devices.
double estimateTransfer(Value tensor);

/// What a copy to the host costs more: the GPU runs dry while the host waits.
inline constexpr double kWaitCost = 15;

/// A copy of an input or output, or the condition of a check. It only breaks
/// ties, since the caller's tensors may be on either side, and one copy serves
/// many checks.
inline constexpr double kTokenCost = 0.02;

/// How often the regions of a branch or loop run, for each time that it does.
double estimateTrips(Operation *op);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PLACEMENT_COSTS_H
