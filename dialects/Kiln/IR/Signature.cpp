//===- Signature.cpp - What an entry takes and gives ----------------------===//

#include "Kiln/IR/Signature.h"

using namespace kiln;

static TensorSpec describe(mlir::Type type, mlir::StringAttr name,
                           const Twine &fallback) {
  auto tensor = cast<TensorType>(type);
  return {name ? name.str() : fallback.str(), tensor.getDType(),
          Shape(tensor.getShape())};
}

Signature kiln::getSignature(mlir::func::FuncOp entry) {
  Signature signature;
  signature.name = entry.getName().str();
  SmallVector<StringRef> symbols;
  for (auto [i, type] : llvm::enumerate(entry.getArgumentTypes())) {
    signature.inputs.push_back(
        describe(type, entry.getArgAttrOfType<mlir::StringAttr>(i, kNameAttr),
                 "input" + Twine(i)));
    for (Dim dim : signature.inputs.back().shape)
      dim.collectSymbols(symbols);
  }
  for (auto [i, type] : llvm::enumerate(entry.getResultTypes()))
    signature.outputs.push_back(describe(
        type, entry.getResultAttrOfType<mlir::StringAttr>(i, kNameAttr),
        "output" + Twine(i)));
  for (StringRef symbol : symbols)
    signature.dims.push_back(symbol.str());
  return signature;
}
