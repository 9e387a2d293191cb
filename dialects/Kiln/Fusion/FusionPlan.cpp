//===- FusionPlan.cpp - Which tensors are stored --------------------------===//
//
// One walk from the results back to the inputs. When it reaches an op, it knows
// every read of that op: by which kernel, and through which views. The op joins
// those kernels if it can, and passes the reads on to its operands. Otherwise
// it is stored, and starts a kernel of its own.
//
// The walk keeps one invariant, on which lowering relies: a read's path applies
// to a dense tensor of the shape that it reads.
//
//===----------------------------------------------------------------------===//

#include "Kiln/Fusion/FusionPlan.h"

#include "Kiln/Fusion/StridedView.h"
#include "Kiln/IR/AllReduce.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Contractions.h"
#include "Kiln/IR/Extern.h"
#include "Kiln/IR/Placement.h"
#include "Kiln/IR/Quantization.h"
#include "Kiln/IR/Winograd.h"

#include "llvm/ADT/SetVector.h"

#include <deque>

using namespace kiln;

/// Bounds a kernel's code, and the depth to which lowering recurses.
static constexpr int64_t kMaxOpsPerKernel = 64;
/// A GPU kernel takes at most 512 parameters. Half are for what its views add,
/// which leaves enough for the operands of so many ops, and for its loops.
static constexpr size_t kMaxViewParameters = 256;
/// Each lane of a vector, or unrolled step, may have its multiple of a stride.
static constexpr size_t kParametersPerStride = 16;

/// Integer ops are about one instruction each, and a random generator has well
/// over a hundred, so tangled that a cut stores all those before it.
static double weigh(Operation *op) {
  return isElementwise(op) && isInteger(getDType(op->getResult(0))) ? 0.25 : 1;
}

bool kiln::isStoredConstant(Operation *op) {
  return isa<WeightOp>(op) ||
         (isa<ConstantOp>(op) && !getSplatValue(op->getResult(0)));
}

bool kiln::isHostOp(Operation *op) {
  return isa<ReadOp, IfOp, WhileOp, ScanOp, ExternOp, AllReduceOp>(op);
}

namespace {

struct Kernel {
  enum class Kind : uint8_t {
    Elementwise, ///< So far: it may yet become Rows or Closed.
    Rows,        ///< Reduces `axes` of tensors of `shape`.
    Closed       ///< Takes only elementwise ops from now on.
  };
  Kind kind = Kind::Elementwise;
  Operation *root = nullptr;
  double opCount = 1;
  /// That of the ops that compute, once it has any.
  std::optional<Device> device;
  Shape shape;
  SmallVector<int64_t> axes;
  /// For Rows: whether the result has one element for each row.
  bool resultIsPerRow = false;
  /// The contraction whose quantized result it has taken in.
  Operation *quantized = nullptr;
  /// Those of its reads that are not constants.
  Shape openStrides, openOffsets;
};

struct Read {
  enum class Need : uint8_t {
    Value,      ///< Each element as the loops reach it: it may be computed.
    Memory,     ///< In memory, under any strides.
    Contiguous, ///< In memory, contiguous along the last axis.
    EitherEnd,  ///< In memory, contiguous along the first axis or the last.
    Dense       ///< In memory, in row-major order.
  };
  Need need;
  Kernel *kernel = nullptr;
  /// Which of the kernel's index spaces `path` leads to. 0 is the result's. In
  /// a Rows kernel 1 is the other one; a concat has one for each operand.
  int64_t space = 0;
  ViewPath path = {};
  /// The views and widenings on the way, which `opCount` leaves out.
  int64_t freeOpCount = 0;
};

using Need = Read::Need;
using Kind = Kernel::Kind;

class Planner {
public:
  llvm::DenseSet<Operation *> run(mlir::Block &block);

private:
  void addRead(Value value, Read read) {
    if (Operation *op = value.getDefiningOp())
      reads[op].push_back(std::move(read));
  }

