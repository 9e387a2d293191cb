// RUN: kiln-opt %s --kiln-fuse --kiln-to-sched --sched-plan-memory --kiln-generate-cpu="triple=x86_64-linux-gnu cpu=x86-64-v3" | FileCheck %s

!x = !kiln.tensor<[64, 32], f32>
!y = !kiln.tensor<[32, 64], f32>

// A block of 8 by 8 is 8 loads, 3 rounds of 8 shuffles, and 8 stores.
// CHECK-LABEL:    llvm.func internal @copy_0.task
// CHECK-COUNT-8:    llvm.load {{.+}} -> vector<8xf32>
// CHECK-COUNT-24:   vector.shuffle
// CHECK-COUNT-8:    llvm.store {{.+}} : vector<8xf32>
// CHECK-NOT:        f32
// CHECK:          llvm.func internal @copy_0.launch
func.func @run(%x: !x) -> !y {
  %y = kiln.transpose %x by [1, 0] : !x -> !y
  return %y : !y
}
