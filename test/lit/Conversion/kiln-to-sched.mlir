// RUN: kiln-opt %s --split-input-file --kiln-fuse --kiln-to-sched --mlir-print-local-scope | FileCheck %s

!x = !kiln.tensor<[batch, seq, 8], f32>
!w = !kiln.tensor<[8, 8], f32>

// Equal kernels are emitted once, and batch and sequence are one loop.
// CHECK-LABEL: func.func @layers(
// CHECK-SAME:    %[[X:[a-z0-9]+]]: !sched.buffer<[batch, seq, 8], f32>,
// CHECK-SAME:    %[[W:[a-z0-9]+]]: !sched.buffer<[8, 8], f32>,
// CHECK-SAME:    %[[Y:[a-z0-9]+]]: !sched.buffer<[batch, seq, 8], f32> {sched.output})
// CHECK-NEXT:    %[[H:.+]] = sched.alloc
// CHECK-NEXT:    kiln.require le seq, 512
// CHECK-NEXT:    sched.launch @[[DOT:.+]](%[[X]], %[[W]]) into %[[H]] sizes [batch*seq] reusable []
// CHECK-NEXT:    sched.launch @[[DOT]](%[[H]], %[[W]]) into %[[Y]] sizes [batch*seq]
// CHECK:       func.func private @[[DOT]]
// CHECK:         iterator_types = ["parallel", "parallel", "reduction"]
// CHECK:         arith.mulf {{.+}} fastmath<contract>
// CHECK-NOT:   func.func
func.func @layers(%x: !x, %w: !w) -> !x {
  %h = kiln.dot %x, %w : (!x, !w) -> !x
  kiln.require le seq, 512 else "too long" []
  %y = kiln.dot %h, %w : (!x, !w) -> !x
  return %y : !x
}

// -----

!x = !kiln.tensor<[6, 10], f32>
!t = !kiln.tensor<[10, 6], f32>
!y = !kiln.tensor<[3, 6], f32>

// Views become strides. Only an input that is read in step may be overwritten.
// CHECK-LABEL: func.func @views
// CHECK:         reusable [1]
// CHECK:         memref.reinterpret_cast %{{.+}} to offset: [9], sizes: [3, 6], strides: [-2, 10]
func.func @views(%x: !x, %z: !y) -> !y {
  %t = kiln.transpose %x by [1, 0] : !x -> !t
  %s = kiln.slice %t from [9, 0] step [-2, 1] : !t -> !y
  %y = kiln.add %s, %z : !y
  return %y : !y
}

// -----

!a = !kiln.tensor<[n, 3], f32>
!b = !kiln.tensor<[n, 5], f32>
!y = !kiln.tensor<[n, 8], f32>

// Each operand of a concat is computed straight into its place.
// CHECK-LABEL: func.func @concat
// CHECK-NOT:     sched.alloc
// CHECK:         sched.launch @{{.+}} into %[[Y:[a-z0-9]+]]
// CHECK-NEXT:    sched.launch @{{.+}} into %[[Y]]
// CHECK:         math.exp
// CHECK:         memref.reinterpret_cast %{{.+}} to offset: [3], sizes: [%{{.+}}, 5], strides: [8, 1]
func.func @concat(%a: !a, %b: !b) -> !y {
  %e = kiln.exp %b : !b
  %y = kiln.concat %a, %e along 1 : (!a, !b) -> !y
  return %y : !y
}

// -----

!x = !kiln.tensor<[1, 9, 16], f32>
!y = !kiln.tensor<[1, 5, 16], f32>

// Padding is the identity of the reduction.
// CHECK-LABEL: func.func @pool
// CHECK:         %[[LOWEST:.+]] = arith.constant 0xFF800000 : f32
// CHECK:         tensor.pad %{{.+}} low[0, 1] high[0, 1]
// CHECK:         affine_map<(d0, d1, d2) -> (d1, d0 * 2 + d2)>
// CHECK:         arith.maximumf
func.func @pool(%x: !x) -> !y {
  %y = kiln.pool max %x sizes [3] strides [2] dilations [1] low [1] high [1] : (!x) -> !y
  return %y : !y
}

// -----

!x = !kiln.tensor<[4, n], f32>
!row = !kiln.tensor<[4], f32>

// The exponential is computed once, and kept in the output between stages.
// CHECK-LABEL: func.func @keeps_reduced_value
// CHECK:         %{{.+}}:2 = linalg.generic
// CHECK:           math.exp
// CHECK-NOT:       math.exp
func.func @keeps_reduced_value(%x: !x) -> !x {
  %exp = kiln.exp %x : !x
  %sum = kiln.reduce add %exp along [1] : !x -> !row
  %wide = kiln.broadcast %sum along [1] : !row -> !x
  %y = kiln.div %exp, %wide : !x
  return %y : !x
}
