// RUN: kiln-opt %s --kiln-raise-composites | FileCheck %s

!x = !kiln.tensor<[n, 8], f32>
!rows = !kiln.tensor<[n], f32>
!channels = !kiln.tensor<[8], f32>

// CHECK-LABEL: @softmax(
// CHECK-NEXT:    kiln.softmax %{{.*}} along [1]
// CHECK-NEXT:    return
func.func @softmax(%x: !x) -> !x {
  %0 = kiln.reduce max %x along [1] : !x -> !rows
  %1 = kiln.broadcast %0 along [1] : !rows -> !x
  %2 = kiln.sub %x, %1 : !x
  %3 = kiln.exp %2 : !x
  %4 = kiln.reduce add %3 along [1] : !x -> !rows
  %5 = kiln.broadcast %4 along [1] : !rows -> !x
  %6 = kiln.div %3, %5 : !x
  return %6 : !x
}

// CHECK-LABEL: @softmax_whose_sum_is_read(
// CHECK-NOT:     kiln.softmax
func.func @softmax_whose_sum_is_read(%x: !x) -> (!x, !rows) {
  %0 = kiln.reduce max %x along [1] : !x -> !rows
  %1 = kiln.broadcast %0 along [1] : !rows -> !x
  %2 = kiln.sub %x, %1 : !x
  %3 = kiln.exp %2 : !x
  %4 = kiln.reduce add %3 along [1] : !x -> !rows
  %5 = kiln.broadcast %4 along [1] : !rows -> !x
  %6 = kiln.div %3, %5 : !x
  return %6, %4 : !x, !rows
}

// This overflows to NaN, and a softmax does not.
// CHECK-LABEL: @no_shift(
// CHECK-NOT:     kiln.softmax
func.func @no_shift(%x: !x) -> !x {
  %0 = kiln.exp %x : !x
  %1 = kiln.reduce add %0 along [1] : !x -> !rows
  %2 = kiln.broadcast %1 along [1] : !rows -> !x
  %3 = kiln.div %0, %2 : !x
  return %3 : !x
}

// CHECK-LABEL: @log_softmax(
// CHECK-NEXT:    kiln.log_softmax %{{.*}} along [1]
// CHECK-NEXT:    return
func.func @log_softmax(%x: !x) -> !x {
  %0 = kiln.reduce max %x along [1] : !x -> !rows
  %1 = kiln.broadcast %0 along [1] : !rows -> !x
  %2 = kiln.sub %x, %1 : !x
  %3 = kiln.exp %2 : !x
  %4 = kiln.reduce add %3 along [1] : !x -> !rows
  %5 = kiln.log %4 : !rows
  %6 = kiln.broadcast %5 along [1] : !rows -> !x
  %7 = kiln.sub %2, %6 : !x
  return %7 : !x
}

// CHECK-LABEL: @layer_norm(
// CHECK-NEXT:    kiln.layer_norm %{{.*}} along [1] epsilon 2.500000e-01
// CHECK-NEXT:    return
func.func @layer_norm(%x: !x) -> !x {
  %eight = kiln.constant 8.0 : f32 -> !rows
  %eighth = kiln.constant 0.125 : f32 -> !rows
  %epsilon = kiln.constant 0.25 : f32 -> !rows
  %0 = kiln.reduce add %x along [1] : !x -> !rows
  %1 = kiln.div %0, %eight : !rows
  %2 = kiln.broadcast %1 along [1] : !rows -> !x
  %3 = kiln.sub %x, %2 : !x
  %4 = kiln.mul %3, %3 : !x
  %5 = kiln.reduce add %4 along [1] : !x -> !rows
  %6 = kiln.mul %5, %eighth : !rows
  %7 = kiln.add %6, %epsilon : !rows
  %8 = kiln.sqrt %7 : !rows
  %9 = kiln.broadcast %8 along [1] : !rows -> !x
  %10 = kiln.div %3, %9 : !x
  return %10 : !x
}

// CHECK-LABEL: @unbiased_variance(
// CHECK-NOT:     kiln.layer_norm
func.func @unbiased_variance(%x: !x) -> !x {
  %eight = kiln.constant 8.0 : f32 -> !rows
  %seven = kiln.constant 7.0 : f32 -> !rows
  %epsilon = kiln.constant 0.25 : f32 -> !rows
  %0 = kiln.reduce add %x along [1] : !x -> !rows
  %1 = kiln.div %0, %eight : !rows
  %2 = kiln.broadcast %1 along [1] : !rows -> !x
  %3 = kiln.sub %x, %2 : !x
  %4 = kiln.mul %3, %3 : !x
  %5 = kiln.reduce add %4 along [1] : !x -> !rows
  %6 = kiln.div %5, %seven : !rows
  %7 = kiln.add %6, %epsilon : !rows
  %8 = kiln.sqrt %7 : !rows
  %9 = kiln.broadcast %8 along [1] : !rows -> !x
  %10 = kiln.div %3, %9 : !x
  return %10 : !x
}

