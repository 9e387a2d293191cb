// RUN: kiln-opt %s --split-input-file --kiln-fuse --kiln-to-sched --sched-plan-memory --kiln-generate-gpu | FileCheck %s
// RUN: not kiln-opt %s --split-input-file --kiln-generate-gpu=gpu=sm_35 2>&1 | FileCheck %s --check-prefix=CHIP

// CHIP: --gpu 'sm_35' is not a chip that kiln knows

// A kernel for the CPU is left alone.
// CHECK:      func.func private @map_0(%
// CHECK-NOT:  gpu.module
// CHECK:      // -----
!t = !kiln.tensor<[8], f32>
func.func @on_host(%x: !t) -> !t {
  %y = kiln.neg %x : !t
  return %y : !t
}

// -----

// An open size needs vectors, scalars and 64-bit indices, which the launcher
// chooses among and knows by their numbers.
// CHECK:      func.func private @map_0__node({{.*}}) attributes {sched.gpu, sched.launcher = @map_0__node.launch}{{$}}
// CHECK:      gpu.func @map_0_points_x4__node({{.*}}!llvm.ptr<1>{{.*}} kernel
// CHECK-SAME:   sched.threads = 256
// CHECK:        llvm.load {{.+}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
// CHECK:      gpu.func @map_0_points__node(
// CHECK-NOT:    vector<
// CHECK:      gpu.func @map_0_points_wide__node(
// CHECK:        gpu.grid_dim x
// CHECK:      llvm.func internal @map_0__node.launch(%[[CONTEXT:.+]]: !llvm.ptr, %{{.+}}: !llvm.ptr, %[[GPU:.+]]: i64)
// CHECK:        llvm.ptrtoint
// CHECK:        llvm.call %{{.+}}(%[[CONTEXT]], %[[GPU]], %c0_i64,
// CHECK:        llvm.call %{{.+}}(%[[CONTEXT]], %[[GPU]], %c1_i64,
// CHECK:        %[[BLOCKS:.+]] = arith.minsi %{{.+}}, %c2147483647_i64
// CHECK:        llvm.call %{{.+}}(%[[CONTEXT]], %[[GPU]], %c2_i64, %[[BLOCKS]],
#gpu = loc(fused<"gpu:0">["node"])
!t = !kiln.tensor<[n], f32>
func.func @open(%x: !t) -> !t {
  %y = kiln.neg %x : !t loc(#gpu)
  return %y : !t
}

// -----

// A constant size that 32 bits cannot hold has no narrow variant.
// CHECK-LABEL: func.func @huge
// CHECK:       gpu.module
// CHECK-NEXT:  gpu.func @map_0_points_wide__node(
// CHECK-NOT:   gpu.func
// CHECK:       llvm.func internal @map_0__node.launch
#gpu = loc(fused<"gpu:0">["node"])
!t = !kiln.tensor<[3000000001], i8>
func.func @huge(%x: !t) -> !t {
  %y = kiln.neg %x : !t loc(#gpu)
  return %y : !t
}

// -----

// A gather's table counts too, however few rows are taken.
// CHECK-LABEL: func.func @huge_table
// CHECK:       gpu.module
// CHECK-NEXT:  gpu.func @gather_0_points_wide__node(
#gpu = loc(fused<"gpu:0">["node"])
!table = !kiln.tensor<[1000000000, 3], f32>
!ids = !kiln.tensor<[2], i64>
!rows = !kiln.tensor<[2, 3], f32>
func.func @huge_table(%table: !table, %ids: !ids) -> !rows {
  %y = kiln.gather %table[%ids] along 0 batch 0 : (!table, !ids) -> !rows loc(#gpu)
  return %y : !rows
}

// -----

// Division by a size is a multiplication, and the tile's pitch is 33.
// CHECK-LABEL: func.func @transposed
// CHECK:       gpu.func @copy_0_tiles__node(
// CHECK-SAME:    sched.shared_bytes = 4224
// CHECK:         arith.mului_extended
// CHECK:         gpu.barrier
#gpu = loc(fused<"gpu:0">["node"])
!t = !kiln.tensor<[m, n], f32>
!u = !kiln.tensor<[n, m], f32>
func.func @transposed(%x: !t) -> !u {
  %y = kiln.transpose %x by [1, 0] : !t -> !u loc(#gpu)
  return %y : !u
}
