// RUN: kiln-opt %s --kiln-choose-layouts --kiln-cse --split-input-file | FileCheck %s

!first = !kiln.tensor<[b, 8, n], f32>
!last = !kiln.tensor<[b, n, 8], f32>
!filter = !kiln.tensor<[1, 1, 8, 8], f32>
!channels = !kiln.tensor<[8], f32>
!pooled = !kiln.tensor<[b, 8], f32>

// A bias, a SiLU that reads it twice, and a residual sum with the input.
// CHECK-LABEL: @residual_block(
// CHECK-NEXT:    %[[X:.+]] = kiln.transpose
// CHECK-NOT:     kiln.transpose
// CHECK:         kiln.broadcast %{{.*}} along [0, 1]
// CHECK-NOT:     kiln.transpose
// CHECK:         kiln.add %{{.*}}, %[[X]]
// CHECK-NOT:     kiln.transpose
// CHECK:         kiln.reduce add %{{.*}} along [1]
// CHECK-NEXT:    return
func.func @residual_block(%x: !first, %w: !filter, %bias: !channels) -> !pooled {
  %0 = kiln.transpose %x by [0, 2, 1] : !first -> !last
  %1 = kiln.conv %0, %w strides [1] dilations [1] low [0] high [0] : (!last, !filter) -> !last
  %2 = kiln.transpose %1 by [0, 2, 1] : !last -> !first
  %3 = kiln.broadcast %bias along [0, 2] : !channels -> !first
  %4 = kiln.add %2, %3 : !first
  %5 = kiln.sigmoid %4 : !first
  %6 = kiln.mul %4, %5 : !first
  %7 = kiln.add %6, %x : !first
  %8 = kiln.transpose %7 by [0, 2, 1] : !first -> !last
  %9 = kiln.conv %8, %w strides [1] dilations [1] low [0] high [0] : (!last, !filter) -> !last
  %10 = kiln.transpose %9 by [0, 2, 1] : !last -> !first
  %11 = kiln.reduce add %10 along [2] : !first -> !pooled
  return %11 : !pooled
}

// CHECK-LABEL: @ops_with_axes(
// CHECK-NOT:     kiln.transpose
// CHECK:         kiln.softmax %{{.*}} along [2]
// CHECK-NEXT:    kiln.slice %{{.*}} from [0, 0, 6] step [1, 1, -2]
// CHECK-NEXT:    kiln.concat %{{.*}} along 2
// CHECK-NEXT:    kiln.pad %{{.*}} low [0, 1, 0] high [0, 2, 0]
// CHECK-NEXT:    kiln.gather %{{.*}} along 1
// CHECK-NEXT:    return
func.func @ops_with_axes(%x: !last, %fill: !kiln.tensor<[], f32>, %i: !kiln.tensor<[n], i64>) -> !last {
  %0 = kiln.transpose %x by [0, 2, 1] : !last -> !first
  %1 = kiln.softmax %0 along [1] : !first
  %2 = kiln.slice %1 from [0, 6, 0] step [1, -2, 1] : !first -> !kiln.tensor<[b, 4, n], f32>
  %3 = kiln.concat %2, %2 along 1 : (!kiln.tensor<[b, 4, n], f32>, !kiln.tensor<[b, 4, n], f32>) -> !first
  %4 = kiln.pad %3, %fill low [0, 0, 1] high [0, 0, 2] : (!first, !kiln.tensor<[], f32>) -> !kiln.tensor<[b, 8, n + 3], f32>
  %5 = kiln.gather %4[%i] along 2 batch 0 : (!kiln.tensor<[b, 8, n + 3], f32>, !kiln.tensor<[n], i64>) -> !first
  %6 = kiln.transpose %5 by [0, 2, 1] : !first -> !last
  return %6 : !last
}

