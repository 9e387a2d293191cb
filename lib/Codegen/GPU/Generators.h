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

/// An elementwise kernel with an input whose rows are the output's columns.
bool transposes(const LoopNest &nest);
void generateTransposes(Launcher &l, const LoopNest &nest);

/// Pooling and depthwise convolution in which neighbours share their inputs.
bool hasOverlappingWindows(const LoopNest &nest);
void generateWindows(Launcher &l, const LoopNest &nest);

/// Reductions without padding that are too long for one thread: sums along rows
/// or down columns, softmax and the norms.
bool needsTeams(const LoopNest &nest);
void generateReductions(Launcher &l, const LoopNest &nest);

void generateScatter(Launcher &l, sched::ScatterOp op);
void generateCumulate(Launcher &l, sched::CumulateOp op);
void generateSort(Launcher &l, sched::ArgSortOp op);

} // namespace kiln::codegen::cuda

#endif // KILN_LIB_CODEGEN_GPU_GENERATORS_H
