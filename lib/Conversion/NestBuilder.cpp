//===- NestBuilder.cpp - Reads a value as loops ---------------------------===//

#include "NestBuilder.h"

#include "Kiln/Fusion/FusionPlan.h"
#include "Kiln/Fusion/StridedView.h"
#include "Kiln/IR/Contractions.h"
#include "Kiln/IR/Winograd.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace kiln;
using Kind = Node::Kind;

namespace {

/// Builds one nest. Every value is evaluated under the path of views that leads
/// from it to the loops, so views vanish into the strides of the leaves.
class NestBuilder {
public:
  Nest build(Value value, ViewPath path, const StridedView &destination,
             Operation *anchor);

private:
  ViewPath addLoopsOf(Operation *anchor, ArrayRef<Dim> resultShape);
  ViewPath addReductionLoops(ArrayRef<Dim> parallel, ArrayRef<Dim> reduced);

  Node *evaluate(Value value, const ViewPath &path);
  Node *evaluateOp(Operation *op, const ViewPath &path);
  Node *evaluateGather(GatherOp op, const ViewPath &path);
  Node *evaluateDot(DotOp op);
  Node *evaluateConv(ConvOp op);
  Node *evaluateBlockDot(DotOp op, DequantizeBlocksOp weights);

  Node *add(Kind kind, DType type, Operation *op = nullptr,
            ArrayRef<Node *> operands = {});
  Node *addPositioned(Kind kind, DType type, const Memory &memory);
  Node *addContraction(Operation *op, std::array<Node *, 2> factors);
  Node *widen(Node *loaded, Value operand);
  void splitLastLoop(int64_t size);
  Node *load(Value value, ArrayRef<int64_t> loopOfAxis);
  Node *loadWindows(Value input, const Window &window, int64_t firstTapLoop);

  Nest nest;
  SmallVector<int64_t> reduces;
  /// The rows of the second factor that are stored together.
  int64_t interleave = 1;
  DenseMap<Value, SmallVector<std::pair<StridedView, Node *>, 1>> evaluated;
};

} // namespace

Memory kiln::getMemory(Value value) {
  SmallVector<Operation *> views;
  for (; isView(value.getDefiningOp()); value = views.back()->getOperand(0))
    views.push_back(value.getDefiningOp());

  Memory memory{value, StridedView::getDense(getShape(value))};
  if (auto unpack = value.getDefiningOp<UnpackOp>()) {
    // A single panel is an ordinary view: the first columns of a wider tensor.
    Shape wide(getShape(value));
    wide.back() = getShape(unpack.getInput()).back();
    memory.buffer = skipReshapes(unpack.getInput());
    memory.view = StridedView::getDense(wide).slice(std::ssize(wide) - 1, 0,
                                                    getShape(value).back());
  }
  for (Operation *view : llvm::reverse(views))
    memory.view = *memory.view.apply(view);
  return memory;
}

StridedView kiln::getDestination(Operation *root) {
  StridedView whole = StridedView::getDense(getShape(root->getResult(0)));
  if (!storesTransposed(root))
    return whole;
  return whole.transpose(
      mlir::invertPermutationVector(cast<TransposeOp>(root).getPermutation()));
}

static SmallVector<int64_t> getRange(int64_t first, int64_t count) {
  return llvm::to_vector(llvm::seq(first, first + count));
}

/// Whether the groups of `op` are its vector axis, with no loop over filters.
static bool isDepthwise(ConvOp op) {
  return getShape(op.getFilter()).back() == 1 &&
         !skipWidening(op.getFilter()).getDefiningOp<UnpackOp>();
}

static DequantizeBlocksOp getBlockWeights(Operation *op) {
  auto dot = llvm::dyn_cast_or_null<DotOp>(op);
  return dot ? dot.getRhs().getDefiningOp<DequantizeBlocksOp>() : nullptr;
}

Node *NestBuilder::add(Kind kind, DType type, Operation *op,
                       ArrayRef<Node *> operands) {
  Node *node = nest.nodes.emplace_back(std::make_unique<Node>()).get();
  node->kind = kind;
  node->type = type;
  node->op = op;
  node->operands.assign(operands.begin(), operands.end());
  return node;
}

