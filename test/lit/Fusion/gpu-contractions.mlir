// RUN: kiln-opt %s --kiln-widen-narrow-floats --kiln-decompose-composites --kiln-prepare-contractions --kiln-fuse | FileCheck %s
// RUN: kiln-opt %s --kiln-widen-narrow-floats --kiln-decompose-composites --kiln-prepare-contractions --kiln-fuse --kiln-to-sched | FileCheck %s --check-prefix=SCHED

#gpu = loc(fused<"gpu:0">["node"])

// Narrow operands stay so in memory, though two kernels read one of them, and
// the sum is rounded before the epilogue.
// CHECK-LABEL: func.func @narrow
// CHECK:         kiln.fusion
// CHECK-COUNT-2:   kiln.convert %{{.+}} {on_load}
// CHECK-NEXT:      %[[SUM:.+]] = kiln.dot {{.+}} -> !kiln.tensor<[n, 64], f32>
// CHECK-NEXT:      kiln.convert %[[SUM]] {{.+}} -> !kiln.tensor<[n, 64], f16>
// CHECK:         kiln.fusion
// CHECK-COUNT-2:   kiln.convert %{{.+}} {on_load}
// CHECK:           kiln.tanh
// CHECK-NOT:     kiln.fusion
!x = !kiln.tensor<[n, 64], f16>
!w = !kiln.tensor<[64, 64], f16>
func.func @narrow(%x: !x, %w: !w) -> !x {
  %y = kiln.dot %x, %w : (!x, !w) -> !x loc(#gpu)
  %z = kiln.dot %y, %w : (!x, !w) -> !x loc(#gpu)
  %t = kiln.tanh %z : !x loc(#gpu)
  return %t : !x
}

// Rows of 10 floats are padded to 48 bytes.
// CHECK-LABEL: func.func @ragged_weights
// CHECK:         kiln.pack {{.+}} -> !kiln.tensor<[1, 64, 12], f32>
func.func @ragged_weights(%x: !kiln.tensor<[n, 64], f32>) -> !kiln.tensor<[n, 10], f32> {
  %w = kiln.weight "w" : !kiln.tensor<[64, 10], f32>
  %y = kiln.dot %x, %w : (!kiln.tensor<[n, 64], f32>, !kiln.tensor<[64, 10], f32>) -> !kiln.tensor<[n, 10], f32> loc(#gpu)
  return %y : !kiln.tensor<[n, 10], f32>
}

// One tile and 4096 terms: 16 parts of 256, read in place through the transpose.
// CHECK-LABEL: func.func @weight_gradient
// CHECK:         kiln.fusion
// CHECK-NOT:     kiln.fusion
// CHECK:           kiln.dot {{.+}} (!kiln.tensor<[16, 64, 256], f32>, !kiln.tensor<[16, 256, 64], f32>)
// CHECK:         kiln.fusion
// CHECK:           kiln.reduce add %{{.+}} along [0]
// CHECK-NOT:     kiln.fusion
!tall = !kiln.tensor<[4096, 64], f32>
!wide = !kiln.tensor<[64, 4096], f32>
!square = !kiln.tensor<[64, 64], f32>
func.func @weight_gradient(%x: !tall, %dy: !tall) -> !square {
  %t = kiln.transpose %x by [1, 0] : !tall -> !wide loc(#gpu)
  %dw = kiln.dot %t, %dy : (!wide, !tall) -> !square loc(#gpu)
  return %dw : !square
}

// An open sum has whole parts, and a remainder.
// CHECK-LABEL: func.func @open_sum
// CHECK:         kiln.dot {{.+}} -> !kiln.tensor<[floordiv(n, 512), 64, 64], f32>
// CHECK:         kiln.dot {{.+}} -> !kiln.tensor<[64, 64], f32>
func.func @open_sum(%x: !kiln.tensor<[64, n], f32>, %y: !kiln.tensor<[n, 64], f32>) -> !square {
  %z = kiln.dot %x, %y : (!kiln.tensor<[64, n], f32>, !kiln.tensor<[n, 64], f32>) -> !square loc(#gpu)
  return %z : !square
}

// A small image with many channels: sets of 32 become groups, and the sum of
// those takes the epilogue.
// CHECK-LABEL: func.func @deep_conv
// CHECK:         kiln.conv {{.+}} !kiln.tensor<[8, 3, 3, 32, 64], f32>) -> !kiln.tensor<[1, 7, 7, 512], f32>
// CHECK:         kiln.reduce add %{{.+}} along [3] : !kiln.tensor<[1, 7, 7, 8, 64], f32>
// CHECK-NEXT:    kiln.tanh
func.func @deep_conv(%x: !kiln.tensor<[1, 7, 7, 256], f32>, %w: !kiln.tensor<[1, 3, 3, 256, 64], f32>) -> !kiln.tensor<[1, 7, 7, 64], f32> {
  %y = kiln.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] : (!kiln.tensor<[1, 7, 7, 256], f32>, !kiln.tensor<[1, 3, 3, 256, 64], f32>) -> !kiln.tensor<[1, 7, 7, 64], f32> loc(#gpu)
  %z = kiln.tanh %y : !kiln.tensor<[1, 7, 7, 64], f32> loc(#gpu)
  return %z : !kiln.tensor<[1, 7, 7, 64], f32>
}

// Splitting the heads, repeating the mask and joining the heads are all strides.
// CHECK-LABEL: func.func @attention
// CHECK:         kiln.fusion
// CHECK-NOT:     kiln.fusion
// CHECK:           kiln.attention
// CHECK-NEXT:      kiln.transpose
// CHECK-NOT:     kiln.fusion
// CHECK:         return
// SCHED-LABEL: func.func private @attention_
// SCHED:         sched.attention {{.+}} bias %{{.+}} : memref<4x?x?xf16, strided<[0, 0, 1]>> scale
// SCHED-SAME:      -> memref<4x?x32xf16, strided<[32, 128, 1]>>
!tokens = !kiln.tensor<[n, 4, 32], f16>
!heads = !kiln.tensor<[4, n, 32], f16>
!scores = !kiln.tensor<[4, n, n], f16>
func.func @attention(%x: !tokens, %mask: !kiln.tensor<[n], f16>) -> !tokens {
  %h = kiln.transpose %x by [1, 0, 2] : !tokens -> !heads loc(#gpu)
  %bias = kiln.broadcast %mask along [0, 1] : !kiln.tensor<[n], f16> -> !scores loc(#gpu)
  %y = kiln.attention %h, %h, %h bias %bias scale 0.25 : (!heads, !heads, !heads, !scores) -> !heads loc(#gpu)
  %z = kiln.transpose %y by [1, 0, 2] : !heads -> !tokens loc(#gpu)
  return %z : !tokens
}

// A head of open size would not fit in registers.
// CHECK-LABEL: func.func @open_heads
// CHECK-NOT:     kiln.attention
!open = !kiln.tensor<[8, d], f32>
func.func @open_heads(%x: !open) -> !open {
  %y = kiln.attention %x, %x, %x scale 0.25 : (!open, !open, !open) -> !open loc(#gpu)
  return %y : !open
}
