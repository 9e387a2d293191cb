// RUN: kiln-opt %s --sched-bucket-exchanges=bucket-bytes=64 | FileCheck %s

!t = !kiln.tensor<[8], f32>
!b = !sched.buffer<[8], f32>

func.func private @kernel(memref<?xf32>, memref<?xf32>)

// Gradients are made as c, b, a but exchanged as a, b, c. Two fill a bucket,
// which overlaps the kernel that makes the third.
// CHECK-LABEL: func.func @gradients
// CHECK:         sched.launch @kernel(%{{.+}}) into %[[C:[a-z0-9]+]]
// CHECK-NEXT:    sched.launch @kernel(%{{.+}}) into %[[B:[a-z0-9]+]]
// CHECK-NEXT:    sched.copy %[[C]] to %[[SUMC:[a-z0-9]+]]
// CHECK-NEXT:    sched.copy %[[B]] to %[[SUMB:[a-z0-9]+]]
// CHECK-NEXT:    sched.exchange_start 0{{ ?}}(%[[SUMC]], %[[SUMB]]) kinds [1, 0]
// CHECK-NEXT:    sched.launch @kernel(%{{.+}}) into %[[A:[a-z0-9]+]]
// CHECK-NEXT:    sched.copy %[[A]] to %[[SUMA:[a-z0-9]+]]
// CHECK-NEXT:    sched.exchange_start 1{{ ?}}(%[[SUMA]])
// CHECK-NEXT:    sched.exchange_wait 0
// CHECK-NEXT:    sched.launch @kernel(%[[SUMB]])
// CHECK-NEXT:    sched.launch @kernel(%[[SUMC]])
// CHECK-NEXT:    sched.exchange_wait 1
// CHECK-NEXT:    sched.launch @kernel(%[[SUMA]])
func.func @gradients(%x: !b, %y: !b {sched.output}) {
  %a = sched.alloc : !b
  %b = sched.alloc : !b
  %c = sched.alloc : !b
  %sumA = sched.alloc : !b
  %sumB = sched.alloc : !b
  %sumC = sched.alloc : !b
  sched.launch @kernel(%x) into %c sizes [] reusable [] : (!b) -> !b
  sched.launch @kernel(%x) into %b sizes [] reusable [] : (!b) -> !b
  sched.launch @kernel(%x) into %a sizes [] reusable [] : (!b) -> !b
  sched.copy %a to %sumA bytes 32 : !b, !b
  sched.exchange_start 0 (%sumA) kinds [0] as [!t] : !b
  sched.exchange_wait 0 (%sumA) : !b
  sched.copy %b to %sumB bytes 32 : !b, !b
  sched.exchange_start 1 (%sumB) kinds [0] as [!t] : !b
  sched.exchange_wait 1 (%sumB) : !b
  sched.copy %c to %sumC bytes 32 : !b, !b
  sched.exchange_start 2 (%sumC) kinds [1] as [!t] : !b
  sched.exchange_wait 2 (%sumC) : !b
  sched.launch @kernel(%sumB) into %y sizes [] reusable [] : (!b) -> !b
  sched.launch @kernel(%sumC) into %y sizes [] reusable [] : (!b) -> !b
  sched.launch @kernel(%sumA) into %y sizes [] reusable [] : (!b) -> !b
  return
}

// An exchange of another's result cannot share its bucket.
// CHECK-LABEL: func.func @chain
// CHECK:         sched.exchange_start 0
// CHECK-NEXT:    sched.exchange_wait 0
// CHECK-NEXT:    sched.copy
// CHECK-NEXT:    sched.exchange_start 1
// CHECK-NEXT:    sched.exchange_wait 1
// CHECK-NEXT:    sched.launch
func.func @chain(%x: !b, %y: !b {sched.output}) {
  %first = sched.alloc : !b
  %second = sched.alloc : !b
  sched.copy %x to %first bytes 32 : !b, !b
  sched.exchange_start 0 (%first) kinds [0] as [!t] : !b
  sched.exchange_wait 0 (%first) : !b
  sched.copy %first to %second bytes 32 : !b, !b
  sched.exchange_start 1 (%second) kinds [0] as [!t] : !b
  sched.exchange_wait 1 (%second) : !b
  sched.launch @kernel(%second) into %y sizes [] reusable [] : (!b) -> !b
  return
}
