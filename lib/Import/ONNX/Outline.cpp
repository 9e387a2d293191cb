//===- Outline.cpp - What an ONNX file says, with no import ---------------===//

#include "kiln/Import/Outline.h"

#include "CustomOps.h"
#include "Declarations.h"
#include "Expansion.h"
#include "Graph.h"
#include "kiln/Builder/Inputs.h"

#include "llvm/ADT/StringExtras.h"

#include <google/protobuf/unknown_field_set.h>

using namespace kiln;
using namespace kiln::onnx;

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

static std::string getTypeName(int64_t code) {
  try {
    return getName(toDType(code, "")).str();
  } catch (const BuildError &error) {
    // The message names the types that kiln lacks.
    return StringRef(error.what()).split("type ").second.split(',').first.str();
  }
}

static std::string describeType(const proto::ValueInfo &info) {
  const proto::Type &type = info.type();
  if (!type.has_tensor_type())
    return type.has_sequence_type()        ? "sequence"
           : type.has_map_type()           ? "map"
           : type.has_optional_type()      ? "optional"
           : type.has_sparse_tensor_type() ? "sparse tensor"
                                           : "undeclared";
  std::optional<Shape> shape = readShape(info);
  return getTypeName(type.tensor_type().elem_type()) +
         (shape ? toString(*shape) : ", of no declared shape");
}

//===----------------------------------------------------------------------===//
// Scopes
//===----------------------------------------------------------------------===//

/// Turns "layer1.0.conv" into "layer1/layer1.0/conv", as PyTorch's older
/// exporter writes the names of nodes.
static std::string getModuleScope(StringRef module) {
  // Each number repeats the name before it.
  constexpr size_t kMaxLength = 1024;
  SmallVector<std::string> parts;
  for (StringRef word : llvm::split(module.take_front(kMaxLength), '.'))
    parts.push_back(!parts.empty() && llvm::all_of(word, llvm::isDigit)
                        ? parts.back() + "." + word.str()
                        : word.str());
  return llvm::join(parts, "/");
}

/// PyTorch's exporter lists the modules around a node, and last the node
/// itself: ['', 'layer1', 'layer1.0', 'relu_3']. A convolution that has taken
/// in a batch norm has the norm's list, so its weight's name is the better
/// guide.
static std::string findScope(const Model &model, const proto::Node &node) {
  if (model.isFromPyTorch() && node.name().starts_with("node_Conv_"))
    for (StringRef input : node.input())
      if (model.hasInitializer(input) && input.contains('.'))
        return getModuleScope(input.rsplit('.').first);
  // Nothing else reads a node's metadata, so it is parsed only here.
  constexpr int kMetadataField = 9;
  google::protobuf::UnknownFieldSet fields;
  fields.ParseFromString(node.unknown_fields());
  for (int i : llvm::seq(fields.field_count()))
    if (proto::Tensor::Entry entry;
        fields.field(i).number() == kMetadataField &&
        fields.field(i).type() ==
            google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED &&
        entry.ParseFromString(
            std::string(fields.field(i).length_delimited())) &&
        entry.key() == "pkg.torch.onnx.name_scopes") {
      SmallVector<StringRef> words;
      StringRef(entry.value()).split(words, '\'');
      return words.size() < 5 ? "" : getModuleScope(words[words.size() - 4]);
    }
  return "";
}

namespace {
class Outliner {
public:
  Outliner(MLIRContext &context, Model &model, const ImportOptions &options)
      : context(context), model(model), graph(model.getGraph()),
        options(options) {}

  Outline run(bool isRefused);

private:
  /// The node that gives each tensor.
  using Producers = llvm::StringMap<size_t>;

  Outline::Port getPort(const std::string &name) const;
  void addNodes(const Order &order, const std::string &prefix,
                Producers &producers);
  void addCall(const proto::Function &function, const proto::Node &call,
               const std::string &prefix, Producers &producers);
  std::optional<Declaration> declare(const std::string &name) const;
  void tryNodes(const Order &order);

