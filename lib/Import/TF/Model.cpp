//===- Model.cpp - A TensorFlow model, as read from its files -------------===//

#include "Model.h"

#include "Checkpoint.h"
#include "ProtoFile.h"
#include "kiln/Import/TF/Import.h"
#include "kiln/Support/Limits.h"
#include "kiln/Support/Text.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace kiln;
using namespace kiln::tf;
namespace fs = llvm::sys::fs;

static constexpr const char *kLoadSignature = "__saved_model_init_op";

std::string kiln::getTFGraphPath(StringRef path) {
  for (const char *name : {"/saved_model.pb", "/saved_model.pbtxt"})
    if (fs::exists(path + name))
      return (path.rtrim('/') + name).str();
  return path.str();
}

tf::Model::Model(StringRef path, StringRef restore)
    : file(std::make_shared<proto::MetaGraph>()) {
  std::string graphPath = getTFGraphPath(path);
  // Reading a pipe may never end.
  if (graphPath != path && !fs::is_regular_file(graphPath))
    fail(quote(graphPath), " is not an ordinary file");
  bool isSavedModel = ProtoFile(graphPath).parseModel(*file);
  for (const proto::Node &node : getGraph().node())
    if (!nodes.try_emplace(node.name(), &node).second)
      fail(quote(graphPath), " has two nodes called ", quote(node.name()));
  if (nodes.contains(""))
    fail(quote(graphPath), " has a node without a name");
  const proto::Library &library = getGraph().library();
  for (const proto::Function &function : library.function())
    if (!function.signature().name().empty())
      functions[function.signature().name()] = &function;
  for (const auto &entry : library.gradient())
    gradientOfFunction.try_emplace(entry.function_name(),
                                   entry.gradient_func());
  for (const auto &entry : library.registered_gradients())
    gradientOfOpType[entry.registered_op_type()] = entry.gradient_func();
  addVariables();

  llvm::SmallString<128> own(llvm::sys::path::parent_path(graphPath));
  llvm::sys::path::append(own, "variables", "variables");
  bool hasOwn = isSavedModel && !variables.empty() && file->has_saver_def();
  if (!restore.empty()) {
    checkpoint = std::make_unique<Checkpoint>(restore);
  } else if (hasOwn) {
    if (!fs::exists(own + ".index"))
      fail("the SavedModel's checkpoint '", own,
           ".index' is missing; keep the ", "folder 'variables' beside ",
           quote(graphPath));
    checkpoint = std::make_unique<Checkpoint>(own, graphPath);
  }
  describeObjects();
  readTrainableCollection();
  if (checkpoint)
    restoreVariables(/*isOwnCheckpoint=*/restore.empty());
}

tf::Model::~Model() = default;

Tensor tf::Model::read(const proto::Tensor &tensor) {
  if (auto known = constants.find(&tensor); known != constants.end())
    return known->second;
  // A splat is read only if it is small, or a flag makes a weight of it.
  int64_t repeats = findSplat(tensor) ? 0 : countRepeats(tensor);
  if (repeats > limits::kFoldedElements.most - numRepeats)
    fail("repeating the last values of the model's constants takes ",
         limits::kFoldedElements.describe());
  Tensor value = readTensor(tensor, file);
  numRepeats += repeats;
  return constants[&tensor] = value;
}

Expected<std::shared_ptr<tf::Model>> kiln::readTF(StringRef path,
                                                  StringRef restore) {
  try {
    return std::make_shared<tf::Model>(path, restore);
  } catch (const BuildError &error) {
    return makeError(error.what());
  }
}

//===----------------------------------------------------------------------===//
// Signatures
//===----------------------------------------------------------------------===//

SmallVector<std::string> tf::Model::getSignatureKeys() const {
  SmallVector<std::string> keys;
  for (const auto &[key, signature] : file->signature_def())
    if (!StringRef(key).starts_with("__saved_model_"))
      keys.push_back(key);
  llvm::sort(keys);
  return keys;
}

