//===- Sets.cpp - Finding elements by value -------------------------------===//

#include "kiln/Builder/Sets.h"

#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/DataSizes.h"

using namespace kiln;
using namespace kiln::build;

Expr build::unravel(Expr positions, ArrayRef<Dim> shape, int64_t axis) {
  positions = unsqueeze(positions, axis);
  if (shape.empty())
    return take(positions, axis, 0, 0);
  SmallVector<Expr> coordinates(shape.size());
  for (size_t i = shape.size() - 1; i > 0; --i) {
    Expr rest = positions / shape[i];
    coordinates[i] = positions - rest * shape[i];
    positions = rest;
  }
  coordinates.front() = positions;
  return concat(coordinates, axis);
}

Expr build::findNonZero(Expr x, int64_t axis) {
  return unravel(findTrue(flatten(convert(x, DType::Bool))), x.getShape(),
                 axis);
}

static Expr argSort(Expr vector) {
  return vector.getBuilder().create<ArgSortOp>(vector.getValue(), false);
}

/// The stable order that sorts the rows of a matrix: by each column in turn,
/// from the last.
static Expr sortRows(Expr rows) {
  Builder &builder = rows.getBuilder();
  if (rows.getDim(1) == 1)
    return argSort(flatten(rows));
  Expr unsorted = iota(builder, rows.getDim(0));
  auto sortBy = [](ArrayRef<Expr> carried, ArrayRef<Expr> column) {
    Expr order = carried.front();
    return Trip{{lookUp(order, argSort(lookUp(column.front(), order, 0)), 0)}};
  };
  return scan(builder, rows.getDim(1), unsorted, transpose(rows, {1, 0}),
              sortBy, {.reverse = true})
      .front();
}

Distinct build::findDistinct(Expr x, int64_t axis, DistinctOptions options) {
  Builder &builder = x.getBuilder();
  Expr rows = mergeAxes(moveAxis(x, axis, 0), 1, x.getRank() - 1);
  if (rows.getDType() == DType::Bool)
    rows = convert(rows, DType::U8);
  Expr order = sortRows(rows), all = iota(builder, rows.getDim(0));
  Expr sorted = lookUp(rows, order, 0);
  Expr before = lookUp(sorted, apply<MaxOp>(all - 1, 0), 0);
  Expr isSame = equal(sorted, before);
  if (options.mergesNaNs && isFloat(x.getDType())) {
    Expr wasNaN = isNaN(before);
    isSame = isSame | (wasNaN & isNaN(sorted));
  }
  Expr goesOn = reduce(Combiner::Min, isSame, 1, false);
  Expr startsRun = ~(goesOn & (all > 0));

  // The sort is stable, so each run of equal rows starts with the first.
  Expr firsts = lookUp(order, findTrue(startsRun), 0);
  Expr runs =
      cumulate(Combiner::Add, convert(startsRun, DType::I64), 0, false, false) -
      1;
  Expr zeros = builder.splat(firsts.getShape(), DType::I64, 0);
  if (!options.isSorted) {
    Expr byFirst = argSort(firsts);
    firsts = lookUp(firsts, byFirst, 0);
    runs = lookUp(scatterAt(zeros, byFirst, iota(builder, zeros.getDim(0)), 0),
                  runs, 0);
  }
  Expr ones = builder.splat(all.getShape(), DType::I64, 1);
  return {firsts, scatterAt(zeros, runs, ones, 0, Combiner::Add),
          scatterAt(all, order, runs, 0)};
}
