//===- KnownValues.h - Tensors that the compiler can work out -------------===//
//
// Exporters compute shapes with ordinary tensor ops. The builder emits those
// like any others, and this analysis says, on request, what they yield: a
// constant, or a formula in the open dimensions for each element. Ops that only
// fed a shape are then dead.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_BUILDER_KNOWNVALUES_H
#define KILN_LIB_BUILDER_KNOWNVALUES_H

#include "Effort.h"
#include "SymbolicOps.h"

#include <deque>
#include <unordered_map>

namespace kiln::build {

/// Whether a tensor has few enough elements to follow each as a formula.
bool isSmall(Value value);

class KnownValues {
public:
  explicit KnownValues(const SizeFacts &facts) : facts(facts) {}

  /// Takes an argument of the entry to have `value`.
  void assume(Value argument, Tensor value);

  /// Takes a value from a branch or loop to have `elements`.
  void assume(Value value, Fractions elements);

  /// What is worked out in a region may rest on facts that end with it.
  void enterRegion() { ++depth; }
  void leaveRegion() { forgetFrom(depth--); }
  int getDepth() const { return depth; }
  /// Forgets what was worked out `level` or more regions deep.
  void forgetFrom(int level);

  /// The results of branches and loops, and the arguments of loop bodies, that
  /// keep `value` from being known.
  SmallVector<Value> getRunTimeSources(Value value);

  /// Treats a constant that nobody has asked about yet as unknown.
  void hide(Value constant) { hidden.insert(constant); }

  /// Undoes `hide` for the constants behind `value`, and returns them.
  SmallVector<Value> revealSources(Value value);

  /// The value, if it depends on neither inputs nor open dimensions, and can be
  /// computed within the limits.
  std::optional<Tensor> getConstant(Value value);

  /// The limit that has made `getConstant` give up on `value`, or null.
  const Limit *getPassedLimit(Value value) { return analyze(value).passed; }

  /// The elements of a small tensor, if they depend on no input.
  std::optional<Fractions> getElements(Value value);

  /// Whether the value is known, and computed from a `kiln.size`.
  bool isFromSizes(Value value) { return analyze(value).isFromSizes; }

  /// Roundings to an integer behind the elements of `value` that were done
  /// exactly, where the model's floating point might give another result.
  SmallVector<Value> getGuesses(Value value) { return analyze(value).guesses; }

  /// The entry's arguments that keep `value` from being known.
  SmallVector<mlir::BlockArgument> getUnknownInputs(Value value);

  Effort effort;

private:
  struct Entry {
    bool isConstant = false;
    bool isFromSizes = false;
    /// Whether this rests on no facts, and so holds after the current region.
    bool isLasting = false;
    const Limit *passed = nullptr;
    /// A constant is evaluated only when somebody asks for it.
    std::optional<Tensor> tensor;
    std::optional<Fractions> elements;
    SmallVector<Value> guesses;

    bool isKnown() const { return isConstant || elements; }
  };
  struct Hash {
    size_t operator()(Value value) const { return hash_value(value); }
  };

  const Entry &analyze(Value root);
  Entry analyzeOp(Operation *op);
  /// `value` and what it is computed from, as far as they are not known.
  SmallVector<Value> getUnknownSources(Value value);
  /// Forgets `value`, and all that has been worked out from it.
  void forget(Value value);
  void record(Value value, Entry entry);
  void recordUnknown(Value value);
  void keep(Value value, const Tensor &tensor);

  const SizeFacts &facts;
  std::unordered_map<Value, Entry, Hash> entries;
  llvm::DenseSet<Value> hidden;
  int depth = 0;
  /// The entries that do not last, each with the depth that it was added at.
  SmallVector<std::pair<Value, int>, 0> history;
  /// The large tensors that `entries` have, oldest first, with their bytes.
  std::deque<std::pair<Value, size_t>> large;
  size_t largeBytes = 0;
};

} // namespace kiln::build

#endif // KILN_LIB_BUILDER_KNOWNVALUES_H
