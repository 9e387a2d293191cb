// RUN: kiln-opt %s --kiln-hoist-updates | FileCheck %s

!w = !kiln.tensor<[8, 8], f32>
!bool = !kiln.tensor<[], i1>

kiln.variable @w : !w = dense<0.0> : tensor<f32>

// The step moves up to the gradient, and the new value to just after the last
// op that reads the old one, here through a view.
// CHECK-LABEL: func.func @step
// CHECK:         kiln.check
// CHECK-NEXT:    %[[G:.+]] = kiln.dot
// CHECK-NEXT:    %[[STEP:.+]] = kiln.mul %[[G]]
// CHECK-NEXT:    %[[T:.+]] = kiln.transpose
// CHECK-NEXT:    kiln.dot %{{.+}}, %[[T]]
// CHECK-NEXT:    kiln.sub %{{.+}}, %[[STEP]]
// CHECK-NEXT:    kiln.dot
// CHECK-NEXT:    kiln.write
func.func @step(%x: !w, %ok: !bool) -> !w {
  %w = kiln.read @w : !w
  kiln.check %ok else "failed" [] : !bool
  %g = kiln.dot %x, %x : (!w, !w) -> !w
  %t = kiln.transpose %w by [1, 0] : !w -> !w
  %dx = kiln.dot %x, %t : (!w, !w) -> !w
  %y = kiln.dot %dx, %dx : (!w, !w) -> !w
  %step = kiln.mul %g, %x : !w
  %new = kiln.sub %w, %step : !w
  kiln.write @w, %new : !w
  return %y : !w
}

// CHECK-LABEL: func.func @not_above_a_check
// CHECK:         kiln.check
// CHECK-NEXT:    kiln.exp
func.func @not_above_a_check(%x: !w, %ok: !bool) {
  kiln.check %ok else "failed" [] : !bool
  %new = kiln.exp %x : !w
  kiln.write @w, %new : !w
  return
}
