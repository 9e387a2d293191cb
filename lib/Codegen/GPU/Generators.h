//===- Generators.h - The ways to share a kernel among threads ------------===//

#ifndef KILN_LIB_CODEGEN_GPU_GENERATORS_H
#define KILN_LIB_CODEGEN_GPU_GENERATORS_H

#include "NestEmitter.h"
#include "Variants.h"

namespace kiln::codegen::cuda {

/// Any nest, with a thread for each vector of the parallel loops: elementwise
/// kernels, gathers, pooling, depthwise convolution and short reductions.
void generatePoints(Launcher &l, const LoopNest &nest);

/// A sum of products in which each operand's elements are used many times:
/// matmul, convolution and their gradients. Returns whether `nest` is one.
bool generateContraction(Launcher &l, const LoopNest &nest);

void generateAttention(Launcher &l, sched::AttentionOp op);

} // namespace kiln::codegen::cuda

#endif // KILN_LIB_CODEGEN_GPU_GENERATORS_H
