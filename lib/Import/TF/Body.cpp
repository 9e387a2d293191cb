//===- Body.cpp - A graph or function, with its edges resolved ------------===//

#include "Body.h"

#include "kiln/Support/Limits.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace kiln;
using namespace kiln::tf;

const proto::Attr *Vertex::findAttr(StringRef key) const {
  if (!source)
    return nullptr;
  auto it = source->attr().find(key.str());
  return it == source->attr().end() ? nullptr : &it->second;
}

static Role getRole(StringRef op) {
  op.consume_front("Ref") || op.consume_front("Stateless") ||
      op.consume_front("Stateful");
  return llvm::StringSwitch<Role>(op)
      .Case("PartitionedCall", Role::Call)
      .Cases({"If", "Case"}, Role::Branch)
      .Case("While", Role::While)
      .Case("Switch", Role::Switch)
      .Case("Merge", Role::Merge)
      .Case("Enter", Role::Enter)
      .Case("Exit", Role::Exit)
      .Case("NextIteration", Role::NextIteration)
      .Case("LoopCond", Role::LoopCond)
      .Default(Role::Plain);
}

static void findFunctions(Vertex &vertex, const Model &model) {
  auto add = [&](StringRef name) {
    if (const proto::Function *function = model.findFunction(name))
      vertex.functions.push_back(function);
    else
      vertex.problem = "the model does not have the function " + quote(name);
  };
  SmallVector<StringRef> keys;
  if (vertex.role == Role::Call)
    keys = {"f"};
  else if (vertex.role == Role::While)
    keys = {"cond", "body"};
  else if (vertex.role == Role::Branch && vertex.op.ends_with("If"))
    keys = {"then_branch", "else_branch"};
  else if (vertex.role == Role::Branch)
    keys = {"branches"};
  for (StringRef key : keys) {
    const proto::Attr *attr = vertex.findAttr(key);
    if (attr && key != "branches" && attr->has_func())
      add(attr->func().name());
    else if (attr && key == "branches" && attr->list().func_size() > 0)
      for (const proto::FunctionRef &branch : attr->list().func())
        add(branch.name());
    else
      vertex.problem = "the attribute " + quote(key) + " names no function";
  }
}

/// How many tensors an output of the form "name" or "name*key" stands for.
static int64_t countTensors(const Vertex &vertex, StringRef output) {
  auto [name, key] = output.split('*');
  if (const proto::Attr *attr = key.empty() ? nullptr : vertex.findAttr(key))
    return attr->has_list() ? attr->list().type_size() : attr->i();
  return !name.empty();
}

static void countOutputs(Vertex &vertex) {
  vertex.numOutputs = 0;
  for (StringRef output : llvm::split(vertex.info->outputs, ' ')) {
    StringRef key = output.split('*').second;
    int64_t count = countTensors(vertex, output);
    if (!key.empty() && !vertex.findAttr(key))
      vertex.problem = "the attribute " + quote(key) + " is missing";
    if (count < 0)
      vertex.problem = "the attribute " + quote(key) + " is negative";
    else if (count > limits::kParts.most)
      vertex.problem = "the attribute " + quote(key) + " asks for " +
                       limits::kParts.describe();
    else
      vertex.numOutputs += int(count);
  }
}

/// Whether the vertex has a function's name for its op.
static bool isDirectCall(const Vertex &vertex) {
  return vertex.role == Role::Call && vertex.op != vertex.info->name;
}

static Vertex describe(const proto::Node &node, const Model &model) {
  Vertex vertex;
  vertex.source = &node;
  vertex.name = node.name();
  vertex.op = node.op();
  // TensorFlow lets no function have the name of an op.
  if ((vertex.info = findOp(vertex.op))) {
    vertex.role = getRole(vertex.op);
    findFunctions(vertex, model);
    countOutputs(vertex);
  } else if (const proto::Function *function = model.findFunction(vertex.op)) {
    vertex.role = Role::Call;
    vertex.info = findOp("PartitionedCall");
    vertex.functions = {function};
    vertex.numOutputs = function->signature().output_arg_size();
  }
  if (node.input_size() > limits::kParts.most)
    vertex.problem = "it has " + limits::kParts.describe();
  return vertex;
}

