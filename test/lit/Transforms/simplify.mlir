// RUN: kiln-opt %s --kiln-simplify --split-input-file --mlir-print-local-scope --mlir-print-debuginfo | FileCheck %s

!row = !kiln.tensor<[4], f32>
!rows = !kiln.tensor<[n, 4], f32>

// CHECK-LABEL: @computes_before_broadcasting(
// CHECK:         %[[SUM:.+]] = kiln.add %{{.*}} : !kiln.tensor<[4], f32> loc("sum")
// CHECK-NEXT:    %[[EXP:.+]] = kiln.exp %[[SUM]] : !kiln.tensor<[4], f32> loc("exp")
// CHECK-NEXT:    kiln.broadcast %[[EXP]] along [0]
func.func @computes_before_broadcasting(%x: !row) -> !rows {
  %wide = kiln.broadcast %x along [0] : !row -> !rows
  %one = kiln.constant 1.0 : f32 -> !rows
  %sum = kiln.add %wide, %one : !rows loc("sum")
  %y = kiln.exp %sum : !rows loc("exp")
  return %y : !rows
}

// CHECK-LABEL: @views_of_a_broadcast(
// CHECK-NEXT:    kiln.slice %{{.*}} from [2] step [1] : !kiln.tensor<[4], f32> -> !kiln.tensor<[2], f32>
// CHECK-NEXT:    kiln.broadcast %{{.*}} along [1, 2] : {{.*}} -> !kiln.tensor<[2, 3, 2], f32>
// CHECK-NEXT:    return
func.func @views_of_a_broadcast(%x: !row) -> !kiln.tensor<[2, 3, 2], f32> {
  %a = kiln.broadcast %x along [0] : !row -> !kiln.tensor<[6, 4], f32>
  %b = kiln.transpose %a by [1, 0] : !kiln.tensor<[6, 4], f32> -> !kiln.tensor<[4, 6], f32>
  %c = kiln.slice %b from [2, 0] step [1, 1] : !kiln.tensor<[4, 6], f32> -> !kiln.tensor<[2, 6], f32>
  %d = kiln.reshape %c : !kiln.tensor<[2, 6], f32> -> !kiln.tensor<[2, 3, 2], f32>
  return %d : !kiln.tensor<[2, 3, 2], f32>
}

// CHECK-LABEL: @reshape_that_mixes_new_and_old_axes(
// CHECK-NEXT:    kiln.broadcast
// CHECK-NEXT:    kiln.reshape
func.func @reshape_that_mixes_new_and_old_axes(%x: !row) -> !kiln.tensor<[4*n], f32> {
  %a = kiln.broadcast %x along [0] : !row -> !rows
  %b = kiln.reshape %a : !rows -> !kiln.tensor<[4*n], f32>
  return %b : !kiln.tensor<[4*n], f32>
}

!matrix = !kiln.tensor<[4, 4], f32>
!batches = !kiln.tensor<[n, 3, 4, 4], f32>

// CHECK-LABEL: @batches_that_share_a_matrix(
// CHECK-SAME:    %[[X:[a-z0-9]+]]: {{.*}}, %[[W:[a-z0-9]+]]:
// CHECK-NEXT:    kiln.dot %[[X]], %[[W]]
func.func @batches_that_share_a_matrix(%x: !batches, %w: !matrix) -> !batches {
  %wide = kiln.broadcast %w along [0, 1] : !matrix -> !batches
  %y = kiln.dot %x, %wide : (!batches, !batches) -> !batches
  return %y : !batches
}

// CHECK-LABEL: @unit_axes(
// CHECK-NEXT:    kiln.reshape %{{.*}} -> !kiln.tensor<[4, 1], f32>
// CHECK-NEXT:    kiln.broadcast %{{.*}} along [2] : !kiln.tensor<[1, 4], f32>
// CHECK-NEXT:    return
func.func @unit_axes(%x: !kiln.tensor<[1, 4], f32>) -> (!kiln.tensor<[4, 1], f32>, !kiln.tensor<[1, 4, 3], f32>) {
  %t = kiln.transpose %x by [1, 0] : !kiln.tensor<[1, 4], f32> -> !kiln.tensor<[4, 1], f32>
  %r = kiln.reduce max %x along [0] : !kiln.tensor<[1, 4], f32> -> !row
  %b = kiln.broadcast %r along [0, 2] : !row -> !kiln.tensor<[1, 4, 3], f32>
  return %t, %b : !kiln.tensor<[4, 1], f32>, !kiln.tensor<[1, 4, 3], f32>
}

// -----

!a = !kiln.tensor<[n], f32>
!b = !kiln.tensor<[8], f32>
!ab = !kiln.tensor<[n + 8], f32>
!three = !kiln.tensor<[3], f32>
!indices = !kiln.tensor<[3], i64>

