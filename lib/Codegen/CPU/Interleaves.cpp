//===- Interleaves.cpp - Planes to pixels ---------------------------------===//
//
// An image's few channels would fill little of a vector. If the inputs hold
// them as planes, vectors run along the pixels, and are shuffled together. A
// pixel may have room for more channels, which is then left as it is.
//
//===----------------------------------------------------------------------===//

#include "Generators.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace kiln::codegen::cpu {

static constexpr int64_t kMaxChannels = 4;
static constexpr int64_t kPixelsPerItem = 512;

/// The distance between the output's pixels, or 0 if that is not constant.
static int64_t getPixelStride(const NestEmitter &n) {
  Int stride = n.e.getSize(n.nest.output.strides[n.nest.parallelCount - 2]);
  return stride.asConstant().value_or(0);
}

bool interleaves(const NestEmitter &n) {
  int64_t channelLoop = n.nest.parallelCount - 1, pixelLoop = channelLoop - 1;
  std::optional<int64_t> channels = n.sizes[channelLoop].asConstant();
  if (!n.nest.reductions.empty() || pixelLoop < 0 || !channels ||
      *channels > kMaxChannels || *channels < 2 ||
      !n.nest.output.isContiguousAlong(channelLoop))
    return false;
  int64_t room = getPixelStride(n);
  if (room < *channels || room > kMaxChannels)
    return false;
  return llvm::all_of(n.nest.result.inputs, [&](const Stage::Input &input) {
    return !input.memory || !input.memory->dependsOn(pixelLoop) ||
           input.memory->isContiguousAlong(pixelLoop);
  });
}

/// The `index`-th vector of pixels that have `count` elements each, the first
/// of which are from `planes`.
static Value shuffleTogether(NestEmitter &n, ArrayRef<Value> planes,
                             int64_t count, int64_t index) {
  Value result = planes.front();
  for (int64_t plane : llvm::seq<int64_t>(1, std::ssize(planes))) {
    SmallVector<int64_t> order;
    for (int64_t lane : llvm::seq(n.width)) {
      int64_t element = index * n.width + lane;
      order.push_back(element % count == plane ? n.width + element / count
                      : plane == 1             ? element / count
                                               : lane);
    }
    result = mlir::vector::ShuffleOp::create(n.e, result, planes[plane], order);
  }
  return result;
}

static void storePixels(NestEmitter &n, ArrayRef<Value> planes, Value address) {
  KernelEmitter &e = n.e;
  Type type = getMachineType(n.nest.output.getElementType());
  int64_t room = getPixelStride(n);
  for (int64_t index : llvm::seq(room)) {
    Value vector = shuffleTogether(n, planes, room, index);
    Value pointer = e.advance(address, type, index * n.width);
    if (room == std::ssize(planes)) {
      e.store(vector, pointer);
      continue;
    }
    SmallVector<bool> isChannel;
    for (int64_t lane : llvm::seq(n.width))
      isChannel.push_back((index * n.width + lane) % room < std::ssize(planes));
    Value mask = e.getConstant(e.getBoolVectorAttr(isChannel));
    mlir::LLVM::MaskedStoreOp::create(e, vector, pointer, mask,
                                      type.getIntOrFloatBitWidth() / 8);
  }
}

void generateInterleaves(NestEmitter &n) {
  KernelEmitter &e = n.e;
  int64_t channelLoop = n.nest.parallelCount - 1, pixelLoop = channelLoop - 1;
  int64_t channels = *n.sizes[channelLoop].asConstant();
  Int pixels = n.sizes[pixelLoop];

  auto emitVector = [&](ArrayRef<Point> points, ValueRange) {
    Point point = points.front();
    Value address = n.getAddress(n.nest.output, point.indices);
    Values planes;
    for (int64_t channel : llvm::seq(channels)) {
      point.indices[channelLoop] = channel;
      if (point.lanes.isFull())
        planes.push_back(splat(
            e, n.evaluate(n.nest.result, point, {}, nullptr)[0], n.width));
      else
        n.storeResult(point, {});
    }
    if (!planes.empty())
      storePixels(n, planes, address);
    return Values();
  };
  SmallVector<Int> grid(ArrayRef(n.sizes).take_front(pixelLoop));
  grid.push_back(ceilDiv(pixels, kPixelsPerItem));
  Int cycles = ceilDiv(min(pixels, kPixelsPerItem), n.width) * channels *
               (n.estimateCycles() + channels);
  e.forEachItem(grid, cycles, [&](ArrayRef<Int> item) {
    SmallVector<Int> indices(item);
    indices.push_back(0);
    Int begin = item.back() * kPixelsPerItem;
    n.forEachVector(indices, pixelLoop,
                    {begin, min(begin + kPixelsPerItem, pixels)}, 1, {},
                    emitVector);
  });
}

} // namespace kiln::codegen::cpu
