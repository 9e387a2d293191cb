// RUN: kiln-opt %s --kiln-differentiate --split-input-file --verify-diagnostics

!row = !kiln.tensor<[8], f32>
!panels = !kiln.tensor<[2, 4], f32>
func.func @no_rule(%x: !row) -> !row {
  // expected-error @+1 {{a gradient must pass through kiln.pack, which has none}}
  %y = kiln.pack %x batch 0 : !row -> !panels
  %dx = kiln.gradient of(%y) seeds(%y) wrt(%x) : (!panels, !panels, !row) -> !row
  return %dx : !row
}

// -----

!row = !kiln.tensor<[8], f32>
!now = !kiln.tensor<[now], f32>
!last = !kiln.tensor<[last], f32>
func.func @growing(%x: !row) -> !row {
  // expected-error @+1 {{change their size from trip to trip}}
  %y = kiln.scan 3 carry(%x) over() binds ["now", "last"] : (!row) -> !last {
  ^bb0(%old: !now):
    %new = kiln.concat %old, %old along 0 : (!now, !now) -> !kiln.tensor<[2*now], f32>
    kiln.yield %new : !kiln.tensor<[2*now], f32>
  }
  %dx = kiln.gradient of(%y) seeds(%y) wrt(%x) : (!last, !last, !row) -> !row
  return %dx : !row
}
