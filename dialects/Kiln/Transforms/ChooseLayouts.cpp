//===- ChooseLayouts.cpp - Cancelling transposes and reshapes -------------===//
//
// The rules by which each op lets a transpose or a reshape past. ViewSinker
// decides where to apply them.
//
//===----------------------------------------------------------------------===//

#include "Kiln/Transforms/Passes.h"
#include "Kiln/Transforms/Rewriting.h"
#include "Kiln/Transforms/ViewSinker.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace kiln {
#define GEN_PASS_DEF_CHOOSELAYOUTSPASS
#include "Kiln/Transforms/Passes.h.inc"
} // namespace kiln

using namespace kiln;

namespace {

/// Says where each axis of a value lies in the source of its transpose. Only
/// the order of the places matters, and axes with one place stay in order.
class Placement {
public:
  explicit Placement(ArrayRef<int64_t> places)
      : order(getOtherAxes({}, std::ssize(places))) {
    llvm::sort(order, [&](int64_t a, int64_t b) {
      return std::pair(places[a], a) < std::pair(places[b], b);
    });
    permutation = mlir::invertPermutationVector(order);
  }

  /// Reorders one entry for each axis of the value to suit the source.
  template <typename T>
  SmallVector<T, 4> reorder(ArrayRef<T> values) const {
    return takeAxes(values, order);
  }

  /// The source's numbers for some axes of the value, in increasing order.
  Axes renumber(ArrayRef<int64_t> axes) const {
    Axes result(takeAxes(permutation, axes));
    llvm::sort(result);
    return result;
  }

  Axes order, permutation;
};

class TransposeSinker : public ViewSinker {
public:
  TransposeSinker(mlir::func::FuncOp function, Reach reach)
      : ViewSinker(function, reach) {
    function.walk([&](RequireOp op) {
      if (op.getPredicate() != Predicate::EQ)
        return;
      equalSizes.insert({op->getBlock(), op.getLhsAttr(), op.getRhsAttr()});
      equalSizes.insert({op->getBlock(), op.getRhsAttr(), op.getLhsAttr()});
    });
  }

private:
  static ArrayRef<int64_t> getPermutation(Operation *view) {
    return cast<TransposeOp>(view).getPermutation();
  }

  bool isSinkable(Operation *op) const override { return isa<TransposeOp>(op); }

  bool hasCost(Operation *view) const override {
    return movesData(getShape(view->getOperand(0)), getPermutation(view));
  }

  bool areAlike(Operation *view, Operation *other) const override {
    return getPermutation(view) == getPermutation(other);
  }

  Value invert(Operation *view, Value value) override {
    return TransposeOp::create(
        builder, view->getLoc(), value,
        mlir::invertPermutationVector(getPermutation(view)));
  }

  bool isFreeToInvert(Operation *view, Value value) const override {
    Axes inverse = mlir::invertPermutationVector(getPermutation(view));
    if (value.getDefiningOp<BroadcastOp>() ||
        !movesData(getShape(value), inverse))
      return true;
    // A model's input may also be read by a conv. Looking at only a few users
    // keeps the sweep linear.
    int usersLeft = 8;
    for (Operation *user : value.getUsers()) {
      if (isSinkable(user) && getPermutation(user) == ArrayRef(inverse))
        return true;
      if (--usersLeft == 0)
        break;
    }
    return false;
  }

  Operation *sink(Operation *op, Operation *view) override;
  Operation *sinkBelowReshape(ReshapeOp op, Operation *view);
  bool onlyRenamesSizes(ReshapeOp op) const;

  /// The pairs of sizes that a `require` makes equal, each with its block.
  llvm::DenseSet<std::tuple<mlir::Block *, DimAttr, DimAttr>> equalSizes;
};

class ReshapeSinker : public ViewSinker {
public:
  using ViewSinker::ViewSinker;

private:
  static ArrayRef<Dim> getSourceShape(Operation *view) {
    return getShape(view->getOperand(0));
  }

  bool isSinkable(Operation *op) const override { return isa<ReshapeOp>(op); }

  bool hasCost(Operation *view) const override {
    return getSourceShape(view) != getShape(view->getResult(0));
  }

  bool areAlike(Operation *view, Operation *other) const override {
    return getSourceShape(view) == getSourceShape(other);
  }

  Value invert(Operation *view, Value value) override {
    return ReshapeOp::create(builder, view->getLoc(), value,
                             getSourceShape(view));
  }

  bool isFreeToInvert(Operation *view, Value value) const override {
    auto broadcast = value.getDefiningOp<BroadcastOp>();
    return broadcast &&
           getReshapedBroadcastAxes(broadcast, getSourceShape(view));
  }

  Operation *sink(Operation *op, Operation *view) override;
};

} // namespace

/// Gives each axis that has no place, marked by -1, that of the axis before it.
static Axes fillPlaces(Axes places) {
  for (size_t axis = 1; axis < places.size(); ++axis)
    if (places[axis] < 0)
      places[axis] = places[axis - 1];
  return places;
}