// CHECK-LABEL: @upsampling(
// CHECK-NEXT:    kiln.broadcast %{{.*}} along [2] : {{.*}} -> !kiln.tensor<[b, n, 2, 8], f32>
// CHECK-NEXT:    kiln.reshape
// CHECK-NEXT:    return
func.func @upsampling(%x: !last) -> !kiln.tensor<[b, 2*n, 8], f32> {
  %0 = kiln.transpose %x by [0, 2, 1] : !last -> !first
  %1 = kiln.broadcast %0 along [3] : !first -> !kiln.tensor<[b, 8, n, 2], f32>
  %2 = kiln.reshape %1 : !kiln.tensor<[b, 8, n, 2], f32> -> !kiln.tensor<[b, 8, 2*n], f32>
  %3 = kiln.transpose %2 by [0, 2, 1] : !kiln.tensor<[b, 8, 2*n], f32> -> !kiln.tensor<[b, 2*n, 8], f32>
  return %3 : !kiln.tensor<[b, 2*n, 8], f32>
}

// Sinking would turn one transpose into two, or into a larger one.
// CHECK-LABEL: @no_gain(
// CHECK-NEXT:    kiln.transpose
// CHECK-NOT:     kiln.transpose
// CHECK:         return
func.func @no_gain(%x: !last, %other: !first) -> (!first, !first, !kiln.tensor<[b, 16, n], f32>) {
  %0 = kiln.transpose %x by [0, 2, 1] : !last -> !first
  %1 = kiln.exp %0 : !first
  %2 = kiln.add %0, %other : !first
  %3 = kiln.concat %0, %0 along 1 : (!first, !first) -> !kiln.tensor<[b, 16, n], f32>
  return %1, %2, %3 : !first, !first, !kiln.tensor<[b, 16, n], f32>
}

// -----

!x = !kiln.tensor<[n, 8], f32>
!kept = !kiln.tensor<[n, 1], f32>
!rows = !kiln.tensor<[n], f32>

// CHECK-LABEL: @keep_dims(
// CHECK-NOT:     kiln.reshape
// CHECK:         return
func.func @keep_dims(%x: !x) -> !x {
  %0 = kiln.reduce add %x along [1] : !x -> !rows
  %1 = kiln.reshape %0 : !rows -> !kept
  %epsilon = kiln.constant 1.0e-5 : f32 -> !kept
  %2 = kiln.add %1, %epsilon : !kept
  %3 = kiln.sqrt %2 : !kept
  %4 = kiln.reshape %3 : !kept -> !rows
  %5 = kiln.broadcast %4 along [1] : !rows -> !x
  %6 = kiln.div %x, %5 : !x
  return %6 : !x
}

!w = !kiln.tensor<[8, 8], f32>
!split = !kiln.tensor<[n, 2, 4], f32>
!heads = !kiln.tensor<[2, n, 4], f32>

// CHECK-LABEL: @epilogue(
// CHECK:         %[[DOT:.+]] = kiln.dot
// CHECK:         %[[SUM:.+]] = kiln.add %[[DOT]]
// CHECK:         %[[SCALED:.+]] = kiln.mul %[[SUM]]
// CHECK-NEXT:    kiln.reshape %[[SCALED]]
// CHECK-NEXT:    kiln.transpose
// CHECK-NEXT:    return
func.func @epilogue(%x: !x, %w: !w, %bias: !kiln.tensor<[2, 4], f32>) -> !heads {
  %0 = kiln.dot %x, %w : (!x, !w) -> !x
  %1 = kiln.reshape %0 : !x -> !split
  %2 = kiln.broadcast %bias along [0] : !kiln.tensor<[2, 4], f32> -> !split
  %3 = kiln.add %1, %2 : !split
  %4 = kiln.transpose %3 by [1, 0, 2] : !split -> !heads
  %scale = kiln.constant 0.3 : f32 -> !heads
  %5 = kiln.mul %4, %scale : !heads
  return %5 : !heads
}

