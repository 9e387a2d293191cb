// RUN: kiln-opt %s --kiln-cse --kiln-fold-constants --kiln-simplify --kiln-prune | FileCheck %s

!v = !kiln.tensor<[4], f32>
!b = !kiln.tensor<[], i1>
!i = !kiln.tensor<[], i64>
!x = !kiln.tensor<[n], f32>

!s = !kiln.tensor<[s], f32>

kiln.variable @a : !v = dense<1.0> : tensor<f32>

// CHECK-LABEL: @constant_condition(
// CHECK-SAME:    -> !kiln.tensor<[s], f32>
// CHECK-NEXT:    %[[E:.+]] = kiln.exp
// CHECK-NEXT:    %[[N:.+]] = kiln.size n
// CHECK-NEXT:    kiln.bind "s" = %[[N]]
// CHECK-NEXT:    kiln.reshape %[[E]]
func.func @constant_condition(%v: !v, %x: !x) -> !s {
  %false = kiln.constant false -> !b
  %0 = kiln.if %false binds ["s"] : (!b) -> !s {
    kiln.check %false else "never reached" [] : !b
    kiln.yield %v : !v
  } else {
    %1 = kiln.exp %x : !x
    kiln.yield %1 : !x
  }
  return %0 : !s
}

// CHECK-LABEL: @checks_are_scoped(
// CHECK-NEXT:    kiln.require {{.*}} "outer"
// CHECK-NEXT:    kiln.if
// CHECK-NEXT:      kiln.check {{.*}} "inner"
// CHECK-NEXT:      kiln.yield
// CHECK:         kiln.check {{.*}} "after"
func.func @checks_are_scoped(%c: !b, %ok: !b, %x: !x) {
  kiln.require eq n, 4 else "outer" []
  kiln.if %c : (!b) -> () {
    kiln.require eq n, 4 else "repeated" []
    kiln.check %ok else "inner" [] : !b
    kiln.yield
  } else {
    kiln.yield
  }
  kiln.check %ok else "after" [] : !b
  return
}

// Of the carried values, the second feeds only itself and the third is fixed.
// CHECK-LABEL: @idle_carried_values(
// CHECK-SAME:    %[[V:[a-z0-9]+]]:
// CHECK-NEXT:    kiln.scan n carry(%[[V]]) over() :
// CHECK-NEXT:    ^bb0(%[[A:[a-z0-9]+]]:
// CHECK-NEXT:      %[[SUM:.+]] = kiln.add %[[A]], %[[V]]
// CHECK-NEXT:      kiln.yield %[[SUM]] :
func.func @idle_carried_values(%v: !v, %x: !x) -> !v {
  %0:4 = kiln.scan n carry(%v, %x, %v) over(%x) binds ["s", "t"]
      : (!v, !x, !v, !x) -> (!v, !kiln.tensor<[t], f32>, !v, !x) {
  ^body(%a: !v, %b: !s, %fixed: !v, %row: !kiln.tensor<[], f32>):
    %sum = kiln.add %a, %fixed : !v
    %twice = kiln.concat %b, %b along 0 : (!s, !s) -> !kiln.tensor<[2*s], f32>
    kiln.yield %sum, %twice, %fixed, %row : !v, !kiln.tensor<[2*s], f32>, !v, !kiln.tensor<[], f32>
  }
  return %0#0 : !v
}

// CHECK-LABEL: @only_the_size_is_used(
// CHECK-NEXT:    kiln.if %{{.*}} binds ["s"]
// CHECK-NOT:     kiln.bind
// CHECK:         kiln.size s
func.func @only_the_size_is_used(%c: !b, %i: !i, %v: !v, %x: !x) -> !i {
  %0 = kiln.if %c binds ["s"] : (!b) -> !s {
    kiln.yield %v : !v
  } else {
    kiln.yield %x : !x
  }
  kiln.bind "unused" = %i : !i
  %size = kiln.size s : !i
  return %size : !i
}

// CHECK-LABEL: @no_trips(
// CHECK-SAME:    %[[V:[a-z0-9]+]]:
// CHECK-NEXT:    return %[[V]]
func.func @no_trips(%v: !v) -> !v {
  %false = kiln.constant false -> !b
  %0 = kiln.while %false carry(%v) : (!b, !v) -> !v {
  ^body(%a: !v):
    %1 = kiln.exp %a : !v
    kiln.yield %false, %1 : !b, !v
  }
  return %0 : !v
}

// The body folds, but not the endless loop, the variable or the opaque value.
// CHECK-LABEL: @what_does_not_fold(
// CHECK:         kiln.read @a
// CHECK-NEXT:    kiln.neg
// CHECK-NEXT:    kiln.opaque
// CHECK-NEXT:    kiln.neg
// CHECK-NEXT:    kiln.while
// CHECK-NEXT:    ^bb0
// CHECK-NEXT:      kiln.constant -2.0
// CHECK-NEXT:      kiln.add
// CHECK-NOT:     kiln.write
func.func @what_does_not_fold() -> (!v, !v, !v) {
  %true = kiln.constant true -> !b
  %two = kiln.constant 2.0 : f32 -> !v
  %a = kiln.read @a : !v
  %0 = kiln.neg %a : !v
  %hidden = kiln.opaque %two : !v
  %1 = kiln.neg %hidden : !v
  %2 = kiln.while %true carry(%two) : (!b, !v) -> !v {
  ^body(%p: !v):
    %step = kiln.neg %two : !v
    %q = kiln.add %p, %step : !v
    kiln.yield %true, %q : !b, !v
  }
  kiln.write @a, %a : !v
  return %0, %1, %2 : !v, !v, !v
}
