//===- Forms.cpp - Values that leave a branch or go round a loop ----------===//

#include "Forms.h"

using namespace kiln;
using namespace kiln::onnx;

//===----------------------------------------------------------------------===//
// Forms
//===----------------------------------------------------------------------===//

/// A size that depends on data may mean nothing outside its region.
static Pattern dropDataSizes(Builder &builder, Pattern pattern) {
  for (std::optional<Dim> &size : pattern.sizes)
    if (size && builder.dependsOnData(*size))
      size.reset();
  return pattern;
}

bool Form::widenContent(Builder &builder, const Binding &content) {
  const Sequence *sequence = content.sequence.get();
  Kind other = !sequence              ? Kind::Tensor
               : sequence->isListed() ? Kind::List
                                      : Kind::Stack;
  SmallVector<Pattern, 1> others;
  if (other == Kind::Stack)
    others = {sequence->getPattern()};
  else
    for (Expr tensor : sequence ? sequence->tail : Exprs{content.tensor})
      others.push_back(Pattern::of(tensor));
  for (Pattern &pattern : others)
    pattern = dropDataSizes(builder, pattern);

  if (kind == Kind::Nothing) {
    kind = other;
    patterns = others;
    return true;
  }
  if ((kind == Kind::Tensor) != (other == Kind::Tensor))
    fail("a value cannot be a tensor on one path and a sequence on another");
  // Branches and loops themselves let the sizes of a lone tensor differ.
  if (kind == other && kind != Kind::Stack &&
      patterns.size() == others.size()) {
    if (kind == Kind::List)
      for (auto [pattern, next] : llvm::zip(patterns, others))
        pattern.widen(next);
    return false;
  }
  bool changed = std::exchange(kind, Kind::Stack) != Kind::Stack;
  patterns.append(others);
  for (const Pattern &next : llvm::drop_begin(patterns))
    changed |= patterns.front().widen(next);
  patterns.truncate(1);
  return changed;
}

bool Form::widen(Builder &builder, const Binding &value) {
  bool changed = value.optional && !std::exchange(isOptional, true);
  const Binding &content = value.optional ? value.optional->content : value;
  return (content && widenContent(builder, content)) || changed;
}

void Form::pack(Builder &builder, const Binding &value, Exprs &tensors) const {
  if (isOptional)
    tensors.push_back(value.optional ? value.optional->isPresent
                                     : builder.splat({}, DType::Bool, 1));
  const Binding &content = value.optional ? value.optional->content : value;
  if (kind == Kind::Stack) {
    Stack stack = (content ? *content.sequence : Sequence())
                      .toStack(builder, patterns.front());
    tensors.push_back(stack.rows);
    llvm::copy_if(stack.sizes, std::back_inserter(tensors),
                  [](Expr sizes) { return bool(sizes); });
  } else if (content) {
    tensors.append(content.tensor ? Exprs{content.tensor}
                                  : content.sequence->tail);
  } else {
    for (const Pattern &pattern : patterns) {
      Shape shape;
      for (std::optional<Dim> size : pattern.sizes)
        shape.push_back(size.value_or(0));
      tensors.push_back(builder.splat(shape, pattern.type, 0));
    }
  }
}

