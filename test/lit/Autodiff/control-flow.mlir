// RUN: kiln-opt %s --kiln-differentiate | FileCheck %s

!flag = !kiln.tensor<[], i1>
!row = !kiln.tensor<[8], f32>
!rows = !kiln.tensor<[n, 8], f32>

kiln.variable @last : !row = dense<0.0> : tensor<f32>

// The backward branch repeats the computation, but not the write.
// CHECK-LABEL: @write_once(
// CHECK-NOT:     kiln.write
// CHECK-COUNT-2: kiln.exp
// CHECK:         kiln.write
// CHECK-NEXT:    return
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

// The backward trips see the value that the forward ones read, and the gradient
// by one read of a variable counts the others.
// CHECK-LABEL: @read_in_loop(
// CHECK-NEXT:    %[[OLD:.+]] = kiln.read @last
// CHECK-NOT:     kiln.read
// CHECK:         %[[D:.+]]:2 = kiln.scan 3 reverse
// CHECK:           kiln.mul %{{.+}}, %[[OLD]]
// CHECK:         return %[[D]]#1
func.func @read_in_loop(%x: !row) -> !row {
  %before = kiln.read @last : !row
  %y = kiln.scan 3 carry(%x) over() : (!row) -> !row {
  ^bb0(%old: !row):
    %scale = kiln.read @last : !row
    %new = kiln.mul %old, %scale : !row
    kiln.yield %new : !row
  }
  kiln.write @last, %y : !row
  %d = kiln.gradient of(%y) seeds(%x) wrt(%before) : (!row, !row, !row) -> !row
  return %d : !row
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

// A request in a region reaches back through the ops before that region.
// CHECK-LABEL: @request_in_branch(
// CHECK:         %[[Y:.+]] = kiln.exp
// CHECK-NEXT:    kiln.if
// CHECK-NEXT:      %[[DX:.+]] = kiln.mul %{{.+}}, %[[Y]]
// CHECK-NEXT:      kiln.yield %[[DX]]
func.func @request_in_branch(%c: !flag, %x: !row, %dy: !row) -> !row {
  %y = kiln.exp %x : !row
  %result = kiln.if %c : (!flag) -> !row {
    %dx = kiln.gradient of(%y) seeds(%dy) wrt(%x) : (!row, !row, !row) -> !row
    kiln.yield %dx : !row
  } else {
    kiln.yield %y : !row
  }
  return %result : !row
}