Node *NestBuilder::addPositioned(Kind kind, DType type, const Memory &memory) {
  Node *node = add(kind, type);
  node->buffer = memory.buffer;
  node->offset = memory.view.offset;
  node->strides = memory.view.strides;
  return node;
}

Node *NestBuilder::addContraction(Operation *op,
                                  std::array<Node *, 2> factors) {
  for (auto [factor, operand] : llvm::zip(factors, op->getOperands()))
    factor = widen(factor, operand);
  return add(Kind::Reduction, getDType(op->getResult(0)), op, factors);
}

Node *NestBuilder::widen(Node *loaded, Value operand) {
  if (loaded->type == getDType(operand))
    return loaded;
  return add(Kind::Elementwise, getDType(operand), operand.getDefiningOp(),
             loaded);
}

/// Makes the last loop two, of which the inner has `size` trips.
void NestBuilder::splitLastLoop(int64_t size) {
  nest.sizes.back() = floorDiv(nest.sizes.back(), size);
  reduces.push_back(std::ssize(nest.sizes));
  nest.sizes.push_back(size);
  for (const auto &node : nest.nodes) {
    if (node->strides.empty())
      continue;
    Dim stride = node->strides.back();
    node->strides.back() = stride * size;
    bool isInterleaved = node->panelAxis && node->panelAxis->step > 1;
    node->strides.push_back(isInterleaved ? 1 : stride);
  }
}

/// Reads a tensor in memory whose axis `i` follows loop `loopOfAxis[i]`, or no
/// loop if that is negative.
Node *NestBuilder::load(Value value, ArrayRef<int64_t> loopOfAxis) {
  std::optional<PanelAxis> panelAxis;
  value = skipWidening(value);
  Memory memory = getMemory(value);
  // A GPU's weights are a single panel, which strides describe.
  if (auto unpack = value.getDefiningOp<UnpackOp>();
      unpack && !isOnGPU(unpack)) {
    memory.view = StridedView::getDense(getShape(unpack.getInput()));
    Shape &strides = memory.view.strides;
    int64_t axis = unpack.getBatchRank();
    panelAxis = {loopOfAxis.back(), memory.view.sizes.back().getConstantTerm(),
                 memory.view.sizes[axis], strides[axis],
                 unpack.getInterleave()};
    interleave = unpack.getInterleave();
    strides.erase(strides.begin() + axis);
    strides.back() = 0;
  }
  Node *node = addPositioned(Kind::Load, getDType(value), memory);
  node->strides.assign(nest.sizes.size(), 0);
  for (auto [loop, stride] : llvm::zip_equal(loopOfAxis, memory.view.strides))
    if (loop >= 0)
      node->strides[loop] = stride;
  node->panelAxis = panelAxis;
  return node;
}

/// Reads the windows of `input`. Its channels follow the loop after the spatial
/// ones.
Node *NestBuilder::loadWindows(Value input, const Window &window,
                               int64_t firstTapLoop) {
  Node *node = load(input, getRange(0, getRank(input)));
  for (auto [axis, step, dilation, low, high] : llvm::enumerate(
           window.strides, window.dilations, window.low, window.high)) {
    int64_t outputLoop = axis + 1, tapLoop = firstTapLoop + axis;
    Dim stride = std::exchange(node->strides[outputLoop], 0);
    if (low != 0 || high != 0) {
      node->paddedAxes.push_back({outputLoop, tapLoop, step, dilation, low,
                                  high, getShape(input)[outputLoop], stride});
    } else {
      node->strides[outputLoop] = stride * step;
      node->strides[tapLoop] = stride * dilation;
    }
  }
  return node;
}

/// The loops are the result's axes, and then `k`.
Node *NestBuilder::evaluateDot(DotOp op) {
  int64_t k = getRank(op), n = k - 1;
  SmallVector<int64_t> lhs = getRange(0, n);
  lhs.push_back(k);
  SmallVector<int64_t> rhs = getRange(0, op.getBatchRank());
  rhs.append({k, n});
  return addContraction(op, {load(op.getLhs(), lhs), load(op.getRhs(), rhs)});
}

