// RUN: kiln-opt %s --kiln-place --split-input-file --verify-diagnostics

!v = !kiln.tensor<[64], f32>

// expected-error @+1 {{must share a device}}
module attributes {kiln.strict_placement} {
  func.func @run(%x: !v) -> !v attributes {
      kiln.devices = {a = "gpu", b = "cpu"}, kiln.colocated = [["a", "b"]]} {
    %0 = kiln.neg %x : !v loc("a")
    %1 = kiln.abs %0 : !v loc("b")
    return %1 : !v
  }
}

// -----

// expected-error @+1 {{kiln.devices must map names to "cpu", "gpu" or "gpu:N"}}
func.func @run() attributes {kiln.devices = {a = "tpu"}} {
  return
}

// -----

// expected-error @+1 {{kiln.colocated must hold lists of names}}
func.func @run() attributes {kiln.colocated = ["a"]} {
  return
}