// CHECK-LABEL: @slice_of_concat(
// CHECK-SAME:    %{{.*}}, %[[B:[a-z0-9]+]]:
// CHECK:         kiln.slice %[[B]] from [6] step [-2]
// CHECK-NEXT:    kiln.slice %{{.*}} from [0] step [1] : !kiln.tensor<[n + 8], f32>
func.func @slice_of_concat(%a: !a, %b: !b) -> (!three, !three) {
  %ab = kiln.concat %a, %b along 0 : (!a, !b) -> !ab
  %within = kiln.slice %ab from [n + 6] step [-2] : !ab -> !three
  %across = kiln.slice %ab from [0] step [1] : !ab -> !three
  return %within, %across : !three, !three
}

// CHECK-LABEL: @gather(
// CHECK:         kiln.slice %{{.*}} from [7] step [-3]
// CHECK:         kiln.gather {{.*}} loc("clamped")
// CHECK:         kiln.gather {{.*}} loc("uneven")
// CHECK:         kiln.gather {{.*}} loc("may be short")
func.func @gather(%a: !a, %b: !b) -> (!three, !three, !three, !three) {
  %even = kiln.constant dense<[7, 4, 1]> : tensor<3xi64>
  %past = kiln.constant dense<[6, 7, 8]> : tensor<3xi64>
  %uneven = kiln.constant dense<[0, 1, 3]> : tensor<3xi64>
  %0 = kiln.gather %b[%even] along 0 batch 0 : (!b, !indices) -> !three
  %1 = kiln.gather %b[%past] along 0 batch 0 : (!b, !indices) -> !three loc("clamped")
  %2 = kiln.gather %b[%uneven] along 0 batch 0 : (!b, !indices) -> !three loc("uneven")
  %3 = kiln.gather %a[%even] along 0 batch 0 : (!a, !indices) -> !three loc("may be short")
  return %0, %1, %2, %3 : !three, !three, !three, !three
}

// CHECK-LABEL: @gather_of_a_scalar(
// CHECK-NEXT:    kiln.slice %{{.*}} from [5] step [1]
// CHECK-NEXT:    kiln.reshape
func.func @gather_of_a_scalar(%b: !b) -> !kiln.tensor<[], f32> {
  %i = kiln.constant 5 : i64 -> !kiln.tensor<[], i64>
  %y = kiln.gather %b[%i] along 0 batch 0 : (!b, !kiln.tensor<[], i64>) -> !kiln.tensor<[], f32>
  return %y : !kiln.tensor<[], f32>
}

// CHECK-LABEL: @powers(
// CHECK-SAME:    %[[X:[a-z0-9]+]]:
// CHECK:         kiln.mul %[[X]], %[[X]] {{.*}} loc("square")
// CHECK:         kiln.div %{{.*}}, %[[X]] {{.*}} loc("inverse")
// CHECK:         %[[ROOT:.+]] = kiln.sqrt %[[X]]
// CHECK:         %[[ABS:.+]] = kiln.abs %[[ROOT]]
// CHECK:         kiln.select %{{.*}}, %{{.*}}, %[[ABS]]
// CHECK-NOT:     kiln.pow
func.func @powers(%x: !a) -> (!a, !a, !a) {
  %two = kiln.constant 2.0 : f32 -> !a
  %minus_one = kiln.constant -1.0 : f32 -> !a
  %half = kiln.constant 0.5 : f32 -> !a
  %0 = kiln.pow %x, %two : !a loc("square")
  %1 = kiln.pow %x, %minus_one : !a loc("inverse")
  %2 = kiln.pow %x, %half : !a
  return %0, %1, %2 : !a, !a, !a
}

// The reciprocal of 2^-149 is not an f32.
// CHECK-LABEL: @division(
// CHECK:         %[[EIGHTH:.+]] = kiln.constant -1.250000e-01
// CHECK-NEXT:    kiln.mul %{{.*}}, %[[EIGHTH]]
// CHECK-NEXT:    kiln.div
// CHECK-NEXT:    kiln.div
func.func @division(%x: !a) -> (!a, !a, !a) {
  %eight = kiln.constant -8.0 : f32 -> !a
  %three = kiln.constant 3.0 : f32 -> !a
  %tiny = kiln.constant 0x00000001 : f32 -> !a
  %0 = kiln.div %x, %eight : !a
  %1 = kiln.div %x, %three : !a
  %2 = kiln.div %x, %tiny : !a
  return %0, %1, %2 : !a, !a, !a
}

// -----

!none = !kiln.tensor<[2, 0], f32>
!square = !kiln.tensor<[2, 2], f32>
!row = !kiln.tensor<[2], f32>

