//===- TensorArrayOps.cpp - TF1's TensorArrays and stacks -----------------===//
//
// These change in place, behind a handle. The handle names one of the walk's
// cells, which holds the list of the moment. The "flow" that orders the ops
// carries nothing.
//
//===----------------------------------------------------------------------===//

#include "Regions.h"
#include "kiln/Builder/DataSizes.h"

namespace kiln::tf {

static const Object &getHandle(Node &node) {
  const Binding &handle = node.getBinding(0);
  if (!hasKind(handle, Object::Cell))
    fail("input 0 must be the handle of a TensorArray or stack, but is ",
         describeKind(handle));
  return *handle.object;
}

static Binding &getCell(Node &node, int cell) {
  std::map<int, Binding> &cells = node.getSite().walk.cells;
  auto it = cells.find(cell);
  if (it == cells.end())
    fail("its TensorArray or stack was made in a loop that has ended");
  return it->second;
}

static Binding &getList(Node &node) {
  return getCell(node, getHandle(node).cell);
}

static Expr getFlow(Node &node) {
  return node.getBuilder().splat({}, DType::F32, 0);
}

static std::optional<Shape> getDeclaredShape(Node &node) {
  std::optional<SmallVector<int64_t>> sizes = node.getShape("element_shape");
  return sizes ? std::optional(Shape(ArrayRef(*sizes))) : std::nullopt;
}

static ItemHint getHint(Node &node, StringRef type = "dtype") {
  const proto::Attr *attr = node.getSite().findAttr(type);
  return {getDeclaredShape(node),
          attr ? findDType(attr->type()) : std::nullopt};
}

//===----------------------------------------------------------------------===//
// TensorArrays
//===----------------------------------------------------------------------===//

/// The names of the gradients that a TensorArray of the scope may have.
static ArrayRef<StringRef> getGradientSources(Node &node) {
  return node.getSite().scope.plan.gradientSources;
}

/// The cells of its gradients follow its own. They are made now, since the op
/// that asks for one is usually inside a loop.
TF_IMPORTER(TensorArrayV3) {
  Walk &walk = node.getSite().walk;
  Binding list =
      makeBlankList(walk.builder, toSize(node.getScalar(0), "the length"),
                    getDeclaredShape(node));
  int first = walk.numCells;
  for (size_t i = 0, count = getGradientSources(node).size(); i <= count; ++i)
    walk.cells[walk.numCells++] = list;
  node.setOutput(1, getFlow(node));
  return makeObject({.kind = Object::Cell,
                     .cell = first,
                     .grows = node.getFlag("dynamic_size")});
}

TF_IMPORTER(TensorArrayGradV3) {
  const Object &handle = getHandle(node);
  if (handle.primal >= 0)
    fail("kiln does not have the second gradient of a TensorArray");
  ArrayRef<StringRef> sources = getGradientSources(node);
  int cell =
      handle.cell + 1 +
      int(llvm::find(sources, node.getString("source")) - sources.begin());
  Binding original = getList(node), &gradient = getCell(node, cell);
  if (hasKind(gradient, Object::BlankList) && hasKind(original, Object::List))
    gradient = makeZerosLike(original);
  else if (handle.grows && getLength(gradient) != getLength(original))
    gradient = resizeList(gradient, getLength(original));
  node.setOutput(1, getFlow(node));
  return makeObject(
      {.kind = Object::Cell, .cell = cell, .primal = handle.cell});
}

TF_IMPORTER(TensorArraySizeV3) {
  return convert(node.getBuilder().size(getLength(getList(node))), DType::I32);
}

TF_IMPORTER(TensorArrayReadV3) {
  return readItem(node.getSite().walk, getList(node), node.getScalar(1),
                  getHint(node));
}

TF_IMPORTER(TensorArrayGatherV3) {
  return gatherItems(getList(node), node.input(1), getHint(node));
}

TF_IMPORTER(TensorArrayConcatV3) {
  auto [joined, lengths] = concatItems(getList(node), getHint(node));
  return node.setOutputs({joined, lengths});
}

/// Writes to a gradient add up.
static Expr scatter(Node &node, Expr indices, Expr rows) {
  const Object &handle = getHandle(node);
  getList(node) = scatterItems(getList(node), indices, rows, handle.grows,
                               /*adds=*/handle.primal >= 0);
  return getFlow(node);
}

TF_IMPORTER(TensorArrayWriteV3) {
  Expr index = node.getScalar(1), item = node.input(2);
  if (getHandle(node).primal >= 0)
    return scatter(node, flatten(index), unsqueeze(item, {0}));
  getList(node) = setItem(getList(node), index, item, getHandle(node).grows);
  return getFlow(node);
}

TF_IMPORTER(TensorArrayScatterV3) {
  return scatter(node, node.input(1), node.input(2));
}

TF_IMPORTER(TensorArraySplitV3) {
  Expr rows = splitIntoItems(node.input(1), node.input(2));
  return scatter(node, iota(node.getBuilder(), rows.getDim(0)), rows);
}

//===----------------------------------------------------------------------===//
// Stacks
//===----------------------------------------------------------------------===//

TF_IMPORTER(StackV2) {
  Walk &walk = node.getSite().walk;
  walk.cells[walk.numCells] = makeBlankList(walk.builder, 0, {});
  return makeObject({.kind = Object::Cell, .cell = walk.numCells++});
}

TF_IMPORTER(StackPushV2) {
  Binding item = node.getSite().walk.dereference(node.getBinding(1));
  getList(node) = pushItem(getList(node), item);
  return item;
}

TF_IMPORTER(StackPopV2) {
  auto [rest, item] = popItem(getList(node), getHint(node, "elem_type"));
  getList(node) = rest;
  return item;
}

} // namespace kiln::tf
