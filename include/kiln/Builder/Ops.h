//===- Ops.h - Tensor ops as frameworks define them -----------------------===//
//
// Unless a comment says otherwise, operands broadcast as in NumPy, a negative
// axis or index counts from the end, and whatever has to hold of sizes or
// indices is checked: at compile time if possible, and else at run time.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_OPS_H
#define KILN_BUILDER_OPS_H

#include "kiln/Builder/Builder.h"

namespace kiln::build {

using Axes = SmallVector<int64_t>;

int64_t resolveAxis(int64_t axis, int64_t rank);
/// Resolves each axis and refuses repeats. The order is kept.
Axes resolveAxes(ArrayRef<int64_t> axes, int64_t rank);
/// The axes `begin` to `end - 1`.
Axes axisRange(int64_t begin, int64_t end);

/// Refuses an operand, which `what` names, of another rank.
void expectRank(Expr x, int64_t rank, const Twine &what);
void expectRankAtLeast(Expr x, int64_t rank, const Twine &what);
void expectSameType(Expr a, Expr b);

//===----------------------------------------------------------------------===//
// Elementwise.cpp
//===----------------------------------------------------------------------===//

/// A tensor, or a number that takes the type of the tensors beside it.
struct Operand {
  Operand(Expr tensor) : value(tensor) {}
  Operand(double number) : value(number) {}
  Operand(Dim size) : value(size) {}
  Operand(std::integral auto number) : value(Dim(number)) {}

