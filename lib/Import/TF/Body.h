//===- Body.h - A graph or function, with its edges resolved --------------===//

#ifndef KILN_LIB_IMPORT_TF_BODY_H
#define KILN_LIB_IMPORT_TF_BODY_H

#include "Model.h"
#include "OpTable.h"

namespace kiln::tf {

/// An output of a vertex.
struct Edge {
  int node = -1;
  int output = 0;

  auto operator<=>(const Edge &) const = default;
};

/// What a vertex means to the structure of its graph.
enum class Role : uint8_t {
  Plain,
  Argument,
  Call,
  /// If and Case.
  Branch,
  While,
  Switch,
  Merge,
  Enter,
  Exit,
  NextIteration,
  LoopCond
};

/// No custom op has as many outputs.
inline constexpr int kFirstNamedOutput = 1024;

/// A node, or an argument of a function.
struct Vertex {
  /// The attribute, or null.
  const proto::Attr *findAttr(StringRef key) const;

  /// How many nodes it counts as. One with many tensors is that much more work.
  int64_t getWeight() const {
    return 1 + (std::ssize(inputs) + std::max(numOutputs, 0)) / 8;
  }

  const proto::Node *source = nullptr;
  StringRef name, op;
  Role role = Role::Plain;
  /// Null if kiln does not have the op.
  const OpInfo *info = nullptr;
  /// The node's own inputs, and then `numCaptures` that its gradient reads.
  SmallVector<Edge, 2> inputs;
  int numCaptures = 0;
  SmallVector<int, 0> controls;
  /// The functions that it runs: a call's one, If's "then" and "else", Case's
  /// branches, or While's condition and body.
  SmallVector<const proto::Function *, 0> functions;
  /// -1 if it is not known.
  int numOutputs = -1;
  /// For an op that kiln lacks, the outputs that its function uses, as
  /// "NAME:INDEX". A model does not say in what order the op has them, so they
  /// are numbered from `kFirstNamedOutput` on.
  SmallVector<StringRef, 0> namedOutputs;
  /// What is wrong with it, which matters only if it is needed.
  std::string problem;
};

class Body {
public:
  /// The main graph, if `function` is null.
  Body(const Model &model, const proto::Function *function);

  /// The tensor that a graph calls "node" or "node:1".
  std::optional<Edge> findTensor(StringRef name) const;
  std::string getName(Edge tensor) const;

  const proto::Function *function;
  /// A function's arguments come first.
  std::vector<Vertex> nodes;
  int numArguments = 0;
  SmallVector<Edge> results;
  /// The nodes that a function runs even if no result needs them.
  SmallVector<int> effects;

private:
  std::optional<Edge> resolve(StringRef input);
  void connect(Vertex &vertex, const Model &model);
  void readResults();

  llvm::StringMap<int> byName;
};

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_BODY_H
