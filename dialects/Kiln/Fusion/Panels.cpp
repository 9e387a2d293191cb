//===- Panels.cpp - Operands that are read from panels --------------------===//

#include "Kiln/Fusion/Operands.h"
#include "Kiln/IR/Constants.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace kiln;

bool kiln::isConstantOperand(Value value) {
  return llvm::isa_and_nonnull<ConstantOp, WeightOp>(value.getDefiningOp()) &&
         asConstants(getShape(value));
}

static Value pack(OpBuilder &builder, Location location, Value operand,
                  int64_t batchRank, int64_t width, int64_t interleave) {
  Value panels = PackOp::create(builder, location, operand, batchRank, width);
  if (interleave == 1)
    return panels;
  ArrayRef<Dim> shape = getShape(panels);
  Dim groups = product(shape.drop_back(2)) *
               floorDiv(shape.drop_back().back(), interleave);
  Value rows = ReshapeOp::create(builder, location, panels,
                                 Shape{groups, interleave, width});
  Value columns =
      TransposeOp::create(builder, location, rows, ArrayRef<int64_t>{0, 2, 1});
  return ReshapeOp::create(builder, location, columns, shape);
}

/// An `unpack` that gives `operand` from panels like these, if there is one.
static UnpackOp findUnpack(Value operand, int64_t batchRank, int64_t width,
                           int64_t interleave) {
  for (Operation *user : operand.getUsers()) {
    auto packed = dyn_cast<PackOp>(user);
    if (!packed || packed.getBatchRank() != batchRank ||
        getShape(packed).back() != width)
      continue;
    while (isa<PackOp>(user) || isView(user))
      user = user->use_empty() ? operand.getDefiningOp() : *user->user_begin();
    if (auto unpack = dyn_cast<UnpackOp>(user);
        unpack && unpack.getInterleave() == interleave)
      return unpack;
  }
  return nullptr;
}

/// A constant is packed once, however many ops read it. Anything else is packed
/// for each, so that the copy is not kept in between.
Value kiln::readFromPanels(OpBuilder &builder, Location location, Value operand,
                           int64_t batchRank, int64_t width,
                           int64_t interleave) {
  Value panels;
  if (!isConstantOperand(operand)) {
    panels = pack(builder, location, operand, batchRank, width, interleave);
  } else if (auto other = findUnpack(operand, batchRank, width, interleave)) {
    panels = other.getInput();
  } else {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointAfterValue(operand);
    panels =
        pack(builder, operand.getLoc(), operand, batchRank, width, interleave);
  }
  return UnpackOp::create(builder, location, operand.getType(), panels,
                          batchRank, interleave);
}

bool kiln::isDepthwise(ConvOp op) {
  ArrayRef<Dim> filter = getShape(op.getFilter());
  return product(filter.take_back(2)) == 1 && filter.front() != 1;
}

/// A depthwise kernel's vectors run along the groups, so those are stored last,
/// as a single panel.
void kiln::packDepthwiseFilter(ConvOp op) {
  Value filter = op.getFilter();
  std::optional<int64_t> groups = getShape(filter).front().asConstant();
  if (groups.value_or(0) == 0)
    return;
  auto groupsLast = llvm::to_vector(llvm::seq<int64_t>(1, getRank(filter)));
  groupsLast.push_back(0);
  OpBuilder builder(op);
  Value moved = TransposeOp::create(builder, op.getLoc(), filter, groupsLast);
  Value unpacked =
      readFromPanels(builder, op.getLoc(), moved, /*batchRank=*/0, *groups);
  op.getFilterMutable().assign(
      TransposeOp::create(builder, op.getLoc(), unpacked,
                          mlir::invertPermutationVector(groupsLast)));
}

Value kiln::extendAxis(OpBuilder &builder, Location location, Value value,
                       int64_t axis, Dim size) {
  Shape low(getRank(value)), high(getRank(value));
  high[axis] = size - getShape(value)[axis];
  if (high[axis] == 0)
    return value;
  Value zero =
      createSplat(builder, location, getTensorType(value).withShape({}), 0);
  return PadOp::create(builder, location, value, zero, low, high);
}
