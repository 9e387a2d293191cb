//===- LargeTensors.cpp - Rearranging a tensor without holding it twice ---===//
//
// A copy is halved until it is a tile of a few megabytes, mostly in the order
// of its source, and each tile again until it fits the inner cache.
//
//===----------------------------------------------------------------------===//

#include "kiln/Weights/LargeTensors.h"

#include "kiln/Support/MappedPages.h"

#include "llvm/Support/MathExtras.h"

#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

using namespace kiln;
using Axis = StridedCopy::Axis;

static constexpr int64_t kTileBytes = 4 << 20, kLeafBytes = 16 << 10;

/// The system maps megabytes of a file around each byte that is read, so a few
/// columns bring in all of their rows. A tile covers about this much at most.
static constexpr int64_t kTileSpanBytes = 32 << 20;

/// A tile has runs of at least this length on both sides, where it can.
static constexpr int64_t kLeastRunBytes = 256;

/// Going through a source in order writes many runs of the target at once, each
/// with a page that is partly filled. Beside runs this long that is little.
static constexpr int64_t kLongRunBytes = 64 << 10;

static int64_t getPageBytes() {
  static const int64_t bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

static int64_t countElements(const StridedCopy &copy) {
  int64_t count = 1;
  for (const Axis &axis : copy.axes)
    count *= axis.size;
  return count;
}

/// Puts the axes in the source's order, and leaves at least one.
static void normalize(StridedCopy &copy) {
  llvm::erase_if(copy.axes, [](const Axis &axis) { return axis.size == 1; });
  llvm::sort(copy.axes, [](const Axis &a, const Axis &b) {
    return a.fromStride > b.fromStride;
  });
  decltype(copy.axes) merged;
  for (Axis axis : copy.axes) {
    if (!merged.empty() &&
        merged.back().fromStride == axis.fromStride * axis.size &&
        merged.back().toStride == axis.toStride * axis.size)
      axis.size *= merged.pop_back_val().size;
    merged.push_back(axis);
  }
  if (merged.empty())
    merged.push_back({1, 1, 1});
  copy.axes = merged;
}

/// Calls `visit` with the two parts of `copy`, which is cut after `first` steps
/// of `axis`.
template <typename Visit>
static void cut(StridedCopy &copy, Axis &axis, int64_t first, Visit visit) {
  int64_t size = std::exchange(axis.size, first);
  visit();
  axis.size = size - first;
  copy.from += first * axis.fromStride;
  copy.to += first * axis.toStride;
  visit();
  axis.size = size;
  copy.from -= first * axis.fromStride;
  copy.to -= first * axis.toStride;
}

template <typename T>
static void copyLoops(T *__restrict to, const T *__restrict from,
                      ArrayRef<Axis> axes) {
  Axis outer = axes.front(), inner = axes.back();
  if (axes.size() > 2) {
    for (int64_t i = 0; i < outer.size; ++i)
      copyLoops(to + i * outer.toStride, from + i * outer.fromStride,
                axes.drop_front());
    return;
  }
  for (int64_t rows = axes.size() == 2 ? outer.size : 1, i = 0; i < rows; ++i) {
    T *out = to + i * outer.toStride;
    const T *in = from + i * outer.fromStride;
    if (inner.fromStride == 1 && inner.toStride == 1)
      std::memcpy(out, in, inner.size * sizeof(T));
    else
      for (int64_t j = 0; j < inner.size; ++j)
        out[j * inner.toStride] = in[j * inner.fromStride];
  }
}

template <typename T>
static void copyTileAs(Tensor &target, const Tensor &source,
                       StridedCopy &tile) {
  // How far a step stays from its neighbour on the side where they are closer.
  auto getSpan = [](const Axis &axis) {
    return (axis.size - 1) *
           std::min(std::max<int64_t>(std::abs(axis.fromStride), 1),
                    axis.toStride);
  };
  if (countElements(tile) * int64_t(sizeof(T)) > kLeafBytes) {
    Axis &widest = *std::ranges::max_element(tile.axes, {}, getSpan);
    return cut(tile, widest, int64_t(llvm::bit_ceil(uint64_t(widest.size)) / 2),
               [&] { copyTileAs<T>(target, source, tile); });
  }
  // Stores go in order, unless that makes the inner loop a few elements.
  decltype(tile.axes) axes = tile.axes;
  llvm::sort(axes, [](const Axis &a, const Axis &b) {
    return a.toStride > b.toStride;
  });
  if (axes.back().size < 8)
    std::swap(axes.back(), *std::ranges::max_element(axes, {}, &Axis::size));
  copyLoops<T>(target.getMutableValues<T>().data() + tile.to,
               source.getValues<T>().data() + tile.from, axes);
}

static void copyTile(Tensor &target, const Tensor &source, StridedCopy &tile) {
  int64_t width = getByteSize(source.getDType());
  auto *copyElements = width == 1   ? copyTileAs<uint8_t>
                       : width == 2 ? copyTileAs<uint16_t>
                       : width == 4 ? copyTileAs<uint32_t>
                                    : copyTileAs<uint64_t>;
  copyElements(target, source, tile);
}

/// The elements of the source that the outermost axis passes over.
static int64_t measureSpan(const StridedCopy &copy) {
  return copy.axes.front().size * copy.axes.front().fromStride;
}

/// Each axis is cut only at multiples of its number in `units`.
static void forEachTile(StridedCopy &copy, ArrayRef<int64_t> units,
                        int64_t width, function_ref<void()> visit) {
  if (countElements(copy) * width > kTileBytes ||
      (measureSpan(copy) * width > kTileSpanBytes &&
       copy.axes.front().size > units.front()))
    for (size_t i = 0; i < units.size(); ++i)
      if (Axis &axis = copy.axes[i]; axis.size > units[i])
        return cut(copy, axis,
                   llvm::divideCeilSigned(axis.size / 2, units[i]) * units[i],
                   [&] { forEachTile(copy, units, width, visit); });
  visit();
}

void kiln::copyStrided(Tensor &target, const Tensor &source, StridedCopy copy) {
  if (countElements(copy) == 0)
    return;
  normalize(copy);
  copyTile(target, source, copy);
}

/// Gives `advice` for the whole pages in [begin, end).
static void advise(uintptr_t begin, uintptr_t end, int advice) {
  begin = llvm::alignTo(begin, getPageBytes());
  end = llvm::alignDown(end, getPageBytes());
  if (begin < end) // NOLINTNEXTLINE(performance-no-int-to-ptr)
    madvise(reinterpret_cast<void *>(begin), end - begin, advice);
}

Tensor kiln::allocateTarget(DType type, ArrayRef<int64_t> shape,
                            bool growsByPages) {
  Tensor target(type, shape);
  auto begin = reinterpret_cast<uintptr_t>(target.getBytes().data());
  if (ownsLargeBlock(target))
    advise(begin, begin + target.getBytes().size(),
           growsByPages ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
  return target;
}

DrainedTensor::DrainedTensor(Tensor given) : value(std::move(given)) {
  // The first and last pages never reach 0, unless they are all the tensor's.
  if (ownsLargeBlock(value))
    unread.assign(value.getBytes().size() / getPageBytes() + 2,
                  int32_t(getPageBytes()));
}

void DrainedTensor::markRead(const StridedCopy &tile) {
  int64_t width = getByteSize(value.getDType()), pageBytes = getPageBytes();
  int64_t runBytes = width;
  ArrayRef<Axis> axes = tile.axes;
  for (; !axes.empty() && axes.back().fromStride * width == runBytes;
       axes = axes.drop_back())
    runBytes *= axes.back().size;

  auto data = reinterpret_cast<uintptr_t>(value.getBytes().data());
  uintptr_t base = llvm::alignDown(data, pageBytes);
  // Neighbouring pages go in one call.
  int64_t first = 0, end = 0;
  auto flush = [&] {
    advise(base + first * pageBytes, base + end * pageBytes, MADV_DONTNEED);
  };
  auto markRun = [&](int64_t at) {
    for (int64_t rest = runBytes; rest > 0;) {
      int64_t page = at / pageBytes;
      int64_t bytes = std::min(rest, (page + 1) * pageBytes - at);
      at += bytes;
      rest -= bytes;
      unread[page] -= int32_t(bytes);
      if (unread[page] != 0)
        continue;
      if (page != end) {
        flush();
        first = page;
      }
      end = page + 1;
    }
  };
  auto markRuns = [&](auto &self, ArrayRef<Axis> rest, int64_t at) -> void {
    if (rest.empty())
      return markRun(at);
    for (int64_t i = 0; i < rest.front().size; ++i)
      self(self, rest.drop_front(), at + i * rest.front().fromStride * width);
  };
  markRuns(markRuns, axes, int64_t(data - base) + tile.from * width);
  flush();
}

void DrainedTensor::copyTo(Tensor &target, StridedCopy copy) {
  if (countElements(copy) == 0)
    return;
  normalize(copy);
  int64_t width = getByteSize(value.getDType());
  SmallVector<int64_t> units;
  for (const Axis &axis : copy.axes) {
    int64_t step = std::min(std::abs(axis.fromStride), axis.toStride) * width;
    bool isKeptWhole =
        isShrinking() && axis.size * axis.toStride * width < kLongRunBytes;
    units.push_back(isKeptWhole ? axis.size
                                : llvm::divideCeilSigned(kLeastRunBytes, step));
  }
  forEachTile(copy, units, width, [&] {
    copyTile(target, value, copy);
    if (isShrinking())
      markRead(copy);
    else
      noteMemoryUse(std::max(countElements(copy), measureSpan(copy)) * width);
  });
}
