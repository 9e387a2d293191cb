// RUN: kiln-opt %s --kiln-compact-scatters | FileCheck %s

!table = !kiln.tensor<[1000, 16], f32>
!ids = !kiln.tensor<[n], i64>
!rows = !kiln.tensor<[n, 16], f32>

// CHECK-LABEL: func.func @embedding_gradient
// CHECK:         %[[PLACES:.+]] = kiln.scatter {{.+}} -> !kiln.tensor<[1000], i64>
// CHECK:         %[[SUMS:.+]] = kiln.scatter {{.+}} with add {{.+}} -> !kiln.tensor<[n + 1, 16], f32>
// CHECK-NEXT:    kiln.gather %[[SUMS]][%[[PLACES]]]
// CHECK-NEXT:    kiln.gather %[[SUMS]][%[[PLACES]]]
// CHECK-NOT:     kiln.scatter
func.func @embedding_gradient(%w: !table, %ids: !ids, %rows: !rows) -> (!table, !table) {
  %zeros = kiln.constant 0.0 : f32 -> !table
  %g = kiln.scatter %zeros[%ids], %rows with add along 0 batch 0 : (!table, !ids, !rows) -> !table
  %new = kiln.sub %w, %g : !table
  %square = kiln.mul %g, %g : !table
  return %new, %square : !table, !table
}

// The whole table is stored anyway.
// CHECK-LABEL: func.func @returned
// CHECK-NOT:     kiln.gather
func.func @returned(%ids: !ids, %rows: !rows) -> !table {
  %zeros = kiln.constant 0.0 : f32 -> !table
  %g = kiln.scatter %zeros[%ids], %rows with add along 0 batch 0 : (!table, !ids, !rows) -> !table
  return %g : !table
}
