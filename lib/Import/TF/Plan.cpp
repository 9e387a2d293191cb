//===- Plan.cpp - What has to run -----------------------------------------===//
//
// A node runs if one of its outputs is needed, or if it has an effect and is
// reached at all. So a control edge keeps an assignment, but not the unused
// read beside it, nor all that goes into a summary.
//
//===----------------------------------------------------------------------===//

#include "Plan.h"

#include "kiln/Support/Limits.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SetVector.h"

#include <queue>

using namespace kiln;
using namespace kiln::tf;

bool tf::writesState(StringRef op) {
  op.consume_front("Resource");
  op.consume_front("Sparse");
  return op.starts_with("Assign") || op.starts_with("Apply") ||
         (op.starts_with("Scatter") &&
          !llvm::is_contained({"ScatterNd", "ScatterNdNonAliasingAdd"}, op)) ||
         llvm::is_contained({"CountUpTo", "StridedSliceAssign", "StackPushV2",
                             "StackPopV2", "RngReadAndSkip",
                             "TensorArrayWriteV3", "TensorArrayScatterV3",
                             "TensorArraySplitV3"},
                            op);
}

static bool isCheck(StringRef op) {
  return op == "Assert" || op.starts_with("CheckNumerics");
}

/// Whether an op only reports on the computation, which can do without it.
static bool isDiagnostic(StringRef op) {
  return op.contains("Summary") ||
         llvm::is_contained({"PrintV2", "StringFormat", "Timestamp"}, op);
}

static void setBit(Bits &bits, unsigned index) {
  if (index >= bits.size())
    bits.resize(index + 1);
  bits.set(index);
}

/// Spreads what is needed from a body's roots to the nodes above them.
class Planner::Demands {
public:
  Demands(Planner &planner, Plan &plan)
      : planner(planner), plan(plan), flow(plan.flow), body(flow.body),
        isAwaited(body.nodes.size()), isPending(body.nodes.size()),
        positions(body.nodes.size()) {
    for (auto [position, node] : llvm::enumerate(flow.order))
      positions[node] = int(position);
  }

  /// By a control edge, and by a tensor whose value may not be needed.
  void await(int node);
  void reach(Edge edge);
  void want(Edge edge);
  void spread();

private:
  void enqueue(int node);
  void visit(int node);
  void planCall(const Vertex &vertex, Need &need);
  void planLoop(const Vertex &vertex, Need &need);
  bool readsInput(int node, int index) const;
  void wantPredicates(const Place &place);

  Planner &planner;
  Plan &plan;
  const Flow &flow;
  const Body &body;
  Bits isAwaited, isPending;
  /// By node, its place in the flow's order; and the places of those pending.
  std::vector<int> positions;
  std::priority_queue<int> pending;
};

void Planner::Demands::enqueue(int node) {
  if (!isPending[node])
    pending.push(positions[node]);
  isPending.set(node);
}

void Planner::Demands::await(int node) {
  if (!isAwaited[node]) {
    isAwaited.set(node);
    enqueue(node);
  }
}

void Planner::Demands::reach(Edge edge) {
  Bits &reached = plan.needs[edge.node].reached;
  if (!flow.fed.contains(edge) &&
      (edge.output >= int(reached.size()) || !reached[edge.output])) {
    setBit(reached, edge.output);
    enqueue(edge.node);
  }
}

void Planner::Demands::want(Edge edge) {
  Need &need = plan.needs[edge.node];
  if (flow.fed.contains(edge) || need.wants(edge.output))
    return;
  const Vertex &vertex = body.nodes[edge.node];
  if (vertex.numOutputs >= 0 && edge.output >= vertex.numOutputs)
    failAt(vertex, !vertex.problem.empty()
                       ? vertex.problem
                       : "it has no output " + std::to_string(edge.output));
  reach(edge);
  setBit(need.outputs, edge.output);
  enqueue(edge.node);
}

/// The last node goes first, so each is visited once, except round TF1's loops.
void Planner::Demands::spread() {
  while (!pending.empty()) {
    int node = flow.order[pending.top()];
    pending.pop();
    isPending.reset(node);
    visit(node);
  }
}

static void checkArity(const Vertex &vertex, const proto::Function &function,
                       int numInputs, int numOutputs) {
  const auto &signature = function.signature();
  if (signature.input_arg_size() != numInputs ||
      signature.output_arg_size() != numOutputs)
    failAt(vertex, Message("the function ", quote(signature.name()), " takes ",
                           signature.input_arg_size(), " tensors and gives ",
                           signature.output_arg_size(), ", not ", numInputs,
                           " and ", numOutputs)
                       .str());
}

/// Notes that a node runs `callee` on its inputs from `first` on.
static void addCallee(Need &need, const Plan &callee, int first) {
  need.callees.push_back(&callee);
  need.hasEffects |= callee.hasEffects;
  need.writes |= callee.writes;
  for (int i : llvm::seq(callee.getBody().numArguments))
    if (callee.needs[i].runs)
      need.inputs.set(first + i);
}

