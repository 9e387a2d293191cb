// RUN: kiln-opt %s --kiln-fuse --kiln-to-sched --sched-plan-memory --kiln-generate-cpu="triple=x86_64-linux-gnu cpu=x86-64-v3" | FileCheck %s

!table = !kiln.tensor<[100, 64], f32>
!ids = !kiln.tensor<[n], i64>
!rows = !kiln.tensor<[n, 64], f32>

// Looking up whole rows is a clamp of one scalar, and then contiguous loads.
// CHECK-LABEL: llvm.func internal @gather_0.task
// CHECK-NOT:     masked.gather
// CHECK:         arith.maxsi %{{.+}}, %c0_i64 : i64
// CHECK:         arith.minsi %{{.+}}, %c99_i64 : i64
// CHECK:         llvm.load {{.+}} -> vector<8xf32>
// CHECK-NOT:     masked.gather
func.func @run(%table: !table, %ids: !ids) -> !rows {
  %y = kiln.gather %table[%ids] along 0 batch 0 : (!table, !ids) -> !rows
  return %y : !rows
}
