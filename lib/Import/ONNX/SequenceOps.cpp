//===- SequenceOps.cpp - Sequences and optional values --------------------===//
//
// Exporters use these for `unbind`, `chunk` and lists of tensors.
//
//===----------------------------------------------------------------------===//

#include "Forms.h"
#include "OpTable.h"
#include "Subgraphs.h"
#include "kiln/Builder/DataSizes.h"

using namespace kiln;
using namespace kiln::onnx;

static const Sequence &getSequence(Node &node) {
  const Binding &value = node.getBinding(0);
  if (!value.sequence)
    fail("input 0 must be a sequence, but is ", value.describe());
  return *value.sequence;
}

static Stack toStack(Node &node, const Sequence &sequence) {
  return sequence.toStack(node.getBuilder(), sequence.getPattern());
}

Binding onnx::importSequenceEmpty(Node &) { return Sequence(); }

Binding onnx::importSequenceConstruct(Node &node) {
  return Sequence{.tail = node.getInputs()};
}

Binding onnx::importSequenceLength(Node &node) {
  return node.getBuilder().size(getSequence(node).getLength());
}

//===----------------------------------------------------------------------===//
// Ops at a position
//===----------------------------------------------------------------------===//

/// Which element of the tail the input `index` names, if that is known. The end
/// is a position too if `allowsEnd`. Without the input, it is the last
/// position.
static std::optional<int64_t> findInTail(Node &node, int64_t index,
                                         bool allowsEnd) {
  const Sequence &sequence = getSequence(node);
  int64_t count = std::ssize(sequence.tail), last = count - !allowsEnd;
  if (!node.hasInput(index) && last >= 0)
    return last;
  std::optional<Dim> given =
      node.hasInput(index) ? findFormula(node.getScalar(index)) : Dim(-1);
  if (!given || !given->isConstant()) {
    // No position is in range, and an empty list could not be stacked either.
    if (sequence.isListed() && count == 0)
      given = 0;
    else
      return std::nullopt;
  }
  int64_t number = given->getConstantTerm();
  int64_t position = number < 0 ? number + count : number;
  if (!sequence.isListed())
    return number < 0 && position >= 0 ? std::optional(position) : std::nullopt;
  Message message("position ", number, " is out of range for a sequence of ",
                  count, " tensors");
  node.getBuilder().requireAtMost(0, position, message);
  node.getBuilder().requireAtMost(position, last, message);
  return position;
}

/// The same at run time, as an i64 scalar that counts from the front.
static Expr getPosition(Node &node, int64_t index, bool allowsEnd) {
  Builder &builder = node.getBuilder();
  Dim length = getSequence(node).getLength();
  Expr given = node.hasInput(index) ? convert(node.getScalar(index), DType::I64)
                                    : builder.size(-1);
  Expr position = where(given < 0, given + length, given);
  builder.check((position >= 0) & (position < length + int64_t(allowsEnd)),
                Message("position ", given.getValue(),
                        " is out of range for a sequence of ", length,
                        " tensors"));
  return position;
}

Binding onnx::importSequenceAt(Node &node) {
  const Sequence &sequence = getSequence(node);
  if (std::optional<int64_t> position = findInTail(node, 1, false))
    return sequence.tail[*position];
  return toStack(node, sequence).getElement(getPosition(node, 1, false));
}

Binding onnx::importSequenceErase(Node &node) {
  Sequence sequence = getSequence(node);
  if (std::optional<int64_t> position = findInTail(node, 1, false)) {
    sequence.tail.erase(sequence.tail.begin() + *position);
    return sequence;
  }
  Expr position = getPosition(node, 1, false);
  Expr kept = iota(node.getBuilder(), maximum(sequence.getLength() - 1, 0));
  return Sequence{
      toStack(node, sequence).select(where(kept < position, kept, kept + 1))};
}

Binding onnx::importSequenceInsert(Node &node) {
  Sequence sequence = getSequence(node);
  if (std::optional<int64_t> position = findInTail(node, 2, true)) {
    sequence.tail.insert(sequence.tail.begin() + *position, node.input(1));
    return sequence;
  }
  Expr position = getPosition(node, 2, true);
  Dim last = sequence.getLength();
  sequence.tail.push_back(node.input(1));
  Expr place = iota(node.getBuilder(), last + 1);
  Expr source = where(place < position, place, place - 1);
  return Sequence{toStack(node, sequence)
                      .select(where(equal(place, position), last, source))};
}

//===----------------------------------------------------------------------===//
// To and from a tensor
//===----------------------------------------------------------------------===//