Body::Body(const Model &model, const proto::Function *function)
    : function(function) {
  if (function)
    for (const auto &argument : function->signature().input_arg()) {
      Vertex &vertex = nodes.emplace_back();
      vertex.name = argument.name();
      vertex.role = Role::Argument;
      vertex.numOutputs = 1;
      ++numArguments;
    }
  for (const proto::Node &node :
       function ? function->node_def() : model.getGraph().node())
    nodes.push_back(describe(node, model));
  for (auto [index, vertex] : llvm::enumerate(nodes))
    byName[vertex.name] = int(index);
  for (Vertex &vertex : llvm::drop_begin(nodes, numArguments))
    connect(vertex, model);
  if (function)
    readResults();
}

std::optional<Edge> Body::findTensor(StringRef name) const {
  int output = 0;
  auto it = byName.find(name);
  if (auto [node, number] = name.rsplit(':');
      it == byName.end() && !number.getAsInteger(10, output))
    it = byName.find(node);
  if (it == byName.end() || output < 0 || output >= limits::kParts.most)
    return std::nullopt;
  return Edge{it->second, output};
}

std::string Body::getName(Edge tensor) const {
  std::string name = nodes[tensor.node].name.str();
  return tensor.output ? name + ":" + std::to_string(tensor.output) : name;
}

/// A function writes an input as "argument" or "node:output:1".
std::optional<Edge> Body::resolve(StringRef input) {
  if (!function || input.count(':') < 2)
    return findTensor(input);
  auto [path, number] = input.rsplit(':');
  auto [node, output] = path.rsplit(':');
  std::optional<Edge> edge = findTensor((node + ":" + number).str());
  if (!edge || nodes[edge->node].role == Role::Argument)
    return edge;
  Vertex &producer = nodes[edge->node];
  if (!producer.info) {
    StringRef named = input.substr(node.size() + 1);
    SmallVectorImpl<StringRef> &known = producer.namedOutputs;
    size_t position = llvm::find(known, named) - known.begin();
    if (position == known.size())
      known.push_back(named);
    return Edge{edge->node, kFirstNamedOutput + int(position)};
  }
  if (isDirectCall(producer)) {
    for (const auto &result : producer.functions[0]->signature().output_arg()) {
      if (result.name() == output)
        return edge;
      ++edge->output;
    }
    return std::nullopt;
  }
  for (StringRef entry : llvm::split(producer.info->outputs, ' ')) {
    if (entry.split('*').first == output)
      return edge;
    edge->output += int(std::clamp<int64_t>(countTensors(producer, entry), 0,
                                            producer.numOutputs));
  }
  return std::nullopt;
}

void Body::connect(Vertex &vertex, const Model &model) {
  for (StringRef input : vertex.source->input()) {
    bool isControl = input.consume_front("^");
    std::optional<Edge> edge = resolve(input);
    if (!edge)
      vertex.problem =
          "nothing in the graph computes its input " + quote(input);
    else if (isControl)
      vertex.controls.push_back(edge->node);
    else
      vertex.inputs.push_back(*edge);
  }

  const proto::Attr *gradientName = vertex.findAttr("_gradient_op_type");
  if (!function || !gradientName || vertex.op != "IdentityN")
    return;
  if (auto gradient = model.findGradient(gradientName->s()))
    for (const CustomGradient::Capture &capture : gradient->captures)
      if (std::optional<Edge> edge = findTensor(capture.tensor);
          edge && !capture.function.empty()) {
        vertex.inputs.push_back(*edge);
        ++vertex.numCaptures;
      }
}

void Body::readResults() {
  StringRef name = function->signature().name();
  for (const auto &result : function->signature().output_arg()) {
    auto it = function->ret().find(result.name());
    std::optional<Edge> edge;
    if (it == function->ret().end() || !(edge = resolve(it->second)))
      fail("nothing computes the result ", quote(result.name()),
           " of the function ", quote(name));
    results.push_back(*edge);
  }
  for (const auto &[key, node] : function->control_ret()) {
    if (!byName.contains(node))
      fail("the function ", quote(name), " has no node ", quote(node));
    effects.push_back(byName.lookup(node));
  }
  llvm::sort(effects);
}
