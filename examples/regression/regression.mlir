// Fits y = 2 x0 - 3 x1 + 0.5 in kiln IR. Each call is one step of gradient
// descent, and the variables last from call to call:
//   kiln run examples/regression/regression.mlir --steps 200

!scalar = !kiln.tensor<[], f32>
!slopes = !kiln.tensor<[2, 1], f32>
!column = !kiln.tensor<[4, 1], f32>
!points = !kiln.tensor<[4, 2], f32>

kiln.variable @w : !slopes = dense<0.0> : tensor<f32>
kiln.variable @b : !scalar = dense<0.0> : tensor<f32>

func.func @run() -> (!scalar {kiln.name = "loss"}, !slopes {kiln.name = "w"},
                     !scalar {kiln.name = "b"}) {
  %x = kiln.constant dense<[[1.0, 0.0], [0.0, 1.0], [-1.0, -1.0], [2.0, -1.0]]>
      : tensor<4x2xf32>
  %y = kiln.constant dense<[[2.5], [-2.5], [1.5], [7.5]]>
      : tensor<4x1xf32>
  %w = kiln.read @w : !slopes
  %b = kiln.read @b : !scalar

  // The mean squared error of x . w + b.
  %product = kiln.dot %x, %w : (!points, !slopes) -> !column
  %offset = kiln.broadcast %b along [0, 1] : !scalar -> !column
  %prediction = kiln.add %product, %offset : !column
  %error = kiln.sub %prediction, %y : !column
  %square = kiln.mul %error, %error : !column
  %total = kiln.reduce add %square along [0, 1] : !column -> !scalar
  %count = kiln.constant 4.0 : f32 -> !scalar
  %loss = kiln.div %total, %count : !scalar

  // The seed scales the gradients, so here it is the learning rate.
  %rate = kiln.constant 0.1 : f32 -> !scalar
  %dw, %db = kiln.gradient of (%loss) seeds (%rate) wrt (%w, %b)
      : (!scalar, !scalar, !slopes, !scalar) -> (!slopes, !scalar)
  %new_w = kiln.sub %w, %dw : !slopes
  %new_b = kiln.sub %b, %db : !scalar
  kiln.write @w, %new_w : !slopes
  kiln.write @b, %new_b : !scalar
  return %loss, %new_w, %new_b : !scalar, !slopes, !scalar
}
