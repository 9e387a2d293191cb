//===- Sequence.h - Sequences and optional values -------------------------===//
//
// Both exist only during the import, as lists of ordinary tensors.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_IMPORT_ONNX_SEQUENCE_H
#define KILN_LIB_IMPORT_ONNX_SEQUENCE_H

#include "Node.h"
#include "kiln/Builder/ControlFlow.h"

namespace kiln::onnx {

/// Up to this many elements or trips are built one by one.
inline constexpr int64_t kMaxListed = 64;

/// What some tensors have in common: each size, unless it may differ.
struct Pattern {
  static Pattern of(Expr tensor);
  /// Makes this cover `other` too, and says whether that has changed it.
  bool widen(const Pattern &other);

  DType type;
  SmallVector<std::optional<Dim>> sizes;
};

/// Any number of tensors of one type and rank, along a first axis.
struct Stack {
  /// For rows that all have one shape.
  static Stack of(Expr rows) { return {rows, Exprs(rows.getRank() - 1)}; }

  Dim getLength() const { return rows.getDim(0); }
  Pattern getPattern() const;
  /// The element at an i64 scalar that is in range.
  Expr getElement(Expr position) const;
  /// The elements at a vector of such positions.
  Stack select(Expr positions) const;

  /// Each element, padded at the ends of its axes with values of no meaning.
  Expr rows;
  /// For each axis of an element, a vector of its sizes, or null if they are
  /// all that of `rows`.
  Exprs sizes;
};

/// The elements of all `pieces`, which `pattern` must cover.
Stack stackTogether(Builder &builder, SmallVector<Stack, 0> pieces,
                    const Pattern &pattern);

/// The elements of `head`, if there is one, and then those of `tail`, which may
/// have any types and ranks.
struct Sequence {
  /// Whether `tail` is all there is.
  bool isListed() const { return !head && !readHidden; }
  Dim getLength() const;
  /// What covers every element. There must be a head, or an element.
  Pattern getPattern() const;
  /// All elements, which `pattern` must cover.
  Stack toStack(Builder &builder, const Pattern &pattern) const;

  std::optional<Stack> head = {};
  Exprs tail = {};
  /// Set in a loop that hopes only to append, and so hides the elements from
  /// earlier trips. Whatever needs those calls this, which does not return.
  std::function<void()> readHidden = {};
};

/// An optional value that may be empty. One that cannot be is just its content.
struct OptionalValue {
  /// A bool scalar.
  Expr isPresent;
  /// Null if the value is known to be empty.
  Binding content;
};

} // namespace kiln::onnx

#endif // KILN_LIB_IMPORT_ONNX_SEQUENCE_H
