// RUN: kiln-opt %s --split-input-file --kiln-hoist-updates --kiln-fuse --kiln-to-sched --sched-elide-copies --sched-plan-memory --verify-diagnostics | FileCheck %s

!w = !kiln.tensor<[8], f32>
!bool = !kiln.tensor<[], i1>

kiln.variable @w : !w = dense<0.0> : tensor<f32>

// The update waits for the check and for the old value's last reader, and no
// longer. It is then done in place.
// CHECK-LABEL: func.func @update
// CHECK:         %[[W:.+]] = sched.variable 0
// CHECK:         sched.check
// CHECK-NEXT:    sched.launch @{{.+}}(%[[W]]) into
// CHECK-NEXT:    sched.launch @{{.+}}(%[[W]], %{{.+}}) into %[[W]]
// CHECK-NEXT:    sched.launch
// CHECK-NEXT:    return
func.func @update(%g: !w, %ok: !bool) -> (!w, !w) {
  %w = kiln.read @w : !w
  kiln.check %ok else "failed" [] : !bool
  %old = kiln.cumulate add %w along 0 : !w
  %late = kiln.cumulate add %g along 0 : !w
  %new = kiln.sub %w, %g : !w
  kiln.write @w, %new : !w
  return %old, %late : !w, !w
}

// The new value is checked, so it cannot go straight to the variable.
// CHECK-LABEL: func.func @checked_update
// CHECK:         %[[W:.+]] = sched.variable 0
// CHECK:         sched.launch @{{.+}}(%[[W]]) into %[[NEW:[a-z0-9]+]]
// CHECK:         sched.check
// CHECK-NEXT:    sched.copy %[[NEW]] to %[[W]] bytes 32
func.func @checked_update() {
  %w = kiln.read @w : !w
  %new = kiln.exp %w : !w
  %same = kiln.compare eq %new, %new : !w
  %ok = kiln.reduce min %same along [0] : !kiln.tensor<[8], i1> -> !bool
  kiln.check %ok else "not a number" [] : !bool
  kiln.write @w, %new : !w
  return
}

// -----

!row = !kiln.tensor<[8], f32>
!rows = !kiln.tensor<[time, 8], f32>

// The state is updated in place, and a row is written straight to its stack.
// CHECK-LABEL: func.func @scan
// CHECK:         sched.copy %{{.+}} to %[[H:[a-z0-9]+]]
// CHECK:         sched.for "[[TRIP:.+]]" below time {
// CHECK-NEXT:      %[[X:.+]] = sched.row %{{.+}}[time - "[[TRIP]]" - 1]
// CHECK-NEXT:      %[[Y:.+]] = sched.row
// CHECK-NEXT:      sched.launch @{{.+}}(%[[H]], %[[X]]) into %[[H]]
// CHECK-NEXT:      sched.launch @{{.+}}(%[[H]]) into %[[Y]]
// CHECK-NEXT:    }
func.func @scan(%start: !row, %xs: !rows) -> !rows {
  %last, %ys = kiln.scan time reverse carry(%start) over(%xs) : (!row, !rows) -> (!row, !rows) {
  ^bb0(%h: !row, %x: !row):
    %next = kiln.add %h, %x : !row
    %y = kiln.tanh %next : !row
    kiln.yield %next, %y : !row, !row
  }
  return %ys : !rows
}

// -----

!bool = !kiln.tensor<[], i1>
!a = !kiln.tensor<[3], f32>
!b = !kiln.tensor<[5], f32>
!y = !kiln.tensor<[n], f32>

// A size that depends on data gets its memory when it is known.
// CHECK-LABEL: func.func @branches
// CHECK-SAME:    %[[OUT:[a-z0-9]+]]: !sched.buffer<[n], f32> {sched.output}
// CHECK:         %[[Y:.+]] = sched.slot 0
// CHECK:         sched.if
// CHECK:           sched.resize %[[Y]] to [3]
// CHECK:           sched.assign ["n"] = [3]
// CHECK:         } else {
// CHECK:           sched.resize %[[Y]] to [5]
// CHECK:           sched.assign ["n"] = [5]
// CHECK:         kiln.require le n, 4
// CHECK:         sched.resize %[[OUT]] to [n]
func.func @branches(%c: !bool, %a: !a, %b: !b) -> !y {
  %y = kiln.if %c binds ["n"] : (!bool) -> !y {
    kiln.yield %a : !a
  } else {
    kiln.yield %b : !b
  }
  %z = kiln.exp %y : !y
  kiln.require le n, 4 else "too long" []
  return %z : !y
}

// -----

!w = !kiln.tensor<[8], f32>
kiln.variable @w : !w = dense<0.0> : tensor<f32>

func.func @read_after_write(%x: !w) -> !w {
  kiln.write @w, %x : !w
  // expected-error @below {{run kiln-promote-variables first}}
  %y = kiln.read @w : !w
  return %y : !w
}
