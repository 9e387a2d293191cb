// RUN: kiln-opt %s --kiln-lower-quantized | FileCheck %s
// RUN: kiln-opt %s --kiln-lower-quantized=signed-inputs | FileCheck %s --check-prefix=SIGNED
// RUN: kiln-opt %s --kiln-lower-quantized=prefers-floats | FileCheck %s --check-prefix=FLOAT
// RUN: kiln-opt %s --kiln-fold-constants | FileCheck %s --check-prefix=FOLD

!f = !kiln.tensor<[n, 2], f32>
!q = !kiln.tensor<[n, 2], ui8>
!wf = !kiln.tensor<[2, 2], f32>
!wq = !kiln.tensor<[2, 2], i8>

// The factor is 0.5 * 0.25 / 2. The columns sum to 4 and 6, so with the zero
// point 8 and the bias 1 the shifts are 1 / 2 - 8 * [4, 6] / 16. ReLU leaves the
// levels from the zero point up.
// CHECK-LABEL: @layer(
// CHECK-SAME:    %[[X:[a-z0-9]+]]:
// CHECK:         %[[WIDE:.+]] = kiln.convert %[[X]] {on_load}
// CHECK:         %[[SUMS:.+]] = kiln.dot %[[WIDE]], {{.*}} i32>
// CHECK-DAG:     kiln.constant dense<[-1.500000e+00, -2.500000e+00]>
// CHECK-DAG:     %[[REAL:.+]] = kiln.convert %[[SUMS]]
// CHECK-DAG:     %[[FACTOR:.+]] = kiln.constant 6.250000e-02
// CHECK:         %[[SCALED:.+]] = kiln.mul %[[REAL]], %[[FACTOR]] {may_fuse}
// CHECK-NEXT:    %[[SUM:.+]] = kiln.add %[[SCALED]], {{.*}} {may_fuse}
// CHECK:         kiln.quantize %[[SUM]], {{.*}} levels [8, 255]
// SIGNED-LABEL: @layer(
// SIGNED:        kiln.xor
// SIGNED:        {on_load} : !kiln.tensor<[n, 2], i8>
// FLOAT-LABEL: @layer(
// FLOAT:         kiln.dot {{.*}} f32>
// FOLD-LABEL: @layer(
// FOLD:          kiln.dequantize {{.*}} i8> ->
func.func @layer(%x: !q) -> !q {
  %half = kiln.constant 0.5 : f32 -> !f
  %eight = kiln.constant 8 : ui8 -> !q
  %a = kiln.dequantize %x, %half, %eight : !q -> !f
  %w = kiln.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %quarter = kiln.constant 0.25 : f32 -> !wf
  %none = kiln.constant 0 : i8 -> !wq
  %b = kiln.dequantize %w, %quarter, %none : !wq -> !wf
  %product = kiln.dot %a, %b : (!f, !wf) -> !f
  %one = kiln.constant 1.0 : f32 -> !f
  %sum = kiln.add %product, %one : !f
  %zero = kiln.constant 0.0 : f32 -> !f
  %relu = kiln.max %sum, %zero : !f
  %two = kiln.constant 2.0 : f32 -> !f
  %y = kiln.quantize %relu, %two, %eight : !f -> !q
  return %y : !q
}

// CHECK-LABEL: @scale_along_the_sum(
// CHECK:         kiln.dot {{.*}} f32>
func.func @scale_along_the_sum(%x: !q, %scales: !f, %w: !wq) -> !f {
  %zero = kiln.constant 0 : ui8 -> !q
  %a = kiln.dequantize %x, %scales, %zero : !q -> !f
  %one = kiln.constant 1.0 : f32 -> !wf
  %none = kiln.constant 0 : i8 -> !wq
  %b = kiln.dequantize %w, %one, %none : !wq -> !wf
  %y = kiln.dot %a, %b : (!f, !wf) -> !f
  return %y : !f
}

!tf = !kiln.tensor<[2, n], f32>
!tq = !kiln.tensor<[2, n], ui8>

