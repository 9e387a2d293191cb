// RUN: kiln-opt %s --split-input-file --verify-diagnostics

func.func @bind_a_vector(%k: !kiln.tensor<[2], i64>) {
  // expected-error @below {{needs a scalar int64 as its value}}
  kiln.bind "k" = %k : !kiln.tensor<[2], i64>
  return
}

// -----

func.func @branch_sizes(%v: !kiln.tensor<[4], f32>, %c: !kiln.tensor<[], i1>, %x: !kiln.tensor<[n], f32>) {
  // expected-error @below {{among its yielded values where}}
  %0 = kiln.if %c : (!kiln.tensor<[], i1>) -> !kiln.tensor<[4], f32> {
    kiln.yield %v : !kiln.tensor<[4], f32>
  } else {
    kiln.yield %x : !kiln.tensor<[n], f32>
  }
  return
}

// -----

func.func @branch_count(%v: !kiln.tensor<[4], f32>, %c: !kiln.tensor<[], i1>) {
  // expected-error @below {{has 0 yielded values where 1 are expected}}
  %0 = kiln.if %c : (!kiln.tensor<[], i1>) -> !kiln.tensor<[4], f32> {
    kiln.yield %v : !kiln.tensor<[4], f32>
  } else {
    kiln.yield
  }
  return
}

// -----

func.func @idle_symbol(%c: !kiln.tensor<[], i1>) {
  // expected-error @below {{binds 's', which must be exactly one size}}
  kiln.if %c binds ["s"] : (!kiln.tensor<[], i1>) -> () {
    kiln.yield
  } else {
    kiln.yield
  }
  return
}

// -----

func.func @no_condition(%c: !kiln.tensor<[], i1>) {
  // expected-error @below {{must yield a condition}}
  kiln.while %c carry() : (!kiln.tensor<[], i1>) -> () {
    kiln.yield
  }
  return
}

// -----

func.func @condition_type(%c: !kiln.tensor<[], i1>, %i: !kiln.tensor<[], i64>) {
  // expected-error @below {{needs a scalar bool as its condition}}
  kiln.while %c carry() : (!kiln.tensor<[], i1>) -> () {
    kiln.yield %i : !kiln.tensor<[], i64>
  }
  return
}

// -----

func.func @carried_size(%c: !kiln.tensor<[], i1>, %x: !kiln.tensor<[n], f32>) {
  // expected-error @below {{among its initial values where}}
  %0 = kiln.while %c carry(%x) : (!kiln.tensor<[], i1>, !kiln.tensor<[n], f32>) -> !kiln.tensor<[4], f32> {
  ^body(%a: !kiln.tensor<[4], f32>):
    kiln.yield %c, %a : !kiln.tensor<[], i1>, !kiln.tensor<[4], f32>
  }
  return
}

// -----

func.func @size_leaves_loop(%v: !kiln.tensor<[4], f32>, %c: !kiln.tensor<[], i1>, %x: !kiln.tensor<[n], f32>) {
  // expected-error @below {{binds 's', which must be exactly one size}}
  %0 = kiln.while %c carry(%x) binds ["s"] : (!kiln.tensor<[], i1>, !kiln.tensor<[n], f32>) -> !kiln.tensor<[s], f32> {
  ^body(%a: !kiln.tensor<[s], f32>):
    kiln.yield %c, %v : !kiln.tensor<[], i1>, !kiln.tensor<[4], f32>
  }
  return
}

// -----

func.func @builtin_argument(%v: !kiln.tensor<[4], f32>, %c: !kiln.tensor<[], i1>) {
  // expected-error @below {{among its initial values where}}
  %0 = kiln.while %c carry(%v) : (!kiln.tensor<[], i1>, !kiln.tensor<[4], f32>) -> !kiln.tensor<[4], f32> {
  ^body(%a: i32):
    kiln.yield %c, %v : !kiln.tensor<[], i1>, !kiln.tensor<[4], f32>
  }
  return
}

// -----

func.func @scan_arguments(%x: !kiln.tensor<[n], f32>) {
  // expected-error @below {{needs an argument for each operand}}
  kiln.scan n carry() over(%x) : (!kiln.tensor<[n], f32>) -> () {
    kiln.yield
  }
  return
}

// -----

func.func @scan_length(%v: !kiln.tensor<[4], f32>) {
  // expected-error @below {{which is not 3 rows of}}
  kiln.scan 3 carry() over(%v) : (!kiln.tensor<[4], f32>) -> () {
  ^body(%row: !kiln.tensor<[], f32>):
    kiln.yield
  }
  return
}

// -----

func.func @scan_negative() {
  // expected-error @below {{has the negative length -1}}
  kiln.scan -1 carry() over() : () -> () {
    kiln.yield
  }
  return
}

// -----

func.func @unknown_variable() {
  // expected-error @below {{names no variable: @missing}}
  %0 = kiln.read @missing : !kiln.tensor<[4], f32>
  return
}

// -----

func.func @seed_type(%v: !kiln.tensor<[4], f32>, %x: !kiln.tensor<[n], f32>) {
  // expected-error @below {{among its seeds where}}
  %0 = kiln.gradient of(%v) seeds(%x) wrt(%v) : (!kiln.tensor<[4], f32>, !kiln.tensor<[n], f32>, !kiln.tensor<[4], f32>) -> !kiln.tensor<[4], f32>
  return
}

// -----

// expected-error @below {{cannot have a symbolic shape}}
kiln.variable @open : !kiln.tensor<[n], f32>

// -----

// expected-error @below {{needs a scalar of type}}
kiln.variable @fill : !kiln.tensor<[4], f32> = dense<0> : tensor<i64>

// -----

kiln.variable @w : !kiln.tensor<[4], f32>
func.func @write_type(%x: !kiln.tensor<[n], f32>) {
  // expected-error @below {{but @w is}}
  kiln.write @w, %x : !kiln.tensor<[n], f32>
  return
}
