//===- Outline.cpp - What a TensorFlow model says, with no import ---------===//

#include "kiln/Import/Outline.h"

#include "CustomOps.h"
#include "Names.h"
#include "kiln/Import/TF/Import.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using namespace kiln::tf;

static std::string describeType(proto::DataType type,
                                std::optional<SmallVector<int64_t>> sizes) {
  std::string name = getTypeName(removeRef(type));
  if (!sizes)
    return name + ", of no declared shape";
  auto spell = [](int64_t size) {
    return size < 0 ? "?" : std::to_string(size);
  };
  return name + "[" + llvm::join(llvm::map_range(*sizes, spell), ", ") + "]";
}

static int64_t countElements(std::optional<SmallVector<int64_t>> sizes) {
  std::optional<int64_t> count =
      sizes ? getCheckedByteSize(DType::U8, *sizes) : std::nullopt;
  return std::min(count.value_or(0), kMaxSymbolValue);
}

namespace {
class Outliner {
public:
  Outliner(MLIRContext &context, const tf::Model &model,
           const ImportOptions &options)
      : context(context), model(model), options(options),
        planner(model, options.noAsserts), graph(planner.getBody(nullptr)) {}

  Outline run();

private:
  /// For each vertex of a body, its position in the outline if it has one.
  using Positions = std::vector<std::optional<size_t>>;

  Positions addNodes(const Plan &plan, const std::string &prefix,
                     const Positions &arguments);
  void addCalls(const Vertex &vertex, const Need &need, const std::string &name,
                Positions &positions, size_t position);
  void noteUnsupported(const Plan &plan, StringRef signature,
                       llvm::DenseSet<const Plan *> &seen);
  void addSignature(const std::string &key, bool isNeeded);
  void addGraph();

  bool isSupported(const Vertex &vertex) const {
    return vertex.info || isCustom(&context, vertex);
  }

  MLIRContext &context;
  const tf::Model &model;
  const ImportOptions &options;
  Planner planner;
  const Body &graph;
  Outline outline;
};
} // namespace

void Outliner::addCalls(const Vertex &vertex, const Need &need,
                        const std::string &name, Positions &positions,
                        size_t position) {
  Positions arguments;
  for (Edge input :
       llvm::drop_begin(vertex.inputs, vertex.role == Role::Branch))
    arguments.push_back(positions[input.node]);
  for (auto [index, callee] : llvm::enumerate(need.callees)) {
    std::string label = vertex.role == Role::While ? (index ? "body/" : "cond/")
                        : vertex.role != Role::Branch ? ""
                        : vertex.op.contains("If")
                            ? (index ? "else/" : "then/")
                            : std::to_string(index) + "/";
    Positions inner = addNodes(*callee, name + "/" + label, arguments);
    if (vertex.role == Role::Call)
      outline.nodes[position].inputs.clear();
    for (Edge result : callee->getBody().results)
      if (inner[result.node])
        outline.nodes[position].inputs.push_back(*inner[result.node]);
  }
}

Outliner::Positions Outliner::addNodes(const Plan &plan,
                                       const std::string &prefix,
                                       const Positions &arguments) {
  const Body &body = plan.getBody();
  Positions positions = arguments;
  positions.resize(body.numArguments);
  positions.resize(body.nodes.size());
  llvm::DenseSet<int> fed;
  for (Edge edge : plan.flow.fed)
    fed.insert(edge.node);
  for (auto [index, vertex] : llvm::enumerate(body.nodes)) {
    bool isInput = isPlaceholder(vertex) || fed.contains(int(index));
    if (vertex.role == Role::Argument ||
        !(plan.needs[index].runs || fed.contains(int(index))))
      continue;
    positions[index] = outline.nodes.size();
    bool isConstant =
        vertex.op == "Const" || model.findVariable(*vertex.source);
    outline.nodes.push_back({prefix + vertex.name.str(), vertex.op.str(), "",
                             isInput      ? Outline::Node::Input
                             : isConstant ? Outline::Node::Constant
                                          : Outline::Node::Op,
                             isSupported(vertex) || isInput});
    if (const proto::Attr *value = vertex.findAttr("value");
        value && vertex.op == "Const")
      if (int64_t count =
              countElements(getSizes(value->tensor().tensor_shape()));
          count > 1 && value->tensor().dtype() != proto::DT_INT32)
        outline.parameters += count;
  }
  for (auto [index, vertex] : llvm::enumerate(body.nodes)) {
    if (vertex.role == Role::Argument || !plan.needs[index].runs)
      continue;
    size_t position = *positions[index];
    for (Edge input : vertex.inputs)
      if (positions[input.node])
        outline.nodes[position].inputs.push_back(*positions[input.node]);
    if (outline.nodes.size() < kMaxOutlineNodes)
      addCalls(vertex, plan.needs[index], prefix + vertex.name.str(), positions,
               position);
  }
  return positions;
}

void Outliner::noteUnsupported(const Plan &plan, StringRef signature,
                               llvm::DenseSet<const Plan *> &seen) {
  if (!seen.insert(&plan).second)
    return;
  std::string where =
      signature.empty() ? "" : ", in the signature " + quote(signature);
  for (auto [vertex, need] : llvm::zip(plan.getBody().nodes, plan.needs)) {
    if (!need.runs || vertex.role == Role::Argument)
      continue;
    for (const Plan *callee : need.callees)
      noteUnsupported(*callee, signature, seen);
    const proto::Attr *type = vertex.findAttr("dtype");
    std::string what;
    if (!isSupported(vertex))
      what = vertex.op;
    else if (isPlaceholder(vertex) && type &&
             !findDType(removeRef(type->type())))
      what = "an input of type " + getTypeName(type->type());
    if (!what.empty())
      outline.unsupported[what + where].push_back(vertex.name.str());
  }
}

