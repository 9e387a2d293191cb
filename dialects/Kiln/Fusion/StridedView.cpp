//===- StridedView.cpp - Views as strides ---------------------------------===//

#include "Kiln/Fusion/StridedView.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace kiln;

StridedView StridedView::getDense(ArrayRef<Dim> shape) {
  StridedView view{0, Shape(shape), Shape(shape.size())};
  Dim stride = 1;
  for (size_t axis : llvm::reverse(llvm::seq(shape.size()))) {
    view.strides[axis] = shape[axis] == 1 ? 0 : stride;
    stride = stride * shape[axis];
  }
  return view;
}

std::optional<StridedView> StridedView::reshape(ArrayRef<Dim> shape) const {
  // The longest runs of axes that act as one, innermost first.
  struct Run {
    Dim size, stride;
  };
  SmallVector<Run> runs;
  for (auto [size, stride] : llvm::reverse(llvm::zip(sizes, strides))) {
    if (size == 1)
      continue;
    if (!runs.empty() && stride == runs.back().size * runs.back().stride)
      runs.back().size = runs.back().size * size;
    else
      runs.push_back({size, stride});
  }

  // Each new axis must lie within a run. The outermost takes all that are left,
  // since the two shapes have as many elements even where that is not provable.
  StridedView result{offset, Shape(shape), Shape(shape.size())};
  size_t run = 0;
  Dim covered = 1;
  for (size_t axis : llvm::reverse(llvm::seq(shape.size()))) {
    if (shape[axis] == 1 || runs.empty())
      continue;
    result.strides[axis] = runs[run].stride * covered;
    covered = covered * shape[axis];
    if (covered == runs[run].size && run + 1 < runs.size()) {
      ++run;
      covered = 1;
    }
  }
  if (run + 1 < runs.size())
    return std::nullopt;
  return result;
}

StridedView StridedView::transpose(ArrayRef<int64_t> permutation) const {
  return {offset, mlir::applyPermutation(ArrayRef(sizes), permutation),
          mlir::applyPermutation(ArrayRef(strides), permutation)};
}

StridedView StridedView::broadcast(ArrayRef<Dim> shape,
                                   ArrayRef<int64_t> axes) const {
  StridedView result{offset, Shape(shape), strides};
  for (int64_t axis : axes)
    result.strides.insert(result.strides.begin() + axis, 0);
  return result;
}

StridedView StridedView::slice(int64_t axis, Dim start, Dim size,
                               int64_t step) const {
  StridedView result = *this;
  result.offset = offset + start * strides[axis];
  result.sizes[axis] = size;
  result.strides[axis] = size == 1 ? 0 : strides[axis] * step;
  return result;
}

std::optional<StridedView> StridedView::apply(Operation *view) const {
  ArrayRef<Dim> shape = getShape(view->getResult(0));
  if (auto op = dyn_cast<TransposeOp>(view))
    return transpose(op.getPermutation());
  if (auto op = dyn_cast<BroadcastOp>(view))
    return broadcast(shape, op.getAxes());
  if (auto op = dyn_cast<SliceOp>(view)) {
    StridedView result = *this;
    for (auto [axis, start, step] :
         llvm::enumerate(op.getStarts(), op.getSteps()))
      result = result.slice(axis, start, shape[axis], step);
    return result;
  }
  assert(isa<ReshapeOp>(view) && "unknown view");
  return reshape(shape);
}

SmallVector<int64_t> StridedView::getRepeatedAxes() const {
  SmallVector<int64_t> axes;
  for (auto [axis, size, stride] : llvm::enumerate(sizes, strides))
    if (stride == 0 && size != 1)
      axes.push_back(axis);
  return axes;
}

ViewPath ViewPath::after(Step step) const {
  ViewPath path;
  path.first = std::make_shared<Link>(Link{std::move(step), first});
  return path;
}

ViewPath ViewPath::after(Operation *view) const {
  return after([view](const StridedView &from) { return from.apply(view); });
}

ViewPath ViewPath::afterBroadcast(ArrayRef<Dim> shape,
                                  ArrayRef<int64_t> axes) const {
  return after([shape = Shape(shape),
                axes = SmallVector<int64_t>(axes)](const StridedView &from) {
    return from.broadcast(shape, axes);
  });
}

ViewPath ViewPath::afterIndexing(GatherOp gather) const {
  int64_t indexRank = getRank(gather.getIndices()) - gather.getBatchRank();
  auto axes =
      llvm::to_vector(llvm::seq(gather.getBatchRank(), gather.getAxis()));
  llvm::append_range(axes,
                     llvm::seq(gather.getAxis() + indexRank, getRank(gather)));
  return afterBroadcast(getShape(gather), axes);
}

std::optional<StridedView> ViewPath::apply(StridedView view) const {
  std::optional<StridedView> result = std::move(view);
  for (const Link *link = first.get(); link && result; link = link->next.get())
    result = link->step(*result);
  return result;
}

bool ViewPath::acceptsAnyStrides(ArrayRef<Dim> shape) const {
  StridedView view{0, Shape(shape), {}};
  for (size_t axis : llvm::seq(shape.size()))
    view.strides.push_back(Dim::symbol(("\1stride" + Twine(axis)).str()));
  return apply(view).has_value();
}
