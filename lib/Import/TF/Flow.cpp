//===- Flow.cpp - The order of nodes, and when each one runs --------------===//

#include "Flow.h"

#include "kiln/Support/Limits.h"
#include "kiln/Support/Text.h"

using namespace kiln;
using namespace kiln::tf;

void tf::failAt(const Vertex &vertex, const Twine &message) {
  fail("node ", quote(vertex.name), " (", escapeUnprintable(vertex.op),
       "): ", message);
}

static void checkNesting(const Vertex &vertex, int64_t depth) {
  if (depth > limits::kNesting.most)
    failAt(vertex, "it is inside " + limits::kNesting.describe());
}

/// This only keeps guards short. The builder counts the branches exactly.
static void checkNesting(const Vertex &vertex, const Guard &guard) {
  checkNesting(vertex, std::ssize(guard) / 2);
}

Flow::Flow(const Body &body, ArrayRef<int> roots, std::set<Edge> fed)
    : body(body), fed(std::move(fed)), places(body.nodes.size()), frames(1) {
  sort(roots);
  for (int node : order)
    assignFrame(node);
  // Now that frames are known, each Exit can wait for all of its Enters.
  if (frames.size() > 1)
    sort(roots);
  for (int node : order)
    assignGuard(node);
}

//===----------------------------------------------------------------------===//
// Order
//===----------------------------------------------------------------------===//

static bool isBackEdge(const Body &body, int from, int to) {
  return body.nodes[from].role == Role::NextIteration &&
         body.nodes[to].role == Role::Merge;
}

SmallVector<int> Flow::getDependencies(int node) const {
  SmallVector<int> dependencies;
  for (Edge input : body.nodes[node].inputs)
    if (!fed.contains(input) && !isBackEdge(body, input.node, node))
      dependencies.push_back(input.node);
  llvm::append_range(dependencies, body.nodes[node].controls);
  if (int frame = frameOfExit.lookup(node))
    llvm::append_range(dependencies, frames[frame].enters);
  // `findSide` needs the guard of the whole loop.
  if (const Vertex &vertex = body.nodes[node];
      vertex.role == Role::Switch && vertex.inputs.size() > 1 &&
      body.nodes[vertex.inputs[1].node].role == Role::Enter)
    llvm::append_range(dependencies, frames[places[node].frame].enters);
  return dependencies;
}

/// A graph may be very deep, so the search keeps its own stack.
void Flow::sort(ArrayRef<int> roots) {
  enum State : uint8_t { New, Open, Done };
  std::vector<State> states(body.nodes.size(), New);
  SmallVector<int> starts(roots);
  SmallVector<std::pair<int, SmallVector<int>>, 0> path;
  auto visit = [&](int node) {
    if (states[node] == Open) {
      SmallVector<std::string> names;
      for (const auto &[other, pending] : path)
        if (other == node || !names.empty())
          names.push_back(body.nodes[other].name.str());
      fail("the graph has a cycle through ", listNames(names));
    }
    if (states[node] == Done)
      return;
    states[node] = Open;
    path.emplace_back(node, getDependencies(node));
    for (Edge input : body.nodes[node].inputs)
      if (isBackEdge(body, input.node, node))
        starts.push_back(input.node);
  };
  order.clear();
  for (size_t i = 0; i < starts.size(); ++i)
    for (visit(starts[i]); !path.empty();) {
      if (!path.back().second.empty()) {
        visit(path.back().second.pop_back_val());
        continue;
      }
      order.push_back(path.pop_back_val().first);
      states[order.back()] = Done;
    }
}

//===----------------------------------------------------------------------===//
// Frames
//===----------------------------------------------------------------------===//

static StringRef getFrameName(const Vertex &enter) {
  const proto::Attr *name = enter.findAttr("frame_name");
  return name ? StringRef(name->s()) : "";
}

void Flow::assignFrame(int node) {
  const Vertex &vertex = body.nodes[node];
  int frame = 0;
  for (int other : getDependencies(node)) {
    const Vertex &source = body.nodes[other];
    int from = source.role == Role::Enter
                   ? frameOfName.lookup(getFrameName(source))
                   : places[other].frame;
    if (frames[from].depth > frames[frame].depth)
      frame = from;
  }
  places[node].frame = frame;
  if (vertex.role == Role::Plain || vertex.role == Role::Argument)
    return;
  if (vertex.role >= Role::Switch &&
      vertex.inputs.size() < (vertex.role == Role::Switch ? 2 : 1))
    failAt(vertex, vertex.problem.empty() ? "an input is missing"
                                          : StringRef(vertex.problem));

  if (vertex.role == Role::Enter) {
    auto [it, isNew] =
        frameOfName.try_emplace(getFrameName(vertex), int(frames.size()));
    if (isNew) {
      frames.emplace_back().name = it->first();
      frames.back().parent = frame;
      frames.back().depth = frames[frame].depth + 1;
      checkNesting(vertex, frames.back().depth);
    }
    if (frames[it->second].parent != frame)
      failAt(vertex, "its loop is entered from two frames");
    frames[it->second].enters.push_back(node);
  } else if (vertex.role == Role::Merge) {
    places[node].isLoopVariable = llvm::any_of(vertex.inputs, [&](Edge input) {
      return body.nodes[input.node].role == Role::Enter;
    });
    if (places[node].isLoopVariable)
      frames[frame].merges.push_back(node);
  } else if (vertex.role > Role::Enter && frame == 0) {
    failAt(vertex, "it is not in a loop");
  } else if (vertex.role == Role::Exit) {
    frames[frame].exits.push_back(node);
    frameOfExit[node] = frame;
    places[node].frame = frames[frame].parent;
  }
}

