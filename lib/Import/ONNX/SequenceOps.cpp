//===- SequenceOps.cpp - Sequences whose length is known ------------------===//
//
// Exporters use these for `unbind`, `chunk` and lists of tensors. A sequence
// exists only during the import.
//
//===----------------------------------------------------------------------===//

#include "OpTable.h"

using namespace kiln;
using namespace kiln::onnx;
using Sequence = SmallVector<Expr, 0>;

static Sequence getSequence(Node &node) {
  const std::optional<Sequence> &sequence = node.getBinding(0).sequence;
  if (!sequence)
    fail("input 0 must be a sequence, but is a tensor");
  return *sequence;
}

/// The position in input `index`, which may be at most `last`, its default.
static Expr *getPosition(Node &node, int64_t index, Sequence &sequence,
                         int64_t last) {
  int64_t given =
      node.hasInput(index) ? node.getNumber(index, "position") : last;
  int64_t position = given < 0 ? given + std::ssize(sequence) : given;
  if (position < 0 || position > last)
    fail("position ", given, " is out of range for a sequence of ",
         sequence.size(), " tensors");
  return sequence.begin() + position;
}

Binding onnx::importSequenceEmpty(Node &) { return Sequence(); }

Binding onnx::importSequenceConstruct(Node &node) {
  return Sequence(node.getInputs());
}

Binding onnx::importSequenceLength(Node &node) {
  return node.getBuilder().size(std::ssize(getSequence(node)));
}

Binding onnx::importSequenceAt(Node &node) {
  Sequence sequence = getSequence(node);
  return *getPosition(node, 1, sequence, std::ssize(sequence) - 1);
}

Binding onnx::importSequenceErase(Node &node) {
  Sequence sequence = getSequence(node);
  sequence.erase(getPosition(node, 1, sequence, std::ssize(sequence) - 1));
  return sequence;
}

Binding onnx::importSequenceInsert(Node &node) {
  Sequence sequence = getSequence(node);
  sequence.insert(getPosition(node, 2, sequence, std::ssize(sequence)),
                  node.input(1));
  return sequence;
}

Binding onnx::importConcatFromSequence(Node &node) {
  Sequence sequence = getSequence(node);
  int64_t axis = node.getInt("axis");
  if (node.getFlag("new_axis"))
    for (Expr &part : sequence)
      part = unsqueeze(part, axis);
  return concat(sequence, axis);
}

Binding onnx::importSplitToSequence(Node &node) {
  Expr x = node.input(0);
  int64_t axis = node.getInt("axis", 0);
  if (node.hasInput(1) && node.input(1).getRank() > 0)
    return Sequence(split(x, axis, node.getDims(1, "split")));

  constexpr int64_t kMaxParts = 1 << 16;
  Dim size = x.getDim(axis),
      part = node.hasInput(1) ? node.getDim(1, "split") : 1;
  // For `chunk`, the count is the same for all but the smallest sizes.
  Dim actual = ceilDiv(size, part);
  auto countAt = [&](int64_t value) {
    return actual.evaluate([&](StringRef) { return value; });
  };
  int64_t count = countAt(kMaxParts);
  if (count < 0 || count > kMaxParts || count != countAt(4 * kMaxParts))
    fail("cutting an axis of size ", size, " into parts of ", part,
         " must give a fixed number of them, at most ", kMaxParts,
         "; fix the open dimensions with --dim NAME=SIZE");
  node.getBuilder().requireEqual(actual, count,
                                 Message("an axis of size ", size, " gives ",
                                         actual, " parts, not ", count,
                                         "; fix the size with --dim"));
  Shape sizes(count, part);
  if (count > 0)
    sizes.back() = size - part * (count - 1);
  Sequence parts(split(x, axis, sizes));
  if (!node.hasInput(1) && !node.getFlag("keepdims", true))
    for (Expr &each : parts)
      each = squeeze(each, axis);
  return parts;
}
