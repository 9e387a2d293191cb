//===- Place.cpp - Gives each op a device ---------------------------------===//

#include "Kiln/Placement/Constraints.h"
#include "Kiln/Placement/Passes.h"
#include "Kiln/Placement/TaskGraph.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/SetVector.h"

namespace kiln {
#define GEN_PASS_DEF_PLACE
#include "Kiln/Placement/Passes.h.inc"
} // namespace kiln

using namespace kiln;
using mlir::func::FuncOp;

/// Of equally good devices, the earlier GPU wins, and then the host.
static constexpr double kTieBreaker = 1e-6;

namespace {

class Placer {
public:
  explicit Placer(mlir::ModuleOp module)
      : module(module), graph(module), groups(graph.getTasks().size()) {}
  LogicalResult run();

private:
  /// What is known of where a group of colocated tasks must be.
  struct Demand {
    Constraint constraint;
    StringRef node;
  };

  LogicalResult applyConstraints(FuncOp entry);
  LogicalResult demand(size_t task, Demand added);
  PartitionProblem makeProblem();
  void record(ArrayRef<Device> deviceOfTask);

  mlir::ModuleOp module;
  TaskGraph graph;
  llvm::IntEqClasses groups;
  /// Under the leader of each group.
  DenseMap<size_t, Demand> demands;
  llvm::SetVector<Device> devices;
};

} // namespace

/// Fails if the task's group is already asked to be somewhere else.
LogicalResult Placer::demand(size_t task, Demand added) {
  Demand &known =
      demands.try_emplace(groups.findLeader(task), added).first->second;
  if (added.constraint.device &&
      known.constraint.allows(*added.constraint.device)) {
    known = added;
    return success();
  }
  if (!known.constraint.device
          ? !added.constraint.device
          : added.constraint.allows(*known.constraint.device))
    return success();
  if (hasStrictPlacement(module))
    module.emitError("--strict-placement: ")
        << quote(known.node) << " asks for " << known.constraint.str()
        << " and " << quote(added.node) << " for " << added.constraint.str()
        << ", but they must share a device; move one with --place";
  return failure();
}

LogicalResult Placer::applyConstraints(FuncOp entry) {
  FailureOr<Constraints> constraints = Constraints::read(entry);
  if (failed(constraints))
    return failure();

  // A variable's own name goes first, so that it wins over a node that reads
  // it.
  llvm::MapVector<StringRef, SmallVector<size_t, 1>> tasksOfName;
  SmallVector<std::pair<StringRef, size_t>> nodes;
  entry.walk([&](Operation *op) {
    std::optional<size_t> task = graph.findTask(op);
    if (!task || graph.getTasks()[*task].fixed)
      return;
    if (auto variable = dyn_cast<VariableOp>(graph.getTasks()[*task].op)) {
      tasksOfName[variable.getName()].push_back(*task);
      nodes.emplace_back(getNodeName(variable.getLoc()), *task);
    }
    // A write has the name of whatever computed the value.
    if (!isa<WriteOp>(op))
      nodes.emplace_back(getNodeName(op->getLoc()), *task);
  });
  for (auto [name, task] : nodes)
    tasksOfName[name].push_back(task);

  bool isMet = true;
  for (const auto &[name, tasks] : tasksOfName) {
    auto found = constraints->devices.find(name);
    if (found == constraints->devices.end())
      continue;
    if (found->second.device)
      devices.insert(*found->second.device);
    for (size_t task : tasks)
      isMet &= succeeded(demand(task, {found->second, name}));
  }

  for (ArrayRef<StringRef> names : constraints->colocated) {
    SmallVector<size_t> tasks;
    for (StringRef name : names)
      llvm::append_range(tasks, tasksOfName.lookup(name));
    for (size_t task : tasks) {
      auto own = demands.find(groups.findLeader(task));
      if (own != demands.end() && failed(demand(tasks.front(), own->second))) {
        isMet = false;
        continue;
      }
      auto shared = demands.find(groups.findLeader(tasks.front()));
      size_t leader = groups.join(tasks.front(), task);
      if (shared != demands.end())
        demands.insert_or_assign(leader, Demand(shared->second));
    }
  }
  return success(isMet || !hasStrictPlacement(module));
}

