//===- Lists.cpp - Lists of tensors, as one tensor ------------------------===//

#include "Lists.h"

#include "Kiln/IR/Constants.h"
#include "kiln/Builder/Ops.h"

using namespace kiln;
using namespace kiln::tf;

//===----------------------------------------------------------------------===//
// Whole lists
//===----------------------------------------------------------------------===//

Object tf::copyUnwatched(const Object &object) {
  if (object.watch) {
    if (object.watch->isStreamed)
      fail("a loop uses a list in two ways, which is a bug in kiln");
    object.watch->use = Watch::Other;
  }
  Object copy = object;
  copy.watch.reset();
  copy.update.reset();
  copy.isChanged = false;
  return copy;
}

static const Object &expectList(const Binding &list) {
  if (!isList(list))
    fail("the op needs a list, but is given ", describeKind(list));
  return *list.object;
}

static Binding getItems(const Binding &list) {
  return copyUnwatched(expectList(list)).parts.front();
}

static Builder &getBuilder(const Binding &list) {
  return getLeaves(expectList(list).parts.front()).front().getBuilder();
}

std::optional<Shape> tf::readItemShape(Expr shape) {
  if (shape.getRank() != 1)
    return std::nullopt;
  return shape.getBuilder().tryGetDims(shape);
}

Binding tf::makeBlankList(Builder &builder, Dim length,
                          std::optional<Shape> itemShape) {
  return makeObject({.kind = Object::BlankList,
                     .parts = {builder.splat({length, 0}, DType::F32, 0)},
                     .itemShape = std::move(itemShape)});
}

Binding tf::makeList(Binding items) {
  if (getLeaves(items).empty())
    fail("a list cannot hold ", describeKind(items));
  return makeObject({.kind = Object::List, .parts = {std::move(items)}});
}

Dim tf::getLength(const Binding &list) {
  return getBuilder(list).getFacts().simplify(
      getLeaves(getItems(list)).front().getDim(0));
}

std::optional<Shape> tf::getItemShape(const Binding &list) {
  const Object &object = expectList(list);
  if (Expr items = object.parts[0].tensor; items && object.kind == Object::List)
    return Shape(items.getShape().drop_front());
  return object.itemShape;
}

static Expr makeZeros(Dim count, Expr like, int64_t numDropped) {
  Shape shape = {count};
  llvm::append_range(shape, like.getShape().drop_front(numDropped));
  return like.getBuilder().splat(shape, like.getDType(), 0);
}

/// The items of `list`, which if it is blank are zeros like `item`.
static Binding getItemsLike(const Binding &list, const Binding &item) {
  if (!hasKind(list, Object::BlankList))
    return getItems(list);
  Dim length = getLength(list);
  return mapLeaves(item, [&](Expr leaf) { return makeZeros(length, leaf, 0); });
}

/// The items of `list`, which if it is blank are zeros as the model says.
static Binding getItemsAsHinted(const Binding &list, const ItemHint &hint) {
  if (!hasKind(list, Object::BlankList))
    return getItems(list);
  // Zeros of a type that is no tensor's are those that any sum ignores.
  if (!hint.type)
    return makeObject({});
  std::optional<Shape> shape = hint.shape, own = list.object->itemShape;
  if (!shape)
    shape = own;
  if (shape && own)
    for (auto [size, other] : llvm::zip(*shape, *own))
      size = size == -1 ? other : size;
  if (!shape || llvm::is_contained(*shape, Dim(-1)))
    fail("it reads a list that nothing has written, and whose items have no "
         "known shape; give the TensorArray an element_shape");
  shape->insert(shape->begin(), getLength(list));
  return getBuilder(list).splat(*shape, *hint.type, 0);
}

Expr tf::stackItems(const Binding &list, const ItemHint &hint) {
  Binding items = getItemsAsHinted(list, hint);
  if (!items.tensor)
    fail("the items of the list are not tensors");
  return items.tensor;
}

