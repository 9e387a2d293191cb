// RUN: kiln-opt %s --split-input-file --verify-diagnostics --kiln-place=gpu \
// RUN:   --kiln-fuse --kiln-to-sched | FileCheck %s

!boxes = !kiln.tensor<[2, n, 4], f32>
!scores = !kiln.tensor<[2, 80, n], f32>
!mask = !kiln.tensor<[2, 80, n], i1>
!kept = !kiln.tensor<[2, 80, n], i64>
!f32 = !kiln.tensor<[], f32>
!i64 = !kiln.tensor<[], i64>

// Even with a GPU, it is a kernel of the host, with one item for each row.
// CHECK-LABEL: func.func private @suppress_0(
// CHECK-NOT:     sched.gpu
// CHECK:         scf.forall (%{{.+}}) in (160)
// CHECK:           scf.while
func.func @run(%boxes: !boxes, %scores: !scores, %mask: !mask, %overlap: !f32,
               %limit: !i64) -> !kept {
  %kept = kiln.suppress %boxes, %scores, %mask above %overlap limit %limit
      : (!boxes, !scores, !mask, !f32, !i64) -> !kept
  return %kept : !kept
}

// -----

!boxes = !kiln.tensor<[1, 5, 4], f32>
!scores = !kiln.tensor<[1, 1, 6], f32>
!mask = !kiln.tensor<[1, 1, 6], i1>
!kept = !kiln.tensor<[1, 1, 6], i64>
!f32 = !kiln.tensor<[], f32>
!i64 = !kiln.tensor<[], i64>

func.func @run(%boxes: !boxes, %scores: !scores, %mask: !mask, %overlap: !f32,
               %limit: !i64) -> !kept {
  // expected-error @below {{needs boxes of shape [g, n, 4]}}
  %kept = kiln.suppress %boxes, %scores, %mask above %overlap limit %limit
      : (!boxes, !scores, !mask, !f32, !i64) -> !kept
  return %kept : !kept
}
