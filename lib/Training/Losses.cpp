//===- Losses.cpp - The built-in losses -----------------------------------===//

#include "kiln/Training/Losses.h"

#include "kiln/Builder/Ops.h"

using namespace kiln;
using namespace kiln::build;

Expr build::widen(Expr x) {
  return isNarrowFloat(x.getDType()) ? convert(x, DType::F32) : x;
}

static void expectFloat(Expr x) {
  if (!isFloat(x.getDType()))
    fail("a loss needs a floating-point tensor, but this one has type ",
         x.getDType());
}

static Expr meanOfAll(Expr x) {
  return mean(x, axisRange(0, x.getRank()), /*keepDims=*/false);
}

static void checkLabels(Expr labels, Dim classes) {
  Expr lowest = reduceAll(Combiner::Min, labels);
  Expr highest = reduceAll(Combiner::Max, labels);
  Expr isLowEnough = highest < classes;
  labels.getBuilder().check(
      (lowest >= 0) & isLowEnough,
      Message("the label ", where(isLowEnough, lowest, highest).getValue(),
              " is out of range: the model has ", classes,
              " classes, so labels go from 0 to ", classes - 1));
}

Expr build::crossEntropy(Expr logits, Expr labels) {
  expectFloat(logits);
  expectRankAtLeast(logits, 1, "the logits");
  if (!isInteger(labels.getDType()))
    fail("the labels of cross-entropy must be integers, but have type ",
         labels.getDType());
  labels = conform(convert(labels, DType::I64), logits.getShape().drop_back(),
                   "the labels");
  int64_t axis = logits.getRank() - 1;
  if (logits.getDim(axis) == 1)
    fail("cross-entropy over one class is always zero: the logits have shape ",
         logits.getShape(), ", and the classes lie along the last axis");
  checkLabels(labels, logits.getDim(axis));

  Builder &builder = logits.getBuilder();
  Expr logs =
      builder.create<LogSoftmaxOp>(widen(logits).getValue(), Axes{axis});
  // Unlike a gather, this has a gradient that fuses with that of the softmax.
  Expr isLabel = equal(iota(builder, logits.getDim(axis), axis, axis + 1),
                       unsqueeze(labels, axis));
  return -meanOfAll(
      reduce(Combiner::Add, where(isLabel, logs, 0), axis, /*keepDims=*/false));
}

Expr build::meanSquaredError(Expr predictions, Expr labels) {
  expectFloat(predictions);
  predictions = widen(predictions);
  labels = conform(labels, predictions.getShape(), "the labels");
  Expr error = predictions - convert(labels, predictions.getDType());
  return meanOfAll(error * error);
}
