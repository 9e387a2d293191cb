//===- Names.cpp - What the flags of an entry name in a graph -------------===//

#include "Names.h"

#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using namespace kiln::tf;

Names::Names(const Model &model, const Body &graph,
             const ImportOptions &options)
    : model(model), graph(graph), options(options) {
  // An entry that names its own tensors does not need a default signature.
  SmallVector<std::string> keys = model.getSignatureKeys();
  bool hasDefault =
      keys.size() <= 1 || llvm::is_contained(keys, "serving_default");
  if (!options.signature.empty() || hasDefault ||
      (options.targets.empty() &&
       (options.outputs.empty() || !graph.findTensor(options.outputs[0]))))
    signature = model.getSignature(options.signature);
}

ArrayRef<ModelSignature::Endpoint> Names::getEndpoints(Side side) const {
  if (!signature)
    return {};
  return side == Input ? signature->inputs : signature->outputs;
}

SmallVector<std::string> Names::getKeys(Side side) const {
  return llvm::map_to_vector(getEndpoints(side),
                             [](const auto &endpoint) { return endpoint.key; });
}

std::optional<Edge> Names::find(StringRef name, Side side) const {
  for (const ModelSignature::Endpoint &endpoint : getEndpoints(side))
    if (endpoint.key == name)
      return graph.findTensor(endpoint.tensor);
  return graph.findTensor(name);
}

const ModelSignature::Endpoint *Names::findInput(Edge edge) const {
  for (const ModelSignature::Endpoint &endpoint : getEndpoints(Input))
    if (graph.findTensor(endpoint.tensor) == edge)
      return &endpoint;
  return nullptr;
}

std::string Names::getInputName(Edge edge) const {
  const ModelSignature::Endpoint *endpoint = findInput(edge);
  return endpoint ? endpoint->key : graph.getName(edge);
}

/// Up to three of `candidates` that `name` may be a misspelling or the end of.
static SmallVector<std::string>
findNearest(StringRef name, SmallVector<std::string> candidates) {
  constexpr size_t kMaxGuesses = 3;
  SmallVector<std::string> nearest;
  while (nearest.size() < kMaxGuesses) {
    std::string guess = findClosest(name, candidates).str();
    if (guess.empty())
      break;
    llvm::erase(candidates, guess);
    nearest.push_back(guess);
  }
  for (const std::string &candidate : candidates)
    if (nearest.size() < kMaxGuesses &&
        llvm::is_contained(llvm::split(candidate, '/'), name))
      nearest.push_back(candidate);
  return nearest;
}

Edge Names::get(const std::string &name, Side side, StringRef flag) const {
  if (std::optional<Edge> edge = find(name, side)) {
    const Vertex &vertex = graph.nodes[edge->node];
    if (flag == "--run" || vertex.numOutputs < 0 || !vertex.problem.empty() ||
        edge->output < vertex.numOutputs)
      return *edge;
    fail(flag, ": the node ", quote(vertex.name), " (", vertex.op, ") has ",
         vertex.numOutputs == 0
             ? Message("no outputs; run it with --run ", vertex.name)
             : Message("no output ", edge->output, ", but only ",
                       vertex.numOutputs));
  }

  for (const ModelSignature::Endpoint &endpoint : getEndpoints(side))
    if (endpoint.key == name)
      fail(quote(name), " of the signature ", quote(signature->key),
           " is the tensor ", quote(endpoint.tensor),
           ", which the graph does not have");
  SmallVector<std::string> usual = getKeys(side), candidates = usual;
  for (const Vertex &vertex : graph.nodes) {
    candidates.push_back(vertex.name.str());
    if (!signature && side == Input && isPlaceholder(vertex))
      usual.push_back(vertex.name.str());
  }
  if (side == Output && (!signature || flag == "--run"))
    usual = guessOutputs();
  SmallVector<std::string> nearest =
      findNearest(StringRef(name).rsplit(':').first, candidates);
  fail(flag, ": the model has no ", flag == "--run" ? "node " : "tensor ",
       quote(name), "; its ", side == Input ? "inputs" : "outputs",
       signature || side == Input ? " are " : " may be ", listNames(usual),
       nearest.empty() ? "" : "; did you mean " + quoteAll(nearest) + "?");
}

SmallVector<std::string> Names::getSources() const {
  SmallVector<std::string> names = getKeys(Input);
  for (const Variable &variable : model.getVariables())
    if (variable.isCaptured)
      names.push_back(variable.name);
  for (const Vertex &vertex : graph.nodes)
    names.push_back(vertex.name.str());
  for (StringRef list : options.wrt)
    for (StringRef name : llvm::split(list, ','))
      if (graph.findTensor(name) || findVariable(name))
        names.push_back(name.str());
  return names;
}

const Variable *Names::findVariable(StringRef name) const {
  if (llvm::is_contained(getKeys(Input), name))
    return nullptr;
  name.consume_back(":0");
  if (const Variable *variable = model.findVariable(name))
    return variable;
  const proto::Node *node = model.findNode(name);
  return node ? model.findVariable(*node) : nullptr;
}

SmallVector<std::string> Names::guessOutputs() const {
  std::vector<bool> isRead(graph.nodes.size());
  for (const Vertex &vertex : graph.nodes) {
    for (Edge input : vertex.inputs)
      isRead[input.node] = true;
    for (int control : vertex.controls)
      isRead[control] = true;
  }
  SmallVector<std::string> names;
  for (auto [index, vertex] : llvm::enumerate(graph.nodes))
    if (!isRead[index] && !isPlaceholder(vertex) && vertex.op != "Const" &&
        !vertex.op.contains("Initialized") && !vertex.op.contains("Variable") &&
        !vertex.name.starts_with("save/") &&
        !vertex.name.contains("gradients/"))
      names.push_back(vertex.name.str());
  return names;
}