  std::variant<Expr, double, Dim> value;
};

/// Gives operands one shape. Their tensors, at least one, have one type.
SmallVector<Expr> broadcastOperands(ArrayRef<Operand> operands);

template <typename Op>
Expr apply(Expr x) {
  return x.getBuilder().create<Op>(x.getValue());
}

template <typename Op>
Expr apply(Operand a, Operand b) {
  SmallVector<Expr> both = broadcastOperands({a, b});
  return both[0].getBuilder().create<Op>(both[0].getValue(),
                                         both[1].getValue());
}

Expr compare(Predicate predicate, Operand a, Operand b);
Expr equal(Operand a, Operand b);
Expr isNaN(Expr x);
Expr where(Expr condition, Operand onTrue, Operand onFalse);
Expr convert(Expr x, DType type);
Expr clamp(Expr x, Operand low, Operand high);

/// The remainder that has the sign of `b`.
Expr modulo(Expr a, Operand b);

/// Fails the call if an integer `divisor`, of `count` numbers, has a zero.
void checkDivisor(Expr divisor, Dim count);

/// Keeps the operators below from applying to two plain numbers or sizes.
template <typename A, typename B>
concept HasTensor = std::same_as<A, Expr> || std::same_as<B, Expr>;

#define KILN_DEFINE_OPERATOR(symbol, result)                                   \
  template <typename A, typename B>                                            \
    requires HasTensor<A, B>                                                   \
  Expr operator symbol(A a, B b) {                                             \
    return result;                                                             \
  }
KILN_DEFINE_OPERATOR(+, apply<AddOp>(a, b))
KILN_DEFINE_OPERATOR(-, apply<SubOp>(a, b))
KILN_DEFINE_OPERATOR(*, apply<MulOp>(a, b))
KILN_DEFINE_OPERATOR(/, apply<DivOp>(a, b))
KILN_DEFINE_OPERATOR(&, apply<AndOp>(a, b))
KILN_DEFINE_OPERATOR(|, apply<OrOp>(a, b))
KILN_DEFINE_OPERATOR(<, compare(Predicate::LT, a, b))
KILN_DEFINE_OPERATOR(<=, compare(Predicate::LE, a, b))
KILN_DEFINE_OPERATOR(>, compare(Predicate::GT, a, b))
KILN_DEFINE_OPERATOR(>=, compare(Predicate::GE, a, b))
#undef KILN_DEFINE_OPERATOR

inline Expr operator-(Expr x) { return apply<NegOp>(x); }
inline Expr operator~(Expr x) { return apply<NotOp>(x); }

//===----------------------------------------------------------------------===//
// Reshape.cpp
//===----------------------------------------------------------------------===//

/// A reshape that the caller knows to keep the number of elements.
Expr view(Expr x, ArrayRef<Dim> shape);
/// `x`, with its sizes in the simplest form known by now.
Expr simplifyShape(Expr x);
/// Requires `x`, which `what` names, to have `shape`, and gives it just that.
Expr conform(Expr x, ArrayRef<Dim> shape, const Twine &what);

/// One size may be -1.
Expr reshape(Expr x, ArrayRef<Dim> shape);
Expr flatten(Expr x);
/// The scalar in a tensor of one element, which `what` names.
Expr toScalar(Expr x, const Twine &what);
Expr squeeze(Expr x, ArrayRef<int64_t> axes);
/// `axes` are those of the result.
Expr unsqueeze(Expr x, ArrayRef<int64_t> axes);
/// Replaces an axis by several whose product it is.
Expr splitAxis(Expr x, int64_t axis, ArrayRef<Dim> sizes);
/// Replaces `count` axes, from `axis` on, by one.
Expr mergeAxes(Expr x, int64_t axis, int64_t count);

Expr transpose(Expr x, ArrayRef<int64_t> permutation);
Expr moveAxis(Expr x, int64_t from, int64_t to);

Shape broadcastShapes(Builder &builder, ArrayRef<Dim> a, ArrayRef<Dim> b);
Expr broadcastTo(Expr x, ArrayRef<Dim> shape);
/// Shapes `vector` so that it broadcasts along `axis` of a tensor of `rank`.
Expr alongAxis(Expr vector, int64_t axis, int64_t rank);
/// Repeats each element, or the whole axis, `count` times.
Expr repeat(Expr x, int64_t axis, Dim count);
Expr tile(Expr x, int64_t axis, Dim count);

/// Requires `size`, which `what` names, not to be negative.
void requireSize(Builder &builder, Dim size, const Twine &what);

//===----------------------------------------------------------------------===//
// Slice.cpp
//===----------------------------------------------------------------------===//

/// `size` elements from `start`, which the caller knows to be in range.
Expr take(Expr x, int64_t axis, Dim start, Dim size, int64_t step = 1);
/// Python's `x[start:end:step]` along `axis`, except that a backward slice
/// whose start is before the first element begins there, as in ONNX.
Expr slice(Expr x, int64_t axis, Dim start, Dim end, int64_t step = 1);
Expr reverse(Expr x, int64_t axis);
SmallVector<Expr> split(Expr x, int64_t axis, ArrayRef<Dim> sizes);
Expr concat(ArrayRef<Expr> parts, int64_t axis);

enum class PadMode : uint8_t { Edge, Reflect, Wrap };

/// A negative amount removes elements; a mode then pads with those that remain.
Expr pad(Expr x, ArrayRef<Dim> low, ArrayRef<Dim> high, Expr scalar);
Expr pad(Expr x, ArrayRef<Dim> low, ArrayRef<Dim> high, PadMode mode);
Expr padAxis(Expr x, int64_t axis, Dim low, Dim high, const Tensor &scalar);

//===----------------------------------------------------------------------===//
// Indexing.cpp
//===----------------------------------------------------------------------===//

/// The i64 numbers 0 to `size - 1`, shaped to broadcast along `axis`.
Expr iota(Builder &builder, Dim size, int64_t axis = 0, int64_t rank = 1);

/// Checks that indices are in [0, size), or with `allowNegative` in [-size,
/// size), and gives them as i64 in [0, size).
Expr checkIndices(Expr indices, Dim size, bool allowNegative = true);

/// `kiln.gather`, for indices that the caller knows to be in range.
Expr lookUp(Expr x, Expr indices, int64_t axis, int64_t batchRank = 0);

/// NumPy's `take` and `take_along_axis`, and TensorFlow's `gather_nd`.
Expr gather(Expr x, Expr indices, int64_t axis);
Expr gatherElements(Expr x, Expr indices, int64_t axis);
Expr gatherND(Expr x, Expr indices, int64_t batchRank);

/// The inverses. Without a combiner, an update replaces the element.
Expr scatterElements(Expr x, Expr indices, Expr updates, int64_t axis,
                     std::optional<Combiner> combiner);
Expr scatterND(Expr x, Expr indices, Expr updates,
               std::optional<Combiner> combiner);

//===----------------------------------------------------------------------===//
// Reduce.cpp
//===----------------------------------------------------------------------===//

Expr reduce(Combiner combiner, Expr x, ArrayRef<int64_t> axes, bool keepDims);
Expr reduceAll(Combiner combiner, Expr x);
Expr mean(Expr x, ArrayRef<int64_t> axes, bool keepDims);
Expr logSumExp(Expr x, ArrayRef<int64_t> axes, bool keepDims);

/// Where the first, or `last`, Max or Min is. NaN beats every number.
Expr argReduce(Combiner combiner, Expr x, int64_t axis, bool keepDims,
               bool last = false);

/// The `count` largest or smallest elements in order, and their positions.
std::pair<Expr, Expr> topK(Expr x, int64_t axis, Dim count, bool largest);

Expr cumulate(Combiner combiner, Expr x, int64_t axis, bool exclusive,
              bool reversed);

//===----------------------------------------------------------------------===//
// Contract.cpp
//===----------------------------------------------------------------------===//

Expr matmul(Expr a, Expr b);
Expr einsum(StringRef equation, ArrayRef<Expr> operands);

} // namespace kiln::build

#endif // KILN_BUILDER_OPS_H
