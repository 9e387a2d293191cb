// RUN: kiln-opt %s | kiln-opt | FileCheck %s
// RUN: kiln-opt %s --mlir-print-op-generic | kiln-opt | FileCheck %s

!f = !kiln.tensor<[n, 4], f32>
!i = !kiln.tensor<[n, 4], i32>
!b = !kiln.tensor<[n, 4], i1>
!s = !kiln.tensor<[], f32>
!v = !kiln.tensor<[4], f32>
!m = !kiln.tensor<[4, 4], f32>
!size = !kiln.tensor<[], i64>
!indices = !kiln.tensor<[n], i64>
!image = !kiln.tensor<[1, n, 4], f32>
!filter = !kiln.tensor<[2, 3, 2, 2], f32>
!flag = !kiln.tensor<[], i1>
!packed = !kiln.tensor<[2, 4, 3], f32>

// CHECK-LABEL: @elementwise(
func.func @elementwise(%f: !f, %i: !i, %b: !b) {
  // CHECK-NEXT: kiln.neg %{{.*}}
  %0 = kiln.neg %f : !f
  // CHECK-NEXT: kiln.abs %{{.*}}
  %1 = kiln.abs %f : !f
  // CHECK-NEXT: kiln.floor %{{.*}}
  %2 = kiln.floor %f : !f
  // CHECK-NEXT: kiln.ceil %{{.*}}
  %3 = kiln.ceil %f : !f
  // CHECK-NEXT: kiln.round %{{.*}}
  %4 = kiln.round %f : !f
  // CHECK-NEXT: kiln.sqrt %{{.*}}
  %5 = kiln.sqrt %f : !f
  // CHECK-NEXT: kiln.exp %{{.*}}
  %6 = kiln.exp %f : !f
  // CHECK-NEXT: kiln.expm1 %{{.*}}
  %7 = kiln.expm1 %f : !f
  // CHECK-NEXT: kiln.log %{{.*}}
  %8 = kiln.log %f : !f
  // CHECK-NEXT: kiln.log1p %{{.*}}
  %9 = kiln.log1p %f : !f
  // CHECK-NEXT: kiln.sigmoid %{{.*}}
  %10 = kiln.sigmoid %f : !f
  // CHECK-NEXT: kiln.erf %{{.*}}
  %11 = kiln.erf %f : !f
  // CHECK-NEXT: kiln.sin %{{.*}}
  %12 = kiln.sin %f : !f
  // CHECK-NEXT: kiln.cos %{{.*}}
  %13 = kiln.cos %f : !f
  // CHECK-NEXT: kiln.tan %{{.*}}
  %14 = kiln.tan %f : !f
  // CHECK-NEXT: kiln.asin %{{.*}}
  %15 = kiln.asin %f : !f
  // CHECK-NEXT: kiln.acos %{{.*}}
  %16 = kiln.acos %f : !f
  // CHECK-NEXT: kiln.atan %{{.*}}
  %17 = kiln.atan %f : !f
  // CHECK-NEXT: kiln.sinh %{{.*}}
  %18 = kiln.sinh %f : !f
  // CHECK-NEXT: kiln.cosh %{{.*}}
  %19 = kiln.cosh %f : !f
  // CHECK-NEXT: kiln.tanh %{{.*}}
  %20 = kiln.tanh %f : !f
  // CHECK-NEXT: kiln.asinh %{{.*}}
  %21 = kiln.asinh %f : !f
  // CHECK-NEXT: kiln.acosh %{{.*}}
  %22 = kiln.acosh %f : !f
  // CHECK-NEXT: kiln.atanh %{{.*}}
  %23 = kiln.atanh %f : !f
  // CHECK-NEXT: kiln.not %{{.*}}
  %24 = kiln.not %i : !i
  // CHECK-NEXT: kiln.add %{{.*}}, %{{.*}}
  %25 = kiln.add %f, %f : !f
  // CHECK-NEXT: kiln.sub %{{.*}}, %{{.*}}
  %26 = kiln.sub %f, %f : !f
  // CHECK-NEXT: kiln.mul %{{.*}}, %{{.*}}
  %27 = kiln.mul %f, %f : !f
  // CHECK-NEXT: kiln.div %{{.*}}, %{{.*}}
  %28 = kiln.div %f, %f : !f
  // CHECK-NEXT: kiln.rem %{{.*}}, %{{.*}}
  %29 = kiln.rem %f, %f : !f
  // CHECK-NEXT: kiln.pow %{{.*}}, %{{.*}}
  %30 = kiln.pow %f, %f : !f
  // CHECK-NEXT: kiln.max %{{.*}}, %{{.*}}
  %31 = kiln.max %f, %f : !f
  // CHECK-NEXT: kiln.min %{{.*}}, %{{.*}}
  %32 = kiln.min %f, %f : !f
  // CHECK-NEXT: kiln.and %{{.*}}, %{{.*}}
  %33 = kiln.and %i, %i : !i
  // CHECK-NEXT: kiln.or %{{.*}}, %{{.*}}
  %34 = kiln.or %i, %i : !i
  // CHECK-NEXT: kiln.xor %{{.*}}, %{{.*}}
  %35 = kiln.xor %i, %i : !i
  // CHECK-NEXT: kiln.shl %{{.*}}, %{{.*}}
  %36 = kiln.shl %i, %i : !i
  // CHECK-NEXT: kiln.shr %{{.*}}, %{{.*}}
  %37 = kiln.shr %i, %i : !i
  // CHECK-NEXT: kiln.compare le %{{.*}}, %{{.*}}
  %38 = kiln.compare le %f, %f : !f
  // CHECK-NEXT: kiln.select %{{.*}}, %{{.*}}, %{{.*}}
  %39 = kiln.select %b, %f, %f : !f
  // CHECK-NEXT: kiln.convert %{{.*}}
  %40 = kiln.convert %f : !f -> !i
  return
}

