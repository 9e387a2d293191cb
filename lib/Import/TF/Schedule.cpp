//===- Schedule.cpp - Orders nodes, and structures TF1's control flow -----===//
//
// Nodes run as they become ready, in the order of the file. One that is ready
// but has a longer guard than holds so far opens a branch, which takes in all
// that can run in it. A tf.cond may thus become several branches, as it must
// when its gradient comes later and reads values from inside it.
//
// Writes wait until nothing else can run, so a read that no edge orders sees
// the old value: a loss that is fetched beside a training step is that before
// it.
//
//===----------------------------------------------------------------------===//

#include "Plan.h"

#include "kiln/Support/Text.h"

using namespace kiln;
using namespace kiln::tf;

namespace {
/// The units that are ready to run under one guard.
struct Ready {
  bool empty() const {
    return reads.empty() && writes.empty() && merges.empty();
  }

  std::set<int> reads, writes;
  SmallVector<int> merges;
};

/// A unit is a node, or a whole loop, whose number follows those of the nodes.
class Scheduler {
public:
  explicit Scheduler(const Plan &plan);
  Steps run();

private:
  int getUnit(int frame) const { return numNodes + frame; }
  bool runs(int unit) const;
  void release(int unit);
  void complete(int unit);
  Steps drain(int frame, const Guard &guard);
  void runUnit(int unit, Steps &steps);
  int choosePredicate(int frame, const Guard &guard);
  Step makeBranch(int frame, const Guard &guard, int predicate);
  void findExports(const Steps &steps, SmallVectorImpl<int> &exports) const;

  const Plan &plan;
  const Flow &flow;
  const Body &body;
  int numNodes;
  /// By unit: those that wait for it, and how many it waits for.
  std::vector<SmallVector<int, 2>> users;
  std::vector<int> numAwaited;
  Bits isDone, isPredicate;
  /// By frame.
  std::vector<std::map<Guard, Ready>> ready;
  /// Units that have nothing to do, and are about to be done.
  SmallVector<int> idle;
};
} // namespace

Scheduler::Scheduler(const Plan &plan)
    : plan(plan), flow(plan.flow), body(flow.body),
      numNodes(int(body.nodes.size())), users(numNodes + flow.frames.size()),
      numAwaited(users.size()), isDone(users.size()), isPredicate(numNodes),
      ready(flow.frames.size()) {
  for (Edge predicate : flow.predicates)
    isPredicate.set(predicate.node);
  auto add = [&](int before, int after) {
    users[before].push_back(after);
    ++numAwaited[after];
  };
  for (int node : flow.order)
    for (int other : flow.getDependencies(node))
      add(other, node);
  for (int frame : llvm::seq(1, int(flow.frames.size()))) {
    for (int enter : flow.frames[frame].enters)
      add(enter, getUnit(frame));
    for (int exit : flow.frames[frame].exits)
      add(getUnit(frame), exit);
  }
}

bool Scheduler::runs(int unit) const {
  if (unit >= numNodes) {
    int predicate = flow.frames[unit - numNodes].predicate;
    return predicate >= 0 && runs(flow.predicates[predicate].node);
  }
  // A loop or call gives these their values.
  Role role = body.nodes[unit].role;
  return plan.needs[unit].runs && !flow.places[unit].isLoopVariable &&
         role != Role::Exit && role != Role::Argument;
}

void Scheduler::release(int unit) {
  if (!runs(unit)) {
    idle.push_back(unit);
  } else if (unit >= numNodes) {
    const Frame &frame = flow.frames[unit - numNodes];
    ready[frame.parent][frame.guard].reads.insert(unit);
  } else {
    const Place &place = flow.places[unit];
    Ready &group = ready[place.frame][place.guard];
    if (body.nodes[unit].role == Role::Merge && place.predicate >= 0)
      group.merges.push_back(unit);
    // An initializer that asks for another variable is best run after its.
    else if (plan.needs[unit].writes ||
             body.nodes[unit].op.contains("Initialized"))
      group.writes.insert(unit);
    else
      group.reads.insert(unit);
  }
}

