//===- Graph.h - Imports the nodes of a graph -----------------------------===//

#ifndef KILN_LIB_IMPORT_ONNX_GRAPH_H
#define KILN_LIB_IMPORT_ONNX_GRAPH_H

#include "Node.h"
#include "Order.h"

namespace kiln::onnx {

/// The names that a graph, a subgraph or a call of a function can see.
struct Scope {
  /// For a subgraph, the scope around it.
  const Scope *parent = nullptr;
  int64_t opset = 0;
  /// The attributes of the call that this is within.
  Attributes attributes;
  /// The calls that this is within, to go before the names of nodes.
  std::string prefix;
  llvm::StringMap<Binding> values;
  /// How often the nodes so far have read each sequence among `values`.
  llvm::StringMap<int> sequenceReads = {};

  const Binding &lookUp(StringRef name) const;
};

/// Imports the nodes of `order`, and adds their outputs to `scope`.
void importNodes(Builder &builder, Model &model, const Order &order,
                 Scope &scope);

} // namespace kiln::onnx

#endif // KILN_LIB_IMPORT_ONNX_GRAPH_H
