// RUN: kiln-opt %s --kiln-decompose-composites | FileCheck %s --implicit-check-not=kiln.reshape

!x = !kiln.tensor<[8, n], f32>
!rows = !kiln.tensor<[8], f32>

// CHECK-LABEL: @softmax(
// CHECK-NEXT:    kiln.reduce max
// CHECK:         %[[EXP:.+]] = kiln.exp
// CHECK-NEXT:    %[[SUM:.+]] = kiln.reduce add %[[EXP]] along [1]
// CHECK:         %[[INVERSE:.+]] = kiln.div %{{.*}}, %[[SUM]] : !kiln.tensor<[8], f32>
// CHECK-NEXT:    %[[WIDE:.+]] = kiln.broadcast %[[INVERSE]] along [1]
// CHECK-NEXT:    kiln.mul %[[EXP]], %[[WIDE]]
func.func @softmax(%x: !x) -> !x {
  %y = kiln.softmax %x along [1] : !x
  return %y : !x
}

// CHECK-LABEL: @log_softmax(
// CHECK:         %[[SHIFTED:.+]] = kiln.sub
// CHECK:         kiln.log {{.*}} : !kiln.tensor<[8], f32>
// CHECK:         kiln.sub %[[SHIFTED]]
func.func @log_softmax(%x: !x) -> !x {
  %y = kiln.log_softmax %x along [1] : !x
  return %y : !x
}

// CHECK-LABEL: @layer_norm(
// CHECK:         kiln.size n
// CHECK:         %[[CENTRED:.+]] = kiln.sub
// CHECK-NEXT:    %[[SQUARES:.+]] = kiln.mul %[[CENTRED]], %[[CENTRED]]
// CHECK-NEXT:    kiln.reduce add %[[SQUARES]]
// CHECK:         kiln.sqrt {{.*}} : !kiln.tensor<[8], f32>
// CHECK:         kiln.mul %[[CENTRED]]
// CHECK-NEXT:    return
func.func @layer_norm(%x: !x) -> !x {
  %y = kiln.layer_norm %x along [1] epsilon 1.0e-5 : !x
  return %y : !x
}

// CHECK-LABEL: @batch_norm(
// CHECK:         kiln.div {{.*}} : !kiln.tensor<[8], f32>
// CHECK:         kiln.sub
// CHECK:         kiln.mul
// CHECK:         kiln.add
// CHECK-NEXT:    return
func.func @batch_norm(%x: !x, %s: !rows) -> !x {
  %y = kiln.batch_norm %x, %s, %s, %s, %s along 0 epsilon 1.0e-5 : !x, !rows
  return %y : !x
}

// CHECK-LABEL: @gelu(
// CHECK:         kiln.erf
// CHECK:         kiln.sigmoid
// CHECK-NEXT:    kiln.mul
// CHECK-NEXT:    return
func.func @gelu(%x: !x) -> !x {
  %y = kiln.gelu %x : !x
  %z = kiln.gelu %y approximate : !x
  return %z : !x
}

// CHECK-LABEL: @attention(
// CHECK-NEXT:    kiln.transpose
// CHECK-NEXT:    kiln.dot {{.*}} -> !kiln.tensor<[8, 8], f32>
// CHECK:         kiln.exp
// CHECK:         %[[WEIGHTS:.+]] = kiln.select
// CHECK-NEXT:    kiln.dot %[[WEIGHTS]]
func.func @attention(%x: !x) -> !x {
  %y = kiln.attention %x, %x, %x scale 0.5 zero_nan : (!x, !x, !x) -> !x
  return %y : !x
}
