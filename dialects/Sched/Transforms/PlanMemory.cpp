//===- PlanMemory.cpp - Packs buffers by lifetime -------------------------===//
//
// Buffers are placed largest first, each in the lowest gap that is free for its
// whole life. Symbolic sizes are placed as if every open dimension had a
// typical value, and only the resulting order is kept: at run time a buffer
// starts where the last one below it that shares some of its life ends. That is
// right for any sizes, and tight for sizes that grow in proportion.
//
//===----------------------------------------------------------------------===//

#include "Sched/Transforms/Passes.h"

#include "llvm/Support/MathExtras.h"

namespace kiln::sched {
#define GEN_PASS_DEF_PLANMEMORY
#include "Sched/Transforms/Passes.h.inc"
} // namespace kiln::sched

using namespace kiln;
using namespace kiln::sched;

static constexpr int64_t kTypicalDimension = 64;

/// Keeps the sums of typical sizes from overflowing.
static constexpr int64_t kMaxTypicalBytes = int64_t(1) << 44;

namespace {
struct Slot {
  AllocOp alloc;
  /// The positions of the first and last ops that use it.
  int64_t first, last;
  int64_t typicalBytes = 0, typicalOffset = 0;
  PlaceOp place = nullptr;

  bool isLiveWith(const Slot &other) const {
    return first <= other.last && other.first <= last;
  }
};
} // namespace

static SmallVector<Slot> findLifetimes(mlir::Block &block) {
  llvm::MapVector<Value, Slot> slots;
  for (auto [position, op] : llvm::enumerate(block))
    for (Value operand : op.getOperands())
      if (auto alloc = operand.getDefiningOp<AllocOp>())
        slots.try_emplace(operand, Slot{alloc, int64_t(position), 0})
            .first->second.last = int64_t(position);
  return SmallVector<Slot>(llvm::make_second_range(slots));
}

static void reuseInPlace(mlir::Block &block) {
  DenseMap<Value, Slot> slots;
  for (Slot slot : findLifetimes(block))
    slots.try_emplace(slot.alloc, slot);

  for (auto [position, op] : llvm::enumerate(block)) {
    auto launch = dyn_cast<LaunchOp>(op);
    auto output = launch ? slots.find(launch.getOutput()) : slots.end();
    if (output == slots.end() || output->second.first != int64_t(position))
      continue;
    for (int64_t index : launch.getReusable()) {
      Value buffer = launch.getInputs()[index];
      auto input = slots.find(buffer);
      if (input == slots.end() || input->second.last != int64_t(position) ||
          llvm::count(launch.getInputs(), buffer) != 1 ||
          getBufferType(buffer).getByteSize() !=
              getBufferType(output->first).getByteSize())
        continue;
      input->second.last = output->second.last;
      output->first.replaceAllUsesWith(buffer);
      break;
    }
  }
}

static void chooseTypicalOffsets(MutableArrayRef<Slot> slots) {
  for (Slot &slot : slots) {
    int64_t bytes = slot.alloc.getType().getByteSize().evaluate(
        [](StringRef) { return kTypicalDimension; });
    slot.typicalBytes = llvm::alignTo(
        std::clamp<int64_t>(bytes, 1, kMaxTypicalBytes), kAlignment);
  }
  llvm::sort(slots, [](const Slot &a, const Slot &b) {
    return std::tie(b.typicalBytes, a.first) <
           std::tie(a.typicalBytes, b.first);
  });
  for (auto [index, slot] : llvm::enumerate(slots)) {
    SmallVector<std::pair<int64_t, int64_t>> taken;
    for (const Slot &other : slots.take_front(index))
      if (slot.isLiveWith(other))
        taken.emplace_back(other.typicalOffset, other.typicalBytes);
    llvm::sort(taken);
    for (auto [offset, bytes] : taken)
      if (offset < slot.typicalOffset + slot.typicalBytes)
        slot.typicalOffset = std::max(slot.typicalOffset, offset + bytes);
  }
}

/// The end of `place`, if it does not depend on the open dimensions.
static std::optional<int64_t> getFixedEnd(PlaceOp place) {
  std::optional<int64_t> bytes = place.getType().getByteSize().asConstant();
  if (!bytes || *bytes < 0 || *bytes > kMaxTypicalBytes ||
      !place.getAfter().empty())
    return std::nullopt;
  return place.getOffset() + llvm::alignTo(*bytes, kAlignment);
}

namespace {
struct PlanMemory : sched::impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override {
    if (getOperation().isPrivate())
      return;
    mlir::Block &block = getOperation().front();
    reuseInPlace(block);
    SmallVector<Slot> slots = findLifetimes(block);
    chooseTypicalOffsets(slots);
    llvm::sort(slots, [](const Slot &a, const Slot &b) {
      return std::tie(a.typicalOffset, a.first) <
             std::tie(b.typicalOffset, b.first);
    });

    auto builder = OpBuilder::atBlockBegin(&block);
    for (auto [index, slot] : llvm::enumerate(slots)) {
      int64_t offset = 0;
      SmallVector<Value> after;
      for (Slot &below : MutableArrayRef(slots).take_front(index)) {
        if (!slot.isLiveWith(below))
          continue;
        if (std::optional<int64_t> end = getFixedEnd(below.place))
          offset = std::max(offset, *end);
        else
          after.push_back(below.place);
      }
      slot.place = PlaceOp::create(builder, slot.alloc.getLoc(),
                                   slot.alloc.getType(), offset, after);
      slot.alloc.replaceAllUsesWith(slot.place.getResult());
    }
    for (AllocOp alloc : llvm::make_early_inc_range(block.getOps<AllocOp>()))
      alloc.erase();
  }
};
} // namespace
