// RUN: kiln-opt %s --kiln-fold-constants | FileCheck %s

!v = !kiln.tensor<[2], f32>
!m = !kiln.tensor<[2, 2], f32>
!open = !kiln.tensor<[n, 2], f32>

// CHECK-LABEL: @through_a_broadcast(
// CHECK-NEXT:    kiln.constant dense<{{\[}}[1.000000e+01, 3.000000e+01], [2.000000e+02, 4.000000e+02]]>
// CHECK-NEXT:    return
func.func @through_a_broadcast() -> !m {
  %w = kiln.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %scale = kiln.constant dense<[10.0, 100.0]> : tensor<2xf32>
  %wide = kiln.broadcast %scale along [0] : !v -> !m
  %scaled = kiln.mul %w, %wide : !m
  %t = kiln.transpose %scaled by [1, 0] : !m -> !m
  return %t : !m
}

// CHECK-LABEL: @repeated_values_are_not_stored(
// CHECK:         kiln.broadcast
// CHECK-NEXT:    kiln.exp
func.func @repeated_values_are_not_stored() -> !m {
  %row = kiln.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %wide = kiln.broadcast %row along [0] : !v -> !m
  %y = kiln.exp %wide : !m
  return %y : !m
}

// CHECK-LABEL: @symbolic_splats(
// CHECK-NEXT:    kiln.constant 9.000000e+00 : f32 -> !kiln.tensor<[2, n], f32>
// CHECK-NEXT:    return
func.func @symbolic_splats(%x: !open) -> !kiln.tensor<[2, n], f32> {
  %three = kiln.constant 3.0 : f32 -> !open
  %nine = kiln.mul %three, %three : !open
  %t = kiln.transpose %nine by [1, 0] : !open -> !kiln.tensor<[2, n], f32>
  return %t : !kiln.tensor<[2, n], f32>
}

// CHECK-LABEL: @symbolic_start(
// CHECK:         kiln.slice
func.func @symbolic_start(%x: !open) -> !kiln.tensor<[1], f32> {
  %c = kiln.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %y = kiln.slice %c from [min(n, 1)] step [1] : !v -> !kiln.tensor<[1], f32>
  return %y : !kiln.tensor<[1], f32>
}

!short = !kiln.tensor<[100], i64>
!long = !kiln.tensor<[10000000], i64>

// CHECK-LABEL: @growth_has_a_limit(
// CHECK-NEXT:    kiln.weight "constant#0" : !kiln.tensor<[100], i64>
// CHECK-NEXT:    kiln.iota
// CHECK-NEXT:    kiln.neg
func.func @growth_has_a_limit() -> (!short, !long) {
  %a = kiln.iota : !short
  %b = kiln.neg %a : !short
  %c = kiln.iota : !long
  %d = kiln.neg %c : !long
  return %b, %d : !short, !long
}

!plain = !kiln.tensor<[1, 3], i32>
!packed = !kiln.tensor<[2, 1, 2], i32>

// CHECK-LABEL: @pack_but_not_unpack(
// CHECK-NEXT:    kiln.constant dense<{{\[\[}}[1, 2]], {{\[}}[3, 0]]]>
// CHECK-NEXT:    kiln.unpack
func.func @pack_but_not_unpack() -> !plain {
  %w = kiln.constant dense<[[1, 2, 3]]> : tensor<1x3xi32>
  %packed = kiln.pack %w batch 0 : !plain -> !packed
  %plain = kiln.unpack %packed batch 0 : !packed -> !plain
  return %plain : !plain
}

// CHECK-LABEL: @weight_without_a_value(
// CHECK:         kiln.neg
func.func @weight_without_a_value() -> !v {
  %w = kiln.weight "absent" : !v
  %y = kiln.neg %w : !v
  return %y : !v
}
