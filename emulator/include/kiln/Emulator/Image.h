//===- Image.h - What kernels and the emulator agree on -------------------===//
//
// An image is what `--emulate` puts in place of PTX: kernels compiled for the
// host, which call back for every access to memory and all that involves other
// threads. Every field is 8 bytes wide.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_EMULATOR_IMAGE_H
#define KILN_EMULATOR_IMAGE_H

#include <cstdint>

namespace kiln::emulator {

/// An image starts with this text, which a real driver refuses as bad PTX.
inline constexpr char kImageMagic[24] = "kiln emulator image";
/// Raised with any change to this file. Other versions are refused.
inline constexpr int64_t kImageVersion = 1;

/// The operands and results are those of the NVVM intrinsic, in its order.
enum class Operation : int64_t {
  // Through `Thread::access`.
  Load,
  Store,
  Atomic,
  // Through `Thread::execute`, for one thread.
  CopyAsync,
  CommitGroup,
  WaitGroup,
  WaitAll,
  Fence,
  Trap,
  // For a block.
  Barrier,
  BarrierAnd,
  BarrierOr,
  BarrierCount,
  // For the lanes of a mask, which is the first operand.
  WarpBarrier,
  ShuffleIndex,
  ShuffleUp,
  ShuffleDown,
  ShuffleButterfly,
  VoteAll,
  VoteAny,
  VoteUniform,
  VoteBallot,
  // For a whole warp.
  LoadMatrix,
  LoadMatrixTransposed,
  MultiplyF16,
  MultiplyBF16,
  MultiplyTF32,
};

enum class Space : int64_t { Generic, Global, Shared };

/// One instruction of a kernel.
struct Site {
  Operation operation;
  /// The bytes of an access, the matrices of `ldmatrix`, or the K of `mma`.
  int64_t size;
  int64_t alignment;
  Space space;
  /// The number of loops around it.
  int64_t loopDepth;
  /// 1 inside an innermost loop with both a barrier and multiply-adds.
  int64_t isInMainLoop;
};

/// What a kernel sees of the thread that runs it.
struct Thread {
  /// Checks an access, and returns where its bytes are on the host.
  void *(*access)(Thread *thread, int64_t site, uint64_t address);
  /// Reads `operands`, and replaces them with the results.
  void (*execute)(Thread *thread, int64_t site);
  int64_t index, block, threadCount, blockCount;
  /// The bits of each, extended with zeros.
  uint64_t operands[10];
};

/// Each shared variable has a window of addresses to itself, so that an access
/// cannot stray into a neighbour. The low bits are the offset in the block's
/// memory. Dynamic shared memory counts as one more variable, the last.
inline constexpr int kSharedWindowBits = 20;
inline constexpr int64_t kMaxSharedVariables = 1000;

constexpr uint64_t getSharedAddress(int64_t variable, int64_t offset) {
  return ((variable + 1) << kSharedWindowBits) + offset;
}

struct SharedVariable {
  int64_t offset, bytes;
};

struct Kernel {
  const char *name;
  void (*run)(Thread *thread, const uint64_t *arguments);
  int64_t argumentCount;
  /// `.maxntid` and `.reqntid`, or 0.
  int64_t maxThreads, requiredThreads;
  /// Also the offset of dynamic shared memory.
  int64_t staticSharedBytes;
  int64_t variableCount;
  const SharedVariable *variables;
  int64_t siteCount;
  const Site *sites;
};

struct Image {
  char magic[sizeof(kImageMagic)];
  int64_t version;
  /// The least that the PTX of the same kernels would need.
  int64_t computeCapability, driverVersion;
  int64_t kernelCount;
  const Kernel *kernels;
};

} // namespace kiln::emulator

#endif // KILN_EMULATOR_IMAGE_H