  bool tryInlineView(Operation *op, ArrayRef<Read> opReads);
  bool tryInlineComputation(Operation *op, ArrayRef<Read> opReads);
  bool tryInlineWidening(Operation *op, ArrayRef<Read> opReads);
  bool tryInlineAttention(Operation *op, ArrayRef<Read> opReads);
  void tryBeginRows(Operation *op, const Read &read);
  void startKernel(Operation *op);
  void readOperands(Operation *op, const Read &result);

  DenseMap<Operation *, SmallVector<Read, 1>> reads;
  /// A reduction from which an op follows by elementwise ops alone.
  DenseMap<Operation *, ReduceOp> reductionBehind;
  /// The last contraction or pool from which an op does.
  DenseMap<Operation *, Operation *> contractionBehind;
  std::deque<Kernel> kernels;
};

} // namespace

static bool isWindowOrDot(Operation *op) {
  return isa<DotOp, ConvOp, PoolOp, WinogradOutputOp>(op);
}

bool kiln::isAnchor(Operation *op) {
  return isWindowOrDot(op) || isa<ReduceOp, AttentionOp>(op);
}

/// A dot can read its rows under any strides. But each step then takes a cache
/// line, so a deep one that reads them again for many panels is better off with
/// a transposed copy.
static bool needsContiguousInput(Operation *op) {
  auto dot = dyn_cast<DotOp>(op);
  if (!dot)
    return isa<ConvOp, PoolOp>(op);
  auto isAtLeast = [](Dim size, int64_t count) {
    return size.asConstant().value_or(count) >= count;
  };
  Operation *rhs = skipWidening(dot.getRhs()).getDefiningOp();
  // Interleaved rows meet several elements, which are read as one.
  if (auto unpack = llvm::dyn_cast_or_null<UnpackOp>(rhs);
      unpack && unpack.getInterleave() > 1)
    return true;
  return rhs && isPartOfLoad(rhs) &&
         isAtLeast(getShape(dot.getLhs()).back(), 128) &&
         isAtLeast(getShape(dot).back(), 128);
}

/// How `op`, which is not computed element by element, reads an operand.
static Need getNeed(Operation *op, size_t operand) {
  // All but the bias are copied a row at a time.
  if (isa<AttentionOp>(op))
    return operand < 3 ? Need::Contiguous : Need::Memory;
  // A filter's gradient has the channels of the input as its batch.
  if (operand == 0 && isOnGPU(op) && isa<DotOp, ConvOp>(op))
    return isa<ConvOp>(op) ? Need::EitherEnd : Need::Memory;
  if (operand == 0 && needsContiguousInput(op))
    return Need::Contiguous;
  return isa<DotOp, ConvOp, PackOp>(op) ? Need::Memory : Need::Dense;
}

static bool hasStridesFor(Need need, const StridedView &view) {
  if (need != Need::Contiguous && need != Need::EitherEnd)
    return true;
  return view.sizes.back() == 1 || view.strides.back() == 1 ||
         (need == Need::EitherEnd && view.strides.front() == 1);
}

/// Counts the parameters that reading through `view` takes, if they fit.
static bool tryAddParameters(Kernel &kernel, const StridedView &view) {
  auto join = [](Shape known, ArrayRef<Dim> numbers) {
    for (Dim number : numbers)
      if (!number.asConstant() && !llvm::is_contained(known, number))
        known.push_back(number);
    return known;
  };
  Shape strides = join(kernel.openStrides, view.strides);
  Shape offsets = join(kernel.openOffsets, view.offset);
  if (strides.size() * kParametersPerStride + offsets.size() >
      kMaxViewParameters)
    return false;
  kernel.openStrides = std::move(strides);
  kernel.openOffsets = std::move(offsets);
  return true;
}

