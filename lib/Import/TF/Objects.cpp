//===- Objects.cpp - Values that are not tensors --------------------------===//

#include "Objects.h"

#include "Lists.h"
#include "kiln/Builder/Ops.h"
#include "kiln/Support/Limits.h"

using namespace kiln;
using namespace kiln::tf;

Binding tf::makeObject(Object object) {
  object.depth = object.size = 1;
  for (const Binding &part : object.parts) {
    object.size += part.object ? part.object->size : 1;
    if (part.object)
      object.depth = std::max(object.depth, part.object->depth + 1);
  }
  if (object.depth > limits::kSyntaxDepth.most)
    fail("a list or optional value has ", limits::kSyntaxDepth.describe());
  if (object.size > limits::kParts.most)
    fail("a list or optional value has ", limits::kParts.describe());
  return std::make_shared<const Object>(std::move(object));
}

StringRef tf::describeKind(const Binding &value) {
  if (!value.object)
    return value.tensor ? "a tensor" : "no value";
  switch (value.object->kind) {
  case Object::Absent:
    return "a value from a branch that is not taken";
  case Object::Text:
    return "a string";
  case Object::Handle:
  case Object::Ref:
    return "a variable's handle";
  case Object::Cell:
    return "the handle of a TensorArray or stack";
  case Object::Optional:
  case Object::Tuple:
    return "an optional value";
  case Object::List:
  case Object::BlankList:
    return "a list";
  }
  llvm_unreachable("unknown kind");
}

bool tf::isSame(const Binding &a, const Binding &b) {
  return a.tensor.getValue() == b.tensor.getValue() && a.object == b.object;
}

Binding tf::mapLeaves(const Binding &value, function_ref<Expr(Expr)> change) {
  if (value.tensor)
    return change(value.tensor);
  if (!value.object || value.object->parts.empty())
    return value;
  Object copy = copyUnwatched(*value.object);
  for (Binding &part : copy.parts)
    part = mapLeaves(part, change);
  return makeObject(std::move(copy));
}

Exprs tf::getLeaves(const Binding &value) {
  Exprs leaves;
  mapLeaves(value, [&](Expr leaf) { return leaves.emplace_back(leaf); });
  return leaves;
}

Binding tf::makeZerosLike(const Binding &value) {
  if (Expr x = value.tensor)
    return x.getBuilder().splat(x.getShape(), x.getDType(), 0);
  if (!value.object || value.object->parts.empty())
    return value;
  Object zeros = copyUnwatched(*value.object);
  // An optional value stays one that has values.
  for (Binding &part :
       llvm::drop_begin(zeros.parts, zeros.kind == Object::Optional))
    part = makeZerosLike(part);
  return makeObject(std::move(zeros));
}

Binding tf::addValues(const Binding &a, const Binding &b) {
  if (a.tensor && b.tensor)
    return a.tensor + b.tensor;
  for (auto [zero, other] : {std::pair(&a, &b), std::pair(&b, &a)})
    if (hasKind(*zero, Object::Absent) || hasKind(*zero, Object::BlankList) ||
        (hasKind(*zero, Object::Optional) && zero->object->parts.size() == 1))
      return *other;
  if (!a.object || !hasKind(b, a.object->kind) || a.object->parts.empty() ||
      a.object->parts.size() != b.object->parts.size())
    fail("cannot add ", describeKind(a), " and ", describeKind(b));
  if (std::optional<Binding> sum = addSparseList(a, b))
    return *sum;
  Object sum = copyUnwatched(*a.object);
  for (auto [part, other] :
       llvm::zip(sum.parts, copyUnwatched(*b.object).parts))
    part = addValues(part, other);
  if (sum.kind == Object::Optional)
    sum.parts[0] =
        apply<MaxOp>(a.object->parts[0].tensor, b.object->parts[0].tensor);
  return makeObject(std::move(sum));
}

Expr tf::repeatItem(Expr item, Dim count) {
  Shape shape = {count};
  llvm::append_range(shape, item.getShape());
  return item.getBuilder().create<BroadcastOp>(item.getValue(), shape,
                                               ArrayRef<int64_t>{0});
}

Expr tf::findRepeatedItem(Expr items) {
  auto op = items.getValue().getDefiningOp<BroadcastOp>();
  if (!op || op.getAxes() != ArrayRef<int64_t>{0})
    return {};
  return {items.getBuilder(), op.getInput()};
}

Dim tf::toCount(Expr scalar) {
  Builder &builder = scalar.getBuilder();
  if (!isInteger(scalar.getDType()))
    fail("a size must be an integer, but has type ", scalar.getDType());
  std::optional<Shape> known = builder.tryGetDims(scalar);
  return known ? builder.getFacts().simplify(maximum(known->front(), 0))
               : builder.bindSize(scalar);
}
