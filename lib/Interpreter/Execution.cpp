//===- Execution.cpp - Blocks, control flow and variables -----------------===//

#include "Execution.h"

#include "Kiln/IR/AllReduce.h"
#include "Kiln/IR/Extern.h"
#include "Kiln/IR/Symbols.h"

#include <algorithm>

using namespace kiln;
using namespace kiln::interpreter;

/// Such a splat takes the sizes that hold where it is used.
static bool isSymbolicSplat(Operation *op) {
  return llvm::isa_and_present<ConstantOp>(op) &&
         !asConstants(getShape(op->getResult(0)));
}

static Operation *getLater(Operation *a, Operation *b) {
  return !a || (b && a->isBeforeInBlock(b)) ? b : a;
}

Execution::Plan Execution::makePlan(mlir::Block &block) {
  Plan plan;
  auto planDeath = [&](Value value) {
    Operation *last = value.getDefiningOp();
    for (Operation *user : value.getUsers())
      last = getLater(last, block.findAncestorOpInBlock(*user));
    plan[last].dying.push_back(value);
  };
  llvm::for_each(block.getArguments(), planDeath);
  llvm::StringMap<Operation *> definers;
  for (Operation &op : block) {
    llvm::for_each(op.getResults(), planDeath);
    for (StringRef name : getDefinedSymbols(&op))
      definers[name] = &op;
  }
  for (RequireOp op : block.getOps<RequireOp>()) {
    SmallVector<StringRef> names;
    collectSymbols(op, names);
    Operation *last = nullptr;
    for (StringRef name : names)
      last = getLater(last, definers.lookup(name));
    plan[last].requirements.push_back(op);
  }
  return plan;
}

Error Execution::perform(const Plan &plan, Operation *after) {
  auto it = plan.find(after);
  if (it == plan.end())
    return Error::success();
  for (Value value : it->second.dying)
    values.erase(value);
  for (RequireOp op : it->second.requirements)
    if (Error error = runRequire(op, symbols))
      return error;
  return Error::success();
}

Expected<Tensors> Execution::getOperands(Operation *op) {
  if (meter)
    if (Error error = meter(op, symbols))
      return error;
  Tensors operands;
  for (Value operand : op->getOperands()) {
    Operation *producer = operand.getDefiningOp();
    Expected<Tensor> tensor = isSymbolicSplat(producer)
                                  ? runComputation(producer, {}, symbols)
                                  : Expected<Tensor>(values.at(operand));
    if (!tensor)
      return tensor.takeError();
    operands.push_back(std::move(*tensor));
  }
  return operands;
}

/// Gives `targets` their tensors, and with them the sizes that `op` defines.
void Execution::define(Operation *op, ValueRange targets,
                       ArrayRef<Tensor> tensors) {
  SmallVector<StringRef> defined = getDefinedSymbols(op);
  for (auto [target, tensor] : llvm::zip_equal(targets, tensors)) {
    values[target] = tensor;
    for (auto [dim, size] : llvm::zip(getShape(target), tensor.getShape()))
      if (std::optional<StringRef> name = dim.asSymbol();
          name && llvm::is_contained(defined, *name))
        symbols[*name] = size;
  }
}

Expected<Tensors> Execution::run(mlir::Block &block,
                                 ArrayRef<Tensor> arguments) {
  if (!plans.contains(&block))
    plans[&block] = makePlan(block);
  const Plan &plan = plans[&block];
  define(block.getParentOp(), block.getArguments(), arguments);
  if (Error error = perform(plan, nullptr))
    return error;
  for (Operation &op : block.without_terminator()) {
    if (isa<RequireOp>(op) || isSymbolicSplat(&op))
      continue;
    Expected<Tensors> operands = getOperands(&op);
    if (!operands)
      return operands.takeError();
    Expected<Tensors> results = runOp(&op, std::move(*operands));
    if (!results)
      return results.takeError();
    define(&op, op.getResults(), *results);
    if (Error error = perform(plan, &op))
      return error;
  }
  Expected<Tensors> results = getOperands(&block.back());
  llvm::cantFail(perform(plan, &block.back()));
  return results;
}

