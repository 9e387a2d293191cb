// RUN: kiln-opt %s --kiln-prune | FileCheck %s

!x = !kiln.tensor<[n], f32>
!flag = !kiln.tensor<[], i1>

// CHECK-LABEL: @dead_ops(
// CHECK-NEXT:    return
func.func @dead_ops(%x: !x) -> !x {
  %a = kiln.exp %x : !x
  %b = kiln.add %a, %a : !x
  %w = kiln.weight "unused" : !kiln.tensor<[100], f32>
  return %x : !x
}

// CHECK-LABEL: @checks(
// CHECK-NEXT:    kiln.constant false
// CHECK-NEXT:    kiln.check %{{.*}} else "never"
// CHECK-NEXT:    kiln.check %{{.*}} else "unknown"
// CHECK-NEXT:    return
func.func @checks(%unknown: !flag) {
  %true = kiln.constant true -> !flag
  %false = kiln.constant false -> !flag
  kiln.check %true else "always" [] : !flag
  kiln.check %false else "never" [] : !flag
  kiln.check %unknown else "unknown" [] : !flag
  return
}

// CHECK-LABEL: @requires(
// CHECK-NEXT:    kiln.require gt n, 0
// CHECK-NEXT:    kiln.require ne n, 3
// CHECK-NEXT:    kiln.require eq 2, 3
// CHECK-NEXT:    return
func.func @requires(%x: !x) {
  kiln.require eq 2*n, n + n else "" []
  kiln.require ge n, 0 else "" []
  kiln.require le min(n, 8), n else "" []
  kiln.require lt n, n + 1 else "" []
  kiln.require ne n, -1 else "" []
  kiln.require gt n, 0 else "" []
  kiln.require ne n, 3 else "" []
  kiln.require eq 2, 3 else "" []
  return
}
