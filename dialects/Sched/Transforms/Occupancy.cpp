//===- Occupancy.cpp - Which bytes are taken at which moments -------------===//

#include "Sched/Transforms/Occupancy.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/MathExtras.h"

using namespace kiln::sched;
using llvm::AddressRange;
using llvm::AddressRanges;

/// Bounds the search for one buffer, which keeps the planner near linear.
static constexpr int kMaxSkippedRanges = 256;

Occupancy::Occupancy(size_t momentCount)
    : leafCount(llvm::PowerOf2Ceil(momentCount)), nodes(2 * leafCount) {}

/// The lowest offset at which `bytes` meet none of `taken`.
static uint64_t findGap(llvm::ArrayRef<const AddressRanges *> taken,
                        uint64_t bytes) {
  uint64_t offset = 0;
  for (int skipped = 0; skipped < kMaxSkippedRanges;) {
    int before = skipped;
    for (const AddressRanges *ranges : taken) {
      const AddressRange *next = llvm::partition_point(
          *ranges, [&](AddressRange range) { return range.end() <= offset; });
      if (next != ranges->end() && next->start() < offset + bytes) {
        offset = next->end();
        ++skipped;
      }
    }
    if (skipped == before)
      return offset;
  }
  for (const AddressRanges *ranges : taken)
    offset = std::max(offset, std::prev(ranges->end())->end());
  return offset;
}

uint64_t Occupancy::takeLowest(size_t begin, size_t end, uint64_t bytes) {
  // The largest nodes within the moments, and the nodes above those.
  llvm::SmallVector<Node *, 32> inside, around;
  auto visit = [&](auto &self, size_t index, size_t first, size_t count) {
    if (first >= end || first + count <= begin)
      return;
    if (begin <= first && first + count <= end)
      return inside.push_back(&nodes[index]);
    around.push_back(&nodes[index]);
    self(self, 2 * index, first, count / 2);
    self(self, 2 * index + 1, first + count / 2, count / 2);
  };
  visit(visit, 1, 0, leafCount);

  llvm::SmallVector<const AddressRanges *, 64> taken;
  for (Node *node : around)
    taken.push_back(&node->always);
  for (Node *node : inside)
    taken.push_back(&node->sometimes);
  llvm::erase_if(taken, std::mem_fn(&AddressRanges::empty));
  uint64_t offset = findGap(taken, bytes);

  AddressRange range(offset, offset + bytes);
  for (Node *node : inside)
    node->always.insert(range);
  for (Node *node : llvm::concat<Node *>(inside, around))
    node->sometimes.insert(range);
  return offset;
}
