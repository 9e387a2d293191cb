//===- DetectionOps.cpp - Non-maximum suppression -------------------------===//

#include "Node.h"
#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/Detection.h"

#include <cfloat>
#include <cmath>

namespace kiln::tf {

namespace {
/// The positions of the boxes that are kept, and their final scores.
struct Kept {
  Expr positions, scores;
};
} // namespace

static Expr getFloat(Node &node, int64_t index) {
  return convert(node.getScalar(index), DType::F32);
}

/// The inputs from the limit on, of which early versions have fewer.
static Suppression getRules(Node &node) {
  Builder &builder = node.getBuilder();
  Expr limit = convert(node.getScalar(2), DType::I64);
  builder.check(limit >= 0, Message("max_output_size must not be negative"));
  int64_t count = node.getNumInputs();
  return {
      limit,
      count > 3 ? getFloat(node, 3)
                : builder.splat({}, DType::F32, node.getFloat("iou_threshold")),
      count > 4 ? getFloat(node, 4) : builder.splat({}, DType::F32, -FLT_MAX)};
}

static Expr getScores(Node &node) {
  expectRank(node.input(1), 1, "the scores");
  return convert(node.input(1), DType::F32);
}

/// The intersection over union of the box at `position` with each of `boxes`.
static Expr compareWithAll(Expr boxes, Expr position) {
  auto getArea = [](Expr sides) {
    SmallVector<Expr> both = split(apply<MaxOp>(sides, 0), 0, {1, 1});
    return flatten(both[0] * both[1]);
  };
  SmallVector<Expr> all = split(transpose(boxes, {1, 0}), 0, {2, 2});
  SmallVector<Expr> one =
      split(unsqueeze(lookUp(boxes, position, 0), 1), 0, {2, 2});
  Expr high = apply<MinOp>(all[1], one[1]);
  Expr shared = getArea(high - apply<MaxOp>(all[0], one[0]));
  Expr areas = getArea(all[1] - all[0]);
  areas = areas + getArea(one[1] - one[0]);
  Expr share = shared / (areas - shared);
  return where(shared > 0, share, 0);
}

/// Suppression by any `getSimilarities` with the box just kept. A positive
/// `sigma` makes it soft: that box lowers the scores of others.
static Kept keepOneByOne(Expr scores, const Suppression &rules, Expr sigma,
                         function_ref<Expr(Expr position)> getSimilarities) {
  Builder &builder = scores.getBuilder();
  Expr all = iota(builder, scores.getDim(0)), isSoft = sigma > 0;
  Expr scale = where(isSoft, -0.5 / sigma, 0);
  auto goesOn = [&](Expr isLive, Expr count) {
    Expr hasRoom = count < rules.limit;
    return hasRoom & reduceAll(Combiner::Max, isLive);
  };
  auto keepBest = [&](ArrayRef<Expr> carried) {
    Expr isLive = carried[0], current = carried[1], count = carried[2];
    // A negative score rises, but TensorFlow's queue still has the old one.
    Expr keys = where(isLive, apply<MinOp>(scores, current), -HUGE_VAL);
    Expr best = argReduce(Combiner::Max, keys, 0, false);
    Expr positions = where(equal(all, count), best, carried[3]);
    Expr similarity = getSimilarities(best);
    isLive = isLive & ~equal(all, best);
    Expr lowered = current * apply<ExpOp>(scale * similarity * similarity);
    current = where(isLive & isSoft, lowered, current);
    isLive = isLive & (current > rules.threshold);
    isLive = isLive & (isSoft | ~(similarity > rules.overlap));
    count = count + 1;
    return Trip{{isLive, current, count, positions}, {}, goesOn(isLive, count)};
  };
  Expr isLive = scores > rules.threshold, none = builder.size(0);
  Exprs last =
      repeatWhile(goesOn(isLive, none), {isLive, scores, none, all}, keepBest);
  Expr positions = take(last[3], 0, 0, builder.bindSize(last[2]));
  return {positions, lookUp(last[1], positions, 0)};
}

static Kept keepBoxes(Node &node, const Suppression &rules) {
  Builder &builder = node.getBuilder();
  Expr scores = getScores(node);
  Expr boxes = sortCorners(conform(convert(node.input(0), DType::F32),
                                   {scores.getDim(0), 4}, "the boxes"));
  if (node.getNumInputs() > 5) {
    Expr sigma = getFloat(node, 5);
    std::optional<Tensor> known = builder.tryGetConstant(sigma);
    if (!known || known->getAsDouble(0) != 0) {
      checkOverlap(rules.overlap);
      builder.check(sigma >= 0, Message("soft_nms_sigma must not be negative"));
      return keepOneByOne(scores, rules, sigma, [&](Expr position) {
        return compareWithAll(boxes, position);
      });
    }
  }
  boxes = unsqueeze(boxes, 0);
  Expr positions = flatten(suppress(boxes, unsqueeze(scores, {0, 1}), rules));
  return {positions, lookUp(scores, positions, 0)};
}

TF_IMPORTER(NonMaxSuppression) {
  Builder &builder = node.getBuilder();
  Suppression rules = getRules(node);
  Kept kept = keepBoxes(node, rules);
  Dim count = kept.positions.getDim(0);
  if (node.getNumOutputs() > 1 && node.getFlag("pad_to_max_output_size")) {
    Expr places = iota(builder, toSize(rules.limit, "max_output_size"));
    Expr isKept = places < count;
    for (Expr *list : {&kept.positions, &kept.scores})
      *list = where(isKept, lookUp(*list, places, 0), 0);
  }
  // The last output of those that have several is the count.
  node.setOutput(1, convert(kept.scores, node.input(1).getDType()));
  if (node.getNumOutputs() > 1)
    node.setOutput(node.getNumOutputs() - 1,
                   convert(builder.size(count), DType::I32));
  return convert(kept.positions, DType::I32);
}

TF_IMPORTER(NonMaxSuppressionWithOverlaps) {
  Expr scores = getScores(node);
  Dim count = scores.getDim(0);
  Expr overlaps = conform(node.input(0), {count, count}, "the overlaps");
  Suppression rules = getRules(node);
  Kept kept = keepOneByOne(
      scores, rules, node.getBuilder().splat({}, DType::F32, 0),
      [&](Expr position) { return lookUp(overlaps, position, 1); });
  return convert(kept.positions, DType::I32);
}

/// The size of each image's list of detections.
static Dim getListSize(Node &node, Dim classes) {
  Builder &builder = node.getBuilder();
  Expr perClass = node.getScalar(2);
  builder.check(perClass > 0,
                Message("max_output_size_per_class must be positive"));
  Dim size = toSize(node.getScalar(3), "max_total_size");
  builder.requireAtMost(1, size, Message("max_total_size must be positive"));
  if (!node.getFlag("pad_per_class"))
    return size;
  return minimum(size, toSize(perClass, "max_output_size_per_class") * classes);
}

TF_IMPORTER(CombinedNonMaxSuppression) {
  Builder &builder = node.getBuilder();
  Expr boxes = node.input(0), scores = node.input(1);
  expectRank(boxes, 4, "the boxes");
  expectRank(scores, 3, "the scores");
  Dim batch = scores.getDim(0), count = scores.getDim(1);
  Dim classes = scores.getDim(2), size = getListSize(node, classes);
  // Either all classes share the boxes, or each has its own.
  bool isShared = boxes.getDim(2) == 1;
  Dim sets = isShared ? 1 : classes;
  boxes = conform(boxes, {batch, count, sets, 4}, "the boxes");
  scores = transpose(scores, {0, 2, 1});
  Expr corners = sortCorners(mergeAxes(transpose(boxes, {0, 2, 1, 3}), 0, 2));
  Expr rows = view(scores, {batch * sets, isShared ? classes : 1, count});
  Expr kept = suppress(
      corners, rows, {node.getScalar(2), getFloat(node, 4), getFloat(node, 5)});
  Dim longest = kept.getDim(2);
  kept = view(kept, {batch, classes, longest});

  Expr keptScores = lookUp(scores, apply<MaxOp>(kept, 0), 2, 2);
  keptScores = mergeAxes(where(kept >= 0, keptScores, -HUGE_VAL), 1, 2);
  kept = mergeAxes(kept, 1, 2);
  Expr valid = apply<MinOp>(
      reduce(Combiner::Add, convert(kept >= 0, DType::I64), 1, true), size);
  Expr places = iota(builder, size), isValid = places < valid;
  Expr best =
      lookUp(builder.create<ArgSortOp>(keptScores.getValue(), true), places, 1);
  Expr labels = best / longest, positions = lookUp(kept, best, 1, 1) * sets;
  boxes = lookUp(mergeAxes(boxes, 1, 2),
                 isShared ? positions : positions + labels, 1, 1);
  if (node.getFlag("clip_boxes"))
    boxes = clamp(boxes, 0, 1);
  return node.setOutputs({where(unsqueeze(isValid, 2), boxes, 0),
                          where(isValid, lookUp(keptScores, best, 1, 1), 0),
                          where(isValid, convert(labels, DType::F32), 0),
                          convert(flatten(valid), DType::I32)});
}

} // namespace kiln::tf