Binding onnx::importConcatFromSequence(Node &node) {
  Builder &builder = node.getBuilder();
  const Sequence &sequence = getSequence(node);
  int64_t axis = node.getInt("axis");
  bool isNew = node.getFlag("new_axis");
  builder.requireAtMost(1, sequence.getLength(),
                        Message("there is nothing to concatenate"));
  if (sequence.isListed()) {
    Exprs parts = sequence.tail;
    for (Expr &part : parts)
      part = isNew ? unsqueeze(part, axis) : part;
    return concat(parts, axis);
  }

  auto [rows, sizes] = toStack(node, sequence);
  axis = resolveAxis(axis, rows.getRank() - !isNew);
  for (int64_t other : llvm::seq(std::ssize(sizes))) {
    if (!sizes[other] || (other == axis && !isNew))
      continue;
    Expr least = reduceAll(Combiner::Min, sizes[other]);
    Expr most = reduceAll(Combiner::Max, sizes[other]);
    builder.check(equal(least, most),
                  Message("cannot concatenate tensors whose axis ", other,
                          " has sizes from ", least.getValue(), " to ",
                          most.getValue()));
    rows = take(rows, other + 1, 0, builder.bindSize(most));
  }
  rows = moveAxis(rows, 0, axis);
  if (isNew)
    return rows;
  Expr joined = mergeAxes(rows, axis, 2);
  if (!sizes[axis])
    return joined;
  Expr place = iota(builder, rows.getDim(axis + 1));
  return lookUp(joined, findTrue(flatten(place < unsqueeze(sizes[axis], 1))),
                axis);
}

/// Parts of `x` with a vector of `sizes`, none above `largest`.
static Sequence splitUnevenly(Expr x, int64_t axis, Expr sizes, Dim largest) {
  Expr starts = unsqueeze(cumulate(Combiner::Add, sizes, 0, true, false), 1);
  Expr parts = lookUp(x, starts + iota(x.getBuilder(), largest), axis);
  Stack stack = Stack::of(moveAxis(parts, axis, 0));
  stack.sizes[axis] = sizes;
  return {stack};
}

static Sequence splitBySizes(Node &node, Expr x, int64_t axis) {
  Builder &builder = node.getBuilder();
  expectRank(node.input(1), 1, "split");
  if (builder.tryGetDims(node.input(1)) ||
      (node.input(1).getDim(0).isConstant() &&
       builder.getFacts().isAtMost(node.input(1).getDim(0), kMaxListed))) {
    std::optional<Shape> known = findFormulas(node.input(1));
    return {.tail = split(x, axis,
                          known ? *known : toSizes(node.input(1), "split"))};
  }
  Expr sizes = convert(node.input(1), DType::I64);
  Expr total = reduceAll(Combiner::Add, sizes);
  Expr isValid =
      reduceAll(Combiner::Min, (sizes >= 0) & (sizes <= x.getDim(axis)));
  builder.check(isValid & equal(total, x.getDim(axis)),
                Message("cannot split an axis of size ", x.getDim(axis),
                        " into parts that are negative, or add up to ",
                        total.getValue()));
  return splitUnevenly(x, axis, sizes,
                       builder.bindSize(reduceAll(Combiner::Max, sizes)));
}

Binding onnx::importSplitToSequence(Node &node) {
  Builder &builder = node.getBuilder();
  Expr x = node.input(0);
  int64_t axis = x.resolveAxis(node.getInt("axis", 0));
  if (node.hasInput(1) && node.input(1).getRank() > 0)
    return splitBySizes(node, x, axis);

  constexpr int64_t kMaxParts = 1 << 16;
  Dim size = x.getDim(axis);
  Dim part = node.hasInput(1) ? toSize(node.getScalar(1), "split") : 1;
  builder.requireAtMost(minimum(size, 1), part,
                        Message("cannot split an axis into empty parts"));
  bool dropsAxis = !node.hasInput(1) && !node.getFlag("keepdims", true);
  // For `chunk`, the count is the same for all but the smallest sizes.
  Dim actual = ceilDiv(size, part);
  auto countAt = [&](int64_t value) {
    return actual.evaluate([&](StringRef) { return value; });
  };
  int64_t count = countAt(kMaxParts);
  SmallVector<StringRef> ofSize, ofBoth;
  size.collectSymbols(ofSize);
  (size * part).collectSymbols(ofBoth);
  bool isFixed = count >= 0 && count <= kMaxParts &&
                 count == countAt(4 * kMaxParts) &&
                 ofBoth.size() == ofSize.size();
  if (part == 1 && (!size.isConstant() || count > kMaxListed)) {
    Expr rows = moveAxis(x, axis, 0);
    return Sequence{Stack::of(dropsAxis ? rows : unsqueeze(rows, axis + 1))};
  }
  if (!isFixed) {
    Expr rest = size - iota(builder, actual) * part;
    return splitUnevenly(x, axis, apply<MinOp>(rest, part),
                         minimum(part, size));
  }

  builder.requireEqual(actual, count,
                       Message("an axis of size ", size, " gives ", actual,
                               " parts, not ", count,
                               "; fix the size with --dim"));
  Shape sizes(count, part);
  if (count > 0)
    sizes.back() = size - part * (count - 1);
  Exprs parts = split(x, axis, sizes);
  for (Expr &each : parts)
    each = dropsAxis ? squeeze(each, axis) : each;
  return Sequence{.tail = parts};
}

