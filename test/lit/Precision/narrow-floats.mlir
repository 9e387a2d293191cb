// RUN: kiln-opt %s --split-input-file --kiln-narrow-floats | FileCheck %s
// RUN: kiln-opt %s --split-input-file --kiln-narrow-floats --kiln-fuse | FileCheck %s --check-prefix=FUSED

!x = !kiln.tensor<[n, 8], f32>
!w = !kiln.tensor<[8, 8], f32>
!positions = !kiln.tensor<[n, 1], f32>
!row = !kiln.tensor<[1, 8], f32>
module attributes {kiln.precision = bf16, kiln.keep_f32 = ["head"]} {

// The first product is stored narrow, and the residual sum reads that too.
// CHECK-LABEL: @residual(
// CHECK:         %[[H:.+]] = kiln.tanh
// CHECK-NEXT:    %[[NARROW:.+]] = kiln.convert %[[H]] {{.+}} bf16>
// CHECK:         %[[LHS:.+]] = kiln.convert %[[NARROW]] {on_load}
// CHECK:         %[[Y:.+]] = kiln.dot %[[LHS]], {{.+}} -> !kiln.tensor<[n, 8], f32>
// CHECK-NEXT:    %[[WIDE:.+]] = kiln.convert %[[NARROW]] :
// CHECK-NEXT:    kiln.add %[[Y]], %[[WIDE]]
// Only the input needs a kernel to round it.
// FUSED-LABEL:   @residual(
// FUSED-COUNT-2:   kiln.fusion{{.+}} -> !kiln.tensor<[n, 8], bf16>
// FUSED:           kiln.fusion{{.+}} -> !kiln.tensor<[n, 8], f32>
// FUSED-NOT:       kiln.fusion
// FUSED:           return
func.func @residual(%x: !x, %w: !kiln.tensor<[8, 8], bf16>) -> !x {
  %wide = kiln.convert %w : !kiln.tensor<[8, 8], bf16> -> !w
  %a = kiln.dot %x, %wide : (!x, !w) -> !x
  %h = kiln.tanh %a : !x
  %b = kiln.dot %h, %wide : (!x, !w) -> !x
  %y = kiln.add %b, %h : !x
  return %y : !x
}

// A result and a test for equality see the value as it was computed.
// CHECK-LABEL: @sensitive_readers(
// CHECK:         %[[A:.+]] = kiln.tanh
// CHECK:         %[[B:.+]] = kiln.exp
// CHECK:         kiln.compare eq %[[B]],
// CHECK:         return %[[A]],
func.func @sensitive_readers(%x: !x, %w: !w) -> (!x, !x, !x, !kiln.tensor<[n, 8], i1>) {
  %a = kiln.tanh %x : !x
  %b = kiln.exp %x : !x
  %y = kiln.dot %a, %w : (!x, !w) -> !x
  %z = kiln.dot %b, %w : (!x, !w) -> !x
  %same = kiln.compare eq %b, %x : !x
  return %a, %y, %z, %same : !x, !x, !x, !kiln.tensor<[n, 8], i1>
}

// CHECK-LABEL: @concat(
// CHECK:         kiln.concat {{.+}} -> !kiln.tensor<[n, 16], bf16>
func.func @concat(%x: !x, %w: !kiln.tensor<[16, 8], f32>) -> !x {
  %a = kiln.tanh %x : !x
  %both = kiln.concat %a, %x along 1 : (!x, !x) -> !kiln.tensor<[n, 16], f32>
  %y = kiln.dot %both, %w : (!kiln.tensor<[n, 16], f32>, !kiln.tensor<[16, 8], f32>) -> !x
  return %y : !x
}

// A layer that is kept, a short sum, and a matrix that is read once.
// CHECK-LABEL: @left_alone(
// CHECK-NOT:     bf16
// CHECK:         return
func.func @left_alone(%x: !x, %w: !w, %positions: !positions, %row: !row) -> (!x, !x, !row) {
  %a = kiln.dot %x, %w : (!x, !w) -> !x loc("head")
  %b = kiln.dot %positions, %row : (!positions, !row) -> !x
  %c = kiln.dot %row, %w : (!row, !w) -> !row
  return %a, %b, %c : !x, !x, !row
}
}

// -----

!x = !kiln.tensor<[n, 8], f32>
!w = !kiln.tensor<[8, 8], f32>
!heads = !kiln.tensor<[n, 16], f32>
!mask = !kiln.tensor<[n, n], f32>
module attributes {kiln.precision = f16} {

// CHECK-LABEL: @out_of_range(
// CHECK-NOT:     f16
// CHECK:         return
func.func @out_of_range(%x: !x) -> (!x, !x) {
  %huge = kiln.constant 1.0e5 : f32 -> !w
  %tiny = kiln.constant 1.0e-7 : f32 -> !w
  %a = kiln.dot %x, %huge : (!x, !w) -> !x
  %b = kiln.dot %x, %tiny : (!x, !w) -> !x
  return %a, %b : !x, !x
}

// CHECK-LABEL: @attention(
// CHECK-SAME:    %[[MASK:[a-z0-9]+]]: !kiln.tensor<[n, n], f32>
// CHECK:         kiln.attention {{.+}} bias %[[MASK]] {{.+}} -> !kiln.tensor<[n, 16], f16>
// CHECK:         kiln.attention {{.+}} -> !kiln.tensor<[n, 16], f32>
func.func @attention(%q: !heads, %mask: !mask) -> (!heads, !heads) {
  %gpu = kiln.attention %q, %q, %q bias %mask scale 0.25 : (!heads, !heads, !heads, !mask) -> !heads loc(fused<"gpu:0">["node"])
  %cpu = kiln.attention %q, %q, %q bias %mask scale 0.25 : (!heads, !heads, !heads, !mask) -> !heads
  return %gpu, %cpu : !heads, !heads
}
}
