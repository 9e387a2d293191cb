//===- Declarations.cpp - What a graph says of its tensors ----------------===//

#include "Declarations.h"

#include "kiln/Builder/Inputs.h"
#include "kiln/Builder/SizeLimits.h"

using namespace kiln;
using namespace kiln::onnx;

llvm::StringMap<const proto::ValueInfo *>
onnx::findDeclarations(const proto::Graph &graph) {
  llvm::StringMap<const proto::ValueInfo *> declarations;
  for (const proto::ValueInfo &info : llvm::concat<const proto::ValueInfo>(
           graph.input(), graph.output(), graph.value_info()))
    declarations.try_emplace(info.name(), &info);
  return declarations;
}

std::optional<Shape> onnx::readShape(const proto::ValueInfo &info) {
  if (!info.type().tensor_type().has_shape())
    return std::nullopt;
  const auto &sizes = info.type().tensor_type().shape().dim();
  checkLimit(limits::kRank, sizes.size(), "'" + info.name() + "' has");
  Shape shape;
  for (const proto::Type::Dimension &size : sizes) {
    if (size.has_dim_value() && size.dim_value() >= 0)
      shape.push_back(size.dim_value());
    else if (!size.dim_param().empty())
      shape.push_back(Dim::symbol(size.dim_param()));
    else
      shape.push_back(getAxisSymbol(info.name(), std::ssize(shape)));
  }
  return shape;
}
