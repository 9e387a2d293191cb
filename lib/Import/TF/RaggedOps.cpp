//===- RaggedOps.cpp - Ops on the parts of sparse and ragged tensors ------===//
//
// In a graph, such a tensor is only its dense parts: indices, values and a
// shape, or values and the places where rows start.
//
//===----------------------------------------------------------------------===//

#include "Node.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/Sets.h"
#include "kiln/Builder/ShapeOperands.h"

namespace kiln::tf {

TF_IMPORTER(SparseFillEmptyRows) {
  Builder &builder = node.getBuilder();
  Expr indices = node.input(0);
  expectRank(indices, 2, "the indices");
  Dim count = indices.getDim(0);
  Expr values = conform(node.input(1), count, "the values");
  SmallVector<Expr> shape = listElements(node.input(2), "the shape");
  if (shape.empty())
    fail("the shape must not be empty");
  indices = conform(indices, {count, std::ssize(shape)}, "the indices");
  Dim height = toSize(shape.front(), "the number of rows");
  Expr rows = checkIndices(flatten(take(indices, 1, 0, 1)), height, false);
  Expr no = builder.splat(count, DType::Bool, 0);
  Expr isEmpty = scatterAt(builder.splat(height, DType::Bool, 1), rows, no, 0);
  Expr added = findTrue(isEmpty);

  // The sort is stable, so each row keeps its order.
  Expr order =
      builder.create<ArgSortOp>(concat({rows, added}, 0).getValue(), false);
  Expr padded = padAxis(unsqueeze(added, 1), 1, 0, std::ssize(shape) - 1,
                        Tensor(DType::I64, {}));
  Expr fill = broadcastTo(node.getScalar(3), added.getShape());
  Expr all = iota(builder, order.getDim(0));
  return node.setOutputs({lookUp(concat({indices, padded}, 0), order, 0),
                          lookUp(concat({values, fill}, 0), order, 0), isEmpty,
                          take(scatterAt(all, order, all, 0), 0, 0, count)});
}

TF_IMPORTER(SparseReshape) {
  Builder &builder = node.getBuilder();
  Expr indices = node.input(0);
  expectRank(indices, 2, "the indices");
  Shape from = toSizes(node.input(1), "the shape");
  indices =
      conform(indices, {indices.getDim(0), std::ssize(from)}, "the indices");
  // Nothing reads this tensor, so it takes no memory.
  Expr dense = builder.splat(from, DType::Bool, 0);
  ArrayRef<Dim> to = reshapeTo(dense, node.input(2), false).getShape();
  return node.setOutputs(
      {unravel(linearize(indices, from, /*allowNegative=*/false), to, 1),
       builder.sizes(to)});
}

TF_IMPORTER(RaggedRange) {
  Builder &builder = node.getBuilder();
  SmallVector<Expr> operands =
      broadcastOperands({node.input(0), node.input(1), node.input(2)});
  if (operands[0].getRank() > 1)
    fail("the operands must be scalars or vectors");
  Expr starts = flatten(operands[0]), steps = flatten(operands[2]);
  builder.check(reduceAll(Combiner::Min, ~equal(steps, 0)),
                Message("a range cannot have a step of 0"));
  DType type = isFloat(steps.getDType()) ? steps.getDType() : DType::F64;
  Expr spans = convert(flatten(operands[1]) - starts, type);
  Expr lengths =
      convert(apply<CeilOp>(spans / convert(steps, type)), DType::I64);
  lengths = clamp(lengths, 0, kMaxSymbolValue);
  Expr ends = cumulate(Combiner::Add, lengths, 0, false, false);
  Expr all = iota(builder, toSize(reduceAll(Combiner::Add, lengths),
                                  "the length of the ranges"));
  Expr rows = searchSorted(ends, all, /*upper=*/true);
  Expr within =
      convert(all - lookUp(ends - lengths, rows, 0), steps.getDType());
  Expr offsets = within * lookUp(steps, rows, 0);
  Expr splits = padAxis(ends, 0, 1, 0, Tensor(DType::I64, {}));
  // TensorFlow passes no gradient through a range.
  Expr values = apply<StopGradientOp>(lookUp(starts, rows, 0) + offsets);
  return node.setOutputs({convert(splits, node.getType("Tsplits")), values});
}

TF_IMPORTER(CTCGreedyDecoder) {
  Builder &builder = node.getBuilder();
  expectRank(node.input(0), 3, "the input");
  // As in TensorFlow, the path's score has no gradient.
  Expr logits = transpose(apply<StopGradientOp>(node.input(0)), {1, 0, 2});
  Dim batch = logits.getDim(0), steps = logits.getDim(1);
  Expr lengths = checkIndices(conform(node.input(1), batch, "the lengths"),
                              steps + 1, /*allowNegative=*/false);
  Expr blank =
      checkIndices(builder.size(node.getInt("blank_index")), logits.getDim(2));
  Expr time = iota(builder, steps), isLive = time < unsqueeze(lengths, 1);
  Expr labels = argReduce(Combiner::Max, logits, 2, false);
  Expr isKept = isLive & ~equal(labels, blank);
  if (node.getFlag("merge_repeated")) {
    Expr before = padAxis(labels, 1, 1, -1, Tensor::scalar(DType::I64, -1));
    isKept = isKept & ~equal(labels, before);
  }
  Expr counts =
      cumulate(Combiner::Add, convert(isKept, DType::I64), 1, false, false);
  Expr places = findTrue(flatten(isKept));
  Expr columns = lookUp(flatten(counts), places, 0) - 1;
  Expr best = where(isLive, reduce(Combiner::Max, logits, 2, false), 0);
  return node.setOutputs(
      {concat({unsqueeze(places / steps, 1), unsqueeze(columns, 1)}, 1),
       lookUp(flatten(labels), places, 0),
       builder.sizes({batch, countPositions(columns)}),
       -reduce(Combiner::Add, best, 1, true)});
}

} // namespace kiln::tf
