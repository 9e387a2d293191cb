//===- Sequence.cpp - Sequences and optional values -----------------------===//

#include "Sequence.h"

#include "kiln/Builder/SizeLimits.h"

using namespace kiln;
using namespace kiln::onnx;

Binding::Binding(Sequence sequence)
    : sequence(std::make_shared<Sequence>(std::move(sequence))) {}

Binding::Binding(OptionalValue optional)
    : optional(std::make_shared<OptionalValue>(std::move(optional))) {}

Pattern Pattern::of(Expr tensor) {
  return {tensor.getDType(),
          llvm::to_vector_of<std::optional<Dim>>(tensor.getShape())};
}

bool Pattern::widen(const Pattern &other) {
  if (type != other.type || sizes.size() != other.sizes.size())
    fail("tensors that are told apart only at run time must agree in element "
         "type and rank, but are ",
         type, " of rank ", sizes.size(), " and ", other.type, " of rank ",
         other.sizes.size(), "; fix what decides between them with --dim or ",
         "--const");
  bool changed = false;
  for (auto [size, otherSize] : llvm::zip(sizes, other.sizes))
    if (size && size != otherSize) {
      size.reset();
      changed = true;
    }
  return changed;
}

//===----------------------------------------------------------------------===//
// Stacks
//===----------------------------------------------------------------------===//

Pattern Stack::getPattern() const {
  Pattern pattern = Pattern::of(rows);
  pattern.sizes.erase(pattern.sizes.begin());
  for (auto [size, each] : llvm::zip(pattern.sizes, sizes))
    if (each)
      size.reset();
  return pattern;
}

Expr Stack::getElement(Expr position) const {
  Builder &builder = rows.getBuilder();
  Expr element = lookUp(rows, position, 0);
  for (int64_t axis : llvm::seq(element.getRank()))
    if (sizes[axis])
      element = take(element, axis, 0,
                     builder.bindSize(lookUp(sizes[axis], position, 0)));
  return element;
}

Stack Stack::select(Expr positions) const {
  Stack result = {lookUp(rows, positions, 0), sizes};
  for (Expr &each : result.sizes)
    if (each)
      each = lookUp(each, positions, 0);
  return result;
}

Stack onnx::stackTogether(Builder &builder, SmallVector<Stack, 0> pieces,
                          const Pattern &pattern) {
  int64_t rank = std::ssize(pattern.sizes);
  Shape shape = {0};
  for (int64_t axis : llvm::seq(rank)) {
    Dim largest = 0;
    for (const Stack &piece : pieces)
      largest = checkedProduct(maximum(largest, piece.rows.getDim(axis + 1)));
    shape.push_back(pattern.sizes[axis].value_or(largest));
  }
  if (pieces.empty())
    pieces.push_back(Stack::of(builder.splat(shape, pattern.type, 0)));

  Exprs rows;
  SmallVector<Exprs> sizes(rank);
  for (const Stack &piece : pieces) {
    Expr padded = piece.rows;
    shape.front() = piece.getLength();
    for (int64_t axis : llvm::seq(rank)) {
      if (pattern.sizes[axis])
        continue;
      Dim size = padded.getDim(axis + 1);
      sizes[axis].push_back(
          piece.sizes[axis] ? piece.sizes[axis]
                            : broadcastTo(builder.size(size), shape.front()));
      // A lookup past the end repeats the last element.
      if (size != shape[axis + 1])
        padded = lookUp(padded, iota(builder, shape[axis + 1]), axis + 1);
    }
    rows.push_back(view(padded, shape));
  }
  Stack result = Stack::of(concat(rows, 0));
  for (auto [joined, parts] : llvm::zip(result.sizes, sizes))
    if (!parts.empty())
      joined = concat(parts, 0);
  return result;
}

//===----------------------------------------------------------------------===//
// Sequences
//===----------------------------------------------------------------------===//

Dim Sequence::getLength() const {
  if (readHidden)
    readHidden();
  return (head ? head->getLength() : 0) + std::ssize(tail);
}

Pattern Sequence::getPattern() const {
  if (readHidden)
    readHidden();
  Pattern pattern = head ? head->getPattern() : Pattern::of(tail.front());
  for (Expr element : tail)
    pattern.widen(Pattern::of(element));
  return pattern;
}

Stack Sequence::toStack(Builder &builder, const Pattern &pattern) const {
  if (readHidden)
    readHidden();
  SmallVector<Stack, 0> pieces;
  if (head)
    pieces.push_back(*head);
  for (Expr element : tail)
    pieces.push_back(Stack::of(unsqueeze(element, 0)));
  return stackTogether(builder, pieces, pattern);
}
