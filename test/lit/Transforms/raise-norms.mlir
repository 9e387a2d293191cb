// RUN: kiln-opt %s --kiln-raise-composites | FileCheck %s

// The norms as TensorFlow and Keras spell them.

!x = !kiln.tensor<[n, 8], f32>
!rows = !kiln.tensor<[n], f32>
!column = !kiln.tensor<[n, 1], f32>
!channels = !kiln.tensor<[8], f32>

// CHECK-LABEL: @centred_layer_norm(
// CHECK-SAME:    %[[X:.+]]: {{.*}}, %[[GAMMA:.+]]: {{.*}}) ->
// CHECK-NEXT:    %[[NORM:.+]] = kiln.layer_norm %[[X]] along [1] epsilon 2.500000e-01
// CHECK-NEXT:    kiln.mul %[[NORM]], %[[GAMMA]]
// CHECK-NEXT:    return
func.func @centred_layer_norm(%x: !x, %gamma: !x) -> !x {
  %eight = kiln.constant 8.0 : f32 -> !rows
  %one = kiln.constant 1.0 : f32 -> !rows
  %epsilon = kiln.constant 0.25 : f32 -> !rows
  %0 = kiln.reduce add %x along [1] : !x -> !rows
  %mean = kiln.div %0, %eight : !rows
  %kept = kiln.reshape %mean : !rows -> !column
  %stop = kiln.stop_gradient %kept : !column
  %stopped = kiln.reshape %stop : !column -> !rows
  %1 = kiln.broadcast %stopped along [1] : !rows -> !x
  %2 = kiln.sub %x, %1 : !x
  %3 = kiln.mul %2, %2 : !x
  %4 = kiln.reduce add %3 along [1] : !x -> !rows
  %squares = kiln.div %4, %eight : !rows
  %sum = kiln.reduce add %2 along [1] : !x -> !rows
  %drift = kiln.div %sum, %eight : !rows
  %square = kiln.mul %drift, %drift : !rows
  %spread = kiln.sub %squares, %square : !rows
  %zero = kiln.constant 0.0 : f32 -> !rows
  %negative = kiln.compare gt %zero, %spread : !rows
  %variance = kiln.select %negative, %zero, %spread : !rows
  %5 = kiln.add %variance, %epsilon : !rows
  %6 = kiln.sqrt %5 : !rows
  %7 = kiln.div %one, %6 : !rows
  %8 = kiln.broadcast %7 along [1] : !rows -> !x
  %factor = kiln.mul %8, %gamma : !x
  %9 = kiln.broadcast %mean along [1] : !rows -> !x
  %10 = kiln.sub %x, %9 : !x
  %11 = kiln.mul %10, %factor : !x
  return %11 : !x
}

// CHECK-LABEL: @offset_layer_norm(
// CHECK-SAME:    %[[X:.+]]: {{.*}}, %[[GAMMA:.+]]: {{.*}}, %[[BETA:.+]]: {{.*}}) ->
// CHECK-NEXT:    %[[NORM:.+]] = kiln.layer_norm %[[X]] along [1]
// CHECK-NEXT:    %[[SCALED:.+]] = kiln.mul %[[NORM]], %[[GAMMA]]
// CHECK-NEXT:    kiln.add %[[SCALED]], %[[BETA]]
// CHECK-NEXT:    return
func.func @offset_layer_norm(%x: !x, %gamma: !x, %beta: !x) -> !x {
  %eight = kiln.constant 8.0 : f32 -> !rows
  %one = kiln.constant 1.0 : f32 -> !rows
  %epsilon = kiln.constant 0.25 : f32 -> !rows
  %0 = kiln.reduce add %x along [1] : !x -> !rows
  %mean = kiln.div %0, %eight : !rows
  %stopped = kiln.stop_gradient %mean : !rows
  %1 = kiln.broadcast %stopped along [1] : !rows -> !x
  %2 = kiln.sub %x, %1 : !x
  %3 = kiln.mul %2, %2 : !x
  %4 = kiln.reduce add %3 along [1] : !x -> !rows
  %variance = kiln.div %4, %eight : !rows
  %5 = kiln.add %variance, %epsilon : !rows
  %6 = kiln.sqrt %5 : !rows
  %7 = kiln.div %one, %6 : !rows
  %8 = kiln.broadcast %7 along [1] : !rows -> !x
  %factor = kiln.mul %8, %gamma : !x
  %9 = kiln.neg %mean : !rows
  %10 = kiln.broadcast %9 along [1] : !rows -> !x
  %11 = kiln.mul %10, %factor : !x
  %12 = kiln.add %11, %beta : !x
  %13 = kiln.mul %x, %factor : !x
  %14 = kiln.add %13, %12 : !x
  return %14 : !x
}

// CHECK-LABEL: @offset_batch_norm(
// CHECK-SAME:    %[[X:.+]]: {{.*}}, %[[SCALE:.+]]: {{.*}}, %[[BIAS:.+]]: {{.*}}, %[[MEAN:.+]]: {{.*}}, %[[VARIANCE:.+]]: {{.*}}) ->
// CHECK-NEXT:    kiln.batch_norm %[[X]], %[[SCALE]], %[[BIAS]], %[[MEAN]], %[[VARIANCE]] along 1
// CHECK-NEXT:    return
func.func @offset_batch_norm(%x: !x, %scale: !channels, %bias: !channels, %mean: !channels, %variance: !channels) -> !x {
  %one = kiln.constant 1.0 : f32 -> !channels
  %epsilon = kiln.constant 0.25 : f32 -> !channels
  %0 = kiln.add %variance, %epsilon : !channels
  %1 = kiln.sqrt %0 : !channels
  %2 = kiln.div %one, %1 : !channels
  %factor = kiln.mul %2, %scale : !channels
  %3 = kiln.mul %mean, %factor : !channels
  %4 = kiln.sub %bias, %3 : !channels
  %5 = kiln.broadcast %factor along [0] : !channels -> !x
  %6 = kiln.mul %x, %5 : !x
  %7 = kiln.broadcast %4 along [0] : !channels -> !x
  %8 = kiln.add %6, %7 : !x
  return %8 : !x
}

// CHECK-LABEL: @mean_times_another_factor(
// CHECK-NOT:     kiln.batch_norm
func.func @mean_times_another_factor(%x: !x, %scale: !channels, %bias: !channels, %mean: !channels, %variance: !channels) -> !x {
  %one = kiln.constant 1.0 : f32 -> !channels
  %epsilon = kiln.constant 0.25 : f32 -> !channels
  %0 = kiln.add %variance, %epsilon : !channels
  %1 = kiln.sqrt %0 : !channels
  %2 = kiln.div %one, %1 : !channels
  %factor = kiln.mul %2, %scale : !channels
  %3 = kiln.mul %mean, %2 : !channels
  %4 = kiln.sub %bias, %3 : !channels
  %5 = kiln.broadcast %factor along [0] : !channels -> !x
  %6 = kiln.mul %x, %5 : !x
  %7 = kiln.broadcast %4 along [0] : !channels -> !x
  %8 = kiln.add %6, %7 : !x
  return %8 : !x
}
