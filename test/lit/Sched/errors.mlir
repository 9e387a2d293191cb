// RUN: kiln-opt %s --split-input-file --verify-diagnostics

func.func @unaligned() {
  // expected-error @below {{has offset 4, which is not a multiple of 64}}
  %a = sched.place at 4 : !sched.buffer<[1], f32>
  return
}

// -----

!b = !sched.buffer<[1], f32>
func.func @after_an_input(%x: !b) {
  // expected-error @below {{must follow only buffers in the workspace}}
  %a = sched.place at 0 after(%x : !b) : !b
  return
}

// -----

!b = !sched.buffer<[1], f32>
func.func @no_kernel(%x: !b) {
  // expected-error @below {{names no kernel: @missing}}
  sched.launch @missing() into %x sizes [] reusable [] : () -> !b
  return
}

// -----

!b = !sched.buffer<[1], f32>
func.func private @kernel(memref<?xf32>)
func.func @too_many_arguments(%x: !b) {
  // expected-error @below {{passes 2 arguments to a kernel that takes 1}}
  sched.launch @kernel() into %x sizes [n] reusable [] : () -> !b
  return
}

// -----

!b = !sched.buffer<[1], f32>
func.func private @kernel(memref<?xf32>)
func.func @reuses_nothing(%x: !b) {
  // expected-error @below {{has no input 0 to reuse}}
  sched.launch @kernel() into %x sizes [] reusable [0] : () -> !b
  return
}