static SmallVector<ModelSignature::Endpoint, 0>
getEndpoints(const google::protobuf::Map<std::string, proto::TensorInfo> &infos,
             StringRef signature) {
  SmallVector<ModelSignature::Endpoint, 0> endpoints;
  for (const auto &[key, info] : infos)
    endpoints.push_back({key, info.name(), info.dtype(), &info.tensor_shape()});
  llvm::sort(endpoints,
             [](const auto &a, const auto &b) { return a.key < b.key; });
  for (const ModelSignature::Endpoint &endpoint : endpoints)
    if (endpoint.tensor.empty())
      fail(quote(endpoint.key), " of the signature ", quote(signature),
           " is a sparse or ragged tensor, but an entry has only dense ones");
  return endpoints;
}

std::optional<ModelSignature> tf::Model::getSignature(StringRef key) const {
  SmallVector<std::string> keys = getSignatureKeys();
  if (keys.empty() && key.empty())
    return std::nullopt;
  if (keys.empty())
    fail("--signature ", quote(key), ": the model has no signatures; name its ",
         "tensors with --input and --output");
  std::string chosen = !key.empty()       ? key.str()
                       : keys.size() == 1 ? keys.front()
                                          : "serving_default";
  if (!llvm::is_contained(keys, chosen)) {
    if (key.empty())
      fail("the model has no signature 'serving_default'; choose among ",
           listNames(keys), " with --signature");
    StringRef guess = findClosest(key, keys);
    fail("the model has no signature ", quote(key), "; ",
         guess.empty() ? "it" : "did you mean " + quote(guess) + "? It",
         " has ", listNames(keys));
  }
  const proto::Signature &signature = file->signature_def().at(chosen);
  return ModelSignature{chosen, getEndpoints(signature.inputs(), chosen),
                        getEndpoints(signature.outputs(), chosen)};
}

SmallVector<std::string> tf::Model::getLoadTargets() const {
  SmallVector<std::string> targets;
  if (file->signature_def().contains(kLoadSignature)) {
    for (const auto &[key, info] :
         file->signature_def().at(kLoadSignature).outputs())
      targets.push_back(info.name());
    return targets;
  }
  for (const char *key : {"saved_model_main_op", "legacy_init_op"})
    if (targets.empty() && file->collection_def().contains(key))
      llvm::append_range(targets,
                         file->collection_def().at(key).node_list().value());
  return targets;
}

//===----------------------------------------------------------------------===//
// Custom gradients
//===----------------------------------------------------------------------===//

std::optional<CustomGradient> tf::Model::findGradient(StringRef opType) const {
  CustomGradient gradient;
  gradient.function = findFunction(gradientOfOpType.lookup(opType));
  if (!gradient.function)
    return std::nullopt;

  const proto::ObjectGraph &objects = file->object_graph_def();
  auto saved =
      objects.concrete_functions().find(gradient.function->signature().name());
  if (saved == objects.concrete_functions().end())
    return gradient;
  if (saved->second.bound_inputs_size() >
      gradient.function->signature().input_arg_size())
    return std::nullopt;
  const proto::Structure &results = saved->second.output_signature();
  for (const proto::Structure &result : results.has_list_value()
                                            ? results.list_value().values()
                                            : results.tuple_value().values())
    gradient.hasResult.push_back(!result.has_none_value());
  for (int number : saved->second.bound_inputs()) {
    if (number < 0 || number >= objects.nodes_size())
      return std::nullopt;
    const proto::ObjectGraph::Object &object = objects.nodes(number);
    if (object.has_captured_tensor())
      gradient.captures.push_back({object.captured_tensor().concrete_function(),
                                   object.captured_tensor().name()});
    else if (object.has_constant())
      gradient.captures.push_back({"", object.constant().operation() + ":0"});
    else if (handleOfObject.contains(number))
      gradient.captures.push_back({"", handleOfObject.at(number) + ":0"});
    else
      return std::nullopt;
  }
  return gradient;
}
