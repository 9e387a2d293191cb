//===- Node.h - What an op's importer sees of a node ----------------------===//

#ifndef KILN_LIB_IMPORT_TF_NODE_H
#define KILN_LIB_IMPORT_TF_NODE_H

#include "Binding.h"
#include "kiln/Builder/SourceNode.h"
#include "kiln/Import/ImportOptions.h"

namespace kiln::tf {

/// A node's place in the walk of the graph: see Walk.h.
struct Site;

/// Inputs and outputs are numbered as in a GraphDef: each member of a list
/// counts, and control edges do not. `input` reads the variable behind a ref.
class Node : public SourceNode {
public:
  explicit Node(Site &site);

  Site &getSite() const { return site; }
  /// The op's type, for an importer that serves several.
  StringRef getOp() const;
  Mode getMode() const;

  int64_t getNumInputs() const;
  const Binding &getBinding(int64_t index) const;
  /// `count` inputs from `first` on, by default all the rest.
  SmallVector<Expr> getInputs(int64_t first = 0,
                              std::optional<int64_t> count = {}) const;

  /// The variable behind a ref or a resource input. A read is widened as
  /// `input` is, and a write is narrowed again. An op whose output is the ref
  /// returns `getBinding(index)`.
  Expr readVariable(int64_t index) const;
  void writeVariable(int64_t index, Expr value) const;

  /// An attribute that the node leaves out has its default from Ops.def. One
  /// without a default is required, except that a missing list is empty.
  bool has(StringRef name) const;
  int64_t getInt(StringRef name) const;
  bool getFlag(StringRef name) const;
  double getFloat(StringRef name) const;
  StringRef getString(StringRef name) const;
  DType getType(StringRef name) const;
  SmallVector<int64_t> getInts(StringRef name) const;
  SmallVector<float> getFloats(StringRef name) const;
  SmallVector<StringRef> getStrings(StringRef name) const;
  Tensor getTensor(StringRef name) const;
  /// Nothing for an unknown rank or a missing attribute; -1 is an unknown size.
  std::optional<SmallVector<int64_t>> getShape(StringRef name) const;
  /// TensorFlow's name for a type, which tells "qint8" from "int8".
  std::string getTypeName(StringRef name) const;

  /// A string attribute that names one of `choices`.
  template <typename T>
  T getChoice(StringRef name, ArrayRef<std::pair<StringRef, T>> choices) const {
    return choose(name, getString(name), choices);
  }

  int64_t getNumOutputs() const;
  /// Whether anything needs an output.
  bool wants(int64_t index) const;
  /// Sets an output, if the node has it. An importer returns the first, and
  /// only that one is narrowed for it.
  void setOutput(int64_t index, Binding value);
  /// Sets the outputs from 0 on, and gives the first.
  Binding setOutputs(ArrayRef<Expr> values);

private:
  Expr getOperand(int64_t index) const override;

  Site &site;
};

/// Begins the definition of the importer that a row of Ops.def names. It gives
/// the node's first output, if there is one, and sets any others.
#define TF_IMPORTER(Name) Binding import##Name([[maybe_unused]] Node &node)

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_NODE_H
