// RUN: kiln-opt %s --kiln-split-reductions | FileCheck %s

!scalar = !kiln.tensor<[], f32>
!row = !kiln.tensor<[8], f32>
!tall = !kiln.tensor<[1000000, 8], f32>
!open = !kiln.tensor<[n], f32>

// CHECK-LABEL: @tall(
// CHECK-NEXT:    kiln.reshape {{.*}} -> !kiln.tensor<[1000, 1000, 8], f32>
// CHECK-NEXT:    kiln.reduce add %{{.*}} along [1]
// CHECK-NEXT:    kiln.reduce add %{{.*}} along [0]
// CHECK-NEXT:    return
func.func @tall(%x: !tall) -> !row {
  %y = kiln.reduce add %x along [0] : !tall -> !row
  return %y : !row
}

// CHECK-LABEL: @rows_are_chunks(
// CHECK-NEXT:    kiln.reduce add %{{.*}} along [1]
// CHECK-NEXT:    kiln.reduce add %{{.*}} along [0]
// CHECK-NEXT:    return
func.func @rows_are_chunks(%x: !kiln.tensor<[1031, 1021], f32>) -> !scalar {
  %y = kiln.reduce add %x along [0, 1] : !kiln.tensor<[1031, 1021], f32> -> !scalar
  return %y : !scalar
}

// CHECK-LABEL: @symbolic(
// CHECK:         kiln.reshape {{.*}} -> !kiln.tensor<[floordiv(n, 1024), 1024], f32>
// CHECK-NEXT:    kiln.reduce max %{{.*}} along [1]
// CHECK-NEXT:    %[[WHOLE:.+]] = kiln.reduce max
// CHECK-NEXT:    kiln.slice %{{.*}} from [1024*floordiv(n, 1024)]
// CHECK-NEXT:    %[[REST:.+]] = kiln.reduce max
// CHECK-NEXT:    kiln.max %[[WHOLE]], %[[REST]]
func.func @symbolic(%x: !open) -> !scalar {
  %y = kiln.reduce max %x along [0] : !open -> !scalar
  return %y : !scalar
}

// CHECK-LABEL: @broadcast_back(
// CHECK-NEXT:    kiln.reduce
// CHECK-NEXT:    kiln.sqrt
func.func @broadcast_back(%x: !open) -> !open {
  %0 = kiln.reduce add %x along [0] : !open -> !scalar
  %1 = kiln.sqrt %0 : !scalar
  %2 = kiln.broadcast %1 along [0] : !scalar -> !open
  return %2 : !open
}

// CHECK-LABEL: @global_pool(
// CHECK-NEXT:    kiln.reduce add %{{.*}} along [1, 2]
// CHECK-NEXT:    return
func.func @global_pool(%x: !kiln.tensor<[1, 112, 112, 32], f32>) -> !kiln.tensor<[1, 32], f32> {
  %y = kiln.reduce add %x along [1, 2] : !kiln.tensor<[1, 112, 112, 32], f32> -> !kiln.tensor<[1, 32], f32>
  return %y : !kiln.tensor<[1, 32], f32>
}

// On a GPU, 64 columns are two blocks, so even a batch norm's sum is split.
// CHECK-LABEL: @gpu_statistics(
// CHECK-NEXT:    kiln.reduce add %{{.*}} along [1, 2]
// CHECK-NEXT:    kiln.reduce add %{{.*}} along [0]
// CHECK-NEXT:    kiln.broadcast
!images = !kiln.tensor<[n, 14, 14, 64], f32>
!channels = !kiln.tensor<[64], f32>
func.func @gpu_statistics(%x: !images) -> !images {
  %sum = kiln.reduce add %x along [0, 1, 2] : !images -> !channels loc(fused<"gpu:0">["sum"])
  %y = kiln.broadcast %sum along [0, 1, 2] : !channels -> !images
  return %y : !images
}

// An open axis inside another is a chunk as it is, which leaves no remainder.
// CHECK-LABEL: @gpu_bias_gradient(
// CHECK-NEXT:    kiln.reduce add %{{.*}} along [1]
// CHECK-NEXT:    kiln.reduce add %{{.*}} along [0]
// CHECK-NEXT:    return
!tokens = !kiln.tensor<[n, seq, 384], f32>
!features = !kiln.tensor<[384], f32>
func.func @gpu_bias_gradient(%x: !tokens) -> !features {
  %y = kiln.reduce add %x along [0, 1] : !tokens -> !features loc(fused<"gpu:0">["sum"])
  return %y : !features
}

// CHECK-LABEL: @gpu_many_rows(
// CHECK-NEXT:    kiln.reduce add %{{.*}} along [1]
// CHECK-NEXT:    return
func.func @gpu_many_rows(%x: !kiln.tensor<[512, 100000], f32>) -> !kiln.tensor<[512], f32> {
  %y = kiln.reduce add %x along [1] : !kiln.tensor<[512, 100000], f32> -> !kiln.tensor<[512], f32> loc(fused<"gpu:0">["sum"])
  return %y : !kiln.tensor<[512], f32>
}
