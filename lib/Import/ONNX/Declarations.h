//===- Declarations.h - What a graph says of its tensors ------------------===//

#ifndef KILN_LIB_IMPORT_ONNX_DECLARATIONS_H
#define KILN_LIB_IMPORT_ONNX_DECLARATIONS_H

#include "Model.h"

namespace kiln::onnx {

/// The first declaration of each input, output and inner tensor that has one.
llvm::StringMap<const proto::ValueInfo *>
findDeclarations(const proto::Graph &graph);

/// The declared shape, if there is one, with a symbol for each open size.
std::optional<Shape> readShape(const proto::ValueInfo &info);

} // namespace kiln::onnx

#endif // KILN_LIB_IMPORT_ONNX_DECLARATIONS_H
