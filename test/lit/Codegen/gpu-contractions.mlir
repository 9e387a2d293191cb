// RUN: kiln-opt %s --kiln-prepare-contractions --kiln-fuse --kiln-to-sched --kiln-generate-gpu > %t
// RUN: FileCheck %s < %t
// RUN: kiln-opt %t --kiln-lower-to-nvvm | FileCheck %s --check-prefix=NVVM
// RUN: kiln-opt %s --kiln-prepare-contractions --kiln-fuse --kiln-to-sched --kiln-generate-gpu=tf32 | FileCheck %s --check-prefix=TF32

#gpu = loc(fused<"gpu:0">["node"])

// Four stages of (128 + 256) * 32 * 2 bytes. The loop's barrier comes between
// its two steps, and two groups of copies stay in flight across it.
// CHECK-LABEL: gpu.func @dot_{{[0-9]+}}_mma_128x256x32__node(
// CHECK-SAME:    sched.shared_bytes = 98304
// CHECK-SAME:    sched.threads = 256
// CHECK:         nvvm.ldmatrix
// CHECK:         scf.for
// CHECK-COUNT-8:   nvvm.ldmatrix
// CHECK-COUNT-6:   nvvm.cp.async.shared.global {{.+}}, 16, cache = cg
// CHECK-COUNT-32:  nvgpu.mma.sync
// CHECK:           nvvm.cp.async.wait.group 2
// CHECK-NEXT:      gpu.barrier
// CHECK-COUNT-8:   nvvm.ldmatrix
// CHECK-COUNT-32:  nvgpu.mma.sync
// CHECK-NOT:       nvgpu.mma.sync
// CHECK:           scf.yield
// NVVM:          nvvm.mma.sync {{.+}} multiplicandAPtxType = #nvvm.mma_type<bf16>
!large = !kiln.tensor<[4096, 4096], bf16>
func.func @large(%x: !large) -> !large {
  %a = kiln.neg %x : !large loc(#gpu)
  %y = kiln.dot %a, %a : (!large, !large) -> !large loc(#gpu)
  return %y : !large
}

// Rows of 5 floats are copied one float at a time.
// CHECK-LABEL: gpu.func @dot_{{[0-9]+}}_fma_32x32x16__node(
// CHECK:         nvvm.cp.async.shared.global {{.+}}, 4, cache = ca
// CHECK-NOT:     nvgpu.mma.sync
// CHECK:         math.fma
// TF32:        gpu.func @dot_{{[0-9]+}}_mma_32x32x16__node(
// TF32:          nvvm.convert.float.to.tf32 {{.+}}rna
// TF32:          nvgpu.mma.sync{{.+}}mmaShape = [16, 8, 8], tf32Enabled
!odd = !kiln.tensor<[5, 5], f32>
func.func @odd(%x: !odd) -> !odd {
  %a = kiln.neg %x : !odd loc(#gpu)
  %y = kiln.dot %a, %a : (!odd, !odd) -> !odd loc(#gpu)
  return %y : !odd
}

// A product with a vector is a reduction, and stages no tiles.
// CHECK-LABEL: gpu.func @dot_{{[0-9]+}}_columns
// CHECK-NOT:     nvvm.cp.async
!row = !kiln.tensor<[1, 256], f32>
!w = !kiln.tensor<[256, 256], f32>
func.func @vector(%x: !row, %w: !w) -> !row {
  %y = kiln.dot %x, %w : (!row, !w) -> !row loc(#gpu)
  return %y : !row
}
