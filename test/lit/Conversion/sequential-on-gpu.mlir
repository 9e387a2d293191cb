// RUN: kiln-opt %s --kiln-fuse --kiln-to-sched | kiln-opt | FileCheck %s --implicit-check-not=scf.for

#gpu = loc(fused<"gpu:0">["node"])
!t = !kiln.tensor<[3, n], f32>
!order = !kiln.tensor<[3, n], i64>

// A GPU gets what these ops mean, not loops that fix the order of the work.
// CHECK:      sched.argsort %{{.+}}[%c3, %{{.+}}] into
// CHECK:        sched.yield %{{.+}} : i32
// CHECK:      sched.scatter %{{.+}} at %{{.+}} below
// CHECK:        %[[LARGER:.+]] = arith.maximumf
// CHECK-NEXT:   sched.yield %[[LARGER]]
// CHECK:      %[[ZERO:.+]] = arith.constant -0.000000e+00 : f32
// CHECK-NEXT: sched.cumulate %{{.+}} from %[[ZERO]]
func.func @run(%x: !t) -> !t {
  %order = kiln.argsort %x : !t -> !order loc(#gpu)
  %moved = kiln.scatter %x[%order], %x with max along 1 batch 1 : (!t, !order, !t) -> !t loc(#gpu)
  %y = kiln.cumulate add %moved along 1 : !t loc(#gpu)
  return %y : !t
}
