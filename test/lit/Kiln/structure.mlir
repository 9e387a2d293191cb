// RUN: kiln-opt %s | kiln-opt | FileCheck %s
// RUN: kiln-opt %s --mlir-print-op-generic | kiln-opt | FileCheck %s

!v = !kiln.tensor<[4], f32>
!b = !kiln.tensor<[], i1>
!i = !kiln.tensor<[], i64>
!x = !kiln.tensor<[n], f32>

// CHECK: kiln.variable @weights : !kiln.tensor<[4], f32>{{$}}
kiln.variable @weights : !v
// CHECK: kiln.variable internal @step : !kiln.tensor<[], i64> = dense<0>
kiln.variable internal @step : !i = dense<0> : tensor<i64>

// CHECK-LABEL: @state(
func.func @state() {
  // CHECK-NEXT: %[[W:.+]] = kiln.read @weights
  %w = kiln.read @weights : !v
  // CHECK-NEXT: kiln.write @weights, %[[W]]
  kiln.write @weights, %w : !v
  return
}

// CHECK-LABEL: @control_flow(
func.func @control_flow(%c: !b, %i: !i, %v: !v, %x: !x) {
  // CHECK: kiln.bind "k" = %
  kiln.bind "k" = %i : !i
  // CHECK: kiln.if %{{.*}} binds ["s"] : (!kiln.tensor<[], i1>) -> !kiln.tensor<[s], f32>
  // CHECK: } else {
  %0 = kiln.if %c binds ["s"] : (!b) -> !kiln.tensor<[s], f32> {
    kiln.yield %v : !v
  } else {
    kiln.yield %x : !x
  }
  // CHECK: kiln.while %{{.*}} carry(%{{.*}}) binds ["now", "last"]
  %1 = kiln.while %c carry(%v) binds ["now", "last"] : (!b, !v) -> !kiln.tensor<[last], f32> {
  ^body(%a: !kiln.tensor<[now], f32>):
    kiln.yield %c, %x : !b, !x
  }
  // CHECK: kiln.scan n reverse carry(%{{.*}}) over(%{{.*}}) :
  %2:2 = kiln.scan n reverse carry(%v) over(%x) : (!v, !x) -> (!v, !kiln.tensor<[n, 4], f32>) {
  ^body(%a: !v, %row: !kiln.tensor<[], f32>):
    kiln.yield %a, %a : !v, !v
  }
  return
}

// CHECK-LABEL: @gradients(
func.func @gradients(%v: !v) {
  // CHECK: kiln.stop_gradient
  %0 = kiln.stop_gradient %v : !v
  // CHECK: kiln.opaque
  %1 = kiln.opaque %v : !v
  // CHECK: kiln.custom_gradient(%{{.*}}) wrt(%{{.*}})
  %2 = kiln.custom_gradient(%0) wrt(%v) : (!v, !v) -> !v {
  ^body(%seed: !v):
    kiln.yield %seed : !v
  }
  // CHECK: kiln.gradient of(%{{.*}}) seeds(%{{.*}}) wrt(%{{.*}})
  %3 = kiln.gradient of(%2) seeds(%1) wrt(%v) : (!v, !v, !v) -> !v
  // CHECK: kiln.tangent of(%{{.*}}) wrt(%{{.*}}) along(%{{.*}})
  %4 = kiln.tangent of(%2) wrt(%v) along(%1) : (!v, !v, !v) -> !v
  return
}
