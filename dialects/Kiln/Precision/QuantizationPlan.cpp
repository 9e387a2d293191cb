//===- QuantizationPlan.cpp - What to store in 8 bits ---------------------===//

#include "Kiln/Precision/QuantizationPlan.h"

#include "Kiln/IR/Constants.h"
#include "Kiln/Precision/Layers.h"
#include "Kiln/Precision/Request.h"
#include "Kiln/Transforms/Rewriting.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/SetVector.h"

#include <cmath>

using namespace kiln;
using LayerSet = llvm::SetVector<Operation *>;

/// So many products of a ui8 and an i8 cannot overflow their i32.
static constexpr int64_t kMaxDepth = 1 << 16;

bool kiln::keepsChannels(Operation *op) {
  if (auto pool = llvm::dyn_cast_if_present<PoolOp>(op))
    return pool.getCombiner() == Combiner::Max;
  if (!llvm::isa_and_present<ReshapeOp, TransposeOp, SliceOp>(op))
    return false;
  ArrayRef<Dim> from = getShape(op->getOperand(0));
  ArrayRef<Dim> to = getShape(op->getResult(0));
  if (from.empty() || to.empty() || from.back() != to.back())
    return false;
  if (auto slice = dyn_cast<SliceOp>(op))
    return slice.getSteps().back() == 1;
  auto transpose = dyn_cast<TransposeOp>(op);
  return !transpose || transpose.getPermutation().back() == std::ssize(to) - 1;
}

static bool isFiniteConstant(Value value) {
  std::optional<Tensor> constant = getConstantValue(value);
  return constant && constant->getNumElements() > 0 &&
         llvm::all_of(constant->getValues<float>(),
                      [](float x) { return std::isfinite(x); });
}

static bool isLayer(Operation *op) {
  if (isEmbedding(op))
    return isFiniteConstant(op->getOperand(0));
  if (!isDeepContraction(op))
    return false;
  Value weights = op->getOperand(1);
  ArrayRef<Dim> depth =
      getShape(weights).drop_back().drop_front(isa<ConvOp>(op));
  return (isa<ConvOp>(op) || getRank(weights) == 2) &&
         isFiniteConstant(weights) &&
         product(depth).getConstantTerm() <= kMaxDepth &&
         !isConstantOrWeight(skipViews(op->getOperand(0)));
}

namespace {
/// What reads a tensor, at most through ops that keep its channels.
struct Readers {
  bool haveConvolution = false, haveOthers = false;
};

/// Finds the earliest tensor whose levels can serve as a layer's operand.
class ActivationFinder {
public:
  ActivationFinder(mlir::func::FuncOp entry, const LayerSet &layers);

  QuantizationPlan::Activation find(Value operand);

private:
  const LayerSet &layers;
  DenseMap<Value, Readers> readers;
  /// For the tensors seen so far, the earliest that can be shared, or null.
  DenseMap<Value, Value> earliest;
};
} // namespace

/// Between convolutions, memory traffic is worth the rounding of a residual
/// branch. A transformer's is small beside its weights, and has outliers.
static bool canShare(Value value, Readers readers, const LayerSet &layers) {
  Operation *op = value.getDefiningOp();
  if (!op || !(isElementwise(op) ||
               isa<DotOp, ConvOp, PoolOp, ReduceOp, ConcatOp>(op)))
    return false;
  return !readers.haveOthers || (readers.haveConvolution &&
                                 toleratesRounding(value, [&](Operation *user) {
                                   return layers.contains(user) ||
                                          isa<PoolOp>(user);
                                 }));
}

ActivationFinder::ActivationFinder(mlir::func::FuncOp entry,
                                   const LayerSet &layers)
    : layers(layers) {
  entry->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>(
      [&](Operation *user) {
        bool isChosen = layers.contains(user);
        Readers own = keepsChannels(user)
                          ? readers.lookup(user->getResult(0))
                          : Readers{isChosen && isa<ConvOp>(user), !isChosen};
        for (Value operand : user->getOperands()) {
          Readers &all = readers[operand];
          all.haveConvolution |= own.haveConvolution;
          all.haveOthers |= own.haveOthers;
        }
      });
}

QuantizationPlan::Activation ActivationFinder::find(Value operand) {
  SmallVector<Value> chain = {operand};
  while (!earliest.contains(chain.back()) &&
         keepsChannels(chain.back().getDefiningOp()))
    chain.push_back(chain.back().getDefiningOp()->getOperand(0));

  Value shared;
  for (Value value : llvm::reverse(chain)) {
    auto [known, isNew] = earliest.try_emplace(value, shared);
    if (isNew && !shared && canShare(value, readers.lookup(value), layers))
      known->second = value;
    shared = known->second;
  }
  if (!shared)
    return {operand};
  return {shared, /*isShared=*/true, readers.lookup(shared).haveOthers};
}

QuantizationPlan::QuantizationPlan(mlir::func::FuncOp entry) {
  llvm::StringSet<> kept =
      getNodesKeptInF32(entry->getParentOfType<mlir::ModuleOp>());
  LayerSet chosen;
  entry.walk([&](Operation *op) {
    if (isLayer(op) && !kept.contains(getNodeName(op->getLoc())))
      chosen.insert(op);
    else if (isa<DotOp, ConvOp>(op) && isFloat(getDType(op->getResult(0))))
      leftOut.push_back(op);
  });

  ActivationFinder finder(entry, chosen);
  DenseMap<Value, size_t> indices;
  for (Operation *op : chosen) {
    if (isa<GatherOp>(op)) {
      layers.push_back({op, std::nullopt});
      continue;
    }
    Activation found = finder.find(op->getOperand(0));
    auto [index, isNew] = indices.try_emplace(found.value, activations.size());
    if (isNew)
      activations.push_back(found);
    layers.push_back({op, index->second});

    Activation &activation = activations[index->second];
    activation.readers.push_back(layers.size() - 1);
    Value weights = op->getOperand(1);
    activation.isUniform |=
        llvm::any_of(weights.getUsers(), [&](Operation *user) {
          return user != op && chosen.contains(user) && !isa<GatherOp>(user);
        });
    activation.isOnlyReadDepthwise &=
        isa<ConvOp>(op) && getShape(weights).drop_back().back() == 1;
  }
}
