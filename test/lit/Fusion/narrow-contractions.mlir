// RUN: kiln-opt %s --kiln-prepare-contractions="triple=x86_64-linux-gnu cpu=x86-64-v3" | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: kiln-opt %s --kiln-prepare-contractions="triple=x86_64-linux-gnu cpu=znver4" | FileCheck %s --check-prefixes=CHECK,ZEN4

!x = !kiln.tensor<[n, 70], f32>
!w = !kiln.tensor<[70, 64], f32>
!y = !kiln.tensor<[n, 64], f32>

// VNNI sums four products, so the depth is filled up to a multiple of four.
// AVX2 sums two, of rows that are 16 bits wide in memory.
// CHECK-LABEL: func.func @bytes
// AVX2:          kiln.convert %{{[a-z0-9]+}} : {{.+}}ui8> -> !kiln.tensor<[n, 70], i16>
// AVX2:          kiln.unpack {{.+}} {interleave = 2 : i64} : !kiln.tensor<[4, 70, 16], i8>
// ZEN4:          kiln.pad {{.+}} -> !kiln.tensor<[n, 72], ui8>
// ZEN4:          kiln.unpack {{.+}} {interleave = 4 : i64} : !kiln.tensor<[1, 72, 64], i8>
// CHECK-COUNT-2: {on_load}
// CHECK:         kiln.dot
func.func @bytes(%x: !kiln.tensor<[n, 70], ui8>) -> !kiln.tensor<[n, 64], i32> {
  %w = kiln.weight "bytes" : !kiln.tensor<[70, 64], i8>
  %a = kiln.convert %x : !kiln.tensor<[n, 70], ui8> -> !kiln.tensor<[n, 70], i32>
  %b = kiln.convert %w {on_load} : !kiln.tensor<[70, 64], i8> -> !kiln.tensor<[70, 64], i32>
  %y = kiln.dot %a, %b : (!kiln.tensor<[n, 70], i32>, !kiln.tensor<[70, 64], i32>) -> !kiln.tensor<[n, 64], i32>
  return %y : !kiln.tensor<[n, 64], i32>
}

// The weights stay in bf16 either way, and the sums are rounded once.
// CHECK-LABEL: func.func @bfloats
// AVX2:          kiln.convert %{{[a-z0-9]+}} : {{.+}}bf16> -> !kiln.tensor<[n, 70], f32>
// AVX2:          kiln.unpack %{{.+}} batch 0 : !kiln.tensor<[4, 70, 16], bf16>
// ZEN4:          kiln.unpack {{.+}} {interleave = 2 : i64} : !kiln.tensor<[1, 70, 64], bf16>
// CHECK:         %[[SUM:.+]] = kiln.dot {{.+}} -> !kiln.tensor<[n, 64], f32>
// CHECK:         kiln.convert %[[SUM]] : {{.+}} -> !kiln.tensor<[n, 64], bf16>
func.func @bfloats(%x: !kiln.tensor<[n, 70], bf16>) -> !kiln.tensor<[n, 64], bf16> {
  %w = kiln.weight "halves" : !kiln.tensor<[70, 64], bf16>
  %y = kiln.dot %x, %w : (!kiln.tensor<[n, 70], bf16>, !kiln.tensor<[70, 64], bf16>) -> !kiln.tensor<[n, 64], bf16>
  return %y : !kiln.tensor<[n, 64], bf16>
}

// Eight weights make a word, and both operands are filled up to whole blocks.
// CHECK-LABEL: func.func @blocks
// CHECK:         %[[WORDS:.+]] = kiln.unpack {{.+}} -> !kiln.tensor<[12, 64], ui32>
// CHECK:         %[[X:.+]] = kiln.pad {{.+}} -> !kiln.tensor<[n, 96], f32>
// CHECK:         %[[W:.+]] = kiln.dequantize_blocks %[[WORDS]]
// CHECK:         kiln.dot %[[X]], %[[W]]
func.func @blocks(%x: !x, %scale: !kiln.tensor<[3, 64], f32>) -> !y {
  %q = kiln.constant 3 : ui8 -> !kiln.tensor<[70, 64], ui8>
  %w = kiln.dequantize_blocks %q, %scale block 32 bits 4 : (!kiln.tensor<[70, 64], ui8>, !kiln.tensor<[3, 64], f32>) -> !w
  %y = kiln.dot %x, %w : (!x, !w) -> !y
  return %y : !y
}

// Any other reader gets elementwise ops, which nothing may fold.
// CHECK-LABEL: func.func @expanded
// CHECK:         kiln.opaque {{.+}} !kiln.tensor<[9, 64], ui32>
// CHECK:         kiln.shr
// CHECK-NOT:     kiln.dequantize_blocks
// CHECK:         return
func.func @expanded(%scale: !kiln.tensor<[3, 64], f32>) -> !w {
  %q = kiln.constant 3 : ui8 -> !kiln.tensor<[70, 64], ui8>
  %w = kiln.dequantize_blocks %q, %scale block 32 bits 4 : (!kiln.tensor<[70, 64], ui8>, !kiln.tensor<[3, 64], f32>) -> !w
  return %w : !w
}
