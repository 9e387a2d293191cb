//===- Import.cpp - TensorFlow models to the kiln dialect -----------------===//

#include "kiln/Import/TF/Import.h"

#include "CustomOps.h"
#include "Names.h"
#include "Walk.h"
#include "kiln/Builder/Gradients.h"
#include "kiln/Builder/Inputs.h"
#include "kiln/Builder/Variables.h"
#include "kiln/Support/Text.h"

using namespace kiln;
using namespace kiln::tf;
using OwnedModule = mlir::OwningOpRef<mlir::ModuleOp>;

namespace {
/// Chooses the entry's inputs and outputs, and imports what lies between.
class EntryImporter {
public:
  EntryImporter(MLIRContext &context, tf::Model &model, Planner &planner,
                const ImportOptions &options)
      : context(context), model(model), planner(planner), options(options),
        graph(planner.getBody(nullptr)), names(model, graph, options) {}

  OwnedModule run();

  /// Imports just what computes `tensor`, whatever the signature has.
  OwnedModule runUpTo(Edge tensor);

private:
  void chooseFetches();
  void addFeed(const std::string &name, Edge edge, StringRef flag);
  void chooseFeeds();
  std::unique_ptr<Plan> makePlan();
  Declaration readDeclaration(const NamedTensor &feed) const;
  Declaration declare(const NamedTensor &feed);
  void bindFeeds(Builder &builder, Scope &scope);
  OwnedModule build(const Plan &plan);

  MLIRContext &context;
  tf::Model &model;
  Planner &planner;
  const ImportOptions &options;
  const Body &graph;
  Names names;

  /// Whether the entry is the signature's, and not made of flags alone.
  bool isSignature = false;
  SmallVector<NamedTensor, 0> feeds, constants, fetches;
  std::map<Edge, std::string> fed;
  SmallVector<int> targets;
  SmallVector<std::string> wrt;
  /// The tensors of `--grad`, and of `--wrt` other than variables.
  Edge loss;
  std::set<Edge> sources;
};
} // namespace

void EntryImporter::chooseFetches() {
  SmallVector<std::string> keys = names.getKeys(Names::Output);
  auto isKey = [&](const std::string &name) {
    return llvm::is_contained(keys, name);
  };
  isSignature =
      !options.signature.empty() || isKey(options.grad) ||
      (options.outputs.empty() ? options.targets.empty()
                               : llvm::any_of(options.outputs, isKey));
  if (!isSignature)
    keys.clear();

  if (!options.wrt.empty())
    wrt = resolveWrt(options, names.getSources());
  for (const std::string &name : getPlainOutputs(options, wrt, keys))
    fetches.push_back({name, names.get(name, Names::Output, "--output")});
  for (const std::string &name : options.targets)
    targets.push_back(names.get(name, Names::Output, "--run").node);
  if (!wrt.empty())
    loss = names.get(options.grad, Names::Output, "--grad");
  else if (fetches.empty() && targets.empty())
    fail("name the tensors to compute with --output, or the nodes to run with "
         "--run; the graph ends in ",
         listNames(names.guessOutputs()));
  for (const std::string &name : wrt)
    if (!names.findVariable(name))
      sources.insert(names.get(name, Names::Input, "--wrt"));
}

void EntryImporter::addFeed(const std::string &name, Edge edge,
                            StringRef flag) {
  auto [it, isNew] = fed.try_emplace(edge, name);
  if (!isNew)
    fail(flag, ": the tensor ", quote(name), " is fed twice",
         it->second == name ? "" : ", once as " + quote(it->second));
  (flag == "--const" ? constants : feeds).push_back({name, edge});
}

void EntryImporter::chooseFeeds() {
  for (const auto &[name, value] : options.constants)
    addFeed(name, names.get(name, Names::Input, "--const"), "--const");
  SmallVector<std::string> given = options.inputs;
  if (options.samples)
    for (const auto &[name, sample] : *options.samples)
      if (!llvm::is_contained(given, name))
        given.push_back(name);
  for (const std::string &name : given)
    addFeed(name, names.get(name, Names::Input, "--input"), "--input");
  // A run need not pass an input that it does not use.
  if (isSignature && !options.samples)
    for (const std::string &key : names.getKeys(Names::Input))
      if (Edge edge = names.get(key, Names::Input, "--signature");
          !fed.contains(edge))
        addFeed(key, edge, "--signature");
}

