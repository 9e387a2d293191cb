//===- ListOps.cpp - Tensor lists -----------------------------------------===//

#include "Regions.h"
#include "kiln/Builder/DataSizes.h"

namespace kiln::tf {

/// What the attribute `element_dtype` and the input `shape`, if any, say.
static ItemHint getHint(Node &node, std::optional<int64_t> shape) {
  ItemHint hint;
  if (shape)
    hint.shape = readItemShape(node.input(*shape));
  if (const proto::Attr *type = node.getSite().findAttr("element_dtype"))
    hint.type = findDType(type->type());
  return hint;
}

static Binding getValue(Node &node, int64_t index) {
  return node.getSite().walk.dereference(node.getBinding(index));
}

TF_IMPORTER(EmptyTensorList) {
  return makeBlankList(node.getBuilder(), 0, readItemShape(node.input(0)));
}

TF_IMPORTER(TensorListReserve) {
  return makeBlankList(node.getBuilder(),
                       toSize(node.getScalar(1), "the length"),
                       readItemShape(node.input(0)));
}

TF_IMPORTER(TensorListFromTensor) {
  expectRankAtLeast(node.input(0), 1, "the tensor");
  return makeList(node.input(0));
}

TF_IMPORTER(TensorListStack) {
  Expr items = stackItems(node.getBinding(0), getHint(node, 1));
  Shape shape(items.getShape());
  if (int64_t count = node.getInt("num_elements"); count >= 0)
    shape.front() = count;
  return conform(items, shape, "the list");
}

TF_IMPORTER(TensorListLength) {
  return convert(node.getBuilder().size(getLength(node.getBinding(0))),
                 DType::I32);
}

TF_IMPORTER(TensorListElementShape) {
  Builder &builder = node.getBuilder();
  std::optional<Shape> shape = getItemShape(node.getBinding(0));
  return convert(shape ? builder.sizes(*shape) : builder.size(-1),
                 node.getType("shape_type"));
}

TF_IMPORTER(TensorListGetItem) {
  return readItem(node.getSite().walk, node.getBinding(0), node.getScalar(1),
                  getHint(node, 2));
}

TF_IMPORTER(TensorListSetItem) {
  return setItem(node.getBinding(0), node.getScalar(1), getValue(node, 2),
                 node.getFlag("resize_if_index_out_of_bounds"));
}

TF_IMPORTER(TensorListPushBack) {
  return pushItem(node.getBinding(0), getValue(node, 1));
}

TF_IMPORTER(TensorListPopBack) {
  auto [rest, item] = popItem(node.getBinding(0), getHint(node, 1));
  node.setOutput(1, item);
  return rest;
}

TF_IMPORTER(TensorListResize) {
  return resizeList(node.getBinding(0),
                    toSize(node.getScalar(1), "the length"));
}

TF_IMPORTER(TensorListGather) {
  return gatherItems(node.getBinding(0), node.input(1), getHint(node, 2));
}

TF_IMPORTER(TensorListScatter) {
  // The second version takes a length, of which -1 means as long as needed.
  Dim length = node.getNumInputs() > 3 ? toCount(node.getScalar(3)) : 0;
  return scatterItems(makeBlankList(node.getBuilder(), length, {}),
                      node.input(1), node.input(0), /*grows=*/true);
}

TF_IMPORTER(TensorListScatterIntoExistingList) {
  return scatterItems(node.getBinding(0), node.input(2), node.input(1),
                      /*grows=*/true);
}

TF_IMPORTER(TensorListConcat) {
  bool hasShape = node.getNumInputs() > 1;
  auto [joined, lengths] = concatItems(
      node.getBinding(0),
      getHint(node, hasShape ? std::optional<int64_t>(1) : std::nullopt));
  return node.setOutputs({joined, lengths});
}

TF_IMPORTER(TensorListConcatLists) {
  return concatLists(node.getBinding(0), node.getBinding(1));
}

TF_IMPORTER(TensorListSplit) {
  return makeList(splitIntoItems(node.input(0), node.input(2)));
}

} // namespace kiln::tf
