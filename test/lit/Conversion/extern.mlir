// RUN: kiln-opt %s --kiln-fuse --kiln-to-sched --sched-insert-transfers --sched-elide-copies | kiln-opt | FileCheck %s

!vector = !kiln.tensor<[n], f32>
!scalar = !kiln.tensor<[], f32>

// The function runs on the host, between a GPU's kernels.
// CHECK-LABEL: func.func @between_kernels(
// CHECK:         sched.launch @{{.+}} into %[[NEGATED:[0-9]+]]
// CHECK:         sched.recv {{[0-9]+}}, %[[NEGATED]] to %[[INPUT:[0-9]+]]
// CHECK-NEXT:    sched.call "split"(%[[INPUT]]) into(%[[FIRST:[0-9]+]], %[[SECOND:[0-9]+]])
// CHECK-NEXT:    sched.send {{[0-9]+}}, %[[SECOND]] to
func.func @between_kernels(%x: !vector) -> (!vector {kiln.name = "y"}) {
  %negated = kiln.neg %x : !vector loc(fused<"gpu:0">["a"])
  %first, %second = kiln.extern "split"(%negated) : (!vector) -> (!scalar, !vector)
  %y = kiln.exp %second : !vector loc(fused<"gpu:0">["b"])
  return %y : !vector
}

kiln.variable @total : !scalar = dense<0.0> : tensor<f32>

// The function may fail, so the variable is not updated in place before it.
// CHECK-LABEL: func.func @before_a_write(
// CHECK:         sched.launch @{{.+}} into %[[NEXT:[0-9]+]]
// CHECK:         sched.call "observe"
// CHECK:         sched.copy %[[NEXT]] to
func.func @before_a_write(%x: !scalar) {
  %total = kiln.read @total : !scalar
  %next = kiln.add %total, %x : !scalar
  kiln.extern "observe"(%x) : (!scalar) -> ()
  kiln.write @total, %next : !scalar
  return
}
