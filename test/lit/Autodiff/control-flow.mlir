// RUN: kiln-opt %s --kiln-differentiate | FileCheck %s

!flag = !kiln.tensor<[], i1>
!row = !kiln.tensor<[8], f32>
!rows = !kiln.tensor<[n, 8], f32>

kiln.variable @last : !row = dense<0.0> : tensor<f32>

// The backward branch repeats the computation, but not the write.
// CHECK-LABEL: @write_once(
// CHECK:         kiln.if
// CHECK:           kiln.write
// CHECK:         kiln.if
// CHECK-NEXT:      kiln.exp
// CHECK-NOT:       kiln.write
// CHECK:         return
func.func @write_once(%c: !flag, %x: !row) -> !row {
  %y = kiln.if %c : (!flag) -> !row {
    %e = kiln.exp %x : !row
    kiln.write @last, %e : !row
    kiln.yield %e : !row
  } else {
    kiln.yield %x : !row
  }
  %dx = kiln.gradient of(%y) seeds(%x) wrt(%x) : (!row, !row, !row) -> !row
  return %dx : !row
}

// Each branch sees the seed under its own size.
// CHECK-LABEL: @two_sizes(
// CHECK:         kiln.if {{.*}} binds ["m"]
// CHECK:         kiln.if
// CHECK:           kiln.reshape {{.*}}<[m], f32> -> !kiln.tensor<[16], f32>
// CHECK:         else
// CHECK:           kiln.reshape {{.*}}<[m], f32> -> !kiln.tensor<[8], f32>
!some = !kiln.tensor<[m], f32>
func.func @two_sizes(%c: !flag, %x: !row) -> !row {
  %y = kiln.if %c binds ["m"] : (!flag) -> !some {
    %twice = kiln.concat %x, %x along 0 : (!row, !row) -> !kiln.tensor<[16], f32>
    kiln.yield %twice : !kiln.tensor<[16], f32>
  } else {
    kiln.yield %x : !row
  }
  %dx = kiln.gradient of(%y) seeds(%y) wrt(%x) : (!some, !some, !row) -> !row
  return %dx : !row
}

// The gradient of a running sum reads no forward value, so none is stacked.
// CHECK-LABEL: @running_sum(
// CHECK-NOT:     kiln.scan n carry
// CHECK:         kiln.scan n reverse carry(%{{[a-z0-9]+}}) over()
func.func @running_sum(%x: !rows, %start: !row) -> !rows {
  %y = kiln.scan n carry(%start) over(%x) : (!row, !rows) -> !row {
  ^bb0(%sum: !row, %next: !row):
    %new = kiln.add %sum, %next : !row
    kiln.yield %new : !row
  }
  %dx = kiln.gradient of(%y) seeds(%start) wrt(%x) : (!row, !row, !rows) -> !rows
  return %dx : !rows
}
