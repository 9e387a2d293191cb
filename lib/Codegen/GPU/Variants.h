//===- Variants.h - When a nest can use vectors and 32-bit indices --------===//

#ifndef KILN_LIB_CODEGEN_GPU_VARIANTS_H
#define KILN_LIB_CODEGEN_GPU_VARIANTS_H

#include "Launcher.h"

#include "kiln/Codegen/Common/LoopNest.h"

namespace kiln::codegen::cuda {

/// Whether 32 bits hold every position in `nest`, the number of its parallel
/// points, and the number of points in a reduction.
Value hasNarrowIndices(Launcher &l, const LoopNest &nest);

/// Whether an access to `width` points along `loop`, from a multiple of
/// `width`, is aligned. One that is not contiguous is made lane by lane, and so
/// always is.
Value isAligned(Launcher &l, const Access &access, int64_t loop, int64_t width);
/// The same for all that `stage` reads, gathers included.
Value isAligned(Launcher &l, const Stage &stage, int64_t loop, int64_t width);

/// What one gpu.func may assume.
struct Variant {
  /// The lanes of a vector. They divide the size of its loop.
  int64_t width;
  bool isWide;

  /// For `LaunchConfig::name`.
  std::string getName(const Twine &stem) const;
};

/// Calls `generate` for each variant that can run, in the branch that chooses
/// it. Vectors run along `loop`, and have at most `maxWidth` lanes.
void forEachVariant(Launcher &l, const LoopNest &nest, int64_t loop,
                    function_ref<void(Variant)> generate,
                    int64_t maxWidth = kVectorBytes);

} // namespace kiln::codegen::cuda

#endif // KILN_LIB_CODEGEN_GPU_VARIANTS_H