/// The chosen signature's needs are found with the flags, by `addGraph`.
void Outliner::addSignature(const std::string &key, bool isNeeded) {
  Outline::Function &function = outline.functions.emplace_back();
  function.key = key;
  try {
    ModelSignature signature = *model.getSignature(key);
    auto describe = [](const ModelSignature::Endpoint &endpoint) {
      return Outline::Port{
          endpoint.key, describeType(endpoint.type, getSizes(*endpoint.shape))};
    };
    function.inputs = llvm::map_to_vector<0>(signature.inputs, describe);
    function.outputs = llvm::map_to_vector<0>(signature.outputs, describe);
    if (!isNeeded)
      return;
    SmallVector<Edge> fetches;
    for (const ModelSignature::Endpoint &output : signature.outputs)
      if (std::optional<Edge> edge = graph.findTensor(output.tensor))
        fetches.push_back(*edge);
    llvm::DenseSet<const Plan *> seen;
    noteUnsupported(*planner.plan(fetches, {}, {}), key, seen);
  } catch (const BuildError &error) {
    outline.unsupported[error.what()];
  }
}

void Outliner::addGraph() {
  ImportOptions chosen = options;
  chosen.signature = outline.chosen;
  Names names(model, graph, chosen);
  SmallVector<std::string> outputs = options.outputs, targets = options.targets;
  llvm::erase_if(outputs, [&](StringRef name) {
    return !options.grad.empty() && name.starts_with("grad.");
  });
  if (!options.grad.empty())
    outputs.push_back(options.grad);
  if (outputs.empty() && targets.empty())
    outputs = names.getKeys(Names::Output);
  if (outputs.empty() && targets.empty())
    outline.candidates = names.guessOutputs();
  for (const std::string &name : outline.candidates) {
    const Vertex &vertex =
        graph.nodes[names.get(name, Names::Output, "--run").node];
    (vertex.numOutputs == 0 || writesState(vertex.op) ? targets : outputs)
        .push_back(name);
  }
  if (!outline.candidates.empty())
    outline.likelyOutputs = outputs;

  SmallVector<Edge> fetches;
  SmallVector<int> run;
  std::set<Edge> fed;
  for (const std::string &name : outputs)
    fetches.push_back(names.get(name, Names::Output, "--output"));
  for (const std::string &name : targets)
    run.push_back(names.get(name, Names::Output, "--run").node);
  for (const std::string &name : options.inputs)
    fed.insert(names.get(name, Names::Input, "--input"));
  std::unique_ptr<Plan> plan;
  try {
    plan = planner.plan(fetches, run, fed);
  } catch (const BuildError &error) {
    outline.unsupported[error.what()];
    return;
  }
  llvm::DenseSet<const Plan *> seen;
  noteUnsupported(*plan, "", seen);
  Positions positions = addNodes(*plan, "", {});
  for (auto [name, edge] : llvm::zip(outputs, fetches))
    if (std::optional<size_t> source = positions[edge.node])
      outline.nodes.push_back(
          {name, "", "", Outline::Node::Output, true, {*source}});
  if (!outline.functions.empty())
    return;

  Outline::Function &function = outline.functions.emplace_back();
  for (auto [vertex, position] : llvm::zip(graph.nodes, positions)) {
    const proto::Attr *type = vertex.findAttr("dtype");
    const proto::Attr *shape = vertex.findAttr("shape");
    if (position && isPlaceholder(vertex) && type)
      function.inputs.push_back(
          {vertex.name.str(),
           describeType(type->type(),
                        shape ? getSizes(shape->shape()) : std::nullopt)});
  }
  for (const std::string &name : outputs)
    function.outputs.push_back({name, "undeclared"});
}

Outline Outliner::run() {
  SmallVector<std::string> keys = model.getSignatureKeys();
  outline.format = keys.empty() ? "TensorFlow graph" : "TensorFlow SavedModel";
  outline.chosen = options.signature;
  if (outline.chosen.empty() && !keys.empty())
    outline.chosen = llvm::is_contained(keys, "serving_default")
                         ? "serving_default"
                         : keys.front();
  bool isWhole = options.signature.empty() && options.outputs.empty() &&
                 options.targets.empty();
  for (const std::string &key : keys)
    addSignature(key, isWhole && key != outline.chosen);
  for (const Variable &variable : model.getVariables())
    if (variable.isCaptured) {
      outline.variables.push_back(
          {variable.name, describeType(variable.type, variable.shape)});
      outline.parameters += countElements(variable.shape);
    }
  addGraph();
  return std::move(outline);
}

Expected<Outline> kiln::outlineTF(MLIRContext &context, StringRef path,
                                  const ImportOptions &options) {
  Expected<std::shared_ptr<tf::Model>> model = readTF(path, options.restore);
  if (!model)
    return model.takeError();
  try {
    return Outliner(context, **model, options).run();
  } catch (const BuildError &error) {
    return makeError(error.what());
  }
}
