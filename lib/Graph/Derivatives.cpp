//===- Derivatives.cpp - Derivatives, losses and optimizers ---------------===//

#include "Record.h"

#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/Variables.h"
#include "kiln/Support/Text.h"
#include "kiln/Training/Losses.h"
#include "kiln/Training/Optimizer.h"

namespace kiln::graph {

using namespace detail;

//===----------------------------------------------------------------------===//
// Derivatives
//===----------------------------------------------------------------------===//

namespace {
/// What a derivative is taken by: one tensor, or all the reads of a variable.
using Source = SmallVector<TensorState *, 1>;

/// The values of several sources in one entry, each listed once.
struct Inputs {
  Inputs(const Site &site, ArrayRef<Source> sources);

  Exprs values;
  /// For each source, the positions of its values.
  std::vector<llvm::SetVector<size_t>> positions;
};
} // namespace

Inputs::Inputs(const Site &site, ArrayRef<Source> sources) {
  DenseMap<Value, size_t> seen;
  for (const Source &source : sources) {
    positions.emplace_back();
    for (TensorState *tensor : source) {
      Expr value = site.assembly.lookUp(tensor);
      auto [found, isNew] = seen.try_emplace(value, values.size());
      if (isNew)
        values.push_back(value);
      positions.back().insert(found->second);
    }
  }
}

/// The reads of `variable` among `nodes`. Each must have a value that an op
/// added now can use, which `Assembly` arranges if it can.
static Source findReads(VariableState *variable, ArrayRef<Node *> nodes) {
  Source reads;
  for (Node *node : nodes) {
    if (node->role != Role::Read || !node->reads.contains(variable))
      continue;
    for (Body *body = node->parent; !body->isOpen; body = body->owner->parent)
      if (body->owner->role != Role::Step &&
          body->owner->assigns.contains(variable))
        refuse("cannot differentiate by the variable ", quote(variable->name),
               ", which ", quote(body->owner->name),
               " both reads and assigns; carry its value as a tensor instead");
    reads.push_back(&node->results.front());
  }
  return reads;
}

static std::vector<Source> findSources(StringRef user, const Tensor &y,
                                       const Tensors &xs) {
  GraphState &graph = getGraph(y);
  auto useFloat = [&](const Tensor &given) {
    TensorState *tensor = &use(graph, given, user);
    if (!isFloat(tensor->type))
      refuse(user, ": a derivative is of and by floats, not ", tensor->type);
    return tensor;
  };
  llvm::SetVector<Node *> ancestors = findAncestors(useFloat(y)->node);
  std::vector<Source> sources;
  for (const Tensor &x : xs) {
    TensorState *tensor = useFloat(x);
    tensor->isDifferentiatedBy = true;
    sources.push_back({tensor});
    if (tensor->node->role == Role::Read)
      sources.back().append(
          findReads(tensor->node->reads.front(), ancestors.getArrayRef()));
  }
  return sources;
}

/// The gradient of the sum of `y` by each source.
static Exprs differentiate(Expr y, const Inputs &inputs) {
  Exprs parts = gradient(y, inputs.values), totals;
  for (const llvm::SetVector<size_t> &positions : inputs.positions) {
    Expr total;
    for (size_t position : positions)
      total = total ? total + parts[position] : parts[position];
    totals.push_back(total);
  }
  return totals;
}

/// The draft only gives types, and has no value for a read in a region. These
/// are tensors of the types of `like` whose elements are not known.
static Exprs standIn(ArrayRef<Expr> like) {
  return llvm::map_to_vector(like,
                             [](Expr x) { return build::apply<OpaqueOp>(x); });
}

static Tensors prepend(const Tensor &first, Tensors rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

Tensors grad(const Tensor &y, const Tensors &xs) {
  std::vector<Source> sources = findSources("grad", y, xs);
  if (xs.empty())
    return {};
  return record(getGraph(y), {"grad", prepend(y, xs), {}, Role::Derivative},
                [sources](const Site &site) {
                  return site.assembly.isDraft
                             ? standIn(ArrayRef(site.operands).drop_front())
                             : differentiate(site[0], Inputs(site, sources));
                });
}

Tensor grad(const Tensor &y, const Tensor &x) {
  return grad(y, Tensors{x}).front();
}

static Expr addTangent(const Site &site, ArrayRef<Source> sources) {
  Exprs directions;
  for (size_t i : llvm::seq(sources.size())) {
    Expr x = site[1 + i], direction = site[1 + sources.size() + i];
    expectSameType(x, direction);
    directions.push_back(conform(direction, x.getShape(), "a direction"));
  }
  if (site.assembly.isDraft)
    return standIn(site[0]).front();

  Inputs inputs(site, sources);
  Exprs totals(inputs.values.size());
  for (auto [positions, direction] : llvm::zip(inputs.positions, directions))
    for (size_t position : positions) {
      Expr &total = totals[position];
      total = view(total ? total + direction : direction,
                   inputs.values[position].getShape());
    }
  Value y = site[0];
  return site.builder.create<TangentOp>(
      mlir::TypeRange(y.getType()), ValueRange(y),
      ValueRange(SmallVector<Value>(ArrayRef(inputs.values))),
      ValueRange(SmallVector<Value>(ArrayRef(totals))));
}

Tensor jvp(const Tensor &y, const Tensors &xs, const Tensors &directions) {
  if (xs.empty() || xs.size() != directions.size())
    refuse("jvp: it needs one or more tensors and a direction for each, but "
           "has ",
           xs.size(), " and ", directions.size());
  Tensors operands = prepend(y, xs);
  llvm::append_range(operands, directions);
  return recordOne({"jvp", operands, {}, Role::Derivative},
                   [sources = findSources("jvp", y, xs)](const Site &site) {
                     return addTangent(site, sources);
                   });
}

Tensor customGradient(const Tensor &value, const Tensors &xs,
                      const std::function<Tensors(const Tensor &)> &backward) {
  expectFunction(backward);
  Op op = {"customGradient", prepend(value, xs), {}, Role::CustomGradient};
  op.bodies = {[&](const Tensors &seeds) { return backward(seeds[0]); }};
  return recordOne(op, [](const Site &site) {
    for (Expr operand : site.operands)
      expectFloat(operand, "each tensor");
    return build::withGradient(
        site[0], ArrayRef(site.operands).drop_front(),
        [&](Expr seed) { return site.addBody(0, seed); });
  });
}

//===----------------------------------------------------------------------===//
// Training
//===----------------------------------------------------------------------===//

Tensor crossEntropy(const Tensor &logits, const Tensor &labels) {
  return recordOne({"crossEntropy", {logits, labels}}, [](const Site &site) {
    return build::crossEntropy(site[0], site[1]);
  });
}

Tensor meanSquaredError(const Tensor &predictions, const Tensor &targets) {
  return recordOne({"meanSquaredError", {predictions, targets}},
                   [](const Site &site) {
                     return build::meanSquaredError(site[0], site[1]);
                   });
}

struct detail::OptimizerState {
  kiln::OptimizerOptions options;
  /// Begins the names of its variables.
  std::string prefix;
  Variable learningRate;
};

static OptimizerKind toKind(OptimizerOptions::Kind kind) {
  switch (kind) {
  case OptimizerOptions::Kind::Adam:
    return OptimizerKind::Adam;
  case OptimizerOptions::Kind::AdamW:
    return OptimizerKind::AdamW;
  case OptimizerOptions::Kind::SGD:
    return OptimizerKind::SGD;
  case OptimizerOptions::Kind::Momentum:
    return OptimizerKind::Momentum;
  }
  refuse("there is no optimizer number ", int(kind));
}

static OptimizerState createOptimizer(GraphState &graph,
                                      const OptimizerOptions &given) {
  kiln::OptimizerOptions options;
  options.kind = toKind(given.kind);
  options.learningRate = given.learningRate;
  options.weightDecay = given.weightDecay;
  options.clipNorm = given.clipNorm;
  options.beta1 = given.beta1;
  options.beta2 = given.beta2;
  options.epsilon = given.epsilon;
  options.momentum = given.momentum;
  try {
    build::checkOptions(options);
  } catch (const build::BuildError &error) {
    refuse("optimizer: ", error.what());
  }
  // The first has the names that the C interface and checkpoints know.
  std::string prefix;
  if (++graph.optimizerCount > 1)
    prefix = "kiln.optimizer" + std::to_string(graph.optimizerCount) + "/";
  VariableState &rate = graph.addVariable(
      prefix + kLearningRateVariable.str(),
      HostTensor::scalar(ElementType::F32, options.learningRate),
      /*isInternal=*/true);
  return {options, prefix, wrap(rate)};
}

Optimizer::Optimizer(const Graph &graph, const OptimizerOptions &options)
    : Handle(std::make_shared<OptimizerState>(
          createOptimizer(unwrap(graph), options))) {}

Variable Optimizer::learningRate() const { return unwrap(*this).learningRate; }

/// The variables that are `given`, or else the default ones among `nodes`.
static llvm::SetVector<VariableState *>
chooseVariables(GraphState &graph, ArrayRef<Variable> given,
                ArrayRef<Node *> nodes) {
  llvm::SetVector<VariableState *> chosen;
  auto canTrain = [](const VariableState &variable) {
    return isFloat(variable.value.getDType()) && !variable.isInternal;
  };
  for (const Variable &handle : given) {
    VariableState &variable = unwrap(handle);
    if (variable.graph != &graph || !canTrain(variable))
      refuse("minimize: ", quote(variable.name),
             " is no floating-point variable of this graph's model");
    chosen.insert(&variable);
  }
  if (!given.empty())
    return chosen;
  for (Node *node : nodes)
    if (node->role == Role::Read && canTrain(*node->reads.front()))
      chosen.insert(node->reads.front());
  for (Node *node : nodes)
    if (node->role == Role::Assign)
      chosen.remove(node->assigns.front());
  return chosen;
}

[[noreturn]] static void refuseIdleLoss() {
  refuse("minimize: the loss does not depend on any variable that is to be "
         "trained");
}

/// Updates those of the node's variables that the gradient of `loss` reaches.
static void addUpdate(const Site &site, Expr loss, ArrayRef<Source> reads,
                      const kiln::OptimizerOptions &options, StringRef prefix) {
  Assembly &assembly = site.assembly;
  llvm::DenseSet<Value> reached = build::getDifferentiableSources(loss);
  std::vector<Source> sources;
  SmallVector<VariableOp> trained;
  Exprs values;
  for (auto [variable, source] : llvm::zip_equal(site.node.assigns, reads))
    if (llvm::any_of(source, [&](TensorState *read) {
          return reached.contains(assembly.lookUp(read).getValue());
        })) {
      sources.push_back(source);
      trained.push_back(assembly.declare(*variable));
      values.push_back(assembly.read(*variable));
    }
  if (trained.empty())
    refuseIdleLoss();
  applyGradients(trained, values, differentiate(loss, Inputs(site, sources)),
                 options, prefix);
}

Tensor Optimizer::minimize(const Tensor &loss,
                           const std::vector<Variable> &variables) const {
  const OptimizerState &optimizer = unwrap(*this);
  GraphState &graph = *unwrap(optimizer.learningRate).graph;
  expectStateMayChange(graph, "minimize");
  llvm::SetVector<Node *> ancestors =
      findAncestors(use(graph, loss, "minimize").node);

  Op op = {"minimize", {loss}, {}, Role::Derivative};
  std::vector<Source> reads;
  for (VariableState *variable :
       chooseVariables(graph, variables, ancestors.getArrayRef())) {
    op.variables.push_back(variable);
    reads.push_back(findReads(variable, ancestors.getArrayRef()));
  }
  if (llvm::all_of(reads, [](const Source &source) { return source.empty(); }))
    refuseIdleLoss();
  return recordOne(op, [reads, options = optimizer.options,
                        prefix = optimizer.prefix](const Site &site) {
    Expr total = checkLoss(site[0]);
    if (!site.assembly.isDraft)
      addUpdate(site, total, reads, options, prefix);
    return total;
  });
}

} // namespace kiln::graph
