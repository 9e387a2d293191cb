//===- View.h - A strided memref of a kernel, as addresses ----------------===//

#ifndef KILN_LIB_CODEGEN_CPU_VIEW_H
#define KILN_LIB_CODEGEN_CPU_VIEW_H

#include "KernelEmitter.h"
#include "kiln/Codegen/Common/StridedOperand.h"

namespace kiln::codegen::cpu {

/// An operand of a kernel that is one sched op.
struct View {
  View(KernelEmitter &e, Value memref) : e(e) {
    StridedOperand view(memref);
    type = view.elementType;
    start = e.advance(e.lookUp(view.buffer), type, e.getSize(view.offset));
    for (mlir::OpFoldResult size : view.sizes)
      sizes.push_back(e.getSize(size));
    for (mlir::OpFoldResult stride : view.strides)
      strides.push_back(e.getSize(stride));
  }

  Value getAddress(ArrayRef<Int> indices) const {
    Int position = 0;
    for (auto [index, stride] : llvm::zip_equal(indices, strides))
      position = position + index * stride;
    return e.advance(start, type, position);
  }

  KernelEmitter &e;
  Type type;
  Value start;
  SmallVector<Int> sizes, strides;
};

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_VIEW_H
