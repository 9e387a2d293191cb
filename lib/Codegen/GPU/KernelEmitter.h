//===- KernelEmitter.h - What one GPU thread does -------------------------===//

#ifndef KILN_LIB_CODEGEN_GPU_KERNELEMITTER_H
#define KILN_LIB_CODEGEN_GPU_KERNELEMITTER_H

#include "Launcher.h"

#include "kiln/Codegen/Common/StageEmitter.h"

namespace mlir::gpu {
class GPUFuncOp;
enum class ShuffleMode : uint32_t;
} // namespace mlir::gpu

namespace kiln::codegen::cuda {

using Combine = function_ref<Value(Value, Value)>;

/// Writes a gpu.func, and gives it a parameter for each buffer and each Int of
/// the launcher as the body comes to need them. Division by such an Int is a
/// multiplication and a shift.
class KernelEmitter : public KernelBody {
public:
  /// Fills `function`, and returns what the launcher must pass to it.
  static Values emit(Launcher &launcher, mlir::gpu::GPUFuncOp function,
                     const LaunchConfig &config,
                     function_ref<void(KernelEmitter &)> body);

  /// A buffer is a pointer to global memory.
  Value lookUp(Value argument) override;
  Int getSize(mlir::OpFoldResult size) override { return l.getSize(size); }
  Int divide(Int a, Int b) override;

  Int getThread() const { return thread; }
  Int getBlock() const { return block; }

  /// A pointer to byte `offset` of the block's `sharedBytes`, which start on a
  /// multiple of 128.
  Value getSharedMemory(int64_t offset = 0);
  /// Every thread of the block must reach it.
  void barrier();
  /// The same among the lanes of a warp.
  void warpBarrier();

  /// Stops ptxas from unrolling the loop being written, whose index is `index`.
  void keepRolled(Int index);

  /// The `value`, a scalar or vector of any type, of the lane whose number is
  /// this one's XOR `mask`; of the lane `distance` below, if there is one; and
  /// of `lane`. Every lane of the warp must take part.
  Value shuffleXor(Value value, Int mask);
  Value shuffleUp(Value value, Int distance);
  Value shuffleFrom(Value value, Int lane);

  /// Combines `value` among the lanes whose numbers differ only in the bits
  /// from `first` up to `end`, powers of two. Each of them gets the result.
  Value reduceInWarp(Value value, int64_t first, int64_t end, Combine combine);

  /// An element of one of the kernel's buffers.
  Value loadElement(Value buffer, Int position);
  void storeElement(Value value, Value buffer, Int position);
  /// What the scalar ops of `region` yield.
  Value evaluate(mlir::Region &region, ValueRange arguments);

  Launcher &l;
  const LaunchConfig &config;

private:
  KernelEmitter(Launcher &launcher, mlir::Block &entry,
                const LaunchConfig &config);
  Value capture(Int number) override;
  Value getParameter(Value passed);
  Value shuffle(Value value, Int operand, mlir::gpu::ShuffleMode mode);

  mlir::Block &entry;
  Values parameters, rolledIndices;
  Int thread, block;
};

} // namespace kiln::codegen::cuda

#endif // KILN_LIB_CODEGEN_GPU_KERNELEMITTER_H
