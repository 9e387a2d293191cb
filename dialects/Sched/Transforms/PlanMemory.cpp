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

#include <map>

namespace kiln::sched {
#define GEN_PASS_DEF_PLANMEMORY
#include "Sched/Transforms/Passes.h.inc"
} // namespace kiln::sched

using namespace kiln;
using namespace kiln::sched;
using mlir::func::FuncOp;

static constexpr int64_t kTypicalDimension = 64;

/// Keeps the sums of typical sizes from overflowing.
static constexpr int64_t kMaxTypicalBytes = int64_t(1) << 44;

namespace {
struct Life {
  AllocOp alloc;
  /// The positions of the first and last ops that use it.
  int64_t first, last;
  /// Its place among the entry's buffers, which breaks ties.
  int64_t number = 0;
  int64_t typicalBytes = 0, typicalOffset = 0;
  PlaceOp place = nullptr;

  std::pair<int64_t, int64_t> getOrder() const { return {first, number}; }
  bool isLiveWith(const Life &other) const {
    return first <= other.last && other.first <= last;
  }
};
} // namespace

/// The positions of an op's start and end, which enclose those of its regions.
using Positions = DenseMap<Operation *, std::pair<int64_t, int64_t>>;

static Positions numberOps(FuncOp entry) {
  Positions positions;
  int64_t next = 0;
  entry.walk([&](Operation *op, const mlir::WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      positions[op].first = next;
    positions[op].second = next++;
  });
  return positions;
}

static Life findLife(AllocOp alloc, const Positions &positions) {
  Life life{alloc, INT64_MAX, 0, positions.at(alloc).first};
  auto cover = [&](Operation *op) {
    life.first = std::min(life.first, positions.at(op).first);
    life.last = std::max(life.last, positions.at(op).second);
  };
  for (Operation *user : alloc->getUsers())
    cover(isa<RowOp>(user) ? user->getParentOp() : user);
  // A buffer that is live outside a loop is live through all its trips.
  for (Operation *user : alloc->getUsers())
    for (Operation *op = user; !isa<FuncOp>(op); op = op->getParentOp())
      if (isa<sched::WhileOp, ForOp>(op) &&
          (life.first < positions.at(op).first ||
           life.last > positions.at(op).second))
        cover(op);
  return life;
}

static bool isResized(Value buffer) {
  return llvm::any_of(buffer.getUsers(), llvm::IsaPred<ResizeOp>);
}

/// The buffers that are used, after kernels have reused what inputs they can.
static SmallVector<Life> findLives(FuncOp entry) {
  Positions positions = numberOps(entry);
  llvm::MapVector<Value, Life> lives;
  for (AllocOp alloc : entry.getOps<AllocOp>())
    if (!alloc->use_empty())
      lives.try_emplace(alloc, findLife(alloc, positions));

  entry.walk([&](LaunchOp launch) {
    int64_t position = positions.at(launch).first;
    auto *output = lives.find(launch.getOutput());
    if (output == lives.end() || output->second.first != position)
      return;
    for (int64_t index : launch.getReusable()) {
      Value buffer = launch.getInputs()[index];
      auto *input = lives.find(buffer);
      if (input == lives.end() || input->second.last != position ||
          isResized(buffer) || llvm::count(launch.getInputs(), buffer) != 1 ||
          getBufferType(buffer).getByteSize() !=
              getBufferType(output->first).getByteSize())
        continue;
      input->second.last = output->second.last;
      return output->first.replaceAllUsesWith(buffer);
    }
  });
  return llvm::filter_to_vector(llvm::make_second_range(lives), [](Life life) {
    return !life.alloc->use_empty();
  });
}

