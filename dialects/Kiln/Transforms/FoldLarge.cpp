//===- FoldLarge.cpp - Folding an op on large weights ---------------------===//

#include "Kiln/Transforms/FoldLarge.h"

#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/Rewriting.h"
#include "kiln/Interpreter/Interpreter.h"
#include "kiln/Weights/LargeTensors.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace kiln;
using Sizes = SmallVector<int64_t>;

/// A smaller result is left to the interpreter.
static constexpr int64_t kLeastBytes = 1 << 20;

/// The most elements in the part of an elementwise op that is done at once.
static constexpr int64_t kSlabElements = 1 << 16;

static Sizes getSizes(ArrayRef<Dim> dims) { return Sizes(*asConstants(dims)); }

static Sizes getStrides(Value value) {
  return mlir::computeStrides(getSizes(getShape(value)));
}

static StridedCopy describeCopy(ArrayRef<int64_t> box, ArrayRef<int64_t> from,
                                ArrayRef<int64_t> to) {
  StridedCopy copy;
  for (auto [size, fromStride, toStride] : llvm::zip_equal(box, from, to))
    copy.axes.push_back({size, fromStride, toStride});
  return copy;
}

static int64_t locate(ArrayRef<int64_t> index, ArrayRef<int64_t> strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(),
                            int64_t(0));
}

//===----------------------------------------------------------------------===//
// Ops that rearrange
//===----------------------------------------------------------------------===//

/// For each operand that is read, the copies that put it into a result that
/// starts as zeros. It is empty for an op that this cannot describe.
using Plan = SmallVector<SmallVector<StridedCopy, 1>, 1>;

static Plan plan(TransposeOp op) {
  return {{describeCopy(
      getSizes(getShape(op)),
      mlir::applyPermutation(getStrides(op.getInput()), op.getPermutation()),
      getStrides(op))}};
}

static Plan plan(SliceOp op) {
  Sizes box = getSizes(getShape(op)), strides = getStrides(op.getInput());
  int64_t first = locate(getSizes(op.getStarts()), strides);
  // The step of an axis with one element may be huge.
  for (auto [stride, step, size] : llvm::zip(strides, op.getSteps(), box))
    stride *= size == 1 ? 1 : step;
  if (llvm::is_contained(strides, 0))
    return {};
  StridedCopy copy = describeCopy(box, strides, getStrides(op));
  copy.from = first;
  return {{copy}};
}

static StridedCopy paste(Value part, Value whole, int64_t offset) {
  StridedCopy copy = describeCopy(getSizes(getShape(part)), getStrides(part),
                                  getStrides(whole));
  copy.to = offset;
  return copy;
}

static Plan plan(PadOp op) {
  std::optional<Tensor> filler = getSplatValue(op.getValue());
  if (!filler || llvm::any_of(filler->getBytes(), std::identity()))
    return {};
  return {{paste(op.getInput(), op,
                 locate(getSizes(op.getLow()), getStrides(op)))}};
}

static Plan plan(ConcatOp op) {
  Plan copies;
  int64_t offset = 0, stride = getStrides(op)[op.getAxis()];
  for (Value part : op->getOperands()) {
    copies.push_back({paste(part, op, offset)});
    offset += getSizes(getShape(part))[op.getAxis()] * stride;
  }
  return copies;
}

