// DEFINE: %{target} =
// DEFINE: %{generate} = kiln-opt %s --kiln-prepare-contractions="%{target}" --kiln-fuse --kiln-to-sched --sched-plan-memory --kiln-generate-cpu="%{target}"
// REDEFINE: %{target} = triple=x86_64-linux-gnu cpu=x86-64-v3
// RUN: %{generate} | FileCheck %s -DLANES=8 --check-prefixes=CHECK,REGS16
// REDEFINE: %{target} = triple=x86_64-linux-gnu cpu=x86-64-v4
// RUN: %{generate} | FileCheck %s -DLANES=16 --check-prefixes=CHECK,REGS32
// REDEFINE: %{target} = triple=aarch64-linux-gnu
// RUN: %{generate} | FileCheck %s -DLANES=4 --check-prefixes=CHECK,REGS32

!x = !kiln.tensor<[batch, 64], f32>
!w = !kiln.tensor<[64, 64], f32>

// A tile of 6 rows by 2 or 4 vectors is carried round the reduction in registers,
// and the epilogue is applied before it is stored.
// CHECK-LABEL: llvm.func internal @dot_{{[0-9]+}}.task
// REGS16:        %[[TILE:.+]]:12 = scf.for
// REGS32:        %[[TILE:.+]]:24 = scf.for
// CHECK-NOT:       llvm.store
// CHECK:           math.fma {{.+}} : vector<[[LANES]]xf32>
// CHECK-NOT:       llvm.store
// CHECK:           scf.yield
// CHECK:         %[[OUT:.+]] = math.tanh %[[TILE]]#0
// CHECK:         llvm.store %[[OUT]]

// CHECK-LABEL: llvm.func @run.plan
// CHECK-LABEL: llvm.func @run.run
// CHECK:         llvm.call @dot_{{[0-9]+}}.launch
// CHECK-NOT:   func.func
func.func @run(%x: !x, %w: !w) -> !x {
  %product = kiln.dot %x, %w : (!x, !w) -> !x
  %y = kiln.tanh %product : !x
  return %y : !x
}
