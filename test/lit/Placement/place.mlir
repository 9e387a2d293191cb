// RUN: kiln-opt %s --kiln-place --split-input-file --mlir-print-debuginfo \
// RUN:   --mlir-print-local-scope | FileCheck %s

!m = !kiln.tensor<[512, 512], f32>

// A cheap op between two on the host is not worth two transfers, and a matmul
// is.
// CHECK-LABEL: func.func @between
// CHECK: <"cpu">["first"]
// CHECK: <"cpu">["cheap"]
// CHECK: <"cpu">["second"]
// CHECK: <"gpu:0">["costly"]
// CHECK: <"cpu">["third"]
func.func @between(%x: !m) -> !m
    attributes {kiln.devices = {first = "cpu", second = "cpu", third = "cpu"}} {
  %0 = kiln.neg %x : !m loc("first")
  %1 = kiln.abs %0 : !m loc("cheap")
  %2 = kiln.exp %1 : !m loc("second")
  %3 = kiln.dot %2, %2 : (!m, !m) -> !m loc("costly")
  %4 = kiln.tanh %3 : !m loc("third")
  return %4 : !m
}

// -----

!m = !kiln.tensor<[64, 64], f32>
!i = !kiln.tensor<[], i64>
!b = !kiln.tensor<[], i1>

// CHECK-LABEL: func.func @counted_loop
// CHECK: <"cpu">["start"]
// CHECK: <"gpu:0">["work"]
// CHECK: <"cpu">["next"]
// CHECK: <"cpu">["more"]
func.func @counted_loop(%x: !m, %n: !i) -> !m {
  %zero = kiln.constant 0 : i64 -> !i
  %one = kiln.constant 1 : i64 -> !i
  %go = kiln.compare lt %zero, %n : !i loc("start")
  %r:2 = kiln.while %go carry(%zero, %x) : (!b, !i, !m) -> (!i, !m) {
  ^bb0(%i: !i, %y: !m):
    %z = kiln.tanh %y : !m loc("work")
    %j = kiln.add %i, %one : !i loc("next")
    %more = kiln.compare lt %j, %n : !i loc("more")
    kiln.yield %more, %j, %z : !b, !i, !m
  }
  return %r#1 : !m
}

// -----

!v = !kiln.tensor<[64], f32>
!s = !kiln.tensor<[], f32>

// The cut goes after the sum, where the tensor is smallest. Work with no
// constraint joins its neighbour's GPU, and a variable follows its users.
// CHECK: kiln.variable @w {{.*}} loc(fused<"gpu:1">
// CHECK: <"gpu:1">["a"]
// CHECK: <"gpu:1">["sum"]
// CHECK: <"gpu:0">["b"]
kiln.variable @w : !v = dense<1.0> : tensor<f32>
func.func @two_gpus(%x: !v) -> !s
    attributes {kiln.devices = {a = "gpu:1", b = "gpu:0"}} {
  %w = kiln.read @w : !v
  %0 = kiln.mul %x, %w : !v loc("a")
  %1 = kiln.reduce add %0 along [0] : !v -> !s loc("sum")
  %2 = kiln.exp %1 : !s loc("b")
  return %2 : !s
}

// -----

!v = !kiln.tensor<[64], f32>

// "any" may be on any GPU. Colocation gives way where devices disagree.
// CHECK-LABEL: func.func @colocated
// CHECK: <"gpu:2">["pinned"]
// CHECK: <"gpu:2">["free"]
// CHECK: <"gpu:2">["any"]
// CHECK: <"cpu">["host"]
func.func @colocated(%x: !v) -> (!v, !v, !v, !v) attributes {
    kiln.devices = {pinned = "gpu:2", any = "gpu", host = "cpu"},
    kiln.colocated = [["free", "any", "pinned", "host"]]} {
  %0 = kiln.neg %x : !v loc("pinned")
  %1 = kiln.abs %x : !v loc("free")
  %2 = kiln.exp %x : !v loc("any")
  %3 = kiln.log %x : !v loc("host")
  return %0, %1, %2, %3 : !v, !v, !v, !v
}
