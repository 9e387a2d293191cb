//===- Kernel.cpp - A kernel function under construction ------------------===//

#include "Kernel.h"

#include "Scalar.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace kiln;

static mlir::Type getFlatType(MLIRContext *context, DType type) {
  return mlir::MemRefType::get(mlir::ShapedType::kDynamic,
                               getStorageType(context, type));
}

Kernel::Kernel(Location location, DType outputType)
    : builder(location, location.getContext()) {
  function = mlir::func::FuncOp::create(
      location, "kernel",
      builder.getFunctionType(getFlatType(builder.getContext(), outputType),
                              {}));
  function->setPrivate();
  builder.setInsertionPointToStart(function->addEntryBlock());
}

Value Kernel::getInput(Value buffer) {
  size_t index = llvm::find(inputs, buffer) - inputs.begin();
  if (index == inputs.size()) {
    inputs.push_back(buffer);
    function->front().insertArgument(
        index, getFlatType(builder.getContext(), getDType(buffer)),
        builder.getLoc());
  }
  return function->getArgument(index);
}

mlir::OpFoldResult Kernel::getFoldedSize(Dim size, int64_t minimum) {
  if (size.isConstant() && size.getConstantTerm() >= minimum)
    return builder.getIndexAttr(size.getConstantTerm());
  size_t index = llvm::find(sizes, size) - sizes.begin();
  if (index == sizes.size()) {
    sizes.push_back(size);
    function->front().addArgument(builder.getIndexType(), builder.getLoc());
  }
  return function->getArgument(inputs.size() + 1 + index);
}

Value Kernel::getSize(Dim size) {
  return mlir::getValueOrCreateConstantIndexOp(builder, builder.getLoc(),
                                               getFoldedSize(size));
}

Value Kernel::createView(Value flat, const StridedView &view) {
  auto fold = [&](ArrayRef<Dim> dims, int64_t minimum) {
    return llvm::map_to_vector(
        dims, [&](Dim dim) { return getFoldedSize(dim, minimum); });
  };
  mlir::OpFoldResult start = getFoldedSize(view.offset, 0);
  SmallVector<mlir::OpFoldResult> foldedSizes = fold(view.sizes, 1);
  return mlir::memref::ReinterpretCastOp::create(
      builder, flat, start, foldedSizes, fold(view.strides, -INT64_MAX));
}

mlir::OwningOpRef<mlir::func::FuncOp> Kernel::finish() {
  builder.setInsertionPointToEnd(&function->front());
  mlir::func::ReturnOp::create(builder);
  function->setType(
      builder.getFunctionType(function->front().getArgumentTypes(), {}));
  return std::move(function);
}