// CHECK-LABEL: @data(
func.func @data(%v: !v, %f: !f, %m: !m, %s: !s, %indices: !indices) {
  // CHECK-NEXT: kiln.constant 1.500000e+00 : f32
  %0 = kiln.constant 1.500000e+00 : f32 -> !f
  // CHECK-NEXT: kiln.constant true
  %1 = kiln.constant true -> !b
  // CHECK-NEXT: kiln.constant dense<[1, 2]> : tensor<2xui8>
  %2 = kiln.constant dense<[1, 2]> : tensor<2xui8>
  // CHECK-NEXT: kiln.weight "w"
  %3 = kiln.weight "w" : !m
  // CHECK-NEXT: kiln.size 4*n + 1
  %4 = kiln.size 4*n + 1 : !size
  // CHECK-NEXT: kiln.iota
  %5 = kiln.iota : !indices
  // CHECK-NEXT: kiln.broadcast %{{.*}} along [0]
  %6 = kiln.broadcast %v along [0] : !v -> !f
  // CHECK-NEXT: kiln.reshape %{{.*}}
  %7 = kiln.reshape %f : !f -> !image
  // CHECK-NEXT: kiln.transpose %{{.*}} by [1, 0]
  %8 = kiln.transpose %m by [1, 0] : !m -> !m
  // CHECK-NEXT: kiln.slice %{{.*}} from [n - 1, 0] step [-1, 1]
  %9 = kiln.slice %f from [n - 1, 0] step [-1, 1] : !f -> !f
  // CHECK-NEXT: kiln.pad %{{.*}}, %{{.*}} low [n] high [1]
  %10 = kiln.pad %v, %s low [n] high [1] : (!v, !s) -> !kiln.tensor<[n + 5], f32>
  // CHECK-NEXT: kiln.concat %{{.*}}, %{{.*}} along 0
  %11 = kiln.concat %f, %m along 0 : (!f, !m) -> !kiln.tensor<[n + 4, 4], f32>
  // CHECK-NEXT: kiln.gather %{{.*}}[%{{.*}}] along 0 batch 0
  %12 = kiln.gather %m[%indices] along 0 batch 0 : (!m, !indices) -> !f
  // CHECK-NEXT: kiln.scatter %{{.*}}[%{{.*}}], %{{.*}} along 0 batch 0
  %13 = kiln.scatter %m[%indices], %f along 0 batch 0 : (!m, !indices, !f) -> !m
  // CHECK-NEXT: kiln.scatter %{{.*}}[%{{.*}}], %{{.*}} with max along 0 batch 0
  %14 = kiln.scatter %m[%indices], %f with max along 0 batch 0 : (!m, !indices, !f) -> !m
  // CHECK-NEXT: kiln.argsort %{{.*}} descending
  %15 = kiln.argsort %indices descending : !indices -> !indices
  return
}

