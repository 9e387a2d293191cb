//===- HostLayout.h - The arithmetic that places buffers ------------------===//

#ifndef KILN_LIB_CODEGEN_CPU_HOSTLAYOUT_H
#define KILN_LIB_CODEGEN_CPU_HOSTLAYOUT_H

#include "Sched/IR/SchedOps.h"

#include <map>

namespace kiln::codegen::cpu {

/// How a call finds the offsets of an entry's `place` ops. Buffers that lie on
/// the same others share an offset, so repeated layers add no arithmetic.
struct HostLayout {
  explicit HostLayout(mlir::func::FuncOp entry);

  /// `least`, unless it depends on the open dimensions and so has a field.
  struct Offset {
    int64_t least = 0;
    std::optional<int64_t> field;
  };

  /// Raises `target` to the aligned end of a buffer at `start`. The first step
  /// for a target raises it from its `least`.
  struct Step {
    Offset target;
    bool isFirst;
    Offset start;
    Dim bytes;
    int64_t alignment;
  };

  SmallVector<Step, 0> steps;
  int64_t fieldCount = 0;
  DenseMap<Value, Offset> starts;
  /// For each buffer, the first that has its type and place.
  DenseMap<Value, Value> twins;
  /// The end of each device's workspace.
  std::map<Device, Offset> totals;
};

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_HOSTLAYOUT_H
