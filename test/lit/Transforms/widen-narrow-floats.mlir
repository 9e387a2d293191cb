// RUN: kiln-opt %s --kiln-widen-narrow-floats --kiln-simplify | FileCheck %s

!half = !kiln.tensor<[4], f16>
!brain = !kiln.tensor<[4], bf16>
!flags = !kiln.tensor<[4], i1>
!bytes = !kiln.tensor<[4], i8>

// Each result is still rounded.
// CHECK-LABEL: @arithmetic(
// CHECK-NEXT:    kiln.convert {{.*}} f16> -> {{.*}} f32>
// CHECK-NEXT:    kiln.exp {{.*}} f32>
// CHECK-NEXT:    kiln.convert {{.*}} f32> -> {{.*}} f16>
// CHECK-NEXT:    kiln.convert {{.*}} f16> -> {{.*}} f32>
// CHECK-NEXT:    kiln.softmax {{.*}} f32>
// CHECK-NEXT:    kiln.convert {{.*}} f32> -> {{.*}} f16>
// CHECK-NEXT:    return
func.func @arithmetic(%x: !half) -> !half {
  %0 = kiln.exp %x : !half
  %1 = kiln.softmax %0 along [0] : !half
  return %1 : !half
}

// CHECK-LABEL: @movement(
// CHECK:         kiln.compare {{.*}} f32>
// CHECK-NEXT:    kiln.select {{.*}} f16>
// CHECK-NEXT:    kiln.slice {{.*}} f16>
// CHECK-NEXT:    return
func.func @movement(%x: !half, %y: !half) -> !half {
  %0 = kiln.compare lt %x, %y : !half
  %1 = kiln.select %0, %x, %y : !half
  %2 = kiln.slice %1 from [3] step [-1] : !half -> !half
  return %2 : !half
}

// CHECK-LABEL: @conversions(
// CHECK-NEXT:    kiln.convert {{.*}} f16> -> {{.*}} f32>
// CHECK-NEXT:    kiln.convert {{.*}} f32> -> {{.*}} bf16>
// CHECK-NEXT:    kiln.convert {{.*}} i8> -> {{.*}} f32>
// CHECK-NEXT:    kiln.convert {{.*}} f32> -> {{.*}} f16>
// CHECK-NEXT:    return
func.func @conversions(%x: !half, %i: !bytes) -> (!brain, !half) {
  %0 = kiln.convert %x : !half -> !brain
  %1 = kiln.convert %i : !bytes -> !half
  return %0, %1 : !brain, !half
}