const proto::Function *tf::findLibraryGradient(const Model &model,
                                               const Vertex &vertex) {
  return vertex.role == Role::Call && !vertex.functions.empty()
             ? model.findGradient(*vertex.functions[0])
             : nullptr;
}

void Planner::Demands::planCall(const Vertex &vertex, Need &need) {
  int first = vertex.role == Role::Branch;
  if (need.outputs.any() && findLibraryGradient(planner.model, vertex)) {
    need.outputs.set();
    need.inputs.set();
  }
  for (const proto::Function *function : vertex.functions) {
    checkArity(vertex, *function, int(vertex.inputs.size()) - first,
               vertex.numOutputs);
    addCallee(need, planner.plan(*function, need.outputs, need.reached), first);
  }
  if (first)
    need.inputs.set(0);
}

/// A loop carries what is wanted of it, and what that is computed from.
void Planner::Demands::planLoop(const Vertex &vertex, Need &need) {
  int count = int(vertex.inputs.size());
  checkArity(vertex, *vertex.functions[0], count, 1);
  checkArity(vertex, *vertex.functions[1], count, count);
  checkArity(vertex, *vertex.functions[1], count, vertex.numOutputs);
  need.inputs |= need.outputs;
  addCallee(need, planner.plan(*vertex.functions[0], Bits(1, true)), 0);
  Bits carried, reached;
  do {
    carried = need.inputs;
    reached = need.reached;
    need.callees.truncate(1);
    const Plan &trip = planner.plan(*vertex.functions[1], carried, reached);
    addCallee(need, trip, 0);
    for (int i : llvm::seq(count))
      if (trip.needs[i].reached.any())
        need.reached.set(i);
  } while (carried != need.inputs || reached != need.reached);
}

bool Planner::Demands::readsInput(int node, int index) const {
  const Vertex &vertex = body.nodes[node];
  const Place &place = flow.places[node];
  if (vertex.role == Role::Switch || vertex.op == "Print")
    return index == 0;
  if (vertex.role == Role::Merge)
    return place.isLoopVariable || place.predicate >= 0 || index == place.input;
  if (vertex.op == "StringFormat")
    return false;
  if (vertex.op == "IdentityN" && !vertex.findAttr("_gradient_op_type"))
    return plan.needs[node].wants(index);
  if (vertex.op != "Assert" || index == 0)
    return true;
  // The message has the text and the integers that come at no cost.
  const Vertex &source = body.nodes[vertex.inputs[index].node];
  const proto::Attr *types = vertex.findAttr("T");
  return (source.info || source.role == Role::Argument) &&
         (!types || index > types->list().type_size() ||
          llvm::is_contained(
              {proto::DT_STRING, proto::DT_INT32, proto::DT_INT64},
              types->list().type(index - 1)));
}

void Planner::Demands::wantPredicates(const Place &place) {
  const Frame &frame = flow.frames[place.frame];
  for (Literal literal : llvm::concat<const Literal>(place.guard, frame.guard))
    want(flow.predicates[literal / 2]);
  if (place.frame != 0 && frame.predicate < 0)
    fail("the loop ", quote(frame.name), " has no condition");
  if (place.frame != 0)
    want(flow.predicates[frame.predicate]);
}

void Planner::Demands::visit(int node) {
  const Vertex &vertex = body.nodes[node];
  const Place &place = flow.places[node];
  Need &need = plan.needs[node];
  if (place.isDead)
    return;
  need.inputs.resize(vertex.inputs.size());
  need.callees.clear();
  if (!vertex.functions.empty() && vertex.problem.empty()) {
    need.outputs.resize(vertex.numOutputs);
    need.reached.resize(vertex.numOutputs);
    // TensorFlow runs all of a function, unless it inlines and prunes it.
    const proto::Attr *isInlined = vertex.findAttr("_lower_using_switch_merge");
    if (isAwaited[node] || !isInlined || !isInlined->b())
      need.reached.set();
    vertex.role == Role::While ? planLoop(vertex, need)
                               : planCall(vertex, need);
  } else {
    need.writes = writesState(vertex.op);
    // Nothing tells what an unknown op does, but a control edge suggests.
    bool isUnknown = (!vertex.info && vertex.role != Role::Argument) ||
                     !vertex.problem.empty();
    need.hasEffects =
        need.writes || (isCheck(vertex.op) && !planner.noAsserts) ||
        (isUnknown && isAwaited[node] && !isDiagnostic(vertex.op));
    for (int i : llvm::seq(int(vertex.inputs.size())))
      need.inputs[i] = readsInput(node, i);
  }
  need.runs = need.hasEffects || need.outputs.any();
  if (need.runs && !vertex.problem.empty())
    failAt(vertex, vertex.problem);
  plan.hasEffects |= need.hasEffects;
  plan.writes |= need.writes;

  for (auto [index, input] : llvm::enumerate(vertex.inputs)) {
    if (need.runs && need.inputs[index])
      want(input);
    else
      reach(input);
  }
  for (int control : vertex.controls)
    await(control);
  if (need.runs)
    wantPredicates(place);
  if (need.runs && vertex.role == Role::Merge && place.predicate >= 0)
    want(flow.predicates[place.predicate]);
}

