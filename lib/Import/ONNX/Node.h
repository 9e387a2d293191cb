//===- Node.h - What an op's importer sees of a node ----------------------===//

#ifndef KILN_LIB_IMPORT_ONNX_NODE_H
#define KILN_LIB_IMPORT_ONNX_NODE_H

#include "Model.h"

#include <functional>

namespace kiln::onnx {

/// What a name in a graph stands for: a tensor, a sequence whose length is
/// known, or neither for an optional value that is left out.
struct Binding {
  Binding(Expr tensor = {}) : tensor(tensor) {}
  Binding(SmallVector<Expr, 0> sequence) : sequence(std::move(sequence)) {}

  explicit operator bool() const { return tensor || sequence; }

  Expr tensor;
  std::optional<SmallVector<Expr, 0>> sequence;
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

class Node {
public:
  Node(Builder &builder, Model &model, int64_t opset, Attributes attributes,
       SmallVector<Binding, 0> inputs, SmallVector<OutputUse> uses);

  Builder &getBuilder() const { return builder; }
  Model &getModel() const { return model; }
  int64_t getOpset() const { return opset; }
  Mode getMode() const { return model.getMode(); }
  bool isFromPyTorch() const { return model.isFromPyTorch(); }

  /// Makes `input` give f32 in place of f16 and bf16, so that an op made of
  /// several rounds only once.
  void widenInputs() { isWidened = true; }
  /// Converts a result back to the type that the first input really has, or the
  /// one that `narrowLike` has named.
  Expr narrow(Expr result) const;
  void narrowLike(int64_t index) { resultLike = index; }

  int64_t getNumInputs() const { return std::ssize(inputs); }
  bool hasInput(int64_t index) const;
  const Binding &getBinding(int64_t index) const;
  Expr input(int64_t index) const;
  SmallVector<Expr> getInputs() const;
  /// The scalar in an input of one element.
  Expr getScalar(int64_t index) const;

  /// Inputs that must be known at compile time, which `what` names.
  Shape getDims(int64_t index, StringRef what) const;
  Dim getDim(int64_t index, StringRef what) const;
  SmallVector<int64_t> getNumbers(int64_t index, StringRef what) const;
  int64_t getNumber(int64_t index, StringRef what) const;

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
    StringRef given = getString(name, choices.front().first);
    SmallVector<std::string> known;
    for (const auto &[text, value] : choices) {
      if (text == given)
        return value;
      known.push_back(text.str());
    }
    fail("the attribute '", name, "' is '", given, "', but kiln knows only ",
         listNames(known));
  }

  int64_t getNumOutputs() const { return std::ssize(outputs); }
  OutputUse getUse(int64_t index) const;
  bool wants(int64_t index) const { return getUse(index) == OutputUse::Wanted; }
  /// Sets an output, if the node has it. An importer returns the first.
  void setOutput(int64_t index, Binding value);
  ArrayRef<Binding> getOutputs() const { return outputs; }

  SubgraphImporter importSubgraph;

private:
  enum class Kind : uint8_t;
  const proto::Attribute *find(StringRef name, Kind kind,
                               bool isRequired) const;

  Builder &builder;
  Model &model;
  int64_t opset;
  Attributes attributes;
  SmallVector<Binding, 0> inputs, outputs;
  SmallVector<OutputUse> uses;
  bool isWidened = false;
  int64_t resultLike = 0;
};

} // namespace kiln::onnx

#endif // KILN_LIB_IMPORT_ONNX_NODE_H