static bool isPerRow(const Read &read) {
  return read.kernel->kind == Kind::Rows &&
         (read.space == 0) == read.kernel->resultIsPerRow;
}

static bool isBroadcastAlong(const Read &read, ArrayRef<Dim> rowShape,
                             ArrayRef<Dim> shape, ArrayRef<int64_t> axes) {
  Shape kept;
  for (auto [axis, size] : llvm::enumerate(shape))
    if (!llvm::is_contained(axes, int64_t(axis)))
      kept.push_back(size);
  return ArrayRef(kept) == rowShape &&
         read.path.applyToDense(rowShape) ==
             StridedView::getDense(rowShape).broadcast(shape, axes);
}

/// A tensor that is repeated along a kernel's rows is read once for each row.
static Read normalize(const Read &read, ArrayRef<Dim> shape) {
  Kernel &kernel = *read.kernel;
  if (kernel.kind == Kind::Rows && !isPerRow(read) &&
      isBroadcastAlong(read, shape, kernel.shape, kernel.axes))
    return {Need::Value, &kernel, 1 - read.space};
  return read;
}

static void beginRows(Kernel &kernel, ReduceOp reduce, bool resultIsPerRow) {
  kernel.kind = Kind::Rows;
  kernel.shape = Shape(getShape(reduce.getInput()));
  kernel.axes = SmallVector<int64_t>(reduce.getAxes());
  kernel.resultIsPerRow = resultIsPerRow;
}

/// Makes the reader a Rows kernel, if `op` is a statistic of its rows.
void Planner::tryBeginRows(Operation *op, const Read &read) {
  ReduceOp reduce = reductionBehind.lookup(op);
  if (reduce && read.kernel->kind == Kind::Elementwise &&
      isBroadcastAlong(read, getShape(reduce), getShape(reduce.getInput()),
                       reduce.getAxes()))
    beginRows(*read.kernel, reduce, /*resultIsPerRow=*/false);
}

bool Planner::tryInlineView(Operation *op, ArrayRef<Read> opReads) {
  SmallVector<Read> extended;
  for (Read read : opReads) {
    if (++read.freeOpCount > kMaxViewsPerRead)
      return false;
    read.path = read.path.after(op);
    auto view = read.path.applyToDense(getShape(op->getOperand(0)));
    if (!view || (read.need == Need::Dense && !isa<ReshapeOp>(op)) ||
        !hasStridesFor(read.need, *view) ||
        (read.kernel && !tryAddParameters(*read.kernel, *view)))
      return false;
    extended.push_back(std::move(read));
  }
  for (Read &read : extended)
    addRead(op->getOperand(0), std::move(read));
  return true;
}

bool Planner::tryInlineComputation(Operation *op, ArrayRef<Read> opReads) {
  if (!isElementwise(op) && !isWindowOrDot(op) && !isa<GatherOp, ReduceOp>(op))
    return false;
  Kernel *kernel = opReads.front().kernel;
  for (const Read &read : opReads)
    if (read.need != Need::Value || read.kernel != kernel)
      return false;
  Device device = getDevice(op->getLoc());
  if (kernel->opCount >= kMaxOpsPerKernel ||
      kernel->device.value_or(device) != device)
    return false;

  // All reads must want the same element, or it would be computed twice.
  ArrayRef<Dim> shape = getShape(op->getResult(0));
  tryBeginRows(op, opReads.front());
  Read read = normalize(opReads.front(), shape);
  StridedView view = *read.path.applyToDense(shape);
  for (const Read &other : opReads) {
    Read normal = normalize(other, shape);
    if (normal.space != read.space || normal.path.applyToDense(shape) != view ||
        !other.path.acceptsAnyStrides(shape))
      return false;
  }
  if (!view.getRepeatedAxes().empty())
    return false;
  if (auto gather = dyn_cast<GatherOp>(op);
      gather && !tryAddParameters(*kernel, StridedView::getDense(
                                               getShape(gather.getInput()))))
    return false;

  bool isDirect = view == StridedView::getDense(shape);
  if (isWindowOrDot(op)) {
    if (!isDirect || kernel->kind != Kind::Elementwise)
      return false;
    kernel->kind = Kind::Closed;
  } else if (Operation *behind = contractionBehind.lookup(op);
             behind && isa<QuantizeOp>(op)) {
    // If the contraction cannot follow, store these bytes rather than its sums.
    if (!isDirect || kernel->kind != Kind::Elementwise ||
        (kernel->quantized && kernel->quantized != behind))
      return false;
    kernel->quantized = behind;
  } else if (auto reduce = dyn_cast<ReduceOp>(op)) {
    if (isDirect && kernel->kind == Kind::Elementwise)
      beginRows(*kernel, reduce, /*resultIsPerRow=*/true);
    if (!isDirect || !isPerRow(read) ||
        ArrayRef(kernel->axes) != reduce.getAxes() ||
        ArrayRef(kernel->shape) != getShape(reduce.getInput()))
      return false;
  }
  kernel->opCount += weigh(op);
  kernel->device = device;
  readOperands(op, read);
  return true;
}

