// RUN: kiln-opt %s --kiln-promote-variables | FileCheck %s

!v = !kiln.tensor<[4], f32>
!b = !kiln.tensor<[], i1>
!i = !kiln.tensor<[], i64>
!x = !kiln.tensor<[n], f32>

// CHECK: kiln.variable @unused
// CHECK: kiln.variable @a
// CHECK: kiln.variable @b
kiln.variable @unused : !v
kiln.variable @a : !v
kiln.variable @b : !v

// CHECK-LABEL: @read_after_write(
// CHECK-SAME:    %[[V:[a-z0-9]+]]:
// CHECK-NEXT:    %[[E:.+]] = kiln.exp %[[V]]
// CHECK-NEXT:    kiln.write @a, %[[E]]
// CHECK-NEXT:    return %[[V]]
func.func @read_after_write(%v: !v) -> !v {
  kiln.write @a, %v : !v
  %0 = kiln.read @a : !v
  %1 = kiln.exp %0 : !v
  kiln.write @a, %1 : !v
  return %0 : !v
}

// CHECK-LABEL: @swap(
// CHECK-NEXT:    %[[A:.+]] = kiln.read @a
// CHECK-NEXT:    %[[B:.+]] = kiln.read @b
// CHECK-NEXT:    kiln.write @a, %[[B]]
// CHECK-NEXT:    kiln.write @b, %[[A]]
func.func @swap() {
  %a = kiln.read @a : !v
  %b = kiln.read @b : !v
  kiln.write @a, %b : !v
  kiln.write @b, %a : !v
  return
}

// CHECK-LABEL: @restored(
// CHECK-NEXT:    return
func.func @restored(%v: !v) {
  %a = kiln.read @a : !v
  kiln.write @a, %v : !v
  kiln.write @a, %a : !v
  return
}

// CHECK-LABEL: @in_branch(
// CHECK-SAME:    %[[V:[a-z0-9]+]]: !kiln.tensor<[4], f32>
// CHECK-NEXT:    %[[A:.+]] = kiln.read @a
// CHECK-NEXT:    %[[NEW:.+]] = kiln.if
// CHECK-NEXT:      kiln.yield %[[V]]
// CHECK-NEXT:    } else {
// CHECK-NEXT:      kiln.yield %[[A]]
// CHECK:         kiln.write @a, %[[NEW]]
func.func @in_branch(%c: !b, %v: !v) {
  kiln.if %c : (!b) -> () {
    kiln.write @a, %v : !v
    kiln.yield
  } else {
    kiln.yield
  }
  return
}

// Only the variable that changes is carried, and it goes before the rows.
// CHECK-LABEL: @in_scan(
// CHECK-NEXT:    %[[A:.+]] = kiln.read @a
// CHECK-NEXT:    %[[B:.+]] = kiln.read @b
// CHECK-NEXT:    %[[R:.+]]:2 = kiln.scan n carry(%[[A]]) over(%{{[a-z0-9]+}})
// CHECK-NEXT:    ^bb0(%[[NOW:[a-z0-9]+]]: {{.*}}, %[[ROW:[a-z0-9]+]]:
// CHECK-NEXT:      %[[SUM:.+]] = kiln.add %[[NOW]], %[[B]]
// CHECK-NEXT:      kiln.yield %[[SUM]], %[[ROW]]
// CHECK:         kiln.write @a, %[[R]]#0
// CHECK-NEXT:    return %[[R]]#1
func.func @in_scan(%x: !x) -> !x {
  %0 = kiln.scan n carry() over(%x) : (!x) -> !x {
  ^body(%row: !kiln.tensor<[], f32>):
    %a = kiln.read @a : !v
    %b = kiln.read @b : !v
    %sum = kiln.add %a, %b : !v
    kiln.write @a, %sum : !v
    kiln.yield %row : !kiln.tensor<[], f32>
  }
  return %0 : !x
}
