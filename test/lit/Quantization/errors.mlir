// RUN: kiln-opt %s --split-input-file --verify-diagnostics

!f = !kiln.tensor<[4], f32>
!q = !kiln.tensor<[4], i32>
func.func @too_wide(%x: !f, %z: !q) {
  // expected-error @below {{gives 8 or 16 bits, not int32}}
  %0 = kiln.quantize %x, %x, %z : !f -> !q
  return
}

// -----

!f = !kiln.tensor<[4], f32>
!q = !kiln.tensor<[4], ui8>
func.func @levels(%x: !f, %z: !q) {
  // expected-error @below {{has the levels -8 to 7, which are no range of uint8}}
  %0 = kiln.quantize %x, %x, %z levels [-8, 7] : !f -> !q
  return
}

// -----

!f = !kiln.tensor<[4], f64>
!q = !kiln.tensor<[4], i8>
func.func @scale(%s: !f, %q: !q) {
  // expected-error @below {{cannot have a scale of float64}}
  %0 = kiln.dequantize %q, %s, %q : !q -> !f
  return
}