/// The loops are the result's axes, blocks, their words and a word's weights.
Node *NestBuilder::evaluateBlockDot(DotOp op, DequantizeBlocksOp weights) {
  int64_t block = getRank(op), n = block - 1, word = block + 1, last = word + 1;
  auto stepOver = [&](Node *node, int64_t inner) {
    node->strides[inner - 1] = node->strides[inner] * nest.sizes[inner];
  };
  SmallVector<int64_t> lhsLoops = getRange(0, n);
  lhsLoops.push_back(last);
  Node *lhs = load(op.getLhs(), lhsLoops);
  stepOver(lhs, last);
  stepOver(lhs, word);

  Node *place = add(Kind::Position, DType::I64);
  place->strides.resize(nest.sizes.size());
  place->strides[last] = weights.getBits();
  SmallVector<Node *> operands = {place, load(weights.getInput(), {word, n})};
  stepOver(operands.back(), word);
  for (Value perBlock : weights.getOperands().drop_front())
    operands.push_back(widen(load(perBlock, {block, n}), perBlock));
  return addContraction(
      op, {lhs, add(Kind::Elementwise, DType::F32, weights, operands)});
}

/// The loops are batch, spatial, group, filter (unless depthwise), taps and
/// channel.
Node *NestBuilder::evaluateConv(ConvOp op) {
  int64_t group = getRank(op) - 1, firstTap = reduces.front();
  Node *input = loadWindows(op.getInput(), op.getWindow(), firstTap);
  input->strides.back() = input->strides[group];
  input->strides[group] = input->strides[group] * nest.sizes.back();

  SmallVector<int64_t> filter = {group};
  llvm::append_range(filter, reduces);
  filter.push_back(isDepthwise(op) ? -1 : group + 1);
  return addContraction(op, {input, load(op.getFilter(), filter)});
}

Node *NestBuilder::evaluateGather(GatherOp op, const ViewPath &path) {
  Node *indices = evaluate(op.getIndices(), path.afterIndexing(op));
  Memory memory = getMemory(op.getInput());
  int64_t axis = op.getAxis();
  Dim stride = memory.view.strides[axis];
  memory.view.strides.erase(memory.view.strides.begin() + axis);
  memory.view = *path.apply(memory.view.broadcast(
      getShape(op),
      getRange(axis, getRank(op.getIndices()) - op.getBatchRank())));
  Node *node = addPositioned(Kind::Gather, getDType(op), memory);
  node->operands = {indices};
  node->gatherSize = getShape(op.getInput())[axis];
  node->gatherStride = stride;
  return node;
}

Node *NestBuilder::evaluateOp(Operation *op, const ViewPath &path) {
  Value result = op->getResult(0);
  DType type = getDType(result);
  if (isa<ConstantOp, SizeOp>(op))
    return add(Kind::Leaf, type, op);
  if (isa<IotaOp>(op))
    return addPositioned(Kind::Position, type,
                         {nullptr, *path.applyToDense(getShape(result))});
  if (auto gather = dyn_cast<GatherOp>(op))
    return evaluateGather(gather, path);
  if (DequantizeBlocksOp weights = getBlockWeights(op))
    return evaluateBlockDot(cast<DotOp>(op), weights);
  if (auto dot = dyn_cast<DotOp>(op))
    return evaluateDot(dot);
  if (auto conv = dyn_cast<ConvOp>(op))
    return evaluateConv(conv);

  if (isa<WinogradOutputOp>(op)) {
    Node *node = add(Kind::Tiles, type, op);
    node->buffer = skipReshapes(op->getOperand(0));
    return node;
  }

  auto reduce = [&](Combiner combiner, Node *operand) {
    Node *node = add(Kind::Reduction, type, op, operand);
    node->combiner = combiner;
    return node;
  };
  if (auto pool = dyn_cast<PoolOp>(op))
    return reduce(pool.getCombiner(),
                  loadWindows(pool.getInput(), pool.getWindow(), reduces[0]));
  if (auto reduction = dyn_cast<ReduceOp>(op))
    return reduce(reduction.getCombiner(), evaluate(reduction.getInput(), {}));

  assert(isElementwise(op) && "this op is only ever the root of a fusion");
  SmallVector<Node *> operands;
  for (Value operand : op->getOperands())
    operands.push_back(evaluate(operand, path));
  return add(Kind::Elementwise, type, op, operands);
}

