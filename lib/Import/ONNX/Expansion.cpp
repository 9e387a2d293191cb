//===- Expansion.cpp - How large a model is with its calls inlined --------===//

#include "Expansion.h"

#include "CustomOps.h"
#include "kiln/Builder/SizeLimits.h"

using namespace kiln;
using namespace kiln::onnx;

namespace {
/// Some nodes, and how deep the calls and the subgraphs among them go.
struct Extent {
  int64_t nodes = 0, calls = 0, nesting = 0;

  /// With `inner` at the deepest place.
  Extent around(Extent inner) const {
    return {nodes + inner.nodes, calls + inner.calls, nesting + inner.nesting};
  }
  Extent beside(Extent other) const {
    return {nodes + other.nodes, std::max(calls, other.calls),
            std::max(nesting, other.nesting)};
  }
};

/// Each `outer` is the way to what is measured, and has no nodes.
struct Measurer {
  Extent measure(const proto::Node &node, Extent outer);
  Extent measure(const Repeated<proto::Node> &nodes, Extent outer);
  Extent measure(const Repeated<proto::Attribute> &attributes, Extent outer);
  Extent measure(const proto::Function &function, Extent outer);

  MLIRContext *context;
  const Model &model;
  /// Empty while a function is being measured.
  DenseMap<const proto::Function *, std::optional<Extent>> functions{};
};
} // namespace

static constexpr Extent kCall = {.calls = 1}, kSubgraph = {.nesting = 1};

static Extent check(Extent extent) {
  checkLimit(limits::kCallDepth, extent.calls, "the model has");
  checkLimit(limits::kNesting, extent.nesting, "the model has");
  checkLimit(limits::kNodes, extent.nodes,
             "with its functions inlined, the model has");
  return extent;
}

Extent Measurer::measure(const Repeated<proto::Node> &nodes, Extent outer) {
  check(outer);
  Extent total;
  for (const proto::Node &node : nodes)
    total = check(total.beside(measure(node, outer)));
  return total;
}

Extent Measurer::measure(const Repeated<proto::Attribute> &attributes,
                         Extent outer) {
  Extent total;
  for (const proto::Attribute &attribute : attributes)
    if (attribute.has_g())
      total = check(total.beside(kSubgraph.around(
          measure(attribute.g().node(), outer.around(kSubgraph)))));
  return total;
}

Extent Measurer::measure(const proto::Function &function, Extent outer) {
  if (auto [found, isNew] = functions.try_emplace(&function); !isNew) {
    if (std::optional<Extent> known = found->second)
      return *known;
    fail("the function '", function.name(), "' is recursive");
  }
  Extent body = measure(function.node(), outer.around(kCall));
  Extent total = kCall.around(
      body.beside(measure(function.attribute_proto(), outer.around(kCall))));
  functions[&function] = total;
  return total;
}

Extent Measurer::measure(const proto::Node &node, Extent outer) {
  Extent total = Extent{.nodes = 1}.beside(measure(node.attribute(), outer));
  const proto::Function *function = model.findFunction(node);
  return function && !isCustom(context, node)
             ? total.beside(measure(*function, outer))
             : total;
}

void onnx::checkExpansion(MLIRContext *context, const Model &model,
                          const Order &order) {
  Measurer measurer = {context, model};
  Extent total;
  for (const proto::Node *node : order.nodes) {
    try {
      total = check(total.beside(measurer.measure(*node, {})));
    } catch (const BuildError &error) {
      fail("node '", getNodeName(*node), "' (", node->op_type(),
           "): ", error.what());
    }
  }
}
