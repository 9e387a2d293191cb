//===- Generators.h - The ways to turn a kernel into loops ----------------===//

#ifndef KILN_LIB_CODEGEN_CPU_GENERATORS_H
#define KILN_LIB_CODEGEN_CPU_GENERATORS_H

#include "NestEmitter.h"
#include "View.h"

#include "Sched/IR/SchedOps.h"

namespace kiln::codegen::cpu {

/// A sum of products in which each element of one operand meets a contiguous
/// run of the other: matmul, matrix-vector product and convolution.
bool isContraction(const LoopNest &nest);
void generateContraction(NestEmitter &n);

/// A reduction over a sliding window that keeps the channels apart: pooling and
/// depthwise convolution.
bool isWindowed(const LoopNest &nest);
void generateWindows(NestEmitter &n);

/// Reductions along contiguous memory, with vectors along the reduced axis.
void generateRows(NestEmitter &n);

/// An elementwise kernel with an input whose rows are the output's columns.
bool transposes(const NestEmitter &n);
void generateTransposes(NestEmitter &n);

/// An elementwise kernel that reads planes, and writes pixels of few channels.
bool interleaves(const NestEmitter &n);
void generateInterleaves(NestEmitter &n);

/// Any nest without padding or panels, with vectors along the last parallel
/// loop: elementwise kernels, and reductions across rows.
void generateColumns(NestEmitter &n);

/// The two ends of a Winograd convolution. The second has an epilogue.
void generateWinogradInput(KernelEmitter &e, sched::WinogradInputOp op);
bool endsWinograd(const LoopNest &nest);
void generateWinogradOutput(NestEmitter &n);

void generateAttention(KernelEmitter &e, sched::AttentionOp op);

/// A kernel that is an scf.forall around scalar loops.
void generateScalarLoops(KernelEmitter &e, mlir::func::FuncOp kernel);

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_GENERATORS_H
