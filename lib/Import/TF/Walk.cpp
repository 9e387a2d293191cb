//===- Walk.cpp - Imports the nodes that a plan lists ---------------------===//

#include "Walk.h"

#include "CustomOps.h"
#include "Kiln/IR/Constants.h"
#include "Regions.h"
#include "kiln/Builder/Initialization.h"
#include "kiln/Builder/Variables.h"
#include "kiln/Support/Limits.h"
#include "kiln/Support/Text.h"

using namespace kiln;
using namespace kiln::tf;

const Binding &Scope::get(Edge edge) const {
  static const Binding none;
  ArrayRef<Binding> outputs = values[edge.node];
  return edge.output < std::ssize(outputs) ? outputs[edge.output] : none;
}

void Scope::set(Edge edge, Binding value) {
  Bindings &outputs = values[edge.node];
  if (edge.output >= std::ssize(outputs))
    outputs.resize(edge.output + 1);
  // A variable's handle belongs to no region.
  if (numRegions > 0 && !(value.object && value.object->variable))
    replaced.emplace_back(edge, outputs[edge.output]);
  outputs[edge.output] = std::move(value);
}

Scope::Region::Region(Scope &scope)
    : scope(scope), numEarlier(scope.replaced.size()) {
  ++scope.numRegions;
}

Scope::Region::~Region() {
  --scope.numRegions;
  while (scope.replaced.size() > numEarlier) {
    auto [edge, old] = scope.replaced.pop_back_val();
    scope.values[edge.node][edge.output] = std::move(old);
  }
}

llvm::SaveAndRestore<int> Walk::enterCall() {
  if (callDepth == limits::kCallDepth.most)
    fail("the model has ", limits::kCallDepth.describe());
  return {callDepth, callDepth + 1};
}

const proto::Attr *Site::findAttr(StringRef key) const {
  const proto::Attr *attr = vertex.findAttr(key);
  return attr && attr->has_placeholder()
             ? scope.attributes.lookup(attr->placeholder())
             : attr;
}

Bindings Site::call(const Plan &callee, ArrayRef<Binding> arguments,
                    const Twine &label) const {
  const Body &body = callee.getBody();
  auto called = walk.enterCall();
  // Even the nodes that do not run take some time.
  walk.planner.countImported(1 + std::ssize(body.nodes) / 16);
  Scope inner(callee);
  inner.prefix = (name + "/" + label).str();
  inner.device = device;
  if (vertex.role == Role::Branch)
    inner.branch =
        1 + int(llvm::find(need.callees, &callee) - need.callees.begin());
  for (const auto &[key, attr] : vertex.source->attr()) {
    inner.attributes.try_emplace(key, findAttr(key));
    if (attr.func().name() == body.function->signature().name())
      for (const auto &[innerKey, innerAttr] : attr.func().attr())
        inner.attributes[innerKey] =
            innerAttr.has_placeholder()
                ? scope.attributes.lookup(innerAttr.placeholder())
                : &innerAttr;
  }
  for (auto [index, argument] : llvm::enumerate(arguments))
    inner.set({int(index), 0}, walk.dereference(argument));
  walk.run(inner);
  Bindings results(body.results.size());
  for (unsigned index : callee.results.set_bits())
    results[index] = walk.dereference(inner.get(body.results[index]));
  walk.builder.setNode(name);
  return results;
}

//===----------------------------------------------------------------------===//
// Variables
//===----------------------------------------------------------------------===//

Binding Walk::dereference(const Binding &value) {
  return hasKind(value, Object::Ref) ? read(*value.object->variable) : value;
}

/// `TFImporter::finish` makes constants of those that no entry writes, and
/// refuses one that nothing gives a value.
VariableOp Walk::getVariable(const Variable &variable) {
  if (VariableOp known = variables.lookup(&variable))
    return known;
  if (variable.name == builder.getEntry().getName())
    fail("cannot make a variable called ", quote(variable.name),
         ", since an entry has that name");
  MLIRContext *context = builder.getModule().getContext();
  Tensor value = model.getValue(variable);
  TensorType type = getTensorType(context, value);
  getWeights(context).set(variable.name, std::move(value));
  return variables[&variable] =
             declareVariable(builder.getModule(), variable.name, type);
}

VariableOp Walk::getFlag(const Variable &variable) {
  VariableOp &flag = flags[&variable];
  if (!flag)
    flag = declareFlag(builder.getModule(), variable.name);
  return flag;
}

Expr Walk::read(const Variable &variable) {
  return build::read(builder, getVariable(variable));
}

