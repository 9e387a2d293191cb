//===- CustomGradient.cpp - Gradients that the model defines --------------===//
//
// They are imported whether or not this entry is differentiated, since its IR
// may be stored and trained later. Where kiln cannot have one, the value
// passes all the same, and only a gradient through it is an error.
//
//===----------------------------------------------------------------------===//

#include "Walk.h"

#include "Kiln/IR/Refusal.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/ScopeExit.h"

using namespace kiln;
using namespace kiln::tf;

static bool hasFloats(const Binding &value) {
  return value.tensor && isFloat(value.tensor.getDType());
}

static Exprs getFloats(ArrayRef<Binding> values) {
  Exprs floats;
  for (const Binding &value : values)
    if (hasFloats(value))
      floats.push_back(value.tensor);
  return floats;
}

static Expr makeZeros(Expr like) { return makeZerosLike(like).tensor; }

static Exprs refuseGradients(ArrayRef<Expr> values, ArrayRef<Expr> inputs,
                             const Twine &why) {
  Exprs results = withGradients(values, inputs, [&](ArrayRef<Expr>) {
    return llvm::map_to_vector(inputs, makeZeros);
  });
  Operation *op = results.front().getValue().getDefiningOp();
  op->setAttr(kRefusalAttr, mlir::StringAttr::get(op->getContext(), why));
  return results;
}

Expr tf::refuseGradient(Expr value, const Twine &why) {
  return isFloat(value.getDType()) ? refuseGradients(value, value, why).front()
                                   : value;
}

/// A variable or constant of the main graph.
static Binding importGlobal(Walk &walk, StringRef tensor) {
  if (const proto::Node *node = walk.model.findNode(tensor.rsplit(':').first)) {
    if (const Variable *variable = walk.model.findVariable(*node))
      return makeObject({.kind = Object::Handle, .variable = variable});
    if (node->op() == "Const" && node->attr().contains("value"))
      return importConstant(walk, node->attr().at("value").tensor());
  }
  fail("it reads ", quote(tensor), ", which the model does not have");
}

static Bindings getCaptures(const Site &site, const CustomGradient &gradient) {
  ArrayRef<Binding> local =
      ArrayRef(site.inputs).take_back(site.vertex.numCaptures);
  Bindings captures;
  for (const CustomGradient::Capture &capture : gradient.captures) {
    if (!capture.function.empty() && local.empty())
      fail("it reads a tensor of another function");
    captures.push_back(capture.function.empty()
                           ? importGlobal(site.walk, capture.tensor)
                           : local.consume_front());
  }
  return captures;
}

/// Gives the floating-point `outputs` the gradient that `function` computes. It
/// takes `before`, a seed for each output, and `after`, and gives a result for
/// each of `targets`.
static Exprs attach(const Site &site, const proto::Function &function,
                    ArrayRef<Binding> outputs, ArrayRef<Binding> targets,
                    ArrayRef<Binding> before, ArrayRef<Binding> after) {
  if (function.signature().input_arg_size() !=
          int(before.size() + outputs.size() + after.size()) ||
      function.signature().output_arg_size() != int(targets.size()))
    fail("its function has the wrong number of arguments or results");
  Bits wanted(targets.size());
  for (auto [index, target] : llvm::enumerate(targets))
    wanted[index] = hasFloats(target);
  const Plan &plan = site.walk.planner.plan(function, wanted);
  if (plan.writes)
    fail("it changes a variable");

  Walk &walk = site.walk;
  if (llvm::is_contained(walk.gradients, &function))
    fail("its function is recursive");
  walk.gradients.push_back(&function);
  llvm::scope_exit leave([&] { walk.gradients.pop_back(); });
  llvm::SaveAndRestore<Trips *> outsideLoops(walk.trips, nullptr);
  llvm::SaveAndRestore cells(walk.cells);
  auto backward = [&](ArrayRef<Expr> seeds) {
    Bindings arguments(before);
    for (const Binding &output : outputs)
      arguments.push_back(hasFloats(output) ? seeds.consume_front()
                                            : makeZerosLike(output));
    arguments.append(after.begin(), after.end());
    return getFloats(site.call(plan, arguments, "gradient/"));
  };
  return withGradients(getFloats(outputs), getFloats(targets), backward);
}

/// `tf.custom_gradient` passes its results and then its inputs through
/// IdentityN, whose gradient has results only for the latter.
static Exprs attachSaved(const Site &site, StringRef name) {
  std::optional<CustomGradient> gradient = site.walk.model.findGradient(name);
  if (!gradient || site.vertex.op != "IdentityN")
    fail("the model does not have its code; export a SavedModel, with "
         "experimental_custom_gradients=True, which is the default");
  ArrayRef<Binding> operands = site.outputs;
  Bindings targets;
  if (gradient->hasResult.size() != operands.size())
    llvm::append_range(
        targets,
        operands.take_back(gradient->function->signature().output_arg_size()));
  else
    for (auto [operand, hasResult] : llvm::zip(operands, gradient->hasResult))
      if (hasResult)
        targets.push_back(operand);
  return attach(site, *gradient->function, operands, targets, {},
                getCaptures(site, *gradient));
}

void tf::applyCustomGradient(Site &site) {
  const proto::Attr *attr = site.findAttr("_gradient_op_type");
  StringRef name = attr ? StringRef(attr->s()) : "";
  const proto::Function *own =
      findLibraryGradient(site.walk.model, site.vertex);
  // On a call, the name is that of the gradient that TensorFlow derives.
  if (!own && (name.empty() || name == site.vertex.op ||
               name.starts_with("PartitionedCall")))
    return;
  Bindings inputs;
  for (const Binding &input : site.inputs)
    inputs.push_back(site.walk.dereference(input));
  Exprs values = getFloats(site.outputs), results;
  if (values.empty() || getFloats(inputs).empty())
    return;

  try {
    if (own)
      results = attach(site, *own, site.outputs, inputs, inputs, {});
    else if (name == "Identity" && values.size() == 1 && hasFloats(inputs[0]))
      results =
          withGradients(values, inputs[0].tensor,
                        [](ArrayRef<Expr> seeds) { return Exprs(seeds); });
    else
      results = attachSaved(site, name);
  } catch (const BuildError &error) {
    site.walk.builder.setNode(site.name);
    results =
        refuseGradients(values, getFloats(inputs),
                        "it has a custom gradient, but " + Twine(error.what()));
  }
  ArrayRef<Expr> rest = results;
  for (Binding &output : site.outputs)
    if (hasFloats(output))
      output = rest.consume_front();
}
