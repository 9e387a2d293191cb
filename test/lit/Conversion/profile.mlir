// RUN: kiln-opt %s --kiln-fuse --kiln-to-sched=profile --mlir-print-local-scope | FileCheck %s
// RUN: kiln-opt %s --kiln-fuse --kiln-to-sched | FileCheck %s --check-prefix=PLAIN

// PLAIN-NOT: sched.flops

!x = !kiln.tensor<[batch, 8], f32>
!w = !kiln.tensor<[8, 5], f32>
!y = !kiln.tensor<[batch, 5], f32>
!z = !kiln.tensor<[batch, 13], f32>

// A row takes 2*8*5 + 5 operations and 4*(8 + 5) bytes. The weights take 160.
// CHECK-LABEL: func.func @layer(
// CHECK:         sched.launch
// CHECK-SAME:      sched.bytes = #kiln.dim<52*batch + 160>, sched.flops = #kiln.dim<85*batch>, sched.nodes = ["product", "squash"]
func.func @layer(%x: !x, %w: !w) -> !y {
  %h = kiln.dot %x, %w : (!x, !w) -> !y loc("product")
  %y = kiln.tanh %h : !y loc("squash")
  return %y : !y
}

// CHECK-LABEL: func.func @pieces(
// CHECK:         sched.launch {{.+}} {sched.bytes = #kiln.dim<104*batch>, sched.flops = #kiln.dim<0>,
// CHECK-NEXT:    sched.launch {{.+}} sched.continues
func.func @pieces(%x: !x, %y: !y) -> !z {
  %z = kiln.concat %x, %y along 1 : (!x, !y) -> !z
  return %z : !z
}