// CHECK-LABEL: @reductions(
func.func @reductions(%f: !f, %m: !m, %image: !image, %filter: !filter) {
  // CHECK-NEXT: kiln.reduce add %{{.*}} along [0]
  %0 = kiln.reduce add %f along [0] : !f -> !v
  // CHECK-NEXT: kiln.cumulate mul %{{.*}} along 1
  %1 = kiln.cumulate mul %f along 1 : !f
  // CHECK-NEXT: kiln.dot %{{.*}}, %{{.*}}
  %2 = kiln.dot %f, %m : (!f, !m) -> !f
  // CHECK-NEXT: kiln.conv %{{.*}}, %{{.*}} strides [1] dilations [2] low [1] high [3]
  %3 = kiln.conv %image, %filter strides [1] dilations [2] low [1] high [3] : (!image, !filter) -> !image
  // CHECK-NEXT: kiln.pool max %{{.*}} sizes [2] strides [1] dilations [1] low [0] high [1]
  %4 = kiln.pool max %image sizes [2] strides [1] dilations [1] low [0] high [1] : (!image) -> !image
  return
}

// CHECK-LABEL: @composites(
func.func @composites(%f: !f, %v: !v, %m: !m) {
  // CHECK-NEXT: kiln.softmax %{{.*}} along [1]
  %0 = kiln.softmax %f along [1] : !f
  // CHECK-NEXT: kiln.log_softmax %{{.*}} along [0, 1]
  %1 = kiln.log_softmax %f along [0, 1] : !f
  // CHECK-NEXT: kiln.layer_norm %{{.*}} along [1] epsilon 1.000000e-05
  %2 = kiln.layer_norm %f along [1] epsilon 1.000000e-05 : !f
  // CHECK-NEXT: kiln.batch_norm %{{.*}}, %{{.*}}, %{{.*}}, %{{.*}}, %{{.*}} along 1 epsilon 1.000000e-05
  %3 = kiln.batch_norm %f, %v, %v, %v, %v along 1 epsilon 1.000000e-05 : !f, !v
  // CHECK-NEXT: kiln.gelu %{{.*}}
  %4 = kiln.gelu %f : !f
  // CHECK-NEXT: kiln.gelu %{{.*}} approximate
  %5 = kiln.gelu %f approximate : !f
  // CHECK-NEXT: kiln.attention %{{.*}}, %{{.*}}, %{{.*}} scale 5.000000e-01
  %6 = kiln.attention %f, %m, %m scale 5.000000e-01 : (!f, !m, !m) -> !f
  // CHECK-NEXT: kiln.attention %{{.*}}, %{{.*}}, %{{.*}} bias %{{.*}} scale 5.000000e-01 zero_nan
  %7 = kiln.attention %f, %m, %m bias %f scale 5.000000e-01 zero_nan : (!f, !m, !m, !f) -> !f
  return
}

// CHECK-LABEL: @checks_and_packing(
func.func @checks_and_packing(%flag: !flag, %size: !size, %m: !m, %packed: !packed) {
  // CHECK-NEXT: kiln.require le n, 512 else "n is {0}" [n]
  kiln.require le n, 512 else "n is {0}" [n]
  // CHECK-NEXT: kiln.check %{{.*}} else "got {0}"[%{{.*}}]
  kiln.check %flag else "got {0}" [%size] : !flag, !size
  // CHECK-NEXT: kiln.pack %{{.*}} batch 0
  %2 = kiln.pack %m batch 0 : !m -> !packed
  // CHECK-NEXT: kiln.unpack %{{.*}} batch 0
  %3 = kiln.unpack %packed batch 0 : !packed -> !m
  return
}

// CHECK-LABEL: @fusion(
// CHECK-NEXT:    kiln.fusion(%{{.*}}) :
// CHECK-NEXT:    ^bb0(%[[X:.+]]: !kiln.tensor<[n, 4], f32>):
// CHECK-NEXT:      %[[Y:.+]] = kiln.exp %[[X]]
// CHECK-NEXT:      kiln.yield %[[Y]]
func.func @fusion(%f: !f) {
  %0 = kiln.fusion(%f) : (!f) -> !f {
  ^bb0(%x: !f):
    %y = kiln.exp %x : !f
    kiln.yield %y : !f
  }
  return
}
