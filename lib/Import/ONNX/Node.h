//===- Node.h - What an op's importer sees of a node ----------------------===//

#ifndef KILN_LIB_IMPORT_ONNX_NODE_H
#define KILN_LIB_IMPORT_ONNX_NODE_H

#include "Model.h"
#include "kiln/Builder/SourceNode.h"

#include <functional>

namespace kiln::onnx {

struct OptionalValue;
struct Sequence;

/// What a name in a graph stands for: a tensor, one of the values of
/// Sequence.h, or nothing for an operand that is left out.
struct Binding {
  Binding(Expr tensor = {}) : tensor(tensor) {}
  Binding(Sequence sequence);
  Binding(OptionalValue optional);

  explicit operator bool() const { return tensor || sequence || optional; }

  /// Its kind, for messages.
  StringRef describe() const {
    return tensor ? "a tensor" : sequence ? "a sequence" : "an optional value";
  }

  Expr tensor;
  std::shared_ptr<const Sequence> sequence;
  std::shared_ptr<const OptionalValue> optional;
};

/// A node's attributes, with those that refer to a function's resolved.
using Attributes = llvm::StringMap<const proto::Attribute *>;

/// Whether a node names an output, and whether the fetches need it.
enum class OutputUse : uint8_t { Absent, Unused, Wanted };

using Bindings = SmallVector<Binding, 0>;

/// Imports what the outputs at the positions `wanted` of a node's subgraph
/// need, and gives those.
using SubgraphImporter = std::function<Bindings(
    const proto::Graph &, ArrayRef<Binding> inputs, ArrayRef<int64_t> wanted)>;

class Node : public SourceNode {
public:
  Node(Builder &builder, Model &model, int64_t opset, Attributes attributes,
       SmallVector<Binding, 0> inputs, SmallVector<OutputUse> uses);

  /// A node with the same attributes and other inputs, some of which may be
  /// null, for importing one op by way of another.
  Node withInputs(ArrayRef<Expr> tensors,
                  std::optional<int64_t> otherOpset = std::nullopt) const;

  Model &getModel() const { return model; }
  int64_t getOpset() const { return opset; }
  Mode getMode() const { return model.getMode(); }
  bool isFromPyTorch() const { return model.isFromPyTorch(); }

  int64_t getNumInputs() const { return std::ssize(inputs); }
  bool hasInput(int64_t index) const;
  const Binding &getBinding(int64_t index) const;
  SmallVector<Expr> getInputs() const;

  /// What is the attribute `name` in old opsets and input `index` in new ones,
  /// if the node has either.
  std::optional<Shape> getDimsOperand(StringRef name, int64_t index) const;
  std::optional<Axes> getAxesOperand(int64_t index) const;

  /// An attribute without a fallback is required; a missing list is empty.
  bool has(StringRef name) const { return attributes.contains(name); }
  int64_t getInt(StringRef name, std::optional<int64_t> fallback = {}) const;
  bool getFlag(StringRef name, bool fallback = false) const;
  double getFloat(StringRef name, float fallback) const;
  StringRef getString(StringRef name,
                      std::optional<StringRef> fallback = {}) const;
  SmallVector<int64_t> getInts(StringRef name) const;
  SmallVector<float> getFloats(StringRef name) const;
  SmallVector<StringRef> getStrings(StringRef name) const;
  Tensor getTensor(StringRef name) const;
  const proto::Graph &getGraph(StringRef name) const;

  /// A string attribute that names one of `choices`, by default the first.
  template <typename T>
  T getChoice(StringRef name, ArrayRef<std::pair<StringRef, T>> choices) const {
    return choose(name, getString(name, choices.front().first), choices);
  }

  int64_t getNumOutputs() const { return std::ssize(outputs); }
  OutputUse getUse(int64_t index) const;
  bool wants(int64_t index) const { return getUse(index) == OutputUse::Wanted; }
  /// Sets an output, if the node has it. An importer returns the first.
  void setOutput(int64_t index, Binding value);
  ArrayRef<Binding> getOutputs() const { return outputs; }

  SubgraphImporter importSubgraph;

private:
  Expr getOperand(int64_t index) const override;

  enum class Kind : uint8_t;
  const proto::Attribute *find(StringRef name, Kind kind,
                               bool isRequired) const;

  Model &model;
  int64_t opset;
  Attributes attributes;
  SmallVector<Binding, 0> inputs, outputs;
  SmallVector<OutputUse> uses;
};

} // namespace kiln::onnx

#endif // KILN_LIB_IMPORT_ONNX_NODE_H
