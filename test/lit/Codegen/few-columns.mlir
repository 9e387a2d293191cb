// RUN: kiln-opt %s --kiln-fuse --kiln-to-sched --sched-plan-memory --kiln-generate-cpu="triple=x86_64-linux-gnu cpu=x86-64-v3" | FileCheck %s

!x = !kiln.tensor<[5, 384], f32>
!signs = !kiln.tensor<[2], f32>
!both = !kiln.tensor<[5, 2, 384], f32>
!y = !kiln.tensor<[5, 2], f32>

// Vectors run along the rows, since along the columns they would have two lanes.
// CHECK-LABEL: llvm.func internal @reduce_0.task
// CHECK-NOT:     vector<2xf32>
// CHECK:         llvm.load {{.+}} -> vector<8xf32>
// CHECK:       llvm.func internal @reduce_0.launch
func.func @run(%x: !x, %signs: !signs) -> !y {
  %a = kiln.broadcast %x along [1] : !x -> !both
  %b = kiln.broadcast %signs along [0, 2] : !signs -> !both
  %signed = kiln.mul %a, %b : !both
  %y = kiln.reduce max %signed along [2] : !both -> !y
  return %y : !y
}
