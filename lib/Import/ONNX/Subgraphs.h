//===- Subgraphs.h - What the ops with subgraphs share --------------------===//

#ifndef KILN_LIB_IMPORT_ONNX_SUBGRAPHS_H
#define KILN_LIB_IMPORT_ONNX_SUBGRAPHS_H

#include "Node.h"
#include "kiln/Builder/ControlFlow.h"

namespace kiln::onnx {

using Positions = SmallVector<int64_t>;

/// The graph that is the attribute `name`, which has at least `numOutputs`.
const proto::Graph &getSubgraph(Node &node, StringRef name, int64_t numOutputs);

/// The node's outputs, from `first` on, that are needed.
Positions getWanted(const Node &node, int64_t first);

/// The node's first `numCarried` outputs, and the later ones that are needed.
Positions getLoopOutputs(const Node &node, int64_t numCarried);

/// Sets the outputs at `positions`, and gives the node's first.
template <typename Values>
Binding setOutputs(Node &node, ArrayRef<int64_t> positions,
                   const Values &values) {
  for (auto [position, value] : llvm::zip_equal(positions, values))
    node.setOutput(position, value);
  return node.getOutputs().front();
}

/// Refuses a value that is no tensor.
Exprs getTensors(ArrayRef<Binding> values);

/// The value of a condition, if it is known.
std::optional<bool> tryGetTruth(Expr condition);

/// Where a row's size depends on data, requires it to be as declared, since the
/// rows of all trips must agree.
Expr pinRow(Expr row, const proto::ValueInfo &declaration);

} // namespace kiln::onnx

#endif // KILN_LIB_IMPORT_ONNX_SUBGRAPHS_H