/// Also feeds the placeholders that the plan reaches.
std::unique_ptr<Plan> EntryImporter::makePlan() {
  SmallVector<Edge> wanted(sources.begin(), sources.end());
  for (const NamedTensor &fetch : fetches)
    wanted.push_back(fetch.edge);
  if (!wrt.empty())
    wanted.push_back(loss);
  auto plan = [&] {
    auto edges = llvm::make_first_range(fed);
    return planner.plan(wanted, targets, {edges.begin(), edges.end()});
  };
  std::unique_ptr<Plan> first = plan();
  size_t numFeeds = feeds.size();
  for (auto [index, vertex] : llvm::enumerate(graph.nodes))
    if (Edge edge = {int(index), 0};
        isPlaceholder(vertex) && first->needs[index].runs)
      addFeed(names.getInputName(edge), edge, "--input");
  return feeds.size() == numFeeds ? std::move(first) : plan();
}

//===----------------------------------------------------------------------===//
// Inputs
//===----------------------------------------------------------------------===//

static Shape nameOpenSizes(ArrayRef<int64_t> sizes, StringRef input) {
  Shape shape;
  for (int64_t size : sizes)
    shape.push_back(size >= 0 ? size : getAxisSymbol(input, std::ssize(shape)));
  return shape;
}

Declaration EntryImporter::readDeclaration(const NamedTensor &feed) const {
  const Vertex &vertex = graph.nodes[feed.edge.node];
  const ModelSignature::Endpoint *endpoint = names.findInput(feed.edge);
  const proto::Attr *type = vertex.findAttr("dtype");
  const proto::Attr *shape = vertex.findAttr("shape");
  const proto::Attr *inferred = vertex.findAttr("_output_shapes");
  Declaration result{feed.name, {}, {}};
  if ((type && feed.edge.output == 0) || endpoint)
    result.type = toDType(removeRef(endpoint ? endpoint->type : type->type()),
                          "input '" + feed.name + "'");

  std::optional<SmallVector<int64_t>> sizes;
  if (shape && shape->has_shape())
    sizes = getSizes(shape->shape());
  else if (inferred && feed.edge.output < inferred->list().shape_size())
    sizes = getSizes(inferred->list().shape(feed.edge.output));
  // Before version 22, a placeholder of unknown shape looked like a scalar.
  constexpr int kFirstWithScalars = 22;
  int version = model.getGraph().versions().producer();
  if (sizes && sizes->empty() && version > 0 && version < kFirstWithScalars)
    sizes.reset();
  if (!sizes && endpoint && endpoint->shape->dim_size() > 0)
    sizes = getSizes(*endpoint->shape);
  if (sizes)
    result.shape = nameOpenSizes(*sizes, feed.name);
  return result;
}

Declaration EntryImporter::declare(const NamedTensor &feed) {
  Declaration result = readDeclaration(feed);
  const Vertex &vertex = graph.nodes[feed.edge.node];
  if ((result.type && result.shape) || vertex.op.starts_with("Placeholder"))
    return result;

  // Importing what computes a tensor tells its type. That part may well be what
  // the user is cutting off because kiln does not support it, so a failure
  // leaves the type to the node's attributes and the flags.
  ImportOptions upstream;
  upstream.noAsserts = options.noAsserts;
  try {
    OwnedModule module =
        EntryImporter(context, model, planner, upstream).runUpTo(feed.edge);
    auto entry = *module->getOps<mlir::func::FuncOp>().begin();
    auto type = cast<TensorType>(entry.getResultTypes().front());
    auto sizes = llvm::map_to_vector(type.getShape(), [](Dim size) {
      return size.asConstant().value_or(-1);
    });
    return {feed.name, type.getDType(), nameOpenSizes(sizes, feed.name)};
  } catch (const BuildError &) {
    for (StringRef key : {"DstT", "out_type", "output_type", "Tparams", "T"})
      if (const proto::Attr *type = vertex.findAttr(key);
          type && !result.type && !options.samples && feed.edge.output == 0)
        result.type = findDType(type->type());
    return result;
  }
}

