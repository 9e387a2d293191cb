//===- EmitLinalg.cpp - A nest as linalg ops ------------------------------===//
//
// Each reduction is one linalg.generic, and the result is the last. Elementwise
// work is repeated in every op that needs it, with one exception: the last
// value that is both reduced and used again, such as softmax's exponential, is
// a second result of its reduction, which the output has room to hold
// meanwhile.
//
//===----------------------------------------------------------------------===//

#include "Kernel.h"
#include "Scalar.h"

#include "Kiln/IR/Constants.h"
#include "Sched/IR/SchedOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SetVector.h"

using namespace kiln;
using mlir::AffineExpr;
using mlir::OpFoldResult;
namespace arith = mlir::arith;
namespace linalg = mlir::linalg;
using Kind = Node::Kind;

namespace {

/// An operand of a linalg.generic, and the loops that index each of its axes.
struct Operand {
  Value tensor;
  SmallVector<AffineExpr> indices;
};

class LinalgEmitter {
public:
  LinalgEmitter(Kernel &kernel, const Nest &nest)
      : kernel(kernel), b(kernel.builder), nest(nest) {}
  void run();

private:
  llvm::SetVector<Node *> collect(ArrayRef<Node *> roots) const;
  Node *chooseKept(ArrayRef<Node *> reductions) const;
  void findReusableInputs();

  Operand createLoad(const Node &node, const Node *reduction);
  Operand createTiles(const Node &node);
  Operand createEmpty(mlir::Type type, int64_t firstLoop, int64_t endLoop);
  linalg::GenericOp createStage(ArrayRef<Node *> roots, const Node *reduction,
                                ArrayRef<Operand> outputs);

  Value emitNode(const Node &node, ValueRange operands);
  Value emitPosition(const Node &node);
  Value emitGather(const Node &node, Value index);
  Value emitAccumulate(const Node &reduction, Value sum, ValueRange factors);

  int64_t getLoopCount() const { return std::ssize(nest.sizes); }

  Kernel &kernel;
  ScalarBuilder &b;
  const Nest &nest;
  /// The results of the stages so far.
  DenseMap<const Node *, Operand> computed;
  /// The buffers that are read after the output has first been written.
  llvm::DenseSet<Value> readLate;
  bool outputIsWritten = false;
};

} // namespace

/// The nodes that one stage evaluates, operands first.
llvm::SetVector<Node *> LinalgEmitter::collect(ArrayRef<Node *> roots) const {
  llvm::SetVector<Node *> nodes;
  auto visit = [&](auto &self, Node *node) -> void {
    if (nodes.contains(node))
      return;
    if (node->kind != Kind::Reduction && !computed.contains(node))
      for (Node *operand : node->operands)
        self(self, operand);
    nodes.insert(node);
  };
  for (Node *root : roots)
    visit(visit, root);
  return nodes;
}

/// The reduction whose operand is worth keeping in the output, if any.
Node *LinalgEmitter::chooseKept(ArrayRef<Node *> reductions) const {
  if (!nest.storesEveryPoint)
    return nullptr;
  llvm::SetVector<Node *> usedLast = collect(nest.result);
  for (Node *reduction : llvm::reverse(reductions)) {
    Node *operand = reduction->operands.front();
    if (usedLast.contains(operand) && operand->type == nest.result->type &&
        operand->type != DType::Bool &&
        (operand->kind == Kind::Elementwise || operand->kind == Kind::Gather))
      return reduction;
  }
  return nullptr;
}

Operand LinalgEmitter::createLoad(const Node &node, const Node *reduction) {
  Operand operand;
  Shape sizes, strides;
  SmallVector<OpFoldResult> low, high;
  auto addAxis = [&](AffineExpr index, Dim size, Dim stride, Dim before = 0,
                     Dim after = 0) {
    operand.indices.push_back(index);
    sizes.push_back(size);
    strides.push_back(stride);
    low.push_back(kernel.getFoldedSize(before));
    high.push_back(kernel.getFoldedSize(after));
  };
  for (int64_t loop : llvm::seq(getLoopCount()))
    if (node.strides[loop] != 0)
      addAxis(b.getAffineDimExpr(loop), nest.sizes[loop], node.strides[loop]);
  for (const PaddedAxis &axis : node.paddedAxes)
    addAxis(b.getAffineDimExpr(axis.outputLoop) * axis.step +
                b.getAffineDimExpr(axis.tapLoop) * axis.dilation,
            axis.size, axis.stride, axis.low, axis.high);
  if (const auto &axis = node.panelAxis) {
    AffineExpr column = b.getAffineDimExpr(axis->loop);
    addAxis(column.floorDiv(axis->width), axis->count, axis->stride);
    addAxis(column % axis->width, axis->width, axis->step);
  }

  Value view = kernel.createView(kernel.getInput(node.buffer),
                                 {node.offset, sizes, strides});
  operand.tensor = mlir::bufferization::ToTensorOp::create(
      b, mlir::memref::getTensorTypeFromMemRefType(view.getType()), view);
  if (!node.paddedAxes.empty())
    operand.tensor = mlir::tensor::PadOp::create(
        b, mlir::Type(), operand.tensor, low, high,
        emitScalar(b, getIdentity(reduction->combiner, node.type)));
  if (outputIsWritten)
    readLate.insert(node.buffer);
  return operand;
}

