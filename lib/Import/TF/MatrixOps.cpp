//===- MatrixOps.cpp - Matrix products, bands and diagonals ---------------===//

#include "Node.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/DataSizes.h"

namespace kiln::tf {

static Expr getMatrices(Node &node, int64_t index) {
  Expr x = node.input(index);
  expectRankAtLeast(x, 2, "input " + Twine(index));
  return x;
}

/// The product of the two inputs in `type`, each transposed if its flag says.
static Expr multiply(Node &node, StringRef flagA, StringRef flagB, DType type) {
  auto getFactor = [&](int64_t index, StringRef flag) {
    Expr x = convert(getMatrices(node, index), type);
    return node.getFlag(flag) ? moveAxis(x, -1, -2) : x;
  };
  Expr a = getFactor(0, flagA);
  return matmul(a, getFactor(1, flagB));
}

TF_IMPORTER(MatMul) {
  expectRank(node.input(0), 2, "a");
  expectRank(node.input(1), 2, "b");
  if (node.getOp() == "SparseMatMul")
    return multiply(node, "transpose_a", "transpose_b", DType::F32);
  expectSameType(node.input(0), node.input(1));
  return multiply(node, "transpose_a", "transpose_b", node.input(0).getDType());
}

TF_IMPORTER(BatchMatMul) {
  expectSameType(node.input(0), node.input(1));
  return multiply(node, "adj_x", "adj_y", node.input(0).getDType());
}

TF_IMPORTER(BatchMatMulV3) {
  return multiply(node, "adj_x", "adj_y", node.getType("Tout"));
}

/// An equation may repeat a letter in its result, which is then diagonal. The
/// gradient of a trace is written so.
TF_IMPORTER(Einsum) {
  Builder &builder = node.getBuilder();
  auto [inputs, output] = node.getString("equation").split("->");
  std::string distinct;
  for (char letter : output)
    if (letter == '.' || !llvm::is_contained(distinct, letter))
      distinct += letter;
  if (distinct == output)
    return einsum(node.getString("equation"), node.getInputs());

  Expr x = einsum((inputs + "->" + distinct).str(), node.getInputs());
  int64_t unnamed = x.getRank() - std::ssize(distinct);
  auto findAxis = [&, output = output](size_t at) {
    return int64_t(at) + (output.find('.') < at ? unnamed : 0);
  };
  for (auto [at, letter] : llvm::enumerate(output)) {
    if (letter == '.' || output.find(letter) == at)
      continue;
    int64_t first = findAxis(output.find(letter)), axis = findAxis(at);
    x = unsqueeze(x, axis);
    Expr row = iota(builder, x.getDim(first), first, x.getRank());
    x = where(equal(row, iota(builder, x.getDim(first), axis, x.getRank())), x,
              0);
  }
  return x;
}

TF_IMPORTER(Cross) {
  Expr a = node.input(0), b = conform(node.input(1), a.getShape(), "b");
  SmallVector<Expr> x = split(a, -1, {1, 1, 1}), y = split(b, -1, {1, 1, 1});
  SmallVector<Expr> parts;
  for (int i : {1, 2, 0}) {
    Expr term = x[i] * y[(i + 1) % 3];
    parts.push_back(term - x[(i + 1) % 3] * y[i]);
  }
  return concat(parts, -1);
}

//===----------------------------------------------------------------------===//
// Diagonals
//===----------------------------------------------------------------------===//

TF_IMPORTER(MatrixBandPart) {
  Expr x = getMatrices(node, 0);
  Expr above = getDiagonals(node.getBuilder(), x.getDim(-2), x.getDim(-1));
  auto isWithin = [&](Expr distance, int64_t index) {
    Expr limit = convert(node.getScalar(index), DType::I64);
    return distance <= where(limit < 0, INT64_MAX, limit);
  };
  Expr isKept = isWithin(-above, 1);
  return where(isKept & isWithin(above, 2), x, 0);
}

TF_IMPORTER(Diag) {
  Expr x = node.input(0);
  Dim count = product(x.getShape());
  Shape shape(x.getShape());
  llvm::append_range(shape, x.getShape());
  Expr isDiagonal = equal(getDiagonals(node.getBuilder(), count, count), 0);
  return view(where(isDiagonal, flatten(x), 0), shape);
}

TF_IMPORTER(DiagPart) {
  Expr x = node.input(0);
  ArrayRef<Dim> half = x.getShape().take_front(x.getRank() / 2);
  Shape shape(half);
  llvm::append_range(shape, half);
  x = flatten(conform(x, shape, "the input"));
  Dim count = product(half);
  return view(lookUp(x, iota(node.getBuilder(), count) * (count + 1), 0), half);
}

namespace {
/// The diagonals `high` down to `low` of a matrix, packed as the rows of
/// another. `align` says at which end the short ones are padded.
struct Band {
  Band(Node &node, int64_t index);

  int64_t getCount() const { return high - low + 1; }
  /// The length of the longest diagonal.
  Dim getWidth() const {
    return minimum(rows + std::min<int64_t>(high, 0),
                   columns - std::max<int64_t>(low, 0));
  }
  void setSize(Dim rowCount, Dim columnCount);
  Expr getLength(Expr diagonal) const;
  /// The padding before `diagonal` in its row.
  Expr getOffset(Expr diagonal) const;
  /// `packed`, with an axis for the diagonals even if there is only one.
  Expr addAxis(Expr packed) const {
    expectRankAtLeast(packed, low == high ? 1 : 2, "the diagonals");
    return low == high ? unsqueeze(packed, -2) : packed;
  }
  /// The matrices with the `packed` diagonals, and `others` elsewhere.
  Expr unpack(Expr packed, Expr others) const;

