//===- Contents.cpp - What a compiled model offers a program --------------===//

#include "kiln/Emit/Contents.h"

#include "Kiln/IR/Constants.h"
#include "kiln/Support/Text.h"

using namespace kiln;

SmallVector<Signature, 0> kiln::getEntries(mlir::ModuleOp module) {
  SmallVector<Signature, 0> entries;
  for (auto function : module.getOps<mlir::func::FuncOp>())
    if (function.isPublic())
      entries.push_back(getSignature(function));
  return entries;
}

Expected<SmallVector<VariableSpec, 0>>
kiln::getVariables(mlir::ModuleOp module) {
  SmallVector<VariableSpec, 0> variables;
  for (VariableOp op : module.getOps<VariableOp>()) {
    StringRef name = op.getSymName();
    Tensor initial;
    if (op.getFill())
      initial = toTensor(cast<mlir::DenseElementsAttr>(*op.getFill()));
    else if (const Tensor *stored = getWeights(op.getContext()).find(name))
      initial = *stored;
    else
      return makeError("the variable " + quote(name) +
                       " has no first value; give it one with --weights");
    if (initial.isSplat())
      initial = Tensor::fromBytes(
          initial.getDType(), {},
          initial.getBytes().take_front(getByteSize(initial.getDType())));
    auto type = cast<TensorType>(op.getType());
    variables.push_back({{name.str(), type.getDType(), Shape(type.getShape())},
                         std::move(initial),
                         op.getInternal()});
  }
  return variables;
}

bool kiln::isSizedByData(const Signature &entry, const TensorSpec &output) {
  SmallVector<StringRef> symbols;
  for (Dim size : output.shape)
    size.collectSymbols(symbols);
  return llvm::any_of(symbols, [&](StringRef symbol) {
    return !llvm::is_contained(entry.dims, symbol);
  });
}
