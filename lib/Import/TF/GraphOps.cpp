//===- GraphOps.cpp - Constants, placeholders and identities --------------===//

#include "Walk.h"
#include "kiln/Builder/Inputs.h"
#include "kiln/Support/Pattern.h"

#include "llvm/ADT/StringExtras.h"

namespace kiln::tf {

Expr importConstant(Walk &walk, const proto::Tensor &tensor) {
  if (std::optional<Tensor> scalar = findSplat(tensor))
    return walk.builder.splat(Shape(ArrayRef(getFixedSizes(tensor))), *scalar);
  return walk.builder.constant(walk.model.read(tensor));
}

/// Whether to fill a splat in, so that it can be a weight. Beyond the size of a
/// model's biases and scales, that is done only if the weight may be changed.
static bool expands(Walk &walk, StringRef name, const proto::Tensor &splat) {
  constexpr int64_t kMostExpanded = 1 << 22;
  auto matches = [&](StringRef pattern) {
    auto names = llvm::expectedToOptional(matchNames(pattern, name));
    return names && !names->empty();
  };
  if (walk.options.mode == Mode::Training ||
      llvm::any_of(walk.options.mutables, matches))
    return true;
  if (countRepeats(splat) > kMostExpanded - walk.numExpanded)
    return false;
  walk.numExpanded += countRepeats(splat);
  return true;
}

/// A constant of the main graph may be a weight of a frozen model.
static Expr importWeight(Site &site, const proto::Tensor &tensor) {
  Walk &walk = site.walk;
  const std::string &name = site.name;
  DType type = toDType(tensor.dtype(), "a constant");
  Shape shape(ArrayRef(getFixedSizes(tensor)));
  bool isVariable = walk.model.findVariable(name);
  if (auto given = walk.options.weights.find(name);
      given != walk.options.weights.end()) {
    Tensor value = fitToDeclaration(given->second, {name, type, shape},
                                    "'" + name + "' in --weights");
    return isVariable ? walk.builder.constant(value)
                      : walk.builder.parameter(name, value);
  }
  bool isWeight = llvm::is_contained(walk.options.mutables, name) ||
                  (isFloat(type) && !shape.empty());
  if (!isWeight || isVariable ||
      (findSplat(tensor) && !expands(walk, name, tensor)))
    return importConstant(walk, tensor);
  return walk.builder.parameter(name, walk.model.read(tensor));
}

TF_IMPORTER(Const) {
  Site &site = node.getSite();
  const proto::Attr *attr = site.findAttr("value");
  if (!attr || !attr->has_tensor())
    fail("the attribute 'value' ", attr ? "has the wrong type" : "is missing");
  const proto::Tensor &tensor = attr->tensor();
  // Text is only for messages, which need no repeats.
  if (tensor.dtype() == proto::DT_STRING)
    return makeObject(
        {.kind = Object::Text, .text = llvm::join(tensor.string_val(), " ")});
  const Plan &plan = site.scope.plan;
  const Place &place = plan.flow.places[&site.need - plan.needs.data()];
  if (plan.getBody().function || place.frame != 0 || !place.guard.empty())
    return importConstant(site.walk, tensor);
  return importWeight(site, tensor);
}

TF_IMPORTER(Placeholder) {
  fail("nothing can feed a placeholder inside a function");
}

TF_IMPORTER(NoOp) { return {}; }

TF_IMPORTER(Identity) {
  return node.getSite().walk.dereference(node.getBinding(0));
}

TF_IMPORTER(RefIdentity) { return node.getBinding(0); }

TF_IMPORTER(IdentityN) {
  Site &site = node.getSite();
  for (int64_t i : llvm::seq(node.getNumInputs()))
    node.setOutput(i, site.walk.dereference(site.inputs[i]));
  return site.outputs.empty() ? Binding() : site.outputs.front();
}

TF_IMPORTER(StopGradient) {
  Binding value = importIdentity(node);
  if (!value.tensor || !isFloat(value.tensor.getDType()))
    return value;
  return apply<StopGradientOp>(value.tensor);
}

TF_IMPORTER(PreventGradient) {
  return refuseGradient(node.input(0), "the model forbids a gradient here: " +
                                           node.getString("message"));
}

TF_IMPORTER(EnsureShape) {
  Expr x = node.input(0);
  std::optional<SmallVector<int64_t>> sizes = node.getShape("shape");
  if (!sizes)
    return x;
  expectRank(x, std::ssize(*sizes), "the tensor");
  Shape shape(x.getShape());
  for (auto [size, given] : llvm::zip(shape, *sizes))
    if (given >= 0)
      size = given;
  return conform(x, shape, "the tensor");
}

} // namespace kiln::tf
