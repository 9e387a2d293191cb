//===- Forms.cpp - Passes any value through a branch or loop --------------===//

#include "Lists.h"
#include "kiln/Builder/Ops.h"

#include "llvm/ADT/StringSet.h"

using namespace kiln;
using namespace kiln::tf;

static const llvm::StringSet<> &getDataSymbols(Builder &builder) {
  MLIRContext *context = builder.getEntry().getContext();
  return context->getLoadedDialect<KilnDialect>()->getSymbolNames();
}

Boundary::Boundary(Builder &builder)
    : builder(builder), numOuterSymbols(getDataSymbols(builder).size()) {}

void Boundary::enter() { block = builder.size(0).getValue().getParentBlock(); }

bool Boundary::isLocal(Dim size) const {
  SmallVector<StringRef> names;
  size.collectSymbols(names);
  return llvm::any_of(names, [&](StringRef name) {
    // Each is numbered by how many there were before it.
    size_t number = 0;
    return getDataSymbols(builder).contains(name) &&
           !name.rsplit('#').second.getAsInteger(10, number) &&
           number >= numOuterSymbols;
  });
}

bool Boundary::isLocal(Value value) const {
  return value.getParentBlock() == block;
}

/// The elements of what may be a shape, a size or a flag.
static std::optional<Shape> findElements(Expr x, const Boundary &boundary) {
  constexpr int64_t kMaxElements = 16;
  if (isFloat(x.getDType()) || x.getRank() > 1 ||
      product(x.getShape()).asConstant().value_or(INT64_MAX) > kMaxElements)
    return std::nullopt;
  std::optional<Shape> elements = x.getBuilder().tryGetDims(x);
  if (elements &&
      llvm::any_of(*elements, [&](Dim size) { return boundary.isLocal(size); }))
    return std::nullopt;
  return elements;
}

Form Form::describe(const Binding &value, const Boundary &boundary) {
  Form form;
  if (!value.tensor) {
    form.object = value.object ? value.object : makeObject({}).object;
    for (const Binding &part : form.object->parts)
      form.parts.push_back(describe(part, boundary));
    return form;
  }

  Expr x = value.tensor;
  form.type = x.getDType();
  for (Dim size : x.getShape())
    form.shape.push_back(boundary.isLocal(size) ? std::nullopt
                                                : std::optional(size));
  if (llvm::is_contained(form.shape, std::nullopt))
    return form;
  while (Expr item = findRepeatedItem(x)) {
    x = item;
    ++form.numRepeats;
  }
  if (boundary.isLocal(x.getValue()))
    form.elements = findElements(x, boundary);
  else
    form.outer = x;
  return form;
}

Form &Form::forgetValues() {
  outer = {};
  elements.reset();
  for (Form &part : parts)
    part.forgetValues();
  return *this;
}

static bool is(const Form &form, Object::Kind kind) {
  return form.object && form.object->kind == kind;
}

[[noreturn]] static void failToMerge(const Form &a, const Form &b) {
  auto name = [](const Form &form) {
    return form.object ? describeKind(form.object) : "a tensor";
  };
  fail("a branch or loop that is decided at run time cannot choose between ",
       name(a), " and ", name(a) == name(b) ? "another" : name(b));
}

Form Form::merge(const Form &a, const Form &b) {
  if (is(a, Object::Absent) || is(b, Object::Absent))
    return is(a, Object::Absent) ? b : a;
  if (is(a, Object::BlankList) && is(b, Object::List))
    return Form(b).forgetValues();
  if (is(b, Object::BlankList) && is(a, Object::List))
    return Form(a).forgetValues();
  if (!a.object != !b.object)
    failToMerge(a, b);

  Form form = a.parts.size() >= b.parts.size() ? a : b;
  if (!a.object) {
    if (a.outer.getValue() != b.outer.getValue() || a.elements != b.elements ||
        a.shape != b.shape || a.numRepeats != b.numRepeats)
      form.forgetValues();
    return form;
  }
  if (a.object->kind != b.object->kind || a.object->cell != b.object->cell ||
      a.object->variable != b.object->variable)
    failToMerge(a, b);
  for (auto [part, first, second] : llvm::zip(form.parts, a.parts, b.parts))
    part = merge(first, second);
  return form;
}

bool Form::isLessThan(const Form &other) const {
  if (!object)
    return false;
  if (is(*this, Object::Absent))
    return !is(other, Object::Absent);
  return (is(*this, Object::BlankList) && is(other, Object::List)) ||
         parts.size() < other.parts.size() ||
         llvm::any_of(
             llvm::zip(parts, other.parts),
             [](auto pair) {
               return std::get<0>(pair).isLessThan(std::get<1>(pair));
             });
}

/// Adds zeros for the leaves of `form`, whose first sizes are `leading`.
static void addZeros(Builder &builder, const Form &form, ArrayRef<Dim> leading,
                     Exprs &leaves) {
  for (const Form &part : form.parts)
    addZeros(builder, part, leading, leaves);
  if (form.object || form.isKnown())
    return;
  Shape shape(leading);
  for (std::optional<Dim> size : llvm::drop_begin(form.shape, leading.size()))
    shape.push_back(size.value_or(0));
  leaves.push_back(builder.splat(shape, form.type, 0));
}

void Form::flatten(Builder &builder, const Binding &value,
                   Exprs &leaves) const {
  if (!value || hasKind(value, Object::Absent))
    return addZeros(builder, *this, {}, leaves);
  if (value.tensor) {
    if (!isKnown())
      leaves.push_back(value.tensor);
    return;
  }
  Bindings given = copyUnwatched(*value.object).parts;
  if (hasKind(value, Object::BlankList) && is(*this, Object::List))
    return addZeros(builder, *this, given[0].tensor.getShape().drop_back(),
                    leaves);
  given.resize(parts.size());
  for (auto [part, own] : llvm::zip(parts, given))
    part.flatten(builder, own, leaves);
}

Binding Form::rebuild(Builder &builder, ArrayRef<Expr> &leaves,
                      std::optional<Dim> count) const {
  if (object && parts.empty())
    return object;
  if (object) {
    Object copy = *object;
    copy.watch.reset();
    copy.update.reset();
    for (auto [part, form] : llvm::zip(copy.parts, parts))
      part = form.rebuild(builder, leaves, count);
    return makeObject(std::move(copy));
  }
  if (!isKnown())
    return leaves.consume_front();

  Expr x = outer;
  if (!x) {
    x = std::ssize(shape) == numRepeats ? builder.size(elements->front())
                                        : builder.sizes(*elements);
    x = convert(x, type);
  }
  for (int64_t axis : llvm::reverse(llvm::seq(numRepeats)))
    x = repeatItem(x, *shape[axis]);
  return count ? repeatItem(x, *count) : x;
}
