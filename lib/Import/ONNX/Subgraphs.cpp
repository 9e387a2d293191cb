//===- Subgraphs.cpp - What the ops with subgraphs share ------------------===//

#include "Subgraphs.h"

using namespace kiln;
using namespace kiln::onnx;

Exprs onnx::getTensors(ArrayRef<Binding> values) {
  Exprs tensors;
  for (const Binding &value : values) {
    if (!value.tensor)
      fail("a condition, a scan output and the state of Scan must be tensors, "
           "but one is ",
           value.describe());
    tensors.push_back(value.tensor);
  }
  return tensors;
}

Positions onnx::getWanted(const Node &node, int64_t first) {
  Positions wanted = axisRange(first, node.getNumOutputs());
  llvm::erase_if(wanted, [&](int64_t i) { return !node.wants(i); });
  return wanted;
}

Positions onnx::getLoopOutputs(const Node &node, int64_t numCarried) {
  Positions outputs = axisRange(0, numCarried);
  outputs.append(getWanted(node, numCarried));
  return outputs;
}

const proto::Graph &onnx::getSubgraph(Node &node, StringRef name,
                                      int64_t numOutputs) {
  const proto::Graph &graph = node.getGraph(name);
  if (graph.output_size() < numOutputs)
    fail("its ", name, " has ", graph.output_size(), " outputs, but needs ",
         numOutputs);
  return graph;
}

std::optional<bool> onnx::tryGetTruth(Expr condition) {
  std::optional<Tensor> value =
      condition.getBuilder().tryGetConstant(toScalar(condition, "a condition"));
  return value ? std::optional(value->getAsInteger(0) != 0) : std::nullopt;
}

Expr onnx::pinRow(Expr row, const proto::ValueInfo &declaration) {
  const auto &declared = declaration.type().tensor_type().shape().dim();
  if (declared.size() != row.getRank())
    return row;
  Shape shape(row.getShape());
  for (auto [size, given] : llvm::zip(shape, declared))
    if (given.dim_value() > 0 && row.getBuilder().dependsOnData(size))
      size = given.dim_value();
  return conform(row, shape, "a scan output");
}
