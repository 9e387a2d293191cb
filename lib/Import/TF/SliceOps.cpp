//===- SliceOps.cpp - Slicing and padding ---------------------------------===//

#include "SliceOps.h"

#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/DataSizes.h"

namespace kiln::tf {

namespace {
/// What a slice takes of one axis: a span, or positions that only a call tells.
struct Cut {
  Span span;
  Expr positions = {};

  bool isWhole(Dim size) const {
    return !positions && span.start == 0 && span.size == size && span.step == 1;
  }

  Expr getPositions(Builder &builder) const {
    return positions ? positions
                     : iota(builder, span.size) * span.step + span.start;
  }

  Expr takeFrom(Expr x, int64_t axis) const {
    return positions ? lookUp(x, positions, axis)
                     : take(x, axis, span.start, span.size, span.step);
  }
};

/// A slice of a tensor of a known shape.
struct Selection {
  SmallVector<Cut> cuts;
  /// With the new axes, and without those that an index drops.
  Shape resultShape;

  Shape getSizes() const {
    return llvm::map_to_vector<4>(cuts,
                                  [](const Cut &cut) { return cut.span.size; });
  }

  Expr takeFrom(Expr x) const {
    for (int64_t axis : llvm::seq(x.getRank()))
      x = cuts[axis].takeFrom(x, axis);
    return view(x, resultShape);
  }
};
} // namespace

/// One element of an axis of `size`, which counts from the end if negative.
static Cut cutElement(Expr index, Dim size) {
  Builder &builder = index.getBuilder();
  index = checkIndices(index, size);
  if (std::optional<Shape> known = builder.tryGetDims(index))
    return {{known->front(), 1}};
  return {{0, 1}, view(index, Dim(1))};
}

static Selection parseStridedSlice(Node &node, ArrayRef<Dim> shape) {
  Builder &builder = node.getBuilder();
  SmallVector<Expr> begins = listElements(node.input(1), "begin");
  SmallVector<Expr> ends = listElements(node.input(2), "end");
  Axes steps = node.getNumbers(3, "strides");
  int64_t count = std::ssize(steps), rank = std::ssize(shape);
  if (std::ssize(begins) != count || std::ssize(ends) != count)
    fail("begin, end and strides must have one length");
  auto has = [&](StringRef mask, int64_t i) {
    return i < 63 && (node.getInt(mask) >> i & 1);
  };

  int64_t named = 0, ellipses = 0;
  for (int64_t i : llvm::seq(count)) {
    ellipses += has("ellipsis_mask", i);
    named += !has("ellipsis_mask", i) && !has("new_axis_mask", i);
  }
  if (ellipses > 1)
    fail("a slice cannot have two ellipses");
  if (named > rank)
    fail("a slice of ", shape, " cannot have ", named, " indices");

  Selection selection;
  auto keepUntil = [&](int64_t end) {
    for (int64_t axis : llvm::seq<int64_t>(std::ssize(selection.cuts), end)) {
      selection.cuts.push_back({{0, shape[axis]}});
      selection.resultShape.push_back(shape[axis]);
    }
  };
  for (int64_t i : llvm::seq(count)) {
    int64_t axis = std::ssize(selection.cuts);
    if (has("ellipsis_mask", i)) {
      keepUntil(axis + rank - named);
    } else if (has("new_axis_mask", i)) {
      selection.resultShape.push_back(1);
    } else if (has("shrink_axis_mask", i)) {
      selection.cuts.push_back(cutElement(begins[i], shape[axis]));
    } else {
      int64_t far = steps[i] > 0 ? INT64_MAX : -INT64_MAX;
      Dim begin = has("begin_mask", i) ? -far : toInteger(begins[i]);
      Dim end = has("end_mask", i) ? far : toInteger(ends[i]);
      Span span =
          locateSlice(builder.getFacts(), shape[axis], begin, end, steps[i]);
      selection.cuts.push_back({span});
      selection.resultShape.push_back(span.size);
    }
  }
  keepUntil(rank);
  return selection;
}

TF_IMPORTER(StridedSlice) {
  Expr x = node.input(0);
  return parseStridedSlice(node, x.getShape()).takeFrom(x);
}

TF_IMPORTER(StridedSliceGrad) {
  Builder &builder = node.getBuilder();
  Shape shape = toSizes(node.input(0), "the shape");
  Selection selection = parseStridedSlice(node, shape);
  Expr x = view(conform(node.input(4), selection.resultShape, "the gradient"),
                selection.getSizes());
  for (auto [axis, cut] : llvm::enumerate(selection.cuts)) {
    Shape grown(x.getShape());
    grown[axis] = shape[axis];
    if (cut.positions || cut.span.step != 1)
      x = scatterAt(builder.splat(grown, x.getDType(), 0),
                    cut.getPositions(builder), x, axis);
    else
      x = padAxis(x, axis, cut.span.start,
                  shape[axis] - cut.span.start - cut.span.size,
                  Tensor(x.getDType(), {}));
  }
  return conform(x, shape, "the gradient");
}

/// Replaces what the cuts from `axis` on take of `x`.
static Expr replace(Expr x, ArrayRef<Cut> cuts, int64_t axis, Expr value) {
  if (axis == x.getRank())
    return value;
  const Cut &cut = cuts[axis];
  value = replace(cut.takeFrom(x, axis), cuts, axis + 1, value);
  return cut.isWhole(x.getDim(axis))
             ? value
             : scatterAt(x, cut.getPositions(x.getBuilder()), value, axis);
}

Expr updateStridedSlice(Node &node, Expr x, Expr value) {
  expectSameType(x, value);
  Selection selection = parseStridedSlice(node, x.getShape());
  value = view(broadcastTo(value, selection.resultShape), selection.getSizes());
  return replace(x, selection.cuts, 0, value);
}

TF_IMPORTER(TensorStridedSliceUpdate) {
  Expr x = node.input(0);
  return updateStridedSlice(node, x, node.input(4));
}

/// What `keras.ops.slice_update` writes. A start is moved so that it all fits.
TF_IMPORTER(XlaDynamicUpdateSlice) {
  Builder &builder = node.getBuilder();
  Expr x = node.input(0), value = node.input(1);
  expectSameType(x, value);
  expectRank(value, x.getRank(), "the update");
  SmallVector<Expr> starts = listElements(
      conform(node.input(2), Dim(x.getRank()), "the start"), "the start");
  SmallVector<Cut> cuts;
  for (auto [start, size, whole] :
       llvm::zip(starts, value.getShape(), x.getShape())) {
    builder.requireAtMost(size, whole,
                          Message("an update of ", value.getShape(),
                                  " does not fit in ", x.getShape()));
    cuts.push_back({{0, size}});
    if (size != whole) {
      Expr first = clamp(start, 0, whole - size);
      cuts.back().positions = iota(builder, size) + first;
    }
  }
  return replace(x, cuts, 0, value);
}

TF_IMPORTER(Slice) {
  Builder &builder = node.getBuilder();
  Expr x = node.input(0);
  auto list = [&](int64_t index, StringRef what) {
    return listElements(conform(node.input(index), Dim(x.getRank()), what),
                        what);
  };
  SmallVector<Expr> begins = list(1, "begin"), sizes = list(2, "size");
  for (int64_t axis : llvm::seq(x.getRank())) {
    Dim whole = x.getDim(axis);
    Expr begin = begins[axis];
    std::optional<Dim> size = findFormula(sizes[axis]);
    if (!size || size == Dim(-1)) {
      Expr rest = whole - begin;
      size =
          toSize(size ? rest : where(equal(sizes[axis], -1), rest, sizes[axis]),
                 "the size of a slice");
    }
    auto describe = [&](auto start) {
      return Message("cannot take ", *size, " elements from ", start,
                     " on along axis ", axis, " of ", x.getShape());
    };
    // A start from data leaves the result's shape as it is.
    if (std::optional<Shape> known = builder.tryGetDims(begin)) {
      Dim start = known->front();
      // Their sum must not wrap round.
      if (start.getConstantTerm() > kMaxSymbolValue ||
          size->getConstantTerm() > kMaxSymbolValue)
        fail(describe(start));
      builder.requireAtMost(0, minimum(start, *size), describe(start));
      builder.requireAtMost(start + *size, whole, describe(start));
      x = take(x, axis, start, *size);
    } else {
      requireSize(builder, *size, "the size of a slice");
      Expr fits = begin <= whole - *size;
      builder.check(fits & (begin >= 0), describe(begin.getValue()));
      x = lookUp(x, iota(builder, *size) + begin, axis);
    }
  }
  return x;
}

//===----------------------------------------------------------------------===//
// Padding
//===----------------------------------------------------------------------===//

/// The amounts before and after each axis.
static std::pair<Shape, Shape> getPadding(Node &node) {
  Shape amounts = toSizes(
      conform(node.input(1), {node.input(0).getRank(), 2}, "the padding"),
      "the padding");
  Shape low, high;
  for (size_t i = 0; i < amounts.size(); i += 2) {
    low.push_back(amounts[i]);
    high.push_back(amounts[i + 1]);
  }
  return {low, high};
}

TF_IMPORTER(Pad) {
  Expr x = node.input(0);
  auto [low, high] = getPadding(node);
  return pad(x, low, high,
             node.getNumInputs() > 2
                 ? node.getScalar(2)
                 : node.getBuilder().splat({}, x.getDType(), 0));
}

/// Where each element of a mirrored axis comes from.
static Expr findMirrored(Node &node, Dim size, Dim low, Dim high) {
  Builder &builder = node.getBuilder();
  auto skipped =
      node.getChoice<int64_t>("mode", {{"REFLECT", 1}, {"SYMMETRIC", 0}});
  builder.requireAtMost(maximum(low, high), size - skipped,
                        Message("an axis of size ", size,
                                " is too short to mirror ", low, " and ", high,
                                " elements"));
  Expr at = iota(builder, low + size + high) - low;
  at = apply<MaxOp>(at, skipped - 1 - at);
  return apply<MinOp>(at, 2 * size - 1 - skipped - at);
}

TF_IMPORTER(MirrorPad) {
  Expr x = node.input(0);
  auto [low, high] = getPadding(node);
  for (int64_t axis : llvm::seq(x.getRank()))
    if (low[axis] != 0 || high[axis] != 0)
      x = lookUp(x, findMirrored(node, x.getDim(axis), low[axis], high[axis]),
                 axis);
  return x;
}

TF_IMPORTER(MirrorPadGrad) {
  Expr x = node.input(0);
  auto [low, high] = getPadding(node);
  for (int64_t axis : llvm::seq(x.getRank())) {
    if (low[axis] == 0 && high[axis] == 0)
      continue;
    Shape shape(x.getShape());
    shape[axis] = shape[axis] - low[axis] - high[axis];
    Expr sources = findMirrored(node, shape[axis], low[axis], high[axis]);
    x = scatterAt(node.getBuilder().splat(shape, x.getDType(), 0), sources, x,
                  axis, Combiner::Add);
  }
  return x;
}

} // namespace kiln::tf
