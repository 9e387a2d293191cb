//===- Term.cpp - Formulas that emit ops ----------------------------------===//

#include "Kiln/Autodiff/Term.h"

#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/Rewriting.h"

using namespace kiln;
using namespace kiln::autodiff;

Term Term::filledWith(double number) const {
  return filledWith(number, getShape());
}

Term Term::filledWith(double number, ArrayRef<Dim> shape) const {
  return {*emitter, createSplat(*emitter, emitter->getLoc(),
                                getTensorType(value).withShape(shape), number)};
}

Term autodiff::convert(Term x, DType type) {
  return x.getDType() == type ? x : x.emit<ConvertOp>(x.getValue(), type);
}

Term autodiff::widen(Term x) {
  return isNarrowFloat(x.getDType()) ? convert(x, DType::F32) : x;
}

Term autodiff::reshape(Term x, ArrayRef<Dim> shape) {
  return x.getShape() == shape ? x : x.emit<ReshapeOp>(x.getValue(), shape);
}

Term autodiff::regroup(Term x, int64_t axis, int64_t count,
                       ArrayRef<Dim> sizes) {
  Shape shape(x.getShape().take_front(axis));
  llvm::append_range(shape, sizes);
  llvm::append_range(shape, x.getShape().drop_front(axis + count));
  return reshape(x, shape);
}

Term autodiff::transpose(Term x, ArrayRef<int64_t> permutation) {
  return llvm::is_sorted(permutation)
             ? x
             : x.emit<TransposeOp>(x.getValue(), permutation);
}

Term autodiff::moveAxis(Term x, int64_t from, int64_t to) {
  Axes order = getOtherAxes(from, x.getRank());
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Term autodiff::transposeMatrix(Term x) {
  return moveAxis(x, x.getRank() - 1, x.getRank() - 2);
}

Term autodiff::broadcast(Term x, ArrayRef<Dim> shape, ArrayRef<int64_t> axes) {
  return axes.empty() ? x : x.emit<BroadcastOp>(x.getValue(), shape, axes);
}

Term autodiff::place(Term x, ArrayRef<Dim> shape, ArrayRef<int64_t> axes) {
  return broadcast(x, shape, getOtherAxes(axes, std::ssize(shape)));
}

Term autodiff::slice(Term x, int64_t axis, Dim start, Dim size, int64_t step) {
  if (start == 0 && size == x.getDim(axis))
    return x;
  Shape starts(x.getRank(), 0), sizes(x.getShape());
  Axes steps(x.getRank(), 1);
  starts[axis] = start;
  sizes[axis] = size;
  steps[axis] = step;
  return x.emit<SliceOp>(x.getValue(), starts, sizes, steps);
}

Term autodiff::reverse(Term x, int64_t axis) {
  return slice(x, axis, x.getDim(axis) - 1, x.getDim(axis), -1);
}

Term autodiff::pad(Term x, int64_t axis, Dim low, Dim high, double fill) {
  if (low == 0 && high == 0)
    return x;
  Shape before(x.getRank(), 0), after(x.getRank(), 0);
  before[axis] = low;
  after[axis] = high;
  return x.emit<PadOp>(x.getValue(), x.filledWith(fill, {}).getValue(), before,
                       after);
}

Term autodiff::positions(Emitter &emitter, ArrayRef<Dim> shape) {
  return reshape({emitter, IotaOp::create(emitter, product(shape))}, shape);
}

Term autodiff::sizeAs(Emitter &emitter, Dim size, DType type,
                      ArrayRef<Dim> shape) {
  if (std::optional<int64_t> number = size.asConstant()) {
    Tensor scalar(type, {});
    scalar.setFromInteger(0, *number);
    return {emitter, createSplat(emitter, emitter.getLoc(), shape, scalar)};
  }
  return place(convert({emitter, SizeOp::create(emitter, size)}, type), shape,
               {});
}

Term autodiff::gather(Term x, Term indices, int64_t axis, int64_t batchRank) {
  return x.emit<GatherOp>(x.getValue(), indices.getValue(), axis, batchRank);
}

Term autodiff::scatter(Term x, Term indices, Term updates, int64_t axis,
                       int64_t batchRank, std::optional<Combiner> combiner) {
  CombinerAttr attribute;
  if (combiner)
    attribute = CombinerAttr::get(x.getEmitter().getContext(), *combiner);
  return x.emit<ScatterOp>(x.getValue(), indices.getValue(), updates.getValue(),
                           axis, batchRank, attribute);
}

Term autodiff::reduce(Combiner combiner, Term x, ArrayRef<int64_t> axes) {
  return axes.empty() ? x : x.emit<ReduceOp>(combiner, x.getValue(), axes);
}

Term autodiff::sum(Term x, ArrayRef<int64_t> axes) {
  return reduce(Combiner::Add, x, axes);
}

Term autodiff::dot(Term lhs, Term rhs) { return apply<DotOp>(lhs, rhs); }