  Builder &builder;
  int64_t low = 0, high = 0;
  bool padsUpper = false, padsLower = false;
  Dim rows, columns;
};
} // namespace

Band::Band(Node &node, int64_t index) : builder(node.getBuilder()) {
  if (index >= node.getNumInputs())
    return;
  Axes k = node.getNumbers(index, "k");
  if (k.empty() || k.size() > 2 || k.front() > k.back())
    fail("k must be one diagonal, or the lowest and the highest, but is ", k);
  low = k.front();
  high = k.back();
  if (low < -kMaxSymbolValue || high > kMaxSymbolValue)
    fail("no matrix has the diagonals ", k);
  if (node.getOp().ends_with("V3"))
    std::tie(padsUpper, padsLower) = node.getChoice<std::pair<bool, bool>>(
        "align", {{"LEFT_LEFT", {false, false}},
                  {"LEFT_RIGHT", {false, true}},
                  {"RIGHT_LEFT", {true, false}},
                  {"RIGHT_RIGHT", {true, true}}});
}

void Band::setSize(Dim rowCount, Dim columnCount) {
  rows = rowCount;
  columns = columnCount;
  Message message("a matrix of ", Shape{rows, columns},
                  " does not have the diagonals ", low, " to ", high);
  if (low < 0)
    builder.requireAtMost(1 - low, rows, message);
  if (high > 0)
    builder.requireAtMost(high + 1, columns, message);
}

Expr Band::getLength(Expr diagonal) const {
  Expr down = apply<MinOp>(diagonal, 0) + rows;
  return apply<MinOp>(down, columns - apply<MaxOp>(diagonal, 0));
}

Expr Band::getOffset(Expr diagonal) const {
  Expr slack = getWidth() - getLength(diagonal);
  if (!padsUpper)
    slack = where(diagonal >= 0, 0, slack);
  return padsLower ? slack : where(diagonal <= 0, 0, slack);
}

Expr Band::unpack(Expr packed, Expr others) const {
  Shape shape(packed.getShape().drop_back(2));
  shape.append({getCount(), getWidth()});
  packed = mergeAxes(conform(packed, shape, "the diagonals"),
                     packed.getRank() - 2, 2);
  Expr diagonal = getDiagonals(builder, rows, columns);
  Expr position = iota(builder, columns);
  position = position - apply<MaxOp>(diagonal, 0);
  position = position + getOffset(diagonal);
  position = position + (high - diagonal) * getWidth();
  Expr isInside = equal(clamp(diagonal, low, high), diagonal);
  return where(isInside, lookUp(packed, where(isInside, position, 0), -1),
               others);
}

static Expr getPaddingValue(Node &node, int64_t index) {
  return index < node.getNumInputs()
             ? node.getScalar(index)
             : node.getBuilder().splat({}, node.input(0).getDType(), 0);
}

TF_IMPORTER(MatrixDiag) {
  Band band(node, 1);
  Expr packed = band.addAxis(node.input(0));
  auto getSize = [&](int64_t index) {
    return index < node.getNumInputs() ? toInteger(node.getScalar(index)) : -1;
  };
  Dim rows = getSize(2), columns = getSize(3);
  Dim fewestRows = packed.getDim(-1) - std::min<int64_t>(band.high, 0);
  Dim fewestColumns = packed.getDim(-1) + std::max<int64_t>(band.low, 0);
  if (rows == -1 && columns == -1)
    rows = columns = maximum(fewestRows, fewestColumns);
  band.setSize(rows == -1 ? fewestRows : rows,
               columns == -1 ? fewestColumns : columns);
  return band.unpack(packed, getPaddingValue(node, 4));
}

TF_IMPORTER(MatrixSetDiag) {
  Expr x = getMatrices(node, 0);
  Band band(node, 2);
  band.setSize(x.getDim(-2), x.getDim(-1));
  return conform(band.unpack(band.addAxis(node.input(1)), x), x.getShape(),
                 "the matrices with the diagonals");
}

TF_IMPORTER(MatrixDiagPart) {
  Builder &builder = node.getBuilder();
  Expr x = getMatrices(node, 0);
  Band band(node, 1);
  band.setSize(x.getDim(-2), x.getDim(-1));
  Expr diagonal = band.high - iota(builder, band.getCount(), 0, 2);
  Expr step = iota(builder, band.getWidth());
  step = step - band.getOffset(diagonal);
  Expr isInside = step >= 0;
  isInside = isInside & (step < band.getLength(diagonal));
  Expr position = step * (band.columns + 1);
  position = position + where(diagonal < 0, diagonal * -band.columns, diagonal);
  Expr packed = lookUp(mergeAxes(x, x.getRank() - 2, 2),
                       where(isInside, position, 0), -1);
  if (band.getCount() == 1)
    return squeeze(packed, -2);
  return where(isInside, packed, getPaddingValue(node, 2));
}

} // namespace kiln::tf
