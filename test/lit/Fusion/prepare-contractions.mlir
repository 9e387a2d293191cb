// RUN: kiln-opt %s --kiln-prepare-contractions="triple=x86_64-linux-gnu cpu=x86-64-v3" | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: kiln-opt %s --kiln-prepare-contractions="triple=x86_64-linux-gnu cpu=x86-64-v4" | FileCheck %s --check-prefixes=CHECK,AVX512
// RUN: kiln-opt %s --kiln-prepare-contractions="triple=aarch64-linux-gnu" | FileCheck %s --check-prefixes=CHECK,NEON

!rows = !kiln.tensor<[batch, 256], f32>
!row = !kiln.tensor<[1, 256], f32>
!w = !kiln.tensor<[256, 256], f32>

// A panel is 2 vectors with 16 registers, and 4 with 32.
// CHECK-LABEL: func.func @matmul
// AVX2:          %[[P:.+]] = kiln.pack {{.+}} -> !kiln.tensor<[16, 256, 16], f32>
// AVX512:        %[[P:.+]] = kiln.pack {{.+}} -> !kiln.tensor<[4, 256, 64], f32>
// NEON:          %[[P:.+]] = kiln.pack {{.+}} -> !kiln.tensor<[16, 256, 16], f32>
// CHECK:         %[[W:.+]] = kiln.unpack %[[P]]
// CHECK:         kiln.dot %{{.+}}, %[[W]]
func.func @matmul(%x: !rows, %w: !w) -> !rows {
  %y = kiln.dot %x, %w : (!rows, !w) -> !rows
  return %y : !rows
}

// One row needs 8 vectors to hide the latency of the multiply-add.
// CHECK-LABEL: func.func @matrix_vector
// AVX2:          kiln.pack {{.+}} -> !kiln.tensor<[4, 256, 64], f32>
// AVX512:        kiln.pack {{.+}} -> !kiln.tensor<[2, 256, 128], f32>
// NEON:          kiln.pack {{.+}} -> !kiln.tensor<[8, 256, 32], f32>
func.func @matrix_vector(%x: !row) -> !row {
  %w = kiln.weight "w" : !w
  %y = kiln.dot %x, %w : (!row, !w) -> !row
  return %y : !row
}

// Packing at run time would cost more than this one row does.
// CHECK-LABEL: func.func @one_row_by_an_input
// CHECK-NOT:     kiln.pack
// CHECK:         return
func.func @one_row_by_an_input(%x: !row, %w: !w) -> !row {
  %y = kiln.dot %x, %w : (!row, !w) -> !row
  return %y : !row
}

!rgb = !kiln.tensor<[1, 9, 9, 3], f32>
!image = !kiln.tensor<[1, 9, 9, 32], f32>
!first = !kiln.tensor<[1, 3, 3, 3, 32], f32>
!depthwise = !kiln.tensor<[32, 3, 3, 1, 1], f32>

// CHECK-LABEL: func.func @few_channels
// CHECK:         %[[PADDED:.+]] = kiln.pad {{.+}} low [0, 1, 1, 0] high [0, 1, 1, 0]
// CHECK:         kiln.conv %[[PADDED]], {{.+}} low [0, 0] high [0, 0]
func.func @few_channels(%x: !rgb, %w: !first) -> !image {
  %y = kiln.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] : (!rgb, !first) -> !image
  return %y : !image
}

// CHECK-LABEL: func.func @depthwise
// CHECK-NOT:     kiln.pad
// CHECK:         kiln.pack {{.+}} -> !kiln.tensor<[1, 3, 3, 1, 1, 32], f32>
// CHECK:         kiln.conv {{.+}} low [1, 1] high [1, 1]
func.func @depthwise(%x: !image, %w: !depthwise) -> !image {
  %y = kiln.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] : (!image, !depthwise) -> !image
  return %y : !image
}

!tall = !kiln.tensor<[1, 9, n, 32], f32>
!wide = !kiln.tensor<[1, 3, n, 32, 32], f32>
!column = !kiln.tensor<[1, 9, 1, 32], f32>

// A filter's gradient has a window of open size.
// CHECK-LABEL: func.func @open_window
// CHECK:         kiln.pad
// CHECK:         kiln.conv {{.+}} low [0, 0] high [0, 0]
func.func @open_window(%x: !tall, %w: !wide) -> !column {
  %y = kiln.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 0] high [1, 0] : (!tall, !wide) -> !column
  return %y : !column
}
