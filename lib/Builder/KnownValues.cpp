//===- KnownValues.cpp - Tensors that the compiler can work out -----------===//
//
// The walks here keep their own stacks, since a graph may be very deep.
//
//===----------------------------------------------------------------------===//

#include "KnownValues.h"

#include "kiln/Interpreter/Interpreter.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace kiln;
using namespace kiln::build;

/// The most elements that are followed as formulas.
static constexpr int64_t kMaxElements = 64;

bool build::isSmall(Value value) {
  return getTensorType(value).getNumElements().asConstant().value_or(
             INT64_MAX) <= kMaxElements;
}

/// Whether an op has a result that is free of symbols if its operands are.
static bool isStatic(Operation *op) {
  if (!op || !isPlainComputation(op) ||
      !asConstants(getShape(op->getResult(0))))
    return false;
  return llvm::all_of(op->getAttrDictionary(), [](mlir::NamedAttribute attr) {
    auto sizes = dyn_cast<DimsAttr>(attr.getValue());
    return !sizes || asConstants(sizes.getValue());
  });
}

/// Such a value outlives every region.
static bool isOutermost(Value value) {
  return isa<mlir::func::FuncOp>(value.getParentBlock()->getParentOp());
}

void KnownValues::forget(Value value) {
  entries.erase(value);
  SmallVector<Value> stack = {value};
  while (!stack.empty())
    for (Operation *user : stack.pop_back_val().getUsers())
      if (user->getNumResults() == 1 && isStatic(user) &&
          entries.erase(user->getResult(0)))
        stack.push_back(user->getResult(0));
}

void KnownValues::assume(Value argument, Tensor value) {
  forget(argument);
  Entry &entry = entries[argument];
  entry.isConstant = entry.isLasting = true;
  entry.tensor = std::move(value);
}

void KnownValues::assume(Value value, Fractions elements) {
  forget(value);
  Entry entry;
  entry.elements = std::move(elements);
  record(value, std::move(entry));
}

void KnownValues::record(Value value, Entry entry) {
  if (!entry.isLasting)
    history.emplace_back(value, depth);
  entries[value] = std::move(entry);
}

void KnownValues::recordUnknown(Value value) {
  if (entries.contains(value))
    return;
  Entry entry;
  entry.isLasting = isOutermost(value);
  record(value, std::move(entry));
}

void KnownValues::forgetFrom(int level) {
  while (!history.empty() && history.back().second >= level) {
    auto it = entries.find(history.pop_back_val().first);
    if (it != entries.end() && !it->second.isLasting)
      entries.erase(it);
  }
}

const KnownValues::Entry &KnownValues::analyze(Value root) {
  SmallVector<Value> stack = {root};
  while (!stack.empty()) {
    Value value = stack.back();
    Operation *op = value.getDefiningOp();
    if (entries.contains(value) || hidden.contains(value) || !isStatic(op)) {
      recordUnknown(stack.pop_back_val());
      continue;
    }
    auto pending = llvm::find_if(op->getOperands(), [&](Value operand) {
      auto it = entries.find(operand);
      return it == entries.end() || !it->second.isKnown();
    });
    if (pending == op->operand_end())
      record(value, analyzeOp(op));
    else if (entries.contains(*pending))
      recordUnknown(value);
    else
      stack.push_back(*pending);
  }
  return entries.at(root);
}

KnownValues::Entry KnownValues::analyzeOp(Operation *op) {
  Value result = op->getResult(0);
  Entry entry;
  entry.isFromSizes = isa<SizeOp>(op);
  entry.isConstant = !entry.isFromSizes;
  entry.isLasting = entry.isConstant && isOutermost(result);
  for (Value operand : op->getOperands()) {
    const Entry &source = entries.at(operand);
    entry.isConstant &= source.isConstant;
    entry.isLasting &= source.isLasting;
    entry.isFromSizes |= source.isFromSizes;
    for (Value guess : source.guesses)
      if (!llvm::is_contained(entry.guesses, guess))
        entry.guesses.push_back(guess);
  }
  // Each guess costs a check, and a long chain of them is no shape arithmetic.
  constexpr size_t kMaxGuesses = 64;
  if (entry.guesses.size() > kMaxGuesses)
    return {};
  if (entry.isConstant)
    return entry;

  if (!isSmall(result))
    return {};
  SmallVector<Fractions, 0> operands;
  for (Value operand : op->getOperands()) {
    std::optional<Fractions> elements = getElements(operand);
    if (!elements)
      return {};
    operands.push_back(std::move(*elements));
  }
  entry.elements = evaluateSymbolically(op, operands, facts);
  if (!entry.elements)
    return {};
  if (isGuess(op, operands))
    entry.guesses.push_back(result);
  entry.tensor = toTensor(*entry.elements, getTensorType(result));
  entry.isConstant = entry.tensor.has_value();
  return entry;
}

