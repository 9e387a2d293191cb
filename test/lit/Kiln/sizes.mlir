// RUN: kiln-opt %s | kiln-opt | FileCheck %s

// Sizes print in canonical form, and what is printed parses.

// CHECK: @polynomials(!kiln.tensor<[0, 14, 2*n, 0, n*n - 1, -n + 8], f32>)
func.func private @polynomials(!kiln.tensor<[0, 2 + 3*4, n + n, m*n - n*m, (n + 1)*(n - 1), 8 - n], f32>)

// CHECK: @atoms(!kiln.tensor<[2*n, floordiv(n, 4), n, 0, n + 1], f32>)
func.func private @atoms(!kiln.tensor<[floordiv(4*n + 1, 2), floordiv(floordiv(n, 2), 2), max(n, 0), min(n, 0), min(n + 1, n + 2)], f32>)

// CHECK: @names(!kiln.tensor<[x.0, "batch size", "a\22b", min, plain], f32>)
func.func private @names(!kiln.tensor<[x.0, "batch size", "a\"b", min, "plain"], f32>)

// CHECK: @elements(!kiln.tensor<[], i1>, !kiln.tensor<[], i8>, !kiln.tensor<[], ui64>, !kiln.tensor<[], bf16>, !kiln.tensor<[], f64>)
func.func private @elements(!kiln.tensor<[], i1>, !kiln.tensor<[], i8>, !kiln.tensor<[], ui64>, !kiln.tensor<[], bf16>, !kiln.tensor<[], f64>)
