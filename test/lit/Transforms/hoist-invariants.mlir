// RUN: kiln-opt %s --kiln-hoist-invariants | FileCheck %s

!v = !kiln.tensor<[4], f32>
!b = !kiln.tensor<[], i1>
!i = !kiln.tensor<[], i64>
!x = !kiln.tensor<[n], f32>

// The broadcast stays beside its reader.
// CHECK-LABEL: @out_of_two_loops(
// CHECK-NEXT:    kiln.exp
// CHECK-NEXT:    kiln.while
// CHECK:           kiln.scan
// CHECK-NEXT:      ^bb0
// CHECK-NEXT:        kiln.broadcast
// CHECK-NEXT:        kiln.add
func.func @out_of_two_loops(%c: !b, %v: !v, %f: !kiln.tensor<[], f32>) -> !v {
  %0 = kiln.while %c carry(%v) : (!b, !v) -> !v {
  ^outer(%a: !v):
    %1 = kiln.scan 3 carry(%a) over() : (!v) -> !v {
    ^inner(%p: !v):
      %e = kiln.exp %f : !kiln.tensor<[], f32>
      %wide = kiln.broadcast %e along [0] : !kiln.tensor<[], f32> -> !v
      %q = kiln.add %p, %wide : !v
      kiln.yield %q : !v
    }
    kiln.yield %c, %1 : !b, !v
  }
  return %0 : !v
}

// CHECK-LABEL: @what_must_stay(
// CHECK-NEXT:    kiln.neg
// CHECK-NEXT:    kiln.scan
// CHECK-NEXT:      kiln.require
// CHECK-NEXT:      kiln.reshape
// CHECK-NEXT:      kiln.exp
// CHECK-NEXT:      kiln.bind
// CHECK-NEXT:      kiln.iota
// CHECK-NEXT:      kiln.reduce
// CHECK-NEXT:      kiln.opaque
// CHECK-NEXT:      kiln.if
// CHECK-NEXT:        kiln.abs
func.func @what_must_stay(%c: !b, %i: !i, %x: !x) -> !kiln.tensor<[3, 4], f32> {
  %0:3 = kiln.scan 3 carry() over() : () -> (!kiln.tensor<[3, 4], f32>, !kiln.tensor<[3], i64>, !kiln.tensor<[3, n], f32>) {
    kiln.require eq n, 4 else "not four" []
    %safe = kiln.neg %x : !x
    %four = kiln.reshape %x : !x -> !v
    %e = kiln.exp %four : !v
    kiln.bind "k" = %i : !i
    %count = kiln.iota : !kiln.tensor<[k], i64>
    %sum = kiln.reduce add %count along [0] : !kiln.tensor<[k], i64> -> !i
    %again = kiln.opaque %safe : !x
    %1 = kiln.if %c : (!b) -> !x {
      %2 = kiln.abs %x : !x
      kiln.yield %2 : !x
    } else {
      kiln.yield %again : !x
    }
    kiln.yield %e, %sum, %1 : !v, !i, !x
  }
  return %0#0 : !kiln.tensor<[3, 4], f32>
}

!rows = !kiln.tensor<[n, 4], f32>
!matrix = !kiln.tensor<[4, 4], f32>

// CHECK-LABEL: @all_rows_at_once(
// CHECK-NEXT:    %[[ALL:.+]] = kiln.dot {{.*}} -> !kiln.tensor<[n, 4], f32>
// CHECK-NEXT:    kiln.scan n carry({{.*}}) over(%{{.*}}, %[[ALL]])
// CHECK-NEXT:    ^bb0(%[[STATE:[a-z0-9]+]]: {{.*}}, %{{.*}}, %[[ROW:[a-z0-9]+]]:
// CHECK-NEXT:      %[[NEXT:.+]] = kiln.dot %[[STATE]]
// CHECK-NEXT:      kiln.add %[[ROW]], %[[NEXT]]
func.func @all_rows_at_once(%v: !v, %rows: !rows, %w: !matrix) -> !v {
  %0 = kiln.scan n carry(%v) over(%rows) : (!v, !rows) -> !v {
  ^body(%state: !v, %row: !v):
    %1 = kiln.dot %row, %w : (!v, !matrix) -> !v
    %2 = kiln.dot %state, %w : (!v, !matrix) -> !v
    %3 = kiln.add %1, %2 : !v
    kiln.yield %3 : !v
  }
  return %0 : !v
}
