// RUN: kiln-opt %s --sched-elide-copies | FileCheck %s

!b = !sched.buffer<[8], f32>

func.func private @kernel(memref<?xf32>, memref<?xf32>)

// Two variables swap: the first one's old value is needed after its new one is
// made, so that copy stays.
// CHECK-LABEL: func.func @swap
// CHECK:         %[[A:.+]] = sched.variable 0
// CHECK:         %[[B:.+]] = sched.variable 1
// CHECK:         sched.launch @kernel(%[[B]]) into %[[NEW:[a-z0-9]+]]
// CHECK-NEXT:    sched.launch @kernel(%[[A]]) into %[[B]]
// CHECK-NEXT:    sched.copy %[[NEW]] to %[[A]]
// CHECK-NEXT:    return
func.func @swap() {
  %a = sched.variable 0 : !b
  %b = sched.variable 1 : !b
  %newA = sched.alloc : !b
  %newB = sched.alloc : !b
  sched.launch @kernel(%b) into %newA sizes [] reusable [0] : (!b) -> !b
  sched.launch @kernel(%a) into %newB sizes [] reusable [0] : (!b) -> !b
  sched.copy %newA to %a bytes 32 : !b, !b
  sched.copy %newB to %b bytes 32 : !b, !b
  return
}

// A kernel that reads out of step, as a transpose does, cannot work in place.
// CHECK-LABEL: func.func @out_of_step
// CHECK:         sched.copy
func.func @out_of_step() {
  %a = sched.variable 0 : !b
  %new = sched.alloc : !b
  sched.launch @kernel(%a) into %new sizes [] reusable [] : (!b) -> !b
  sched.copy %new to %a bytes 32 : !b, !b
  return
}
