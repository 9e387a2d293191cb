// RUN: kiln-opt %s --split-input-file --kiln-fuse --verify-diagnostics | FileCheck %s

!x = !kiln.tensor<[batch, 8], f32>
!w = !kiln.tensor<[8, 8], f32>
!b = !kiln.tensor<[8], f32>

// Bias, residual and activation are the contraction's epilogue. What feeds the
// contraction is stored, since it is read many times.
// CHECK-LABEL: func.func @dense
// CHECK:         %[[IN:.+]] = kiln.fusion
// CHECK:           kiln.exp
// CHECK-NEXT:      kiln.yield
// CHECK:         %[[OUT:.+]] = kiln.fusion(%[[IN]],
// CHECK:           kiln.dot
// CHECK-NEXT:      kiln.broadcast
// CHECK-NEXT:      kiln.add
// CHECK-NEXT:      kiln.add
// CHECK-NEXT:      kiln.tanh
// CHECK:         return %[[OUT]]
func.func @dense(%x: !x, %w: !w, %b: !b) -> !x {
  %in = kiln.exp %x : !x
  %product = kiln.dot %in, %w : (!x, !w) -> !x
  %bias = kiln.broadcast %b along [0] : !b -> !x
  %biased = kiln.add %product, %bias : !x
  %sum = kiln.add %biased, %x : !x
  %y = kiln.tanh %sum : !x
  return %y : !x
}

// A kernel has room for one contraction: the later one.
// CHECK-LABEL: func.func @two_contractions
// CHECK:         kiln.fusion
// CHECK:           kiln.dot
// CHECK-NEXT:      kiln.yield
// CHECK:         kiln.fusion
// CHECK:           kiln.dot
// CHECK-NEXT:      kiln.add
func.func @two_contractions(%x: !x, %v: !w, %w: !w) -> !x {
  %first = kiln.dot %x, %v : (!x, !w) -> !x
  %second = kiln.dot %x, %w : (!x, !w) -> !x
  %y = kiln.add %first, %second : !x
  return %y : !x
}

// An op under a broadcast would be computed once for every row.
// CHECK-LABEL: func.func @not_under_broadcast
// CHECK:         kiln.fusion
// CHECK:           kiln.exp
// CHECK-NEXT:      kiln.yield
// CHECK:         kiln.fusion
// CHECK:           kiln.broadcast
func.func @not_under_broadcast(%x: !x, %b: !b) -> !x {
  %scale = kiln.exp %b : !b
  %wide = kiln.broadcast %scale along [0] : !b -> !x
  %y = kiln.mul %x, %wide : !x
  return %y : !x
}

// An input, and a second use of one tensor, are copied to their own buffers.
// CHECK-LABEL: func.func @aliased_results
// CHECK-SAME:    (%[[X:.+]]: !kiln
// CHECK:         %[[Y:.+]] = kiln.fusion(%[[X]])
// CHECK:         %[[COPY_X:.+]] = kiln.fusion(%[[X]])
// CHECK:         %[[COPY_Y:.+]] = kiln.fusion(%[[Y]])
// CHECK:         return %[[COPY_X]], %[[Y]], %[[COPY_Y]]
func.func @aliased_results(%x: !x) -> (!x, !x, !x) {
  %y = kiln.neg %x : !x
  return %x, %y, %y : !x, !x, !x
}

// -----

!x = !kiln.tensor<[batch, seq], f32>
!row = !kiln.tensor<[batch], f32>
!column = !kiln.tensor<[seq], f32>

// Reductions over the same axes, and the work on their results, are one kernel.
// CHECK-LABEL: func.func @softmax
// CHECK:         kiln.fusion
// CHECK:           kiln.reduce max
// CHECK-NOT:       kiln.fusion
// CHECK:           kiln.reduce add
// CHECK-NOT:       kiln.fusion
// CHECK:         return
func.func @softmax(%x: !x) -> !x {
  %max = kiln.reduce max %x along [1] : !x -> !row
  %wide = kiln.broadcast %max along [1] : !row -> !x
  %shifted = kiln.sub %x, %wide : !x
  %exp = kiln.exp %shifted : !x
  %sum = kiln.reduce add %exp along [1] : !x -> !row
  %one = kiln.constant 1.0 : f32 -> !row
  %inverse = kiln.div %one, %sum : !row
  %scale = kiln.broadcast %inverse along [1] : !row -> !x
  %y = kiln.mul %exp, %scale : !x
  return %y : !x
}

// CHECK-LABEL: func.func @different_axes
// CHECK:         kiln.fusion
// CHECK:           kiln.reduce add %{{.+}} along [1]
// CHECK-NEXT:      kiln.yield
// CHECK:         kiln.fusion
// CHECK:           kiln.reduce add %{{.+}} along [0]
func.func @different_axes(%x: !x) -> !column {
  %rows = kiln.reduce add %x along [1] : !x -> !row
  %wide = kiln.broadcast %rows along [1] : !row -> !x
  %share = kiln.div %x, %wide : !x
  %y = kiln.reduce add %share along [0] : !x -> !column
  return %y : !column
}

// -----

!heads = !kiln.tensor<[4, seq, 8], f32>
!moved = !kiln.tensor<[seq, 4, 8], f32>
!merged = !kiln.tensor<[seq, 32], f32>
!v = !kiln.tensor<[4, 8, 8], f32>
!w = !kiln.tensor<[32, 32], f32>

// Strides cannot merge the heads after the transpose, so the first contraction
// writes them transposed, and the second reads a plain reshape.
// CHECK-LABEL: func.func @merge_heads
// CHECK:         kiln.fusion
// CHECK:           kiln.dot
// CHECK-NEXT:      kiln.transpose
// CHECK-NEXT:      kiln.yield
// CHECK:         kiln.fusion
// CHECK:           kiln.reshape
// CHECK-NEXT:      kiln.dot
// CHECK-NOT:     kiln.fusion
func.func @merge_heads(%p: !heads, %v: !v, %w: !w) -> !merged {
  %heads = kiln.dot %p, %v : (!heads, !v) -> !heads
  %moved = kiln.transpose %heads by [1, 0, 2] : !heads -> !moved
  %merged = kiln.reshape %moved : !moved -> !merged
  %y = kiln.dot %merged, %w : (!merged, !w) -> !merged
  return %y : !merged
}

// -----

!x = !kiln.tensor<[8], f32>

func.func @composite(%x: !x) -> !x {
  // expected-error @below {{cannot be fused: only primitives can}}
  %y = kiln.softmax %x along [0] : !x
  return %y : !x
}