/// Applies `combine` to the leaves of two values that are alike.
static Binding zipLeaves(const Binding &a, const Binding &b,
                         function_ref<Expr(Expr, Expr)> combine) {
  Exprs others = getLeaves(b);
  if (getLeaves(a).size() != others.size())
    fail("the items of a list must be alike, but one is ", describeKind(a),
         " and another is ", describeKind(b), " with other parts");
  ArrayRef<Expr> rest = others;
  return mapLeaves(
      a, [&](Expr leaf) { return combine(leaf, rest.consume_front()); });
}

/// Requires each of `rows` to be like one of `items`.
static Expr fitRows(Expr rows, Expr items) {
  expectSameType(items, rows);
  Shape shape(items.getShape());
  shape.front() = rows.getDim(0);
  return conform(rows, shape, "the items of a list have one shape, so these");
}

Binding tf::sliceList(const Binding &list, Dim start, Dim count) {
  Object part = copyUnwatched(expectList(list));
  part.parts[0] = mapLeaves(part.parts[0], [&](Expr leaf) {
    Expr item = findRepeatedItem(leaf);
    return item ? repeatItem(item, count) : take(leaf, 0, start, count);
  });
  return makeObject(std::move(part));
}

Binding tf::concatLists(const Binding &first, const Binding &second) {
  Dim firstLength = getLength(first), secondLength = getLength(second);
  if (firstLength == 0 && !hasKind(second, Object::BlankList))
    return makeList(getItems(second));
  if (secondLength == 0)
    return sliceList(first, 0, firstLength);
  if (hasKind(first, Object::BlankList) && hasKind(second, Object::BlankList))
    return makeBlankList(getBuilder(first), firstLength + secondLength,
                         first.object->itemShape);
  auto fill = [](const Binding &list, Dim length, const Binding &other) {
    if (!hasKind(list, Object::BlankList))
      return getItems(list);
    return mapLeaves(getItems(other),
                     [&](Expr leaf) { return makeZeros(length, leaf, 1); });
  };
  return makeList(zipLeaves(
      fill(first, firstLength, second), fill(second, secondLength, first),
      [](Expr a, Expr b) { return concat({a, fitRows(b, a)}, 0); }));
}

Binding tf::resizeList(const Binding &list, Dim length) {
  Builder &builder = getBuilder(list);
  if (hasKind(list, Object::BlankList))
    return makeBlankList(builder, length,
                         copyUnwatched(*list.object).itemShape);
  Dim kept = builder.getFacts().simplify(minimum(length, getLength(list)));
  return makeList(mapLeaves(getItems(sliceList(list, 0, kept)), [&](Expr leaf) {
    if (kept == length)
      return leaf;
    return concat({leaf, makeZeros(length - kept, leaf, 1)}, 0);
  }));
}

//===----------------------------------------------------------------------===//
// One item
//===----------------------------------------------------------------------===//

/// Notes the first thing that a trip does to a list. Gives the watch, if there
/// is one and this is that.
static Watch *noteUse(const Binding &list, Watch::Use use) {
  const Object &object = expectList(list);
  Watch *watch = object.watch.get();
  if (!watch || object.isChanged || watch->use != Watch::None)
    return nullptr;
  watch->use = use;
  return watch;
}

/// Makes the list that `change` gives, unless the loop deals in rows.
static Binding changeList(const Binding &list, const Watch *watch,
                          function_ref<Binding(const Binding &)> change) {
  if (!watch)
    return change(list);
  Object object = *list.object;
  if (!watch->isStreamed) {
    object.watch.reset();
    object = *change(makeObject(std::move(object))).object;
  }
  object.watch = list.object->watch;
  object.isChanged = true;
  return makeObject(std::move(object));
}

/// Row `index` of each leaf, where that is known to be in range.
static Binding lookUpItem(const Binding &items, Expr index) {
  return mapLeaves(items, [&](Expr leaf) {
    if (Expr item = findRepeatedItem(leaf))
      return item;
    if (std::optional<Shape> known = leaf.getBuilder().tryGetDims(index))
      return view(take(leaf, 0, known->front(), 1),
                  leaf.getShape().drop_front());
    return lookUp(leaf, index, 0);
  });
}

