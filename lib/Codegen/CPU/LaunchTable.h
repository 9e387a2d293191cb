//===- LaunchTable.h - A run of launches as data --------------------------===//

#ifndef KILN_LIB_CODEGEN_CPU_LAUNCHTABLE_H
#define KILN_LIB_CODEGEN_CPU_LAUNCHTABLE_H

#include "kiln/Codegen/Common/Emitter.h"

namespace kiln::codegen::cpu {

/// Compiling a launch takes far longer than anything else that is done to a
/// node. So a very long program only computes the distinct addresses and sizes
/// of a run of launches, and one loop makes the calls from a table of them.
class LaunchTable {
public:
  static constexpr int64_t kMaxValues = 512;

  /// `values` is stack space for `kMaxValues` fields.
  LaunchTable(Emitter &e, Value values) : e(e), values(values) {}

  /// Emits that loop, for the kernels of the host or those of GPUs.
  static mlir::LLVM::LLVMFuncOp
  emitPlayer(ModuleEmitter &module, mlir::MLIRContext *context, bool isForGPU);

  /// Starts a launch, if there is room for it. Its function and then its
  /// arguments must be added next.
  bool tryBeginLaunch(size_t argumentCount);
  /// Adds what `compute` gives, which is the same for equal keys.
  void add(const void *key, function_ref<Value()> compute);

  /// Calls `player`. `fields` has room for the arguments of any launch.
  void play(mlir::LLVM::LLVMFuncOp player, Value context, Value fields,
            int64_t device);

private:
  void append(size_t number);

  Emitter &e;
  Value values;
  DenseMap<const void *, size_t> indices;
  /// 16-bit numbers: for each launch its count of arguments, and the indices in
  /// `values` of its function and of those.
  std::string table;
  int64_t launchCount = 0;
};

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_LAUNCHTABLE_H