  MLIRContext &context;
  Model &model;
  const proto::Graph &graph;
  const ImportOptions &options;
  Outline outline;
  llvm::StringMap<const proto::ValueInfo *> declared;
  SmallVector<std::string> inputs;
  llvm::StringSet<> refused;
};
} // namespace

//===----------------------------------------------------------------------===//
// Nodes
//===----------------------------------------------------------------------===//

void Outliner::addCall(const proto::Function &function, const proto::Node &call,
                       const std::string &prefix, Producers &producers) {
  Producers inner;
  for (auto [formal, actual] : llvm::zip(function.input(), call.input()))
    if (producers.contains(actual))
      inner[formal] = producers.at(actual);
  addNodes(orderNodes(function.node(), llvm::to_vector(function.output())),
           prefix + getNodeName(call) + "/", inner);
  for (auto [formal, actual] : llvm::zip(function.output(), call.output()))
    if (inner.contains(formal))
      producers[actual] = inner.at(formal);
}

void Outliner::addNodes(const Order &order, const std::string &prefix,
                        Producers &producers) {
  for (const proto::Node *source : order.nodes) {
    if (const proto::Function *function = model.findFunction(*source);
        function && !isCustom(&context, *source) &&
        outline.nodes.size() < kMaxOutlineNodes) {
      addCall(*function, *source, prefix, producers);
      continue;
    }
    Outline::Node node{prefix + getNodeName(*source), source->op_type(),
                       findScope(model, *source)};
    node.isSupported = !refused.contains(getNodeName(*source));
    if (node.op == "Constant")
      node.role = Outline::Node::Constant;
    SmallVector<std::string> reads = llvm::to_vector(source->input());
    for (const proto::Attribute &attribute : source->attribute())
      if (attribute.has_g()) {
        SmallVector<std::string> results = getNames(attribute.g().output());
        addNodes(orderNodes(attribute.g().node(), results), prefix, producers);
        llvm::append_range(reads, results);
      }
    for (const std::string &name : reads)
      if (!name.empty() && producers.contains(name))
        node.inputs.push_back(producers.at(name));
    for (const std::string &name : source->output())
      producers[name] = outline.nodes.size();
    outline.nodes.push_back(std::move(node));
  }
}

//===----------------------------------------------------------------------===//
// Finding every node that fails
//===----------------------------------------------------------------------===//

/// The type of a tensor, if the file or a flag gives all of it.
std::optional<Declaration> Outliner::declare(const std::string &name) const {
  const proto::ValueInfo *info = declared.lookup(name);
  if (!info || info->type().tensor_type().elem_type() == 0)
    return std::nullopt;
  std::optional<Shape> shape = options.shapes.contains(name)
                                   ? options.shapes.at(name)
                                   : readShape(*info);
  if (!shape)
    return std::nullopt;
  for (Dim &size : *shape)
    if (auto fixed = options.dims.find(size.asSymbol().value_or("").str());
        fixed != options.dims.end())
      size = fixed->second;
  return Declaration{
      name, toDType(info->type().tensor_type().elem_type(), "'" + name + "'"),
      shape};
}

