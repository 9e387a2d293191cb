//===- Placement.h - The device that an op runs on ------------------------===//
//
// A model states constraints by the names of its nodes. `kiln-place` turns them
// into a device for each op, which it records in the op's location: every
// rewrite hands that on to the ops that it makes, so none needs to know.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_PLACEMENT_H
#define KILN_DIALECTS_KILN_IR_PLACEMENT_H

#include "kiln/Support/LLVM.h"

#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace kiln {

/// On an entry: a dictionary from the names of nodes to "cpu", "gpu" or
/// "gpu:N", and an array of arrays of the names of nodes that share a device.
inline constexpr llvm::StringLiteral kDevicesAttr = "kiln.devices";
inline constexpr llvm::StringLiteral kColocatedAttr = "kiln.colocated";

/// On a module: a constraint that cannot be met is an error.
inline constexpr llvm::StringLiteral kStrictAttr = "kiln.strict_placement";
inline bool hasStrictPlacement(mlir::ModuleOp module) {
  return module->hasAttr(kStrictAttr);
}

/// A GPU, counted from 0, or `kHost`.
using Device = int64_t;
inline constexpr Device kHost = -1;

/// "cpu" or "gpu:N".
std::string getDeviceName(Device device);
std::optional<Device> parseDevice(StringRef name);

/// What has not been placed is on the host. In text, a place on GPU 0 reads
/// `loc(fused<"gpu:0">["node"])`.
Device getDevice(mlir::Location location);
std::optional<Device> findDevice(mlir::Location location);
mlir::Location placeOn(Device device, mlir::Location location);

/// Whether `op` computes a tensor. A view or constant does not, and runs
/// wherever it is read.
bool hasOwnDevice(mlir::Operation *op);

inline bool isOnGPU(mlir::Operation *op) {
  return getDevice(op->getLoc()) != kHost;
}

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_PLACEMENT_H