/// Only the latest large tensors are kept, for the next op of a chain.
void KnownValues::keep(Value value, const Tensor &tensor) {
  constexpr size_t kMaxLargeBytes = 64 << 20;
  entries.at(value).tensor = tensor;
  if (tensor.getNumElements() <= kMaxElements ||
      value.getDefiningOp<WeightOp>())
    return;
  large.emplace_back(value, tensor.getBytes().size());
  largeBytes += large.back().second;
  for (; largeBytes > kMaxLargeBytes && large.size() > 1; large.pop_front()) {
    largeBytes -= large.front().second;
    // The op may be gone, and another have its address.
    if (auto it = entries.find(large.front().first);
        it != entries.end() && it->second.tensor &&
        it->second.tensor->getNumElements() > kMaxElements)
      it->second.tensor.reset();
  }
}

std::optional<Tensor> KnownValues::getConstant(Value value) {
  analyze(value);
  Entry &root = entries.at(value);
  if (!root.isConstant || root.tensor || root.passed)
    return root.tensor;

  // Finds all that there is to compute, before any of it is paid for.
  struct Source {
    Tensor tensor;
    int64_t readers = 0;
  };
  DenseMap<Value, Source> sources;
  SmallVector<Value> order;
  SmallVector<std::pair<Value, unsigned>> stack = {{value, 0}};
  while (!stack.empty() && !root.passed) {
    auto &[next, position] = stack.back();
    Operation *op = next.getDefiningOp();
    if (position == op->getNumOperands()) {
      order.push_back(stack.pop_back_val().first);
      continue;
    }
    Value operand = op->getOperand(position++);
    Source &source = sources[operand];
    if (source.readers++ > 0)
      continue;
    const Entry &entry = entries.at(operand);
    root.passed = entry.passed;
    if (entry.tensor)
      source.tensor = *entry.tensor;
    else
      stack.emplace_back(operand, 0);
  }
  sources.try_emplace(value);
  double stored = 0;
  for (Value source : llvm::make_first_range(sources))
    if (source.getDefiningOp<WeightOp>())
      stored += double(product(getShape(source)).getConstantTerm());
  if (!root.passed)
    root.passed = findPassedLimit(order, stored);
  if (root.passed)
    return std::nullopt;

  for (Value next : order) {
    Operation *op = next.getDefiningOp();
    SmallVector<Tensor, 0> operands;
    for (Value operand : op->getOperands()) {
      Source &source = sources[operand];
      operands.push_back(source.tensor);
      if (--source.readers == 0)
        source.tensor = Tensor();
    }
    Tensor result = evaluate(op, operands, SymbolValues());
    keep(next, result);
    sources[next].tensor = std::move(result);
  }
  return sources[value].tensor;
}

std::optional<Fractions> KnownValues::getElements(Value value) {
  if (!isSmall(value))
    return std::nullopt;
  if (std::optional<Tensor> tensor = getConstant(value))
    return toFractions(*tensor);
  return analyze(value).elements;
}

static bool isFromControlFlow(Value value) {
  if (Operation *op = value.getDefiningOp())
    return isa<IfOp, WhileOp, ScanOp>(op);
  return !isOutermost(value);
}

SmallVector<Value> KnownValues::getRunTimeSources(Value value) {
  return llvm::filter_to_vector(getUnknownSources(value), isFromControlFlow);
}

SmallVector<Value> KnownValues::getUnknownSources(Value value) {
  SmallVector<Value> sources;
  llvm::SetVector<Value> seen;
  seen.insert(value);
  for (size_t i = 0; i < seen.size(); ++i) {
    Value next = seen[i];
    if (analyze(next).isKnown())
      continue;
    sources.push_back(next);
    if (Operation *op = next.getDefiningOp(); op && !isFromControlFlow(next))
      seen.insert_range(op->getOperands());
  }
  return sources;
}

SmallVector<Value> KnownValues::revealSources(Value value) {
  SmallVector<Value> revealed;
  for (Value source : getUnknownSources(value))
    if (hidden.erase(source))
      revealed.push_back(source);
  for (Value weight : revealed)
    forget(weight);
  return revealed;
}

SmallVector<mlir::BlockArgument> KnownValues::getUnknownInputs(Value value) {
  SmallVector<mlir::BlockArgument> inputs;
  for (Value source : getUnknownSources(value))
    if (auto input = dyn_cast<mlir::BlockArgument>(source);
        input && !isFromControlFlow(input))
      inputs.push_back(input);
  return inputs;
}