/// Replaces the buffers whose size depends on data, and takes them off `lives`.
static void assignSlots(OpBuilder &builder, SmallVector<Life> &lives,
                        Device device) {
  llvm::sort(lives, [](const Life &a, const Life &b) {
    return a.getOrder() < b.getOrder();
  });
  SmallVector<int64_t> busyUntil;
  llvm::erase_if(lives, [&](Life &life) {
    if (!isResized(life.alloc))
      return false;
    auto *slot =
        llvm::find_if(busyUntil, [&](int64_t end) { return end < life.first; });
    if (slot == busyUntil.end())
      slot = &busyUntil.emplace_back();
    *slot = life.last;
    life.alloc.replaceAllUsesWith(
        SlotOp::create(builder, life.alloc.getLoc(), life.alloc.getType(),
                       slot - busyUntil.begin(), device)
            .getResult());
    return true;
  });
}

static void chooseTypicalOffsets(MutableArrayRef<Life> lives) {
  for (Life &life : lives) {
    int64_t bytes = life.alloc.getType().getByteSize().evaluate(
        [](StringRef) { return kTypicalDimension; });
    life.typicalBytes = llvm::alignTo(
        std::clamp<int64_t>(bytes, 1, kMaxTypicalBytes), kAlignment);
  }
  llvm::sort(lives, [](const Life &a, const Life &b) {
    return std::pair(b.typicalBytes, a.getOrder()) <
           std::pair(a.typicalBytes, b.getOrder());
  });
  for (auto [index, life] : llvm::enumerate(lives)) {
    SmallVector<std::pair<int64_t, int64_t>> taken;
    for (const Life &other : lives.take_front(index))
      if (life.isLiveWith(other))
        taken.emplace_back(other.typicalOffset, other.typicalBytes);
    llvm::sort(taken);
    for (auto [offset, bytes] : taken)
      if (offset < life.typicalOffset + life.typicalBytes)
        life.typicalOffset = std::max(life.typicalOffset, offset + bytes);
  }
}

/// The end of `place`, if it does not depend on the open dimensions.
static std::optional<int64_t> getFixedEnd(PlaceOp place) {
  std::optional<int64_t> bytes = place.getType().getByteSize().asConstant();
  if (!bytes || *bytes < 0 || *bytes > kMaxTypicalBytes ||
      !place.getAfter().empty())
    return std::nullopt;
  return place.getOffset() +
         llvm::alignTo(*bytes, getAlignment(place.getDevice()));
}

/// Replaces the buffers of one device.
static void plan(OpBuilder &builder, SmallVector<Life> lives, Device device) {
  assignSlots(builder, lives, device);
  chooseTypicalOffsets(lives);
  llvm::sort(lives, [](const Life &a, const Life &b) {
    return std::pair(a.typicalOffset, a.getOrder()) <
           std::pair(b.typicalOffset, b.getOrder());
  });

  for (auto [index, life] : llvm::enumerate(lives)) {
    int64_t offset = 0;
    SmallVector<Value> after;
    for (Life &below : MutableArrayRef(lives).take_front(index)) {
      if (!life.isLiveWith(below))
        continue;
      if (std::optional<int64_t> end = getFixedEnd(below.place))
        offset = std::max(offset, *end);
      else
        after.push_back(below.place);
    }
    life.place = PlaceOp::create(builder, life.alloc.getLoc(),
                                 life.alloc.getType(), offset, after, device);
    life.alloc.replaceAllUsesWith(life.place.getResult());
  }
}

namespace {
struct PlanMemory : sched::impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override {
    if (getOperation().isPrivate())
      return;
    mlir::Block &block = getOperation().front();
    auto builder = OpBuilder::atBlockBegin(&block);
    std::map<Device, SmallVector<Life>> livesByDevice;
    for (Life life : findLives(getOperation()))
      livesByDevice[life.alloc.getDevice()].push_back(life);
    for (auto &[device, lives] : livesByDevice)
      plan(builder, std::move(lives), device);
    for (AllocOp alloc : llvm::make_early_inc_range(block.getOps<AllocOp>()))
      alloc.erase();
  }
};
} // namespace
