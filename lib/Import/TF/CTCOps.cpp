//===- CTCOps.cpp - Connectionist temporal classification -----------------===//
//
// A path through the frames visits states that alternate between the blank and
// the labels. The loss sums the chances of all paths, a frame at a time, and in
// logarithms. The blank is the last class.
//
//===----------------------------------------------------------------------===//

#include "Images.h"
#include "kiln/Builder/ControlFlow.h"

#include <cmath>

namespace kiln::tf {

/// The logarithm of zero. An infinity would make gradients NaN.
static constexpr double kNever = -1e30;

namespace {
struct Labels {
  /// The class of each state, as [batch, state].
  Expr states;
  Expr counts;
};
} // namespace

static Expr scatterSum(Expr x, Expr indices, Expr updates) {
  return scatterND(x, unsqueeze(indices, 1), updates, Combiner::Add);
}

/// Reads a sparse tensor whose entries are in order.
static Labels readLabels(Node &node, Dim batch, Dim blank) {
  Builder &builder = node.getBuilder();
  Expr values = convert(node.input(2), DType::I64);
  expectRank(values, 1, "labels_values");
  Dim count = values.getDim(0);
  Expr indices = conform(node.input(1), {count, 2}, "labels_indices");
  Expr rows = checkIndices(flatten(take(indices, 1, 0, 1)), batch, false);
  values = checkIndices(values, blank + 1, /*allowNegative=*/false);

  Expr before = iota(builder, count) - 1;
  Expr lastRows = lookUp(rows, before, 0);
  builder.check(reduceAll(Combiner::Min, lastRows <= rows),
                Message("the labels are not in the order of the batch"));
  Expr isKept = values < blank;
  if (node.getFlag("preprocess_collapse_repeated")) {
    Expr isRepeat = equal(values, lookUp(values, before, 0));
    isRepeat = isRepeat & equal(rows, lastRows);
    isKept = isKept & ~(isRepeat & (before >= 0));
  }
  Expr kept = convert(isKept, DType::I64);
  Expr counts = scatterSum(builder.splat(batch, DType::I64, 0), rows, kept);
  Dim width = 2 * builder.bindSize(reduceAll(Combiner::Max, counts)) + 1;

  auto sumBefore = [](Expr x) {
    return cumulate(Combiner::Add, x, 0, /*exclusive=*/true, false);
  };
  Expr places = sumBefore(kept);
  places = (places - lookUp(sumBefore(counts), rows, 0)) * 2 + 1;
  places = (places + rows * width) * kept;
  Expr offsets = scatterSum(builder.splat(batch * width, DType::I64, 0), places,
                            (values - blank) * kept);
  return {view(offsets + blank, {batch, width}), counts};
}

/// The element `steps` states earlier, or `fill`.
static Expr shift(Expr x, int64_t steps, double fill) {
  return take(padAxis(x, 1, steps, 0, Tensor::scalar(x.getDType(), fill)), 1, 0,
              x.getDim(1));
}

static Expr addLogs(ArrayRef<Expr> terms) {
  Expr peak = terms.front(), sum;
  for (Expr term : terms.drop_front())
    peak = apply<MaxOp>(peak, term);
  peak = apply<StopGradientOp>(peak);
  for (Expr term : terms) {
    term = apply<ExpOp>(term - peak);
    sum = sum ? sum + term : term;
  }
  return apply<LogOp>(sum) + peak;
}

/// `logits` is [frame, batch, class], of which each row has `lengths` frames.
static Expr getLosses(Node &node, Expr logits, const Labels &labels,
                      Expr lengths) {
  Builder &builder = node.getBuilder();
  Dim frames = logits.getDim(0);
  Expr states = labels.states, isBlank = equal(states, logits.getDim(2) - 1);
  Expr merges =
      builder.splat({}, DType::Bool, node.getFlag("ctc_merge_repeated"));
  Expr canStay = isBlank | merges;
  Expr canSkip = ~(isBlank | (equal(states, shift(states, 2, -1)) & merges));
  Expr isUsed = iota(builder, frames, 0, 3) < unsqueeze(lengths, 1);
  Expr logs = builder.create<LogSoftmaxOp>(logits.getValue(), Axes{2});

  Expr zeros = builder.splat(states.getShape(), logits.getDType(), 0);
  Expr start = where(iota(builder, states.getDim(1)) > 0, kNever, zeros);
  auto advance = [&](ArrayRef<Expr> carried, ArrayRef<Expr> rows) {
    Expr last = carried[0];
    Expr next = addLogs({where(canStay, last, kNever), shift(last, 1, kNever),
                         where(canSkip, shift(last, 2, kNever), kNever)});
    next = next + lookUp(rows[0], states, 1, 1);
    return Trip{{where(rows[1], next, last)}};
  };
  Expr paths = scan(builder, frames, start, {logs, isUsed}, advance).front();
  Expr ends = labels.counts * 2;
  Expr total = addLogs(
      {lookUp(paths, ends, 1, 1), lookUp(shift(paths, 1, kNever), ends, 1, 1)});

  // With no path the loss is infinite, and its gradient is the softmax.
  Expr norms = where(isUsed, logSumExp(logits, 2, /*keepDims=*/true), 0);
  Expr hopeless = reduce(Combiner::Add, norms, {0, 2}, false) + HUGE_VAL;
  Expr losses = -total;
  losses = where(total < kNever / 2, hopeless, losses);
  return where(lengths < labels.counts, 0, losses);
}

TF_IMPORTER(CTCLoss) {
  Builder &builder = node.getBuilder();
  Expr logits = node.input(0);
  expectRank(logits, 3, "the logits");
  Dim batch = logits.getDim(1);
  Expr lengths = checkIndices(conform(node.input(3), batch, "sequence_length"),
                              logits.getDim(0) + 1, /*allowNegative=*/false);
  Labels labels = readLabels(node, batch, logits.getDim(2) - 1);
  if (!node.getFlag("ignore_longer_outputs_than_inputs"))
    builder.check(reduceAll(Combiner::Min, labels.counts <= lengths),
                  Message("a sequence has more labels than frames; to give it "
                          "no loss, set ignore_longer_outputs_than_inputs"));
  Expr losses;
  Expr slopes = backpropagate(
      logits, builder.splat(batch, logits.getDType(), 1),
      [&](Expr x) { return losses = getLosses(node, x, labels, lengths); });
  node.setOutput(1, slopes);
  return withGradient(losses, logits, [&](Expr dy) {
    return Exprs{slopes * unsqueeze(dy, 1)};
  });
}

} // namespace kiln::tf
