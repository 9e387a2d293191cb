// RUN: kiln-opt %s --kiln-simplify | FileCheck %s

!f = !kiln.tensor<[n], f32>
!i = !kiln.tensor<[n], i32>
!b = !kiln.tensor<[n], i1>

// CHECK-LABEL: @exact_on_floats(
// CHECK-NEXT:    return
func.func @exact_on_floats(%x: !f) -> !f {
  %zero = kiln.constant 0.0 : f32 -> !f
  %minus_zero = kiln.constant -0.0 : f32 -> !f
  %one = kiln.constant 1.0 : f32 -> !f
  %0 = kiln.add %minus_zero, %x : !f
  %1 = kiln.sub %0, %zero : !f
  %2 = kiln.mul %one, %1 : !f
  %3 = kiln.div %2, %one : !f
  %4 = kiln.neg %3 : !f
  %5 = kiln.neg %4 : !f
  return %5 : !f
}

// These differ from the obvious result on -0, infinity or NaN.
// CHECK-LABEL: @inexact_on_floats(
// CHECK:         kiln.add
// CHECK-NEXT:    kiln.sub
// CHECK-NEXT:    kiln.sub
// CHECK-NEXT:    kiln.mul
// CHECK-NEXT:    kiln.sub
func.func @inexact_on_floats(%x: !f) -> (!f, !f, !f, !f, !f) {
  %zero = kiln.constant 0.0 : f32 -> !f
  %minus_zero = kiln.constant -0.0 : f32 -> !f
  %0 = kiln.add %x, %zero : !f
  %1 = kiln.sub %zero, %x : !f
  %2 = kiln.sub %x, %minus_zero : !f
  %3 = kiln.mul %x, %zero : !f
  %4 = kiln.sub %x, %x : !f
  return %0, %1, %2, %3, %4 : !f, !f, !f, !f, !f
}

// CHECK-LABEL: @integers(
// CHECK-SAME:    %[[X:.+]]:
// CHECK-NEXT:    return %[[X]]
func.func @integers(%x: !i) -> !i {
  %ones = kiln.constant -1 : i32 -> !i
  %zero = kiln.sub %x, %x : !i
  %0 = kiln.mul %x, %zero : !i
  %1 = kiln.add %0, %x : !i
  %2 = kiln.and %1, %ones : !i
  %3 = kiln.or %2, %zero : !i
  %4 = kiln.not %3 : !i
  %5 = kiln.not %4 : !i
  %6 = kiln.and %5, %x : !i
  return %6 : !i
}

// CHECK-LABEL: @select(
// CHECK-SAME:    %[[X:[a-z0-9]+]]: {{.*}}, %[[Y:[a-z0-9]+]]: {{.*}}, %
// CHECK-NEXT:    return %[[X]], %[[Y]], %[[X]]
func.func @select(%x: !f, %y: !f, %c: !b) -> (!f, !f, !f) {
  %true = kiln.constant true -> !b
  %false = kiln.constant false -> !b
  %always = kiln.or %c, %true : !b
  %never = kiln.and %c, %false : !b
  %0 = kiln.select %always, %x, %y : !f
  %1 = kiln.select %never, %x, %y : !f
  %2 = kiln.select %c, %x, %x : !f
  return %0, %1, %2 : !f, !f, !f
}

!half = !kiln.tensor<[n], f16>
!double = !kiln.tensor<[n], f64>
!long = !kiln.tensor<[n], i64>
!byte = !kiln.tensor<[n], i8>

// CHECK-LABEL: @widening_conversions(
// CHECK-SAME:    %[[X:[a-z0-9]+]]:
// CHECK-NEXT:    %[[Y:.+]] = kiln.convert %{{.*}} i32> -> {{.*}} f32>
// CHECK-NEXT:    return %[[X]], %[[Y]]
func.func @widening_conversions(%x: !half, %i: !i) -> (!half, !f) {
  %0 = kiln.convert %x : !half -> !f
  %1 = kiln.convert %0 : !f -> !half
  %2 = kiln.convert %i : !i -> !long
  %3 = kiln.convert %2 : !long -> !f
  return %1, %3 : !half, !f
}

