//===- MicrosoftOps.h - The importers of com.microsoft ops ----------------===//

#ifndef KILN_LIB_IMPORT_ONNX_MICROSOFTOPS_H
#define KILN_LIB_IMPORT_ONNX_MICROSOFTOPS_H

#include "Node.h"

namespace kiln::onnx::microsoft {

inline constexpr llvm::StringLiteral kDomain = "com.microsoft";

#define MICROSOFT_OP(Name, ...) Binding import##Name(Node &node);
#include "MicrosoftOps.def"

} // namespace kiln::onnx::microsoft

#endif // KILN_LIB_IMPORT_ONNX_MICROSOFTOPS_H
