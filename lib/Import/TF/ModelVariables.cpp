//===- ModelVariables.cpp - The names and values of a model's variables ---===//

#include "Checkpoint.h"
#include "Model.h"
#include "Saver.h"
#include "kiln/Builder/Inputs.h"
#include "kiln/Support/Limits.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/Memory.h"

using namespace kiln;
using namespace kiln::tf;

static const proto::Attr &getAttr(const proto::Node &node, const char *name) {
  auto found = node.attr().find(name);
  return found == node.attr().end() ? proto::Attr::default_instance()
                                    : found->second;
}

static std::optional<SmallVector<int64_t>>
getKnownSizes(const proto::Shape &shape) {
  std::optional<SmallVector<int64_t>> sizes = getSizes(shape);
  return sizes && !llvm::is_contained(*sizes, -1) ? sizes : std::nullopt;
}

/// `name`, with a number after it if that is taken. kiln's own variables have
/// the names that start with "kiln.".
static std::string makeUnique(StringRef name,
                              const llvm::StringMap<Variable *> &taken) {
  std::string stem = name.str();
  if (name.empty() || name.starts_with("kiln."))
    stem.insert(0, "_");
  std::string unique = stem;
  for (int number = 1; taken.contains(unique); ++number)
    unique = stem + "_" + std::to_string(number);
  return unique;
}

void tf::Model::addVariables() {
  std::map<std::pair<std::string, std::string>, Variable *> shared;
  auto add = [&](const proto::Node &node) {
    if (!llvm::is_contained({"VarHandleOp", "VariableV2", "Variable"},
                            node.op()))
      return;
    // A handle that TensorFlow 2 made eagerly has this for a shared name.
    constexpr StringRef kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
    std::string sharedName = getAttr(node, "shared_name").s();
    Variable *alone = nullptr;
    Variable *&variable =
        sharedName == kAnonymous
            ? alone
            : shared[{getAttr(node, "container").s(),
                      sharedName.empty() ? node.name() : sharedName}];
    if (!variable) {
      variable = &variables.emplace_back();
      variable->name = makeUnique(node.name(), variableOfName);
      variable->type = getAttr(node, "dtype").type();
      if (getAttr(node, "shape").has_shape())
        variable->shape = getKnownSizes(getAttr(node, "shape").shape());
      variable->trainable =
          !StringRef(node.name()).ends_with("moving_mean") &&
          !StringRef(node.name()).ends_with("moving_variance");
      variableOfName[variable->name] = variable;
    }
    variableOfNode[&node] = variable;
  };
  llvm::for_each(getGraph().node(), add);
  for (const proto::Function &function : getGraph().library().function())
    llvm::for_each(function.node_def(), add);
}

/// The restorations of the saver that the model names, or else of any.
static SmallVector<Restoration, 0> findSaved(const tf::Model &model,
                                             const proto::MetaGraph &file) {
  if (file.has_saver_def())
    return findRestorations(
        model, findAncestors(model, file.saver_def().restore_op_name()));
  return findRestorations(model, llvm::to_vector(llvm::make_pointer_range(
                                     model.getGraph().node())));
}

/// Names the variables that a TF2 model's functions capture as Python does:
/// "dense/kernel". Where several have one name, each is called by its path from
/// the saved object instead: "layers/3/w". Node names will not do, since they
/// have numbers that depend on what else was saved.
void tf::Model::describeObjects() {
  const proto::ObjectGraph &objects = file->object_graph_def();
  llvm::MapVector<Variable *, StringRef> captured;
  for (const proto::Node &call : getGraph().node()) {
    const proto::Function *callee = findCallee(*this, call);
    if (!callee)
      continue;
    auto saved = objects.concrete_functions().find(callee->signature().name());
    if (saved == objects.concrete_functions().end())
      continue;
    const auto &numbers = saved->second.bound_inputs();
    int first = callee->signature().input_arg_size() - numbers.size();
    if (first < 0 || first + numbers.size() > call.input_size())
      continue;
    for (auto [i, number] : llvm::enumerate(numbers)) {
      StringRef handle = getProducerName(call.input(first + int(i)));
      Variable *variable = variableOfNode.lookup(findNode(handle));
      if (!variable || number < 0 || number >= objects.nodes_size())
        continue;
      handleOfObject[number] = handle;
      variable->trainable = objects.nodes(number).variable().trainable();
      captured[variable] = objects.nodes(number).variable().name();
    }
  }
  if (captured.empty())
    return;

  DenseMap<const Variable *, std::string> paths;
  for (const Restoration &saved : findSaved(*this, *file))
    paths[findVariable(*saved.handle)] =
        StringRef(saved.key).split("/.ATTRIBUTES/").first;
  llvm::StringMap<int> counts;
  for (StringRef name : llvm::make_second_range(captured))
    ++counts[name];
  variableOfName.clear();
  for (auto [variable, name] : captured) {
    if (name.empty() || counts[name] > 1)
      name = paths.contains(variable) ? paths[variable] : variable->name;
    variable->name = makeUnique(name, variableOfName);
    variableOfName[variable->name] = variable;
  }
  for (Variable &variable : variables) {
    if (captured.contains(&variable))
      continue;
    variable.isCaptured = false;
    variable.name = makeUnique(variable.name, variableOfName);
    variableOfName[variable.name] = &variable;
  }
}

