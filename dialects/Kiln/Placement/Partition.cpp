//===- Partition.cpp - The cheapest way to cut a graph --------------------===//
//
// This is alpha expansion with label costs (Delong et al., 2012). Each step
// picks a device and finds, as a minimum cut, the best set of tasks to move to
// it. A net costs one transfer for each device that its tasks have, less one.
//
//===----------------------------------------------------------------------===//

#include "Kiln/Placement/Partition.h"

#include "Kiln/Placement/MinimumCut.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

using namespace kiln;
using Devices = std::vector<size_t>;
using Net = PartitionProblem::Net;

static constexpr size_t kHostIndex = 0;

/// Differences below this are rounding errors.
static constexpr double kNegligible = 1e-7;

static SmallVector<size_t> getTasks(const Net &net) {
  SmallVector<size_t> tasks = llvm::to_vector(net.readers);
  tasks.push_back(net.writer);
  return tasks;
}

/// What it costs that some task of `net` is on `device`.
static double getPresenceCost(const Net &net, size_t device) {
  return net.transferCost + (device == kHostIndex ? net.waitCost : 0);
}

double PartitionProblem::getCost(ArrayRef<size_t> devices) const {
  double cost = 0;
  for (auto [costs, device] : llvm::zip_equal(taskCosts, devices))
    cost += costs[device];
  for (const Net &net : nets) {
    SmallVector<size_t> reached = {devices[net.writer]};
    for (size_t reader : net.readers)
      if (!llvm::is_contained(reached, devices[reader]))
        cost += getPresenceCost(net, reached.emplace_back(devices[reader]));
  }
  return cost;
}

/// Adds what `net` costs. The tasks on the sink's side move to `target`.
static void addNet(MinimumCut &cut, const Net &net, const Devices &devices,
                   size_t target) {
  // The writer's own device is counted like any other, which adds a constant
  // once the host's surcharge is taken back.
  auto getRefund = [&](size_t device) {
    return device == kHostIndex ? -net.waitCost : 0;
  };
  cut.addCosts(net.writer, getRefund(devices[net.writer]), getRefund(target));

  SmallVector<size_t> tasks = getTasks(net);
  llvm::SmallDenseMap<size_t, size_t> anyStays;
  for (size_t task : tasks) {
    if (devices[task] == target)
      continue;
    auto [entry, isNew] = anyStays.try_emplace(devices[task]);
    if (isNew) {
      entry->second = cut.addNode();
      cut.addCosts(entry->second, getPresenceCost(net, devices[task]), 0);
    }
    cut.forbid(/*onSourceSide=*/task, /*onSinkSide=*/entry->second);
  }
  if (llvm::any_of(tasks, [&](size_t task) { return devices[task] == target; }))
    return;
  size_t anyMoves = cut.addNode();
  cut.addCosts(anyMoves, 0, getPresenceCost(net, target));
  for (size_t task : tasks)
    cut.forbid(/*onSourceSide=*/anyMoves, /*onSinkSide=*/task);
}

static Devices expand(const PartitionProblem &problem, Devices devices,
                      size_t target) {
  MinimumCut cut;
  for (auto [costs, device] : llvm::zip_equal(problem.taskCosts, devices))
    cut.addCosts(cut.addNode(), costs[device], costs[target]);
  for (const Net &net : problem.nets)
    addNet(cut, net, devices, target);
  cut.solve();
  for (auto [task, device] : llvm::enumerate(devices))
    if (!cut.isOnSourceSide(task))
      device = target;
  return devices;
}

/// Starts with every task on `first` that may be.
static Devices improveFrom(const PartitionProblem &problem, size_t first) {
  Devices devices;
  for (const auto &costs : problem.taskCosts)
    devices.push_back(costs[first] < PartitionProblem::kForbidden
                          ? first
                          : llvm::min_element(costs) - costs.begin());
  double cost = problem.getCost(devices);
  for (size_t target = 0, failures = 0; failures < problem.deviceCount;
       target = (target + 1) % problem.deviceCount) {
    Devices moved = expand(problem, devices, target);
    double movedCost = problem.getCost(moved);
    if (movedCost > cost - kNegligible) {
      ++failures;
      continue;
    }
    devices = std::move(moved);
    cost = movedCost;
    failures = 1;
  }
  return devices;
}

Devices kiln::partition(const PartitionProblem &problem) {
  assert(problem.deviceCount > 1 && "there is nothing to choose");
  Devices best = improveFrom(problem, 1);
  for (size_t first = 2; first < problem.deviceCount; ++first) {
    Devices other = improveFrom(problem, first);
    if (problem.getCost(other) < problem.getCost(best) - kNegligible)
      best = std::move(other);
  }
  return best;
}