/// Importers use such a reshape to join tensors whose sizes must agree.
bool TransposeSinker::onlyRenamesSizes(ReshapeOp op) const {
  return llvm::equal(
      getShape(op.getInput()), op.getType().getShape(), [&](Dim a, Dim b) {
        return a == b || equalSizes.contains(
                             {op->getBlock(), DimAttr::get(op.getContext(), a),
                              DimAttr::get(op.getContext(), b)});
      });
}

Operation *TransposeSinker::sinkBelowReshape(ReshapeOp op, Operation *view) {
  ArrayRef<Dim> from = getShape(op.getInput()), to = op.getType().getShape();
  ArrayRef<int64_t> places = getPermutation(view);
  Axes fromPlaces(places), toPlaces(places);
  if (!onlyRenamesSizes(op)) {
    auto groups = groupAxes(from, to);
    if (!groups)
      return nullptr;
    // The axes of a group go where its first one is.
    toPlaces.assign(to.size(), -1);
    for (const AxisGroup &group : *groups) {
      for (int64_t axis : group.from)
        fromPlaces[axis] = places[group.from.front()];
      for (int64_t axis : group.to)
        toPlaces[axis] = places[group.from.front()];
    }
  }
  // Axes that merge but are apart in the source, as in a pixel or channel
  // shuffle, need a transpose of their own. It may still replace several.
  Value source = takeSource(op.getInput(), view);
  Axes order(takeAxes(places, Placement(fromPlaces).order));
  if (movesData(getShape(source), order)) {
    source = TransposeOp::create(builder, op.getLoc(), source, order);
    chargeFor(source);
  }
  Placement result(fillPlaces(toPlaces));
  source = ReshapeOp::create(builder, op.getLoc(), source, result.reorder(to));
  return TransposeOp::create(builder, op.getLoc(), source, result.permutation);
}

/// The places of the axes of `op`'s result, given those of its operands'. Gives
/// nothing if the op needs the layout that it has.
static std::optional<Axes> placeResultAxes(Operation *op,
                                           ArrayRef<int64_t> places) {
  if (isElementwise(op))
    return Axes(places);
  int64_t rank = std::ssize(places);
  return llvm::TypeSwitch<Operation *, std::optional<Axes>>(op)
      .Case<SoftmaxOp, LogSoftmaxOp, LayerNormOp, BatchNormOp, CumulateOp,
            SliceOp, PadOp, ConcatOp>([&](Operation *) { return Axes(places); })
      .Case([&](TransposeOp op) {
        return Axes(takeAxes(places, op.getPermutation()));
      })
      .Case([&](ReduceOp op) {
        return Axes(takeAxes(places, getOtherAxes(op.getAxes(), rank)));
      })
      .Case([&](BroadcastOp op) {
        Axes result(places);
        for (int64_t axis : op.getAxes())
          result.insert(result.begin() + axis, -1);
        return fillPlaces(result);
      })
      .Case([&](GatherOp op) -> std::optional<Axes> {
        if (op.getBatchRank() != 0)
          return std::nullopt;
        Axes result(places.take_front(op.getAxis()));
        result.append(getRank(op.getIndices()), places[op.getAxis()]);
        llvm::append_range(result, places.drop_front(op.getAxis() + 1));
        return result;
      })
      .Default(std::nullopt);
}

