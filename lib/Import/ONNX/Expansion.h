//===- Expansion.h - How large a model is with its calls inlined ----------===//

#ifndef KILN_LIB_IMPORT_ONNX_EXPANSION_H
#define KILN_LIB_IMPORT_ONNX_EXPANSION_H

#include "Order.h"

namespace kiln::onnx {

/// Refuses the nodes of `order` if they call a recursive function, or pass a
/// limit on nodes, calls or nesting once every call is inlined. It takes time
/// in proportion to the file, and makes it safe to recurse on calls.
void checkExpansion(MLIRContext *context, const Model &model,
                    const Order &order);

} // namespace kiln::onnx

#endif // KILN_LIB_IMPORT_ONNX_EXPANSION_H
