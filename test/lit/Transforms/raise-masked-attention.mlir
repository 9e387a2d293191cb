// RUN: kiln-opt %s --kiln-raise-masked-attention | FileCheck %s

!x = !kiln.tensor<[n, 8], f32>
!keys = !kiln.tensor<[8, n], f32>
!scores = !kiln.tensor<[n, n], f32>
!mask = !kiln.tensor<[n, n], i1>

// CHECK-LABEL: @masked_rows_are_uniform(
// CHECK:         %[[ANY:.+]] = kiln.reduce max %arg3 along [1]
// CHECK:         %[[BIAS:.+]] = kiln.select %arg3,
// CHECK:         %[[ROWS:.+]] = kiln.broadcast %[[ANY]]
// CHECK:         %[[QUERY:.+]] = kiln.select %[[ROWS]], %arg0,
// CHECK:         %[[Y:.+]] = kiln.attention %[[QUERY]], {{.*}} bias %[[BIAS]] scale 1.000000e+00 :
// CHECK-NEXT:    return %[[Y]]
func.func @masked_rows_are_uniform(%q: !x, %k: !keys, %v: !x, %mask: !mask) -> !x {
  %low = kiln.constant -1.0e9 : f32 -> !scores
  %0 = kiln.dot %q, %k : (!x, !keys) -> !scores
  %1 = kiln.select %mask, %0, %low : !scores
  %2 = kiln.softmax %1 along [1] : !scores
  %3 = kiln.dot %2, %v : (!scores, !x) -> !x
  return %3 : !x
}

// CHECK-LABEL: @masked_rows_are_zero(
// CHECK:         kiln.not %arg3
// CHECK:         %[[Y:.+]] = kiln.attention %arg0,
// CHECK:         kiln.select %{{.*}}, %[[Y]],
func.func @masked_rows_are_zero(%q: !x, %k: !keys, %v: !x, %padding: !mask) -> !x {
  %low = kiln.constant -1.0e9 : f32 -> !scores
  %zero = kiln.constant 0.0 : f32 -> !scores
  %0 = kiln.dot %q, %k : (!x, !keys) -> !scores
  %1 = kiln.select %padding, %low, %0 : !scores
  %2 = kiln.softmax %1 along [1] : !scores
  %3 = kiln.select %padding, %zero, %2 : !scores
  %4 = kiln.dot %3, %v : (!scores, !x) -> !x
  return %4 : !x
}

// CHECK-LABEL: @a_mild_fill_keeps_some_weight(
// CHECK-NOT:     kiln.attention
func.func @a_mild_fill_keeps_some_weight(%q: !x, %k: !keys, %v: !x, %mask: !mask) -> !x {
  %low = kiln.constant -10.0 : f32 -> !scores
  %0 = kiln.dot %q, %k : (!x, !keys) -> !scores
  %1 = kiln.select %mask, %0, %low : !scores
  %2 = kiln.softmax %1 along [1] : !scores
  %3 = kiln.dot %2, %v : (!scores, !x) -> !x
  return %3 : !x
}

// CHECK-LABEL: @two_masks(
// CHECK-NOT:     kiln.attention
func.func @two_masks(%q: !x, %k: !keys, %v: !x, %a: !mask, %b: !mask) -> !x {
  %low = kiln.constant -1.0e9 : f32 -> !scores
  %zero = kiln.constant 0.0 : f32 -> !scores
  %0 = kiln.dot %q, %k : (!x, !keys) -> !scores
  %1 = kiln.select %a, %0, %low : !scores
  %2 = kiln.softmax %1 along [1] : !scores
  %3 = kiln.select %b, %2, %zero : !scores
  %4 = kiln.dot %3, %v : (!scores, !x) -> !x
  return %4 : !x
}