Operand LinalgEmitter::createTiles(const Node &node) {
  auto op = cast<WinogradOutputOp>(node.op);
  Value tiles =
      kernel.createView(kernel.getInput(node.buffer),
                        StridedView::getDense(getShape(op.getInput())));
  Operand operand = createEmpty(b.getF32Type(), 0, getLoopCount());
  Value shape = std::exchange(
      operand.tensor, sched::WinogradOutputOp::create(
                          b, operand.tensor.getType(), tiles, op.getTile()));
  shape.getDefiningOp()->erase();
  return operand;
}

Operand LinalgEmitter::createEmpty(mlir::Type type, int64_t firstLoop,
                                   int64_t endLoop) {
  Operand operand;
  SmallVector<OpFoldResult> sizes;
  for (int64_t loop : llvm::seq(firstLoop, endLoop)) {
    operand.indices.push_back(b.getAffineDimExpr(loop));
    sizes.push_back(kernel.getFoldedSize(nest.sizes[loop], 1));
  }
  operand.tensor = mlir::tensor::EmptyOp::create(b, sizes, type);
  return operand;
}

Value LinalgEmitter::emitPosition(const Node &node) {
  Value position = kernel.getSize(node.offset);
  for (auto [loop, stride] : llvm::enumerate(node.strides)) {
    if (stride == 0)
      continue;
    Value index = linalg::IndexOp::create(b, loop);
    position = b.createOrFold<arith::AddIOp>(
        position, b.createOrFold<arith::MulIOp>(index, kernel.getSize(stride)));
  }
  return position;
}

