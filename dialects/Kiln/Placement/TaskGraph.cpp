//===- TaskGraph.cpp - A module as things to place ------------------------===//

#include "Kiln/Placement/TaskGraph.h"

#include "Kiln/IR/AllReduce.h"
#include "Kiln/IR/Extern.h"
#include "Kiln/IR/Suppress.h"
#include "Kiln/Transforms/Regions.h"

using namespace kiln;

/// Keeps costs in deep loops far below that of a forbidden device.
static constexpr double kMaxFrequency = 1024;

TaskGraph::TaskGraph(mlir::ModuleOp module) {
  host = addTask({.fixed = kHost});
  for (VariableOp variable : module.getOps<VariableOp>())
    taskOfVariable[variable.getName()] =
        addTask({variable, {}, findDevice(variable.getLoc())});
  for (auto entry : module.getOps<mlir::func::FuncOp>()) {
    for (Value input : entry.getArguments())
      sources.insert({input, {std::nullopt, 1}});
    addBlock(entry.front(), 1);
  }
}

size_t TaskGraph::addTask(Task task) {
  if (task.op)
    taskOfOp[task.op] = tasks.size();
  tasks.push_back(task);
  return tasks.size() - 1;
}

TaskGraph::Source *TaskGraph::findSource(Value tensor) {
  auto *found = sources.find(wholes.lookup_or(tensor, tensor));
  return found == sources.end() ? nullptr : &found->second;
}

void TaskGraph::addRead(Value tensor, size_t task) {
  if (Source *source = findSource(tensor))
    source->readers.push_back(task);
}

void TaskGraph::addControlFlow(Operation *op, double frequency) {
  double inner = std::min(frequency * estimateTrips(op), kMaxFrequency);
  size_t first = tasks.size();
  for (Value result : op->getResults())
    sources.insert({result, {addTask({}), frequency}});

  if (isLoop(op)) {
    ValueRange arguments = op->getRegion(0).getArguments();
    mlir::OperandRange inits = getInits(op);
    for (auto [index, init] : llvm::enumerate(inits)) {
      addRead(init, first + index);
      sources.insert({arguments[index], {first + index, inner}});
    }
    if (auto scan = dyn_cast<ScanOp>(op))
      for (auto [row, input] :
           llvm::zip(arguments.drop_front(inits.size()), scan.getInputs()))
        wholes[row] = wholes.lookup_or(input, input);
  }
  for (mlir::Region &region : op->getRegions()) {
    addBlock(region.front(), inner);
    for (auto [index, value] :
         llvm::enumerate(mlir::OperandRange(getYielded(region))))
      addRead(value, first + index);
  }

  if (auto loop = dyn_cast<WhileOp>(op)) {
    addRead(loop.getCondition(), host);
    addRead(loop.getBody()->getTerminator()->getOperand(0), host);
  } else if (auto branch = dyn_cast<IfOp>(op)) {
    addRead(branch.getCondition(), host);
  }
}

/// The device that the ops of a fusion have had from the first placement.
/// Suppression is a chain of small decisions, and has no kernel for a GPU.
static std::optional<Device> getSettledDevice(Operation *op) {
  if (isa<SuppressOp>(op))
    return kHost;
  if (auto fusion = dyn_cast<FusionOp>(op))
    for (Operation &part : fusion.getBody()->without_terminator())
      if (hasOwnDevice(&part))
        return getDevice(part.getLoc());
  return std::nullopt;
}

void TaskGraph::addBlock(mlir::Block &block, double frequency) {
  auto readCheaply = [&](Value tensor) {
    if (Source *source = findSource(tensor))
      source->isReadCheaply = true;
  };
  for (Operation &op : block) {
    if (isControlFlow(&op)) {
      addControlFlow(&op, frequency);
    } else if (isView(&op)) {
      Value input = op.getOperand(0);
      wholes[op.getResult(0)] = wholes.lookup_or(input, input);
    } else if (auto read = dyn_cast<ReadOp>(op)) {
      taskOfOp[read] = taskOfVariable.at(read.getVariable());
      sources.insert({read, {taskOfOp[read], frequency}});
    } else if (auto write = dyn_cast<WriteOp>(op)) {
      taskOfOp[write] = taskOfVariable.at(write.getVariable());
      addRead(write.getValue(), taskOfOp[write]);
    } else if (auto bind = dyn_cast<BindOp>(op)) {
      addRead(bind.getValue(), host);
    } else if (isa<ExternOp, AllReduceOp>(op)) {
      for (Value operand : op.getOperands())
        addRead(operand, host);
      for (Value result : op.getResults())
        sources.insert({result, {host, frequency}});
    } else if (auto check = dyn_cast<CheckOp>(op)) {
      // Details cross only on failure. In a loop the host waits on every trip.
      if (frequency > 1)
        addRead(check.getCondition(), host);
      else
        readCheaply(check.getCondition());
    } else if (isa<mlir::func::ReturnOp>(op)) {
      llvm::for_each(op.getOperands(), readCheaply);
    } else if (isa<FusionOp>(op) || hasOwnDevice(&op)) {
      ComputeCost once = estimateCompute(&op);
      size_t task = addTask({&op,
                             {once.onHost * frequency, once.onGPU * frequency},
                             getSettledDevice(&op)});
      for (Value operand : op.getOperands())
        addRead(operand, task);
      sources.insert({op.getResult(0), {task, frequency}});
    }
  }
}

std::vector<PartitionProblem::Net> TaskGraph::getNets() const {
  std::vector<PartitionProblem::Net> nets;
  for (const auto &[tensor, source] : sources) {
    if (!source.holder) {
      nets.push_back({host, source.readers, kTokenCost, 0});
      continue;
    }
    nets.push_back({*source.holder, source.readers,
                    source.frequency * estimateTransfer(tensor),
                    source.frequency * kWaitCost});
    if (source.isReadCheaply)
      nets.push_back({*source.holder, {host}, kTokenCost, 0});
  }
  return nets;
}

std::optional<size_t> TaskGraph::findTask(Operation *op) const {
  auto found = taskOfOp.find(op);
  return found == taskOfOp.end() ? std::nullopt : std::optional(found->second);
}

std::optional<size_t> TaskGraph::findHolder(Value tensor) const {
  const auto *found = sources.find(wholes.lookup_or(tensor, tensor));
  return found == sources.end() ? std::nullopt : found->second.holder;
}
