//===- LargeTensors.h - Rearranging a tensor without holding it twice -----===//

#ifndef KILN_WEIGHTS_LARGETENSORS_H
#define KILN_WEIGHTS_LARGETENSORS_H

#include "kiln/Weights/Tensor.h"

#include <vector>

namespace kiln {

/// Whether `tensor` has megabytes of memory of its own, which no other shares.
bool ownsLargeBlock(const Tensor &tensor);

/// A box of elements to copy. Offsets and strides are in elements.
struct StridedCopy {
  struct Axis {
    int64_t size, fromStride, toStride;
  };
  SmallVector<Axis, 6> axes;
  int64_t from = 0, to = 0;
};

/// A tensor of which each element is read at most once. If nothing else shares
/// its memory, that is freed page by page as it is read.
class DrainedTensor {
public:
  explicit DrainedTensor(Tensor value);

  const Tensor &get() const { return value; }

  /// Whether reading it frees memory.
  bool isShrinking() const { return !unread.empty(); }

  /// Copies a box into `target`, in an order that suits the caches, and that
  /// lets the pages of `target` come into use as its own go.
  void copyTo(Tensor &target, StridedCopy copy);

private:
  void markRead(const StridedCopy &tile);

  Tensor value;
  /// The bytes that are still to be read in each page.
  std::vector<int32_t> unread;
};

/// Copies a box whose source may repeat, by strides of 0, and stays whole.
void copyStrided(Tensor &target, const Tensor &source, StridedCopy copy);

/// A tensor of zeros for copies to fill. Unless it is to grow only as fast as
/// its sources shrink, it gets huge pages, which are much quicker to fill.
Tensor allocateTarget(DType type, ArrayRef<int64_t> shape, bool growsByPages);

} // namespace kiln

#endif // KILN_WEIGHTS_LARGETENSORS_H
