//===- Constraints.h - Where nodes are asked to run -----------------------===//

#ifndef KILN_DIALECTS_KILN_PLACEMENT_CONSTRAINTS_H
#define KILN_DIALECTS_KILN_PLACEMENT_CONSTRAINTS_H

#include "Kiln/IR/KilnOps.h"
#include "Kiln/IR/Placement.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace kiln {

/// One device, or without that any GPU.
struct Constraint {
  std::optional<Device> device;

  /// Reads "cpu", "gpu" or "gpu:N".
  static std::optional<Constraint> parse(StringRef text);
  std::string str() const { return device ? getDeviceName(*device) : "gpu"; }
  bool allows(Device other) const {
    return device ? other == *device : other != kHost;
  }
};

/// What an entry's attributes say, by the names of nodes and variables.
struct Constraints {
  llvm::StringMap<Constraint> devices;
  SmallVector<SmallVector<StringRef>> colocated;

  /// Reports attributes that are malformed, as in a file written by hand.
  static FailureOr<Constraints> read(mlir::func::FuncOp entry);
};

/// Constrains the nodes and variables that `pattern` matches, in place of what
/// the model or an earlier pattern has said. It must match something.
Error constrain(mlir::ModuleOp module, StringRef pattern,
                Constraint constraint);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PLACEMENT_CONSTRAINTS_H