/// Goes on past a node that fails, with an input in place of each of its
/// results whose type the file declares.
void Outliner::tryNodes(const Order &order) {
  context.loadDialect<KilnDialect, mlir::func::FuncDialect>();
  mlir::OwningOpRef<mlir::ModuleOp> module =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  Builder builder(*module, "run");
  Scope scope;
  auto attempt = [&](function_ref<void()> action) {
    try {
      action();
      return true;
    } catch (const BuildError &error) {
      outline.unsupported[error.what()];
      return false;
    }
  };
  auto standIn = [&](const std::string &name) {
    attempt([&] {
      if (std::optional<Declaration> known = declare(name))
        scope.values[name] =
            builder.addInput(name, *known->type, *known->shape);
    });
  };
  if (!attempt([&] { scope.opset = model.getOpset(); }))
    scope.opset = kOldestOpset;
  for (const auto &[name, value] : options.constants)
    scope.values[name] = builder.weight(name, value);
  llvm::for_each(inputs, standIn);
  for (const std::string &name : model.getWeightNames())
    if (order.used.contains(name) && !scope.values.contains(name))
      attempt([&] {
        scope.values[name] = builder.weight(name, model.getInitializer(name));
      });

  // The values of a stand-in are unknown, so a node that needs those of one is
  // not at fault.
  llvm::StringSet<> missing, guessed;
  for (const std::string &name : inputs)
    if (!scope.values.contains(name))
      missing.insert(name);
  Order one{{nullptr}, order.used};
  for (const proto::Node *node : order.nodes) {
    one.nodes.front() = node;
    bool isGuess = llvm::any_of(
        node->input(), [&](StringRef name) { return guessed.contains(name); });
    bool canTry = llvm::all_of(node->input(), [&](StringRef name) {
      return name.empty() || scope.values.contains(name);
    });
    bool isDone = false;
    if (findUnsupported(&context, model, one).empty()) {
      try {
        if (canTry)
          importNodes(builder, model, one, scope);
        isDone = canTry;
      } catch (const BuildError &error) {
        StringRef message = error.what();
        canTry =
            !(isGuess && message.contains("compile time")) &&
            !(!missing.empty() && message.contains("nothing in the graph"));
        if (canTry) {
          outline.unsupported[message.str()];
          refused.insert(getNodeName(*node));
        }
      }
      outline.untried += !canTry;
    }
    if (isGuess || !isDone)
      guessed.insert_range(node->output());
    for (const std::string &name : node->output())
      if (!isDone && order.used.contains(name) && !name.empty()) {
        standIn(name);
        if (!scope.values.contains(name))
          missing.insert(name);
      }
  }
}

//===----------------------------------------------------------------------===//
// The model
//===----------------------------------------------------------------------===//

Outline::Port Outliner::getPort(const std::string &name) const {
  const proto::ValueInfo *info = declared.lookup(name);
  return {name, info ? describeType(*info) : "undeclared"};
}

Outline Outliner::run(bool isRefused) {
  declared = findDeclarations(graph);
  llvm::StringSet<> given(llvm::from_range, options.inputs);
  given.insert_range(llvm::make_first_range(options.constants));
  inputs = options.inputs;
  for (const std::string &name : getNames(graph.input()))
    if (!model.hasInitializer(name) && !given.contains(name))
      inputs.push_back(name);
  SmallVector<std::string> outputs =
      options.outputs.empty() ? getNames(graph.output()) : options.outputs;
  Order order = orderNodes(graph.node(), outputs, given);
  checkExpansion(&context, model, order);

  outline.format = "ONNX";
  try {
    outline.format += ", opset " + std::to_string(model.getOpset());
  } catch (const BuildError &error) {
    outline.unsupported[error.what()];
  }
  outline.unsupported.merge(findUnsupported(&context, model, order));
  for (const auto &[what, nodes] : outline.unsupported)
    refused.insert_range(nodes);
  if (isRefused)
    tryNodes(order);
  for (const proto::Tensor &weight : graph.initializer())
    if (auto count = getCheckedByteSize(
            DType::U8,
            SmallVector<int64_t>(weight.dims().begin(), weight.dims().end()));
        count && order.used.contains(weight.name()))
      outline.parameters += std::min(*count, kMaxSymbolValue);

  Outline::Function &function = outline.functions.emplace_back();
  Producers producers;
  for (const std::string &name : inputs) {
    function.inputs.push_back(getPort(name));
    producers[name] = outline.nodes.size();
    outline.nodes.push_back({name, "", "", Outline::Node::Input});
  }
  addNodes(order, "", producers);
  for (const std::string &name : outputs) {
    function.outputs.push_back(getPort(name));
    outline.nodes.push_back({name, "", "", Outline::Node::Output});
    if (producers.contains(name))
      outline.nodes.back().inputs = {producers.at(name)};
  }
  return std::move(outline);
}

Expected<Outline> kiln::outlineONNX(MLIRContext &context, StringRef path,
                                    const ImportOptions &options,
                                    bool isRefused) {
  try {
    Model model(path, options.mode);
    return Outliner(context, model, options).run(isRefused);
  } catch (const BuildError &error) {
    return makeError(path + ": " + error.what());
  } catch (const std::bad_alloc &) {
    return makeError(path + ": the model's constants do not fit in memory");
  }
}