// CHECK-LABEL: @empty(
// CHECK-SAME:    %{{.*}}, %[[X:[a-z0-9]+]]:
// CHECK-NEXT:    %[[ZERO:.+]] = kiln.constant 0.000000e+00 : f32 -> !kiln.tensor<[2, 2], f32>
// CHECK-NEXT:    %[[LOWEST:.+]] = kiln.constant 0xFF800000
// CHECK-NEXT:    return %[[ZERO]], %[[LOWEST]], %[[X]]
func.func @empty(%none: !none, %x: !square) -> (!square, !row, !square) {
  %t = kiln.transpose %none by [1, 0] : !none -> !kiln.tensor<[0, 2], f32>
  %dot = kiln.dot %none, %t : (!none, !kiln.tensor<[0, 2], f32>) -> !square
  %max = kiln.reduce max %none along [1] : !none -> !row
  %joined = kiln.concat %none, %x along 1 : (!none, !square) -> !square
  return %dot, %max, %joined : !square, !row, !square
}

// -----

!x = !kiln.tensor<[1, 3, n], f32>
!padded = !kiln.tensor<[1, 3, n + 3], f32>
!last = !kiln.tensor<[1, n + 3, 3], f32>
!filter = !kiln.tensor<[1, 3, 3, 8], f32>
!y = !kiln.tensor<[1, n + 2, 8], f32>
!scalar = !kiln.tensor<[], f32>

// CHECK-LABEL: @zero_padding(
// CHECK-NEXT:    kiln.transpose
// CHECK-NEXT:    kiln.conv {{.*}} low [2] high [2]
func.func @zero_padding(%x: !x, %w: !filter) -> !y {
  %zero = kiln.constant 0.0 : f32 -> !scalar
  %p = kiln.pad %x, %zero low [0, 0, 1] high [0, 0, 2] : (!x, !scalar) -> !padded
  %t = kiln.transpose %p by [0, 2, 1] : !padded -> !last
  %y = kiln.conv %t, %w strides [1] dilations [1] low [1] high [0] : (!last, !filter) -> !y
  return %y : !y
}

// CHECK-LABEL: @other_padding(
// CHECK:         kiln.pad
func.func @other_padding(%x: !x, %w: !filter) -> !y {
  %one = kiln.constant 1.0 : f32 -> !scalar
  %p = kiln.pad %x, %one low [0, 0, 1] high [0, 0, 2] : (!x, !scalar) -> !padded
  %t = kiln.transpose %p by [0, 2, 1] : !padded -> !last
  %y = kiln.conv %t, %w strides [1] dilations [1] low [1] high [0] : (!last, !filter) -> !y
  return %y : !y
}

// -----

!image = !kiln.tensor<[n, 3, 4], f32>
!flat = !kiln.tensor<[3*n, 4], f32>
!other = !kiln.tensor<[3, n, 4], f32>
!w = !kiln.tensor<[4, 4], f32>

// CHECK-LABEL: @flattened_rows(
// CHECK-NEXT:    kiln.dot %arg0, %arg1 {{.*}} loc("dense")
// CHECK-NEXT:    return
func.func @flattened_rows(%x: !image, %w: !w) -> !image {
  %0 = kiln.reshape %x : !image -> !flat
  %1 = kiln.dot %0, %w : (!flat, !w) -> !flat loc("dense")
  %2 = kiln.reshape %1 : !flat -> !image
  return %2 : !image
}

// CHECK-LABEL: @rows_split_another_way(
// CHECK-NEXT:    kiln.reshape
// CHECK-NEXT:    kiln.dot
// CHECK-NEXT:    kiln.reshape
func.func @rows_split_another_way(%x: !image, %w: !w) -> !other {
  %0 = kiln.reshape %x : !image -> !flat
  %1 = kiln.dot %0, %w : (!flat, !w) -> !flat
  %2 = kiln.reshape %1 : !flat -> !other
  return %2 : !other
}

// -----

!q = !kiln.tensor<[n, 3, 4], f32>
!k = !kiln.tensor<[n, 5, 4], f32>
!qt = !kiln.tensor<[n, 4, 3], f32>
!kq = !kiln.tensor<[n, 5, 3], f32>
!qk = !kiln.tensor<[n, 3, 5], f32>

// CHECK-LABEL: @keys_first(
// CHECK-NEXT:    %[[KEYS:.+]] = kiln.transpose %arg1
// CHECK-NEXT:    kiln.dot %arg0, %[[KEYS]]
// CHECK-NEXT:    return
func.func @keys_first(%q: !q, %k: !k) -> !qk {
  %0 = kiln.transpose %q by [0, 2, 1] : !q -> !qt
  %1 = kiln.dot %k, %0 : (!k, !qt) -> !kq
  %2 = kiln.transpose %1 by [0, 2, 1] : !kq -> !qk
  return %2 : !qk
}