Binding tf::getItem(const Binding &list, Expr index, const ItemHint &hint) {
  return lookUpItem(
      getItemsAsHinted(list, hint),
      checkIndices(index, getLength(list), /*allowNegative=*/false));
}

/// Makes `list` long enough for the integer `indices`.
static Binding growFor(const Binding &list, Expr indices) {
  Expr highest = convert(indices, DType::I64);
  if (highest.getRank() > 0)
    highest = reduceAll(Combiner::Max, highest);
  return resizeList(list, toCount(apply<MaxOp>(apply<MaxOp>(highest, -1) + 1,
                                               getLength(list))));
}

static Expr scatterRows(Expr items, Expr indices, Expr rows, bool adds) {
  return scatterND(items, unsqueeze(indices, {-1}), fitRows(rows, items),
                   adds ? std::optional(Combiner::Add) : std::nullopt);
}

Binding tf::setItem(const Binding &list, Expr index, const Binding &item,
                    bool grows) {
  Watch *watch = noteUse(list, Watch::Set);
  if (watch) {
    watch->item = item;
    watch->index = index;
    watch->grows = grows;
  }
  return changeList(list, watch, [&](const Binding &given) {
    Binding old = grows ? growFor(given, index) : given;
    Dim length = getLength(old);
    Expr position = checkIndices(index, length, /*allowNegative=*/false);
    Object result =
        *makeList(zipLeaves(getItemsLike(old, item), item,
                            [&](Expr items, Expr leaf) {
                              Expr row = fitRows(unsqueeze(leaf, {0}), items);
                              if (length == 1)
                                return row;
                              return items.getBuilder().create<ScatterOp>(
                                  items.getValue(),
                                  flatten(position).getValue(), row.getValue(),
                                  0, 0, CombinerAttr());
                            }))
             .object;
    if (hasKind(old, Object::BlankList) && item.tensor)
      result.update = {position, item.tensor};
    return makeObject(std::move(result));
  });
}

std::optional<Binding> tf::addSparseList(const Binding &a, const Binding &b) {
  const Binding &sparse = a.object->update ? a : b;
  const Binding &dense = a.object->update ? b : a;
  if (!sparse.object->update)
    return std::nullopt;
  auto [index, item] = *sparse.object->update;
  Expr items = conform(stackItems(dense, {}), stackItems(sparse, {}).getShape(),
                       "a list that is added to another");
  return makeList(items.getBuilder().create<ScatterOp>(
      items.getValue(), flatten(index).getValue(),
      fitRows(unsqueeze(item, {0}), items).getValue(), 0, 0,
      CombinerAttr::get(items.getValue().getContext(), Combiner::Add)));
}

Binding tf::pushItem(const Binding &list, const Binding &item) {
  Watch *watch = noteUse(list, Watch::Push);
  if (watch)
    watch->item = item;
  return changeList(list, watch, [&](const Binding &old) {
    return concatLists(old, makeList(mapLeaves(item, [](Expr leaf) {
                         return repeatItem(leaf, 1);
                       })));
  });
}

std::pair<Binding, Binding> tf::popItem(const Binding &list,
                                        const ItemHint &hint) {
  Watch *watch = noteUse(list, Watch::Pop);
  Binding item = watch ? watch->item : Binding();
  Binding rest = changeList(list, watch, [&](const Binding &old) {
    Builder &builder = getBuilder(old);
    Dim length = getLength(old);
    builder.requireAtMost(1, length, Message("it pops from an empty list"));
    item = lookUpItem(getItemsAsHinted(old, hint), builder.size(length - 1));
    if (watch && watch->isTrusted && hasKind(old, Object::List)) {
      watch->hasTrusted = true;
      item = zipLeaves(item, watch->initial.object->parts[0],
                       [](Expr leaf, Expr initial) {
                         Expr repeated = findRepeatedItem(initial);
                         return repeated ? repeated : leaf;
                       });
    }
    return sliceList(old, 0, length - 1);
  });
  return {rest, item};
}