int Flow::getLoopVariable(int exit) const {
  int node = body.nodes[exit].inputs[0].node;
  while (!places[node].isLoopVariable) {
    const Vertex &vertex = body.nodes[node];
    if ((vertex.role != Role::Switch && vertex.op != "Identity") ||
        vertex.inputs.empty() || fed.contains(vertex.inputs[0]))
      failAt(body.nodes[exit], "it does not give a variable of its loop");
    node = vertex.inputs[0].node;
  }
  return node;
}

//===----------------------------------------------------------------------===//
// Guards
//===----------------------------------------------------------------------===//

static Guard join(ArrayRef<Literal> a, ArrayRef<Literal> b) {
  Guard both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

/// Whether a vertex may give a ref, whose value changes from read to read.
static bool mayGiveRef(const Vertex &vertex) {
  return vertex.op.starts_with("Variable") || vertex.op.starts_with("Ref") ||
         vertex.op.starts_with("Assign") || vertex.op.starts_with("Scatter");
}

Edge Flow::getOriginal(Edge edge) const {
  return fed.contains(edge) ? edge : places[edge.node].original.value_or(edge);
}

/// The number of the predicate that `edge` is a copy of.
int Flow::getPredicate(Edge edge) {
  edge = getOriginal(edge);
  auto [it, isNew] = predicateOfEdge.try_emplace(edge, int(predicates.size()));
  if (isNew)
    predicates.push_back(edge);
  return it->second;
}

/// The value of a predicate from outside a loop, if the loop runs only with
/// one. The gradient of a loop in a branch tests that branch's predicate again.
std::optional<bool> Flow::findSide(Edge predicate, int frame) {
  for (; frame != 0 && body.nodes[predicate.node].role == Role::Enter;
       frame = frames[frame].parent) {
    predicate = body.nodes[predicate.node].inputs[0];
    int number = getPredicate(predicate);
    for (Literal literal : frames[frame].guard)
      if (literal / 2 == number)
        return literal % 2 != 0;
  }
  return std::nullopt;
}

/// When `edge` has a value, for a node of `frame`.
Guard Flow::getGuard(Edge edge, int frame) const {
  const Place &place = places[edge.node];
  if (fed.contains(edge) || place.frame != frame)
    return {};
  if (body.nodes[edge.node].role != Role::Switch || edge.output < 0 ||
      place.predicate == frames[frame].predicate)
    return place.guard;
  Literal literal = 2 * place.predicate + (edge.output != 0);
  if (place.side == (edge.output != 0))
    return place.guard;
  return join(join(place.guard, literal), literal ^ place.side.has_value());
}

static bool isContradictory(ArrayRef<Literal> guard) {
  return std::ranges::adjacent_find(guard, [](Literal a, Literal b) {
           return a / 2 == b / 2;
         }) != guard.end();
}

void Flow::assignMerge(int node) {
  const Vertex &vertex = body.nodes[node];
  Place &place = places[node];
  SmallVector<Guard, 2> guards;
  for (auto [index, input] : llvm::enumerate(vertex.inputs)) {
    Guard guard = getGuard(input, place.frame);
    if (places[input.node].isDead || isContradictory(guard))
      continue;
    guards.push_back(guard);
    place.input = int(index);
  }
  place.isDead = guards.empty();
  for (const Guard &guard : guards) {
    place.guard = join(place.guard, guard);
    checkNesting(vertex, place.guard);
  }
  if (guards.size() <= 1)
    return;

  auto split = llvm::find_if(guards[0], [&](Literal literal) {
    return llvm::is_contained(guards[1], literal ^ 1);
  });
  if (vertex.inputs.size() > 2 || split == guards[0].end())
    failAt(vertex, "its inputs are not the two branches of one tf.cond");
  place.predicate = *split / 2;
  place.input = 1 - *split % 2;
  llvm::erase_if(place.guard,
                 [&](Literal other) { return other / 2 == place.predicate; });
}

void Flow::assignGuard(int node) {
  const Vertex &vertex = body.nodes[node];
  Place &place = places[node];
  Frame &frame = frames[place.frame];
  if ((vertex.op == "Identity" || vertex.op == "Switch") &&
      !vertex.inputs.empty() && !mayGiveRef(body.nodes[vertex.inputs[0].node]))
    place.original = getOriginal(vertex.inputs[0]);
  if (place.isLoopVariable || vertex.op == "ControlTrigger")
    return;
  if (vertex.role == Role::Exit) {
    place.guard = frames[frameOfExit.lookup(node)].guard;
    place.isDead = isContradictory(place.guard);
    return;
  }

  auto inherit = [&](Edge edge) {
    place.guard = join(place.guard, getGuard(edge, place.frame));
    checkNesting(vertex, place.guard);
  };
  if (vertex.role == Role::Merge)
    assignMerge(node);
  else
    llvm::for_each(vertex.inputs, inherit);
  for (int control : vertex.controls)
    inherit({control, -1});
  place.isDead |= isContradictory(place.guard);

  if (vertex.role == Role::LoopCond) {
    frame.predicate = getPredicate({node, 0});
  } else if (vertex.role == Role::Switch) {
    place.predicate = getPredicate(vertex.inputs[1]);
    place.side = findSide(vertex.inputs[1], place.frame);
    // An Exit takes its value from the loop, so only the body needs this node.
    if (place.predicate == frame.predicate)
      place.guard = join(place.guard, 2 * place.predicate + 1);
  } else if (vertex.role == Role::Enter) {
    Guard &entered = frames[frameOfName.lookup(getFrameName(vertex))].guard;
    entered = join(entered, place.guard);
    checkNesting(vertex, entered);
  }
}
