// RUN: kiln-opt %s --kiln-limit-sizes | FileCheck %s

// Tensors with the same open sizes share the tightest bound: 2^46 / 8 = 2^43.
// CHECK-LABEL: func.func @shared(
// CHECK-NEXT:    kiln.require le {{.*}} floordiv(8796093022208, {{.*}} [a, b, 8] {sched.limit}
// CHECK-NOT:     kiln.require
func.func @shared(%x: !kiln.tensor<[a, b], f32>) -> !kiln.tensor<[8*a*b], f32> {
  %wide = kiln.broadcast %x along [2] : !kiln.tensor<[a, b], f32> -> !kiln.tensor<[a, b, 8], f32>
  %flat = kiln.reshape %wide : !kiln.tensor<[a, b, 8], f32> -> !kiln.tensor<[8*a*b], f32>
  return %flat : !kiln.tensor<[8*a*b], f32>
}

// A dimension is at most 2^40.
// CHECK-LABEL: func.func @bounded(
// CHECK-NOT:     kiln.require
func.func @bounded(%x: !kiln.tensor<[a, 64], f32>) -> !kiln.tensor<[a, 64], f32> {
  %y = kiln.add %x, %x : !kiln.tensor<[a, 64], f32>
  return %y : !kiln.tensor<[a, 64], f32>
}

// A size from data is bounded once it is known.
// CHECK-LABEL: func.func @data(
// CHECK-NEXT:    kiln.bind
// CHECK-NEXT:    kiln.require le {{.*}} [n, 128] {sched.limit}
// CHECK-NEXT:    kiln.broadcast
func.func @data(%n: !kiln.tensor<[], i64>, %x: !kiln.tensor<[128], f32>) -> !kiln.tensor<[n, 128], f32> {
  kiln.bind "n" = %n : !kiln.tensor<[], i64>
  %y = kiln.broadcast %x along [0] : !kiln.tensor<[128], f32> -> !kiln.tensor<[n, 128], f32>
  return %y : !kiln.tensor<[n, 128], f32>
}