Binding Form::unpack(Builder &builder, ArrayRef<Expr> &tensors) const {
  Expr isPresent = isOptional ? tensors.consume_front() : Expr();
  Binding content;
  if (kind == Kind::Nothing) {
    isPresent = builder.splat({}, DType::Bool, 0);
  } else if (kind == Kind::Tensor) {
    content = tensors.consume_front();
  } else if (kind == Kind::List) {
    content = Sequence{.tail = Exprs(tensors.take_front(patterns.size()))};
    tensors = tensors.drop_front(patterns.size());
  } else {
    Stack stack = Stack::of(tensors.consume_front());
    for (auto [sizes, size] : llvm::zip(stack.sizes, patterns.front().sizes))
      if (!size)
        sizes = view(tensors.consume_front(), stack.getLength());
    content = Sequence{stack};
  }
  return isPresent ? OptionalValue{isPresent, content} : content;
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

namespace {
struct Retry : std::exception {
  explicit Retry(const CarriedValues *loop) : loop(loop) {}
  const CarriedValues *loop;
};
} // namespace

/// The `readHidden` of a slot's sequence, which also tells whose it is.
struct CarriedValues::Hidden {
  void operator()() const { loop->carryAndRetry(*slot); }

  const CarriedValues *loop;
  Slot *slot;
};

CarriedValues::CarriedValues(Builder &builder, ArrayRef<Binding> inits)
    : builder(builder) {
  for (const Binding &init : inits) {
    Slot &slot = slots.emplace_back(Slot{init});
    slot.form.widen(builder, init);
    slot.isAppendedTo = bool(init.sequence);
  }
}

void CarriedValues::retry() const { throw Retry(this); }

void CarriedValues::carryAndRetry(Slot &slot) const {
  slot.isAppendedTo = false;
  retry();
}

Bindings CarriedValues::settle(function_ref<Bindings()> buildLoop) {
  // Each retry has widened a form, which can happen only so often.
  while (true) {
    try {
      return buildLoop();
    } catch (const Retry &request) {
      if (request.loop != this)
        throw;
    }
  }
}

void CarriedValues::carryAll() {
  for (Slot &slot : slots)
    slot.isAppendedTo = false;
}

bool CarriedValues::hasRows() const {
  return llvm::any_of(slots,
                      [](const Slot &slot) { return slot.isAppendedTo; });
}

bool CarriedValues::carriesOnlyTensors() const {
  return llvm::all_of(slots, [](const Slot &slot) {
    return slot.isAppendedTo || slot.init.tensor;
  });
}

Exprs CarriedValues::packInits() const {
  Exprs tensors;
  for (const Slot &slot : slots)
    if (!slot.isAppendedTo)
      slot.form.pack(builder, slot.init, tensors);
  return tensors;
}

Bindings CarriedValues::enter(ArrayRef<Expr> state) {
  Bindings values;
  for (Slot &slot : slots)
    values.push_back(slot.isAppendedTo
                         ? Sequence{.readHidden = Hidden{this, &slot}}
                         : slot.form.unpack(builder, state));
  return values;
}

/// Whether tensors have one type and shape, which no trip can change.
static bool canBeRows(ArrayRef<Expr> tensors) {
  return llvm::all_of(tensors, [&](Expr x) {
    return getTensorType(x) == getTensorType(tensors.front()) &&
           llvm::none_of(x.getShape(), [&](Dim size) {
             return x.getBuilder().dependsOnData(size);
           });
  });
}

void CarriedValues::leave(ArrayRef<Binding> next, Trip &trip) {
  for (auto [slot, value] : llvm::zip_equal(slots, next)) {
    if (!slot.isAppendedTo) {
      if (slot.form.widen(builder, value))
        retry();
      slot.form.pack(builder, value, trip.carried);
      continue;
    }
    const Hidden *hidden =
        value.sequence ? value.sequence->readHidden.target<Hidden>() : nullptr;
    if (!hidden || hidden->slot != &slot || !canBeRows(value.sequence->tail))
      carryAndRetry(slot);
    slot.rowsPerTrip = std::ssize(value.sequence->tail);
    trip.rows.append(value.sequence->tail);
  }
}

/// `first`, and then a row of each of `stacks` in turn.
static Sequence appendRows(const Sequence &first, ArrayRef<Expr> stacks) {
  if (stacks.empty())
    return first;
  Builder &builder = stacks.front().getBuilder();
  Exprs columns =
      llvm::map_to_vector(stacks, [](Expr x) { return unsqueeze(x, 1); });
  Stack added = Stack::of(mergeAxes(concat(columns, 1), 0, 2));
  if (first.getLength() == 0)
    return {added};
  Pattern pattern = first.getPattern();
  pattern.widen(added.getPattern());
  return {stackTogether(builder, {first.toStack(builder, pattern), added},
                        pattern)};
}

Bindings CarriedValues::finish(ArrayRef<Expr> &results) const {
  Bindings values;
  for (const Slot &slot : slots)
    values.push_back(slot.isAppendedTo ? Binding()
                                       : slot.form.unpack(builder, results));
  for (auto [slot, value] : llvm::zip(slots, values))
    if (slot.isAppendedTo) {
      value =
          appendRows(*slot.init.sequence, results.take_front(slot.rowsPerTrip));
      results = results.drop_front(slot.rowsPerTrip);
    }
  return values;
}
