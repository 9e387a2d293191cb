//===- BuildNests.cpp - The pieces of a fusion's result -------------------===//

#include "NestBuilder.h"

#include "Kiln/Fusion/FusionPlan.h"
#include "Kiln/IR/Constants.h"

using namespace kiln;

using Nests = SmallVector<Nest, 1>;

static void addPiece(Nests &nests, Value value, const ViewPath &path,
                     const StridedView &destination) {
  if (product(destination.sizes) != 0)
    nests.push_back(buildNest(value, path, destination));
}

static void addFill(Nests &nests, Value scalar,
                    const StridedView &destination) {
  addPiece(nests, scalar,
           ViewPath().afterBroadcast(destination.sizes,
                                     llvm::to_vector(llvm::seq<int64_t>(
                                         std::ssize(destination.sizes)))),
           destination);
}

static void addPieces(Nests &nests, ConcatOp op, const StridedView &whole) {
  Dim start = 0;
  for (Value input : op.getInputs()) {
    Dim size = getShape(input)[op.getAxis()];
    addPiece(nests, input, {}, whole.slice(op.getAxis(), start, size));
    start = start + size;
  }
}

static void addPieces(Nests &nests, PadOp op, StridedView rest) {
  for (auto [axis, low, high, size] :
       llvm::enumerate(op.getLow(), op.getHigh(), getShape(op.getInput()))) {
    addFill(nests, op.getValue(), rest.slice(axis, 0, low));
    addFill(nests, op.getValue(), rest.slice(axis, low + size, high));
    rest = rest.slice(axis, low, size);
  }
  addPiece(nests, op.getInput(), {}, rest);
}

static void addPieces(Nests &nests, PackOp op, const StridedView &whole) {
  int64_t panelAxis = op.getBatchRank(), last = getRank(op) - 1;
  Dim width = whole.sizes.back(), columns = getShape(op.getInput()).back();
  Dim full = floorDiv(columns, width), rest = floorMod(columns, width);
  auto copy = [&](Dim firstPanel, Dim panels, Dim size) {
    auto cut = [=](StridedView view) {
      Dim stride = view.strides.back();
      view = view.slice(last - 1, firstPanel * width, size);
      view.sizes.insert(view.sizes.begin() + panelAxis, panels);
      view.strides.insert(view.strides.begin() + panelAxis, stride * width);
      return view;
    };
    addPiece(nests, op.getInput(), ViewPath().after(cut),
             whole.slice(panelAxis, firstPanel, panels).slice(last, 0, size));
  };
  Dim partial = whole.sizes[panelAxis] - full;
  copy(0, full, width);
  copy(full, partial, rest);

  // Outside the fusion, which must stay equal to those like it.
  OpBuilder builder(op->getParentOp());
  addFill(
      nests, createSplat(builder, op.getLoc(), op.getType().withShape({}), 0),
      whole.slice(panelAxis, full, partial).slice(last, rest, width - rest));
}

Nests kiln::buildNests(FusionOp fusion) {
  Value result = fusion.getBody()->getTerminator()->getOperand(0);
  Operation *root = result.getDefiningOp();
  StridedView whole = StridedView::getDense(getShape(result));
  Nests nests;
  if (auto concat = result.getDefiningOp<ConcatOp>()) {
    addPieces(nests, concat, whole);
  } else if (auto pad = result.getDefiningOp<PadOp>()) {
    addPieces(nests, pad, whole);
  } else if (auto pack = result.getDefiningOp<PackOp>()) {
    addPieces(nests, pack, whole);
  } else if (auto scatter = result.getDefiningOp<ScatterOp>()) {
    addPiece(nests, scatter.getInput(), {}, whole);
  } else {
    auto anchor = llvm::find_if(*fusion.getBody(),
                                [](Operation &op) { return isAnchor(&op); });
    bool hasAnchor = anchor != fusion.getBody()->end();
    if (hasAnchor && storesTransposed(root)) {
      result = root->getOperand(0);
      whole = getDestination(root);
    }
    nests.push_back(
        buildNest(result, {}, whole, hasAnchor ? &*anchor : nullptr));
  }
  return nests;
}