/// Rewrites the attributes of `op`, which now acts on the sources.
static void renumberAxes(Operation *op, const Placement &operand,
                         const Placement &result) {
  auto reorder = [&](ArrayRef<Dim> dims) {
    return DimsAttr::get(op->getContext(), operand.reorder(dims));
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case<SoftmaxOp, LogSoftmaxOp, LayerNormOp, ReduceOp>(
          [&](auto op) { op.setAxes(operand.renumber(op.getAxes())); })
      .Case<BatchNormOp, CumulateOp, ConcatOp, GatherOp>(
          [&](auto op) { op.setAxis(operand.permutation[op.getAxis()]); })
      .Case([&](BroadcastOp op) { op.setAxes(result.renumber(op.getAxes())); })
      .Case([&](SliceOp op) {
        op.setStartsAttr(reorder(op.getStarts()));
        op.setSteps(operand.reorder(op.getSteps()));
      })
      .Case([&](PadOp op) {
        op.setLowAttr(reorder(op.getLow()));
        op.setHighAttr(reorder(op.getHigh()));
      });
}

Operation *TransposeSinker::sink(Operation *op, Operation *view) {
  // Any other op has operands that are scalars, vectors or indices.
  bool movesAllOperands = isElementwise(op) || isa<ConcatOp>(op);
  if (!movesAllOperands && view != findView(op->getOperand(0)))
    return nullptr;
  if (reach >= Reach::Elementwise && !isElementwise(op) &&
      !isa<TransposeOp, BatchNormOp>(op))
    return nullptr;
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    return sinkBelowReshape(reshape, view);
  std::optional<Axes> places = placeResultAxes(op, getPermutation(view));
  if (!places)
    return nullptr;
  Placement result(*places);
  Shape shape = result.reorder(getShape(op->getResult(0)));
  Value source;
  if (isa<TransposeOp>(op)) {
    source = takeSource(op->getOperand(0), view);
  } else if (movesAllOperands) {
    source = cloneOnSources(op, view, shape);
  } else {
    SmallVector<Value> operands(op->getOperands());
    operands[0] = takeSource(operands[0], view);
    source = cloneWith(builder, op, operands, shape);
  }
  if (!isa<TransposeOp>(op))
    renumberAxes(source.getDefiningOp(), Placement(getPermutation(view)),
                 result);
  return TransposeOp::create(builder, op->getLoc(), source, result.permutation);
}

/// The axis of a reshape's input that is just `axis` of its result.
static std::optional<int64_t> findSourceAxis(Operation *reshape, int64_t axis) {
  if (auto groups = groupAxes(getShape(reshape->getOperand(0)),
                              getShape(reshape->getResult(0))))
    for (const AxisGroup &group : *groups)
      if (group.from.size() == 1 && group.to == Axes{axis})
        return group.from.front();
  return std::nullopt;
}

Operation *ReshapeSinker::sink(Operation *op, Operation *view) {
  Value source;
  if (isElementwise(op)) {
    source = cloneOnSources(op, view, getSourceShape(view));
  } else if (isa<ReshapeOp>(op)) {
    source = takeSource(op->getOperand(0), view);
  } else if (auto norm = dyn_cast<BatchNormOp>(op)) {
    std::optional<int64_t> axis = view == findView(norm.getInput())
                                      ? findSourceAxis(view, norm.getAxis())
                                      : std::nullopt;
    if (!axis)
      return nullptr;
    SmallVector<Value> operands(op->getOperands());
    operands[0] = takeSource(operands[0], view);
    source = cloneWith(builder, op, operands, getSourceShape(view));
    source.getDefiningOp<BatchNormOp>().setAxis(*axis);
  } else {
    return nullptr;
  }
  return ReshapeOp::create(builder, op->getLoc(), source,
                           getShape(op->getResult(0)));
}

/// Group norm is a layer norm on `[n, g, c * h * w]`, whose last axis has no
/// counterpart with channels last. This moves it to `[n, g, c, h, w]`.
static bool splitNormalizedAxis(LayerNormOp op) {
  auto reshape = op.getInput().getDefiningOp<ReshapeOp>();
  int64_t last = op.getType().getRank() - 1;
  if (!reshape || !reshape.getInput().getDefiningOp<TransposeOp>() ||
      op.getAxes() != ArrayRef(last) ||
      getTensorType(reshape.getInput()).getNumElements() !=
          op.getType().getNumElements())
    return false;
  Shape shape(op.getType().getShape());
  for (Dim size : llvm::reverse(getShape(reshape.getInput()))) {
    std::optional<Dim> rest = exactDiv(shape[last], size);
    if (!rest || *rest == 1)
      break;
    shape[last] = *rest;
    shape.insert(shape.begin() + last + 1, size);
  }
  if (std::ssize(shape) == last + 1)
    return false;
  OpBuilder builder(op);
  Value split =
      ReshapeOp::create(builder, reshape.getLoc(), reshape.getInput(), shape);
  Value norm = LayerNormOp::create(
      builder, op.getLoc(), split,
      llvm::to_vector(llvm::seq(last, std::ssize(shape))), op.getEpsilon());
  op.replaceAllUsesWith(
      ReshapeOp::create(builder, op.getLoc(), op.getType(), norm).getResult());
  return true;
}

template <typename Sinker, typename View>
static bool sweep(mlir::func::FuncOp function, ArrayRef<Reach> reaches) {
  bool changed = false;
  for (Reach reach : reaches) {
    if (!function.walk([](View) { return mlir::WalkResult::interrupt(); })
             .wasInterrupted())
      break;
    if (Sinker(function, reach).run()) {
      simplify(function);
      changed = true;
    }
  }
  return changed;
}

namespace {
struct ChooseLayoutsPass : impl::ChooseLayoutsPassBase<ChooseLayoutsPass> {
  void runOnOperation() override {
    // Sinking one kind of view can clear the way for the other. Models stack
    // few views, and a limit keeps the pass linear.
    constexpr int kMaxRounds = 4;
    bool hasChanged = false;
    for (auto function : getOperation().getOps<mlir::func::FuncOp>()) {
      bool changed = true;
      for (int round = 0; changed && round < kMaxRounds; ++round) {
        changed = false;
        forEachComputation(function.getBody(), [&](Operation *op) {
          if (auto norm = dyn_cast<LayerNormOp>(op))
            changed |= splitNormalizedAxis(norm);
        });
        eraseDeadOps(function);
        changed |= sweep<TransposeSinker, TransposeOp>(
            function, {Reach::Anywhere, Reach::FreeOperands, Reach::Elementwise,
                       Reach::SingleUse});
        changed |= sweep<ReshapeSinker, ReshapeOp>(
            function, {Reach::Elementwise, Reach::SingleUse});
        hasChanged |= changed;
      }
    }
    if (!hasChanged)
      markAllAnalysesPreserved();
  }
};
} // namespace