Expected<Tensors> Execution::runOp(Operation *op, Tensors operands) {
  if (auto check = dyn_cast<CheckOp>(op)) {
    if (Error error = runCheck(check, operands))
      return error;
    return Tensors();
  }
  if (auto bind = dyn_cast<BindOp>(op)) {
    symbols[bind.getSymbol()] =
        std::clamp<int64_t>(operands[0].getAsInteger(0), 0, kMaxSymbolValue);
    return Tensors();
  }
  if (auto write = dyn_cast<WriteOp>(op)) {
    variables[write.getVariable()] = operands[0];
    return Tensors();
  }
  if (auto read = dyn_cast<ReadOp>(op)) {
    auto it = variables.find(read.getVariable());
    if (it == variables.end())
      return makeNodeError(op, "variable '" + read.getVariable() +
                                   "' has no value");
    return Tensors{it->second};
  }
  if (isa<ExternOp>(op))
    return runExtern(op, operands, symbols);
  if (auto all = dyn_cast<AllReduceOp>(op))
    return all.getLower()
               ? Tensors{Tensor(operands[0].getDType(), operands[0].getShape())}
               : operands;
  if (isa<IfOp>(op))
    return run(op->getRegion(operands[0].getAsInteger(0) ? 0 : 1).front(), {});
  if (auto loop = dyn_cast<WhileOp>(op))
    return runWhile(loop, std::move(operands));
  if (auto scan = dyn_cast<ScanOp>(op))
    return runScan(scan, operands);
  if (isa<StopGradientOp, OpaqueOp, CustomGradientOp>(op)) {
    operands.truncate(op->getNumResults());
    return operands;
  }
  Expected<Tensor> result = runComputation(op, operands, symbols, evaluator);
  if (!result)
    return result.takeError();
  return Tensors{std::move(*result)};
}

/// `state` is the condition and then the carried values.
Expected<Tensors> Execution::runWhile(WhileOp op, Tensors state) {
  while (state[0].getAsInteger(0)) {
    Expected<Tensors> next = run(*op.getBody(), ArrayRef(state).drop_front());
    if (!next)
      return next.takeError();
    state = std::move(*next);
  }
  state.erase(state.begin());
  return state;
}

static Tensor getRow(const Tensor &stack, int64_t index) {
  size_t bytes = stack.getBytes().size() / stack.getShape().front();
  return Tensor::fromBytes(stack.getDType(), stack.getShape().drop_front(),
                           stack.getBytes().slice(index * bytes, bytes));
}

Expected<Tensors> Execution::runScan(ScanOp op, ArrayRef<Tensor> operands) {
  int64_t length = evaluateDim(op.getLength(), symbols);
  size_t numCarried = op.getInits().size();
  Tensors state(operands.take_front(numCarried)), stacks;
  for (Value stack : op.getResults().drop_front(numCarried)) {
    Sizes shape = evaluateDims(getShape(stack), symbols);
    if (!getCheckedByteSize(getDType(stack), shape))
      return makeSizeError(op);
    stacks.emplace_back(getDType(stack), shape);
  }
  for (int64_t trip = 0; trip < length; ++trip) {
    int64_t index = op.getReverse() ? length - 1 - trip : trip;
    for (const Tensor &input : operands.drop_front(numCarried))
      state.push_back(getRow(input, index));
    Expected<Tensors> next = run(*op.getBody(), state);
    if (!next)
      return next.takeError();
    state = std::move(*next);
    for (auto [stack, row] :
         llvm::zip_equal(stacks, llvm::drop_begin(state, numCarried)))
      setRow(stack, index, row);
    state.truncate(numCarried);
  }
  state.append(stacks);
  return state;
}
