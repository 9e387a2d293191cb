// Two ops that kiln does not have. "..." stands for any number of axes.

!any = !kiln.tensor<["..."], f32>
!scalar = !kiln.tensor<[], f32>

// x * sigmoid(beta * x), in kiln IR. It is fused and differentiated like the
// rest of the model.
func.func @com.example.Swish(
    %x: !any,
    %beta: !scalar {kiln.attribute = "beta", kiln.default = 1.0}) -> !any {
  %betas = kiln.broadcast %beta along [0] : !scalar -> !any
  %scaled = kiln.mul %x, %betas : !any
  %gate = kiln.sigmoid %scaled : !any
  %y = kiln.mul %x, %gate : !any
  return %y : !any
}

// The Bessel function J0, and its gradient, are in bessel.c.
func.func private @com.example.Bessel(%x: !any) -> !any
    attributes {kiln.symbol = "bessel", kiln.gradient = @bessel_gradient}

func.func private @bessel_gradient(%x: !any, %dy: !any) -> !any
