// RUN: kiln-opt %s --kiln-check-numerics | FileCheck %s

!vector = !kiln.tensor<[n], f32>

// Only what leaves a node is checked, and a view of that needs no check.
// CHECK-LABEL: func.func @between_nodes(
// CHECK:         "the input 'x' holds a NaN
// CHECK:         "the input 'x' holds an infinity
// CHECK:         kiln.log
// CHECK-NEXT:    %[[EXP:.+]] = kiln.exp
// CHECK-NEXT:    %[[SIZES:.+]] = kiln.abs %[[EXP]]
// CHECK-NEXT:    kiln.reduce max %[[SIZES]]
// CHECK:         "its result holds a NaN
// CHECK:         "its result holds an infinity
// CHECK-NEXT:    kiln.reshape
// CHECK-NEXT:    kiln.neg
// CHECK:         "the gradient of this node holds a NaN
func.func @between_nodes(%x: !vector {kiln.name = "x"}) -> !kiln.tensor<[n, 1], f32> {
  %log = kiln.log %x : !vector loc("a")
  %exp = kiln.exp %log : !vector loc("a")
  %column = kiln.reshape %exp : !vector -> !kiln.tensor<[n, 1], f32> loc("b")
  %y = kiln.neg %column : !kiln.tensor<[n, 1], f32> loc(fused<"backward">["c"])
  return %y : !kiln.tensor<[n, 1], f32>
}

// A constant's infinity may pass. It excuses later nodes only if it does.
// CHECK-LABEL: func.func @masked(
// CHECK:         kiln.select
// CHECK-NEXT:    kiln.add
// CHECK:         "its result holds a NaN
// CHECK-NOT:     kiln.check
// CHECK:         %[[WAS_INFINITE:.+]] = kiln.compare eq
// CHECK-NEXT:    kiln.mul
// CHECK:         %[[PASSES:.+]] = kiln.or %{{.+}}, %[[WAS_INFINITE]]
// CHECK-NEXT:    kiln.check %[[PASSES]] else "its result holds an infinity
func.func @masked(%x: !vector, %hide: !kiln.tensor<[n], i1>) -> !vector {
  %infinity = kiln.constant 0xFF800000 : f32 -> !vector
  %mask = kiln.select %hide, %infinity, %x : !vector loc("a")
  %sum = kiln.add %x, %mask : !vector loc("b")
  %y = kiln.mul %sum, %x : !vector loc("c")
  return %y : !vector
}
