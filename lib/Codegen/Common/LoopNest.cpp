//===- LoopNest.cpp - A linalg kernel, as generators see it ---------------===//

#include "kiln/Codegen/Common/LoopNest.h"

#include "kiln/Codegen/Common/StridedOperand.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace kiln;
using namespace mlir;

Type Access::getElementType() const {
  return cast<MemRefType>(buffer.getType()).getElementType();
}

bool Access::dependsOn(int64_t loop) const {
  return !isZeroInteger(strides[loop]) ||
         (packedAxis && packedAxis->loop == loop) ||
         llvm::any_of(windowAxes, [&](const WindowAxis &axis) {
           return axis.outputLoop == loop || axis.tapLoop == loop;
         });
}

bool Access::isContiguousAlong(int64_t loop) const {
  return isOneInteger(strides[loop]) ||
         (packedAxis && packedAxis->loop == loop);
}

Operation *LoopNest::getProduct() const {
  if (reductions.size() != 1 || storesEveryPoint)
    return nullptr;
  Operation *sum = reductions.front().getCombiner();
  if (isa<arith::AddIOp>(sum))
    return sum->getOperand(1).getDefiningOp<arith::MulIOp>();
  auto product = isa<arith::AddFOp>(sum)
                     ? sum->getOperand(1).getDefiningOp<arith::MulFOp>()
                     : nullptr;
  // Only dot and conv allow the rounding of a fused multiply-add.
  return product && product.getFastmath() == arith::FastMathFlags::contract
             ? product
             : nullptr;
}

const Access *LoopNest::getSource(Value factor) const {
  if (Operation *op = factor.getDefiningOp();
      isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op))
    factor = op->getOperand(0);
  auto argument = dyn_cast<BlockArgument>(factor);
  if (!argument)
    return nullptr;
  const auto &memory =
      reductions.front().inputs[argument.getArgNumber()].memory;
  return memory ? &*memory : nullptr;
}

std::optional<std::array<const Access *, 2>> LoopNest::getFactors() const {
  auto product = dyn_cast_or_null<arith::MulFOp>(getProduct());
  if (!product)
    return std::nullopt;
  return std::array{getSource(product.getLhs()), getSource(product.getRhs())};
}

/// Takes `loop * factor` apart.
static std::pair<int64_t, int64_t> readProduct(AffineExpr expr) {
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return {loop.getPosition(), 1};
  auto product = cast<AffineBinaryOpExpr>(expr);
  return {cast<AffineDimExpr>(product.getLHS()).getPosition(),
          cast<AffineConstantExpr>(product.getRHS()).getValue()};
}

static Access readAccess(Value memref, AffineMap map, int64_t loopCount,
                         tensor::PadOp pad = nullptr) {
  StridedOperand view(memref);
  Access access;
  access.buffer = view.buffer;
  access.offset = view.offset;
  access.strides.assign(loopCount, getAsIndexOpFoldResult(map.getContext(), 0));
  for (auto [axis, index, size, stride] :
       llvm::enumerate(map.getResults(), view.sizes, view.strides)) {
    if (auto loop = dyn_cast<AffineDimExpr>(index)) {
      access.strides[loop.getPosition()] = stride;
    } else if (index.getKind() == AffineExprKind::FloorDiv) {
      auto [loop, width] = readProduct(index);
      access.packedAxis = {loop, width, stride};
    } else if (index.getKind() == AffineExprKind::Mod) {
      access.packedAxis->step = *getConstantIntValue(stride);
    } else if (index.getKind() == AffineExprKind::Add) {
      auto output = readProduct(cast<AffineBinaryOpExpr>(index).getLHS());
      auto tap = readProduct(cast<AffineBinaryOpExpr>(index).getRHS());
      if (output.first > tap.first)
        std::swap(output, tap);
      access.windowAxes.push_back({output.first, tap.first, output.second,
                                   tap.second, pad.getMixedLowPad()[axis], size,
                                   stride});
    }
  }
  return access;
}

static Stage readStage(linalg::GenericOp op, ArrayRef<linalg::GenericOp> all,
                       const LoopNest &nest) {
  Stage stage;
  stage.body = op.getBody();
  stage.keepsValue = op.getNumResults() == 2;
  if (auto fill = op.getOutputs()[0].getDefiningOp<linalg::FillOp>())
    matchPattern(fill.value(), m_Constant(&stage.identity));

  for (OpOperand *operand : op.getDpsInputOperands()) {
    Stage::Input &input = stage.inputs.emplace_back();
    Value source = operand->get();
    auto pad = source.getDefiningOp<tensor::PadOp>();
    if (pad)
      source = pad.getSource();
    if (auto load = source.getDefiningOp<bufferization::ToTensorOp>()) {
      input.memory =
          readAccess(load.getBuffer(), op.getMatchingIndexingMap(operand),
                     nest.getLoopCount(), pad);
    } else if (auto earlier = source.getDefiningOp<linalg::GenericOp>()) {
      if (source == earlier.getResult(0))
        input.reduction = llvm::find(all, earlier) - all.begin();
      else
        input.memory = nest.output;
    } else if (!source.getDefiningOp<tensor::EmptyOp>()) {
      input.producer = source.getDefiningOp();
    }
  }
  return stage;
}

std::optional<LoopNest> LoopNest::read(func::FuncOp kernel) {
  auto ops = llvm::to_vector(kernel.getOps<linalg::GenericOp>());
  if (ops.empty())
    return std::nullopt;
  auto store =
      *kernel.getOps<bufferization::MaterializeInDestinationOp>().begin();

  // The output spans the parallel loops, and a reduction's last input the rest.
  LoopNest nest;
  nest.parallelCount = ops.front().getNumParallelLoops();
  nest.sizes = StridedOperand(store.getDest()).sizes;
  nest.storesEveryPoint = nest.getLoopCount() > nest.parallelCount;
  if (ops.size() > 1 && !nest.storesEveryPoint)
    llvm::append_range(nest.sizes, ops.front()
                                       .getInputs()
                                       .back()
                                       .getDefiningOp<tensor::EmptyOp>()
                                       .getMixedSizes());

  nest.output =
      readAccess(store.getDest(), ops.back().getIndexingMapsArray().back(),
                 nest.getLoopCount());
  for (linalg::GenericOp op : ArrayRef(ops).drop_back())
    nest.reductions.push_back(readStage(op, ops, nest));
  nest.result = readStage(ops.back(), ops, nest);
  return nest;
}

bool kiln::reducesRows(const LoopNest &nest) {
  if (nest.reductions.empty())
    return false;
  int64_t row = nest.getLoopCount() - 1, column = nest.parallelCount - 1;
  if (isOneInteger(nest.sizes[column]))
    return true;
  // Take the direction in which fewer operands must be gathered.
  int64_t balance = 0;
  auto weigh = [&](const Access &access) {
    auto isStrided = [&](int64_t loop) {
      return access.dependsOn(loop) && !access.isContiguousAlong(loop);
    };
    balance += isStrided(column) - isStrided(row);
  };
  for (const Stage &stage : nest.reductions)
    for (const Stage::Input &input : stage.inputs)
      if (input.memory)
        weigh(*input.memory);
  if (nest.storesEveryPoint)
    weigh(nest.output);
  if (balance != 0)
    return balance > 0;
  // Else a few columns would leave most lanes idle for the length of a row.
  constexpr int64_t kFewColumns = 4, kShortRow = 64;
  auto getSize = [&](int64_t loop) {
    return getConstantIntValue(nest.sizes[loop]).value_or(INT64_MAX);
  };
  return getSize(column) <= kFewColumns && getSize(row) > kShortRow;
}
