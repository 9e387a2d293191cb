//===- Costs.cpp - Rough times on each kind of device ---------------------===//

#include "Kiln/Placement/Costs.h"

#include "Kiln/IR/Estimates.h"

using namespace kiln;

namespace {
struct Speed {
  /// For an op of no size. Most share their launch with others.
  double latency;
  double bytesPerMicrosecond, flopsPerMicrosecond;

  double getTime(double bytes, double flops) const {
    return latency + bytes / bytesPerMicrosecond + flops / flopsPerMicrosecond;
  }
};
} // namespace

static constexpr Speed kHostSpeed = {1, 2e4, 1e5}, kGPUSpeed = {0.1, 1e6, 1e7},
                       kBusSpeed = {5, 2e4, 1};

static constexpr double kTypicalTrips = 16;

/// Keeps every sum of costs far below that of a forbidden device.
static constexpr double kMaxCount = 1e10;

static double estimateWithinLimit(ArrayRef<Dim> sizes) {
  return std::min(estimateCount(sizes), kMaxCount);
}

static double estimateBytes(Value tensor) {
  return estimateWithinLimit(getShape(tensor)) *
         double(getByteSize(getDType(tensor)));
}

/// Counters, sizes and conditions.
static bool isScalarBookkeeping(Operation *op) {
  auto isSmallInteger = [](Value value) {
    return !isFloat(getDType(value)) && product(getShape(value)) == 1;
  };
  return llvm::all_of(op->getOperands(), isSmallInteger) &&
         llvm::all_of(op->getResults(), isSmallInteger);
}

ComputeCost kiln::estimateCompute(Operation *op) {
  // Such work goes wherever that saves a transfer, and else stays on the host.
  if (isScalarBookkeeping(op))
    return {0, kTokenCost / 100};
  double bytes = estimateBytes(op->getResult(0));
  for (Value operand : op->getOperands())
    bytes += estimateBytes(operand);
  Shape depth = getDepth(op);
  double flops = depth.empty()
                     ? 0
                     : 2 * estimateWithinLimit(depth) *
                           estimateWithinLimit(getShape(op->getResult(0)));
  flops = std::min(flops, 1e3 * kMaxCount);
  return {kHostSpeed.getTime(bytes, flops), kGPUSpeed.getTime(bytes, flops)};
}

double kiln::estimateTransfer(Value tensor) {
  return kBusSpeed.getTime(estimateBytes(tensor), 0);
}

double kiln::estimateTrips(Operation *op) {
  if (auto scan = dyn_cast<ScanOp>(op))
    return std::max(estimateWithinLimit(scan.getLength()), 1.0);
  return isa<WhileOp>(op) ? kTypicalTrips : 1;
}