// Here the reshape is free, and below the exp it would part that from the sum.
// CHECK-LABEL: @reshape_of_an_input(
// CHECK-NEXT:    kiln.reshape
// CHECK-NEXT:    kiln.exp
func.func @reshape_of_an_input(%x: !x) -> !kiln.tensor<[n, 2], f32> {
  %0 = kiln.reshape %x : !x -> !split
  %1 = kiln.exp %0 : !split
  %2 = kiln.reduce add %1 along [2] : !split -> !kiln.tensor<[n, 2], f32>
  return %2 : !kiln.tensor<[n, 2], f32>
}

// -----

!last = !kiln.tensor<[b, n, 6], f32>
!first = !kiln.tensor<[b, 6, n], f32>
!groups = !kiln.tensor<[b, 2, 3*n], f32>

// CHECK-LABEL: @group_norm(
// CHECK-NEXT:    kiln.reshape {{.*}} -> !kiln.tensor<[b, n, 2, 3], f32>
// CHECK-NEXT:    kiln.layer_norm %{{.*}} along [1, 3]
// CHECK-NEXT:    kiln.reshape
// CHECK-NEXT:    return
func.func @group_norm(%x: !last) -> !last {
  %0 = kiln.transpose %x by [0, 2, 1] : !last -> !first
  %1 = kiln.reshape %0 : !first -> !groups
  %2 = kiln.layer_norm %1 along [2] epsilon 1.0e-5 : !groups
  %3 = kiln.reshape %2 : !groups -> !first
  %4 = kiln.transpose %3 by [0, 2, 1] : !first -> !last
  return %4 : !last
}

// CHECK-LABEL: @channel_shuffle(
// CHECK-NEXT:    kiln.reshape
// CHECK-NEXT:    kiln.transpose %{{.*}} by [0, 1, 3, 2]
// CHECK-NEXT:    kiln.reshape
// CHECK-NEXT:    return
func.func @channel_shuffle(%x: !last) -> !last {
  %0 = kiln.transpose %x by [0, 2, 1] : !last -> !first
  %1 = kiln.reshape %0 : !first -> !kiln.tensor<[b, 2, 3, n], f32>
  %2 = kiln.transpose %1 by [0, 2, 1, 3] : !kiln.tensor<[b, 2, 3, n], f32> -> !kiln.tensor<[b, 3, 2, n], f32>
  %3 = kiln.reshape %2 : !kiln.tensor<[b, 3, 2, n], f32> -> !first
  %4 = kiln.transpose %3 by [0, 2, 1] : !first -> !last
  return %4 : !last
}

!even = !kiln.tensor<[b, 6, 2*floordiv(n, 2)], f32>
!even_last = !kiln.tensor<[b, 2*floordiv(n, 2), 6], f32>

// CHECK-LABEL: @sizes_required_to_agree(
// CHECK-NOT:     kiln.transpose
// CHECK:         return
func.func @sizes_required_to_agree(%x: !last) -> !even_last {
  kiln.require eq 2*floordiv(n, 2), n else "" []
  %0 = kiln.transpose %x by [0, 2, 1] : !last -> !first
  %1 = kiln.reshape %0 : !first -> !even
  %2 = kiln.transpose %1 by [0, 2, 1] : !even -> !even_last
  return %2 : !even_last
}

// A rewrite that is tried and refused leaves nothing behind, however long its
// chain of ops is.
// CHECK-LABEL: func.func @refused_rewrite
// CHECK-NEXT:    kiln.reshape
// CHECK-NEXT:    kiln.add
// CHECK-NEXT:    return
func.func @refused_rewrite(%flat: !kiln.tensor<[6], f32>, %x: !kiln.tensor<[2, 3], f32>) -> !kiln.tensor<[2, 3], f32> {
  %split = kiln.reshape %flat : !kiln.tensor<[6], f32> -> !kiln.tensor<[2, 3], f32>
  %y = kiln.add %x, %split : !kiln.tensor<[2, 3], f32>
  return %y : !kiln.tensor<[2, 3], f32>
}
