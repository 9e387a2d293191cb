// RUN: kiln-opt %s --kiln-fold-constants --kiln-quantize-weights=bits=4 | FileCheck %s --check-prefixes=CHECK,FOUR
// RUN: kiln-opt %s --kiln-fold-constants --kiln-quantize-weights=bits=8 | FileCheck %s --check-prefixes=CHECK,EIGHT

!x = !kiln.tensor<[n, 70], f32>
!w = !kiln.tensor<[70, 70], f32>
!ids = !kiln.tensor<[n], i64>

module attributes {kiln.keep_f32 = ["kept"]} {

// Two products share their blocks, and the same matrix as a table has bytes.
// CHECK-LABEL: func.func @layers
// FOUR:          %[[W:.+]] = kiln.dequantize_blocks {{.+}} block 32 bits 4 : (!kiln.tensor<[70, 70], ui8>, !kiln.tensor<[3, 70], f32>
// EIGHT:         %[[W:.+]] = kiln.dequantize_blocks {{.+}} block 128 bits 8 : (!kiln.tensor<[70, 70], ui8>, !kiln.tensor<[1, 70], f32>
// CHECK:         kiln.gather {{.+}} (!kiln.tensor<[70, 70], i8>
// CHECK:         %[[X:.+]] = kiln.dequantize
// CHECK:         %[[Y:.+]] = kiln.dot %[[X]], %[[W]]
// CHECK:         %[[Z:.+]] = kiln.dot %[[Y]], %[[W]]
// CHECK-NOT:     kiln.dot %[[Z]], %[[W]]
// CHECK:         return
func.func @layers(%ids: !ids) -> !x {
  %numbers = kiln.iota : !kiln.tensor<[4900], i64>
  %floats = kiln.convert %numbers : !kiln.tensor<[4900], i64> -> !kiln.tensor<[4900], f32>
  %w = kiln.reshape %floats : !kiln.tensor<[4900], f32> -> !w
  %x = kiln.gather %w[%ids] along 0 batch 0 : (!w, !ids) -> !x
  %y = kiln.dot %x, %w : (!x, !w) -> !x
  %z = kiln.dot %y, %w : (!x, !w) -> !x
  %kept = kiln.dot %z, %w : (!x, !w) -> !x loc("kept")
  return %kept : !x
}

}
