//===- KnownValues.cpp - Tensors that the compiler can work out -----------===//
//
// The walks here keep their own stacks, since a graph may be very deep.
//
//===----------------------------------------------------------------------===//

#include "KnownValues.h"

#include "Kiln/IR/Constants.h"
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

void KnownValues::forgetUnknown() {
  std::erase_if(entries,
                [](const auto &entry) { return !entry.second.isKnown(); });
}

void KnownValues::assume(Value argument, Tensor value) {
  forgetUnknown();
  Entry &entry = entries[argument];
  entry.isConstant = entry.isSample = true;
  entry.tensor = std::move(value);
}

void KnownValues::assume(Value value, Fractions elements) {
  forgetUnknown();
  entries.erase(value);
  Entry entry;
  entry.elements = std::move(elements);
  record(value, std::move(entry));
}

void KnownValues::record(Value value, Entry entry) {
  if (entries.contains(value))
    return;
  entries[value] = std::move(entry);
  history.emplace_back(value, depth);
}

void KnownValues::forgetFrom(int level) {
  while (!history.empty() && history.back().second >= level) {
    auto it = entries.find(history.pop_back_val().first);
    if (it != entries.end() && !it->second.isSample)
      entries.erase(it);
  }
}

const KnownValues::Entry &KnownValues::analyze(Value root) {
  SmallVector<Value> stack = {root};
  while (!stack.empty()) {
    Value value = stack.back();
    Operation *op = value.getDefiningOp();
    if (entries.contains(value) || hidden.contains(value) || !isStatic(op)) {
      record(stack.pop_back_val(), {});
      continue;
    }
    auto pending = llvm::find_if(op->getOperands(), [&](Value operand) {
      auto it = entries.find(operand);
      return it == entries.end() || !it->second.isKnown();
    });
    if (pending == op->operand_end())
      record(value, analyzeOp(op));
    else if (entries.contains(*pending))
      record(value, {});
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
  for (Value operand : op->getOperands()) {
    const Entry &source = entries.at(operand);
    entry.isConstant &= source.isConstant;
    entry.isFromSizes |= source.isFromSizes;
    for (Value guess : source.guesses)
      if (!llvm::is_contained(entry.guesses, guess))
        entry.guesses.push_back(guess);
  }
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

std::optional<Tensor> KnownValues::getConstant(Value value) {
  if (!analyze(value).isConstant)
    return std::nullopt;
  SmallVector<Value> stack = {value}, large;
  while (!stack.empty()) {
    Value next = stack.back();
    Entry &entry = entries.at(next);
    if (entry.tensor) {
      stack.pop_back();
      continue;
    }
    Operation *op = next.getDefiningOp();
    SmallVector<Tensor, 0> operands;
    for (Value operand : op->getOperands()) {
      if (const std::optional<Tensor> &tensor = entries.at(operand).tensor)
        operands.push_back(*tensor);
      else
        stack.push_back(operand);
    }
    if (operands.size() < op->getNumOperands())
      continue;
    entry.tensor = getConstantValue(next);
    if (!entry.tensor)
      entry.tensor = evaluate(op, operands, SymbolValues());
    if (!isSmall(next))
      large.push_back(next);
  }
  std::optional<Tensor> result = entries.at(value).tensor;
  for (Value temporary : large)
    entries.at(temporary).tensor.reset();
  return result;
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
  return !isa<mlir::func::FuncOp>(value.getParentBlock()->getParentOp());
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
  if (!revealed.empty())
    forgetUnknown();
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