static std::string describeExpansion() {
  return "with its calls inlined and its loops built, the model has " +
         limits::kNodes.describe();
}

void Planner::countImported(int64_t count) {
  numImported += count;
  if (numImported > limits::kNodes.most)
    fail(describeExpansion());
}

/// Counts what importing `plan` comes to, before any of that is done. A loop is
/// built twice, as a rule, and so is each loop in it each time.
static void measure(Plan &plan) {
  for (auto [vertex, need, place] :
       llvm::zip(plan.getBody().nodes, plan.needs, plan.flow.places)) {
    int64_t count = 1;
    if (need.runs) {
      count = vertex.getWeight();
      for (const Plan *callee : need.callees) {
        count += callee->numNodes << (vertex.role == Role::While);
        plan.callDepth = std::max(plan.callDepth, callee->callDepth + 1);
      }
      count = std::min(count, limits::kNodes.most + 1)
              << plan.flow.frames[place.frame].depth;
    }
    plan.numNodes += count;
    if (plan.numNodes > limits::kNodes.most)
      failAt(vertex, describeExpansion());
    if (plan.callDepth > limits::kCallDepth.most)
      failAt(vertex, "it leads to " + limits::kCallDepth.describe());
  }
}

static SmallVector<StringRef> findGradientSources(const Plan &plan) {
  llvm::SetVector<StringRef, SmallVector<StringRef>> sources;
  for (auto [vertex, need] : llvm::zip(plan.getBody().nodes, plan.needs))
    if (need.runs && vertex.op == "TensorArrayGradV3")
      if (const proto::Attr *source = vertex.findAttr("source"))
        sources.insert(source->s());
  return sources.takeVector();
}

const Body &Planner::getBody(const proto::Function *function) {
  return bodies.try_emplace(function, model, function).first->second;
}

std::unique_ptr<Plan> Planner::plan(const Body &body, ArrayRef<Edge> fetches,
                                    ArrayRef<Edge> reached,
                                    ArrayRef<int> targets, std::set<Edge> fed) {
  SmallVector<int> roots(targets);
  for (Edge result : reached)
    roots.push_back(result.node);
  for (Edge fetch : fetches)
    if (!fed.contains(fetch))
      roots.push_back(fetch.node);
  auto result = std::make_unique<Plan>(Flow(body, roots, std::move(fed)));
  Demands demands(*this, *result);
  for (Edge fetch : fetches) {
    const Vertex &vertex = body.nodes[fetch.node];
    const Place &place = result->flow.places[fetch.node];
    if (!result->flow.fed.contains(fetch) &&
        (place.frame != 0 || !place.guard.empty() || place.isDead ||
         vertex.role == Role::Switch))
      failAt(vertex, "it is inside a tf.cond or tf.while_loop, so it does not "
                     "always have one value; name a result of that instead");
    demands.want(fetch);
  }
  for (int target : targets)
    demands.await(target);
  for (Edge other : reached)
    demands.reach(other);
  demands.spread();
  measure(*result);
  result->gradientSources = findGradientSources(*result);
  result->steps = schedule(*result);
  return result;
}

std::unique_ptr<Plan> Planner::plan(ArrayRef<Edge> fetches,
                                    ArrayRef<int> targets, std::set<Edge> fed) {
  return plan(getBody(nullptr), fetches, {}, targets, std::move(fed));
}

const Plan &Planner::plan(const proto::Function &function, const Bits &results,
                          const Bits &reached) {
  const Body &body = getBody(&function);
  size_t count = body.results.size();
  std::vector<bool> key(2 * count);
  SmallVector<Edge> fetches, awaited;
  for (unsigned position : results.set_bits()) {
    key[position] = true;
    fetches.push_back(body.results[position]);
  }
  for (unsigned position : reached.set_bits()) {
    key[count + position] = true;
    awaited.push_back(body.results[position]);
  }
  std::unique_ptr<Plan> &known = plans[{&body, key}];
  if (known)
    return *known;

  StringRef name = function.signature().name();
  if (llvm::is_contained(activeCalls, &function))
    fail("the function ", quote(name), " is recursive; use a loop instead");
  if (std::ssize(activeCalls) == limits::kCallDepth.most)
    fail("the function ", quote(name), " is reached through ",
         limits::kCallDepth.describe());
  // A function has a plan for each set of its results that is wanted.
  numPlanned += std::ssize(body.nodes) + int64_t(count);
  if (numPlanned > limits::kNodes.most)
    fail("the function ", quote(name), ": ", describeExpansion());
  activeCalls.push_back(&function);
  llvm::scope_exit leave([&] { activeCalls.pop_back(); });
  known = plan(body, fetches, awaited, body.effects, {});
  known->results = results;
  return *known;
}
