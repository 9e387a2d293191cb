// RUN: kiln-opt %s --kiln-fuse --kiln-to-sched --sched-plan-memory --kiln-generate-gpu --kiln-lower-to-nvvm \
// RUN:   | FileCheck %s --implicit-check-not=__nv_exp --implicit-check-not=__nv_sqrt --implicit-check-not=llvm.frem

#gpu = loc(fused<"gpu:0">["node"])
!t = !kiln.tensor<[n, 33], f32>
!sums = !kiln.tensor<[n], f32>

// Only the remainder is left to libdevice, and host code is not lowered.
// CHECK:      gpu.module
// CHECK:      llvm.func @reduce_0_rows__node({{.*}}nvvm.kernel
// CHECK-SAME:   nvvm.maxntid = array<i32: 512, 1, 1>
// CHECK:        nvvm.read.ptx.sreg.tid.x
// CHECK:        llvm.intr.sqrt
// CHECK:        llvm.call @__nv_fmodf
// CHECK:        nvvm.shfl.sync bfly
// CHECK:      llvm.func internal @reduce_0__node.launch
// CHECK:        scf.if
func.func @run(%x: !t) -> !sums {
  %exp = kiln.exp %x : !t loc(#gpu)
  %root = kiln.sqrt %exp : !t loc(#gpu)
  %rest = kiln.rem %root, %x : !t loc(#gpu)
  %y = kiln.reduce add %rest along [1] : !t -> !sums loc(#gpu)
  return %y : !sums
}