//===----------------------------------------------------------------------===//
// Many items
//===----------------------------------------------------------------------===//

/// Whether a vector is known to be 0, 1, 2 and so on.
static bool isCounting(Expr indices) {
  if (std::optional<Shape> known = indices.getBuilder().tryGetDims(indices))
    return *known == Shape(ArrayRef(axisRange(0, std::ssize(*known))));
  Operation *op = indices.getValue().getDefiningOp();
  auto leavesAlone = [&](double identity) {
    std::optional<Tensor> operand = getSplatValue(op->getOperand(1));
    return operand && operand->getAsDouble(0) == identity;
  };
  while (op &&
         (isa<ConvertOp, ReshapeOp>(op) || (isa<AddOp>(op) && leavesAlone(0)) ||
          (isa<MulOp>(op) && leavesAlone(1)))) {
    if (getByteSize(getDType(op->getResult(0))) < 4)
      return false;
    op = op->getOperand(0).getDefiningOp();
  }
  return llvm::isa_and_present<IotaOp>(op);
}

Expr tf::gatherItems(const Binding &list, Expr indices, const ItemHint &hint) {
  expectRank(indices, 1, "the indices");
  Expr items = stackItems(list, hint);
  if (isCounting(indices) && indices.getBuilder().getFacts().isAtMost(
                                 indices.getDim(0), items.getDim(0)))
    return take(items, 0, 0, indices.getDim(0));
  return lookUp(items,
                checkIndices(indices, items.getDim(0), /*allowNegative=*/false),
                0);
}

Binding tf::scatterItems(const Binding &list, Expr indices, Expr rows,
                         bool grows, bool adds) {
  expectRank(indices, 1, "the indices");
  expectRankAtLeast(rows, 1, "the items");
  Builder &builder = rows.getBuilder();
  Dim count =
      builder.requireEqual(indices.getDim(0), rows.getDim(0),
                           Message("there are ", indices.getDim(0),
                                   " indices for ", rows.getDim(0), " items"));
  bool isBlank = hasKind(list, Object::BlankList);
  if ((isBlank || !adds) && isCounting(indices) &&
      (grows ? builder.getFacts().isAtMost(getLength(list), count)
             : builder.getFacts().isEqual(getLength(list), count)))
    return makeList(rows);

  Binding old = grows ? growFor(list, indices) : list;
  Dim length = getLength(old);
  return makeList(scatterRows(
      isBlank ? makeZeros(length, rows, 1) : stackItems(old, {}),
      checkIndices(indices, length, /*allowNegative=*/false), rows, adds));
}

std::pair<Expr, Expr> tf::concatItems(const Binding &list,
                                      const ItemHint &hint) {
  Expr items = stackItems(list, hint);
  if (items.getRank() < 2)
    fail("it cannot concatenate scalars; stack them instead");
  return {
      mergeAxes(items, 0, 2),
      repeatItem(items.getBuilder().size(items.getDim(1)), items.getDim(0))};
}

Expr tf::splitIntoItems(Expr x, Expr lengths) {
  expectRankAtLeast(x, 1, "the tensor");
  expectRank(lengths, 1, "the lengths");
  Builder &builder = x.getBuilder();
  Dim count = lengths.getDim(0);
  Dim each = floorDiv(x.getDim(0), maximum(count, 1));
  if (Expr length = findRepeatedItem(lengths))
    each = toCount(length);
  Message message("the items of a list have one shape, so it cannot split ",
                  x.getShape(), " into ", count, " pieces of these lengths");
  builder.requireEqual(count * each, x.getDim(0), message);
  builder.check(reduceAll(Combiner::Min, equal(lengths, each)), message);
  Shape shape = {count, each};
  llvm::append_range(shape, x.getShape().drop_front());
  return reshape(x, shape);
}
