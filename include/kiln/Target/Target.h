//===- Target.h - The machine that code is for ----------------------------===//

#ifndef KILN_TARGET_TARGET_H
#define KILN_TARGET_TARGET_H

#include "kiln/Target/GPUTarget.h"

#include <memory>
#include <string>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace kiln {

/// The instruction that adds four products of bytes to each 32-bit lane.
enum class ByteDot : uint8_t {
  None,
  UnsignedBySigned, ///< x86's VNNI.
  Signed            ///< Arm's `sdot`.
};

/// All that the generators know of a CPU. AVX-512, AVX2 and NEON differ only in
/// these numbers.
struct Target {
  std::string triple;
  /// The CPU as it was asked for: with `triple`, what `get` remakes this from.
  std::string cpu;
  /// The CPU that LLVM schedules for. It adds no instructions.
  std::string tuneCPU;
  /// The extensions that code may use, under LLVM's names. Only those that the
  /// runtime can test for are here, so `kiln_create` can check every one.
  SmallVector<std::string> features;

  int64_t vectorBytes = 16;
  int64_t vectorRegisters = 16;
  /// The steps of a contraction in one trip of its innermost loop.
  int64_t contractionUnroll = 4;
  bool hasFMA = false;
  /// Whether f16 converts to and from f32 in hardware.
  bool hasHalfConversion = false;
  ByteDot byteDot = ByteDot::None;
  /// Whether an instruction adds two products of bf16 to each f32 lane.
  bool hasBFloatDot = false;

  /// Data cache sizes for one core, in bytes.
  int64_t l1Bytes = 32 << 10;
  int64_t l2Bytes = 512 << 10;

  /// Cleared by `--no-winograd`.
  bool allowsWinograd = true;

  /// With `--target cuda`. The rest then describes the host.
  std::optional<GPUTarget> gpu;

  /// Describes the machine named by `--triple` and `--cpu`. An empty triple is
  /// this machine's. An empty CPU is this machine's, or the architecture's
  /// usual baseline when cross-compiling.
  static Expected<Target> get(StringRef triple, StringRef cpu);

  bool hasFeature(StringRef name) const;

  /// Whether code for this target is for this machine's architecture.
  bool isHostArchitecture() const;

  /// Makes position-independent code for this target.
  std::unique_ptr<llvm::TargetMachine> createMachine() const;

  /// The "target-cpu" and "target-features" of an LLVM function.
  StringRef getBaselineCPU() const;
  std::string getFeatureString() const;
};

} // namespace kiln

#endif // KILN_TARGET_TARGET_H
