// RUN: kiln-opt %s --kiln-simplify | FileCheck %s

!scalar = !kiln.tensor<[], f32>
!x = !kiln.tensor<[n, 6, 4], f32>
!padded = !kiln.tensor<[n, 8, 4], f32>

// CHECK-LABEL: @after_relu(
// CHECK-NOT:     kiln.pad
// CHECK:         kiln.pool max {{.*}} low [1] high [1]
func.func @after_relu(%x: !x) -> !x {
  %bound = kiln.constant 0.0 : f32 -> !x
  %zero = kiln.constant 0.0 : f32 -> !scalar
  %0 = kiln.max %x, %bound : !x
  %1 = kiln.pad %0, %zero low [0, 1, 0] high [0, 1, 0] : (!x, !scalar) -> !padded
  %2 = kiln.pool max %1 sizes [3] strides [1] dilations [1] low [0] high [0] : (!padded) -> !x
  return %2 : !x
}

// CHECK-LABEL: @may_be_negative(
// CHECK:         kiln.pad
func.func @may_be_negative(%x: !x) -> !x {
  %bound = kiln.constant -1.0 : f32 -> !x
  %zero = kiln.constant 0.0 : f32 -> !scalar
  %0 = kiln.max %x, %bound : !x
  %1 = kiln.pad %0, %zero low [0, 1, 0] high [0, 1, 0] : (!x, !scalar) -> !padded
  %2 = kiln.pool max %1 sizes [3] strides [1] dilations [1] low [0] high [0] : (!padded) -> !x
  return %2 : !x
}

// The first window has only padding.
// CHECK-LABEL: @small_window(
// CHECK:         kiln.pad
func.func @small_window(%x: !x) -> !kiln.tensor<[n, 7, 4], f32> {
  %bound = kiln.constant 0.0 : f32 -> !x
  %zero = kiln.constant 0.0 : f32 -> !scalar
  %0 = kiln.max %x, %bound : !x
  %1 = kiln.pad %0, %zero low [0, 2, 0] high [0, 0, 0] : (!x, !scalar) -> !padded
  %2 = kiln.pool max %1 sizes [2] strides [1] dilations [1] low [0] high [0] : (!padded) -> !kiln.tensor<[n, 7, 4], f32>
  return %2 : !kiln.tensor<[n, 7, 4], f32>
}
