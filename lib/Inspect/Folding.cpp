//===- Folding.cpp - Which scopes of a drawing are open -------------------===//

#include "Folding.h"

#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using namespace kiln::inspect;

/// Up to the first count of boxes all scopes of a level open, and up to the
/// second one of each kind. A scope with more parts than the third opens only
/// if little else is drawn.
static constexpr size_t kFewBoxes = 32, kMostBoxes = 48, kMostParts = 30;

Folding::Folding(const Dataflow &flow) : flow(flow), parts(flow.groups.size()) {
  for (auto [index, vertex] : llvm::enumerate(flow.vertices)) {
    parts[vertex.group].vertices.push_back(index);
    for (size_t group = vertex.group;; group = flow.groups[group].parent) {
      parts[group].all.push_back(index);
      if (group == 0)
        break;
    }
  }
  for (size_t group = 1; group < parts.size(); ++group)
    if (!parts[group].all.empty())
      parts[flow.groups[group].parent].groups.push_back(group);
}

/// Opens `group`, and within it branches, loops and scopes with one vertex.
/// Lists the scopes that stay closed, and returns the number of boxes.
size_t Folding::open(size_t group, SmallVectorImpl<size_t> &closed,
                     bool isTrial) {
  Part &part = parts[group];
  bool isControl = flow.groups[group].isControl;
  bool isMerged = !isControl && part.groups.size() + part.vertices.size() == 1;
  if (!isTrial && part.state == Closed)
    part.state = isMerged ? Merged : Open;
  size_t boxes = part.vertices.size();
  for (size_t child : part.groups) {
    if (isMerged || flow.groups[child].isControl ||
        parts[child].all.size() == 1) {
      boxes += open(child, closed, isTrial);
    } else {
      closed.push_back(child);
      ++boxes;
    }
  }
  return boxes;
}

/// One of each set of groups that repeat the same ops: the slowest, or else the
/// first.
SmallVector<size_t> Folding::chooseExamples(ArrayRef<size_t> groups) const {
  std::map<std::string, std::pair<double, size_t>> examples;
  for (size_t group : groups) {
    std::string kind = flow.groups[group].name;
    llvm::erase_if(kind, llvm::isDigit);
    double seconds = 0;
    for (size_t index : parts[group].all) {
      kind += "," + llvm::join(flow.vertices[index].ops, "+");
      seconds += flow.vertices[index].seconds;
    }
    auto &best = examples.try_emplace(kind, seconds, group).first->second;
    if (seconds > best.first)
      best = {seconds, group};
  }
  return llvm::map_to_vector(
      examples, [](const auto &example) { return example.second.second; });
}

void Folding::openWhatFits(SmallVector<size_t> closed, size_t boxes) {
  auto countAdded = [&](ArrayRef<size_t> groups) {
    SmallVector<size_t> ignored;
    size_t added = 0;
    for (size_t group : groups)
      added += open(group, ignored, /*isTrial=*/true) - 1;
    return added;
  };
  // It does the same to every weight.
  llvm::erase_if(
      closed, [&](size_t group) { return flow.getPath(group) == "optimizer"; });
  while (!closed.empty()) {
    if (closed.size() > 1)
      llvm::erase_if(
          closed, [&](size_t group) { return countAdded(group) > kMostParts; });
    if (boxes + countAdded(closed) > kFewBoxes)
      closed = chooseExamples(closed);
    if (boxes + countAdded(closed) > kMostBoxes)
      return;
    for (size_t group : std::exchange(closed, {}))
      boxes += open(group, closed, /*isTrial=*/false) - 1;
  }
}

Error Folding::focus(StringRef scope, SmallVectorImpl<size_t> &roots) {
  scope = scope.trim('/');
  for (size_t group = 1; group < parts.size(); ++group) {
    Part &part = parts[group];
    part.isInFocus = parts[flow.groups[group].parent].isInFocus;
    if (part.isInFocus || part.all.empty() ||
        !StringRef("/" + flow.getPath(group)).ends_with(("/" + scope).str()))
      continue;
    part.isInFocus = true;
    part.state = Open;
    roots.push_back(group);
    for (size_t outer = group; outer != 0;) {
      outer = flow.groups[outer].parent;
      parts[outer].state = outer == 0 ? Hidden : Merged;
    }
  }
  if (!roots.empty())
    return Error::success();
  SmallVector<std::string> paths;
  for (auto level = parts[0].groups; !level.empty();)
    for (size_t group : std::exchange(level, {})) {
      paths.push_back(flow.getPath(group));
      llvm::append_range(level, parts[group].groups);
    }
  return makeError("--scope " + quote(scope) +
                   ": the graph has no such scope; its scopes are " +
                   quoteAll(paths));
}

Expected<Folding> Folding::create(const Dataflow &flow,
                                  const DrawingOptions &options) {
  Folding folding(flow);
  std::vector<Part> &parts = folding.parts;
  SmallVector<size_t> roots, closed;
  if (options.scope.empty()) {
    for (Part &part : parts)
      part.isInFocus = true;
    parts[0].state = Hidden;
    roots = {0};
  } else if (Error error = folding.focus(options.scope, roots)) {
    return error;
  }
  size_t boxes = 0;
  for (size_t root : roots)
    boxes += folding.open(root, closed, /*isTrial=*/false);
  // A scope around all the ops, such as the model's name, is no level.
  auto isOp = [&](size_t index) {
    return flow.vertices[index].kind <= Dataflow::Kind::Contraction;
  };
  if (options.scope.empty() && closed.size() == 1 &&
      llvm::count_if(parts[0].all, isOp) ==
          llvm::count_if(parts[closed[0]].all, isOp))
    boxes += folding.open(closed.pop_back_val(), closed, /*isTrial=*/false) - 1;

  if (options.depth == 0)
    folding.openWhatFits(closed, boxes);
  for (int level = 1; level < options.depth && !closed.empty(); ++level)
    for (size_t group : std::exchange(closed, {}))
      folding.open(group, closed, /*isTrial=*/false);
  return folding;
}
