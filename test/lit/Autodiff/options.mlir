// RUN: kiln-opt %s --kiln-differentiate=recompute --kiln-cse \
// RUN:   | FileCheck %s --check-prefix=RECOMPUTE
// RUN: kiln-opt %s --kiln-differentiate=simplify \
// RUN:   | FileCheck %s --check-prefix=SIMPLIFY

!row = !kiln.tensor<[8], f32>

// The first half runs again after the second half's backward part.
// RECOMPUTE-LABEL:   @chain(
// RECOMPUTE-COUNT-6:   kiln.exp
// RECOMPUTE:           kiln.mul
// RECOMPUTE:           %[[KEPT:.+]] = kiln.opaque
// RECOMPUTE-NEXT:      kiln.exp %[[KEPT]]
// RECOMPUTE:           kiln.mul
// RECOMPUTE:           return
func.func @chain(%x: !row) -> !row {
  %1 = kiln.exp %x : !row
  %2 = kiln.exp %1 : !row
  %3 = kiln.exp %2 : !row
  %4 = kiln.exp %3 : !row
  %5 = kiln.exp %4 : !row
  %6 = kiln.exp %5 : !row
  %dx = kiln.gradient of(%6) seeds(%x) wrt(%x) : (!row, !row, !row) -> !row
  return %dx : !row
}

// Two equal constants stay two inputs, and a factor of 1 is not dropped.
// SIMPLIFY-LABEL: @equal_weights(
// SIMPLIFY-SAME:    %[[X:[a-z0-9]+]]:
// SIMPLIFY:         %[[DA:.+]] = kiln.mul %[[X]], %[[X]]
// SIMPLIFY:         return %[[DA]], %[[X]]
func.func @equal_weights(%x: !row) -> (!row, !row) {
  %a = kiln.constant 1.0 : f32 -> !row
  %b = kiln.constant 1.0 : f32 -> !row
  %scaled = kiln.mul %x, %a : !row
  %y = kiln.add %scaled, %b : !row
  %d:2 = kiln.gradient of(%y) seeds(%x) wrt(%a, %b)
      : (!row, !row, !row, !row) -> (!row, !row)
  return %d#0, %d#1 : !row, !row
}
