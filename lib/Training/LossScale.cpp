//===- LossScale.cpp - Keeps gradients within the range of f16 ------------===//

#include "LossScale.h"

#include "kiln/Builder/Ops.h"
#include "kiln/Builder/Variables.h"
#include "kiln/Training/Losses.h"
#include "kiln/Training/Options.h"

#include <cmath>

using namespace kiln;
using namespace kiln::build;

/// The first two are PyTorch's.
static constexpr double kFirstScale = 0x1p16;
static constexpr int64_t kStepsToGrow = 2000;
/// Gradients that overflow at the lowest scale would in f32 too, or are NaN.
static constexpr double kLowestScale = 0x1p-24, kHighestScale = 0x1p64;

static VariableOp declareScale(Builder &builder) {
  return declareInternal(builder.getModule(), kLossScaleVariable, {},
                         Tensor::scalar(DType::F32, kFirstScale));
}

static void adjust(Expr scale, Expr areFinite) {
  Builder &builder = scale.getBuilder();
  builder.check(areFinite | (scale > kLowestScale),
                Message("the gradients are not finite at any scale of the "
                        "loss; lower the learning rate, or use --precision "
                        "bf16"));
  VariableOp age = declareInternal(builder.getModule(), kLossScaleAgeVariable,
                                   {}, Tensor(DType::I64, {}));
  Expr steps = read(builder, age) + 1;
  Expr isYoung = steps < kStepsToGrow;
  Expr grown = where(isYoung, scale, apply<MinOp>(scale * 2, kHighestScale));
  write(declareScale(builder), where(areFinite, grown, scale * 0.5));
  write(age, where(areFinite & isYoung, steps, 0));
}

Expr build::readLossScale(Builder &builder) {
  return read(builder, declareScale(builder));
}

Expr build::removeLossScale(MutableArrayRef<Expr> gradients, Expr scale) {
  Builder &builder = scale.getBuilder();
  builder.setNode("optimizer");
  // A sum is finite only if all its terms are.
  Expr total = builder.splat({}, DType::F32, 0);
  for (Expr &gradient : gradients) {
    gradient = widen(gradient);
    total = total + convert(reduceAll(Combiner::Add, gradient), DType::F32);
    gradient = gradient * convert(1 / scale, gradient.getDType());
  }
  Expr areFinite = apply<AbsOp>(total) < HUGE_VAL;
  adjust(scale, areFinite);
  return areFinite;
}