void Walk::write(const Variable &variable, Expr value) {
  // In TensorFlow no gradient passes from a read to what was assigned.
  if (isFloat(value.getDType()))
    value = apply<StopGradientOp>(value);
  build::write(getVariable(variable), value);
}

void Walk::initialize(const Variable &variable) {
  if (!variable.hasValue())
    build::write(getFlag(variable), builder.splat({}, DType::Bool, 1));
}

Expr Walk::isInitialized(const Variable &variable) {
  return variable.hasValue() ? builder.splat({}, DType::Bool, 1)
                             : build::read(builder, getFlag(variable));
}

//===----------------------------------------------------------------------===//
// Nodes
//===----------------------------------------------------------------------===//

static void importOp(Site &site) {
  if (isCustom(site.walk.builder.getModule().getContext(), site.vertex))
    return importCustom(site);
  const OpInfo *info = site.vertex.info;
  if (!info)
    fail("kiln does not support this op");
  Node node(site);
  if (info->precision == OpInfo::Wide)
    node.widenInputs();
  bool isOnObjects = (info->name == "AddN" || info->name == "ZerosLike") &&
                     node.getBinding(0).object &&
                     !hasKind(node.getBinding(0), Object::Ref);
  Binding result = isOnObjects ? importOnObjects(node) : info->import(node);
  node.setOutput(0, result.tensor && !isOnObjects ? node.narrow(result.tensor)
                                                  : result);
  applyCustomGradient(site);
}

bool Walk::Writes::precede(const Flow &flow, int node) {
  llvm::DenseSet<int> seen;
  for (SmallVector<int> pending = {node}; !pending.empty();)
    for (int before : flow.getDependencies(pending.pop_back_val())) {
      if (after.contains(before)) {
        after.insert(node);
        return true;
      }
      if (!unrelated.contains(before) && seen.insert(before).second)
        pending.push_back(before);
    }
  unrelated.insert(node);
  return false;
}

Edge Walk::findAliased(const Flow &flow, Edge edge) const {
  return flow.fed.contains(edge) || sources.contains(edge)
             ? edge
             : aliases.lookup_or(edge.node, edge);
}

/// Notes what `getInput` has to know of a node of the main graph.
void Walk::noteAccess(const Site &site, int node) {
  if (site.inputs.empty())
    return;
  if (site.vertex.op == "Identity") {
    Edge source = findAliased(site.scope.plan.flow, site.vertex.inputs.front());
    aliases[node] = source;
  } else if (writesState(site.vertex.op) &&
             hasKind(site.inputs.front(), Object::Ref)) {
    Writes &own = writes[site.inputs.front().object->variable];
    own.after.insert(node);
    own.unrelated.clear();
  }
}

/// In TensorFlow an Identity of a ref variable shares its memory, and Python
/// hands every op the one called "NAME/read". So an op that waits for a write
/// sees the new value, however early the Identity ran.
Binding Walk::getInput(const Scope &scope, int node, Edge input) {
  const Flow &flow = scope.plan.flow;
  const Binding &value = scope.get(input);
  if (writes.empty() || flow.body.function || !value.tensor)
    return value;
  const Binding &ref = scope.get(findAliased(flow, input));
  if (!hasKind(ref, Object::Ref))
    return value;
  auto found = writes.find(ref.object->variable);
  return found != writes.end() && found->second.precede(flow, node)
             ? dereference(ref)
             : value;
}

void Walk::runNode(Scope &scope, int node) {
  const Body &body = scope.plan.getBody();
  const Vertex &vertex = body.nodes[node];
  const Need &need = scope.plan.needs[node];
  std::string device = Placements::parse(vertex.source->device());
  Site site = {*this,
               scope,
               vertex,
               need,
               scope.prefix + vertex.name.str(),
               device.empty() ? scope.device : device};
  importAsNode(builder, site.name, vertex.op, [&] {
    // Each call adds to the names in it, and all are kept.
    constexpr int64_t kNameBytesPerNode = 512;
    planner.countImported(vertex.getWeight() +
                          std::ssize(site.name) / kNameBytesPerNode);
    site.outputs.resize(std::max(vertex.numOutputs, 0));
    placements.note(site);
    for (auto [index, input] : llvm::enumerate(vertex.inputs))
      site.inputs.push_back(need.inputs[index] ? getInput(scope, node, input)
                                               : Binding());
    importOp(site);
    if (!body.function)
      noteAccess(site, node);
    for (int output : need.outputs.set_bits()) {
      Binding value = site.outputs[output];
      if (!value)
        fail("its output ", output, " is not supported");
      // The gradient by a copy must not count the other uses of the original.
      if (value.tensor && !body.function && sources.contains({node, output}))
        value = apply<OpaqueOp>(value.tensor);
      scope.set({node, output}, value);
    }
  });
}