// CHECK-LABEL: @pair_around_a_view(
// CHECK-NEXT:    kiln.transpose {{.*}} ui8>
// CHECK-NEXT:    return
func.func @pair_around_a_view(%x: !q) -> !tq {
  %scale = kiln.constant 0.3 : f32 -> !f
  %zero = kiln.constant 3 : ui8 -> !q
  %real = kiln.dequantize %x, %scale, %zero : !q -> !f
  %moved = kiln.transpose %real by [1, 0] : !f -> !tf
  %scale2 = kiln.constant 0.3 : f32 -> !tf
  %zero2 = kiln.constant 3 : ui8 -> !tq
  %y = kiln.quantize %moved, %scale2, %zero2 : !tf -> !tq
  return %y : !tq
}

// CHECK-LABEL: @an_input_is_divided(
// CHECK-NOT:     kiln.mul
// CHECK:         kiln.quantize %arg0
func.func @an_input_is_divided(%x: !f) -> !q {
  %scale = kiln.constant 0.3 : f32 -> !f
  %zero = kiln.constant 3 : ui8 -> !q
  %y = kiln.quantize %x, %scale, %zero : !f -> !q
  return %y : !q
}

!iq = !kiln.tensor<[1, n, 4], i8>
!if = !kiln.tensor<[1, n, 4], f32>

// If n is 0, the first pool has a window of padding alone. That gives minus
// infinity, for which there is no level.
// CHECK-LABEL: @pools_of_an_axis_that_may_be_empty(
// CHECK-DAG:     kiln.pool max {{.*}} high [2] {{.*}} f32>
// CHECK-DAG:     kiln.pool max %arg1 {{.*}} high [1] {{.*}} i8>
func.func @pools_of_an_axis_that_may_be_empty(%x: !iq, %y: !iq)
    -> (!kiln.tensor<[1, n + 1, 4], f32>, !if) {
  %scale = kiln.constant 0.5 : f32 -> !if
  %zero = kiln.constant 0 : i8 -> !iq
  %a = kiln.dequantize %x, %scale, %zero : !iq -> !if
  %wide = kiln.pool max %a sizes [3] strides [1] dilations [1] low [1] high [2]
      : (!if) -> !kiln.tensor<[1, n + 1, 4], f32>
  %b = kiln.dequantize %y, %scale, %zero : !iq -> !if
  %same = kiln.pool max %b sizes [3] strides [1] dilations [1] low [1] high [1]
      : (!if) -> !if
  return %wide, %same : !kiln.tensor<[1, n + 1, 4], f32>, !if
}

// A factor for each channel passes through ReLU6: 0.5 * [2, 4] is left, the upper
// limit is 6 * [2, 4], and the lower one joins the `quantize`.
// CHECK-LABEL: @factors_after_limits(
// CHECK-DAG:     kiln.constant dense<[1.000000e+00, 2.000000e+00]>
// CHECK-DAG:     kiln.constant dense<[1.200000e+01, 2.400000e+01]>
// CHECK-DAG:     kiln.mul {{.*}} {may_fuse}
// CHECK:         %[[LIMITED:.+]] = kiln.select
// CHECK-NOT:     kiln.max
// CHECK:         kiln.quantize %[[LIMITED]], {{.*}} levels [8, 255]
func.func @factors_after_limits(%x: !q) -> !q {
  %half = kiln.constant 0.5 : f32 -> !f
  %eight = kiln.constant 8 : ui8 -> !q
  %a = kiln.dequantize %x, %half, %eight : !q -> !f
  %one = kiln.constant 1.0 : f32 -> !f
  %sum = kiln.add %a, %one : !f
  %zero = kiln.constant 0.0 : f32 -> !f
  %relu = kiln.max %sum, %zero : !f
  %six = kiln.constant 6.0 : f32 -> !f
  %relu6 = kiln.min %relu, %six : !f
  %factors = kiln.constant dense<[2.0, 4.0]> : tensor<2xf32>
  %spread = kiln.broadcast %factors along [0] : !kiln.tensor<[2], f32> -> !f
  %scaled = kiln.mul %relu6, %spread : !f
  %y = kiln.quantize %scaled, %one, %eight : !f -> !q
  return %y : !q
}
