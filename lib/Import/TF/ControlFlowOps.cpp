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
  int position = node.getNumInputs() > 0 ? 1 + node.getSite().scope.branch : 0;
  Bindings parts(position + 1, makeObject({}));
  parts.back() =
      makeObject({.kind = Object::Tuple, .parts = getArguments(node, 0)});
  parts.front() = node.getBuilder().splat({}, DType::I32, position);
  return makeObject({.kind = Object::Optional, .parts = parts});
}

static ArrayRef<Binding> getOptional(Node &node) {
  const Binding &value = node.getBinding(0);
  if (!hasKind(value, Object::Optional))
    fail("input 0 must be an optional value, but is ", describeKind(value));
  return value.object->parts;
}

TF_IMPORTER(OptionalHasValue) { return getOptional(node).front().tensor > 0; }

/// The values at whichever of `positions` the optional has them.
static Bindings chooseValues(Walk &walk, ArrayRef<Binding> parts,
                             ArrayRef<int> positions) {
  Expr isFirst = equal(parts.front().tensor, positions.front());
  const Bindings &first = parts[positions.front()].object->parts;
  if (positions.size() == 1) {
    walk.builder.check(isFirst, Message("the optional has no value"));
    return first;
  }
  return importBranch(walk, isFirst, [&](bool isTrue) {
    return isTrue ? first : chooseValues(walk, parts, positions.drop_front());
  });
}

TF_IMPORTER(OptionalGetValue) {
  Site &site = node.getSite();
  ArrayRef<Binding> parts;
  if (!hasKind(node.getBinding(0), Object::Absent))
    parts = getOptional(node);
  SmallVector<int> positions;
  for (auto [position, part] : llvm::enumerate(parts))
    if (hasKind(part, Object::Tuple) &&
        std::ssize(part.object->parts) == node.getNumOutputs())
      positions.push_back(int(position));
  if (positions.empty())
    node.getBuilder().requireEqual(0, 1, Message("the optional has no value"));
  // The gradient of a branch runs only after that branch.
  const Scope &scope = site.scope;
  if (scope.branch > 0 && llvm::is_contained(positions, 1 + scope.branch) &&
      StringRef(scope.plan.getBody().function->signature().name())
          .contains("_grad"))
    positions = {1 + scope.branch};
  return setOutputs(node, chooseValues(site.walk, parts, positions));
}

Binding importOnObjects(Node &node) {
  Binding result = node.getBinding(0);
  for (int64_t i : axisRange(1, node.getNumInputs()))
    result = addValues(result, node.getBinding(i));
  return node.getOp() == "AddN" ? result : makeZerosLike(result);
}

} // namespace kiln::tf
