// The ops of test_custom_ops.py. The C functions are in programs/custom_ops.c.

!any = !kiln.tensor<["..."], f32>
!scalar = !kiln.tensor<[], f32>
!count = !kiln.tensor<[], i64>
!vector = !kiln.tensor<[n], f32>
!rows = !kiln.tensor<["...", d], f32>

// x * x * scale, in IR for two types, and in C with each kind of gradient.
func.func @my.Square(
    %x: !any, %scale: !scalar {kiln.attribute = "scale", kiln.default = 1}) -> !any {
  %scales = kiln.broadcast %scale along [0] : !scalar -> !any
  %square = kiln.mul %x, %x : !any
  %y = kiln.mul %square, %scales : !any
  return %y : !any
}
func.func @square_integers(%x: !kiln.tensor<["..."], i64>) -> !kiln.tensor<["..."], i64>
    attributes {kiln.op = "my.Square"} {
  %y = kiln.mul %x, %x : !kiln.tensor<["..."], i64>
  return %y : !kiln.tensor<["..."], i64>
}
func.func private @my.SquareC(
    !any, !scalar {kiln.attribute = "scale", kiln.default = 1.0}) -> !any
    attributes {kiln.symbol = "square", kiln.gradient = @square_gradient}
func.func private @square_gradient(!vector, !scalar, !vector) -> !vector
func.func private @my.SquareMixed(
    !any, !scalar {kiln.attribute = "scale", kiln.default = 1.0}) -> !any
    attributes {kiln.symbol = "square", kiln.gradient = @gradient_from_result}
func.func @gradient_from_result(
    %x: !vector, %scale: !scalar, %y: !vector, %dy: !vector) -> !vector {
  %half = kiln.div %y, %x : !vector
  %slope = kiln.add %half, %half : !vector
  %dx = kiln.mul %slope, %dy : !vector
  return %dx : !vector
}
func.func private @my.NoGradient(
    !any, !scalar {kiln.attribute = "scale", kiln.default = 1.0}) -> !any
    attributes {kiln.symbol = "square"}

// Rounds, but has the gradient of x * x.
func.func @my.Round(
    %x: !any, %scale: !scalar {kiln.attribute = "scale", kiln.default = 1.0}) -> !any
    attributes {kiln.gradient = @square_gradient} {
  %y = kiln.round %x : !any
  return %y : !any
}

// The first k of each row plus a bias, and the sum of the row.
func.func private @Head(
    !rows, !kiln.tensor<[k], f32>, !count {kiln.attribute = "k"})
    -> (!kiln.tensor<["...", k], f32> {kiln.name = "top"},
        !any {kiln.name = "sum"})
    attributes {kiln.symbol = "head", kiln.ignore = ["note"]}

// The bytes of a string, and then a list.
func.func @my.Echo(
    %text: !kiln.tensor<[a], ui8> {kiln.attribute = "text", kiln.default = "hi"},
    %list: !kiln.tensor<[b], ui8> {kiln.attribute = "list", kiln.default = [1, 2]})
    -> !kiln.tensor<[a + b], ui8> {
  %y = kiln.concat %text, %list along 0
      : (!kiln.tensor<[a], ui8>, !kiln.tensor<[b], ui8>) -> !kiln.tensor<[a + b], ui8>
  return %y : !kiln.tensor<[a + b], ui8>
}

// The positive elements: C packs and counts them, and IR makes that a size.
func.func private @pack_positive(!kiln.tensor<[m], f32>)
    -> (!kiln.tensor<[m], f32>, !count)
func.func @my.Positive(%x: !vector) -> !kiln.tensor<[found], f32> {
  kiln.require ge n, 2 else "it needs two elements, not {0}" [n]
  %packed, %count = func.call @pack_positive(%x) : (!vector) -> (!vector, !count)
  kiln.bind "found" = %count : !count
  kiln.require le found, n else "it found {0} of {1} elements" [found, n]
  %y = kiln.slice %packed from [0] step [1] : !vector -> !kiln.tensor<[found], f32>
  return %y : !kiln.tensor<[found], f32>
}

// Gives its input, but a wrong one after some calls, as no real op may.
func.func private @my.Drift(!any, !count {kiln.attribute = "after"}) -> !any
    attributes {kiln.symbol = "drift"}
// The C library has a function of this name.
func.func private @my.Missing(!any) -> !any attributes {kiln.symbol = "round"}