Node *NestBuilder::evaluate(Value value, const ViewPath &outerPath) {
  ViewPath path = outerPath;
  for (Operation *op; isView(op = value.getDefiningOp());
       value = op->getOperand(0))
    path = path.after(op);

  StridedView view = *path.applyToDense(getShape(value));
  for (auto &[known, node] : evaluated[value])
    if (known == view)
      return node;
  Operation *op = value.getDefiningOp();
  Node *node = op ? evaluateOp(op, path)
                  : addPositioned(Kind::Load, getDType(value), {value, view});
  evaluated[value].emplace_back(view, node);
  return node;
}

ViewPath NestBuilder::addReductionLoops(ArrayRef<Dim> parallel,
                                        ArrayRef<Dim> reduced) {
  nest.sizes = Shape(parallel);
  llvm::append_range(nest.sizes, reduced);
  reduces = getRange(std::ssize(parallel), std::ssize(reduced));
  return ViewPath().afterBroadcast(nest.sizes, reduces);
}

/// Sets up the loops, and returns the path to them from the result.
ViewPath NestBuilder::addLoopsOf(Operation *anchor, ArrayRef<Dim> resultShape) {
  if (!anchor || isa<WinogradOutputOp>(anchor))
    return addReductionLoops(resultShape, {});
  if (DequantizeBlocksOp weights = getBlockWeights(anchor)) {
    int64_t perWord = weights.getRowsPerElement();
    return addReductionLoops(resultShape,
                             {getShape(weights.getScale()).front(),
                              weights.getBlock() / perWord, perWord});
  }
  if (auto dot = dyn_cast<DotOp>(anchor))
    return addReductionLoops(resultShape, getShape(dot.getLhs()).back());
  if (auto pool = dyn_cast<PoolOp>(anchor))
    return addReductionLoops(resultShape, Shape(pool.getSizes()));
  if (auto conv = dyn_cast<ConvOp>(anchor)) {
    ArrayRef<Dim> filter = getShape(conv.getFilter());
    Shape split(resultShape);
    split.back() = filter.front();
    if (!isDepthwise(conv))
      split.push_back(filter.back());
    return addReductionLoops(split, filter.drop_front().drop_back())
        .after([split, filter](StridedView view) {
          // Not a reshape, which could not tell where an empty axis splits.
          if (split.size() > view.sizes.size())
            view.strides.insert(view.strides.end() - 1,
                                view.strides.back() * filter.back());
          view.sizes = split;
          return view;
        });
  }

  auto reduce = cast<ReduceOp>(anchor);
  nest.sizes = Shape(getShape(reduce.getInput()));
  reduces = SmallVector<int64_t>(reduce.getAxes());
  nest.storesEveryPoint = resultShape.size() == nest.sizes.size();
  return nest.storesEveryPoint ? ViewPath()
                               : ViewPath().afterBroadcast(nest.sizes, reduces);
}

Nest NestBuilder::build(Value value, ViewPath path,
                        const StridedView &destination, Operation *anchor) {
  ViewPath toLoops = addLoopsOf(anchor, destination.sizes);
  nest.result = evaluate(value, toLoops.after([&](const StridedView &v) {
    return path.apply(v);
  }));
  nest.destination = addPositioned(Kind::Load, getDType(value),
                                   {nullptr, *toLoops.apply(destination)});
  if (interleave > 1)
    splitLastLoop(interleave);
  simplifyLoops(nest, reduces, interleave > 1 || getBlockWeights(anchor));
  return std::move(nest);
}

Nest kiln::buildNest(Value value, const ViewPath &path,
                     const StridedView &destination, Operation *anchor) {
  return NestBuilder().build(value, path, destination, anchor);
}
