//===- Devices.h - What a model keeps on GPUs -----------------------------===//

#ifndef KILN_EMIT_DEVICES_H
#define KILN_EMIT_DEVICES_H

#include "Kiln/IR/Placement.h"
#include "kiln/Weights/Tensor.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace kiln {

/// Where the host programs of a module expect things to be.
struct DeviceLayout {
  struct Constant {
    Device gpu;
    std::string key;
    Tensor value;
  };

  int64_t gpuCount = 1;
  bool isStrict = false;
  /// In the order of `sched::listGPUConstants`.
  SmallVector<Constant, 0> constants;
  /// By index. A variable that no entry uses is not here.
  DenseMap<int64_t, Device> variables;
  /// For each entry, `sched::isOnlyTransferred` of its inputs and outputs.
  llvm::StringMap<SmallVector<bool>> isOnlyTransferred;
};

/// Reads a scheduled module.
Expected<DeviceLayout> getDeviceLayout(mlir::ModuleOp module);

} // namespace kiln

#endif // KILN_EMIT_DEVICES_H
