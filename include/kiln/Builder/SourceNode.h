//===- SourceNode.h - What all importers see of a node --------------------===//

#ifndef KILN_BUILDER_SOURCENODE_H
#define KILN_BUILDER_SOURCENODE_H

#include "kiln/Builder/Ops.h"

namespace kiln::build {

/// The operands of a node in a model, whatever its format.
class SourceNode {
public:
  explicit SourceNode(Builder &builder) : builder(builder) {}
  virtual ~SourceNode() = default;

  Builder &getBuilder() const { return builder; }

  /// Makes `input` give f32 in place of f16 and bf16, so that an op made of
  /// several rounds only once.
  void widenInputs() { isWidened = true; }
  /// Converts a result back to the type that the first input really has, or the
  /// one that `narrowLike` has named.
  Expr narrow(Expr result) const;
  void narrowLike(int64_t index) { resultLike = index; }

  Expr input(int64_t index) const;
  /// The scalar in an input of one element.
  Expr getScalar(int64_t index) const;

  /// Inputs that must be known at compile time, which `what` names.
  Shape getDims(int64_t index, StringRef what) const;
  Dim getDim(int64_t index, StringRef what) const;
  SmallVector<int64_t> getNumbers(int64_t index, StringRef what) const;
  int64_t getNumber(int64_t index, StringRef what) const;

protected:
  /// An input as the graph has it. Fails if that is missing or no tensor.
  virtual Expr getOperand(int64_t index) const = 0;

  Expr widen(Expr tensor) const;

  /// The one of `choices` that the attribute `name` names as `given`.
  template <typename T>
  static T choose(StringRef name, StringRef given,
                  ArrayRef<std::pair<StringRef, T>> choices) {
    SmallVector<std::string> known;
    for (const auto &[text, value] : choices) {
      if (text == given)
        return value;
      known.push_back(text.str());
    }
    fail("the attribute '", name, "' is '", given, "', but kiln knows only ",
         listNames(known));
  }

private:
  Builder &builder;
  bool isWidened = false;
  int64_t resultLike = 0;
};

/// Runs `import` with `name` as the source node. A BuildError that names no
/// node yet is given that name, and the type `op`.
void importAsNode(Builder &builder, StringRef name, StringRef op,
                  function_ref<void()> import);

/// Catches what the builder's own checks let through, as an error, not a crash.
void verifyImported(mlir::ModuleOp module);

} // namespace kiln::build

#endif // KILN_BUILDER_SOURCENODE_H
