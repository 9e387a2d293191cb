//===- StridedOperand.h - A kernel's view of a buffer ---------------------===//

#ifndef KILN_CODEGEN_COMMON_STRIDEDOPERAND_H
#define KILN_CODEGEN_COMMON_STRIDEDOPERAND_H

#include "kiln/Support/LLVM.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace kiln {

/// A memref that a kernel reads or writes, which is always a view of one of its
/// flat arguments. The numbers count elements.
struct StridedOperand {
  explicit StridedOperand(mlir::Value memref) {
    auto view = memref.getDefiningOp<mlir::memref::ReinterpretCastOp>();
    buffer = view.getSource();
    elementType = view.getType().getElementType();
    offset = view.getMixedOffsets().front();
    sizes = view.getMixedSizes();
    strides = view.getMixedStrides();
  }

  mlir::Value buffer;
  mlir::Type elementType;
  mlir::OpFoldResult offset;
  SmallVector<mlir::OpFoldResult> sizes, strides;
};

} // namespace kiln

#endif // KILN_CODEGEN_COMMON_STRIDEDOPERAND_H
