//===- DataRules.cpp - Gradients of ops that move elements ----------------===//

#include "Kiln/Autodiff/Rules.h"
#include "Kiln/Transforms/Rewriting.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace kiln;
using namespace kiln::autodiff;

/// Puts element i of `dy` at `start + i * step` along an axis of `extent`.
static Term unslice(Term dy, int64_t axis, Dim extent, Dim start,
                    int64_t step) {
  Emitter &emitter = dy.getEmitter();
  Dim size = dy.getDim(axis);
  if (size != 1 && step != 1 && step != -1) {
    Term indices =
        positions(emitter, size) * sizeAs(emitter, step, DType::I64, size) +
        sizeAs(emitter, start, DType::I64, size);
    Shape shape(dy.getShape());
    shape[axis] = extent;
    return scatter(dy.filledWith(0, shape), indices, dy, axis, /*batchRank=*/0,
                   Combiner::Add);
  }
  if (step < 0) {
    dy = reverse(dy, axis);
    start = start - (size - 1);
  }
  // An empty slice may start anywhere.
  if (start != 0 && size.getBounds().low <= 0)
    start = minimum(maximum(start, 0), extent - size);
  return pad(dy, axis, start, extent - size - start);
}

static void takeSlice(SliceOp op, Term dy, Sweep &g) {
  ArrayRef<Dim> shape = getShape(op.getInput()), starts = op.getStarts();
  if (isEmpty(dy))
    return;
  Axes cut;
  for (int64_t axis : llvm::seq(dy.getRank()))
    if (starts[axis] != 0 || dy.getDim(axis) != shape[axis])
      cut.push_back(axis);
  if (cut.size() == 1 && op.getSteps()[cut[0]] == 1 &&
      starts[cut[0]].isConstant() && dy.getDim(cut[0]).isConstant())
    return g.accumulatePart(op.getInput(), cut[0],
                            starts[cut[0]].getConstantTerm(), dy);
  for (int64_t axis : cut)
    dy = unslice(dy, axis, shape[axis], starts[axis], op.getSteps()[axis]);
  g.accumulate(op.getInput(), dy);
}

static void surround(PadOp op, Term dy, Sweep &g) {
  Term x = g.term(op.getInput());
  g.accumulate(x, dy.emit<SliceOp>(dy.getValue(), op.getLow(), x.getShape(),
                                   Axes(x.getRank(), 1)));
  Term border =
      x.emit<PadOp>(x.filledWith(0).getValue(), x.filledWith(1, {}).getValue(),
                    op.getLow(), op.getHigh());
  g.accumulate(op.getValue(),
               sum(where(border > 0, dy, 0), getOtherAxes({}, x.getRank())));
}

static void join(ConcatOp op, Term dy, Sweep &g) {
  Dim start = 0;
  for (Value input : op.getInputs()) {
    Dim size = getShape(input)[op.getAxis()];
    g.accumulate(input, slice(dy, op.getAxis(), start, size));
    start = start + size;
  }
}

/// The indices that a `gather` really reads, on an axis of `extent`.
static Term clampIndices(Term indices, Dim extent) {
  Term last =
      sizeAs(indices.getEmitter(), extent - 1, DType::I64, indices.getShape());
  return apply<MinOp>(apply<MaxOp>(indices, 0), last);
}

static void lookUp(GatherOp op, Term dy, Sweep &g) {
  Term x = g.term(op.getInput());
  Term indices = clampIndices(g.term(op.getIndices()), x.getDim(op.getAxis()));
  g.accumulate(x, scatter(g.wide(x).filledWith(0), indices, widen(dy),
                          op.getAxis(), op.getBatchRank(), Combiner::Add));
}

namespace {
/// The gradients of a `scatter`. Each element of the result combines a group:
/// one element of the input, and the updates that go there.
class ScatterRule {
public:
  ScatterRule(ScatterOp op, Term dy, Sweep &g)
      : op(op), g(g), dy(widen(dy)), x(g.wide(op.getInput())),
        updates(g.wide(op.getUpdates())), indices(g.term(op.getIndices())),
        axis(op.getAxis()), batchRank(op.getBatchRank()) {}

  void run() {
    if (!op.getCombiner())
      return replace();
    switch (*op.getCombiner()) {
    case Combiner::Add:
      return finish(dy, atUpdates(dy));
    case Combiner::Mul:
      return multiply();
    case Combiner::Max:
    case Combiner::Min:
      return chooseExtreme();
    }
  }

private:
  /// For each update, the element of `groups` that it goes to.
  Term atUpdates(Term groups) {
    return gather(groups, indices, axis, batchRank);
  }

