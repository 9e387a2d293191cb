//===- InsertTransfers.cpp - Sends buffers between devices ----------------===//
//
// An op that reads a buffer of another device reads a mirror of it instead. A
// mirror serves every reader on its device until the buffer is written again.
//
//===----------------------------------------------------------------------===//

#include "Sched/IR/Call.h"
#include "Sched/IR/Exchange.h"
#include "Sched/IR/Rows.h"
#include "Sched/Transforms/Passes.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/SetVector.h"

namespace kiln::sched {
#define GEN_PASS_DEF_INSERTTRANSFERS
#include "Sched/Transforms/Passes.h.inc"
} // namespace kiln::sched

using namespace kiln;
using namespace kiln::sched;

/// A whole buffer, and another device that reads it.
using Cut = std::pair<Value, Device>;
using Mirrors = DenseMap<Value, llvm::SmallDenseMap<Device, Value, 2>>;

/// The whole buffers that `op` itself writes, which are on one device.
static SmallVector<Value, 1> getWritten(Operation *op) {
  if (auto launch = dyn_cast<LaunchOp>(op))
    return {getWhole(launch.getOutput())};
  if (auto copy = dyn_cast<CopyOp>(op))
    return {getWhole(copy.getTarget())};
  if (auto resize = dyn_cast<ResizeOp>(op))
    return {resize.getBuffer()};
  if (auto call = dyn_cast<CallOp>(op))
    return llvm::map_to_vector<1>(call.getOutputs(), getWhole);
  if (auto wait = dyn_cast<ExchangeWaitOp>(op))
    return wait.getBuffers();
  return {};
}

static Device getRunningDevice(Operation *op) {
  SmallVector<Value, 1> written = getWritten(op);
  return written.empty() ? kHost : getDevice(written.front());
}

/// The operands that `op` itself reads from other devices.
static SmallVector<mlir::OpOperand *> getForeignReads(Operation *op) {
  SmallVector<mlir::OpOperand *> reads;
  if (!isa<RowOp, SendOp, RecvOp>(op))
    for (mlir::OpOperand &operand : op->getOpOperands())
      if (getDevice(operand.get()) != getRunningDevice(op))
        reads.push_back(&operand);
  return reads;
}

/// Whether `branch` has a region with all the reads that are left of `cut`.
static bool isReadInOneRegion(Cut cut, sched::IfOp branch) {
  return llvm::any_of(branch->getRegions(), [&](mlir::Region &region) {
    return llvm::all_of(cut.first.getUsers(), [&](Operation *user) {
      return region.isAncestor(user->getParentRegion()) ||
             (!isa<RowOp>(user) && getRunningDevice(user) != cut.second) ||
             isa<SendOp, RecvOp>(user);
    });
  });
}

namespace {

class Inserter {
public:
  explicit Inserter(mlir::func::FuncOp entry)
      : entry(entry), openDimensions(getOpenDimensions(entry)) {}
  void visit(mlir::Block &block, Mirrors mirrors);

private:
  /// What is known at some point of a block.
  struct Scope {
    Mirrors mirrors;
    /// The last op of the block that has written each buffer.
    DenseMap<Value, Operation *> writers;
    /// The first op that is more than a declaration.
    Operation *start = nullptr;
  };

  Value getMirror(Value buffer, Device device, Operation *reader, Scope &scope);
  Value transfer(Value buffer, Device device, Operation *reader, Scope &scope);
  void visitRegions(Operation *op, Scope &scope);

  mlir::func::FuncOp entry;
  SmallVector<StringRef> openDimensions;
  int64_t channelCount = 0;
};

} // namespace

