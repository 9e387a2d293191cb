// RUN: kiln-opt %s --kiln-merge-checks | FileCheck %s

!b = !kiln.tensor<[], i1>
!i = !kiln.tensor<[], i64>
#gpu = loc(fused<"gpu:0">["node"])

// The checks keep their order, and the host's own still runs if the rest pass.
// CHECK-LABEL: func.func @to_the_end
// CHECK:         %[[A:.+]] = kiln.not
// CHECK-NEXT:    %[[B:.+]] = kiln.xor
// CHECK-NEXT:    kiln.or
// CHECK-NEXT:    %[[ALL:.+]] = kiln.and %[[A]], %[[B]]
// CHECK-NEXT:    kiln.if %[[ALL]]
// CHECK-NEXT:      else "host"
// CHECK-NEXT:      kiln.yield
// CHECK-NEXT:    } else {
// CHECK-NEXT:      else "first"
// CHECK-NEXT:      else "host"
// CHECK-NEXT:      else "second"
func.func @to_the_end(%x: !b, %y: !b) -> !b {
  %a = kiln.not %x : !b loc(#gpu)
  kiln.check %a else "first" [] : !b
  kiln.check %y else "host" [] : !b
  %b = kiln.xor %x, %y : !b loc(#gpu)
  kiln.check %b else "second" [] : !b
  %c = kiln.or %x, %y : !b loc(#gpu)
  return %c : !b
}

// A size must be checked before it is used.
// CHECK-LABEL: func.func @before_bind
// CHECK:         kiln.check
// CHECK:         kiln.bind
func.func @before_bind(%x: !b, %n: !i) {
  %a = kiln.not %x : !b loc(#gpu)
  kiln.check %a else "size" [] : !b
  kiln.bind "n" = %n : !i
  return
}

// CHECK-LABEL: func.func @before_updates
// CHECK:         kiln.check
// CHECK:         kiln.neg
kiln.variable @v : !i = dense<0> : tensor<i64>
func.func @before_updates(%x: !b, %n: !i) {
  %a = kiln.not %x : !b loc(#gpu)
  kiln.check %a else "loss" [] : !b
  %new = kiln.neg %n : !i loc(#gpu)
  kiln.write @v, %new : !i
  return
}

// CHECK-LABEL: func.func @on_the_host
// CHECK-NOT:     kiln.if
func.func @on_the_host(%x: !b) {
  %a = kiln.not %x : !b
  kiln.check %a else "host" [] : !b
  return
}
