// RUN: kiln-opt %s --split-input-file --verify-diagnostics --kiln-fold-constants | FileCheck %s

// The sum of a constant depends on the number of ranks, so it does not fold.
// CHECK-LABEL: func.func @rank
// CHECK:         kiln.all_reduce add %{{.+}} lower
func.func @rank() -> !kiln.tensor<[], i64> {
  %one = kiln.size 1 : !kiln.tensor<[], i64>
  %rank = kiln.all_reduce add %one lower : !kiln.tensor<[], i64>
  return %rank : !kiln.tensor<[], i64>
}

// -----

func.func @narrow(%x: !kiln.tensor<[4], f16>) {
  // expected-error @+1 {{takes f32, f64 or i64}}
  %y = kiln.all_reduce add %x : !kiln.tensor<[4], f16>
  return
}

// -----

func.func @product(%x: !kiln.tensor<[4], f32>) {
  // expected-error @+1 {{combines by add, max or min}}
  %y = kiln.all_reduce mul %x : !kiln.tensor<[4], f32>
  return
}

// -----

func.func @lower(%x: !kiln.tensor<[4], f32>) {
  // expected-error @+1 {{only the lower ranks in a sum of i64}}
  %y = kiln.all_reduce add %x lower : !kiln.tensor<[4], f32>
  return
}