Value Inserter::transfer(Value buffer, Device device, Operation *reader,
                         Scope &scope) {
  Location location = reader->getLoc();
  BufferType type = getBufferType(buffer);
  auto builder = OpBuilder::atBlockBegin(&entry.front());
  if (auto constant = buffer.getDefiningOp<sched::ConstantOp>())
    return sched::ConstantOp::create(builder, constant.getLoc(), type,
                                     constant.getKey(), device);
  Value mirror = AllocOp::create(builder, location, type, device);

  // The earlier a copy starts, the more work it overlaps. But a size that
  // depends on data may be assigned only after the buffer is written.
  ArrayRef<Dim> shape = type.getContents().getShape();
  if (!isKnownInAdvance(shape, openDimensions)) {
    builder.setInsertionPoint(reader);
    ResizeOp::create(builder, location, mirror, shape);
  } else if (Operation *writer = scope.writers.lookup(buffer)) {
    builder.setInsertionPointAfter(writer);
  } else {
    builder.setInsertionPoint(scope.start);
  }
  SendOp::create(builder, location, channelCount, buffer, mirror);
  builder.setInsertionPoint(reader);
  RecvOp::create(builder, location, channelCount++, buffer, mirror);
  return mirror;
}

Value Inserter::getMirror(Value buffer, Device device, Operation *reader,
                          Scope &scope) {
  if (auto row = buffer.getDefiningOp<RowOp>()) {
    Value whole = getMirror(row.getSource(), device, reader, scope);
    OpBuilder builder(reader);
    return RowOp::create(builder, row.getLoc(), row.getType(), whole,
                         row.getIndex());
  }
  Value &mirror = scope.mirrors[buffer][device];
  if (!mirror)
    mirror = transfer(buffer, device, reader, scope);
  return mirror;
}

void Inserter::visitRegions(Operation *op, Scope &scope) {
  llvm::DenseSet<Value> written;
  llvm::SetVector<Cut> cuts;
  op->walk([&](Operation *inner) {
    written.insert_range(getWritten(inner));
    for (mlir::OpOperand *read : getForeignReads(inner))
      cuts.insert({getWhole(read->get()), getRunningDevice(inner)});
  });
  // What the regions only read crosses before them, unless one branch has it to
  // itself and so may not need it at all.
  auto branch = dyn_cast<sched::IfOp>(op);
  for (Cut cut : cuts)
    if (!written.contains(cut.first) &&
        !(branch && isReadInOneRegion(cut, branch)))
      getMirror(cut.first, cut.second, op, scope);

  for (Value buffer : written) {
    scope.mirrors.erase(buffer);
    scope.writers[buffer] = op;
  }
  Mirrors visible;
  for (Cut cut : cuts)
    visible[cut.first] = scope.mirrors.lookup(cut.first);
  for (mlir::Region &region : op->getRegions())
    visit(region.front(), visible);
}

void Inserter::visit(mlir::Block &block, Mirrors mirrors) {
  SmallVector<Operation *> ops(llvm::make_pointer_range(block));
  auto *start = llvm::find_if_not(
      ops, llvm::IsaPred<AllocOp, sched::VariableOp, RequireOp>);
  if (start == ops.end())
    return;
  Scope scope;
  scope.mirrors = std::move(mirrors);
  scope.start = *start;
  for (Operation *op : ops) {
    Device device = getRunningDevice(op);
    for (mlir::OpOperand *read : getForeignReads(op))
      read->set(getMirror(read->get(), device, op, scope));
    if (op->getNumRegions() > 0)
      visitRegions(op, scope);
    for (Value buffer : getWritten(op)) {
      scope.mirrors.erase(buffer);
      scope.writers[buffer] = op;
    }
  }
}

namespace {
struct InsertTransfers : sched::impl::InsertTransfersBase<InsertTransfers> {
  void runOnOperation() override {
    mlir::func::FuncOp entry = getOperation();
    if (entry.isPrivate())
      return;
    Inserter(entry).visit(entry.front(), Mirrors());
    // Rows and constants that only mirrors have replaced.
    entry.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>(
        [](Operation *op) {
          if (isa<RowOp, sched::ConstantOp>(op) && op->use_empty())
            op->erase();
        });
  }
};
} // namespace
