// RUN: kiln-opt %s --kiln-mark-unscaled-gradients --kiln-differentiate --kiln-narrow-floats | FileCheck %s

!x = !kiln.tensor<[8, 8], f32>
!scalar = !kiln.tensor<[], f32>
module attributes {kiln.precision = f16} {
kiln.variable internal @kiln.loss_scale : !scalar = dense<1024.0> : tensor<f32>

// Only the forward product is rounded.
// CHECK-LABEL: @unscaled(
// CHECK-COUNT-2: {on_load}
// CHECK-NEXT:    kiln.dot
// CHECK-NOT:     {{on_load|opaque}}
// CHECK:         kiln.dot
// CHECK-NOT:     {{on_load|opaque}}
func.func @unscaled(%x: !x, %w: !x, %seed: !x) -> (!x, !x) {
  %y = kiln.dot %x, %w : (!x, !x) -> !x
  %dw = kiln.gradient of (%y) seeds (%seed) wrt (%w) : (!x, !x, !x) -> !x
  return %y, %dw : !x, !x
}

// CHECK-LABEL: @scaled(
// CHECK-COUNT-4: {on_load}
func.func @scaled(%x: !x, %w: !x) -> (!x, !x) {
  %scale = kiln.read @kiln.loss_scale : !scalar
  %seed = kiln.broadcast %scale along [0, 1] : !scalar -> !x
  %y = kiln.dot %x, %w : (!x, !x) -> !x
  %dw = kiln.gradient of (%y) seeds (%seed) wrt (%w) : (!x, !x, !x) -> !x
  return %y, %dw : !x, !x
}
}
