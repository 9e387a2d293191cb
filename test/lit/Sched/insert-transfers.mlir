// RUN: kiln-opt %s --sched-insert-transfers | FileCheck %s

!b = !sched.buffer<[8], f32>
!rows = !sched.buffer<[3, 8], f32>
!flag = !sched.buffer<[], i1>

func.func private @k(memref<?xf32>, memref<?xf32>)

// CHECK-LABEL: func.func @once_for_each_device
// CHECK-DAG:     %[[ON1:.+]] = sched.alloc on gpu 1
// CHECK-DAG:     sched.constant "w" on gpu 0
// CHECK:         sched.launch @k(%{{.+}}) into %[[A:[0-9]+]]
// CHECK-NEXT:    sched.send 1, %[[A]] to
// CHECK-NEXT:    sched.send 0, %[[A]] to %[[ON1]]
// CHECK-NEXT:    sched.launch @k(%[[A]])
// CHECK-NEXT:    sched.recv 0, %[[A]] to %[[ON1]]
// CHECK-NEXT:    sched.launch @k(%[[ON1]])
// CHECK-NEXT:    sched.launch @k(%[[ON1]])
// CHECK-NEXT:    sched.recv 1
// CHECK-NEXT:    sched.launch
// CHECK-NEXT:    return
func.func @once_for_each_device(%out: !b {sched.output}) {
  %a = sched.alloc on gpu 0 : !b
  %b = sched.alloc on gpu 0 : !b
  %c = sched.alloc on gpu 1 : !b
  %w = sched.constant "w" : !b
  sched.launch @k(%w) into %a sizes [] reusable [] : (!b) -> !b
  sched.launch @k(%a) into %b sizes [] reusable [] : (!b) -> !b
  sched.launch @k(%a) into %c sizes [] reusable [] : (!b) -> !b
  sched.launch @k(%a) into %c sizes [] reusable [] : (!b) -> !b
  sched.launch @k(%a) into %out sizes [] reusable [] : (!b) -> !b
  return
}

// What the loop only reads crosses before it, whole. What it writes crosses on
// each trip, although it had crossed before.
// CHECK-LABEL: func.func @loop
// CHECK:         sched.recv 1, %arg0 to %[[ROWS:[0-9]+]]
// CHECK-NEXT:    sched.for
// CHECK-NEXT:      sched.send 2
// CHECK-NEXT:      sched.row %[[ROWS]]
// CHECK-NEXT:      sched.launch
// CHECK:           sched.recv 2
func.func @loop(%x: !rows) {
  %a = sched.alloc on gpu 0 : !b
  %b = sched.alloc on gpu 0 : !b
  %state = sched.alloc : !b
  sched.launch @k(%state) into %b sizes [] reusable [] : (!b) -> !b
  sched.for "i" below 3 {
    %row = sched.row %x[i] : (!rows) -> !b
    sched.launch @k(%row) into %a sizes [] reusable [] : (!b) -> !b
    sched.launch @k(%state) into %b sizes [] reusable [] : (!b) -> !b
    sched.launch @k(%b) into %state sizes [] reusable [] : (!b) -> !b
  }
  return
}

// CHECK-LABEL: func.func @branch
// CHECK:         sched.send 0, %arg2
// CHECK:         sched.if
// CHECK-NEXT:      sched.send 1, %arg1
// CHECK-NOT:     sched.send
// CHECK:         return
func.func @branch(%flag: !flag, %x: !b, %y: !b) {
  %a = sched.alloc on gpu 0 : !b
  sched.if %flag : !flag {
    sched.launch @k(%x) into %a sizes [] reusable [] : (!b) -> !b
    sched.launch @k(%y) into %a sizes [] reusable [] : (!b) -> !b
  } else {
  ^bb0:
  }
  sched.launch @k(%y) into %a sizes [] reusable [] : (!b) -> !b
  return
}