/// Makes each group one task, and leaves its number in `groups`.
PartitionProblem Placer::makeProblem() {
  SmallVector<std::optional<Constraint>> constraints;
  for (auto [index, task] : llvm::enumerate(graph.getTasks())) {
    auto found = demands.find(groups.findLeader(index));
    if (task.fixed)
      devices.insert(*task.fixed);
    constraints.push_back(task.fixed ? Constraint{task.fixed}
                          : found != demands.end()
                              ? std::optional(found->second.constraint)
                              : std::nullopt);
  }
  groups.compress();

  PartitionProblem problem;
  problem.deviceCount = devices.size();
  problem.taskCosts.assign(groups.getNumClasses(),
                           SmallVector<double, 2>(devices.size()));
  for (auto [index, task, constraint] :
       llvm::enumerate(graph.getTasks(), constraints))
    for (auto [device, cost] :
         llvm::zip_equal(devices, problem.taskCosts[groups[index]])) {
      cost += device == kHost ? task.cost.onHost : task.cost.onGPU;
      cost += kTieBreaker * double(device + 1);
      if (constraint && !constraint->allows(device))
        cost = PartitionProblem::kForbidden;
    }
  problem.nets = graph.getNets();
  for (PartitionProblem::Net &net : problem.nets) {
    net.writer = groups[net.writer];
    for (size_t &reader : net.readers)
      reader = groups[reader];
  }
  return problem;
}

void Placer::record(ArrayRef<Device> deviceOfTask) {
  for (auto [task, device] : llvm::zip_equal(graph.getTasks(), deviceOfTask))
    if (task.op)
      task.op->setLoc(placeOn(device, task.op->getLoc()));

  // A view or constant runs as part of its readers. It still needs a device, to
  // hand on to any op that a rewrite makes of it.
  SmallVector<Operation *> others;
  module.walk<mlir::WalkOrder::PreOrder>([&](Operation *op) {
    if (isView(op) || (op->getNumOperands() == 0 && op->getNumResults() == 1))
      others.push_back(op);
    return isa<FusionOp>(op) ? mlir::WalkResult::skip()
                             : mlir::WalkResult::advance();
  });
  for (Operation *op : llvm::reverse(others)) {
    std::optional<size_t> holder = graph.findHolder(op->getResult(0));
    Device device = holder ? deviceOfTask[*holder] : kHost;
    for (Operation *user : op->getUsers())
      if (isOnGPU(user) || hasOwnDevice(user))
        device = getDevice(user->getLoc());
    op->setLoc(placeOn(device, op->getLoc()));
  }
}

LogicalResult Placer::run() {
  devices.insert(kHost);
  devices.insert(0);
  for (FuncOp entry : module.getOps<FuncOp>())
    if (failed(applyConstraints(entry)))
      return failure();
  std::vector<size_t> chosen = partition(makeProblem());
  SmallVector<Device> deviceOfTask;
  for (size_t task = 0; task < graph.getTasks().size(); ++task)
    deviceOfTask.push_back(devices[chosen[groups[task]]]);
  record(deviceOfTask);
  return success();
}

static LogicalResult checkWithoutGPU(FuncOp entry, bool isStrict) {
  FailureOr<Constraints> constraints = Constraints::read(entry);
  if (failed(constraints))
    return failure();
  SmallVector<std::string> nodes;
  for (const auto &[name, constraint] : constraints->devices)
    if (!constraint.allows(kHost))
      nodes.push_back(name.str());
  if (nodes.empty() || !isStrict)
    return success();
  llvm::sort(nodes);
  return mlir::emitError(mlir::UnknownLoc::get(entry.getContext()))
         << "--strict-placement: the model asks for a GPU for "
         << quoteAll(nodes)
         << "; compile with --target cuda, or leave the flag out";
}

namespace {
struct Place : impl::PlaceBase<Place> {
  using Base::Base;

  void runOnOperation() override {
    mlir::ModuleOp module = getOperation();
    if (hasGPU) {
      if (failed(Placer(module).run()))
        signalPassFailure();
      return;
    }
    for (FuncOp entry : module.getOps<FuncOp>())
      if (failed(checkWithoutGPU(entry, hasStrictPlacement(module))))
        return signalPassFailure();
  }
};
} // namespace