// CHECK-LABEL: @batch_norm(
// CHECK-SAME:    %[[X:.+]]: {{.*}}, %[[SCALE:.+]]: {{.*}}, %[[BIAS:.+]]: {{.*}}, %[[MEAN:.+]]: {{.*}}, %[[VARIANCE:.+]]: {{.*}}) ->
// CHECK-NEXT:    kiln.batch_norm %[[X]], %[[SCALE]], %[[BIAS]], %[[MEAN]], %[[VARIANCE]] along 1
// CHECK-NEXT:    return
func.func @batch_norm(%x: !x, %scale: !channels, %bias: !channels, %mean: !channels, %variance: !channels) -> !x {
  %epsilon = kiln.constant 0.25 : f32 -> !channels
  %0 = kiln.broadcast %mean along [0] : !channels -> !x
  %1 = kiln.sub %x, %0 : !x
  %2 = kiln.add %variance, %epsilon : !channels
  %3 = kiln.sqrt %2 : !channels
  %4 = kiln.broadcast %3 along [0] : !channels -> !x
  %5 = kiln.div %1, %4 : !x
  %6 = kiln.broadcast %scale along [0] : !channels -> !x
  %7 = kiln.mul %6, %5 : !x
  %8 = kiln.broadcast %bias along [0] : !channels -> !x
  %9 = kiln.add %7, %8 : !x
  return %9 : !x
}

// CHECK-LABEL: @gelu(
// CHECK-NEXT:    kiln.gelu %{{[a-z0-9]+}} :
// CHECK-NEXT:    return
func.func @gelu(%x: !x) -> !x {
  %root = kiln.constant 1.41421354 : f32 -> !x
  %one = kiln.constant 1.0 : f32 -> !x
  %half = kiln.constant 0.5 : f32 -> !x
  %0 = kiln.div %x, %root : !x
  %1 = kiln.erf %0 : !x
  %2 = kiln.add %1, %one : !x
  %3 = kiln.mul %x, %2 : !x
  %4 = kiln.mul %3, %half : !x
  return %4 : !x
}

// CHECK-LABEL: @nearly_gelu(
// CHECK-NOT:     kiln.gelu
func.func @nearly_gelu(%x: !x) -> !x {
  %root = kiln.constant 1.414 : f32 -> !x
  %one = kiln.constant 1.0 : f32 -> !x
  %half = kiln.constant 0.5 : f32 -> !x
  %0 = kiln.div %x, %root : !x
  %1 = kiln.erf %0 : !x
  %2 = kiln.add %1, %one : !x
  %3 = kiln.mul %x, %2 : !x
  %4 = kiln.mul %3, %half : !x
  return %4 : !x
}

// CHECK-LABEL: @approximate_gelu(
// CHECK-NEXT:    kiln.gelu %{{.*}} approximate
// CHECK-NEXT:    return
func.func @approximate_gelu(%x: !x) -> !x {
  %bend = kiln.constant 0.044715 : f32 -> !x
  %slope = kiln.constant 0.79788456 : f32 -> !x
  %one = kiln.constant 1.0 : f32 -> !x
  %half = kiln.constant 0.5 : f32 -> !x
  %0 = kiln.mul %x, %x : !x
  %1 = kiln.mul %0, %x : !x
  %2 = kiln.mul %bend, %1 : !x
  %3 = kiln.add %x, %2 : !x
  %4 = kiln.mul %slope, %3 : !x
  %5 = kiln.tanh %4 : !x
  %6 = kiln.add %one, %5 : !x
  %7 = kiln.mul %half, %x : !x
  %8 = kiln.mul %7, %6 : !x
  return %8 : !x
}

!keys = !kiln.tensor<[8, n], f32>
!scores = !kiln.tensor<[n, n], f32>

// CHECK-LABEL: @attention(
// CHECK-SAME:    %[[Q:.+]]: {{.*}}, %[[K:.+]]: {{.*}}, %[[V:.+]]: {{.*}}, %[[MASK:.+]]: {{.*}}) ->
// CHECK-NEXT:    kiln.attention %[[Q]], %[[K]], %[[V]] bias %[[MASK]] scale 2.500000e-01 zero_nan
// CHECK-NEXT:    return
func.func @attention(%q: !x, %k: !x, %v: !x, %mask: !scores) -> !x {
  %four = kiln.constant 4.0 : f32 -> !scores
  %zero = kiln.constant 0.0 : f32 -> !scores
  %0 = kiln.transpose %k by [1, 0] : !x -> !keys
  %1 = kiln.dot %q, %0 : (!x, !keys) -> !scores
  %2 = kiln.div %1, %four : !scores
  %3 = kiln.add %2, %mask : !scores
  %4 = kiln.softmax %3 along [1] : !scores
  %5 = kiln.compare ne %4, %4 : !scores
  %6 = kiln.select %5, %zero, %4 : !scores
  %7 = kiln.dot %6, %v : (!scores, !x) -> !x
  return %7 : !x
}

// CHECK-LABEL: @attention_around_a_spelled_out_softmax(
// CHECK-NEXT:    kiln.transpose
// CHECK-NEXT:    kiln.attention %{{.*}} scale 1.000000e+00 :
// CHECK-NEXT:    return
func.func @attention_around_a_spelled_out_softmax(%q: !x, %k: !keys, %v: !x) -> !x {
  %0 = kiln.dot %q, %k : (!x, !keys) -> !scores
  %1 = kiln.reduce max %0 along [1] : !scores -> !rows
  %2 = kiln.broadcast %1 along [1] : !rows -> !scores
  %3 = kiln.sub %0, %2 : !scores
  %4 = kiln.exp %3 : !scores
  %5 = kiln.reduce add %4 along [1] : !scores -> !rows
  %6 = kiln.broadcast %5 along [1] : !rows -> !scores
  %7 = kiln.div %4, %6 : !scores
  %8 = kiln.dot %7, %v : (!scores, !x) -> !x
  return %8 : !x
}
