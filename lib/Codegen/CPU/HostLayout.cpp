//===- HostLayout.cpp - The arithmetic that places buffers ----------------===//

#include "HostLayout.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace kiln::codegen::cpu {

namespace {
/// Numbers the distinct starts and ends of the buffers of one device.
class Stacker {
public:
  Stacker(HostLayout &layout, Device device)
      : layout(layout), alignment(sched::getAlignment(device)) {}

  void add(sched::PlaceOp place);
  HostLayout::Offset findTop();

private:
  struct End {
    Value buffer;
    HostLayout::Offset start;
    Dim bytes;
    /// Whether some buffer lies above it.
    bool isCovered = false;
  };

  HostLayout::Offset getAbove(int64_t least, ArrayRef<size_t> below);

  HostLayout &layout;
  int64_t alignment;
  SmallVector<End, 0> ends;
  DenseMap<Value, size_t> endOfBuffer;
  std::map<std::pair<int64_t, SmallVector<size_t, 2>>, HostLayout::Offset>
      starts;
  DenseMap<std::pair<const HostLayout::Offset *, mlir::Type>, size_t> endOfKind;
};
} // namespace

/// The least offset from `least` on that is past the ends numbered `below`.
HostLayout::Offset Stacker::getAbove(int64_t least, ArrayRef<size_t> below) {
  HostLayout::Offset offset = {least, std::nullopt};
  SmallVector<const End *> open;
  for (size_t number : below) {
    End &end = ends[number];
    end.isCovered = true;
    std::optional<int64_t> bytes = end.bytes.asConstant();
    if (end.start.field || !bytes) {
      open.push_back(&end);
      continue;
    }
    // If this wraps, the plan refuses the call.
    uint64_t size = llvm::alignTo(std::max<int64_t>(*bytes, 0), alignment);
    offset.least = std::max(offset.least, int64_t(end.start.least + size));
  }
  if (!open.empty())
    offset.field = layout.fieldCount++;
  for (const End *end : open)
    layout.steps.push_back(
        {offset, end == open.front(), end->start, end->bytes, alignment});
  return offset;
}

void Stacker::add(sched::PlaceOp place) {
  auto below = llvm::map_to_vector<2>(
      place.getAfter(), [&](Value buffer) { return endOfBuffer.at(buffer); });
  llvm::sort(below);
  below.erase(llvm::unique(below), below.end());
  auto [known, isNewStart] = starts.try_emplace({place.getOffset(), below});
  HostLayout::Offset &start = known->second;
  if (isNewStart)
    start = getAbove(place.getOffset(), below);
  layout.starts[place] = start;

  auto [end, isNewEnd] =
      endOfKind.try_emplace({&start, place.getType()}, ends.size());
  if (isNewEnd)
    ends.push_back({place, start, place.getType().getByteSize()});
  endOfBuffer[place] = end->second;
  layout.twins[place] = ends[end->second].buffer;
}

HostLayout::Offset Stacker::findTop() {
  return getAbove(
      0, llvm::filter_to_vector(llvm::seq(ends.size()), [&](size_t number) {
        return !ends[number].isCovered;
      }));
}

HostLayout::HostLayout(mlir::func::FuncOp entry) {
  std::map<Device, Stacker> stackers;
  stackers.try_emplace(kHost, *this, kHost);
  for (sched::PlaceOp place : entry.getOps<sched::PlaceOp>())
    stackers.try_emplace(place.getDevice(), *this, place.getDevice())
        .first->second.add(place);
  for (auto &[device, stacker] : stackers)
    totals[device] = stacker.findTop();
}

} // namespace kiln::codegen::cpu
