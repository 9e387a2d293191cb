//===- Saver.cpp - Which key a graph restores each variable from ----------===//
//
// Neither a node's name nor its shared name is its key in general, but both
// generations of TensorFlow put the ops that restore a model into its graph.
//
//===----------------------------------------------------------------------===//

#include "Saver.h"

#include "kiln/Support/Limits.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using namespace kiln::tf;

StringRef tf::getProducerName(StringRef input) {
  input.consume_front("^");
  return input.split(':').first;
}

const proto::Function *tf::findCallee(const Model &model,
                                      const proto::Node &node) {
  auto callee = node.attr().find("f");
  return model.findFunction(StringRef(node.op()).ends_with("PartitionedCall") &&
                                    callee != node.attr().end()
                                ? callee->second.func().name()
                                : node.op());
}

SmallVector<const proto::Node *> tf::findAncestors(const Model &model,
                                                   ArrayRef<std::string> roots,
                                                   ArrayRef<std::string> fed) {
  llvm::SetVector<const proto::Node *> found;
  auto add = [&](StringRef input) {
    input.consume_back(":0");
    if (llvm::is_contained(fed, input) ||
        llvm::is_contained(fed, (input + ":0").str()))
      return;
    if (const proto::Node *node = model.findNode(getProducerName(input)))
      found.insert(node);
  };
  llvm::for_each(roots, add);
  for (size_t next = 0; next < found.size(); ++next)
    llvm::for_each(found[next]->input(), add);
  return found.takeVector();
}

namespace {
/// A graph or a function, in which a function's arguments are the nodes that
/// the caller passes.
class RestoreScope {
public:
  RestoreScope(const Model &model, SmallVectorImpl<Restoration> &found,
               llvm::SmallPtrSetImpl<const proto::Function *> &entered,
               int depth)
      : model(model), found(found), entered(entered), depth(depth) {}

  void search(ArrayRef<const proto::Node *> body);

private:
  /// The node behind input `index` of `user`, past identities, and its output.
  std::pair<const proto::Node *, size_t> trace(const proto::Node &user,
                                               int index) const;
  StringRef getString(const proto::Node &user, int index, size_t element) const;
  void searchCallee(const proto::Node &call, const proto::Function &callee);

  const Model &model;
  SmallVectorImpl<Restoration> &found;
  llvm::SmallPtrSetImpl<const proto::Function *> &entered;
  int depth;
  llvm::StringMap<const proto::Node *> nodes;
};
} // namespace

std::pair<const proto::Node *, size_t>
RestoreScope::trace(const proto::Node &user, int index) const {
  const proto::Node *node = &user;
  // A saver has one or two, but a damaged graph may have a cycle of them.
  constexpr int kMaxIdentities = 64;
  for (int steps = kMaxIdentities; steps > 0 && index < node->input_size();
       --steps, index = 0) {
    StringRef input = node->input(index);
    node = nodes.lookup(getProducerName(input));
    if (!node || node->op() != "Identity") {
      size_t output = 0;
      input.rsplit(':').second.getAsInteger(10, output);
      return {node, output};
    }
  }
  return {};
}

StringRef RestoreScope::getString(const proto::Node &user, int index,
                                  size_t element) const {
  const proto::Node *node = trace(user, index).first;
  if (!node || node->op() != "Const" || !node->attr().contains("value"))
    return "";
  // The last string repeats to fill the shape.
  const proto::Tensor &value = node->attr().at("value").tensor();
  size_t count = value.string_val_size();
  if (count == 0)
    return "";
  return value.string_val(int(std::min(element, count - 1)));
}

/// The starts in "10 4 5,5:-": the whole's sizes, then a range for each axis.
static SmallVector<int64_t> parseOrigin(StringRef slice) {
  SmallVector<int64_t> origin;
  if (!slice.empty())
    for (StringRef range : llvm::split(slice.rsplit(' ').second, ':'))
      if ((range.split(',').first.getAsInteger(10, origin.emplace_back()) &&
           range != "-") ||
          std::ssize(origin) > limits::kRank.most)
        fail("the saver has the malformed slice ", quote(slice));
  return origin;
}

void RestoreScope::searchCallee(const proto::Node &call,
                                const proto::Function &callee) {
  if (depth == limits::kCallDepth.most || !entered.insert(&callee).second)
    return;
  RestoreScope inner(model, found, entered, depth + 1);
  for (auto [i, argument] : llvm::enumerate(callee.signature().input_arg()))
    inner.nodes[argument.name()] = trace(call, int(i)).first;
  inner.search(llvm::to_vector(llvm::make_pointer_range(callee.node_def())));
}

void RestoreScope::search(ArrayRef<const proto::Node *> body) {
  for (const proto::Node *node : body)
    nodes[node->name()] = node;
  for (const proto::Node *node : body) {
    if (const proto::Function *callee = findCallee(model, *node))
      searchCallee(*node, *callee);
    if (node->op() != "Assign" && node->op() != "AssignVariableOp")
      continue;
    const proto::Node *handle = trace(*node, 0).first;
    auto [source, output] = trace(*node, 1);
    if (!handle || !model.findVariable(*handle) || !source ||
        source->op() != "RestoreV2")
      continue;
    if (StringRef key = getString(*source, 1, output); !key.empty())
      found.push_back(
          {handle, key.str(), parseOrigin(getString(*source, 2, output))});
  }
}

SmallVector<Restoration, 0>
tf::findRestorations(const Model &model, ArrayRef<const proto::Node *> nodes) {
  SmallVector<Restoration, 0> found;
  llvm::SmallPtrSet<const proto::Function *, 4> entered;
  RestoreScope(model, found, entered, 0).search(nodes);
  return found;
}