  Term combine(std::optional<Combiner> combiner, Term input, Term changes) {
    return scatter(input, indices, changes, axis, batchRank, combiner);
  }

  /// Chooses the updates by a condition on their indices.
  Term keepIf(Term condition, Term gradient) {
    Axes axes = getOtherAxes({}, batchRank);
    llvm::append_range(axes,
                       llvm::seq(axis, axis + indices.getRank() - batchRank));
    return where(place(condition, updates.getShape(), axes), gradient, 0);
  }

  /// An update whose index is out of range is dropped.
  void finish(Term dx, Term dUpdates) {
    Term extent =
        sizeAs(g.getEmitter(), x.getDim(axis), DType::I64, indices.getShape());
    g.accumulate(op.getInput(), dx);
    g.accumulate(op.getUpdates(),
                 keepIf((indices >= 0) & (indices < extent), dUpdates));
  }

  /// Of the updates to one place only the last counts.
  void replace() {
    Shape shape(x.getShape().take_front(batchRank));
    shape.push_back(x.getDim(axis));
    Term order = positions(g.getEmitter(), indices.getShape());
    Term last = scatter(order.filledWith(-1, shape), indices, order, batchRank,
                        batchRank, std::nullopt);
    Term isLast = equal(gather(last, indices, batchRank, batchRank), order);
    finish(combine(std::nullopt, dy, updates.filledWith(0)),
           keepIf(isLast, atUpdates(dy)));
  }

  Term count(Term inInput, Term inUpdates) {
    return combine(Combiner::Add, convert(inInput, x.getDType()),
                   convert(inUpdates, x.getDType()));
  }

  void chooseExtreme() {
    Term y = g.wide(op);
    Term inputWins = equal(x, y) | isNaN(x);
    Term updateWins = equal(updates, atUpdates(y)) | isNaN(updates);
    Term share = dy / count(inputWins, updateWins);
    finish(where(inputWins, share, 0), where(updateWins, atUpdates(share), 0));
  }

  /// Divides each factor out of the product of those that are not zero. A lone
  /// zero among the others stays a factor, for the sake of second derivatives.
  void multiply() {
    auto nonZero = [](Term a) { return where(equal(a, 0), 1, a); };
    auto onlyZero = [](Term a) { return where(equal(a, 0), a, 0); };
    Term rest = dy * combine(Combiner::Mul, nonZero(x), nonZero(updates));
    Term zeros = count(equal(x, 0), equal(updates, 0));
    Term zeroSum = combine(Combiner::Add, onlyZero(x), onlyZero(updates));
    auto gradientOf = [&](Term a, Term rest, Term zeros, Term zeroSum) {
      Term others = zeros - convert(equal(a, 0), a.getDType());
      Term factor = where(equal(others, 0), 1,
                          where(equal(others, 1), zeroSum - onlyZero(a), 0));
      return rest / nonZero(a) * factor;
    };
    finish(gradientOf(x, rest, zeros, zeroSum),
           gradientOf(updates, atUpdates(rest), atUpdates(zeros),
                      atUpdates(zeroSum)));
  }

  ScatterOp op;
  Sweep &g;
  Term dy, x, updates, indices;
  int64_t axis, batchRank;
};
} // namespace

void autodiff::addDataRules(Rules &rules) {
  rules.add<OpaqueOp>(
      [](OpaqueOp op, Term dy, Sweep &g) { g.accumulate(op.getInput(), dy); });
  rules.add<BroadcastOp>([](BroadcastOp op, Term dy, Sweep &g) {
    g.accumulate(op.getInput(), sum(dy, op.getAxes()));
  });
  rules.add<ReshapeOp>([](ReshapeOp op, Term dy, Sweep &g) {
    g.accumulate(op.getInput(), reshape(dy, getShape(op.getInput())));
  });
  rules.add<TransposeOp>([](TransposeOp op, Term dy, Sweep &g) {
    Axes inverse = mlir::invertPermutationVector(op.getPermutation());
    g.accumulate(op.getInput(), transpose(dy, inverse));
  });
  rules.add<SliceOp>(takeSlice);
  rules.add<PadOp>(surround);
  rules.add<ConcatOp>(join);
  rules.add<GatherOp>(lookUp);
  rules.add<ScatterOp>(
      [](ScatterOp op, Term dy, Sweep &g) { ScatterRule(op, dy, g).run(); });
  rules.addZeroDerivative<ConstantOp, WeightOp, SizeOp, IotaOp, ArgSortOp>();
}
