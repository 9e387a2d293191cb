//===- Order.h - Which nodes to import, and in what order -----------------===//

#ifndef KILN_LIB_IMPORT_ONNX_ORDER_H
#define KILN_LIB_IMPORT_ONNX_ORDER_H

#include "Model.h"

#include "llvm/ADT/StringSet.h"

namespace kiln::onnx {

/// The part of a graph or function that some of its tensors need.
struct Order {
  /// Each node follows those it reads from, and else keeps its place.
  SmallVector<const proto::Node *> nodes;
  /// Every tensor that is wanted or read, and how often.
  llvm::StringMap<int> used;
};

/// Prunes and sorts `nodes`. The tensors in `given` are not computed.
Order orderNodes(const Repeated<proto::Node> &nodes,
                 ArrayRef<std::string> wanted,
                 const llvm::StringSet<> &given = {});

SmallVector<std::string> getNames(const Repeated<proto::ValueInfo> &values);

SmallVector<std::string> getOutputNames(const proto::Graph &graph,
                                        ArrayRef<int64_t> positions);

/// The node's name, or else something that tells it from the others.
std::string getNodeName(const proto::Node &node);

/// What the nodes or the functions they call need and kiln does not have, with
/// the names of the nodes that need each.
std::map<std::string, SmallVector<std::string>>
findUnsupported(MLIRContext *context, const Model &model, const Order &order);

/// Refuses the model, listing all at once, if the nodes or the functions they
/// call need what neither kiln nor the user defines.
void checkSupport(MLIRContext *context, const Model &model, const Order &order);

} // namespace kiln::onnx

#endif // KILN_LIB_IMPORT_ONNX_ORDER_H