Value LinalgEmitter::emitGather(const Node &node, Value index) {
  Value start = emitPosition(node);
  auto emitLoad = [&] {
    Value zero = kernel.getSize(0);
    Value clamped = arith::IndexCastOp::create(b, b.getIndexType(), index);
    clamped = arith::MaxSIOp::create(b, clamped, zero);
    clamped =
        arith::MinSIOp::create(b, clamped, kernel.getSize(node.gatherSize - 1));
    Value step =
        arith::MulIOp::create(b, clamped, kernel.getSize(node.gatherStride));
    Value position = arith::AddIOp::create(b, start, step);
    return fromStorage(
        b,
        mlir::memref::LoadOp::create(b, kernel.getInput(node.buffer), position),
        node.type);
  };
  if (node.gatherSize.getBounds().low > 0)
    return emitLoad();

  Value hasElements =
      emitCompare(b, Predicate::GT, DType::I64, kernel.getSize(node.gatherSize),
                  kernel.getSize(0));
  auto branch =
      mlir::scf::IfOp::create(b, getScalarType(b.getContext(), node.type),
                              hasElements, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  mlir::scf::YieldOp::create(b, emitLoad());
  b.setInsertionPointToStart(branch.elseBlock());
  mlir::scf::YieldOp::create(b, emitScalar(b, Tensor(node.type, {})));
  return branch.getResult(0);
}

Value LinalgEmitter::emitNode(const Node &node, ValueRange operands) {
  auto toInteger = [&](Value index) {
    return arith::IndexCastOp::create(b, b.getI64Type(), index);
  };
  if (node.kind == Kind::Position)
    return toInteger(emitPosition(node));
  if (node.kind == Kind::Gather)
    return emitGather(node, operands.front());
  if (node.kind == Kind::Elementwise)
    return emitElementwise(b, node.op, operands);
  if (auto size = dyn_cast<SizeOp>(node.op))
    return toInteger(kernel.getSize(size.getValue()));
  return emitScalar(b, *getSplatValue(node.op->getResult(0)));
}

Value LinalgEmitter::emitAccumulate(const Node &reduction, Value sum,
                                    ValueRange factors) {
  DType type = reduction.type;
  if (factors.size() == 1)
    return emitCombiner(b, reduction.combiner, type, sum, factors[0]);
  if (!isFloat(type))
    return arith::AddIOp::create(
        b, sum, arith::MulIOp::create(b, factors[0], factors[1]));
  auto fused = arith::FastMathFlags::contract;
  return arith::AddFOp::create(
      b, sum, arith::MulFOp::create(b, factors[0], factors[1], fused), fused);
}

/// Creates the op that accumulates the product of `roots` for `reduction`, or
/// that computes the one root if there is no reduction.
linalg::GenericOp LinalgEmitter::createStage(ArrayRef<Node *> roots,
                                             const Node *reduction,
                                             ArrayRef<Operand> outputs) {
  llvm::SetVector<Node *> nodes = collect(roots);
  SmallVector<Node *> inputNodes;
  SmallVector<Operand> inputs;
  for (Node *node : nodes) {
    if (computed.contains(node))
      inputs.push_back(computed[node]);
    else if (node->kind == Kind::Load)
      inputs.push_back(createLoad(*node, reduction));
    else if (node->kind == Kind::Tiles)
      inputs.push_back(createTiles(*node));
    else
      continue;
    inputNodes.push_back(node);
  }

  using mlir::utils::IteratorType;
  SmallVector<IteratorType> iterators(outputs.front().indices.size(),
                                      IteratorType::parallel);
  if (reduction) {
    iterators.resize(getLoopCount(), IteratorType::reduction);
    // linalg takes trip counts from operands, and no real one may span them.
    inputs.push_back(
        createEmpty(b.getI1Type(), nest.parallelCount, getLoopCount()));
  }
  SmallVector<mlir::AffineMap> maps;
  auto addOperands = [&](ArrayRef<Operand> operands) {
    return llvm::map_to_vector(operands, [&](const Operand &operand) {
      maps.push_back(mlir::AffineMap::get(iterators.size(), 0, operand.indices,
                                          b.getContext()));
      return operand.tensor;
    });
  };
  SmallVector<Value> ins = addOperands(inputs), outs = addOperands(outputs);

  auto emitBody = [&](OpBuilder &, Location, ValueRange arguments) {
    DenseMap<const Node *, Value> values;
    for (auto [node, argument] : llvm::zip(inputNodes, arguments))
      values[node] = node->kind == Kind::Load
                         ? fromStorage(b, argument, node->type)
                         : argument;
    auto lookUp = [&](ArrayRef<Node *> operands) {
      return llvm::map_to_vector(operands,
                                 [&](Node *node) { return values.at(node); });
    };
    for (Node *node : nodes)
      if (!values.contains(node)) {
        Value value = emitNode(*node, lookUp(node->operands));
        values[node] = value;
      }
    SmallVector<Value> factors = lookUp(roots);
    SmallVector<Value> results = {
        reduction ? emitAccumulate(*reduction, arguments[ins.size()], factors)
                  : toStorage(b, factors[0], roots[0]->type),
        factors[0]};
    linalg::YieldOp::create(b, ArrayRef(results).take_front(outs.size()));
  };
  return linalg::GenericOp::create(b, ValueRange(outs).getTypes(), ins, outs,
                                   maps, iterators, emitBody);
}

void LinalgEmitter::findReusableInputs() {
  const Node &output = *nest.destination;
  for (auto [index, buffer] : llvm::enumerate(kernel.inputs)) {
    auto readsInStep = [&](const std::unique_ptr<Node> &node) {
      return node->buffer != buffer ||
             (node->kind == Kind::Load && node->offset == output.offset &&
              node->strides == output.strides && node->paddedAxes.empty() &&
              !node->panelAxis);
    };
    if (getByteSize(getDType(buffer)) == getByteSize(output.type) &&
        !readLate.contains(buffer) && llvm::all_of(nest.nodes, readsInStep))
      kernel.reusable.push_back(int64_t(index));
  }
}

void LinalgEmitter::run() {
  SmallVector<Node *> reductions;
  for (const auto &node : nest.nodes)
    if (node->kind == Kind::Reduction)
      reductions.push_back(node.get());
  Node *kept = chooseKept(reductions);

  for (Node *reduction : reductions) {
    mlir::Type type = getScalarType(b.getContext(), reduction->type);
    SmallVector<Operand, 2> outputs = {
        createEmpty(type, 0, nest.parallelCount)};
    Value identity =
        emitScalar(b, getIdentity(reduction->combiner, reduction->type));
    outputs[0].tensor =
        linalg::FillOp::create(b, identity, outputs[0].tensor).getResult(0);
    if (reduction == kept)
      outputs.push_back(createEmpty(type, 0, getLoopCount()));
    auto stage = createStage(reduction->operands, reduction, outputs);
    computed[reduction] = {stage.getResult(0), outputs[0].indices};
    if (reduction == kept) {
      computed[kept->operands[0]] = {stage.getResult(1), outputs[1].indices};
      outputIsWritten = true;
    }
  }

  const Node &output = *nest.destination;
  int64_t rank = nest.storesEveryPoint ? getLoopCount() : nest.parallelCount;
  auto last = createStage(
      nest.result, nullptr,
      createEmpty(getStorageType(b.getContext(), output.type), 0, rank));
  Value view = kernel.createView(
      kernel.getOutput(),
      {output.offset, Shape(ArrayRef(nest.sizes).take_front(rank)),
       Shape(ArrayRef(output.strides).take_front(rank))});
  mlir::bufferization::MaterializeInDestinationOp::create(
      b, mlir::Type(), last.getResult(0), view, /*restrict=*/false,
      /*writable=*/true);
  findReusableInputs();
}

void kiln::emitLinalg(Kernel &kernel, const Nest &nest) {
  LinalgEmitter(kernel, nest).run();
}