void Scheduler::complete(int unit) {
  for (idle.push_back(unit); !idle.empty();) {
    int next = idle.pop_back_val();
    isDone.set(next);
    for (int user : users[next])
      if (--numAwaited[user] == 0)
        release(user);
  }
}

void Scheduler::runUnit(int unit, Steps &steps) {
  if (unit < numNodes) {
    steps.push_back({Step::Node, unit});
  } else {
    int frame = unit - numNodes;
    Step loop = {Step::Loop, frame};
    // The condition has no guard, and so would take the body for a branch.
    loop.parts.push_back(drain(frame, {}));
    loop.parts.push_back(drain(frame, {2 * flow.frames[frame].predicate + 1}));
    steps.push_back(std::move(loop));
  }
  complete(unit);
}

/// The predicate to branch on next, or -1.
int Scheduler::choosePredicate(int frame, const Guard &guard) {
  std::erase_if(ready[frame], [](auto &entry) { return entry.second.empty(); });
  Literal inBody = 2 * flow.frames[frame].predicate + 1;
  const Guard *shortest = nullptr;
  for (const auto &[other, group] : ready[frame])
    if (other.size() > guard.size() && std::ranges::includes(other, guard) &&
        llvm::is_contained(other, inBody) ==
            llvm::is_contained(guard, inBody) &&
        (!shortest || other.size() < shortest->size()))
      shortest = &other;
  if (shortest)
    return *std::ranges::mismatch(*shortest, guard).in1 / 2;
  ArrayRef<int> merges = ready[frame][guard].merges;
  return merges.empty() ? -1 : flow.places[merges.front()].predicate;
}

/// Adds the nodes that `steps` give values to, and that may yet be read.
void Scheduler::findExports(const Steps &steps,
                            SmallVectorImpl<int> &exports) const {
  auto consider = [&](int node) {
    auto isWaiting = [&](int user) { return !isDone[user] && runs(user); };
    if (llvm::any_of(users[node], isWaiting) ||
        body.nodes[node].role == Role::NextIteration || isPredicate[node])
      exports.push_back(node);
  };
  for (const Step &step : steps) {
    if (step.kind == Step::Node)
      consider(step.subject);
    if (step.kind == Step::Loop)
      llvm::for_each(flow.frames[step.subject].exits, consider);
    llvm::for_each(step.merges, consider);
    llvm::for_each(step.exports, consider);
  }
}

Step Scheduler::makeBranch(int frame, const Guard &guard, int predicate) {
  Step branch = {Step::Branch, predicate};
  for (Literal literal : {2 * predicate + 1, 2 * predicate}) {
    Guard inner = guard;
    inner.insert(llvm::lower_bound(inner, literal), literal);
    branch.parts.push_back(drain(frame, inner));
  }
  llvm::erase_if(ready[frame][guard].merges, [&](int merge) {
    if (flow.places[merge].predicate == predicate)
      branch.merges.push_back(merge);
    return flow.places[merge].predicate == predicate;
  });
  for (int merge : branch.merges)
    complete(merge);
  for (const Steps &part : branch.parts)
    findExports(part, branch.exports);
  return branch;
}

/// Runs all that can run where `guard` holds.
Steps Scheduler::drain(int frame, const Guard &guard) {
  Steps steps;
  auto runFirst = [&](std::set<int> &units) {
    runUnit(units.extract(units.begin()).value(), steps);
  };
  while (true) {
    if (auto &reads = ready[frame][guard].reads; !reads.empty())
      runFirst(reads);
    else if (int predicate = choosePredicate(frame, guard); predicate >= 0)
      steps.push_back(makeBranch(frame, guard, predicate));
    else if (auto &writes = ready[frame][guard].writes; !writes.empty())
      runFirst(writes);
    else
      return steps;
  }
}

Steps Scheduler::run() {
  for (int node : flow.order)
    if (numAwaited[node] == 0)
      release(node);
  if (!idle.empty())
    complete(idle.pop_back_val());
  Steps steps = drain(0, {});
  for (int node : flow.order)
    if (plan.needs[node].runs && !isDone[node])
      failAt(body.nodes[node], "the Switch, Merge, Enter and Exit nodes above "
                               "it do not form nested branches and loops");
  return steps;
}

Steps tf::schedule(const Plan &plan) { return Scheduler(plan).run(); }
