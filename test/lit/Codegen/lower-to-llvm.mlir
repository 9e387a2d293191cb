// RUN: kiln-opt %s --kiln-fuse --kiln-to-sched --sched-plan-memory --kiln-generate-cpu="triple=x86_64-linux-gnu cpu=x86-64-v3" --kiln-lower-to-llvm \
// RUN:   | FileCheck %s --implicit-check-not="llvm.func @" --implicit-check-not="llvm.intr.{{exp|log|tanh|sin}}" \
// RUN:       --implicit-check-not="{{arith|math|scf|vector}}.{{[a-z]}}"

!x = !kiln.tensor<[n], f32>

// The common functions are inlined, so the module calls nothing outside it: no
// libm, and no malloc.
// CHECK: llvm.intr.fmuladd({{.+}}) : (vector<8xf32>, vector<8xf32>, vector<8xf32>)
// CHECK: llvm.func @run.plan
// CHECK: llvm.func @run.run
func.func @run(%x: !x) -> !x {
  %0 = kiln.exp %x : !x
  %1 = kiln.log %0 : !x
  %2 = kiln.tanh %1 : !x
  %3 = kiln.erf %2 : !x
  %4 = kiln.sigmoid %3 : !x
  %5 = kiln.expm1 %4 : !x
  %6 = kiln.log1p %5 : !x
  return %6 : !x
}