/// Each kernel that needs narrow integers as floats widens them for itself.
bool Planner::tryInlineWidening(Operation *op, ArrayRef<Read> opReads) {
  if (!isa<ConvertOp, DequantizeOp>(op) ||
      !isInteger(getDType(op->getOperand(0))) ||
      getByteSize(getDType(op->getOperand(0))) > 2)
    return false;
  Device device = getDevice(op->getLoc());
  for (const Read &read : opReads)
    if (read.need != Need::Value || read.kernel->device != device ||
        read.freeOpCount >= kMaxViewsPerRead ||
        !read.path.acceptsAnyStrides(getShape(op->getResult(0))))
      return false;
  for (Read read : opReads) {
    ++read.freeOpCount;
    readOperands(op, read);
  }
  return true;
}

/// Records the reads that `op` makes, given how its own result is read.
void Planner::readOperands(Operation *op, const Read &result) {
  if (isElementwise(op)) {
    for (Value operand : op->getOperands())
      addRead(operand, result);
  } else if (isView(op)) {
    // The loops follow the result of a view, but for `storesTransposed`.
    Read read = result;
    if (!storesTransposed(op))
      read.path = read.path.after(op);
    addRead(op->getOperand(0), read);
  } else if (auto gather = dyn_cast<GatherOp>(op)) {
    addRead(gather.getInput(), {Need::Memory, result.kernel});
    addRead(gather.getIndices(),
            {Need::Value, result.kernel, result.space,
             result.path.afterIndexing(gather), result.freeOpCount});
  } else if (isa<ReduceOp>(op)) {
    addRead(op->getOperand(0), {Need::Value, result.kernel, 1 - result.space});
  } else if (isa<ConcatOp, PadOp>(op)) {
    for (auto [index, operand] : llvm::enumerate(op->getOperands()))
      addRead(operand, {Need::Value, result.kernel, int64_t(index)});
  } else if (auto scatter = dyn_cast<ScatterOp>(op)) {
    addRead(scatter.getInput(), result);
    addRead(scatter.getIndices(), {Need::Dense});
    addRead(scatter.getUpdates(), {Need::Dense});
  } else {
    for (auto [index, operand] : llvm::enumerate(op->getOperands()))
      addRead(operand, {getNeed(op, index)});
  }
}

/// Attention has no epilogue, but can write through the transpose that puts
/// its heads side by side.
bool Planner::tryInlineAttention(Operation *op, ArrayRef<Read> opReads) {
  Kernel *kernel = opReads.front().kernel;
  if (opReads.size() > 1 || !kernel || !storesTransposed(kernel->root) ||
      kernel->root->getOperand(0) != op->getResult(0) ||
      getDevice(kernel->root->getLoc()) != getDevice(op->getLoc()))
    return false;
  readOperands(op, opReads.front());
  return true;
}

