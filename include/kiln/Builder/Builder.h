//===- Builder.h - Builds an entry from framework-level ops ---------------===//
//
// The importers describe a model with the functions of Ops.h, which have the
// meanings that NumPy and the frameworks give them. This class holds what they
// share: the function being built, what is known of its sizes and values, and
// its checks. A fault in the model throws a BuildError.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_BUILDER_H
#define KILN_BUILDER_BUILDER_H

#include "Kiln/IR/KilnOps.h"
#include "kiln/Builder/Message.h"
#include "kiln/Builder/SizeFacts.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln::build {

class Builder;
class KnownValues;
class Nested;

/// On a `kiln.weight` whose value has decided a shape, and so cannot change.
inline constexpr llvm::StringLiteral kBakedAttr = "kiln.baked";

/// A tensor of the entry being built, or null.
class Expr {
public:
  Expr() = default;
  Expr(Builder &builder, Value value) : builder(&builder), value(value) {}

  explicit operator bool() const { return builder; }
  operator Value() const { return value; }
  Value getValue() const { return value; }
  Builder &getBuilder() const { return *builder; }

  ArrayRef<Dim> getShape() const { return kiln::getShape(value); }
  int64_t getRank() const { return kiln::getRank(value); }
  DType getDType() const { return kiln::getDType(value); }

  /// Counts a negative axis from the end, and refuses one out of range.
  int64_t resolveAxis(int64_t axis) const;
  Dim getDim(int64_t axis) const { return getShape()[resolveAxis(axis)]; }

private:
  Builder *builder = nullptr;
  Value value;
};

/// Refuses a shape that no tensor can have, before a type is made of it.
void checkShape(ArrayRef<Dim> shape);

class Builder {
public:
  /// Adds the entry `name` to `module`.
  Builder(mlir::ModuleOp module, StringRef name);
  /// Reopens a finished entry, to add ops at its end. It keeps its inputs and
  /// outputs, and needs finishing again.
  explicit Builder(mlir::func::FuncOp finished);
  ~Builder();

  mlir::func::FuncOp getEntry() const { return entry; }
  mlir::ModuleOp getModule() const {
    return entry->getParentOfType<mlir::ModuleOp>();
  }

  /// Adds an argument. With a `sample`, an op that needs the argument's value
  /// at compile time takes that one.
  Expr addInput(StringRef name, DType type, ArrayRef<Dim> shape,
                std::optional<Tensor> sample = std::nullopt);
  void addOutput(StringRef name, Expr value);
  /// Removes the outputs, and returns them.
  SmallVector<Expr> takeOutputs();

  /// Completes the entry: removes the ops that only computed shapes, and writes
  /// every size in its simplest form.
  mlir::func::FuncOp finish();

  /// Names the source node of the ops that follow.
  void setNode(StringRef name);

  /// Creates and verifies an op of the dialect.
  template <typename Op, typename... Args>
  Expr create(Args &&...args) {
    return adopt(Op::create(ops, location, std::forward<Args>(args)...));
  }

  /// Creates an op that may have any number of results.
  template <typename Op, typename... Args>
  Op insert(Args &&...args) {
    return Op::create(ops, location, std::forward<Args>(args)...);
  }

  Expr constant(Tensor value);
  /// Puts `value` in the weight store under `key`.
  Expr weight(StringRef key, Tensor value);
  /// A weight that may yet become a variable. Nothing relies on its value but
  /// an operand that has to be known, and then it is marked `kBakedAttr`.
  Expr parameter(StringRef key, Tensor value);
  Expr splat(ArrayRef<Dim> shape, const Tensor &scalar);
  Expr splat(ArrayRef<Dim> shape, DType type, double value);
  /// An i64 scalar, and an i64 vector.
  Expr size(Dim value);
  Expr sizes(ArrayRef<Dim> values);

  const SizeFacts &getFacts() const { return facts; }

  /// These fail now if the relation cannot hold, and add a `require` unless it
  /// must. The first returns the size that then stands for both.
  Dim requireEqual(Dim a, Dim b, const Message &message);
  void requireAtMost(Dim a, Dim b, const Message &message);

  /// Fails the call unless the bool scalar `condition` is true.
  void check(Expr condition, const Message &message);

  /// What is known of a tensor at compile time. A constant that is past the
  /// limits on folding is not known.
  std::optional<Tensor> tryGetConstant(Expr value);
  std::optional<Shape> tryGetDims(Expr value);

  /// The same for an operand that has to be known, which `what` names. Sizes
  /// that come from a branch or loop are bound to symbols.
  Tensor getConstant(Expr value, const Twine &what);
  Shape getDims(Expr value, const Twine &what);

  /// Makes a size of an integer scalar, or of 0 if that is negative. It holds
  /// to the end of the current branch or loop body.
  Dim bindSize(Expr scalar);
  /// Whether only running the entry tells `size`.
  bool dependsOnData(Dim size) const;
  /// Notes that an i64 scalar counts from 0 to less than `limit`, if there is
  /// one. That keeps the sizes that are computed from it simple.
  void noteCounter(Expr counter, std::optional<Dim> limit);

private:
  friend class Nested;

  Expr adopt(Operation *op);
  void addRequire(Dim a, Predicate predicate, Dim b, const Message &message);
  std::optional<Shape> readDims(Value value);
  SmallVector<std::string> assumeSamples(Expr value);
  void requireSamples(Expr value, const Twine &what);
  void bindElements(Expr value);
  void checkGuesses(Expr value);
  void materializeSizes();
  void simplifyTypes();

  OpBuilder ops;
  Location location;
  mlir::func::FuncOp entry;
  SizeFacts facts;
  std::unique_ptr<KnownValues> known;

  SmallVector<std::string> inputNames, outputNames;
  SmallVector<std::optional<Tensor>, 0> samples;
  SmallVector<Value> outputs;
  llvm::DenseSet<Value> checkedGuesses;
  DenseMap<Value, std::optional<Dim>> counters;
  /// The facts from before any control flow or size from data. Only these hold
  /// throughout the entry.
  std::optional<SizeFacts> globalFacts;
  bool isReopened = false;
};

} // namespace kiln::build

#endif // KILN_BUILDER_BUILDER_H
