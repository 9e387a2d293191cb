//===- GraphOps.cpp - Constants, placeholders and identities --------------===//

#include "Walk.h"
#include "kiln/Builder/Inputs.h"

#include "llvm/ADT/StringExtras.h"

namespace kiln::tf {

/// A constant of the main graph may be a weight of a frozen model.
static Expr importWeight(Site &site, Tensor value) {
  const ImportOptions &options = site.walk.options;
  Builder &builder = site.walk.builder;
  const std::string &name = site.name;
  auto given = options.weights.find(name);
  bool isReplaced = given != options.weights.end();
  if (isReplaced)
    value = fitToDeclaration(given->second,
                             {name, value.getDType(), Shape(value.getShape())},
                             "'" + name + "' in --weights");
  bool isNamed = isReplaced || llvm::is_contained(options.mutables, name);
  bool isWeight = isFloat(value.getDType()) && value.getRank() > 0;
  if ((!isNamed && !isWeight) || site.walk.model.findVariable(name))
    return builder.constant(value);
  return builder.parameter(name, value);
}

TF_IMPORTER(Const) {
  Site &site = node.getSite();
  const proto::Attr *attr = site.findAttr("value");
  if (attr && attr->tensor().dtype() == proto::DT_STRING)
    return makeObject({.kind = Object::Text,
                       .text = llvm::join(readStrings(attr->tensor()), " ")});
  Tensor value = node.getTensor("value");
  const Plan &plan = site.scope.plan;
  const Place &place = plan.flow.places[&site.need - plan.needs.data()];
  if (plan.getBody().function || place.frame != 0 || !place.guard.empty())
    return node.getBuilder().constant(value);
  return importWeight(site, value);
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