// The first two pairs round, and the last saturates.
// CHECK-LABEL: @conversions_that_matter(
// CHECK-COUNT-6: kiln.convert
func.func @conversions_that_matter(%x: !f, %i: !i) -> (!f, !i, !byte) {
  %0 = kiln.convert %x : !f -> !half
  %1 = kiln.convert %0 : !half -> !f
  %2 = kiln.convert %i : !i -> !f
  %3 = kiln.convert %2 : !f -> !i
  %4 = kiln.convert %i : !i -> !double
  %5 = kiln.convert %4 : !double -> !byte
  return %1, %3, %5 : !f, !i, !byte
}

!abc = !kiln.tensor<[2, 3, n], f32>
!bca = !kiln.tensor<[3, n, 2], f32>
!cba = !kiln.tensor<[n, 3, 2], f32>
!flat = !kiln.tensor<[6*n], f32>

// CHECK-LABEL: @chains_of_views(
// CHECK-SAME:    %[[X:[a-z0-9]+]]: {{.*}}, %[[V:[a-z0-9]+]]:
// CHECK-NEXT:    kiln.transpose %[[X]] by [2, 1, 0]
// CHECK-NEXT:    kiln.reshape %[[X]]
// CHECK-NEXT:    kiln.broadcast %[[V]] along [0, 2]
// CHECK-NEXT:    kiln.slice %[[V]] from [7] step [-4]
// CHECK-NEXT:    return
func.func @chains_of_views(%x: !abc, %v: !f) -> (!cba, !flat, !bca, !kiln.tensor<[2], f32>) {
  %0 = kiln.transpose %x by [1, 2, 0] : !abc -> !bca
  %1 = kiln.transpose %0 by [1, 0, 2] : !bca -> !cba
  %2 = kiln.reshape %x : !abc -> !cba
  %3 = kiln.reshape %2 : !cba -> !flat
  %4 = kiln.broadcast %v along [1] : !f -> !kiln.tensor<[n, 2], f32>
  %5 = kiln.broadcast %4 along [0] : !kiln.tensor<[n, 2], f32> -> !bca
  %6 = kiln.slice %v from [1] step [2] : !f -> !kiln.tensor<[4], f32>
  %7 = kiln.slice %6 from [3] step [-2] : !kiln.tensor<[4], f32> -> !kiln.tensor<[2], f32>
  return %1, %3, %5, %7 : !cba, !flat, !bca, !kiln.tensor<[2], f32>
}

// CHECK-LABEL: @ops_that_do_nothing(
// CHECK-NEXT:    return
func.func @ops_that_do_nothing(%x: !f, %fill: !kiln.tensor<[], f32>) -> !f {
  %0 = kiln.transpose %x by [0] : !f -> !f
  %1 = kiln.reshape %0 : !f -> !f
  %2 = kiln.broadcast %1 along [] : !f -> !f
  %3 = kiln.slice %2 from [0] step [1] : !f -> !f
  %4 = kiln.pad %3, %fill low [0] high [0] : (!f, !kiln.tensor<[], f32>) -> !f
  %5 = kiln.concat %4 along 0 : (!f) -> !f
  %6 = kiln.reduce add %5 along [] : !f -> !f
  %7 = kiln.convert %6 : !f -> !f
  return %7 : !f
}

// CHECK-LABEL: @splats(
// CHECK-NEXT:    kiln.constant 7 : i64 -> !kiln.tensor<[2*n], i64>
// CHECK-NEXT:    return
func.func @splats(%x: !f) -> !kiln.tensor<[2*n], i64> {
  %0 = kiln.size 7 : !kiln.tensor<[], i64>
  %1 = kiln.broadcast %0 along [0] : !kiln.tensor<[], i64> -> !long
  %2 = kiln.concat %1, %1 along 0 : (!long, !long) -> !kiln.tensor<[2*n], i64>
  return %2 : !kiln.tensor<[2*n], i64>
}