void EntryImporter::bindFeeds(Builder &builder, Scope &scope) {
  SmallVector<Declaration, 0> declarations;
  for (const NamedTensor &feed : feeds)
    declarations.push_back(declare(feed));
  for (auto [feed, argument] :
       llvm::zip(feeds, addInputs(builder, declarations, options)))
    scope.set(feed.edge, argument);
  for (const NamedTensor &feed : constants) {
    Tensor value =
        fitToDeclaration(options.constants.at(feed.name), declare(feed),
                         "--const '" + feed.name + "'");
    builder.setNode(feed.name);
    // A weight of that name would be taken for the variable.
    if (model.findVariable(feed.name)) {
      scope.set(feed.edge, builder.constant(value));
      continue;
    }
    Expr fixed = builder.weight(feed.name, value);
    fixed.getValue().getDefiningOp()->setAttr(kBakedAttr,
                                              mlir::UnitAttr::get(&context));
    scope.set(feed.edge, fixed);
  }
}

//===----------------------------------------------------------------------===//
// The entry
//===----------------------------------------------------------------------===//

/// The driver has given the variables theirs.
static void checkWeights(const tf::Model &model, const ImportOptions &options) {
  for (const auto &[name, value] : options.weights) {
    if (const proto::Node *node = model.findNode(name);
        node && node->op() == "Const")
      continue;
    SmallVector<std::string> known;
    for (const Variable &variable : model.getVariables())
      if (variable.isCaptured)
        known.push_back(variable.name);
    for (const proto::Node &node : model.getGraph().node())
      if (node.op() == "Const" && model.getVariables().empty())
        known.push_back(node.name());
    fail("--weights has '", name,
         "', which is not a weight of the model; its weights are ",
         listNames(known));
  }
}

OwnedModule EntryImporter::build(const Plan &plan) {
  OwnedModule module = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  Builder builder(*module, "run");
  Scope scope(plan);
  bindFeeds(builder, scope);
  Walk walk(builder, model, planner, options);
  walk.sources = sources;
  walk.run(scope);

  // A variable that is fetched has the value that the call leaves it with.
  auto getTensor = [&](const std::string &name, Edge edge) {
    const Binding &value = scope.get(edge);
    builder.setNode(name);
    if (value.object && value.object->variable)
      return walk.read(*value.object->variable);
    if (!value.tensor)
      fail(quote(name), " is ", describeKind(value),
           ", but an entry gives only tensors of numbers");
    return value.tensor;
  };
  Expr lossValue = wrt.empty() ? Expr() : getTensor(options.grad, loss);
  for (const NamedTensor &fetch : fetches)
    builder.addOutput(fetch.name, getTensor(fetch.name, fetch.edge));
  SmallVector<StringRef> variableNames;
  for (const std::string &name : wrt)
    if (const Variable *variable = names.findVariable(name))
      variableNames.push_back(variable->name);
  SmallVector<Expr> uses = unifyUses(builder, variableNames);
  size_t numAsked = 0, numVariables = 0;
  addGradientOutputs(options, wrt, [&](const std::string &name) {
    // A signature may have an input and an output with one key.
    if (numAsked++ == wrt.size())
      return lossValue;
    const Variable *variable = names.findVariable(name);
    if (!variable)
      return getTensor(name, *names.find(name, Names::Input));
    Expr value = uses[numVariables++];
    return value ? value : walk.read(*variable);
  });
  walk.placements.attachTo(builder.finish());
  verifyImported(*module);
  return module;
}

OwnedModule EntryImporter::runUpTo(Edge tensor) {
  fetches.push_back({graph.getName(tensor), tensor});
  return build(*makePlan());
}

OwnedModule EntryImporter::run() {
  checkWeights(model, options);
  chooseFetches();
  chooseFeeds();
  std::unique_ptr<Plan> plan = makePlan();
  // An op that kiln lacks does no harm in a branch that is known not to run.
  try {
    return build(*plan);
  } catch (const BuildError &error) {
    std::string lacking = describeUnsupported(&context, *plan);
    if (lacking.empty())
      throw;
    fail(lacking);
  }
}

Expected<OwnedModule> kiln::importTF(MLIRContext &context, tf::Model &model,
                                     const ImportOptions &options) {
  try {
    Planner planner(model, options.noAsserts);
    return EntryImporter(context, model, planner, options).run();
  } catch (const BuildError &error) {
    return makeError(error.what());
  } catch (const std::bad_alloc &) {
    return makeError("the model's constants do not fit in memory");
  }
}