void Planner::startKernel(Operation *op) {
  Kernel &kernel = kernels.emplace_back();
  kernel.root = op;
  if (hasOwnDevice(op))
    kernel.device = getDevice(op->getLoc());
  if (auto reduce = dyn_cast<ReduceOp>(op))
    beginRows(kernel, reduce, /*resultIsPerRow=*/true);
  else if (isa<ConcatOp, PadOp, ScatterOp>(op))
    kernel.kind = Kind::Closed;
  readOperands(op, {Need::Value, &kernel});
}

/// Whether all that reads `value` is `end`, or a few elementwise ops on the way
/// there, as in SiLU or GELU.
static bool onlyLeadsTo(Value value, Operation *end) {
  constexpr size_t kMaxOps = 32;
  llvm::SmallSetVector<Value, 4> reached;
  reached.insert(value);
  for (size_t i = 0; i < reached.size(); ++i)
    for (Operation *user : reached[i].getUsers()) {
      if (user == end)
        continue;
      if (!isElementwise(user) || reached.size() > kMaxOps)
        return false;
      reached.insert(user->getResult(0));
    }
  return true;
}

llvm::DenseSet<Operation *> Planner::run(mlir::Block &block) {
  for (Operation &op : block) {
    if (auto reduce = dyn_cast<ReduceOp>(op))
      reductionBehind[&op] = reduce;
    else if (isElementwise(&op))
      for (Value operand : op.getOperands())
        if (ReduceOp behind = reductionBehind.lookup(operand.getDefiningOp()))
          reductionBehind.try_emplace(&op, behind);

    Operation *last = isWindowOrDot(&op) ? &op : nullptr;
    if (isElementwise(&op))
      for (Value operand : op.getOperands())
        if (Operation *behind =
                contractionBehind.lookup(operand.getDefiningOp());
            behind && onlyLeadsTo(operand, &op) &&
            (!last || last->isBeforeInBlock(behind)))
          last = behind;
    if (last)
      contractionBehind[&op] = last;
  }

  llvm::DenseSet<Operation *> stored;
  for (Operation &op : llvm::reverse(block)) {
    if (op.getNumResults() == 0 || isHostOp(&op)) {
      op.walk([&](Operation *inner) {
        for (Value operand : inner->getOperands())
          if (operand.getParentBlock() == &block)
            addRead(operand, {Need::Dense});
      });
      continue;
    }
    SmallVector<Read, 1> opReads = std::move(reads[&op]);
    if (opReads.empty() || isStoredConstant(&op))
      continue;

    bool inlined = true;
    if (isa<UnpackOp, DequantizeBlocksOp>(op))
      readOperands(&op, {Need::Dense});
    else if (isConvertedOnLoad(&op))
      readOperands(&op, opReads.front());
    else if (isa<AttentionOp>(op))
      inlined = tryInlineAttention(&op, opReads);
    else if (isa<ConstantOp, SizeOp, IotaOp>(op))
      inlined = llvm::all_of(
          opReads, [](const Read &read) { return read.need == Need::Value; });
    else if (isView(&op))
      inlined = tryInlineView(&op, opReads);
    else
      inlined =
          tryInlineComputation(&op, opReads) || tryInlineWidening(&op, opReads);
    if (!inlined) {
      stored.insert(&op);
      startKernel(&op);
    }
  }
  return stored;
}

llvm::DenseSet<Operation *> kiln::chooseStoredOps(mlir::Block &block) {
  return Planner().run(block);
}

bool kiln::storesTransposed(Operation *root) {
  auto transpose = dyn_cast<TransposeOp>(root);
  return transpose && !transpose.getPermutation().empty() &&
         transpose.getPermutation().back() == getRank(transpose) - 1;
}

Value kiln::skipReshapes(Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getInput();
  return value;
}