static Plan plan(PackOp op) {
  Sizes box = getSizes(getShape(op.getInput())), to = getStrides(op);
  int64_t columns = box.back(), width = getSizes(getShape(op)).back();
  int64_t panels = columns / width, panelStride = to[op.getBatchRank()];
  to.erase(to.begin() + op.getBatchRank());
  StridedCopy full = describeCopy(box, getStrides(op.getInput()), to);
  StridedCopy last = full;
  full.axes.back().size = width;
  full.axes.push_back({panels, width, panelStride});
  last.axes.back().size = columns % width;
  last.from = panels * width;
  last.to = panels * panelStride;
  // The last panel goes first, so that the others complete each page.
  return {{last, full}};
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

/// The op that gives the elements of an operand, which may then be broadcast.
static Value getSource(Value operand) {
  auto broadcast = operand.getDefiningOp<BroadcastOp>();
  return broadcast ? broadcast.getInput() : operand;
}

/// The strides by which `operand` reads what is stored for it.
static Sizes getRepeatingStrides(Value operand) {
  if (getSplatValue(getSource(operand)))
    return Sizes(getRank(operand), 0);
  Sizes strides = getStrides(getSource(operand));
  if (auto broadcast = operand.getDefiningOp<BroadcastOp>())
    for (int64_t axis : broadcast.getAxes())
      strides.insert(strides.begin() + axis, 0);
  return strides;
}

/// Calls `visit(corner, box)` for consecutive runs of the elements of `shape`.
static void
forEachSlab(ArrayRef<int64_t> shape,
            function_ref<void(ArrayRef<int64_t>, ArrayRef<int64_t>)> visit) {
  Sizes strides = mlir::computeStrides(shape), box(shape);
  size_t axis = 0;
  for (; strides[axis] > kSlabElements; ++axis)
    box[axis] = 1;
  for (int64_t at = 0, count = mlir::computeProduct(shape); at < count;
       at += box[axis] * strides[axis]) {
    Sizes corner = mlir::delinearize(at, strides);
    box[axis] =
        std::min(kSlabElements / strides[axis], shape[axis] - corner[axis]);
    visit(corner, box);
  }
}

/// Has the interpreter do `op` on one slab at a time.
static void evaluateInSlabs(Operation *op,
                            MutableArrayRef<DrainedTensor> sources,
                            Tensor &result) {
  constexpr llvm::StringLiteral kLength = "length";
  OpBuilder builder(op);
  Operation *twin =
      cloneWith(builder, op, op->getOperands(), Dim::symbol(kLength))
          .getDefiningOp();
  SmallVector<Sizes> strides =
      llvm::map_to_vector(op->getOperands(), getRepeatingStrides);
  char *next = result.getMutableBytes().data();
  forEachSlab(result.getShape(), [&](ArrayRef<int64_t> corner,
                                     ArrayRef<int64_t> box) {
    int64_t length = mlir::computeProduct(box);
    SmallVector<Tensor, 0> slabs;
    for (auto [source, from] : llvm::zip_equal(sources, strides)) {
      StridedCopy copy = describeCopy(box, from, mlir::computeStrides(box));
      copy.from = locate(corner, from);
      Tensor &slab = slabs.emplace_back(source.get().getDType(), length);
      if (llvm::is_contained(from, 0))
        copyStrided(slab, source.get(), copy);
      else
        source.copyTo(slab, copy);
    }
    next =
        llvm::copy(evaluate(twin, slabs, {{kLength, length}}).getBytes(), next);
  });
  twin->erase();
}

std::optional<Tensor>
kiln::foldLarge(Operation *op, function_ref<bool(WeightOp)> isOnlyNamer) {
  DType type = getDType(op->getResult(0));
  Sizes shape = getSizes(getShape(op->getResult(0)));
  if (getCheckedByteSize(type, shape) < kLeastBytes)
    return std::nullopt;
  Plan copies = llvm::TypeSwitch<Operation *, Plan>(op)
                    .Case<TransposeOp, SliceOp, PadOp, ConcatOp, PackOp>(
                        [](auto known) { return plan(known); })
                    .Default(Plan());
  bool isMap = isElementwise(op);
  ValueRange operands = op->getOperands();
  operands = operands.take_front(isMap ? operands.size() : copies.size());
  if (operands.empty() || !llvm::all_of(operands, [&](Value operand) {
        return isa<WeightOp, ConstantOp>(
            (isMap ? getSource(operand) : operand).getDefiningOp());
      }))
    return std::nullopt;

  SmallVector<DrainedTensor, 0> sources;
  for (Value operand : operands) {
    Value source = getSource(operand);
    std::optional<Tensor> scalar = isMap ? getSplatValue(source) : std::nullopt;
    Tensor value = scalar ? *scalar : evaluate(source.getDefiningOp(), {}, {});
    if (auto weight = operand.getDefiningOp<WeightOp>();
        weight && operand.hasOneUse() && isOnlyNamer(weight))
      getWeights(op->getContext()).erase(weight.getKey());
    sources.emplace_back(std::move(value));
  }
  // An elementwise op writes its result in order.
  Tensor result = allocateTarget(
      type, shape,
      !isMap &&
          llvm::any_of(sources, std::mem_fn(&DrainedTensor::isShrinking)));
  if (isMap)
    evaluateInSlabs(op, sources, result);
  for (auto [source, list] : llvm::zip(sources, copies))
    for (const StridedCopy &copy : list)
      source.copyTo(result, copy);
  return result;
}
