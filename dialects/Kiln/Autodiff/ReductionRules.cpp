//===- ReductionRules.cpp - Gradients of reduce, cumulate and dot ---------===//

#include "Kiln/Autodiff/Rules.h"
#include "Kiln/Transforms/Rewriting.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace kiln;
using namespace kiln::autodiff;

static Term cumulate(Combiner combiner, Term x, int64_t axis) {
  return x.emit<CumulateOp>(combiner, x.getValue(), axis);
}

/// The product of the elements before each along `axis`.
static Term multiplyEarlier(Term x, int64_t axis) {
  Term products = cumulate(Combiner::Mul, x, axis);
  return slice(pad(products, axis, 1, 0, /*fill=*/1), axis, 0, x.getDim(axis));
}

/// Nothing is divided, so zeros need no special care.
Term autodiff::multiplyOthers(Term x, ArrayRef<int64_t> axes) {
  Axes order = getOtherAxes(axes, x.getRank());
  int64_t last = std::ssize(order);
  llvm::append_range(order, axes);
  Term moved = transpose(x, order);
  Term rows = regroup(moved, last, std::ssize(axes),
                      product(takeAxes(x.getShape(), axes)));
  Term others = multiplyEarlier(rows, last) *
                reverse(multiplyEarlier(reverse(rows, last), last), last);
  return transpose(reshape(others, moved.getShape()),
                   mlir::invertPermutationVector(order));
}

static Term getGradient(ReduceOp op, Term dy, Sweep &g) {
  Term x = g.wide(op.getInput());
  ArrayRef<int64_t> axes = op.getAxes();
  auto spread = [&](Term reduced) {
    return broadcast(reduced, x.getShape(), axes);
  };
  if (op.getCombiner() == Combiner::Add)
    return spread(dy);
  if (op.getCombiner() == Combiner::Mul)
    return spread(widen(dy)) * multiplyOthers(x, axes);
  Term wins = equal(x, spread(g.wide(op))) | isNaN(x);
  Term ties = sum(convert(wins, x.getDType()), axes);
  return where(wins, spread(widen(dy) / ties), 0);
}

/// s[i] = dy[i] + x[i + 1] * s[i + 1], along the first axis.
static Term sumLaterProducts(Term x, Term dy) {
  Emitter &emitter = x.getEmitter();
  Value zeros = x.filledWith(0, x.getShape().drop_front());
  auto scan = ScanOp::create(
      emitter, mlir::TypeRange{zeros.getType(), x.getValue().getType()},
      x.getDim(0), zeros, ValueRange{x.getValue(), dy.getValue()},
      /*reverse=*/true, emitter.getArrayAttr({}));
  OpBuilder::InsertionGuard guard(emitter);
  mlir::Block *body = emitter.createBlock(&scan.getRegion());
  auto addArgument = [&] {
    return Term(emitter, body->addArgument(zeros.getType(), emitter.getLoc()));
  };
  Term later = addArgument(), factor = addArgument(), own = addArgument();
  Term total = later + own;
  Value next = total * factor;
  YieldOp::create(emitter, ValueRange{next, total.getValue()});
  return {emitter, scan.getResult(1)};
}

/// Each result comes from the last element so far that equals it.
static Term routeToExtremes(Term x, Term y, Term dy) {
  int64_t last = x.getRank() - 1;
  Term own =
      place(positions(x.getEmitter(), x.getDim(last)), x.getShape(), last);
  Term source =
      cumulate(Combiner::Max, where(equal(x, y) | isNaN(x), own, 0), last);
  return scatter(x.filledWith(0), source, dy, last, last, Combiner::Add);
}

static Term getGradient(CumulateOp op, Term dy, Sweep &g) {
  Term x = g.wide(op.getInput());
  dy = widen(dy);
  int64_t axis = op.getAxis(), last = x.getRank() - 1;
  if (op.getCombiner() == Combiner::Add)
    return reverse(cumulate(Combiner::Add, reverse(dy, axis), axis), axis);
  if (op.getCombiner() == Combiner::Mul) {
    Term later = sumLaterProducts(moveAxis(x, axis, 0), moveAxis(dy, axis, 0));
    return multiplyEarlier(x, axis) * moveAxis(later, 0, axis);
  }
  Term dx =
      routeToExtremes(moveAxis(x, axis, last), moveAxis(g.wide(op), axis, last),
                      moveAxis(dy, axis, last));
  return moveAxis(dx, last, axis);
}

/// Whether the rows of a matrix are the columns of the one in memory.
static bool isStoredTransposed(Value matrix) {
  auto op = matrix.getDefiningOp<TransposeOp>();
  return op && op.getPermutation().drop_back().back() == getRank(matrix) - 1;
}

/// The gradient of lhs comes first: it is the last reader of a weight in rhs,
/// which can then be updated in place.
static void multiplyMatrices(DotOp op, Term dy, Sweep &g) {
  Term lhs = g.term(op.getLhs()), rhs = g.term(op.getRhs());
  g.accumulate(lhs, dot(dy, transposeMatrix(rhs)));

  int64_t first = op.getBatchRank();
  ArrayRef<Dim> rows = lhs.getShape().drop_front(first).drop_back();
  Term a = regroup(lhs, first, std::ssize(rows), product(rows));
  Term b = regroup(dy, first, std::ssize(rows), product(rows));
  g.accumulate(rhs, isStoredTransposed(rhs)
                        ? transposeMatrix(dot(transposeMatrix(b), a))
                        : dot(transposeMatrix(a), b));
}

void autodiff::addReductionRules(Rules &rules) {
  auto combine = [](auto op, Term dy, Sweep &g) {
    g.accumulate(op.getInput(), getGradient(op, dy, g));
  };
  rules.add<ReduceOp>(combine);
  rules.add<CumulateOp>(combine);
  rules.add<DotOp>(multiplyMatrices);
}
