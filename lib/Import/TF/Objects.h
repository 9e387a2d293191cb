//===- Objects.h - Values that are not tensors ----------------------------===//
//
// Handles, text, lists and optional values exist only during the import. Each
// is a tree whose leaves, if any, are tensors, and only those pass through the
// branches and loops of kiln IR.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_IMPORT_TF_OBJECTS_H
#define KILN_LIB_IMPORT_TF_OBJECTS_H

#include "Binding.h"
#include "kiln/Builder/ControlFlow.h"

namespace kiln::tf {

struct Variable;
struct Watch;

struct Object {
  enum Kind : uint8_t {
    /// What a branch gives for a value that only the other branch has.
    Absent,
    Text,
    /// A variable, by a resource handle or by a ref, which a tensor op reads.
    Handle,
    Ref,
    /// A TF1 stack or TensorArray, whose list is in the walk's `cells`.
    Cell,
    /// Its first part is the position of the part that holds its values, as a
    /// Tuple, or 0 if it has none. Each branch of an If has its own position,
    /// since what they keep for their gradients has nothing in common.
    Optional,
    Tuple,
    /// Its one part is all its items, with a first axis added to each leaf.
    List,
    /// A list of zeros whose shape is not known yet. Its one part has the shape
    /// [length, 0].
    BlankList
  };

  Kind kind = Absent;
  Bindings parts = {};
  std::string text = {};
  const Variable *variable = nullptr;

  int cell = 0;
  /// For a gradient's TensorArray, the cell of the original, and otherwise -1.
  int primal = -1;
  bool grows = false;

  /// For a list, what the model says of its items' shape. -1 is unknown.
  std::optional<Shape> itemShape = {};
  /// For a list that is zero but for one item, that item's index and value.
  std::optional<std::pair<Expr, Expr>> update = {};
  /// Set while a loop carries the list: see Lists.h.
  std::shared_ptr<Watch> watch = {};
  bool isChanged = false;

  /// The levels of its tree, and all that is in it. `makeObject` sets these.
  int64_t depth = 1, size = 1;
};

/// Refuses a tree that is too deep to recurse on, or too large to visit.
Binding makeObject(Object object);

inline bool hasKind(const Binding &value, Object::Kind kind) {
  return value.object && value.object->kind == kind;
}

inline bool isList(const Binding &value) {
  return hasKind(value, Object::List) || hasKind(value, Object::BlankList);
}

/// "a list", "a string" and so on.
StringRef describeKind(const Binding &value);

/// Whether two bindings are the very same value.
bool isSame(const Binding &a, const Binding &b);

Exprs getLeaves(const Binding &value);
Binding mapLeaves(const Binding &value, function_ref<Expr(Expr)> change);

/// AddN and ZerosLike, for any value that a gradient can be.
Binding addValues(const Binding &a, const Binding &b);
Binding makeZerosLike(const Binding &value);

/// `count` copies of `item`, along a new first axis, and the inverse, which is
/// null for any other tensor. This is how a list of shapes stays known.
Expr repeatItem(Expr item, Dim count);
Expr findRepeatedItem(Expr items);

/// The integer `scalar` as a size, or 0 if it is negative.
Dim toCount(Expr scalar);

//===----------------------------------------------------------------------===//
// Forms.cpp
//===----------------------------------------------------------------------===//

/// Tells what comes from before a region from what the region itself makes.
class Boundary {
public:
  /// Make it before the region, and call `enter` first thing inside.
  explicit Boundary(Builder &builder);
  void enter();

  mlir::Block *getBlock() const { return block; }
  bool isLocal(Dim size) const;
  bool isLocal(Value value) const;

private:
  Builder &builder;
  size_t numOuterSymbols;
  mlir::Block *block = nullptr;
};

/// What a value looks like from outside the region that has made it.
struct Form {
  /// Describes `value`, while the builder is still in the region.
  static Form describe(const Binding &value, const Boundary &boundary);

  /// The form that both of two values can take.
  static Form merge(const Form &a, const Form &b);

  /// Makes every leaf one that passes through the region's op.
  Form &forgetValues();

  /// Whether `other` has parts that this leaves open.
  bool isLessThan(const Form &other) const;

  /// The leaves of `value` that have to pass. Those that it lacks are zeros.
  void flatten(Builder &builder, const Binding &value, Exprs &leaves) const;

  /// Makes a value of the first of `leaves`, and drops those. If they are
  /// stacks, of `count` rows, it makes stacks of the other leaves too.
  Binding rebuild(Builder &builder, ArrayRef<Expr> &leaves,
                  std::optional<Dim> count = {}) const;

  bool isKnown() const { return outer || elements; }

  /// All but the parts of an object, or null for a tensor.
  std::shared_ptr<const Object> object;
  std::vector<Form> parts;

  DType type = DType::F32;
  /// Nothing for a size that is the region's own.
  SmallVector<std::optional<Dim>, 4> shape;
  /// A tensor that need not pass repeats, along its first `numRepeats` axes,
  /// one from before the region, or one whose elements are known.
  Expr outer;
  std::optional<Shape> elements;
  int64_t numRepeats = 0;
};

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_OBJECTS_H