void tf::Model::readTrainableCollection() {
  const auto &collections = file->collection_def();
  if (!collections.contains("variables") || file->has_object_graph_def())
    return;
  for (Variable &variable : variables)
    variable.trainable = false;
  auto trainable = collections.find("trainable_variables");
  if (trainable == collections.end())
    return;
  for (const std::string &bytes : trainable->second.bytes_list().value())
    if (proto::VariableInfo info; info.ParseFromString(bytes))
      if (Variable *variable = variableOfNode.lookup(
              findNode(getProducerName(info.variable_name()))))
        variable->trainable = true;
}

void tf::Model::restoreVariables(bool isOwnCheckpoint) {
  auto assign = [&](Variable &variable, const std::string &key,
                    ArrayRef<int64_t> origin = {}) {
    const proto::BundleEntry *entry = checkpoint->find(key);
    if (!entry || !variable.checkpointKey.empty())
      return;
    variable.checkpointKey = key;
    variable.origin.assign(origin);
    if (!variable.shape && origin.empty())
      variable.shape = getKnownSizes(entry->shape());
  };
  auto assignByName = [&] {
    for (Variable &variable : variables)
      assign(variable, variable.name);
  };

  // The ops in a bare GraphDef may be for another checkpoint, so names go
  // first.
  if (!file->has_saver_def())
    assignByName();
  for (const Restoration &saved : findSaved(*this, *file))
    assign(*variableOfNode[saved.handle], saved.key, saved.origin);
  if (isOwnCheckpoint)
    return;
  assignByName();

  // A checkpoint of other objects still records the name of each variable.
  std::map<std::string, SmallVector<std::string, 1>> keysOfName;
  for (const auto &object : checkpoint->getObjects().nodes())
    for (const auto &saved : object.attributes())
      keysOfName[saved.full_name()].push_back(saved.checkpoint_key());
  for (Variable &variable : variables)
    if (keysOfName[variable.name].size() == 1)
      assign(variable, keysOfName[variable.name].front());
  if (llvm::none_of(variables, [](const Variable &v) { return v.hasValue(); }))
    fail("--restore: the checkpoint ", quote(checkpoint->getPrefix()),
         " has none of the model's variables",
         variables.empty() ? ", for the model has none"
                           : ", such as " + quote(variables.front().name));
}

/// The type and shape that `variable` must have for kiln to hold it.
static Declaration getDeclaration(const Variable &variable) {
  std::string what = "the variable " + quote(variable.name);
  DType type = toDType(variable.type, what);
  if (!variable.shape)
    fail(what, " has no fixed shape, which kiln needs");
  checkSizes(*variable.shape, what);
  return {variable.name, type, Shape(ArrayRef(*variable.shape))};
}

/// Pages that are only ever read take no memory.
Tensor tf::Model::makeZeros(const Variable &variable, DType type) {
  if (auto known = zeros.find(&variable); known != zeros.end())
    return known->second;
  ArrayRef<int64_t> shape = *variable.shape;
  std::string what = "the variable " + quote(variable.name) + ", which is " +
                     describeTensor(type, shape);
  int64_t bytes = *getCheckedByteSize(type, shape);
  int64_t count = bytes / getByteSize(type);
  if (count > limits::kUnstoredElements.most - numZeros)
    fail("with ", what, ", the model has ",
         limits::kUnstoredElements.describe());
  numZeros += count;

  constexpr int64_t kLeastMapped = 1 << 20;
  if (bytes < kLeastMapped)
    return zeros[&variable] = Tensor(type, shape);
  using llvm::sys::Memory;
  std::error_code error;
  auto pages = std::make_shared<llvm::sys::OwningMemoryBlock>(
      Memory::allocateMappedMemory(bytes, nullptr, Memory::MF_READ, error));
  if (error)
    fail(what, ", does not fit in memory");
  ArrayRef data(static_cast<const char *>(pages->base()), bytes);
  return zeros[&variable] = Tensor::fromBytes(type, shape, data, pages);
}

Tensor tf::Model::getValue(const Variable &variable) {
  if (variable.value)
    return *variable.value;
  DType type = *getDeclaration(variable).type;
  const std::string &key = variable.checkpointKey;
  if (key.empty())
    return makeZeros(variable, type);
  Tensor value = variable.origin.empty()
                     ? checkpoint->read(key)
                     : checkpoint->read(key, variable.origin, *variable.shape);
  if (value.getDType() != type || value.getShape() != ArrayRef(*variable.shape))
    fail("the variable ", quote(variable.name), " is ",
         describeTensor(type, *variable.shape), ", but the checkpoint ",
         quote(checkpoint->getPrefix()), " has ", quote(key), " as ",
         describeTensor(value.getDType(), value.getShape()));
  return variableOfName[variable.name]->value.emplace(value);
}

void tf::Model::setValue(const Variable &variable, const Tensor &value) {
  Variable &own = *variableOfName[variable.name];
  if (!own.shape)
    own.shape.emplace(value.getShape());
  own.value = fitToDeclaration(value, getDeclaration(own),
                               "the value for " + quote(own.name));
  zeros.erase(&own);
}
