module attributes {kiln.version = 1 : i64} {
  func.func @run(%arg0: !kiln.tensor<[batch, 4], f32> {kiln.name = "x"} loc("x")) -> (!kiln.tensor<[batch, 80], f32> {kiln.name = "y"}, !kiln.tensor<[batch, 80], f32> {kiln.name = "product"}) {
    %0 = kiln.weight "w" : !kiln.tensor<[4, 80], f32> loc("w")
    %1 = kiln.weight "b" : !kiln.tensor<[80], f32> loc("b")
    %2 = kiln.dot %arg0, %0 : (!kiln.tensor<[batch, 4], f32>, !kiln.tensor<[4, 80], f32>) -> !kiln.tensor<[batch, 80], f32> loc("layer/matmul")
    %3 = kiln.broadcast %1 along [0] : !kiln.tensor<[80], f32> -> !kiln.tensor<[batch, 80], f32> loc("layer/add")
    %4 = kiln.add %2, %3 : !kiln.tensor<[batch, 80], f32> loc("layer/add")
    %5 = kiln.constant 0.000000e+00 : f32 -> !kiln.tensor<[batch, 80], f32> loc("layer/relu")
    %6 = kiln.max %4, %5 : !kiln.tensor<[batch, 80], f32> loc("layer/relu")
    return %6, %2 : !kiln.tensor<[batch, 80], f32>, !kiln.tensor<[batch, 80], f32> loc(unknown)
  } loc(unknown)
} loc(unknown)
