//===- Variants.cpp - When a nest can use vectors and 32-bit indices ------===//

#include "Variants.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

namespace arith = mlir::arith;
using mlir::linalg::IndexOp;
using mlir::memref::LoadOp;

namespace kiln::codegen::cuda {

static SmallVector<const Stage *> getStages(const LoopNest &nest) {
  auto stages = llvm::to_vector_of<const Stage *>(
      llvm::make_pointer_range(nest.reductions));
  stages.push_back(&nest.result);
  return stages;
}

static SmallVector<const Access *> getAccesses(const LoopNest &nest) {
  SmallVector<const Access *> accesses = {&nest.output};
  for (const Stage *stage : getStages(nest))
    for (const Stage::Input &input : stage->inputs)
      if (input.memory)
        accesses.push_back(&*input.memory);
  return accesses;
}

/// Whether an index in the body of a stage is known before the launch.
static bool isSize(Launcher &l, Value index) {
  return l.lookUp(index) || mlir::matchPattern(index, mlir::m_Constant());
}

//===----------------------------------------------------------------------===//
// Ranges
//===----------------------------------------------------------------------===//

static Int getMagnitude(Int number) { return max(number, 0 - number); }

static Int getBound(Launcher &l, const Access &access, ArrayRef<Int> sizes) {
  Int bound = getMagnitude(l.getSize(access.offset));
  for (auto [size, stride] : llvm::zip_equal(sizes, access.strides))
    bound = bound + max(size - 1, 0) * getMagnitude(l.getSize(stride));
  for (const WindowAxis &axis : access.windowAxes)
    bound = bound + (sizes[axis.outputLoop] * axis.step +
                     sizes[axis.tapLoop] * axis.dilation +
                     getMagnitude(l.getSize(axis.low)) + l.getSize(axis.size)) *
                        max(getMagnitude(l.getSize(axis.stride)), 1);
  return bound;
}

/// The same for the position of a gather or an iota.
static Int getBound(Launcher &l, Value index, ArrayRef<Int> sizes) {
  if (isSize(l, index))
    return getMagnitude(l.getSize(index));
  Operation *op = index.getDefiningOp();
  if (auto loop = dyn_cast<IndexOp>(op))
    return sizes[loop.getDim()];
  Int last = getBound(l, op->getOperands().back(), sizes);
  if (isa<arith::MinSIOp>(op))
    return last;
  Int first = getBound(l, op->getOperand(0), sizes);
  return isa<arith::MulIOp>(op) ? first * last : first + last;
}

Value hasNarrowIndices(Launcher &l, const LoopNest &nest) {
  SmallVector<Int> sizes = l.getSizes(nest.sizes);
  Int bound = max(product(ArrayRef(sizes).take_front(nest.parallelCount)),
                  product(ArrayRef(sizes).drop_front(nest.parallelCount)));
  for (const Access *access : getAccesses(nest))
    bound = max(bound, getBound(l, *access, sizes));
  for (const Stage *stage : getStages(nest))
    stage->body->walk([&](Operation *op) {
      Value index = isa<LoadOp, arith::IndexCastOp>(op)
                        ? op->getOperands().back()
                        : nullptr;
      if (index && index.getType().isIndex())
        bound = max(bound, getBound(l, index, sizes));
    });
  return l.isNarrow(bound);
}

//===----------------------------------------------------------------------===//
// Alignment
//===----------------------------------------------------------------------===//

static int64_t getElementBytes(Value buffer) {
  return cast<mlir::MemRefType>(buffer.getType()).getElementTypeBitWidth() / 8;
}

/// Whether a sum of multiples of `steps` is an aligned position in `buffer`.
static Value isAligned(Launcher &l, Value buffer, ArrayRef<Int> steps,
                       int64_t width) {
  int64_t bytes = std::min(width * getElementBytes(buffer), kVectorBytes);
  Value result = l.isAligned(buffer, bytes);
  for (Int step : steps)
    result =
        l.both(result, l.isMultiple(step, bytes / getElementBytes(buffer)));
  return result;
}

Value isAligned(Launcher &l, const Access &access, int64_t loop,
                int64_t width) {
  if (!access.isContiguousAlong(loop))
    return l.getConstant(l.getBoolAttr(true));
  SmallVector<Int> steps = l.getSizes(access.strides);
  steps[loop] = l.getSize(access.offset);
  for (const WindowAxis &axis : access.windowAxes)
    steps.push_back(l.getSize(axis.stride));
  return isAligned(l, access.buffer, steps, width);
}

/// Adds what the other terms of the sum `position` are multiples of to `steps`,
/// and returns whether one term is the index of `loop`.
static bool findSteps(Launcher &l, Value position, int64_t loop,
                      SmallVectorImpl<Int> &steps) {
  if (auto sum = position.getDefiningOp<arith::AddIOp>()) {
    bool isInFirst = findSteps(l, sum.getLhs(), loop, steps);
    return findSteps(l, sum.getRhs(), loop, steps) || isInFirst;
  }
  if (auto index = position.getDefiningOp<IndexOp>();
      index && int64_t(index.getDim()) == loop)
    return true;
  if (auto product = position.getDefiningOp<arith::MulIOp>())
    position = product.getRhs();
  steps.push_back(isSize(l, position) ? l.getSize(position) : 1);
  return false;
}

Value isAligned(Launcher &l, const Stage &stage, int64_t loop, int64_t width) {
  Value result = l.getConstant(l.getBoolAttr(true));
  for (const Stage::Input &input : stage.inputs)
    if (input.memory)
      result = l.both(result, isAligned(l, *input.memory, loop, width));
  stage.body->walk([&](LoadOp gather) {
    SmallVector<Int> steps;
    if (findSteps(l, gather.getIndices().front(), loop, steps))
      result = l.both(result, isAligned(l, gather.getMemRef(), steps, width));
  });
  return result;
}

static Value allowsVectors(Launcher &l, const LoopNest &nest, int64_t loop,
                           int64_t width) {
  Value result = l.both(l.isMultiple(l.getSize(nest.sizes[loop]), width),
                        isAligned(l, nest.output, loop, width));
  for (const Stage *stage : getStages(nest))
    result = l.both(result, isAligned(l, *stage, loop, width));
  return result;
}

/// The lanes that fill the widest contiguous access, so that the threads of a
/// warp leave no gaps. Long bodies get fewer, since each lane is a copy.
static int64_t getIdealWidth(const LoopNest &nest, int64_t loop) {
  constexpr size_t kLongBody = 24;
  int64_t bytes = 0;
  for (const Access *access : getAccesses(nest))
    if (access->isContiguousAlong(loop))
      bytes = std::max(bytes, getElementBytes(access->buffer));
  if (bytes == 0)
    return 1;
  bool isLong = llvm::any_of(getStages(nest), [](const Stage *stage) {
    return stage->body->getOperations().size() > kLongBody;
  });
  return kVectorBytes / std::max<int64_t>(bytes, isLong ? 2 : 1);
}

std::string Variant::getName(const Twine &stem) const {
  return width > 1 ? (stem + "_x" + Twine(width)).str() : stem.str();
}

void forEachVariant(Launcher &l, const LoopNest &nest, int64_t loop,
                    function_ref<void(Variant)> generate, int64_t maxWidth) {
  int64_t width = std::min(getIdealWidth(nest, loop), maxWidth);
  Value fits = allowsVectors(l, nest, loop, width);
  while (getKnown(fits) == false)
    fits = allowsVectors(l, nest, loop, width /= 2);

  auto generateBoth = [&](bool isWide) {
    l.choose(
        fits, [&] { generate({width, isWide}); },
        [&] { generate({1, isWide}); });
  };
  Value isNarrow = hasNarrowIndices(l, nest);
  l.choose(
      isNarrow, [&] { generateBoth(/*isWide=*/false); },
      [&] {
        // Sizes that may never come are not worth two more variants.
        if (getKnown(isNarrow) || getKnown(fits))
          generateBoth(/*isWide=*/true);
        else
          generate({1, /*isWide=*/true});
      });
}

} // namespace kiln::codegen::cuda
