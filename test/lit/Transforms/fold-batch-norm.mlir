// RUN: kiln-opt %s --kiln-fold-batch-norm --kiln-fold-constants | FileCheck %s

!x = !kiln.tensor<[n, 5, 2], f32>
!filter = !kiln.tensor<[2, 1, 1, 1], f32>
!matrix = !kiln.tensor<[2, 2], f32>
!channels = !kiln.tensor<[2], f32>

// The factors are [4, 3] / sqrt([3, 8] + 1) = [2, 1], and the shifts are
// ([1, 2] - [3, 7]) * [2, 1] + [10, 20] = [6, 15].
// CHECK-LABEL: @conv_bias_norm(
// CHECK-NEXT:    %[[W:.+]] = kiln.constant dense<{{\[+}}1.000000e+01{{[], []+}}6.000000e+00{{\]+}}>
// CHECK-NEXT:    %[[CONV:.+]] = kiln.conv %{{.*}}, %[[W]]
// CHECK-NEXT:    kiln.constant dense<[6.000000e+00, 1.500000e+01]>
// CHECK-NEXT:    %[[SHIFT:.+]] = kiln.broadcast
// CHECK-NEXT:    kiln.add %[[CONV]], %[[SHIFT]]
// CHECK-NEXT:    return
func.func @conv_bias_norm(%x: !x) -> !x {
  %w = kiln.constant dense<[[[[5.0]]], [[[6.0]]]]> : tensor<2x1x1x1xf32>
  %b = kiln.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %scale = kiln.constant dense<[4.0, 3.0]> : tensor<2xf32>
  %bias = kiln.constant dense<[10.0, 20.0]> : tensor<2xf32>
  %mean = kiln.constant dense<[3.0, 7.0]> : tensor<2xf32>
  %variance = kiln.constant dense<[3.0, 8.0]> : tensor<2xf32>
  %0 = kiln.conv %x, %w strides [1] dilations [1] low [0] high [0] : (!x, !filter) -> !x
  %1 = kiln.broadcast %b along [0, 1] : !channels -> !x
  %2 = kiln.add %0, %1 : !x
  %3 = kiln.batch_norm %2, %scale, %bias, %mean, %variance along 2 epsilon 1.0 : !x, !channels
  return %3 : !x
}

// The second product is also read before its scale, so it keeps the weights.
// CHECK-LABEL: @shared_weights(
// CHECK-NEXT:    %[[W:.+]] = kiln.constant dense<{{\[+}}1.000000e+00, 2.000000e+00]
// CHECK:         %[[TRIPLED:.+]] = kiln.constant dense<{{\[+}}3.000000e+00, 6.000000e+00]
// CHECK-NEXT:    %[[FIRST:.+]] = kiln.dot %{{.*}}, %[[TRIPLED]]
// CHECK-NEXT:    %[[RAW:.+]] = kiln.dot %{{.*}}, %[[W]]
// CHECK-NEXT:    %[[SECOND:.+]] = kiln.mul %[[RAW]]
// CHECK-NEXT:    return %[[FIRST]], %[[RAW]], %[[SECOND]]
func.func @shared_weights(%x: !x, %y: !x) -> (!x, !x, !x) {
  %w = kiln.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %three = kiln.constant 3.0 : f32 -> !x
  %0 = kiln.dot %x, %w : (!x, !matrix) -> !x
  %1 = kiln.mul %0, %three : !x
  %2 = kiln.dot %y, %w : (!x, !matrix) -> !x
  %3 = kiln.mul %2, %three : !x
  return %1, %2, %3 : !x, !x, !x
}

// CHECK-LABEL: @scales_out_of_range(
// CHECK-COUNT-3: kiln.mul
func.func @scales_out_of_range(%x: !x) -> (!x, !x, !x) {
  %w = kiln.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %zero = kiln.constant 0.0 : f32 -> !x
  %infinity = kiln.constant 0x7F800000 : f32 -> !x
  %huge = kiln.constant 1.0e38 : f32 -> !x
  %0 = kiln.dot %x, %w : (!x, !matrix) -> !x
  %1 = kiln.mul %0, %zero : !x
  %2 = kiln.dot %x, %w : (!x, !matrix) -> !x
  %3 = kiln.mul %2, %infinity : !x
  %4 = kiln.dot %x, %w : (!x, !matrix) -> !x
  %5 = kiln.mul %4, %huge : !x
  return %1, %3, %5 : !x, !x, !x
}

// CHECK-LABEL: @deliberate_rounding(
// CHECK:         kiln.add
// CHECK-NEXT:    kiln.sub
func.func @deliberate_rounding(%x: !x) -> !x {
  %w = kiln.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %magic = kiln.constant 12582912.0 : f32 -> !x
  %0 = kiln.dot %x, %w : (!x, !matrix) -> !x
  %1 = kiln.add %0, %magic : !x
  %2 = kiln.sub %1, %magic : !x
  return %2 : !x
}
