//===- Launcher.h - The host function that starts a kernel ----------------===//

#ifndef KILN_LIB_CODEGEN_GPU_LAUNCHER_H
#define KILN_LIB_CODEGEN_GPU_LAUNCHER_H

#include "kiln/Codegen/Common/Emitter.h"

#include "Sched/IR/SchedOps.h"

namespace kiln::codegen::cuda {

class KernelEmitter;

/// On a gpu.func: the fields of `DeviceKernel`.
inline constexpr llvm::StringLiteral kThreadsAttr = "sched.threads";
inline constexpr llvm::StringLiteral kSharedBytesAttr = "sched.shared_bytes";

inline constexpr int64_t kWarpSize = 32;
/// The most that one thread moves with one instruction.
inline constexpr int64_t kVectorBytes = 16;

/// What the kernels of one module share.
struct DeviceModule {
  /// Adds an empty gpu.module to `module`.
  DeviceModule(mlir::ModuleOp module, const Target &target);

  ModuleEmitter host, device;
  int64_t kernelCount = 0;
  /// Stands for the shared memory of every kernel, once one has asked for it.
  mlir::LLVM::GlobalOp sharedMemory;
};

struct LaunchConfig {
  /// Tells this variant from the others of its kernel.
  std::string name;
  /// Nothing runs unless this is positive.
  Int blocks;
  int64_t threads = 256;
  int64_t sharedBytes = 0;
  /// Whether an Int has 64 bits rather than 32. Only then may there be more
  /// blocks than a grid holds.
  bool isWide = false;
  /// Limits a thread's registers, so that a multiprocessor holds this many
  /// blocks.
  int64_t minResidentBlocks = 0;
};

/// Writes the function that `sched.launcher` names. Its conditions fold when
/// sizes are constants or all `sched.launch` ops agree, and `choose` then emits
/// only the variant that can run.
class Launcher : public Emitter {
public:
  Launcher(DeviceModule &device, mlir::func::FuncOp kernel,
           ArrayRef<sched::LaunchOp> launches, mlir::LLVM::LLVMFuncOp function);

  /// The pointer or i64 for an argument of the kernel, or null for other
  /// values.
  Value lookUp(Value argument) const { return arguments.lookup(argument); }
  Int getSize(mlir::OpFoldResult size);
  SmallVector<Int> getSizes(ArrayRef<mlir::OpFoldResult> sizes);

  /// `factor` and `bytes` are powers of two.
  Value isMultiple(Int number, int64_t factor);
  Value isAligned(Value buffer, int64_t bytes);
  /// Whether indices up to `bound` leave a 32-bit Int room to round up.
  Value isNarrow(Int bound);
  /// Whether `buffer` is an input that is never the output too.
  bool isReadOnly(Value buffer) const { return !written.contains(buffer); }

  /// Calls `generate` for each width of an Int that a launch may need.
  void chooseWidth(Value isNarrow, function_ref<void(bool isWide)> generate) {
    choose(isNarrow, [&] { generate(false); }, [&] { generate(true); });
  }

  /// The threads that keep the whole GPU busy.
  int64_t getThreadsToFill() const { return gpu.multiprocessors * 1024; }

  /// Adds a gpu.func that `body` fills, and launches it. `body` may use any Int
  /// of this function.
  void launch(const LaunchConfig &config,
              function_ref<void(KernelEmitter &)> body);

  DeviceModule &device;
  const GPUTarget &gpu;
  mlir::func::FuncOp kernel;

private:
  int64_t getKnownFactor(Value number) const;

  DenseMap<Value, Value> arguments;
  /// A power of two that divides the size or address in every launch.
  DenseMap<Value, int64_t> knownFactors;
  llvm::DenseSet<Value> written;
};

/// The value of a condition that has folded.
std::optional<bool> getKnown(Value condition);

} // namespace kiln::codegen::cuda

#endif // KILN_LIB_CODEGEN_GPU_LAUNCHER_H
