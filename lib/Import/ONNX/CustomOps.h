//===- CustomOps.h - Nodes whose op the user defines ----------------------===//

#ifndef KILN_LIB_IMPORT_ONNX_CUSTOMOPS_H
#define KILN_LIB_IMPORT_ONNX_CUSTOMOPS_H

#include "Node.h"

namespace kiln::onnx {

/// DOMAIN.OP, or for the standard domain OP.
std::string getQualifiedOp(const proto::Node &source);

bool isCustom(MLIRContext *context, const proto::Node &source);

/// Sets the outputs of `node`, which `isCustom`.
void importCustom(const proto::Node &source, const Attributes &attributes,
                  Node &node);

} // namespace kiln::onnx

#endif // KILN_LIB_IMPORT_ONNX_CUSTOMOPS_H
