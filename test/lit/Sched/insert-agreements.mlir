// RUN: kiln-opt %s --sched-insert-agreements --sched-elide-copies | FileCheck %s

!t = !kiln.tensor<[8], f32>
!b = !sched.buffer<[8], f32>
!flag = !sched.buffer<[], i1>

func.func private @kernel(memref<?xf32>, memref<?xf32>)

// The exchange is in place. Only the update after the agreement is too.
// CHECK-LABEL: func.func @step
// CHECK:         %[[EARLY:.+]] = sched.variable 0
// CHECK:         %[[LATE:.+]] = sched.variable 1
// CHECK:         sched.launch @kernel(%arg0) into %[[SUM:[a-z0-9]+]]
// CHECK-NEXT:    sched.exchange_start 0{{ ?}}(%[[SUM]])
// CHECK-NEXT:    sched.launch @kernel(%arg0) into %[[NEW:[a-z0-9]+]]
// CHECK-NEXT:    sched.check
// CHECK-NEXT:    sched.exchange_agree {{[1-9]}}
// CHECK-NEXT:    sched.exchange_wait 0
// CHECK-NEXT:    sched.launch @kernel(%[[SUM]]) into %[[LATE]]
// CHECK-NEXT:    sched.copy %[[NEW]] to %[[EARLY]]
func.func @step(%x: !b, %isFine: !flag) {
  %early = sched.variable 0 : !b
  %late = sched.variable 1 : !b
  %share = sched.alloc : !b
  %sum = sched.alloc : !b
  %newEarly = sched.alloc : !b
  %newLate = sched.alloc : !b
  sched.launch @kernel(%x) into %share sizes [] reusable [] : (!b) -> !b
  sched.copy %share to %sum bytes 32 : !b, !b
  sched.exchange_start 0 (%sum) kinds [0] as [!t] : !b
  sched.launch @kernel(%x) into %newEarly sizes [] reusable [] : (!b) -> !b
  sched.check %isFine else "no" [] : !flag
  sched.exchange_wait 0 (%sum) : !b
  sched.launch @kernel(%sum) into %newLate sizes [] reusable [] : (!b) -> !b
  sched.copy %newEarly to %early bytes 32 : !b, !b
  sched.copy %newLate to %late bytes 32 : !b, !b
  return
}

// CHECK-LABEL: func.func @local
// CHECK-NOT:     sched.exchange_agree
func.func @local(%isFine: !flag) {
  sched.check %isFine else "no" [] : !flag
  return
}
