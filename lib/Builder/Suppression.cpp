//===- Suppression.cpp - Non-maximum suppression --------------------------===//

#include "Kiln/IR/Suppress.h"
#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/Detection.h"

using namespace kiln;
using namespace kiln::build;

static Expr toF32(Expr x, const Twine &what) {
  if (x.getDType() != DType::F32 && !isNarrowFloat(x.getDType()))
    fail(what, " must be floats of at most 32 bits, not ", x.getDType());
  return convert(x, DType::F32);
}

Expr build::sortCorners(Expr boxes) {
  SmallVector<Expr> corners = split(boxes, -1, {2, 2});
  return concat({apply<MinOp>(corners[0], corners[1]),
                 apply<MaxOp>(corners[0], corners[1])},
                -1);
}

void build::checkOverlap(Expr overlap) {
  Builder &builder = overlap.getBuilder();
  Message message("iou_threshold must be from 0 to 1");
  if (std::optional<Tensor> known = builder.tryGetConstant(overlap);
      known && known->getAsDouble(0) >= 0 && known->getAsDouble(0) <= 1)
    return;
  Expr isLowEnough = overlap <= 1;
  builder.check(isLowEnough & (overlap >= 0), message);
}

Expr build::suppress(Expr boxes, Expr scores, const Suppression &rules) {
  Builder &builder = boxes.getBuilder();
  expectRank(scores, 3, "the scores");
  scores = toF32(scores, "the scores");
  Dim count = scores.getDim(2);
  // The kernel keeps a box's score and position in one 64-bit key.
  builder.requireAtMost(
      count, int64_t(UINT32_MAX),
      Message("there are ", count,
              " boxes, more than kiln's limit of 4294967295"));
  boxes = conform(toF32(boxes, "the boxes"), {scores.getDim(0), count, 4},
                  "the boxes");
  Expr overlap = toF32(rules.overlap, "the thresholds");
  checkOverlap(overlap);
  Expr eligible = rules.threshold
                      ? scores > toF32(rules.threshold, "the thresholds")
                      : builder.splat(scores.getShape(), DType::Bool, 1);
  eligible = view(eligible, scores.getShape());
  Expr limit = convert(rules.limit, DType::I64);
  Expr kept = builder.create<SuppressOp>(
      getTensorType(scores).withDType(DType::I64), boxes.getValue(),
      scores.getValue(), eligible.getValue(), overlap.getValue(),
      limit.getValue());

  if (std::optional<Shape> known = builder.tryGetDims(limit);
      known && known->front().asConstant().value_or(INT64_MAX) < INT32_MAX)
    kept = take(kept, 2, 0, minimum(count, maximum(known->front(), 0)));
  Expr places = iota(builder, kept.getDim(2));
  return take(kept, 2, 0, countPositions(where(kept >= 0, places, -1)));
}
