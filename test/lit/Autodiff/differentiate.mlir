// RUN: kiln-opt %s --kiln-differentiate | FileCheck %s
// RUN: kiln-opt %s --kiln-differentiate --mlir-print-debuginfo \
// RUN:   --mlir-print-local-scope | FileCheck %s --check-prefix=LOCATION

!row = !kiln.tensor<[8], f32>
!rows = !kiln.tensor<[n, 8], f32>
!matrix = !kiln.tensor<[8, 8], f32>

// A bias's gradient sums over the broadcast axis, and x needs none.
// CHECK-LABEL: @bias(
// CHECK-SAME:    %[[DY:[a-z0-9]+]]: !kiln.tensor<[n, 8], f32>)
// CHECK-NEXT:    %[[DB:.+]] = kiln.reduce add %[[DY]] along [0]
// CHECK-NEXT:    return %[[DB]]
// LOCATION:      kiln.reduce add {{.*}} loc(fused<"backward">["layer"])
func.func @bias(%x: !rows, %b: !row, %dy: !rows) -> !row {
  %wide = kiln.broadcast %b along [0] : !row -> !rows loc("layer")
  %y = kiln.add %x, %wide : !rows
  %db = kiln.gradient of(%y) seeds(%dy) wrt(%b) : (!rows, !rows, !row) -> !row
  return %db : !row
}

// CHECK-LABEL: @stopped(
// CHECK-NEXT:    %[[ZERO:.+]] = kiln.constant 0.0
// CHECK-NEXT:    return %{{.+}}, %[[ZERO]]
func.func @stopped(%x: !row) -> (!row, !row) {
  %y = kiln.stop_gradient %x : !row
  %dx = kiln.gradient of(%y) seeds(%x) wrt(%x) : (!row, !row, !row) -> !row
  return %y, %dx : !row, !row
}

// ReLU's mask comes from its result, which the next layer keeps anyway.
// CHECK-LABEL: @relu(
// CHECK:         %[[Y:.+]] = kiln.max
// CHECK:         kiln.compare le %[[Y]],
func.func @relu(%x: !row, %dy: !row) -> !row {
  %zero = kiln.constant 0.0 : f32 -> !row
  %y = kiln.max %x, %zero : !row
  %dx = kiln.gradient of(%y) seeds(%dy) wrt(%x) : (!row, !row, !row) -> !row
  return %dx : !row
}

// The bias of the last layer is finished first, though its view stands on top.
// CHECK-LABEL: @early(
// CHECK:         kiln.reduce add
// CHECK:         kiln.dot
func.func @early(%x: !rows, %w: !matrix, %b: !row) -> (!matrix, !row) {
  %wide = kiln.broadcast %b along [0] : !row -> !rows
  %h = kiln.dot %x, %w : (!rows, !matrix) -> !rows
  %y = kiln.add %h, %wide : !rows
  %d:2 = kiln.gradient of(%y) seeds(%x) wrt(%w, %b)
      : (!rows, !rows, !matrix, !row) -> (!matrix, !row)
  return %d#0, %d#1 : !matrix, !row
}

// CHECK-LABEL: @custom(
// CHECK-SAME:    %[[X:[a-z0-9]+]]: {{.*}}, %[[DY:[a-z0-9]+]]:
// CHECK-NEXT:    %[[Y:.+]] = kiln.round %[[X]]
// CHECK-NEXT:    %[[DX:.+]] = kiln.mul %[[DY]], %[[Y]]
// CHECK-NEXT:    return %[[Y]], %[[DX]]
func.func @custom(%x: !row, %dy: !row) -> (!row, !row) {
  %rounded = kiln.round %x : !row
  %y = kiln.custom_gradient (%rounded) wrt(%x) : (!row, !row) -> !row {
  ^bb0(%seed: !row):
    %scaled = kiln.mul %seed, %rounded : !row
    kiln.yield %scaled : !row
  }
  %dx = kiln.gradient of(%y) seeds(%dy) wrt(%x) : (!row, !row, !row) -> !row
  return %y, %dx : !row, !row
}

// Nothing is left of the first of forward mode's two sweeps.
// CHECK-LABEL: @tangent(
// CHECK-SAME:    %[[X:[a-z0-9]+]]: {{.*}}, %[[V:[a-z0-9]+]]:
// CHECK-NEXT:    %[[Y:.+]] = kiln.exp %[[X]]
// CHECK-NEXT:    %[[DY:.+]] = kiln.mul %[[V]], %[[Y]]
// CHECK-NEXT:    return %[[DY]]
func.func @tangent(%x: !row, %v: !row) -> !row {
  %y = kiln.exp %x : !row
  %dy = kiln.tangent of(%y) wrt(%x) along(%v) : (!row, !row, !row) -> !row
  return %dy : !row
}
