//===- Term.h - Formulas that emit ops ------------------------------------===//
//
// Gradient rules are written as formulas on terms. Each function emits the op
// that it is named after: nothing broadcasts, and nothing is checked.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_DIALECTS_KILN_AUTODIFF_TERM_H
#define KILN_DIALECTS_KILN_AUTODIFF_TERM_H

#include "Kiln/IR/KilnOps.h"

#include <concepts>

namespace kiln::autodiff {

using Emitter = mlir::ImplicitLocOpBuilder;

/// A tensor, and the place where the ops that use it go.
class Term {
public:
  Term(Emitter &emitter, Value value) : emitter(&emitter), value(value) {}

  operator Value() const { return value; }
  Value getValue() const { return value; }
  Emitter &getEmitter() const { return *emitter; }

  ArrayRef<Dim> getShape() const { return kiln::getShape(value); }
  Dim getDim(int64_t axis) const { return getShape()[axis]; }
  int64_t getRank() const { return kiln::getRank(value); }
  DType getDType() const { return kiln::getDType(value); }

  template <typename Op, typename... Arguments>
  Term emit(Arguments &&...arguments) const {
    return {*emitter, Op::create(*emitter, emitter->getLoc(),
                                 std::forward<Arguments>(arguments)...)};
  }

  /// `number` in this term's element type, and in its shape or another.
  Term filledWith(double number) const;
  Term filledWith(double number, ArrayRef<Dim> shape) const;

private:
  Emitter *emitter;
  Value value;
};

//===----------------------------------------------------------------------===//
// Arithmetic. One of two operands may be a number.
//===----------------------------------------------------------------------===//

template <typename A, typename B>
concept HasTerm = std::same_as<A, Term> || std::same_as<B, Term>;

inline std::pair<Term, Term> toTerms(Term a, Term b) { return {a, b}; }
inline std::pair<Term, Term> toTerms(Term a, double b) {
  return {a, a.filledWith(b)};
}
inline std::pair<Term, Term> toTerms(double a, Term b) {
  return {b.filledWith(a), b};
}

template <typename Op>
Term apply(Term x) {
  return x.emit<Op>(x.getValue());
}

/// Emits `Op` with the arguments `leading` and then two operands.
template <typename Op, typename A, typename B, typename... Leading>
Term apply(A a, B b, Leading... leading) {
  std::pair<Term, Term> both = toTerms(a, b);
  return both.first.emit<Op>(leading..., both.first.getValue(),
                             both.second.getValue());
}

#define KILN_TERM_FUNCTION(name, result)                                       \
  template <typename A, typename B>                                            \
    requires HasTerm<A, B>                                                     \
  Term name(A a, B b) {                                                        \
    return result;                                                             \
  }
KILN_TERM_FUNCTION(operator+, apply<AddOp>(a, b))
KILN_TERM_FUNCTION(operator-, apply<SubOp>(a, b))
KILN_TERM_FUNCTION(operator*, apply<MulOp>(a, b))
KILN_TERM_FUNCTION(operator/, apply<DivOp>(a, b))
KILN_TERM_FUNCTION(operator&, apply<AndOp>(a, b))
KILN_TERM_FUNCTION(operator|, apply<OrOp>(a, b))
KILN_TERM_FUNCTION(operator<, apply<CompareOp>(a, b, Predicate::LT))
KILN_TERM_FUNCTION(operator<=, apply<CompareOp>(a, b, Predicate::LE))
KILN_TERM_FUNCTION(operator>, apply<CompareOp>(a, b, Predicate::GT))
KILN_TERM_FUNCTION(operator>=, apply<CompareOp>(a, b, Predicate::GE))
KILN_TERM_FUNCTION(equal, apply<CompareOp>(a, b, Predicate::EQ))
#undef KILN_TERM_FUNCTION

inline Term operator-(Term x) { return apply<NegOp>(x); }
inline Term isNaN(Term x) { return apply<CompareOp>(x, x, Predicate::NE); }

template <typename A, typename B>
Term where(Term condition, A onTrue, B onFalse) {
  return apply<SelectOp>(onTrue, onFalse, condition.getValue());
}

Term convert(Term x, DType type);
/// `x` in f32, if it is a narrower float.
Term widen(Term x);

//===----------------------------------------------------------------------===//
// Moving and combining elements
//===----------------------------------------------------------------------===//

Term reshape(Term x, ArrayRef<Dim> shape);
/// Replaces `count` axes, from `axis` on, by axes of `sizes`.
Term regroup(Term x, int64_t axis, int64_t count, ArrayRef<Dim> sizes);
Term transpose(Term x, ArrayRef<int64_t> permutation);
Term moveAxis(Term x, int64_t from, int64_t to);
/// Exchanges the last two axes.
Term transposeMatrix(Term x);

/// Repeats `x` along `axes` of `shape`.
Term broadcast(Term x, ArrayRef<Dim> shape, ArrayRef<int64_t> axes);
/// Gives `x` a `shape` in which its own axes are `axes`.
Term place(Term x, ArrayRef<Dim> shape, ArrayRef<int64_t> axes);

Term slice(Term x, int64_t axis, Dim start, Dim size, int64_t step = 1);
Term reverse(Term x, int64_t axis);
Term pad(Term x, int64_t axis, Dim low, Dim high, double fill = 0);

/// 0, 1, 2, ... in row-major order.
Term positions(Emitter &emitter, ArrayRef<Dim> shape);
/// A tensor of `type` and `shape`, filled with the value of `size`.
Term sizeAs(Emitter &emitter, Dim size, DType type, ArrayRef<Dim> shape);

Term gather(Term x, Term indices, int64_t axis, int64_t batchRank = 0);
Term scatter(Term x, Term indices, Term updates, int64_t axis,
             int64_t batchRank, std::optional<Combiner> combiner);

Term reduce(Combiner combiner, Term x, ArrayRef<int64_t> axes);
Term sum(Term x, ArrayRef<int64_t> axes);
Term dot(Term lhs, Term rhs);

} // namespace kiln::autodiff

#endif // KILN_DIALECTS_KILN_AUTODIFF_TERM_H
