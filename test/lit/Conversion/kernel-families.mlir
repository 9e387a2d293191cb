// RUN: kiln-opt %s --split-input-file --kiln-fuse --kiln-to-sched=max-variants=1 | FileCheck %s

!x = !kiln.tensor<[n, 8], f32>

// Two kernels have their factors built in, and the third serves all the rest.
// The bound, which never differs, stays a constant.
// CHECK-LABEL: func.func @scalars(
// CHECK-SAME:    %[[X:[a-z0-9]+]]:
// CHECK-NEXT:    sched.launch @map_0(%[[X]])
// CHECK-NEXT:    sched.launch @map_1(%[[X]])
// CHECK-NEXT:    %[[C:.+]] = sched.constant {{.+}} : !sched.buffer<[], f32>
// CHECK-NEXT:    sched.launch @map_2(%[[X]], %[[C]])
// CHECK-NEXT:    %[[D:.+]] = sched.constant
// CHECK-NEXT:    sched.launch @map_2(%[[X]], %[[D]])
// CHECK:       func.func private @map_2
// CHECK:         arith.constant 7.0
// CHECK-NOT:   func.func
func.func @scalars(%x: !x) -> (!x, !x, !x, !x) {
  %bound = kiln.constant 7.0 : f32 -> !x
  %two = kiln.constant 2.0 : f32 -> !x
  %three = kiln.constant 3.0 : f32 -> !x
  %four = kiln.constant 4.0 : f32 -> !x
  %five = kiln.constant 5.0 : f32 -> !x
  %a = kiln.mul %x, %two : !x
  %b = kiln.mul %x, %three : !x
  %c = kiln.mul %x, %four : !x
  %d = kiln.mul %x, %five : !x
  %e = kiln.min %a, %bound : !x
  %f = kiln.min %b, %bound : !x
  %g = kiln.min %c, %bound : !x
  %h = kiln.min %d, %bound : !x
  return %e, %f, %g, %h : !x, !x, !x, !x
}

// -----

!x = !kiln.tensor<[2, 8], f32>
!y = !kiln.tensor<[2, 32], f32>

// CHECK-LABEL: func.func @offsets(
// CHECK-NEXT:    sched.launch @concat_0({{.+}} sizes []
// CHECK-NEXT:    sched.launch @concat_1({{.+}} sizes []
// CHECK-NEXT:    sched.launch @concat_2({{.+}} sizes [16]
// CHECK-NEXT:    sched.launch @concat_2({{.+}} sizes [24]
func.func @offsets(%x: !x) -> !y {
  %y = kiln.concat %x, %x, %x, %x along 1 : (!x, !x, !x, !x) -> !y
  return %y : !y
}
