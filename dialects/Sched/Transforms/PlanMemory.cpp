//===- PlanMemory.cpp - Packs buffers by lifetime -------------------------===//
//
// Buffers are placed largest first, each in the lowest gap that is free for its
// whole life. Symbolic sizes are placed as if every open dimension had a
// typical value, and only the resulting order is kept: at run time a buffer
// starts where the last one below it that shares some of its life ends. That is
// right for any sizes, and tight for sizes that grow in proportion.
//
//===----------------------------------------------------------------------===//

#include "Kiln/IR/Estimates.h"
#include "Sched/Transforms/Occupancy.h"
#include "Sched/Transforms/Passes.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/MathExtras.h"

#include <map>
#include <set>

namespace kiln::sched {
#define GEN_PASS_DEF_PLANMEMORY
#include "Sched/Transforms/Passes.h.inc"
} // namespace kiln::sched

using namespace kiln;
using namespace kiln::sched;
using mlir::func::FuncOp;

/// These keep sums of sizes from overflowing, however many buffers there are.
static constexpr double kMaxTypicalBytes = 0x1p38;
static constexpr int64_t kMaxFixedBytes = int64_t(1) << 60;

namespace {
struct Life {
  AllocOp alloc;
  /// The positions of the first and last ops that use it.
  int64_t first, last;
  /// Its place among the entry's buffers, which breaks ties.
  int64_t number = 0;
  bool isResized = false;
  uint64_t typicalBytes = 0, typicalOffset = 0;

  std::pair<int64_t, int64_t> getOrder() const { return {first, number}; }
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
  for (Operation *user : alloc->getUsers()) {
    cover(isa<RowOp>(user) ? user->getParentOp() : user);
    life.isResized |= isa<ResizeOp>(user);
  }
  // A buffer that is live outside a loop is live through all its trips.
  for (Operation *user : alloc->getUsers())
    for (Operation *op = user; !isa<FuncOp>(op); op = op->getParentOp())
      if (isa<sched::WhileOp, ForOp>(op) &&
          (life.first < positions.at(op).first ||
           life.last > positions.at(op).second))
        cover(op);
  return life;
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
          input->second.isResized ||
          llvm::count(launch.getInputs(), buffer) != 1 ||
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
  std::multimap<int64_t, int64_t> busyUntil;
  std::set<int64_t> free;
  llvm::erase_if(lives, [&](Life &life) {
    if (!life.isResized)
      return false;
    while (!busyUntil.empty() && busyUntil.begin()->first < life.first)
      free.insert(busyUntil.extract(busyUntil.begin()).mapped());
    int64_t slot = free.empty() ? std::ssize(busyUntil)
                                : free.extract(free.begin()).value();
    busyUntil.emplace(life.last, slot);
    life.alloc.replaceAllUsesWith(SlotOp::create(builder, life.alloc.getLoc(),
                                                 life.alloc.getType(), slot,
                                                 device)
                                      .getResult());
    return true;
  });
}

/// `lives` are in the order of their starts.
static void chooseTypicalOffsets(MutableArrayRef<Life> lives) {
  SmallVector<int64_t> starts;
  for (Life &life : lives) {
    starts.push_back(life.first);
    TensorType type = life.alloc.getType().getContents();
    double bytes =
        estimateCount(type.getShape()) * double(getByteSize(type.getDType()));
    life.typicalBytes = llvm::alignTo(
        uint64_t(std::clamp(bytes, 1.0, kMaxTypicalBytes)), kAlignment);
  }
  llvm::sort(lives, [](const Life &a, const Life &b) {
    return std::pair(b.typicalBytes, a.getOrder()) <
           std::pair(a.typicalBytes, b.getOrder());
  });
  // Two lives overlap only if one holds the other's start, so those will do as
  // the moments.
  Occupancy occupancy(starts.size());
  for (Life &life : lives)
    life.typicalOffset = occupancy.takeLowest(
        llvm::lower_bound(starts, life.first) - starts.begin(),
        llvm::upper_bound(starts, life.last) - starts.begin(),
        life.typicalBytes);
}

/// The end of `place`, if it does not depend on the open dimensions.
static std::optional<int64_t> getFixedEnd(PlaceOp place) {
  std::optional<int64_t> bytes = place.getType().getByteSize().asConstant();
  if (!bytes || *bytes < 0 || *bytes > kMaxFixedBytes - place.getOffset() ||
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

  // The highest buffer so far, from each position to the next. Any other that
  // is live there ends below it.
  std::map<int64_t, PlaceOp> highest = {{0, nullptr}};
  auto splitAt = [&](int64_t position) {
    auto next = highest.upper_bound(position);
    return highest.try_emplace(next, position, std::prev(next)->second);
  };
  for (Life &life : lives) {
    auto begin = splitAt(life.first), end = splitAt(life.last + 1);
    int64_t offset = 0;
    llvm::SmallSetVector<Value, 4> after;
    for (PlaceOp below :
         llvm::make_second_range(llvm::make_range(begin, end))) {
      if (!below)
        continue;
      if (std::optional<int64_t> fixed = getFixedEnd(below))
        offset = std::max(offset, *fixed);
      else
        after.insert(below);
    }
    begin->second =
        PlaceOp::create(builder, life.alloc.getLoc(), life.alloc.getType(),
                        offset, after.getArrayRef(), device);
    highest.erase(std::next(begin), end);
    life.alloc.replaceAllUsesWith(begin->second.getResult());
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
