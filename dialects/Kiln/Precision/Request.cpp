//===- Request.cpp - The precision that a module asks for -----------------===//

#include "Kiln/Precision/Request.h"

#include "kiln/Support/Pattern.h"

#include "llvm/ADT/SetVector.h"

using namespace kiln;

std::optional<DType> kiln::getNarrowType(mlir::ModuleOp module) {
  auto attribute = module->getAttrOfType<mlir::TypeAttr>(kPrecisionAttr);
  std::optional<DType> type =
      attribute ? getDType(attribute.getValue()) : std::nullopt;
  return type && isNarrowFloat(*type) ? type : std::nullopt;
}

void kiln::setNarrowType(mlir::ModuleOp module, DType type) {
  module->setAttr(kPrecisionAttr, mlir::TypeAttr::get(getElementType(
                                      module.getContext(), type)));
}

llvm::StringSet<> kiln::getNodesKeptInF32(mlir::ModuleOp module) {
  llvm::StringSet<> nodes;
  if (auto names = module->getAttrOfType<mlir::ArrayAttr>(kKeepF32Attr))
    for (mlir::Attribute name : names)
      if (auto text = dyn_cast<mlir::StringAttr>(name))
        nodes.insert(text.getValue());
  return nodes;
}

Error kiln::keepInF32(mlir::ModuleOp module, ArrayRef<std::string> patterns) {
  if (patterns.empty())
    return Error::success();
  // An attention that is spelled out takes the name of one of its products.
  llvm::SetVector<StringRef> layers, kept;
  module.walk([&](Operation *op) {
    StringRef node = getNodeName(op->getLoc());
    if (isa<DotOp, ConvOp, AttentionOp, GatherOp>(op) && !node.empty() &&
        isFloat(getDType(op->getResult(0))))
      layers.insert(node);
  });
  for (const std::string &pattern : patterns) {
    auto matches = matchSomeNames("--keep-f32", pattern, layers.getArrayRef(),
                                  "matmul, convolution or embedding");
    if (!matches)
      return matches.takeError();
    kept.insert_range(*matches);
  }
  module->setAttr(kKeepF32Attr,
                  mlir::Builder(module).getStrArrayAttr(kept.getArrayRef()));
  return Error::success();
}
