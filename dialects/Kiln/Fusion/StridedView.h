//===- StridedView.h - Views as strides -----------------------------------===//

#ifndef KILN_DIALECTS_KILN_FUSION_STRIDEDVIEW_H
#define KILN_DIALECTS_KILN_FUSION_STRIDEDVIEW_H

#include "Kiln/IR/KilnOps.h"

#include <functional>
#include <memory>

namespace kiln {

/// Where each element of a tensor lies in a buffer, counted in elements.
struct StridedView {
  Dim offset;
  Shape sizes;
  /// Zero along an axis that repeats its element, or has only one.
  Shape strides;

  static StridedView getDense(ArrayRef<Dim> shape);

  /// The view that the op `view` makes of this one, unless it is a reshape that
  /// merges axes which are not adjacent in memory.
  std::optional<StridedView> apply(Operation *view) const;

  std::optional<StridedView> reshape(ArrayRef<Dim> shape) const;
  StridedView transpose(ArrayRef<int64_t> permutation) const;
  StridedView broadcast(ArrayRef<Dim> shape, ArrayRef<int64_t> axes) const;
  StridedView slice(int64_t axis, Dim start, Dim size, int64_t step = 1) const;

  /// The axes along which an element is repeated.
  SmallVector<int64_t> getRepeatedAxes() const;

  friend bool operator==(const StridedView &, const StridedView &) = default;
};

/// The views that lie between a tensor and the loops of the kernel that reads
/// it. It is a list that grows at the tensor's end, as a walk from a kernel's
/// result towards its inputs meets them.
class ViewPath {
public:
  using Step = std::function<std::optional<StridedView>(const StridedView &)>;

  /// The path that takes `step` first, and then this one.
  ViewPath after(Step step) const;
  ViewPath after(Operation *view) const;
  ViewPath afterBroadcast(ArrayRef<Dim> shape, ArrayRef<int64_t> axes) const;

  /// The path from the indices of `gather`, given the one from its result.
  ViewPath afterIndexing(GatherOp gather) const;

  std::optional<StridedView> apply(StridedView view) const;

  /// How the loops see a tensor of `shape` that is stored densely.
  std::optional<StridedView> applyToDense(ArrayRef<Dim> shape) const {
    return apply(StridedView::getDense(shape));
  }

  /// Whether `apply` succeeds on a view of `shape` whatever its strides are.
  bool acceptsAnyStrides(ArrayRef<Dim> shape) const;

private:
  struct Link {
    Step step;
    std::shared_ptr<const Link> next;
  };
  std::shared_ptr<const Link> first;
};

} // namespace kiln

#endif // KILN_DIALECTS_KILN_FUSION_STRIDEDVIEW_H
