//===- Gradients.cpp - The outputs that --grad and --wrt add --------------===//

#include "kiln/Builder/Gradients.h"

#include "kiln/Builder/Variables.h"
#include "kiln/Support/Text.h"

using namespace kiln;
using namespace kiln::build;

static std::string getGradientName(StringRef name) {
  return "grad." + name.str();
}

/// Takes the longest known name off the front of `list`.
static std::string takeName(StringRef &list, ArrayRef<std::string> known) {
  StringRef name = list;
  while (!llvm::is_contained(known, name) && name.contains(','))
    name = name.rsplit(',').first;
  if (!llvm::is_contained(known, name)) {
    StringRef guess = findClosest(name, known);
    fail("--wrt: the model has no input or weight '", name, "'; ",
         guess.empty() ? "it has " + listNames(known)
                       : "did you mean " + quote(guess) + "?");
  }
  list = list.substr(name.size() + 1);
  return name.str();
}

SmallVector<std::string> build::resolveWrt(const ImportOptions &options,
                                           ArrayRef<std::string> known) {
  SmallVector<std::string> names;
  for (StringRef list : options.wrt)
    while (!list.empty()) {
      std::string name = takeName(list, known);
      if (llvm::is_contained(names, name))
        fail("--wrt names '", name, "' twice");
      names.push_back(name);
    }
  return names;
}

SmallVector<std::string>
build::getPlainOutputs(const ImportOptions &options, ArrayRef<std::string> wrt,
                       ArrayRef<std::string> defaults) {
  bool isChosen = !options.outputs.empty();
  SmallVector<std::string> names(isChosen ? ArrayRef(options.outputs)
                                          : defaults);
  for (const std::string &name : wrt) {
    std::string output = getGradientName(name);
    if (!isChosen && llvm::is_contained(names, output))
      fail("--wrt: the model has an output '", output,
           "' already; leave that out by naming the others with --output");
    llvm::erase(names, output);
  }
  return names;
}

/// If `output` follows from `inputs` by no path of floats, but by one through
/// integers, the op that first makes those.
static Operation *findIntegerBarrier(Value output, ArrayRef<Expr> inputs) {
  struct Dependence {
    bool throughFloats = false;
    Operation *barrier = nullptr;
  };
  DenseMap<Value, Dependence> found;
  for (Value input : inputs)
    found[input].throughFloats = true;
  for (Operation &op : *output.getParentBlock()) {
    std::optional<Dependence> any;
    op.walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        if (auto entry = found.find(operand); entry != found.end()) {
          any = any.value_or(entry->second);
          any->throughFloats |= entry->second.throughFloats;
          any->barrier = any->barrier ? any->barrier : entry->second.barrier;
        }
    });
    if (!any)
      continue;
    for (Value result : op.getResults()) {
      Dependence &own = found.try_emplace(result, *any).first->second;
      own.throughFloats |= any->throughFloats;
      own.throughFloats &= isFloat(getDType(result));
      if (!own.barrier && isInteger(getDType(result)))
        own.barrier = &op;
    }
  }
  Dependence last = found.lookup(output);
  return last.throughFloats ? nullptr : last.barrier;
}

void build::addGradientOutputs(const ImportOptions &options,
                               ArrayRef<std::string> wrt,
                               function_ref<Expr(const std::string &)> lookUp) {
  if (wrt.empty())
    return;
  auto find = [&](StringRef flag, const std::string &name) {
    Expr tensor = lookUp(name);
    if (!isFloat(tensor.getDType()))
      fail(flag, ": '", name, "' has type ", tensor.getDType(),
           ", and only floating-point tensors have gradients");
    return tensor;
  };
  SmallVector<Expr> inputs;
  for (const std::string &name : wrt)
    inputs.push_back(find("--wrt", name));
  Expr output = find("--grad", options.grad);
  if (Operation *barrier = findIntegerBarrier(output, inputs))
    fail("--grad: '", options.grad, "' depends on ", listNames(wrt),
         " only through node '", getNodeName(barrier->getLoc()),
         "', whose result is an integer and has no gradient; take the gradient "
         "of a tensor before that node");
  Builder &builder = output.getBuilder();
  builder.setNode(options.grad);
  for (auto [name, value] : llvm::zip_equal(wrt, gradient(output, inputs)))
    builder.addOutput(getGradientName(name), value);
}
