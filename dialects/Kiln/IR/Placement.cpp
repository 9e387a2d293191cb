//===- Placement.cpp - The device that an op runs on ----------------------===//

#include "Kiln/IR/Placement.h"
#include "Kiln/IR/AllReduce.h"

#include "Kiln/IR/Extern.h"

using namespace kiln;

/// More than any machine has. Tables are indexed by device.
static constexpr Device kMaxGPUs = 64;

std::string kiln::getDeviceName(Device device) {
  return device == kHost ? "cpu" : "gpu:" + std::to_string(device);
}

std::optional<Device> kiln::parseDevice(StringRef name) {
  if (name == "cpu")
    return kHost;
  Device device = 0;
  if (!name.consume_front("gpu:") || name.getAsInteger(10, device) ||
      device < 0 || device >= kMaxGPUs)
    return std::nullopt;
  return device;
}

static std::optional<Device> getOwnDevice(mlir::Location location) {
  auto placed = dyn_cast<mlir::FusedLocWith<mlir::StringAttr>>(location);
  return placed ? parseDevice(placed.getMetadata().getValue()) : std::nullopt;
}

std::optional<Device> kiln::findDevice(mlir::Location location) {
  std::optional<Device> device;
  location->walk([&](mlir::Location part) {
    device = getOwnDevice(part);
    return device ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  });
  return device;
}

Device kiln::getDevice(mlir::Location location) {
  return findDevice(location).value_or(kHost);
}

bool kiln::hasOwnDevice(Operation *op) {
  return op->getNumOperands() > 0 && op->getNumResults() == 1 &&
         op->getNumRegions() == 0 && !isView(op) &&
         !isa<ExternOp, AllReduceOp>(op);
}

mlir::Location kiln::placeOn(Device device, mlir::Location location) {
  mlir::MLIRContext *context = location.getContext();
  ArrayRef<mlir::Location> parts = location;
  if (getOwnDevice(location))
    parts = cast<mlir::FusedLoc>(location).getLocations();
  return mlir::FusedLoc::get(
      context, parts, mlir::StringAttr::get(context, getDeviceName(device)));
}
