//===- Names.h - What the flags of an entry name in a graph ---------------===//

#ifndef KILN_LIB_IMPORT_TF_NAMES_H
#define KILN_LIB_IMPORT_TF_NAMES_H

#include "Body.h"

namespace kiln::tf {

/// A tensor of the main graph, under the name that the user knows it by.
struct NamedTensor {
  std::string name;
  Edge edge;
};

/// Finds tensors by the keys of the entry's signature, if it has one, and else
/// by their own names.
class Names {
public:
  Names(const Model &model, const Body &graph, const ImportOptions &options);

  enum Side : uint8_t { Input, Output };
  std::optional<Edge> find(StringRef name, Side side) const;
  /// The same, but fails with the nearest names. `flag` is where `name` is
  /// from.
  Edge get(const std::string &name, Side side, StringRef flag) const;

  /// The keys of the signature, in order.
  SmallVector<std::string> getKeys(Side side) const;
  /// The key or else the name of a tensor that is fed.
  std::string getInputName(Edge edge) const;
  /// What the signature says of a tensor that is fed, or null.
  const ModelSignature::Endpoint *findInput(Edge edge) const;

  /// What `--wrt` can name.
  SmallVector<std::string> getSources() const;
  /// The variable that `name` stands for, or null.
  const Variable *findVariable(StringRef name) const;

  /// Nodes that nothing reads, and that look like results or training steps.
  SmallVector<std::string> guessOutputs() const;

private:
  ArrayRef<ModelSignature::Endpoint> getEndpoints(Side side) const;

  const Model &model;
  const Body &graph;
  const ImportOptions &options;
  std::optional<ModelSignature> signature;
};

inline bool isPlaceholder(const Vertex &vertex) {
  return vertex.op == "Placeholder" || vertex.op == "PlaceholderV2";
}

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_NAMES_H
