// RUN: kiln-opt %s --kiln-use-winograd | FileCheck %s

!image = !kiln.tensor<[batch, 56, 54, 64], f32>
!filter = !kiln.tensor<[1, 3, 3, 64, 64], f32>

// CHECK-LABEL: func.func @large_tiles
// CHECK:         %[[U:.+]] = kiln.weight {{.+}} : !kiln.tensor<[36, 64, 64], f32>
// CHECK:         %[[V:.+]] = kiln.winograd_input %arg0 tile 4 low [1, 1] {{.+}} -> !kiln.tensor<[36, batch, 14, 14, 64], f32>
// CHECK:         %[[M:.+]] = kiln.dot %[[V]], %[[U]]
// CHECK:         kiln.winograd_output %[[M]] tile 4 {{.+}} -> !kiln.tensor<[batch, 56, 54, 64], f32>
func.func @large_tiles(%x: !image) -> !image {
  %w = kiln.constant 1.0 : f32 -> !filter
  %y = kiln.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] : (!image, !filter) -> !image
  return %y : !image
}

// CHECK-LABEL: func.func @variable_filter
// CHECK:         kiln.dot {{.+}} -> !kiln.tensor<[36, 4096], f32>
// CHECK:         kiln.winograd_input
func.func @variable_filter(%x: !image, %w: !filter) -> !image {
  %y = kiln.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] : (!image, !filter) -> !image
  return %y : !image
}

!small = !kiln.tensor<[1, 4, 4, 64], f32>
!rgb = !kiln.tensor<[batch, 56, 54, 3], f32>
!first = !kiln.tensor<[1, 3, 3, 3, 64], f32>

// Too few outputs for the larger weights, too few channels for the transforms,
// a dilation, and a GPU.
// CHECK-LABEL: func.func @direct
// CHECK-NOT:     winograd
func.func @direct(%s: !small, %x: !image, %p: !rgb, %w: !filter, %f: !first)
    -> (!small, !image, !image, !image) {
  %0 = kiln.conv %s, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] : (!small, !filter) -> !small
  %1 = kiln.conv %p, %f strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] : (!rgb, !first) -> !image
  %2 = kiln.conv %x, %w strides [1, 1] dilations [2, 2] low [2, 2] high [2, 2] : (!image, !filter) -> !image
  %3 = kiln.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] : (!image, !filter) -> !image loc(fused<"gpu:0">["node"])
  return %0, %1, %2, %3 : !small, !image, !image, !image
}
