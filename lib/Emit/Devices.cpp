//===- Devices.cpp - What a model keeps on GPUs ---------------------------===//

#include "kiln/Emit/Devices.h"

#include "Kiln/IR/Constants.h"
#include "Sched/IR/SchedOps.h"
#include "kiln/Support/Text.h"

using namespace kiln;

Expected<DeviceLayout> kiln::getDeviceLayout(mlir::ModuleOp module) {
  DeviceLayout layout;
  layout.isStrict = hasStrictPlacement(module);
  for (auto [key, gpu] : sched::listGPUConstants(module)) {
    const Tensor *value = getWeights(module.getContext()).find(key);
    if (!value)
      return makeError("the weight " + quote(key) + " has no value");
    layout.constants.push_back({gpu, key.str(), *value});
  }
  for (auto entry : module.getOps<mlir::func::FuncOp>()) {
    if (entry.isPrivate())
      continue;
    layout.isOnlyTransferred[entry.getName()] =
        llvm::map_to_vector(entry.getArguments(), sched::isOnlyTransferred);
    entry.walk([&](Operation *op) {
      for (Value buffer : op->getResults())
        layout.gpuCount =
            std::max(layout.gpuCount, sched::getDevice(buffer) + 1);
      if (auto variable = dyn_cast<sched::VariableOp>(op))
        layout.variables[variable.getIndex()] = variable.getDevice();
    });
  }
  return layout;
}