//===----------------------------------------------------------------------===//
// SequenceMap
//===----------------------------------------------------------------------===//

Binding onnx::importSequenceMap(Node &node) {
  Builder &builder = node.getBuilder();
  const proto::Graph &body = getSubgraph(node, "body", node.getNumOutputs());
  Positions wanted = getWanted(node, 0);

  Dim length = getSequence(node).getLength();
  Bindings inputs;
  bool isListed = true;
  for (int64_t i : llvm::seq(node.getNumInputs())) {
    const Binding &input = inputs.emplace_back(node.getBinding(i));
    if (!input.sequence)
      continue;
    Dim other = input.sequence->getLength();
    length = builder.requireEqual(length, other,
                                  Message("the sequences must be as long, but "
                                          "have ",
                                          length, " and ", other, " tensors"));
    isListed &= input.sequence->isListed();
  }
  // Appends what the body makes of one element of each input to `outputs`.
  auto map = [&](MutableArrayRef<Sequence> outputs,
                 function_ref<Expr(const Sequence &)> get) {
    Bindings arguments;
    for (const Binding &input : inputs)
      arguments.push_back(input.sequence ? get(*input.sequence) : input);
    for (auto [output, result] :
         llvm::zip(outputs, node.importSubgraph(body, arguments, wanted))) {
      if (!result.tensor)
        fail("its body must give tensors, but gives ", result.describe());
      output.tail.push_back(result.tensor);
    }
  };

  Bindings outputs(wanted.size(), Sequence());
  if (isListed || length == 0) {
    SmallVector<Sequence, 0> lists(wanted.size());
    for (int64_t i : llvm::seq(length.getConstantTerm()))
      map(lists, [&](const Sequence &input) { return input.tail[i]; });
    outputs.assign(lists.begin(), lists.end());
  } else {
    for (Binding &input : inputs)
      if (input.sequence)
        input = Sequence{toStack(node, *input.sequence)};
    CarriedValues carried(builder, outputs);
    auto importTrip = [&](ArrayRef<Expr> state, ArrayRef<Expr> position) {
      SmallVector<Sequence, 0> next;
      for (const Binding &list : carried.enter(state))
        next.push_back(*list.sequence);
      map(next, [&](const Sequence &input) {
        return toStack(node, input).getElement(position.front());
      });
      Trip trip;
      carried.leave(Bindings(next.begin(), next.end()), trip);
      return trip;
    };
    outputs = carried.settle([&] {
      Exprs results = scan(builder, length, carried.packInits(),
                           iota(builder, length), importTrip);
      ArrayRef<Expr> rest = results;
      return carried.finish(rest);
    });
  }
  return setOutputs(node, wanted, outputs);
}

//===----------------------------------------------------------------------===//
// Optional values
//===----------------------------------------------------------------------===//

Binding onnx::importOptional(Node &node) {
  if (node.hasInput(0))
    return node.getBinding(0);
  return OptionalValue{node.getBuilder().splat({}, DType::Bool, 0), {}};
}

Binding onnx::importOptionalHasElement(Node &node) {
  if (node.hasInput(0) && node.getBinding(0).optional)
    return node.getBinding(0).optional->isPresent;
  return node.getBuilder().splat({}, DType::Bool, node.hasInput(0));
}

Binding onnx::importOptionalGetElement(Node &node) {
  const Binding &value = node.getBinding(0);
  if (!value.optional)
    return value;
  Message message("the optional value is empty");
  const auto &[isPresent, content] = *value.optional;
  node.getBuilder().requireEqual(bool(content), 1, message);
  node.getBuilder().check(isPresent, message);
  return content;
}
