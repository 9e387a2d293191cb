// RUN: kiln-opt %s --kiln-cse | FileCheck %s

!m = !kiln.tensor<[n, n], f32>
!flag = !kiln.tensor<[], i1>

// CHECK-LABEL: @same_matmul(
// CHECK-NEXT:    %[[DOT:.+]] = kiln.dot
// CHECK-NEXT:    %[[SWAPPED:.+]] = kiln.dot
// CHECK-NEXT:    return %[[DOT]], %[[DOT]], %[[SWAPPED]]
func.func @same_matmul(%a: !m, %b: !m) -> (!m, !m, !m) {
  %x = kiln.dot %a, %b : (!m, !m) -> !m
  %y = kiln.dot %a, %b : (!m, !m) -> !m
  %z = kiln.dot %b, %a : (!m, !m) -> !m
  return %x, %y, %z : !m, !m, !m
}

// CHECK-LABEL: @commutative(
// CHECK-NEXT:    %[[SUM:.+]] = kiln.add
// CHECK-NEXT:    return %[[SUM]], %[[SUM]]
func.func @commutative(%a: !m, %b: !m) -> (!m, !m) {
  %x = kiln.add %a, %b : !m
  %y = kiln.add %b, %a : !m
  return %x, %y : !m, !m
}

// CHECK-LABEL: @zeros_of_both_signs(
// CHECK-NEXT:    kiln.constant 0.0
// CHECK-NEXT:    kiln.constant -0.0
func.func @zeros_of_both_signs() -> (!m, !m) {
  %x = kiln.constant 0.0 : f32 -> !m
  %y = kiln.constant -0.0 : f32 -> !m
  return %x, %y : !m, !m
}

// CHECK-LABEL: @checks(
// CHECK-NEXT:    kiln.not
// CHECK-NEXT:    kiln.check %{{.*}} else "first"
// CHECK-NEXT:    kiln.require eq n, 2 else "first"
// CHECK-NEXT:    kiln.require le n, 2 else "other"
// CHECK-NEXT:    return
func.func @checks(%x: !m, %flag: !flag) {
  %a = kiln.not %flag : !flag
  %b = kiln.not %flag : !flag
  kiln.check %a else "first" [] : !flag
  kiln.check %b else "second" [] : !flag
  kiln.require eq n, 2 else "first" []
  kiln.require eq n, 2 else "second" []
  kiln.require le n, 2 else "other" []
  return
}

// What a branch computes is not known after it, but two equal branches are one.
// CHECK-LABEL: @branches(
// CHECK-NEXT:    %[[A:.+]] = kiln.if
// CHECK:         %[[B:.+]] = kiln.if
// CHECK-NOT:     kiln.if
// CHECK:         kiln.yield
// CHECK:         kiln.yield
// CHECK:         %[[C:.+]] = kiln.neg
// CHECK-NEXT:    return %[[A]], %[[A]], %[[B]], %[[C]]
func.func @branches(%x: !m, %y: !m, %flag: !flag) -> (!m, !m, !m, !m) {
  %a = kiln.if %flag : (!flag) -> !m {
    %n = kiln.neg %x : !m
    kiln.yield %n : !m
  } else {
    kiln.yield %x : !m
  }
  %same = kiln.if %flag : (!flag) -> !m {
    %n = kiln.neg %x : !m
    kiln.yield %n : !m
  } else {
    kiln.yield %x : !m
  }
  %b = kiln.if %flag : (!flag) -> !m {
    %n = kiln.neg %y : !m
    kiln.yield %n : !m
  } else {
    kiln.yield %x : !m
  }
  %c = kiln.neg %x : !m
  return %a, %same, %b, %c : !m, !m, !m, !m
}
