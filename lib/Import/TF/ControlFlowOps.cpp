//===- ControlFlowOps.cpp - Calls, If, Case, While and optional values ----===//

#include "Regions.h"

namespace kiln::tf {

static Binding setOutputs(Node &node, Bindings values) {
  node.getSite().outputs = std::move(values);
  return node.getNumOutputs() > 0 ? node.getSite().outputs.front() : Binding();
}

/// The inputs from `first` on, with refs read.
static Bindings getArguments(Node &node, int64_t first) {
  Site &site = node.getSite();
  return llvm::map_to_vector<0>(
      ArrayRef(site.inputs).drop_front(first),
      [&](const Binding &input) { return site.walk.dereference(input); });
}

TF_IMPORTER(PartitionedCall) {
  Site &site = node.getSite();
  return setOutputs(node, site.call(*site.need.callees[0], site.inputs));
}

TF_IMPORTER(If) {
  Site &site = node.getSite();
  Bindings arguments = getArguments(node, 1);
  return setOutputs(node,
                    importBranch(site.walk, node.input(0), [&](bool isTrue) {
                      return site.call(*site.need.callees[!isTrue], arguments,
                                       isTrue ? "then/" : "else/");
                    }));
}

/// Chooses among the branches `first` to `last` by halves.
static Bindings importCases(Site &site, Expr index, ArrayRef<Binding> arguments,
                            int first, int last) {
  if (first == last)
    return site.call(*site.need.callees[first], arguments, Twine(first) + "/");
  int middle = (first + last) / 2;
  // An index out of range takes the last branch.
  Expr isLow = (index >= 0) & (index <= middle);
  return importBranch(site.walk, isLow, [&](bool isTrue) {
    return isTrue ? importCases(site, index, arguments, first, middle)
                  : importCases(site, index, arguments, middle + 1, last);
  });
}

TF_IMPORTER(Case) {
  Site &site = node.getSite();
  return setOutputs(node,
                    importCases(site, node.getScalar(0), getArguments(node, 1),
                                0, int(site.need.callees.size()) - 1));
}

/// Whether a function's result is its argument at the same position.
static bool passesThrough(const Body &body, int position) {
  Edge edge = body.results[position];
  for (size_t steps = 0; steps < body.nodes.size(); ++steps) {
    const Vertex &vertex = body.nodes[edge.node];
    if (vertex.op != "Identity" || vertex.inputs.empty())
      break;
    edge = vertex.inputs.front();
  }
  return edge.node == position;
}

TF_IMPORTER(While) {
  Site &site = node.getSite();
  const Plan &condition = *site.need.callees[0], &body = *site.need.callees[1];
  LoopParts loop;
  loop.inits = getArguments(node, 0);
  for (auto [position, init] : llvm::enumerate(loop.inits))
    loop.isInvariant.push_back(passesThrough(body.getBody(), int(position)) ||
                               hasKind(init, Object::Text));
  loop.isConditionPure = !condition.hasEffects;
  loop.condition = [&](ArrayRef<Binding> carried) {
    return site.call(condition, carried, "cond/").front();
  };
  loop.body = [&](ArrayRef<Binding> carried) {
    return site.call(body, carried, "body/");
  };
  return setOutputs(node, importLoop(site.walk, loop));
}

TF_IMPORTER(ToBool) { return toCondition(node.input(0)); }

/// The walk makes the branches and loops, so all that is left of TF1's nodes is
/// to pass a value on.
TF_IMPORTER(Switch) {
  Site &site = node.getSite();
  bool isMerge = site.vertex.role == Role::Merge;
  int64_t input = 0;
  while (isMerge && !site.need.inputs[input])
    ++input;
  Binding value = node.getBinding(input);
  if (!node.getOp().starts_with("Ref"))
    value = site.walk.dereference(value);
  node.setOutput(1, isMerge
                        ? node.getBuilder().splat({}, DType::I32, double(input))
                        : value);
  return value;
}

//===----------------------------------------------------------------------===//
// What one branch keeps for its gradient, and the other does not have
//===----------------------------------------------------------------------===//

TF_IMPORTER(FakeParam) { return makeObject({}); }

TF_IMPORTER(Optional) {
  Bindings parts = getArguments(node, 0);
  parts.insert(parts.begin(),
               node.getBuilder().splat({}, DType::Bool, parts.empty() ? 0 : 1));
  return makeObject({.kind = Object::Optional, .parts = parts});
}

static ArrayRef<Binding> getOptional(Node &node) {
  const Binding &value = node.getBinding(0);
  if (!hasKind(value, Object::Optional))
    fail("input 0 must be an optional value, but is ", describeKind(value));
  return value.object->parts;
}

TF_IMPORTER(OptionalHasValue) { return getOptional(node).front(); }

TF_IMPORTER(OptionalGetValue) {
  Builder &builder = node.getBuilder();
  Message message("the optional has no value");
  if (hasKind(node.getBinding(0), Object::Absent) ||
      getOptional(node).size() == 1)
    builder.requireEqual(0, 1, message);
  ArrayRef<Binding> parts = getOptional(node);
  if (std::ssize(parts) != node.getNumOutputs() + 1)
    fail("the optional has ", parts.size() - 1, " values, not ",
         node.getNumOutputs());
  builder.check(parts.front().tensor, message);
  return setOutputs(node, Bindings(parts.drop_front()));
}

Binding importOnObjects(Node &node) {
  Binding result = node.getBinding(0);
  if (node.getOp() == "AddN") {
    for (int64_t i : axisRange(1, node.getNumInputs()))
      result = addValues(result, node.getBinding(i));
    return result;
  }
  if (!hasKind(result, Object::Optional))
    return makeZerosLike(result);
  Object zeros = *makeZerosLike(result).object;
  zeros.parts.front() = result.object->parts.front();
  return makeObject(std::move(zeros));
}

} // namespace kiln::tf
