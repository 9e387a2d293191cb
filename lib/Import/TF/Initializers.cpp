//===- Initializers.cpp - The nodes that set variables at first -----------===//

#include "Initializers.h"

#include "Kiln/IR/Constants.h"
#include "Saver.h"
#include "kiln/Interpreter/Steps.h"
#include "kiln/Support/Limits.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/SetVector.h"

using namespace kiln;
using namespace kiln::tf;
using mlir::func::FuncOp;

//===----------------------------------------------------------------------===//
// Their order
//===----------------------------------------------------------------------===//

static const proto::Node &findTarget(const tf::Model &model, StringRef target,
                                     StringRef source) {
  if (const proto::Node *node = model.findNode(getProducerName(target)))
    return *node;
  SmallVector<std::string> names;
  for (const proto::Node &node : model.getGraph().node())
    names.push_back(node.name());
  StringRef guess = findClosest(target, names);
  fail(source, ": the graph has no node ", quote(target),
       guess.empty() ? "" : "; did you mean " + quote(guess) + "?");
}

Initializers::Initializers(const Model &model, ArrayRef<std::string> targets,
                           StringRef source)
    : model(model) {
  llvm::SetVector<const proto::Node *> members;
  for (const std::string &target : targets)
    members.insert(&findTarget(model, target, source));
  auto isNumericVariable = [&](const proto::Node *node) {
    const Variable *variable = model.findVariable(*node);
    return variable && findDType(variable->type);
  };
  for (size_t next = 0; next < members.size(); ++next) {
    const proto::Node &node = *members[next];
    if (node.op() != "NoOp") {
      if (llvm::any_of(findNeeded(node), isNumericVariable))
        pending.push_back(&node);
      continue;
    }
    for (const std::string &input : node.input()) {
      const proto::Node *member = model.findNode(getProducerName(input));
      if (!member)
        fail("node ", quote(node.name()), " waits for ", quote(input),
             ", which is not in the graph");
      members.insert(member);
    }
  }
}

void Initializers::countVisits(int64_t count) {
  numVisits += count;
  if (numVisits > limits::kNodes.most)
    fail("counted for each initializer that needs them, the model has ",
         limits::kNodes.describe());
}

SmallVector<const proto::Node *>
Initializers::findNeeded(const proto::Node &node) {
  SmallVector<const proto::Node *> needed = findAncestors(model, node.name());
  countVisits(std::ssize(needed));
  return needed;
}

SmallVector<std::string>
Initializers::takeReady(const llvm::StringSet<> &initialized) {
  // Importing them passes over the whole graph, if quickly.
  countVisits(model.getGraph().node_size() / 16);
  DenseMap<const Variable *, const proto::Node *> setters;
  for (const proto::Node *node : pending) {
    const proto::Node *handle =
        node->input().empty() ? nullptr
                              : model.findNode(getProducerName(node->input(0)));
    if (const Variable *variable =
            handle ? model.findVariable(*handle) : nullptr;
        variable && !initialized.contains(variable->name))
      setters[variable] = node;
  }
  SmallVector<const proto::Node *> ready, waiting;
  for (const proto::Node *initializer : pending) {
    llvm::DenseSet<const proto::Node *> needed(llvm::from_range,
                                               findNeeded(*initializer));
    bool waits = llvm::any_of(needed, [&](const proto::Node *node) {
      const proto::Node *setter = setters.lookup(model.findVariable(*node));
      return setter && !needed.contains(setter);
    });
    (waits ? waiting : ready).push_back(initializer);
  }
  // If they wait for each other, running them says which has no value.
  if (ready.empty())
    std::swap(ready, waiting);
  pending = waiting;
  return llvm::map_to_vector(
      ready, [](const proto::Node *node) { return node->name(); });
}

//===----------------------------------------------------------------------===//
// Running them
//===----------------------------------------------------------------------===//

static bool isZeroSplat(Value value) {
  while (auto stop = value.getDefiningOp<StopGradientOp>())
    value = stop->getOperand(0);
  std::optional<Tensor> scalar = getSplatValue(value);
  return scalar &&
         scalar->getBytes() == Tensor(scalar->getDType(), {}).getBytes();
}

/// A variable without a value starts as zeros that take no memory, so it is
/// best not given new ones.
static void dropWritesOfZeros(const tf::Model &model, FuncOp entry) {
  llvm::StringSet<> changed;
  entry.walk([&](WriteOp write) {
    if (!isZeroSplat(write.getValue()))
      changed.insert(write.getVariable());
  });
  entry.walk([&](WriteOp write) {
    const Variable *variable = model.findVariable(write.getVariable());
    if (!variable || variable->hasValue() || changed.contains(variable->name))
      return;
    // What is left unused is a StopGradient or the splat.
    for (Operation *op = write; op && op->use_empty();) {
      Operation *source =
          op->getNumOperands() ? op->getOperand(0).getDefiningOp() : nullptr;
      op->erase();
      op = source;
    }
  });
}

void tf::runInitializers(const Model &model, FuncOp entry,
                         VariableValues &values) {
  // Seeded truncated normals take about 2,000 steps each.
  constexpr double kStepsPerElement = 1 << 14;
  constexpr double kStepsPerOp = 256;

  dropWritesOfZeros(model, entry);
  auto left = double(limits::kInitializerSteps.most);
  llvm::StringSet<> written;
  entry.walk([&](Operation *op) {
    left += kStepsPerOp;
    if (auto write = dyn_cast<WriteOp>(op);
        write && written.insert(write.getVariable()).second)
      left +=
          kStepsPerElement *
          double(product(kiln::getShape(write.getValue())).getConstantTerm());
  });
  auto permit = [&](Operation *op, double steps) -> Error {
    left -= kStepsPerOp + steps;
    if (left >= 0)
      return Error::success();
    return makeError("node " + quote(getNodeName(op->getLoc())) + " takes " +
                     limits::kInitializerSteps.describe());
  };
  if (Error error = interpretMetered(entry, values, permit))
    fail("in the initializers: ", llvm::toString(std::move(error)));
}
