// RUN: kiln-opt %s --sched-plan-memory | FileCheck %s

!big = !sched.buffer<[100], f32>
!small = !sched.buffer<[10], f32>
!open = !sched.buffer<[n, 8], f32>

func.func private @kernel(memref<?xf32>, memref<?xf32>)

// 400 bytes round up to 448. The third buffer takes the first one's place.
// CHECK-LABEL: func.func @chain
// CHECK-NEXT:    %[[A:.+]] = sched.place at 0 : !sched.buffer<[100], f32>
// CHECK-NEXT:    %[[C:.+]] = sched.place at 0 : !sched.buffer<[100], f32>
// CHECK-NEXT:    %[[B:.+]] = sched.place at 448 : !sched.buffer<[10], f32>
// CHECK:         sched.launch @kernel(%[[A]]) into %[[B]]
// CHECK-NEXT:    sched.launch @kernel(%[[B]]) into %[[C]]
func.func @chain(%x: !big, %y: !big {sched.output}) {
  %a = sched.alloc : !big
  sched.launch @kernel(%x) into %a sizes [] reusable [] : (!big) -> !big
  %b = sched.alloc : !small
  sched.launch @kernel(%a) into %b sizes [] reusable [] : (!big) -> !small
  %c = sched.alloc : !big
  sched.launch @kernel(%b) into %c sizes [] reusable [] : (!small) -> !big
  sched.launch @kernel(%c) into %y sizes [] reusable [] : (!big) -> !big
  return
}

// An input of the call is never overwritten, nor a buffer that is read later.
// CHECK-LABEL: func.func @in_place
// CHECK-NEXT:    %[[A:.+]] = sched.place at 0
// CHECK-NEXT:    %[[C:.+]] = sched.place at 448
// CHECK-NEXT:    sched.launch @kernel(%{{.+}}) into %[[A]]
// CHECK-NEXT:    sched.launch @kernel(%[[A]]) into %[[A]]
// CHECK-NEXT:    sched.launch @kernel(%[[A]]) into %[[C]]
func.func @in_place(%x: !big, %y: !big {sched.output}, %z: !big {sched.output}) {
  %a = sched.alloc : !big
  sched.launch @kernel(%x) into %a sizes [] reusable [0] : (!big) -> !big
  %b = sched.alloc : !big
  sched.launch @kernel(%a) into %b sizes [] reusable [0] : (!big) -> !big
  %c = sched.alloc : !big
  sched.launch @kernel(%b) into %c sizes [] reusable [0] : (!big) -> !big
  sched.launch @kernel(%b) into %y sizes [] reusable [0] : (!big) -> !big
  sched.launch @kernel(%c) into %z sizes [] reusable [0] : (!big) -> !big
  return
}

// A buffer above one of symbolic size finds its offset at run time.
// CHECK-LABEL: func.func @symbolic
// CHECK-NEXT:    %[[A:.+]] = sched.place at 0 : !sched.buffer<[n, 8], f32>
// CHECK-NEXT:    sched.place at 0 after(%[[A]] : !sched.buffer<[n, 8], f32>) : !sched.buffer<[10], f32>
func.func @symbolic(%x: !open, %y: !small {sched.output}) {
  %a = sched.alloc : !open
  sched.launch @kernel(%x) into %a sizes [] reusable [] : (!open) -> !open
  %b = sched.alloc : !small
  sched.launch @kernel(%a) into %b sizes [] reusable [] : (!open) -> !small
  sched.launch @kernel(%b) into %y sizes [] reusable [] : (!small) -> !small
  return
}

// A buffer from before a loop lives through all of it, so the kernel that reads
// it last in a trip may not overwrite it.
// CHECK-LABEL: func.func @loop
// CHECK-NEXT:    %[[A:.+]] = sched.place at 0
// CHECK-NEXT:    %[[B:.+]] = sched.place at 448
// CHECK-NEXT:    %[[C:.+]] = sched.place at 896
// CHECK:         sched.launch @kernel(%[[A]]) into %[[B]]
func.func @loop(%x: !big, %y: !big {sched.output}) {
  %a = sched.alloc : !big
  %b = sched.alloc : !big
  %c = sched.alloc : !big
  sched.launch @kernel(%x) into %a sizes [] reusable [] : (!big) -> !big
  sched.for "i" below 3 {
    sched.launch @kernel(%a) into %b sizes [] reusable [0] : (!big) -> !big
    sched.launch @kernel(%b) into %c sizes [] reusable [] : (!big) -> !big
    sched.launch @kernel(%c) into %y sizes [] reusable [] : (!big) -> !big
  }
  return
}

// A buffer follows only its neighbours below, which follow the rest.
// CHECK-LABEL: func.func @stack
// CHECK-NEXT:    %[[A:.+]] = sched.place at 0 :
// CHECK-NEXT:    %[[B:.+]] = sched.place at 0 after(%[[A]] :
// CHECK-NEXT:    sched.place at 0 after(%[[B]] :
func.func @stack(%x: !open, %y: !open {sched.output}) {
  %a = sched.alloc : !open
  %b = sched.alloc : !open
  %c = sched.alloc : !open
  sched.launch @kernel(%x) into %a sizes [] reusable [] : (!open) -> !open
  sched.launch @kernel(%a) into %b sizes [] reusable [] : (!open) -> !open
  sched.launch @kernel(%b) into %c sizes [] reusable [] : (!open) -> !open
  sched.launch @kernel(%a) into %y sizes [] reusable [] : (!open) -> !open
  return
}