//===----------------------------------------------------------------------===//
// TF1's branches and loops
//===----------------------------------------------------------------------===//

void Walk::runBranch(Scope &scope, const Step &step) {
  const Plan &plan = scope.plan;
  const Body &body = plan.getBody();
  SmallVector<Edge> edges;
  for (int node : step.exports)
    for (int output : plan.needs[node].outputs.set_bits())
      edges.push_back({node, output});

  auto runSide = [&](bool isTrue) {
    Scope::Region region(scope);
    for (Edge edge : edges)
      scope.set(edge, makeObject({}));
    run(scope, step.parts[!isTrue]);
    Bindings results;
    for (Edge edge : edges)
      results.push_back(scope.get(edge));
    for (int merge : step.merges) {
      const Vertex &vertex = body.nodes[merge];
      int input = plan.flow.places[merge].input ^ !isTrue;
      const Binding &value = scope.get(vertex.inputs[input]);
      results.push_back(vertex.op == "RefMerge" ? value : dereference(value));
      results.emplace_back(builder.splat({}, DType::I32, input));
    }
    return results;
  };
  Edge predicate = plan.flow.predicates[step.subject];
  const Vertex &named =
      body.nodes[step.merges.empty() ? predicate.node : step.merges.front()];
  Bindings results;
  importAsNode(builder, scope.prefix + named.name.str(), named.op, [&] {
    results = importBranch(*this, dereference(scope.get(predicate)), runSide);
  });
  for (int merge : step.merges)
    edges.append({{merge, 0}, {merge, 1}});
  for (auto [edge, result] : llvm::zip_equal(edges, results))
    scope.set(edge, result);
}

static bool haveEffects(const Plan &plan, const Steps &steps) {
  return llvm::any_of(steps, [&](const Step &step) {
    return (step.kind == Step::Node && plan.needs[step.subject].hasEffects) ||
           llvm::any_of(step.parts, [&](const Steps &part) {
             return haveEffects(plan, part);
           });
  });
}

void Walk::runLoop(Scope &scope, const Step &step) {
  const Plan &plan = scope.plan;
  const Body &body = plan.getBody();
  const Frame &frame = plan.flow.frames[step.subject];
  SmallVector<int> merges;
  SmallVector<Edge> nexts;
  LoopParts loop;
  for (int merge : frame.merges) {
    if (!plan.needs[merge].runs)
      continue;
    merges.push_back(merge);
    nexts.push_back({merge, 0});
    loop.inits.emplace_back();
    for (Edge input : body.nodes[merge].inputs) {
      if (body.nodes[input.node].role == Role::NextIteration)
        nexts.back() = input;
      else
        loop.inits.back() = scope.get(input);
    }
    loop.isInvariant.push_back(false);
  }

  Edge predicate = plan.flow.predicates[frame.predicate];
  auto enter = [&](ArrayRef<Binding> carried) {
    for (auto [merge, value] : llvm::zip_equal(merges, carried))
      scope.set({merge, 0}, value);
  };
  loop.isConditionPure = !haveEffects(plan, step.parts[0]);
  loop.condition = [&](ArrayRef<Binding> carried) {
    Scope::Region region(scope);
    enter(carried);
    run(scope, step.parts[0]);
    return scope.get(predicate);
  };
  loop.body = [&](ArrayRef<Binding> carried) {
    Scope::Region region(scope);
    enter(carried);
    // The body may read what the condition computes.
    if (loop.isConditionPure)
      run(scope, step.parts[0]);
    run(scope, step.parts[1]);
    return llvm::map_to_vector<0>(nexts,
                                  [&](Edge next) { return scope.get(next); });
  };
  const Vertex &named = body.nodes[predicate.node];
  importAsNode(builder, scope.prefix + named.name.str(), named.op,
               [&] { enter(importLoop(*this, loop)); });
  for (int exit : frame.exits)
    if (plan.needs[exit].runs)
      scope.set({exit, 0}, scope.get({plan.flow.getLoopVariable(exit), 0}));
}

void Walk::run(Scope &scope, const Steps &steps) {
  for (const Step &step : steps) {
    if (step.kind == Step::Node)
      runNode(scope, step.subject);
    else if (step.kind == Step::Branch)
      runBranch(scope, step);
    else
      runLoop(scope, step);
  }
}
